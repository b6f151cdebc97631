//! How many workers a rewrite has, and what each may hold.

use lakeward_rows::ParquetWriter;
use lakeward_storage::{Ahead, Location, Upload, Workers};

use crate::Context;

/// Further cores work on columns for the workers.
const MOST_WORKERS: u64 = 8;
/// There a worker with a small share mostly waits for its first file and for its upload.
const MOST_WORKERS_IN_A_BUCKET: u64 = 32;
/// The batches that a worker has under way.
const BATCH_BYTES: u64 = 24 << 20;
/// A full dictionary and a page.
const READER_COLUMN_BYTES: u64 = 2 << 20;
/// What a value takes in a column's buffers.
const VALUE_BYTES: u64 = 16;

pub struct Memory<'a> {
    pub context: &'a Context,
    pub folder: &'a Location,
    /// Leaf columns.
    pub columns: usize,
    pub row_group_bytes: u64,
    /// What all workers share, such as the keys of equality deletes.
    pub shared_bytes: u64,
    pub most_workers: u64,
}

/// Of the largest share.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    rows: u64,
    bytes: u64,
    rows_in_a_file: u64,
}

pub(super) struct Division {
    pub(super) workers: usize,
    /// What each may hold of sorted rows.
    pub(super) sort_bytes: u64,
}

/// To read a file row by row, all its columns are open at once.
pub fn reader_bytes(columns: usize, rows_in_the_file: u64) -> u64 {
    columns as u64 * rows_in_the_file.saturating_mul(VALUE_BYTES).min(READER_COLUMN_BYTES)
}

impl Size {
    /// `files` are a group's, as rows and bytes.
    pub(super) fn or_share_of(self, files: &[(u64, u64)], shares: u64) -> Self {
        let share = |part: fn(&(u64, u64)) -> u64| files.iter().map(part).fold(0, u64::saturating_add) / shares.max(1);
        Self {
            rows: self.rows.max(share(|(rows, _)| *rows)),
            bytes: self.bytes.max(share(|(_, bytes)| *bytes)),
            rows_in_a_file: files.iter().map(|(rows, _)| *rows).fold(self.rows_in_a_file, u64::max),
        }
    }
}

impl Memory<'_> {
    /// For each of so many workers. On a disk, helpers would only take turns with those that keep the cores busy.
    pub(super) fn ahead(&self, workers: usize) -> Ahead {
        let is_useful = self.folder.is_remote() || workers < Workers::cores();
        let budget = if is_useful { self.context.ahead_bytes(self.folder) / workers.max(1) as u64 } else { 0 };
        Ahead::new(self.context.store.workers(self.folder), budget)
    }

    pub(super) fn divide(&self, largest: Size, is_sorted: bool) -> Division {
        let (total, worker_bytes) = (self.context.memory_bytes, self.worker_bytes(largest));
        let free = total - self.shared_bytes.min(total / 2) - self.context.ahead_bytes(self.folder);
        let useful = match self.folder.is_remote() && !is_sorted {
            true => MOST_WORKERS_IN_A_BUCKET,
            false => MOST_WORKERS.min(Workers::cores() as u64),
        };
        let fitting =
            free / if is_sorted { worker_bytes + worker_bytes.max(largest.bytes.min(total / 4)) } else { worker_bytes };
        let workers = fitting.min(self.most_workers).clamp(1, useful);
        Division { workers: workers as usize, sort_bytes: (free / workers).saturating_sub(worker_bytes).max(total / 8) }
    }

    /// Besides its sorted rows.
    fn worker_bytes(&self, largest: Size) -> u64 {
        // The table may compress less than its inputs do.
        let written = largest.bytes.saturating_mul(4);
        let buffers = (self.columns as u64).saturating_mul(largest.rows).saturating_mul(2 * VALUE_BYTES);
        let buffers =
            buffers.min(ParquetWriter::wanted_buffer_bytes(self.columns)).min(self.context.writer_share_bytes());
        BATCH_BYTES
            + reader_bytes(self.columns, largest.rows_in_a_file)
            + buffers
            + written.min(self.row_group_bytes)
            + written.min(Upload::most_bytes(self.folder))
    }
}
