//! Judges each change of a table against what is usual for that table.
//!
//! A format describes its changes as a [`Subject`]. Each is measured once, from its own metadata (`measure`) and, where
//! that cannot settle a suspicion, by a bounded read (`reads`). The measurements and their flags make up the table's
//! [`Profile`], which is stored, so that it outlives the commits. The `rules` compare one entry of it with the precedents
//! before it: the changes that raised no flag, or were acknowledged, and were not taken back.

mod columns;
mod comparison;
mod doubles;
mod expectations;
mod extremes;
mod lateness;
mod measure;
mod profile;
mod reads;
mod routine;
mod rules;
mod series;
mod shrinkage;
mod subject;
#[cfg(test)]
mod tests;
mod usual;

use std::{collections::HashMap, sync::Arc};

pub use columns::{Scale, Statistics, TableColumn};
pub use expectations::{Expectations, StatedExpectations};
use lakeward_model::{Error, Flag, text};
pub use lateness::Late;
use profile::Entry;
pub use profile::{Profile, ProfileStore};
pub use subject::{Change, ChangedFiles, FileFacts, FileRole, Subject, TakeRows};

use crate::Annotations;

/// What is known of one table state's changes.
#[derive(Default)]
pub struct Noticed {
    /// By the last snapshot of each change, gravest first.
    flags: HashMap<i64, Vec<Flag>>,
    profile: Profile,
    columns: Vec<TableColumn>,
    annotations: Annotations,
    /// The table has just been emptied, as it is before each reload. Without one by then, that is a loss.
    reload_due_ms: Option<i64>,
    /// Why some change has not been judged yet.
    unjudged: Option<Error>,
    /// Why the profile could not be stored.
    unstored: Option<Error>,
}

/// Without a store for the profile in `annotations`, changes are judged by their counts and writers alone.
pub fn notice(subject: &dyn Subject, changes: &[Change], annotations: &Annotations) -> Noticed {
    let mut noticed = Noticed { annotations: annotations.clone(), ..Noticed::default() };
    let Some(store) = &annotations.profile else {
        noticed.flags = rules::by_counts(changes, annotations, &HashMap::new());
        noticed.settle(changes);
        return noticed;
    };
    noticed.columns = subject.columns();
    let stored = store.load().unwrap_or_else(|error| {
        noticed.unjudged = Some(error);
        Arc::default()
    });
    let may_store = noticed.unjudged.is_none();
    let mut profile = stored.followed_by(changes);
    let unmeasured = measure::new_entries(subject, &noticed.columns, &mut profile);
    noticed.unjudged = noticed.unjudged.take().or(unmeasured);

    let awaited = routine::mark_removals(&mut profile, &noticed.columns, subject.context().clock.now_ms());
    noticed.reload_due_ms = awaited.as_ref().map(|awaited| awaited.due_ms);
    let real_loss = |entry: &Entry| {
        let is_routine =
            entry.is_routine_removal || awaited.as_ref().is_some_and(|awaited| awaited.removal == entry.id);
        // One that was acknowledged stays a loss, so that it is a precedent for the next.
        let lost = if is_routine && !entry.is_acknowledged { 0 } else { entry.findings.deleted_rows? };
        Some((entry.id, lost))
    };
    let real_losses = profile.entries.iter().filter_map(real_loss).collect();
    noticed.flags = rules::by_counts(changes, annotations, &real_losses);
    let has_news = rules::judge(&mut profile, &noticed.columns, &annotations.expectations, &noticed.flags);
    if has_news {
        profile.trim();
        noticed.unstored = if may_store { store.save(&profile).err() } else { None };
    }
    for entry in profile.entries.iter().filter(|entry| entry.is_retained && !entry.flags.is_empty()) {
        noticed.flags.entry(entry.id).or_default().extend(entry.flags.iter().cloned());
    }
    noticed.profile = profile;
    noticed.settle(changes);
    noticed
}

impl Noticed {
    pub fn flags_of(&self, id: i64) -> &[Flag] {
        self.flags.get(&id).map_or(&[], Vec::as_slice)
    }

    /// Why a change that may be suspicious has no flag yet.
    pub fn unjudged(&self) -> Option<Error> {
        self.unjudged.clone().map(|cause| cause.then("So it is not known whether a commit is suspicious."))
    }

    /// Why it is too early to say whether the last change is a loss.
    pub fn awaited_reload(&self) -> Option<Error> {
        let due = text::time(self.reload_due_ms?);
        Some(Error::refused(format!(
            "The last commit removed rows, as before each reload. Wait for that reload, which is due by {due}."
        )))
    }

    /// For a clean-up, which takes away the commits that the flags could be found from again.
    pub fn ensure_lasting(&self) -> Result<(), Error> {
        let unstored = self.unstored.clone().map(|cause| cause.then("So what is usual for the table would be lost."));
        self.unjudged().or(self.awaited_reload()).or(unstored).map_or(Ok(()), Err)
    }

    /// The next moment after `now_ms` at which a flag is raised unless something is committed.
    pub fn due_ms(&self, now_ms: i64) -> Option<i64> {
        let load_due_ms = self.next_load().map(|load| load.due_ms);
        [load_due_ms, self.reload_due_ms].into_iter().flatten().filter(|due_ms| *due_ms > now_ms).min()
    }

    /// Leaves out the muted flags, and tells the others how they were dealt with.
    fn settle(&mut self, changes: &[Change]) {
        for change in changes {
            let Some(flags) = self.flags.get_mut(&change.id) else { continue };
            flags.retain(|flag| !self.annotations.expectations.mutes(flag.kind, flag.column.as_deref()));
            flags.sort_by_key(|flag| flag.kind);
            for flag in flags {
                flag.acknowledged.clone_from(&change.acknowledged);
                flag.undone = change.undone;
            }
        }
    }
}
