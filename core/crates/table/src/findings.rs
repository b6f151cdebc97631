//! The findings that every format has.

use lakeward_model::{
    ActionKind, CompactRequest, Finding, FindingKind, Flag, Format, PartitionRow, Request, Severity,
    text::{count, counted, time},
};

use crate::{flags::OpenFlag, noticing::Late};

const SUSPICIOUS_LISTED: usize = 10;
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
    Finding { kind, severity, title: title.to_owned(), measured, threshold, fix, history_key: None }
}

/// The time comes last, since lists cut a title short.
pub fn suspicious_title(operation: &str, at_ms: i64, flag: &Flag) -> String {
    format!("Suspicious {operation}: {}, on {}", flag.label, time(at_ms))
}

/// The gravest of them, each with the request that takes it back.
pub(crate) fn suspicious(open_flags: Vec<OpenFlag>, format: Format, current: Option<i64>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for OpenFlag { key, flag, title, commit, before } in open_flags {
        let (severity, is_about_rows) = (flag.kind.severity(), flag.kind.is_repaired_by_undo());
        let fix = match before {
            Some(before) if is_about_rows && (commit == current || !format.has(ActionKind::Revert)) => {
                Some(Request::rollback(before))
            }
            Some(_) if is_about_rows => Some(Request::revert(&key)),
            _ => None,
        };
        let found = finding(FindingKind::SuspiciousCommit, severity, &title, flag.why, flag.threshold, fix);
        findings.push(Finding { history_key: Some(key), ..found });
    }
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    findings.truncate(SUSPICIOUS_LISTED);
    findings
}

pub fn late(Late { key, flag, .. }: Late) -> Finding {
    let title = format!("Late: {}", flag.label);
    let found = finding(FindingKind::Late, flag.kind.severity(), &title, flag.why, flag.threshold, None);
    Finding { history_key: Some(key), ..found }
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
