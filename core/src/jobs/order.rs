//! Turns a request and its confirmation into a job.

use lakeward_catalog::KnownTable;
use lakeward_model::{
    Actor, Confirmation, Error, ErrorKind, Job, JobId, JobState, Permission, Progress, Request, Result, TableId,
    TableStamp,
};

use crate::{Jobs, actions::checked_reason, jobs::Order};

impl Jobs {
    /// Runs the request as a job on a thread of its own. A refusal becomes the job's outcome, so
    /// that the ledger has it; an error here means that there is no job at all.
    pub fn start(&self, actor: &Actor, id: &TableId, request: &Request, confirmation: &Confirmation) -> Result<JobId> {
        self.order(actor, id, request, Order { confirmation: confirmation.clone(), ..Order::default() })
    }

    pub(crate) fn order(&self, actor: &Actor, id: &TableId, request: &Request, mut order: Order) -> Result<JobId> {
        let known = self
            .planner
            .find_for(actor, id, request)
            .inspect_err(|error| self.record_denial(actor, id, request, error))?;
        order.confirmation.reason = checked_reason(&order.confirmation.reason)?;
        let confirmation = order.confirmation.clone();
        let location = match (request, &known.folder) {
            (Request::Create(_), Some(folder)) => Ok(folder.clone()),
            _ => known.handle.location(),
        };
        let job = Job {
            id: JobId(hex::encode(rand::random::<[u8; 6]>())),
            table: provisional_stamp(&known, location.as_ref().ok().or(known.folder.as_ref()).map(ToString::to_string)),
            table_id: Some(id.clone()),
            actor: actor.clone(),
            request: request.clone(),
            reason: confirmation.reason.clone(),
            title: if matches!(request, Request::Undo { .. }) { "Undo the rollback" } else { request.kind().title() }
                .to_owned(),
            plan: confirmation.plan.clone(),
            plan_warnings: Vec::new(),
            resumes: order.resumes.take(),
            state: JobState::Running,
            progress: Progress { step: "Planning".to_owned(), ..Progress::default() },
            cancel_requested: false,
            started_ms: self.clock.now_ms(),
            finished_ms: None,
            receipt: None,
            error: None,
        };
        let id = job.id.clone();
        match self.planner.ensure_allowed(actor, request).and(location) {
            Ok(_) => self.submit(job, known, order)?,
            Err(refusal) => {
                self.outcomes.record_outcome(job, &known.address, Some(order.confirmation), Err(refusal))?
            }
        }
        Ok(id)
    }

    pub(crate) fn record_denial(&self, actor: &Actor, id: &TableId, request: &Request, error: &Error) {
        let Some(known) =
            self.directory.find(actor, id, Permission::Viewer).ok().filter(|_| error.kind == ErrorKind::Denied)
        else {
            return;
        };
        let table = provisional_stamp(&known, known.folder.as_ref().map(ToString::to_string));
        if let Err(error) =
            self.ledger.note_once(self.ledger.refusing(actor, request.kind(), Some(table), error), 60_000)
        {
            tracing::warn!(%error, "a denial was not recorded");
        }
    }
}

/// Without the table's uuid, which the job adds once it has read the table.
fn provisional_stamp(known: &KnownTable, location: Option<String>) -> TableStamp {
    known.provisional_stamp(location.unwrap_or_default())
}
