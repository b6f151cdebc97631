//! What the operations that add one snapshot share: its commit, its receipt, and its files in a plan.

use lakeward_gc::Staging;
use lakeward_model::{Figure, PlannedFile, Receipt, ReceiptDetail, Result, SnapshotId, text, text::counted};
use lakeward_storage::Monitor;

use crate::{
    Table,
    commit::commit,
    inventory::totals,
    manifest::DataFile,
    producer::{NewSnapshot, Producer},
};

/// Commits `change` once `validate` accepts the latest state. `done` is a sentence without its end.
pub(super) fn commit_change(
    base: &Table,
    staging: &Staging,
    monitor: &dyn Monitor,
    change: NewSnapshot,
    done: &str,
    mut validate: impl FnMut(&Table) -> Result<()>,
) -> Result<Receipt> {
    let (added, removed) = (change.added.clone(), change.removed.clone());
    let mut producer = Producer::new(change, staging);
    let receipt = receipt(done, producer.id, &added, &removed);
    let attempt = commit(base, monitor, |table, at_ms| {
        validate(table)?;
        Ok((producer.updates(table, at_ms)?, receipt.clone()))
    })?;
    Ok(attempt.receipt())
}

pub(super) fn receipt(done: &str, snapshot_id: i64, added: &[DataFile], removed: &[DataFile]) -> Receipt {
    let figure = |label, files: &[DataFile]| {
        let sum = totals(files);
        let rows = if sum.data_files > 0 { format!(", {}", counted(sum.rows, "row")) } else { String::new() };
        (!files.is_empty())
            .then(|| Figure::new(label, text::count(files.len() as u64), format!("{}{rows}", text::bytes(sum.bytes))))
    };
    let figures = [figure("Files added", added), figure("Files taken out", removed)].into_iter().flatten().collect();
    let detail = ReceiptDetail::Change {
        snapshot: Some(SnapshotId(snapshot_id)),
        edits: Vec::new(),
        added_files: added.len() as u64,
        added_rows: totals(added).rows,
        removed_files: removed.len() as u64,
        removed_rows: totals(removed).rows,
    };
    Receipt::new(format!("{done}, in snapshot {snapshot_id}."), figures, detail)
}

/// The operation of a snapshot that changes rows.
pub(super) fn operation(adds: bool, removes: bool) -> &'static str {
    match (adds, removes) {
        (_, false) => "append",
        (false, true) => "delete",
        (true, true) => "overwrite",
    }
}

pub(super) fn planned(file: &DataFile, fate: &str) -> PlannedFile {
    PlannedFile::new(&file.path, fate, file.content_bytes(), Some(file.rows))
}
