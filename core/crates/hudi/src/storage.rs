//! Where the bytes in a table's folder go.

use std::collections::{HashMap, HashSet};

use lakeward_model::{CompactRequest, ExpireRequest, Request, ShareKind, StorageReport, StorageShare, text};
use lakeward_table::{Annotations, HistorySize, linear::LinearTable};

use crate::{contents::is_metadata, plan::RETAINED_COMMITS, table::Hudi};

const SHARES: [(ShareKind, &str); 6] = [
    (ShareKind::LiveData, "Latest base files"),
    (ShareKind::LiveDeletes, "Log files of the latest slices"),
    (ShareKind::History, "Older slices that the cleaner keeps"),
    (ShareKind::Expirable, "Older slices that a clean would delete"),
    (ShareKind::Metadata, "Timeline and metadata table"),
    (ShareKind::Other, "Uncommitted and other files"),
];

impl Hudi {
    pub(crate) fn history_size(&self, annotations: &Annotations) -> HistorySize {
        let report = self.storage_report(annotations);
        let bytes = |kind| report.shares.iter().find(|share| share.kind == kind).map_or(0, |share| share.bytes);
        let bytes_to_free = bytes(ShareKind::Expirable);
        HistorySize {
            held_bytes: bytes(ShareKind::History).saturating_add(bytes_to_free),
            bytes_to_free,
            files_to_free: None,
        }
    }

    pub(crate) fn storage_report(&self, annotations: &Annotations) -> StorageReport {
        let (slices, folder) = (&self.contents.slices, &self.source.folder);
        let (for_undo, _) = self.commits_for_undo(&self.past().notice(self, annotations), annotations);
        let cleanable = self.cleanable(self.first_of_last(RETAINED_COMMITS.max(for_undo)));
        let cleanable: HashSet<_> = cleanable.iter().map(|life| &life.file.path).collect();
        let kinds = slices.lives.iter().map(|life| {
            let kind = match slices.is_live_now(life) {
                true if life.file.is_log() => ShareKind::LiveDeletes,
                true => ShareKind::LiveData,
                false if cleanable.contains(&life.file.path) => ShareKind::Expirable,
                false => ShareKind::History,
            };
            (life.file.path.as_str(), kind)
        });
        let kinds: HashMap<_, _> = kinds.collect();
        let others = lakeward_gc::Guard::new(annotations).other_folders(folder);
        let nested: Vec<_> =
            others.iter().flatten().filter_map(|(_, other)| Some(format!("{}/", other.below(folder)?))).collect();
        let mut shares =
            SHARES.map(|(kind, label)| StorageShare { kind, label: label.to_owned(), files: 0, bytes: 0, fix: None });
        for (path, bytes) in self.contents.listing.own_files() {
            let kind = match kinds.get(path) {
                Some(kind) => *kind,
                None if is_metadata(path) || text::file_name(path).starts_with(".hoodie_partition_metadata") => {
                    ShareKind::Metadata
                }
                None if nested.iter().any(|other| path.starts_with(other)) => continue,
                None => ShareKind::Other,
            };
            if let Some(share) = shares.iter_mut().find(|share| share.kind == kind) {
                (share.files, share.bytes) = (share.files + 1, share.bytes.saturating_add(bytes));
                share.fix = match kind {
                    ShareKind::LiveDeletes => Some(Request::Compact(CompactRequest::default())),
                    ShareKind::Expirable => Some(Request::Expire(ExpireRequest::default())),
                    _ => None,
                };
            }
        }
        let damage = self.contents.commits.iter().filter_map(|commit| commit.damage.clone());
        let problems = damage.chain(others.err().map(|error| error.message)).collect();
        StorageReport::new(shares.into(), problems, |share| {
            let (bytes, files) = (text::bytes(share.bytes), text::counted(share.files, "file"));
            (share.kind != ShareKind::LiveData && share.bytes > 0)
                .then(|| format!("{} take {bytes}, in {files}.", share.label))
        })
    }
}
