//! The files that each commit of a branch added and removed, and whether main can do the same with the same effect.
//!
//! An append can follow anything. A commit that removes more than the branch's own files means the same on main only
//! if main has the very files, in the partitions that it touches, from which the branch started.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use lakeward_gc::Staging;
use lakeward_model::{Error, Receipt, Result};
use lakeward_storage::Monitor;
use lakeward_table::plan::Provenance;

use crate::{
    Table,
    commit::commit,
    deletes::is_global,
    inspect::Transactions,
    inventory::Inventory,
    manifest::{DataFile, Depth, Entry},
    ops::{
        cherry_pick::{ensure_not_loaded_again, picked_summary},
        restore::overlaps,
        snapshot_change::{operation, receipt},
    },
    producer::{NewSnapshot, Producer},
    spec::{
        partition::Partition,
        snapshot::{CONTINUES, MAIN, REVERTED, REVERTED_IN_PART, Snapshot},
        update::Update,
    },
};

struct Step {
    source: Snapshot,
    added: Vec<DataFile>,
    removed: Vec<DataFile>,
    /// It gave a file an older sequence number, so which deletes apply to it would change with a new one.
    is_backdated: bool,
    /// It was committed together with the step before it.
    continues: bool,
}

pub(super) struct Replay {
    /// The snapshot before the first step, or none for an empty table.
    start: Option<i64>,
    /// Oldest first.
    steps: Vec<Step>,
}

impl Step {
    fn read(table: &Table, source: &Snapshot, continues: bool) -> Result<Self> {
        let parent = table.metadata.parent(source);
        let [before, after] = Inventory::unshared(table, parent, source)?;
        let mut added: Vec<&Entry> = after.without(&before).into_iter().map(|listed| listed.entry).collect();
        if parent.is_none() && !Inventory::is_first(table, source)? {
            if source.operation() != "append" {
                return Err(Error::refused(format!(
                    "The snapshot before {} has expired, so it is not known what that changed. \
                     Start a new branch from main, and run its writes again.",
                    source.describe()
                )));
            }
            added.retain(|entry| entry.snapshot_id == Some(source.id));
        }
        let wanted: HashSet<_> = added.iter().map(|entry| entry.file.identity()).collect();
        // Deletion vectors share a path, so files are told apart by more than that.
        let mut in_full = Vec::new();
        for (manifest, entries) in &after.manifests {
            let is_wanted = |entry: &Entry| entry.is_live() && wanted.contains(&entry.file.identity());
            if entries.iter().any(is_wanted) {
                let entries = table.entries(manifest, Depth::Full)?.into_iter().filter(is_wanted);
                // Their row ids are given anew, like those of any added file.
                in_full.extend(entries.map(|entry| DataFile { first_row_id: None, ..entry.file }));
            }
        }
        let has_old_sequence = added.iter().any(|entry| entry.sequence() != source.sequence_number);
        Ok(Self {
            source: source.clone(),
            continues,
            added: in_full,
            removed: before.without(&after).into_iter().map(|listed| listed.entry.file.clone()).collect(),
            is_backdated: has_old_sequence && Inventory::deletes(table, Some(source))?.files().next().is_some(),
        })
    }

    fn is_append(&self) -> bool {
        self.source.operation() == "append" && self.removed.is_empty() && self.added.iter().all(DataFile::is_data)
    }

    /// It only takes the files of one commit out again.
    fn is_plain_revert(&self) -> bool {
        !self.source.reverts().is_empty() && self.added.is_empty()
    }

    /// `new_ids` has the ids that the earlier steps get on main, by those of their sources.
    fn change(&self, provenance: &Provenance, new_ids: &HashMap<i64, i64>) -> NewSnapshot {
        let removes_rows = !self.removed.is_empty() || !self.added.iter().all(DataFile::is_data);
        let operation = match self.source.operation() {
            "replace" => "replace",
            "overwrite" => "overwrite",
            _ => operation(self.added.iter().any(DataFile::is_data), removes_rows),
        };
        let mut summary = picked_summary(&self.source, provenance.clone());
        summary.insert(CONTINUES.to_owned(), self.continues.to_string());
        for key in [REVERTED, REVERTED_IN_PART].into_iter().filter(|key| self.source.text(key).is_some()) {
            let ids = self.source.ids(key).into_iter().map(|id| new_ids.get(&id).unwrap_or(&id).to_string());
            summary.insert(key.to_owned(), Vec::from_iter(ids).join(","));
        }
        let empty = NewSnapshot::new(operation, MAIN, summary);
        NewSnapshot { added: self.added.clone(), removed: self.removed.clone(), ..empty }
    }
}

impl Replay {
    /// `commits` are oldest first, each the parent of the next.
    pub(super) fn read(table: &Table, transactions: &Transactions<'_>, commits: &[&Snapshot]) -> Result<Self> {
        let mut steps: Vec<Step> = Vec::new();
        for commit in commits {
            let is_same_change = |last: &Step| transactions.last_id(last.source.id) == transactions.last_id(commit.id);
            let step = Step::read(table, commit, steps.last().is_some_and(is_same_change))?;
            // A rewrite of manifests changes no file.
            if commit.operation() != "replace" || !step.added.is_empty() || !step.removed.is_empty() {
                steps.push(step);
            }
        }
        Ok(Self { start: commits.first().and_then(|first| first.parent_id), steps })
    }

    /// What main would have gained and lost in the end.
    pub(super) fn net_files(&self) -> (Vec<DataFile>, Vec<DataFile>) {
        let added = || self.steps.iter().flat_map(|step| &step.added);
        let removed = || self.steps.iter().flat_map(|step| &step.removed);
        let were_added: HashSet<_> = added().map(DataFile::identity).collect();
        let were_removed: HashSet<_> = removed().map(DataFile::identity).collect();
        (
            added().filter(|file| !were_removed.contains(&file.identity())).cloned().collect(),
            removed().filter(|file| !were_added.contains(&file.identity())).cloned().collect(),
        )
    }

    /// Why the steps would not do to main what they did to the branch, as the start of a sentence.
    pub(super) fn conflict(&self, table: &Table, has_only_rewrites: bool) -> Result<Option<String>> {
        let metadata = &*table.metadata;
        let main = Inventory::whole(table, metadata.head())?;
        let mut seen: HashSet<_> = main.files().map(DataFile::identity).collect();
        for step in &self.steps {
            if step.is_backdated {
                return Ok(Some(format!("That branch rewrote files beside deletes, in {}", step.source.describe())));
            }
            // A deletion on main may have been meant for those rows too, and left no trace as they were not there.
            if step.source.is_remedy() && step.added.iter().any(DataFile::is_data) && !has_only_rewrites {
                return Ok(Some(format!(
                    "That branch puts old rows back in {}, and main has moved on",
                    step.source.describe()
                )));
            }
            if let Some(file) = step.added.iter().find(|file| !seen.insert(file.identity())) {
                return Ok(Some(format!("That branch adds {}, which is there already or was before", file.path)));
            }
        }
        let own: HashSet<_> = self.steps.iter().flat_map(|step| &step.added).map(DataFile::identity).collect();
        let is_independent = |step: &Step| {
            let keeps_to_own = step.added.iter().all(DataFile::is_data)
                && step.removed.iter().all(|file| file.is_data() && own.contains(&file.identity()));
            // Any other removal had a condition, which the rows that main has gained might meet.
            step.is_append() || (keeps_to_own && (has_only_rewrites || step.is_plain_revert()))
        };
        let others = || self.steps.iter().filter(|step| !is_independent(step));
        if others().next().is_none() {
            return Ok(None);
        }
        let start = self.start.and_then(|id| metadata.snapshot(id));
        if start.is_none() && self.start.is_some() {
            return Ok(Some("That branch removes rows, and the snapshot that it started from has expired".to_owned()));
        }
        let start = Inventory::whole(table, start)?;
        let touched: HashSet<Partition> = others()
            .flat_map(|step| step.added.iter().chain(&step.removed))
            .map(|file| file.partition.clone())
            .collect();
        let touches_all = touched.iter().any(|partition| is_global(metadata, partition));
        // A delete that matched nothing on the branch might have matched the rows that main has gained.
        let matched_nothing = others().any(|step| step.added.is_empty() && step.removed.is_empty());
        let mut changed = main.without(&start).into_iter().chain(start.without(&main)).map(|listed| &listed.entry.file);
        let clash =
            changed.find(|file| touches_all || matched_nothing || overlaps(metadata, &file.partition, &touched));
        Ok(clash.map(|file| {
            let place = match is_global(metadata, &file.partition) {
                true => "the table".to_owned(),
                false => metadata.partition_name(&file.partition),
            };
            format!("That branch deletes or overwrites rows, and main has changed {place} since it left")
        }))
    }

    /// Main may have been loaded with the same rows meanwhile.
    pub(super) fn ensure_no_doubles(&self, table: &Table) -> Result<()> {
        let main = Inventory::whole(table, table.metadata.head())?;
        let removed: HashSet<_> = self.steps.iter().flat_map(|step| &step.removed).map(DataFile::identity).collect();
        let staying: Vec<_> = main.data().filter(|entry| !removed.contains(&entry.file.identity())).collect();
        let reverts = self.steps.iter().filter(|step| step.is_plain_revert());
        let reverted: HashSet<_> = reverts.flat_map(|step| &step.removed).map(DataFile::identity).collect();
        for step in self.steps.iter().filter(|step| step.is_append()) {
            let added: Vec<_> =
                step.added.iter().filter(|file| !reverted.contains(&file.identity())).cloned().collect();
            ensure_not_loaded_again(table, &step.source, &added, false, &main, &staying)?;
        }
        Ok(())
    }

    /// Main moves once, so no reader sees it between the steps.
    pub(super) fn commit(
        &self,
        base: &Table,
        staging: &Staging,
        monitor: &dyn Monitor,
        provenance: &Provenance,
        done: &str,
        validate: impl Fn(&Table) -> Result<()>,
    ) -> Result<Receipt> {
        let (mut producers, mut new_ids) = (Vec::new(), HashMap::new());
        for step in &self.steps {
            let producer = Producer::new(step.change(provenance, &new_ids), staging);
            new_ids.insert(step.source.id, producer.id);
            producers.push(producer);
        }
        let (added, removed) = self.net_files();
        let receipt = receipt(done, producers.last().map_or(-1, |last| last.id), &added, &removed);
        let attempt = commit(base, monitor, |latest, at_ms| {
            validate(latest)?;
            let (mut table, mut all) = (latest.clone(), Vec::new());
            for producer in &mut producers {
                let updates = producer.updates(&table, at_ms)?;
                table.metadata = Arc::new(table.metadata.updated(&updates, &table.metadata_file(), at_ms)?);
                all.retain(|update| !matches!(update, Update::SetRef { .. }));
                all.extend(updates);
            }
            Ok((all, receipt.clone()))
        })?;
        Ok(attempt.receipt())
    }
}
