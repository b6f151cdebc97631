//! Pauses, which keep policies off some tables for a while.

use std::time::Duration;

use lakeward_model::{ActionKind, Actor, Error, Job, LedgerRecord, Pause, Permission, Result, TableId, Upkeep, Via};

use super::Rules;
use crate::{Policies, access::somewhere, audit::checked_reason, directory::visible};

impl Policies {
    /// Those that concern a table which the actor may see.
    pub fn pauses(&self, actor: &Actor) -> Result<Vec<Pause>> {
        somewhere(actor, Permission::Viewer)?;
        let (mut pauses, listing) = (self.state.pauses()?, self.sources.listing(Duration::MAX));
        pauses.retain(|pause| {
            actor.may_everywhere(Permission::Viewer) || visible(actor, &listing).any(|known| pause.covers(&known.name))
        });
        Ok(pauses)
    }

    pub fn upkeep(&self, actor: &Actor, id: &TableId) -> Result<Upkeep> {
        let known = self.directory.find(actor, id, Permission::Viewer)?;
        let mut policies = self.policy_gate.known_policies()?;
        policies.retain(|stored| {
            stored.policy.enabled && Rules::of(&stored.policy).is_ok_and(|rules| rules.covers(&known.name))
        });
        let mut pauses = self.state.pauses()?;
        pauses.retain(|pause| self.policy_gate.covers(pause, &known));
        let policies = policies.into_iter().map(|stored| stored.name).collect();
        Ok(Upkeep { policies, pause: pauses.first().cloned(), pauses })
    }

    /// Also stops the jobs that policies have started there. It needs no reason, since it has to be quick.
    pub fn pause(&self, actor: &Actor, place: &str, reason: &str) -> Result<()> {
        let (place, entry) = self.pausing(actor, place, reason, "Paused")?;
        let pause =
            Pause { place: place.clone(), by: actor.name.clone(), at_ms: entry.at_ms, reason: entry.reason.clone() };
        let covers_any = |max_age| self.sources.listing(max_age).tables.iter().any(|known| pause.covers(&known.name));
        // A source that is down has no tables to show, and is a likely thing to pause.
        let may_be_unlisted = || {
            let is_its_source = |source: &str| place == source || place.starts_with(&format!("{source}."));
            !self.sources.problems_of(is_its_source).is_empty()
        };
        if place != "*" && !covers_any(Duration::MAX) && !covers_any(Duration::ZERO) && !may_be_unlisted() {
            return Err(Error::not_found(format!(
                "No table lies in {place}. Name a source, source.namespace or source.namespace.table, or * for all."
            )));
        }
        self.state.save_pause(&place, Some(&pause), entry)?;
        let is_there = |job: &Job| {
            let known = job.table_id.as_ref().and_then(|id| self.sources.find(id));
            place == "*" || known.is_some_and(|known| self.policy_gate.covers(&pause, &known))
        };
        // Nobody asked for the jobs of a policy, nor for a resumed clean-up.
        self.stop_jobs(actor, "its table is paused", |job| job.actor.via == Via::System && is_there(job))
    }

    pub(super) fn stop_jobs(&self, actor: &Actor, why: &str, is_meant: impl Fn(&Job) -> bool) -> Result<()> {
        let jobs = self.state.queued_jobs()?.into_iter().chain(self.state.running_jobs()?).map(|stored| stored.job);
        jobs.filter(is_meant)
            .try_for_each(|job| self.jobs.stop(actor, &job.id, &format!("Asked the job to stop, since {why}.")))
    }

    pub fn resume(&self, actor: &Actor, place: &str, reason: &str) -> Result<()> {
        let (place, entry) = self.pausing(actor, place, reason, "Resumed")?;
        match self.state.save_pause(&place, None, entry)? {
            true => Ok(()),
            false => {
                Err(Error::not_found(format!("There is no pause on {place} itself. A pause ends where it was set.")))
            }
        }
    }

    fn pausing(&self, actor: &Actor, place: &str, reason: &str, verb: &str) -> Result<(String, LedgerRecord)> {
        let place = place.trim().trim_end_matches(".*");
        if !actor.may_within(Permission::Operator, place) {
            return Err(
                Permission::Operator.lacking(&format!("for {}", if place == "*" { "all tables" } else { place }))
            );
        }
        self.mode.ensure_writable()?;
        let reason = if reason.trim().is_empty() { String::new() } else { checked_reason(reason)? };
        let entry = self.ledger.noting(actor, ActionKind::Pause, None, format!("{verb} the policies on {place}."));
        Ok((place.to_owned(), LedgerRecord { reason, ..entry }))
    }
}
