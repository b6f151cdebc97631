//! A planned rollback's figures, and what it would cost.

use std::collections::HashSet;

use lakeward_model::{
    Commit, Figure, Request, RollbackDetail, Totals, Warning,
    text::{self, counted},
};
use lakeward_table::rollback;

use crate::{
    Table,
    inventory::Inventory,
    ops::restore::MOST_BYTES_COUNTED,
    scan::Reader,
    spec::{
        metadata::TableMetadata,
        snapshot::{MAIN, Snapshot},
    },
};

pub(super) fn instead(branch: &str, leaving: &[Commit]) -> Option<Box<Request>> {
    let changing: Vec<_> =
        leaving.iter().filter_map(Commit::as_change).filter(|commit| commit.operation != "replace").collect();
    rollback::revert_instead((branch != MAIN).then_some(branch), &changing)
}

/// A snapshot's rows after deletes, unless equality deletes make that costly or something cannot be read.
pub(super) fn exact_rows(table: &Table, snapshot: &Snapshot, files: Totals) -> Option<u64> {
    if files.delete_files == 0 {
        return Some(files.rows);
    }
    let reader = Reader::without_columns(table, table.metadata.schema(), None).ok()?;
    crate::inspect::count_rows(&reader, Some(snapshot), Some(MOST_BYTES_COUNTED)).ok()
}

/// `rows` are the exact ones before and after, if both are known.
pub(super) fn figures(
    detail: &RollbackDetail,
    rows: Option<(u64, u64)>,
    before: &Inventory,
    after: &Inventory,
    to: &Snapshot,
) -> Vec<Figure> {
    let has_deletes = detail.before.delete_files + detail.after.delete_files > 0;
    let touched = before.without(after).into_iter().chain(after.without(before));
    let touched: HashSet<_> = touched.map(|listed| &listed.entry.file.partition).collect();
    let all: HashSet<_> = before.partitions().chain(after.partitions()).collect();
    let mut figures = vec![
        match rows {
            Some((before, after)) => Figure::change("Rows", before, after),
            None => Figure::new(
                "Rows",
                format!("at most {}", text::transition(detail.before.rows, detail.after.rows)),
                "an estimate: delete files are not applied",
            ),
        },
        Figure::change("Data files", detail.before.data_files, detail.after.data_files),
        Figure::new(
            "Partitions affected",
            text::count(touched.len() as u64),
            format!("of {}", text::count(all.len() as u64)),
        ),
        match (to.schema_id, detail.schema_changes.len() as u64) {
            _ if !detail.restored.is_empty() => {
                Figure::new("Schema", "restored", counted(detail.restored.len() as u64, "change"))
            }
            (None, _) => Figure::new("Schema", "stays", "the target does not record its schema"),
            (_, 0) => Figure::new("Schema", "unchanged", "same at both snapshots"),
            (_, changes) => Figure::new("Schema", "stays", format!("{} since the target", counted(changes, "change"))),
        },
    ];
    if has_deletes {
        figures.insert(2, Figure::change("Delete files", detail.before.delete_files, detail.after.delete_files));
    }
    figures
}

pub(super) fn warnings(metadata: &TableMetadata, detail: &RollbackDetail, to: &Snapshot) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let changes: Vec<Commit> = detail.leaving.iter().filter_map(Commit::as_change).collect();
    let ordinary: Vec<_> =
        changes.iter().filter(|commit| commit.operation != "replace" && commit.flags.is_empty()).collect();
    let has_flagged = changes.iter().any(|commit| !commit.flags.is_empty());
    if !ordinary.is_empty() && (has_flagged || ordinary.len() > 1 || !detail.returning.is_empty()) {
        // A commit that rewrites a file adds its other rows again, so only what it adds on balance counts.
        let gains = ordinary.iter().filter_map(|commit| commit.change).map(|change| change.net_rows().max(0));
        let rows = counted(gains.map(i64::unsigned_abs).fold(0, u64::saturating_add), "row");
        let is_exact = ordinary
            .iter()
            .all(|commit| commit.change.is_some_and(|change| change.removed_rows == 0 && change.added_deletes == 0));
        warnings.push(Warning::new(
            format!(
                "{} would be lost too, with {}.",
                counted(ordinary.len() as u64, "ordinary commit"),
                if is_exact { rows } else { format!("about {rows} and any updates") }
            ),
            rollback::ADVICE,
        ));
    }
    let mut streams: Vec<_> =
        detail.leaving.iter().filter(|commit| commit.writer.streaming).map(|commit| commit.writer.label()).collect();
    streams.sort();
    streams.dedup();
    if !streams.is_empty() {
        warnings.push(Warning::new(
            format!("Commits by a streaming writer would leave: {}.", streams.join(", ")),
            "They carry checkpoints that the writer has moved past, so it will not write their rows again.",
        ));
    }
    let resurrecting = ordinary
        .iter()
        .filter_map(|commit| commit.change)
        .filter(|change| change.removed_rows + change.added_deletes > 0)
        .count();
    if resurrecting > 0 {
        warnings.push(Warning::new(
            format!(
                "Rows that {} deleted or replaced would come back.",
                counted(resurrecting as u64, "ordinary commit")
            ),
            "If those deletions were meant, as an erasure request is, run them again afterwards.",
        ));
    }
    if let Some(old) = to
        .schema_id
        .and_then(|id| metadata.schema_by_id(id))
        .filter(|_| !detail.schema_changes.is_empty() && detail.restored.is_empty())
    {
        let changes: Vec<_> = detail.schema_changes.iter().map(ToString::to_string).collect();
        warnings.push(Warning::new(
            "The schema is not rolled back.",
            format!("These changes stay: {}.", changes.join("; ")),
        ));
        let unsatisfied = metadata.schema().walk().into_iter().filter(|placed| {
            let was = old.field(placed.field.id);
            let has_value = was.map_or(placed.field.initial_default.is_some(), |was| was.required);
            placed.field.required && !has_value && placed.parent.is_none_or(|id| old.field(id).is_some())
        });
        warnings.extend(unsatisfied.map(|placed| {
            Warning::new(
                format!("The target's files may not satisfy the required column {}.", placed.path),
                "Queries can fail until that column is made optional.",
            )
        }));
    }
    if !detail.restored.is_empty() {
        warnings.push(Warning::new(
            "Writers that use the newer schema would fail.",
            "The schema is the whole table's, so every branch is read with the restored one too.",
        ));
    }
    if !detail.leaving.is_empty() {
        warnings.push(Warning::new(
            "Incremental readers may lose their place.",
            "A reader that has consumed one of the leaving commits will not find it in the branch, and needs a new starting snapshot.",
        ));
    }
    warnings
}
