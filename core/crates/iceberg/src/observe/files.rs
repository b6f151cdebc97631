//! The files that a commit added and removed.

use std::{collections::BTreeSet, sync::Mutex};

use hashbrown::{HashMap, HashSet};
use lakeward_model::{Result, Tolerant};
use lakeward_storage::lock;
use lakeward_table::observe::FileEvent;

use super::is_change_by;
use crate::{
    Table,
    manifest::{Depth, Entry, ManifestFile},
    spec::{metadata::TableMetadata, snapshot::Snapshot},
};

const FILE_COUNTS: [&str; 4] = ["added-data-files", "deleted-data-files", "added-delete-files", "removed-delete-files"];
/// A larger commit is read only in its turn.
const MOST_PREPARED_FILES: u64 = 2000;

/// Keeps what was read of commits before their turn, by the manifest lists of a commit's parent and of itself.
#[derive(Default)]
pub(super) struct ChangedFiles(Mutex<HashMap<Lists, Option<Vec<FileEvent>>>>);

/// The manifest lists of the two snapshots.
type Lists = [Option<String>; 2];

impl ChangedFiles {
    /// Reads the newest commit of a version, unless it is `known`. A failure shows when that commit's turn comes.
    pub(super) fn prepare(&self, table: &Table, metadata: &TableMetadata, known: Option<&BTreeSet<i64>>) {
        let newest = metadata.snapshots.iter().max_by_key(|snapshot| (snapshot.sequence_number, snapshot.timestamp_ms));
        let is_due = |snapshot: &&Snapshot| {
            known.is_none_or(|known| !known.contains(&snapshot.id))
                && snapshot.manifest_list.is_some()
                && stated_files(snapshot) <= MOST_PREPARED_FILES
        };
        let Some((snapshot, base)) = newest.filter(is_due).map(|newest| (newest, metadata.parent(newest))) else {
            return;
        };
        if let Ok(events) = changed_files(table, base, snapshot) {
            lock(&self.0).insert(lists(base, snapshot), events);
        }
    }

    /// `base` is the snapshot that it follows, if the table still has that.
    pub(super) fn of(
        &self,
        table: &Table,
        base: Option<&Snapshot>,
        snapshot: &Snapshot,
    ) -> Result<Option<Vec<FileEvent>>> {
        let prepared = lock(&self.0).remove(&lists(base, snapshot));
        prepared.map_or_else(|| changed_files(table, base, snapshot), Ok)
    }
}

fn lists(base: Option<&Snapshot>, snapshot: &Snapshot) -> [Option<String>; 2] {
    [base.map(|base| base.manifest_list.clone().unwrap_or_default()), snapshot.manifest_list.clone()]
}

/// By its summary.
pub(super) fn stated_files(snapshot: &Snapshot) -> u64 {
    FILE_COUNTS.iter().filter_map(|key| snapshot.count(key)).fold(0, u64::saturating_add)
}

/// Writers need not mark what they remove, so a snapshot is compared with its base while that can be read.
fn changed_files(table: &Table, base: Option<&Snapshot>, snapshot: &Snapshot) -> Result<Option<Vec<FileEvent>>> {
    if let Some(base) = base
        && let Some(events) = files_against(table, base, snapshot).none_if_permanent()?
    {
        return Ok(Some(events));
    }
    own_files(table, snapshot).none_if_permanent()
}

fn files_against(table: &Table, base: &Snapshot, snapshot: &Snapshot) -> Result<Vec<FileEvent>> {
    let (old, new) = (table.manifests(base)?, table.manifests(snapshot)?);
    // Manifests that both list cannot differ.
    let live_in_unshared = |own: &[ManifestFile], other: &[ManifestFile]| -> Result<HashSet<_>> {
        let shared: HashSet<_> = other.iter().map(|manifest| &manifest.path).collect();
        let mut files = HashSet::new();
        for manifest in own.iter().filter(|manifest| !shared.contains(&manifest.path)) {
            let live = table.entries(manifest, Depth::Outline)?.into_iter().filter(Entry::is_live);
            files.extend(live.map(|entry| (entry.file.path, entry.file.blob)));
        }
        Ok(files)
    };
    let (mut before, after) = (live_in_unshared(&old, &new)?, live_in_unshared(&new, &old)?);
    let added = after.into_iter().filter(|file| !before.remove(file)).map(|(path, _)| FileEvent { path, added: true });
    let mut events = Vec::from_iter(added);
    events.extend(before.into_iter().map(|(path, _)| FileEvent { path, added: false }));
    events.sort_unstable();
    events.dedup();
    Ok(events)
}

/// From the snapshot's own manifests, so that its parent need not be there.
fn own_files(table: &Table, snapshot: &Snapshot) -> Result<Vec<FileEvent>> {
    let mut events = BTreeSet::new();
    for manifest in table.manifests(snapshot)?.iter().filter(|manifest| manifest.may_be_by(snapshot.id)) {
        let entries = table.entries(manifest, Depth::Outline)?.into_iter();
        let own = entries.filter(|entry| is_change_by(snapshot, manifest, entry));
        events.extend(own.map(|entry| FileEvent { added: entry.is_live(), path: entry.file.path }));
    }
    Ok(events.into_iter().collect())
}
