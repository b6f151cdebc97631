//! Flags a dropped column, a changed type and a changed partitioning.

use std::collections::HashSet;

use lakeward_model::{Column, Flag, FlagKind, SchemaChange, SchemaChangeKind, Undoing, UndoingKind, text::counted};

use crate::{Annotations, schemas};

const CHANGED_BACK: Undoing = Undoing { kind: UndoingKind::RolledBack, by: None };

/// Judges the changes of one table's definition, oldest first.
pub struct Redefinitions<'a> {
    annotations: &'a Annotations,
    columns_now: Vec<Column>,
    partitioning_now: String,
    /// Both sides of each flagged change that nobody has accepted, by column. A change to either of them repairs
    /// that flag or opens it again, and needs no flag of its own.
    disputed: HashSet<(Option<String>, String)>,
}

impl<'a> Redefinitions<'a> {
    pub fn new(annotations: &'a Annotations, columns_now: Vec<Column>, partitioning_now: String) -> Self {
        Self { annotations, columns_now, partitioning_now, disputed: HashSet::new() }
    }

    /// With `is_harmless`, as before the table's first rows, only a dropped column is flagged.
    pub fn of_schema(&mut self, key: &str, changes: &[SchemaChange], is_harmless: bool) -> Vec<Flag> {
        let mut flags = Vec::from_iter(self.dropped_columns(changes));
        for change in changes.iter().filter(|change| change.kind == SchemaChangeKind::Type && !is_harmless) {
            let (Some(before), Some(after)) = (&change.before, &change.after) else { continue };
            let is_own =
                schemas::edits(vec![change.clone()]).iter().any(|edit| self.annotations.evolved.contains(edit));
            if is_own || !self.is_news(key, FlagKind::ChangedType, Some(&change.path), [before, after]) {
                continue;
            }
            let path = &change.path;
            let why = format!(
                "The type of {path} changed from {before} to {after}. Readers that expect the old type may fail, or take its values for something else."
            );
            let threshold = "any change of a type, unless Lakeward made it".to_owned();
            let is_back = self.columns_now.iter().any(|now| now.id == change.field_id && now.type_name == *before);
            flags.push(Flag {
                column: Some(path.clone()),
                undone: is_back.then_some(CHANGED_BACK),
                ..Flag::new(FlagKind::ChangedType, format!("changed the type of {path}"), why, threshold)
            });
        }
        self.annotations.acknowledged(key, flags)
    }

    /// Both are like `day(ts), region`.
    pub fn of_partitioning(&mut self, key: &str, before: &str, after: &str) -> Vec<Flag> {
        let is_own = self.annotations.has_evolved_partitioning(before, after);
        if before == after || is_own || !self.is_news(key, FlagKind::ChangedPartitioning, None, [before, after]) {
            return Vec::new();
        }
        let why = format!(
            "The partitioning changed from {before} to {after}. Queries that skipped files by the old one may read far more, and a job that overwrites partitions now replaces other rows."
        );
        let threshold = "any change of the partitioning, unless Lakeward made it".to_owned();
        let flag = Flag {
            undone: (self.partitioning_now == before).then_some(CHANGED_BACK),
            ..Flag::new(FlagKind::ChangedPartitioning, "changed the partitioning".to_owned(), why, threshold)
        };
        self.annotations.acknowledged(key, vec![flag])
    }

    fn dropped_columns(&self, changes: &[SchemaChange]) -> Option<Flag> {
        let mut dropped: Vec<_> = changes.iter().filter(|change| change.kind == SchemaChangeKind::Dropped).collect();
        dropped.retain(|change| !self.annotations.expectations.mutes(FlagKind::DroppedColumn, Some(&change.path)));
        let paths: Vec<_> = dropped.iter().map(|change| change.path.as_str()).collect();
        let column = match paths.as_slice() {
            [] => return None,
            [only] => Some((*only).to_owned()),
            _ => None,
        };
        let label = format!("dropped {}", counted(paths.len() as u64, "column"));
        let why = format!(
            "Dropped {}. Queries no longer see those values, a new column of the same name starts empty, and a compaction discards them.",
            paths.join(", ")
        );
        // A negative id only stands for a name, which a new and empty column has too.
        let is_back = |id: i32| id >= 0 && self.columns_now.iter().any(|now| now.id == id);
        let undone = dropped.iter().all(|change| is_back(change.field_id)).then_some(CHANGED_BACK);
        let mut restorable_columns = Vec::new();
        for change in &dropped {
            let mut outer = self.columns_now.iter().map(|now| now.path.as_str()).chain(paths.iter().copied());
            let is_nested = outer.any(|outer| change.path.starts_with(&format!("{outer}.")));
            let is_in_the_way = |now: &Column| now.id == change.field_id || now.path == change.path;
            if change.field_id >= 0 && !is_nested && !self.columns_now.iter().any(is_in_the_way) {
                restorable_columns.push(change.path.clone());
            }
        }
        Some(Flag {
            column,
            restorable_columns,
            undone,
            ..Flag::new(FlagKind::DroppedColumn, label, why, "any dropped column".to_owned())
        })
    }

    /// Whether a change from one side to the other needs a flag. If so, both sides are noted.
    fn is_news(&mut self, key: &str, kind: FlagKind, column: Option<&str>, sides: [&str; 2]) -> bool {
        let [before, after] = sides.map(|side| (column.map(str::to_owned), side.to_owned()));
        if self.annotations.expectations.mutes(kind, column) || self.disputed.contains(&after) {
            return false;
        }
        if !self.annotations.acknowledgements.contains_key(key) {
            self.disputed.extend([before, after]);
        }
        true
    }
}
