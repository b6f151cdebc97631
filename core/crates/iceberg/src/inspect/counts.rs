//! What a snapshot's summary says that it did to the rows, and whether that is exact.

use lakeward_model::CommitChange;

use crate::spec::{metadata::TableMetadata, snapshot::Snapshot};

/// Of consecutive snapshots together. Absent if a writer left no counts.
pub(super) fn change_of(snapshots: &[&Snapshot]) -> Option<CommitChange> {
    snapshots.iter().try_fold(CommitChange::default(), |sum, snapshot| Some(sum.followed_by(change(snapshot)?)))
}

fn change(snapshot: &Snapshot) -> Option<CommitChange> {
    let count = |key: &str| snapshot.count(key).unwrap_or(0);
    if ["total-records", "added-records", "deleted-records"].iter().all(|key| snapshot.count(key).is_none()) {
        return None;
    }
    let mut change = CommitChange {
        added_rows: count("added-records"),
        removed_rows: count("deleted-records"),
        added_deletes: 0,
        added_files: count("added-data-files"),
        removed_files: count("deleted-data-files"),
        added_bytes: count("added-files-size"),
        removed_bytes: count("removed-files-size"),
        total_rows: snapshot.count("total-records"),
    };
    if snapshot.operation() == "replace" {
        // The rows that a rewrite leaves out were deleted already.
        if count("removed-delete-files") > 0 || count("total-delete-files") > 0 {
            change.removed_rows = change.added_rows;
        }
        return Some(change);
    }
    // A new deletion vector repeats the positions of the one that it replaces, and one that leaves with its data
    // file counts rows that were gone before.
    let (added, removed) = (count("added-position-deletes"), count("removed-position-deletes"));
    change.added_deletes = added.saturating_sub(removed).saturating_add(count("added-equality-deletes"));
    change.removed_rows = change.removed_rows.saturating_sub(removed.saturating_sub(added));
    Some(change)
}

/// Counts cannot tell how many rows a key matches, nor how many rows of a removed file were deleted already.
pub(super) fn is_estimate(metadata: &TableMetadata, snapshot: &Snapshot, has_position_files: bool) -> bool {
    let has = |key: &str| snapshot.count(key).is_some_and(|count| count > 0);
    let had_deletes = match metadata.parent(snapshot) {
        Some(parent) => has_deletes(parent),
        None => has_deletes(snapshot) || has("removed-delete-files"),
    };
    // A vector takes over the positions of an older delete file, which stays if it also serves other data files.
    let may_repeat = has("added-dvs") && has_position_files && had_deletes;
    let drops_deletes = has("removed-equality-deletes")
        || snapshot.count("removed-position-deletes").unwrap_or(0)
            > snapshot.count("added-position-deletes").unwrap_or(0);
    let is_uncounted = has("added-delete-files") && !has("added-position-deletes");
    snapshot.operation() != "replace"
        && (has("added-equality-deletes")
            || (has("deleted-data-files") && had_deletes)
            || may_repeat
            || drops_deletes
            || is_uncounted)
}

pub(super) fn has_deletes(snapshot: &Snapshot) -> bool {
    let totals = ["total-delete-files", "total-position-deletes", "total-equality-deletes"];
    totals.into_iter().any(|key| snapshot.count(key).is_some_and(|count| count > 0))
}

/// Whether the table may hold position delete files from before an upgrade to version 3.
pub(super) fn may_have_position_files(metadata: &TableMetadata) -> bool {
    let brings_some = |snapshot: &Snapshot| {
        snapshot.count("added-position-delete-files").is_some_and(|count| count > 0)
            || (metadata.parent(snapshot).is_none() && has_deletes(snapshot))
    };
    metadata.snapshots.iter().any(brings_some)
}
