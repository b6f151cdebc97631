//! A table in a few figures, with its findings and its properties.

use lakeward_model::*;

use super::Views;
use crate::{Inspector, holds, raw_metadata, statistics, statistics::Health};

/// Older ones are reached through the log.
const METADATA_FILES_LISTED: usize = 100;

impl Views {
    pub(super) fn summary(&self, name: &TableName) -> TableSummary {
        let (info, steps, statistics) = (self.info(), &self.past().steps, self.statistics());
        let current = self.line.state(None).unwrap_or_else(|_| self.state.clone());
        let unavailable = statistics::unavailable(info.format, |action| self.line.permits(action));
        let has_log_files = self.state.files.iter().any(|file| !file.is_data());
        // What cannot be read is a finding of its own.
        let history = self.line.history_size(&self.annotations).unwrap_or_default().given(&unavailable);
        let health = Health {
            format: info.format,
            current: info.current,
            unavailable,
            history,
            flagged: self.past().flagged(info.format, self.commits(), &self.annotations),
            // A commit that could not be read just now may be the suspicious one.
            other_problem: self
                .past()
                .transient_failure
                .clone()
                .or(self.noticed().unjudged())
                .map(|error| error.to_string()),
            own_findings: self.line.findings(&self.state, &history),
        };
        TableSummary {
            format_version: info.format_version.clone(),
            uuid: Some(info.uuid.clone()),
            location: info.folder.to_string(),
            metadata_file: info.folder.join(&info.metadata_file).to_string(),
            shown: self.shown.map(SnapshotId),
            snapshots: steps.len() as u64,
            oldest_snapshot_ms: steps.first().map(|step| step.at_ms),
            last_commit_ms: steps.last().map(|step| step.at_ms),
            rows_estimated: has_log_files,
            rows_change_24h: self.rows_change_24h().filter(|_| !has_log_files),
            log_files: (info.format == Format::Hudi)
                .then(|| self.state.files.len() as u64 - statistics.totals.data_files),
            rows_caveat: info.rows_caveat.clone(),
            columns: current.definition.fields.iter().map(|field| field.name.clone()).collect(),
            holds: holds::among(&current.definition.properties),
            notices: info.notices.iter().chain(&self.state.unreadable).cloned().collect(),
            ..statistics.summary(name, health)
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
        let mut properties = vec![(format!("{} protocol", self.info().format.title()), definition.protocol.clone())];
        properties.extend(secrets::shown_pairs(&definition.properties));
        Properties { properties, metadata_files: files }
    }

    pub(super) fn raw_metadata(&self, file: Option<&str>, paging: Paging) -> Result<RawMetadata> {
        let file = file.unwrap_or(&self.info().metadata_file);
        Ok(raw_metadata(file, self.line.raw(file)?, paging))
    }

    fn rows_change_24h(&self) -> Option<i64> {
        let (info, steps) = (self.info(), &self.past().steps);
        let then = steps.iter().rev().find(|step| step.at_ms <= info.context.clock.now_ms() - text::DAY_MS)?;
        let now = steps.last().filter(|_| self.shown == info.current)?;
        Some(difference(then.change?.total_rows?, now.change?.total_rows?))
    }
}
