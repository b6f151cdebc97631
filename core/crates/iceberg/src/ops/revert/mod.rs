//! Takes back one commit and keeps the later ones, or gives partitions the rows of an earlier time.
//!
//! Rows come back only in new files. Java's expiry deletes any path that an expired snapshot
//! marked as deleted, even if it is live again.

mod doubles;
mod effect;
mod figures;
mod later;
mod overlap;
mod restore;
mod restore_guard;
mod returning;

use std::collections::HashSet;

pub(super) use doubles::Arrival;
pub(super) use effect::Effect;
pub(super) use figures::MOST_BYTES_COUNTED;
use figures::figures;
use lakeward_gc::Staging;
use lakeward_model::{
    CommitList, Error, PlanDetail, Result,
    text::{self, counted},
};
use later::Later;
pub(super) use overlap::overlaps;
pub(super) use restore::plan_restore;
use returning::Returning;

use super::{
    Draft, Fingerprint, preview,
    snapshot_change::{commit_change, operation, planned},
};
use crate::{
    Table,
    deletes::DeleteIndex,
    inspect::Commits,
    inventory::Inventory,
    manifest::{DataFile, Entry},
    producer::NewSnapshot,
    spec::snapshot::{REVERTED, Snapshot},
};

pub(super) fn plan<'a>(
    table: &'a Table,
    commits: &Commits<'a>,
    reference: &str,
    branch: Option<&str>,
    basis: Option<i64>,
) -> Result<Draft> {
    let metadata = &*table.metadata;
    let (branch, head) = metadata.branch(branch)?;
    let bad = table.named(reference.trim())?.ok_or_else(|| match table.time_in(reference.trim()) {
        Ok(_) => {
            Error::invalid("A revert takes back one commit, so name it by its snapshot id. The history lists them.")
        }
        Err(error) => error,
    })?;
    let head = head.filter(|head| metadata.is_ancestor(bad.id, head.id)).ok_or_else(|| {
        Error::refused(format!(
            "Snapshot {} is not in the retained history of {branch}, so there is nothing to revert there.",
            bad.id
        ))
    })?;
    let (named, bad) = (commits.describe_change(bad), latest_form(table, commits, bad, head)?);
    let (parent, [first, _]) = (commits.before(bad), commits.transactions.ends(bad));
    if named.operation == "replace" {
        return Err(Error::refused(format!(
            "Snapshot {} only rewrote files and changed no row. To get the old files back, roll back.",
            bad.id
        )));
    }
    if parent.is_none() && !Inventory::is_first(table, first)? {
        return Err(Error::refused(format!(
            "The parent of snapshot {} has expired, so what that commit changed is no longer known.",
            bad.id
        )));
    }

    let (before, after) = (Inventory::whole(table, parent)?, Inventory::whole(table, Some(bad))?);
    let returning = Returning::removed_by(table, [(parent, &before), (Some(bad), &after)])?;
    let mut later = Later::new(bad, branch, [&before, &after], &returning);
    let leaving = later.check(table, &returning)?;
    let basis = basis.unwrap_or(head.id);
    if leaving.is_empty() && returning.is_empty() {
        let why = format!("Nothing is left of what {} did to the rows.", bad.describe());
        return Ok(Draft::nothing(basis, "Revert", why));
    }

    let mut fingerprint = Fingerprint::default();
    fingerprint.add(format!("{branch} {}", bad.id));
    leaving.iter().for_each(|file| fingerprint.add(&file.path));
    let staying: Vec<_> = metadata.ancestry(head.id).take_while(|snapshot| snapshot.id != bad.id).collect();
    let parts =
        commits.transactions.around(bad.id).map_or_else(|| vec![bad], |parts| parts.iter().rev().copied().collect());
    let subject = match parts.len() {
        1 => bad.describe(),
        count => format!("the transaction of {count} snapshots that ends in {}", bad.describe()),
    };
    let lists = vec![
        CommitList::new("The commit that is reverted", commits.list(parts)),
        CommitList::new("Later commits, which stay", commits.list(staying.clone())),
    ];
    let detail = PlanDetail::of_change(Vec::new(), lists, files(&leaving, &returning));
    let summary = format!(
        "Branch {branch} would get a new snapshot that takes back {subject}, and keeps {}.",
        counted(staying.len() as u64, "later commit")
    );
    let mut preview =
        preview(&format!("Revert the {} of {}", named.operation, text::time(named.at_ms)), summary, detail);
    preview.confirm_label = "Revert this commit".to_owned();
    let now = Inventory::whole(table, Some(head))?;
    preview.figures = figures(table, &now, &leaving, &returning, Some(bad.sequence_number))?;
    if let Some(stream) = bad.stream() {
        let detail = "It has moved past its checkpoint, and will not write those rows again.";
        preview.warn(format!("{stream} wrote that commit."), detail);
    }
    preview.add_check("No later commit has rewritten or changed the rows that this one added");
    preview
        .add_check("If rows come back, no later commit may have meant to delete them, and none has loaded them again");
    preview.add_check("Rows come back in new files, and later equality deletes apply to them");
    preview.add_check(
        "Writers can go on appending and upserting; every commit that lands meanwhile is checked in the same way",
    );
    let (bad, branch) = (bad.clone(), branch.to_owned());
    Ok(Draft::new(basis, fingerprint, preview, move |base, mut summary, monitor| {
        summary.insert(REVERTED.to_owned(), bad.id.to_string());
        Staging::run(base.writable_store(), |staging| {
            let added = returning.write(base, staging, monitor)?;
            let empty = NewSnapshot::new(operation(!added.is_empty(), !leaving.is_empty()), &branch, summary);
            // With the commit's own number, its equality deletes do not reach the rows, and all later ones do.
            let change =
                NewSnapshot { added, added_sequence: Some(bad.sequence_number), removed: leaving.clone(), ..empty };
            commit_change(base, staging, monitor, change, &format!("Reverted snapshot {}", bad.id), |latest| {
                if later.check(latest, &returning)? == leaving {
                    return Ok(());
                }
                Err(Error::stale_plan("Another commit has deleted rows"))
            })
        })
    }))
}

/// The last snapshot of the change to take back. If that was reverted and the revert reverted, its rows are in the
/// files of the second revert, so that one stands for it.
fn latest_form<'a>(
    table: &'a Table,
    commits: &Commits<'a>,
    named: &'a Snapshot,
    head: &Snapshot,
) -> Result<&'a Snapshot> {
    let transactions = &commits.transactions;
    let mut change = transactions.ends(named)[1];
    if !table.metadata.is_ancestor(change.id, head.id) {
        return Err(Error::refused(format!(
            "The branch has only a part of the transaction that ends in snapshot {}. Roll it back instead.",
            change.id
        )));
    }
    let later: Vec<_> = table.metadata.ancestry(head.id).take_while(|snapshot| snapshot.id != change.id).collect();
    let revert_of = |id: i64| {
        later.iter().rev().copied().find(|later| later.reverts().map(|id| transactions.last_id(id)) == Some(id))
    };
    for _ in 0..later.len() {
        match revert_of(change.id).and_then(|revert| revert_of(revert.id)) {
            Some(again) => change = again,
            None => break,
        }
    }
    Ok(change)
}

/// The data files of one snapshot that the other lacks, or has under another sequence number.
fn differing<'a>(own: &'a Inventory, other: &Inventory) -> impl Iterator<Item = &'a Entry> + use<'a> {
    let theirs: HashSet<_> = other.data().map(|entry| (entry.file.path.clone(), entry.sequence())).collect();
    own.data().filter(move |entry| !theirs.contains(&(entry.file.path.clone(), entry.sequence())))
}

/// `data`, and the position deletes and vectors that name only those files.
pub(super) fn with_own_deletes(head: &Inventory, deletes: &DeleteIndex<'_>, data: &[&Entry]) -> Vec<DataFile> {
    let paths: HashSet<&str> = data.iter().map(|entry| entry.file.path.as_str()).collect();
    let dangling = deletes.dangling(head.data().filter(|entry| !paths.contains(entry.file.path.as_str())));
    let own = dangling
        .into_iter()
        .filter(|delete| delete.file.target.as_deref().is_some_and(|target| paths.contains(target)));
    let mut files: Vec<_> = data.iter().copied().chain(own).map(|entry| entry.file.clone()).collect();
    files.sort_by(|a, b| a.identity().cmp(&b.identity()));
    files
}

fn files(leaving: &[DataFile], returning: &Returning) -> Vec<lakeward_model::PlannedFile> {
    leaving.iter().map(|file| planned(file, "leaves the table")).chain(returning.planned()).collect()
}
