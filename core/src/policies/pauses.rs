//! Pauses, which keep policies off some tables for a while.

use std::time::Duration;

use lakeward_model::{ActionKind, Actor, Error, Job, LedgerRecord, Pause, Permission, Result, TableId, Upkeep, Via};

use super::Rules;
use crate::{Lakeward, access::somewhere, actions::checked_reason, sources::KnownTable};

impl Lakeward {
    /// Those that concern a table which the actor may see.
    pub fn pauses(&self, actor: &Actor) -> Result<Vec<Pause>> {
        somewhere(actor, Permission::Viewer)?;
        let (mut pauses, listing) = (self.0.state.pauses()?, self.0.sources.listing(Duration::MAX));
        let visible = || listing.tables.iter().filter(|known| actor.may(Permission::Viewer, &known.name));
        pauses.retain(|pause| {
            actor.may_everywhere(Permission::Viewer) || visible().any(|known| pause.covers(&known.name))
        });
        Ok(pauses)
    }

    pub fn upkeep(&self, actor: &Actor, id: &TableId) -> Result<Upkeep> {
        let known = self.find(actor, id, Permission::Viewer)?;
        let mut policies = self.known_policies()?;
        policies.retain(|stored| {
            stored.policy.enabled && Rules::of(&stored.policy).is_ok_and(|rules| rules.covers(&known.name))
        });
        let mut pauses = self.0.state.pauses()?;
        pauses.retain(|pause| self.covers(pause, &known));
        let policies = policies.into_iter().map(|stored| stored.name).collect();
        Ok(Upkeep { policies, pause: pauses.first().cloned(), pauses })
    }

    /// Also stops the jobs that policies have started there. It needs no reason, since it has to be quick.
    pub fn pause(&self, actor: &Actor, place: &str, reason: &str) -> Result<()> {
        let (place, entry) = self.pausing(actor, place, reason, "Paused")?;
        let pause =
            Pause { place: place.clone(), by: actor.name.clone(), at_ms: entry.at_ms, reason: entry.reason.clone() };
        let covers_any = |max_age| self.0.sources.listing(max_age).tables.iter().any(|known| pause.covers(&known.name));
        // A source that is down has no tables to show, and is a likely thing to pause.
        let may_be_unlisted = || {
            let is_its_source = |source: &str| place == source || place.starts_with(&format!("{source}."));
            !self.0.sources.problems_of(is_its_source).is_empty()
        };
        if place != "*" && !covers_any(Duration::MAX) && !covers_any(Duration::ZERO) && !may_be_unlisted() {
            return Err(Error::not_found(format!(
                "No table lies in {place}. Name a source, source.namespace or source.namespace.table, or * for all."
            )));
        }
        self.0.state.save_pause(&place, Some(&pause), entry)?;
        let is_there = |job: &Job| {
            let known = job.table_id.as_ref().and_then(|id| self.0.sources.find(id));
            place == "*" || known.is_some_and(|known| self.covers(&pause, &known))
        };
        // Nobody asked for the jobs of a policy, nor for a resumed clean-up.
        self.stop_jobs(actor, "its table is paused", |job| job.actor.via == Via::System && is_there(job))
    }

    pub(super) fn stop_jobs(&self, actor: &Actor, why: &str, is_meant: impl Fn(&Job) -> bool) -> Result<()> {
        let jobs = self.0.state.queued_jobs()?.into_iter().chain(self.0.state.running_jobs()?).map(|stored| stored.job);
        jobs.filter(is_meant)
            .try_for_each(|job| self.stop(actor, &job.id, &format!("Asked the job to stop, since {why}.")))
    }

    pub fn resume(&self, actor: &Actor, place: &str, reason: &str) -> Result<()> {
        let (place, entry) = self.pausing(actor, place, reason, "Resumed")?;
        match self.0.state.save_pause(&place, None, entry)? {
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
        self.ensure_writable()?;
        let reason = if reason.trim().is_empty() { String::new() } else { checked_reason(reason)? };
        let entry = self.noting(actor, ActionKind::Pause, None, format!("{verb} the policies on {place}."));
        Ok((place.to_owned(), LedgerRecord { reason, ..entry }))
    }

    pub(crate) fn pause_on(&self, known: &KnownTable) -> Result<Option<Pause>> {
        Ok(self.0.state.pauses()?.into_iter().find(|pause| self.covers(pause, known)))
    }

    pub(super) fn is_all_paused(&self, rules: &Rules) -> Result<bool> {
        let pauses = self.0.state.pauses()?;
        if pauses.is_empty() || pauses.iter().any(|pause| pause.place == "*") {
            return Ok(!pauses.is_empty());
        }
        let listing = self.0.sources.listing(Duration::MAX);
        let mut tables = listing.tables.iter().filter(|known| rules.covers(&known.name)).peekable();
        Ok(tables.peek().is_some() && tables.all(|known| pauses.iter().any(|pause| self.covers(pause, known))))
    }

    /// Under any name that a source gives the table.
    fn covers(&self, pause: &Pause, known: &KnownTable) -> bool {
        pause.covers(&known.name) || self.0.sources.names_of(known, Duration::MAX).iter().any(|name| pause.covers(name))
    }
}
