//! What an operator asks for: a request to plan, and the confirmation that applies it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ActionKind, JobId, SnapshotId, input::Cutoff};

/// A reference is a snapshot id, a branch, a tag or a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum Request {
    Rollback(RollbackRequest),
    /// Take back that job's rollback.
    Undo {
        job: JobId,
    },
    /// Take back what one commit did to the rows, and keep the later commits.
    Revert {
        snapshot: String,
        branch: Option<String>,
    },
    /// Give partitions of main the rows that they had at a reference. Each is a key, a label, or part of a label.
    Restore {
        to: String,
        partitions: Vec<String>,
        /// Also if that may bring back rows which were deleted on purpose, or double rows which have moved.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        ignore_later_changes: bool,
    },
    Tag(RefRequest),
    Branch(RefRequest),
    /// Move a branch ahead to a descendant of its head.
    FastForward {
        branch: String,
        to: String,
    },
    /// Bring one snapshot's change into main. It is named by a reference, or else by the `wap.id` in its summary.
    CherryPick {
        snapshot: Option<String>,
        wap_id: Option<String>,
    },
    Expire(ExpireRequest),
    Orphans(OrphansRequest),
    /// Copy the files of one quarantine back into the table or, with `purge`, delete them for good.
    Quarantine {
        folder: String,
        purge: bool,
    },
    Compact(CompactRequest),
    RewriteManifests(RewriteManifestsRequest),
    RewriteDeletes(RewriteDeletesRequest),
    /// Drop the entries of data files that no longer exist.
    Repair {
        branch: Option<String>,
    },
    /// Clauses of Spark's `ALTER TABLE`, like `ADD COLUMN note string`, in one commit.
    Evolve {
        changes: Vec<String>,
    },
    /// Add the rows of local Parquet files.
    Append {
        files: Vec<String>,
        branch: Option<String>,
    },
    Create(CreateRequest),
    Hold(HoldRequest),
    /// Delta Lake: write the current state as a checkpoint.
    Checkpoint {},
    /// Delta Lake: delete the log's entries that have outlived its retention.
    CleanLog(CleanLogRequest),
}

impl Request {
    /// A plain rollback of main.
    pub fn rollback(to: impl ToString) -> Self {
        Self::Rollback(RollbackRequest { to: to.to_string(), ..RollbackRequest::default() })
    }

    pub fn kind(&self) -> ActionKind {
        match self {
            Self::Rollback(_) | Self::Undo { .. } => ActionKind::Rollback,
            Self::Revert { .. } => ActionKind::Revert,
            Self::Restore { .. } => ActionKind::Restore,
            Self::Tag(_) => ActionKind::Tag,
            Self::Branch(_) => ActionKind::Branch,
            Self::FastForward { .. } => ActionKind::FastForward,
            Self::CherryPick { .. } => ActionKind::CherryPick,
            Self::Expire(_) => ActionKind::Expire,
            Self::Orphans(_) => ActionKind::Orphans,
            Self::Quarantine { .. } => ActionKind::Quarantine,
            Self::Compact(_) => ActionKind::Compact,
            Self::RewriteManifests(_) => ActionKind::RewriteManifests,
            Self::RewriteDeletes(_) => ActionKind::RewriteDeletes,
            Self::Repair { .. } => ActionKind::Repair,
            Self::Evolve { .. } => ActionKind::Evolve,
            Self::Append { .. } => ActionKind::Append,
            Self::Create(_) => ActionKind::Create,
            Self::Hold(_) => ActionKind::Hold,
            Self::Checkpoint {} => ActionKind::Checkpoint,
            Self::CleanLog(_) => ActionKind::CleanLog,
        }
    }

    /// Whether it repairs or protects a table, and so goes ahead of upkeep.
    pub fn is_urgent(&self) -> bool {
        match self {
            Self::Hold(hold) => !hold.release,
            _ => matches!(self.kind(), ActionKind::Rollback | ActionKind::Revert | ActionKind::Restore),
        }
    }

    /// Those by which it names the snapshots that it acts on.
    pub fn references(&self) -> Vec<&String> {
        match self {
            Self::Rollback(RollbackRequest { to, .. }) | Self::Restore { to, .. } | Self::FastForward { to, .. } => {
                vec![to]
            }
            Self::Revert { snapshot, .. } => vec![snapshot],
            Self::Tag(request) | Self::Branch(request) => {
                request.at.iter().chain((request.drop || request.replace).then_some(&request.name)).collect()
            }
            Self::CherryPick { snapshot, .. } | Self::Hold(HoldRequest { snapshot, .. }) => snapshot.iter().collect(),
            _ => Vec::new(),
        }
    }

    /// The files and folders outside the table that it names.
    pub fn local_paths(&self) -> Vec<&String> {
        match self {
            Self::Orphans(request) => request.quarantine.iter().collect(),
            Self::Quarantine { folder, .. } => vec![folder],
            Self::Append { files, .. } => files.iter().collect(),
            Self::Create(request) => request.files.iter().chain(&request.location).collect(),
            _ => Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RollbackRequest {
    pub to: String,
    /// Main, if absent.
    pub branch: Option<String>,
    /// Also make the schema, the partition spec and the sort order of that time current again.
    pub restore_schema: bool,
    /// Allow a target that is not an ancestor, as Spark's `set_current_snapshot` does.
    pub set_current: bool,
}

/// Creates a tag or a branch, or changes its retention, unless it is to be moved or dropped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RefRequest {
    pub name: String,
    /// For a new one, the head of main if absent.
    pub at: Option<String>,
    /// Move it to `at`.
    pub replace: bool,
    pub drop: bool,
    pub max_ref_age_ms: Option<i64>,
    pub max_snapshot_age_ms: Option<i64>,
    pub min_snapshots_to_keep: Option<u64>,
    /// Unset the retention settings that are not given.
    pub reset_retention: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OrphansRequest {
    /// Three days, if absent.
    pub older_than: Option<Cutoff>,
    /// Allow an age under 24 hours.
    pub force: bool,
    /// Move the files into a new folder below this one, instead of deleting them.
    pub quarantine: Option<String>,
    /// Also remove what a Flink job may be about to commit.
    pub ignore_streaming: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RewriteManifestsRequest {
    pub branch: Option<String>,
    /// Every spec, if absent.
    pub spec_id: Option<i32>,
    pub target_size_bytes: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RewriteDeletesRequest {
    pub branch: Option<String>,
    pub min_input_files: Option<u64>,
    pub rewrite_all: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CreateRequest {
    /// Local Parquet files. The first gives the columns.
    pub files: Vec<String>,
    /// For a table in a catalog: its folder. By default it lies beside the catalog, under its namespace and name.
    pub location: Option<String>,
    /// Like `day(ts), region`.
    pub partition_by: Option<String>,
    /// Two, if absent.
    pub format_version: Option<u8>,
    /// Each as `key=value`.
    pub properties: Vec<String>,
    /// Take the columns, but no rows.
    pub empty: bool,
}

/// A legal hold, which keeps Lakeward from deleting anything of the table, or of one snapshot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HoldRequest {
    pub name: String,
    /// A reference; the whole table, if absent.
    pub snapshot: Option<String>,
    /// Also add a tag that never ages, which other tools honour.
    pub tag: bool,
    pub release: bool,
}

/// Unset options fall back to the table's properties, then to Iceberg's defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ExpireRequest {
    pub older_than: Option<Cutoff>,
    pub retain_last: Option<u64>,
    /// Expire just these, whatever their age.
    pub snapshot_ids: Vec<SnapshotId>,
    /// Also expire snapshots that a streaming writer needs to find its last checkpoint.
    pub ignore_streaming: bool,
    /// Also delete files that lie outside the table's folder.
    pub delete_outside: bool,
    /// Delta Lake: allow an age under the table's retention.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub force: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CleanLogRequest {
    /// The table's log retention, if absent.
    pub older_than: Option<Cutoff>,
    /// Allow an age under that retention.
    pub force: bool,
}

/// The options of Spark's `rewrite_data_files`, with its defaults where unset.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CompactRequest {
    /// [`crate::PartitionRow::key`]s. Empty means the whole table.
    pub partitions: Vec<String>,
    pub target_file_size_bytes: Option<u64>,
    pub min_file_size_bytes: Option<u64>,
    pub max_file_size_bytes: Option<u64>,
    pub min_input_files: Option<u64>,
    pub max_file_group_size_bytes: Option<u64>,
    pub rewrite_all: bool,
    /// A SQL condition. Files that may hold matching rows are candidates, and are rewritten whole.
    pub filter: Option<String>,
    /// Main, if absent.
    pub branch: Option<String>,
    /// Like `region, ts DESC` or `zorder(x, y)`; if absent, the table's own order, which `table` insists on. In Iceberg, `none` leaves rows unsorted.
    pub sort: Option<String>,
    /// A file to which this many delete files apply is rewritten, whatever its size.
    pub delete_file_threshold: Option<u64>,
    /// Likewise a file of whose rows this share is known to be deleted.
    pub delete_ratio_threshold: Option<f64>,
    /// Move the files of older partition specs into the current one, whatever their size.
    pub to_current_spec: bool,
    /// Commit groups as they finish, in up to `max_commits` commits.
    pub partial_progress: bool,
    pub max_commits: Option<u64>,
    /// Read the new files back, and compare a digest of their values with the inputs'.
    pub verify: bool,
    /// A configured Spark or Trino to run it on, or `local`. If absent, the engines' size thresholds decide.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine: Option<String>,
}

/// An operator's go-ahead for a request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Confirmation {
    pub reason: String,
    /// The id of the plan that was shown. The job is refused unless that plan still holds.
    pub plan: Option<String>,
    /// Rollback: a tag to put on the old head, so that expiry keeps it.
    pub tag: Option<String>,
    /// Rollback: also drop commits that land between the plan and the commit.
    pub drop_newer: bool,
    /// The id of the approval that allows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    /// Why it cannot wait for the approval that it needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub emergency: Option<String>,
}

impl Request {
    pub fn revert(snapshot: impl ToString) -> Self {
        Self::Revert { snapshot: snapshot.to_string(), branch: None }
    }
}
