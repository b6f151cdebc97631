//! What deserves attention in a table, each with what was measured, its threshold and its fix.

use std::cmp::Reverse;

use lakeward_format::{
    findings::{SUSPICIOUS_LISTED, finding, small_files, suspicious, suspicious_title, unreadable},
    flags,
};
use lakeward_model::{
    CompactRequest, ExpireRequest, Finding, FindingKind, FlagKind, HistoryRow, Request, Severity, Standing,
    text::{count, counted},
};

use super::{
    Commits, Inspector,
    events::{Timeline, schema_key},
    schema_changes,
    statistics::Statistics,
};
use crate::{ops::expire::Retention, spec::schema::Schema};

const EXPIRABLE_SNAPSHOTS: u64 = 20;
/// As a share of the data files.
const DELETE_FILES_PERCENT: u64 = 10;
const FEWEST_DELETE_FILES: u64 = 5;
/// Java merges manifests at this count, so more than that means that nobody does.
const MANIFESTS: u64 = 100;
const ENTRIES_PER_MANIFEST: u64 = 100;

impl Inspector {
    /// Worst first.
    pub(super) fn findings(&self, commits: &Commits<'_>, statistics: &Statistics) -> Vec<Finding> {
        let mut findings: Vec<_> = self.suspicious_commits(commits).chain(self.dropped_columns(commits)).collect();
        findings.sort_by_key(|finding| Reverse(finding.severity));
        findings.truncate(SUSPICIOUS_LISTED);
        let upkeep = [
            self.unreadable(statistics),
            small_files(statistics.partitions.iter().map(|(_, row)| row)),
            delete_files(statistics),
            self.old_snapshots(),
            manifests(statistics),
        ];
        findings.extend(upkeep.into_iter().flatten());
        findings.sort_by_key(|finding| Reverse(finding.severity));
        findings
    }

    /// A commit that has left main or been reverted is dealt with, whether or not anybody acknowledged it.
    fn suspicious_commits<'a>(&'a self, commits: &'a Commits<'_>) -> impl Iterator<Item = Finding> + 'a {
        let on_main = commits.oldest_first.iter().rev().filter(|snapshot| commits.standing(snapshot) == Standing::Main);
        on_main.filter(|snapshot| !commits.reverts.contains_key(&snapshot.id)).filter_map(|snapshot| {
            let flag = commits.flags_of(snapshot.id).into_iter().find(|flag| flag.acknowledged.is_none())?;
            let parent = self.table.metadata.parent(snapshot).filter(|_| flag.kind != FlagKind::NewWriter);
            let title = suspicious_title(snapshot.operation(), snapshot.timestamp_ms, &flag);
            Some(suspicious(
                flag,
                title,
                snapshot.id.to_string(),
                parent.map(|parent| match self.table.metadata.head_id() {
                    Some(head) if head == snapshot.id => Request::rollback(parent.id),
                    _ => Request::Revert { snapshot: snapshot.id.to_string(), branch: None },
                }),
            ))
        })
    }

    /// Only while a retained snapshot predates the drop; older ones are history.
    fn dropped_columns(&self, commits: &Commits<'_>) -> Vec<Finding> {
        let Some(oldest) = commits.oldest_first.first().filter(|_| self.may_have_dropped_columns(commits)) else {
            return Vec::new();
        };
        let mut rows = Timeline::of(&self.table).schema_rows(commits);
        rows.retain(|(_, row)| oldest.timestamp_ms < row.at_ms);
        rows.sort_by_key(|(_, row)| Reverse(row.at_ms));
        let finding = |(id, row): (i32, HistoryRow)| {
            let flag = row.flags().iter().find(|flag| flag.acknowledged.is_none())?.clone();
            let title = format!("Schema {id} {}", flag.label);
            Some(suspicious(flag, title, row.key, None))
        };
        rows.into_iter().filter_map(finding).collect()
    }

    /// Spares most tables the reading of their metadata log, which alone tells which schema followed which.
    fn may_have_dropped_columns(&self, commits: &Commits<'_>) -> bool {
        let (metadata, current) = (&self.table.metadata, self.table.metadata.schema());
        let oldest_in_use =
            metadata.snapshots.iter().filter_map(|snapshot| snapshot.schema_id).min().unwrap_or(i32::MAX);
        let steps = metadata.schemas.windows(2).map(|pair| (&pair[0], &pair[1]));
        let acknowledged = |schema: &Schema| commits.annotations.acknowledgements.get(&schema_key(schema.schema_id));
        // Java goes back to an earlier schema if a drop leads to the same columns, and can do so more than once.
        let since_ms = acknowledged(current).map_or(i64::MIN, |acknowledged| acknowledged.at_ms);
        let unseen =
            metadata.ancestry(metadata.head_id().unwrap_or(-1)).take_while(|on_main| on_main.timestamp_ms > since_ms);
        let left = unseen.filter_map(|on_main| on_main.schema_id).max().filter(|id| *id > current.schema_id);
        steps
            .filter(|(_, after)| oldest_in_use < after.schema_id && after.schema_id <= current.schema_id)
            .filter(|(_, after)| acknowledged(after).is_none())
            .chain(left.and_then(|id| Some((metadata.schema_by_id(id)?, current))))
            .any(|(before, after)| !flags::of_schema(&schema_changes(before, after)).is_empty())
    }

    fn unreadable(&self, statistics: &Statistics) -> Option<Finding> {
        let problem = self.table.metadata.contradiction.as_ref().or(statistics.problems.first())?;
        Some(unreadable(problem))
    }

    fn old_snapshots(&self) -> Option<Finding> {
        let (metadata, request) = (&self.table.metadata, ExpireRequest::default());
        let retention = Retention::estimate(metadata, &request, self.table.now_ms()).ok()?;
        let expirable = retention.expiring.len() as u64;
        (expirable >= EXPIRABLE_SNAPSHOTS).then(|| {
            let measured = format!(
                "{} of {} are past their retention",
                count(expirable),
                counted(metadata.snapshots.len() as u64, "snapshot")
            );
            let threshold = counted(EXPIRABLE_SNAPSHOTS, "snapshot");
            finding(
                FindingKind::OldSnapshots,
                Severity::Info,
                "Old snapshots",
                measured,
                threshold,
                Some(Request::Expire(request)),
            )
        })
    }
}

fn delete_files(statistics: &Statistics) -> Option<Finding> {
    let (deletes, data) = (statistics.totals.delete_files, statistics.totals.data_files);
    (deletes >= FEWEST_DELETE_FILES && deletes * 100 >= data * DELETE_FILES_PERCENT).then(|| {
        let measured = format!(
            "{} for {}, which every query has to merge",
            counted(deletes, "delete file"),
            counted(data, "data file")
        );
        let threshold = format!("{FEWEST_DELETE_FILES} files and {DELETE_FILES_PERCENT}% of the data files");
        let fix = Request::Compact(CompactRequest { delete_file_threshold: Some(1), ..CompactRequest::default() });
        finding(FindingKind::DeleteFiles, Severity::Warning, "Many delete files", measured, threshold, Some(fix))
    })
}

fn manifests(statistics: &Statistics) -> Option<Finding> {
    let (manifests, files) = (statistics.manifests, statistics.totals.data_files + statistics.totals.delete_files);
    (manifests > MANIFESTS && files / manifests < ENTRIES_PER_MANIFEST).then(|| {
        let measured = format!("{} list {}", counted(manifests, "manifest"), counted(files, "file"));
        let threshold = format!("over {MANIFESTS}, with under {ENTRIES_PER_MANIFEST} files each");
        let fix = Some(Request::RewriteManifests(Default::default()));
        finding(FindingKind::ManyManifests, Severity::Info, "Many small manifests", measured, threshold, fix)
    })
}
