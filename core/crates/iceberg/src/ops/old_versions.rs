//! Deletes the metadata files that a change has pushed out of the metadata log, for a table that asks for it.

use std::collections::HashSet;

use lakeward_gc::{Garbage, Guard, Tally};
use lakeward_model::{ActionKind, Format, Result, Warning, text};
use lakeward_storage::{Resolver, Unmonitored};
use lakeward_table::Content;

use crate::{Table, catalog::is_metadata_file};

const PROPERTY: &str = "write.metadata.delete-after-commit.enabled";
const NEXT_STEP: &str = "They are orphans now, which `lakeward orphans` removes.";

/// `before` is the state that the change started from. It has landed, so what goes wrong here is a warning.
pub(super) fn delete(before: &Table, guard: &Guard, may_set_property: bool) -> Vec<Warning> {
    // A REST catalog keeps its own metadata files.
    if before.handle.catalog.writes_metadata() || !(may_set_property || is_asked(before)) {
        return Vec::new();
    }
    let mut tally = Tally::default();
    match delete_unlogged(before, guard, &mut tally) {
        Ok(()) => tally.problems("deleted", NEXT_STEP).0,
        Err(cause) => vec![Warning::new(format!("Old metadata files stayed, in spite of {PROPERTY}."), cause.message)],
    }
}

fn is_asked(table: &Table) -> bool {
    table.metadata.property(PROPERTY) == Ok(Some(true))
}

fn delete_unlogged(before: &Table, guard: &Guard, tally: &mut Tally) -> Result<()> {
    let latest = before.reload()?;
    if !is_asked(&latest) || latest.metadata.uuid != before.metadata.uuid {
        return Ok(());
    }
    let still_named = latest.metadata_files();
    let still_named: HashSet<&str> = still_named.iter().map(|path| text::file_name(path)).collect();
    let (store, resolver, mut doomed) = (latest.writable_store(), Resolver::default(), Vec::new());
    for path in before.metadata_files() {
        let name = text::file_name(&path);
        // The log of a table that was moved may name files in its former place, which are not its own.
        if is_metadata_file(name)
            && !still_named.contains(name)
            && let Ok(file) = latest.paths.locate(&path)
            && store.may_write(&file)
        {
            doomed.push(Garbage { location: resolver.entry(&file)?, bytes: 0 });
        }
    }
    if doomed.is_empty() {
        return Ok(());
    }
    latest.permits(ActionKind::Expire)?;
    let (cleared, needed) = guard.clear(doomed, Content::Metadata(Format::Iceberg))?;
    tally.warnings.extend(needed.warning());
    tally.delete(&store, cleared, &Unmonitored);
    Ok(())
}
