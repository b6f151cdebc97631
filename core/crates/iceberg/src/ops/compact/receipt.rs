//! Adds up what a compaction has committed, and words it.

use lakeward_model::{Error, Format, Receipt, Warning, text::counted};
use lakeward_table::rewrite::{Compacted, left_groups};

use super::{Compaction, rewrite::Rewritten};
use crate::{inventory::totals, manifest::DataFile};

#[derive(Clone, Default)]
pub(super) struct Achieved {
    snapshots: Vec<i64>,
    sums: Compacted,
}

impl Achieved {
    /// With one more commit.
    pub(super) fn and<'a>(
        &self,
        snapshot_id: i64,
        removed: &[DataFile],
        groups: impl Iterator<Item = &'a Rewritten>,
    ) -> Self {
        let mut next = self.clone();
        next.snapshots.push(snapshot_id);
        next.sums.dropped_delete_files += totals(removed).delete_files;
        next.sums.inputs = next.sums.inputs + totals(removed.iter().filter(|file| file.is_data()));
        for group in groups {
            next.sums.add(group, totals(&group.files).bytes);
        }
        next
    }

    /// `None` before the first commit.
    pub(super) fn summary(&self) -> Option<String> {
        Some(self.sums.summary(Format::Iceberg, &self.place()?))
    }

    fn place(&self) -> Option<String> {
        match self.snapshots.as_slice() {
            [] => None,
            [only] => Some(format!("snapshot {only}")),
            all @ [.., last] => Some(format!("{} snapshots, the last being {last}", all.len())),
        }
    }

    pub(super) fn receipt(&self, compaction: &Compaction, left: &[(String, Error)]) -> Receipt {
        // Only in the receipt of an earlier part, which is all that a job leaves if its process stops.
        let unreached = compaction.groups.len() as u64 - self.sums.groups - left.len() as u64;
        let unfinished = (unreached > 0).then(|| {
            Warning::new(
                format!("The job ended with {} still to do.", counted(unreached, "group")),
                "Plan the compaction again to see what remains.",
            )
        });
        let (place, last) = (self.place().unwrap_or_default(), self.snapshots.last().copied().unwrap_or(-1));
        Receipt {
            warnings: left_groups(left).into_iter().chain(unfinished).collect(),
            ..self.sums.receipt(Format::Iceberg, &place, last, compaction.groups.len(), compaction.verify)
        }
    }
}
