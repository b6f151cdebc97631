//! Asks every other known table which of a clean-up's files it refers to.

use lakeward_model::{Cause, Error, Format, Result, Tolerant};
use lakeward_storage::{Location, Workers};
use lakeward_table::{Candidates, CleanedTable, Content, Lake, LakeListing, OtherTable};

use crate::{Needed, registrations};

struct Search<'a> {
    lake: &'a dyn Lake,
    cleaned: Option<&'a CleanedTable>,
    candidates: &'a Candidates,
}

pub(crate) fn needed(lake: &dyn Lake, listing: &LakeListing, candidates: &Candidates) -> Result<Needed> {
    let search = Search { lake, cleaned: listing.cleaned.as_ref(), candidates };
    let ask = |other: &OtherTable| {
        let mut files = search.needed_by(other)?;
        files.extend(search.needed_in_other_formats(other)?);
        Ok((other.name.clone(), files))
    };
    let mut answers = workers(listing).try_map(&listing.others, ask)?;
    if let Some(CleanedTable { entry, .. }) = search.cleaned {
        answers.push((format!("{} in another format", entry.name), search.needed_in_other_formats(entry)?));
    }
    let mut needed = Needed::default();
    for (table, files) in answers {
        for file in files {
            needed.0.entry(file).or_insert_with(|| table.clone());
        }
    }
    Ok(needed)
}

/// For opening all the other tables.
pub(crate) fn workers(listing: &LakeListing) -> Workers {
    let remote = listing.others.iter().find(|other| other.folder.as_ref().is_none_or(Location::is_remote));
    match remote {
        Some(other) => other.handle.context().store.network_workers(),
        None => Workers::for_disk(),
    }
}

impl Search<'_> {
    fn needed_in_other_formats(&self, table: &OtherTable) -> Result<Vec<Location>> {
        let mut needed = Vec::new();
        if self.candidates.content == Content::Anything {
            let others = self.lake.in_other_formats(table).none_if_permanent();
            for other in others.map_err(|cause| not_known(table, cause))?.unwrap_or_default() {
                needed.extend(self.needed_by(&other)?);
            }
        }
        Ok(needed)
    }

    fn needed_by(&self, other: &OtherTable) -> Result<Vec<Location>> {
        let format = other.handle.format();
        if matches!(self.candidates.content, Content::Metadata(own) if own != format) {
            return Ok(Vec::new());
        }
        let opened = match other.handle.may_need(self.candidates) {
            Ok(false) => return Ok(Vec::new()),
            Ok(true) => other.handle.view(),
            Err(cause) => Err(cause),
        };
        let needed = match (opened, self.cleaned) {
            (Ok(table), Some(cleaned)) if table.stamp("") == cleaned.state.stamp("") => {
                registrations::ensure_one_entry(&cleaned.entry, other)?;
                return Ok(Vec::new());
            }
            (Ok(table), _) if self.is_mirror(format, &table.stamp("").location) => return Ok(Vec::new()),
            (Ok(table), _) => table.needed_among(self.candidates),
            (Err(cause), _) => Err(cause),
        };
        match needed {
            Ok(needed) => Ok(needed),
            Err(cause) if self.may_hide_needs(other, &cause) => Err(not_known(other, cause)),
            Err(_) => match other.handle.needed_despite_damage(self.candidates).none_if_permanent() {
                Ok(needed) => Ok(needed.unwrap_or_default()),
                Err(cause) => Err(not_known(other, cause)),
            },
        }
    }

    /// UniForm's metadata is derived from the cleaned table's log, and follows it.
    fn is_mirror(&self, format: Format, folder: &str) -> bool {
        self.cleaned.is_some_and(|cleaned| cleaned.state.mirrors(format) && folder == cleaned.state.stamp("").location)
    }

    /// A table that nobody can read holds no file back, unless the file lies in that table's folder.
    fn may_hide_needs(&self, other: &OtherTable, cause: &Error) -> bool {
        let folder = other.folder.clone().or_else(|| other.handle.location().ok());
        if folder.as_ref().is_some_and(|folder| self.is_mirror(other.handle.format(), folder.as_str())) {
            return false;
        }
        if may_be_whole(cause) {
            return true;
        }
        if !folder.is_some_and(|folder| self.candidates.any_within(&folder)) {
            return false;
        }
        // A catalog's entry whose metadata file is gone is what a dropped table left.
        match other.handle.pointer() {
            Ok(_) => true,
            Err(cause) => other.catalog.is_none() || cause.is_transient(),
        }
    }
}

/// Whether its readers may be reading the table that gave this error.
pub(crate) fn may_be_whole(error: &Error) -> bool {
    error.is_transient() || error.cause == Some(Cause::NotAllowed)
}

fn not_known(other: &OtherTable, cause: Error) -> Error {
    let format = other.handle.format();
    let next_step = match &other.catalog {
        _ if may_be_whole(&cause) => String::new(),
        Some(_) => " Repair that table or, if it is retired, drop it without purging it.".to_owned(),
        None => format!(" Repair that table or, if it is retired, move its {} away.", format.metadata_folder()),
    };
    cause.so_refused(&format!(
        "So it is not known which files the {} table {} needs.{next_step}",
        format.title(),
        other.name
    ))
}
