//! Chooses an identity that can be trusted for the merge row by row, or else asks for one.

use lakeward_model::{Asked, Error, Result};
use lakeward_rows::Column;

use super::{
    Change, Merged, Source, StepKind,
    attempt::{Attempt, Job},
    gather::Undo,
    group::Doubts,
    history::History,
    keys::{Candidates, Identity, ROW_ID, WHOLE_ROWS, spelt},
    parts::{changed, count, net, select},
    reloads::keys_of_newer_versions,
};

const MOST_KEYS_TRIED: usize = 3;

impl<'a, S: Source> Job<'a, S> {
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
        // Added rows that nobody has touched need no key.
        if removed.is_empty()
            && history.later().all(|(_, step)| matches!(step.kind, StepKind::Append | StepKind::Rewrite))
        {
            return Ok(self.attempt(history, undos, &Identity::Values, None)?.merged);
        }
        let sets: Vec<&[_]> = undos.iter().flat_map(|undo| [undo.removed.as_slice(), &undo.added]).collect();
        let candidates = Candidates::find(source, &sets, history.steps[0].span.before)?;
        let likely = self.by_likely_key(history, undos, &candidates)?;

        let has_ids = self.have_row_ids(undos)?;
        let keeps_ids = has_ids
            && count(&net(source, [removed.clone(), added.clone()], &Identity::RowId.columns(columns))?[0])
                < count(&removed);
        let order = match (keeps_ids, has_ids) {
            (true, _) => vec![Identity::RowId, Identity::Values],
            (false, true) => vec![Identity::Values, Identity::RowId],
            (false, false) => vec![Identity::Values],
        };
        for identity in order {
            let attempt = self.attempt(history, undos, &identity, likely.as_ref())?;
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
            if is_sound && effect.returning > 0 {
                let mut keys = candidates.plausible();
                keys.retain(|key| likely.as_ref().is_none_or(|likely| likely.identity.columns(columns) != *key));
                let matching = keys_of_newer_versions(source, history, [removed.clone(), added.clone()], &keys)?;
                if !matching.is_empty() {
                    let mut proposed = Vec::from_iter(matching.into_iter().map(spelt));
                    proposed.extend(likely.map(|likely| likely.identity.names().join(",")));
                    let cause = "Rows that were loaded since may be newer versions of those that would come back.";
                    return Ok(self.ask_for_key(cause, proposed));
                }
            }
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
    ) -> Result<Option<Attempt<'a, S::File>>> {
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
}
