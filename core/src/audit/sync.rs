//! Writes to the ledger what has happened to tables, whoever did it.

use std::collections::HashSet;

use lakeward_model::{
    ActionKind, Actor, Change, Error, ErrorKind, LedgerEvent, LedgerRecord, Observation, Permission, Result,
    SyncReport, TableId, TableStamp,
};

use super::record;
use crate::{
    Lakeward,
    access::everywhere,
    lock,
    sources::{Address, KnownTable, is_foremost},
    state::Watched,
};

/// Two processes that look at a busy table can each keep getting in before the other.
const MOST_ATTEMPTS: usize = 10;

impl Lakeward {
    /// Of one table, or else of every table of the sources. `rehash` reads recorded metadata files
    /// again, to find an alteration that kept their size and time.
    pub fn sync(&self, actor: &Actor, table: Option<&TableId>, rehash: bool) -> Result<SyncReport> {
        let look = |known: &KnownTable| {
            let (name, mut report) = (known.name.qualified(), SyncReport::default());
            match self.look_at(actor, known, rehash) {
                Ok(found) => report.add(&name, &found),
                Err(error) => report.problems.push(format!("{name}: {error}")),
            }
            (known.folder.clone(), report)
        };
        let began_ms = self.now_ms();
        let looks = match table {
            Some(id) => vec![(Vec::new(), vec![look(&self.find(actor, id, Permission::Auditor)?)])],
            None => {
                everywhere(actor, Permission::Auditor)?;
                lock(&self.0.watching).begin(began_ms);
                self.0.sources.with_each(|listing| {
                    (listing.problems.clone(), self.0.sources.on_each(&Vec::from_iter(&listing.tables), look))
                })
            }
        };
        let (mut report, mut listed) = (SyncReport::default(), HashSet::new());
        for (problems, looks) in looks {
            report.problems.extend(problems);
            for (folder, own) in looks {
                listed.extend(folder.map(|folder| folder.to_string()));
                report.absorb(own);
            }
        }
        let unlisted = if table.is_none() { self.0.state.present()? } else { Vec::new() };
        for (stamp, address) in unlisted.into_iter().filter(|(stamp, _)| !listed.contains(&stamp.location)) {
            let found = self.record_if_gone(actor, stamp.clone(), address)?;
            if !found.is_empty() {
                report.add(&stamp.name, &found);
            }
        }
        if table.is_none() {
            lock(&self.0.watching).end(began_ms, report.problems.len());
        }
        Ok(report)
    }

    /// Returns what it recorded.
    pub(crate) fn look_at(&self, actor: &Actor, known: &KnownTable, rehash: bool) -> Result<Vec<Observation>> {
        if known.handle.is_pinned() {
            return Ok(Vec::new());
        }
        let location = known.location()?;
        let (mut recorded, mut attempts) = (Vec::new(), 0);
        while attempts < MOST_ATTEMPTS {
            // In this order, the table is never older than its cursor.
            let earlier = self.0.state.watched(location.as_str())?;
            let table = known.handle.view()?;
            let stamp = TableStamp { location: location.to_string(), ..table.stamp(&known.name.qualified()) };
            let cursor = earlier.as_ref().and_then(|earlier| earlier.cursor.as_deref());
            // Version 1 tables may get their uuid only later.
            let former = earlier
                .as_ref()
                .map(|earlier| &earlier.table)
                .filter(|former| cursor.is_some() && former.uuid.is_some() && former.uuid != stamp.uuid);
            // A folder has one history in the ledger: that of the format which it is listed in.
            if former.is_some() && !is_foremost(&*known.handle)? {
                return Ok(Vec::new());
            }
            let observed = table.observe(cursor.filter(|_| former.is_none()), rehash)?;
            if cursor == Some(&observed.cursor) {
                return Ok(recorded);
            }
            let replaced = former.map(|former| {
                (
                    self.observed(actor, former, self.noticed(Change::Replaced { by_uuid: stamp.uuid.clone() })),
                    Vec::new(),
                )
            });
            let changes = observed
                .changes
                .into_iter()
                .map(|(observation, files)| (self.observed(actor, &stamp, observation), files));
            let entries: Vec<_> = replaced.into_iter().chain(changes).collect();
            let found: Vec<_> = entries.iter().filter_map(|(record, _)| record.observation.clone()).collect();
            let now = Watched { table: stamp, address: known.address.clone(), cursor: Some(observed.cursor) };
            if self.0.state.save_look(cursor, &now, entries)? {
                recorded.extend(found);
                if !observed.is_partial {
                    return Ok(recorded);
                }
            } else if !observed.is_partial {
                // Losing a part of a long backlog only means that the other has recorded it.
                attempts += 1;
            }
        }
        Err(Error::failed("Another process kept recording this table's history at the same time. Try again."))
    }

    /// A table counts as gone only if its own catalog, or the folder above it, is there and lacks it.
    fn record_if_gone(&self, actor: &Actor, table: TableStamp, address: Address) -> Result<Vec<Observation>> {
        let is_gone = self.0.sources.covers(&address)
            && self
                .0
                .sources
                .open(&address)
                .and_then(|known| known.handle.view())
                .is_err_and(|error| error.kind == ErrorKind::NotFound);
        let Some(cursor) =
            self.0.state.watched(&table.location)?.and_then(|earlier| earlier.cursor).filter(|_| is_gone)
        else {
            return Ok(Vec::new());
        };
        let observation = self.noticed(Change::Dropped {});
        let entries = vec![(self.observed(actor, &table, observation.clone()), Vec::new())];
        let saved = self.0.state.save_look(Some(&cursor), &Watched { table, address, cursor: None }, entries)?;
        Ok(Vec::from_iter(saved.then_some(observation)))
    }

    /// A change whose own time is not known.
    fn noticed(&self, change: Change) -> Observation {
        Observation { at_ms: self.now_ms(), metadata_file: String::new(), sha256: None, change }
    }

    fn observed(&self, actor: &Actor, table: &TableStamp, observation: Observation) -> LedgerRecord {
        LedgerRecord {
            summary: observation.to_string(),
            observation: Some(observation),
            ..record(self.now_ms(), actor, ActionKind::Observe, LedgerEvent::Observed, table.clone())
        }
    }
}
