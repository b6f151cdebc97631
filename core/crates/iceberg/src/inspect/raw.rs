//! A metadata file as text.

use lakeward_model::{Error, Paging, RawMetadata, Result};
use serde_json::Value as Json;

use super::Inspector;
use crate::spec::metadata::{bad_json, inflate};

impl Inspector {
    /// `file` must be the current metadata file or one in its log; `None` is the current one.
    pub(crate) fn raw_metadata(&self, file: Option<&str>, paging: Paging) -> Result<RawMetadata> {
        let current = self.table.metadata_file();
        let file = file.unwrap_or(&current);
        let document = if file == current {
            Json::Object(self.table.metadata.document.clone())
        } else if self.table.metadata.metadata_log.iter().any(|entry| entry.metadata_file == file) {
            let location = self.table.paths.locate(file)?;
            let content = self.table.store().get(&location)?;
            let parsed = inflate(&content).and_then(|text| serde_json::from_slice(&text).map_err(bad_json));
            parsed.map_err(|cause| Error::damaged(&location, cause))?
        } else {
            return Err(Error::not_found(format!("{file} is not in this table's metadata log.")));
        };
        Ok(lakeward_table::raw_metadata(file, document, paging))
    }
}
