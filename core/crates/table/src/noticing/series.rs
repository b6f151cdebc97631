//! The measures over time, each point with what would have raised no flag then.

use lakeward_model::{ColumnHistory, Error, FlagKind, Measure, Result, Series, SeriesPoint, SnapshotId, Unit};

use super::{
    Noticed, TableColumn,
    lateness::learnt_wait,
    profile::Entry,
    rules::{self, Case},
};

/// Besides the flagged ones.
const POINTS: usize = 240;

impl Noticed {
    pub fn series(&self, measure: &Measure, now_ms: i64) -> Result<Series> {
        let column = |name: &String| {
            let found = self.columns.iter().find(|column| column.name == *name);
            found.ok_or_else(|| Error::not_found(format!("The table has no column {name} with statistics.")))
        };
        let rows = |rows: u64| (rows > 0).then_some([rows as f64; 2]);
        let (unit, points) = match measure {
            Measure::LoadedRows => (Unit::Rows, self.points(measure, |entry| rows(entry.gained()), rules::size_band)),
            Measure::UpdatedRows => {
                (Unit::Rows, self.points(measure, |entry| rows(rules::updated_rows(entry)?), rules::update_band))
            }
            Measure::DeletedRows => (Unit::Rows, self.points(measure, |entry| rows(entry.lost()), rules::delete_band)),
            Measure::TimeBetweenLoads => (Unit::Duration, self.waits(now_ms)),
            Measure::Nulls(name) => return Ok(self.nulls(column(name)?)),
            Measure::Range(name) => return Ok(self.range(column(name)?)),
        };
        Ok(Series { measure: measure.clone(), unit, points })
    }

    pub fn column_histories(&self, with_ranges: bool) -> Vec<ColumnHistory> {
        let history = |column: &TableColumn| ColumnHistory {
            name: column.name.clone(),
            type_name: column.type_name.clone(),
            nulls: self.nulls(column),
            range: with_ranges.then(|| self.range(column)).filter(|series| !series.points.is_empty()),
        };
        self.columns.iter().map(history).collect()
    }

    /// A sentence for each column that is never to be null, but whose nulls no recent change has counted.
    pub fn unchecked_expectations(&self) -> Vec<String> {
        let last = self.profile.entries.iter().rfind(|entry| entry.written_rows() > 0);
        let is_unchecked = |name: &&String| {
            let column = self.columns.iter().find(|column| column.name.to_lowercase() == **name);
            column.is_none_or(|column| {
                last.is_some_and(|last| last.written(column.id).and_then(|own| own.nulls).is_none())
            })
        };
        let describe =
            |column| format!("never_null names {column}, but the table's statistics count no nulls of such a column.");
        self.annotations.expectations.never_null.iter().filter(is_unchecked).map(describe).collect()
    }

    fn nulls(&self, column: &TableColumn) -> Series {
        let measure = Measure::Nulls(column.name.clone());
        let share = |entry: &Entry| rules::null_share(entry, column).map(|share| [share; 2]);
        let points = self.points(&measure, share, |case| rules::null_band(case, column));
        Series { measure, unit: Unit::Share, points }
    }

    fn range(&self, column: &TableColumn) -> Series {
        let measure = Measure::Range(column.name.clone());
        let range = |entry: &Entry| entry.values(column.id)?.range;
        let points = self.points(&measure, range, |case| rules::usual_range(case, column));
        Series { measure, unit: if column.scale.is_time() { Unit::Time } else { Unit::Number }, points }
    }

    fn points(
        &self,
        measure: &Measure,
        value_of: impl Fn(&Entry) -> Option<[f64; 2]>,
        band: impl Fn(&Case<'_>) -> Option<[f64; 2]>,
    ) -> Vec<SeriesPoint> {
        let entries = &self.profile.entries;
        let is_flagged = |entry: &Entry| {
            let mut readings = self.flags_of(entry.id).iter().filter_map(|flag| flag.reading.as_ref());
            readings.any(|reading| reading.measure == *measure)
        };
        let valued: Vec<_> = (0..entries.len()).filter_map(|at| Some((at, value_of(&entries[at])?))).collect();
        let stride = valued.len().div_ceil(POINTS).max(1);
        let mut points = Vec::new();
        for (age, (at, value)) in valued.into_iter().rev().enumerate() {
            let (entry, flagged) = (&entries[at], is_flagged(&entries[at]));
            if age % stride == 0 || flagged {
                let usual = band(&Case::of(entries, at, &self.columns, &self.annotations.expectations));
                points.push(SeriesPoint {
                    commit: Some(SnapshotId(entry.id)),
                    at_ms: entry.at_ms,
                    value,
                    usual,
                    flagged,
                });
            }
        }
        points.reverse();
        points
    }

    fn waits(&self, now_ms: i64) -> Vec<SeriesPoint> {
        let (loads, tolerance) = (self.loads(), self.annotations.expectations.tolerance(FlagKind::Late));
        let times: Vec<i64> = loads.iter().map(|load| load.at_ms).collect();
        let mut points = Vec::new();
        for at in loads.len().saturating_sub(POINTS).max(1)..loads.len() {
            points.push(SeriesPoint {
                commit: Some(SnapshotId(loads[at].id)),
                at_ms: times[at],
                value: [times[at].saturating_sub(times[at - 1]) as f64; 2],
                usual: learnt_wait(&times[..at], tolerance).map(|(_, wait_ms)| [0.0, wait_ms as f64]),
                flagged: false,
            });
        }
        points.extend(self.next_load().filter(|next| next.last_ms < now_ms).map(|next| SeriesPoint {
            commit: None,
            at_ms: now_ms,
            value: [now_ms.saturating_sub(next.last_ms) as f64; 2],
            usual: Some([0.0, next.due_ms.saturating_sub(next.last_ms) as f64]),
            flagged: now_ms >= next.due_ms,
        }));
        points
    }
}
