//! Looks for simple conditions that would explain a delete whose own is not recorded.

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    ops::{Bound, ControlFlow},
};

use arrow_array::RecordBatch;
use lakeward_model::Result;
use lakeward_rows::{Column, Filter, Test, Value, value_at};
use parquet::bloom_filter::Sbbf;

use super::{
    Part, Source,
    parts::{self, by_path, read},
    summaries::{Extent, bloom},
};
use crate::rewrite::TakeRows;

/// Past this many values in common with the returning rows, a column's whole range stands for them.
const MOST_SHARED_VALUES: usize = 200_000;
/// Two deleted rows are often neighbours by chance.
const FEWEST_VALUES_FOR_A_RANGE: usize = 3;

/// The rows that would return. They are read only once a later delete has to be explained.
pub(super) struct Returning<'r> {
    pub(super) rows: u64,
    pub(super) each: &'r dyn Fn(TakeRows<'_>) -> Result<()>,
    pub(super) values: &'r mut Option<Values>,
}

/// All the values of some rows.
pub(super) struct Values {
    extents: Vec<Extent>,
    bloom: Sbbf,
}

impl Returning<'_> {
    pub(super) fn values(&mut self, source: &impl Source) -> Result<&Values> {
        let values = match self.values.take() {
            Some(values) => values,
            None => {
                let mut extents = extents(source);
                let mut bloom = bloom(self.rows.saturating_mul(extents.len() as u64), source.context().memory_bytes);
                (self.each)(&mut |rows| {
                    for (at, extent) in extents.iter_mut().enumerate() {
                        extent.add(&rows)?.iter().for_each(|value| bloom.insert_hash(hash(at, value)));
                    }
                    Ok(())
                })?;
                Values { extents, bloom }
            }
        };
        Ok(self.values.insert(values))
    }
}

fn extents(source: &impl Source) -> Vec<Extent> {
    Column::primitives(&source.columns().own_fields()).into_iter().map(Extent::new).collect()
}

fn hash(column: usize, value: &Value) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((column, value))
}

/// The rows that a delete could see, and left.
pub(super) struct Survivors<'a, S: Source> {
    pub(super) source: &'a S,
    pub(super) state: i64,
    pub(super) except: &'a [Part<S::File>],
}

impl<S: Source> Survivors<'_, S> {
    /// The conditions on one column that all of `deleted` meet and no survivor does, as far as a returning row may
    /// meet them too. Rows that are `mixed` went by several conditions, so each value is looked at by itself.
    pub(super) fn explain(&self, deleted: &[Part<S::File>], returning: &Values, mixed: bool) -> Result<Vec<Filter>> {
        let mut columns: Vec<(Extent, BTreeSet<Value>)> =
            extents(self.source).into_iter().map(|extent| (extent, BTreeSet::new())).collect();
        let Some(any_column) = self.source.columns().values().into_iter().next() else { return Ok(Vec::new()) };
        if !self.any(&any_column, &Filter::EVERYTHING)? {
            return Ok(vec![Filter::EVERYTHING]);
        }
        let _ = read(self.source, deleted, &Vec::from_iter(0..self.source.columns().own()), |_, rows, _| {
            for (at, (extent, shared)) in columns.iter_mut().enumerate() {
                let values = extent.add(&rows)?;
                let hits = returning.bloom.check_hashes(&Vec::from_iter(values.iter().map(|value| hash(at, value))));
                let room = (MOST_SHARED_VALUES + 1).saturating_sub(shared.len());
                if room > 0 {
                    shared.extend(hits.set_indices().map(|row| values[row].clone()));
                }
            }
            Ok(ControlFlow::Continue(()))
        })?;
        let mut filters = Vec::new();
        for ((extent, shared), theirs) in columns.into_iter().zip(&returning.extents) {
            filters.extend(self.by_range(&extent, theirs, parts::count(deleted))?);
            // Nobody deletes the rows with one floating-point number, unless that is NaN.
            if !extent.column.field().data_type().is_floating() || extent.values.iter().all(Value::is_nan) {
                filters.extend(self.by_values(&extent, shared, theirs.has_null, mixed)?);
            }
        }
        Ok(filters)
    }

    fn by_values(
        &self,
        extent: &Extent,
        shared: BTreeSet<Value>,
        has_null: bool,
        mixed: bool,
    ) -> Result<Option<Filter>> {
        let shares_null = has_null && extent.has_null;
        if shared.is_empty() && !shares_null {
            return Ok(None);
        }
        let is_cut = shared.len() > MOST_SHARED_VALUES;
        let all = extent.or_null(extent.test(Test::In(&extent.values | &shared)));
        if !self.any(&extent.column, &all)? {
            return Ok(Some(if is_cut { extent.or_null(extent.range()) } else { all }));
        }
        if !mixed {
            return Ok(None);
        }
        let (wanted, mut extinct) = (extent.test(Test::In(shared.clone())), shared);
        let _ = self.each(&extent.column, &wanted, |rows| {
            let values = extent.column.values(rows)?;
            for value in (0..values.len()).filter_map(|row| value_at(&values, row)) {
                extinct.remove(&value);
            }
            Ok(extinct.is_empty())
        })?;
        Ok((!extinct.is_empty()).then(|| if is_cut { extent.range() } else { extent.test(Test::In(extinct)) }))
    }

    /// A range of numbers or times may be open at an end, as for a retention period.
    fn by_range(&self, extent: &Extent, returning: &Extent, rows: u64) -> Result<Vec<Filter>> {
        let (Some([least, greatest]), Some([first, last]), false) = (&extent.ends, &returning.ends, extent.has_null)
        else {
            return Ok(Vec::new());
        };
        let (kind, is_range) = (extent.column.field().data_type(), extent.values.len() >= FEWEST_VALUES_FOR_A_RANGE);
        let may_be_open = is_range && (kind.is_numeric() || kind.is_temporal());
        let (from, to) = (Bound::Included(least.clone()), Bound::Included(greatest.clone()));
        let ranges = [
            ((may_be_open || (kind.is_temporal() && rows > 1)) && first <= greatest, Bound::Unbounded, to.clone()),
            (may_be_open && least <= last, from.clone(), Bound::Unbounded),
            (is_range && first <= greatest && least <= last, from, to),
        ];
        let mut filters = Vec::new();
        for (is_possible, from, to) in ranges {
            let range = extent.test(Test::Within(from, to));
            if is_possible && !self.any(&extent.column, &range)? {
                filters.push(range);
            }
        }
        Ok(filters)
    }

    fn any(&self, column: &Column, filter: &Filter) -> Result<bool> {
        self.each(column, filter, |rows| Ok(filter.matches(rows)?.count_set_bits() > 0))
    }

    /// Goes through the files that may hold rows which meet the filter, and says whether `is_done` ended that.
    fn each(
        &self,
        column: &Column,
        filter: &Filter,
        mut is_done: impl FnMut(&RecordBatch) -> Result<bool>,
    ) -> Result<bool> {
        let (except, roots) = (by_path(self.except), self.source.columns().roots([column]));
        let flow = parts::each_run(self.source, self.state, filter, |mut run| {
            for part in &mut run {
                if let Some(other) = except.get(&*part.path) {
                    part.rows -= &other.rows;
                }
            }
            read(self.source, &run, &roots, |_, rows, _| {
                Ok(if is_done(&rows)? { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            })
        })?;
        Ok(flow.is_break())
    }
}
