//! What trying a source showed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ActionKind;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SourceReport {
    pub name: String,
    /// Without a password.
    pub uri: String,
    /// `folder`, `sqlite`, `postgres`, `mysql`, `rest`, `glue` or `hive`.
    pub kind: String,
    /// What it seems to be, like `Apache Polaris`. Absent if it does not answer.
    pub product: Option<String>,
    /// The changes that it allows on Iceberg tables. A table's own state may still refuse one.
    pub allows: Vec<ActionKind>,
    pub limits: Vec<SourceLimit>,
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

/// Changes that a source refuses, or treats in a way of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SourceLimit {
    pub actions: Vec<ActionKind>,
    pub refused: bool,
    pub reason: String,
}

impl SourceReport {
    /// What will and will not work: for each line a verdict, the changes, and a reason.
    pub fn abilities(&self) -> Vec<(Ability, String, &str)> {
        let names = |actions: &[ActionKind]| actions.iter().map(|action| action.name()).collect::<Vec<_>>().join(", ");
        let mut lines = Vec::new();
        if !self.allows.is_empty() {
            lines.push((Ability::Yes, names(&self.allows), "The source allows these on Iceberg tables."));
        }
        for limit in &self.limits {
            let verdict = if limit.refused { Ability::No } else { Ability::Note };
            lines.push((verdict, names(&limit.actions), &limit.reason));
        }
        lines
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ability {
    Yes,
    No,
    Note,
}

impl Ability {
    pub fn word(self) -> &'static str {
        match self {
            Self::Yes => "yes",
            Self::No => "no",
            Self::Note => "note",
        }
    }
}
