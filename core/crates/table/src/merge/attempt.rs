//! One merge under one identity, with what the later commits say against its rows.

use std::{ops::ControlFlow, rc::Rc};

use lakeward_model::{Result, SnapshotId, Warning, text::counted};
use lakeward_rows::{Column, Filter};

use super::{
    Change, Deletion, Image, Merged, Source, StepKind,
    describe::names,
    explanations::Returning,
    gather::{Gathering, Undo},
    group::Doubts,
    history::History,
    keys::Identity,
    later_deletes::LaterDeletes,
    outcome::Outcome,
    parts::{count, net, read},
    summaries::RowFilter,
    three_way::Choices,
};
use crate::rewrite::TakeRows;

pub(super) struct Job<'a, S> {
    pub(super) source: &'a S,
    pub(super) given: Option<Identity>,
    pub(super) filter: Filter,
    pub(super) choices: Choices,
}

pub(super) struct Attempt<'a, F> {
    pub(super) merged: Merged<F>,
    /// What speaks against its identity.
    pub(super) doubts: Doubts,
    pub(super) identity: Identity,
    deletes: Rc<LaterDeletes<'a>>,
}

impl<F> Attempt<'_, F> {
    pub(super) fn agrees_with(&self, other: &Self) -> bool {
        let [own, theirs] = [self, other].map(|attempt| {
            (attempt.merged.change.outcome.as_ref().map(|outcome| outcome.digest), attempt.merged.effect.conflicts)
        });
        own == theirs
    }
}

impl<'a, S: Source> Job<'a, S> {
    pub(super) fn is_whole(&self) -> bool {
        self.filter == Filter::EVERYTHING && self.choices.cells.is_none()
    }

    pub(super) fn gathering<'g>(
        &'g self,
        history: &'g History,
        undos: &'g [Undo<S::File>],
        identity: &'g Identity,
        deletes: &'g LaterDeletes<'g>,
    ) -> Gathering<'g, S> {
        let Self { source, filter, choices, .. } = self;
        Gathering {
            source: *source,
            history,
            undos,
            identity,
            locator: None,
            filter,
            deletes,
            choices,
            is_settled: false,
        }
    }

    /// A `likely` key serves an identity that is none: to find rows sooner, and to tell a delete from an update.
    pub(super) fn attempt(
        &self,
        history: &History,
        undos: &[Undo<S::File>],
        identity: &Identity,
        likely: Option<&Attempt<'a, S::File>>,
    ) -> Result<Attempt<'a, S::File>> {
        let (source, columns) = (self.source, self.source.columns());
        let key = likely.map_or(identity, |likely| &likely.identity).columns(columns);
        let mut deletes = match likely {
            Some(likely) => likely.deletes.clone(),
            None => Rc::new(self.later_deletes(history, undos, &key)?),
        };
        let locator = Some(key.as_slice()).filter(|_| *identity == Identity::Values);
        let merge = |deletes: &LaterDeletes<'_>| {
            Gathering { locator, ..self.gathering(history, undos, identity, deletes) }.merge()
        };
        let (mut outcome, mut leaving, mut doubts) = merge(&deletes)?;
        if let (Identity::Key(key), Some(own)) = (identity, Rc::get_mut(&mut deletes))
            && let Some(former_selves) = self.former_selves(&outcome, key)?
        {
            own.suspect(doubts.vanished_in.last().copied().flatten().unwrap_or(history.steps.len() - 1), former_selves);
            (outcome, leaving, doubts) = merge(own)?;
        }

        // Rows that others load meanwhile have new ids.
        let is_by_new_ids = *identity == Identity::RowId && likely.is_none() && outcome.effect.returning > 0;
        let watched = if is_by_new_ids { columns.values() } else { key };
        let measured: Vec<&[_]> = undos.iter().flat_map(|undo| [undo.removed.as_slice(), &undo.added]).collect();
        let mut merged = Merged::of(Change::new(source, watched, leaving, &measured), outcome);
        let name_of =
            |SnapshotId(id)| history.position_of(id).map(|at| history.steps[at].name.clone()).unwrap_or_default();
        merged.settle_conflicts(self.choices.on_conflict, name_of);
        merged.warnings.extend(unseen_warnings(history, &deletes, &merged));
        Ok(Attempt { merged, doubts, identity: identity.clone(), deletes })
    }

    fn later_deletes(&self, history: &History, undos: &[Undo<S::File>], key: &[Column]) -> Result<LaterDeletes<'a>> {
        let source = self.source;
        if undos.iter().any(|undo| undo.blank.is_some()) {
            return Ok(LaterDeletes::default());
        }
        let (mut lost, mut gains_rows) = (Vec::new(), false);
        for undo in undos.iter().filter(|_| self.choices.cells.is_none()) {
            let [removed, added] = net(source, [undo.removed.clone(), undo.added.clone()], key)?;
            gains_rows |= count(&added) > 0;
            // Where the key repeats, it does not tell which of its rows went.
            if count(&removed) > 0 {
                lost.extend(undo.removed.iter().cloned());
            }
        }
        let each = |take: TakeRows<'_>| {
            let all = Vec::from_iter(0..source.columns().schema.fields().len());
            read(source, &lost, &all, |_, rows, _| take(rows).map(ControlFlow::Continue)).map(drop)
        };
        let mut deletes =
            LaterDeletes::find(source, history, key, Returning { rows: count(&lost), each: &each, values: &mut None })?;
        if gains_rows {
            deletes.find_reloads(source, history, key)?;
        }
        Ok(deletes)
    }

    /// A commit that changed keys looks like a delete and an insert. If such an inserted row has been deleted or
    /// changed since, the row that equals it outside the key must not simply return.
    fn former_selves(&self, outcome: &Outcome, key: &[Column]) -> Result<Option<Deletion<'a>>> {
        let mut others = self.source.columns().values();
        others.retain(|column| key.iter().all(|own| own.root() != column.root()));
        if outcome.effect.returning == 0 || outcome.departed_rows == 0 || others.is_empty() {
            return Ok(None);
        }
        let (mut departed, mut hits) =
            (RowFilter::new(&others, outcome.departed_rows, self.source.context().memory_bytes)?, 0);
        outcome.each_departed(|rows| departed.add(&rows))?;
        outcome.each(&[Image::Returning], &mut |rows, _| {
            departed.may_have(&rows).map(|marks| hits += marks.count_set_bits())
        })?;
        Ok((hits > 0).then(|| Deletion { meets: Box::new(move |rows| departed.may_have(rows)), is_certain: false }))
    }
}

fn unseen_warnings<F>(history: &History, deletes: &LaterDeletes<'_>, merged: &Merged<F>) -> Vec<Warning> {
    let (effect, none) = (&merged.effect, Vec::new());
    let (unrecorded, updating) =
        if effect.returning + effect.conflicts > 0 { (&deletes.unrecorded, &deletes.updating) } else { (&none, &none) };
    let chose_rows = |kind: &StepKind| matches!(kind, StepKind::Change | StepKind::EmptyDelete | StepKind::Gap { .. });
    let misled = history.later().filter(|(_, step)| effect.changed > 0 && !step.is_undone && chose_rows(&step.kind));
    let misled = misled.map(|(at, _)| at).collect();
    let kinds = [
        (
            &misled,
            "chose rows while these cells were wrong",
            "If it deleted or updated by a column that changes back, run it again afterwards.",
        ),
        (
            unrecorded,
            "deleted rows by a condition that is not recorded",
            "A row that meets a simple condition which would explain such a delete is a conflict. If it went by any other, as by a list of ids, run it again afterwards.",
        ),
        (
            updating,
            "updated rows without seeing those that come back",
            "The rows come back as they were. If an update was meant for them too, run it again afterwards.",
        ),
    ];
    let warning = |(steps, what, advice): (&Vec<usize>, &str, &str)| {
        let named = names(steps.iter().map(|at| history.steps[*at].name.as_str()));
        Warning::new(
            format!("{} {what}.", counted(steps.len() as u64, "later commit")),
            format!("{advice} That is {named}."),
        )
    };
    kinds.into_iter().filter(|(steps, ..)| !steps.is_empty()).map(warning).collect()
}
