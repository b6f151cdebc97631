//! Whose folder is whose. In a folder that two tables use, one's files look like orphans to the other.

use lakeward_model::{Error, ErrorKind, Format, Result, Tolerant};
use lakeward_storage::{Location, Resolver, Store};
use lakeward_table::{Lake, LakeListing, OtherTable};

use crate::{references, registrations};

/// Each other table's name with a folder that it uses. The cleaned table's own folder in another format is left out,
/// since the guard spares the files of that one.
pub(crate) fn of_others(lake: &dyn Lake, listing: &LakeListing) -> Result<Vec<(String, Location)>> {
    let cleaned = listing.cleaned.as_ref();
    let in_own_folder = match cleaned {
        Some(cleaned) => lake.in_other_formats(&cleaned.entry)?,
        None => Vec::new(),
    };
    let used_by = |other: &OtherTable| {
        let hidden = |cause: Error| cause.so_refused(&format!("So it is not known which folders {} uses.", other.name));
        let (home, mut folders) = match (other.handle.view(), cleaned) {
            (Ok(table), Some(cleaned)) if table.stamp("") == cleaned.state.stamp("") => {
                registrations::ensure_one_entry(&cleaned.entry, other)?;
                return Ok(Vec::new());
            }
            (Ok(table), _) => {
                // One that the table could not resolve may be a link into another's.
                let real = |folder| Resolver::default().folder_or_as_written(folder);
                let folders = table.own_folders().into_iter().map(real).collect::<Result<Vec<_>>>();
                (Location::parse(&table.stamp("").location).ok(), folders.map_err(hidden)?)
            }
            (Err(cause), _) if may_hide_folders(other, &cause) => return Err(hidden(cause)),
            (Err(_), _) => (other.folder.clone(), Vec::from_iter(other.folder.clone())),
        };
        if in_own_folder.iter().any(|own| own.folder == home && own.handle.format() == other.handle.format()) {
            folders.retain(|folder| Some(folder) != home.as_ref());
        }
        Ok(folders.into_iter().map(|folder| (other.name.clone(), folder)).collect())
    };
    Ok(references::workers(listing).try_map(listing.others.iter().chain(&in_own_folder), used_by)?.concat())
}

fn may_hide_folders(other: &OtherTable, cause: &Error) -> bool {
    // Only an Iceberg table can have more folders than its own.
    let has_more = other.handle.format() == Format::Iceberg;
    match other.folder {
        None => cause.kind == ErrorKind::Failed || references::may_be_whole(cause),
        Some(_) => references::may_be_whole(cause) && (has_more || !cause.is_transient()),
    }
}

/// Those of `others` that lie inside the folder. Any that is the folder, or lies around it, is an error.
pub(crate) fn within(
    store: &Store,
    folder: &Location,
    mut others: Vec<(String, Location)>,
) -> Result<Vec<(String, Location)>> {
    if let Some((name, other)) = others.iter().find(|(_, other)| folder == other || folder.is_within(other)) {
        return Err(overlap(name, other));
    }
    if let Some(parent) = folder.parent()
        && let Some(outer) = enclosing_table(store, &parent)?
    {
        return Err(shared(&format!("This table lies inside another, {outer}")));
    }
    others.retain(|(_, other)| other.is_within(folder));
    Ok(others)
}

pub(crate) fn overlap(name: &str, folder: &Location) -> Error {
    shared(&format!("The table {name} uses {folder}, which overlaps this table's folder"))
}

fn shared(cause: &str) -> Error {
    Error::refused(format!(
        "{cause}, so a file that this table does not refer to may still be needed. No file is removed. Move one of the two."
    ))
}

/// The folder itself or the nearest one above it that looks like a table of any format, whether or not a source has it.
pub fn enclosing_table(store: &Store, folder: &Location) -> Result<Option<Location>> {
    let store = store.beyond_table();
    for folder in std::iter::successors(Some(folder.clone()), Location::parent) {
        let metadata = store.children(&folder.join(Format::Iceberg.metadata_folder())).none_if_permanent()?;
        if metadata.iter().flatten().any(|child| is_table_metadata(&child.name) || child.name == "version-hint.text")
            || other_log(&store, &folder, Format::Iceberg).none_if_permanent()?.flatten().is_some()
        {
            return Ok(Some(folder));
        }
    }
    Ok(None)
}

/// The format, other than `own`, whose log lies in a folder. Iceberg has none: its `metadata` may be any folder's name.
pub fn other_log(store: &Store, folder: &Location, own: Format) -> Result<Option<Format>> {
    for format in Format::BY_PRECEDENCE {
        if format != own && format != Format::Iceberg && store.is_folder(&folder.join(format.metadata_folder()))? {
            return Ok(Some(format));
        }
    }
    Ok(None)
}

/// The format and the folder of the table, in or below `outer`, whose metadata this file is.
pub fn table_of_metadata(file: &Location, outer: &Location) -> Option<(Format, Location)> {
    for folder in std::iter::successors(Some(file.clone()), Location::parent).take_while(|own| own.is_within(outer)) {
        let format = Format::BY_PRECEDENCE.into_iter().find(|format| format.metadata_folder() == folder.name());
        match format {
            Some(Format::Iceberg) if !is_table_metadata(file.name()) => {}
            Some(format) => return Some((format, folder.parent()?)),
            None => {}
        }
    }
    None
}

fn is_table_metadata(name: &str) -> bool {
    name.contains(".metadata.json")
}
