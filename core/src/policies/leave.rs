//! Whether a policy may act on a table now: its window, pauses, and destructive commits that nobody has looked at.

use std::time::Duration;

use lakeward_model::{Actor, CompactRequest, Error, Finding, FindingKind, Request, Result, Severity};

use super::{Rules, acting_as, step::fitted};
use crate::{Lakeward, TableReader, sources::KnownTable};

impl Lakeward {
    /// Asked by a policy's job once it has its plan and its table's lease, since it may have waited long.
    pub(crate) fn ensure_policy_may_act(&self, name: &str, known: &KnownTable, request: &Request) -> Result<()> {
        let rules = self.still_running(name)?;
        let whole = match request {
            Request::Compact(part) => Request::Compact(CompactRequest { partitions: Vec::new(), ..part.clone() }),
            other => other.clone(),
        };
        let table = self.ensure_unpaused(&acting_as(name), &rules, known)?;
        if rules.steps.iter().all(|(step, _)| fitted(step, &table) != whole) {
            return Err(Error::refused("The policy was changed while its job waited."));
        }
        Ok(())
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
        if let Some(pause) = self.pause_on(known)? {
            return Err(Error::refused(format!("{} has paused {}.", pause.by, pause.scope())));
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
        FindingKind::Damaged => finding.severity == Severity::Critical,
        kind => matches!(kind, FindingKind::AlteredMetadata | FindingKind::Unreadable),
    }
}
