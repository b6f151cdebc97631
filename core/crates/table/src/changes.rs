//! The files that came and went between two states, and the order of a list of files.

use std::collections::BTreeSet;

use lakeward_model::{FileChanges, FileRow, FileSort, Paging, Totals};

/// A file on one side of a change.
pub trait ChangedFile {
    /// Like `day=2026-12-25`, one for each partition field.
    fn partition_pairs(&self) -> Vec<String>;

    fn totals(&self) -> Totals;

    fn row(&self) -> FileRow;
}

/// Each side is in the order of its partitions. `paging` applies to both.
pub fn describe<F: ChangedFile>(added: Vec<F>, removed: Vec<F>, paging: Paging) -> FileChanges {
    let partitions: BTreeSet<_> = added.iter().chain(&removed).map(F::partition_pairs).collect();
    let mut shared_values = partitions.first().cloned().unwrap_or_default();
    shared_values.retain(|pair| partitions.iter().all(|pairs| pairs.contains(pair)));
    FileChanges {
        added_totals: added.iter().map(F::totals).sum(),
        removed_totals: removed.iter().map(F::totals).sum(),
        added: paging.cut(added).map(|file| file.row()),
        removed: paging.cut(removed).map(|file| file.row()),
        partitions: partitions.len() as u64,
        shared_values,
    }
}

/// Lower comes first. Files of one rank go by their paths.
pub fn rank(sort: FileSort, bytes: u64, rows: u64) -> u64 {
    match sort {
        FileSort::Smallest => bytes,
        FileSort::Largest => u64::MAX - bytes,
        FileSort::Rows => u64::MAX - rows,
        FileSort::Path => 0,
    }
}
