//! Where a table's storage goes, for the Storage page.

use std::collections::BTreeMap;

use lakeward_model::{ExpireRequest, Request, Result, ShareKind, StorageReport, StorageShare, text};
use lakeward_table::Annotations;

use crate::{
    survey::{Fate, References, spare_needed, survey},
    table::Table,
};

pub(crate) fn report(table: &Table, annotations: &Annotations) -> Result<StorageReport> {
    let references = References::of(table, table.undo_point(annotations)?.as_ref())?;
    let (now_ms, retention_ms) = (table.now_ms(), table.head.file_retention_ms()?);
    let cutoff_ms = now_ms.saturating_sub(retention_ms);
    let guard = lakeward_gc::Guard::new(annotations);
    let others = guard.other_folders(&table.info.folder);
    let mut surveyed = survey(table, &references, others.as_deref().unwrap_or_default(), cutoff_ms, now_ms)?;
    let mut problems: Vec<_> =
        references.missing.iter().take(5).map(|file| format!("{file} is live, but does not exist.")).collect();
    problems.extend(spare_needed(&mut surveyed, &guard).err().or(others.err()).map(|cause| cause.message));
    let mut sums: BTreeMap<Fate, (u64, u64)> = BTreeMap::new();
    for (file, fate) in surveyed {
        let share = match fate {
            Fate::Young | Fate::InSymlinkManifest => Fate::Foreign,
            Fate::ForUndo => Fate::Recent,
            other => other,
        };
        let (files, bytes) = sums.entry(share).or_default();
        (*files, *bytes) = (*files + 1, *bytes + file.bytes);
    }
    let waits = format!(
        "left the table within its retention of {}, or after a suspicious commit, so a vacuum keeps them for now",
        text::duration(retention_ms)
    );
    let kinds = [
        (Fate::Live, ShareKind::LiveData, "Live data", ""),
        (Fate::Vector, ShareKind::LiveDeletes, "Deletion vectors", ""),
        (Fate::Held, ShareKind::Refs, "Under a legal hold", "belong to a version that is under a legal hold"),
        (Fate::Recent, ShareKind::History, "Removed, and still kept", &waits),
        (
            Fate::Expired,
            ShareKind::Expirable,
            "Removed before the retention",
            "left the table before its retention, and wait for a vacuum",
        ),
        (Fate::Log, ShareKind::Metadata, "Log", "are the log"),
        (Fate::Orphan, ShareKind::Orphans, "Unknown to the log", "are unknown to the log, and wait for a vacuum"),
        (
            Fate::Foreign,
            ShareKind::Other,
            "Hidden, new or another table's",
            "are hidden, too new to judge, or needed by another table or reader, so a vacuum leaves them",
        ),
    ];
    let shares = kinds.map(|(fate, kind, label, _)| {
        let (files, bytes) = sums.get(&fate).copied().unwrap_or_default();
        let fix = (fate.goes() && files > 0).then(|| Request::Expire(ExpireRequest::default()));
        StorageShare { kind, label: label.to_owned(), files, bytes, fix }
    });
    Ok(StorageReport::new(shares.into(), problems, |share| {
        let (.., why) = kinds.iter().find(|(_, kind, ..)| *kind == share.kind)?;
        (share.files > 0 && !why.is_empty())
            .then(|| format!("{} in {} {why}.", text::bytes(share.bytes), text::counted(share.files, "file")))
    }))
}
