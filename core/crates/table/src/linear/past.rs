//! A table's commits, and how they are described.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use lakeward_model::{
    Attribution, Commit, CommitChange, Error, HistoryRow, SnapshotId, Standing, Totals, Undoing, UndoingKind, Writer,
};

use crate::{
    linear::{Definition, File},
    noticing::Noticed,
};

#[derive(Default)]
pub struct Past {
    /// Oldest first.
    pub steps: Vec<Step>,
    /// What happened without a commit.
    pub events: Vec<HistoryRow>,
    /// Oldest first.
    pub clean_ups: Vec<CleanUp>,
    /// What the history cannot show.
    pub gaps: Vec<String>,
    /// It left something out, so this is neither to be cached nor recorded.
    pub transient_failure: Option<Error>,
}

/// A deletion of files from storage that the table records without a commit.
pub struct CleanUp {
    pub instant: String,
    pub action: String,
    pub at_ms: i64,
    /// Its metadata file, and the files that it deleted, all relative to the table's folder.
    pub file: String,
    pub deleted: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Step {
    pub id: i64,
    /// Absent only for a table's first commit.
    pub parent: Option<i64>,
    pub at_ms: i64,
    /// By its writer's clock, which copying the table's files does not change.
    pub stated_ms: Option<i64>,
    /// The rows that it updated, by its writer's account.
    pub stated_updates: Option<u64>,
    /// Its metadata file, relative to the table's folder.
    pub file: String,
    pub operation: String,
    pub says: Attribution,
    /// It carries a checkpoint of a streaming job.
    pub is_streaming: bool,
    /// All that the writer says of it.
    pub summary: Arc<BTreeMap<String, String>>,
    pub change: Option<CommitChange>,
    /// Of the table afterwards.
    pub totals: Option<Totals>,
    /// Afterwards. Steps that did not change it share one.
    pub definition: Option<Arc<Definition>>,
    /// The files that it added and removed, if they are known.
    pub files: Option<[Vec<File>; 2]>,
    /// The table's state afterwards can still be had.
    pub has_state: bool,
    /// Its file could not be read, and asking for the past again would try again.
    pub is_unread: bool,
    /// It only moved rows between files.
    pub is_rewrite: bool,
    /// The step whose state it brought back.
    pub restores: Option<i64>,
    /// The steps that it takes back in full, the newest first.
    pub reverts: Vec<i64>,
    /// It was made to mend the rows, so it is not judged.
    pub is_remedy: bool,
}

impl Step {
    /// What a log file does to the rows is known only once it is merged.
    pub(crate) fn changes_log_files(&self) -> bool {
        self.files.iter().flatten().flatten().any(|file| !file.is_data())
    }

    pub(crate) fn writer(&self) -> Writer {
        let Attribution { engine, version, application, user, .. } = self.says.clone();
        Writer { engine, version, name: application.or(user), streaming: self.is_streaming }
    }
}

impl Past {
    /// Keeps the first transient failure.
    pub fn note_failure(&mut self, error: &Error) {
        if self.transient_failure.is_none() && error.is_transient() {
            self.transient_failure = Some(error.clone());
        }
    }

    pub(crate) fn position(&self, id: i64) -> Option<usize> {
        self.steps.iter().rposition(|step| step.id == id)
    }

    pub fn step(&self, id: i64) -> Option<&Step> {
        self.position(id).map(|at| &self.steps[at])
    }

    /// One for each step.
    pub fn commits(&self, noticed: &Noticed) -> Vec<Commit> {
        let undone = self.undone();
        let describe = |(at, step): (usize, &Step)| Commit {
            id: SnapshotId(step.id),
            parent: step.parent.map(SnapshotId),
            parent_retained: self.parent_of(at).is_some_and(|parent| parent.has_state),
            at_ms: step.at_ms,
            operation: step.operation.clone(),
            writer: step.writer(),
            standing: Standing::Main,
            refs: Vec::new(),
            change: step.change,
            rows_estimated: step.changes_log_files(),
            flags: noticed.flags_of(step.id).to_vec(),
            reverts: step.reverts.first().copied().map(SnapshotId),
            reverted_by: undone[at]
                .filter(|undoing| undoing.kind == UndoingKind::Reverted)
                .and_then(|undoing| undoing.by),
            undone: undone[at],
            transaction: None,
        };
        self.steps.iter().enumerate().map(describe).collect()
    }

    pub(crate) fn parent_of(&self, position: usize) -> Option<&Step> {
        Some(&self.steps[position.checked_sub(1)?]).filter(|before| Some(before.id) == self.steps[position].parent)
    }

    /// For each step, how it has been taken back. A revert or a restore that was itself taken back takes nothing back.
    pub fn undone(&self) -> Vec<Option<Undoing>> {
        let mut undone = vec![None; self.steps.len()];
        let mut reverted = HashMap::new();
        // The version that a restore went back to, and that restore.
        let mut restored: Option<(i64, Undoing)> = None;
        for (at, step) in self.steps.iter().enumerate().rev() {
            let by_restore = restored.filter(|(target, _)| step.id > *target).map(|(_, undoing)| undoing);
            undone[at] = by_restore.or(reverted.get(&step.id).copied());
            if undone[at].is_some() {
                continue;
            }
            let by = Some(SnapshotId(step.id));
            for target in &step.reverts {
                reverted.insert(*target, Undoing { kind: UndoingKind::Reverted, by });
            }
            if let Some(target) = step.restores {
                restored = Some((target, Undoing { kind: UndoingKind::Restored, by }));
            }
        }
        undone
    }

    /// Each step at which the definition is first known or changes, with the one before it.
    pub(crate) fn redefinitions(&self) -> Vec<(&Step, Option<&Definition>, &Definition)> {
        let mut last: Option<&Arc<Definition>> = None;
        let known = self.steps.iter().filter_map(|step| Some((step, step.definition.as_ref()?)));
        known
            .filter_map(|(step, now)| {
                let before = last.replace(now);
                before.is_none_or(|before| !Arc::ptr_eq(before, now)).then(|| (step, before.map(Arc::as_ref), &**now))
            })
            .collect()
    }
}
