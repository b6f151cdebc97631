//! Finds the policies that are due, and runs each over its tables.

use std::{thread::JoinHandle, time::Duration};

use lakeward_catalog::KnownTable;
use lakeward_model::{
    ActionKind, Actor, Approval, ApprovalState, Confirmation, Error, Gain, JobState, LedgerEvent, LedgerRecord,
    Permission, Plan, Result, Run, Step, StepOutcome, TableId,
    text::{self, DAY_MS, HOUR_MS, counted},
};
use lakeward_storage::{Lane, Workers, lock};

use super::{
    Budget, Rules, acting_as,
    step::{Judged, fitted, gain_of, planned, step_of, stopped},
};
use crate::{
    Policies, access::everywhere, audit::checked_reason, directory::lies_at, jobs::Order, state::StoredPolicy,
};

const RUNS_KEPT_MS: i64 = 30 * DAY_MS;
/// A policy without a cron comes back to a table no sooner than this.
const REST_MS: i64 = HOUR_MS;

struct Pass {
    id: u64,
    policy: StoredPolicy,
    actor: Actor,
    budget: Budget,
}

impl Policies {
    /// A server calls this every moment. Each policy that is due runs on a thread of its own, which ends with the run.
    pub fn run_due(&self, actor: &Actor) -> Result<Vec<JoinHandle<()>>> {
        everywhere(actor, Permission::Admin)?;
        let policies = if self.mode.read_only { Vec::new() } else { self.policy_gate.known_policies()? };
        let begun: Vec<_> = policies.into_iter().map(|policy| self.begin_if_due(policy, None)).collect();
        begun.into_iter().filter_map(Result::transpose).collect()
    }

    /// Begins a run over all its tables, whatever its cron says. Its window, its thresholds and the pauses still hold.
    pub fn start(&self, actor: &Actor, name: &str, reason: &str) -> Result<Run> {
        everywhere(actor, Permission::Operator)?;
        self.mode.ensure_writable()?;
        self.policy_gate.still_running(name)?;
        let asking = self.ledger.noting(actor, ActionKind::Policy, None, format!("Started the policy {name}."));
        let asking = LedgerRecord { reason: checked_reason(reason)?, ..asking };
        let begun = self.begin_if_due(self.policy_gate.known_policy(name)?, Some(asking))?;
        let run = self.get(actor, name)?.last_run.filter(|_| begun.is_some());
        run.ok_or_else(|| {
            Error::refused(format!("The policy {name} is running already. Wait until that run has ended."))
        })
    }

    /// With `asking`, somebody has asked for a run.
    fn begin_if_due(&self, policy: StoredPolicy, asking: Option<LedgerRecord>) -> Result<Option<JoinHandle<()>>> {
        let (state, site, now_ms, name) =
            (&self.state, self.sources.digest(), self.clock.now_ms(), policy.name.clone());
        let Some(lease) = self.policy_gate.lease(&name)? else { return Ok(None) };
        let last = state.last_run(&name, &site)?;
        if let Some((id, _, false)) = last {
            state.end_run(id, now_ms, true)?;
        }
        let rules = Rules::of(&policy.policy)?;
        let since_ms = last.map_or(i64::MIN, |(_, began_ms, _)| began_ms).max(policy.changed_ms);
        let is_early =
            asking.is_none() && rules.has_cron() && rules.next_after(since_ms).is_none_or(|due_ms| now_ms < due_ms);
        if !policy.policy.enabled || !rules.is_within_window(now_ms) || !self.jobs.queue.is_open() {
            return Ok(None);
        }
        let approved = self.newly_approved(&name)?;
        if is_early && approved.is_empty() {
            return Ok(None);
        }
        let is_whole = asking.is_some() || (rules.has_cron() && !is_early);
        let listing = self.sources.whole_listing(if is_whole { Duration::ZERO } else { Duration::MAX });
        let (mut tables, problems) = self.tables_of(&rules, &listing.tables);
        if !is_whole {
            let tried = state.tables_tried_since(&name, now_ms - REST_MS)?;
            let has_crossed = |id: &TableId| {
                !rules.has_cron()
                    && !tried.contains(id)
                    && self.fleet.figures(id).is_some_and(|figures| rules.is_crossed_by(&figures))
            };
            let is_approved = |known: &KnownTable| approved.iter().any(|location| lies_at(known, location));
            tables.retain(|known| has_crossed(&known.name.id) || is_approved(known));
            if tables.is_empty() {
                return Ok(None);
            }
        }
        let budget = self.budget(&name, &rules)?;
        asking.map(|entry| state.append(entry)).transpose()?;
        let id = state.begin_run(&name, &site, &problems, now_ms, now_ms - RUNS_KEPT_MS)?;
        let (policies, pass) = (self.clone(), Pass { id, policy, actor: acting_as(&name), budget });
        lock(&self.policy_gate.running).insert(name.clone());
        Ok(Some(std::thread::spawn(move || {
            policies.jobs.capacity.enter(Lane::Watching);
            if let Err(error) = policies.run_pass(&pass, &rules, &tables) {
                tracing::warn!(policy = name, %error, "a policy's run was not recorded whole");
            }
            lock(&policies.policy_gate.running).remove(&name);
            drop(lease);
        })))
    }

    /// The tables on which a request of the policy has been approved since its last run began. It would lapse before most crons come round.
    fn newly_approved(&self, name: &str) -> Result<Vec<String>> {
        let last_ms = self.state.last_run(name, &self.sources.digest())?.map(|(_, began_ms, _)| began_ms);
        let unused = self.state.unused_approvals(self.clock.now_ms())?.into_iter();
        let new = unused.filter(|approval| {
            approval.author == acting_as(name) && approval.decision.as_ref().map(|decision| decision.at_ms) > last_ms
        });
        Ok(new.map(|approval| approval.table.location).collect())
    }

    fn run_pass(&self, pass: &Pass, rules: &Rules, tables: &[KnownTable]) -> Result<()> {
        let state = &self.state;
        let outcomes = Workers::new(self.jobs.queue.concurrency()).map(tables, |known| self.tend(pass, rules, known));
        outcomes.into_iter().collect::<Result<()>>()?;
        state.end_run(pass.id, self.clock.now_ms(), !self.jobs.queue.is_open())?;
        let Some(run) = state.run(pass.id)? else { return Ok(()) };
        let summary = format!(
            "Run {} over {}: {} done, {} skipped, {} failed. It saved {} and freed {}. {}",
            run.id,
            counted(tables.len() as u64, "table"),
            run.acted,
            run.skipped,
            run.failed,
            counted(run.gain.files_saved, "file"),
            text::bytes(run.gain.bytes_freed),
            run.problems.join(" ")
        );
        let entry = self.ledger.noting(&pass.actor, ActionKind::Policy, None, summary.trim_end().to_owned());
        if !run.has_failed() {
            return state.append(entry);
        }
        self.notices.notice_failed_run(&run, &entry.summary)?;
        state.append(LedgerRecord { event: LedgerEvent::Failed, ..entry })
    }

    /// After a step that failed or was cancelled, the table's later steps are left out.
    fn tend(&self, pass: &Pass, rules: &Rules, known: &KnownTable) -> Result<()> {
        let record = |step: &Step| self.state.add_step(pass.id, self.clock.now_ms(), step);
        for (request, threshold) in rules.steps.iter().take_while(|_| self.jobs.queue.is_open()) {
            let table =
                self.ensure_unchanged(pass).and_then(|()| self.policy_gate.ensure_unpaused(&pass.actor, rules, known));
            let table = match table {
                Ok(table) => table,
                Err(error) => return record(&stopped(known, None, &error)),
            };
            let action = Some(request.kind());
            let judged = self.plan_step(
                &pass.actor,
                known,
                &table,
                &fitted(request, &table, &self.planner),
                *threshold,
                &pass.budget,
            );
            drop(table);
            let (step, state) = match judged {
                Ok(Judged::Due(plan)) => {
                    let (step, state) = self
                        .carry_out(pass, known, &plan)
                        .unwrap_or_else(|error| (stopped(known, action, &error), JobState::after(&error)));
                    pass.budget.settle(planned(&plan).gain.bytes_read, step.gain.bytes_read);
                    (step, state)
                }
                Ok(Judged::Skipped(_)) => (step_of(known, request, judged), JobState::Refused),
                Err(ref error) => {
                    let state = JobState::after(error);
                    (step_of(known, request, judged), state)
                }
            };
            record(&step)?;
            if !matches!(state, JobState::Done | JobState::Refused) {
                break;
            }
        }
        Ok(())
    }

    fn ensure_unchanged(&self, pass: &Pass) -> Result<()> {
        self.policy_gate.still_running(&pass.policy.name)?;
        match self.policy_gate.known_policy(&pass.policy.name)?.policy == pass.policy.policy {
            true => Ok(()),
            false => Err(Error::refused("The policy was changed during this run.")),
        }
    }

    fn carry_out(&self, pass: &Pass, known: &KnownTable, plan: &Plan) -> Result<(Step, JobState)> {
        let (name, id) = (&pass.policy.name, &known.name.id);
        let mut confirmation = Confirmation {
            reason: format!("Run {} of the policy {name}.", pass.id),
            plan: Some(plan.id.clone()),
            ..Confirmation::default()
        };
        if plan.needs_approval {
            let approval = self.approval_for(&pass.actor, known, plan, &confirmation)?;
            // The plan that was approved, since today's would lose more.
            (confirmation.approval, confirmation.plan) = (Some(approval.id), approval.plan);
        }
        let order = Order { confirmation, policy: Some(name.clone()), ..Order::default() };
        let job =
            self.jobs.wait(&pass.actor, &self.jobs.order(&pass.actor, id, &plan.request, order)?, Duration::MAX)?;
        let step = Step { job: Some(job.id.clone()), plan: job.plan.clone(), ..planned(plan) };
        let step = match (&job.receipt, &job.error) {
            (Some(receipt), None) => {
                Step { outcome: StepOutcome::Done, why: receipt.summary.clone(), gain: gain_of(receipt), ..step }
            }
            (Some(receipt), Some(error)) => {
                Step { outcome: StepOutcome::Failed, why: error.message.clone(), gain: gain_of(receipt), ..step }
            }
            (None, error) => {
                let error = error.clone().unwrap_or_else(|| Error::failed("The job gave no outcome."));
                // A job that failed may have read all of its files, and would do so again and again.
                let has_read = matches!(job.state, JobState::Failed | JobState::Unknown);
                let gain = Gain { bytes_read: if has_read { step.gain.bytes_read } else { 0 }, ..Gain::default() };
                Step { outcome: stopped(known, None, &error).outcome, why: error.message, gain, ..step }
            }
        };
        Ok((step, job.state))
    }

    /// An unused approval of the same request. Otherwise it asks for one, which a later run can use.
    fn approval_for(&self, actor: &Actor, known: &KnownTable, plan: &Plan, asked: &Confirmation) -> Result<Approval> {
        let earlier = self.approvals.newest_own(actor, known.location()?.as_str(), plan.request.kind())?;
        let waiting = match earlier {
            Some(approval)
                if approval.state == ApprovalState::Approved
                    && approval.job.is_none()
                    && approval.request == plan.request =>
            {
                return Ok(approval);
            }
            Some(approval) if matches!(approval.state, ApprovalState::Waiting | ApprovalState::Rejected) => approval,
            _ => self.approvals.ask(actor, &known.name.id, &plan.request, asked, None)?,
        };
        let state = waiting.state.name();
        Err(Error::refused(format!("It needs a second person, and request {} is {state}.", waiting.id)))
    }
}
