//! Follows tables from name to name, and records when one is renamed, moved, dropped or replaced.

use std::ops::ControlFlow;

use lakeward_catalog::{KnownTable, Listing};
use lakeward_model::{Actor, Change, ErrorKind, Format, LedgerRecord, Observation, Result, TableStamp};
use lakeward_table::Table;

use crate::{
    Watcher,
    directory::lies_at,
    state::{Ending, EntryFilter, Naming, Route},
};

/// Where the address of a naming leads now.
pub(super) enum Standing {
    /// No source of this process can say.
    Unknown,
    Holds,
    /// With what is to be recorded, unless the table turns up elsewhere.
    Lost(Change),
}

impl Watcher {
    /// Notes that an address leads to a table, and ends what that contradicts. Returns what it recorded.
    /// `listing` is a new one of the table's source, if there is one at hand.
    pub(super) fn note_name(
        &self,
        actor: &Actor,
        known: &KnownTable,
        (table, stamp): (&dyn Table, &TableStamp),
        listing: Option<&Listing>,
    ) -> Result<Vec<Observation>> {
        let mut open = self.state.open_namings_like(stamp, &known.address)?;
        let lacked_uuid = |naming: &Naming| naming.table.location == stamp.location && naming.table.uuid.is_none();
        if stamp.uuid.is_some() && open.iter().any(lacked_uuid) {
            self.state.adopt_uuid(stamp)?;
            open = self.state.open_namings_like(stamp, &known.address)?;
        }
        let mut recorded = Vec::new();
        for displaced in open.iter().filter(|naming| naming.address == known.address) {
            if displaced.table.uuid != stamp.uuid {
                let change = Change::Replaced { by_uuid: stamp.uuid.clone() };
                recorded.extend(self.follow_table(actor, displaced, change, listing)?);
            }
        }
        recorded.extend(self.note_arrival(actor, known, (table, stamp), &open)?);
        Ok(recorded)
    }

    /// A table counts as gone only if its own catalog, or the folder above it, is there and lacks it.
    pub(super) fn standing_of(&self, naming: &Naming) -> Result<Standing> {
        if !self.sources.covers(&naming.address) {
            return Ok(Standing::Unknown);
        }
        match self.sources.open(&naming.address).and_then(|known| seen(&known)) {
            Ok((_, now)) if is_same_table(&now, &naming.table) => Ok(Standing::Holds),
            Ok((_, now)) => Ok(Standing::Lost(Change::Replaced { by_uuid: now.uuid })),
            Err(error) if error.kind == ErrorKind::NotFound => Ok(Standing::Lost(Change::Dropped {})),
            Err(error) => Err(error),
        }
    }

    /// Looks in its source for the table that has lost an address. Records its new name, or else `change`.
    pub(super) fn follow_table(
        &self,
        actor: &Actor,
        lost: &Naming,
        change: Change,
        listing: Option<&Listing>,
    ) -> Result<Vec<Observation>> {
        let relisted = if listing.is_none() { self.sources.relist_for(&lost.address) } else { None };
        let open = self.state.open_namings()?;
        let named: std::collections::HashSet<_> = open.iter().map(|naming| &naming.address.table).collect();
        let could_be_it = |other: &&KnownTable| {
            other.address != lost.address
                && (lies_at(other, &lost.table.location) || !named.contains(&other.address.table))
        };
        let mut recorded = Vec::new();
        for other in listing.or(relisted.as_deref()).iter().flat_map(|listing| &listing.tables).filter(could_be_it) {
            let Ok((table, stamp)) = seen(other) else { continue };
            if stamp.uuid == lost.table.uuid {
                let open = self.state.open_namings_like(&stamp, &other.address)?;
                recorded.extend(self.note_arrival(actor, other, (&*table, &stamp), &open)?);
            }
        }
        // After a rename this finds nothing left to end.
        recorded.extend(self.record_end(actor, lost, change, None)?);
        Ok(recorded)
    }

    /// A table that is new under an address was renamed, if an earlier address has lost it.
    fn note_arrival(
        &self,
        actor: &Actor,
        known: &KnownTable,
        (table, stamp): (&dyn Table, &TableStamp),
        open: &[Naming],
    ) -> Result<Vec<Observation>> {
        if open.iter().any(|naming| naming.address == known.address && is_same_table(&naming.table, stamp)) {
            return Ok(Vec::new());
        }
        let naming = || Naming {
            table: stamp.clone(),
            address: known.address.clone(),
            own_name: Some(known.name.name.clone()),
            since_ms: self.clock.now_ms(),
            until_ms: None,
        };
        let mut recorded = Vec::new();
        for earlier in open {
            // A table that leaves its catalog keeps its folder, which is no new name.
            let is_same_kind = earlier.address.catalog.is_some() == known.address.catalog.is_some();
            let is_it =
                is_same_table(&earlier.table, stamp) || self.has_moved(&earlier.table, known, (table, stamp))?;
            // A source that cannot be reached must not keep this table from being recorded.
            let is_lost =
                || earlier.address == known.address || matches!(self.standing_of(earlier), Ok(Standing::Lost(_)));
            if is_same_kind && is_it && is_lost() {
                let change = Change::Renamed { from: self.directory.stamp_of(earlier), to: stamp.clone() };
                recorded.extend(self.record_end(actor, earlier, change, Some(naming()))?);
            }
        }
        self.state.begin_naming(&naming())?;
        Ok(recorded)
    }

    /// Whether a table in another folder was this one, or a copy of it.
    fn has_moved(
        &self,
        earlier: &TableStamp,
        known: &KnownTable,
        (table, stamp): (&dyn Table, &TableStamp),
    ) -> Result<bool> {
        if earlier.uuid.is_none() || earlier.uuid != stamp.uuid {
            return Ok(false);
        }
        if known.handle.format() != Format::Hudi {
            return Ok(true);
        }
        // Hudi's tables have no uuid but their name.
        let filter = EntryFilter::observed_in(std::slice::from_ref(&earlier.location), Some("commit"));
        let (present, mut is_shared) = (table.snapshot_ids(), false);
        self.state.walk(&filter, &Route::NEWEST_FIRST, &mut |stored| {
            let commit = stored.entry.record.observation.as_ref().and_then(|seen| seen.change.commit());
            is_shared = commit.is_some_and(|commit| present.contains(&commit.id));
            Ok(if is_shared { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(is_shared)
    }

    /// Returns what it recorded, which is nothing if another look has come first.
    pub(super) fn record_end(
        &self,
        actor: &Actor,
        naming: &Naming,
        change: Change,
        successor: Option<Naming>,
    ) -> Result<Option<Observation>> {
        let mut others = self.state.namings_at(&naming.table.location)?;
        others.retain(|other| {
            other.until_ms.is_none() && other.address != naming.address && is_same_table(&other.table, &naming.table)
        });
        // A folder that two tables share opens as either, and only their catalog can tell that one is gone.
        let is_news = naming.address.catalog.is_some()
            || !matches!(change, Change::Replaced { .. })
            || others.iter().all(|other| other.address.catalog.is_none());
        let is_alias = |other: &Naming| match other.address.catalog {
            None => other.table.source.is_none(),
            Some(_) => other.table.name == naming.table.name && !self.sources.covers(&other.address),
        };
        others.retain(is_alias);

        let observation = self.noticed(change);
        let at_ms = observation.at_ms;
        let successor = successor.map(|successor| Naming { since_ms: at_ms, ..successor });
        // A table that has moved begins a record in its new place, which has to say where it came from.
        let elsewhere =
            successor.iter().map(|new| new.table.clone()).filter(|new| new.location != naming.table.location);
        let tables = std::iter::once(self.directory.stamp_of(naming)).chain(elsewhere).filter(|_| is_news);
        let entries =
            tables.map(|table| LedgerRecord { at_ms, ..self.observed(actor, &table, observation.clone()) }).collect();
        let ending = Ending { naming, at_ms, aliases: others, successor: successor.as_ref(), entries };
        if self.state.end_naming(ending)? && is_news { Ok(Some(observation)) } else { Ok(None) }
    }
}

/// The table as it is now, and how the ledger knows it.
pub(super) fn seen(known: &KnownTable) -> Result<(std::sync::Arc<dyn Table>, TableStamp)> {
    let table = known.handle.view()?;
    let stamp = TableStamp { location: known.location()?.to_string(), ..known.stamp(&*table) };
    Ok((table, stamp))
}

pub(super) fn is_same_table(one: &TableStamp, other: &TableStamp) -> bool {
    one.location == other.location && one.uuid == other.uuid
}
