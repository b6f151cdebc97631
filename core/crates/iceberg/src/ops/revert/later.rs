//! Judges whether the commits after a bad one leave any doubt about what reverting it should give.

use std::collections::{BTreeSet, HashMap, HashSet};

use lakeward_model::{Error, FileContent, Result, Warning, text::counted};

use super::{Returning, differing, overlap::overlaps, returning::drops_deletes, with_own_deletes};
use crate::{
    Table,
    deletes::{DeleteIndex, Deletes, is_global, probe},
    inventory::Inventory,
    manifest::{DataFile, Entry},
    spec::{
        metadata::TableMetadata,
        partition::Partition,
        snapshot::{RESTORED, Snapshot},
    },
};

pub(super) struct Later {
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
    /// Later commits that deleted rows elsewhere, and those that added rows where some come back.
    pub(super) deleting: BTreeSet<i64>,
    adding: BTreeSet<i64>,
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
            deleting: BTreeSet::new(),
            adding: BTreeSet::new(),
        }
    }

    /// Judges the commits that it has not seen yet, and returns the files to take out of the head.
    pub(super) fn check(&mut self, table: &Table) -> Result<Vec<DataFile>> {
        let metadata = &table.metadata;
        metadata.planned_on(&self.branch, self.passed.last().copied().unwrap_or(self.bad.id))?;
        let (_, head) = metadata.branch(Some(&self.branch))?;
        let seen = self.passed.last().copied().unwrap_or(self.bad.id);
        let unseen: Vec<_> =
            metadata.ancestry(head.map_or(-1, |head| head.id)).take_while(|snapshot| snapshot.id != seen).collect();
        for commit in unseen.into_iter().rev() {
            if let Some(obstacle) = self.obstacle(table, commit)? {
                return Err(Error::refused(format!(
                    "Snapshot {} cannot be reverted with certainty, because {} {obstacle}. \
                     Roll back or restore the partitions instead, or export the rows that you need and append them.",
                    self.bad.id,
                    commit.describe()
                )));
            }
            self.passed.push(commit.id);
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
        Ok(with_own_deletes(&inventory, &deletes.index, &live))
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
    ) -> Option<String> {
        let added_among = |partitions| new_data.values().find(|file| overlaps(metadata, &file.partition, partitions));
        if let Some(undone) = commit.reverts() {
            // The rows of an older commit come back below the bad one's sequence number.
            let is_hidden =
                undone != self.bad.id && !self.passed.contains(&undone) && added_among(&self.keyed).is_some();
            let reason = self
                .entangled
                .get(&undone)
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
    fn obstacle(&mut self, table: &Table, commit: &Snapshot) -> Result<Option<String>> {
        let metadata = &table.metadata;
        let [before, after] = Inventory::unshared(table, metadata.parent(commit), commit)?;
        let [removed, added] = [before.without(&after), after.without(&before)]
            .map(|files| files.into_iter().map(|listed| &listed.entry.file).collect::<Vec<_>>());
        let new_data: HashMap<&str, &DataFile> =
            added.iter().filter(|file| file.is_data()).map(|file| (file.path.as_str(), *file)).collect();
        let (returns_rows, is_rewrite) = (!self.partitions.is_empty(), commit.operation() == "replace");
        let place = |file: &DataFile| metadata.partition_name(&file.partition);

        // The older data files that lose rows, each with its own entry or the delete's.
        let mut losing: Vec<(String, &DataFile)> =
            removed.iter().filter(|file| file.is_data()).map(|file| (file.path.clone(), *file)).collect();
        for delete in added.iter().filter(|file| {
            !is_rewrite && matches!(file.content, FileContent::PositionDeletes | FileContent::DeletionVector)
        }) {
            let older =
                probe::targets(table, delete)?.into_iter().filter(|target| !new_data.contains_key(target.as_str()));
            losing.extend(older.map(|target| (target, *delete)));
        }
        if commit.reverts() == Some(self.bad.id) && returns_rows {
            return Ok(Some("has reverted it already".to_owned()));
        }
        if let Some(obstacle) = self.remedy_in_the_way(metadata, commit, &new_data) {
            return Ok(Some(obstacle));
        }
        let by_key = added.iter().filter(|file| file.content == FileContent::EqualityDeletes);
        if losing.iter().any(|(path, _)| self.added.contains_key(path))
            || by_key.clone().any(|delete| overlaps(metadata, &delete.partition, &self.added_to))
        {
            self.entangled.insert(commit.id, "and may have copied rows that it added");
        }
        // Rows that the commit only added may be deleted later. Once they are copied or updated, they cannot be told apart.
        if let Some((path, _)) = losing
            .iter()
            .find(|(path, _)| self.added.contains_key(path))
            .filter(|_| returns_rows || is_rewrite || !new_data.is_empty())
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
            if is_global || self.partitions.contains(&delete.partition) {
                if let Some(id) = delete.equality_ids.iter().find(|id| metadata.schema().field(**id).is_none()) {
                    return Ok(Some(format!("deleted by the column {}", metadata.column_name(Some(*id)))));
                }
                self.needed.insert(delete.path.clone());
                self.entangled.insert(commit.id, "whose equality deletes would still reach the returning rows");
            }
        }
        if is_rewrite {
            return Ok(None);
        }
        let is_beside = |file: &DataFile| overlaps(metadata, &file.partition, &self.partitions);
        // An overwrite of whole partitions would have replaced the rows, though it found none there.
        let replaced = new_data.values().filter(|_| commit.text("replace-partitions") == Some("true"));
        if let Some(file) = losing.iter().map(|(_, file)| file).chain(replaced).find(|file| is_beside(file)) {
            return Ok(Some(format!(
                "deleted or replaced rows in {}, and might have done the same to those that would come back there",
                place(file)
            )));
        }
        if commit.stream().is_none() && new_data.values().any(|file| is_beside(file)) {
            self.adding.insert(commit.id);
        }
        self.deleting.extend((!losing.is_empty()).then_some(commit.id));
        Ok(None)
    }

    pub(super) fn has_equality_deletes(&self) -> bool {
        !self.needed.is_empty()
    }

    pub(super) fn warnings(&self) -> Vec<Warning> {
        let warning = |commits: &BTreeSet<i64>, did: &str, advice: &str| {
            let ids: Vec<_> = commits.iter().take(5).map(ToString::to_string).collect();
            let more = if commits.len() > ids.len() { " and more" } else { "" };
            (!commits.is_empty()).then(|| {
                Warning::new(
                    format!("{} {did}.", counted(commits.len() as u64, "later commit")),
                    format!("{advice} See {}{more}.", ids.join(", ")),
                )
            })
        };
        let warnings = [
            warning(
                &self.deleting,
                "deleted rows in other partitions",
                "If those deletions would have matched the returning rows, as an erasure request may, run them again afterwards.",
            ),
            warning(
                &self.adding,
                "added rows where rows come back",
                "If that was to load the lost rows again, they would be there twice.",
            ),
            self.bad.stream().map(|stream| {
                Warning::new(
                    format!("{stream} wrote that commit."),
                    "It has moved past its checkpoint, and will not write those rows again.",
                )
            }),
        ];
        warnings.into_iter().flatten().collect()
    }
}
