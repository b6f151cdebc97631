//! Views of how a table's schema, partitioning and sort order evolved.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Totals;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SchemaVersion {
    pub id: i32,
    pub current: bool,
    /// When it came, where the metadata log or a snapshot still tells.
    pub since: Option<Since>,
    /// Retained snapshots that were written under it.
    pub snapshots: u64,
    /// Every field at every depth, each parent before its children.
    pub columns: Vec<Column>,
    /// The version that `changes` starts from. The first version has none.
    pub compared_with: Option<i32>,
    pub changes: Vec<SchemaChange>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Since {
    pub at_ms: i64,
    /// Otherwise `at_ms` is the earliest time at which it is known to have been in use.
    pub exact: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Column {
    /// Negative where the format has no field ids: then it stands for the path.
    pub id: i32,
    pub name: String,
    /// The dotted path from the top level.
    pub path: String,
    pub depth: usize,
    /// A primitive type, or `struct`, `list` or `map`.
    pub type_name: String,
    pub required: bool,
    pub identifier: bool,
    pub doc: Option<String>,
    pub initial_default: Option<String>,
    pub write_default: Option<String>,
}

/// One difference between two schemas, found by field id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SchemaChange {
    pub kind: SchemaChangeKind,
    pub field_id: i32,
    /// The path in the newer schema; for a dropped field, in the older.
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SchemaChangeKind {
    Added,
    Dropped,
    Renamed,
    Type,
    Nullability,
    Default,
    Doc,
    Moved,
    Identifier,
}

impl fmt::Display for SchemaChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = &self.path;
        let before = self.before.as_deref().unwrap_or("none");
        let after = self.after.as_deref().unwrap_or("none");
        match self.kind {
            SchemaChangeKind::Added => write!(f, "added {path} ({after})"),
            SchemaChangeKind::Dropped => write!(f, "dropped {path} ({before})"),
            SchemaChangeKind::Renamed => write!(f, "{before} → {after}"),
            SchemaChangeKind::Type | SchemaChangeKind::Nullability => write!(f, "{path}: {before} → {after}"),
            SchemaChangeKind::Default => write!(f, "{path}: default {before} → {after}"),
            SchemaChangeKind::Doc => write!(f, "{path}: comment {before} → {after}"),
            SchemaChangeKind::Moved => write!(f, "moved {path} from position {before} to {after}"),
            SchemaChangeKind::Identifier => write!(f, "{path}: identifier {before} → {after}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Partitioning {
    /// Newest first.
    pub specs: Vec<Layout>,
    pub sort_orders: Vec<Layout>,
    pub problems: Vec<String>,
}

/// A partition spec or a sort order, with the live data that lies under it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Layout {
    pub id: i32,
    pub current: bool,
    pub since: Option<Since>,
    /// Like `day(ts), region`, or `unpartitioned` or `unsorted`.
    pub label: String,
    pub fields: Vec<LayoutField>,
    pub live: Totals,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LayoutField {
    /// The source column's path, with a note if it has been dropped.
    pub source: String,
    pub transform: String,
    /// Of an Iceberg partition field.
    pub name: Option<String>,
    /// A partition field's name and id, or a sort field's direction and null order.
    pub detail: String,
}
