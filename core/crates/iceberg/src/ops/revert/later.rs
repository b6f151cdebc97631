//! Judges whether the commits after a bad one leave any doubt about what reverting it should give.

use std::collections::{HashMap, HashSet};

use lakeward_model::{Error, FileContent, Result};

use super::{
    Arrival, Returning, differing,
    effect::{Effect, keys_choose_partition, replaces_partitions},
    overlap::overlaps,
    returning::drops_deletes,
    with_own_deletes,
};
use crate::{
    Table,
    deletes::{DeleteIndex, Deletes, is_global},
    inspect::{Transactions, undone},
    inventory::Inventory,
    manifest::{DataFile, Entry},
    spec::{
        metadata::TableMetadata,
        partition::Partition,
        snapshot::{RESTORED, Snapshot},
    },
};

pub(super) struct Later {
    /// The last snapshot of the bad change.
    bad: Snapshot,
    branch: String,
    /// The data files that the bad commit added, by path.
    added: HashMap<String, Entry>,
    /// Where it added them, and where it added equality deletes.
    added_to: HashSet<Partition>,
    keyed: HashSet<Partition>,
    /// Where rows come back, and the files that they come from.
    partitions: HashSet<Partition>,
    sources: HashMap<String, Entry>,
    /// Commits that cannot be reverted independently of the bad one, each with the reason.
    entangled: HashMap<i64, &'static str>,
    /// The commits that have passed, oldest first.
    passed: Vec<i64>,
    /// Later equality deletes that reach the returning rows.
    needed: HashSet<String>,
    /// Later commits that might have deleted the returning rows too, each with the reason. They block until undone.
    deleting: Vec<(i64, String)>,
    /// The data files that the bad commit left, and the later ones that are known not to hold the returning rows.
    older: HashSet<String>,
    compared: HashSet<String>,
}

impl Later {
    pub(super) fn new(bad: &Snapshot, branch: &str, [before, after]: [&Inventory; 2], returning: &Returning) -> Self {
        let added: Vec<&Entry> = differing(after, before).collect();
        let new_files = after.without(before).into_iter().map(|listed| &listed.entry.file);
        let authors = returning.entries().filter_map(|entry| entry.snapshot_id);
        Self {
            bad: bad.clone(),
            branch: branch.to_owned(),
            added: added.iter().map(|entry| (entry.file.path.clone(), (*entry).clone())).collect(),
            added_to: added.iter().map(|entry| entry.file.partition.clone()).collect(),
            keyed: new_files
                .filter(|file| file.content == FileContent::EqualityDeletes)
                .map(|file| file.partition.clone())
                .collect(),
            entangled: authors.map(|id| (id, "whose rows would come back")).collect(),
            partitions: returning.sources().map(|file| file.partition.clone()).collect(),
            sources: returning.entries().map(|entry| (entry.file.path.clone(), entry.clone())).collect(),
            passed: Vec::new(),
            needed: HashSet::new(),
            deleting: Vec::new(),
            older: after.data().map(|entry| entry.file.path.clone()).collect(),
            compared: HashSet::new(),
        }
    }

    /// Judges the commits that it has not seen yet, and returns the files to take out of the head.
    pub(super) fn check(&mut self, table: &Table, returning: &Returning) -> Result<Vec<DataFile>> {
        let metadata = &table.metadata;
        metadata.planned_on(&self.branch, self.passed.last().copied().unwrap_or(self.bad.id))?;
        let (_, head) = metadata.branch(Some(&self.branch))?;
        let seen = self.passed.last().copied().unwrap_or(self.bad.id);
        let unseen: Vec<_> =
            metadata.ancestry(head.map_or(-1, |head| head.id)).take_while(|snapshot| snapshot.id != seen).collect();
        let transactions = Transactions::of(table);
        let undone = undone(table, &transactions, head.map_or(-1, |head| head.id));
        for commit in unseen.into_iter().rev() {
            if let Some(obstacle) = self.obstacle(table, commit, &transactions)? {
                let advice = "Restore the partitions that it changed instead, or roll back.";
                return Err(self.refusal(commit, &obstacle, advice));
            }
            self.passed.push(commit.id);
        }
        let standing = self.deleting.iter().rev().find(|(id, _)| !undone.contains_key(&transactions.last_id(*id)));
        if let Some((commit, reason)) = standing.and_then(|(id, reason)| Some((metadata.snapshot(*id)?, reason))) {
            let advice = format!(
                "Revert that commit first, then this one, and then run it again. \
                 `lakeward diff` shows the rows that snapshot {} removed.",
                self.bad.id
            );
            return Err(self.refusal(commit, reason, &advice));
        }
        let inventory = Inventory::whole(table, head)?;
        let live: Vec<&Entry> = inventory.data().filter(|entry| self.added.contains_key(&entry.file.path)).collect();
        let mut once = HashSet::new();
        let is_other = |entry: &&&Entry| {
            !once.insert(entry.file.path.clone()) || self.added[&entry.file.path].sequence() != entry.sequence()
        };
        if let Some(entry) = live.iter().find(is_other) {
            return Err(Error::refused(format!(
                "{} was added more than once, so it is not certain which rows are that commit's.",
                entry.file.path
            )));
        }
        let deletes = Deletes::new(table, DeleteIndex::new(&inventory, metadata));
        self.ensure_still_deleted(table, &inventory, &deletes)?;
        self.ensure_not_loaded_again(table, returning, &inventory, &deletes)?;
        Ok(with_own_deletes(&inventory, &deletes.index, &live))
    }

    fn refusal(&self, commit: &Snapshot, obstacle: &str, advice: &str) -> Error {
        Error::refused(format!(
            "Snapshot {} cannot be reverted with certainty, because {} {obstacle}. {advice}",
            self.bad.id,
            commit.describe()
        ))
    }

    fn ensure_not_loaded_again(
        &mut self,
        table: &Table,
        returning: &Returning,
        head: &Inventory,
        deletes: &Deletes<'_>,
    ) -> Result<()> {
        let Some(source) = returning.source().filter(|_| !returning.is_empty()) else { return Ok(()) };
        let (older, mut newer): (Vec<_>, Vec<_>) = head.data().partition(|entry| self.older.contains(&entry.file.path));
        newer.retain(|entry| self.compared.insert(entry.file.path.clone()));
        let (leaving, older) = older.into_iter().partition(|entry| self.added.contains_key(&entry.file.path));
        let later_keys = Some((deletes, self.bad.sequence_number));
        let arrival = Arrival {
            source,
            read: &|reader, visit| returning.read(reader, later_keys, visit),
            were_lost: true,
            partitions: &self.partitions,
            deletes,
            leaving,
            older,
            newer,
        };
        let Some(doubles) = arrival.doubles(table)? else { return Ok(()) };
        let load = doubles.commit.and_then(|id| table.metadata.snapshot(id));
        Err(Error::refused(format!(
            "Reverting snapshot {} would double rows, because the table has got {} since, in files of {}. \
             If nothing is missing any more, acknowledge the commit. Otherwise revert the later load first, \
             or restore the partitions.",
            self.bad.id,
            doubles.describe(),
            load.map_or("a later commit".to_owned(), Snapshot::describe)
        )))
    }

    /// Rows that somebody has brought back by dropping a delete file would be there twice.
    fn ensure_still_deleted(&self, table: &Table, head: &Inventory, deletes: &Deletes<'_>) -> Result<()> {
        let then = Inventory::deletes(table, Some(&self.bad))?;
        let then = DeleteIndex::new(&then, &table.metadata);
        for entry in head.data().filter(|entry| !self.added.contains_key(&entry.file.path)) {
            if let Some(source) = self.sources.get(&entry.file.path)
                && drops_deletes(deletes, entry, [&then.applicable(source), &deletes.index.applicable(entry)])?
            {
                return Err(Error::refused(format!(
                    "A later commit dropped deletes of {}, so some of the rows may be back already. Restore its partition instead.",
                    entry.file.path
                )));
            }
        }
        Ok(())
    }

    /// A revert or a restore copies rows and leaves deletes in place, so its own files do not show all that it did.
    fn remedy_in_the_way(
        &self,
        metadata: &TableMetadata,
        commit: &Snapshot,
        new_data: &HashMap<&str, &DataFile>,
        transactions: &Transactions<'_>,
    ) -> Option<String> {
        let added_among = |partitions| new_data.values().find(|file| overlaps(metadata, &file.partition, partitions));
        if let Some(undone) = commit.reverts().map(|id| transactions.last_id(id)) {
            // The rows of an older commit come back below the bad one's sequence number.
            let is_hidden =
                undone != self.bad.id && !self.passed.contains(&undone) && added_among(&self.keyed).is_some();
            let reason = self
                .entangled
                .iter()
                .find_map(|(id, reason)| (transactions.last_id(*id) == undone).then_some(reason))
                .copied()
                .or(is_hidden.then_some("whose returned rows it may delete by key"));
            return reason.map(|reason| format!("reverted snapshot {undone}, {reason}"));
        }
        let target: i64 = commit.text(RESTORED)?.parse().ok()?;
        // No older snapshot has the bad commit's rows, unless it brought them back from one.
        let adds_old_rows = self.bad.reverts().is_some() || self.bad.text(RESTORED).is_some();
        let lacks_them = !adds_old_rows && target != self.bad.id && metadata.is_ancestor(target, self.bad.id);
        let file = added_among(&self.partitions).or(added_among(&self.added_to).filter(|_| !lacks_them))?;
        Some(format!("restored {}", metadata.partition_name(&file.partition)))
    }

    /// What the commit did that stands in the way, if anything.
    fn obstacle(
        &mut self,
        table: &Table,
        commit: &Snapshot,
        transactions: &Transactions<'_>,
    ) -> Result<Option<String>> {
        let metadata = &table.metadata;
        let effect = Effect::of(table, commit)?;
        let Effect { removed, losing, .. } = &effect;
        let new_data: HashMap<&str, &DataFile> = effect.new_data().map(|file| (file.path.as_str(), file)).collect();
        let (returns_rows, is_rewrite) = (!self.partitions.is_empty(), commit.operation() == "replace");

        if commit.reverts().map(|id| transactions.last_id(id)) == Some(self.bad.id) && returns_rows {
            return Ok(Some("has reverted it already".to_owned()));
        }
        if let Some(obstacle) = self.remedy_in_the_way(metadata, commit, &new_data, transactions) {
            return Ok(Some(obstacle));
        }
        let by_key = effect.by_key();
        if losing.iter().any(|(path, _)| self.added.contains_key(path))
            || by_key.clone().any(|delete| overlaps(metadata, &delete.partition, &self.added_to))
        {
            self.entangled.insert(commit.id, "and may have copied rows that it added");
        }
        let parts = transactions.around(commit.id).unwrap_or_default();
        let adds_data = !new_data.is_empty() || parts.iter().any(|part| part.count("added-data-files") > Some(0));
        // Rows that the commit only added may be deleted later. Once they are copied or updated, they cannot be told apart.
        if let Some((path, _)) = losing
            .iter()
            .find(|(path, _)| self.added.contains_key(path))
            .filter(|_| returns_rows || is_rewrite || adds_data)
        {
            return Ok(Some(format!(
                "{} {path}, which it added",
                if is_rewrite { "compacted" } else { "changed rows of" }
            )));
        }
        if !returns_rows {
            return Ok(None);
        }
        if let Some(path) = new_data.keys().find(|path| self.sources.contains_key(**path)) {
            return Ok(Some(format!("added {path} again")));
        }
        if let Some(file) = removed.iter().find(|file| self.needed.contains(&file.path)) {
            return Ok(Some(format!(
                "dropped the equality delete {}, which would have to apply to the returning rows",
                file.path
            )));
        }
        for delete in by_key {
            let is_global = is_global(metadata, &delete.partition);
            if !is_global && self.partitions.iter().any(|partition| partition.spec_id != delete.partition.spec_id) {
                return Ok(Some(
                    "deleted by key under another partition spec, which would miss the returning rows".to_owned(),
                ));
            }
            let misses_some = self.partitions.iter().any(|partition| *partition != delete.partition);
            if misses_some && !is_rewrite && !keys_choose_partition(metadata, delete) {
                let place = metadata.partition_name(&delete.partition);
                let reason = format!(
                    "deleted by key only in {place}, and might have meant the rows that would come back elsewhere too"
                );
                self.deleting.push((commit.id, reason));
            }
            if is_global || self.partitions.contains(&delete.partition) {
                if let Some(id) = delete.equality_ids.iter().find(|id| metadata.schema().field(**id).is_none()) {
                    return Ok(Some(format!("deleted by the column {}", metadata.column_name(Some(*id)))));
                }
                self.needed.insert(delete.path.clone());
                self.entangled.insert(commit.id, "whose equality deletes would still reach the returning rows");
            }
        }
        // A revert of a later commit only takes out what that one added.
        if is_rewrite || commit.reverts().is_some_and(|id| self.passed.contains(&id)) {
            return Ok(None);
        }
        // An overwrite of whole partitions would have replaced the rows, though it found none there.
        let replaced = effect.new_data().filter(|_| replaces_partitions(commit));
        let mut emptied = losing.iter().map(|(_, file)| file).chain(replaced);
        if let Some(file) = emptied.find(|file| overlaps(metadata, &file.partition, &self.partitions)) {
            let place = metadata.partition_name(&file.partition);
            let reason = format!(
                "deleted or replaced rows in {place}, and might have done the same to those that would come back there"
            );
            self.deleting.push((commit.id, reason));
        } else if effect.has_unknown_condition {
            let reason = "deleted or updated rows by a condition that is not recorded, and that might have matched \
                          those that would come back, as an erasure would";
            self.deleting.push((commit.id, reason.to_owned()));
        }
        Ok(None)
    }
}
