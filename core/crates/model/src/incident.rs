//! Flagged changes, and the incidents that group those of one cause.
//! A server stores incidents, so fields are only ever added. Their texts hold no values of rows.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Flag, FlagKind, Format, Page, Paging, Reading, Request, Severity, SnapshotId, TableId, TableName, Writer,
    text,
};

/// Something that happened to a table and raised flags, whether or not they are still open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FlaggedChange {
    /// What `acknowledge` takes. For a change in the history, it is the key of its row.
    pub key: String,
    /// The same for the changes of one table that have one cause.
    pub cause: String,
    pub at_ms: i64,
    pub origin: Origin,
    pub flags: Vec<Flag>,
    /// The last snapshot of the change. A change of an Iceberg schema makes none.
    pub commit: Option<SnapshotId>,
    /// The snapshot just before the whole change, if that is retained.
    pub before: Option<SnapshotId>,
    pub writer: Option<Writer>,
    /// As in [`crate::Attribution::run`].
    pub run: Option<String>,
    /// The request that would take it back and lose no other commit.
    pub undo: Option<Request>,
    /// Only the plan can tell whether the table still knows the definition that this request goes back to.
    pub is_undo_doubtful: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", tag = "of")]
pub enum Origin {
    Commit {
        operation: String,
    },
    /// A change of the schema or the partitioning. `subject` is like `Schema 3`.
    Definition {
        subject: String,
    },
    /// The table is late, damaged, renamed or gone. The history has no row for that.
    Table {
        title: String,
        severity: Severity,
    },
}

impl FlaggedChange {
    /// One that is its own cause, and has no commit.
    pub fn new(key: String, at_ms: i64, origin: Origin, flags: Vec<Flag>) -> Self {
        Self {
            cause: key.clone(),
            key,
            at_ms,
            origin,
            flags,
            commit: None,
            before: None,
            writer: None,
            run: None,
            undo: None,
            is_undo_doubtful: false,
        }
    }

    pub fn open_flags(&self) -> impl Iterator<Item = &Flag> {
        self.flags.iter().filter(|flag| flag.is_open())
    }

    pub fn is_open(&self) -> bool {
        self.flags.iter().any(Flag::is_open)
    }

    /// Whether it is a commit with an open flag that taking back its rows would repair.
    pub fn has_wrong_rows(&self) -> bool {
        matches!(self.origin, Origin::Commit { .. }) && self.open_flags().any(|flag| flag.kind.is_repaired_by_undo())
    }

    pub fn is_in_history(&self) -> bool {
        !matches!(self.origin, Origin::Table { .. })
    }

    /// The time comes last, since lists cut a title short.
    pub fn title(&self, flag: &Flag) -> String {
        match &self.origin {
            Origin::Commit { operation } => {
                format!("Suspicious {operation}: {}, on {}", flag.label, text::time(self.at_ms))
            }
            Origin::Definition { subject } => format!("{subject} {}", flag.label),
            Origin::Table { title, .. } => title.clone(),
        }
    }

    pub fn severity(&self, flag: &Flag) -> Severity {
        match self.origin {
            Origin::Table { severity, .. } => severity,
            _ => flag.kind.severity(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum IncidentState {
    Open,
    Acknowledged,
    Repaired,
    /// Its flags are gone although nobody dealt with them: its commits expired, its kind was muted, or its table is gone.
    Lapsed,
}

impl IncidentState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Acknowledged => "acknowledged",
            Self::Repaired => "repaired",
            Self::Lapsed => "lapsed",
        }
    }
}

/// The flags of one cause, in the tables that the actor may see.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Incident {
    pub id: String,
    /// Open while any part is.
    pub state: IncidentState,
    /// Of the gravest part.
    #[serde(flatten)]
    pub headline: Headline,
    pub table: TableName,
    pub since_ms: i64,
    /// Open ones first, and among those the gravest.
    pub parts: Vec<IncidentPart>,
}

/// The first of the gravest flags. While any is open, only those count.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Headline {
    pub severity: Severity,
    pub kind: FlagKind,
    pub column: Option<String>,
    pub title: String,
    /// Whole sentences: what was measured, and what is usual.
    pub why: String,
    pub reading: Option<Reading>,
    /// The [`FlaggedChange::key`] of its change.
    pub change: String,
}

/// One change of a table, or an unbroken run of commits that are flagged alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IncidentPart {
    pub table: TableName,
    pub format: Format,
    pub state: IncidentState,
    /// How it ended, in a sentence.
    pub ending: Option<String>,
    #[serde(flatten)]
    pub headline: Headline,
    pub since_ms: i64,
    /// The run of the writer of its first change.
    pub run: Option<String>,
    /// Oldest first. Of many, only the first, the last and the headline's.
    pub changes: Vec<FlaggedChange>,
    pub change_count: u64,
    pub open_change_count: u64,
    /// The next step of its repair.
    pub repair: Option<Request>,
    /// As in [`FlaggedChange::is_undo_doubtful`].
    pub is_repair_doubtful: bool,
}

impl IncidentPart {
    pub fn headline_change(&self) -> Option<&FlaggedChange> {
        self.changes.iter().find(|change| change.key == self.headline.change)
    }
}

impl Incident {
    /// Like `prod.sales.orders and 2 more`.
    pub fn tables_text(&self) -> String {
        let tables: std::collections::HashSet<_> = self.parts.iter().map(|part| &part.table.id).collect();
        match tables.len() {
            ..=1 => self.table.full(),
            several => format!("{} and {} more", self.table.full(), several - 1),
        }
    }

    pub fn change_count(&self) -> u64 {
        self.parts.iter().map(|part| part.change_count).sum()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct IncidentsQuery {
    /// Only those with a part in this table, which is read afresh.
    pub table: Option<TableId>,
    /// Only the one that has the flagged change of that table with this key.
    pub change: Option<String>,
    /// Also the closed ones.
    pub all: bool,
    pub paging: Paging,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IncidentList {
    /// Open ones first, the gravest and then the newest on top.
    pub incidents: Page<Incident>,
    /// Tables that the index has yet to read.
    pub unread: u64,
    /// The sources and tables that could not be read, and may have further incidents.
    pub problems: Vec<String>,
}

/// An incident, as its tables are now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IncidentView {
    pub incident: Incident,
    /// Its tables that could not be read. They are shown as they were last seen.
    pub problems: Vec<String>,
}

pub fn no_such_incident(id: &str) -> Error {
    Error::not_found(format!("There is no incident {id}. `lakeward incidents --all` lists them."))
}
