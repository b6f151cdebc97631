//! The files that follow from the log, and that other readers rely on: each commit keeps them true.

pub(crate) mod checkpoint;
mod checkpoint_rows;
mod checksum;
pub(crate) mod symlink_manifests;

use lakeward_model::{Error, Result, Warning};
use lakeward_storage::Monitor;

use crate::{actions::Add, replay::Snapshot, table::Table};

/// Refuses a commit that these files could not follow. `masked` is a file that it adds with a deletion vector.
pub(crate) fn ensure_can_follow(head: &Snapshot, masked: Option<&Add>) -> Result<()> {
    checkpoint::interval(head)?;
    match (symlink_manifests::are_enabled(head)?, masked) {
        (true, Some(add)) => Err(Error::refused(format!(
            "{} would return with a deletion vector, which readers of the table's symlink manifests ({}) ignore.",
            add.key().0,
            symlink_manifests::ENABLED
        ))
        .unchanged()),
        _ => Ok(()),
    }
}

/// Called once `version` has landed, with a state from before or after it. The commit stands whatever fails here.
pub(crate) fn follow(table: &Table, version: i64, monitor: &dyn Monitor) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let mut note = |title: &str, outcome: Result<()>, consequence: &str| {
        warnings.extend(outcome.err().map(|error| Warning::new(title, format!("{error} {consequence}"))));
    };
    let regenerate =
        "Athena, Presto and Redshift read the earlier files until you run GENERATE symlink_format_manifest in Spark.";
    let manifests = match symlink_manifests::are_enabled(&table.head) {
        Ok(true) => symlink_manifests::renew(table).inspect_err(|error| {
            let message =
                format!("Version {version} was committed, but its symlink manifests were not written. {error}");
            monitor.fell_short(Error::failed(message).then(regenerate));
        }),
        _ => symlink_manifests::ensure_none_outdated(table, version),
    };
    note("The symlink manifests were not updated.", manifests, regenerate);
    note("The version has no checksum file.", checksum::write(table, version), "Readers do without it.");
    note(
        "The checkpoint that was due was not written.",
        checkpoint::write_if_due(table, version),
        "Run `lakeward checkpoint`.",
    );
    warnings
}

/// Readers of symlink manifests ignore deletion vectors.
pub(crate) fn can_follow_vectors(head: &Snapshot) -> bool {
    symlink_manifests::are_enabled(head) == Ok(false)
}
