//! The store, the clock, the cache and the limits that tables are opened with.

use std::sync::Arc;

use lakeward_model::{Error, Result, text};
use lakeward_storage::{Ahead, Clock, Location, Store};

use crate::Cache;

const DEFAULT_MEMORY_BYTES: u64 = 1 << 30;
/// A disk answers at once, so a little is enough to keep the cores busy.
const DISK_AHEAD_BYTES: u64 = 16 << 20;

/// What all tables of one process share.
#[derive(Clone)]
pub struct Context {
    pub store: Store,
    pub clock: Arc<dyn Clock>,
    pub cache: Arc<Cache>,
    pub allow_moved: bool,
    pub memory_bytes: u64,
}

impl Context {
    /// `allow_moved` permits changes to tables that lie elsewhere than their recorded location.
    pub fn new(store: Store, clock: Arc<dyn Clock>, allow_moved: bool) -> Self {
        Self { store, clock, cache: Arc::default(), allow_moved, memory_bytes: DEFAULT_MEMORY_BYTES }
    }

    #[must_use]
    pub fn with_store(&self, store: Store) -> Self {
        Self { store, ..self.clone() }
    }

    /// For following the metadata of the table that was found in `folder`.
    pub fn for_table_in(&self, folder: &Location) -> Result<Self> {
        Ok(self.with_store(self.store.for_table_in(folder)?))
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// For opening the files of the table in `folder` before their rows are read.
    pub fn ahead(&self, folder: &Location) -> Ahead {
        Ahead::new(self.store.workers(folder), self.ahead_bytes(folder))
    }

    pub(crate) fn ahead_bytes(&self, folder: &Location) -> u64 {
        (self.memory_bytes / 8).min(if folder.is_remote() { u64::MAX } else { DISK_AHEAD_BYTES })
    }

    /// The most that a file which is being written holds of its row group, and again of its columns' buffers.
    pub fn writer_share_bytes(&self) -> u64 {
        self.memory_bytes / 4
    }

    /// Sets what one scan or compaction may hold of rows, deletes and row groups.
    #[must_use]
    pub fn with_memory(self, memory_bytes: u64) -> Self {
        Self { memory_bytes, ..self }
    }
}

/// Refuses to read more than a caller's limit.
pub fn ensure_within(bytes: u64, most_bytes: Option<u64>) -> Result<()> {
    match most_bytes.filter(|most| bytes > *most) {
        Some(most) => Err(Error::refused(format!(
            "This would read up to {}, and the limit here is {}. Narrow it with a filter, or use the command line.",
            text::bytes(bytes),
            text::bytes(most)
        ))),
        None => Ok(()),
    }
}
