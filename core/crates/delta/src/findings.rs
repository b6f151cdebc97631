//! What deserves attention in a Delta table besides what every format is checked for.

use lakeward_model::{
    CleanLogRequest, ExpireRequest, Finding, FindingKind, Request, Severity,
    text::{self, counted},
};
use lakeward_table::{
    HistorySize,
    findings::{finding, many_deletes},
    linear::State,
};

use crate::{ops::clean_log, table::Table};

const REPLAYED_COMMITS: i64 = 100;
const EXPIRED_COMMITS: usize = 100;
const REMOVED_FILES: u64 = 20;

pub(crate) fn of(table: &Table, state: &State, history: &HistorySize) -> Vec<Finding> {
    [vectors(state), no_checkpoint(table), old_log(table), removed_files(history)].into_iter().flatten().collect()
}

fn vectors(state: &State) -> Option<Finding> {
    let (vectors, files) =
        (state.files.iter().filter(|file| file.vector().is_some()).count() as u64, state.files.len() as u64);
    let measured =
        format!("{} of {} have one, which every query has to apply", text::count(vectors), counted(files, "data file"));
    many_deletes("Many deletion vectors", vectors, files, measured)
}

fn no_checkpoint(table: &Table) -> Option<Finding> {
    let replayed = table.head.version - table.head.checkpoint.as_ref().map_or(-1, |checkpoint| checkpoint.version);
    (replayed > REPLAYED_COMMITS).then(|| {
        let measured = format!("Every reader replays {}", counted(replayed.unsigned_abs(), "commit"));
        let threshold = format!("over {REPLAYED_COMMITS} since the last checkpoint");
        let fix = Some(Request::Checkpoint {});
        finding(FindingKind::LongLog, Severity::Warning, "No recent checkpoint", measured, threshold, fix)
    })
}

fn old_log(table: &Table) -> Option<Finding> {
    let cutoff =
        clean_log::cutoff_checkpoint(table, table.now_ms().saturating_sub(table.head.log_retention_ms().ok()?), None)?;
    if cutoff.version < clean_log::protected_before(table).ok()? {
        return None;
    }
    let expired = table.log.listing.commits.range(..cutoff.version).count();
    (expired >= EXPIRED_COMMITS && table.head.flag(clean_log::ENABLED) != Some(false)).then(|| {
        let measured = format!("{} are past the log's retention", counted(expired as u64, "commit"));
        let (threshold, fix) = (format!("{EXPIRED_COMMITS} commits"), Request::CleanLog(CleanLogRequest::default()));
        finding(FindingKind::LongLog, Severity::Info, "Old log entries", measured, threshold, Some(fix))
    })
}

fn removed_files(history: &HistorySize) -> Option<Finding> {
    let files = history.files_to_free.filter(|files| *files >= REMOVED_FILES)?;
    let measured = format!(
        "About {} ({}) were removed before the retention",
        counted(files, "file"),
        text::bytes(history.bytes_to_free)
    );
    let (threshold, fix) = (format!("{REMOVED_FILES} files"), Request::Expire(ExpireRequest::default()));
    Some(finding(FindingKind::RemovedFiles, Severity::Info, "Files to vacuum", measured, threshold, Some(fix)))
}
