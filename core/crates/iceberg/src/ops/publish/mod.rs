//! Brings all the commits of a branch into a main that has moved on, in one atomic commit.
//!
//! Each becomes a snapshot of its own that names its source. Java's expiry deletes the files that a dropped branch's
//! snapshots added, unless a snapshot of main names that very snapshot.

mod replay;

use lakeward_gc::Staging;
use lakeward_model::{
    CommitList, Edit, Error, PlanDetail, Result,
    text::{self, counted},
};
use replay::Replay;

use super::{
    Draft, Fingerprint,
    cherry_pick::{ensure_new_to_main, same_change_in},
    preview, refs,
    snapshot_change::planned,
};
use crate::{
    Table,
    inspect::{Commits, has_later_expired, is_cut_off, only_in, undone},
    inventory::{Inventory, totals},
    spec::snapshot::{MAIN, Snapshot},
};

/// What main may have done since the branch left it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum MainMayHave {
    /// So that main ends up with exactly the branch's rows, as a fast-forward promises.
    OnlyRewrites,
    OtherChanges,
}

/// How a branch and main have grown apart.
struct Divergence<'a> {
    /// The branch's commits that main has not had, oldest first.
    pending: Vec<&'a Snapshot>,
    /// The snapshots of main that brought in the branch's earlier commits.
    published_as: Vec<&'a Snapshot>,
    /// Main has the rows that it had when the branch left it.
    has_only_rewrites: bool,
}

impl<'a> Divergence<'a> {
    fn of(table: &'a Table, target: i64) -> Result<Self> {
        let metadata = &*table.metadata;
        let head = metadata.head_id().unwrap_or(-1);
        let main: Vec<_> = metadata.ancestry(head).collect();
        let (of_branch, of_main) = (only_in(metadata, target, head), only_in(metadata, head, target));
        let unpublished = of_branch.iter().take_while(|commit| same_change_in(&main, commit).is_none()).count();
        let (pending, earlier) = of_branch.split_at(unpublished);
        let mut published_as = Vec::new();
        for commit in earlier {
            match same_change_in(&main, commit) {
                Some(published) => published_as.push(published),
                None if commit.operation() == "replace" => {}
                None => {
                    return Err(Error::refused(format!(
                        "Main has later commits of that branch, but not {}. Cherry-pick those that it lacks one by one.",
                        commit.describe()
                    )));
                }
            }
        }
        if is_cut_off(table, target)? {
            return Err(Error::refused(
                "History has expired since that branch left main, so it is not known what each has changed. \
                 Cherry-pick its commits one by one, or start a new branch from main and run its writes again.",
            ));
        }
        Ok(Self {
            pending: pending.iter().rev().copied().collect(),
            published_as,
            has_only_rewrites: earlier.is_empty() && of_main.iter().all(|commit| commit.operation() == "replace"),
        })
    }

    fn pending_ids(&self) -> Vec<i64> {
        self.pending.iter().map(|commit| commit.id).collect()
    }
}

/// `target` does not descend from the head of main.
pub(super) fn plan<'a>(
    table: &'a Table,
    commits: &Commits<'a>,
    target: &'a Snapshot,
    allowed: MainMayHave,
) -> Result<Draft> {
    const TITLE: &str = "Publish to main";
    let divergence = Divergence::of(table, target.id)?;
    if let Some(undone) = divergence.published_as.iter().find(|commit| commits.describe(commit).undone.is_some()) {
        return Err(Error::refused(format!(
            "That branch was published in {}, which has been taken back. Start a new branch from main.",
            undone.describe()
        )));
    }
    if divergence.pending.iter().all(|commit| commit.operation() == "replace") {
        let why = format!("Main has had every change up to {}.", target.describe());
        return Ok(Draft::nothing(target.id, TITLE, why));
    }
    if allowed == MainMayHave::OnlyRewrites && !divergence.has_only_rewrites {
        return Err(Error::refused(format!(
            "Main's rows have changed since that branch left it, so a fast-forward would lose commits. \
             To add the branch's commits to them, cherry-pick {} with --all.",
            target.id
        )));
    }
    let mut joining = divergence.pending.as_slice();
    if !divergence.has_only_rewrites {
        // The branch may have started from a compaction that main has given up. That changed no row, so none is missed.
        let left = commits.left_by_main();
        let is_given_up =
            |commit: &Snapshot| commit.operation() == "replace" && left.iter().any(|other| other.id == commit.id);
        joining = &joining[joining.iter().take_while(|commit| is_given_up(commit)).count()..];
    }
    ensure_none_rolled_back(table, commits, target, joining)?;
    if joining.first().is_some_and(|first| has_later_expired(&table.metadata, first)) {
        return Err(Error::refused(
            "Snapshots that are newer than that branch's commits have expired, so it is not known whether main had \
             those and was rolled back. Cherry-pick them one by one, or start a new branch from main and run its \
             writes again.",
        ));
    }
    Inventory::of_target(table, target, |_| false)?;
    let replay = Replay::read(table, &commits.transactions, joining)?;
    match replay.conflict(table, divergence.has_only_rewrites)? {
        Some(_) if divergence.has_only_rewrites => return refs::plan_past_rewrites(table, commits, target),
        Some(conflict) => return Err(refusal(&conflict)),
        None => validate(table, &divergence, &replay)?,
    }

    let (added, removed) = replay.net_files();
    let mut files: Vec<_> = added.iter().map(|file| planned(file, "joins main")).collect();
    files.extend(removed.iter().map(|file| planned(file, "leaves main")));
    let edits = vec![Edit::new("published to main", None, Some(format!("up to snapshot {}", target.id)))];
    let listed = commits.list(joining.iter().rev().copied());
    let lists = vec![CommitList::new(format!("Commits that would join {MAIN}"), listed)];
    let changes = counted(joining.len() as u64, "commit");
    let summary = if divergence.has_only_rewrites {
        format!("Main has only been compacted or rewritten meanwhile. It would keep that, and get {changes} at once.")
    } else {
        format!("Main would keep its own commits, and get {changes} on top of them, at once.")
    };
    let mut preview = preview(TITLE, summary, PlanDetail::of_change(edits, lists, files));
    for (label, files) in [("Rows added", &added), ("Rows removed", &removed)] {
        let sum = totals(files);
        let mut note = format!("in {}", counted(sum.data_files, "file"));
        if sum.delete_files > 0 {
            note += &format!(", beside {}", counted(sum.delete_files, "delete file"));
        }
        preview.add_figure(label, text::count(sum.rows), note);
    }
    preview.add_check("Main has changed no row that the branch deletes or overwrites");
    preview.add_check("The branch's files all exist");
    let (target, pending) = (target.id, divergence.pending_ids());
    let done = format!("Published {changes} to main, up to snapshot {target}");
    Ok(Draft::new(target, Fingerprint::of(pending.clone()), preview, move |base, summary, monitor| {
        Staging::run(base.writable_store(), |staging| {
            replay.commit(base, staging, monitor, &summary, &done, |latest| {
                let divergence = Divergence::of(latest, target)?;
                if divergence.pending_ids() != pending {
                    return Err(Error::stale_plan("Another commit has published or expired some of the branch"));
                }
                if allowed == MainMayHave::OnlyRewrites && !divergence.has_only_rewrites {
                    return Err(Error::stale_plan("Another commit has changed the rows of main"));
                }
                match replay.conflict(latest, divergence.has_only_rewrites)? {
                    Some(_) => Err(Error::stale_plan("Another commit has changed the same partitions")),
                    None => validate(latest, &divergence, &replay),
                }
            })
        })
    }))
}

/// For a main that is an ancestor of `target`, or has no snapshot.
pub(super) fn plan_unmoved<'a>(table: &'a Table, commits: &Commits<'a>, target: &'a Snapshot) -> Result<Draft> {
    let joining = only_in(&table.metadata, target.id, table.metadata.head_id().unwrap_or(-1));
    ensure_none_rolled_back(table, commits, target, &joining)?;
    refs::plan_advance(table, commits, MAIN, target)
}

/// What an operator took off main comes back only if it is named, or if the branch takes it back too.
fn ensure_none_rolled_back(
    table: &Table,
    commits: &Commits<'_>,
    target: &Snapshot,
    joining: &[&Snapshot],
) -> Result<()> {
    let left = commits.left_by_main();
    let mut returning = joining.to_vec();
    returning.retain(|commit| same_change_in(&left, commit).is_some());
    if returning.is_empty() {
        return Ok(());
    }
    let undone = undone(table, &commits.transactions, target.id);
    match returning.iter().find(|commit| !undone.contains_key(&commits.transactions.last_id(commit.id))) {
        Some(commit) => Err(Error::refused(format!(
            "That branch holds {}, which main had and was rolled back from. Revert it on the branch, cherry-pick the \
             commits that main should get one by one, or undo the rollback.",
            commit.describe()
        ))),
        None => Ok(()),
    }
}

fn validate(table: &Table, divergence: &Divergence<'_>, replay: &Replay) -> Result<()> {
    if divergence.has_only_rewrites {
        return Ok(());
    }
    divergence.pending.iter().try_for_each(|commit| ensure_new_to_main(table, commit))?;
    replay.ensure_no_doubles(table)
}

fn refusal(conflict: &str) -> Error {
    Error::refused(format!(
        "{conflict}, so publishing it could lose rows or bring them back. \
         Start a new branch from main, and run its writes again."
    ))
}
