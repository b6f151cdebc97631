//! The findings that every format has.

use lakeward_model::{
    CompactRequest, Finding, FindingKind, Flag, FlagKind, PartitionRow, Request, Severity,
    text::{count, counted, time},
};

pub const SUSPICIOUS_LISTED: usize = 10;
const FILES_SAVED: u64 = 20;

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

pub fn suspicious(flag: Flag, title: String, history_key: String, fix: Option<Request>) -> Finding {
    let severity = match flag.kind {
        FlagKind::RowLoss => Severity::Critical,
        FlagKind::RowGrowth | FlagKind::DroppedColumn => Severity::Warning,
        FlagKind::NewWriter => Severity::Info,
    };
    Finding {
        history_key: Some(history_key),
        ..finding(FindingKind::SuspiciousCommit, severity, &title, flag.why, flag.threshold, fix)
    }
}

pub fn unreadable(problem: &str) -> Finding {
    let title = "Part of the table cannot be read";
    finding(FindingKind::Unreadable, Severity::Critical, title, problem.to_owned(), "any damaged file".to_owned(), None)
}

pub fn small_files<'a>(partitions: impl Iterator<Item = &'a PartitionRow> + Clone) -> Option<Finding> {
    let sum = |read: fn(&PartitionRow) -> u64| partitions.clone().map(read).sum::<u64>();
    let saved = sum(|row| row.files_saved);
    (saved >= FILES_SAVED).then(|| {
        let partitions = counted(sum(|row| u64::from(row.files_saved > 0)), "partition");
        let measured = format!(
            "Compaction would save {} of {}, in {partitions}",
            count(saved),
            counted(sum(|row| row.data_files), "file")
        );
        let fix = Request::Compact(CompactRequest::default());
        finding(
            FindingKind::SmallFiles,
            Severity::Warning,
            "Small files",
            measured,
            format!("{FILES_SAVED} files saved"),
            Some(fix),
        )
    })
}
