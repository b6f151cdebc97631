//! Upkeep that runs by itself: keeping policies, and looking at them and their runs.

mod gate;
mod pauses;
mod rules;
mod run;
mod step;

use std::{
    collections::{BTreeMap, HashSet},
    sync::{Arc, Mutex},
    time::Duration,
};

pub(crate) use gate::PolicyGate;
use lakeward_catalog::{KnownTable, Sources};
use lakeward_model::{
    ActionKind, Actor, Error, LedgerRecord, NamedPolicy, Obstacle, Page, Paging, Permission, Policy, PolicyPreview,
    Request, Result, Run, RunView, Step, TableId, Via,
};
use lakeward_storage::{Clock, Workers};
use rules::Rules;
use step::Budget;

use crate::{
    Approvals, Directory, Jobs, Ledger, Mode, Notices, Planner,
    access::{everywhere, somewhere},
    actions::checked_reason,
    fleet::Index,
    jobs::Queue,
    state::{State, StoredPolicy},
};

pub(crate) const ACTOR_PREFIX: &str = "policy ";
/// Each is planned for a preview.
const MOST_PREVIEWED: usize = 200;
const PLANS_AT_ONCE: usize = 4;

/// Keeps policies and pauses, and runs the policies that are due.
#[derive(Clone)]
pub struct Policies {
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) mode: Mode,
    pub(crate) sources: Arc<Sources>,
    pub(crate) state: Arc<State>,
    pub(crate) queue: Arc<Queue>,
    pub(crate) declared_policies: Arc<BTreeMap<String, Policy>>,
    /// The policies that this process is running.
    pub(crate) running_policies: Arc<Mutex<HashSet<String>>>,
    pub(crate) index: Arc<Index>,
    pub(crate) directory: Arc<Directory>,
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) notices: Arc<Notices>,
    pub(crate) planner: Arc<Planner>,
    pub(crate) approvals: Arc<Approvals>,
    pub(crate) policy_gate: Arc<PolicyGate>,
    pub(crate) jobs: Arc<Jobs>,
}

impl Policies {
    pub fn policies(&self, actor: &Actor) -> Result<Vec<NamedPolicy>> {
        everywhere(actor, Permission::Auditor)?;
        self.policy_gate.known_policies()?.into_iter().map(|stored| self.named(stored)).collect()
    }

    pub fn policy(&self, actor: &Actor, name: &str) -> Result<NamedPolicy> {
        everywhere(actor, Permission::Auditor)?;
        self.named(self.policy_gate.known_policy(name)?)
    }

    /// Creates it, or replaces the one of that name.
    pub fn save_policy(&self, actor: &Actor, name: &str, policy: &Policy, reason: &str) -> Result<NamedPolicy> {
        self.ensure_editable(actor, name)?;
        let earlier = self
            .policy_gate
            .known_policies()?
            .into_iter()
            .find(|stored| stored.name == name)
            .map(|stored| stored.policy);
        // One whose engine or folder the server has lost can still be switched off.
        if earlier.clone().is_none_or(|earlier| *policy != Policy { enabled: false, ..earlier }) {
            self.rules(name, policy)?.ensure_possible()?;
        }
        let stored = self.changed_now(Some(actor), name, policy);
        let entry = LedgerRecord { reason: checked_reason(reason)?, ..self.setting(actor, name, policy) };
        match earlier {
            Some(_) => self.state.save_policy(name, Some(&stored), entry)?,
            None => self.state.add_policy(&stored, None, entry)?,
        }
        self.stop_jobs(actor, "its policy was changed", |job| job.actor == acting_as(name))?;
        self.named(stored)
    }

    /// Replaces the policy `former` with one of another name, which keeps its runs and what they spent of the budget.
    pub fn rename_policy(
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
        let stored = self.changed_now(Some(actor), name, policy);
        let setting = self.setting(actor, name, policy);
        let summary = format!("Renamed the policy {former} to {name}. {}", setting.summary);
        let entry = LedgerRecord { summary, reason: checked_reason(reason)?, ..setting };
        self.state.add_policy(&stored, Some(former), entry)?;
        self.stop_jobs(actor, "its policy was renamed", |job| job.actor == acting_as(former))?;
        self.named(stored)
    }

    fn changed_now(&self, by: Option<&Actor>, name: &str, policy: &Policy) -> StoredPolicy {
        StoredPolicy {
            name: name.to_owned(),
            policy: policy.clone(),
            changed_by: by.cloned(),
            changed_ms: self.clock.now_ms(),
        }
    }

    pub fn delete_policy(&self, actor: &Actor, name: &str, reason: &str) -> Result<()> {
        self.ensure_editable(actor, name)?;
        self.policy_gate.known_policy(name)?;
        let entry = self.ledger.noting(actor, ActionKind::Policy, None, format!("Deleted the policy {name}."));
        self.state.save_policy(name, None, LedgerRecord { reason: checked_reason(reason)?, ..entry })?;
        self.stop_jobs(actor, "its policy was deleted", |job| job.actor == acting_as(name))
    }

    /// What a run would do now to a page of its tables, whether or not the policy is on or due. Nothing changes.
    pub fn preview_policy(&self, actor: &Actor, name: &str, policy: &Policy, paging: Paging) -> Result<PolicyPreview> {
        everywhere(actor, Permission::Operator)?;
        let rules = self.rules(name, policy)?;
        rules.ensure_possible()?;
        let (tables, problems) = self.tables_of(&rules, Duration::from_secs(60));
        let mut notes = problems.clone();
        let (page, budget) =
            (Paging { size: paging.size.min(MOST_PREVIEWED), ..paging }.cut(tables), self.budget(name, &rules)?);
        notes.extend(
            (!rules.is_within_window(self.clock.now_ms()))
                .then(|| "The window is closed now, so nothing would start yet.".to_owned()),
        );
        notes.extend(
            (page.pages > 1 && rules.budget_bytes.is_some())
                .then(|| "Each page is previewed with the whole of the remaining budget.".to_owned()),
        );
        let threads = if rules.budget_bytes.is_some() { 1 } else { PLANS_AT_ONCE };
        let items = Workers::new(threads)
            .map(&page.items, |known| self.preview_table(&acting_as(name), &rules, known, &budget));
        Ok(PolicyPreview { tables: Page { items, ..page.map(|_| Vec::new()) }, notes, problems })
    }

    /// The plan of one request for each of these tables. A step that would act has the id to start it with.
    pub fn preview_many(&self, actor: &Actor, tables: &[TableId], request: &Request) -> Result<Vec<Step>> {
        somewhere(actor, Permission::Operator)?;
        if tables.len() > MOST_PREVIEWED || !request.kind().is_upkeep() {
            return Err(Error::invalid(format!(
                "Only upkeep can be done in bulk, and on up to {MOST_PREVIEWED} tables. For more, write a policy."
            )));
        }
        let known =
            tables.iter().map(|id| self.directory.find(actor, id, Permission::Viewer)).collect::<Result<Vec<_>>>()?;
        Ok(Workers::new(PLANS_AT_ONCE).map(&known, |known| self.preview_alone(actor, known, request)))
    }

    /// Newest first.
    pub fn policy_runs(&self, actor: &Actor, name: &str, paging: Paging) -> Result<Page<Run>> {
        everywhere(actor, Permission::Auditor)?;
        let ids = paging.cut(self.state.run_ids(name)?);
        let items = ids.items.iter().filter_map(|id| self.state.run(*id).transpose()).collect::<Result<_>>()?;
        Ok(Page { items, ..paging.locate(ids.total) })
    }

    pub fn policy_run(&self, actor: &Actor, id: u64, paging: Paging) -> Result<RunView> {
        everywhere(actor, Permission::Auditor)?;
        let run = self
            .state
            .run(id)?
            .ok_or_else(|| Error::not_found(format!("There is no run {id}. Runs are kept for 30 days.")))?;
        Ok(RunView { run, steps: self.state.steps(id, paging)? })
    }

    /// Fails if a policy of the configuration cannot be used, and records those that have changed.
    pub fn record_policies(&self, actor: &Actor) -> Result<()> {
        everywhere(actor, Permission::Admin)?;
        let stored = self.state.policies()?;
        for (name, policy) in &*self.declared_policies {
            self.rules(name, policy)
                .map_err(|error| Error::invalid(format!("Cannot use [policies.{name}]. {error}")))?;
            match stored.iter().find(|stored| stored.name == *name) {
                Some(StoredPolicy { changed_by: Some(_), .. }) => {
                    return Err(Error::invalid(format!(
                        "A policy {name} was made in Lakeward already. Delete it, or rename [policies.{name}]."
                    )));
                }
                Some(earlier) if earlier.policy == *policy => {}
                None => {
                    let now = self.changed_now(None, name, policy);
                    self.state.add_policy(&now, None, self.setting(actor, name, policy))?;
                }
                Some(_) => {
                    let now = self.changed_now(None, name, policy);
                    self.state.save_policy(name, Some(&now), self.setting(actor, name, policy))?;
                }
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
        } else if is_server && !rules.has_cron() && !self.index.has_begun() {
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
        policy
            .compact
            .iter()
            .flat_map(|step| &step.engine)
            .try_for_each(|engine| self.planner.ensure_engine_exists(engine))?;
        self.planner.ensure_paths_allowed(
            &acting_as(name),
            policy.orphans.iter().flat_map(|step| &step.quarantine).collect(),
        )?;
        Rules::of(policy)
    }

    fn ensure_editable(&self, actor: &Actor, name: &str) -> Result<()> {
        everywhere(actor, Permission::Admin)?;
        self.mode.ensure_writable()?;
        match self.declared_policies.contains_key(name) {
            true => Err(Error::refused(format!(
                "The policy {name} is declared in lakeward.toml. Change it there, or pause its tables."
            ))),
            false => Ok(()),
        }
    }

    fn setting(&self, actor: &Actor, name: &str, policy: &Policy) -> LedgerRecord {
        self.ledger.noting(
            actor,
            ActionKind::Policy,
            None,
            format!("Set the policy {name} to {}.", serde_json::json!(policy)),
        )
    }

    /// Those with the most files to save first, so that a budget goes where it helps most. With their sources' problems.
    fn tables_of(&self, rules: &Rules, max_age: Duration) -> (Vec<KnownTable>, Vec<String>) {
        let listing = self.sources.whole_listing(max_age);
        let mut tables: Vec<_> = listing.tables.iter().filter(|known| rules.covers(&known.name)).cloned().collect();
        tables.sort_by_cached_key(|known| {
            std::cmp::Reverse(self.index.figures(&known.name.id).map(|figures| figures.files_to_save))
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
