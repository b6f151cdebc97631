//! Reads one column's values where its bounds leave a doubt: is a large one alone, and how old is the oldest live row?

use std::collections::{BTreeMap, HashSet};

use lakeward_model::Result;
use lakeward_rows::{Side, value_at};

use super::{
    FileFacts, TableColumn,
    columns::Summary,
    profile::Entry,
    reads::{Cost, Outline, Reads, if_readable},
    rules::usual_greatest,
};

/// This share of the lost rows has to be older than all that are left.
const OLDER_SHARE: f64 = 0.98;

type TimedFile = ([f64; 2], FileFacts);

impl Reads<'_> {
    /// For each column whose greatest value is suspiciously great, how many of its values exceed the usual greatest.
    pub(super) fn outliers(
        &mut self,
        entry: &Entry,
        outline: &Outline,
        earlier: &[Entry],
    ) -> Result<BTreeMap<i32, u64>> {
        let (columns, limits): (Vec<&TableColumn>, Vec<f64>) =
            self.columns.iter().filter_map(|column| Some((column, usual_greatest(entry, earlier, column)?))).unzip();
        let files: Vec<&FileFacts> = outline.added().filter(|file| file.is_data()).collect();
        if columns.is_empty() || !self.budget.spend(Cost::of(files.iter().copied())) {
            return Ok(BTreeMap::new());
        }
        let mut counts = vec![0; columns.len()];
        let count = |at: usize, value: f64| counts[at] += u64::from(value.abs() > limits[at]);
        let is_read = if_readable(self.each_value((entry.id, Side::After), &files, &columns, count).map(Some))?;
        Ok(columns.iter().map(|column| column.id).zip(counts).filter(|_| is_read.is_some()).collect())
    }

    /// The span of time that is left, if the `lost` rows were older than all of it.
    pub(super) fn kept_span(&mut self, entry: &Entry, lost: u64) -> Result<Option<i64>> {
        let Some(clock) = self.clock else { return Ok(None) };
        let Some([oldest, newest]) = self.live_times((entry.id, Side::After), clock)? else { return Ok(None) };
        let (files, has_deletes) = self.timed_files((entry.id, Side::Before), clock)?;
        let (mut older, mut unsure) = (0_u64, Vec::new());
        for ([_, upper], file) in files.iter().filter(|([lower, _], _)| *lower < oldest) {
            if *upper < oldest && !has_deletes {
                older = older.saturating_add(file.rows);
            } else {
                unsure.push(file);
            }
        }
        let are_all_older = |older: u64| older as f64 >= lost as f64 * OLDER_SHARE;
        let cost = Cost::of(unsure.iter().copied());
        if !are_all_older(older) && are_all_older(older.saturating_add(cost.rows)) && self.budget.spend(cost) {
            self.each_value((entry.id, Side::Before), &unsure, &[clock], |_, time| older += u64::from(time < oldest))?;
        }
        Ok(are_all_older(older).then_some((newest - oldest) as i64))
    }

    /// The data files with their ranges, and whether any rows are marked as deleted.
    fn timed_files(&mut self, state: (i64, Side), clock: &TableColumn) -> Result<(Vec<TimedFile>, bool)> {
        let (mut files, mut has_deletes) = (Vec::new(), false);
        let keep = |file: FileFacts| {
            has_deletes |= !file.is_data() || file.deleted_rows > 0;
            let range = Summary::of(&[&file], 0, clock.scale).range;
            files.extend(range.filter(|_| file.is_data() && file.net_rows() > 0).map(|range| (range, file)));
        };
        self.list(state, std::slice::from_ref(clock), keep)?;
        Ok((files, has_deletes))
    }

    /// Bounds still cover the rows that are marked as deleted, so the oldest files are read if there are such marks.
    fn live_times(&mut self, state: (i64, Side), clock: &TableColumn) -> Result<Option<[f64; 2]>> {
        let (mut files, has_deletes) = self.timed_files(state, clock)?;
        files.sort_by(|(one, _), (other, _)| one[0].total_cmp(&other[0]));
        let Some(newest) = files.iter().map(|([_, upper], _)| *upper).reduce(f64::max) else { return Ok(None) };
        if !has_deletes {
            return Ok(Some([files[0].0[0], newest]));
        }
        let (mut oldest, mut unread, mut at_once) = (f64::INFINITY, files.as_slice(), 2);
        while unread.first().is_some_and(|([lower, _], _)| *lower < oldest) {
            let (some, rest) = unread.split_at(unread.len().min(at_once));
            let some: Vec<&FileFacts> = some.iter().map(|(_, file)| file).collect();
            if !self.budget.spend(Cost::of(some.iter().copied())) {
                return Ok(None);
            }
            self.each_value(state, &some, &[clock], |_, value| oldest = oldest.min(value))?;
            (unread, at_once) = (rest, at_once * 4);
        }
        Ok(oldest.is_finite().then_some([oldest, newest]))
    }

    /// `visit` gets a column's position among `columns`, and a value's place on its scale.
    fn each_value(
        &self,
        (id, side): (i64, Side),
        files: &[&FileFacts],
        columns: &[&TableColumn],
        mut visit: impl FnMut(usize, f64),
    ) -> Result<()> {
        let paths = HashSet::from_iter(files.iter().map(|file| file.path.as_str()));
        self.subject.read(id, side, &paths, &mut |rows| {
            for (at, column) in columns.iter().enumerate() {
                let values = column.values_in(rows)?;
                let places = (0..rows.num_rows()).filter_map(|row| column.scale.place(&value_at(&values, row)?));
                places.for_each(|place| visit(at, place));
            }
            Ok(())
        })
    }
}
