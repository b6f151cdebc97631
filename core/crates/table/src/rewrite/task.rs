//! One worker's part of a rewrite: a share of a group, read, sorted if need be, written and verified.

use std::{
    cell::Cell,
    ops::ControlFlow,
    sync::atomic::{AtomicBool, Ordering},
};

use arrow_array::RecordBatch;
use lakeward_model::{Cause, Error, ErrorKind, Result};
use lakeward_rows::{Column, Digest, Slice, ZOrder, held_when_open};
use lakeward_storage::Ahead;

use super::{FileWriter, Files, Gatherer, Group, Rewrite, Rewritten, RowOrder, TakeRows};

/// A share of one group, for one worker.
pub(super) struct Task<'a, F: Files> {
    rewrite: &'a Rewrite<'a, F>,
    group: &'a Group<F>,
    share: &'a [Slice],
    ahead: &'a Ahead,
    has_failed: &'a AtomicBool,
    /// The rows that it has got through since it last began, and those that the monitor has been told of.
    progress: Cell<[u64; 2]>,
    pub(super) done: Rewritten<F::Output>,
}

impl<'a, F: Files> Task<'a, F> {
    pub(super) fn new(
        rewrite: &'a Rewrite<'a, F>,
        group: &'a Group<F>,
        share: &'a [Slice],
        ahead: &'a Ahead,
        has_failed: &'a AtomicBool,
    ) -> Self {
        Self { rewrite, group, share, ahead, has_failed, progress: Cell::default(), done: Rewritten::default() }
    }

    pub(super) fn run(&mut self, sort_bytes: u64) -> Result<()> {
        match &self.group.partition {
            Some(partition) if !self.rewrite.is_sorted(self.group) => {
                let mut has_copied = false;
                match self.concatenate(partition, self.rewrite.copies_pages.then_some(&mut has_copied)) {
                    // A page that could not be taken over may still be read. If not, reading it names its file.
                    Err(error) if has_copied && error.cause == Some(Cause::Damaged) => {
                        self.done = Rewritten::default();
                        self.progress.update(|[_, told]| [0, told]);
                        self.concatenate(partition, None)?;
                    }
                    outcome => outcome?,
                }
            }
            _ => self.sort(sort_bytes)?,
        }
        if self.rewrite.verify { self.verify() } else { Ok(()) }
    }

    /// Without `has_copied`, it takes over no pages.
    fn concatenate(&mut self, partition: &F::Partition, mut has_copied: Option<&mut bool>) -> Result<()> {
        let (files, mut writer) = (self.rewrite.files, None);
        let create = |open: Option<_>| open.map_or_else(|| files.create(partition.clone()), Ok);
        self.each_input(|task, slice, opened| {
            let (input, mut is_copied) = (&task.group.inputs[slice.file], false);
            if let Some(has_copied) = has_copied.as_deref_mut().filter(|_| !slice.rows.is_empty())
                && let Some((stored, matching)) = files.as_stored(input, &opened)
            {
                let open = create(writer.take())?;
                let copied = writer.insert(open).copy(stored, slice.rows.clone(), matching);
                *has_copied |= copied != Ok(false);
                is_copied = copied?;
            }
            match (is_copied, task.rewrite.verify) {
                (false, _) => task.read(slice, opened, &mut |rows| {
                    let open = create(writer.take())?;
                    writer.insert(open).write(rows)
                }),
                (true, true) => task.read(slice, opened, &mut |_| Ok(())),
                (true, false) => {
                    let rows = slice.rows.end - slice.rows.start;
                    task.done.read_rows += rows;
                    task.done.live_rows += rows;
                    task.advance(rows)
                }
            }
        })?;
        self.done.files.extend(writer.map(FileWriter::finish).transpose()?);
        Ok(())
    }

    /// The share is the whole group.
    fn sort(&mut self, memory_bytes: u64) -> Result<()> {
        let (Rewrite { files, order, .. }, group) = (self.rewrite, self.group);
        let curve = if let RowOrder::Z(columns) = order { Some(self.learn_z_order(columns)?) } else { None };
        let mut gatherer = Gatherer::new(files.schema(), memory_bytes)?;
        let mut push = |rows: RecordBatch| {
            let keys = match (order, &curve) {
                (RowOrder::Linear(keys), _) => keys(&rows)?,
                (_, Some(curve)) => curve.keys(&rows)?.iter().map(|key| key.to_be_bytes().to_vec()).collect(),
                _ => vec![Vec::new(); rows.num_rows()],
            };
            match &group.partition {
                Some(partition) => gatherer.push(&rows, |row| (partition, &keys[row])),
                None => {
                    let partitions = files.partitions(&rows)?;
                    gatherer.push(&rows, |row| (&partitions[row], &keys[row]))
                }
            }
        };
        self.each_input(|task, slice, opened| task.read(slice, opened, &mut push))?;
        self.advance(self.done.read_rows - self.done.live_rows)?;
        let mut written = Vec::new();
        let outcome = gatherer.write(
            |rows| files.files_for(group, rows),
            |partition| files.create(partition),
            |rows| self.advance(rows),
            &mut written,
        );
        self.done.files = written;
        outcome
    }

    fn learn_z_order(&mut self, columns: &[Column]) -> Result<ZOrder> {
        ZOrder::learn(columns, self.group.recorded_rows(), |sample| {
            self.each_input(|task, slice, opened| {
                let take = &mut |rows| task.advance(0).and(sample(&rows));
                task.rewrite.files.read_sample(&task.group.inputs[slice.file], opened, columns, take)
            })
        })
    }

    fn each_input(&mut self, mut visit: impl FnMut(&mut Self, &Slice, F::Opened) -> Result<()>) -> Result<()> {
        let (files, inputs) = (self.rewrite.files, &self.group.inputs);
        let flow = self.ahead.each(
            self.share,
            |slice| held_when_open(inputs[slice.file].bytes),
            |slice| files.open(&inputs[slice.file]),
            |slice, opened| visit(self, slice, opened).map(ControlFlow::Continue),
        );
        flow.map(drop)
    }

    /// Passes the slice's live rows to `take`, and accounts for them.
    fn read(&mut self, slice: &Slice, opened: F::Opened, take: TakeRows<'_>) -> Result<()> {
        let (input, mut live_rows, mut digest) = (&self.group.inputs[slice.file], 0, Digest::default());
        let read_rows = self.rewrite.files.read(input, opened, slice.rows.clone(), &mut |rows| {
            self.advance(rows.num_rows() as u64)?;
            live_rows += rows.num_rows() as u64;
            if self.rewrite.verify {
                digest += Digest::of(&rows)?;
            }
            if rows.num_rows() > 0 { take(rows) } else { Ok(()) }
        })?;
        self.done.read_rows += read_rows;
        self.done.live_rows += live_rows;
        self.done.digest += digest;
        self.advance(read_rows - live_rows)
    }

    /// Fails if the work should stop.
    fn advance(&self, rows: u64) -> Result<()> {
        self.rewrite.monitor.proceed()?;
        if self.has_failed.load(Ordering::SeqCst) {
            return Err(Error::failed("Another part of the compaction failed."));
        }
        let [reached, told] = self.progress.get();
        self.progress.set([reached + rows, told.max(reached + rows)]);
        self.rewrite.monitor.advance((reached + rows).saturating_sub(told));
        Ok(())
    }

    fn verify(&self) -> Result<()> {
        let mut digest = Digest::default();
        for file in &self.done.files {
            let read = self.rewrite.files.read_back(file, &mut |rows| {
                digest += Digest::of(&rows)?;
                self.advance(0)
            });
            match read {
                // A new file that does not read is a fault, never a reason to go on with the other groups.
                Err(error) if error.kind == ErrorKind::Refused => return Err(error.with_kind(ErrorKind::Failed)),
                other => other?,
            }
        }
        if digest == self.done.digest {
            return Ok(());
        }
        Err(Error::failed(format!(
            "The new files read back with the digest {digest}, but the rows that went into them have {}.",
            self.done.digest
        ))
        .unchanged())
    }
}
