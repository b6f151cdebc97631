//! What a plan commits, and how it keeps up with the commits that land before it.

use std::{
    collections::{HashMap, HashSet},
    ops::ControlFlow,
    sync::{Arc, Mutex},
};

use arrow_array::RecordBatch;
use lakeward_model::{Error, Result};
use lakeward_rows::{Column, Filter};
use lakeward_storage::lock;

use super::{
    Columns, Part, Source, Span, StepKind,
    explanations::{Returning, Values},
    history::History,
    later_deletes::{LaterDeletes, Verdict},
    outcome::Outcome,
    parts::{by_path, changed, count, net, read, scan, select, without},
    summaries::RowFilter,
};
use crate::rewrite::TakeRows;

/// What a row of a change is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Image {
    Returning,
    Removed,
    BeforeChange,
    AfterChange,
}

impl Image {
    pub const ALL: &[Self] = &[Self::Returning, Self::Removed, Self::BeforeChange, Self::AfterChange];
    pub const ARRIVING: &[Self] = &[Self::Returning, Self::AfterChange];

    pub(super) fn arrives(self) -> bool {
        Self::ARRIVING.contains(&self)
    }
}

pub struct Change<F> {
    /// The rows that are removed or changed, where they lie in the state that it has caught up with.
    pub leaving: Vec<Part<F>>,
    /// Where files alone settle it: the rows that come back, in the files that they were in.
    pub returning: Vec<Part<F>>,
    /// The rows one by one. Where files alone settle it, they only describe the change, and may be absent.
    pub(super) outcome: Option<Arc<Outcome>>,
    pub(super) is_by_files: bool,
    /// Of the files that the rows are from.
    pub(super) bytes_per_row: f64,
    columns: Columns,
    /// Another writer's row concerns the change if it agrees with one of its rows in these.
    key: Vec<Column>,
    state: i64,
    touched: Option<RowFilter>,
    returning_values: Option<Values>,
}

impl<F: Clone + Send + Sync + 'static> Change<F> {
    /// `measured` are files with rows like its own.
    pub(super) fn new(
        source: &impl Source<File = F>,
        key: Vec<Column>,
        leaving: Vec<Part<F>>,
        measured: &[&[Part<F>]],
    ) -> Self {
        let sum =
            |read: fn(&Part<F>) -> u64| measured.iter().copied().flatten().map(|part| read(part) as f64).sum::<f64>();
        Self {
            leaving,
            returning: Vec::new(),
            outcome: None,
            is_by_files: false,
            bytes_per_row: sum(|part| part.bytes) / sum(|part| part.stored_rows).max(1.0),
            columns: source.columns().clone(),
            key,
            state: source.head(),
            touched: None,
            returning_values: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.leaving.is_empty() && self.arriving_rows() == 0
    }

    /// Whether whole files leave, or rows come back, and nothing else happens.
    pub fn is_one_sided(&self) -> bool {
        self.leaving.is_empty() || (self.arriving_rows() == 0 && self.leaving.iter().all(Part::is_whole))
    }

    pub fn arriving_rows(&self) -> u64 {
        count(&self.returning) + self.spooled().map_or(0, |outcome| outcome.effect.returning + outcome.effect.changed)
    }

    /// The names of the columns in which rows change where they are.
    pub fn changed_columns(&self) -> Vec<&str> {
        let changed = self.spooled().into_iter().flat_map(|outcome| &outcome.effect.changed_columns);
        changed.map(|changed| changed.column.as_str()).collect()
    }

    /// The names of those in which such rows differ from what they were, as they keep later values.
    pub fn kept_columns(&self) -> Vec<&str> {
        let kept = self.spooled().into_iter().flat_map(|outcome| &outcome.kept_cells);
        kept.map(|at| self.columns.shown[*at].name.as_str()).collect()
    }

    fn spooled(&self) -> Option<&Outcome> {
        self.outcome.as_deref().filter(|_| !self.is_by_files)
    }

    /// Passes the rows that arrive, in all columns, but not those of the returning files that are `left_out`.
    pub fn each_arriving(
        &self,
        source: &impl Source<File = F>,
        left_out: impl Fn(&Part<F>) -> bool,
        take: TakeRows<'_>,
    ) -> Result<()> {
        match self.spooled() {
            Some(outcome) => outcome.each(Image::ARRIVING, &mut |rows, _| take(rows)),
            None => read_all(source, self.returning.iter().filter(|part| !left_out(part)), take),
        }
    }

    /// Passes its rows of these kinds, without those that only move between files if that is known.
    pub fn each(
        &self,
        source: &impl Source<File = F>,
        images: &[Image],
        take: &mut dyn FnMut(RecordBatch, &[Image]) -> Result<()>,
    ) -> Result<()> {
        if let Some(outcome) = &self.outcome {
            return outcome.each(images, take);
        }
        for (image, parts) in [(Image::Returning, &self.returning), (Image::Removed, &self.leaving)] {
            if images.contains(&image) {
                read_all(source, parts.iter(), &mut |rows| take(rows.clone(), &vec![image; rows.num_rows()]))?;
            }
        }
        Ok(())
    }

    /// Judges the commits since the state that it last caught up with, and follows its rows to where they lie now.
    /// Says whether any of them did more than append.
    pub fn catch_up(&mut self, latest: &impl Source<File = F>) -> Result<bool> {
        let (now, then) = (latest.columns(), &self.columns);
        if now.schema != then.schema {
            return Err(Error::stale_plan("The table's columns have changed"));
        }
        if latest.head() == self.state {
            return Ok(false);
        }
        let history = History::after(latest, Some(self.state), &[])?;
        self.ensure_rows_untouched(latest, &history)?;
        self.ensure_none_deleted(latest, &history)?;
        let has_moved = history.steps.iter().any(|step| step.kind != StepKind::Append);
        if has_moved && !self.leaving.is_empty() {
            self.follow(latest)?;
        }
        self.state = latest.head();
        Ok(has_moved)
    }

    fn ensure_rows_untouched(&mut self, latest: &impl Source<File = F>, history: &History) -> Result<()> {
        let matters =
            |kind: &StepKind| *kind != StepKind::Rewrite && (*kind != StepKind::Append || self.arriving_rows() > 0);
        let steps: Vec<_> = history.steps.iter().filter(|step| matters(&step.kind)).collect();
        if steps.is_empty() {
            return Ok(());
        }
        if self.touched.is_none() {
            let rows = self.arriving_rows() + count(&self.leaving);
            let mut touched = RowFilter::new(&self.key, rows, latest.context().memory_bytes)?;
            self.each(latest, Image::ALL, &mut |rows, _| touched.add(&rows))?;
            self.touched = Some(touched);
        }
        let Some(touched) = &self.touched else { return Ok(()) };
        let roots = self.columns.roots(&self.key);
        let changes = latest.changes(&Vec::from_iter(steps.iter().map(|step| step.span)), &Filter::EVERYTHING)?;
        for (step, sides) in steps.into_iter().zip(changes) {
            let [before, after] = sides.map(|parts| select(latest, &parts, &roots, |rows| touched.may_have(rows)));
            let suspects = Mutex::new(HashSet::new());
            scan(latest, &net(latest, [before?, after?], &self.columns.values())?.concat(), &roots, |_, rows, _| {
                touched.hasher.hashes(rows).map(|hashes| lock(&suspects).extend(hashes))
            })?;
            let suspects = lock(&suspects);
            if !suspects.is_empty() {
                self.each(latest, Image::ALL, &mut |rows, _| {
                    if touched.hasher.hashes(&rows)?.iter().any(|hash| suspects.contains(hash)) {
                        return Err(Error::stale_plan(format!("Some of the same rows were changed by {}", step.name)));
                    }
                    Ok(())
                })?;
            }
        }
        Ok(())
    }

    fn ensure_none_deleted(&mut self, latest: &impl Source<File = F>, history: &History) -> Result<()> {
        let rows = self.outcome.as_ref().map_or(count(&self.returning), |outcome| outcome.effect.returning);
        if rows == 0 {
            return Ok(());
        }
        let mut values = self.returning_values.take();
        let each = |take: TakeRows<'_>| self.each(latest, &[Image::Returning], &mut |rows, _| take(rows));
        let deletes =
            LaterDeletes::find(latest, history, &self.key, Returning { rows, each: &each, values: &mut values })?;
        if !deletes.is_empty() {
            each(&mut |rows| match deletes.judge(&rows, None)?.into_iter().max() {
                Some(Verdict::Suspected(step) | Verdict::Deleted(step)) => Err(Error::stale_plan(format!(
                    "Rows that would come back may have been meant by the delete in {}",
                    history.steps[step].name
                ))),
                _ => Ok(()),
            })?;
        }
        self.returning_values = values;
        Ok(())
    }

    /// Its rows are as they were, but other commits may have carried them into other files, or deleted their neighbours.
    fn follow(&mut self, latest: &impl Source<File = F>) -> Result<()> {
        let [gone, came] = changed(latest, Span { before: Some(self.state), after: latest.head() })?;
        let (gone_from, came_to) = (by_path(&gone), by_path(&came));
        let (mut leaving, mut displaced) = (HashMap::new(), Vec::new());
        for mut part in self.leaving.iter().cloned() {
            if let Some(gone) = gone_from.get(&*part.path) {
                displaced.push(part.with(&part.rows & &gone.rows));
                part.rows -= &gone.rows;
                part.live = Arc::new(&*part.live - &gone.rows);
            }
            if let Some(came) = came_to.get(&*part.path) {
                part = came.with(part.rows);
            }
            leaving.insert(part.path.clone(), part);
        }
        if count(&displaced) > 0 {
            let candidates = match &self.touched {
                // Rows that files only carry along are not in it.
                Some(touched) if !self.is_by_files => {
                    select(latest, &came, &self.columns.roots(&self.key), |rows| touched.may_have(rows))?
                }
                _ => came.clone(),
            };
            let [lost, others] = net(latest, [displaced, candidates.clone()], &self.columns.values_and_id())?;
            if count(&lost) > 0 {
                return Err(Error::stale_plan("Another commit has changed or removed some of the rows"));
            }
            for found in without(&candidates, &others) {
                leaving.entry(found.path.clone()).and_modify(|part| part.rows |= &found.rows).or_insert(found);
            }
        }
        self.leaving = leaving.into_values().filter(|part| !part.rows.is_empty()).collect();
        self.leaving.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(())
    }
}

fn read_all<'a, S: Source>(
    source: &S,
    parts: impl Iterator<Item = &'a Part<S::File>>,
    take: TakeRows<'_>,
) -> Result<()> {
    let columns = Vec::from_iter(0..source.columns().schema.fields().len());
    read(source, &Vec::from_iter(parts.cloned()), &columns, |_, rows, _| take(rows).map(ControlFlow::Continue))
        .map(drop)
}
