//! Views of the tree from a metadata file down to its manifests.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{FileRow, Page, SnapshotId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ManifestList {
    pub metadata_file: String,
    pub snapshot: Option<SnapshotId>,
    /// Absent for an empty table, and for an old snapshot that lists its manifests itself.
    pub path: Option<String>,
    pub manifests: Page<ManifestRow>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ManifestRow {
    pub path: String,
    pub bytes: u64,
    pub holds_deletes: bool,
    pub spec_id: i32,
    pub added_by: Option<SnapshotId>,
    pub sequence_number: i64,
    pub min_sequence_number: i64,
    pub added_files: Option<i64>,
    pub existing_files: Option<i64>,
    pub deleted_files: Option<i64>,
    pub live_rows: Option<i64>,
    pub ranges: Vec<PartitionRange>,
}

/// The values of one partition field within a manifest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PartitionRange {
    pub field: String,
    pub lower: Option<String>,
    pub upper: Option<String>,
    pub contains_null: bool,
    pub contains_nan: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ManifestView {
    pub manifest: ManifestRow,
    pub snapshot: SnapshotId,
    pub entries: Page<FileRow>,
}
