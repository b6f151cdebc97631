//! Changes that made no snapshot, recovered from the metadata log and the snapshot log.

use std::{collections::HashSet, sync::Arc};

use lakeward_model::{Event, EventKind, HistoryEntry, HistoryRow, Since, SnapshotId, text};
use lakeward_table::{
    PastRollback,
    history::{event, property_event, row},
};

use super::{Commits, only_in, schema_changes};
use crate::{
    Table,
    spec::{metadata::TableMetadata, schema::Schema, snapshot::MAIN},
};

/// How far a catalog's clock may be from Lakeward's.
const MOST_SKEW_MS: u64 = 5 * 60_000;

/// The table's metadata files that can still be read, oldest first, ending in the current one.
pub(super) struct Timeline<'a> {
    current: &'a TableMetadata,
    /// Each with whether it directly follows the one before it, or for the first, the creation.
    states: Vec<(Arc<TableMetadata>, bool)>,
    unreadable: Vec<String>,
}

impl<'a> Timeline<'a> {
    pub(super) fn of(table: &'a Table) -> Self {
        let earlier =
            table.workers().map(&table.metadata.metadata_log, |entry| table.earlier_metadata(&entry.metadata_file));
        let mut timeline = Self { current: &table.metadata, states: Vec::new(), unreadable: Vec::new() };
        let mut follows = false;
        for state in earlier.into_iter().chain([Ok(table.metadata.clone())]) {
            match &state {
                Ok(state) => timeline.states.push((state.clone(), follows || is_first(state))),
                Err(problem) => timeline.unreadable.push(problem.message.clone()),
            }
            follows = state.is_ok();
        }
        timeline
    }

    /// When `read` first gave `id`.
    pub(super) fn since(&self, id: i32, read: fn(&TableMetadata) -> i32) -> Option<Since> {
        let (state, exact) = self.states.iter().find(|(state, _)| read(state) == id)?;
        Some(Since { at_ms: state.last_updated_ms, exact: *exact })
    }

    pub(super) fn schema_since(&self, id: i32) -> Option<Since> {
        let logged = self.since(id, |state| state.schema().schema_id);
        let first_use = self
            .current
            .snapshots
            .iter()
            .filter(|snapshot| snapshot.schema_id == Some(id))
            .map(|s| s.timestamp_ms)
            .min();
        let known = logged.map(|since| since.at_ms).into_iter().chain(first_use).min();
        logged
            .filter(|since| since.exact && Some(since.at_ms) == known)
            .or(known.map(|at_ms| Since { at_ms, exact: false }))
    }

    pub(super) fn gaps(&self) -> Vec<String> {
        let start = self.states.first().filter(|(_, exact)| !exact).map(|(state, _)| {
            format!(
                "The metadata log reaches back to {}. Earlier changes to partitioning and properties are not shown.",
                text::time(state.last_updated_ms)
            )
        });
        let unreadable = self.unreadable.last().map(|problem| {
            format!(
                "{} in the log cannot be read. {problem}",
                text::counted(self.unreadable.len() as u64, "metadata file")
            )
        });
        start.into_iter().chain(unreadable).collect()
    }

    /// In no particular order.
    pub(super) fn events(&self, commits: &Commits<'_>) -> Vec<HistoryRow> {
        let created = self.states.first().filter(|(_, exact)| *exact).map(|(state, _)| {
            let summary = format!(
                "{}, {}",
                text::counted(state.schema().fields.len() as u64, "column"),
                state.describe_spec(state.spec().spec_id)
            );
            let at_ms =
                commits.oldest_first.first().map_or(i64::MAX, |first| first.timestamp_ms).min(state.last_updated_ms);
            row("created".to_owned(), at_ms, event(EventKind::Created, summary, Vec::new()))
        });
        let mut rows: Vec<_> = created.into_iter().collect();
        rows.extend(self.schema_rows(commits).into_iter().map(|(_, row)| row));
        for (position, pair) in self.states.windows(2).enumerate() {
            let at_ms = pair[1].0.last_updated_ms;
            rows.extend(other_changes(&pair[0].0, &pair[1].0).into_iter().map(|event| {
                row(format!("{}-{at_ms}-{position}", event.kind.label().replace(' ', "-")), at_ms, event)
            }));
        }
        rows.extend(head_moves(commits));
        rows
    }

    /// Each with the id of the schema that it led to. In no particular order.
    pub(super) fn schema_rows(&self, commits: &Commits<'_>) -> Vec<(i32, HistoryRow)> {
        let (mut rows, mut logged) = (Vec::new(), HashSet::new());
        for pair in self.states.windows(2).filter(|pair| pair[0].0.schema() != pair[1].0.schema()) {
            let (before, after, at_ms) = (pair[0].0.schema(), pair[1].0.schema(), pair[1].0.last_updated_ms);
            let id = after.schema_id;
            let key = if logged.insert(id) { schema_key(id) } else { format!("schema-again-{at_ms}") };
            rows.push((id, schema_row(commits, key, at_ms, before, after)));
        }
        // Every schema stays listed, so its change can be shown even after the log has moved on.
        let additions = self.current.schemas.windows(2).filter_map(|pair| {
            let mut next_dated = self.current.schemas.iter().filter(|later| later.schema_id >= pair[1].schema_id);
            Some((&pair[0], &pair[1], next_dated.find_map(|schema| self.schema_since(schema.schema_id))?.at_ms))
        });
        for (before, after, by_ms) in self.unlogged_returns().into_iter().chain(additions) {
            if logged.insert(after.schema_id) {
                let mut row = schema_row(commits, schema_key(after.schema_id), by_ms.saturating_sub(1), before, after);
                if let HistoryEntry::Event(event) = &mut row.entry {
                    event
                        .details
                        .push("It happened at or before this time; the metadata log no longer says when.".to_owned());
                }
                rows.push((after.schema_id, row));
            }
        }
        rows
    }

    /// Where main went back to an earlier schema before the log begins, and by when. Newest first.
    fn unlogged_returns(&self) -> Vec<(&'a Schema, &'a Schema, i64)> {
        let (current, Some((oldest, _))) = (self.current, self.states.first()) else { return Vec::new() };
        let earlier = current
            .ancestry(current.head_id().unwrap_or(-1))
            .filter(|on_main| on_main.timestamp_ms < oldest.last_updated_ms);
        let uses = earlier.filter_map(|on_main| Some((on_main.schema_id?, on_main.timestamp_ms)));
        let uses: Vec<_> = [(oldest.schema().schema_id, oldest.last_updated_ms)].into_iter().chain(uses).collect();
        let returns = uses.windows(2).filter(|pair| pair[0].0 < pair[1].0);
        returns
            .filter_map(|pair| Some((current.schema_by_id(pair[1].0)?, current.schema_by_id(pair[0].0)?, pair[0].1)))
            .collect()
    }
}

fn is_first(state: &TableMetadata) -> bool {
    // Early writers kept no log, so a file without one is the first only if it has no history.
    state.metadata_log.is_empty() && (state.document.contains_key("metadata-log") || state.head_id().is_none())
}

pub(super) fn schema_key(schema_id: i32) -> String {
    format!("schema-{schema_id}")
}

fn schema_row(commits: &Commits<'_>, key: String, at_ms: i64, before: &Schema, after: &Schema) -> HistoryRow {
    lakeward_table::history::schema_row(commits.annotations, key, at_ms, &schema_changes(before, after))
}

fn other_changes(before: &TableMetadata, after: &TableMetadata) -> Vec<Event> {
    let transition = |kind, changed: bool, label: &dyn Fn(&TableMetadata) -> String| {
        changed.then(|| event(kind, format!("{} → {}", label(before), label(after)), Vec::new()))
    };
    let changes = [
        transition(EventKind::FormatVersion, before.format_version != after.format_version, &|state| {
            format!("v{}", state.format_version)
        }),
        transition(EventKind::Partitioning, before.spec().spec_id != after.spec().spec_id, &|state| {
            state.describe_spec(state.spec().spec_id)
        }),
        transition(EventKind::SortOrder, before.default_sort_order_id != after.default_sort_order_id, &|state| {
            state.describe_sort_order(state.default_sort_order_id)
        }),
        property_event(&before.properties, &after.properties),
    ];
    changes.into_iter().flatten().collect()
}

/// Moves of main that were not commits, whichever tool made them.
fn head_moves(commits: &Commits<'_>) -> Vec<HistoryRow> {
    let metadata = commits.metadata;
    let mut former_heads = HashSet::new();
    let moves = metadata.snapshot_log.windows(2).filter_map(|pair| {
        let (from, to, at_ms) = (pair[0].snapshot_id, pair[1].snapshot_id, pair[1].timestamp_ms);
        former_heads.insert(from);
        let target = metadata.snapshot(to).filter(|_| from != to)?;
        let is_return = former_heads.contains(&to);
        let kind = match () {
            () if target.parent_id == Some(from) && !is_return => return None,
            () if metadata.is_ancestor(to, from) => EventKind::Rollback,
            // A fast-forward, or a table that was replaced, shows in the graph as it is.
            () if !is_return && (target.timestamp_ms >= at_ms || metadata.is_ancestor(from, to)) => return None,
            () => EventKind::Restore,
        };
        let left = text::counted(only_in(metadata, from, to).len() as u64, "commit");
        let mut details = vec![format!("Branch main moved from {from} to {to}, and {left} left it.")];
        let ours = commits
            .annotations
            .rollbacks
            .iter()
            .find(|past| past.to.0 == to && logged_at(metadata, past) == Some(at_ms));
        details.extend(ours.map(|past| format!("Job {}: {}", past.job, past.reason)));
        let summary =
            ours.map_or_else(|| "made outside Lakeward".to_owned(), |past| format!("by {} in Lakeward", past.actor));
        let moved = Some((SnapshotId(from), SnapshotId(to)));
        Some(row(format!("{}-{at_ms}-{to}", kind.label()), at_ms, Event { moved, ..event(kind, summary, details) }))
    });
    moves.collect()
}

/// The time of a rollback's entry in the snapshot log, which a REST catalog takes from its own clock.
fn logged_at(metadata: &TableMetadata, past: &PastRollback) -> Option<i64> {
    let is_move_of_main = past.from != past.to && past.branch.as_deref().is_none_or(|branch| branch == MAIN);
    let moves = metadata.snapshot_log.windows(2).filter(|pair| is_move_of_main && pair[1].snapshot_id == past.to.0);
    // The target's own commit is logged with the target's own time.
    let made_ms = metadata.snapshot(past.to.0).map(|target| target.timestamp_ms);
    let times = moves.map(|pair| pair[1].timestamp_ms).filter(|at_ms| Some(*at_ms) != made_ms || *at_ms == past.at_ms);
    times.min_by_key(|at_ms| at_ms.abs_diff(past.at_ms)).filter(|at_ms| at_ms.abs_diff(past.at_ms) <= MOST_SKEW_MS)
}
