//! Taking back an incident's commits in all its tables: the request, the plan and the receipt.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ApprovalState, Argument, Commit, Error, Job, JobState, OnConflict, Preview, Request, TableName, text::counted,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct IncidentRevertRequest {
    /// Which side wins in every table where later commits stand against the revert.
    pub on_conflict: Option<OnConflict>,
    /// The columns that identify a row, between commas, by the id, the full name or `namespace.table` of a table.
    pub keys: BTreeMap<String, String>,
    /// Also take back the commits of the same run that raised no flag for their rows.
    pub whole_run: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct IncidentConfirmation {
    pub reason: String,
    /// The id of the plan that was shown. It stays good for the tables that a failure has left.
    pub plan: Option<String>,
    /// Why it cannot wait for the approvals that it lacks.
    pub emergency: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IncidentPlan {
    /// Covers the plans of all tables. Absent while one is refused, or there are none.
    pub id: Option<String>,
    pub incident: String,
    pub request: IncidentRevertRequest,
    /// The writer's run, if its commits name one.
    pub run: Option<String>,
    /// In the order in which they are applied.
    pub tables: Vec<TableRevert>,
    /// The run's other commits, which stay unless the whole run is asked for.
    pub unflagged: Vec<RunCommits>,
    /// What stays open because a revert does not repair it, and where the run could not be looked for.
    pub notes: Vec<String>,
}

/// One table's share of an [`IncidentPlan`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TableRevert {
    pub table: TableName,
    pub request: Request,
    pub commits: u64,
    /// These two are absent if it is refused.
    pub plan: Option<String>,
    pub preview: Option<Preview>,
    pub refusal: Option<Error>,
    pub needs_approval: bool,
    /// The request for approval that covers this plan, or would once it is approved.
    pub approval: Option<TableApproval>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TableApproval {
    pub id: String,
    pub state: ApprovalState,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunCommits {
    pub table: TableName,
    /// Oldest first.
    pub commits: Vec<Commit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IncidentReceipt {
    pub incident: String,
    pub summary: String,
    pub tables: Vec<TableOutcome>,
    /// As in the plan.
    pub unflagged: Vec<RunCommits>,
    pub notes: Vec<String>,
    /// Why not every table is done.
    pub error: Option<Error>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TableOutcome {
    pub table: TableName,
    pub done: bool,
    /// Absent if it was not started.
    pub job: Option<Job>,
}

impl IncidentRevertRequest {
    /// Those of `lakeward revert`.
    pub fn arguments(&self, incident: &str) -> Vec<Argument> {
        let mut arguments = vec![Argument::Named("incident", incident.to_owned())];
        for (table, columns) in &self.keys {
            arguments.push(Argument::Named("key", format!("{table}={columns}")));
        }
        match self.on_conflict {
            Some(OnConflict::KeepLater) => arguments.push(Argument::Named("on_conflict", "keep-later".to_owned())),
            Some(OnConflict::TakeEarlier) => arguments.push(Argument::Named("on_conflict", "take-earlier".to_owned())),
            None => {}
        }
        if self.whole_run {
            arguments.push(Argument::Flag("whole_run"));
        }
        arguments
    }
}

impl IncidentPlan {
    /// Like `Revert 5 commits in 3 tables`.
    pub fn title(&self) -> String {
        if self.tables.is_empty() {
            return "Nothing to revert".to_owned();
        }
        let commits = self.tables.iter().map(|table| table.commits).sum();
        format!("Revert {} in {}", counted(commits, "commit"), counted(self.tables.len() as u64, "table"))
    }

    /// No table's plan is refused or has a question.
    pub fn is_settled(&self) -> bool {
        self.tables.iter().all(|table| table.preview.as_ref().is_some_and(|preview| preview.question.is_none()))
    }

    pub fn lacks_approval(&self) -> bool {
        self.tables.iter().any(TableRevert::lacks_approval)
    }
}

impl TableRevert {
    /// The id of the approval under which it can be applied.
    pub fn granted_approval(&self) -> Option<&String> {
        self.approval.as_ref().filter(|approval| approval.state == ApprovalState::Approved).map(|approval| &approval.id)
    }

    pub fn lacks_approval(&self) -> bool {
        self.needs_approval && self.granted_approval().is_none()
    }
}

impl TableOutcome {
    /// A word or two.
    pub fn state(&self) -> &'static str {
        self.job.as_ref().map_or("not started", |job| job.state.name())
    }

    /// What its job did, or why it did not.
    pub fn detail(&self) -> &str {
        match &self.job {
            Some(Job { error: Some(error), .. }) => &error.message,
            Some(Job { state: JobState::Done, receipt: Some(receipt), .. }) => &receipt.summary,
            _ => "",
        }
    }
}
