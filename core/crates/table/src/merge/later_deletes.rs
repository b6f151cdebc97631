//! The later deletes that never saw the rows which would return, and the conditions by which they may have meant them.

use std::sync::Mutex;

use arrow_array::RecordBatch;
use lakeward_model::{Result, Tolerant};
use lakeward_rows::{Column, Filter};
use lakeward_storage::lock;

use super::{
    Deletion, Part, Source, Span, Step, StepKind,
    explanations::{Returning, Survivors},
    history::History,
    parts::{changed, count, net, scan, select},
    summaries::RowFilter,
};

/// An overwrite that replaces fewer rows, each by one with its key, is an upsert and deletes by no other condition.
const FEWEST_ROWS_OF_A_REFRESH: u64 = 3;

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
    /// The overwrites that brought new rows, each with the rows that it replaced.
    reloads: Vec<(usize, Deletion<'a>)>,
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
                StepKind::Change => found.explain(source, (at, step), key, &mut returning)?,
                StepKind::Gap { .. } => {
                    found.explain(source, (at, step), key, &mut returning)?;
                    found.updating.retain(|step| *step != at);
                    found.unrecorded.push(at);
                    found.unrecorded.dedup();
                }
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

    /// A row that such an overwrite wrote again belongs to that overwrite too.
    pub(super) fn find_reloads<S: Source>(&mut self, source: &'a S, history: &History, key: &[Column]) -> Result<()> {
        for (at, step) in history.later().filter(|(_, step)| step.kind == StepKind::Change && !step.is_undone) {
            let mut replaced = source.deletions(step)?;
            replaced.retain(|deletion| !deletion.is_certain);
            if (replaced.is_empty() && step.cleared.is_none())
                || net(source, changed(source, step.span)?, key)?[1].is_empty()
            {
                continue;
            }
            if let Some(after) = step.cleared {
                let [cleared, _] =
                    net(source, changed(source, Span { after, ..step.span })?, &source.columns().values())?;
                replaced.push(among(source, &cleared, &source.columns().values())?);
            }
            self.reloads.extend(replaced.into_iter().map(|deletion| (at, deletion)));
        }
        Ok(())
    }

    /// For rows that the step at `added_by` added: such an overwrite since, if one has replaced them.
    pub(super) fn reloads(&self, rows: &RecordBatch, added_by: Option<usize>) -> Result<Vec<Option<usize>>> {
        let mut steps = vec![None; rows.num_rows()];
        for (step, deletion) in self.reloads.iter().filter(|(step, _)| Some(*step) > added_by) {
            (deletion.meets)(rows)?.set_indices().for_each(|row| steps[row] = Some(*step));
        }
        Ok(steps)
    }

    pub(super) fn suspect(&mut self, step: usize, deletion: Deletion<'a>) {
        self.add(step, None, [deletion]);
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
        let (mut recorded, saw_rows) = (source.deletions(step)?, count(&sides[0]) > 0);
        let [mut deleted, mut inserted] = net(source, sides.clone(), key)?;
        if deleted.is_empty() && saw_rows {
            self.updating.push(at);
        } else if !deleted.is_empty() && key != columns.values() {
            // Where the key repeats, only the values tell which of its rows went.
            [deleted, inserted] = net(source, net(source, sides, &columns.values())?, key)?;
        }

        let all = Vec::from_iter(0..columns.schema.fields().len());
        let unmet = |mut parts: Vec<Part<S::File>>, recorded: &[Deletion<'_>], is_certain: bool| -> Result<_> {
            for deletion in recorded.iter().filter(|deletion| deletion.is_certain == is_certain) {
                parts = select(source, &parts, &all, |rows| Ok(!&(deletion.meets)(rows)?))?;
            }
            Ok(parts)
        };
        let (unexplained, mut filters) = (unmet(deleted.clone(), &recorded, true)?, Vec::new());
        if !unexplained.is_empty() && step.has_condition {
            // If the condition was misread, nothing says whom it was meant for.
            filters.extend((!unmet(unexplained, &recorded, false)?.is_empty()).then_some(Filter::EVERYTHING));
            recorded.iter_mut().for_each(|deletion| deletion.is_certain = false);
        } else if !unexplained.is_empty() {
            let is_gap = matches!(step.kind, StepKind::Gap { .. });
            recorded.iter_mut().for_each(|deletion| deletion.is_certain &= is_gap);
            let hides_updates = key == columns.values() && !inserted.is_empty() && count(&deleted) > count(&inserted);
            let survivors = Survivors { source, state: step.span.after, except: &inserted };
            filters = survivors.explain(&unexplained, returning.values(source)?, is_gap || hides_updates)?;
            self.unrecorded.push(at);
        }
        let only_updates = deleted.is_empty() && inserted.is_empty();
        if let Some(cleared) = step.cleared {
            let [deleted, _] = net(source, changed(source, Span { after: cleared, ..step.span })?, &columns.values())?;
            let survivors = Survivors { source, state: cleared, except: &[] };
            if !only_updates || count(&deleted) >= FEWEST_ROWS_OF_A_REFRESH {
                filters.extend(survivors.explain(&deleted, returning.values(source)?, false)?);
            }
        }
        self.add(
            at,
            None,
            recorded.into_iter().chain(filters.into_iter().map(|filter| Deletion::by_filter(filter, false))),
        );
        Ok(())
    }
}

/// A commit that stands reverted must not get its rows or its values back through the revert of another.
fn rows_added_by<'a, S: Source>(source: &S, commit: i64, key: &[Column]) -> Result<Deletion<'a>> {
    let added = |span: Span| among(source, &net(source, changed(source, span)?, &source.columns().values())?[1], key);
    let known = source.span_of(commit).map(|span| added(span).none_if_lost()).transpose()?.flatten();
    Ok(known.unwrap_or_else(|| Deletion::by_filter(Filter::EVERYTHING, false)))
}

/// The rows that agree with one of these in the columns.
fn among<'a, S: Source>(source: &S, parts: &[Part<S::File>], columns: &[Column]) -> Result<Deletion<'a>> {
    let known = Mutex::new(RowFilter::new(columns, count(parts), source.context().memory_bytes)?);
    scan(source, parts, &source.columns().roots(columns), |_, rows, _| lock(&known).add(rows))?;
    Ok(Deletion { meets: Box::new(move |rows| lock(&known).may_have(rows)), is_certain: false })
}
