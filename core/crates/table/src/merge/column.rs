//! Gives a dropped column's values back to the rows that have been rewritten without it.

use lakeward_model::{Error, OnConflict, Result, Warning, text::counted};
use lakeward_rows::Filter;

use super::{
    Merged, Source, Span,
    attempt::Job,
    gather::Undo,
    history::History,
    keys::{Candidates, Identity, ROW_ID},
    parts::changed,
    three_way::Choices,
};

/// `source` has the column again, at this position. The values are those of the state `from`.
///
/// It is the revert of an update that emptied the column in every row which has left its file since.
pub fn restore_column<S: Source>(source: &S, column: usize, from: i64, key: Option<&str>) -> Result<Merged<S::File>> {
    let columns = source.columns();
    let job = Job {
        source,
        given: Identity::given(columns, key)?.filter(|given| *given != Identity::Values),
        filter: Filter::EVERYTHING,
        choices: Choices { cells: None, on_conflict: Some(OnConflict::KeepLater) },
    };
    let history = History::after(source, Some(from), &[])?;
    let [moved, _] = changed(source, Span { before: Some(from), after: source.head() })?;
    let undos = [Undo { step: None, state: from, removed: moved.clone(), added: moved, blank: Some(column) }];
    let mut others = columns.values();
    others.remove(column);

    let mut merged = match &job.given {
        Some(given) => job.attempt(&history, &undos, given, None)?.merged,
        None => 'found: {
            let has_ids = job.have_row_ids(&undos)?;
            for identity in has_ids.then_some(Identity::RowId).into_iter().chain([Identity::Key(others)]) {
                let mut attempt = job.attempt(&history, &undos, &identity, None)?;
                if key.is_some() || job.were_deleted(&history, &attempt.doubts, &identity.columns(columns))? {
                    attempt.merged.effect.matched_by.retain(|_| identity == Identity::RowId);
                    break 'found attempt.merged;
                }
            }
            let mut candidates = Candidates::find(source, &[&undos[0].removed], Some(source.head()))?;
            candidates.likely.retain(|key| !columns.roots(key).contains(&column));
            let likely = job.by_likely_key(&history, &undos, &candidates)?;
            let mut proposed = candidates.proposals(likely.as_ref().map(|likely| &likely.identity));
            proposed.extend(has_ids.then(|| ROW_ID.to_owned()));
            let cause =
                "Rows have changed since the column was dropped, and values alone do not tell which row is which.";
            return Ok(job.ask_for_key(cause, proposed));
        }
    };
    merged.warnings.clear();
    if merged.effect.conflicts > 0 {
        merged.warnings.push(Warning::new(
            format!("The column stays empty in {} that had a value.", counted(merged.effect.conflicts, "row")),
            "They were deleted and inserted again, or share their key with other rows. They are listed as conflicts.",
        ));
    }
    Ok(merged)
}

/// The dropped column with this name. They come with the names that they last had, the latest drop first.
pub fn dropped_named<'a, T>(
    name: &str,
    dropped: impl Iterator<Item = (&'a str, T)>,
    mut present: impl Iterator<Item = &'a str>,
) -> Result<T> {
    let (name, mut dropped) = (name.trim(), Vec::from_iter(dropped));
    let is_named = |own: &str| own.to_lowercase() == name.to_lowercase();
    let found = dropped.iter().position(|(own, _)| *own == name).or(dropped.iter().position(|(own, _)| is_named(own)));
    match (found, present.any(is_named)) {
        (Some(at), false) => Ok(dropped.swap_remove(at).1),
        (Some(_), true) => {
            Err(Error::refused(format!("Another column has the name {name} now. Rename or drop that one first.")))
        }
        (None, true) => {
            Err(Error::refused(format!("The table has the column {name}, so there is nothing to bring back.")))
        }
        (None, false) => {
            let known = match Vec::from_iter(dropped.iter().map(|(own, _)| *own)).join(", ") {
                names if names.is_empty() => "Its retained history has none".to_owned(),
                names => format!("These can come back: {names}"),
            };
            Err(Error::not_found(format!("The table has no dropped top-level column {name}. {known}.")))
        }
    }
}

/// `state` is the format's word for one.
pub fn no_earlier_values(state: &str) -> Warning {
    Warning::new(
        format!("The {state} that the column was dropped from is no longer whole."),
        "Rows whose files have been rewritten since may have lost their values for good, and stay empty.",
    )
}

impl<F> Merged<F> {
    /// `from` names the state whose values are used.
    pub fn column_summary(&self, column: &str, from: &str) -> String {
        let rewritten = match self.effect.changed + self.effect.returning {
            0 => String::new(),
            rows => format!(" {} in files that lack it would get their values from {from}.", counted(rows, "row")),
        };
        format!(
            "The column {column} would be back, as optional, with the values that the table's files still have.{rewritten}"
        )
    }
}
