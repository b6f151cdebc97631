//! A table that is registered twice has two pointers. A clean-up through one takes files from under the other.

use lakeward_model::{Error, ErrorKind, Result, TableStamp};
use lakeward_table::{CleanedTable, LakeListing, OtherTable};

use crate::references;

/// How often two pointers are compared before they count as different, since a writer may commit between the looks.
const COMPARISONS: usize = 5;

/// For a page, which asks only the entries that share the table's folder. One that cannot be opened is passed over.
pub fn ensure_registered_once(table: &CleanedTable, others: &[OtherTable]) -> Result<()> {
    for other in others {
        if other.handle.view().is_ok_and(|state| state.stamp("") == table.state.stamp("")) {
            ensure_one_entry(&table.entry, other)?;
        }
    }
    Ok(())
}

/// `other` leads to the same table as `own`, under another address.
pub(crate) fn ensure_one_entry(own: &OtherTable, other: &OtherTable) -> Result<()> {
    // Without a pointer of its own, it is only another way to the table's folder.
    if !other.handle.has_catalog_pointer() {
        return Ok(());
    }
    // At the same version, two sources may be one catalog. If they are two, their versions differ after an expiry's
    // commit, before any file goes.
    // Likewise two spellings may be one name, in a catalog that ignores case.
    if !own.handle.has_catalog_pointer() || own.catalog != other.catalog || own.name.eq_ignore_ascii_case(&other.name) {
        for _ in 0..COMPARISONS {
            if own.handle.pointer()? == other.handle.pointer()? {
                return Ok(());
            }
        }
    }
    Err(Error::refused(format!(
        "{} is this same table under another name, and would lose its files. \
         Drop one of the two, without purging it, and try again.",
        other.name
    )))
}

/// For a table that is about to get an entry. A copy in another folder is another table.
pub(crate) fn ensure_no_entry(table: &TableStamp, listing: &LakeListing) -> Result<()> {
    let check = |other: &OtherTable| match other.handle.view() {
        Ok(state) if state.stamp("").uuid == table.uuid && state.stamp("").location == table.location => {
            Err(registered_already(&other.name))
        }
        Err(cause)
            if cause.kind != ErrorKind::NotFound
                && other.folder.as_ref().is_none_or(|folder| folder.as_str() == table.location) =>
        {
            Err(cause.so_refused(&format!("So it is not known whether {} is this same table.", other.name)))
        }
        _ => Ok(()),
    };
    let entries = listing.others.iter().filter(|other| other.handle.has_catalog_pointer());
    references::workers(listing).try_map(entries, check).map(drop)
}

pub fn registered_already(name: &str) -> Error {
    Error::refused(format!(
        "This table is registered already, as {name}. With two entries, writers would part ways, and a clean-up of one \
         would delete the other's files. Rename that one instead."
    ))
}
