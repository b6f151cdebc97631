//! Runs one job: plan, record the intent, apply, record the outcome.

use std::{
    collections::BTreeSet,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    time::Duration,
};

use lakeward_catalog::KnownTable;
use lakeward_model::{Confirmation, Error, ErrorKind, Job, JobId, PlanDetail, Progress, Receipt, Request, Result};
use lakeward_storage::{Lane, Location, Monitor, lock};
use lakeward_table::plan::{Provenance, SCHEDULED_BY};

use super::{Order, lease::Lease, queue::Weight};
use crate::{
    Jobs,
    access::WatchedFiles,
    erasures,
    state::{CleanUp, State},
};

/// How often progress is stored, and a cancellation from another process is looked for.
const REPORT_EVERY: Duration = Duration::from_millis(200);

/// What a running job shares with the rest of its process.
pub(super) struct Running {
    pub(super) cancelled: AtomicBool,
    pub(super) weight: Weight,
    progress: Mutex<Progress>,
}

struct JobMonitor<'a> {
    state: &'a State,
    id: JobId,
    running: &'a Running,
    deleted: Mutex<BTreeSet<String>>,
    shortfall: Mutex<Option<Error>>,
    approved_files: Mutex<WatchedFiles>,
    /// For an erasure, its condition and its start. Its notes are sealed with those.
    erasing: Option<(String, i64)>,
}

impl Jobs {
    /// The job is stored as running.
    pub(super) fn spawn(&self, mut job: Job, known: KnownTable, order: Order, lease: Lease) {
        let (weight, progress) = (Weight::of(&job.request), Mutex::new(job.progress.clone()));
        let running = Arc::new(Running { cancelled: AtomicBool::new(false), weight, progress });
        lock(&self.queue.running).insert(job.id.clone(), running.clone());
        let jobs = self.clone();
        let work = move || {
            jobs.capacity.enter(if weight == Weight::Urgent { Lane::Watching } else { Lane::Bulk });
            let monitor = JobMonitor {
                state: &jobs.state,
                id: job.id.clone(),
                running: &running,
                deleted: Mutex::default(),
                shortfall: Mutex::default(),
                approved_files: Mutex::default(),
                erasing: match &job.request {
                    Request::Erase(erase) => Some((erase.filter.clone(), job.started_ms)),
                    _ => None,
                },
            };
            let outcome =
                monitor.reporting(|| catch_unwind(AssertUnwindSafe(|| jobs.run(&mut job, &known, &order, &monitor))));
            job.progress = lock(&running.progress).clone();
            job.error = lock(&monitor.shortfall).take();
            // A job left as running is settled against its table once the lease is free.
            let record = |outcome: Result<Receipt>| {
                let outcome = outcome.map_err(|error| match &monitor.erasing {
                    Some((condition, _)) => erasures::without_values(error, &known, condition),
                    None => error,
                });
                let entry = jobs.outcomes.conclude(&mut job, Some(order.confirmation), outcome);
                jobs.state.save_outcome(&job, &known.address, entry, std::mem::take(&mut *lock(&monitor.deleted)))
            };
            match outcome.map(record) {
                Ok(Ok(())) => {}
                Ok(Err(error)) => tracing::error!(job = %monitor.id, %error, "the job's outcome was not recorded"),
                Err(_) => tracing::error!(job = %monitor.id, "the job panicked"),
            }
            if let Some(Err(error)) = monitor.erasing.as_ref().map(|_| jobs.erasures.catch_up()) {
                tracing::warn!(job = %monitor.id, %error, "the erasure is yet to be settled");
            }
            drop(lease);
            lock(&jobs.queue.running).remove(&monitor.id);
        };
        // The next job's thread is not started from this one's, whose low priority it would inherit.
        let jobs = self.clone();
        std::thread::spawn(move || {
            let _ = std::thread::spawn(work).join();
            if let Err(error) = jobs.dispatch() {
                tracing::warn!(%error, "the next job was not started");
            }
        });
    }

    fn run(&self, job: &mut Job, known: &KnownTable, order: &Order, monitor: &JobMonitor<'_>) -> Result<Receipt> {
        let (confirmation, mut provenance) = (&order.confirmation, Provenance::new());
        provenance.insert("lakeward.job".to_owned(), job.id.to_string());
        provenance.insert("lakeward.actor".to_owned(), job.actor.name.clone());
        if let (Request::Delete(_), Some(policy)) = (&job.request, &order.policy) {
            provenance.insert(SCHEDULED_BY.to_owned(), policy.clone());
        }
        if let (Request::Erase(_), Some(erasure)) = (&job.request, job.resumes.clone()) {
            return self.finish_erasure(job, known, &erasure, provenance, monitor);
        }
        let (resumed, interrupted) =
            job.resumes.as_ref().map(|id| self.take_interrupted(id, known)).transpose()?.unzip();
        let planned = self.planner.plan_on(known, &job.request, confirmation, interrupted, |table| {
            let stamp = known.stamp(table);
            if stamp.location != job.table.location {
                return Err(Error::stale("The table's location has just changed.").unchanged());
            }
            if resumed.is_some_and(|earlier| earlier.uuid != stamp.uuid) {
                return Err(Error::stale("Another table has taken the place of the interrupted job's.").unchanged());
            }
            job.table = stamp;
            Ok(())
        })?;
        self.planner.ensure_writes_allowed(&job.actor, &planned)?;
        if let Some(question) = &planned.preview.question {
            return Err(question.refusal());
        }
        if planned.preview.detail.is_for_hand() && !planned.preview.nothing_to_do {
            return planned.apply(provenance, monitor);
        }
        let ensure_policy_may_act = || match &order.policy {
            Some(policy) => self.policy_gate.ensure_may_act(policy, known, &job.request),
            None => Ok(()),
        };
        // An interrupted job was admitted, and no more is done than it showed.
        if job.resumes.is_none() {
            ensure_policy_may_act()?;
            *lock(&monitor.approved_files) = self.approvals.admit(job, known, &planned, confirmation)?;
        }
        // What this job deletes could never be recorded afterwards.
        if (matches!(job.request, Request::Expire(_) | Request::Orphans(_) | Request::CleanLog(_) | Request::Erase(_))
            || matches!(planned.preview.detail, PlanDetail::Procedure(_)))
            && !planned.preview.nothing_to_do
        {
            monitor.step("Recording the table's history", 0);
            if !self.watcher.look_at(&job.actor, known, false)?.is_empty() {
                ensure_policy_may_act()?;
            }
            self.incident_record.remember_closed(known)?;
        }
        job.title = planned.preview.title.clone();
        job.plan = Some(planned.id.clone());
        job.plan_warnings = planned.preview.warnings.clone();

        let confirmation = Confirmation { plan: job.plan.clone(), ..confirmation.clone() };
        let intent = self.outcomes.job_record(job, planned.preview.summary.clone(), Some(confirmation));
        self.state.save_job(job, &known.address, Some(intent))?;
        tracing::info!(job = %job.id, table = job.table.location, actor = %job.actor, "{}", job.title);
        if let PlanDetail::Change(detail) = &planned.preview.detail
            && matches!(job.request, Request::Expire(_) | Request::Orphans(_))
            && job.resumes.is_none()
        {
            self.state
                .save_clean_up(&job.id, &CleanUp::Files(detail.files.iter().map(|file| file.path.clone()).collect()))?;
        }
        let outcome = match &job.request {
            Request::Erase(request) => self.erase((job, known), request, planned, provenance, monitor),
            _ => planned.apply(provenance, monitor),
        };
        if job.request.kind().makes_table() {
            self.sources.forget_listing();
        }
        if matches!(job.request, Request::Register(_)) && outcome.is_ok() {
            self.sources.detach(known);
        }
        if matches!(job.request, Request::Register(_) | Request::Hold(_)) && outcome.is_ok() {
            // The incident of a drop, or of a lifted hold, closes once the ledger has seen the table again.
            let listed = self.sources.open(&known.address);
            if let Err(error) = listed.and_then(|listed| self.watcher.look_at(&job.actor, &listed, false)) {
                tracing::warn!(job = %job.id, %error, "the change is yet to be recorded");
            }
        }
        outcome
    }
}

impl JobMonitor<'_> {
    /// Runs `work` while another thread keeps the stored job up to date.
    fn reporting<T>(&self, work: impl FnOnce() -> T) -> T {
        let (finished, waiting) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                while waiting.recv_timeout(REPORT_EVERY) == Err(RecvTimeoutError::Timeout) {
                    if let Err(error) = self.report() {
                        tracing::warn!(job = %self.id, %error, "progress was not stored");
                    }
                }
            });
            let result = work();
            drop(finished);
            result
        })
    }

    fn report(&self) -> Result<()> {
        let progress = lock(&self.running.progress).clone();
        let cancel_requested = self.state.save_progress(&self.id, &progress)?;
        self.running.cancelled.fetch_or(cancel_requested, Ordering::SeqCst);
        Ok(())
    }
}

impl Monitor for JobMonitor<'_> {
    fn step(&self, name: &str, total: u64) {
        *lock(&self.running.progress) = Progress { step: name.to_owned(), done: 0, total };
    }

    fn advance(&self, amount: u64) {
        lock(&self.running.progress).done += amount;
    }

    fn proceed(&self) -> Result<()> {
        if self.running.cancelled.load(Ordering::SeqCst) {
            return Err(Error::new(ErrorKind::Cancelled, "The job was cancelled before its commit.").unchanged());
        }
        Ok(())
    }

    fn will_clean_up(&self, clean_up: &str) -> Result<()> {
        if let Some((condition, at_ms)) = &self.erasing {
            return self.state.seal(&self.id.0, *at_ms, condition, Some(clean_up));
        }
        let notes = serde_json::from_str(clean_up).map_err(|cause| Error::damaged("the job's clean-up", cause))?;
        self.state.save_clean_up(&self.id, &CleanUp::AfterCommit(notes))
    }

    fn fell_short(&self, cause: Error) {
        *lock(&self.shortfall) = Some(cause);
    }

    fn deleted(&self, file: &Location) {
        lock(&self.deleted).insert(file.to_string());
    }

    fn committing(&self, mark: &str) -> Result<()> {
        self.report()?;
        self.proceed()?;
        lock(&self.approved_files).ensure_unchanged()?;
        self.state.save_mark(&self.id, mark)
    }
}
