//! Plans the revert of some commits of a branch.

use lakeward_model::{
    CommitList, Error, PlanDetail, Preview, Result, RevertRequest,
    text::{self, counted},
};
use lakeward_table::merge::{self, Source};

use super::{commit::RowCommit, source::Rows};
use crate::{
    Table,
    inspect::Commits,
    inventory::Inventory,
    ops::Draft,
    spec::snapshot::{REVERTED, REVERTED_IN_PART, Snapshot},
};

pub(in crate::ops) fn plan<'a>(
    table: &'a Table,
    commits: &Commits<'a>,
    request: &RevertRequest,
    basis: Option<i64>,
) -> Result<Draft> {
    let metadata = &*table.metadata;
    let named = request.commits().map(|reference| named(table, reference)).collect::<Result<Vec<_>>>()?;
    let lasts: Vec<&Snapshot> = named.iter().map(|snapshot| commits.transactions.ends(snapshot)[1]).collect();
    let rows = Rows::new(table, request.branch.as_deref(), basis, &lasts)?;
    for (named, last) in named.iter().zip(&lasts) {
        if basis.is_some() && !rows.line.has(named.id) {
            return Err(Error::stale_plan("The commits to revert have changed"));
        }
        ensure_revertible(&rows, commits, named, last)?;
    }
    let line = rows.line.newest_first().iter().filter_map(|id| metadata.snapshot(*id));
    let bad: Vec<&Snapshot> = line.clone().filter(|snapshot| lasts.iter().any(|last| last.id == snapshot.id)).collect();
    let (Some(newest), Some(oldest)) = (bad.first(), bad.last()) else { return Err(Error::invalid("Name a commit.")) };
    let start = commits.before(oldest);
    let ids: Vec<i64> = bad.iter().map(|snapshot| snapshot.id).collect();
    if let Some(column) = metadata.replaced_column(metadata.schema_of(start.unwrap_or(oldest)), metadata.schema()) {
        return Err(Error::refused(format!(
            "The column {column} has got another type since, so the rows of then and now cannot be compared. \
             Roll back with the schema of that time, or mend the rows with an engine; `lakeward diff --output` exports them."
        )));
    }

    let merged = merge::revert(&rows, start.map(|start| start.id), &ids, request)?;
    let subject = match (bad.len(), commits.transactions.around(newest.id)) {
        (1, None) => newest.describe(),
        (1, Some(parts)) => format!("the transaction of {} snapshots that ends in {}", parts.len(), newest.describe()),
        (several, _) => counted(several as u64, "commit"),
    };
    if merged.has_nothing_to_do() {
        let why = merged.why_nothing(&subject, request);
        return Ok(Draft { rows: merged.rows(), ..Draft::nothing(rows.head(), "Revert", why) });
    }

    let since = line.take_while(|snapshot| Some(snapshot.id) != start.map(|start| start.id));
    let (reverted, staying): (Vec<_>, Vec<_>) =
        since.partition(|snapshot| ids.contains(&commits.transactions.last_id(snapshot.id)));
    let (part, key) = if request.is_partial() { ("a part of ", REVERTED_IN_PART) } else { ("", REVERTED) };
    let summary = format!(
        "Branch {} would get a new snapshot that takes back {part}{subject}{}.",
        rows.branch,
        merge::keeping("keeps", staying.len())
    );
    let listed = Vec::from_iter(ids.iter().map(i64::to_string));
    let (title, label, heading) = if ids.len() == 1 {
        let change = commits.describe_change(newest);
        let title = format!("Revert {part}the {} of {}", change.operation, text::time(change.at_ms));
        (title, format!("Revert {part}this commit"), "The commit that is reverted")
    } else {
        let title = format!("Revert {part}{subject}");
        (title.clone(), title, "The commits that are reverted")
    };
    let commit = RowCommit {
        rows,
        merged,
        start: start.map(|start| start.id),
        mark: (key, listed.join(",")),
        done: format!("Reverted {part}{}", merge::listing("snapshot", &ids)),
        column: None,
    };
    let lists = vec![
        CommitList::new(heading, commits.list(reverted)),
        CommitList::new("Later commits, which stay", commits.list(staying)),
    ];
    let detail = PlanDetail::of_change(Vec::new(), lists, commit.merged.files(commit.thinning()?.fate()));
    let mut preview =
        Preview { confirm_label: label, ..Preview::new(&title, summary, "can be reverted in turn", detail) };
    if let Some(stream) = bad.iter().find_map(|snapshot| snapshot.stream()) {
        let detail = "It has moved past its checkpoint, and will not write those rows again.";
        preview.warn(format!("{stream} wrote that commit."), detail);
    }
    commit.draft(preview)
}

fn named<'a>(table: &'a Table, reference: &str) -> Result<&'a Snapshot> {
    table.named(reference.trim())?.ok_or_else(|| match table.time_in(reference.trim()) {
        Ok(_) => {
            Error::invalid("A revert takes back commits, so name each by its snapshot id. The history lists them.")
        }
        Err(error) => error,
    })
}

fn ensure_revertible<'a>(rows: &Rows, commits: &Commits<'a>, named: &'a Snapshot, last: &'a Snapshot) -> Result<()> {
    let (id, branch, change) = (last.id, &rows.branch, commits.describe_change(last));
    let refusal = if !rows.line.has(named.id) {
        format!(
            "Snapshot {} is not in the retained history of {branch}, so there is nothing to revert there.",
            named.id
        )
    } else if !rows.line.has(id) {
        format!("The branch has only a part of the transaction that ends in snapshot {id}. Roll it back instead.")
    } else if change.operation == "replace" {
        format!("Snapshot {id} only rewrote files and changed no row. To get the old files back, roll back.")
    } else if rows.undone.contains(&id) {
        let how = change.undone.map_or("reverted".to_owned(), |undoing| undoing.describe());
        format!("Snapshot {id} has been {how} already.")
    } else if commits.before(last).is_none() && !Inventory::is_first(&rows.table, commits.transactions.ends(last)[0])? {
        format!(
            "The parent of snapshot {id} has expired, so what that commit changed is no longer known. \
             If it doubled rows, `lakeward dedupe` removes them."
        )
    } else {
        return Ok(());
    };
    Err(Error::refused(refusal))
}
