//! The flagged changes of a line of commits.

use lakeward_model::{Commit, FlaggedChange, Format, Origin, Request, SnapshotId, text};

use crate::{
    Annotations,
    flagged::{self, Change, OpenFlag},
    linear::Past,
    noticing::Noticed,
};

impl Past {
    /// Oldest first. `commits` has one for each step.
    pub(crate) fn changes(&self, commits: &[Commit]) -> Vec<Change> {
        let changes = self.steps.iter().zip(commits).map(|(step, commit)| Change {
            commit: commit.clone(),
            run: step.says.run.clone(),
            is_rewrite: step.is_rewrite,
            is_remedy: step.is_remedy || step.restores.is_some(),
            is_final: false,
        });
        changes.collect()
    }

    /// Commits come first, oldest first. `commits` has one for each step.
    pub(crate) fn flagged(&self, format: Format, commits: &[Commit], annotations: &Annotations) -> Vec<FlaggedChange> {
        let current = self.steps.last().map(|step| step.id);
        let mut all = Vec::new();
        if commits.iter().any(|commit| !commit.flags.is_empty()) {
            all = flagged::of_commits(&self.changes(commits), format, current);
        }
        for (id, row) in self.definition_rows(annotations) {
            let Some(position) = self.position(id).filter(|_| !row.flags().is_empty()) else { continue };
            let before = self.parent_of(position).filter(|parent| parent.has_state).map(|parent| parent.id);
            let same_commit = all.iter().find(|change| change.commit == Some(SnapshotId(id)));
            let origin = Origin::Definition { subject: format!("The commit on {}", text::time(row.at_ms)) };
            // A revert leaves the definition as it is, and going back would lose any later commit.
            let rollback = before.filter(|_| current == Some(id) && format == Format::Delta).map(Request::rollback);
            let replaced_rows = self.steps[position].change.is_some_and(|change| change.removed_files > 0);
            let undo = match rollback {
                Some(_) if replaced_rows => rollback,
                _ => flagged::undo_of_definition(row.flags(), format, rollback),
            };
            all.push(FlaggedChange {
                cause: same_commit.map_or_else(|| id.to_string(), |change| change.cause.clone()),
                commit: Some(SnapshotId(id)),
                before: before.map(SnapshotId),
                writer: commits.get(position).map(|commit| commit.writer.clone()),
                run: self.steps[position].says.run.clone(),
                undo,
                ..FlaggedChange::new(row.key.clone(), row.at_ms, origin, row.flags().to_vec())
            });
        }
        all
    }

    /// Every flag that waits for somebody to accept its change or take it back. Commits come first, newest first.
    pub fn open_flags(&self, noticed: &Noticed, annotations: &Annotations) -> Vec<OpenFlag> {
        // The format decides only which undo is offered.
        flagged::open_flags(&self.flagged(Format::Delta, &self.commits(noticed), annotations))
    }
}
