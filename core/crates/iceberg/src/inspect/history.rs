//! One list of commits and events, and the table's size over time.

use std::cmp::Reverse;

use lakeward_model::{
    EventKind, Flag, History, HistoryEntry, HistoryQuery, HistoryRow, SnapshotId, Standing, TrendPoint,
};
use lakeward_table::history::{list, thin};

use super::{Inspector, counts::has_deletes, events::Timeline};

impl Inspector {
    pub(crate) fn history(&self, query: &HistoryQuery) -> History {
        let timeline = Timeline::of(&self.table);
        let all = self.all_rows(&timeline);
        list(all, timeline.gaps(), query)
    }

    /// Newest first.
    fn all_rows(&self, timeline: &Timeline<'_>) -> Vec<HistoryRow> {
        let commits = self.commits();
        // An event in the same millisecond as a commit prepared that commit, unless it moved the head.
        let events = timeline.events(&commits).into_iter().map(|row| {
            let moved = matches!(&row.entry, HistoryEntry::Event(event) if matches!(event.kind, EventKind::Rollback | EventKind::Restore));
            ((row.at_ms, if moved { 2 } else { 0 }), row)
        });
        let snapshots = commits.oldest_first.iter().map(|snapshot| {
            ((commits.sort_times[&snapshot.id], 1), lakeward_table::history::commit_row(commits.describe(snapshot)))
        });
        let mut rows: Vec<_> = events.chain(snapshots).rev().collect();
        rows.sort_by_key(|(order, _)| Reverse(*order));
        rows.into_iter().map(|(_, row)| row).collect()
    }

    /// Follows main through the snapshot log, so that a rollback shows as a step. Oldest first.
    pub(crate) fn trend(&self) -> Vec<TrendPoint> {
        let (metadata, commits) = (&self.table.metadata, self.commits());
        let log = &metadata.snapshot_log;
        // Expiry can cut the log shorter than the history; another ref has no log at all.
        let follows_log = self.shown == metadata.head_id() && !log.is_empty();
        let newest_unlogged = if follows_log {
            metadata.snapshot(log[0].snapshot_id).and_then(|first| first.parent_id)
        } else {
            self.shown
        };
        let mut steps: Vec<_> =
            newest_unlogged.iter().flat_map(|id| metadata.ancestry(*id)).map(|s| (s.timestamp_ms, s)).collect();
        steps.reverse();
        steps.extend(
            log.iter()
                .filter(|_| follows_log)
                .filter_map(|entry| Some((entry.timestamp_ms, metadata.snapshot(entry.snapshot_id)?))),
        );
        steps.retain(|(_, snapshot)| {
            !commits.transactions.is_intermediate(snapshot.id) || Some(snapshot.id) == self.shown
        });
        // A writer that miscounts once hands the error down to every later summary.
        let stated = self.shown().and_then(|shown| shown.count("total-records"));
        let statistics = self.statistics();
        let are_totals_loose =
            statistics.common.problems.is_empty() && stated.is_some_and(|rows| rows != statistics.common.totals.rows);
        let points = steps.into_iter().map(|(at_ms, snapshot)| TrendPoint {
            at_ms,
            snapshot: SnapshotId(snapshot.id),
            rows: snapshot.count("total-records"),
            rows_estimated: are_totals_loose || has_deletes(snapshot),
            bytes: snapshot.count("total-files-size"),
            files: snapshot.count("total-data-files"),
            flagged: commits.standing(snapshot) == Standing::Main
                && commits.flags_of(snapshot.id).iter().any(Flag::is_open),
        });
        thin(points.collect())
    }
}
