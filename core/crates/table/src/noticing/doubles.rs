//! Whether a load's rows were in the table already.
//!
//! Statistics name a suspect: an earlier change with the same ones, or one that covers the same ids or times where each
//! load has so far had its own. The table's state just before the load then settles it, so rows that were deleted in
//! between, or that a branch only published, are no doubles.

use std::collections::HashSet;

use lakeward_model::Result;
use lakeward_rows::Side;

use super::{
    FileFacts, Scale, TableColumn,
    columns::Summary,
    profile::{Double, Entry, Proof, Sort},
    reads::{Cost, Outline, Reads, if_readable},
    usual::share_of_steps,
};

/// Fewer can be the same by chance.
const FEWEST_ROWS: u64 = 10;
const KEY_SAMPLES: usize = 20;
const FEWEST_KEY_SAMPLES: usize = 3;
/// The share of loads that do not meet the one before in a key.
const KEY_STEPS: f64 = 0.75;
/// Of a load's rows. Sources that deliver at least once repeat a few.
const PARTIAL_SHARE: f64 = 0.1;
const REFRESH_SHARE: f64 = 0.5;
const WHOLE_SHARE: f64 = 0.99;
/// Rows without a key prove nothing if they repeat within one load.
const DISTINCT_SHARE: f64 = 0.9;

struct Suspect<'a> {
    earlier: &'a Entry,
    /// The columns in which no row of the two can be the same, like the time of loading.
    differing: Vec<&'a TableColumn>,
    has_key: bool,
    /// Of the load's rows. The better the two meet in a key that tells rows apart, the fewer have to be doubles.
    least_share: f64,
}

impl Reads<'_> {
    pub(super) fn double(&mut self, load: &Entry, outline: &Outline, earlier: &[Entry]) -> Result<Option<Double>> {
        if load.rows_before == 0 || load.removed_rows > 0 {
            return Ok(None);
        }
        let Some(suspect) = suspect(load, earlier, self.columns) else { return Ok(None) };
        let found = match if_readable(self.count_doubles(load, outline, &suspect))? {
            Some(counted) => counted,
            None => suspect.by_statistics(load, earlier),
        };
        Ok(found.map(|(rows, proof)| Double { rows, first_by: suspect.earlier.id, proof }))
    }

    /// The outer `None` means that it could not be looked at.
    fn count_doubles(
        &mut self,
        load: &Entry,
        outline: &Outline,
        suspect: &Suspect<'_>,
    ) -> Result<Option<Option<(u64, Proof)>>> {
        let is_compared = |column: &&TableColumn| suspect.differing.iter().all(|other| other.id != column.id);
        let has_bounds = |column: &&TableColumn| load.written(column.id).is_some_and(|own| own.is_single.is_some());
        let bounded: Vec<TableColumn> = self.columns.iter().filter(is_compared).filter(has_bounds).cloned().collect();
        let added: Vec<&FileFacts> = outline.added().filter(|file| file.is_data()).collect();
        let paths: HashSet<&str> = added.iter().map(|file| file.path.as_str()).collect();

        let (mut near, mut in_same_files) = (Vec::new(), 0_u64);
        let keep = |file: FileFacts| {
            let may_meet = |(at, column): (usize, &TableColumn)| {
                load.written(column.id).is_none_or(|own| {
                    let theirs = Summary::of(&[&file], at, column.scale);
                    own.nulls != Some(0) || own.may_meet(&theirs)
                })
            };
            if paths.contains(file.path.as_str()) {
                in_same_files = in_same_files.saturating_add(file.rows);
            } else if file.is_data() && bounded.iter().enumerate().all(may_meet) {
                near.push(FileFacts { columns: Vec::new(), ..file });
            }
        };
        if !self.list((load.id, Side::Before), &bounded, keep)? {
            return Ok(None);
        }
        if in_same_files > 0 {
            return Ok(Some(Some((in_same_files.min(load.added_rows), Proof::Files))));
        }
        if near.is_empty() || load.added_rows < FEWEST_ROWS {
            return Ok(Some(None));
        }
        if !self.budget.spend(Cost::of(added.iter().copied().chain(&near))) {
            return Ok(None);
        }
        let apart_from: Vec<String> = suspect.differing.iter().map(|column| column.name.clone()).collect();
        let mut arriving = self.hashes((load.id, Side::After), &added, &apart_from)?;
        let (rows, distinct) = (arriving.rows() as f64, arriving.distinct() as f64);
        let doubles =
            arriving.shared_with(self.hashes((load.id, Side::Before), &Vec::from_iter(&near), &apart_from)?);
        let least = rows * suspect.least_share;
        let is_telling = suspect.has_key || distinct >= rows * DISTINCT_SHARE;
        let is_double = is_telling && doubles >= FEWEST_ROWS && doubles as f64 >= least;
        Ok(Some(is_double.then_some((doubles, Proof::Rows { apart_from }))))
    }
}

impl Suspect<'_> {
    /// Only if all else is equal, a key included, and nothing since can have removed the first rows.
    fn by_statistics(&self, load: &Entry, earlier: &[Entry]) -> Option<(u64, Proof)> {
        let written = &load.detail.as_ref()?.written;
        let is_equal = |(id, own): (&i32, &Summary)| {
            self.differing.iter().any(|column| column.id == *id) || self.earlier.written(*id) == Some(own)
        };
        let is_same = self.earlier.signature == load.signature
            || (self.earlier.written_rows() == written.rows && written.columns.iter().all(is_equal));
        let mut since = earlier.iter().rev().take_while(|entry| entry.id != self.earlier.id);
        let may_be_gone = since.any(|entry| !entry.is_undone && entry.lost() >= written.rows / 2);
        let is_double = is_same && self.has_key && written.rows >= FEWEST_ROWS && self.earlier.is_on_main;
        (is_double && !may_be_gone).then_some((written.rows, Proof::Statistics))
    }
}

fn suspect<'a>(load: &Entry, earlier: &'a [Entry], columns: &'a [TableColumn]) -> Option<Suspect<'a>> {
    let standing = || earlier.iter().rev().filter(|entry| !entry.is_undone);
    let keys: Vec<&TableColumn> = columns.iter().filter(|column| is_key(column, earlier)).collect();
    if let Some(same) = standing().find(|entry| entry.signature.is_some() && entry.signature == load.signature) {
        return Some(Suspect {
            earlier: same,
            differing: Vec::new(),
            has_key: !keys.is_empty(),
            least_share: WHOLE_SHARE,
        });
    }
    let mut best: Option<Suspect<'_>> = None;
    for candidate in standing().filter(|entry| entry.sort() == Sort::Load || entry.gained() > 0) {
        let pair = |column: &TableColumn| load.written(column.id).zip(candidate.written(column.id));
        let meets = |key: &&&TableColumn| {
            pair(key).is_some_and(|(own, theirs)| own.range.is_some() && theirs.range.is_some() && own.may_meet(theirs))
        };
        let met: Vec<_> = keys.iter().filter(meets).collect();
        if met.is_empty() {
            continue;
        }
        let differing: Vec<&TableColumn> =
            columns.iter().filter(|column| pair(column).is_some_and(|(own, theirs)| !own.may_meet(theirs))).collect();
        let is_single = |column: &TableColumn| load.written(column.id).is_some_and(|own| own.is_single == Some(true));
        let are_stamps =
            differing.iter().all(|column| matches!(column.scale, Scale::Timestamp { .. }) || is_single(column));
        let may_be_partial = are_stamps && met.iter().any(|key| !is_single(key));
        let is_same_size = candidate.written_rows() == load.written_rows();
        let is_likely = differing.len() <= (columns.len() / 3).max(1) && (may_be_partial || is_same_size);
        if is_likely && best.as_ref().is_none_or(|best| differing.len() < best.differing.len()) {
            best = Some(Suspect {
                earlier: candidate,
                differing,
                has_key: true,
                least_share: if may_be_partial { PARTIAL_SHARE } else { WHOLE_SHARE },
            });
        }
    }
    best.or_else(|| appended_refresh(load, standing().next()?, columns))
}

/// A load as large as the whole table, where the last change replaced the whole table.
fn appended_refresh<'a>(load: &Entry, last: &'a Entry, columns: &'a [TableColumn]) -> Option<Suspect<'a>> {
    let is_stamp = |column: &&TableColumn| {
        let pair = load.written(column.id).zip(last.written(column.id));
        column.scale.is_time() && pair.is_some_and(|(own, theirs)| !own.may_meet(theirs) && own.is_single == Some(true))
    };
    (last.is_refresh() && last.rows_before > 0 && load.added_rows >= load.rows_before / 2).then(|| Suspect {
        earlier: last,
        differing: columns.iter().filter(is_stamp).collect(),
        has_key: false,
        least_share: REFRESH_SHARE,
    })
}

/// Whether each load has had its own range of it, as with rising ids and days.
fn is_key(column: &TableColumn, earlier: &[Entry]) -> bool {
    let loads = earlier.iter().rev().filter(|entry| entry.sort() == Sort::Load && !entry.is_undone);
    let ranges = loads.filter_map(|entry| entry.written(column.id)).filter(|summary| summary.range.is_some());
    let ranges: Vec<&Summary> = ranges.take(KEY_SAMPLES).collect();
    // A single figure, like a day's rate, differs from load to load without naming any.
    let is_rising = |later: &&Summary, earlier: &&Summary| !later.may_meet(earlier) && later.range > earlier.range;
    ranges.len() >= FEWEST_KEY_SAMPLES && share_of_steps(&ranges, is_rising) >= KEY_STEPS
}
