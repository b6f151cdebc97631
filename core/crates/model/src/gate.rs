//! Whether a table or a branch is fit to be published or read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Request, SnapshotId, TableName};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GateReport {
    pub table: TableName,
    pub branch: Option<String>,
    /// What was judged. Publish by this id, and a commit that lands afterwards cannot slip through.
    pub snapshot: Option<SnapshotId>,
    /// There is no failure.
    pub passed: bool,
    pub failures: Vec<GateFailure>,
    pub assertions: Vec<Assertion>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GateFailure {
    pub kind: GateFailureKind,
    pub title: String,
    pub detail: String,
    pub next_step: String,
    /// The flagged change, by which it can be acknowledged.
    pub history_key: Option<String>,
    /// The plan that takes it back, if Lakeward has one.
    pub fix: Option<Request>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GateFailureKind {
    OpenFlag,
    /// The table is late, damaged, or has had its metadata altered.
    Finding,
    Assertion,
    /// Something could not be read, so it is not known to be good.
    NotJudged,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Assertion {
    /// No row is to meet it.
    pub condition: String,
    /// Absent if they could not be counted.
    pub matching_rows: Option<u64>,
}
