//! Changes that made no snapshot, recovered from the metadata log and the snapshot log.

use std::{collections::HashSet, sync::Arc};

use lakeward_model::{Event, EventKind, HistoryRow, Since, SnapshotId, text};
use lakeward_table::{
    PastRollback,
    history::{event, property_event, row},
};

use super::{Commits, only_in};
use crate::{
    Table,
    spec::{metadata::TableMetadata, snapshot::MAIN},
};

/// How far a catalog's clock may be from Lakeward's.
const MOST_SKEW_MS: u64 = 5 * 60_000;

/// The table's metadata files that can still be read, oldest first, ending in the current one.
pub(super) struct Timeline<'a> {
    pub(super) current: &'a TableMetadata,
    /// Each with whether it directly follows the one before it, or for the first, the creation.
    pub(super) states: Vec<(Arc<TableMetadata>, bool)>,
    unreadable: Vec<String>,
}

impl<'a> Timeline<'a> {
    pub(super) fn of(table: &'a Table) -> Self {
        let earlier =
            table.workers().map(&table.metadata.metadata_log, |entry| table.earlier_metadata(&entry.metadata_file));
        let mut timeline = Self { current: &table.metadata, states: Vec::new(), unreadable: Vec::new() };
        let (mut follows, shows_past) = (false, !table.handle.catalog.hides_history());
        for state in earlier.into_iter().chain([Ok(table.metadata.clone())]) {
            match &state {
                Ok(state) => timeline.states.push((state.clone(), follows || (shows_past && is_first(state)))),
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
                "The metadata log reaches back to {}. Earlier changes to properties are not shown, and those to the partitioning only while a snapshot predates them.",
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
        rows.extend(self.redefinitions(commits).into_iter().map(|(_, row)| row));
        for (position, pair) in self.states.windows(2).enumerate() {
            let at_ms = pair[1].0.last_updated_ms;
            rows.extend(other_changes(&pair[0].0, &pair[1].0).into_iter().map(|event| {
                row(format!("{}-{at_ms}-{position}", event.kind.label().replace(' ', "-")), at_ms, event)
            }));
        }
        rows.extend(head_moves(commits));
        rows
    }
}

fn is_first(state: &TableMetadata) -> bool {
    state.metadata_log.is_empty() && (state.keeps_log || state.head_id().is_none())
}

fn other_changes(before: &TableMetadata, after: &TableMetadata) -> Vec<Event> {
    let transition = |kind, changed: bool, label: &dyn Fn(&TableMetadata) -> String| {
        changed.then(|| event(kind, format!("{} → {}", label(before), label(after)), Vec::new()))
    };
    let changes = [
        transition(EventKind::FormatVersion, before.format_version != after.format_version, &|state| {
            format!("v{}", state.format_version)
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
