//! Asks every other known table which of a clean-up's files it refers to.

use std::sync::Arc;

use lakeward_format::Table;
use lakeward_gc::{Candidates, Content, Guard, KnownTables};
use lakeward_model::{Error, ErrorKind, Format, Result, TableStamp};
use lakeward_storage::{Location, is_not_allowed, may_pass};
use rayon::prelude::*;

use super::{
    Kind, KnownTable, Source, alone,
    formats::{in_folder, other_formats},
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
        if known.handle.format() != Format::Iceberg {
            let folder = known.handle.location()?;
            for format in other_formats(&*known.handle)? {
                others.push(alone(in_folder(known.handle.context(), format, folder.clone()), folder.clone()));
            }
        }
        let ask = |other: &KnownTable| Ok((other.name.full(), self.needed_by(other, candidates)?));
        let is_remote = others.iter().any(KnownTable::is_remote);
        sources.store_of(known).fanning_out(is_remote, || others.par_iter().map(ask).collect())
    }
}

impl Around {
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
            Err(_) => Ok(Vec::new()),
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
            Err(cause) => other.address.catalog.is_none() || (cause.kind != ErrorKind::NotFound && may_pass(&cause)),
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
