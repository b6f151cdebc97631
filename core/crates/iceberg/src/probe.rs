//! A few reads that show whether a table's storage can be used.

use lakeward_model::{ActionKind, Result, text};

use crate::Table;

impl Table {
    /// What was tried, and what came of it.
    pub fn probe(&self) -> Vec<(&'static str, Result<String>)> {
        let listing = || self.store().is_folder(&self.paths.folder).map(|_| "Its folder can be listed.".to_owned());
        let may_list = self.handle.catalog.why_not(ActionKind::Orphans).is_none();
        [("Read data", self.first_bytes())].into_iter().chain(may_list.then(|| ("List files", listing()))).collect()
    }

    fn first_bytes(&self) -> Result<String> {
        let manifests = self.metadata.head().map(|head| self.manifests(head)).transpose()?.unwrap_or_default();
        let entries = manifests
            .iter()
            .find(|manifest| manifest.may_have_live_files())
            .map(|manifest| self.outline(manifest))
            .transpose()?;
        let Some(entry) = entries.iter().flat_map(|entries| entries.iter()).find(|entry| entry.is_live()) else {
            return Ok("It has no file to try.".to_owned());
        };
        self.store().get_range(&self.paths.locate(&entry.file.path)?, 0..1)?;
        Ok(format!("{} can be read.", text::file_name(&entry.file.path)))
    }
}
