//! Writes to the ledger what has happened to tables, whoever did it.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
};

use lakeward_catalog::{KnownTable, Listing, Sources};
use lakeward_model::{
    ActionKind, Actor, Change, Error, LedgerEvent, LedgerRecord, Observation, Permission, Result, SyncReport, TableId,
    TableStamp,
};
use lakeward_storage::{Clock, lock};

use super::{names::Standing, subject::Subject};
use crate::{
    Directory, Ledger,
    access::everywhere,
    fleet::Rounds,
    state::{Naming, State},
};

/// Two processes that look at a busy table can each keep getting in before the other.
const MOST_ATTEMPTS: usize = 10;

/// What came of looking at some tables.
#[derive(Default)]
pub(super) struct Round {
    pub(super) report: SyncReport,
    /// Tables of the ledger that no source of this process has, and that were therefore not looked at.
    pub(super) out_of_sight: Vec<TableStamp>,
}

/// What a look recorded, and of which table.
struct Look {
    table: Option<TableStamp>,
    recorded: Vec<Observation>,
}

/// Records what other writers have done to the tables.
pub struct Watcher {
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) sources: Arc<Sources>,
    pub(crate) state: Arc<State>,
    /// The looks at all tables that this process has made.
    pub(crate) rounds: Mutex<Rounds>,
    pub(crate) directory: Arc<Directory>,
    pub(crate) ledger: Arc<Ledger>,
}

impl Watcher {
    /// Of one table, or else of every table of the sources. `rehash` reads recorded metadata files
    /// again, to find an alteration that kept their size and time.
    pub fn sync(&self, actor: &Actor, table: Option<&TableId>, rehash: bool) -> Result<SyncReport> {
        let round = match table {
            Some(id) => self.sync_one(actor, &self.ledger.subject(actor, id)?, rehash)?,
            None => return Ok(self.sync_all(actor, rehash)?.report),
        };
        let mut report = round.report;
        report.problems.extend(round.out_of_sight.iter().map(|table| {
            format!("{}: it is in none of the sources. Name its source or its catalog.", table.full_name())
        }));
        Ok(report)
    }

    pub(super) fn sync_all(&self, actor: &Actor, rehash: bool) -> Result<Round> {
        everywhere(actor, Permission::Auditor)?;
        let began_ms = self.clock.now_ms();
        lock(&self.rounds).begin(began_ms);
        let sources = self.sources.with_each(|listing| {
            let look = |known: &KnownTable| (known.clone(), self.record_news(actor, known, rehash, Some(listing)));
            (listing.problem_messages(), self.sources.on_each(&Vec::from_iter(&listing.tables), look))
        });
        let mut round = Round::default();
        let mut looks = Vec::new();
        for (problems, own) in sources {
            round.report.problems.extend(problems);
            looks.extend(own);
        }
        // Every table that has a new name has been found under it by now.
        let end = |naming: &Naming, change| self.record_end(actor, naming, change, None).map(Vec::from_iter);
        self.conclude_round(&mut round, looks, self.state.open_namings()?, end)?;
        lock(&self.rounds).end(began_ms, round.report.problems.len());
        if let Err(error) = self.state.pack_old_entries() {
            round.report.warnings.push(format!("Old entries were not compressed. {error}"));
        }
        Ok(round)
    }

    pub(super) fn sync_one(&self, actor: &Actor, subject: &Subject, rehash: bool) -> Result<Round> {
        let looks =
            subject.live.iter().map(|known| (known.clone(), self.record_news(actor, known, rehash, None))).collect();
        let mut open = self.state.open_namings()?;
        open.retain(|naming| subject.namings.iter().any(|own| own.address == naming.address));
        let mut round = Round::default();
        self.conclude_round(&mut round, looks, open, |naming, change| self.follow_table(actor, naming, change, None))?;
        Ok(round)
    }

    /// Reports the looks, and has `end` record each of the `open` namings that has lost its table.
    fn conclude_round(
        &self,
        round: &mut Round,
        looks: Vec<(KnownTable, Result<Look>)>,
        open: Vec<Naming>,
        end: impl Fn(&Naming, Change) -> Result<Vec<Observation>>,
    ) -> Result<()> {
        let (mut confirmed, mut accounted_for, mut failures) = (HashSet::new(), HashSet::new(), Vec::new());
        for (known, look) in looks {
            match look {
                Ok(Look { table, recorded }) => {
                    let name = table.as_ref().map_or_else(|| known.name.qualified(), TableStamp::full_name);
                    round.report.add(&name, &recorded);
                    if let Some(TableStamp { location, uuid, .. }) = table {
                        accounted_for.insert((location.clone(), uuid.clone()));
                        confirmed.insert((known.address.catalog, known.address.table, location, uuid));
                    }
                }
                Err(error) => failures.push((known, error)),
            }
        }
        let mut unknown = Vec::new();
        for naming in open {
            let (Naming { address, .. }, TableStamp { location, uuid, .. }) = (naming.clone(), naming.table.clone());
            if confirmed.contains(&(address.catalog, address.table, location.clone(), uuid.clone())) {
                continue;
            }
            let has_failed = failures.iter().any(|(known, _)| known.address == naming.address);
            let stamp = self.directory.stamp_of(&naming);
            match self.standing_of(&naming) {
                Ok(Standing::Unknown | Standing::Holds) if !has_failed => {
                    unknown.push(stamp);
                    continue;
                }
                Ok(Standing::Lost(change)) => {
                    // A listing may be older than the drop.
                    if matches!(change, Change::Dropped {}) {
                        failures.retain(|(known, _)| known.address != naming.address);
                    }
                    let recorded = end(&naming, change)?;
                    if !recorded.is_empty() {
                        round.report.add(&stamp.full_name(), &recorded);
                    }
                }
                Err(error) if !has_failed => round.report.problems.push(format!("{}: {error}", stamp.full_name())),
                _ => {}
            }
            accounted_for.insert((location, uuid));
        }
        for (known, error) in failures {
            round.report.problems.push(format!("{}: {error}", known.provisional_stamp(String::new()).full_name()));
        }
        unknown.retain(|table| accounted_for.insert((table.location.clone(), table.uuid.clone())));
        round.out_of_sight = unknown;
        Ok(())
    }

    /// Returns what it recorded.
    pub(crate) fn look_at(&self, actor: &Actor, known: &KnownTable, rehash: bool) -> Result<Vec<Observation>> {
        Ok(self.record_news(actor, known, rehash, None)?.recorded)
    }

    /// `listing` is a new one of the table's source, if there is one at hand.
    fn record_news(&self, actor: &Actor, known: &KnownTable, rehash: bool, listing: Option<&Listing>) -> Result<Look> {
        if known.handle.is_pinned() {
            return Ok(Look { table: None, recorded: Vec::new() });
        }
        let location = known.location()?;
        let (mut recorded, mut attempts) = (Vec::new(), 0);
        while attempts < MOST_ATTEMPTS {
            // In this order, the table is never older than its cursor.
            let cursors = self.state.cursors_at(location.as_str())?;
            let table = known.handle.view()?;
            let stamp = TableStamp { location: location.to_string(), ..known.stamp(&*table) };
            // First, so that nothing is recorded for the former name that happened under the new one.
            recorded.extend(self.note_name(actor, known, (&*table, &stamp), listing)?);
            let cursor = cursors.iter().find(|(uuid, _)| *uuid == stamp.uuid).map(|(_, cursor)| cursor.as_str());
            let observed = table.observe(cursor, rehash)?;
            if cursor == Some(&observed.cursor) {
                return Ok(Look { table: Some(stamp), recorded });
            }
            let found: Vec<_> = observed.changes.iter().map(|(observation, _)| observation.clone()).collect();
            let entry = |(observation, files)| (self.observed(actor, &stamp, observation), files);
            let entries = observed.changes.into_iter().map(entry);
            if self.state.save_look(&stamp, cursor, &observed.cursor, entries.collect())? {
                recorded.extend(found);
                if !observed.is_partial {
                    return Ok(Look { table: Some(stamp), recorded });
                }
            } else if !observed.is_partial {
                // Losing a part of a long backlog only means that the other has recorded it.
                attempts += 1;
            }
        }
        Err(Error::failed("Another process kept recording this table's history at the same time. Try again."))
    }

    /// A change whose own time is not known.
    pub(super) fn noticed(&self, change: Change) -> Observation {
        Observation { at_ms: self.clock.now_ms(), metadata_file: String::new(), sha256: None, change }
    }

    pub(super) fn observed(&self, actor: &Actor, table: &TableStamp, observation: Observation) -> LedgerRecord {
        let entry = self.ledger.noting(actor, ActionKind::Observe, Some(table.clone()), observation.to_string());
        LedgerRecord { event: LedgerEvent::Observed, observation: Some(observation), ..entry }
    }
}
