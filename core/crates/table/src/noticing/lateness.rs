//! When a table's next load is due: by what was stated of it, or else by the rhythm that its loads have kept.

use chrono::{DateTime, Datelike, NaiveTime, TimeDelta, TimeZone, Timelike, Weekday};
use chrono_tz::Tz;
use lakeward_model::{
    Flag, FlagKind, Measure, Reading,
    text::{self, DAY_MS, HOUR_MS},
};

use super::{Noticed, expectations::Freshness, profile::Entry, usual::Usual};

const WEEK_MS: i64 = 7 * DAY_MS;
/// Only the latest rhythm counts.
const RUNS_CONSIDERED: usize = 400;
const FEWEST_INTERVALS: usize = 6;
/// A history that was written at one sitting has no rhythm.
const SHORTEST_HISTORY_MS: i64 = HOUR_MS / 2;
/// A table is regular if this share of the intervals is within that share of their median.
const REGULAR_SHARE: f64 = 0.7;
const REGULAR_DEVIATION: f64 = 0.35;
const LEAST_GRACE_MS: f64 = HOUR_MS as f64 / 4.0;
/// A table that is loaded often may miss two loads, within this time.
const MISSED_LOADS_MS: f64 = 3.0 * HOUR_MS as f64;
/// A load this long before a stated time counts for it, even if it was before midnight.
const EARLY_LOAD_MS: i64 = 12 * HOUR_MS;

/// A load that is overdue.
#[derive(Clone, Debug)]
pub struct Late {
    /// What `acknowledge` takes. It names the last load, so the next one ends it.
    pub key: String,
    pub flag: Flag,
    pub since_ms: i64,
}

pub(super) struct NextLoad {
    last_id: i64,
    pub(super) last_ms: i64,
    pub(super) due_ms: i64,
    /// Like `every 24 h`.
    usual: String,
    is_stated: bool,
}

/// Commits that follow each other closely, as one job makes them.
#[derive(Clone, Copy)]
struct Run {
    began_ms: i64,
    ended_ms: i64,
}

impl Noticed {
    pub fn late(&self, now_ms: i64) -> Option<Late> {
        let NextLoad { last_id, last_ms, due_ms, usual, is_stated } = self.next_load()?;
        if now_ms < due_ms {
            return None;
        }
        let (key, waited) = (format!("late-{last_id}"), text::duration(now_ms.saturating_sub(last_ms)));
        let (verb, threshold) = match is_stated {
            true => ("is to be", "the time that lakeward.toml states"),
            false => ("is usually", "half as long again as the usual wait at that time of the week"),
        };
        let why = format!(
            "The last load was on {}, and the next was due by {}. The table {verb} loaded {usual}.",
            text::time(last_ms),
            text::time(due_ms)
        );
        let flag = Flag {
            reading: Some(Reading {
                measure: Measure::TimeBetweenLoads,
                measured: format!("{waited} since a load"),
                usual,
            }),
            acknowledged: self.annotations.acknowledgements.get(&key).cloned(),
            ..Flag::new(FlagKind::Late, format!("no load for {waited}"), why, threshold.to_owned())
        };
        Some(Late { key, flag, since_ms: due_ms })
    }

    pub(super) fn next_load(&self) -> Option<NextLoad> {
        let expectations = &self.annotations.expectations;
        if expectations.mutes(FlagKind::Late, None) {
            return None;
        }
        let loads = self.loads();
        let last = loads.last()?;
        let (due_ms, usual) = match &expectations.freshness {
            Some(Freshness::Within { span_ms }) => {
                (last.at_ms.saturating_add(*span_ms), format!("at least every {}", text::duration(*span_ms)))
            }
            Some(Freshness::By { time, zone, days }) => (
                first_missed(last.at_ms, *time, *zone, days)?,
                format!("by {:02}:{:02} {zone}", time.hour(), time.minute()),
            ),
            None => {
                let times: Vec<i64> = loads.iter().map(|load| load.at_ms).collect();
                let (interval_ms, wait_ms) = learnt_wait(&times, expectations.tolerance(FlagKind::Late))?;
                (last.at_ms.saturating_add(wait_ms), format!("every {}", text::duration(rounded(interval_ms))))
            }
        };
        Some(NextLoad {
            last_id: last.id,
            last_ms: last.at_ms,
            due_ms,
            usual,
            is_stated: expectations.freshness.is_some(),
        })
    }

    /// By time. A delete that rewrote files brought nothing new, unless that is how the table is always written.
    pub(super) fn loads(&self) -> Vec<&Entry> {
        let is_load = |entry: &&Entry| {
            let only_deletes =
                entry.lost() > 0 && entry.findings.updated_rows.or(entry.stated_updates).unwrap_or(0) == 0;
            entry.is_on_main && !entry.is_undone && entry.has_new_files && !only_deletes
        };
        let mut loads: Vec<&Entry> = self.profile.entries.iter().filter(is_load).collect();
        loads.sort_by_key(|load| load.at_ms);
        loads
    }
}

/// The usual interval, and how long after the last of these times the next is overdue. `None` if they are not regular.
pub(super) fn learnt_wait(times: &[i64], tolerance: f64) -> Option<(i64, i64)> {
    let gaps: Vec<i64> = times.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).collect();
    // As they are, as jobs of several commits, and as working days.
    let scales = [0, typical_gap(&gaps, 0.25) / 10, typical_gap(&gaps, 0.5) / 5];
    let (runs, interval) = scales.into_iter().find_map(|within_ms| regular_runs(times, within_ms))?;

    let last = runs.last()?;
    let wait_after = |at: usize| runs[at + 1].began_ms.saturating_sub(runs[at].began_ms) as f64;
    let weeks_ago = |weeks: i64| {
        let then_ms = last.began_ms.saturating_sub(weeks * WEEK_MS);
        let is_then = |at: &usize| (runs[*at].began_ms.abs_diff(then_ms) as f64) <= interval.median * 0.6;
        (0..runs.len() - 1).filter(is_then).map(wait_after).reduce(f64::max)
    };
    let at_this_time = Usual::of_at_least(2, (1..=4).filter_map(weeks_ago));
    let wait = match at_this_time.filter(|_| interval.median < WEEK_MS as f64 / 2.0) {
        Some(waits) => waits.median.max(interval.median),
        None => interval.most,
    };
    let missed_loads = (2.0 * interval.median).min(MISSED_LOADS_MS);
    let grace = (interval.median / 2.0).max(missed_loads).max(4.0 * interval.spread).max(LEAST_GRACE_MS);
    let under_way = last.ended_ms.saturating_sub(last.began_ms) as f64;
    Some((interval.median as i64, ((wait - under_way).max(0.0) + grace * tolerance) as i64))
}

/// The length below which gaps make up this share of all the time.
fn typical_gap(gaps: &[i64], share: f64) -> i64 {
    let mut gaps = gaps.to_vec();
    gaps.sort_unstable();
    let mut left = gaps.iter().map(|gap| *gap as f64).sum::<f64>() * share;
    let reaches = |gap: &i64| {
        left -= *gap as f64;
        left <= 0.0
    };
    gaps.into_iter().find(reaches).unwrap_or(0)
}

fn regular_runs(times: &[i64], within_ms: i64) -> Option<(Vec<Run>, Usual)> {
    let groups = times.chunk_by(|earlier, later| later.saturating_sub(*earlier) <= within_ms);
    let mut runs: Vec<Run> = groups.map(|run| Run { began_ms: run[0], ended_ms: run[run.len() - 1] }).collect();
    runs.drain(..runs.len().saturating_sub(RUNS_CONSIDERED));
    let intervals: Vec<f64> =
        runs.windows(2).map(|pair| pair[1].began_ms.saturating_sub(pair[0].began_ms) as f64).collect();
    let usual = Usual::of_at_least(FEWEST_INTERVALS, intervals.iter().copied())?;
    let is_regular = |interval: &&f64| (**interval - usual.median).abs() <= usual.median * REGULAR_DEVIATION;
    let (regular, regular_ms) =
        (intervals.iter().filter(is_regular).count(), intervals.iter().filter(is_regular).sum::<f64>());
    // A backfill's many quick commits are regular too, but take up little of the time.
    let is_rhythm = regular as f64 >= intervals.len() as f64 * REGULAR_SHARE
        && regular_ms >= SHORTEST_HISTORY_MS as f64
        && regular_ms >= intervals.iter().sum::<f64>() / 5.0;
    is_rhythm.then_some((runs, usual))
}

/// To the nearest unit that it is shown in, so that 23 h 58 min reads as 24 h.
fn rounded(span_ms: i64) -> i64 {
    let units = [(HOUR_MS / 60, 1000), (HOUR_MS - HOUR_MS / 30, HOUR_MS / 60), (2 * DAY_MS, HOUR_MS)];
    span_ms + units.into_iter().find(|(below_ms, _)| span_ms < *below_ms).map_or(DAY_MS, |(_, unit_ms)| unit_ms) / 2
}

/// The first stated time after the last load for which that load came too early.
fn first_missed(last_ms: i64, time: NaiveTime, zone: Tz, days: &[Weekday]) -> Option<i64> {
    let first_day = DateTime::from_timestamp_millis(last_ms)?.with_timezone(&zone).date_naive();
    let stated_days =
        first_day.iter_days().skip(1).take(15).filter(|day| days.is_empty() || days.contains(&day.weekday()));
    let mut deadlines = stated_days.filter_map(|day| {
        // Summer time skips an hour once a year.
        let local = day.and_time(time);
        [local, local + TimeDelta::hours(1)].iter().find_map(|local| zone.from_local_datetime(local).latest())
    });
    deadlines
        .find(|deadline| deadline.timestamp_millis() - last_ms > EARLY_LOAD_MS)
        .map(|deadline| deadline.timestamp_millis())
}
