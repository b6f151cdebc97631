//! One worker's part of a rewrite: a share of a group, read, sorted if need be, written and verified.

use std::sync::atomic::{AtomicBool, Ordering};

use arrow_array::RecordBatch;
use lakeward_model::{Error, ErrorKind, Result};
use lakeward_rows::{Column, Digest, Slice, ZOrder};

use super::{FileWriter, Files, Gatherer, Group, Rewrite, Rewritten, RowOrder};

/// A share of one group, for one worker.
pub(super) struct Task<'a, F: Files> {
    pub(super) rewrite: &'a Rewrite<'a, F>,
    pub(super) group: &'a Group<F>,
    pub(super) share: Vec<Slice>,
    pub(super) has_failed: &'a AtomicBool,
    pub(super) done: Rewritten<F::Output>,
}

impl<F: Files> Task<'_, F> {
    pub(super) fn run(&mut self, sort_bytes: u64) -> Result<()> {
        match &self.group.partition {
            Some(partition) if !self.rewrite.is_sorted(self.group) => self.copy(partition)?,
            _ => self.sort(sort_bytes)?,
        }
        if self.rewrite.verify { self.verify() } else { Ok(()) }
    }

    fn copy(&mut self, partition: &F::Partition) -> Result<()> {
        let (files, mut writer) = (self.rewrite.files, None);
        self.read(|rows| match &mut writer {
            Some(writer) => FileWriter::write(writer, rows),
            None => writer.insert(files.create(partition.clone())?).write(rows),
        })?;
        self.done.files.extend(writer.map(FileWriter::finish).transpose()?);
        Ok(())
    }

    /// The share is the whole group.
    fn sort(&mut self, memory_bytes: u64) -> Result<()> {
        let (Rewrite { files, order, .. }, group) = (self.rewrite, self.group);
        let curve = if let RowOrder::Z(columns) = order { Some(self.learn_z_order(columns)?) } else { None };
        let mut gatherer = Gatherer::new(files.schema(), memory_bytes)?;
        self.read(|rows| {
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
        })?;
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

    fn learn_z_order(&self, columns: &[Column]) -> Result<ZOrder> {
        ZOrder::learn(columns, self.group.recorded_rows(), |sample| {
            for input in &self.group.inputs {
                self.rewrite.files.read_sample(input, columns, &mut |rows| self.advance(0).and(sample(&rows)))?;
            }
            Ok(())
        })
    }

    /// Passes the share's live rows to `take`, and accounts for them.
    fn read(&mut self, mut take: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        for slice in &self.share {
            let (mut live_rows, mut digest) = (0, Digest::default());
            let read_rows =
                self.rewrite.files.read(&self.group.inputs[slice.file], slice.rows.clone(), &mut |rows| {
                    self.advance(rows.num_rows() as u64)?;
                    live_rows += rows.num_rows() as u64;
                    if self.rewrite.verify {
                        digest += Digest::of(&rows)?;
                    }
                    if rows.num_rows() > 0 { take(rows) } else { Ok(()) }
                })?;
            self.advance(read_rows - live_rows)?;
            self.done.read_rows += read_rows;
            self.done.live_rows += live_rows;
            self.done.digest += digest;
        }
        Ok(())
    }

    /// Fails if the work should stop.
    fn advance(&self, rows: u64) -> Result<()> {
        self.rewrite.monitor.proceed()?;
        if self.has_failed.load(Ordering::SeqCst) {
            return Err(Error::failed("Another part of the compaction failed."));
        }
        self.rewrite.monitor.advance(rows);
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
