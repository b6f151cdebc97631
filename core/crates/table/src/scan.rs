//! The rows of one state of a table: a page of them, their number, or all of them in a file.

use std::{cell::Cell, io::Write, ops::ControlFlow};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use lakeward_model::{Export, Exported, Result, RowColumn, RowsView, SnapshotId, Window};
use lakeward_rows::{Exporter, cells, held_when_open};
use lakeward_storage::Ahead;

use crate::ensure_within;

const RUN_GROWTH: usize = 16;
const LONGEST_RUN: usize = 4096;

/// Whether a consumer of rows or files wants more.
pub type Flow = Result<ControlFlow<()>>;

/// The live rows of one state that match a filter, in the wanted columns.
pub trait Scan: Sync {
    type File: Clone + Sync;
    type Opened: Send;

    fn ahead(&self) -> Ahead;

    fn schema(&self) -> &SchemaRef;

    fn columns(&self) -> Vec<RowColumn>;

    /// The data files that may hold such rows, newest first, and in the same order each time.
    fn each_file(&self, visit: impl FnMut(&Self::File) -> Flow) -> Flow;

    fn bytes_of(file: &Self::File) -> u64;

    /// Whether [`Self::count_unread`] can tell how many rows the file gives.
    fn is_countable(&self, file: &Self::File) -> bool;

    fn count_unread(&self, file: &Self::File) -> Result<u64>;

    /// Fetches what reading the file needs first. It may be called well before its turn.
    fn open(&self, file: &Self::File) -> Result<Self::Opened>;

    fn read(&self, file: &Self::File, opened: Self::Opened, visit: impl FnMut(RecordBatch) -> Flow) -> Flow;

    /// Of all files, if the metadata alone says.
    fn recorded_rows(&self) -> Option<u64>;
}

/// It stops short once it has read over `most_bytes`.
pub fn page<S: Scan>(scan: &S, snapshot: Option<i64>, window: Window, most_bytes: Option<u64>) -> Result<RowsView> {
    let (mut rows, mut bytes, mut cut_short) = (Vec::new(), 0_u64, false);
    let (passed, end) = (Cell::new(0_u64), window.offset.saturating_add(window.limit));
    let is_passed_over = |file: &S::File| {
        if passed.get() >= window.offset || !scan.is_countable(file) {
            return Ok(false);
        }
        let after = passed.get().saturating_add(scan.count_unread(file)?);
        passed.update(|before| if after <= window.offset { after } else { before });
        Ok(after <= window.offset)
    };
    let flow = each_open_file(scan, is_passed_over, |file, opened| {
        cut_short = most_bytes.is_some_and(|most| bytes > most);
        if cut_short {
            return Ok(ControlFlow::Break(()));
        }
        bytes = bytes.saturating_add(S::bytes_of(file));
        scan.read(file, opened, |batch| {
            let within = |row: u64| row.saturating_sub(passed.get()).min(batch.num_rows() as u64) as usize;
            let (from, to) = (within(window.offset), within(end));
            rows.extend(cells(&batch.slice(from, to - from)));
            passed.update(|before| before + batch.num_rows() as u64);
            Ok(if passed.get() > end { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })
    })?;
    let passed = passed.get();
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
pub fn count<S: Scan>(scan: &S, most_bytes: Option<u64>) -> Result<u64> {
    let mut files = Vec::new();
    let _ = scan.each_file(|file| {
        files.push(file.clone());
        Ok(ControlFlow::Continue(()))
    })?;
    let unknown = files.iter().filter(|file| !scan.is_countable(file));
    ensure_within(unknown.map(S::bytes_of).fold(0, u64::saturating_add), most_bytes)?;
    let open = |file: &S::File| match scan.is_countable(file) {
        true => scan.count_unread(file).map(ControlFlow::Break),
        false => scan.open(file).map(ControlFlow::Continue),
    };
    let count = |file: &S::File, opened| match opened {
        ControlFlow::Break(known) => Ok(known),
        ControlFlow::Continue(opened) => {
            let mut rows = 0;
            let _ = scan.read(file, opened, |batch| {
                rows += batch.num_rows() as u64;
                Ok(ControlFlow::Continue(()))
            })?;
            Ok(rows)
        }
    };
    let counts = scan.ahead().try_map(&files, |file| held_when_open(S::bytes_of(file)), open, count)?;
    Ok(counts.into_iter().fold(0, u64::saturating_add))
}

/// After an error, what `out` got is incomplete.
pub fn export(scan: &impl Scan, export: Export, out: &mut (dyn Write + Send)) -> Result<Exported> {
    let mut exporter = Exporter::new(export, scan.schema(), out)?;
    let _ =
        each_open_file(scan, |_| Ok(false), |file, opened| scan.read(file, opened, |batch| exporter.write(&batch)))?;
    exporter.finish()
}

/// `is_passed_over` is asked only while all earlier files have been read or passed over.
fn each_open_file<S: Scan>(
    scan: &S,
    is_passed_over: impl Fn(&S::File) -> Result<bool>,
    mut visit: impl FnMut(&S::File, S::Opened) -> Flow,
) -> Flow {
    let (ahead, mut runs) = (scan.ahead(), Runs::default());
    let mut read = |run: Vec<S::File>| {
        ahead.each(&run, |file| held_when_open(S::bytes_of(file)), |file| scan.open(file), &mut visit)
    };
    let flow = scan.each_file(|file| {
        if runs.open.is_empty() && is_passed_over(file)? {
            return Ok(ControlFlow::Continue(()));
        }
        runs.push(file.clone()).map_or(Ok(ControlFlow::Continue(())), &mut read)
    })?;
    if flow.is_break() { Ok(flow) } else { read(runs.open) }
}

/// Gathers files into ever longer runs, each to be fetched at once. A reader who stops early has not fetched much in vain.
pub(crate) struct Runs<T> {
    pub(crate) open: Vec<T>,
    length: usize,
}

impl<T> Default for Runs<T> {
    fn default() -> Self {
        Self { open: Vec::new(), length: 1 }
    }
}

impl<T> Runs<T> {
    /// Gives the run that this completes.
    pub(crate) fn push(&mut self, file: T) -> Option<Vec<T>> {
        self.open.push(file);
        if self.open.len() < self.length {
            return None;
        }
        self.length = (self.length * RUN_GROWTH).min(LONGEST_RUN);
        Some(std::mem::take(&mut self.open))
    }
}
