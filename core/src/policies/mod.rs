//! Upkeep that runs by itself: keeping policies, and looking at them and their runs.

mod gate;
mod harm;
mod pauses;
mod preview;
mod rules;
mod run;
mod step;

use std::sync::Arc;

pub(crate) use gate::PolicyGate;
use lakeward_catalog::{KnownTable, Sources};
use lakeward_model::{
    ActionKind, Actor, Error, LedgerRecord, NamedPolicy, Obstacle, Page, Paging, Permission, Policy, Result, Run,
    RunView, Via,
};
use lakeward_storage::Clock;
use rules::Rules;
use step::Budget;

use crate::{
    Approvals, Directory, FleetIndex, Jobs, Ledger, Mode, Notices, Planner,
    access::everywhere,
    audit::checked_reason,
    state::{State, StoredPolicy},
};

pub(crate) const ACTOR_PREFIX: &str = "policy ";

/// Keeps policies and pauses, and runs the policies that are due.
#[derive(Clone)]
pub struct Policies {
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) mode: Mode,
    pub(crate) sources: Arc<Sources>,
    pub(crate) state: Arc<State>,
    pub(crate) directory: Arc<Directory>,
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) notices: Arc<Notices>,
    pub(crate) fleet: Arc<FleetIndex>,
    pub(crate) planner: Arc<Planner>,
    pub(crate) approvals: Arc<Approvals>,
    pub(crate) policy_gate: Arc<PolicyGate>,
    pub(crate) jobs: Arc<Jobs>,
}

impl Policies {
    pub fn list(&self, actor: &Actor) -> Result<Vec<NamedPolicy>> {
        everywhere(actor, Permission::Auditor)?;
        self.policy_gate.known_policies()?.into_iter().map(|stored| self.named(stored)).collect()
    }

    pub fn get(&self, actor: &Actor, name: &str) -> Result<NamedPolicy> {
        everywhere(actor, Permission::Auditor)?;
        self.named(self.policy_gate.known_policy(name)?)
    }

    /// Creates it, or replaces the one of that name.
    pub fn save(&self, actor: &Actor, name: &str, policy: &Policy, reason: &str) -> Result<NamedPolicy> {
        self.ensure_editable(actor, name)?;
        let earlier = self.policy_gate.known_policies()?.into_iter().find(|stored| stored.name == name);
        // One whose engine or folder the server has lost can still be switched off.
        if earlier.clone().is_none_or(|earlier| *policy != Policy { enabled: false, ..earlier.policy }) {
            self.rules(name, policy)?.ensure_possible()?;
        }
        let stored = StoredPolicy::new(name, policy, Some(actor), self.clock.now_ms());
        let entry = LedgerRecord { reason: checked_reason(reason)?, ..self.setting(actor, name, policy) };
        match earlier {
            Some(_) => self.state.save_policy(name, Some(&stored), entry)?,
            None => self.state.add_policy(&stored, None, entry)?,
        }
        self.stop_jobs(actor, "its policy was changed", |job| job.actor == acting_as(name))?;
        self.named(stored)
    }

    /// Replaces the policy `former` with one of another name, which keeps its runs and what they spent of the budget.
    pub fn rename(
        &self,
        actor: &Actor,
        former: &str,
        name: &str,
        policy: &Policy,
        reason: &str,
    ) -> Result<NamedPolicy> {
        self.ensure_editable(actor, former)?;
        self.policy_gate.known_policy(former)?;
        if self.policy_gate.known_policies()?.iter().any(|stored| stored.name == name) {
            return Err(Error::refused(format!("There is a policy {name} already. Choose another name.")));
        }
        self.rules(name, policy)?.ensure_possible()?;
        let stored = StoredPolicy::new(name, policy, Some(actor), self.clock.now_ms());
        let setting = self.setting(actor, name, policy);
        let summary = format!("Renamed the policy {former} to {name}. {}", setting.summary);
        let entry = LedgerRecord { summary, reason: checked_reason(reason)?, ..setting };
        self.state.add_policy(&stored, Some(former), entry)?;
        self.stop_jobs(actor, "its policy was renamed", |job| job.actor == acting_as(former))?;
        self.named(stored)
    }

    pub fn delete(&self, actor: &Actor, name: &str, reason: &str) -> Result<()> {
        self.ensure_editable(actor, name)?;
        self.policy_gate.known_policy(name)?;
        let entry = self.ledger.noting(actor, ActionKind::Policy, None, format!("Deleted the policy {name}."));
        self.state.save_policy(name, None, LedgerRecord { reason: checked_reason(reason)?, ..entry })?;
        self.stop_jobs(actor, "its policy was deleted", |job| job.actor == acting_as(name))
    }

    /// Newest first.
    pub fn runs(&self, actor: &Actor, name: &str, paging: Paging) -> Result<Page<Run>> {
        everywhere(actor, Permission::Auditor)?;
        let ids = paging.cut(self.state.run_ids(name)?);
        let items = ids.items.iter().filter_map(|id| self.state.run(*id).transpose()).collect::<Result<_>>()?;
        Ok(Page { items, ..paging.locate(ids.total) })
    }

    pub fn run(&self, actor: &Actor, id: u64, paging: Paging) -> Result<RunView> {
        everywhere(actor, Permission::Auditor)?;
        let Some(run) = self.state.run(id)? else {
            return Err(Error::not_found(format!("There is no run {id}. Runs are kept for 30 days.")));
        };
        Ok(RunView { run, steps: self.state.steps(id, paging)? })
    }

    /// Fails if a policy of the configuration cannot be used, and records those that have changed.
    pub fn record_declared(&self, actor: &Actor) -> Result<()> {
        everywhere(actor, Permission::Admin)?;
        let stored = self.state.policies()?;
        for (name, policy) in &self.policy_gate.declared {
            self.rules(name, policy)
                .map_err(|error| Error::invalid(format!("Cannot use [policies.{name}]. {error}")))?;
            let now = StoredPolicy::new(name, policy, None, self.clock.now_ms());
            match stored.iter().find(|stored| stored.name == *name) {
                Some(StoredPolicy { changed_by: Some(_), .. }) => {
                    return Err(Error::invalid(format!(
                        "A policy {name} was made in Lakeward already. Delete it, or rename [policies.{name}]."
                    )));
                }
                Some(earlier) if earlier.policy == *policy => {}
                Some(_) => self.state.save_policy(name, Some(&now), self.setting(actor, name, policy))?,
                None => self.state.add_policy(&now, None, self.setting(actor, name, policy))?,
            }
        }
        Ok(())
    }

    fn named(&self, stored: StoredPolicy) -> Result<NamedPolicy> {
        let last = self.state.last_run(&stored.name, &self.sources.digest())?;
        let since_ms = last.map_or(i64::MIN, |(_, began_ms, _)| began_ms).max(stored.changed_ms);
        let (mut next_run_ms, mut obstacle) = (None, None);
        if let (true, Ok(rules)) = (stored.policy.enabled, Rules::of(&stored.policy)) {
            obstacle = self.obstacle(&rules)?;
            if matches!(obstacle, None | Some(Obstacle::WindowClosed)) {
                next_run_ms =
                    rules.next_after(since_ms).and_then(|due_ms| rules.opening_from(due_ms.max(self.clock.now_ms())));
            }
        }
        Ok(NamedPolicy {
            next_run_ms,
            obstacle,
            last_run: last.map(|(id, ..)| self.state.run(id)).transpose()?.flatten(),
            declared: stored.changed_by.is_none(),
            name: stored.name,
            policy: stored.policy,
            changed_by: stored.changed_by,
        })
    }

    fn obstacle(&self, rules: &Rules) -> Result<Option<Obstacle>> {
        // A command cannot tell how the server that runs the policy was started.
        let is_server = self.sources.patience().is_some();
        Ok(if self.mode.read_only {
            Some(Obstacle::ReadOnly)
        } else if is_server && !rules.has_cron() && !self.fleet.has_begun() {
            Some(Obstacle::IndexOff)
        } else if self.policy_gate.is_all_paused(rules)? {
            Some(Obstacle::Paused)
        } else if !rules.is_within_window(self.clock.now_ms()) {
            Some(Obstacle::WindowClosed)
        } else {
            None
        })
    }

    fn rules(&self, name: &str, policy: &Policy) -> Result<Rules> {
        if !(1..=64).contains(&name.len())
            || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        {
            return Err(Error::invalid("A policy's name has up to 64 letters, digits, hyphens and underscores."));
        }
        if let Some(engine) = policy.compact.as_ref().and_then(|step| step.engine.as_ref()) {
            self.planner.ensure_engine_exists(engine)?;
        }
        let quarantine = policy.orphans.iter().flat_map(|step| &step.quarantine);
        let copies = policy.copy.iter().flat_map(|step| &step.to);
        self.planner.ensure_paths_allowed(&acting_as(name), quarantine.chain(copies).collect())?;
        Rules::of(policy)
    }

    fn ensure_editable(&self, actor: &Actor, name: &str) -> Result<()> {
        everywhere(actor, Permission::Admin)?;
        self.mode.ensure_writable()?;
        match self.policy_gate.declared.contains_key(name) {
            true => Err(Error::refused(format!(
                "The policy {name} is declared in lakeward.toml. Change it there, or pause its tables."
            ))),
            false => Ok(()),
        }
    }

    fn setting(&self, actor: &Actor, name: &str, policy: &Policy) -> LedgerRecord {
        let summary = format!("Set the policy {name} to {}.", serde_json::json!(policy));
        self.ledger.noting(actor, ActionKind::Policy, None, summary)
    }

    /// Those with the most files to save first, so that a budget goes where it helps most. With their sources' problems.
    fn tables_of(&self, rules: &Rules, all: &[KnownTable]) -> (Vec<KnownTable>, Vec<String>) {
        let mut tables: Vec<_> = all.iter().filter(|known| rules.covers(&known.name)).cloned().collect();
        tables.sort_by_cached_key(|known| {
            std::cmp::Reverse(self.fleet.figures(&known.name.id).map(|figures| figures.files_to_save))
        });
        (tables, self.sources.problems_of(|source| rules.may_cover_source(source)))
    }

    fn budget(&self, name: &str, rules: &Rules) -> Result<Budget> {
        let spent = self.state.bytes_read_since(name, self.clock.now_ms() - lakeward_model::text::DAY_MS)?;
        Ok(Budget::new(rules.budget_bytes.map(|bytes| bytes.saturating_sub(spent))))
    }
}

/// An operator of every table, who sees no rows and releases no hold.
fn acting_as(policy: &str) -> Actor {
    let grant = lakeward_model::Grant { permission: Permission::Operator, scope: Default::default() };
    Actor { grants: vec![grant], ..Actor::nobody(&format!("{ACTOR_PREFIX}{policy}"), Via::System) }
}
