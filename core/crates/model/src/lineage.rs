//! Views of what a table's observed changes add up to.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Actor, Change, JobId, Observation, RecordedColumn, RecordedCommit, SnapshotId};

/// A commit as the ledger has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PastCommit {
    /// Its entry in the ledger.
    pub sequence: u64,
    pub at_ms: i64,
    #[serde(flatten)]
    pub commit: RecordedCommit,
    pub expired_ms: Option<i64>,
    /// If the ledger's own record of a job confirms that the job made it.
    pub signed_in_as: Option<(Actor, JobId)>,
}

/// A question to a table's recorded history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LineageQuery {
    Commit(SnapshotId),
    /// A whole path, or a file's name.
    File(String),
    /// Any name that it has had.
    Column(String),
    AsOf(i64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Lineage {
    Commit(Box<CommitLineage>),
    File(FileLife),
    /// One for each column that has had the name.
    Columns(Vec<ColumnLife>),
    AsOf(Box<PastState>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CommitLineage {
    pub commit: PastCommit,
    /// Both nearest first.
    pub ancestors: Vec<PastCommit>,
    pub descendants: Vec<PastCommit>,
    pub added_files: Vec<String>,
    pub removed_files: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileLife {
    pub path: String,
    pub added_by: Vec<PastCommit>,
    pub removed_by: Vec<PastCommit>,
    /// What the commits that removed it added in the same folder, where its rows may be now.
    pub rewritten_into: Vec<String>,
    /// The snapshots that hold it now, newest first, and the refs that point at those.
    pub held_by: Vec<SnapshotId>,
    pub refs: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ColumnLife {
    pub field_id: i32,
    /// Absent once it is dropped.
    pub now: Option<RecordedColumn>,
    /// Oldest first, each with its time.
    pub events: Vec<(i64, String)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PastState {
    pub at_ms: i64,
    pub head: Option<PastCommit>,
    pub refs: BTreeMap<String, SnapshotId>,
    pub columns: Vec<RecordedColumn>,
    pub settings: BTreeMap<String, String>,
    pub properties: BTreeMap<String, String>,
    /// Why this may not be the whole truth.
    pub caveats: Vec<String>,
}

/// What one look at some tables recorded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SyncReport {
    pub tables: u64,
    pub entries: u64,
    /// The gaps, the altered files, and the tables that are gone or replaced among those entries.
    pub warnings: Vec<String>,
    /// Tables that could not be looked at.
    pub problems: Vec<String>,
}

impl SyncReport {
    pub fn absorb(&mut self, other: Self) {
        self.tables += other.tables;
        self.entries += other.entries;
        self.warnings.extend(other.warnings);
        self.problems.extend(other.problems);
    }

    pub fn add(&mut self, table: &str, found: &[Observation]) {
        self.tables += 1;
        self.entries += found.len() as u64;
        let worrying = found.iter().filter(|found| {
            matches!(
                found.change,
                Change::Gap { .. } | Change::Altered { .. } | Change::Dropped {} | Change::Replaced { .. }
            )
        });
        self.warnings.extend(worrying.map(|found| format!("{table}: {found}")));
    }
}
