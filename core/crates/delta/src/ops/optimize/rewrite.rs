//! Streams each group's live rows into its new files: one output file per worker at a time.

use std::{
    ops::ControlFlow,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use arrow_array::{ArrayRef, Int64Array, RecordBatch, cast::AsArray, types::Int64Type};
use arrow_schema::DataType;
use lakeward_linear::{Field, File, Kind, Reader, Wanted};
use lakeward_model::{Error, Result, RowsQuery};
use lakeward_rows::{Digest, Order, RowCodec, RowCollector, Slice, Sorter, UnnamedZone, ZOrder, arrow_error, slices};
use lakeward_storage::{Location, Monitor};
use rayon::prelude::*;

use super::{Group, Optimize};
use crate::{
    actions::Add,
    replay::Snapshot,
    write::{DataWriter, ROW_GROUP_BYTES},
};

/// Further cores encode columns for the workers.
const MOST_WORKERS: u64 = 8;
/// What a worker holds besides its row group and its sorted rows.
const WORKER_BYTES: u64 = 48 << 20;

#[derive(Default)]
pub(super) struct Rewritten {
    pub(super) files: Vec<Add>,
    pub(super) rows: u64,
    /// Of the rows as they were read, if the optimize verifies.
    pub(super) digest: Digest,
}

pub(super) struct Rewriter<'a> {
    optimize: &'a Optimize,
    /// With the hidden columns, and then each row's position.
    reader: Reader<'a>,
    /// Without the position.
    plain: Reader<'a>,
    monitor: &'a dyn Monitor,
    staged: Mutex<Vec<Location>>,
    failed: AtomicBool,
}

/// A part of a group, and the rows of each of the group's inputs before deletes.
struct Task<'a> {
    group: &'a Group,
    rows: &'a [u64],
    share: Vec<Slice>,
}

/// The columns in which a row's id and the version of its last update outlive a rewrite.
pub(super) fn hidden_columns(snapshot: &Snapshot) -> Vec<Field> {
    let keys =
        ["delta.rowTracking.materializedRowIdColumnName", "delta.rowTracking.materializedRowCommitVersionColumnName"];
    let column =
        |key: &&str| Some(Field::new(-1, snapshot.property(key)?, Kind::Primitive("long".to_owned(), DataType::Int64)));
    keys.iter()
        .map(column)
        .collect::<Option<_>>()
        .filter(|_| snapshot.uses("rowTracking", "delta.enableRowTracking"))
        .unwrap_or_default()
}

impl<'a> Rewriter<'a> {
    pub(super) fn new(optimize: &'a Optimize, monitor: &'a dyn Monitor) -> Result<Self> {
        let (about, definition) = (&optimize.table.about, &optimize.layout.definition);
        let (reader, plain) =
            (Reader::with_positions(about, definition)?, Reader::new(about, definition, &RowsQuery::default())?);
        Ok(Self { optimize, reader, plain, monitor, staged: Mutex::default(), failed: AtomicBool::new(false) })
    }

    /// Every file that it has begun to write.
    pub(super) fn staged(&self) -> Vec<Location> {
        lock(&self.staged).clone()
    }

    pub(super) fn rewrite(&self) -> Result<Rewritten> {
        let Optimize { groups, order, .. } = self.optimize;
        let rows_of =
            |add: &Arc<Add>| add.rows.map_or_else(|| Ok(self.reader.open(&(add.clone() as File), true)?.rows()), Ok);
        let rows: Vec<Vec<u64>> =
            groups.par_iter().map(|group| group.inputs.par_iter().map(rows_of).collect()).collect::<Result<_>>()?;
        let deleted: u64 = self
            .optimize
            .inputs()
            .filter_map(|add| Some(add.deletion_vector.as_ref()?.cardinality))
            .fold(0, u64::saturating_add);
        let expected = rows.iter().flatten().fold(0_u64, |sum, rows| sum.saturating_add(*rows)).saturating_sub(deleted);
        self.monitor.step("Rewriting rows", expected);
        let tasks =
            groups.iter().zip(&rows).flat_map(|(group, rows)| {
                let sizes: Vec<_> = rows.iter().zip(&group.inputs).map(|(rows, add)| (*rows, add.size)).collect();
                slices(&sizes, if order.is_some() { 1 } else { group.output_files })
                    .into_iter()
                    .map(move |share| Task { group, rows, share })
            });

        let (memory, fixed) = (self.optimize.table.about.context.memory_bytes, ROW_GROUP_BYTES + WORKER_BYTES);
        let workers = (memory / (fixed << u8::from(order.is_some())))
            .clamp(1, MOST_WORKERS.min(rayon::current_num_threads() as u64));
        let sort_bytes = (memory / workers).saturating_sub(fixed).max(memory / 8);
        let (queue, finished) = (Mutex::new(tasks), Mutex::new(Vec::new()));
        let next = || lock(&queue).next().filter(|_| !self.failed.load(Ordering::SeqCst));
        // Plain threads: in a work-stealing pool, a worker waiting for its columns would open more outputs.
        std::thread::scope(|scope| {
            for _ in 0..workers {
                scope.spawn(|| {
                    while let Some(task) = next() {
                        let outcome = self.run(&task, sort_bytes);
                        let is_failure = outcome.is_err();
                        lock(&finished).push(outcome);
                        self.failed.fetch_or(is_failure, Ordering::SeqCst);
                    }
                });
            }
        });

        let mut sum = Rewritten::default();
        for part in std::mem::take(&mut *lock(&finished)) {
            let part = part?;
            sum.files.extend(part.files);
            sum.rows += part.rows;
            sum.digest += part.digest;
        }
        let written: u64 = sum.files.iter().filter_map(|add| add.rows).sum();
        if (sum.rows, written) != (expected, expected) {
            return Err(Error::failed(format!(
                "The inputs have {expected} live rows; {} were read, and {written} were written. Nothing changed.",
                sum.rows
            )));
        }
        Ok(sum)
    }

    fn run(&self, task: &Task<'_>, sort_bytes: u64) -> Result<Rewritten> {
        let mut outputs =
            Outputs { rewriter: self, group: task.group, open: None, room: 0, rows_each: u64::MAX, files: Vec::new() };
        let mut outcome = match &self.optimize.order {
            None => self.read(task, |rows| outputs.write(rows))?,
            Some(order) => self.sort(task, order, sort_bytes, &mut outputs)?,
        };
        outputs.close()?;
        outcome.files = outputs.files;
        if self.optimize.verify {
            self.verify(&outcome)?;
        }
        Ok(outcome)
    }

    fn sort(
        &self,
        task: &Task<'_>,
        order: &Order,
        memory_bytes: u64,
        outputs: &mut Outputs<'_, '_>,
    ) -> Result<Rewritten> {
        let (codec, mut sorter) = (RowCodec::for_rows(&self.plain.schema)?, Sorter::new(memory_bytes));
        let mut push = |rows: &RecordBatch, keys: &mut dyn Iterator<Item = &[u8]>| {
            codec.encode(rows.columns())?.iter().zip(keys).try_for_each(|(row, key)| sorter.push(&[key], row.data()))
        };
        let outcome = match order {
            Order::Linear(terms) => {
                let keys = RowCodec::ordered(
                    terms.iter().map(|term| (term.column.field().data_type().clone(), term.options)),
                )?;
                let columns: Vec<_> = terms.iter().map(|term| term.column.clone()).collect();
                self.read(task, |rows| {
                    push(&rows, &mut keys.encode_keys(&columns, &rows)?.iter().map(|key| key.data()))
                })?
            }
            Order::Z(columns) => {
                let curve = ZOrder::learn(columns, task.rows.iter().sum(), |sample| {
                    self.each_batch(task, |rows| sample(&rows))
                })?;
                self.read(task, |rows| {
                    let keys: Vec<_> = curve.keys(&rows)?.into_iter().map(u128::to_be_bytes).collect();
                    push(&rows, &mut keys.iter().map(|key| &key[..]))
                })?
            }
        };
        outputs.rows_each = outcome.rows.div_ceil(task.group.output_files).max(1);
        let mut collector = RowCollector::new(&self.plain.schema)?;
        sorter.drain(|_, row| {
            collector.push(row);
            if collector.is_full() { self.proceed().and_then(|()| outputs.write(collector.take()?)) } else { Ok(()) }
        })?;
        outputs.write(collector.take()?).map(|()| outcome)
    }

    /// Passes the task's live rows to `take`, and accounts for them.
    fn read(&self, task: &Task<'_>, mut take: impl FnMut(RecordBatch) -> Result<()>) -> Result<Rewritten> {
        let mut outcome = Rewritten::default();
        self.each_batch(task, |rows| {
            self.monitor.advance(rows.num_rows() as u64);
            outcome.rows += rows.num_rows() as u64;
            if self.optimize.verify {
                outcome.digest += Digest::of(&rows)?;
            }
            take(rows)
        })?;
        Ok(outcome)
    }

    fn each_batch(&self, task: &Task<'_>, mut take: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        for slice in &task.share {
            let (add, recorded) = (&task.group.inputs[slice.file], task.rows[slice.file]);
            let file: File = add.clone();
            let (parquet, deleted) =
                (self.reader.open(&file, false)?.rebased(UnnamedZone::Refuse), self.reader.deleted(&file)?);
            if parquet.rows() != recorded {
                return Err(Error::failed(format!(
                    "{} has {} rows, but the log says {recorded}. Nothing changed.",
                    file.path(),
                    parquet.rows()
                )));
            }
            let _ = self.reader.read_part(
                &file,
                &parquet,
                &self.optimize.layout.definition,
                slice.rows.clone(),
                Wanted::AllBut(&deleted),
                |rows| {
                    self.proceed()?;
                    take(self.with_row_ids(add, &rows)?).map(ControlFlow::Continue)
                },
            )?;
        }
        Ok(())
    }

    /// Drops the positions. A stored row id or version wins over the one that the file's action implies.
    fn with_row_ids(&self, add: &Add, rows: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = rows.columns().to_vec();
        let (positions, own) = (columns.pop(), self.optimize.snapshot.definition.fields.len());
        if let (Some(positions), [ids, versions]) = (positions, &mut columns[own..]) {
            let filled = |stored: &ArrayRef, implied: &dyn Fn(i64) -> Option<i64>| -> ArrayRef {
                let pairs =
                    stored.as_primitive::<Int64Type>().iter().zip(positions.as_primitive::<Int64Type>().values());
                Arc::new(pairs.map(|(stored, position)| stored.or_else(|| implied(*position))).collect::<Int64Array>())
            };
            *ids = filled(ids, &|position| add.base_row_id?.checked_add(position));
            *versions = filled(versions, &|_| add.default_row_commit_version);
        }
        RecordBatch::try_new(self.plain.schema.clone(), columns).map_err(arrow_error)
    }

    fn proceed(&self) -> Result<()> {
        self.monitor.proceed()?;
        if self.failed.load(Ordering::SeqCst) {
            Err(Error::failed("Another part of the optimize failed."))
        } else {
            Ok(())
        }
    }

    fn verify(&self, outcome: &Rewritten) -> Result<()> {
        let mut digest = Digest::default();
        for add in &outcome.files {
            let _ = self.plain.read(&(Arc::new(add.clone()) as File), &self.optimize.layout.definition, |rows| {
                digest += Digest::of(&rows)?;
                self.proceed().map(ControlFlow::Continue)
            })?;
        }
        match digest == outcome.digest {
            true => Ok(()),
            false => Err(Error::failed(format!(
                "The new files read back with the digest {digest}, but the rows that went into them have {}. Nothing changed.",
                outcome.digest
            ))),
        }
    }
}

/// The new files of one task.
struct Outputs<'r, 'a> {
    rewriter: &'r Rewriter<'a>,
    group: &'r Group,
    open: Option<DataWriter<'a>>,
    /// The rows that the open file still takes.
    room: u64,
    rows_each: u64,
    files: Vec<Add>,
}

impl Outputs<'_, '_> {
    fn write(&mut self, mut rows: RecordBatch) -> Result<()> {
        let Optimize { table, layout, .. } = self.rewriter.optimize;
        while rows.num_rows() > 0 {
            if self.room == 0 {
                self.close()?;
                let (file, add) = layout.name(&table.about.folder, &self.group.inputs[0].partition_values)?;
                lock(&self.rewriter.staged).push(file.clone());
                (self.open, self.room) = (Some(layout.create(&table.writable_store(), &file, add)?), self.rows_each);
            }
            let taken = self.room.min(rows.num_rows() as u64) as usize;
            self.open.iter_mut().try_for_each(|writer| writer.write(&rows.slice(0, taken)))?;
            (rows, self.room) = (rows.slice(taken, rows.num_rows() - taken), self.room - taken as u64);
        }
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        self.files
            .extend(self.open.take().map(|writer| writer.finish(self.rewriter.optimize.table.now_ms())).transpose()?);
        Ok(())
    }
}

/// No lock here guards anything that a panic could leave half done.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
