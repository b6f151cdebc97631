//! Sets of rows, as positions in files: how they are read, narrowed, and set off against each other.

use std::{
    collections::HashMap,
    ops::{ControlFlow, Range},
    sync::{Arc, Mutex},
};

use arrow_array::{BooleanArray, RecordBatch};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_select::filter::filter_record_batch;
use lakeward_model::{Error, Result};
use lakeward_rows::{Column, Filter, Twins, arrow_error, held_when_open};
use lakeward_storage::lock;
use roaring::RoaringTreemap;

use super::{Source, Span, share_of, summaries::Hasher};
use crate::scan::{Flow, Runs};

/// So that the cores can share one large file. Between two pieces, rows that are not wanted are not read.
const ROWS_IN_A_PIECE: u64 = 1 << 21;

/// Some of the live rows of one data file.
#[derive(Clone)]
pub struct Part<F> {
    pub path: Arc<str>,
    pub file: F,
    pub bytes: u64,
    /// Deleted ones included.
    pub stored_rows: u64,
    pub live: Arc<RoaringTreemap>,
    pub rows: RoaringTreemap,
}

/// The rows of an earlier state, and those of a later one.
pub type Sides<F> = [Vec<Part<F>>; 2];

impl<F: Clone> Part<F> {
    /// All the rows but the deleted ones.
    pub fn new(path: &str, file: F, bytes: u64, stored_rows: u64, deleted: &RoaringTreemap) -> Self {
        let mut rows = RoaringTreemap::new();
        rows.insert_range(0..stored_rows);
        rows -= deleted;
        Self { path: path.into(), file, bytes, stored_rows, live: Arc::new(rows.clone()), rows }
    }

    pub fn is_whole(&self) -> bool {
        self.rows.len() == self.live.len()
    }

    /// The positions that are not live once these rows have left.
    pub fn deleted_afterwards(&self) -> RoaringTreemap {
        let mut all = RoaringTreemap::new();
        all.insert_range(0..self.stored_rows);
        all - self.kept()
    }

    /// For one file in two states: the rows that are live in the first alone, and in the second alone.
    pub fn differences([before, after]: [Self; 2]) -> [Self; 2] {
        [before.with(&before.rows - &after.rows), after.with(&after.rows - &before.rows)]
    }

    pub(super) fn kept(&self) -> RoaringTreemap {
        &*self.live - &self.rows
    }

    pub(super) fn with(&self, rows: RoaringTreemap) -> Self {
        let Self { path, file, bytes, stored_rows, live, .. } = self;
        Self {
            path: path.clone(),
            file: file.clone(),
            bytes: *bytes,
            stored_rows: *stored_rows,
            live: live.clone(),
            rows,
        }
    }

    fn pieces(&self) -> Vec<Range<u64>> {
        let (mut pieces, mut ahead, mut behind) = (Vec::new(), self.rows.iter(), 0);
        while let Some(first) = ahead.next() {
            let end = first + ROWS_IN_A_PIECE;
            behind = self.rows.rank(end - 1).max(behind + 1);
            pieces.push(first..self.rows.select(behind - 1).unwrap_or(first) + 1);
            ahead.advance_to(end);
        }
        pieces
    }
}

pub(super) fn count<F>(parts: &[Part<F>]) -> u64 {
    parts.iter().map(|part| part.rows.len()).sum()
}

pub(super) fn by_path<F>(parts: &[Part<F>]) -> HashMap<&str, &Part<F>> {
    parts.iter().map(|part| (&*part.path, part)).collect()
}

pub(super) fn without<F: Clone>(parts: &[Part<F>], others: &[Part<F>]) -> Vec<Part<F>> {
    let others = by_path(others);
    let rest = parts.iter().map(|part| match others.get(&*part.path) {
        Some(other) => part.with(&part.rows - &other.rows),
        None => part.clone(),
    });
    rest.filter(|part| !part.rows.is_empty()).collect()
}

pub(super) fn files<S: Source>(source: &S, state: i64, filter: &Filter) -> Result<Vec<Part<S::File>>> {
    let mut parts = Vec::new();
    let _ = source.each_file(state, filter, &mut |part| {
        parts.push(part);
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(parts)
}

/// The same files in ever longer runs, for a reader that may stop early.
pub(super) fn each_run<S: Source>(
    source: &S,
    state: i64,
    filter: &Filter,
    mut visit: impl FnMut(Vec<Part<S::File>>) -> Flow,
) -> Flow {
    let mut runs = Runs::default();
    let flow = source
        .each_file(state, filter, &mut |part| runs.push(part).map_or(Ok(ControlFlow::Continue(())), &mut visit))?;
    if flow.is_break() { Ok(flow) } else { visit(runs.open) }
}

/// With the rows that were only carried along.
pub(super) fn changed<S: Source>(source: &S, span: Span) -> Result<Sides<S::File>> {
    Ok(source.changes(&[span], &Filter::EVERYTHING)?.pop().unwrap_or_default())
}

/// Passes the parts' rows in order, with the position of their part and their positions in its file.
pub(super) fn read<S: Source>(
    source: &S,
    parts: &[Part<S::File>],
    columns: &[usize],
    mut take: impl FnMut(usize, RecordBatch, &[u64]) -> Flow,
) -> Flow {
    let read = |(at, piece): &Piece, opened| {
        read_piece(source, (&parts[*at], opened), columns, piece.clone(), |rows, positions| take(*at, rows, positions))
    };
    let bytes = |(at, _): &Piece| held_when_open(parts[*at].bytes);
    source.ahead().each(&pieces(parts), bytes, |(at, _)| source.open(&parts[*at].file), read)
}

/// The position of a part, and some consecutive rows of its file.
type Piece = (usize, Range<u64>);

fn pieces<F: Clone>(parts: &[Part<F>]) -> Vec<Piece> {
    parts.iter().enumerate().flat_map(|(at, part)| part.pieces().into_iter().map(move |rows| (at, rows))).collect()
}

fn read_piece<S: Source>(
    source: &S,
    (part, opened): (&Part<S::File>, S::Opened),
    columns: &[usize],
    piece: Range<u64>,
    mut take: impl FnMut(RecordBatch, &[u64]) -> Flow,
) -> Flow {
    let (mut start, mut positions, mut wanted) = (piece.start, Vec::new(), part.rows.iter());
    wanted.advance_to(start);
    let mut wanted = wanted.peekable();
    let flow = source.read(&part.file, opened, columns, piece.clone(), &mut |batch| {
        let first = start;
        start += batch.num_rows() as u64;
        positions.clear();
        positions.extend(std::iter::from_fn(|| wanted.next_if(|position| *position < start)));
        if positions.is_empty() {
            return Ok(ControlFlow::Continue(()));
        }
        if positions.len() == batch.num_rows() {
            return take(batch, &positions);
        }
        let mut marks = BooleanBufferBuilder::new(batch.num_rows());
        marks.append_n(batch.num_rows(), false);
        positions.iter().for_each(|position| marks.set_bit((position - first) as usize, true));
        take(filter_record_batch(&batch, &BooleanArray::new(marks.finish(), None)).map_err(arrow_error)?, &positions)
    })?;
    if flow.is_continue() && start != piece.end {
        return Err(Error::damaged(&part.path, "it has fewer rows than the table's metadata says"));
    }
    Ok(flow)
}

/// Reads on all cores, in no order. `work` gets the position of the part, some rows, and their positions in the file.
pub(super) fn scan<S: Source>(
    source: &S,
    parts: &[Part<S::File>],
    columns: &[usize],
    work: impl Fn(usize, &RecordBatch, &[u64]) -> Result<()> + Sync,
) -> Result<()> {
    let scan_piece = |(at, piece): &Piece, opened| {
        let take = |batch, positions: &[u64]| work(*at, &batch, positions).map(ControlFlow::Continue);
        read_piece(source, (&parts[*at], opened), columns, piece.clone(), take).map(drop)
    };
    let bytes = |(at, _): &Piece| held_when_open(parts[*at].bytes);
    source.ahead().try_map(&pieces(parts), bytes, |(at, _)| source.open(&parts[*at].file), scan_piece).map(drop)
}

/// The rows that pass a test of these columns.
pub(super) fn select<S: Source>(
    source: &S,
    parts: &[Part<S::File>],
    columns: &[usize],
    test: impl Fn(&RecordBatch) -> Result<BooleanBuffer> + Sync,
) -> Result<Vec<Part<S::File>>> {
    let passing: Vec<Mutex<RoaringTreemap>> = parts.iter().map(|_| Mutex::default()).collect();
    scan(source, parts, columns, |at, batch, positions| {
        let marks = test(batch)?;
        lock(&passing[at]).extend(marks.set_indices().map(|row| positions[row]));
        Ok(())
    })?;
    let selected = parts.iter().zip(&passing).map(|(part, rows)| part.with(std::mem::take(&mut lock(rows))));
    Ok(selected.filter(|part| !part.rows.is_empty()).collect())
}

/// What is left of each side once the rows that agree in `columns` have paired off, one for one.
pub(super) fn net<S: Source>(
    source: &S,
    [before, after]: Sides<S::File>,
    columns: &[Column],
) -> Result<Sides<S::File>> {
    if count(&before) == 0 || count(&after) == 0 {
        return Ok([before, after]);
    }
    let (split, first_after) = (before.len(), before.iter().map(|part| part.stored_rows).sum::<u64>());
    let mut unpaired = among_equal(source, &[before, after].concat(), columns, |equal| {
        let earlier = equal.partition_point(|number| *number < first_after);
        let later = equal.len() - earlier;
        if earlier > later { &equal[later..earlier] } else { &equal[2 * earlier..] }
    })?;
    let mut sides = [unpaired.drain(..split).collect(), unpaired];
    sides.iter_mut().for_each(|side: &mut Vec<_>| side.retain(|part| !part.rows.is_empty()));
    Ok(sides)
}

/// The rows that agree with another in `columns`.
pub(super) fn repeated<S: Source>(
    source: &S,
    parts: &[Part<S::File>],
    columns: &[Column],
) -> Result<Vec<Part<S::File>>> {
    among_equal(source, parts, columns, |equal| if equal.len() > 1 { equal } else { &[] })
}

/// Numbers the stored rows of all parts, and gives each part with those that `pick` chooses among equal ones.
fn among_equal<S: Source>(
    source: &S,
    parts: &[Part<S::File>],
    columns: &[Column],
    pick: impl Fn(&[u64]) -> &[u64] + Sync,
) -> Result<Vec<Part<S::File>>> {
    let mut firsts = vec![0_u64];
    for (at, part) in parts.iter().enumerate() {
        firsts.push(firsts[at].saturating_add(part.stored_rows));
    }
    if firsts[parts.len()] > Twins::MOST_ROWS {
        return Err(Error::refused("Lakeward compares up to a trillion rows at once. Narrow it with a condition."));
    }
    let (twins, hasher) = (Twins::new(share_of(source.context().memory_bytes)), Hasher::new(columns)?);
    scan(source, parts, &source.columns().roots(columns), |at, batch, positions| {
        twins.add(hasher.hashes(batch)?.into_iter().zip(positions.iter().map(|position| firsts[at] + position)))
    })?;
    let mut picked = RoaringTreemap::new();
    twins.pick(pick, |numbers| picked.extend(numbers))?;
    let mut numbers = picked.iter().peekable();
    let own = |(part, ends): (&Part<S::File>, &[u64])| {
        part.with(std::iter::from_fn(|| numbers.next_if(|number| *number < ends[1])).map(|n| n - ends[0]).collect())
    };
    Ok(parts.iter().zip(firsts.windows(2)).map(own).collect())
}
