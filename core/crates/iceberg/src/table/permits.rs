//! Which actions a table allows, and why not the others.

use lakeward_model::{ActionKind, Error, Format, Result};

use super::Table;
use crate::catalog::other_format;

impl Table {
    /// Whether this table allows an action. The same answer disables a button and refuses a command.
    pub fn permits(&self, action: ActionKind) -> Result<()> {
        Format::Iceberg.ensure_has(action)?;
        if let Some(reason) = self.handle.catalog.why_not(action) {
            return Err(Error::refused(reason));
        }
        match action {
            ActionKind::Acknowledge => Ok(()),
            ActionKind::Create => {
                Err(Error::refused(format!("There is a table in {} already. Choose another place.", self.paths.folder)))
            }
            ActionKind::Expire | ActionKind::Orphans => self
                .ensure_changeable()
                .and_then(|()| self.metadata.ensure_not_held())
                .and_then(|()| self.ensure_sole_owner()),
            _ => self.ensure_changeable(),
        }
    }

    fn ensure_sole_owner(&self) -> Result<()> {
        if self.metadata.property("gc.enabled")? == Some(false) {
            return Err(Error::refused(
                "The table sets gc.enabled=false, so its files may belong to another table too, and none can be deleted.",
            ));
        }
        // A table that took over the folder of a renamed one has another uuid, and files of its own.
        let roaming = Self { context: self.handle.context.clone(), ..self.clone() };
        let is_twin = |file: &str| match roaming.earlier_metadata(file) {
            Err(_) if roaming.store().head(&self.paths.locate(file)?)?.is_none() => Ok(false),
            other => other.map(|other| other.uuid == self.metadata.uuid),
        };
        let neighbours = self.handle.catalog.neighbours(&self.pointer)?.into_iter();
        let judged = neighbours.map(|(name, file)| Ok((name, is_twin(&file)?))).collect::<Result<Vec<_>>>()?;
        match judged.into_iter().find(|(_, is_twin)| *is_twin) {
            Some((name, _)) => Err(Error::refused(format!(
                "The catalog lists this same table as {name} too, which would lose its files. \
                 Drop one of the two, without purging it, and try again."
            ))),
            None => Ok(()),
        }
    }

    pub(crate) fn ensure_changeable(&self) -> Result<()> {
        let metadata = &self.metadata;
        let has_keys = metadata.document.get("encryption-keys").and_then(|keys| keys.get(0)).is_some();
        let reason = if let Some(reason) = self.handle.catalog.why_read_only(&self.pointer, self.paths.moved) {
            reason
        } else if self.paths.moved && !self.handle.context.allow_moved {
            format!(
                "This table lies in {}, not at its recorded location, {}. To change this copy alone, add --moved.",
                self.paths.folder, self.paths.recorded
            )
        } else if let Some(contradiction) = &metadata.contradiction {
            format!(
                "The table's metadata contradicts itself: {contradiction}. Repair it with the engine that wrote it."
            )
        } else if let Some(log) = self.other_format()?.map(Format::metadata_folder) {
            format!(
                "The table's folder also holds {log}, so a Delta Lake or Hudi table may own its files. \
                 Maintain it as that table or, if that table is retired, move {log} away."
            )
        } else if has_keys || metadata.properties.contains_key("encryption.key-id") {
            "The table uses encryption, which Lakeward cannot preserve.".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::refused(reason))
    }

    /// On an object store it takes two requests, so pages make them once for each version.
    pub(crate) fn other_format(&self) -> Result<Option<Format>> {
        let look = || match other_format(self.source_store(), &self.paths.folder) {
            // Some catalogs' credentials allow no listing, and those keep the folder to themselves.
            Err(error) if self.handle.catalog.writes_metadata() && !lakeward_storage::may_pass(&error) => Ok(None),
            found => found,
        };
        match self.paths.folder.is_remote() {
            true => self.derive(&self.pointer.file, "other format", || Ok((look()?, Some(0)))).map(|found| *found),
            false => look(),
        }
    }
}
