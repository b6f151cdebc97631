//! Gathers a table's flagged changes, says which have one cause, and how each could be taken back.

use std::collections::HashMap;

use lakeward_model::{
    ActionKind, Commit, DedupeRequest, Flag, FlagKind, FlaggedChange, Format, Origin, Request, RestoreRequest,
    RevertRequest, RollbackRequest, SnapshotId, Standing, UndoingKind, text::HOUR_MS,
};

/// Within this time, the commits of other writers do not end a run of flagged commits.
const INTERLEAVED_MS: i64 = HOUR_MS;

/// A flag on main whose change nobody has accepted or taken back.
#[derive(Clone, Debug)]
pub struct OpenFlag {
    /// Of its row in the history.
    pub key: String,
    pub flag: Flag,
    pub title: String,
    /// The last snapshot of the change. A change of an Iceberg schema makes none.
    pub commit: Option<i64>,
    /// The snapshot just before the whole change, if that is retained.
    pub before: Option<i64>,
}

/// A commit, or a whole transaction, with what its format knows besides.
pub struct Change {
    pub commit: Commit,
    pub run: Option<String>,
    /// It only moved rows between files.
    pub is_rewrite: bool,
    /// It took back other commits.
    pub is_remedy: bool,
    /// The table was not whole before it, so nothing can go back there.
    pub is_final: bool,
}

impl Change {
    fn adds_rows(&self) -> bool {
        self.commit.change.is_none_or(|change| change.added_rows > 0)
    }

    fn removes_rows(&self) -> bool {
        self.commit.change.is_none_or(|change| change.removed_rows > 0 || change.added_deletes > 0)
    }

    /// Whether it changed rows of main, and nobody has taken it back or accepted it.
    pub fn is_undecided(&self) -> bool {
        let commit = &self.commit;
        let is_accepted =
            commit.flags.iter().any(|flag| flag.acknowledged.is_some() && flag.kind.is_repaired_by_undo());
        let changes_rows = !self.is_rewrite && !self.is_remedy && (self.adds_rows() || self.removes_rows());
        commit.standing == Standing::Main && commit.undone.is_none() && changes_rows && !is_accepted
    }

    fn was_on_main(&self) -> bool {
        let is_rolled_back = self.commit.undone.is_some_and(|undoing| undoing.kind == UndoingKind::RolledBack);
        self.commit.standing == Standing::Main || is_rolled_back
    }

    fn is_flagged_like(&self, other: &Self) -> bool {
        let (own, others) = (&self.commit.flags, &other.commit.flags);
        own.iter().any(|flag| others.iter().any(|other| other.kind == flag.kind && other.column == flag.column))
    }
}

/// Those that are on main or were rolled back from it. Both lists are oldest first.
pub fn of_commits(changes: &[Change], format: Format, current: Option<i64>) -> Vec<FlaggedChange> {
    let by_id: HashMap<SnapshotId, &Change> = changes.iter().map(|change| (change.commit.id, change)).collect();
    let (mut flagged, mut causes) = (Vec::new(), HashMap::<SnapshotId, String>::new());
    for change in changes {
        let commit = &change.commit;
        if commit.flags.is_empty() || !change.was_on_main() {
            continue;
        }
        let key = commit.id.to_string();
        let inherited = predecessor(change, &by_id).and_then(|earlier| causes.get(&earlier));
        let cause = inherited.unwrap_or(&key).clone();
        causes.insert(commit.id, cause.clone());

        let before = commit.parent.filter(|_| commit.parent_retained);
        let origin = Origin::Commit { operation: commit.operation.clone() };
        flagged.push(FlaggedChange {
            cause,
            commit: Some(commit.id),
            before,
            writer: Some(commit.writer.clone()),
            run: change.run.clone(),
            undo: undo_of_rows(change, before, format, current),
            ..FlaggedChange::new(key, commit.at_ms, origin, commit.flags.clone())
        });
    }
    flagged
}

fn undo_of_rows(change: &Change, before: Option<SnapshotId>, format: Format, current: Option<i64>) -> Option<Request> {
    let commit = &change.commit;
    let open = || commit.flags.iter().filter(|flag| flag.is_open());
    if change.is_final || !open().any(|flag| flag.kind.is_repaired_by_undo()) {
        return None;
    }
    match before {
        Some(before) if Some(commit.id.0) == current => Some(Request::rollback(before)),
        Some(_) if format.has(ActionKind::Revert) => Some(Request::revert(commit.id)),
        None if format.has(ActionKind::Dedupe) && open().any(|flag| flag.kind == FlagKind::DoubleLoad) => {
            Some(Request::Dedupe(DedupeRequest::default()))
        }
        _ => None,
    }
}

/// For a change of the definition with these flags. Bringing a column back keeps later commits, so it goes before
/// the rollback, unless the change did more that only the rollback takes back.
pub fn undo_of_definition(flags: &[Flag], format: Format, rollback: Option<Request>) -> Option<Request> {
    let open = || flags.iter().filter(|flag| flag.is_open());
    let column = open().find_map(|flag| flag.restorable_columns.first());
    let did_more = open().any(|flag| flag.kind != FlagKind::DroppedColumn);
    if column.is_none() || !format.has(ActionKind::Restore) || (did_more && rollback.is_some()) {
        return rollback;
    }
    Some(Request::Restore(RestoreRequest { column: column.cloned(), ..RestoreRequest::default() }))
}

/// Its undo, as a revert wherever that does as much. A rollback that is run later drops what has landed meanwhile.
pub fn repair(change: &FlaggedChange, all: &[&FlaggedChange], format: Format) -> Option<Request> {
    let needs_rollback = |other: &&FlaggedChange| {
        let is_of_definition = matches!(other.origin, Origin::Definition { .. });
        other.commit == change.commit && is_of_definition && other.is_open() && other.undo == change.undo
    };
    match change.undo {
        Some(Request::Rollback(_))
            if change.has_wrong_rows() && format.has(ActionKind::Revert) && !all.iter().any(needs_rollback) =>
        {
            Some(Request::revert(&change.key))
        }
        _ => change.undo.clone(),
    }
}

/// The next step for changes of one cause, which are oldest first. One revert takes back all their wrong rows.
pub fn repair_of_all(changes: &[&FlaggedChange], format: Format, current: Option<SnapshotId>) -> Option<Request> {
    if !format.has(ActionKind::Revert) {
        return rollback_of_all(changes, current);
    }
    let (mut reverted, mut other) = (Vec::new(), None);
    for change in changes.iter().filter(|change| change.is_open()) {
        match repair(change, changes, format) {
            Some(Request::Revert(revert)) => reverted.push(revert.snapshot),
            // It is possible only while nothing else has landed, and a revert would be such a commit.
            Some(rollback @ Request::Rollback(_)) => return Some(rollback),
            Some(request) => other = Some(request),
            None => {}
        }
    }
    RevertRequest::of_all(reverted).map(Request::Revert).or(other)
}

/// Back to before the newest changes with wrong rows, as far as no other commit lies between or after them.
fn rollback_of_all(changes: &[&FlaggedChange], current: Option<SnapshotId>) -> Option<Request> {
    let mut target = None;
    for change in changes.iter().rev().filter(|change| change.has_wrong_rows()) {
        if change.commit != target.or(current) || change.before.is_none() {
            break;
        }
        target = change.before;
    }
    target.map(Request::rollback)
}

/// In words, since a ready command would be run without a look at what has landed meanwhile.
pub fn rollback_advice(rollback: &RollbackRequest) -> String {
    let option = if rollback.restore_schema { " with --restore-schema" } else { "" };
    format!(
        "A rollback to {}{option} undoes it, and drops every later commit too: read its plan, and apply that with --plan.",
        rollback.to
    )
}

/// The commit that is flagged alike and that this one follows, with no ordinary commit between them.
fn predecessor(change: &Change, by_id: &HashMap<SnapshotId, &Change>) -> Option<SnapshotId> {
    let mut earlier = change;
    let mut has_passed_others = false;
    // A damaged history may be a circle.
    for _ in 0..by_id.len() {
        earlier = by_id.get(&earlier.commit.parent?)?;
        let is_long_ago = change.commit.at_ms.saturating_sub(earlier.commit.at_ms) > INTERLEAVED_MS;
        if earlier.is_remedy || (has_passed_others && is_long_ago) {
            return None;
        }
        if earlier.is_flagged_like(change) {
            return Some(earlier.commit.id);
        }
        if !earlier.is_rewrite && (earlier.adds_rows() || earlier.removes_rows()) {
            if earlier.commit.writer == change.commit.writer {
                return None;
            }
            has_passed_others = true;
        }
    }
    None
}

/// One for each flag. Commits come first, newest first.
pub fn open_flags(changes: &[FlaggedChange]) -> Vec<OpenFlag> {
    let mut open = Vec::new();
    for change in newest_first(changes) {
        for flag in change.open_flags() {
            open.push(OpenFlag {
                key: change.key.clone(),
                flag: flag.clone(),
                title: change.title(flag),
                commit: change.commit.map(|id| id.0),
                before: change.before.map(|id| id.0),
            });
        }
    }
    open
}

/// The commits, and then the changes of the definition.
pub(crate) fn newest_first(changes: &[FlaggedChange]) -> Vec<&FlaggedChange> {
    let mut sorted: Vec<_> = changes.iter().rev().collect();
    sorted.sort_by_key(|change| !matches!(change.origin, Origin::Commit { .. }));
    sorted
}
