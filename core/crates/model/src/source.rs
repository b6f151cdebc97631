//! What trying a source showed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SourceReport {
    pub name: String,
    /// Without a password.
    pub uri: String,
    /// `folder`, `sqlite`, `postgres`, `rest`, `glue` or `hive`.
    pub kind: String,
    pub ok: bool,
    pub took_ms: i64,
    pub checks: Vec<SourceCheck>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SourceCheck {
    pub name: String,
    pub ok: bool,
    pub detail: String,
}
