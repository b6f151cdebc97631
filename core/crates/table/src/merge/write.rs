//! Writes a change's new files: the rows that arrive, and those that stay of a file which loses others.

use std::{
    hash::Hash,
    ops::{ControlFlow, Range},
};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use lakeward_model::{Error, Result};
use lakeward_storage::{Monitor, Workers};

use super::{Change, Part, Source, parts::read, share_of};
use crate::rewrite::{FileWriter, Gatherer, TakeRows};

/// What one open file may hold: a row group, pages, and a part of the upload.
const WRITER_BYTES: Range<u64> = 48 << 20..192 << 20;

/// How a format writes files.
pub trait Sink: Sync {
    type Partition: Clone + Eq + Hash + Send;
    type Output: Send;

    /// Of the rows that it takes.
    fn schema(&self) -> &SchemaRef;

    fn target_bytes(&self) -> u64;

    fn partitions(&self, rows: &RecordBatch) -> Result<Vec<Self::Partition>>;

    fn create(&self, partition: Self::Partition) -> Result<impl FileWriter<File = Self::Output>>;

    fn rows_in(output: &Self::Output) -> u64;
}

/// Writes the rows that `feed` passes, one partition at a time. They are as large as the change's own.
pub fn write_rows<K: Sink, F>(
    sink: &K,
    change: &Change<F>,
    memory_bytes: u64,
    monitor: &dyn Monitor,
    feed: impl FnOnce(TakeRows<'_>) -> Result<()>,
) -> Result<Vec<K::Output>> {
    let (mut gatherer, mut taken) = (Gatherer::new(sink.schema(), share_of(memory_bytes))?, 0);
    feed(&mut |rows| {
        monitor.proceed()?;
        taken += rows.num_rows() as u64;
        let partitions = sink.partitions(&rows)?;
        gatherer.push(&rows, |row| (&partitions[row], &[]))
    })?;
    let files_for = |rows: u64| (rows as f64 * change.bytes_per_row / sink.target_bytes().max(1) as f64).ceil() as u64;
    let advance = |rows: u64| monitor.proceed().map(|()| monitor.advance(rows));
    let mut files = Vec::new();
    gatherer.write(files_for, |partition| sink.create(partition), advance, &mut files)?;
    ensure_written(taken, files.iter().map(K::rows_in).sum())?;
    Ok(files)
}

/// For each part, one file in that partition with the live rows that are not among the part's.
pub fn write_kept<S: Source, K: Sink>(
    source: &S,
    sink: &K,
    parts: Vec<(&Part<S::File>, K::Partition)>,
    monitor: &dyn Monitor,
) -> Result<Vec<K::Output>> {
    let columns = Vec::from_iter(0..source.columns().schema.fields().len());
    let rewrite = |(part, partition): (&Part<S::File>, K::Partition)| {
        let (kept, mut writer) = (part.with(part.kept()), sink.create(partition)?);
        let _ = read(source, std::slice::from_ref(&kept), &columns, |_, rows, _| {
            monitor.proceed()?;
            monitor.advance(rows.num_rows() as u64);
            writer.write(rows).map(ControlFlow::Continue)
        })?;
        let file = writer.finish()?;
        ensure_written(kept.rows.len(), K::rows_in(&file)).map(|()| file)
    };
    // A small file takes little memory, and most of its time goes by while it is fetched and stored.
    let largest = parts.iter().map(|(part, _)| part.bytes).max().unwrap_or(0);
    let each = largest.saturating_mul(16).clamp(WRITER_BYTES.start, WRITER_BYTES.end);
    Workers::new((source.context().memory_bytes / each) as usize).try_map(parts, rewrite)
}

fn ensure_written(expected: u64, written: u64) -> Result<()> {
    if expected == written {
        return Ok(());
    }
    Err(Error::failed(format!("{written} rows were written in place of {expected}.")).unchanged())
}
