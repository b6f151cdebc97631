//! Settles jobs whose process died, and finishes the clean-ups that they left.

use lakeward_format::Interrupted;
use lakeward_model::{
    Actor, Confirmation, Error, ErrorKind, JobId, JobState, Permission, Request, Result, TableStamp, Via, Warning,
};

use super::{Lease, Order};
use crate::{Lakeward, handover, lock, sources::KnownTable, state::StoredJob};

impl Lakeward {
    /// A running job holds its table's lease, so one whose lease is free has died. Returns the tables of those that live.
    pub(crate) fn settle_abandoned_jobs(&self) -> Result<Vec<TableStamp>> {
        let mut alive = Vec::new();
        for StoredJob { job, .. } in self.0.state.running_jobs()? {
            let is_ours = lock(&self.0.queue.running).contains_key(&job.id);
            let lease = if is_ours { None } else { Lease::try_acquire(self.0.state.dir(), &job.table.location)? };
            // It may have ended properly just before the lease came free.
            match (&lease, self.0.state.job(&job.id)?.filter(|stored| stored.job.state == JobState::Running)) {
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
        let on_engine = mark.as_deref().and_then(handover::Mark::parse);
        let landed = |mark: &String| {
            let table = self.0.sources.open(&address)?.handle.load()?;
            on_engine.as_ref().map_or_else(|| table.settle(mark), |own| own.read_back(table.clone()))
        };
        // A job without a commit stores a list of files. That tells it apart also where its table cannot be opened.
        let has_files = self.0.state.clean_up(&job.id)?.is_some_and(|stored| stored.starts_with('['));
        let only_deletes =
            mark.is_none() && (has_files || job.resumes.is_some() || matches!(job.request, Request::Orphans(_)));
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
            Some(Ok(None)) if on_engine.is_some() => Err(Error::new(
                ErrorKind::Unknown,
                format!(
                    "{stopped} while the engine was at work. The table shows no commit of it so far, and its rows stay the same either way."
                ),
            )),
            Some(Ok(None)) => Err(Error::new(
                ErrorKind::Unknown,
                format!("{stopped} while it was committing, and the table shows no such commit.{earlier}"),
            )),
            Some(Err(cause)) => {
                Err(Error::new(ErrorKind::Unknown, format!("{stopped} while it was committing. {cause}")))
            }
        };
        let may_resume = !job.cancel_requested && (only_deletes || outcome.is_ok());
        let entry = self.conclude(&mut job, None, outcome);
        if may_resume {
            self.0.state.save_interrupted(&job, &address, entry)
        } else {
            self.0.state.save_job(&job, &address, Some(entry))
        }
    }

    /// Orders a job for each clean-up that was left on a table of this server's sources, unless that table is paused.
    pub(super) fn resume_clean_ups(&self) -> Result<()> {
        let actor = Actor::unrestricted("lakeward", Via::System);
        for StoredJob { job, .. } in self.0.state.interrupted_jobs()? {
            let is_this = |other: &StoredJob| other.job.table.location == job.table.location;
            let Some(id) = self.served_id(&job.table) else { continue };
            let is_busy = self.0.state.queued_jobs()?.iter().chain(&self.0.state.running_jobs()?).any(is_this);
            if is_busy || self.pause_on(&self.find(&actor, &id, Permission::Operator)?)?.is_some() {
                continue;
            }
            let reason = format!("Finishes the clean-up of job {}, whose process stopped.", job.id);
            let confirmation = Confirmation { reason, ..Confirmation::default() };
            let order = Order { confirmation, resumes: Some(job.id.clone()), ..Order::default() };
            let resuming = self.order(&actor, &id, &job.request, order)?;
            if self.0.state.job(&resuming)?.is_some_and(|stored| stored.job.state.has_ended()) {
                self.0.state.forget_clean_up(&job.id)?;
            }
        }
        Ok(())
    }

    /// With the table that it was on. It can be taken once, so that a clean-up which crashes the server does not do so for ever.
    pub(super) fn take_interrupted(&self, id: &JobId, known: &KnownTable) -> Result<(TableStamp, Interrupted)> {
        if self.pause_on(known)?.is_some() {
            return Err(Error::refused("The table is paused. The clean-up waits until that ends."));
        }
        let (Some(StoredJob { job, mark, .. }), Some(clean_up)) = (self.0.state.job(id)?, self.0.state.clean_up(id)?)
        else {
            return Err(Error::refused(format!("Another job has taken over the clean-up of job {id}.")));
        };
        self.0.state.forget_clean_up(id)?;
        let interrupted = match mark {
            Some(mark) => Interrupted::AfterCommit { mark, clean_up },
            None => Interrupted::Files(
                serde_json::from_str(&clean_up)
                    .map_err(|cause| Error::unreadable("the interrupted job's files", cause))?,
            ),
        };
        Ok((job.table, interrupted))
    }
}
