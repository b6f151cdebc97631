//! Views of a table's integrity, and of where its storage goes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Commit, Request, Severity, SnapshotId};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckReport {
    /// No problem is critical.
    pub whole: bool,
    /// The files' contents were looked at too.
    pub deep: bool,
    pub snapshots: u64,
    pub manifests: u64,
    /// Data, delete and statistics files.
    pub files: u64,
    /// Worst first, and those of the current snapshot before the others.
    pub problems: Vec<Problem>,
    /// Newest first.
    pub damaged_snapshots: Vec<SnapshotId>,
    /// If the current snapshot is damaged: its newest ancestor that is not.
    pub newest_whole: Option<Commit>,
    /// The plans that would help.
    pub fixes: Vec<Request>,
    /// For an Iceberg table that was copied or moved: where its metadata says that its files are, and where other engines look.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recorded_location: Option<String>,
}

impl CheckReport {
    /// Without its counts and its damaged snapshots. The fix is to roll back to `newest_whole`.
    pub fn new(deep: bool, problems: Vec<Problem>, newest_whole: Option<Commit>) -> Self {
        let whole = problems.iter().all(|problem| problem.severity != Severity::Critical);
        let fixes = newest_whole.iter().map(|commit| Request::rollback(commit.id)).collect();
        Self { whole, deep, problems, newest_whole, fixes, ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub severity: Severity,
    pub kind: ProblemKind,
    pub path: String,
    pub message: String,
    /// How many snapshots have it.
    pub snapshots: u64,
    pub in_current: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProblemKind {
    Missing,
    WrongSize,
    Unreadable,
    /// The metadata disagrees with itself.
    Inconsistent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StorageReport {
    /// Of all shares together.
    pub files: u64,
    pub bytes: u64,
    /// Each file is in exactly one. Empty ones are listed too.
    pub shares: Vec<StorageShare>,
    /// What each tag and each other branch holds at its head that main does not. A file can count for several.
    pub refs: Vec<RefShare>,
    /// Why the table is larger than its live data, the largest cause first.
    pub explanations: Vec<String>,
    pub problems: Vec<String>,
}

impl StorageReport {
    /// `explain` gives the sentence for a share, if it needs one.
    pub fn new(
        shares: Vec<StorageShare>,
        problems: Vec<String>,
        explain: impl Fn(&StorageShare) -> Option<String>,
    ) -> Self {
        let mut largest_first: Vec<_> = shares.iter().collect();
        largest_first.sort_by_key(|share| std::cmp::Reverse(share.bytes));
        let explanations = largest_first.into_iter().filter_map(explain).collect();
        let files = shares.iter().map(|share| share.files).sum();
        let bytes = shares.iter().map(|share| share.bytes).fold(0, u64::saturating_add);
        Self { files, bytes, shares, refs: Vec::new(), explanations, problems }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StorageShare {
    pub kind: ShareKind,
    pub label: String,
    pub files: u64,
    pub bytes: u64,
    /// The plan that frees it, if one does.
    pub fix: Option<Request>,
}

/// A file counts for the first that fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ShareKind {
    LiveData,
    LiveDeletes,
    Refs,
    /// Held by older snapshots that the retention rules keep.
    History,
    Expirable,
    Metadata,
    Orphans,
    /// Unreferenced, but too young or hidden, so that removing orphans leaves them.
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RefShare {
    pub name: String,
    pub kind: crate::RefKind,
    pub files: u64,
    pub bytes: u64,
    /// Of those, the bytes that no other tag or branch holds at its head.
    pub own_bytes: u64,
}
