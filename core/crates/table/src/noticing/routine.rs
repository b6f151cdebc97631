//! Removals that are how a table is kept: it is emptied and loaded again in two commits, or loses its oldest rows.

use std::collections::HashSet;

use lakeward_model::text::{DAY_MS, HOUR_MS};

use super::{
    Profile, TableColumn,
    measure::clock_column,
    profile::{CHANGES_JUDGED_AGAIN, Entry, Sort},
    usual::{Usual, share_of_steps},
};

const LONGEST_WAIT_MS: i64 = 6 * HOUR_MS;
/// A reload brings back at least this share of the rows.
const REFILLED_SHARE: f64 = 0.9;
/// One such pair may be a loss that somebody patched up. Two are how the table is loaded.
const FEWEST_PAIRS: usize = 2;
/// Reloads that are further apart than this follow a schedule.
const SCHEDULED_MS: i64 = HOUR_MS / 2;
const REFRESHES_COMPARED: usize = 28;
const GREATEST_FALL: f64 = 1.5;
const LEAST_WAIT_MS: i64 = HOUR_MS / 4;

/// A removal whose load has yet to come.
pub(super) struct AwaitedReload {
    pub(super) removal: i64,
    pub(super) due_ms: i64,
}

/// Marks them in the profile. An older one stays marked, since what showed it to be routine may be gone.
pub(super) fn mark_removals(profile: &mut Profile, columns: &[TableColumn], now_ms: i64) -> Option<AwaitedReload> {
    let entries = &mut profile.entries;
    let pairs = reloads(entries, clock_column(entries, columns));
    let (reloaded, awaited) =
        (HashSet::<i64>::from_iter(pairs.iter().map(|pair| pair[0].id)), awaited(entries, &pairs));
    let recent = entries.len().saturating_sub(CHANGES_JUDGED_AGAIN);
    for at in 0..entries.len() {
        entries[at].is_routine_removal = (at < recent && entries[at].is_routine_removal)
            || reloaded.contains(&entries[at].id)
            || (entries[at].lost() > 0 && is_usual_refresh(&entries[..at], &entries[at]))
            || is_retention(&entries[..at], &entries[at], &entries[at + 1..]);
    }
    awaited.filter(|awaited| now_ms < awaited.due_ms)
}

/// It removed the oldest rows, and another change, with a load between the two, has left the same span of time.
fn is_retention(earlier: &[Entry], entry: &Entry, later: &[Entry]) -> bool {
    let Some(span_ms) = entry.findings.kept_span_ms else { return false };
    // Weekends without rows make a short span vary.
    let leeway_ms = (span_ms / 10).max((span_ms / 5 * 2).min(3 * DAY_MS)).unsigned_abs();
    let is_alike = |other: &Entry| {
        other.is_on_main
            && !other.is_undone
            && other.findings.kept_span_ms.is_some_and(|theirs| theirs.abs_diff(span_ms) <= leeway_ms)
    };
    let adds_nothing = |other: &&Entry| other.gained() == 0 && other.findings.updated_rows.is_none_or(|rows| rows == 0);
    earlier.iter().rev().skip_while(adds_nothing).any(is_alike) || later.iter().skip_while(adds_nothing).any(is_alike)
}

/// It replaces the whole table, whose size has been going up and down by about as much.
fn is_usual_refresh(earlier: &[Entry], entry: &Entry) -> bool {
    // A delete that rewrites the only file also replaces the whole table, but brings no row of its own.
    let has_own_rows = |refresh: &Entry| {
        let own = if refresh.rows_before == 0 { Some(refresh.added_rows) } else { refresh.findings.updated_rows };
        refresh.is_refresh() && own.is_some_and(|own| own >= refresh.added_rows / 2)
    };
    if !has_own_rows(entry) {
        return false;
    }
    let loads = earlier.iter().rev().filter(|other| other.added_rows > 0 && other.is_on_main && !other.is_undone);
    let refreshes = loads.take_while(|other| has_own_rows(other));
    let sizes: Vec<f64> = refreshes.take(REFRESHES_COMPARED).map(|other| (other.added_rows as f64).ln()).collect();
    let Some(steps) = Usual::of_at_least(3, sizes.windows(2).map(|pair| (pair[0] - pair[1]).abs())) else {
        return false;
    };
    let fall = sizes[0] - (entry.added_rows as f64).ln();
    [f64::lt, f64::gt].into_iter().all(|moves| share_of_steps(&sizes, moves) >= 0.25)
        && fall <= (4.0 * steps.median).min(GREATEST_FALL.ln())
}

/// Each removal with its load.
fn reloads<'a>(entries: &'a [Entry], clock: Option<&TableColumn>) -> Vec<&'a [Entry]> {
    let mut pairs: Vec<&[Entry]> = Vec::new();
    for (at, pair) in entries.windows(2).enumerate() {
        // Emptying a table that was loaded twice removes twice the rows.
        let is_as_before = |before: &&[Entry]| {
            pair[1].rows_before == 0 && pair[1].gained() as f64 >= before[1].gained() as f64 * REFILLED_SHARE
        };
        let is_enough = || pairs.last().is_some_and(is_as_before) || is_usual_refresh(&entries[..at], &pair[1]);
        if is_reload(&pair[0], &pair[1], clock) || (takes_its_place(&pair[0], &pair[1], clock) && is_enough()) {
            pairs.push(pair);
        }
    }
    if pairs.len() < FEWEST_PAIRS { Vec::new() } else { pairs }
}

/// The last change, if it is the removal of the next scheduled reload.
fn awaited(entries: &[Entry], pairs: &[&[Entry]]) -> Option<AwaitedReload> {
    let period = Usual::of(pairs.windows(2).map(|two| (two[1][0].at_ms - two[0][0].at_ms) as f64))?;
    let wait = Usual::of(pairs.iter().map(|pair| (pair[1].at_ms - pair[0].at_ms) as f64))?;
    let (last, before) = (entries.last()?, pairs.last()?);
    let is_alike = last.added_rows == 0 && last.writer == before[0].writer && last.lost() / 2 <= before[1].gained();
    let is_on_schedule =
        period.median >= SCHEDULED_MS as f64 && (last.at_ms - before[0].at_ms) as f64 >= period.median / 2.0;
    let due_ms = last.at_ms + (wait.most as i64 * 3).max(LEAST_WAIT_MS);
    (is_alike && is_on_schedule).then_some(AwaitedReload { removal: last.id, due_ms })
}

/// Whether `load` puts about as many rows into the place that `removal` took them from.
pub(super) fn is_reload(removal: &Entry, load: &Entry, clock: Option<&TableColumn>) -> bool {
    takes_its_place(removal, load, clock) && load.gained() as f64 >= removal.lost() as f64 * REFILLED_SHARE
}

fn takes_its_place(removal: &Entry, load: &Entry, clock: Option<&TableColumn>) -> bool {
    let is_pair = removal.lost() > 0
        && load.sort() == Sort::Load
        && load.follows == Some(removal.id)
        && (load.is_on_main || !removal.is_on_main)
        && !removal.is_undone
        && !load.is_undone
        && removal.writer == load.writer
        && load.at_ms - removal.at_ms <= LONGEST_WAIT_MS;
    if !is_pair || load.rows_before == 0 {
        return is_pair;
    }
    let (Some(taken), Some(put)) = (&removal.detail, &load.detail) else { return false };
    if removal.findings.shrinkage.is_some() && !taken.partitions.is_empty() && !put.partitions.is_empty() {
        let is_refilled = |(partition, rows): (&u32, &i64)| {
            put.partitions.get(partition).map_or(0.0, |back| *back as f64) >= -(*rows as f64) * REFILLED_SHARE
        };
        return taken.partitions.iter().all(is_refilled);
    }
    // An ordinary load after a delete has later times than the deleted rows, or only the last of them.
    let times = clock.and_then(|clock| removal.replaced(clock.id)?.range.zip(load.written(clock.id)?.range));
    let has_same_times = times.is_some_and(|([from, until], [first, last])| {
        let leeway = (until - from) * (1.0 - REFILLED_SHARE);
        first <= from + leeway && last >= until - leeway
    });
    taken.written.rows == 0 && has_same_times
}
