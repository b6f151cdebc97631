//! What a plan does to a table's rows, and what it has to ask before it can be applied.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Cells, Error, RowChange, RowColumn, SnapshotId};

/// Rows that only move between files do not count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RowEffect {
    /// The columns by which rows were told apart. Empty if by all their values.
    pub matched_by: Vec<String>,
    pub returning: u64,
    pub removed: u64,
    pub changed: u64,
    /// In the table's order.
    pub changed_columns: Vec<ChangedColumn>,
    /// Rows in conflict. Once a side is chosen, what it does to them is in the counts above.
    pub conflicts: u64,
    pub conflict_kinds: Vec<ConflictCount>,
    /// Rows that the commit removed, and that the table has got again since.
    pub already_back: u64,
    /// Rows that the commit removed or changed, and that a later delete has taken or would have taken.
    pub stay_deleted: u64,
    /// The counts are those of whole files, which were not read, so they are upper limits.
    pub is_estimate: bool,
    /// Only for those who may see rows. They are never stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub samples: Option<RowSamples>,
}

impl RowEffect {
    /// The rows that it returns, removes or changes.
    pub fn rows(&self) -> u64 {
        self.returning.saturating_add(self.removed).saturating_add(self.changed)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ChangedColumn {
    pub column: String,
    pub rows: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ConflictCount {
    pub kind: ConflictKind,
    /// The later commit that stands against the revert, if one can be named.
    pub commit: Option<SnapshotId>,
    pub rows: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ConflictKind {
    AddedThenChanged,
    ChangedAgain,
    KeyTaken,
    MayBeDeleted,
    Ambiguous,
}

impl ConflictKind {
    pub const ALL: [Self; 5] =
        [Self::AddedThenChanged, Self::ChangedAgain, Self::KeyTaken, Self::MayBeDeleted, Self::Ambiguous];

    /// What has happened to such a row.
    pub fn describe(self) -> &'static str {
        match self {
            Self::AddedThenChanged => "added by the commit, and changed or loaded anew since",
            Self::ChangedAgain => "changed again since, in the same cells",
            Self::KeyTaken => "removed by the commit, and there again under its key with other values",
            Self::MayBeDeleted => "a later delete may have been meant for it",
            Self::Ambiguous => "several rows share its key, and they have changed since",
        }
    }

    /// What a choice does to such a row.
    pub fn outcome(self, choice: OnConflict) -> &'static str {
        match (self, choice) {
            (Self::ChangedAgain, OnConflict::KeepLater) => "those cells stay as they are now",
            (Self::MayBeDeleted, OnConflict::KeepLater) => "it does not come back",
            (_, OnConflict::KeepLater) => "it stays as it is now",
            (Self::AddedThenChanged, OnConflict::TakeEarlier) => "it is removed",
            (Self::ChangedAgain, OnConflict::TakeEarlier) => "those cells get their old values",
            (Self::KeyTaken, OnConflict::TakeEarlier) => "the old row replaces it",
            (Self::MayBeDeleted, OnConflict::TakeEarlier) => "it comes back",
            (Self::Ambiguous, OnConflict::TakeEarlier) => "the key gets the rows that it had before",
        }
    }
}

/// Which side wins where a later commit stands against a revert.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnConflict {
    KeepLater,
    TakeEarlier,
}

/// The first few rows of each kind, in the order of their keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RowSamples {
    pub columns: Vec<RowColumn>,
    /// `before` is the row now, and `after` what it would become. An added row is one that returns.
    pub changes: Vec<RowChange>,
    pub conflicts: Vec<RowConflict>,
}

/// A row in three states of the table. It is absent from one that lacks it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RowConflict {
    pub kind: ConflictKind,
    pub before_commit: Option<Cells>,
    pub after_commit: Option<Cells>,
    pub now: Option<Cells>,
}

/// The rows of a plan that can be written to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PlanRows {
    Changes,
    Conflicts,
}

/// A plan that has one can be looked at, but is refused until the request answers it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Question {
    /// Whole sentences, without values of rows or names of options.
    pub message: String,
    #[serde(flatten)]
    pub asks: Asked,
}

/// The option that answers a question.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", tag = "asks")]
pub enum Asked {
    OnConflict,
    /// Each proposal is a value for `key`, the likeliest first. `*` stands for whole rows.
    Key {
        proposed: Vec<String>,
    },
    Keep,
}

impl Question {
    /// With the options of the command line that answer it.
    pub fn refusal(&self) -> Error {
        let answer = match &self.asks {
            Asked::OnConflict => {
                "Choose with --on-conflict keep-later or --on-conflict take-earlier; --conflicts FILE writes them out."
                    .to_owned()
            }
            Asked::Key { proposed } => {
                let each = proposed.iter().map(|key| format!("--key {}", crate::text::shell_word(key)));
                match each.reduce(|all, next| format!("{all} or {next}")) {
                    Some(choices) => format!("Try {choices}."),
                    None => "Name them with --key.".to_owned(),
                }
            }
            Asked::Keep => {
                "Give --keep an order that tells them apart, like --keep 'updated_at DESC, version DESC'.".to_owned()
            }
        };
        Error::refused(format!("{} {answer}", self.message)).unchanged()
    }
}
