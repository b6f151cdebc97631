//! What keeps a table's files whether or not anything refers to them.

use std::collections::BTreeMap;

use lakeward_model::{Error, Result, text};
use lakeward_table::holds;

/// A younger file that no metadata knows may belong to a commit that is yet to land.
pub const IN_FLIGHT_MS: i64 = text::DAY_MS;

/// A hold on one snapshot only keeps that snapshot, which the format sees to.
pub fn ensure_not_held(properties: &BTreeMap<String, String>) -> Result<()> {
    match holds::among(properties).into_iter().find(|hold| hold.snapshot.is_none()) {
        Some(hold) => Err(Error::refused(format!(
            "The table is under the legal hold {}, so nothing of it can be deleted until that is released.",
            hold.name
        ))),
        None => Ok(()),
    }
}

/// `is_enabled` is the table's `gc.enabled`.
pub fn ensure_gc_enabled(is_enabled: Option<bool>) -> Result<()> {
    if is_enabled == Some(false) {
        return Err(Error::refused(
            "The table sets gc.enabled=false, so its files may belong to another table too, and none can be deleted.",
        ));
    }
    Ok(())
}
