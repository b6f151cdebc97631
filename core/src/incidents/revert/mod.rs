//! Takes back an incident's commits in all its tables. Every table is planned and checked before the first changes.
//!
//! No format commits to several tables at once, so each is an ordinary job. Nothing is stored of the whole: what is
//! left to do follows from the tables, and so a second run finishes what the first has left.

mod commits;
mod plan_id;

use std::{sync::Arc, time::Duration};

use lakeward_model::{
    ActionKind, Actor, Approval, Asked, Confirmation, Error, ErrorKind, IncidentConfirmation, IncidentPlan,
    IncidentReceipt, IncidentRevertRequest, Job, JobState, Question, Request, Result, RevertRequest, RunCommits,
    TableApproval, TableName, TableOutcome, TableRevert, TableStamp,
    text::{counted, shell_word},
};

use self::commits::{Gathered, TableCommits};
use super::Episode;
use crate::{ApprovalRules, Approvals, Incidents, Jobs, Ledger, Planner, audit::checked_reason, state::State};

/// How often the wait for a job looks whether the server is stopping.
const WAIT: Duration = Duration::from_secs(1);

/// Plans and applies the revert of a whole incident.
pub struct IncidentReverts {
    pub(crate) state: Arc<State>,
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) approval_rules: Arc<ApprovalRules>,
    pub(crate) incidents: Arc<Incidents>,
    pub(crate) planner: Arc<Planner>,
    pub(crate) approvals: Arc<Approvals>,
    pub(crate) jobs: Arc<Jobs>,
}

/// A plan, with how the ledger knows each of its tables.
struct Checked {
    plan: IncidentPlan,
    stamps: Vec<TableStamp>,
}

impl IncidentReverts {
    /// Changes nothing. A table whose revert would be refused is in the plan, with the reason.
    pub fn plan(&self, actor: &Actor, id: &str, request: &IncidentRevertRequest) -> Result<IncidentPlan> {
        Ok(self.check(actor, &self.incidents.to_operate(actor, id)?, request, None)?.plan)
    }

    /// Asks for each approval that the plan lacks and that nobody has asked for yet.
    pub fn ask(
        &self,
        actor: &Actor,
        id: &str,
        request: &IncidentRevertRequest,
        confirmation: &IncidentConfirmation,
    ) -> Result<Vec<Approval>> {
        let episodes = self.incidents.to_operate(actor, id)?;
        let reason = checked_reason(&confirmation.reason)?;
        let plan = self.check(actor, &episodes, request, confirmation.plan.as_deref())?.plan;
        refuse_for(plan.tables.iter().filter_map(|table| obstacle(table, true)).collect())?;
        if !plan.lacks_approval() {
            return Err(Error::refused("No table lacks an approval. Apply the plan."));
        }
        let mut approvals = Vec::new();
        for table in plan.tables.iter().filter(|table| table.lacks_approval()) {
            let own = Confirmation { reason: reason.clone(), plan: table.plan.clone(), ..Confirmation::default() };
            approvals.push(match &table.approval {
                Some(waiting) => self.approvals.get(actor, &waiting.id)?,
                None => self.approvals.ask(actor, &table.table.id, &table.request, &own, None)?,
            });
        }
        Ok(approvals)
    }

    /// Runs the jobs one after another, and stops at the first that fails. After an error, none was started.
    pub fn apply(
        &self,
        actor: &Actor,
        id: &str,
        request: &IncidentRevertRequest,
        confirmation: &IncidentConfirmation,
    ) -> Result<IncidentReceipt> {
        let episodes = self.incidents.to_operate(actor, id)?;
        let reason = checked_reason(&confirmation.reason)?;
        let emergency = confirmation.emergency.as_deref().map(checked_reason).transpose();
        let emergency = emergency.map_err(|_| Error::invalid("Say why this cannot wait for a second person."))?;
        let Checked { plan, stamps } = self.check(actor, &episodes, request, confirmation.plan.as_deref())?;
        let (mut obstacles, mut entries) = (Vec::new(), Vec::new());
        for (table, stamp) in plan.tables.iter().zip(stamps) {
            if let Some(refusal) = obstacle(table, emergency.is_some()) {
                let mut entry = self.ledger.refusing(actor, ActionKind::Revert, Some(stamp), &refusal);
                (entry.request, entry.reason) = (Some(table.request.clone()), reason.clone());
                entries.push(entry);
                obstacles.push(refusal);
            }
        }
        self.state.append_all(entries)?;
        refuse_for(obstacles)?;

        let (mut outcomes, mut failure) = (Vec::new(), None);
        for table in &plan.tables {
            let mut outcome = TableOutcome { table: table.table.clone(), done: false, job: None };
            if failure.is_none() {
                let own = Confirmation {
                    reason: reason.clone(),
                    plan: table.plan.clone(),
                    approval: table.granted_approval().cloned(),
                    emergency: emergency.clone().filter(|_| table.lacks_approval()),
                    ..Confirmation::default()
                };
                let job = self.run(actor, table, &own);
                failure = why_not_done(&job).map(|error| of_table(&table.table, &error));
                (outcome.done, outcome.job) = (failure.is_none(), job.ok());
            }
            outcomes.push(outcome);
        }
        Ok(receipt(plan, outcomes, failure))
    }

    /// The job once it has ended, or as it stands when the server stops.
    fn run(&self, actor: &Actor, table: &TableRevert, confirmation: &Confirmation) -> Result<Job> {
        if !self.jobs.queue.is_open() {
            return Err(Error::new(ErrorKind::Cancelled, "Lakeward was asked to stop before this table's turn."));
        }
        let id = self.jobs.start(actor, &table.table.id, &table.request, confirmation)?;
        loop {
            let job = self.jobs.wait(actor, &id, WAIT).map_err(Error::so_unknown)?;
            if job.state.has_ended() || (job.state == JobState::Queued && !self.jobs.queue.is_open()) {
                return Ok(job);
            }
        }
    }

    /// With `shown`, each table's plan is the one that this id names, or is refused.
    fn check(
        &self,
        actor: &Actor,
        episodes: &[Episode],
        request: &IncidentRevertRequest,
        shown: Option<&str>,
    ) -> Result<Checked> {
        let Gathered { incident, run, tables, notes } = self.incidents.gather_commits(actor, episodes)?;
        ensure_keys_name_tables(request, &tables)?;
        let (mut reverts, mut stamps, mut unflagged) = (Vec::new(), Vec::new(), Vec::new());
        for TableCommits { known, stamp, flagged: mut commits, unflagged: others } in tables {
            if request.whole_run {
                commits.extend(others.iter().map(|commit| commit.id.to_string()));
            } else if !others.is_empty() {
                unflagged.push(RunCommits { table: known.name.clone(), commits: others });
            }
            let count = commits.len() as u64;
            let Some(mut own) = RevertRequest::of_all(commits) else { continue };
            own.on_conflict = request.on_conflict;
            own.key = request.keys.iter().find(|(name, _)| is_called(&known.name, name)).map(|(_, key)| key.clone());
            let mut revert = TableRevert {
                table: known.name,
                request: Request::Revert(own),
                commits: count,
                plan: None,
                preview: None,
                refusal: None,
                needs_approval: false,
                approval: None,
            };
            revert.refusal = self.plan_table(actor, &mut revert, &stamp, shown).err();
            reverts.push(revert);
            stamps.push(stamp);
        }
        let id = plan_id::join(&stamps, &reverts);
        let plan = IncidentPlan { id, incident, request: request.clone(), run, tables: reverts, unflagged, notes };
        Ok(Checked { plan, stamps })
    }

    /// Makes the checks that the table's job will make, and fills in what came of them.
    fn plan_table(
        &self,
        actor: &Actor,
        revert: &mut TableRevert,
        stamp: &TableStamp,
        shown: Option<&str>,
    ) -> Result<()> {
        let request = &revert.request;
        let known = self.planner.find_for(actor, &revert.table.id, request)?;
        self.planner.ensure_allowed(actor, request)?;
        let plan = shown.map(|shown| plan_id::of_table(shown, stamp, request)).transpose()?;
        let confirmation = Confirmation { plan, ..Confirmation::default() };
        let planned =
            self.planner.in_turn(request, || self.planner.plan_on(&known, request, &confirmation, None, |_| Ok(())))?;
        if !planned.preview.nothing_to_do && self.approval_rules.needs_approval(&known, request) {
            let approval = self.approvals.covering(actor, request, &known, &planned)?;
            revert.approval = approval.map(|approval| TableApproval { id: approval.id, state: approval.state });
            revert.needs_approval = true;
        }
        (revert.plan, revert.preview) = (Some(planned.id), Some(planned.preview));
        Ok(())
    }
}

fn is_called(table: &TableName, name: &str) -> bool {
    table.id.0 == name || table.full() == name || table.qualified() == name
}

fn ensure_keys_name_tables(request: &IncidentRevertRequest, tables: &[TableCommits]) -> Result<()> {
    for name in request.keys.keys() {
        if !tables.iter().any(|table| is_called(&table.known.name, name)) {
            let names: Vec<_> = tables.iter().map(|table| table.known.name.full()).collect();
            return Err(Error::invalid(format!(
                "A key is given for {name}, which is none of the incident's tables: {}.",
                names.join(", ")
            )));
        }
    }
    for TableCommits { known, .. } in tables {
        if request.keys.keys().filter(|name| is_called(&known.name, name)).count() > 1 {
            return Err(Error::invalid(format!("Several keys are given for {}. Give one.", known.name.full())));
        }
    }
    Ok(())
}

/// Why a table's job would be refused.
fn obstacle(revert: &TableRevert, may_lack_approval: bool) -> Option<Error> {
    let question = revert.preview.as_ref().and_then(|preview| preview.question.as_ref());
    let error = match (&revert.refusal, question, &revert.approval) {
        (Some(refusal), ..) => refusal.clone(),
        (_, Some(question), _) => {
            Error::refused(format!("{} {}", question.message, answer_to(question, &revert.table)))
        }
        _ if may_lack_approval || !revert.lacks_approval() => return None,
        (_, _, Some(waiting)) => Error::refused(format!("Nobody has approved request {} yet.", waiting.id)),
        _ => Error::refused("A second person must approve this. Ask for an approval, or declare an emergency."),
    };
    Some(of_table(&revert.table, &error))
}

/// With the options of `revert --incident`.
pub fn answer_to(question: &Question, table: &TableName) -> String {
    let option = |key: &str| format!("--key {}", shell_word(&format!("{}={key}", table.full())));
    match &question.asks {
        Asked::Key { proposed } if proposed.is_empty() => format!("Name them with {}.", option("COLUMNS")),
        Asked::Key { proposed } => {
            format!("Try {}.", proposed.iter().map(|key| option(key)).collect::<Vec<_>>().join(" or "))
        }
        Asked::OnConflict | Asked::Keep => {
            "Choose with --on-conflict keep-later or --on-conflict take-earlier.".to_owned()
        }
    }
}

fn of_table(table: &TableName, error: &Error) -> Error {
    Error::new(error.kind, format!("{}: {}", table.full(), error.without_outcome()))
}

fn refuse_for(obstacles: Vec<Error>) -> Result<()> {
    let Some(first) = obstacles.first() else { return Ok(()) };
    let kind =
        if matches!(first.kind, ErrorKind::NotFound | ErrorKind::Failed) { ErrorKind::Refused } else { first.kind };
    let messages: Vec<_> = obstacles.iter().map(|error| error.message.trim()).collect();
    Err(Error::new(kind, format!("{} No table was changed.", messages.join(" "))))
}

fn why_not_done(job: &Result<Job>) -> Option<Error> {
    match job {
        Ok(Job { state: JobState::Done, .. }) => None,
        Err(error) | Ok(Job { error: Some(error), .. }) => Some(error.clone()),
        Ok(job) => Some(Error::new(ErrorKind::Unknown, format!("Job {} waits for the server's next start.", job.id))),
    }
}

fn receipt(plan: IncidentPlan, tables: Vec<TableOutcome>, failure: Option<Error>) -> IncidentReceipt {
    let (done, all) = (tables.iter().filter(|table| table.done).count() as u64, tables.len() as u64);
    let summary = match failure {
        None if all == 0 => "The incident has no commit left to revert.".to_owned(),
        None => format!("Done in {}.", counted(all, "table")),
        Some(_) => format!("Done in {done} of {}. Run it again to finish the rest.", counted(all, "table")),
    };
    // A refusal would say that nothing has changed.
    let error = failure.map(|error| match error.kind {
        ErrorKind::Unknown => error,
        _ if done > 0 => error.with_kind(ErrorKind::Failed),
        _ => error,
    });
    IncidentReceipt { incident: plan.incident, summary, tables, unflagged: plan.unflagged, notes: plan.notes, error }
}
