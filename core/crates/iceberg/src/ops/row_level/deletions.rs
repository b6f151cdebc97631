//! What Iceberg records of the conditions of deletes: the keys of equality deletes, and whole partitions.

use std::collections::HashSet;

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;
use lakeward_model::{FileContent, Result};
use lakeward_rows::Filter;
use lakeward_table::merge::{Deletion, Source, Step};

use super::source::Rows;
use crate::{
    data::Partitioner,
    deletes::DeletedKeys,
    inventory::Inventory,
    manifest::Entry,
    ops::restore::{keys_choose_partition, overlaps, replaces_partitions},
    spec::{partition::Partition, snapshot::RESTORED},
};

pub(super) fn of<'a>(rows: &'a Rows, step: &Step) -> Result<Vec<Deletion<'a>>> {
    let (table, metadata) = (&rows.table, &*rows.table.metadata);
    let (mut keys, mut partitions) = (Vec::<Entry>::new(), HashSet::<Partition>::new());
    for commit in metadata.ancestry(step.span.after).take_while(|commit| Some(commit.id) != step.span.before) {
        if matches!(commit.operation(), "append" | "replace") && !commit.is_remedy() || rows.undone.contains(&commit.id)
        {
            continue;
        }
        let is_own = |entry: &&Entry| entry.snapshot_id == Some(commit.id);
        let replaces = replaces_partitions(commit) || commit.text(RESTORED).is_some();
        let own = Inventory::whole_of_manifests(table, Some(commit), |manifest| {
            manifest.may_be_by(commit.id) && (replaces || manifest.holds_deletes)
        })?;
        for entry in own.manifests.iter().flat_map(|(_, entries)| entries.iter()).filter(is_own) {
            if entry.file.content == FileContent::EqualityDeletes && entry.is_live() {
                keys.push(entry.clone());
            } else if entry.file.is_data() {
                partitions.insert(entry.file.partition.clone());
            }
        }
    }

    let mut deletions = Vec::new();
    let is_dropped = |entry: &Entry| entry.file.equality_ids.iter().any(|id| metadata.schema().field(*id).is_none());
    if keys.extract_if(.., |entry| is_dropped(entry)).count() > 0 {
        deletions.push(Deletion::by_filter(Filter::EVERYTHING, false));
    }
    // A writer may have left a partition out only because it saw no such key there.
    let (certain, likely): (Vec<_>, Vec<_>) =
        keys.iter().partition(|entry| keys_choose_partition(metadata, &entry.file));
    for (files, is_certain) in [(certain, true), (likely, false)] {
        if !files.is_empty() {
            let keys = DeletedKeys::load(table, &files)?;
            deletions.push(Deletion { meets: Box::new(move |rows| keys.among(rows)), is_certain });
        }
    }
    if !partitions.is_empty() {
        deletions.push(match Partitioner::new(metadata, rows.columns().schema.fields()) {
            Ok(partitioner) => {
                let meets = move |rows: &RecordBatch| -> Result<BooleanBuffer> {
                    Ok(partitioner.partitions(rows)?.iter().map(|own| overlaps(metadata, own, &partitions)).collect())
                };
                Deletion { meets: Box::new(meets), is_certain: false }
            }
            Err(_) => Deletion::by_filter(Filter::EVERYTHING, false),
        });
    }
    Ok(deletions)
}
