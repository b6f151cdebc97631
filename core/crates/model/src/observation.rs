//! Changes that were observed in a table, whoever made them.
//! Observations are stored, so fields and kinds are only ever added.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Format, RefKind, SchemaChange, SnapshotId, TableStamp, text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Observation {
    /// When it happened, by its writer's clock.
    pub at_ms: i64,
    /// The metadata file that shows it, and the SHA-256 of that file's bytes.
    pub metadata_file: String,
    pub sha256: Option<String>,
    #[serde(flatten)]
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum Change {
    /// The oldest version that could be read. What follows with the same file is the state that it had.
    Began {
        format_version: u8,
        from_creation: bool,
    },
    Commit(Box<RecordedCommit>),
    /// Other than by a new commit on the branch.
    Ref {
        name: String,
        kind: RefKind,
        from: Option<SnapshotId>,
        to: Option<SnapshotId>,
        backwards: bool,
    },
    Expired {
        snapshots: Vec<SnapshotId>,
    },
    Schema {
        id: i32,
        columns: Vec<RecordedColumn>,
        changes: Vec<SchemaChange>,
    },
    /// The partitioning, the sort order, the format version, the location, or a ref's retention.
    Setting {
        name: String,
        before: Option<String>,
        after: Option<String>,
    },
    /// The value of a key that looks like a secret's is hidden.
    Property {
        key: String,
        before: Option<String>,
        after: Option<String>,
    },
    /// A version that differs in nothing that is recorded.
    Other {},
    /// Versions between the last observation and this one could not be read. Their net effect follows.
    Gap {
        since_ms: i64,
        cause: String,
    },
    /// The file's bytes are no longer those that were recorded.
    Altered {
        recorded_sha256: String,
    },
    Dropped {},
    /// Another table now has the same name or folder.
    Replaced {
        by_uuid: Option<String>,
    },
    /// It has another name, or lies in another folder.
    Renamed {
        from: TableStamp,
        to: TableStamp,
    },
    /// Files were deleted from storage without a commit, by a clean, a rollback or a restore in Hudi.
    Cleaned {
        instant: String,
        action: String,
        /// They count as removed.
        files: RecordedFiles,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RecordedCommit {
    pub id: SnapshotId,
    pub parent: Option<SnapshotId>,
    pub operation: String,
    /// The branches whose head it became.
    pub branches: Vec<String>,
    pub schema_id: Option<i32>,
    pub says: Attribution,
    pub summary: BTreeMap<String, String>,
    /// Absent if its manifests could not be read.
    pub files: Option<RecordedFiles>,
    /// For Delta Lake and Hudi, whose summaries have no common count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<RecordedRows>,
}

/// A row that moves to another file counts as both.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RecordedRows {
    pub added: u64,
    pub removed: u64,
    /// Deletes that are yet to be applied to a file.
    pub deletes: u64,
}

/// What a writer says of itself, which nothing vouches for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Attribution {
    pub engine: Option<String>,
    pub version: Option<String>,
    pub application: Option<String>,
    /// A Spark application, a Flink job, a Trino query, a Kafka Connect commit or a Lakeward job.
    pub run: Option<String>,
    pub user: Option<String>,
}

/// The paths are kept beside the ledger. Their digest is the SHA-256 of a line for each, in order:
/// `+` or `-`, the path, and a line feed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RecordedFiles {
    pub added: u64,
    pub removed: u64,
    pub sha256: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RecordedColumn {
    pub id: i32,
    pub path: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub required: bool,
}

impl Change {
    pub const NAMES: [&str; 14] = [
        "commit", "ref", "expired", "schema", "setting", "property", "other", "began", "gap", "altered", "dropped",
        "replaced", "renamed", "cleaned",
    ];

    /// Its tag in JSON.
    pub fn name(&self) -> &'static str {
        Self::NAMES[match self {
            Self::Commit(_) => 0,
            Self::Ref { .. } => 1,
            Self::Expired { .. } => 2,
            Self::Schema { .. } => 3,
            Self::Setting { .. } => 4,
            Self::Property { .. } => 5,
            Self::Other {} => 6,
            Self::Began { .. } => 7,
            Self::Gap { .. } => 8,
            Self::Altered { .. } => 9,
            Self::Dropped {} => 10,
            Self::Replaced { .. } => 11,
            Self::Renamed { .. } => 12,
            Self::Cleaned { .. } => 13,
        }]
    }

    pub fn commit(&self) -> Option<&RecordedCommit> {
        if let Self::Commit(commit) = self { Some(commit) } else { None }
    }
}

impl Observation {
    /// That of the table, as its metadata file shows it. Only Iceberg's is named by a whole path.
    pub fn format(&self) -> Format {
        let is_own = |format: &Format| self.metadata_file.split('/').next() == Some(format.metadata_folder());
        [Format::Delta, Format::Hudi].into_iter().find(is_own).unwrap_or(Format::Iceberg)
    }
}

/// A sentence.
impl fmt::Display for Observation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = text::file_name(&self.metadata_file);
        let format = self.format();
        let step = |name: String, before: &Option<String>, after: &Option<String>| match (before, after) {
            (Some(before), Some(after)) => format!("Changed {name} from {before} to {after}."),
            (None, Some(after)) => format!("Set {name} to {after}."),
            _ => format!("Unset {name}."),
        };
        f.write_str(&match &self.change {
            Change::Began { from_creation: true, format_version } => {
                format!("The table was created, in format version {format_version}.")
            }
            Change::Began { .. } => {
                format!("The record begins with {file}. Of the time before, it has only what that file still shows.")
            }
            Change::Commit(commit) => {
                let (noun, place) = match format {
                    Format::Delta => ("Version", String::new()),
                    Format::Hudi => ("Instant", String::new()),
                    Format::Iceberg if commit.branches.is_empty() => ("Snapshot", String::new()),
                    Format::Iceberg => ("Snapshot", format!(" on {}", commit.branches.join(", "))),
                };
                let rows = commit.rows().map(|rows| format!(": {rows}")).unwrap_or_default();
                format!("{noun} {} ({}){place}{rows}.", commit.id, commit.operation)
            }
            Change::Ref { from: Some(from), to: Some(to), .. } if format != Format::Iceberg => {
                format!("The table went back from {from} to {to}.")
            }
            Change::Expired { snapshots } if format != Format::Iceberg => {
                let place = if format == Format::Delta { "log" } else { "active timeline" };
                format!("{} left the {place}.", text::counted(snapshots.len() as u64, "commit"))
            }
            Change::Ref { name, kind, from, to, backwards } => {
                let kind = if *kind == RefKind::Tag { "tag" } else { "branch" };
                match (from, to) {
                    (Some(from), Some(to)) => format!(
                        "{} the {kind} {name} from {from} to {to}.",
                        if *backwards { "Rolled back" } else { "Moved" }
                    ),
                    (None, Some(to)) => format!("Set the {kind} {name} to {to}."),
                    _ => format!("Dropped the {kind} {name}."),
                }
            }
            Change::Expired { snapshots } => format!("Expired {}.", text::counted(snapshots.len() as u64, "snapshot")),
            Change::Schema { id, columns, changes } if changes.is_empty() => {
                format!("Schema {id}, with {}.", text::counted(columns.len() as u64, "column"))
            }
            Change::Schema { id, changes, .. } => {
                format!("Schema {id}: {}.", changes.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))
            }
            Change::Setting { name, before, after } => step(format!("the {name}"), before, after),
            Change::Property { key, before, after } => step(format!("the property {key}"), before, after),
            Change::Other {} => format!("{file} changed nothing that is recorded."),
            Change::Gap { since_ms, cause } => format!(
                "Changes between {} and {} may be missing: {cause}",
                text::time(*since_ms),
                text::time(self.at_ms)
            ),
            Change::Altered { .. } => format!("{file} has changed since it was recorded."),
            Change::Dropped {} => "The table is gone: dropped, or moved out of the sources.".to_owned(),
            Change::Replaced { .. } => "The table is gone, and another has taken its place.".to_owned(),
            Change::Renamed { from, to } if from.full_name() == to.full_name() => {
                format!("Moved from {} to {}.", from.location, to.location)
            }
            Change::Renamed { from, to } => format!("Renamed from {} to {}.", from.full_name(), to.full_name()),
            Change::Cleaned { instant, action, files } => {
                format!("Instant {instant} ({action}) deleted {}.", text::counted(files.removed, "file"))
            }
        })
    }
}

impl RecordedCommit {
    /// Like `120 rows added, 3 rows removed`.
    pub fn rows(&self) -> Option<String> {
        let count = |key: &str| self.summary.get(key).and_then(|count| count.parse::<u64>().ok()).unwrap_or(0);
        // A new deletion vector repeats the positions of the one that it replaces.
        let carried_over = if count("added-dvs") > 0 { count("removed-position-deletes") } else { 0 };
        let RecordedRows { added, removed, deletes } = self.rows.unwrap_or_else(|| RecordedRows {
            added: count("added-records"),
            removed: count("deleted-records"),
            deletes: count("added-position-deletes")
                .saturating_sub(carried_over)
                .saturating_add(count("added-equality-deletes")),
        });
        let parts = [(added, "row", "added"), (removed, "row", "removed"), (deletes, "delete", "written")]
            .map(|(count, noun, verb)| (count > 0).then(|| format!("{} {verb}", text::counted(count, noun))));
        Some(parts.into_iter().flatten().collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty())
    }
}

/// Like `Spark 4.1.0 · backfill · etl`.
impl fmt::Display for Attribution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let engine = self
            .engine
            .as_ref()
            .map(|engine| self.version.as_ref().map_or(engine.clone(), |version| format!("{engine} {version}")));
        let parts: Vec<_> = [engine, self.application.clone(), self.user.clone()].into_iter().flatten().collect();
        f.write_str(&if parts.is_empty() { "not stated".to_owned() } else { parts.join(" · ") })
    }
}
