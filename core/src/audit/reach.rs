//! Which entries, jobs and approvals belong to some names: those that an auditor's roles cover, or one table's.
//!
//! A name has all that was recorded under it, and the earlier record of each table that has had it. It has nothing
//! of what a table did after leaving it, and nothing of another table that lay in the same folder.

use std::{
    cell::{OnceCell, RefCell},
    collections::{HashMap, HashSet},
    ops::ControlFlow,
    rc::Rc,
    sync::Arc,
};

use lakeward_catalog::{KnownTable, Listing, split_name};
use lakeward_model::{Actor, LedgerEntry, LedgerEvent, LedgerQuery, Permission, Result, TableName, TableStamp};

use super::{names::is_same_table, subject::Subject};
use crate::{
    Ledger,
    access::somewhere,
    directory::lies_at,
    state::{self, EntryFilter, Naming, Route, State, Visit},
};

pub(crate) struct Reach<'a> {
    ledger: &'a Ledger,
    wanted: Wanted<'a>,
    listing: OnceCell<Arc<Listing>>,
    /// By location, each read when it is first asked for.
    places: RefCell<HashMap<String, Rc<Place>>>,
}

enum Wanted<'a> {
    AuditedBy(&'a Actor),
    One(&'a Subject),
}

/// What is known of the tables in one folder.
struct Place {
    namings: Vec<Named>,
    /// The wanted tables that lie there now, each with its uuid once that is read.
    listed: Vec<(KnownTable, OnceCell<Option<String>>)>,
}

/// A naming, with what this process calls it.
pub(super) struct Named {
    pub(super) naming: Naming,
    pub(super) name: TableName,
    /// The address of its source, if this process has that.
    pub(super) source: Option<String>,
}

impl Ledger {
    pub(crate) fn reach<'a>(&'a self, actor: &'a Actor) -> Result<Reach<'a>> {
        somewhere(actor, Permission::Auditor)?;
        Ok(Reach::new(self, Wanted::AuditedBy(actor)))
    }

    /// Whether the actor may read a job or an approval of that time.
    pub(crate) fn may_audit(&self, actor: &Actor, table: &TableStamp, at_ms: i64) -> bool {
        self.reach(actor).and_then(|reach| reach.covers(table, at_ms)).unwrap_or(false)
    }

    /// Of one table's name, or else of all that the actor may audit.
    pub(super) fn reach_within<'a>(&'a self, actor: &'a Actor, subject: Option<&'a Subject>) -> Result<Reach<'a>> {
        match subject {
            Some(subject) => Ok(Reach::new(self, Wanted::One(subject))),
            None => self.reach(actor),
        }
    }

    /// A table that a catalog names is not also named by the folder that somebody opened it by.
    pub(super) fn name_all(&self, namings: Vec<Naming>) -> Vec<Named> {
        let key = |naming: &Naming| (naming.table.location.clone(), naming.table.uuid.clone());
        let in_catalogs: HashSet<_> =
            namings.iter().filter(|naming| naming.address.catalog.is_some()).map(key).collect();
        let mut named = Vec::new();
        for naming in namings {
            if naming.address.catalog.is_some() || naming.table.source.is_some() || !in_catalogs.contains(&key(&naming))
            {
                let (name, source) =
                    self.sources.recorded_name(&naming.table, &naming.address, naming.own_name.as_deref());
                named.push(Named { naming, name, source });
            }
        }
        named
    }
}

impl<'a> Reach<'a> {
    fn new(ledger: &'a Ledger, wanted: Wanted<'a>) -> Self {
        Self { ledger, wanted, listing: OnceCell::new(), places: RefCell::default() }
    }

    /// Nothing that is selected needs to be asked about.
    pub(crate) fn is_unlimited(&self) -> bool {
        match self.wanted {
            Wanted::AuditedBy(actor) => actor.may_everywhere(Permission::Auditor),
            Wanted::One(subject) => subject.is_whole_folder,
        }
    }

    /// Of something that a person did at that time.
    pub(crate) fn covers(&self, table: &TableStamp, at_ms: i64) -> Result<bool> {
        self.covers_entry(table, at_ms, false)
    }

    pub(super) fn covers_entry(&self, table: &TableStamp, at_ms: i64, is_observed: bool) -> Result<bool> {
        if self.is_unlimited() || name_in(table).is_some_and(|name| self.wants(&name, None)) {
            return Ok(true);
        }
        if table.location.is_empty() {
            return Ok(false);
        }
        let place = self.place(&table.location)?;
        if place.namings.iter().any(|named| self.wants_named(named) && named.has(table, at_ms, is_observed)) {
            return Ok(true);
        }
        // What was done by a folder's path, without reading the table, belongs to whichever table lay there then.
        let could_be_former =
            place.namings.iter().any(|named| named.naming.until_ms.is_some_and(|until| at_ms < until));
        Ok(place.listed.iter().any(|(known, uuid)| {
            let uuid = || uuid.get_or_init(|| known.handle.view().ok()?.stamp("").uuid);
            let is_it = match table.uuid {
                Some(_) => *uuid() == table.uuid,
                None => table.source.is_none() && !could_be_former,
            };
            is_it || table.name == known.name.qualified()
        }))
    }

    /// For [`Self::walk`].
    pub(super) fn filter(&self, query: &LedgerQuery) -> Result<EntryFilter<'_>> {
        let mut filter = EntryFilter::new(query);
        filter.found_by_name = self.found_by_name(query.search.as_deref())?;
        if let Wanted::One(subject) = self.wanted {
            filter.locations = Some(&subject.locations);
        }
        if !self.is_unlimited() {
            filter.tables = Some(Box::new(self.tables()?));
        }
        Ok(filter)
    }

    /// How much of each table's record is within a limited reach.
    pub(crate) fn tables(&self) -> Result<impl Fn(&TableStamp) -> state::Wanted> {
        let folders = self.folders()?;
        Ok(move |table: &TableStamp| match name_in(table) {
            Some(name) if self.wants(&name, None) => state::Wanted::All,
            _ if folders.contains(&table.location) => state::Wanted::Some,
            _ => state::Wanted::None,
        })
    }

    /// As [`State::walk`], over the entries within reach. `state` is the ledger, or a copy that has its sealed
    /// entries too.
    pub(super) fn walk(
        &self,
        state: &State,
        filter: &EntryFilter<'_>,
        route: &Route<'_>,
        visit: &mut Visit<'_>,
    ) -> Result<Option<u64>> {
        state.walk(filter, route, &mut |stored| {
            let record = &stored.entry.record;
            if self.covers_entry(&record.table, record.at_ms, record.event == LedgerEvent::Observed)? {
                visit(stored)
            } else {
                Ok(ControlFlow::Continue(()))
            }
        })
    }

    /// Outside these, an entry is within reach only by the name that it gives.
    fn folders(&self) -> Result<HashSet<String>> {
        let actor = match self.wanted {
            Wanted::One(subject) => return Ok(subject.locations.iter().cloned().collect()),
            Wanted::AuditedBy(actor) => actor,
        };
        let named = self.ledger.name_all(self.ledger.state.namings()?).into_iter();
        let named = named.filter(|named| self.wants_named(named)).map(|named| named.naming.table.location);
        let listed = self.listing().tables.iter().filter(|known| actor.may(Permission::Auditor, &known.name));
        Ok(named.chain(listed.filter_map(|known| Some(known.folder.as_ref()?.to_string()))).collect())
    }

    fn listing(&self) -> &Listing {
        self.listing.get_or_init(|| self.ledger.sources.listing_at_hand())
    }

    /// With the name that this process has for its table, and the id under which the reader finds that table's record.
    pub(super) fn labelled(&self, entry: LedgerEntry) -> Result<LedgerEntry> {
        let (table, at_ms) = (&entry.record.table, entry.record.at_ms);
        if table.location.is_empty() {
            return Ok(LedgerEntry { table_name: table.full_name(), ..entry });
        }
        let place = self.place(&table.location)?;
        let wanted = || place.namings.iter().filter(|named| self.wants_named(named));
        let is_by_folder = table.source.is_none() && !table.name.contains('.');
        let then = wanted()
            .filter(|named| named.source.is_some() && named.naming.until_ms.is_none_or(|until| at_ms <= until))
            .find(|named| named.is_called(table) || (is_by_folder && is_same_table(&named.naming.table, table)));
        let listed = place.listed.iter().map(|(known, _)| known).find(|known| known.name.qualified() == table.name);
        let table_name = match (then, listed) {
            (Some(named), _) => named.name.full(),
            (None, Some(known)) if table.source.is_none() => known.name.full(),
            _ => table.full_name(),
        };
        let table_id = match self.wanted {
            Wanted::One(subject) => Some(subject.name.id.clone()),
            Wanted::AuditedBy(_) => match then.or_else(|| wanted().rfind(|named| named.has(table, at_ms, true))) {
                Some(named) => {
                    let same = place.listed.iter().find(|(known, _)| known.address == named.naming.address);
                    Some(same.map_or(&named.name, |(known, _)| &known.name).id.clone())
                }
                None => match (listed, place.listed.as_slice()) {
                    (Some(known), _) | (None, [(known, _)]) => Some(known.name.id.clone()),
                    (None, _) => name_in(table).map(|name| name.id),
                },
            },
        };
        Ok(LedgerEntry { table_id, table_name, ..entry })
    }

    /// The location and recorded name of each table that this process calls like that, though its entries may not.
    fn found_by_name(&self, search: Option<&str>) -> Result<HashSet<(String, String)>> {
        let mut found = HashSet::new();
        let Some(search) = search.map(|search| search.trim().to_lowercase()) else { return Ok(found) };
        for Named { naming, name, .. } in self.ledger.name_all(self.ledger.state.namings()?) {
            if name.full().to_lowercase().contains(&search) {
                let by_folder = lakeward_model::text::file_name(&naming.table.location).to_owned();
                found.extend([name.qualified(), by_folder].map(|called| (naming.table.location.clone(), called)));
            }
        }
        Ok(found)
    }

    fn wants(&self, name: &TableName, source: Option<&str>) -> bool {
        match self.wanted {
            Wanted::AuditedBy(actor) => actor.may(Permission::Auditor, name),
            Wanted::One(subject) => subject.is_called(name, source),
        }
    }

    fn wants_named(&self, named: &Named) -> bool {
        self.wants(&named.name, named.source.as_deref())
    }

    fn place(&self, location: &str) -> Result<Rc<Place>> {
        if let Some(place) = self.places.borrow().get(location) {
            return Ok(place.clone());
        }
        let is_there = |known: &&KnownTable| lies_at(known, location);
        let listed: Vec<_> = match self.wanted {
            Wanted::AuditedBy(actor) => {
                let is_audited = |known: &&KnownTable| actor.may(Permission::Auditor, &known.name);
                self.listing().tables.iter().filter(is_there).filter(is_audited).collect()
            }
            Wanted::One(subject) => subject.live.iter().filter(is_there).collect(),
        };
        let place = Rc::new(Place {
            listed: listed.into_iter().map(|known| (known.clone(), OnceCell::new())).collect(),
            namings: self.ledger.name_all(self.ledger.state.namings_at(location)?),
        });
        self.places.borrow_mut().insert(location.to_owned(), place.clone());
        Ok(place)
    }
}

impl Named {
    fn is_called(&self, table: &TableStamp) -> bool {
        table.name == self.naming.table.name || table.name == self.name.qualified()
    }

    /// Of something that was recorded for its folder.
    fn has(&self, table: &TableStamp, at_ms: i64, is_observed: bool) -> bool {
        let Naming { since_ms, until_ms, .. } = self.naming;
        let until_ms = until_ms.unwrap_or(i64::MAX);
        if self.is_called(table) && at_ms <= until_ms {
            return true;
        }
        // A job under another name may have come before the look that noticed the rename. An observation never does.
        if is_same_table(&self.naming.table, table) {
            return at_ms < since_ms || (at_ms < until_ms && (is_observed || table.source.is_none()));
        }
        table.uuid.is_none() && table.source.is_none() && (since_ms..until_ms).contains(&at_ms)
    }
}

/// The name that a stamp itself gives, if it has a source.
pub(super) fn name_in(table: &TableStamp) -> Option<TableName> {
    Some(split_name(table.source.as_ref()?, &table.name, None))
}
