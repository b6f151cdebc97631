//! One list of commits and of the changes that they made to the definition; and the table's size over time.

use std::collections::HashMap;

use lakeward_model::{Event, EventKind, Flag, History, HistoryQuery, HistoryRow, TrendPoint, UndoingKind, text};

use super::Views;
use crate::{
    Annotations,
    history::{event, list, property_event, row, schema_row, thin},
    linear::Past,
    redefinitions::Redefinitions,
    schemas,
};

impl Views {
    pub(super) fn history(&self, query: &HistoryQuery) -> History {
        let past = self.past();
        let mut redefined: HashMap<i64, Vec<HistoryRow>> = HashMap::new();
        past.definition_rows(&self.annotations)
            .into_iter()
            .for_each(|(id, row)| redefined.entry(id).or_default().push(row));
        let mut events = past.events.clone();
        events.sort_by_key(|row| row.at_ms);
        let (mut events, mut rows) = (events.into_iter().peekable(), Vec::new());
        for commit in self.commits() {
            rows.extend(std::iter::from_fn(|| events.next_if(|row| row.at_ms < commit.at_ms)));
            rows.extend(redefined.remove(&commit.id.0).unwrap_or_default());
            rows.push(crate::history::commit_row(commit.clone()));
        }
        rows.extend(events);
        rows.reverse();
        list(rows, past.gaps.clone(), query)
    }

    pub(super) fn trend(&self) -> Vec<TrendPoint> {
        let past = self.past();
        let steps = past.steps.iter().zip(self.commits()).take(self.steps_shown());
        let has_log_files = self.state.files.iter().any(|file| !file.is_data())
            || self.commits().iter().any(|commit| commit.rows_estimated);
        let points = steps.map(|(step, commit)| TrendPoint {
            at_ms: step.at_ms,
            snapshot: commit.id,
            rows: step.change.and_then(|change| change.total_rows),
            rows_estimated: has_log_files,
            bytes: step.totals.map(|totals| totals.bytes),
            files: step.totals.map(|totals| totals.data_files),
            flagged: commit.flags.iter().any(Flag::is_open),
        });
        thin(points.collect())
    }
}

impl Past {
    /// Oldest first, each with the step that made it.
    pub(crate) fn definition_rows(&self, annotations: &Annotations) -> Vec<(i64, HistoryRow)> {
        let (mut rows, undone) = (Vec::new(), self.undone());
        let redefinitions = self.redefinitions();
        let Some((_, _, now)) = redefinitions.last() else { return rows };
        let mut judge = Redefinitions::new(annotations, now.columns(), now.partitioning());
        for (step, before, after) in redefinitions {
            let plain = |event: Event| (step.id, row(format!("{}-{}", event.kind.label(), step.id), step.at_ms, event));
            let Some(before) = before else {
                let summary =
                    format!("{}, {}", text::counted(after.fields.len() as u64, "column"), after.partitioning());
                rows.extend(step.parent.is_none().then(|| plain(event(EventKind::Created, summary, Vec::new()))));
                continue;
            };
            let position = self.position(step.id);
            let parent = position.and_then(|at| self.parent_of(at));
            let was_empty = parent.and_then(|parent| parent.totals).is_some_and(|totals| totals.data_files == 0);
            // A revert leaves the definition as it is.
            let restore = position.and_then(|at| undone[at]).filter(|undoing| undoing.kind == UndoingKind::Restored);
            let settled = |flags: Vec<Flag>| -> Vec<Flag> {
                flags.into_iter().map(|flag| Flag { undone: restore.or(flag.undone), ..flag }).collect()
            };
            let is_judged = step.restores.is_none();
            let changes = schemas::changes(&before.columns(), &after.columns());
            if !changes.is_empty() {
                let key = format!("schema-{}", step.id);
                let flags = if is_judged { settled(judge.of_schema(&key, &changes, was_empty)) } else { Vec::new() };
                rows.push((step.id, schema_row(key, step.at_ms, &changes, flags)));
            }
            // A partition column that is renamed stays the same column.
            let mut repartitioned = Vec::new();
            if is_judged && !was_empty && before.stored_partition_columns() != after.stored_partition_columns() {
                let key = format!("{}-{}", EventKind::Partitioning.label(), step.id);
                repartitioned = settled(judge.of_partitioning(&key, &before.partitioning(), &after.partitioning()));
            }
            let transition = |kind, before: String, after: String| {
                (before != after).then(|| event(kind, format!("{before} → {after}"), Vec::new()))
            };
            let others = [
                transition(EventKind::FormatVersion, before.protocol.clone(), after.protocol.clone()),
                transition(EventKind::Partitioning, before.partitioning(), after.partitioning())
                    .map(|event| Event { flags: repartitioned, ..event }),
                property_event(&before.properties, &after.properties),
            ];
            rows.extend(others.into_iter().flatten().map(plain));
        }
        rows
    }
}
