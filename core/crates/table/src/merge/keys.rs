//! What tells one row from another: the key that was asked for, and the columns that look like one.

use std::{collections::HashSet, ops::ControlFlow};

use arrow_array::RecordBatch;
use lakeward_model::Result;
use lakeward_rows::{Column, Filter, can_be_key, is_named_like_key};

use super::{Columns, Part, Source, parts::read, summaries::Hasher};

pub(super) const WHOLE_ROWS: &str = "*";
pub(super) const ROW_ID: &str = "_row_id";
/// Of each set of rows: enough to see whether a column repeats its values.
const ROWS_SAMPLED: usize = 20_000;
/// A real key may have a few rows too many.
const LEAST_SHARE_UNIQUE: f64 = 0.9;
/// Among fewer rows, any column may be unique by chance.
const FEWEST_FOR_UNNAMED_KEY: usize = 8;
const MOST_PROPOSED: usize = 3;
const MOST_SINGLES: usize = 8;
const MOST_COLUMNS_OF_A_KEY: usize = 8;

#[derive(Clone, PartialEq)]
pub(super) enum Identity {
    Key(Vec<Column>),
    RowId,
    Values,
}

impl Identity {
    /// The one that was typed, or else the table's own key.
    pub(super) fn given(columns: &Columns, typed: Option<&str>) -> Result<Option<Self>> {
        let is_own = |name: &str| columns.shown.iter().any(|column| column.name == name);
        Ok(match typed.map(str::trim).filter(|typed| !typed.is_empty()) {
            Some(WHOLE_ROWS) if !is_own(WHOLE_ROWS) => Some(Self::Values),
            Some(ROW_ID) if !is_own(ROW_ID) && columns.row_id().is_some() => Some(Self::RowId),
            Some(names) => Some(Self::Key(Column::parse_list(&columns.own_fields(), names)?)),
            None if columns.key.is_empty() => None,
            None => Some(Self::Key(columns.key.clone())),
        })
    }

    pub(super) fn columns(&self, columns: &Columns) -> Vec<Column> {
        match self {
            Self::Key(key) => key.clone(),
            Self::RowId => Vec::from_iter(columns.row_id()),
            Self::Values => columns.values(),
        }
    }

    pub(super) fn names(&self) -> Vec<String> {
        match self {
            Self::Key(key) => key.iter().map(Column::path).collect(),
            Self::RowId => vec![ROW_ID.to_owned()],
            Self::Values => Vec::new(),
        }
    }
}

/// Sets of columns that are unique in samples of the rows.
pub(super) struct Candidates {
    /// Those that are placed or named like a key, or else any, the likeliest first.
    pub(super) likely: Vec<Vec<Column>>,
    /// Those that are unique whatever their names: texts, then several columns together, then numbers and times.
    unique: Vec<Vec<Column>>,
    has_named: bool,
}

impl Candidates {
    /// Each set of rows is sampled by itself, and so is the state, since a key has a row in each of them.
    pub(super) fn find<S: Source>(source: &S, sets: &[&[Part<S::File>]], state: Option<i64>) -> Result<Self> {
        let columns = source.columns();
        let own = Vec::from_iter(0..columns.own());
        let sample = |batches: &mut Vec<RecordBatch>, parts: &[Part<S::File>]| {
            read(source, parts, &own, |_, batch, _| {
                batches.push(batch);
                let is_enough = batches.iter().map(RecordBatch::num_rows).sum::<usize>() >= ROWS_SAMPLED;
                Ok(if is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            })
        };
        let mut samples = vec![Vec::new(); sets.len() + 1];
        for (batches, parts) in samples.iter_mut().zip(sets) {
            let _ = sample(batches, parts)?;
        }
        if let Some(state) = state {
            let _ = super::parts::each_run(source, state, &Filter::EVERYTHING, |run| {
                sample(&mut samples[sets.len()], &run)
            })?;
        }

        let distinct_rows = samples.iter().map(|rows| distinct(&columns.values(), rows)).collect::<Result<Vec<_>>>()?;
        let share_unique = |key: &[Column]| -> Result<f64> {
            let mut least: f64 = 1.0;
            for (batches, rows) in samples.iter().zip(&distinct_rows).filter(|(_, rows)| **rows > 0) {
                least = least.min(distinct(key, batches)? as f64 / *rows as f64);
            }
            Ok(least)
        };
        let mut likely = Vec::new();
        for key in placed_or_named(columns) {
            let share = share_unique(&key)?;
            likely.extend((share >= LEAST_SHARE_UNIQUE).then_some((share < 1.0, key)));
        }
        likely.sort_by_key(|(has_repeats, _)| *has_repeats);
        let mut likely: Vec<_> = likely.into_iter().map(|(_, key)| key).collect();
        let has_named = !likely.is_empty();
        let is_enough = columns.own() > 1 && distinct_rows.iter().sum::<usize>() >= FEWEST_FOR_UNNAMED_KEY;
        let unique = if is_enough || !has_named { unique_sets(columns, share_unique)? } else { Vec::new() };
        if !has_named && is_enough {
            likely.clone_from(&unique);
        }
        Ok(Self { likely, unique, has_named })
    }

    /// The keys by which a row that was loaded later may be a new version of one that was lost.
    pub(super) fn plausible(&self) -> Vec<&[Column]> {
        let Some(likeliest) = self.likely.first() else { return Vec::new() };
        let others = self.unique.iter().filter(|key| *key != likeliest);
        [likeliest].into_iter().chain(others).map(Vec::as_slice).collect()
    }

    /// As values of the option. `confirmed` has held for all the rows concerned.
    pub(super) fn proposals(&self, confirmed: Option<&Identity>) -> Vec<String> {
        let mut proposed = Vec::from_iter(confirmed.map(|key| key.names().join(",")));
        for key in self.unique.iter().filter(|_| confirmed.is_none() || !self.has_named).map(|key| spelt(key)) {
            if proposed.len() < MOST_PROPOSED && !proposed.contains(&key) {
                proposed.push(key);
            }
        }
        proposed
    }
}

pub(super) fn spelt(key: &[Column]) -> String {
    Vec::from_iter(key.iter().map(Column::path)).join(",")
}

/// The columns that are unique alone, and the fewest of the others that are so together, from the first on.
fn unique_sets(columns: &Columns, share_unique: impl Fn(&[Column]) -> Result<f64>) -> Result<Vec<Vec<Column>>> {
    let mut leaves = Column::primitives(&columns.own_fields());
    let all = leaves.len();
    leaves.retain(|leaf| can_be_key(leaf.field().data_type()) || leaf.field().data_type().is_temporal());
    let (mut singles, mut together, mut is_complete) = (Vec::new(), Vec::new(), false);
    for leaf in leaves {
        let single = vec![leaf];
        if share_unique(&single)? == 1.0 {
            singles.push(single);
        } else if !is_complete && together.len() < MOST_COLUMNS_OF_A_KEY {
            together.extend(single);
            is_complete = together.len() > 1 && share_unique(&together)? == 1.0;
        }
    }
    singles.truncate(MOST_SINGLES);
    let (mut sets, numbers): (Vec<_>, Vec<_>) = singles.into_iter().partition(|key| {
        let kind = key[0].field().data_type();
        !kind.is_numeric() && !kind.is_temporal()
    });
    if is_complete && together.len() < all {
        sets.push(together);
    }
    sets.extend(numbers);
    Ok(sets)
}

fn distinct(columns: &[Column], batches: &[RecordBatch]) -> Result<usize> {
    let (hasher, mut seen) = (Hasher::new(columns)?, HashSet::new());
    for batch in batches {
        seen.extend(hasher.hashes(batch)?);
    }
    Ok(seen.len())
}

/// Single columns come first, then those that may be unique only together, or within a partition.
fn placed_or_named(columns: &Columns) -> Vec<Vec<Column>> {
    let values = columns.values();
    let unpartitioned: Vec<&Column> = values.iter().filter(|column| !columns.partitioning.contains(column)).collect();
    let is_single = |column: &&Column| {
        let is_placed = *column == &values[0] || unpartitioned.first() == Some(column);
        can_be_key(column.field().data_type()) && (is_placed || is_named_like_key(column.field().name()))
    };
    let singles: Vec<Column> = values.iter().filter(is_single).cloned().collect();
    let mut keys: Vec<Vec<Column>> = singles.iter().map(|column| vec![column.clone()]).collect();
    for single in singles.iter().filter(|single| !columns.partitioning.contains(single)) {
        keys.push(columns.partitioning.iter().chain([single]).cloned().collect());
    }
    keys.extend(values.get(..2).filter(|pair| pair[1].field().data_type().is_integer()).map(<[_]>::to_vec));
    keys.push(singles);
    let mut distinct: Vec<Vec<Column>> = Vec::new();
    for key in keys {
        if !key.is_empty() && key.len() < values.len() && !distinct.contains(&key) {
            distinct.push(key);
        }
    }
    distinct
}
