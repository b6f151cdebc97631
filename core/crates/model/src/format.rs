//! The table formats, each with its own words and the actions that it has.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ActionKind, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Iceberg,
    Delta,
    Hudi,
}

impl Format {
    /// A folder with several is opened in the first: Iceberg metadata beside another log is usually derived from it.
    pub const ALL: [Self; 3] = [Self::Delta, Self::Hudi, Self::Iceberg];

    pub fn title(self) -> &'static str {
        match self {
            Self::Iceberg => "Iceberg",
            Self::Delta => "Delta Lake",
            Self::Hudi => "Hudi",
        }
    }

    /// What it calls one state of a table.
    pub fn snapshot(self) -> &'static str {
        match self {
            Self::Iceberg => "snapshot",
            Self::Delta => "version",
            Self::Hudi => "instant",
        }
    }

    /// What marks rows of a data file as deleted.
    pub fn delete_file(self) -> &'static str {
        match self {
            Self::Iceberg => "delete file",
            Self::Delta => "deletion vector",
            Self::Hudi => "log file",
        }
    }

    /// What deletes the files that have left a table.
    pub fn clean_up(self) -> &'static str {
        match self {
            Self::Iceberg => "an expiry",
            Self::Delta => "a vacuum",
            Self::Hudi => "a clean",
        }
    }

    /// The folder, within a table's, that holds its metadata.
    pub fn metadata_folder(self) -> &'static str {
        match self {
            Self::Iceberg => "metadata",
            Self::Delta => "_delta_log",
            Self::Hudi => ".hoodie",
        }
    }

    /// Whether Lakeward can plan this action for any table of the format.
    pub fn has(self, action: ActionKind) -> bool {
        use ActionKind as A;
        match self {
            _ if !action.is_change() => true,
            Self::Iceberg => !matches!(action, A::Checkpoint | A::CleanLog),
            Self::Delta => {
                matches!(
                    action,
                    A::Rollback | A::Revert | A::Expire | A::Compact | A::Hold | A::Checkpoint | A::CleanLog
                )
            }
            Self::Hudi => matches!(action, A::Rollback | A::Expire | A::Compact),
        }
    }

    pub fn ensure_has(self, action: ActionKind) -> Result<()> {
        let instead = match (self, action) {
            _ if self.has(action) => return Ok(()),
            (Self::Delta, ActionKind::Orphans) => {
                " A vacuum, which is `expire`, also deletes files that the log does not know."
            }
            (Self::Delta, ActionKind::Restore) => " To restore the whole table, use `rollback`.",
            _ => "",
        };
        Err(Error::refused(format!("Lakeward has no `{}` for {} tables.{instead}", action.name(), self.title())))
    }
}

impl Format {
    pub fn ensure_accepts(self, request: &crate::Request, _: &crate::Confirmation) -> Result<()> {
        self.ensure_has(request.kind())
    }
}
