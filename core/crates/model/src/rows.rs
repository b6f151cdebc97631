//! Views of a table's rows: a preview, how a filter prunes, and how rows changed.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ChangedColumn, Commit, Error, SnapshotId};

/// Which rows and columns to read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RowsQuery {
    /// A SQL condition on the table's columns. Blank means every row.
    pub filter: Option<String>,
    /// Top-level columns, or `_file`, `_pos`, `_row_id` and `_last_updated_sequence_number`.
    /// Empty means all of the table's own.
    pub columns: Vec<String>,
    /// A preview stops after reading about this much, and a count refuses to.
    pub most_bytes: Option<u64>,
}

/// Which rows of a result to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Window {
    pub offset: u64,
    pub limit: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RowColumn {
    pub name: String,
    /// The type in the table format's words.
    #[serde(rename = "type")]
    pub kind: String,
    pub numeric: bool,
}

/// One value for each column, as text that a filter accepts; `None` is null. Nested values are JSON.
pub type Cells = Vec<Option<String>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RowsView {
    pub snapshot: Option<SnapshotId>,
    pub columns: Vec<RowColumn>,
    pub rows: Vec<Cells>,
    pub offset: u64,
    /// Further rows follow.
    pub more: bool,
    /// Reading stopped at [`RowsQuery::most_bytes`], so further rows may match.
    pub cut_short: bool,
    /// All matching rows, where that is known without reading on.
    pub total: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ExportFormat {
    Csv,
    Jsonl,
    Parquet,
}

impl ExportFormat {
    pub const ALL: [Self; 3] = [Self::Csv, Self::Jsonl, Self::Parquet];

    pub fn ending(self) -> &'static str {
        match self {
            Self::Csv => "csv",
            Self::Jsonl => "jsonl",
            Self::Parquet => "parquet",
        }
    }
}

/// How rows are written to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Export {
    pub format: ExportFormat,
    pub limit: Option<u64>,
    /// CSV: leave unmarked the text that a spreadsheet would run.
    pub exact: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Exported {
    pub rows: u64,
    /// See [`crate::CsvCells`].
    pub marked_cells: u64,
}

/// Reads a file's ending.
impl FromStr for ExportFormat {
    type Err = Error;

    fn from_str(ending: &str) -> Result<Self, Error> {
        match ending.to_lowercase().as_str() {
            "csv" => Ok(Self::Csv),
            "jsonl" | "ndjson" | "json" => Ok(Self::Jsonl),
            "parquet" | "pq" => Ok(Self::Parquet),
            _ => Err(Error::invalid(format!(
                "The ending \"{ending}\" names no export format. Use csv, jsonl or parquet."
            ))),
        }
    }
}

/// What a filter lets a scan skip.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub snapshot: Option<SnapshotId>,
    /// From manifests down to row groups. Each level looks at what the one before has kept.
    pub levels: Vec<PruningLevel>,
    pub table_bytes: u64,
    pub table_rows: u64,
    /// In the files and row groups that remain.
    pub bytes_to_read: u64,
    pub rows_to_read: u64,
    /// Delete files that may apply to the files that remain.
    pub delete_files: u64,
    /// For each column that has bounds, in the schema's order.
    pub clustering: Vec<Clustering>,
    /// Where a figure rests on a sample, and what could not be read.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PruningLevel {
    /// `manifests`, `partitions`, `files` or `row_groups`.
    pub level: String,
    /// Like `Files, by column bounds`.
    pub title: String,
    /// What is counted, in the singular.
    pub unit: String,
    pub total: u64,
    pub kept: u64,
    /// The condition that skips the most first.
    pub skipped: Vec<Skipped>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    /// The part of the filter that no row there can meet.
    pub condition: String,
    pub count: u64,
    /// One of them, with the evidence.
    pub example: String,
}

/// How well files are clustered on a column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Clustering {
    pub column: String,
    /// The files that were measured.
    pub files: u64,
    pub files_with_bounds: u64,
    /// How many of the files a search for one value has to open, on average. One is perfect.
    pub overlap: f64,
    pub in_filter: bool,
}

/// Two states of a table, each a snapshot id, a branch, a tag or a time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DiffQuery {
    /// The parent of `to`, if absent.
    pub from: Option<String>,
    pub to: String,
    pub filter: Option<String>,
    /// The columns that pair a removed row with an added one, between commas; `*` pairs none. If absent, the table's own.
    pub key: Option<String>,
    /// List only this kind of change. The counts still cover all.
    pub only: Option<ChangeKind>,
    /// Refuse rather than read more than this.
    pub most_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Removed,
    Updated,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ChangeCounts {
    pub added: u64,
    pub removed: u64,
    pub updated: u64,
}

impl ChangeCounts {
    pub fn of(self, kind: Option<ChangeKind>) -> u64 {
        match kind {
            Some(ChangeKind::Added) => self.added,
            Some(ChangeKind::Removed) => self.removed,
            Some(ChangeKind::Updated) => self.updated,
            None => self.added + self.removed + self.updated,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RowChange {
    pub kind: ChangeKind,
    pub before: Option<Cells>,
    pub after: Option<Cells>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RowDiff {
    /// Absent when `to` is a table's first commit.
    pub from: Option<Commit>,
    pub to: Commit,
    pub columns: Vec<RowColumn>,
    /// The columns by which a removed and an added row are one updated row. Empty if there are none.
    pub matched_by: Vec<String>,
    #[serde(flatten)]
    pub counts: ChangeCounts,
    /// How many of the updated rows differ in each column, in the table's order.
    #[serde(default)]
    pub changed_columns: Vec<ChangedColumn>,
    /// Ordered by `matched_by`, or else by value.
    pub changes: Vec<RowChange>,
    pub offset: u64,
    pub files_read: u64,
    pub bytes_read: u64,
}

/// Looks for the commits at which matching rows appeared, changed or vanished.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FindQuery {
    pub filter: String,
    /// The newest commit to look at: the [`FoundCommits::next`] of an earlier search.
    pub from: Option<SnapshotId>,
    /// Stop after finding this many.
    pub limit: Option<u64>,
    /// Stop after reading about this much.
    pub most_bytes: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FoundCommits {
    /// Newest first.
    pub commits: Vec<FoundCommit>,
    pub examined: u64,
    /// Where to go on, if the search stopped before the start of the history.
    pub next: Option<SnapshotId>,
    /// If the search reached a snapshot whose parent has expired: that one, and its matching rows.
    pub oldest: Option<OldestRows>,
    /// Other snapshots whose parent has expired and that hold matching rows, as one that only a tag keeps.
    #[serde(default)]
    pub held: Vec<OldestRows>,
    /// Commits that may have changed matching rows, in files that are gone.
    #[serde(default)]
    pub unexamined: Vec<UnexaminedCommit>,
}

impl FoundCommits {
    pub fn unexamined_note(&self) -> Option<String> {
        let commits = &self.unexamined;
        let ids: Vec<_> = commits.iter().take(20).map(|unexamined| unexamined.commit.id.to_string()).collect();
        Some(format!(
            "{} may have changed matching rows, but cannot be examined: {}{}. \
             Files that have left the table are gone, as after a vacuum. {}",
            crate::text::counted(commits.len() as u64, "commit"),
            ids.join(", "),
            if commits.len() > ids.len() { " and more" } else { "" },
            commits.first()?.reason
        ))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnexaminedCommit {
    pub commit: Commit,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FoundCommit {
    pub commit: Commit,
    #[serde(flatten)]
    pub counts: ChangeCounts,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OldestRows {
    pub commit: Commit,
    pub rows: u64,
}
