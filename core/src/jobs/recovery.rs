//! Finishes the clean-ups of jobs whose process died.

use lakeward_catalog::KnownTable;
use lakeward_model::{Actor, Confirmation, Error, JobId, Permission, Result, TableStamp, Via};
use lakeward_table::Interrupted;

use super::Order;
use crate::{
    Jobs,
    state::{CleanUp, StoredJob},
};

impl Jobs {
    /// Orders a job for each clean-up that was left on a table of this server's sources, unless that table is paused.
    pub(super) fn resume_clean_ups(&self) -> Result<()> {
        let actor = Actor::unrestricted("lakeward", Via::System);
        for StoredJob { job, .. } in self.state.interrupted_jobs()? {
            let is_this = |other: &StoredJob| other.job.table.location == job.table.location;
            let Some(id) = self.directory.served_id(&job.table) else { continue };
            let is_busy = self.state.queued_jobs()?.iter().chain(&self.state.running_jobs()?).any(is_this);
            if is_busy || self.policy_gate.pause_on(&self.directory.find(&actor, &id, Permission::Operator)?)?.is_some()
            {
                continue;
            }
            let reason = format!("Finishes the clean-up of job {}, whose process stopped.", job.id);
            let confirmation = Confirmation { reason, ..Confirmation::default() };
            let order = Order { confirmation, resumes: Some(job.id.clone()), ..Order::default() };
            let resuming = self.order(&actor, &id, &job.request, order)?;
            if self.state.job(&resuming)?.is_some_and(|stored| stored.job.state.has_ended()) {
                self.state.forget_clean_up(&job.id)?;
            }
        }
        Ok(())
    }

    /// With the table that it was on. It can be taken once, so that a clean-up which crashes the server does not do so for ever.
    pub(super) fn take_interrupted(&self, id: &JobId, known: &KnownTable) -> Result<(TableStamp, Interrupted)> {
        if self.policy_gate.pause_on(known)?.is_some() {
            return Err(Error::refused("The table is paused. The clean-up waits until that ends."));
        }
        let (Some(StoredJob { job, mark, .. }), Some(clean_up)) = (self.state.job(id)?, self.state.clean_up(id)?)
        else {
            return Err(Error::refused(format!("Another job has taken over the clean-up of job {id}.")));
        };
        self.state.forget_clean_up(id)?;
        let interrupted = match (clean_up, mark) {
            (CleanUp::Files(files), _) => Interrupted::Files(files.into_iter().collect()),
            (CleanUp::AfterCommit(notes), Some(mark)) => {
                Interrupted::AfterCommit { mark, clean_up: serde_json::json!(notes).to_string() }
            }
            (CleanUp::AfterCommit(_), None) => return Err(Error::refused(format!("Job {id} never began its commit."))),
        };
        Ok((job.table, interrupted))
    }
}
