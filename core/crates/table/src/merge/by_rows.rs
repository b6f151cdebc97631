//! Merges row by row, under an identity that can be trusted, or else asks for one.

use std::ops::ControlFlow;

use lakeward_model::{Asked, Error, Result, SnapshotId, Warning, text::counted};
use lakeward_rows::{Column, Filter};

use super::{
    Change, Merged, Source, StepKind,
    describe::names,
    gather::{Gathering, Undo},
    group::Doubts,
    history::History,
    keys::{Candidates, Identity, ROW_ID, WHOLE_ROWS},
    later_deletes::{LaterDeletes, Returning},
    parts::{changed, count, net, read, select},
    three_way::Choices,
};
use crate::rewrite::TakeRows;

const MOST_KEYS_TRIED: usize = 3;

pub(super) struct Job<'a, S> {
    pub(super) source: &'a S,
    pub(super) given: Option<Identity>,
    pub(super) filter: Filter,
    pub(super) choices: Choices,
}

/// One merge, and what speaks against its identity.
pub(super) struct Attempt<F> {
    pub(super) merged: Merged<F>,
    pub(super) doubts: Doubts,
    pub(super) identity: Identity,
}

impl<F> Attempt<F> {
    fn agrees_with(&self, other: &Self) -> bool {
        let [own, theirs] = [self, other].map(|attempt| {
            (attempt.merged.change.outcome.as_ref().map(|outcome| outcome.digest), attempt.merged.effect.conflicts)
        });
        own == theirs
    }
}

impl<S: Source> Job<'_, S> {
    pub(super) fn is_whole(&self) -> bool {
        self.filter == Filter::EVERYTHING && self.choices.cells.is_none()
    }

    /// Without a key, whole values or row ids decide, as long as the columns that look like a key lead to the same rows.
    pub(super) fn decide(&self, history: &History, undos: &[Undo<S::File>]) -> Result<Merged<S::File>> {
        let (source, columns) = (self.source, self.source.columns());
        if let Some(given) = &self.given {
            if *given == Identity::RowId && !self.have_row_ids(undos)? {
                return Err(Error::refused(
                    "Some of these rows are from before the table had row ids. Name other columns as the key.",
                ));
            }
            return Ok(self.attempt(history, undos, given, None)?.merged);
        }
        let [removed, added] = [|undo: &Undo<_>| undo.removed.clone(), |undo: &Undo<_>| undo.added.clone()]
            .map(|side| Vec::from_iter(undos.iter().flat_map(side)));
        let sets: Vec<&[_]> = undos.iter().flat_map(|undo| [undo.removed.as_slice(), &undo.added]).collect();
        let candidates = Candidates::find(source, &sets, history.steps[0].span.before)?;
        let mut by_values = None;
        if removed.is_empty() {
            let attempt =
                self.attempt(history, undos, &Identity::Values, candidates.likely.first().map(Vec::as_slice))?;
            if self.were_deleted(history, &attempt.doubts, &columns.values())? {
                return Ok(attempt.merged);
            }
            by_values = Some(attempt);
        }
        let likely = self.by_likely_key(history, undos, &candidates)?;
        let key = likely.as_ref().map(|likely| likely.identity.columns(columns));

        let has_ids = self.have_row_ids(undos)?;
        let keeps_ids = has_ids
            && count(&net(source, [removed.clone(), added], &Identity::RowId.columns(columns))?[0]) < count(&removed);
        let order = match (keeps_ids, has_ids) {
            (true, _) => vec![Identity::RowId, Identity::Values],
            (false, true) => vec![Identity::Values, Identity::RowId],
            (false, false) => vec![Identity::Values],
        };
        for identity in order {
            let attempt = match by_values.take_if(|_| identity == Identity::Values) {
                Some(attempt) => attempt,
                None => self.attempt(history, undos, &identity, key.as_deref())?,
            };
            let (effect, doubts) = (&attempt.merged.effect, &attempt.doubts);
            let is_sound = match (&identity, &likely) {
                (Identity::RowId, Some(likely)) => attempt.agrees_with(likely),
                // A row that is loaded again gets a new id, and so does one that a writer rewrites without its own.
                (Identity::RowId, None) => {
                    let ids = identity.columns(columns);
                    let may_be_back = effect.returning > 0
                        && !self.inserted_nothing(history, history.later().map(|(at, _)| at), &ids)?;
                    !may_be_back && self.were_deleted(history, doubts, &ids)?
                }
                (_, Some(likely)) => {
                    attempt.agrees_with(likely) && self.were_deleted(history, doubts, &columns.values())?
                }
                (_, None) if doubts.has_updates => {
                    self.is_whole() && doubts.vanished_in.is_empty() && effect.conflicts + effect.stay_deleted == 0
                }
                (_, None) => self.were_deleted(history, doubts, &columns.values())?,
            };
            if is_sound {
                // The key's merge has the same rows, and tells updates by their cells.
                return Ok(likely.filter(|_| identity == Identity::Values).unwrap_or(attempt).merged);
            }
        }

        let mut proposed = candidates.proposals(likely.as_ref().map(|likely| &likely.identity));
        proposed.extend(has_ids.then(|| ROW_ID.to_owned()));
        proposed.extend(likely.is_none().then(|| WHOLE_ROWS.to_owned()));
        let cause = match self.is_whole() {
            true => {
                "Later commits have changed, deleted or loaded some of the same rows, and values alone do not tell which row is which."
            }
            false => "To take back a part of an update, each old row has to be paired with its new one.",
        };
        Ok(self.ask_for_key(cause, proposed))
    }

    pub(super) fn ask_for_key(&self, cause: &str, proposed: Vec<String>) -> Merged<S::File> {
        let unique: Vec<&str> =
            proposed.iter().map(String::as_str).filter(|key| ![ROW_ID, WHOLE_ROWS].contains(key)).collect();
        let found = match unique.as_slice() {
            [] => "No column was found to be unique.".to_owned(),
            keys => format!("Unique in the rows that were read: {}.", keys.join("; ")),
        };
        let whole = match proposed.iter().any(|key| key == WHOLE_ROWS) {
            true => {
                " With * as the key, a row that was changed since counts as deleted, and its new form as another row."
            }
            false => "",
        };
        let message = format!("{cause} A key is needed: the columns that identify a row. {found}{whole}");
        Merged::asking(Change::new(self.source, Vec::new(), Vec::new(), &[]), message, Asked::Key { proposed })
    }

    /// The merge by the first candidate that most of the rows concerned have to themselves.
    pub(super) fn by_likely_key(
        &self,
        history: &History,
        undos: &[Undo<S::File>],
        candidates: &Candidates,
    ) -> Result<Option<Attempt<S::File>>> {
        for key in candidates.likely.iter().take(MOST_KEYS_TRIED) {
            let attempt = self.attempt(history, undos, &Identity::Key(key.clone()), None)?;
            if attempt.doubts.with_repeats * 2 <= attempt.doubts.identities {
                return Ok(Some(attempt));
            }
        }
        Ok(None)
    }

    pub(super) fn have_row_ids(&self, undos: &[Undo<S::File>]) -> Result<bool> {
        let columns = self.source.columns();
        if columns.row_id().is_none() {
            return Ok(false);
        }
        let parts: Vec<_> = undos.iter().flat_map(|undo| undo.removed.iter().chain(&undo.added)).cloned().collect();
        let lacks_id = |rows: &arrow_array::RecordBatch| {
            Ok(arrow_buffer::BooleanBuffer::collect_bool(rows.num_rows(), |row| rows.column(0).is_null(row)))
        };
        Ok(select(self.source, &parts, &[columns.own()], lacks_id)?.is_empty())
    }

    /// Whether every added row that is gone was taken by a commit which put no other in its place.
    pub(super) fn were_deleted(&self, history: &History, doubts: &Doubts, identity: &[Column]) -> Result<bool> {
        let steps = doubts.vanished_in.iter().flatten().copied();
        Ok(!doubts.vanished_in.contains(&None) && self.inserted_nothing(history, steps, identity)?)
    }

    fn inserted_nothing(
        &self,
        history: &History,
        steps: impl Iterator<Item = usize>,
        identity: &[Column],
    ) -> Result<bool> {
        for step in steps.map(|at| &history.steps[at]).filter(|step| step.kind != StepKind::Rewrite) {
            if count(&net(self.source, changed(self.source, step.span)?, identity)?[1]) > 0 {
                return Ok(false);
            }
        }
        Ok(true)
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

    /// `likely_key` serves an identity that is no key: to find rows sooner, and to tell a delete from an update.
    pub(super) fn attempt(
        &self,
        history: &History,
        undos: &[Undo<S::File>],
        identity: &Identity,
        likely_key: Option<&[Column]>,
    ) -> Result<Attempt<S::File>> {
        let (source, columns) = (self.source, self.source.columns());
        let own = identity.columns(columns);
        let key = likely_key.unwrap_or(&own);
        let mut lost = Vec::new();
        for undo in undos.iter().filter(|undo| undo.blank.is_none() && self.choices.cells.is_none()) {
            let [removed, _] = net(source, [undo.removed.clone(), undo.added.clone()], key)?;
            // Where the key repeats, it does not tell which of its rows went.
            if count(&removed) > 0 {
                lost.extend(undo.removed.iter().cloned());
            }
        }
        let each = |take: TakeRows<'_>| {
            let all = Vec::from_iter(0..columns.schema.fields().len());
            lost.iter().try_for_each(|part| {
                read(source, part, &all, |rows, _| take(rows).map(ControlFlow::Continue)).map(drop)
            })
        };
        let returning = Returning { rows: count(&lost), each: &each, values: &mut None };
        let is_column = undos.iter().any(|undo| undo.blank.is_some());
        let deletes =
            if is_column { LaterDeletes::default() } else { LaterDeletes::find(source, history, key, returning)? };
        let locator = likely_key.filter(|_| *identity == Identity::Values);
        let (outcome, leaving, doubts) =
            Gathering { locator, ..self.gathering(history, undos, identity, &deletes) }.merge()?;

        // Rows that others load meanwhile have new ids.
        let watched = if *identity == Identity::RowId && likely_key.is_none() && outcome.effect.returning > 0 {
            columns.values()
        } else {
            key.to_vec()
        };
        let measured: Vec<&[_]> = undos.iter().flat_map(|undo| [undo.removed.as_slice(), &undo.added]).collect();
        let mut merged = Merged::of(Change::new(source, watched, leaving, &measured), outcome);
        let name_of =
            |SnapshotId(id)| history.position_of(id).map(|at| history.steps[at].name.clone()).unwrap_or_default();
        merged.settle_conflicts(self.choices.on_conflict, name_of);
        if merged.effect.returning + merged.effect.conflicts > 0 {
            merged.warnings.extend(unseen_warnings(history, &deletes));
        }
        Ok(Attempt { merged, doubts, identity: identity.clone() })
    }
}

fn unseen_warnings(history: &History, deletes: &LaterDeletes<'_>) -> Vec<Warning> {
    let kinds = [
        (
            &deletes.unrecorded,
            "deleted rows by a condition that is not recorded",
            "A row that meets a simple condition which would explain such a delete is a conflict. If it went by any other, as by a list of ids, run it again afterwards.",
        ),
        (
            &deletes.updating,
            "updated rows without seeing those that come back",
            "The rows come back as they were. If an update was meant for them too, run it again afterwards.",
        ),
    ];
    let warning = |(steps, what, advice): (&Vec<usize>, &str, &str)| {
        let named = names(steps.iter().map(|at| history.steps[*at].name.as_str()));
        Warning::new(
            format!("{} {what}.", counted(steps.len() as u64, "later commit")),
            format!("That is {named}. {advice}"),
        )
    };
    kinds.into_iter().filter(|(steps, ..)| !steps.is_empty()).map(warning).collect()
}
