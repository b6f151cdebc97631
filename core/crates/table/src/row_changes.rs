//! The rows in which two states differ, and the commits that changed the rows which match a filter.

use std::io::Write;

use arrow_schema::SchemaRef;
use lakeward_model::{
    ChangeCounts, Commit, DiffQuery, Error, ErrorKind, Export, Exported, FindQuery, Format, FoundCommit, FoundCommits,
    OldestRows, Result, RowColumn, RowDiff, Standing, UnexaminedCommit, Window,
};
use lakeward_rows::{Column, Differ};
use lakeward_storage::Location;

use crate::{Context, ensure_within};

const FOUND_BY_DEFAULT: u64 = 20;
/// A commit whose files are no larger is examined before its turn, beside others.
const SMALL_COMMIT_BYTES: u64 = 512 << 10;
/// What the rows of such files take while they are compared.
const SMALL_COMMIT_MEMORY: u64 = 4 * SMALL_COMMIT_BYTES;

/// The files in which two states differ, as far as a filter lets them matter.
pub trait Difference {
    fn context(&self) -> &Context;

    /// The files to read, and their bytes.
    fn size(&self) -> (u64, u64);

    fn schema(&self) -> &SchemaRef;

    fn columns(&self) -> Vec<RowColumn>;

    /// The columns that pair a removed row with an added one. Without any, no row counts as changed.
    fn identity(&self) -> Vec<Column>;

    /// Passes each side's live rows, of which those on both sides may be left out.
    fn feed(&self, differ: &mut Differ) -> Result<()>;
}

/// What a search learns of one commit.
pub enum Examined {
    Compared {
        counts: ChangeCounts,
        bytes_read: u64,
    },
    /// The state before it is gone. These matching rows were there after it.
    Oldest {
        rows: u64,
    },
    /// Its files have been cleaned up.
    Unreadable(Error),
}

/// The commits whose states are compared. The first is absent for the empty table.
pub type Ends = (Option<Commit>, Commit);

pub fn diff(difference: &dyn Difference, (from, to): Ends, query: &DiffQuery, window: Window) -> Result<RowDiff> {
    let ((files_read, bytes_read), key) = (difference.size(), key(difference, query)?);
    let matched_by = key.iter().map(Column::path).collect();
    let (counts, changes, changed_columns) =
        compare(difference, key, query.most_bytes)?.finish_by_column(query.only, window)?;
    Ok(RowDiff {
        from,
        to,
        columns: difference.columns(),
        matched_by,
        counts,
        changed_columns,
        changes,
        offset: window.offset,
        files_read,
        bytes_read,
    })
}

/// After an error, what `out` got is incomplete.
pub fn export(
    difference: &dyn Difference,
    query: &DiffQuery,
    export: Export,
    out: &mut (dyn Write + Send),
) -> Result<Exported> {
    compare(difference, key(difference, query)?, query.most_bytes)?.export(query.only, export, out)
}

pub fn examine(difference: &impl Difference, most_bytes: Option<u64>) -> Result<Examined> {
    let differ = compare(difference, difference.identity(), most_bytes)?;
    let (counts, _) = differ.finish(None, Window { offset: 0, limit: 0 })?;
    Ok(Examined::Compared { counts, bytes_read: difference.size().1 })
}

fn key(difference: &dyn Difference, query: &DiffQuery) -> Result<Vec<Column>> {
    match &query.key {
        None => Ok(difference.identity()),
        Some(text) if text.trim() == "*" => Ok(Vec::new()),
        Some(text) => Column::parse_list(difference.schema().fields(), text),
    }
}

fn compare(difference: &dyn Difference, key: Vec<Column>, most_bytes: Option<u64>) -> Result<Differ> {
    ensure_within(difference.size().1, most_bytes)?;
    let mut differ = Differ::new(difference.schema(), key, difference.context().memory_bytes / 4)?;
    difference.feed(&mut differ)?;
    Ok(differ)
}

pub fn ensure_filter(query: &FindQuery) -> Result<()> {
    if query.filter.trim().is_empty() {
        return Err(Error::invalid("Give a filter that picks the rows to look for, like order_id = 42."));
    }
    Ok(())
}

/// Goes through `commits`, newest first. With `across_branches`, the oldest rows of all but main are listed as held.
///
/// `examine` refuses to read more than the bytes that it is given.
pub fn find<C: Sync>(
    format: Format,
    (context, folder): (&Context, &Location),
    query: &FindQuery,
    commits: &[(Commit, C)],
    across_branches: bool,
    examine: impl Fn(&C, Option<u64>) -> Result<Examined> + Sync,
) -> Result<FoundCommits> {
    let small = query.most_bytes.unwrap_or(u64::MAX).min(SMALL_COMMIT_BYTES);
    let if_small = |(_, own): &(Commit, C)| examine(own, Some(small));
    context.ahead(folder).run(
        commits,
        |_| SMALL_COMMIT_MEMORY,
        if_small,
        |take| {
            search(format, query, commits.iter().map(|(commit, _)| commit.clone()), across_branches, |at| {
                match take(at) {
                    Err(error) if error.kind == ErrorKind::Refused => examine(&commits[at].1, query.most_bytes),
                    examined => examined,
                }
            })
        },
    )
}

fn search(
    format: Format,
    query: &FindQuery,
    commits: impl Iterator<Item = Commit>,
    across_branches: bool,
    examine: impl Fn(usize) -> Result<Examined>,
) -> Result<FoundCommits> {
    let (mut found, mut bytes) = (FoundCommits::default(), 0_u64);
    for (at, commit) in commits.enumerate() {
        let has_enough = found.commits.len() as u64 >= query.limit.unwrap_or(FOUND_BY_DEFAULT).max(1);
        if has_enough || query.most_bytes.is_some_and(|most| bytes > most) {
            found.next = Some(commit.id);
            break;
        }
        match examine(at) {
            Ok(Examined::Compared { counts, bytes_read }) => {
                bytes = bytes.saturating_add(bytes_read);
                found.examined += 1;
                if counts.of(None) > 0 {
                    found.commits.push(FoundCommit { commit, counts });
                }
            }
            Ok(Examined::Oldest { rows }) if commit.standing == Standing::Main || !across_branches => {
                found.oldest = Some(OldestRows { commit, rows });
            }
            Ok(Examined::Oldest { rows: 0 }) => {}
            Ok(Examined::Oldest { rows }) => found.held.push(OldestRows { commit, rows }),
            Ok(Examined::Unreadable(cause)) => {
                found.unexamined.push(UnexaminedCommit { commit, reason: cause.message })
            }
            // What was found stands, and going on from here gives the error.
            Err(_) if !found.commits.is_empty() || !found.held.is_empty() => {
                found.next = Some(commit.id);
                break;
            }
            Err(error) => {
                return Err(error.then(&format!("The search stopped at {} {}.", format.snapshot(), commit.id)));
            }
        }
    }
    Ok(found)
}
