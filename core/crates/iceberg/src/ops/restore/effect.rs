//! What one commit did to the files, and what that says about rows which it never saw.

use std::collections::HashSet;

use lakeward_model::{FileContent, Result};

use crate::{
    Table,
    deletes::probe,
    inventory::Inventory,
    manifest::DataFile,
    spec::{metadata::TableMetadata, snapshot::Snapshot},
};

pub(in crate::ops) struct Effect {
    pub(super) added: Vec<DataFile>,
    /// The paths of the older data files that lose rows, each with its own entry or the delete's.
    pub(super) losing: Vec<(String, DataFile)>,
    /// It removed rows by a condition, and Iceberg does not record which.
    pub(in crate::ops) has_unknown_condition: bool,
}

impl Effect {
    pub(in crate::ops) fn of(table: &Table, commit: &Snapshot) -> Result<Self> {
        let [before, after] = Inventory::unshared(table, table.metadata.parent(commit), commit)?;
        let [removed, added] = [before.without(&after), after.without(&before)]
            .map(|files| files.into_iter().map(|listed| listed.entry.file.clone()).collect::<Vec<_>>());
        let is_rewrite = commit.operation() == "replace";
        let new_data: HashSet<&str> =
            added.iter().filter(|file| file.is_data()).map(|file| file.path.as_str()).collect();
        let mut losing: Vec<_> =
            removed.iter().filter(|file| file.is_data()).map(|file| (file.path.clone(), file.clone())).collect();
        for delete in added.iter().filter(|file| {
            !is_rewrite && matches!(file.content, FileContent::PositionDeletes | FileContent::DeletionVector)
        }) {
            let older = probe::targets(table, delete)?.into_iter().filter(|target| !new_data.contains(target.as_str()));
            losing.extend(older.map(|target| (target, delete.clone())));
        }
        // Spark commits a DELETE, or an overwrite by a filter, also if that matched nothing.
        let matched_nothing = matches!(commit.operation(), "delete" | "overwrite")
            && removed.is_empty()
            && added.iter().all(DataFile::is_data);
        let is_known = is_rewrite || commit.is_remedy() || replaces_partitions(commit);
        Ok(Self { has_unknown_condition: !is_known && (matched_nothing || !losing.is_empty()), added, losing })
    }

    pub(super) fn new_data(&self) -> impl Iterator<Item = &DataFile> + Clone {
        self.added.iter().filter(|file| file.is_data())
    }

    pub(in crate::ops) fn by_key(&self) -> impl Iterator<Item = &DataFile> + Clone {
        self.added.iter().filter(|file| file.content == FileContent::EqualityDeletes)
    }
}

/// Whether an equality delete's keys also choose its partition. If not, rows elsewhere may have the same keys, and
/// the writer may only have left their partition out because it saw no such row there.
pub(in crate::ops) fn keys_choose_partition(metadata: &TableMetadata, delete: &DataFile) -> bool {
    super::overlap::fields(metadata, &delete.partition)
        .all(|(field, _)| field.source_id.is_some_and(|id| delete.equality_ids.contains(&id)))
}

/// It replaced whatever was in the partitions that it wrote to, and nothing else.
pub(in crate::ops) fn replaces_partitions(commit: &Snapshot) -> bool {
    commit.text("replace-partitions") == Some("true")
}
