//! The findings that every format has.

use lakeward_model::{
    CompactRequest, Finding, FindingKind, Flag, FlagKind, FlaggedChange, Origin, PartitionRow, Request, Severity,
    text::{count, counted},
};

use crate::flagged::newest_first;

const FILES_SAVED: u64 = 20;
const FEWEST_DELETE_FILES: u64 = 5;
/// As a share of the data files.
const DELETE_FILES_PERCENT: u64 = 10;

pub fn finding(
    kind: FindingKind,
    severity: Severity,
    title: &str,
    measured: String,
    threshold: String,
    fix: Option<Request>,
) -> Finding {
    Finding {
        kind,
        severity,
        title: title.to_owned(),
        measured,
        threshold,
        fix,
        history_key: None,
        flag: None,
        column: None,
    }
}

/// The finding for an open flag. It has the request that takes the change back, if that repairs this flag.
pub fn of_flag(kind: FindingKind, change: &FlaggedChange, flag: &Flag) -> Finding {
    let is_repaired_by_undo = match change.undo {
        Some(Request::Restore(_)) => flag.kind == FlagKind::DroppedColumn,
        Some(Request::Dedupe(_)) => flag.kind == FlagKind::DoubleLoad,
        _ => flag.kind.is_repaired_by_undo() || matches!(change.origin, Origin::Definition { .. }),
    };
    Finding {
        kind,
        severity: change.severity(flag),
        title: change.title(flag),
        measured: flag.why.clone(),
        threshold: flag.threshold.clone(),
        fix: change.undo.clone().filter(|_| is_repaired_by_undo && !change.is_undo_doubtful),
        history_key: Some(change.key.clone()),
        flag: Some(flag.kind),
        column: flag.column.clone(),
    }
}

/// One for each open flag, newest first.
pub(crate) fn suspicious(changes: &[FlaggedChange]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for change in newest_first(changes) {
        findings.extend(change.open_flags().map(|flag| of_flag(FindingKind::SuspiciousCommit, change, flag)));
    }
    findings
}

pub(crate) fn unreadable(problem: String) -> Finding {
    let title = "Part of the table cannot be read";
    finding(FindingKind::Unreadable, Severity::Critical, title, problem, "any damaged file".to_owned(), None)
}

pub(crate) fn small_files<'a>(partitions: impl Iterator<Item = &'a PartitionRow> + Clone) -> Option<Finding> {
    let sum = |read: fn(&PartitionRow) -> u64| partitions.clone().map(read).sum::<u64>();
    let saved = sum(|row| row.files_saved);
    (saved >= FILES_SAVED).then(|| {
        let partitions = counted(sum(|row| u64::from(row.files_saved > 0)), "partition");
        let measured = format!(
            "Compaction would save {} of {}, in {partitions}",
            count(saved),
            counted(sum(|row| row.data_files), "file")
        );
        let (threshold, fix) = (format!("{FILES_SAVED} files saved"), Request::Compact(CompactRequest::default()));
        finding(FindingKind::SmallFiles, Severity::Warning, "Small files", measured, threshold, Some(fix))
    })
}

/// Deletion vectors count as delete files.
pub fn many_deletes(title: &str, delete_files: u64, data_files: u64, measured: String) -> Option<Finding> {
    (delete_files >= FEWEST_DELETE_FILES && delete_files * 100 >= data_files * DELETE_FILES_PERCENT).then(|| {
        let threshold = format!("{FEWEST_DELETE_FILES} files and {DELETE_FILES_PERCENT}% of the data files");
        let fix = Request::Compact(CompactRequest { delete_file_threshold: Some(1), ..CompactRequest::default() });
        finding(FindingKind::DeleteFiles, Severity::Warning, title, measured, threshold, Some(fix))
    })
}
