//! Decides, before each commit attempt, whether a group's new files still hold exactly its live rows.

use std::collections::{HashMap, HashSet};

use lakeward_model::{Error, Result};

use super::{Compaction, Group};
use crate::{
    Table,
    deletes::{DeleteIndex, Deletes},
    inventory::Inventory,
    manifest::{DataFile, Entry},
    spec::{metadata::TableMetadata, partition::Partition},
};

/// The branch's head, against the snapshot whose files were read.
pub(super) struct Check<'a, 'd> {
    compaction: &'a Compaction,
    /// The table and the deletes as the rewrite saw them.
    base: &'a TableMetadata,
    applied: &'a Deletes<'d>,
    head: &'a Inventory,
    deletes: DeleteIndex<'a>,
    live: HashMap<&'a str, &'a Entry>,
}

impl Compaction {
    /// Fails after a rollback past the planning snapshot, whose files may be live again with other deletes applying.
    pub(super) fn head_files(&self, latest: &Table) -> Result<Inventory> {
        let metadata = &latest.metadata;
        let head = metadata.refs.get(&self.branch).and_then(|head| metadata.snapshot(head.snapshot_id));
        // Where that cannot be seen, a higher sequence number will do: every delete still to come then reaches the
        // outputs, and the check compares all others with those that were applied.
        let is_later = head.is_some_and(|head| head.sequence_number > self.sequence);
        if !(latest.handle.catalog.hides_history() && is_later) {
            metadata.planned_on(&self.branch, self.snapshot_id)?;
        }
        let inputs: hashbrown::HashSet<&str> = self.inputs().map(|input| input.file.path.as_str()).collect();
        Inventory::with_all_deletes(latest, head, |entry| Ok(inputs.contains(entry.file.path.as_str())))
    }
}

impl<'a, 'd> Check<'a, 'd> {
    pub(super) fn new(
        compaction: &'a Compaction,
        base: &'a Table,
        applied: &'a Deletes<'d>,
        latest: &Table,
        head: &'a Inventory,
    ) -> Self {
        let live = head.data().map(|entry| (entry.file.path.as_str(), entry)).collect();
        Self {
            compaction,
            base: &base.metadata,
            applied,
            head,
            deletes: DeleteIndex::new(head, &latest.metadata),
            live,
        }
    }

    /// Why replacing the group's inputs with `outputs` would change a row, if it would.
    pub(super) fn conflict(&self, group: &Group, outputs: &[DataFile]) -> Result<Option<Error>> {
        let conflict =
            |what: String| Ok(Some(Error::stale(format!("Another commit has {what} since the plan was made."))));
        let mut oldest: HashMap<&Partition, &Entry> = HashMap::new();
        for input in &group.inputs {
            let path = &input.file.path;
            match self.live.get(path.as_str()) {
                Some(now) if now.sequence() != input.sequence() || now.file.partition != input.file.partition => {
                    return conflict(format!("removed {path} and added it again"));
                }
                Some(now) if now.file.first_row_id != input.file.first_row_id => {
                    return conflict(format!("given row ids to {path}"));
                }
                Some(_) => {}
                None => return conflict(format!("removed {path}")),
            }
            // A streaming writer's position deletes are in scope for its whole partition, but name only its new files.
            let (was, is) = (self.applied.index.applicable(input), self.deletes.applicable(input));
            if !was.same_positional(&is)
                && self.applied.positions(&was, input)? != self.applied.positions(&is, input)?
            {
                return conflict(format!("deleted rows of {path}"));
            }
            let first = oldest.entry(&input.file.partition).or_insert(input);
            *first = std::cmp::min_by_key(*first, input, |entry| entry.sequence());
        }
        // Whichever equality deletes apply to a file apply to the older files of its partition too.
        for input in oldest.into_values() {
            if let Some(what) = self.equality_conflict(group, input) {
                return conflict(what);
            }
        }
        let mut targets = outputs.iter().map(|output| &output.partition).filter(|_| group.partition.is_none());
        match targets.find(|partition| {
            self.deletes.equality_in(Some(partition)).last().is_some_and(|delete| self.is_newer(delete))
        }) {
            Some(partition) => conflict(format!(
                "added an equality delete to {}, into which rows were to move,",
                self.base.partition_name(partition)
            )),
            None => Ok(None),
        }
    }

    /// The outputs keep the planning snapshot's sequence number, so newer equality deletes reach them as they would have the inputs.
    fn equality_conflict(&self, group: &Group, input: &Entry) -> Option<String> {
        let (was, is) = (self.applied.index.applicable(input), self.deletes.applicable(input));
        let path = &input.file.path;
        let older = is.by_equality().filter(|delete| !self.is_newer(delete));
        if !older
            .map(|delete| (&delete.file.path, delete.sequence()))
            .eq(was.by_equality().map(|delete| (&delete.file.path, delete.sequence())))
        {
            return Some(format!("changed which equality deletes apply to {path}"));
        }
        if group.partition.is_none() && is.equality[1].last().is_some_and(|delete| self.is_newer(delete)) {
            return Some(format!("added an equality delete to the old partition of {path}"));
        }
        let is_dropped = |id: &&i32| {
            self.base.schema().field(**id).is_none()
                && self.base.schemas.iter().any(|schema| schema.field(**id).is_some())
        };
        let mut keys =
            is.by_equality().filter(|delete| self.is_newer(delete)).flat_map(|delete| &delete.file.equality_ids);
        keys.find(is_dropped).map(|id| {
            format!("added an equality delete on {}, which the new files lack,", self.base.column_name(Some(*id)))
        })
    }

    fn is_newer(&self, delete: &Entry) -> bool {
        delete.sequence() > self.compaction.sequence
    }

    /// The deletes to drop along with `inputs`: those of the plan that nothing else needs, and the
    /// inputs' own vectors, as the format demands. None of them reaches an output: an equality
    /// delete is not newer than the outputs, and a position delete cannot know their names.
    /// That holds for the `earlier_outputs` too, which other parts of the compaction have committed.
    pub(super) fn obsolete_deletes(&self, inputs: &[DataFile], earlier_outputs: &HashSet<String>) -> Vec<DataFile> {
        let inputs: HashSet<&str> = inputs.iter().map(|input| input.path.as_str()).collect();
        let is_other =
            |entry: &&Entry| !inputs.contains(entry.file.path.as_str()) && !earlier_outputs.contains(&entry.file.path);
        let dangling = self.deletes.dangling(self.head.data().filter(is_other));
        let is_ours = |delete: &&Entry| {
            let file = &delete.file;
            let is_planned =
                !self.is_newer(delete) && self.compaction.droppable.contains(&(file.path.clone(), file.blob));
            is_planned || (file.blob.is_some() && file.target.as_deref().is_some_and(|target| inputs.contains(target)))
        };
        dangling.into_iter().filter(is_ours).map(|delete| delete.file.clone()).collect()
    }
}
