//! Upkeep that runs by itself: keeping policies, and looking at them and their runs.

mod leave;
mod pauses;
mod rules;
mod run;
mod step;

use std::time::Duration;

use lakeward_model::{
    ActionKind, Actor, Error, LedgerRecord, NamedPolicy, Obstacle, Page, Paging, Permission, Policy, PolicyPreview,
    Request, Result, Run, RunView, Step, TableId, Via,
};
use rules::Rules;
use step::Budget;

use crate::{
    Lakeward,
    access::{everywhere, somewhere},
    actions::checked_reason,
    in_turns,
    sources::KnownTable,
    state::StoredPolicy,
};

const ACTOR_PREFIX: &str = "policy ";
/// Each is planned for a preview.
const MOST_PREVIEWED: usize = 200;
const PLANS_AT_ONCE: usize = 4;

impl Lakeward {
    pub fn policies(&self, actor: &Actor) -> Result<Vec<NamedPolicy>> {
        everywhere(actor, Permission::Auditor)?;
        self.known_policies()?.into_iter().map(|stored| self.named(stored)).collect()
    }

    pub fn policy(&self, actor: &Actor, name: &str) -> Result<NamedPolicy> {
        everywhere(actor, Permission::Auditor)?;
        self.named(self.known_policy(name)?)
    }

    /// Creates it, or replaces the one of that name.
    pub fn save_policy(&self, actor: &Actor, name: &str, policy: &Policy, reason: &str) -> Result<NamedPolicy> {
        self.ensure_editable(actor, name)?;
        let earlier = self.known_policies()?.into_iter().find(|stored| stored.name == name).map(|stored| stored.policy);
        // One whose engine or folder the server has lost can still be switched off.
        if earlier.clone().is_none_or(|earlier| *policy != Policy { enabled: false, ..earlier }) {
            self.rules(name, policy)?.ensure_possible()?;
        }
        let stored = self.changed_now(Some(actor), name, policy);
        let entry = LedgerRecord { reason: checked_reason(reason)?, ..self.setting(actor, name, policy) };
        match earlier {
            Some(_) => self.0.state.save_policy(name, Some(&stored), entry)?,
            None => self.0.state.add_policy(&stored, None, entry)?,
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
        self.known_policy(former)?;
        if self.known_policies()?.iter().any(|stored| stored.name == name) {
            return Err(Error::refused(format!("There is a policy {name} already. Choose another name.")));
        }
        self.rules(name, policy)?.ensure_possible()?;
        let stored = self.changed_now(Some(actor), name, policy);
        let setting = self.setting(actor, name, policy);
        let summary = format!("Renamed the policy {former} to {name}. {}", setting.summary);
        let entry = LedgerRecord { summary, reason: checked_reason(reason)?, ..setting };
        self.0.state.add_policy(&stored, Some(former), entry)?;
        self.stop_jobs(actor, "its policy was renamed", |job| job.actor == acting_as(former))?;
        self.named(stored)
    }

    fn changed_now(&self, by: Option<&Actor>, name: &str, policy: &Policy) -> StoredPolicy {
        StoredPolicy {
            name: name.to_owned(),
            policy: policy.clone(),
            changed_by: by.cloned(),
            changed_ms: self.now_ms(),
        }
    }

    pub fn delete_policy(&self, actor: &Actor, name: &str, reason: &str) -> Result<()> {
        self.ensure_editable(actor, name)?;
        self.known_policy(name)?;
        let entry = self.noting(actor, ActionKind::Policy, None, format!("Deleted the policy {name}."));
        self.0.state.save_policy(name, None, LedgerRecord { reason: checked_reason(reason)?, ..entry })?;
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
            (!rules.is_within_window(self.now_ms()))
                .then(|| "The window is closed now, so nothing would start yet.".to_owned()),
        );
        notes.extend(
            (page.pages > 1 && rules.budget_bytes.is_some())
                .then(|| "Each page is previewed with the whole of the remaining budget.".to_owned()),
        );
        let threads = if rules.budget_bytes.is_some() { 1 } else { PLANS_AT_ONCE };
        let items =
            in_turns(&page.items, threads, |known| self.preview_table(&acting_as(name), &rules, known, &budget));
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
        let known = tables.iter().map(|id| self.find(actor, id, Permission::Viewer)).collect::<Result<Vec<_>>>()?;
        Ok(in_turns(&known, PLANS_AT_ONCE, |known| self.preview_alone(actor, known, request)))
    }

    /// Newest first.
    pub fn policy_runs(&self, actor: &Actor, name: &str, paging: Paging) -> Result<Page<Run>> {
        everywhere(actor, Permission::Auditor)?;
        let ids = paging.cut(self.0.state.run_ids(name)?);
        let items = ids.items.iter().filter_map(|id| self.0.state.run(*id).transpose()).collect::<Result<_>>()?;
        Ok(Page { items, ..paging.locate(ids.total) })
    }

    pub fn policy_run(&self, actor: &Actor, id: u64, paging: Paging) -> Result<RunView> {
        everywhere(actor, Permission::Auditor)?;
        let run = self
            .0
            .state
            .run(id)?
            .ok_or_else(|| Error::not_found(format!("There is no run {id}. Runs are kept for 30 days.")))?;
        Ok(RunView { run, steps: self.0.state.steps(id, paging)? })
    }

    /// Fails if a policy of the configuration cannot be used, and records those that have changed.
    pub fn record_policies(&self, actor: &Actor) -> Result<()> {
        everywhere(actor, Permission::Admin)?;
        let stored = self.0.state.policies()?;
        for (name, policy) in &self.0.declared_policies {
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
                    self.0.state.add_policy(&now, None, self.setting(actor, name, policy))?;
                }
                Some(_) => {
                    let now = self.changed_now(None, name, policy);
                    self.0.state.save_policy(name, Some(&now), self.setting(actor, name, policy))?;
                }
            }
        }
        Ok(())
    }

    /// Who last changed the policy that this actor stands for.
    pub(crate) fn person_behind(&self, actor: &Actor) -> Result<Option<Actor>> {
        let Some(name) = actor.name.strip_prefix(ACTOR_PREFIX).filter(|_| actor.via == Via::System) else {
            return Ok(None);
        };
        Ok(self.0.state.policies()?.into_iter().find(|stored| stored.name == name).and_then(|stored| stored.changed_by))
    }

    fn known_policies(&self) -> Result<Vec<StoredPolicy>> {
        let (declared, mut all) = (&self.0.declared_policies, self.0.state.policies()?);
        all.retain(|stored| stored.changed_by.is_some() || declared.get(&stored.name) == Some(&stored.policy));
        for (name, policy) in declared {
            if all.iter().all(|stored| stored.name != *name) {
                all.push(StoredPolicy {
                    name: name.clone(),
                    policy: policy.clone(),
                    changed_by: None,
                    changed_ms: self.0.opened_ms,
                });
            }
        }
        all.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(all)
    }

    fn known_policy(&self, name: &str) -> Result<StoredPolicy> {
        let found = self.known_policies()?.into_iter().find(|stored| stored.name == name);
        found.ok_or_else(|| Error::not_found(format!("There is no policy {name}.")))
    }

    fn named(&self, stored: StoredPolicy) -> Result<NamedPolicy> {
        let last = self.0.state.last_run(&stored.name, &self.0.sources.digest())?;
        let since_ms = last.map_or(i64::MIN, |(_, began_ms, _)| began_ms).max(stored.changed_ms);
        let (mut next_run_ms, mut obstacle) = (None, None);
        if let (true, Ok(rules)) = (stored.policy.enabled, Rules::of(&stored.policy)) {
            obstacle = self.obstacle(&rules)?;
            if matches!(obstacle, None | Some(Obstacle::WindowClosed)) {
                next_run_ms =
                    rules.next_after(since_ms).and_then(|due_ms| rules.opening_from(due_ms.max(self.now_ms())));
            }
        }
        Ok(NamedPolicy {
            next_run_ms,
            obstacle,
            last_run: last.map(|(id, ..)| self.0.state.run(id)).transpose()?.flatten(),
            declared: stored.changed_by.is_none(),
            name: stored.name,
            policy: stored.policy,
            changed_by: stored.changed_by,
        })
    }

    fn obstacle(&self, rules: &Rules) -> Result<Option<Obstacle>> {
        // A command cannot tell how the server that runs the policy was started.
        let is_server = self.0.sources.patience().is_some();
        Ok(if self.0.read_only {
            Some(Obstacle::ReadOnly)
        } else if is_server && !rules.has_cron() && !self.0.index.has_begun() {
            Some(Obstacle::IndexOff)
        } else if self.is_all_paused(rules)? {
            Some(Obstacle::Paused)
        } else if !rules.is_within_window(self.now_ms()) {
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
        policy.compact.iter().flat_map(|step| &step.engine).try_for_each(|engine| self.ensure_engine_exists(engine))?;
        self.ensure_paths_allowed(&acting_as(name), policy.orphans.iter().flat_map(|step| &step.quarantine).collect())?;
        Rules::of(policy)
    }

    fn ensure_editable(&self, actor: &Actor, name: &str) -> Result<()> {
        everywhere(actor, Permission::Admin)?;
        self.ensure_writable()?;
        match self.0.declared_policies.contains_key(name) {
            true => Err(Error::refused(format!(
                "The policy {name} is declared in lakeward.toml. Change it there, or pause its tables."
            ))),
            false => Ok(()),
        }
    }

    fn setting(&self, actor: &Actor, name: &str, policy: &Policy) -> LedgerRecord {
        self.noting(actor, ActionKind::Policy, None, format!("Set the policy {name} to {}.", serde_json::json!(policy)))
    }

    /// Those with the most files to save first, so that a budget goes where it helps most. With their sources' problems.
    fn tables_of(&self, rules: &Rules, max_age: Duration) -> (Vec<KnownTable>, Vec<String>) {
        let listing = self.0.sources.whole_listing(max_age);
        let mut tables: Vec<_> = listing.tables.iter().filter(|known| rules.covers(&known.name)).cloned().collect();
        tables.sort_by_cached_key(|known| {
            std::cmp::Reverse(self.0.index.figures(&known.name.id).map(|figures| figures.files_to_save))
        });
        (tables, self.0.sources.problems_of(|source| rules.may_cover_source(source)))
    }

    fn budget(&self, name: &str, rules: &Rules) -> Result<Budget> {
        let spent = self.0.state.bytes_read_since(name, self.now_ms() - lakeward_model::text::DAY_MS)?;
        Ok(Budget::new(rules.budget_bytes.map(|bytes| bytes.saturating_sub(spent))))
    }
}

/// An operator of every table, who sees no rows and releases no hold.
fn acting_as(policy: &str) -> Actor {
    let grant = lakeward_model::Grant { permission: Permission::Operator, scope: Default::default() };
    Actor { grants: vec![grant], ..Actor::nobody(&format!("{ACTOR_PREFIX}{policy}"), Via::System) }
}
