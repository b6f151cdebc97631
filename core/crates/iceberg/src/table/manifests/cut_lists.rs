//! Tells a manifest list that has lost entries from a summary that counts too many files.
//!
//! Cut between two blocks, a list is still valid Avro, and only its snapshot's totals give it away. But some
//! writers miscount, and later snapshots inherit their totals. So a short list is held against its neighbours.

use lakeward_model::{Error, Result, text};

use super::Table;
use crate::spec::snapshot::Snapshot;

/// Data and delete files, as a snapshot's manifest list counts them.
struct Counts {
    live: u64,
    /// By the snapshot itself.
    added: u64,
    removed: u64,
    /// How many more the summary's totals have.
    shortfall: u64,
}

impl Counts {
    /// What the parent must have had.
    fn before(&self) -> u64 {
        self.live.saturating_sub(self.added).saturating_add(self.removed)
    }
}

impl Table {
    pub(crate) fn ensure_list_complete(&self, snapshot: &Snapshot) -> Result<()> {
        let counts = self.counts(snapshot)?;
        if counts.shortfall == 0 || self.is_miscounted(snapshot, &counts) {
            return Ok(());
        }
        let cause = format!(
            "it looks truncated, with {} fewer than its snapshot's summary counts",
            text::counted(counts.shortfall, "file")
        );
        Err(Error::damaged(snapshot.manifest_list.as_deref().unwrap_or(self.pointer.file.as_str()), cause))
    }

    /// Whether one of these snapshots has a list that is shorter than its summary says, or cannot be read.
    pub(crate) fn has_short_list(&self, among: impl Fn(&Snapshot) -> bool + Sync) -> bool {
        let is_full = |snapshot| self.counts(snapshot).is_ok_and(|counts| counts.shortfall == 0);
        self.workers().map(&self.metadata.snapshots, |snapshot| among(snapshot) && !is_full(snapshot)).contains(&true)
    }

    fn is_miscounted(&self, snapshot: &Snapshot, own: &Counts) -> bool {
        let metadata = &self.metadata;
        if let Some(parent) = metadata.parent(snapshot) {
            let Ok(before) = self.counts(parent) else { return false };
            let has_own_files = match stated(snapshot, ["added-data-files", "added-delete-files"]) {
                Some(added) => own.added >= added,
                None => own.added > 0 || snapshot.operation() != "append",
            };
            return before.shortfall >= own.shortfall || (has_own_files && own.before() >= before.live);
        }
        if let Some(child) = metadata.snapshots.iter().find(|other| other.parent_id == Some(snapshot.id)) {
            return self
                .counts(child)
                .is_ok_and(|after| after.shortfall >= own.shortfall || after.before() == own.live);
        }
        // Without a neighbour, the totals must be off throughout the table. That includes its only snapshot.
        let is_short = |other: &Snapshot, least| self.counts(other).is_ok_and(|counts| counts.shortfall >= least);
        metadata.head().is_some_and(|head| head.id != snapshot.id && is_short(head, own.shortfall))
            || metadata.snapshots.iter().all(|other| is_short(other, 1))
    }

    fn counts(&self, snapshot: &Snapshot) -> Result<Counts> {
        let (mut live, mut added, mut removed) = (0_u64, 0_u64, 0_u64);
        for manifest in self.manifests(snapshot)?.iter() {
            // An absent count can be any number.
            let [new, kept, gone] = manifest.file_counts.map(|count| count.map_or(u64::MAX, i64::unsigned_abs));
            live = live.saturating_add(new).saturating_add(kept);
            if manifest.added_snapshot_id == Some(snapshot.id) {
                (added, removed) = (added.saturating_add(new), removed.saturating_add(gone));
            }
        }
        // Not every writer leaves an entry for a file that it removes.
        let removed = removed.max(stated(snapshot, ["deleted-data-files", "removed-delete-files"]).unwrap_or(0));
        let total = stated(snapshot, ["total-data-files", "total-delete-files"]).unwrap_or(0);
        Ok(Counts { live, added, removed, shortfall: total.saturating_sub(live) })
    }
}

fn stated(snapshot: &Snapshot, keys: [&str; 2]) -> Option<u64> {
    keys.into_iter().filter_map(|key| snapshot.count(key)).reduce(u64::saturating_add)
}
