//! The findings that only Iceberg has, each with what was measured, its threshold and its fix.

use lakeward_model::{
    ExpireRequest, Finding, FindingKind, Request, Severity,
    text::{count, counted},
};
use lakeward_table::findings::{finding, many_deletes};

use super::{Commits, Inspector, statistics::Statistics};
use crate::ops::expire::Retention;

const EXPIRABLE_SNAPSHOTS: u64 = 20;

/// Java merges manifests at this count, so more than that means that nobody does.
const MANIFESTS: u64 = 100;
const ENTRIES_PER_MANIFEST: u64 = 100;

impl Inspector {
    pub(super) fn own_findings(&self, commits: &Commits<'_>, statistics: &Statistics) -> Vec<Finding> {
        [delete_files(statistics), self.old_snapshots(commits), manifests(statistics)].into_iter().flatten().collect()
    }

    fn old_snapshots(&self, commits: &Commits<'_>) -> Option<Finding> {
        let (metadata, request) = (&self.table.metadata, ExpireRequest::default());
        let retention = Retention::estimate(&self.table, commits, &request).ok()?;
        let expirable = retention.expiring.len() as u64;
        (expirable >= EXPIRABLE_SNAPSHOTS).then(|| {
            let measured = format!(
                "{} of {} are past their retention",
                count(expirable),
                counted(metadata.snapshots.len() as u64, "snapshot")
            );
            let (threshold, fix) = (counted(EXPIRABLE_SNAPSHOTS, "snapshot"), Request::Expire(request));
            finding(FindingKind::OldSnapshots, Severity::Info, "Old snapshots", measured, threshold, Some(fix))
        })
    }
}

fn delete_files(statistics: &Statistics) -> Option<Finding> {
    let (deletes, data) = (statistics.common.totals.delete_files, statistics.common.totals.data_files);
    let measured = format!(
        "{} for {}, which every query has to merge",
        counted(deletes, "delete file"),
        counted(data, "data file")
    );
    many_deletes("Many delete files", deletes, data, measured)
}

fn manifests(statistics: &Statistics) -> Option<Finding> {
    let (manifests, files) =
        (statistics.manifests, statistics.common.totals.data_files + statistics.common.totals.delete_files);
    (manifests > MANIFESTS && files / manifests < ENTRIES_PER_MANIFEST).then(|| {
        let measured = format!("{} list {}", counted(manifests, "manifest"), counted(files, "file"));
        let threshold = format!("over {MANIFESTS}, with under {ENTRIES_PER_MANIFEST} files each");
        let fix = Some(Request::RewriteManifests(Default::default()));
        finding(FindingKind::ManyManifests, Severity::Info, "Many small manifests", measured, threshold, fix)
    })
}
