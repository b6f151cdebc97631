//! The rows of one state of a table: a page of them, their number, or all of them in a file.

use std::{io::Write, ops::ControlFlow};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use lakeward_model::{Export, Exported, Result, RowColumn, RowsView, SnapshotId, Window};
use lakeward_rows::{Exporter, cells};
use lakeward_storage::Workers;

use crate::ensure_within;

/// Whether a consumer of rows or files wants more.
pub type Flow = Result<ControlFlow<()>>;

/// The live rows of one state that match a filter, in the wanted columns.
pub trait Scan: Sync {
    type File: Clone + Sync;

    fn schema(&self) -> &SchemaRef;

    fn columns(&self) -> Vec<RowColumn>;

    /// The data files that may hold such rows, newest first, and in the same order each time.
    fn each_file(&self, visit: impl FnMut(&Self::File) -> Flow) -> Flow;

    fn bytes_of(file: &Self::File) -> u64;

    /// Whether [`Self::count_unread`] can tell how many rows the file gives.
    fn is_countable(&self, file: &Self::File) -> bool;

    fn count_unread(&self, file: &Self::File) -> Result<u64>;

    fn read(&self, file: &Self::File, visit: impl FnMut(RecordBatch) -> Flow) -> Flow;

    /// Of all files, if the metadata alone says.
    fn recorded_rows(&self) -> Option<u64>;
}

/// It stops short once it has read over `most_bytes`.
pub fn page<S: Scan>(scan: &S, snapshot: Option<i64>, window: Window, most_bytes: Option<u64>) -> Result<RowsView> {
    let (mut rows, mut passed, mut bytes, mut cut_short) = (Vec::new(), 0_u64, 0_u64, false);
    let end = window.offset.saturating_add(window.limit);
    let flow = scan.each_file(|file| {
        if passed < window.offset && scan.is_countable(file) {
            let after = passed.saturating_add(scan.count_unread(file)?);
            if after <= window.offset {
                passed = after;
                return Ok(ControlFlow::Continue(()));
            }
        }
        cut_short = most_bytes.is_some_and(|most| bytes > most);
        if cut_short {
            return Ok(ControlFlow::Break(()));
        }
        bytes = bytes.saturating_add(S::bytes_of(file));
        scan.read(file, |batch| {
            let within = |row: u64| row.saturating_sub(passed).min(batch.num_rows() as u64) as usize;
            let (from, to) = (within(window.offset), within(end));
            rows.extend(cells(&batch.slice(from, to - from)));
            passed += batch.num_rows() as u64;
            Ok(if passed > end { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })
    })?;
    Ok(RowsView {
        snapshot: snapshot.map(SnapshotId),
        columns: scan.columns(),
        rows,
        offset: window.offset,
        more: passed > end,
        cut_short,
        total: if flow.is_continue() { Some(passed) } else { scan.recorded_rows() },
    })
}

/// Rows are read only where the metadata cannot count them. It refuses to read over `most_bytes`.
pub fn count<S: Scan>(scan: &S, workers: Workers, most_bytes: Option<u64>) -> Result<u64> {
    let mut files = Vec::new();
    let _ = scan.each_file(|file| {
        files.push(file.clone());
        Ok(ControlFlow::Continue(()))
    })?;
    let unknown = files.iter().filter(|file| !scan.is_countable(file));
    ensure_within(unknown.map(S::bytes_of).fold(0, u64::saturating_add), most_bytes)?;
    let count = |file: &S::File| {
        if scan.is_countable(file) {
            return scan.count_unread(file);
        }
        let mut rows = 0;
        let _ = scan.read(file, |batch| {
            rows += batch.num_rows() as u64;
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(rows)
    };
    workers.one_per_core().try_sum(&files, count, |sum: &mut u64, rows| *sum = sum.saturating_add(rows))
}

/// After an error, what `out` got is incomplete.
pub fn export(scan: &impl Scan, export: Export, out: &mut (dyn Write + Send)) -> Result<Exported> {
    let mut exporter = Exporter::new(export, scan.schema(), out)?;
    let _ = scan.each_file(|file| scan.read(file, |batch| exporter.write(&batch)))?;
    exporter.finish()
}
