//! Views of Delta Lake's log, and of Hudi's timeline and file groups.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Figure, Page, SnapshotId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LogView {
    pub figures: Vec<Figure>,
    /// Newest first.
    pub entries: Page<LogEntry>,
    /// What is missing or cannot be read.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LogEntry {
    /// A version, a range of versions or an instant, exactly as its files are named.
    pub name: String,
    /// If the history has it as a commit.
    pub commit: Option<SnapshotId>,
    /// Like `commit`, `v2 checkpoint`, `deltacommit` or `clean`.
    pub kind: String,
    /// Like `in use`, `incomplete`, `completed`, `inflight` or `archived`.
    pub state: String,
    pub needs_attention: bool,
    /// With its zone, or with the words that the zone is not known.
    pub time: String,
    /// Like `OPTIMIZE` or `3 parts`.
    pub detail: String,
    pub bytes: u64,
    /// If it can be shown as raw metadata.
    pub file: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileGroup {
    pub partition: String,
    pub id: String,
    /// Newest first. The first is the one that a query reads.
    pub slices: Vec<FileSlice>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileSlice {
    pub instant: String,
    /// Absent where there are only log files.
    pub base_file: Option<String>,
    pub base_bytes: u64,
    pub log_files: Vec<String>,
    pub log_bytes: u64,
}
