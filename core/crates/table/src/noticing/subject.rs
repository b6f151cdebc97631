//! What a format tells of its changes, so that they can be judged.

use std::collections::HashSet;

use arrow_array::RecordBatch;
use lakeward_model::{Acknowledgement, CommitChange, Result, Undoing, Writer};
use lakeward_rows::Side;
use lakeward_storage::Workers;

use super::{Statistics, TableColumn};
use crate::Context;

/// One change, as far as it is known without reading anything more.
#[derive(Clone, Default)]
pub struct Change {
    /// Of its last snapshot.
    pub id: i64,
    /// The earlier snapshots of its transaction.
    pub parts: Vec<i64>,
    pub at_ms: i64,
    /// A rewrite, a revert and a restore have none.
    pub counts: Option<CommitChange>,
    pub rows_estimated: bool,
    pub rows_before: Option<u64>,
    /// The rows that it updated by its writer's account, which includes rows that got the values that they had.
    pub stated_updates: Option<u64>,
    pub writer: Writer,
    /// The ledger accounts for it, or it takes something back, so its writer is nothing new.
    pub is_accounted_for: bool,
    pub is_on_main: bool,
    /// The snapshot just before it, if that state is retained.
    pub parent: Option<i64>,
    pub acknowledged: Option<Acknowledgement>,
    pub undone: Option<Undoing>,
}

pub type TakeRows<'a> = dyn FnMut(&RecordBatch) -> Result<()> + 'a;

/// Each `id` is that of a [`Change`]. A [`Side`] is the table's state before or after it.
pub trait Subject: Sync {
    fn context(&self) -> &Context;

    /// For reading many of its files.
    fn workers(&self) -> Workers;

    /// Those of the current schema that statistics can describe.
    fn columns(&self) -> Vec<TableColumn>;

    /// From that change's own metadata.
    fn changed_files(&self, id: i64, columns: &[TableColumn]) -> Result<ChangedFiles>;

    fn each_live_file(
        &self,
        id: i64,
        side: Side,
        columns: &[TableColumn],
        visit: &mut dyn FnMut(FileFacts),
    ) -> Result<()>;

    /// The live rows of these data files. Both sides have the columns that the table had after the change.
    fn read(&self, id: i64, side: Side, paths: &HashSet<&str>, take: &mut TakeRows<'_>) -> Result<()>;
}

/// A data file that only got another deletion vector is on both sides.
#[derive(Default)]
pub struct ChangedFiles {
    pub added: Vec<FileFacts>,
    pub removed: Vec<FileFacts>,
}

#[derive(Clone, Debug)]
pub struct FileFacts {
    pub path: String,
    pub role: FileRole,
    /// Like `day=2026-12-25 / region=us`. Empty if the table is not partitioned.
    pub partition: String,
    pub bytes: u64,
    /// All that it holds: rows, or deletes.
    pub rows: u64,
    /// How many of a data file's rows its own deletion vector deletes.
    pub deleted_rows: u64,
    /// For each column that was asked for.
    pub columns: Vec<Statistics>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileRole {
    Data,
    PositionDeletes,
    EqualityDeletes,
}

impl FileFacts {
    pub(super) fn is_data(&self) -> bool {
        self.role == FileRole::Data
    }

    /// What it adds to its partition's rows. How many rows a key deletes is not known.
    pub(super) fn net_rows(&self) -> i64 {
        match self.role {
            FileRole::Data => lakeward_model::difference(self.deleted_rows, self.rows),
            FileRole::PositionDeletes => lakeward_model::difference(self.rows, 0),
            FileRole::EqualityDeletes => 0,
        }
    }
}
