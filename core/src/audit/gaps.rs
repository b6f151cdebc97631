//! What an export cannot show, in sentences.

use lakeward_model::{Change, EvidenceQuery, LedgerEntry, RecordedCommit, TableName, TableStamp, text};

/// The changes that may leave a period in doubt, also from outside it.
pub(super) const DOUBTFUL_CHANGES: [&str; 6] = ["began", "gap", "altered", "dropped", "replaced", "renamed"];
const TABLES_NAMED: usize = 5;

/// What an entry means for the period, if it leaves some of it in doubt. `only` is the one table that is exported.
pub(super) fn of_entry(entry: &LedgerEntry, query: &EvidenceQuery, only: Option<&TableName>) -> Option<String> {
    let (seen, table) = (entry.record.observation.as_ref()?, &entry.table_name);
    let (when, starts_before) = (text::time(seen.at_ms), query.since_ms.is_none_or(|since| since < seen.at_ms));
    match &seen.change {
        Change::Altered { .. } => Some(format!("{table}: {seen} This was noticed on {when}.")),
        _ if !starts_before => None,
        Change::Began { from_creation: false, .. } => Some(format!(
            "{table}: the record begins at {when}. Of the time before, it has only the snapshots that had not expired by then."
        )),
        Change::Gap { since_ms, .. } if query.until_ms.is_none_or(|until| *since_ms < until) => {
            Some(format!("{table}: {seen}"))
        }
        Change::Dropped {} | Change::Replaced { .. } => Some(format!(
            "{table}: the table was found gone on {when}. What was done to it after the look before that is not known."
        )),
        Change::Renamed { from, to }
            if only.is_some_and(|only| only.qualified() == from.name && from.name != to.name) =>
        {
            Some(format!(
                "{table}: the table was found renamed on {when}. What was done to it after the look before that is in the record of {}.",
                to.full_name()
            ))
        }
        _ => None,
    }
}

/// For the commits whose files are not all there.
pub(super) fn of_commits<'a>(commits: impl Iterator<Item = &'a RecordedCommit>) -> Vec<String> {
    let (mut unread, mut short) = (0, 0);
    for commit in commits {
        let stated = commit.summary.get("deleted-data-files").and_then(|count| count.parse::<u64>().ok());
        match &commit.files {
            None => unread += 1,
            Some(files) if stated.is_some_and(|stated| stated > files.removed) => short += 1,
            Some(_) => {}
        }
    }
    let mut gaps = Vec::new();
    if unread > 0 {
        let commits = text::counted(unread, "commit");
        gaps.push(format!("The files of {commits} could no longer be read when they were recorded."));
    }
    if short > 0 {
        let commits = text::counted(short, "commit");
        gaps.push(format!("The ledger names fewer removed files for {commits} than the writer counted."));
    }
    gaps
}

/// For the tables of the ledger that could not be looked at, because they are in no source.
pub(super) fn of_tables_out_of_sight(tables: &[TableStamp]) -> Option<String> {
    let names: Vec<_> = tables.iter().take(TABLES_NAMED).map(TableStamp::full_name).collect();
    let more = if tables.len() > TABLES_NAMED { ", …" } else { "" };
    (!tables.is_empty()).then(|| {
        format!(
            "The latest changes of {} were not looked for, since no source of this export has them: {}{more}.",
            text::counted(tables.len() as u64, "table"),
            names.join(", ")
        )
    })
}
