//! The later deletes that never saw the rows which would return, and the conditions by which they may have meant them.

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    ops::{Bound, ControlFlow},
    sync::Mutex,
};

use arrow_array::RecordBatch;
use lakeward_model::{Result, Tolerant};
use lakeward_rows::{Column, Filter, Test, Value, value_at};
use lakeward_storage::lock;
use parquet::bloom_filter::Sbbf;

use super::{
    Deletion, Part, Source, Span, Step, StepKind,
    history::History,
    parts::{self, by_path, changed, count, net, read, scan, select},
    summaries::{Extent, RowFilter, bloom},
};
use crate::rewrite::TakeRows;

/// Past this many values in common with the returning rows, a column's whole range stands for them.
const MOST_SHARED_VALUES: usize = 200_000;
/// Two deleted rows are often neighbours by chance.
const FEWEST_VALUES_FOR_A_RANGE: usize = 3;

/// What the later deletes say of one row, each with the position of its step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    Spared,
    Suspected(usize),
    Deleted(usize),
}

#[derive(Default)]
pub(super) struct LaterDeletes<'a> {
    conditions: Vec<LaterDelete<'a>>,
    /// The steps that deleted rows by a condition which is not recorded, and that changed rows.
    pub(super) unrecorded: Vec<usize>,
    pub(super) updating: Vec<usize>,
}

struct LaterDelete<'a> {
    step: usize,
    /// It says nothing of the rows that this step, or an earlier one, removed.
    not_until: Option<usize>,
    deletion: Deletion<'a>,
}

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

impl<'a> LaterDeletes<'a> {
    /// `key` tells a deleted row from an updated one.
    pub(super) fn find<S: Source>(
        source: &'a S,
        history: &History,
        key: &[Column],
        mut returning: Returning<'_>,
    ) -> Result<Self> {
        let mut found = Self::default();
        for (at, step) in history.later().filter(|(_, step)| !step.is_undone) {
            match &step.kind {
                StepKind::Append | StepKind::Rewrite => {}
                StepKind::Change if returning.rows == 0 => found.add(at, None, source.deletions(step)?),
                _ if returning.rows == 0 => {}
                StepKind::Upsert => found.add(at, None, source.deletions(step)?),
                StepKind::EmptyDelete | StepKind::Gap { is_proven: false } => {
                    found.unrecorded.push(at);
                    found.add(at, None, [Deletion::by_filter(Filter::EVERYTHING, false)]);
                }
                StepKind::Change | StepKind::Gap { .. } => found.explain(source, (at, step), key, &mut returning)?,
                StepKind::Restore(state) => found.add(at, history.position_of(*state), source.deletions(step)?),
                StepKind::Revert(targets) => {
                    for target in targets {
                        let position = history.position_of(*target);
                        if position < history.reverted.last().copied().or(Some(0)) {
                            found.add(at, position, [rows_added_by(source, *target, key)?]);
                        }
                    }
                }
            }
        }
        Ok(found)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.conditions.is_empty()
    }

    /// For rows that the step at `removed_by` removed, or else an earlier one than all.
    pub(super) fn judge(&self, rows: &RecordBatch, removed_by: Option<usize>) -> Result<Vec<Verdict>> {
        let mut verdicts = vec![Verdict::Spared; rows.num_rows()];
        for LaterDelete { step, not_until, deletion } in &self.conditions {
            if Some(*step) <= removed_by || (not_until.is_some() && removed_by <= *not_until) {
                continue;
            }
            let verdict = if deletion.is_certain { Verdict::Deleted(*step) } else { Verdict::Suspected(*step) };
            for row in (deletion.meets)(rows)?.set_indices() {
                verdicts[row] = verdicts[row].max(verdict);
            }
        }
        Ok(verdicts)
    }

    fn add(&mut self, step: usize, not_until: Option<usize>, deletions: impl IntoIterator<Item = Deletion<'a>>) {
        self.conditions.extend(deletions.into_iter().map(|deletion| LaterDelete { step, not_until, deletion }));
    }

    /// A recorded condition counts as certain only if the rows that went bear it out.
    fn explain<S: Source>(
        &mut self,
        source: &'a S,
        (at, step): (usize, &Step),
        key: &[Column],
        returning: &mut Returning<'_>,
    ) -> Result<()> {
        let (columns, sides) = (source.columns(), changed(source, step.span)?);
        let mut recorded = source.deletions(step)?;
        if net(source, sides.clone(), key)?[0].is_empty() {
            // An overwrite that kept every row which it saw was no delete.
            if count(&sides[0]) > 0 {
                recorded.retain(|deletion| deletion.is_certain);
                self.updating.push(at);
            }
            self.add(at, None, recorded);
            return Ok(());
        }
        // Where the key repeats, only the values tell which of its rows went.
        let [deleted, inserted] = net(source, net(source, sides, &columns.values())?, key)?;
        let mut unexplained = deleted.clone();
        for deletion in recorded.iter().filter(|deletion| deletion.is_certain) {
            let all = Vec::from_iter(0..columns.schema.fields().len());
            unexplained = select(source, &unexplained, &all, |rows| Ok(!&(deletion.meets)(rows)?))?;
        }
        if !unexplained.is_empty() {
            let is_gap = matches!(step.kind, StepKind::Gap { .. });
            recorded.iter_mut().for_each(|deletion| deletion.is_certain &= is_gap);
            let values = returning.values(source)?;
            let is_mixed =
                is_gap || (key == columns.values() && !inserted.is_empty() && count(&deleted) > count(&inserted));
            let survivors = Survivors { source, state: step.span.after, except: &inserted };
            let mut filters = survivors.explain(&unexplained, values, is_mixed)?;
            if let Some(cleared) = step.cleared {
                let sides = changed(source, Span { after: cleared, ..step.span })?;
                let [deleted, _] = net(source, sides, &columns.values())?;
                filters.extend(Survivors { source, state: cleared, except: &[] }.explain(&deleted, values, false)?);
            }
            recorded.extend(filters.into_iter().map(|filter| Deletion::by_filter(filter, false)));
            self.unrecorded.push(at);
        }
        self.add(at, None, recorded);
        Ok(())
    }
}

/// A commit that stands reverted must not get its rows back through the revert of another.
fn rows_added_by<'a, S: Source>(source: &S, commit: i64, key: &[Column]) -> Result<Deletion<'a>> {
    let columns = source.columns();
    let gather = |span: Span| -> Result<RowFilter> {
        let [_, added] = net(source, changed(source, span)?, key)?;
        let known = Mutex::new(RowFilter::new(key, count(&added), source.context().memory_bytes)?);
        scan(source, &added, &columns.roots(key), |_, rows, _| lock(&known).add(rows))?;
        Ok(known.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner))
    };
    Ok(match source.span_of(commit).map(|span| gather(span).none_if_lost()).transpose()?.flatten() {
        Some(known) => Deletion { meets: Box::new(move |rows| known.may_have(rows)), is_certain: false },
        None => Deletion::by_filter(Filter::EVERYTHING, false),
    })
}

impl Returning<'_> {
    fn values(&mut self, source: &impl Source) -> Result<&Values> {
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
struct Survivors<'a, S: Source> {
    source: &'a S,
    state: i64,
    except: &'a [Part<S::File>],
}

impl<S: Source> Survivors<'_, S> {
    /// The conditions on one column that all of `deleted` meet and no survivor does, as far as a returning row may
    /// meet them too. Rows that are `mixed` went by several conditions, so each value is looked at by itself.
    fn explain(&self, deleted: &[Part<S::File>], returning: &Values, mixed: bool) -> Result<Vec<Filter>> {
        let mut columns: Vec<(Extent, BTreeSet<Value>)> =
            extents(self.source).into_iter().map(|extent| (extent, BTreeSet::new())).collect();
        let Some(any_column) = self.source.columns().values().into_iter().next() else { return Ok(Vec::new()) };
        if !self.any(&any_column, &Filter::EVERYTHING)? {
            return Ok(vec![Filter::EVERYTHING]);
        }
        for part in deleted {
            let _ = read(self.source, part, &Vec::from_iter(0..self.source.columns().own()), |rows, _| {
                for (at, (extent, shared)) in columns.iter_mut().enumerate() {
                    let values = extent.add(&rows)?;
                    let hits =
                        returning.bloom.check_hashes(&Vec::from_iter(values.iter().map(|value| hash(at, value))));
                    let room = (MOST_SHARED_VALUES + 1).saturating_sub(shared.len());
                    if room > 0 {
                        shared.extend(hits.set_indices().map(|row| values[row].clone()));
                    }
                }
                Ok(ControlFlow::Continue(()))
            })?;
        }
        let mut filters = Vec::new();
        for ((extent, shared), theirs) in columns.into_iter().zip(&returning.extents) {
            filters.extend(self.by_range(&extent, theirs, parts::count(deleted))?);
            // Nobody deletes the rows with one floating-point number.
            if !extent.column.field().data_type().is_floating() {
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

    /// Times are deleted from the beginning on, as for a retention period.
    fn by_range(&self, extent: &Extent, returning: &Extent, rows: u64) -> Result<Option<Filter>> {
        let (Some([least, greatest]), Some([first, last]), false) = (&extent.ends, &returning.ends, extent.has_null)
        else {
            return Ok(None);
        };
        if extent.column.field().data_type().is_temporal() && rows > 1 && first <= greatest {
            let up_to = extent.test(Test::Within(Bound::Unbounded, Bound::Included(greatest.clone())));
            if !self.any(&extent.column, &up_to)? {
                return Ok(Some(up_to));
            }
        }
        let overlaps = first <= greatest && least <= last && extent.values.len() >= FEWEST_VALUES_FOR_A_RANGE;
        Ok((overlaps && !self.any(&extent.column, &extent.range())?).then(|| extent.range()))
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
        let flow = self.source.each_file(self.state, filter, &mut |mut part| {
            if let Some(other) = except.get(&*part.path) {
                part.rows -= &other.rows;
            }
            read(self.source, &part, &roots, |rows, _| {
                Ok(if is_done(&rows)? { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            })
        })?;
        Ok(flow.is_break())
    }
}
