//! Which actions a table allows, and why not the others.

use lakeward_model::{ActionKind, Error, Format, Result};

use super::{Table, TableHandle};

impl TableHandle {
    pub(crate) fn ensure_catalog_allows(&self, action: ActionKind) -> Result<()> {
        self.catalog.why_not(action).map_or(Ok(()), |reason| Err(Error::refused(reason)))
    }
}

impl Table {
    /// Whether this table allows an action. The same answer disables a button and refuses a command.
    pub fn permits(&self, action: ActionKind) -> Result<()> {
        Format::Iceberg.ensure_has(action)?;
        if action == ActionKind::Copy {
            return self.ensure_understood();
        }
        self.handle.ensure_catalog_allows(action)?;
        match action {
            ActionKind::Acknowledge => Ok(()),
            ActionKind::Create | ActionKind::Register => {
                Err(Error::refused(format!("There is a table in {} already. Choose another place.", self.paths.folder)))
            }
            ActionKind::Erase => self.permits(ActionKind::Expire),
            ActionKind::Expire | ActionKind::Orphans => self
                .ensure_changeable()
                .and_then(|()| self.metadata.ensure_not_held())
                .and_then(|()| lakeward_gc::ensure_gc_enabled(self.metadata.property("gc.enabled")?)),
            _ => self.ensure_changeable(),
        }
    }

    pub(crate) fn ensure_changeable(&self) -> Result<()> {
        let reason = if let Some(reason) = self.handle.catalog.why_read_only(&self.pointer, self.paths.moved) {
            reason
        } else if self.paths.moved && !self.handle.context.allow_moved {
            format!(
                "This table lies in {}, not at its recorded location, {}. To change this copy alone, add --moved.",
                self.paths.folder, self.paths.recorded
            )
        } else if let Some(other) = self.other_format()? {
            let (log, title) = (other.metadata_folder(), other.title());
            format!(
                "The table's folder also holds {log}, so a {title} table may own its files. \
                 Maintain it as that table or, if that table is retired, move {log} away."
            )
        } else {
            return self.ensure_understood();
        };
        Err(Error::refused(reason))
    }

    fn ensure_understood(&self) -> Result<()> {
        let metadata = &self.metadata;
        if let Some(contradiction) = &metadata.contradiction {
            return Err(Error::refused(format!(
                "The table's metadata contradicts itself: {contradiction}. Repair it with the engine that wrote it."
            )));
        }
        let has_keys = metadata.document.get("encryption-keys").and_then(|keys| keys.get(0)).is_some();
        if has_keys || metadata.properties.contains_key("encryption.key-id") {
            return Err(Error::refused("The table uses encryption, which Lakeward cannot preserve."));
        }
        Ok(())
    }

    /// On an object store it takes two requests, so pages make them once for each version.
    pub(crate) fn other_format(&self) -> Result<Option<Format>> {
        let look = || match lakeward_gc::other_log(self.source_store(), &self.paths.folder, Format::Iceberg) {
            // Some catalogs' credentials allow no listing, and those keep the folder to themselves.
            Err(error) if self.handle.catalog.writes_metadata() && !error.is_transient() => Ok(None),
            found => found,
        };
        match self.paths.folder.is_remote() {
            true => self.derive_whole("other format", || Ok((look()?, Some(0)))).map(|found| *found),
            false => look(),
        }
    }
}
