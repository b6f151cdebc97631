//! Finds the record of one table's name, whether or not a table still has that name.

use lakeward_catalog::KnownTable;
use lakeward_model::{
    Actor, AuditedTable, Error, ErrorKind, Format, Permission, Result, TableId, TableName, TableStamp,
};
use lakeward_storage::Location;

use super::reach::{Named, name_in};
use crate::{Ledger, access::somewhere, state::Naming};

pub(super) struct Subject {
    pub(super) name: TableName,
    /// The address of its source, since two may have one name.
    source: Option<String>,
    /// The table that has the name, or had it at the last listing.
    pub(super) live: Option<KnownTable>,
    /// Oldest first.
    pub(super) namings: Vec<Naming>,
    /// Where the tables lie or lay that have had the name.
    pub(super) locations: Vec<String>,
    /// It was named by its folder, and so is all that was ever recorded there.
    pub(super) is_whole_folder: bool,
    /// The last table that had the name.
    pub(super) stamp: TableStamp,
}

impl Subject {
    pub(super) fn is_called(&self, name: &TableName, source: Option<&str>) -> bool {
        let is_other_source = source.zip(self.source.as_deref()).is_some_and(|(one, own)| one != own);
        name.source == self.name.source && name.qualified() == self.name.qualified() && !is_other_source
    }
}

impl Ledger {
    /// What the pages of a table's record need where the table itself cannot be read.
    pub fn audited_table(&self, actor: &Actor, id: &TableId) -> Result<AuditedTable> {
        let Subject { name, namings, stamp, live, .. } = self.subject(actor, id)?;
        let began = self.state.observed(&stamp.location, &["began"])?.pop().and_then(|record| record.observation);
        let endings = namings.iter().map(|naming| naming.until_ms).collect::<Option<Vec<_>>>();
        let format = match (live, began) {
            (Some(known), _) => known.handle.format(),
            (None, Some(began)) => began.format(),
            (None, None) => Format::Iceberg,
        };
        let was_in_catalog = namings.last().is_some_and(|naming| naming.address.catalog.is_some());
        Ok(AuditedTable { name, format, was_in_catalog, gone_ms: endings.into_iter().flatten().max() })
    }

    /// A table that the ledger knows, by its last full name, `namespace.table` or folder, and in one catalog or in any.
    pub fn recorded_table(&self, actor: &Actor, name: &str, catalog: Option<&str>) -> Result<Option<TableId>> {
        somewhere(actor, Permission::Auditor)?;
        let source = catalog.map(|catalog| self.sources.address_of(catalog)).transpose()?;
        let folder = match actor.may_everywhere(Permission::Admin) {
            true => Location::typed(name).map_or_else(|_| name.to_owned(), |folder| folder.to_string()),
            false => name.to_owned(),
        };
        let mut found = self.name_all(self.state.namings()?);
        found.retain(|named| {
            let spellings =
                [&named.name.id.0, &named.name.full(), &named.name.qualified(), &named.naming.address.table];
            let is_meant =
                spellings.into_iter().any(|spelling| spelling == name) || named.naming.table.location == folder;
            is_meant && actor.may(Permission::Auditor, &named.name) && (source.is_none() || named.source == source)
        });
        if found.is_empty() && source.is_none() {
            let unwatched = self.unwatched(actor, |called| called.id.0 == name || called.full() == name)?;
            return Ok(unwatched.last().and_then(name_in).map(|called| called.id));
        }
        let Some(last) = found.last() else { return Ok(None) };
        let is_other =
            |other: &&Named| other.name.id != last.name.id && other.naming.table.location != last.naming.table.location;
        match found.iter().find(is_other) {
            None => Ok(Some(last.name.id.clone())),
            Some(other) => Err(Error::invalid(format!(
                "The ledger has several tables {name}, like {} in {} and {} in {}. Name one with its source, or by its folder.",
                self.directory.stamp_of(&other.naming).full_name(),
                other.naming.table.location,
                self.directory.stamp_of(&last.naming).full_name(),
                last.naming.table.location
            ))),
        }
    }

    /// To somebody who may not audit its name, a table that is gone looks as if it had never been.
    pub(super) fn subject(&self, actor: &Actor, id: &TableId) -> Result<Subject> {
        let found = self.directory.find(actor, id, Permission::Auditor);
        let named = self.name_all(self.state.namings()?);
        let mut subject = match found {
            Ok(known) => {
                let known = match known.location() {
                    Ok(folder) => known.placed_in(folder),
                    Err(_) => known,
                };
                let folder = known.folder.as_ref().map(ToString::to_string);
                Subject {
                    name: known.name.clone(),
                    source: Some(known.source.clone()),
                    namings: Vec::new(),
                    is_whole_folder: known.source.is_empty() && actor.may_everywhere(Permission::Auditor),
                    stamp: known.provisional_stamp(folder.clone().unwrap_or_default()),
                    locations: Vec::from_iter(folder),
                    live: Some(known),
                }
            }
            // The record of a table whose source is down stays readable.
            Err(absent) if matches!(absent.kind, ErrorKind::NotFound | ErrorKind::Failed) => {
                self.gone_subject(actor, id, &named)?.ok_or(absent)?
            }
            Err(error) => return Err(error),
        };
        for Named { naming, name, source } in named {
            let is_own = match subject.is_whole_folder {
                true => naming.table.location == subject.stamp.location,
                false => subject.is_called(&name, source.as_deref()),
            };
            if is_own {
                subject.locations.push(naming.table.location.clone());
                subject.namings.push(naming);
            }
        }
        subject.locations.sort();
        subject.locations.dedup();
        Ok(subject)
    }

    fn gone_subject(&self, actor: &Actor, id: &TableId, named: &[Named]) -> Result<Option<Subject>> {
        let gone = |name: TableName, source, stamp: TableStamp, locations| Subject {
            is_whole_folder: name.source.is_empty() && stamp.source.is_none(),
            name,
            source,
            live: None,
            namings: Vec::new(),
            locations,
            stamp,
        };
        let is_meant = |named: &&Named| named.name.id == *id && actor.may(Permission::Auditor, &named.name);
        if let Some(Named { naming, name, source }) = named.iter().rfind(is_meant) {
            return Ok(Some(gone(name.clone(), source.clone(), self.directory.stamp_of(naming), Vec::new())));
        }
        let mut stamps = self.unwatched(actor, |name| name.id == *id)?;
        let locations = stamps.iter().map(|stamp| stamp.location.clone()).collect();
        Ok(stamps.pop().and_then(|stamp| Some(gone(name_in(&stamp)?, None, stamp, locations))))
    }

    /// A table may have had jobs and approvals without ever being looked at.
    fn unwatched(&self, actor: &Actor, is_meant: impl Fn(&TableName) -> bool) -> Result<Vec<TableStamp>> {
        let mut stamps = self.state.tables_acted_on()?;
        stamps.retain(|stamp| {
            name_in(stamp).is_some_and(|name| is_meant(&name) && actor.may(Permission::Auditor, &name))
        });
        Ok(stamps)
    }
}
