//! The two axes of a series: where a value and a commit go, and what the labels say.

use lakeward_model::{
    Series, SeriesPoint, Unit, text,
    text::{DAY_MS, HOUR_MS},
};

use super::ticks::time_ticks;

/// A value is far out if it lies this many spans of the routine values beyond them.
const FAR: f64 = 4.0;
/// The share of the height that the far values at one end get.
const FAR_SHARE: f64 = 0.25;

/// A label, and its place along its axis from 0 to 1.
pub(super) struct Tick {
    pub(super) place: f64,
    pub(super) label: String,
}

/// The vertical axis. It is broken where a few values lie so far out that they would flatten the others.
pub(super) struct ValueScale {
    unit: Unit,
    /// The stretch that is drawn to scale.
    near: [f64; 2],
    whole: [f64; 2],
}

impl ValueScale {
    /// There is at least one point, and all are finite.
    pub(super) fn of(unit: Unit, points: &[&SeriesPoint]) -> Self {
        let starts_at_zero = matches!(unit, Unit::Rows | Unit::Share | Unit::Duration);
        let mut routine = routine_stretch(points);
        if starts_at_zero {
            routine[0] = 0.0;
        }
        let can_break = unit != Unit::Share && routine[1] > routine[0];
        let reach = if can_break { (routine[1] - routine[0]) * FAR } else { f64::INFINITY };
        let is_near = |value: f64| value >= routine[0] - reach && value <= routine[1] + reach;
        let (mut near, mut whole) = (routine, routine);
        for point in points {
            for value in point.value {
                whole = widened(whole, value);
                if is_near(value) {
                    near = widened(near, value);
                }
            }
            // A band that is far wider than the values is cut off instead.
            for bound in point.usual.into_iter().flatten() {
                if bound.is_finite() && is_near(bound) && !(starts_at_zero && bound < 0.0) {
                    near = widened(near, bound);
                }
            }
        }
        let near = rounded_outwards(unit, near);
        Self { unit, near, whole: [whole[0].min(near[0]), whole[1].max(near[1])] }
    }

    /// The places at which the stretch that is drawn to scale begins and ends.
    fn near_places(&self) -> [f64; 2] {
        [
            if self.whole[0] < self.near[0] { FAR_SHARE } else { 0.0 },
            if self.whole[1] > self.near[1] { 1.0 - FAR_SHARE } else { 1.0 },
        ]
    }

    /// From 0 at the bottom to 1 at the top.
    pub(super) fn place(&self, value: f64) -> f64 {
        let value = value.max(self.whole[0]).min(self.whole[1]);
        let [bottom, top] = self.near_places();
        if value < self.near[0] {
            between(value, [self.whole[0], self.near[0]], [0.0, bottom / 3.0])
        } else if value > self.near[1] {
            between(value, [self.near[1], self.whole[1]], [1.0 - FAR_SHARE / 3.0, 1.0])
        } else {
            between(value, self.near, [bottom, top])
        }
    }

    /// The places at which the axis is broken.
    pub(super) fn breaks(&self) -> Vec<f64> {
        let [bottom, top] = self.near_places();
        let mut breaks = Vec::new();
        if bottom > 0.0 {
            breaks.push(bottom / 2.0);
        }
        if top < 1.0 {
            breaks.push(f64::midpoint(top, 1.0));
        }
        breaks
    }

    /// From the bottom up.
    pub(super) fn ticks(&self, with_middle: bool) -> Vec<Tick> {
        let [low, high] = self.near;
        let mut values = vec![self.whole[0], low, high, self.whole[1]];
        if with_middle {
            values.insert(2, f64::midpoint(low, high));
        }
        values.dedup();
        let tick = |value: f64| {
            let step = if value < low || value > high { value.abs() / 100.0 } else { (high - low) / 2.0 };
            Tick { place: self.place(value), label: axis_label(self.unit, value, step) }
        };
        values.into_iter().map(tick).collect()
    }
}

/// What the points without a flag cover, but for the outer tenth at each end.
fn routine_stretch(points: &[&SeriesPoint]) -> [f64; 2] {
    let are_all_flagged = points.iter().all(|point| point.flagged);
    let sorted = |end: usize| {
        let routine = points.iter().filter(|point| are_all_flagged || !point.flagged);
        let mut values: Vec<f64> = routine.map(|point| point.value[end]).collect();
        values.sort_by(f64::total_cmp);
        values
    };
    let (lows, highs) = (sorted(0), sorted(1));
    let outer = (lows.len() + 6) / 10;
    [lows[outer], highs[highs.len() - 1 - outer]]
}

fn widened([low, high]: [f64; 2], value: f64) -> [f64; 2] {
    [low.min(value), high.max(value)]
}

/// Halves first, so that the greatest floats do not overflow.
fn between(value: f64, from: [f64; 2], to: [f64; 2]) -> f64 {
    let share = (value / 2.0 - from[0] / 2.0) / (from[1] / 2.0 - from[0] / 2.0);
    to[0] + (to[1] - to[0]) * if share.is_finite() { share } else { 0.5 }
}

/// A stretch that is not empty, and whose ends and middle are round in their unit.
fn rounded_outwards(unit: Unit, [low, high]: [f64; 2]) -> [f64; 2] {
    let span = high - low;
    let base = match unit {
        Unit::Duration | Unit::Time => {
            let lengths = [DAY_MS, HOUR_MS, 60_000].map(|length| length as f64);
            lengths.into_iter().find(|length| span >= 2.0 * length).unwrap_or(1000.0)
        }
        Unit::Rows | Unit::Share | Unit::Number => 1.0,
    };
    let least_step = match unit {
        Unit::Share => 0.005,
        Unit::Number if span > 0.0 => 0.0,
        _ => 1.0,
    };
    let step = 10_f64.powf((span / base / 2.0).log10().floor()).max(least_step) * base;
    let first = (low / step).floor();
    let steps = (((high / step).ceil() - first) / 2.0).ceil().max(1.0) * 2.0;
    let rounded = [first * step, (first + steps) * step];
    if rounded.iter().all(|end| end.is_finite()) { [rounded[0].min(low), rounded[1].max(high)] } else { [low, high] }
}

/// Short, and exact enough to tell it from a label that is `step` away.
fn axis_label(unit: Unit, value: f64, step: f64) -> String {
    match unit {
        Unit::Time if step >= DAY_MS as f64 || value == 0.0 => text::format_time(value as i64, "%-d %b %Y"),
        Unit::Time if step >= 60_000.0 => text::format_time(value as i64, "%-d %b %H:%M"),
        Unit::Time => text::format_time(value as i64, "%H:%M:%S"),
        Unit::Rows | Unit::Number if (1e6..1e15).contains(&value.abs()) && step >= value.abs() / 200.0 => {
            format!("{}{}", if value < 0.0 { "−" } else { "" }, text::rounded(value.abs() as u64))
        }
        _ => unit.show(value),
    }
}

/// The horizontal axis: time, or the order of the commits where time would pile them up.
pub(super) struct TimeScale {
    /// Of each point, from 0 to 1.
    pub(super) places: Vec<f64>,
    pub(super) ticks: Vec<Tick>,
    pub(super) is_by_order: bool,
}

impl TimeScale {
    /// There is at least one point, and they are in order of time.
    pub(super) fn of(points: &[&SeriesPoint], most_ticks: usize) -> Self {
        let (from_ms, to_ms) = (points[0].at_ms, points[points.len() - 1].at_ms);
        let place = |at_ms: i64| between(at_ms as f64, [from_ms as f64, to_ms as f64], [0.0, 1.0]);
        let places: Vec<f64> = points.iter().map(|point| place(point.at_ms)).collect();
        let mut hundredths: Vec<i64> = places.iter().map(|place| (place * 100.0).round() as i64).collect();
        hundredths.dedup();
        let ticks = time_ticks(from_ms, to_ms, most_ticks as i64);
        if ticks.len() >= 2 && hundredths.len() * 2 > points.len().min(50) {
            let ticks = ticks.into_iter().map(|(at_ms, label)| Tick { place: place(at_ms), label }).collect();
            return Self { places, ticks, is_by_order: false };
        }
        let last = points.len() - 1;
        let place = |index: usize| between(index as f64, [0.0, last as f64], [0.0, 1.0]);
        let pattern = match to_ms.saturating_sub(from_ms) {
            span if span < HOUR_MS => "%H:%M:%S",
            span if span < 300 * DAY_MS => "%-d %b %H:%M",
            _ => "%-d %b %Y",
        };
        let mut labelled = vec![0, last / 2, last];
        labelled.dedup();
        let tick = |index: usize| Tick { place: place(index), label: text::format_time(points[index].at_ms, pattern) };
        Self {
            places: (0..=last).map(place).collect(),
            ticks: labelled.into_iter().map(tick).collect(),
            is_by_order: true,
        }
    }
}

/// Those that can be drawn, in order of time: writers' clocks disagree, and a bound can be infinite.
pub(super) fn drawable(series: &Series) -> Vec<&SeriesPoint> {
    let mut points: Vec<_> =
        series.points.iter().filter(|point| point.value.iter().all(|end| end.is_finite())).collect();
    points.sort_by_key(|point| point.at_ms);
    points
}

#[cfg(test)]
mod tests {
    use super::*;

    fn point(at_ms: i64, value: [f64; 2]) -> SeriesPoint {
        SeriesPoint { commit: None, at_ms, value, usual: None, flagged: false }
    }

    fn scale(unit: Unit, values: &[[f64; 2]]) -> ValueScale {
        let points: Vec<_> = values.iter().map(|value| point(0, *value)).collect();
        ValueScale::of(unit, &Vec::from_iter(&points))
    }

    fn labels(scale: &ValueScale) -> Vec<String> {
        scale.ticks(true).into_iter().map(|tick| tick.label).collect()
    }

    #[test]
    fn one_far_value_leaves_the_others_most_of_the_height() {
        let mut values = vec![[5.0, 95.0]; 9];
        assert!(scale(Unit::Number, &values).breaks().is_empty());
        values.push([500.0, 9500.0]);
        let cents = scale(Unit::Number, &values);
        assert_eq!(labels(&cents), ["0", "50", "100", "9,500"]);
        assert!(cents.place(95.0) - cents.place(5.0) > 0.6);
        assert_eq!(cents.place(9500.0), 1.0);

        let day = |number: i64| (1_798_156_800_000 + number * DAY_MS) as f64;
        let mut values: Vec<_> = (0..10).map(|number| [day(number), day(number + 1)]).collect();
        values.push([0.0, 0.0]);
        assert_eq!(labels(&scale(Unit::Time, &values)), ["1 Jan 1970", "25 Dec 2026", "30 Dec 2026", "4 Jan 2027"]);
    }

    #[test]
    fn each_unit_has_its_labels() {
        let of = |unit, value: f64| labels(&scale(unit, &[[value, value]]));
        assert_eq!(of(Unit::Share, 0.0), ["0%", "0.5%", "1%"]);
        assert_eq!(of(Unit::Share, 1.0), ["0%", "50%", "100%"]);
        assert_eq!(of(Unit::Rows, 3_900_000.0), ["0", "2.00 M", "4.00 M"]);
        assert_eq!(of(Unit::Duration, DAY_MS as f64), ["0 s", "20 h", "40 h"]);
        assert_eq!(labels(&scale(Unit::Number, &[[-0.02, 0.015]])), ["−0.02", "0", "0.02"]);
        assert!(scale(Unit::Number, &[[f64::MIN, f64::MAX]]).place(0.0).is_finite());
    }

    #[test]
    fn commits_that_time_would_pile_up_are_spread_out() {
        let places = |times: &[i64]| {
            let points: Vec<_> = times.iter().map(|at_ms| point(*at_ms, [0.0; 2])).collect();
            TimeScale::of(&Vec::from_iter(&points), 5).places
        };
        assert_eq!(places(&[0, DAY_MS, 4 * DAY_MS]), [0.0, 0.25, 1.0]);
        assert_eq!(places(&[7, 7, 7]), [0.0, 0.5, 1.0]);
        let now = 1_798_156_800_000;
        assert_eq!(places(&[0, now, now + 1000, now + 2000, now + 3000]), [0.0, 0.25, 0.5, 0.75, 1.0]);
    }
}
