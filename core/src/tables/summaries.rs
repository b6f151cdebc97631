//! Keeps the summaries of a large table's metadata in a file of its own in the state folder.

use std::{io, io::Write, path::PathBuf};

use lakeward_model::TableStamp;
use lakeward_table::SummaryStore;

use super::profiles::file_stem;
use crate::state::{State, create_folder};

/// Its number is the version of the format.
const FOLDER: &str = "summaries-1";

pub(crate) struct SummaryFile(PathBuf);

impl SummaryFile {
    pub(crate) fn new(state: &State, table: &TableStamp) -> Self {
        Self(state.dir().join(FOLDER).join(file_stem(table)))
    }

    fn write(&self, content: &[u8]) -> io::Result<()> {
        let folder = self.0.parent().unwrap_or(&self.0);
        create_folder(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(content)?;
        draft.persist(&self.0).map(drop).map_err(|failure| failure.error)
    }
}

impl SummaryStore for SummaryFile {
    fn load(&self) -> Option<Vec<u8>> {
        std::fs::read(&self.0).ok()
    }

    /// Looking must also work where nothing can be written.
    fn save(&self, content: &[u8]) {
        if let Err(cause) = self.write(content) {
            tracing::debug!(%cause, "{} was not written", self.0.display());
        }
    }
}
