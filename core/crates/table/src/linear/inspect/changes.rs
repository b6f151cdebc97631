//! One commit against its parent, and any two states against each other.

use std::collections::HashSet;

use lakeward_model::{
    Comparison, EntryStatus, FileChanges, FileRow, Paging, Result, SnapshotId, SnapshotView, Totals, secrets,
};

use super::Views;
use crate::{
    changes,
    changes::ChangedFile,
    linear::{Definition, File, partition_label},
    schemas,
};

/// Some files, with the definition and the step at which they are live.
pub(super) struct Side<'a> {
    pub(super) files: Vec<File>,
    pub(super) definition: &'a Definition,
    pub(super) id: Option<i64>,
}

impl Views {
    pub(super) fn snapshot(&self, id: SnapshotId, paging: Paging) -> Result<SnapshotView> {
        let at = self.position_of(id.0)?;
        let (step, sides) = (&self.past().steps[at], self.own_changes(at));
        let unknown =
            step.files.is_none().then(|| "The files that this commit changed are no longer recorded.".to_owned());
        Ok(SnapshotView {
            commit: self.commits()[at].clone(),
            sequence_number: id.0,
            schema_id: None,
            manifest_list: None,
            manifests: 0,
            summary: secrets::shown_pairs(&*step.summary),
            children: self
                .commits()
                .get(at + 1)
                .filter(|child| child.parent == Some(id))
                .cloned()
                .into_iter()
                .collect(),
            files: describe(sides, paging),
            problems: Vec::from_iter(unknown),
        })
    }

    pub(super) fn compare(&self, from: &str, to: &str, paging: Paging) -> Result<Comparison> {
        let (commits, [from, to]) = (self.commits(), [self.position(from)?, self.position(to)?]);
        let ids = [from, to].map(|at| Some(commits[at].id.0));
        let (before, after) = (self.line.state(ids[0])?, self.line.state(ids[1])?);
        let after_only = |head: usize, other: usize| {
            paging.cut(commits.iter().take(head + 1).skip(other + 1).rev().collect()).map(Clone::clone)
        };
        let sides = [
            Side { files: without(&before.files, &after.files), definition: &before.definition, id: ids[0] },
            Side { files: without(&after.files, &before.files), definition: &after.definition, id: ids[1] },
        ];
        Ok(Comparison {
            from: commits[from].clone(),
            to: commits[to].clone(),
            from_totals: totals(&before.files),
            to_totals: totals(&after.files),
            only_in_from: after_only(from, to),
            only_in_to: after_only(to, from),
            schema_changes: schemas::changes(&before.definition.columns(), &after.definition.columns()),
            files: describe(sides, paging),
            problems: before.problems.iter().chain(&after.problems).cloned().collect(),
        })
    }

    /// What a step removed, and what it added.
    pub(super) fn own_changes(&self, position: usize) -> [Side<'_>; 2] {
        let (step, parent) = (&self.past().steps[position], self.past().parent_of(position));
        let definition = step.definition.as_deref().unwrap_or(&self.state.definition);
        let [added, removed] = step.files.clone().unwrap_or_default();
        [
            Side {
                files: removed,
                definition: parent.and_then(|parent| parent.definition.as_deref()).unwrap_or(definition),
                id: step.parent,
            },
            Side { files: added, definition, id: Some(step.id) },
        ]
    }
}

/// A file with another deletion vector is another file.
pub(super) fn without(files: &[File], others: &[File]) -> Vec<File> {
    let key = |file: &File| (file.path().into_owned(), file.vector());
    let others: HashSet<_> = others.iter().map(key).collect();
    files.iter().filter(|file| !others.contains(&key(file))).cloned().collect()
}

/// The rows are those that the metadata records, after deletes.
pub(super) fn totals<'a>(files: impl IntoIterator<Item = &'a File>) -> Totals {
    let of_one = |file: &File| Totals {
        data_files: u64::from(file.is_data()),
        delete_files: u64::from(file.vector().is_some()),
        rows: if file.is_data() { file.live_rows().unwrap_or(0) } else { 0 },
        bytes: file.bytes(),
    };
    files.into_iter().map(of_one).sum()
}

pub(super) fn file_row(file: &File, definition: &Definition, live_at: Option<i64>, status: EntryStatus) -> FileRow {
    let (path, values) = (file.path().into_owned(), file.partition(definition));
    let format = if file.is_data() {
        ["orc", "hfile"].into_iter().find(|ending| path.ends_with(&format!(".{ending}"))).unwrap_or("parquet")
    } else {
        "log"
    };
    FileRow {
        manifest: live_at.map(|id| id.to_string()).unwrap_or_default(),
        content: file.content(),
        format: format.to_owned(),
        partition: if values.is_empty() { String::new() } else { partition_label(definition, &values) },
        spec_id: 0,
        rows: file.live_rows().unwrap_or(0),
        bytes: file.bytes(),
        status,
        snapshot: file.added_by().map(SnapshotId),
        sequence_number: file.added_by().unwrap_or(0),
        path,
    }
}

fn describe([removed, added]: [Side<'_>; 2], paging: Paging) -> FileChanges {
    changes::describe(added.changed(EntryStatus::Added), removed.changed(EntryStatus::Deleted), paging)
}

struct Changed<'a> {
    file: &'a File,
    side: &'a Side<'a>,
    status: EntryStatus,
}

impl Side<'_> {
    fn changed(&self, status: EntryStatus) -> Vec<Changed<'_>> {
        let mut files: Vec<_> = self.files.iter().map(|file| Changed { file, side: self, status }).collect();
        files.sort_by_cached_key(|changed| (changed.file.partition(self.definition), changed.file.path()));
        files
    }
}

impl ChangedFile for Changed<'_> {
    fn partition_pairs(&self) -> Vec<String> {
        let named = self.side.definition.partition_columns.iter().zip(self.file.partition(self.side.definition));
        named.map(|(name, value)| format!("{name}={}", crate::partitions::value_label(value.as_deref()))).collect()
    }

    fn totals(&self) -> Totals {
        totals([self.file])
    }

    fn row(&self) -> FileRow {
        file_row(self.file, self.side.definition, self.side.id, self.status)
    }
}
