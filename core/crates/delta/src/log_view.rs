//! The log as a list of its files, and one commit as text.

use std::cmp::Reverse;

use lakeward_model::{Error, Figure, LogEntry, LogView, Paging, Result, SnapshotId, text};
use lakeward_storage::StoredEntry;
use serde_json::Value as Json;

use crate::{listing::Checkpoint, log::parse_lines, past::readable, table::Table};

pub(crate) fn entries(table: &Table, paging: Paging) -> LogView {
    let (listing, head, past) = (&table.log.listing, &table.head, table.log.past());
    let in_use = head.checkpoint.as_ref();
    let first_replayed = in_use.map_or(0, |checkpoint| checkpoint.version + 1);
    let entry = |name: String, kind: &str, state: &str, files: &[StoredEntry]| LogEntry {
        name,
        commit: None,
        kind: kind.to_owned(),
        state: state.to_owned(),
        needs_attention: false,
        time: files.iter().filter_map(|file| file.modified_ms).max().map(text::time).unwrap_or_default(),
        detail: String::new(),
        bytes: files.iter().map(|file| file.bytes).sum(),
        file: None,
    };
    let commits = past.steps.iter().zip(listing.commits.values()).map(|(step, file)| {
        let state = if step.id >= first_replayed { "replayed" } else { "in a checkpoint" };
        let plain = entry(step.id.to_string(), "commit", state, std::slice::from_ref(file));
        let (time, detail) = (text::time(step.at_ms), step.operation.clone());
        (
            (step.id, 0),
            LogEntry { commit: Some(SnapshotId(step.id)), time, detail, file: Some(step.file.clone()), ..plain },
        )
    });
    let checkpoints = listing.checkpoints.iter().map(|checkpoint| {
        let (state, needs_attention) = match in_use {
            _ if !checkpoint.is_complete() => ("incomplete", true),
            Some(used) if used.files == checkpoint.files => ("in use", false),
            Some(used) if used.version >= checkpoint.version => ("superseded", false),
            _ => ("unreadable", true),
        };
        let (kind, detail) = describe(table, checkpoint, state == "in use");
        let plain = entry(checkpoint.version.to_string(), kind, state, &checkpoint.files);
        ((checkpoint.version, 2), LogEntry { needs_attention, detail, ..plain })
    });
    let compactions = listing.compactions.iter().map(|(first, last, file)| {
        ((*last, 1), entry(format!("{first}–{last}"), "log compaction", "optional", std::slice::from_ref(file)))
    });
    let mut all: Vec<_> = commits.chain(checkpoints).chain(compactions).collect();
    all.sort_by_key(|(order, _)| Reverse(*order));

    let bytes = all.iter().map(|(_, entry)| entry.bytes).chain(listing.sidecars.iter().map(|file| file.bytes)).sum();
    let retention = head
        .log_retention_ms()
        .map_or_else(|_| "its retention cannot be read".to_owned(), |ms| format!("kept for {}", text::duration(ms)));
    let oldest = listing.commits.keys().next().map(|first| format!("from version {first}")).unwrap_or_default();
    let figures = vec![
        Figure::new("Commits", text::count(listing.commits.len() as u64), oldest),
        Figure::new(
            "Checkpoint",
            in_use.map_or_else(|| "none".to_owned(), |used| format!("version {}", used.version)),
            "where a reader starts",
        ),
        Figure::new(
            "Replayed",
            text::count((head.version + 1 - first_replayed).unsigned_abs()),
            "commits that every reader goes through",
        ),
        Figure::new("Log size", text::bytes(bytes), retention),
    ];
    LogView { figures, entries: paging.cut(all).map(|(_, entry)| entry), notes: past.gaps.clone() }
}

fn describe(table: &Table, checkpoint: &Checkpoint, is_in_use: bool) -> (&'static str, String) {
    let sidecars = is_in_use
        .then(|| table.log.checkpoint(checkpoint).ok())
        .flatten()
        .map_or(0, |actions| actions.sidecars.len() as u64);
    match checkpoint.parts {
        2.. => ("multi-part checkpoint", format!("{} of {} parts", checkpoint.files.len(), checkpoint.parts)),
        _ if sidecars > 0 => ("v2 checkpoint", text::counted(sidecars, "sidecar")),
        _ => (if checkpoint.has_uuid { "v2 checkpoint" } else { "checkpoint" }, String::new()),
    }
}

/// Statistics hold values of rows, which only a file's own page shows, to those who may see them.
pub(crate) fn raw(table: &Table, name: &str) -> Result<Json> {
    let mut commits = table.log.listing.commits.values().map(|file| &file.location);
    let file = commits.find(|file| file.as_str() == name || file.below(&table.info.folder) == Some(name));
    let file = file.ok_or_else(|| Error::not_found(format!("{name} is not a commit in this table's log.")))?;
    let mut lines: Vec<Json> = parse_lines(&table.log.store.get(file)?).map_err(|cause| Error::damaged(file, cause))?;
    for action in lines.iter_mut().filter_map(Json::as_object_mut).flat_map(|line| line.values_mut()) {
        *action = readable(action.take());
        if let Some(statistics) = action.get_mut("stats") {
            *statistics = "(on the file's page)".into();
        }
    }
    Ok(lines.into())
}
