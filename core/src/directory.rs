//! Finds the table that an actor names. To somebody who may not see it, a table looks absent.

use std::{sync::Arc, time::Duration};

use lakeward_catalog::{Address, KnownTable, Listing, Sources, split_name};
use lakeward_model::{Actor, Error, Permission, Result, SourceReport, TableId, TableName, TableStamp};

use crate::{
    Mode,
    access::{everywhere, on_table, somewhere},
    state::{Naming, State},
};

/// The sidebar may lag this far behind the sources; the table list never does.
pub(crate) const SIDEBAR_AGE: Duration = Duration::from_secs(10);

/// Says which table a name, an id or a record means, to those who may see it.
pub struct Directory {
    pub(crate) mode: Mode,
    pub(crate) sources: Arc<Sources>,
    pub(crate) state: Arc<State>,
}

impl Directory {
    /// To somebody who may not see it, a table looks absent.
    pub(crate) fn find(&self, actor: &Actor, id: &TableId, permission: Permission) -> Result<KnownTable> {
        somewhere(actor, Permission::Viewer)?;
        let known = self.sources.find(id).filter(|known| actor.may(Permission::Viewer, &known.name));
        let Some(known) = known else {
            self.ensure_source_listed(actor, &id.0)?;
            return Err(Error::not_found(format!("There is no table {id}. It may have been dropped or renamed.")));
        };
        on_table(actor, permission, &known).map(|()| known)
    }

    /// For the values in a job, an approval or an entry.
    pub(crate) fn sees_rows_of(&self, actor: &Actor, table: &TableStamp) -> bool {
        match &table.source {
            Some(source) => actor.may(Permission::Rows, &split_name(source, &table.name, None)),
            None => self.may_at(actor, Permission::Rows, table),
        }
    }

    /// On a recorded table, under a name that it has now.
    pub(crate) fn may_at(&self, actor: &Actor, permission: Permission, table: &TableStamp) -> bool {
        if actor.may_everywhere(permission) {
            return true;
        }
        let is_there = |known: &&KnownTable| lies_at(known, &table.location);
        let (listing, attached) = (self.sources.listing(Duration::MAX), self.sources.attached());
        let mut there: Vec<_> = listing.tables.iter().filter(is_there).collect();
        // A name that somebody has typed for a new table must not give a say over one that exists.
        if there.is_empty() {
            there.extend(attached.iter().filter(is_there));
        }
        there.into_iter().any(|known| actor.may(permission, &known.name) && !self.is_another(known, table))
    }

    pub(crate) fn ensure_operates(&self, actor: &Actor, table: &TableStamp) -> Result<()> {
        let may = self.may_at(actor, Permission::Operator, table);
        if may { Ok(()) } else { Err(Permission::Operator.lacking(&format!("for {}", table.name))) }
    }

    /// Under the name that this process would give it.
    pub(crate) fn stamp_of(&self, naming: &Naming) -> TableStamp {
        match self.sources.recorded_name(&naming.table, &naming.address, naming.own_name.as_deref()) {
            (name, Some(_)) => TableStamp { name: name.qualified(), source: Some(name.source), ..naming.table.clone() },
            (_, None) => naming.table.clone(),
        }
    }

    /// The id of a recorded table, if one of the sources still has it.
    pub(crate) fn served_id(&self, table: &TableStamp) -> Option<TableId> {
        let listing = self.sources.listing_at_hand();
        let mut there =
            listing.tables.iter().filter(|known| lies_at(known, &table.location) && !self.is_another(known, table));
        let of_that_name = there.clone().find(|known| known.name.qualified() == table.name);
        of_that_name.or_else(|| there.next()).map(|known| known.name.id.clone())
    }

    /// Whether a table in the folder of a recorded one was seen to be another: its successor, or one beside it.
    fn is_another(&self, known: &KnownTable, table: &TableStamp) -> bool {
        let namings = self.state.namings_at(&table.location).unwrap_or_default();
        let Some(now) = namings.iter().find(|naming| naming.until_ms.is_none() && naming.address == known.address)
        else {
            return false;
        };
        // A table that was never looked at may be newer than the last look at that address.
        let was_seen = namings.iter().any(|naming| naming.table.uuid == table.uuid);
        table.uuid.is_some() && was_seen && now.table.uuid != table.uuid
    }

    /// Makes one more table known: a folder or a metadata file, or `namespace.table` in a catalog.
    pub fn attach(&self, table: &str, catalog: Option<&str>) -> Result<TableId> {
        self.sources.attach(&Address { table: table.to_owned(), catalog: catalog.map(str::to_owned) })
    }

    /// Makes a table known that a [`lakeward_model::Request::Create`] is yet to make.
    pub fn attach_new(&self, table: &str, catalog: Option<&str>) -> Result<TableId> {
        self.sources.attach_new(&Address { table: table.to_owned(), catalog: catalog.map(str::to_owned) })
    }

    /// Likewise `namespace.table` in one of [`Places::sources`], by its position.
    pub fn attach_new_in(&self, actor: &Actor, source: usize, name: &str) -> Result<TableId> {
        somewhere(actor, Permission::Operator)?;
        self.mode.ensure_writable()?;
        self.sources.attach_new_in(source, name, |table| on_table(actor, Permission::Operator, table))
    }

    /// Likewise `source.namespace.table`.
    pub fn attach_new_as(&self, actor: &Actor, name: &str) -> Result<TableId> {
        somewhere(actor, Permission::Operator)?;
        let found = name.split_once('.').and_then(|(source, rest)| Some((self.sources.position(source)?, rest)));
        let (source, rest) = found.ok_or_else(|| {
            Error::invalid(format!("{name} does not begin with a source. Write source.namespace.table."))
        })?;
        self.attach_new_in(actor, source, rest)
    }

    /// A table of the sources, by its id, its full name, `namespace.table` or its folder.
    pub fn resolve(&self, actor: &Actor, name: &str) -> Result<TableName> {
        somewhere(actor, Permission::Viewer)?;
        let is_meant = |table: &&KnownTable| {
            let is_called = table.name.id.0 == name || table.name.full() == name || table.name.qualified() == name;
            is_called || lies_at(table, name.trim_end_matches('/'))
        };
        let among = |max_age| -> Vec<TableName> {
            visible(actor, &self.sources.listing(max_age)).filter(is_meant).map(|table| table.name.clone()).collect()
        };
        let mut found = among(SIDEBAR_AGE);
        if found.is_empty() {
            found = among(Duration::ZERO);
        }
        match found.as_slice() {
            [only] => Ok(only.clone()),
            [] => {
                self.ensure_source_listed(actor, name)?;
                Err(Error::not_found(format!("The server has no table {name}. Name it like source.namespace.table.")))
            }
            several => {
                let ids: Vec<_> = several.iter().map(|table| table.id.0.as_str()).collect();
                Err(Error::invalid(format!(
                    "Several tables are called {name}. Write one of these instead: {}.",
                    ids.join(", ")
                )))
            }
        }
    }

    /// A table of a source that is down must not be called absent. `name` begins with its source.
    fn ensure_source_listed(&self, actor: &Actor, name: &str) -> Result<()> {
        let problems = self.sources.problems_of(|source| name.starts_with(&format!("{source}.")));
        if problems.is_empty() {
            return Ok(());
        }
        let unknown = Error::failed(format!("{name} was not found, but may lie where tables could not be listed."));
        Err(unknown.then(&visible_problems(actor, &problems).join(" ")))
    }

    /// Tries each source the way that pages and jobs use it, and says what is wrong. It writes nothing.
    pub fn check_sources(&self, actor: &Actor) -> Result<Vec<SourceReport>> {
        everywhere(actor, Permission::Admin)?;
        Ok(self.sources.check())
    }

    /// The first tables whose name holds `search`, ignoring case. No table is opened for it.
    pub fn names_like(&self, actor: &Actor, search: &str, most: usize) -> Result<Vec<TableName>> {
        somewhere(actor, Permission::Viewer)?;
        let (listing, search) = (self.sources.listing(SIDEBAR_AGE), search.trim().to_lowercase());
        let names = visible(actor, &listing).map(|table| &table.name);
        Ok(names.filter(|name| name.full().to_lowercase().contains(&search)).take(most).cloned().collect())
    }
}

pub(crate) fn lies_at(known: &KnownTable, location: &str) -> bool {
    known.folder.as_ref().is_some_and(|folder| folder.as_str() == location)
}

pub(crate) fn visible<'a>(actor: &'a Actor, listing: &'a Listing) -> impl Iterator<Item = &'a KnownTable> {
    listing.tables.iter().filter(|table| actor.may(Permission::Viewer, &table.name))
}

/// A problem names places, which may lie outside what the actor may see.
pub(crate) fn visible_problems(actor: &Actor, problems: &[String]) -> Vec<String> {
    match problems.is_empty() || actor.may_everywhere(Permission::Viewer) {
        true => problems.to_vec(),
        false => vec!["A source could not be listed whole, so tables may be missing. An admin can see why.".to_owned()],
    }
}
