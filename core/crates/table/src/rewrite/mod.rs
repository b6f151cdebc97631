//! The one rewrite loop. It streams each group's live rows into new files, one open file for each worker, and proves
//! that no row was lost on the way. Committing the new files is the format's business.

mod gather;
mod memory;
pub mod preview;
mod receipt;
mod task;

use std::{
    hash::Hash,
    ops::Range,
    sync::atomic::{AtomicBool, Ordering},
};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
pub use gather::Gatherer;
use lakeward_model::{Error, ErrorKind, Result};
use lakeward_rows::{Column, Digest, Matching, ParquetReader, slices};
use lakeward_storage::{Monitor, Workers};
use memory::Size;
pub use memory::{Memory, reader_bytes};
pub use receipt::{Compacted, left_groups};
use task::Task;

pub type TakeRows<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<()>;
/// Gives each row of a batch the bytes that it is sorted by.
pub type SortKeys<'a> = Box<dyn Fn(&RecordBatch) -> Result<Vec<Vec<u8>>> + Sync + 'a>;

/// What a format supplies: how its files are read and written.
pub trait Files: Sync + Sized {
    type Input: Sync;
    type Opened: Send;
    type Output: Send;
    type Partition: Clone + Eq + Hash + Sync;

    fn schema(&self) -> &SchemaRef;

    /// Fetches what reading the input needs first. It may be called well before its turn.
    fn open(&self, input: &Input<Self::Input>) -> Result<Self::Opened>;

    /// The open file, if none of its rows is deleted and a new file stores nothing that it does not.
    fn as_stored<'o>(
        &self,
        input: &Input<Self::Input>,
        opened: &'o Self::Opened,
    ) -> Option<(&'o ParquetReader, Matching)>;

    /// Passes the live rows at these positions, and returns how many rows it went through, deleted ones included.
    fn read(
        &self,
        input: &Input<Self::Input>,
        opened: Self::Opened,
        rows: Range<u64>,
        take: TakeRows<'_>,
    ) -> Result<u64>;

    /// Passes rows with at least these columns. Deleted rows do no harm here.
    fn read_sample(
        &self,
        input: &Input<Self::Input>,
        opened: Self::Opened,
        _columns: &[Column],
        take: TakeRows<'_>,
    ) -> Result<()> {
        self.read(input, opened, 0..input.rows, take).map(drop)
    }

    /// Each row's partition, for a group that has none of its own.
    fn partitions(&self, _rows: &RecordBatch) -> Result<Vec<Self::Partition>> {
        Err(Error::refused("These rows cannot be moved to other partitions."))
    }

    /// How many files these of a sorted group's rows should fill.
    fn files_for(&self, group: &Group<Self>, _rows: u64) -> u64 {
        group.output_files
    }

    fn create(&self, partition: Self::Partition) -> Result<impl FileWriter<File = Self::Output>>;

    fn rows_in(output: &Self::Output) -> u64;

    fn read_back(&self, output: &Self::Output, take: TakeRows<'_>) -> Result<()>;

    /// These will not be committed, though other groups may be.
    fn withdraw(&self, _outputs: &[Self::Output]) {}
}

pub trait FileWriter {
    type File;

    fn write(&mut self, rows: RecordBatch) -> Result<()>;

    /// As [`lakeward_rows::ParquetWriter::copy`].
    fn copy(&mut self, _input: &ParquetReader, _rows: Range<u64>, _matching: Matching) -> Result<bool> {
        Ok(false)
    }

    fn finish(self) -> Result<Self::File>;
}

pub struct Input<F> {
    pub file: F,
    /// Before deletes.
    pub rows: u64,
    pub bytes: u64,
}

/// Files that are rewritten together, or not at all.
pub struct Group<F: Files> {
    pub inputs: Vec<Input<F::Input>>,
    /// `None` if each row goes wherever [`Files::partitions`] puts it.
    pub partition: Option<F::Partition>,
    pub output_files: u64,
    /// How many of the rows are deleted, if the metadata says.
    pub deleted_rows: Option<u64>,
}

pub enum RowOrder<'a> {
    AsRead,
    Linear(SortKeys<'a>),
    Z(&'a [Column]),
}

/// The outcome of a group, or of a share of one.
pub struct Rewritten<O> {
    pub files: Vec<O>,
    /// Before deletes.
    pub read_rows: u64,
    pub live_rows: u64,
    /// Of the live rows as they were read, if the rewrite verifies.
    pub digest: Digest,
}

pub struct Rewrite<'a, F> {
    pub files: &'a F,
    pub order: RowOrder<'a>,
    pub memory: Memory<'a>,
    /// Take over the inputs' compressed pages where they fit, instead of encoding every row anew.
    pub copies_pages: bool,
    /// Read the new files back, and compare their values with the inputs'.
    pub verify: bool,
    pub monitor: &'a dyn Monitor,
}

impl<F: Files> Rewrite<'_, F> {
    /// Each group's new files, or why it cannot be rewritten faithfully. Any other failure, such as an unreadable
    /// input, fails them all.
    pub fn run(&self, groups: &[Group<F>], step: &str) -> Result<Vec<Result<Rewritten<F::Output>>>> {
        let (mut shares, mut work, mut largest) = (Vec::new(), 0_u64, Size::default());
        for (index, group) in groups.iter().enumerate() {
            let sizes: Vec<_> = group.inputs.iter().map(|input| (input.rows, input.bytes)).collect();
            // Sorted rows are counted when they are read, and again when they are written.
            let (count, passes) = if self.is_sorted(group) { (1, 2) } else { (group.output_files, 1) };
            shares.extend(slices(&sizes, count).into_iter().map(|share| (index, share)));
            largest = largest.or_share_of(&sizes, count);
            work = work.saturating_add(group.recorded_rows().saturating_mul(passes));
        }
        self.monitor.step(step, work);

        let division = self.memory.divide(largest, groups.iter().any(|group| self.is_sorted(group)));
        let (ahead, has_failed) = (self.memory.ahead(division.workers.min(shares.len())), AtomicBool::new(false));
        let finished = Workers::new(division.workers).try_map(shares, |(index, share)| {
            let mut task = Task::new(self, &groups[index], &share, &ahead, &has_failed);
            match task.run(division.sort_bytes) {
                // Only the first failure is told, since it has stopped the other tasks.
                Err(error) if error.kind != ErrorKind::Refused && !has_failed.swap(true, Ordering::SeqCst) => {
                    Err(error)
                }
                outcome => Ok((index, task.done, outcome.err())),
            }
        })?;

        let mut sums: Vec<(Rewritten<F::Output>, Option<Error>)> = groups.iter().map(|_| Default::default()).collect();
        for (index, share, refusal) in finished {
            let (sum, first_refusal) = &mut sums[index];
            sum.files.extend(share.files);
            sum.read_rows += share.read_rows;
            sum.live_rows += share.live_rows;
            sum.digest += share.digest;
            *first_refusal = first_refusal.take().or(refusal);
        }
        let mut outcomes = Vec::new();
        for (group, (sum, refusal)) in groups.iter().zip(sums) {
            match refusal {
                Some(refusal) => {
                    self.files.withdraw(&sum.files);
                    outcomes.push(Err(refusal));
                }
                None => {
                    group.ensure_accounted_for(&sum)?;
                    outcomes.push(Ok(sum));
                }
            }
        }
        Ok(outcomes)
    }

    fn is_sorted(&self, group: &Group<F>) -> bool {
        !matches!(self.order, RowOrder::AsRead) || group.partition.is_none()
    }
}

impl<F: Files> Group<F> {
    pub fn recorded_rows(&self) -> u64 {
        self.inputs.iter().map(|input| input.rows).fold(0, u64::saturating_add)
    }

    fn ensure_accounted_for(&self, done: &Rewritten<F::Output>) -> Result<()> {
        let (recorded, written) = (self.recorded_rows(), done.files.iter().map(F::rows_in).sum::<u64>());
        let live = self.deleted_rows.map_or(done.live_rows, |deleted| recorded.saturating_sub(deleted));
        if (done.read_rows, done.live_rows, written) == (recorded, live, live) {
            return Ok(());
        }
        Err(Error::failed(format!(
            "The inputs record {recorded} rows, {live} of them live; {} were read, and {written} were written.",
            done.read_rows
        ))
        .unchanged())
    }
}

impl<O> Default for Rewritten<O> {
    fn default() -> Self {
        Self { files: Vec::new(), read_rows: 0, live_rows: 0, digest: Digest::default() }
    }
}
