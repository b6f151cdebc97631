//! Where a table's storage goes, for the Storage page.

use std::collections::{BTreeMap, HashSet};

use lakeward_model::{ExpireRequest, Request, Result, ShareKind, StorageReport, StorageShare, text};
use lakeward_storage::Location;

use crate::{
    survey::{Fate, Neighbours, References, survey},
    table::Table,
};

pub(crate) fn report(table: &Table, others: &[(String, Location)]) -> Result<StorageReport> {
    let (references, now_ms, retention_ms) = (References::of(table)?, table.now_ms(), table.head.file_retention_ms()?);
    let neighbours = Neighbours { tables: others, files: &HashSet::new() };
    let mut sums: BTreeMap<Fate, (u64, u64)> = BTreeMap::new();
    for (file, fate) in survey(table, &references, &neighbours, now_ms.saturating_sub(retention_ms), now_ms)? {
        let (files, bytes) = sums.entry(if fate == Fate::Young { Fate::Foreign } else { fate }).or_default();
        (*files, *bytes) = (*files + 1, *bytes + file.bytes);
    }
    let waits = format!(
        "left the table within its retention of {}, so a vacuum keeps them for now",
        text::duration(retention_ms)
    );
    let kinds = [
        (Fate::Live, ShareKind::LiveData, "Live data", ""),
        (Fate::Vector, ShareKind::LiveDeletes, "Deletion vectors", ""),
        (Fate::Held, ShareKind::Refs, "Under a legal hold", "belong to a version that is under a legal hold"),
        (Fate::Recent, ShareKind::History, "Removed within the retention", &waits),
        (
            Fate::Expired,
            ShareKind::Expirable,
            "Removed before the retention",
            "left the table before its retention, and wait for a vacuum",
        ),
        (Fate::Log, ShareKind::Metadata, "Log", "are the log"),
        (
            Fate::Orphan,
            ShareKind::Orphans,
            "Unknown to the log",
            "are unknown to the log; a vacuum deletes those that no other format in the folder needs",
        ),
        (
            Fate::Foreign,
            ShareKind::Other,
            "Hidden, new or another table's",
            "are hidden, too new to judge or another table's, so a vacuum leaves them",
        ),
    ];
    let (mut shares, mut explanations) = (Vec::new(), Vec::new());
    for (fate, kind, label, why) in kinds {
        let (files, bytes) = sums.get(&fate).copied().unwrap_or_default();
        let fix = (fate.goes() && files > 0).then(|| Request::Expire(ExpireRequest::default()));
        shares.push(StorageShare { kind, label: label.to_owned(), files, bytes, fix });
        explanations.extend(
            (files > 0 && !why.is_empty())
                .then(|| (bytes, format!("{} in {} {why}.", text::bytes(bytes), text::counted(files, "file")))),
        );
    }
    explanations.sort_by_key(|(bytes, _)| std::cmp::Reverse(*bytes));
    Ok(StorageReport {
        files: shares.iter().map(|share| share.files).sum(),
        bytes: shares.iter().map(|share| share.bytes).sum(),
        shares,
        refs: Vec::new(),
        explanations: explanations.into_iter().map(|(_, sentence)| sentence).collect(),
        problems: references
            .missing
            .iter()
            .take(5)
            .map(|file| format!("{file} is live, but does not exist."))
            .collect(),
    })
}
