//! Compares the rows on both sides of a change, to tell those that it changed from those that it carried along.

use std::collections::{BTreeMap, HashSet};

use arrow_array::RecordBatch;
use lakeward_model::Result;
use lakeward_rows::{RowHashes, Side, value_at};
use twox_hash::XxHash3_64;

use super::{
    ChangedFiles, FileFacts, FileRole, Statistics, TableColumn,
    measure::sum_up,
    profile::{Entry, Files},
    reads::{Cost, Outline, Reads},
};

/// Of more new rows than these, no statistics are gathered.
const MOST_NEW_ROWS: u64 = 100_000;

pub(super) struct Compared {
    pub(super) updated: u64,
    pub(super) lost: u64,
    /// No partition stands for another.
    pub(super) is_whole: bool,
    /// For a merge that rewrote files: the statistics of the rows that it brought.
    pub(super) new_rows: Option<Files>,
}

impl Reads<'_> {
    /// If there is too much to read, some partitions stand for all. With `whole_partitions`, also the files that the
    /// change left in place are read.
    pub(super) fn compare(
        &mut self,
        entry: &Entry,
        outline: &Outline,
        whole_partitions: bool,
    ) -> Result<Option<Compared>> {
        let listed = if whole_partitions { self.changed_partitions(entry, outline)? } else { None };
        let partitions = match &listed {
            Some(listed) => listed,
            None if whole_partitions => return Ok(None),
            None => &outline.0,
        };
        let (mut rewritten, fresh): (Vec<_>, Vec<_>) =
            partitions.iter().partition(|(_, files)| !files.removed.is_empty());
        rewritten.sort_by_key(|(label, _)| XxHash3_64::oneshot(label.as_bytes()));
        let all_before =
            Cost::of(rewritten.iter().flat_map(|(_, files)| &files.removed).filter(|file| file.is_data())).rows;
        let fresh: Vec<&FileFacts> =
            fresh.iter().flat_map(|(_, files)| &files.added).filter(|file| file.is_data()).collect();

        let (mut cost, mut before, mut after) = (Cost::default(), Vec::new(), Vec::new());
        for (_, files) in rewritten {
            let with_it = cost.plus(Cost::of(files.added.iter().chain(&files.removed)));
            if self.budget.allows(with_it) {
                cost = with_it;
                before.extend(files.removed.iter().filter(|file| file.is_data()));
                after.extend(files.added.iter().filter(|file| file.is_data()));
            }
        }
        let sampled = Cost::of(before.iter().copied()).rows;
        if sampled == 0 || !self.budget.spend(cost) {
            return Ok(None);
        }
        let is_whole = sampled == all_before;
        let is_merge = is_whole && !whole_partitions && entry.gained() > 0 && entry.gained() <= MOST_NEW_ROWS;
        let mut new_rows =
            (is_merge && self.budget.spend(Cost::of(fresh.iter().copied()))).then(|| no_rows(self.columns));

        let (mut old, mut new) = (self.hashes((entry.id, Side::Before), &before, &[])?, RowHashes::default());
        let paths = |files: &[&'_ FileFacts]| files.iter().map(|file| file.path.clone()).collect::<Vec<_>>();
        for (files, is_rewritten) in [(paths(&after), true), (paths(&fresh), false)] {
            if files.is_empty() || (!is_rewritten && new_rows.is_none()) {
                continue;
            }
            let files = HashSet::from_iter(files.iter().map(String::as_str));
            self.subject.read(entry.id, Side::After, &files, &mut |rows| {
                if let Some(gathered) = new_rows.as_mut().filter(|gathered| gathered.rows <= MOST_NEW_ROWS) {
                    gather(gathered, &old.new_among(rows)?, self.columns);
                }
                if is_rewritten { new.add(rows, &[]) } else { Ok(()) }
            })?;
        }
        let (sizes, shared) = ([old.rows(), new.rows()], old.shared_with(new));
        let [removed, added] = sizes.map(|rows| ((rows - shared) as f64 * all_before as f64 / sampled as f64) as u64);
        let new_rows = new_rows.filter(|gathered| gathered.rows <= MOST_NEW_ROWS);
        Ok(Some(Compared {
            updated: removed.min(added),
            lost: removed.saturating_sub(added).saturating_sub(Cost::of(fresh).rows),
            is_whole,
            new_rows: new_rows.map(|gathered| sum_up(&[&gathered], self.columns)),
        }))
    }

    /// All their data files, before the change as removed and after it as added.
    fn changed_partitions(
        &mut self,
        entry: &Entry,
        outline: &Outline,
    ) -> Result<Option<BTreeMap<String, ChangedFiles>>> {
        let mut listed = BTreeMap::<String, ChangedFiles>::new();
        // Deletes that belong to no partition apply to all.
        let is_changed = |file: &FileFacts| outline.0.contains_key(&file.partition) || outline.0.contains_key("");
        for side in [Side::Before, Side::After] {
            let keep = |file: FileFacts| {
                if file.is_data() && is_changed(&file) {
                    let files = listed.entry(file.partition.clone()).or_default();
                    if side == Side::Before { &mut files.removed } else { &mut files.added }.push(file);
                }
            };
            if !self.list((entry.id, side), &[], keep)? {
                return Ok(None);
            }
        }
        Ok(Some(listed))
    }
}

fn no_rows(columns: &[TableColumn]) -> FileFacts {
    let columns = vec![Statistics { nulls: Some(0), ..Statistics::default() }; columns.len()];
    FileFacts {
        path: String::new(),
        role: FileRole::Data,
        partition: String::new(),
        bytes: 0,
        rows: 0,
        deleted_rows: 0,
        columns,
    }
}

/// Widens the statistics as if the rows were written into that file.
fn gather(file: &mut FileFacts, rows: &RecordBatch, columns: &[TableColumn]) {
    file.rows += rows.num_rows() as u64;
    for (column, own) in columns.iter().zip(&mut file.columns) {
        // A column that was added later.
        let Ok(values) = column.values_in(rows) else {
            own.nulls = None;
            continue;
        };
        own.nulls = own.nulls.map(|nulls| nulls + values.logical_null_count() as u64);
        for value in (0..rows.num_rows()).filter_map(|row| value_at(&values, row)).filter(|value| !value.is_nan()) {
            if own.lower.as_ref().is_none_or(|lower| value < *lower) {
                own.lower = Some(value.clone());
            }
            if own.upper.as_ref().is_none_or(|upper| value > *upper) {
                own.upper = Some(value);
            }
        }
    }
}
