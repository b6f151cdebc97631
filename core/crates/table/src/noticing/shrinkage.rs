//! How much a change has left of the partitions that it took rows from.

use std::{cmp::Reverse, collections::HashMap};

use lakeward_model::Result;
use lakeward_rows::Side;

use super::{
    FileFacts,
    profile::{Entry, Shrinkage},
    reads::{Outline, Reads},
    rules::{FEWEST_PARTITION_ROWS, PARTITION_SHARE},
};

const PARTITIONS_NAMED: usize = 5;

struct Loss {
    label: String,
    lost: u64,
    left: u64,
}

impl Reads<'_> {
    pub(super) fn shrinkage(&mut self, entry: &Entry, outline: &Outline) -> Result<Option<Shrinkage>> {
        let mut suspects: HashMap<&str, (u64, i64)> = HashMap::new();
        for (label, files) in outline.0.iter().filter(|(label, _)| !label.is_empty()) {
            let lost = rows_in(&files.removed).saturating_sub(rows_in(&files.added)).max(0).unsigned_abs();
            // The partition held at least the rows of the files that were removed.
            if lost >= FEWEST_PARTITION_ROWS && lost as f64 >= rows_in(&files.removed) as f64 * PARTITION_SHARE {
                suspects.insert(label, (lost, 0));
            }
        }
        if suspects.is_empty() {
            return Ok(None);
        }
        let count = |file: FileFacts| {
            if let Some((_, left)) = suspects.get_mut(file.partition.as_str()) {
                *left = left.saturating_add(file.net_rows());
            }
        };
        if !self.list((entry.id, Side::After), &[], count)? {
            return Ok(None);
        }
        let loss = |(label, (lost, left)): (&str, (u64, i64))| Loss {
            label: label.to_owned(),
            lost,
            left: left.max(0).unsigned_abs(),
        };
        Ok(sum_up(suspects.into_iter().map(loss).collect()))
    }

    /// For a load into a table that has just been emptied: the partitions that it does not bring back.
    pub(super) fn left_out_of_reload(
        &mut self,
        load: &Entry,
        outline: &Outline,
        earlier: &[Entry],
    ) -> Result<Option<Shrinkage>> {
        let is_reload =
            |removal: &&Entry| load.rows_before == 0 && removal.lost() > 0 && load.gained() >= removal.lost() / 2;
        let Some(removal) = earlier.last().filter(is_reload).filter(|_| !outline.0.contains_key("")) else {
            return Ok(None);
        };
        let mut held: HashMap<String, i64> = HashMap::new();
        for file in self.subject.changed_files(removal.id, &[])?.removed {
            let (more, rows) = (file.net_rows(), held.entry(file.partition).or_default());
            *rows = rows.saturating_add(more);
        }
        // Under another partitioning, none comes back by its name.
        if !held.keys().any(|label| outline.0.contains_key(label)) {
            return Ok(None);
        }
        let loss = |(label, rows): (String, i64)| {
            let left = outline.0.get(&label).map_or(0, |files| rows_in(&files.added)).max(0);
            Loss { label, lost: rows.saturating_sub(left).max(0).unsigned_abs(), left: left.unsigned_abs() }
        };
        Ok(sum_up(held.into_iter().map(loss).collect()))
    }
}

fn rows_in(files: &[FileFacts]) -> i64 {
    files.iter().map(FileFacts::net_rows).fold(0, i64::saturating_add)
}

/// Of those that are notable.
fn sum_up(mut losses: Vec<Loss>) -> Option<Shrinkage> {
    losses.retain(|Loss { lost, left, .. }| {
        *lost >= FEWEST_PARTITION_ROWS && *lost as f64 >= lost.saturating_add(*left) as f64 * PARTITION_SHARE
    });
    losses.sort_by(|one, other| (Reverse(one.lost), &one.label).cmp(&(Reverse(other.lost), &other.label)));
    let rows_lost = losses.iter().map(|loss| loss.lost).fold(0, u64::saturating_add);
    (!losses.is_empty()).then(|| Shrinkage {
        partitions: losses.len() as u64,
        emptied: losses.iter().filter(|loss| loss.left == 0).count() as u64,
        rows_before: losses.iter().map(|loss| loss.left).fold(rows_lost, u64::saturating_add),
        rows_lost,
        labels: losses.into_iter().take(PARTITIONS_NAMED).map(|loss| loss.label).collect(),
    })
}
