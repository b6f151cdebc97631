//! Follows each erasure from its commit, through its grace period, to its certificate.

mod finish;
mod lake;

use std::sync::Arc;

pub use lake::LakeErasures;
use lakeward_catalog::KnownTable;
use lakeward_model::{
    Actor, Edit, EraseRequest, Erasure, ErasureState, Error, Job, JobId, JobState, Page, Paging, Permission,
    PlanDetail, Result, TableId, row_values::filter_without_values, text,
};
use lakeward_storage::Clock;
use lakeward_table::{
    Table,
    erase::{FormerName, Traces, parse_condition},
    plan::Planned,
};

use crate::{Directory, Evidence, Ledger, Outcomes, Watcher, access::somewhere, state::State};

pub struct Erasures {
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) state: Arc<State>,
    pub(crate) outcomes: Arc<Outcomes>,
    pub(crate) directory: Arc<Directory>,
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) watcher: Arc<Watcher>,
    pub(crate) evidence: Arc<Evidence>,
}

impl Erasures {
    /// Of one table, or else of all that the actor may audit. Newest first.
    pub fn list(&self, actor: &Actor, table: Option<&TableId>, paging: Paging) -> Result<Page<Erasure>> {
        let (reach, mut found) = (self.ledger.reach(actor)?, Vec::new());
        self.outcomes.settle_abandoned_jobs()?;
        self.catch_up()?;
        let folder = self.folder_of(actor, table)?;
        for erasure in self.state.erasures()? {
            if folder.as_ref().is_none_or(|folder| *folder == erasure.table.location)
                && reach.covers(&erasure.table, erasure.started_ms)?
            {
                found.push(self.shown(erasure));
            }
        }
        Ok(paging.cut(found))
    }

    /// By its own id, or by that of the job that finished it.
    pub fn get(&self, actor: &Actor, id: &JobId) -> Result<Erasure> {
        somewhere(actor, Permission::Auditor)?;
        let first = self.state.job(id)?.and_then(|stored| stored.job.resumes);
        match self.state.erasure(first.as_ref().unwrap_or(id))? {
            Some(erasure) if self.ledger.may_audit(actor, &erasure.table, erasure.started_ms) => {
                Ok(self.shown(erasure))
            }
            _ => Err(Error::not_found(format!("There is no erasure {id}. `lakeward erasures` lists them."))),
        }
    }

    /// As a file holds it.
    pub fn certificate(&self, actor: &Actor, id: &JobId) -> Result<String> {
        let Erasure { certificate, state, problem, due_ms, .. } = self.get(actor, id)?;
        certificate.map(|signed| format!("{signed:#}\n")).ok_or_else(|| {
            let why = problem.unwrap_or_else(|| {
                let when = due_ms.map(|due_ms| format!(", from {} on", lakeward_model::text::time(due_ms)));
                format!("A server or `lakeward erasures --finish` signs one{}.", when.unwrap_or_default())
            });
            Error::not_found(format!("Erasure {id} is {}, and has no certificate. {why}", state.name()))
        })
    }

    /// As an erasure records it.
    pub(crate) fn folder_of(&self, actor: &Actor, table: Option<&TableId>) -> Result<Option<String>> {
        table
            .map(|id| Ok(self.directory.find(actor, id, Permission::Viewer)?.handle.location()?.to_string()))
            .transpose()
    }

    fn shown(&self, erasure: Erasure) -> Erasure {
        Erasure { table_id: self.directory.served_id(&erasure.table), ..erasure }
    }

    /// Before the job's commit, so that a commit which outlives its process is finished too.
    pub(crate) fn begin(&self, job: &Job, table: &dyn Table, request: &EraseRequest) -> Result<Erasure> {
        let erasure = Erasure {
            id: job.id.clone(),
            table: job.table.clone(),
            table_id: None,
            condition: filter_without_values(&request.filter),
            namesakes: namesakes(table, &request.filter)?,
            actor: job.actor.clone(),
            reason: job.reason.clone(),
            state: ErasureState::Running,
            started_ms: job.started_ms,
            grace_ms: request.grace_ms(),
            committed_ms: None,
            due_ms: None,
            finishing_job: None,
            problem: None,
            certificate: None,
        };
        self.state.seal(&job.id.0, job.started_ms, &request.filter, None)?;
        self.state.save_erasure(&erasure).map(|()| erasure)
    }

    pub(crate) fn committed(&self, erasure: &mut Erasure, at_ms: i64) -> Result<()> {
        erasure.state = ErasureState::Waiting;
        (erasure.committed_ms, erasure.due_ms) = (Some(at_ms), Some(at_ms.saturating_add(erasure.grace_ms)));
        self.state.save_erasure(erasure)
    }

    /// Settles those whose first job has ended without saying how, and returns all that wait.
    pub(crate) fn catch_up(&self) -> Result<Vec<Erasure>> {
        let mut waiting = Vec::new();
        for mut erasure in self.state.open_erasures()? {
            let first = self.state.job(&erasure.id)?.map(|stored| stored.job);
            let Some(job) = first.filter(|job| job.state.has_ended()) else { continue };
            // Its job may have moved it on just before it ended.
            erasure = self.state.erasure(&erasure.id)?.unwrap_or(erasure);
            if erasure.state == ErasureState::Running && (job.receipt.is_some() || job.state == JobState::Unknown) {
                self.committed(&mut erasure, job.finished_ms.unwrap_or(self.clock.now_ms()))?;
            }
            match erasure.state {
                ErasureState::Running => self.state.forget_erasure(&erasure.id)?,
                ErasureState::Waiting => waiting.push(erasure),
                _ => {}
            }
        }
        self.state.forget_conditions(self.clock.now_ms()).map(|()| waiting)
    }
}

pub(crate) fn traces(table: &dyn Table, condition: &str) -> Result<Traces> {
    Traces::of(&parse_condition(condition, &table.fields()?)?, &table.stamp("").location)
}

fn namesakes(table: &dyn Table, condition: &str) -> Result<Vec<String>> {
    let filter = parse_condition(condition, &table.fields()?)?;
    Ok(table.former_names()?.iter().filter(|name| name.is_missed_by(&filter)).map(FormerName::advice).collect())
}

/// A message may name a file whose path has the values.
pub(crate) fn without_values(mut error: Error, known: &KnownTable, condition: &str) -> Error {
    let redacted = known
        .handle
        .view()
        .and_then(|table| traces(&*table, condition))
        .ok()
        .and_then(|own| own.redacted(&error.message));
    error.message = redacted.unwrap_or(error.message);
    error
}

/// Adds to a plan what Lakeward itself holds of the rows, and where they would stay.
pub(crate) fn describe_own_copies(state: &State, planned: &mut Planned, request: &EraseRequest) -> Result<()> {
    let (table, preview) = (planned.table.stamp(""), &mut planned.preview);
    let entries = state.entries_with_values(&table, &traces(&*planned.table, &request.filter)?)?;
    if let (PlanDetail::Change(detail), 1..) = (&mut preview.detail, entries) {
        detail.edits.push(Edit::new("ledger entries", Some(text::count(entries)), Some("redacted".to_owned())));
    }
    for advice in namesakes(&*planned.table, &request.filter)? {
        preview.warn("Another column had a name in the condition, and would not be searched.", advice);
    }
    for copy in state.copies_of(&table)? {
        let detail = "Once this erasure has its certificate, copy again. Then erase the same rows there.";
        preview.warn(format!("The copy in {copy} keeps the rows."), detail);
    }
    Ok(())
}
