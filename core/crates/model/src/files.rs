//! Views of a snapshot's files and partitions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Page, Paging, SnapshotId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileRow {
    /// As the manifest records it.
    pub path: String,
    /// The manifest that lists it. In formats without manifests, the version at which it is live.
    pub manifest: String,
    pub content: FileContent,
    pub format: String,
    /// Like `ts_day=2026-12-25 / region=us`; empty for an unpartitioned file.
    pub partition: String,
    pub spec_id: i32,
    pub rows: u64,
    pub bytes: u64,
    pub status: EntryStatus,
    /// The snapshot that added the file or, for a deleted entry, removed it.
    pub snapshot: Option<SnapshotId>,
    pub sequence_number: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileContent {
    #[default]
    Data,
    PositionDeletes,
    EqualityDeletes,
    DeletionVector,
    /// Hudi: changes to a base file that are yet to be compacted into it.
    Log,
}

impl FileContent {
    pub fn label(self) -> &'static str {
        match self {
            Self::Data => "data",
            Self::PositionDeletes => "position deletes",
            Self::EqualityDeletes => "equality deletes",
            Self::DeletionVector => "deletion vector",
            Self::Log => "log",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EntryStatus {
    Existing,
    Added,
    Deleted,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FilesQuery {
    /// A [`PartitionRow::key`].
    pub partition: Option<String>,
    /// Matches any part of the path, ignoring case.
    pub search: Option<String>,
    pub sort: FileSort,
    pub paging: Paging,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileSort {
    #[default]
    Smallest,
    Largest,
    Rows,
    Path,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileList {
    pub files: Page<FileRow>,
    pub problems: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileView {
    pub file: FileRow,
    /// Further manifest fields that are set, as label and value.
    pub facts: Vec<(String, String)>,
    pub columns: Vec<ColumnMetrics>,
    /// The bounds are left out, because the actor may not see values.
    pub bounds_hidden: bool,
    /// For a Parquet file whose footer could be read.
    pub footer: Option<ParquetFooter>,
    pub problems: Vec<String>,
}

/// What a manifest records about one column of one file. Absent means unknown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ColumnMetrics {
    pub field_id: i32,
    pub path: String,
    pub type_name: String,
    pub bytes: Option<i64>,
    pub values: Option<i64>,
    pub nulls: Option<i64>,
    pub nans: Option<i64>,
    pub lower: Option<String>,
    pub upper: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ParquetFooter {
    pub created_by: Option<String>,
    pub rows: i64,
    /// Each row group's rows and compressed bytes.
    pub row_groups: Vec<(i64, i64)>,
    pub columns: Vec<ParquetColumn>,
    pub metadata: Vec<(String, String)>,
}

/// One leaf column, summed over the row groups.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ParquetColumn {
    pub path: String,
    pub field_id: Option<i32>,
    pub physical_type: String,
    pub codec: String,
    pub encodings: Vec<String>,
    pub compressed_bytes: i64,
    pub uncompressed_bytes: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PartitionsQuery {
    /// Matches any part of the label, ignoring case.
    pub search: Option<String>,
    pub sort: PartitionSort,
    pub paging: Paging,
}

/// Values ascend; every other order puts the largest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PartitionSort {
    #[default]
    Saved,
    Value,
    Files,
    Rows,
    Bytes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Partitions {
    pub partitions: Page<PartitionRow>,
    pub target_file_bytes: u64,
    /// A data file under this size counts as small.
    pub small_file_bytes: u64,
    /// What a compaction of the whole table with the default options would save.
    pub files_saved: u64,
    pub histogram: Vec<SizeBucket>,
    /// One for each partition spec that has live data, the current spec first.
    pub heat_maps: Vec<HeatMap>,
    pub problems: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PartitionRow {
    /// Names the partition exactly, in [`crate::CompactRequest::partitions`] and in URLs.
    pub key: String,
    pub label: String,
    pub spec_id: i32,
    pub data_files: u64,
    pub small_files: u64,
    pub delete_files: u64,
    pub rows: u64,
    pub bytes: u64,
    pub median_file_bytes: u64,
    /// How many fewer data files a compaction with the default options would leave.
    pub files_saved: u64,
    /// Why a compaction would leave some of this partition's small files alone.
    pub blocked: Option<String>,
}

impl PartitionRow {
    /// What to call it in a form: its label, unless another of its spec has the same, as null and the text "null" do.
    pub fn name_among<'a>(&self, mut all: impl Iterator<Item = &'a Self>) -> &str {
        let is_shared =
            all.any(|other| other.label == self.label && other.spec_id == self.spec_id && other.key != self.key);
        if is_shared { &self.key } else { &self.label }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SizeBucket {
    pub from_bytes: u64,
    /// Exclusive. The last bucket has no end.
    pub to_bytes: Option<u64>,
    pub files: u64,
    /// Compaction leaves files of this size alone.
    pub right_sized: bool,
}

/// Partitions on a grid: one field along the columns, the rest down the rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HeatMap {
    pub spec_id: i32,
    /// Like `day(ts) × region`.
    pub axes: String,
    pub columns: Vec<String>,
    pub rows: Vec<String>,
    /// Partitions that hold data. Other grid positions are empty.
    pub cells: Vec<HeatCell>,
    /// Partitions left off to keep the grid readable: those that would save the least.
    pub omitted: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HeatCell {
    pub column: usize,
    pub row: usize,
    pub partition: PartitionRow,
}
