//! A column's values leave their usual range or scale, or collapse to one. No text here may give a value away.

use lakeward_model::{Flag, FlagKind, Measure, Reading, text::DAY_MS};

use super::{Case, FEWEST_PRECEDENTS, SAMPLES, rows, updated_rows};
use crate::noticing::{
    Scale, TableColumn,
    profile::{Entry, Sort},
    usual::{Usual, share_of_steps},
};

const YEAR_MS: f64 = 365.25 * DAY_MS as f64;
/// A backfill may reach years back, but seldom ten.
const YEARS_BACK: f64 = 10.0;
const YEARS_AHEAD: f64 = 0.5;
/// The greatest value has to be this many times the usual one, and that many times any earlier one.
const SCALE_FACTORS: [f64; 2] = [6.0, 3.0];
/// Where only a few values are unusually large, the greatest has to be this many times the usual one.
const LONE_FACTOR: f64 = 50.0;
const FEW_VALUES: u64 = 100;
const PRECEDENTS_FOR_FEW_VALUES: usize = 12;
const SPARSE_SPREAD: f64 = 0.3;
/// Fewer values say little of how large the values are, or whether they vary.
const FEWEST_VALUES: u64 = 20;

/// What the precedents say of one column.
struct Past {
    /// Newest first.
    ranges: Vec<[f64; 2]>,
    lower: Usual,
    upper: Usual,
    rows: Usual,
}

struct Verdict {
    /// Like `is 100× its usual scale`, to follow the column's name.
    label: String,
    why: String,
    threshold: String,
    measured: String,
}

pub(super) fn judge(case: &Case<'_>, column: &TableColumn) -> Option<Flag> {
    let (kind, usual, verdict) = match out_of_range(case, column) {
        Some(verdict) => (FlagKind::Range, "the range of the earlier changes", verdict),
        None => (FlagKind::Constant, "several values", collapsed(case, column)?),
    };
    let name = &column.name;
    let flag = Flag::new(kind, format!("{name} {}", verdict.label), verdict.why, verdict.threshold);
    let has_range = case.entry.values(column.id)?.range.is_some();
    let measure = if has_range { Measure::Range(name.clone()) } else { Measure::Nulls(name.clone()) };
    let reading = Reading { measure, measured: verdict.measured, usual: usual.to_owned() };
    Some(Flag { column: Some(name.clone()), ..flag.reading(reading) })
}

/// From the least to the greatest value of the precedents.
pub(in crate::noticing) fn usual_range(case: &Case<'_>, column: &TableColumn) -> Option<[f64; 2]> {
    let past = Past::of(case, column)?;
    let [lower, upper] = [past.lower.least, past.upper.most];
    let step = if past.is_rising() { past.step() * 1.5 } else { 0.0 };
    Some([lower, upper + step])
}

/// The greatest size that the column's values usually reach, if this change goes far beyond it. It is asked before the
/// earlier changes are judged, so it goes by their median.
pub(in crate::noticing) fn usual_greatest(entry: &Entry, earlier: &[Entry], column: &TableColumn) -> Option<f64> {
    let size = magnitude(entry.written(column.id).filter(|_| column.scale.is_number())?.range?);
    let ranges = earlier.iter().rev().filter_map(|earlier| earlier.written(column.id)?.range);
    let past = Past::with(ranges.take(SAMPLES).map(|range| (range, 0.0)))?;
    let usual = Usual::of(past.ranges.iter().map(|range| magnitude(*range)).filter(|size| *size > 0.0))?.median;
    let carried = entry.replaced(column.id).and_then(|own| own.range).map_or(0.0, magnitude);
    (!past.is_rising() && size > usual * SCALE_FACTORS[0] && size > carried * SCALE_FACTORS[1]).then_some(usual)
}

/// Whether many of its values are beyond the usual greatest. `None` if they were not counted.
fn has_many_outliers(entry: &Entry, column: &TableColumn, usual_values: f64) -> Option<bool> {
    let values = values_written(entry, column) as f64;
    let written_anew =
        updated_rows(entry).map_or(values, |updated| values.min(updated.saturating_add(entry.gained()) as f64));
    // A load of the usual size has about one.
    let least =
        (8.0 * written_anew / usual_values.max(1.0)).max(written_anew / 50.0).clamp(5.0, values.max(10.0) / 2.0);
    Some(*entry.findings.outliers.get(&column.id)? as f64 >= least)
}

fn values_written(entry: &Entry, column: &TableColumn) -> u64 {
    entry
        .brought()
        .map_or(0, |brought| brought.rows)
        .saturating_sub(entry.values(column.id).and_then(|own| own.nulls).unwrap_or(0))
}

/// With one digit, since an exact multiple of a known usual value would give the value away.
fn rough_times(factor: f64) -> String {
    let unit = 10_f64.powf(factor.log10().floor());
    if factor > 1500.0 { "over 1,000×".to_owned() } else { format!("{}×", rows((factor / unit).round() * unit)) }
}

fn magnitude([lower, upper]: [f64; 2]) -> f64 {
    lower.abs().max(upper.abs())
}

impl Past {
    /// Loads show best what new values are like: an update also carries old ones along.
    fn of(case: &Case<'_>, column: &TableColumn) -> Option<Self> {
        let sample = |entry: &Entry| Some((entry.values(column.id)?.range?, values_written(entry, column) as f64));
        Self::with(case.samples(Sort::Load, sample))
    }

    /// Each sample is a range, and how many values it is of.
    fn with(samples: impl IntoIterator<Item = ([f64; 2], f64)>) -> Option<Self> {
        let (ranges, rows): (Vec<[f64; 2]>, Vec<f64>) = samples.into_iter().unzip();
        Some(Self {
            lower: Usual::of_at_least(FEWEST_PRECEDENTS, ranges.iter().map(|range| range[0]))?,
            upper: Usual::of(ranges.iter().map(|range| range[1]))?,
            rows: Usual::of(rows)?,
            ranges,
        })
    }

    /// As ids, counters and times do.
    fn is_rising(&self) -> bool {
        let rises = share_of_steps(&self.ranges, |later, earlier| later[1] > earlier[1]);
        let falls = share_of_steps(&self.ranges, |later, earlier| later[1] < earlier[1]);
        rises > 0.0 && falls <= rises / 4.0
    }

    fn step(&self) -> f64 {
        let steps = self.ranges.windows(2).map(|pair| pair[0][1] - pair[1][1]).filter(|step| *step > 0.0);
        Usual::of(steps).map_or(0.0, |steps| steps.median)
    }

    /// Like a day's number or a batch's.
    fn has_one_value_a_load(&self) -> bool {
        self.ranges.iter().filter(|[lower, upper]| lower == upper).count() * 2 > self.ranges.len()
    }
}

fn out_of_range(case: &Case<'_>, column: &TableColumn) -> Option<Verdict> {
    let range = case.entry.values(column.id)?.range?;
    let past = Past::of(case, column)?;
    // What the table has held is nothing new: the files that were rewritten, and all that any precedent wrote. An update
    // that only marks the old rows as deleted may also carry along values that are flagged already.
    let may_carry =
        case.entry.sort() == Sort::Amendment && case.entry.gained() == 0 && case.entry.replaced(column.id).is_none();
    let held = case.earlier.iter().filter(|earlier| earlier.is_precedent || (may_carry && !earlier.is_undone));
    let precedents = held.filter_map(|earlier| earlier.values(column.id)?.range);
    let replaced = case.entry.replaced(column.id).and_then(|own| own.range);
    let seen = precedents.chain(replaced).reduce(|all, own| [all[0].min(own[0]), all[1].max(own[1])])?;
    let tolerance = case.expectations.tolerance(FlagKind::Range);
    match column.scale {
        scale if scale.is_time() => out_of_time(case.entry, column, range, seen, tolerance),
        scale if scale.is_number() => out_of_scale(case, column, range, (&past, seen), tolerance),
        _ => None,
    }
}

fn out_of_time(
    entry: &Entry,
    column: &TableColumn,
    [first, last]: [f64; 2],
    seen: [f64; 2],
    tolerance: f64,
) -> Option<Verdict> {
    let (span, name) = (seen[1] - seen[0], &column.name);
    let back = (YEARS_BACK * YEAR_MS).max(2.0 * span) * tolerance;
    let ahead = (YEARS_AHEAD * YEAR_MS).max(seen[1] - entry.at_ms as f64) * tolerance;
    let years = |margin_ms: f64| match margin_ms / YEAR_MS {
        ..2.0 => format!("{} months", rows((margin_ms / YEAR_MS * 12.0).floor())),
        years => format!("{} years", rows(years.floor())),
    };
    let (label, distance) = if first < seen[0] - back {
        ("lies far in the past", format!("over {} before any earlier value", years(back)))
    } else if last > seen[1].max(entry.at_ms as f64) + ahead {
        ("lies far in the future", format!("over {} after the commit and any earlier value", years(ahead)))
    } else {
        return None;
    };
    Some(Verdict {
        label: label.to_owned(),
        why: format!("Some values of {name} lie {distance}."),
        measured: format!("values {distance}"),
        threshold: distance,
    })
}

fn out_of_scale(
    case: &Case<'_>,
    column: &TableColumn,
    range: [f64; 2],
    (past, seen): (&Past, [f64; 2]),
    tolerance: f64,
) -> Option<Verdict> {
    let (entry, name, is_rising) = (case.entry, &column.name, past.is_rising());
    // A source may hand out ids from any range. A count of seconds rises by far more than one a row.
    if is_rising && column.scale == Scale::Integer && past.step() <= past.rows.most * 20.0 {
        return None;
    }
    let sizes = past.ranges.iter().map(|range| magnitude(*range)).filter(|size| *size > 0.0);
    let logs = Usual::of_at_least(FEWEST_PRECEDENTS, sizes.map(f64::ln))?;
    let [beside_usual, beside_any] = SCALE_FACTORS.map(|factor| factor.ln() * tolerance);
    let (size, largest) = (magnitude(range).ln(), magnitude(seen).ln());
    let usual = if is_rising { logs.most } else { logs.median };
    // The greatest of many values has a long tail. Where the least has moved as far, it is not the tail.
    let margin =
        if is_rising { beside_usual } else { beside_usual.max(5.0 * logs.spread).max(1.5 * (logs.most - usual)) };
    let least_has_grown = past.lower.least > 0.0 && range[0] > (past.lower.most * 2.0).max(past.lower.median * 10.0);
    let has_enough = values_written(entry, column) >= FEWEST_VALUES.max(past.rows.median as u64 / 10);
    let scaled = |direction: &str, factor: f64, margin: f64| Verdict {
        label: format!("is {} {direction} than usual", rough_times(factor)),
        why: format!(
            "The values of {name} reach a size that is {} {direction} than in the earlier changes.",
            rough_times(factor)
        ),
        threshold: format!("{} {direction}", rough_times(margin.exp())),
        measured: format!("values {} {direction}", rough_times(factor)),
    };

    let is_precedent_alike = |earlier: &Entry| {
        has_many_outliers(earlier, column, past.rows.median) == Some(true)
            && earlier
                .values(column.id)
                .and_then(|own| own.range)
                .is_some_and(|own| magnitude(own).ln() + beside_any > size)
    };
    let is_unheard_of = size > largest + beside_any;
    let margin = match has_many_outliers(entry, column, past.rows.median) {
        Some(true) if is_unheard_of || !case.precedents().any(is_precedent_alike) => {
            // A season can carry the values several times as far.
            Some(beside_usual.max(beside_any + 2.0 * logs.spread))
        }
        Some(false) if is_unheard_of => Some((LONE_FACTOR.ln() * tolerance).max(2.0 * margin)),
        None if least_has_grown && has_enough && size > largest => Some(beside_usual),
        None if is_unheard_of => Some(margin),
        _ => None,
    };
    if let Some(margin) = margin.filter(|margin| size > usual + margin) {
        return Some(scaled("larger", (size - usual).exp(), margin));
    }
    if is_rising || past.has_one_value_a_load() || !has_enough || range[0] == range[1] {
        return None;
    }
    let was_ever_zero = logs.count < past.ranges.len();
    // Without a least value that falls too, only the tail may be missing.
    let least_has_fallen = past.lower.least > 0.0 && range[0] < past.lower.least / 2.0;
    let lower_margin = if least_has_fallen { beside_usual } else { (beside_usual + beside_any).max(4.0 * logs.spread) };
    let replaced = entry.replaced(column.id).and_then(|own| own.range);
    let has_shrunk = replaced.is_none_or(|replaced| size < magnitude(replaced).ln() - beside_any);
    if !was_ever_zero && has_shrunk && size < usual - lower_margin && size < logs.least - beside_any {
        return Some(scaled("smaller", (usual - size).exp(), lower_margin));
    }
    let width = (seen[1] - seen[0]) * tolerance;
    let (label, measured) = if seen[0] >= 0.0 && range[0] < -usual.exp() * tolerance / 2.0 {
        ("has turned negative", "large negative values")
    } else if column.scale == Scale::Integer && seen[0] >= 0.0 && range[0] == -1.0 && usual.exp() >= 100.0 * tolerance {
        ("has turned negative", "negative values that look like a placeholder")
    } else if range[0] > seen[1] + width / 2.0 || range[1] < seen[0] - width / 2.0 {
        ("has left its usual range", "no value near the usual range")
    } else {
        return None;
    };
    Some(Verdict {
        label: label.to_owned(),
        why: format!("It has {measured} in {name}, unlike any of the earlier changes."),
        threshold: "half the usual range beyond it".to_owned(),
        measured: measured.to_owned(),
    })
}

fn is_in_one_partition(entry: &Entry) -> bool {
    entry.sort() == Sort::Load && entry.detail.as_ref().is_some_and(|detail| detail.partitions.len() == 1)
}

fn collapsed(case: &Case<'_>, column: &TableColumn) -> Option<Verdict> {
    let (entry, name) = (case.entry, &column.name);
    let values = values_written(entry, column);
    // A flag that is seldom set is often the same in all rows.
    if !entry.values(column.id)?.is_single? || values < FEWEST_VALUES || column.scale == Scale::Boolean {
        return None;
    }
    let samples = case.samples(Sort::Load, |earlier| {
        let own = earlier.values(column.id)?;
        Some((own.is_single?, own.range, values_written(earlier, column)))
    });
    // A few rows can well share one value, which the first few loads may not have shown.
    let fewest = if values < FEW_VALUES { PRECEDENTS_FOR_FEW_VALUES } else { FEWEST_PRECEDENTS };
    let usual_values = Usual::of_at_least(fewest, samples.iter().map(|(.., values)| *values as f64))?;
    if samples
        .iter()
        .any(|(is_single, _, theirs)| *is_single && *theirs as f64 >= usual_values.median.min(values as f64) / 2.0)
    {
        return None;
    }
    let width = Usual::of(samples.iter().filter_map(|(_, range, _)| range.map(|[lower, upper]| upper - lower)));
    let is_narrow = width.is_some_and(|width| match column.scale {
        Scale::Integer => width.median <= 1.0,
        // Only some late rows make a day's load span more than its day.
        Scale::Date | Scale::Text => width.least <= 14.0 * DAY_MS as f64,
        _ => false,
    });
    // Where nearly all values are zero, as refunds are, the greatest varies widely and some loads have no other.
    let ranges = || samples.iter().filter_map(|(_, range, _)| *range);
    let is_floor = entry.values(column.id)?.range.is_some_and(|[value, _]| ranges().all(|[lower, _]| lower == value));
    let is_sparse = is_floor && width.is_some_and(|width| width.spread > width.median * SPARSE_SPREAD);
    // An update may well set one value in the rows that it picks. It is a collapse if it leaves no other in its files.
    let is_whole = match (entry.sort(), entry.replaced(column.id).filter(|_| entry.findings.new_rows.is_none())) {
        // Where it goes into one partition, it may be just that partition's part of a load.
        (Sort::Load, _) if is_in_one_partition(entry) && !case.precedents().take(SAMPLES).any(is_in_one_partition) => {
            values as f64 >= usual_values.median * 0.7
        }
        (Sort::Load, _) => values as f64 >= usual_values.median / 2.0 || values as f64 >= usual_values.least,
        (Sort::Amendment, Some(replaced)) => replaced.is_single == Some(false) && entry.lost() <= values / 10,
        (Sort::Amendment, None) => entry.gained() > 0 || values >= entry.rows_before / 2,
    };
    (is_whole && !is_narrow && !is_sparse).then(|| Verdict {
        label: "has only one value".to_owned(),
        why: format!(
            "All {} values that it wrote into {name} are the same. The earlier changes each had several.",
            rows(values as f64)
        ),
        threshold: format!("one value in {FEWEST_VALUES} rows or more"),
        measured: "one value".to_owned(),
    })
}
