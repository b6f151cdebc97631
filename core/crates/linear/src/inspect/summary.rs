//! A table in a few figures, with its findings and its properties.

use std::cmp::Reverse;

use lakeward_format::{
    HistorySize,
    findings::{SUSPICIOUS_LISTED, small_files, suspicious, unreadable},
    flags::OpenFlag,
    holds, raw_metadata,
};
use lakeward_model::*;

use super::{Views, partitions::Statistics};

/// Older ones are reached through the log.
const METADATA_FILES_LISTED: usize = 100;

impl Views {
    pub(super) fn summary(&self, name: &TableName) -> TableSummary {
        let (about, steps, statistics) = (self.about(), &self.past().steps, self.statistics());
        let current = self.line.state(None).unwrap_or_else(|_| self.state.clone());
        let unavailable = ActionKind::all()
            .filter(|action| action.is_change() && about.format.has(*action))
            .filter_map(|action| Some(Unavailable { action, reason: self.line.permits(action).err()?.message }));
        let unavailable: Vec<_> = unavailable.collect();
        let has_log_files = self.state.files.iter().any(|file| !file.is_data());
        // What cannot be read is a finding of its own.
        let history = self.line.history_size(&self.annotations).unwrap_or_default().given(&unavailable);
        TableSummary {
            table: name.clone(),
            format: about.format,
            format_version: about.format_version.clone(),
            uuid: Some(about.uuid.clone()),
            location: about.folder.to_string(),
            moved_from: None,
            metadata_file: about.folder.join(&about.metadata_file).to_string(),
            current: about.current.map(SnapshotId),
            shown: self.shown.map(SnapshotId),
            snapshots: steps.len() as u64,
            oldest_snapshot_ms: steps.first().map(|step| step.at_ms),
            last_commit_ms: steps.last().map(|step| step.at_ms),
            rows: statistics.totals.rows,
            rows_estimated: has_log_files,
            rows_change_24h: self.rows_change_24h().filter(|_| !has_log_files),
            data_files: statistics.totals.data_files,
            small_files: statistics.rows().map(|row| row.small_files).sum(),
            delete_files: statistics.totals.delete_files,
            log_files: (about.format == Format::Hudi)
                .then(|| self.state.files.len() as u64 - statistics.totals.data_files),
            rows_caveat: about.rows_caveat.clone(),
            other_formats: Vec::new(),
            bytes: statistics.totals.bytes,
            history_bytes_estimate: history.held_bytes,
            bytes_to_free_estimate: history.bytes_to_free,
            columns: current.definition.fields.iter().map(|field| field.name.clone()).collect(),
            refs: Vec::new(),
            holds: holds::among(&current.definition.properties),
            findings: self.findings(&statistics, &history),
            unavailable,
            notices: about.notices.iter().chain(&self.state.unreadable).cloned().collect(),
            problems: statistics.problems.clone(),
        }
    }

    pub(super) fn properties(&self) -> Properties {
        let definition = &self.state.definition;
        let mut files: Vec<_> = self
            .past()
            .steps
            .iter()
            .rev()
            .take(METADATA_FILES_LISTED)
            .map(|step| (step.file.clone(), step.at_ms))
            .collect();
        files.dedup_by(|a, b| a.0 == b.0);
        let mut properties = vec![(format!("{} protocol", self.about().format.title()), definition.protocol.clone())];
        properties.extend(secrets::shown_pairs(&definition.properties));
        Properties { properties, metadata_files: files }
    }

    pub(super) fn raw_metadata(&self, file: Option<&str>, paging: Paging) -> Result<RawMetadata> {
        let file = file.unwrap_or(&self.about().metadata_file);
        Ok(raw_metadata(file, self.line.raw(file)?, paging))
    }

    fn rows_change_24h(&self) -> Option<i64> {
        let (about, steps) = (self.about(), &self.past().steps);
        let then = steps.iter().rev().find(|step| step.at_ms <= about.context.clock.now_ms() - text::DAY_MS)?;
        let now = steps.last().filter(|_| self.shown == about.current)?;
        Some(difference(then.change?.total_rows?, now.change?.total_rows?))
    }

    /// Worst first.
    fn findings(&self, statistics: &Statistics, history: &HistorySize) -> Vec<Finding> {
        let mut findings: Vec<_> =
            self.past().open_flags(&self.annotations).into_iter().map(|open| self.suspicious(open)).collect();
        findings.sort_by_key(|finding| Reverse(finding.severity));
        findings.truncate(SUSPICIOUS_LISTED);
        // A commit that could not be read just now may be the suspicious one.
        let passing = self.past().passing.as_ref().map(|error| &error.message);
        findings.extend(statistics.problems.first().or(passing).map(|problem| unreadable(problem)));
        findings.extend(small_files(statistics.rows()));
        findings.extend(self.line.findings(&self.state, history));
        findings.sort_by_key(|finding| Reverse(finding.severity));
        findings
    }

    fn suspicious(&self, open: OpenFlag) -> Finding {
        let about = self.about();
        let is_about_rows = matches!(open.flag.kind, FlagKind::RowLoss | FlagKind::RowGrowth);
        let fix = open.before.filter(|_| is_about_rows).map(|before| {
            if open.commit == about.current || !about.format.has(ActionKind::Revert) {
                Request::rollback(before)
            } else {
                Request::Revert { snapshot: open.key.clone(), branch: None }
            }
        });
        suspicious(open.flag, open.title, open.key, fix)
    }
}
