//! A load is far smaller or larger than is usual for its time.

use lakeward_model::{
    Flag, FlagKind, Measure, Reading,
    text::{DAY_MS, HOUR_MS, counted},
};

use super::{Case, FEWEST_PRECEDENTS, between, percent, rows, times};
use crate::noticing::{
    profile::{Entry, Sort},
    routine::is_reload,
    usual::Usual,
};

const WEEK_MS: i64 = 7 * DAY_MS;
/// Four weeks of daily loads. A week of them shows every weekday.
const RECENT_LOADS: usize = 28;
const WEEK_OF_LOADS: usize = 7;
const LOADS_OF_THE_HOUR: usize = 12;
const LOADS_SEARCHED: usize = 1500;
/// How far beyond the usual sizes a load has to be: where loads of its time are known, where they are not, where its
/// weekday may be different, and while there are only a few loads.
const FACTORS: [f64; 4] = [2.5, 3.0, 6.0, 10.0];
/// A size that holds for this many loads is the new one.
const LOADS_FOR_NEW_LEVEL: usize = 3;
const SHORTEST_WAIT_MS: f64 = 10_000.0;
const FIRST_LOADS: usize = 3;
const ODD_FACTOR: f64 = 8.0;
/// However few the usual rows, a load has to have this many fewer, or more.
const FEWEST_ROWS_APART: [f64; 2] = [10.0, 30.0];

/// The sizes that are usual, and those that are still tolerated.
struct Sizes {
    usual: Usual,
    is_for_its_time: bool,
    band: [f64; 2],
}

pub(in crate::noticing) fn size_band(case: &Case<'_>) -> Option<[f64; 2]> {
    sizes(case).map(|sizes| sizes.band)
}

pub(super) fn judge(case: &Case<'_>) -> Option<Flag> {
    let (entry, size) = (case.entry, case.entry.gained() as f64);
    if size == 0.0 {
        return None;
    }
    let Sizes { usual, is_for_its_time, band: [least, most] } = sizes(case)?;
    let (kind, label, threshold) = if size > most {
        let label = format!("added {} the usual rows", times(size / usual.median.max(1.0)));
        (FlagKind::RowGrowth, label, format!("over {} rows", rows(most)))
    } else if size < least && !only_restates(case) {
        let label = format!("added {} of the usual rows", percent(size / usual.median));
        (FlagKind::SmallLoad, label, format!("under {} rows", rows(least)))
    } else {
        return None;
    };
    let removal = case.earlier.last().filter(|removal| is_reload(removal, entry, case.clock()));
    if removal.is_some_and(|removal| entry.gained() / 2 < removal.lost()) {
        return None;
    }
    let (added, usual) = (counted(entry.gained(), "row"), between(rows(usual.least), rows(usual.most)));
    let whose = if is_for_its_time { "Earlier loads at that time" } else { "Recent ordinary commits" };
    let why = format!("Added {added}. {whose} added {usual}.");
    Some(Flag::new(kind, label, why, threshold).reading(Reading {
        measure: Measure::LoadedRows,
        measured: added,
        usual,
    }))
}

/// It writes times again that the table had already, so the rows that it gains are only the late ones.
fn only_restates(case: &Case<'_>) -> bool {
    let (entry, newest_ms) = (case.entry, case.precedents().find_map(|earlier| earlier.data_ms));
    entry.sort() == Sort::Amendment && entry.data_ms.is_some() && entry.data_ms <= newest_ms
}

fn sizes(case: &Case<'_>) -> Option<Sizes> {
    let (entry, loads) = (case.entry, comparable_loads(case));
    let precedents: Vec<&Entry> = loads.iter().copied().filter(|load| load.is_precedent).take(RECENT_LOADS).collect();
    let size = |load: &&Entry| load.gained() as f64;
    let recent = Usual::of_at_least(FEWEST_PRECEDENTS, precedents.iter().map(size))?;
    let [for_its_time, in_general, for_unknown_weekday, at_first] = FACTORS;
    let [smaller, larger] = [FlagKind::SmallLoad, FlagKind::RowGrowth].map(|kind| case.expectations.tolerance(kind));

    // Updates add rows only now and then, or in a table that they do not feed.
    let updates = case.precedents().filter(|earlier| earlier.sort() == Sort::Amendment).take(RECENT_LOADS);
    let is_fed_by_updates = precedents.iter().all(|load| load.sort() == Sort::Amendment)
        && updates.filter(|earlier| earlier.gained() == 0 && earlier.most_updated() > 0).count() <= 2;
    if recent.count < WEEK_OF_LOADS || (entry.sort() == Sort::Amendment && !is_fed_by_updates) {
        let most = (recent.median * at_first - 1.0).max(recent.most * 2.0 - 1.0).max(entry.rows_before as f64 / 10.0);
        return Some(Sizes {
            usual: recent,
            is_for_its_time: false,
            band: [0.0, most * larger * periods_covered(case, &precedents)],
        });
    }

    let (peers, is_weekday_known) = peers(entry, &loads);
    let (usual, least_factor) = match Usual::of_at_least(2, peers.iter().map(size)) {
        Some(peers) => (peers, for_its_time),
        // Within a day, the last few loads say more than those of hours ago.
        None => match waited(case, &precedents).filter(|(_, waits)| waits.median < HOUR_MS as f64 / 2.0) {
            Some(_) => (Usual::of(precedents.iter().take(LOADS_OF_THE_HOUR).map(size))?, in_general),
            None => (recent, in_general),
        },
    };
    let steps = precedents.windows(2).map(|pair| (size(&pair[0]) / size(&pair[1])).ln().abs());
    let noise = Usual::of(steps).map_or(0.0, |steps| steps.median).max(usual.median.sqrt().recip());
    let factor = least_factor.max((noise * 3.0).exp());
    let smaller_factor = if is_weekday_known { factor } else { factor.max(for_unknown_weekday) };

    let (mut least, mut most) = (usual.least, usual.most.max(if peers.len() >= 2 { recent.median } else { 0.0 }));
    if let Some(last) = Usual::of_at_least(LOADS_FOR_NEW_LEVEL, loads.iter().take(LOADS_FOR_NEW_LEVEL).map(size)) {
        (least, most) = (least.min(last.most), most.max(last.least));
    }
    for accepted in loads.iter().filter(|load| load.is_acknowledged && !load.flags.is_empty()).map(size) {
        (least, most) = (least.min(accepted), most.max(accepted));
    }
    // A load that comes much sooner than usual has had less time to gather rows.
    least *= waited(case, &precedents).map_or(1.0, |(wait_ms, waits)| (wait_ms / waits.median * 2.0).min(1.0));
    let lowest =
        (least / smaller_factor.powf(smaller)).min(least - FEWEST_ROWS_APART[0].max(3.5 * least.sqrt())).max(0.0);
    let highest = (most * factor.powf(larger) * periods_covered(case, &precedents)).max(most + FEWEST_ROWS_APART[1]);
    Some(Sizes { usual, is_for_its_time: peers.len() >= 2, band: [lowest, highest] })
}

/// Newest first: those of the same sort and writer, as far as there are enough. A load that is flagged only for its size
/// is among them, since a size that keeps coming back is the table's own.
fn comparable_loads<'a>(case: &Case<'a>) -> Vec<&'a Entry> {
    let is_sized = |flag: &Flag| matches!(flag.kind, FlagKind::RowGrowth | FlagKind::SmallLoad);
    let counts =
        |load: &&Entry| load.gained() > 0 && !load.is_undone && (load.is_precedent || load.flags.iter().all(is_sized));
    let mut loads: Vec<&Entry> = case.earlier.iter().rev().take(LOADS_SEARCHED).filter(counts).collect();
    let likenesses: [&dyn Fn(&Entry) -> bool; 2] =
        [&|load| load.sort() == case.entry.sort(), &|load| load.writer == case.entry.writer];
    for is_like in likenesses {
        if loads.iter().filter(|load| load.is_precedent && is_like(load)).count() >= FEWEST_PRECEDENTS {
            loads.retain(|load| is_like(load));
        }
    }
    let Some(usual) = Usual::of(loads.iter().take(RECENT_LOADS).map(|load| load.gained() as f64)) else { return loads };
    // A trial row, a first copy of the source and a backfill say nothing of the loads that follow.
    let clock = case.clock();
    let span = |load: &Entry| load.written(clock?.id)?.range.map(|[first, last]| last - first);
    let usual_span = Usual::of(loads.iter().take(RECENT_LOADS).filter_map(|load| span(load))).map(|spans| spans.median);
    loads.retain(|load| {
        let is_first = case.earlier.iter().take(FIRST_LOADS).any(|first| first.id == load.id);
        let factor = load.gained() as f64 / usual.median;
        let is_backfill = span(load).zip(usual_span).is_some_and(|(own, usual)| own > usual * ODD_FACTOR / 2.0);
        let is_odd = (factor > ODD_FACTOR && (is_first || is_backfill)) || (factor * ODD_FACTOR < 1.0 && is_first);
        !is_odd || load.is_acknowledged
    });
    loads
}

/// The loads at the same time of the last weeks, or else of the last days; and whether its weekday has been seen.
fn peers<'a>(entry: &Entry, loads: &[&'a Entry]) -> (Vec<&'a Entry>, bool) {
    let by_data = entry.data_ms.is_some() && loads.iter().take(WEEK_OF_LOADS).all(|load| load.data_ms.is_some());
    let time = |load: &Entry| if by_data { load.data_ms } else { Some(load.at_ms) };
    let times: Vec<i64> = loads.iter().take(RECENT_LOADS).filter_map(|load| time(load)).collect();
    let steps = Usual::of(times.windows(2).map(|pair| pair[0].abs_diff(pair[1]) as f64));
    let (Some(own_ms), Some(step_ms)) = (time(entry), steps.map(|steps| steps.median as i64)) else {
        return (Vec::new(), true);
    };
    let near_ms = (step_ms / 2).clamp(HOUR_MS / 3, DAY_MS / 2 - 1);
    let at_same_time = |period_ms: i64, periods: i64| -> Vec<&'a Entry> {
        let is_peer = |load: &&Entry| {
            let apart_ms = time(load).map_or(0, |at_ms| own_ms.saturating_sub(at_ms).saturating_abs());
            (period_ms - near_ms..=period_ms * periods + near_ms).contains(&apart_ms)
                && (apart_ms + near_ms) % period_ms <= 2 * near_ms
        };
        let mut peers: Vec<&Entry> = loads.iter().copied().filter(is_peer).collect();
        // One that is flagged counts only if it has happened twice.
        if peers.iter().filter(|load| !load.is_precedent).count() < 2 {
            peers.retain(|load| load.is_precedent);
        }
        peers
    };
    let weekly = at_same_time(WEEK_MS, 4);
    if step_ms >= DAY_MS * 2 / 3 {
        return (weekly, true);
    }
    if !weekly.is_empty() {
        return (if weekly.len() >= 2 { weekly } else { [weekly, at_same_time(DAY_MS, 7)].concat() }, true);
    }
    let daily = at_same_time(DAY_MS, 7);
    let is_same_day =
        loads.first().and_then(|last| time(last)).is_some_and(|last_ms| last_ms / DAY_MS == own_ms / DAY_MS);
    (daily, is_same_day)
}

/// The time since the last load, beside the usual one. A history that was written at one sitting has none.
fn waited(case: &Case<'_>, precedents: &[&Entry]) -> Option<(f64, Usual)> {
    let waits = Usual::of(precedents.windows(2).map(|pair| pair[0].at_ms.abs_diff(pair[1].at_ms) as f64))?;
    let is_load = |earlier: &&Entry| earlier.gained() > 0 && earlier.findings.double.is_none() && !earlier.is_undone;
    let wait_ms = case.entry.at_ms - case.earlier.iter().rfind(is_load)?.at_ms;
    (waits.median >= SHORTEST_WAIT_MS && wait_ms >= 0).then_some((wait_ms as f64, waits))
}

/// How many usual loads this one stands for, as after an outage or in a backfill of many days.
fn periods_covered(case: &Case<'_>, precedents: &[&Entry]) -> f64 {
    // After a weekend or a night, a load is no larger.
    let by_wait = waited(case, precedents).map(|(wait_ms, waits)| (wait_ms - waits.most) / waits.median + 1.0);
    let by_rows = case.clock().and_then(|clock| {
        let ranges: Vec<[f64; 2]> = precedents.iter().filter_map(|load| load.written(clock.id)?.range).collect();
        let step = Usual::of(ranges.windows(2).map(|pair| (pair[0][1] - pair[1][1]).abs()))?.median;
        let usual_span = Usual::of(ranges.iter().map(|[first, last]| last - first))?.median;
        let [first, last] = case.entry.written(clock.id)?.range?;
        // What a rewrite spans is mostly what it carried along.
        if case.entry.replaced(clock.id).is_some() {
            return Some((last - ranges.first()?[1]) / step.max(1.0));
        }
        Some((last - first - usual_span) / step.max(1.0) + 1.0)
    });
    [by_wait, by_rows].into_iter().flatten().fold(1.0, f64::max)
}
