//! Counts what a filter skips, and measures how well files are clustered for skipping.

use std::{cmp::Reverse, collections::BTreeMap, ops::Range};

use lakeward_model::{Clustering, PruningLevel, Result, Skipped, Totals, text};
use lakeward_rows::{Spread, Value};
use lakeward_storage::Workers;

const MOST_FOOTERS: usize = 500;
/// Clustering is measured on about this many.
pub const CLUSTERING_FILES: usize = 5000;

/// One level of the funnel, while it is counted.
#[derive(Default)]
pub struct Tally {
    total: u64,
    /// By condition: how many it skipped, and one of them.
    skipped: BTreeMap<String, (u64, String)>,
}

impl Tally {
    /// Whether it was kept.
    pub fn count(&mut self, why_skipped: Option<(String, String)>, name: impl FnOnce() -> String) -> bool {
        self.total += 1;
        let Some((condition, evidence)) = why_skipped else { return true };
        self.skipped.entry(condition).or_insert_with(|| (0, format!("{}: {evidence}", name()))).0 += 1;
        false
    }

    pub fn level(self, level: &str, title: &str, unit: &str) -> PruningLevel {
        let mut skipped: Vec<_> = self
            .skipped
            .into_iter()
            .map(|(condition, (count, example))| Skipped { condition, count, example })
            .collect();
        skipped.sort_by_key(|skipped| Reverse(skipped.count));
        let kept = self.total - skipped.iter().map(|skipped| skipped.count).sum::<u64>();
        PruningLevel {
            level: level.to_owned(),
            title: title.to_owned(),
            unit: unit.to_owned(),
            total: self.total,
            kept,
            skipped,
        }
    }
}

/// What a filter makes of one row group.
pub struct RowGroupVerdict {
    pub why_skipped: Option<(String, String)>,
    pub bytes: u64,
    pub rows: Range<u64>,
}

/// The last level of the funnel. What it skips is taken off `to_read`.
pub fn row_groups<F: Sync>(
    files: &[F],
    workers: &Workers,
    judge: impl Fn(&F) -> Result<(String, Vec<RowGroupVerdict>)> + Sync,
    to_read: &mut Totals,
    notes: &mut Vec<String>,
) -> PruningLevel {
    if files.len() > MOST_FOOTERS {
        let remaining = text::counted(files.len() as u64, "file");
        notes.push(format!("Row groups are counted in the first {MOST_FOOTERS} of {remaining} that remain."));
    }
    let (mut tally, mut problems) = (Tally::default(), Vec::new());
    for judged in workers.map(files.iter().take(MOST_FOOTERS), judge) {
        let (path, verdicts) = judged.map_err(|error| problems.push(error.message)).unwrap_or_default();
        for RowGroupVerdict { why_skipped, bytes, rows } in verdicts {
            let name = || format!("{}, from row {}", text::file_name(&path), text::count(rows.start));
            if !tally.count(why_skipped, name) {
                to_read.bytes = to_read.bytes.saturating_sub(bytes);
                to_read.rows = to_read.rows.saturating_sub(rows.end - rows.start);
            }
        }
    }
    notes.extend(problems.into_iter().take(5));
    tally.level("row_groups", "Row groups, by Parquet statistics", "row group")
}

/// The two levels that every format's metadata has.
pub fn file_levels(by_partition: Tally, by_bounds: Tally) -> [PruningLevel; 2] {
    [
        by_partition.level("partitions", "Files, by partition values", "file"),
        by_bounds.level("files", "Files, by column bounds", "file"),
    ]
}

pub fn sample_note(sampled: usize, all: usize) -> Option<String> {
    (sampled < all).then(|| format!("Clustering is measured on a sample of {}.", text::counted(sampled as u64, "file")))
}

/// `spreads` has one for each file. `None` if no file has bounds.
pub fn clustering(column: String, mut spreads: Vec<Spread>, in_filter: bool) -> Option<Clustering> {
    let files = spreads.len() as u64;
    spreads.retain(|spread| spread.values);
    let (files_with_bounds, overlap) = overlap(spreads)?;
    Some(Clustering { column, files, files_with_bounds, overlap, in_filter })
}

/// How many files have bounds, and how many files' ranges hold the middle of one file's range, on average.
fn overlap(spreads: Vec<Spread>) -> Option<(u64, f64)> {
    let files = spreads.len();
    let (mut lowers, mut uppers): (Vec<Value>, Vec<Value>) = spreads
        .into_iter()
        .filter_map(|spread| spread.lower.zip(spread.upper))
        .filter(|(lower, upper)| lower <= upper)
        .unzip();
    // Where files overlap, their ends lie in fewer of them than their other values do.
    let middle = |(lower, upper): (&Value, &Value)| match (lower, upper) {
        (Value::Long(a), Value::Long(b)) => [(); 2].map(|()| Value::Long(a.midpoint(*b))),
        (Value::Decimal(a), Value::Decimal(b)) => [(); 2].map(|()| Value::Decimal(a.midpoint(*b))),
        (Value::Double(a), Value::Double(b)) if (b.get() - a.get()).is_finite() => {
            [(); 2].map(|()| Value::double(a.get().midpoint(b.get())))
        }
        _ => [lower.clone(), upper.clone()],
    };
    let probes: Vec<Value> = lowers.iter().zip(&uppers).flat_map(middle).collect();
    lowers.sort_unstable();
    uppers.sort_unstable();
    let holding =
        |value: &Value| lowers.partition_point(|lower| lower <= value) - uppers.partition_point(|upper| upper < value);
    let depths: usize = probes.iter().map(holding).sum();
    let bounded = lowers.len();
    (bounded > 0).then(|| (bounded as u64, depths as f64 / (2 * bounded) as f64 + (files - bounded) as f64))
}
