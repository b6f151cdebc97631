//! Which changes of a branch have been taken back by a revert or a restore that still stands.

use std::collections::{HashMap, HashSet};

use lakeward_model::{Result, SnapshotId, Undoing, UndoingKind};

use super::Transactions;
use crate::{
    Table,
    inventory::Inventory,
    spec::{
        partition::Partition,
        snapshot::{RESTORED, Snapshot},
    },
};

/// Each costs a reading of manifests. Further from a restore's target, only large changes are looked at.
const COMMITS_EXAMINED: usize = 200;

/// Positions count back from the head.
struct Restore {
    id: i64,
    position: usize,
    target: usize,
    partitions: HashSet<Partition>,
}

/// By the last snapshot of each change.
pub(crate) fn undone(table: &Table, transactions: &Transactions<'_>, head: i64) -> HashMap<i64, Undoing> {
    let metadata = &*table.metadata;
    let mut undone = HashMap::new();
    if !metadata.ancestry(head).any(Snapshot::is_remedy) {
        return undone;
    }
    let line: Vec<&Snapshot> = metadata.ancestry(head).collect();
    let positions: HashMap<i64, usize> = line.iter().enumerate().map(|(at, snapshot)| (snapshot.id, at)).collect();
    // What has expired is older than all of them.
    let position_of = |id| metadata.ancestry(id).find_map(|s| positions.get(&s.id).copied()).unwrap_or(line.len());
    let mut restores: Vec<Restore> = Vec::new();

    for (position, snapshot) in line.iter().copied().enumerate() {
        if undone.contains_key(&snapshot.id) || transactions.is_intermediate(snapshot.id) {
            continue;
        }
        let partitions = || changed_partitions(table, transactions.ends(snapshot)).unwrap_or_default();
        let is_examined = |restore: &Restore| {
            restore.target > position && (restore.target - position <= COMMITS_EXAMINED || is_large(snapshot))
        };
        let mut by_partition = Vec::new();
        if snapshot.operation() != "replace" && restores.iter().any(is_examined) {
            by_partition.extend(partitions().iter().map(|partition| taken_back_by(&restores, partition, position)));
        }
        let complete: Option<Vec<&Restore>> = by_partition.iter().copied().collect();
        if let Some(last) = complete.and_then(|all| all.into_iter().min_by_key(|restore| restore.position)) {
            undone.insert(snapshot.id, Undoing { kind: UndoingKind::Restored, by: Some(SnapshotId(last.id)) });
        } else if !snapshot.reverts().is_empty() {
            for reverted in snapshot.reverts() {
                let is_damage_back =
                    by_partition.iter().flatten().any(|restore| restore.target <= position_of(reverted));
                if !is_damage_back {
                    let undoing = Undoing { kind: UndoingKind::Reverted, by: Some(SnapshotId(snapshot.id)) };
                    undone.entry(transactions.last_id(reverted)).or_insert(undoing);
                }
            }
        } else if let Some(target) = snapshot.text(RESTORED).and_then(|id| id.parse().ok()) {
            restores.push(Restore { id: snapshot.id, position, target: position_of(target), partitions: partitions() });
        }
    }
    undone
}

/// Follows one partition back from the head, through the states that restores gave it. `restores` are newest first.
fn taken_back_by<'a>(restores: &'a [Restore], partition: &Partition, commit: usize) -> Option<&'a Restore> {
    let mut reached = 0;
    for restore in restores.iter().filter(|restore| restore.partitions.contains(partition)) {
        if restore.position < reached {
            continue;
        }
        if restore.target > commit {
            return Some(restore);
        }
        reached = restore.target;
    }
    None
}

/// It touched a twentieth of the table's rows, or more.
fn is_large(snapshot: &Snapshot) -> bool {
    let keys = ["added-records", "deleted-records", "added-position-deletes", "added-equality-deletes"];
    let touched = keys.into_iter().filter_map(|key| snapshot.count(key)).max();
    touched.unwrap_or(0) >= snapshot.count("total-records").unwrap_or(0) / 20
}

fn changed_partitions(table: &Table, [first, last]: [&Snapshot; 2]) -> Result<HashSet<Partition>> {
    let [before, after] = Inventory::unshared(table, table.metadata.parent(first), last)?;
    let changed = before.without(&after).into_iter().chain(after.without(&before));
    Ok(changed.map(|listed| listed.entry.file.partition.clone()).collect())
}
