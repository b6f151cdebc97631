//! The findings that only Hudi tables have: stuck instants, and log files that wait for a compaction.

use std::collections::HashMap;

use lakeward_model::{CompactRequest, FileContent, Finding, FindingKind, Request, Severity, text};
use lakeward_table::{findings::finding, linear::State};

use crate::{contents::Entry, file::SliceFile, table::Hudi};

/// Longer than the widest offset of a zone, so that a running write never looks stuck for that reason.
const STUCK_AFTER_MS: i64 = text::DAY_MS;
const STUCK_LISTED: usize = 5;
/// Twice the number of delta commits after which Hudi compacts by default.
const BACKLOG_FILES: u64 = 10;
/// Hudi's default size of a base file.
const BACKLOG_BYTES: u64 = 120 << 20;

impl Hudi {
    pub(crate) fn is_stuck(&self, entry: &Entry) -> bool {
        entry.instant.is_pending() && entry.instant.action != "savepoint" && self.age_ms(entry) >= STUCK_AFTER_MS
    }

    fn age_ms(&self, entry: &Entry) -> i64 {
        self.source.context.clock.now_ms().saturating_sub(entry.at_ms)
    }

    /// The oldest ones, which are those that hold the others up.
    pub(crate) fn stuck_instants(&self) -> Vec<Finding> {
        let stuck: Vec<_> = self.contents.pending().filter(|entry| self.is_stuck(entry)).collect();
        let describe = |entry: &&Entry| {
            let (instant, age) = (&entry.instant, text::duration(self.age_ms(entry)));
            let (severity, advice) = match instant.action.as_str() {
                "restore" => (Severity::Critical, "The table is between two states until the restore is run again."),
                "compaction" => (Severity::Warning, "It holds up archiving until a job runs it."),
                _ if instant.is_write() => {
                    (Severity::Warning, "It holds up cleaning and archiving until it completes or is rolled back.")
                }
                _ => (Severity::Warning, "Check the job that runs it."),
            };
            let others = (stuck.len() > STUCK_LISTED)
                .then(|| format!(" In all, {} are stuck.", text::count(stuck.len() as u64)));
            let measured = format!(
                "Instant {} began {age} ago and is still {}. {advice}{}",
                instant.time,
                instant.stage.name(),
                others.unwrap_or_default()
            );
            let fix = (instant.action == "compaction").then(|| Request::Compact(CompactRequest::default()));
            let threshold = format!("pending for {}", text::duration(STUCK_AFTER_MS));
            finding(FindingKind::StuckInstant, severity, &format!("Stuck {}", instant.action), measured, threshold, fix)
        };
        stuck.iter().take(STUCK_LISTED).map(describe).collect()
    }
}

pub(crate) fn log_backlog(state: &State) -> Option<Finding> {
    let mut groups: HashMap<(String, String), (u64, u64)> = HashMap::new();
    for log in state.files.iter().filter(|file| file.content() == FileContent::Log) {
        let Some(SliceFile { partition, group, .. }) = SliceFile::named(&log.path()) else { continue };
        let (files, bytes) = groups.entry((partition, group)).or_default();
        (*files, *bytes) = (*files + 1, bytes.saturating_add(log.bytes()));
    }
    groups.values().any(|(files, bytes)| *files >= BACKLOG_FILES || *bytes >= BACKLOG_BYTES).then(|| {
        let measured = format!(
            "{} of {} in {}, and up to {} in one",
            text::counted(groups.values().map(|(files, _)| files).sum(), "log file"),
            text::bytes(groups.values().map(|(_, bytes)| *bytes).fold(0, u64::saturating_add)),
            text::counted(groups.len() as u64, "file group"),
            groups.values().map(|(files, _)| *files).max().unwrap_or(0)
        );
        let threshold = format!("{BACKLOG_FILES} log files or {} in one file slice", text::bytes(BACKLOG_BYTES));
        let fix = Some(Request::Compact(CompactRequest::default()));
        finding(FindingKind::LogBacklog, Severity::Warning, "Log files wait for a compaction", measured, threshold, fix)
    })
}
