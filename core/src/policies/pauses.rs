//! What keeps policies off a table: a pause, or a destructive commit that nobody has looked at.

use std::time::Duration;

use lakeward_model::{
    ActionKind, Actor, CompactRequest, Error, Finding, FindingKind, Job, LedgerRecord, Pause, Permission, Request,
    Result, Severity, TableId, Upkeep, Via,
};

use super::{Rules, acting_as};
use crate::{Lakeward, TableReader, access::somewhere, actions::checked_reason, sources::KnownTable};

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
        Ok(Upkeep { policies: policies.into_iter().map(|stored| stored.name).collect(), pause: self.pause_on(&known)? })
    }

    /// Also stops the jobs that policies have started there. It needs no reason, since it has to be quick.
    pub fn pause(&self, actor: &Actor, place: &str, reason: &str) -> Result<()> {
        let (place, entry) = self.pausing(actor, place, reason, "Paused")?;
        let pause =
            Pause { place: place.clone(), by: actor.name.clone(), at_ms: entry.at_ms, reason: entry.reason.clone() };
        let covers_any = |max_age| self.0.sources.listing(max_age).tables.iter().any(|known| pause.covers(&known.name));
        if place != "*" && !covers_any(Duration::MAX) && !covers_any(Duration::ZERO) {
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

    /// Under any name that a source gives the table.
    fn covers(&self, pause: &Pause, known: &KnownTable) -> bool {
        pause.covers(&known.name) || self.0.sources.names_of(known, Duration::MAX).iter().any(|name| pause.covers(name))
    }

    /// Asked by a policy's job once it has its plan and its table's lease, since it may have waited long.
    pub(crate) fn ensure_policy_may_act(&self, name: &str, known: &KnownTable, request: &Request) -> Result<()> {
        let rules = self.still_running(name)?;
        let whole = match request {
            Request::Compact(part) => Request::Compact(CompactRequest { partitions: Vec::new(), ..part.clone() }),
            other => other.clone(),
        };
        if rules.steps.iter().all(|(step, _)| *step != whole) {
            return Err(Error::refused("The policy was changed while its job waited."));
        }
        self.ensure_unpaused(&acting_as(name), &rules, known).map(drop)
    }

    /// The policy's rules, if it is on and within its window.
    pub(super) fn still_running(&self, name: &str) -> Result<Rules> {
        let stored = self.known_policy(name)?;
        let rules = Rules::of(&stored.policy)?;
        match () {
            () if !stored.policy.enabled => Err(Error::refused("The policy has been switched off.")),
            () if !rules.is_within_window(self.now_ms()) => Err(Error::refused("The policy's window has closed.")),
            () => Ok(rules),
        }
    }

    /// Returns the table, loaded afresh.
    pub(super) fn ensure_unpaused(&self, actor: &Actor, rules: &Rules, known: &KnownTable) -> Result<TableReader> {
        if let Some(Pause { place, by, .. }) = self.pause_on(known)? {
            return Err(Error::refused(format!(
                "{by} has paused {}.",
                if place == "*" { "all tables" } else { &place }
            )));
        }
        if !rules.covers(&known.name) || rules.excepts(|| self.0.sources.names_of(known, Duration::MAX)) {
            return Err(Error::refused("The policy leaves this table out."));
        }
        self.undamaged(actor, known)
    }

    /// Likewise, unless somebody may yet want to go back in its history.
    pub(super) fn undamaged(&self, actor: &Actor, known: &KnownTable) -> Result<TableReader> {
        let loaded = known.handle.load()?;
        let (stamp, table) = (loaded.stamp(""), TableReader::of(self, actor, known, loaded, None)?);
        // A page does without these if the ledger cannot be read.
        self.alterations(&stamp)?;
        match table.summary().findings.iter().find(|finding| is_destructive(finding)) {
            Some(finding) => {
                Err(Error::refused(format!("Left alone until somebody deals with this: {}.", finding.title)))
            }
            None => Ok(table),
        }
    }
}

/// Somebody may want to go back to before it. A new writer alone is not.
fn is_destructive(finding: &Finding) -> bool {
    match finding.kind {
        FindingKind::SuspiciousCommit => finding.severity > Severity::Info,
        kind => matches!(kind, FindingKind::AlteredMetadata | FindingKind::Unreadable),
    }
}
