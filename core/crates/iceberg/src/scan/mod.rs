//! Reads a table's rows: one snapshot's, or those in which two snapshots differ.

mod changed_files;
mod prune;
mod reader;

use std::ops::ControlFlow;

pub(crate) use changed_files::ChangedFiles;
use lakeward_model::{Error, Result};
pub(crate) use prune::{Pruner, Subject, measured};
pub(crate) use reader::{Reader, only};

use crate::{
    data::Flow,
    deletes::{DeleteIndex, Deletes},
    inventory::Inventory,
    manifest::{Entry, ManifestFile},
    spec::snapshot::Snapshot,
};

/// Manifests that are read side by side while a scan goes through its files: few at first, for a first page of rows.
const MANIFESTS_AHEAD: [usize; 2] = [8, 64];

/// The files of one snapshot. No snapshot means an empty table.
pub(crate) struct Scan<'a> {
    reader: &'a Reader<'a>,
    /// Those that list data files, newest first.
    pub(crate) manifests: Vec<ManifestFile>,
    /// Never pruned, so that no filter can bring a deleted row back.
    delete_files: Inventory,
}

impl<'a> Scan<'a> {
    pub(crate) fn new(reader: &'a Reader<'a>, snapshot: Option<&Snapshot>) -> Result<Self> {
        let table = reader.table;
        let delete_files = Inventory::deletes(table, snapshot)?;
        if let Some(listed) = delete_files.live().find(|listed| listed.entry.file.is_data()) {
            return Err(Error::damaged(
                &listed.manifest.path,
                "it is listed as holding deletes, but holds a data file",
            ));
        }
        let mut manifests =
            snapshot.map(|snapshot| table.manifests(snapshot)).transpose()?.unwrap_or_default().to_vec();
        manifests.retain(|manifest| !manifest.holds_deletes && manifest.may_have_live_files());
        Ok(Self { reader, manifests, delete_files })
    }

    pub(crate) fn deletes(&self) -> Deletes<'_> {
        Deletes::new(self.reader.table, DeleteIndex::new(&self.delete_files, &self.reader.table.metadata))
    }

    pub(crate) fn has_deletes(&self) -> bool {
        self.delete_files.live().next().is_some()
    }

    /// The data files that may hold matching rows.
    pub(crate) fn files(&self) -> Result<Vec<Entry>> {
        self.files_in(self.manifests.iter().collect())
    }

    /// The same files, reading no more manifests than `visit` gets to.
    pub(crate) fn each_file(&self, mut visit: impl FnMut(&Entry) -> Flow) -> Flow {
        self.each_run(|entries| {
            for entry in entries {
                if visit(entry)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(ControlFlow::Continue(()))
        })
    }

    /// Likewise, those of some manifests at a time.
    pub(crate) fn each_run(&self, mut visit: impl FnMut(&[Entry]) -> Flow) -> Flow {
        let (first, rest) = self.manifests.split_at(MANIFESTS_AHEAD[0].min(self.manifests.len()));
        for manifests in [first].into_iter().chain(rest.chunks(MANIFESTS_AHEAD[1])) {
            if visit(&self.files_in(manifests.iter().collect())?)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn files_in(&self, manifests: Vec<&ManifestFile>) -> Result<Vec<Entry>> {
        let lists = self.reader.table.workers().try_map(manifests, |manifest| self.reader.pruner.files(manifest))?;
        Ok(lists.iter().flat_map(|list| list.iter().filter(|entry| entry.is_live())).cloned().collect())
    }
}
