//! Asks every other known table which of a clean-up's files it refers to.

use std::{collections::HashSet, sync::Arc};

use lakeward_format::Table;
use lakeward_gc::{Candidates, Content, Guard, KnownTables};
use lakeward_model::{Error, Format, Result, TableStamp};
use lakeward_storage::{Location, as_far_as_shown, is_not_allowed, may_pass};
use rayon::prelude::*;

use super::{
    Kind, KnownTable, Source, alone,
    formats::{in_folder, other_formats, table_in},
    other_tables::ensure_same_version,
};
use crate::Lakeward;

const FORBIDDEN: &str = "no permission";

/// The table that is cleaned, and the way to all others.
struct Around {
    lakeward: Lakeward,
    known: KnownTable,
    table: Arc<dyn Table>,
    stamp: TableStamp,
}

impl Lakeward {
    /// It looks at no other table until it is asked about a file.
    pub(crate) fn guard(&self, known: &KnownTable, table: Arc<dyn Table>) -> Guard {
        Guard::new(Around { lakeward: self.clone(), known: known.clone(), stamp: table.stamp(""), table })
    }
}

impl KnownTables for Around {
    fn needing(&self, candidates: &Candidates) -> Result<Vec<(String, Vec<Location>)>> {
        let (sources, known) = (&self.lakeward.0.sources, &self.known);
        // A table in a bucket does not refer to the files on one machine's disk.
        let may_refer = |source: &Source| {
            candidates.any_is_remote() || !matches!(&source.kind, Kind::Folder(root) if root.is_remote())
        };
        let mut others = sources.list_around(known, may_refer, ensure_nothing_hidden)?;
        others.retain(|other| other.address != known.address);
        others.extend(self.only_in_ledger(&others)?);
        let ask = |other: &KnownTable| {
            let mut needed = self.needed_by(other, candidates)?;
            needed.extend(self.needed_by_other_formats(other, candidates)?);
            Ok((other.name.full(), needed))
        };
        let is_remote = others.iter().any(KnownTable::is_remote);
        let mut needed: Vec<_> =
            sources.store_of(known).fanning_out(is_remote, || others.par_iter().map(ask).collect::<Result<_>>())?;
        let in_own_folder = self.needed_by_other_formats(known, candidates)?;
        needed.push((format!("{} in another format", known.name.full()), in_own_folder));
        Ok(needed)
    }
}

impl Around {
    /// A command that lacks the server's configuration still knows the tables that the server has seen. Each is opened
    /// by its folder, if that lies on the same machine or in the same bucket.
    fn only_in_ledger(&self, listed: &[KnownTable]) -> Result<Vec<KnownTable>> {
        let own = Location::parse(&self.stamp.location)?;
        // A catalog that gives no folders hands out keys for one table at a time.
        if own.is_remote() && self.known.folder.is_none() {
            return Ok(Vec::new());
        }
        let listed: HashSet<_> = listed.iter().filter_map(|table| table.folder.as_ref()).chain([&own]).collect();
        let mut folders = Vec::new();
        for location in self.lakeward.0.state.watched_locations()? {
            let folder = Location::parse(&location).ok();
            folders.extend(folder.filter(|folder| folder.root() == own.root() && !listed.contains(folder)));
        }
        let context = self.known.handle.context();
        let open = |folder: Location| match table_in(context, &folder) {
            Ok(handle) => handle.map(|handle| Ok(alone(handle, folder))),
            Err(cause) => {
                Some(Err(Error::refused(format!("{cause} So it is not known which files the table there needs."))))
            }
        };
        context.store.fanning_out(own.is_remote(), || folders.into_par_iter().filter_map(open).collect())
    }

    /// A folder is listed once, in one format.
    fn needed_by_other_formats(&self, table: &KnownTable, candidates: &Candidates) -> Result<Vec<Location>> {
        let mut needed = Vec::new();
        let Some(folder) = table.folder.as_ref().filter(|_| candidates.content == Content::Anything) else {
            return Ok(needed);
        };
        let formats = as_far_as_shown(other_formats(&*table.handle)).map_err(|cause| not_known(table, &cause))?;
        for format in formats {
            let other = alone(in_folder(table.handle.context(), format, folder.clone()), folder.clone());
            needed.extend(self.needed_by(&other, candidates)?);
        }
        Ok(needed)
    }

    fn needed_by(&self, other: &KnownTable, candidates: &Candidates) -> Result<Vec<Location>> {
        let format = other.handle.format();
        if candidates.content == Content::ManifestLists && format != Format::Iceberg {
            return Ok(Vec::new());
        }
        let opened = match other.handle.may_need(candidates) {
            Ok(false) => return Ok(Vec::new()),
            Ok(true) => other.handle.view(),
            Err(cause) => Err(cause),
        };
        let needed = match opened {
            Ok(table) if table.stamp("") == self.stamp => {
                // Without a catalog, it is the table's own folder. At the same version, two sources may be one
                // catalog; if they are two, their versions differ after the commit, before any file goes.
                if other.address.catalog.is_some() && format == Format::Iceberg {
                    ensure_same_version(&self.known, other)?;
                }
                return Ok(Vec::new());
            }
            Ok(table) if self.is_mirror(format, &table.stamp("").location) => return Ok(Vec::new()),
            Ok(table) => table.needed_among(candidates),
            Err(cause) => Err(cause),
        };
        match needed {
            Err(cause) if self.may_hide_needs(other, &cause, candidates) => Err(not_known(other, &cause)),
            Err(_) => as_far_as_shown(other.handle.needed_despite_damage(candidates))
                .map_err(|cause| not_known(other, &cause)),
            needed => needed,
        }
    }

    /// UniForm's metadata is derived from the log, and follows it.
    fn is_mirror(&self, format: Format, folder: &str) -> bool {
        self.table.mirrors(format) && folder == self.stamp.location
    }

    /// A table that nobody can read holds no file back, unless the file lies in that table's folder.
    fn may_hide_needs(&self, other: &KnownTable, cause: &Error, candidates: &Candidates) -> bool {
        let folder = other.folder.clone().or_else(|| other.handle.location().ok());
        if folder.as_ref().is_some_and(|folder| self.is_mirror(other.handle.format(), folder.as_str())) {
            return false;
        }
        if may_pass(cause) || is_not_allowed(cause) {
            return true;
        }
        if !folder.is_some_and(|folder| candidates.any_within(&folder)) {
            return false;
        }
        // A catalog's entry whose metadata file is gone is what a dropped table left.
        match other.handle.pointer() {
            Ok(_) => true,
            Err(cause) => other.address.catalog.is_none() || may_pass(&cause),
        }
    }
}

/// What a source will never show cannot count, or a narrow role could expire nothing.
fn ensure_nothing_hidden(source: &Source, problem: &str) -> Result<()> {
    let is_local_folder = matches!(&source.kind, Kind::Folder(root) if !root.is_remote());
    if problem.contains(FORBIDDEN) || (is_local_folder && !may_pass(&Error::failed(problem))) {
        return Ok(());
    }
    Err(Error::refused(format!(
        "{problem} So it is not known whether a table of {} refers to this table's files. `lakeward doctor` tries the source.",
        source.label()
    )))
}

fn not_known(other: &KnownTable, cause: &Error) -> Error {
    let format = other.handle.format();
    let way_on = match &other.address.catalog {
        _ if may_pass(cause) || is_not_allowed(cause) => String::new(),
        Some(_) => " Repair that table or, if it is retired, drop it without purging it.".to_owned(),
        None => format!(" Repair that table or, if it is retired, move its {} away.", format.metadata_folder()),
    };
    Error::refused(format!(
        "{cause} So it is not known which files the {} table {} needs.{way_on}",
        format.title(),
        other.name.full()
    ))
}
