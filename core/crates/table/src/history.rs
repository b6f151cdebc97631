//! The rows of a history: made from changes, then filtered, folded and paged.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    ops::RangeInclusive,
};

use lakeward_model::{
    Commit, Error, Event, EventKind, Flag, Fold, GraphCell, History, HistoryEntry, HistoryQuery, HistoryRow, Result,
    SchemaChange, SnapshotId, Standing, TrendPoint, secrets::shown, text,
};

use crate::graph;

/// The newest commits are always shown singly, and shorter runs are not worth a fold.
const UNFOLDED_AT_TOP: usize = 3;
const SHORTEST_FOLD: usize = 4;
const MOST_TREND_POINTS: usize = 400;

/// `all` are newest first, with every child before its parent.
pub fn list(all: Vec<HistoryRow>, gaps: Vec<String>, query: &HistoryQuery) -> History {
    let selected = match &query.select {
        Some(key) => {
            let named = all.iter().find(|row| row.key == *key);
            match named.and_then(commit_of).and_then(|commit| commit.transaction.as_ref()) {
                Some(whole) => all.iter().find(|row| commit_of(row).is_some_and(|commit| commit.id == whole.last)),
                None => named,
            }
        }
        None => {
            let is_current = |row: &&HistoryRow| commit_of(row).is_none_or(|commit| commit.standing == Standing::Main);
            all.iter()
                .filter(is_current)
                .find(|row| row.has_open_flag())
                .or_else(|| all.iter().find(|row| commit_of(row).is_some()))
        }
    };
    let selected = selected.and_then(HistoryRow::as_change);
    let writers: BTreeSet<String> = all.iter().filter_map(commit_of).map(|commit| commit.writer.label()).collect();

    let mut rows: Vec<_> = all.into_iter().filter(|row| matches(query, row)).collect();
    if query.fold {
        rows = rows.iter().filter_map(HistoryRow::as_change).collect();
        rows = fold(rows, selected.as_ref().map(|row| row.key.as_str()));
    }
    if query.writer.is_none() && !query.flagged_only {
        graph::lay_out(&mut rows);
    }
    History { rows: query.paging.cut(rows), selected, writers: writers.into_iter().collect(), gaps }
}

/// Of commits with their times, newest first, the last one made by a typed time.
pub fn commit_at(span: &RangeInclusive<i64>, commits: impl Iterator<Item = (i64, i64)>) -> Result<Option<i64>> {
    let mut earlier = commits.filter(|(_, at_ms)| at_ms <= span.end());
    let Some(last) = earlier.next() else { return Ok(None) };
    let same_second =
        earlier.take_while(|(id, at_ms)| span.start() != span.end() && span.contains(at_ms) && *id != last.0);
    let rivals: Vec<_> = std::iter::once(last).chain(same_second).collect();
    if rivals.len() == 1 {
        return Ok(Some(last.0));
    }
    let listed: Vec<_> =
        rivals.iter().take(10).map(|(id, at_ms)| format!("{id} at {}", text::iso_time(*at_ms))).collect();
    Err(Error::invalid(format!(
        "{} commits have the time {}: {}. Name one by its id or its exact time.",
        rivals.len(),
        text::time(*span.start()),
        listed.join(", ")
    )))
}

pub fn row(key: String, at_ms: i64, event: Event) -> HistoryRow {
    HistoryRow { key, at_ms, entry: HistoryEntry::Event(event), graph: GraphCell::default() }
}

pub fn commit_row(commit: Commit) -> HistoryRow {
    let (key, at_ms) = (commit.id.to_string(), commit.at_ms);
    HistoryRow { key, at_ms, entry: HistoryEntry::Commit(commit), graph: GraphCell::default() }
}

pub fn event(kind: EventKind, summary: String, details: Vec<String>) -> Event {
    Event { kind, summary, details, moved: None, flags: Vec::new() }
}

/// The first of several lines, and how many follow.
fn headline(lines: &[String]) -> String {
    match lines {
        [] => "no column changed".to_owned(),
        [only] => only.clone(),
        [first, rest @ ..] => format!("{first}, and {} more", rest.len()),
    }
}

pub fn schema_row(key: String, at_ms: i64, changes: &[SchemaChange], flags: Vec<Flag>) -> HistoryRow {
    let lines: Vec<String> = changes.iter().map(ToString::to_string).collect();
    row(key, at_ms, Event { flags, ..event(EventKind::Schema, headline(&lines), lines) })
}

pub fn property_event(before: &BTreeMap<String, String>, after: &BTreeMap<String, String>) -> Option<Event> {
    let properties: Vec<String> = crate::observe::differences(before, after)
        .map(|(key, was, now)| match (was, now) {
            (Some(was), Some(now)) => format!("{key}: {} → {}", shown(&key, &was), shown(&key, &now)),
            (None, Some(now)) => format!("set {key} = {}", shown(&key, &now)),
            (_, None) => format!("unset {key}"),
        })
        .collect();
    (!properties.is_empty()).then(|| event(EventKind::Properties, headline(&properties), properties))
}

/// Keeps evenly spaced points, the last, and both sides of every flagged commit.
pub fn thin(points: Vec<TrendPoint>) -> Vec<TrendPoint> {
    let stride = points.len().div_ceil(MOST_TREND_POINTS).max(1);
    let is_kept = |index: &usize| {
        index.is_multiple_of(stride) || points[*index].flagged || points.get(index + 1).is_none_or(|next| next.flagged)
    };
    (0..points.len()).filter(is_kept).map(|index| points[index].clone()).collect()
}

pub(crate) fn commit_of(row: &HistoryRow) -> Option<&Commit> {
    if let HistoryEntry::Commit(commit) = &row.entry { Some(commit) } else { None }
}

fn matches(query: &HistoryQuery, row: &HistoryRow) -> bool {
    query.since_ms.is_none_or(|since_ms| row.at_ms >= since_ms)
        && query.until_ms.is_none_or(|until_ms| row.at_ms <= until_ms)
        && query
            .writer
            .as_ref()
            .is_none_or(|writer| commit_of(row).is_some_and(|commit| commit.writer.label() == *writer))
        && !(query.flagged_only && row.flags().is_empty())
}

fn fold(rows: Vec<HistoryRow>, selected: Option<&str>) -> Vec<HistoryRow> {
    // A fork or a flagged commit needs its parent in view.
    let notable = rows
        .iter()
        .filter_map(commit_of)
        .filter(|commit| commit.standing != Standing::Main || !commit.flags.is_empty());
    let in_view: HashSet<SnapshotId> = notable.filter_map(|commit| commit.parent).collect();
    let routine = |row| {
        let is_plain = |commit: &&Commit| {
            commit.standing == Standing::Main
                && commit.flags.is_empty()
                && commit.refs.is_empty()
                && commit.undone.is_none()
        };
        commit_of(row)
            .filter(is_plain)
            .filter(|commit| !in_view.contains(&commit.id) && Some(row.key.as_str()) != selected)
    };
    let (top, rest) = rows.split_at(UNFOLDED_AT_TOP.min(rows.len()));
    let runs = rest.chunk_by(|a, b| {
        let (a, b) = (commit_of(a), commit_of(b));
        a.zip(b).is_some_and(|(a, b)| a.operation == b.operation && a.writer == b.writer)
    });
    let mut folded = top.to_vec();
    for run in runs {
        let marked: Vec<_> = run.iter().map(|row| (row, routine(row))).collect();
        for stretch in marked.chunk_by(|a, b| a.1.is_some() == b.1.is_some()) {
            let commits: Vec<&Commit> = stretch.iter().filter_map(|(_, commit)| *commit).collect();
            match commits.first().filter(|_| commits.len() >= SHORTEST_FOLD) {
                Some(newest) => folded.push(fold_row(newest, &commits)),
                None => folded.extend(stretch.iter().map(|(row, _)| (*row).clone())),
            }
        }
    }
    folded
}

fn fold_row(newest: &Commit, commits: &[&Commit]) -> HistoryRow {
    let changes = || commits.iter().filter_map(|commit| commit.change);
    let times = || commits.iter().map(|commit| commit.at_ms);
    let fold = Fold {
        commits: commits.len() as u64,
        operation: newest.operation.clone(),
        writer: newest.writer.clone(),
        oldest_ms: times().fold(newest.at_ms, i64::min),
        newest_ms: times().fold(newest.at_ms, i64::max),
        net_rows: changes().map(|change| change.net_rows()).fold(0, i64::saturating_add),
        rows_estimated: commits.iter().any(|commit| commit.rows_estimated || commit.change.is_none()),
        net_files: changes().map(|change| change.net_files()).fold(0, i64::saturating_add),
    };
    HistoryRow {
        key: format!("run-{}", newest.id),
        at_ms: newest.at_ms,
        entry: HistoryEntry::Fold(fold),
        graph: GraphCell::default(),
    }
}
