//! Jobs: looking at them, waiting for them and cancelling them.

mod erasing;
mod lease;
mod order;
mod outcomes;
mod queue;
mod recovery;
mod runner;

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use lakeward_catalog::Sources;
use lakeward_model::{
    Actor, Error, ErrorKind, Job, JobId, JobState, LedgerEvent, LedgerRecord, Page, Paging, Permission, Result, secrets,
};
use lakeward_storage::{Clock, lock};
pub(crate) use lease::Lease;
pub(crate) use outcomes::Outcomes;
pub use queue::Limits;
pub(crate) use queue::{Order, Queue};

use crate::{
    Accounts, Approvals, Directory, Erasures, Ledger, Mode, Planner, PolicyGate, Watcher,
    access::somewhere,
    capacity::Capacity,
    state::{State, StoredJob},
};

const POLL_EVERY: Duration = Duration::from_millis(10);

/// Queues and runs the jobs that apply plans.
#[derive(Clone)]
pub struct Jobs {
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) mode: Mode,
    pub(crate) capacity: Arc<Capacity>,
    pub(crate) sources: Arc<Sources>,
    pub(crate) state: Arc<State>,
    pub(crate) queue: Arc<Queue>,
    pub(crate) outcomes: Arc<Outcomes>,
    pub(crate) directory: Arc<Directory>,
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) watcher: Arc<Watcher>,
    pub(crate) incident_record: Arc<crate::incidents::IncidentRecord>,
    pub(crate) erasures: Arc<Erasures>,
    pub(crate) accounts: Arc<Accounts>,
    pub(crate) planner: Arc<Planner>,
    pub(crate) approvals: Arc<Approvals>,
    pub(crate) policy_gate: Arc<PolicyGate>,
}

impl Jobs {
    pub fn get(&self, actor: &Actor, id: &JobId) -> Result<Job> {
        somewhere(actor, Permission::Auditor)?;
        self.outcomes.settle_abandoned_jobs()?;
        let is_visible = |job: &Job| job.actor == *actor || self.ledger.may_audit(actor, &job.table, job.started_ms);
        match self.state.job(id)? {
            Some(StoredJob { job, .. }) if is_visible(&job) => Ok(self.shown_job(actor, job)),
            _ => Err(Error::not_found(format!("There is no job {id}."))),
        }
    }

    /// Newest first.
    pub fn list(&self, actor: &Actor, paging: Paging) -> Result<Page<Job>> {
        let reach = self.ledger.reach(actor)?;
        self.outcomes.settle_abandoned_jobs()?;
        let page = match reach.is_unlimited() {
            true => self.state.jobs(paging)?,
            false => self.state.jobs_of(reach.tables()?, |table, at_ms| reach.covers(table, at_ms), paging)?,
        };
        Ok(page.map(|stored| self.shown_job(actor, stored.job)))
    }

    /// The job once it has ended, or as it stands when `patience` runs out.
    pub fn wait(&self, actor: &Actor, id: &JobId, patience: Duration) -> Result<Job> {
        let start = Instant::now();
        loop {
            let is_ours = lock(&self.queue.running).contains_key(id);
            let out_of_patience = start.elapsed() >= patience;
            if !is_ours || out_of_patience {
                let job = self.get(actor, id)?;
                if job.state.has_ended() || out_of_patience {
                    return Ok(job);
                }
            }
            std::thread::sleep(if is_ours { POLL_EVERY } else { POLL_EVERY * 10 });
        }
    }

    /// Asks a job to stop, whichever process runs it. One that has committed runs to its end.
    pub fn cancel(&self, actor: &Actor, id: &JobId) -> Result<()> {
        somewhere(actor, Permission::Operator)?;
        let job = self.get(actor, id)?;
        if job.actor != *actor {
            self.directory.ensure_operates(actor, &job.table)?;
        }
        self.mode.ensure_writable()?;
        self.stop(actor, id, "Asked the job to stop.")
    }

    /// Whoever calls has checked that the actor may.
    pub(crate) fn stop(&self, actor: &Actor, id: &JobId, why: &str) -> Result<()> {
        let Some(StoredJob { job, address, .. }) = self.state.job(id)? else { return Ok(()) };
        if job.state.has_ended() || job.cancel_requested {
            return Ok(());
        }
        if job.state == JobState::Queued {
            let (mut ended, outcome) =
                (job.clone(), Error::new(ErrorKind::Cancelled, format!("{why} It had not started.")));
            let entry = LedgerRecord { actor: actor.clone(), ..self.outcomes.conclude(&mut ended, None, Err(outcome)) };
            if self.state.dequeue(&ended, &address, Some(entry))? {
                // Otherwise it would be ordered again.
                return job.resumes.iter().try_for_each(|earlier| self.state.forget_clean_up(earlier));
            }
        }
        let entry = self.outcomes.job_record(&job, why.to_owned(), None);
        let entry = LedgerRecord { actor: actor.clone(), event: LedgerEvent::CancelRequested, ..entry };
        self.state.request_cancel(id, entry)?;
        if let Some(running) = lock(&self.queue.running).get(id) {
            running.cancelled.store(true, Ordering::SeqCst);
        }
        Ok(())
    }

    /// Cancels this process's running jobs and waits for them to end. Those that wait stay for the next start.
    pub fn shut_down(&self) {
        self.queue.close();
        loop {
            let running: Vec<_> = lock(&self.queue.running).values().cloned().collect();
            if running.is_empty() {
                return;
            }
            running.iter().for_each(|job| job.cancelled.store(true, Ordering::SeqCst));
            std::thread::sleep(POLL_EVERY);
        }
    }

    fn shown_job(&self, actor: &Actor, mut job: Job) -> Job {
        if job.request.filter().is_some() && !self.directory.sees_rows_of(actor, &job.table) {
            job.hide_values();
        }
        job.request.hide_secrets();
        job.reason = secrets::masked(&job.reason);
        Job { table_id: self.directory.served_id(&job.table), ..job }
    }
}
