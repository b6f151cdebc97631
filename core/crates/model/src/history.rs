//! Views of what happened to a table: the commit graph, one snapshot, two compared.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AcceptedLoss, FileRow, Flag, Page, Paging, RefKind, SchemaChange, SnapshotId, text};

/// One snapshot, as a line in a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Commit {
    pub id: SnapshotId,
    pub parent: Option<SnapshotId>,
    /// The parent is still in the table, so a rollback can go there.
    pub parent_retained: bool,
    pub at_ms: i64,
    /// In the format's own words, like `append`, `OPTIMIZE` or `upsert`; `unknown` where the writer did not say.
    pub operation: String,
    pub writer: Writer,
    pub standing: Standing,
    pub refs: Vec<(String, RefKind)>,
    /// Absent where the writer left no summary.
    pub change: Option<CommitChange>,
    /// The metadata does not settle how many rows it added or removed, as with equality deletes.
    #[serde(default)]
    pub rows_estimated: bool,
    /// Those of a transaction are on its last snapshot.
    pub flags: Vec<Flag>,
    /// The commit that this one takes back.
    pub reverts: Option<SnapshotId>,
    /// The commit on main that takes this one back.
    pub reverted_by: Option<SnapshotId>,
    /// How it has been taken back, unless that was itself taken back.
    pub undone: Option<Undoing>,
    /// If the writer committed it together with other snapshots.
    pub transaction: Option<Transaction>,
}

/// Several snapshots that a writer committed at once. No reader ever saw the table between them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Transaction {
    pub first: SnapshotId,
    pub last: SnapshotId,
    pub snapshots: u64,
    /// Of the first.
    pub parent: Option<SnapshotId>,
    pub parent_retained: bool,
    pub operation: String,
    /// The sum of the snapshots' changes.
    pub change: Option<CommitChange>,
    pub rows_estimated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Undoing {
    pub kind: UndoingKind,
    /// The commit that did it. Moving a branch makes none.
    pub by: Option<SnapshotId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UndoingKind {
    Reverted,
    /// The table, or every partition that the commit changed, was restored to before it.
    Restored,
    /// It was on main, and main has moved back.
    RolledBack,
    /// Its branch is gone, or has moved back.
    Abandoned,
}

impl Undoing {
    pub fn word(self) -> &'static str {
        match self.kind {
            UndoingKind::Reverted => "reverted",
            UndoingKind::Restored => "restored",
            UndoingKind::RolledBack => "rolled back",
            UndoingKind::Abandoned => "abandoned",
        }
    }

    /// Like `reverted by 12`.
    pub fn describe(self) -> String {
        match (self.kind, self.by) {
            (UndoingKind::Restored, Some(by)) => format!("undone by the restore in {by}"),
            (_, Some(by)) => format!("{} by {by}", self.word()),
            (_, None) => self.word().to_owned(),
        }
    }
}

impl Commit {
    /// The change that it ends, as one commit. An earlier snapshot of a transaction ends none.
    pub fn as_change(&self) -> Option<Self> {
        let Some(whole) = &self.transaction else { return Some(self.clone()) };
        (whole.last == self.id).then(|| Self {
            parent: whole.parent,
            parent_retained: whole.parent_retained,
            operation: whole.operation.clone(),
            change: whole.change,
            rows_estimated: whole.rows_estimated,
            ..self.clone()
        })
    }

    /// Like `2 snapshots in one transaction`, or `part of 42`.
    pub fn transaction_note(&self) -> Option<String> {
        let whole = self.transaction.as_ref()?;
        if self.id == whole.last && self.parent == whole.parent {
            Some(format!("{} snapshots in one transaction", whole.snapshots))
        } else {
            Some(format!("part of {}", whole.last.short()))
        }
    }

    /// Like `−1,200`, or `about +30`.
    pub fn rows_text(&self) -> Option<String> {
        self.change.map(|change| net_rows_text(change.net_rows(), self.rows_estimated))
    }
}

pub fn net_rows_text(rows: i64, is_estimate: bool) -> String {
    format!("{}{}", if is_estimate { "about " } else { "" }, text::signed(rows))
}

/// Who wrote a commit, by its own account.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Writer {
    /// `Spark`, `Flink`, `Trino`, `Lakeward` and so on.
    pub engine: Option<String>,
    pub version: Option<String>,
    /// A job name or a user.
    pub name: Option<String>,
    /// The commit carries a checkpoint of a streaming job, which will not write its rows again.
    pub streaming: bool,
}

impl Writer {
    /// Like `Flink · orders-ingest`. It is also the value of [`HistoryQuery::writer`].
    pub fn label(&self) -> String {
        match (&self.engine, &self.name) {
            (Some(engine), Some(name)) => format!("{engine} · {name}"),
            (Some(only), None) | (None, Some(only)) => only.clone(),
            (None, None) => "not stated".to_owned(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// Part of the history of main.
    Main,
    /// Reached only from another branch or a tag.
    Branch,
    /// Written for review, and on no branch.
    Staged,
    /// On no branch, as after a rollback.
    Abandoned,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CommitChange {
    pub added_rows: u64,
    pub removed_rows: u64,
    /// Entries in added delete files. An equality delete may match any number of rows.
    pub added_deletes: u64,
    pub added_files: u64,
    pub removed_files: u64,
    pub added_bytes: u64,
    pub removed_bytes: u64,
    /// Rows in the table's data files afterwards.
    pub total_rows: Option<u64>,
}

impl CommitChange {
    /// Each delete counts as one row.
    pub fn net_rows(&self) -> i64 {
        difference(self.removed_rows.saturating_add(self.added_deletes), self.added_rows)
    }

    /// This change and the next, as one.
    #[must_use]
    pub fn followed_by(self, next: Self) -> Self {
        Self {
            added_rows: self.added_rows.saturating_add(next.added_rows),
            removed_rows: self.removed_rows.saturating_add(next.removed_rows),
            added_deletes: self.added_deletes.saturating_add(next.added_deletes),
            added_files: self.added_files.saturating_add(next.added_files),
            removed_files: self.removed_files.saturating_add(next.removed_files),
            added_bytes: self.added_bytes.saturating_add(next.added_bytes),
            removed_bytes: self.removed_bytes.saturating_add(next.removed_bytes),
            total_rows: next.total_rows,
        }
    }

    pub fn net_files(&self) -> i64 {
        difference(self.removed_files, self.added_files)
    }
}

/// `after - before`, with its sign.
pub fn difference(before: u64, after: u64) -> i64 {
    (i128::from(after) - i128::from(before)).clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HistoryQuery {
    pub since_ms: Option<i64>,
    pub until_ms: Option<i64>,
    /// One of [`History::writers`].
    pub writer: Option<String>,
    pub flagged_only: bool,
    /// Show each transaction, and each long run of routine commits, as one row.
    pub fold: bool,
    /// The key of the row to return as [`History::selected`].
    pub select: Option<String>,
    pub paging: Paging,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct History {
    /// Newest first.
    pub rows: Page<HistoryRow>,
    /// The row asked for; by default the newest with an open flag, or else the newest commit.
    pub selected: Option<HistoryRow>,
    pub writers: Vec<String>,
    /// What the history cannot show, such as changes in metadata files that are gone.
    pub gaps: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HistoryRow {
    /// Stable and safe in a URL: a commit's snapshot id, or a word and a number.
    pub key: String,
    pub at_ms: i64,
    #[serde(flatten)]
    pub entry: HistoryEntry,
    #[serde(skip)]
    pub graph: GraphCell,
}

impl HistoryRow {
    pub fn flags(&self) -> &[Flag] {
        match &self.entry {
            HistoryEntry::Commit(commit) => &commit.flags,
            HistoryEntry::Event(event) => &event.flags,
            HistoryEntry::Fold(_) => &[],
        }
    }

    pub fn has_open_flag(&self) -> bool {
        self.flags().iter().any(Flag::is_open)
    }

    /// What acknowledging it would accept.
    pub fn loss(&self) -> Option<AcceptedLoss> {
        let HistoryEntry::Commit(commit) = &self.entry else { return None };
        let lost_per_million = commit.flags.iter().find_map(|flag| flag.lost_per_million)?;
        Some(AcceptedLoss { commit: commit.id, lost_per_million })
    }

    /// See [`Commit::as_change`].
    pub fn as_change(&self) -> Option<Self> {
        match &self.entry {
            HistoryEntry::Commit(commit) => Some(Self {
                key: self.key.clone(),
                at_ms: self.at_ms,
                entry: HistoryEntry::Commit(commit.as_change()?),
                graph: GraphCell::default(),
            }),
            _ => Some(self.clone()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "nearly every row is a commit")]
pub enum HistoryEntry {
    Commit(Commit),
    Event(Event),
    Fold(Fold),
}

/// A change that made no snapshot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    pub kind: EventKind,
    /// One line, like `amount → order_amount`.
    pub summary: String,
    pub details: Vec<String>,
    /// For a rollback or a restore: the head before and after.
    pub moved: Option<(SnapshotId, SnapshotId)>,
    pub flags: Vec<Flag>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    Created,
    /// Main moved back to an ancestor.
    Rollback,
    /// Main moved to a snapshot that had been its head before, as when a rollback is undone.
    Restore,
    Schema,
    Partitioning,
    SortOrder,
    Properties,
    FormatVersion,
}

impl EventKind {
    pub fn label(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Rollback => "rollback",
            Self::Restore => "restore",
            Self::Schema => "schema",
            Self::Partitioning => "partitioning",
            Self::SortOrder => "sort order",
            Self::Properties => "properties",
            Self::FormatVersion => "format",
        }
    }
}

/// A run of unremarkable commits with one operation and one writer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fold {
    pub commits: u64,
    pub operation: String,
    pub writer: Writer,
    pub oldest_ms: i64,
    pub newest_ms: i64,
    pub net_rows: i64,
    #[serde(default)]
    pub rows_estimated: bool,
    pub net_files: i64,
}

/// How to draw one row's slice of the graph. Lane 0 is main. A filtered history has only nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GraphCell {
    /// The lane of this row's node.
    pub lane: usize,
    /// Lines from the top edge, in their own lane, to the node.
    pub from_above: Vec<GraphLine>,
    /// The line from the node straight down to the bottom edge.
    pub to_below: Option<Standing>,
    /// Lines that cross the row from top to bottom.
    pub passing: Vec<GraphLine>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GraphLine {
    pub lane: usize,
    pub standing: Standing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SnapshotView {
    pub commit: Commit,
    pub sequence_number: i64,
    pub schema_id: Option<i32>,
    pub manifest_list: Option<String>,
    pub manifests: u64,
    /// The writer's summary, as written.
    pub summary: Vec<(String, String)>,
    pub children: Vec<Commit>,
    pub files: FileChanges,
    pub problems: Vec<String>,
}

/// Files that one snapshot has and another lacks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileChanges {
    pub added: Page<FileRow>,
    pub removed: Page<FileRow>,
    pub added_totals: Totals,
    pub removed_totals: Totals,
    /// The number of partitions that gain or lose a file.
    pub partitions: u64,
    /// Partition values that all those files share, like `region=eu`.
    pub shared_values: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Totals {
    pub data_files: u64,
    pub delete_files: u64,
    /// Rows in the data files, before any delete file is applied.
    pub rows: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    pub from: Commit,
    pub to: Commit,
    pub from_totals: Totals,
    pub to_totals: Totals,
    /// Commits in the history of `from` alone, newest first.
    pub only_in_from: Page<Commit>,
    /// Commits in the history of `to` alone, newest first.
    pub only_in_to: Page<Commit>,
    pub schema_changes: Vec<SchemaChange>,
    pub files: FileChanges,
    pub problems: Vec<String>,
}

impl std::ops::Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            data_files: self.data_files + other.data_files,
            delete_files: self.delete_files + other.delete_files,
            rows: self.rows.saturating_add(other.rows),
            bytes: self.bytes.saturating_add(other.bytes),
        }
    }
}

impl std::iter::Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), std::ops::Add::add)
    }
}
