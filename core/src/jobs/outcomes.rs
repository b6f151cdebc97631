//! How a job ends: by its own outcome or, if its process died, by what its table shows.

use std::sync::Arc;

use lakeward_catalog::{Address, Sources};
use lakeward_model::{
    Confirmation, Error, ErrorKind, Job, JobState, LedgerRecord, Receipt, Request, Result, TableStamp, Warning,
};
use lakeward_storage::{Clock, lock};

use crate::{
    engine_jobs,
    jobs::{Lease, Queue},
    state::{CleanUp, State, StoredJob},
};

/// Records how jobs end, also those whose process died.
pub(crate) struct Outcomes {
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) sources: Arc<Sources>,
    pub(crate) state: Arc<State>,
    pub(crate) queue: Arc<Queue>,
}

impl Outcomes {
    /// A running job holds its table's lease, so one whose lease is free has died. Returns the tables of those that live.
    pub(crate) fn settle_abandoned_jobs(&self) -> Result<Vec<TableStamp>> {
        let mut alive = Vec::new();
        for StoredJob { job, .. } in self.state.running_jobs()? {
            let is_ours = lock(&self.queue.running).contains_key(&job.id);
            let lease = if is_ours { None } else { Lease::try_acquire(self.state.dir(), &job.table.location)? };
            // It may have ended properly just before the lease came free.
            match (&lease, self.state.job(&job.id)?.filter(|stored| stored.job.state == JobState::Running)) {
                (Some(_), Some(stored)) => self.settle(stored)?,
                (None, Some(_)) => alive.push(job.table),
                (_, None) => {}
            }
        }
        Ok(alive)
    }

    /// Asks the table what became of a dead job. The caller holds the table's lease. Nothing is
    /// deleted: the job's files may be part of the table.
    pub(crate) fn settle(&self, StoredJob { mut job, address, mark, .. }: StoredJob) -> Result<()> {
        let stopped = "The job's process stopped";
        let in_parts = matches!(&job.request, Request::Compact(request) if request.partial_progress);
        let earlier = if in_parts { " Any earlier parts stay committed; the history shows them." } else { "" };
        let on_engine = mark.as_deref().and_then(engine_jobs::Mark::parse);
        let landed = |mark: &String| {
            let table = self.sources.open(&address)?.handle.load()?;
            match &on_engine {
                Some(engine_mark) => engine_mark.read_back(table),
                None => table.settle(mark),
            }
        };
        let has_files = matches!(self.state.clean_up(&job.id)?, Some(CleanUp::Files(_)));
        let only_deletes =
            mark.is_none() && (has_files || job.resumes.is_some() || matches!(job.request, Request::Orphans(_)));
        let unknown = |message: String| Err(Error::new(ErrorKind::Unknown, message));
        let outcome = match mark.as_ref().map(landed) {
            None if only_deletes || matches!(job.request, Request::Quarantine { .. } | Request::CleanLog(_)) => {
                Err(Error::failed(format!(
                    "{stopped}, perhaps with only some of the files done. The table's rows are unchanged. A later job can do the rest."
                )))
            }
            None => Err(Error::failed(format!(
                "{stopped} before it committed. The table is unchanged, but files that the job wrote may remain."
            ))),
            Some(Ok(Some(mut receipt))) => {
                receipt.warnings.push(Warning::new(
                    format!("{stopped} after it committed."),
                    "The commit was found in the table afterwards.",
                ));
                Ok(receipt)
            }
            Some(Ok(None)) if on_engine.is_some() => unknown(format!(
                "{stopped} while the engine was at work. The table shows no commit of it so far, and its rows stay the same either way."
            )),
            Some(Ok(None)) => {
                unknown(format!("{stopped} while it was committing, and the table shows no such commit.{earlier}"))
            }
            Some(Err(cause)) => unknown(format!("{stopped} while it was committing. {cause}")),
        };
        let may_resume = !job.cancel_requested && (only_deletes || outcome.is_ok());
        let entry = self.conclude(&mut job, None, outcome);
        if may_resume {
            self.state.save_interrupted(&job, &address, entry)
        } else {
            self.state.save_job(&job, &address, Some(entry))
        }
    }

    pub(super) fn record_outcome(
        &self,
        mut job: Job,
        address: &Address,
        confirmation: Option<Confirmation>,
        outcome: Result<Receipt>,
    ) -> Result<()> {
        let entry = self.conclude(&mut job, confirmation, outcome);
        self.state.save_job(&job, address, Some(entry))
    }

    /// Gives the job its outcome, and returns the ledger's entry for it.
    pub(crate) fn conclude(
        &self,
        job: &mut Job,
        confirmation: Option<Confirmation>,
        outcome: Result<Receipt>,
    ) -> LedgerRecord {
        let error = match &outcome {
            Ok(receipt) => receipt.failure(),
            Err(error) => Some(error.clone()),
        };
        // What the running job has noted stands beside its receipt.
        let error = error.or(job.error.take());
        job.receipt = outcome.ok();
        let summary = match (&error, &job.receipt) {
            (Some(error), _) => error.to_string(),
            (None, receipt) => receipt.as_ref().map(|receipt| receipt.summary.clone()).unwrap_or_default(),
        };
        job.state = error.as_ref().map_or(JobState::Done, JobState::after);
        job.finished_ms = Some(self.clock.now_ms());
        job.error = error;
        let mut record = self.job_record(job, summary, confirmation);
        record.hide_values();
        tracing::info!(job = %job.id, state = job.state.name(), "{}", record.summary);
        record
    }

    pub(super) fn job_record(&self, job: &Job, summary: String, confirmation: Option<Confirmation>) -> LedgerRecord {
        LedgerRecord {
            job: Some(job.id.clone()),
            request: Some(job.request.clone()),
            confirmation,
            receipt: job.receipt.clone(),
            error: job.error.clone(),
            reason: job.reason.clone(),
            event: job.state.into(),
            ..LedgerRecord::new(self.clock.now_ms(), &job.actor, job.request.kind(), job.table.clone(), summary)
        }
    }
}
