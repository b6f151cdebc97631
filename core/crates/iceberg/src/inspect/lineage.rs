//! How a snapshot's history relates to main: whether expiry has cut it off, and what it has taken back.

use std::collections::HashSet;

use lakeward_model::{Result, SnapshotId};
use lakeward_table::Lineage;

use super::{Inspector, Transactions, only_in, undone};
use crate::{
    Table,
    inventory::Inventory,
    spec::{
        metadata::TableMetadata,
        snapshot::{CONTINUES, SOURCE, Snapshot},
    },
};

impl Inspector {
    pub(crate) fn lineage(&self) -> Result<Option<Lineage>> {
        let Some(shown) = self.shown else { return Ok(None) };
        let undone = undone(&self.table, &Transactions::of(&self.table), shown);
        Ok(Some(Lineage {
            undone: undone.into_keys().map(SnapshotId).collect(),
            is_cut_off: is_cut_off(&self.table, shown)?,
        }))
    }
}

/// Whether the history of `tip` may have had commits that main never got, and that have expired.
pub(crate) fn is_cut_off(table: &Table, tip: i64) -> Result<bool> {
    let metadata = &*table.metadata;
    let head = metadata.head_id().unwrap_or(-1);
    let (of_branch, of_main) = (only_in(metadata, tip, head), only_in(metadata, head, tip));
    let is_connected = match (of_branch.last(), of_main.last()) {
        (None, _) => true,
        (Some(first), None) => metadata.head_id().is_some() || Inventory::is_first(table, first)?,
        (Some(first), Some(other)) if first.parent_id.is_some() => first.parent_id == other.parent_id,
        // PyIceberg clears the id of an expired parent, and the load of a full refresh then looks like a table's first.
        (Some(first), Some(other)) => {
            let numbers = [first.sequence_number, other.sequence_number];
            numbers.iter().all(|number| *number > 0 && is_all_retained(metadata, 1, *number))
                && Inventory::is_first(table, first)?
                && Inventory::is_first(table, other)?
        }
    };
    // Only publishing a whole branch writes that key. A cherry-pick says nothing of the commits before its source.
    let published = of_main.iter().filter(|copy| copy.text(CONTINUES).is_some());
    let sources: HashSet<i64> = published.filter_map(|copy| copy.text(SOURCE)?.parse().ok()).collect();
    Ok(!is_connected && !of_branch.iter().any(|commit| sources.contains(&commit.id)))
}

/// On any branch or on none. Format version 1 numbers no commits, so it never tells.
pub(crate) fn has_later_expired(metadata: &TableMetadata, snapshot: &Snapshot) -> bool {
    !is_all_retained(metadata, snapshot.sequence_number.saturating_add(1), metadata.last_sequence_number)
}

/// Each commit takes the table's next sequence number.
fn is_all_retained(metadata: &TableMetadata, first_number: i64, last_number: i64) -> bool {
    let retained: HashSet<i64> = metadata.snapshots.iter().map(|snapshot| snapshot.sequence_number).collect();
    (first_number..=last_number).all(|number| retained.contains(&number))
}
