//! What webhooks are told. Notices are stored until they are delivered, so fields are only ever added.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{JobId, Severity, TableId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Notice {
    #[serde(rename = "type")]
    pub kind: NoticeKind,
    /// When it happened, in ISO 8601.
    pub timestamp: String,
    pub data: NoticeData,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NoticeKind {
    #[serde(rename = "commit.suspicious")]
    SuspiciousCommit,
    /// Also a job whose outcome is unknown.
    #[serde(rename = "job.failed")]
    FailedJob,
    /// Also an emergency override, which has to be reviewed.
    #[serde(rename = "approval.requested")]
    ApprovalRequested,
    /// A policy's run had a failed step, or could not list a source.
    #[serde(rename = "run.failed")]
    FailedRun,
    /// A source or a folder can no longer be listed.
    #[serde(rename = "source.failed")]
    FailedSource,
    /// An incident that no commit stands for, as when a table is late, dropped or damaged.
    #[serde(rename = "incident.opened")]
    IncidentOpened,
    /// An incident that was told as `commit.suspicious` or `incident.opened` is repaired or acknowledged.
    #[serde(rename = "incident.closed")]
    IncidentClosed,
    /// An admin has tried the receiver.
    #[serde(rename = "alert.test")]
    Test,
}

impl NoticeKind {
    /// As JSON and the configuration spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::SuspiciousCommit => "commit.suspicious",
            Self::FailedJob => "job.failed",
            Self::ApprovalRequested => "approval.requested",
            Self::FailedRun => "run.failed",
            Self::FailedSource => "source.failed",
            Self::IncidentOpened => "incident.opened",
            Self::IncidentClosed => "incident.closed",
            Self::Test => "alert.test",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::SuspiciousCommit => "Suspicious commit",
            Self::FailedJob => "Job failed",
            Self::ApprovalRequested => "Approval needed",
            Self::FailedRun => "Policy failed",
            Self::FailedSource => "Source cannot be listed",
            Self::IncidentOpened => "Incident",
            Self::IncidentClosed => "Incident closed",
            Self::Test => "Test alert",
        }
    }
}

impl Notice {
    pub fn severity(&self) -> Severity {
        self.data.severity.unwrap_or(Severity::Warning)
    }

    /// Like `Suspicious commit: prod.sales.orders`.
    pub fn headline(&self) -> String {
        match self.data.full_table_name() {
            Some(table) => format!("{}: {table}", self.kind.title()),
            None => self.kind.title().to_owned(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NoticeData {
    /// Absent for a table that was opened by its folder alone.
    pub source: Option<String>,
    /// `namespace.table`; empty if it is about no one table.
    pub table: String,
    pub table_id: Option<TableId>,
    pub summary: String,
    /// The page that shows it.
    pub url: String,
    pub job: Option<JobId>,
    pub approval: Option<String>,
    /// The flagged change, as the history names it.
    pub change: Option<String>,
    /// The incident that it opens, adds to or closes.
    pub incident: Option<String>,
    /// Of the incident. Other notices count as warnings.
    pub severity: Option<Severity>,
    /// The incident was told for another table already. Only receivers that did not get that get this.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub spreads: bool,
}

impl NoticeData {
    /// `source.namespace.table`, as far as it is known.
    pub fn full_table_name(&self) -> Option<String> {
        match &self.source {
            _ if self.table.is_empty() => None,
            Some(source) => Some(format!("{source}.{}", self.table)),
            None => Some(self.table.clone()),
        }
    }
}
