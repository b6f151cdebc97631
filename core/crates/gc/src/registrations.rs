//! A table that is registered twice has two pointers. A clean-up through one takes files from under the other.

use lakeward_model::{Error, Result};
use lakeward_table::{CleanedTable, OtherTable};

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
