//! Commands that list Delta Lake's log, and Hudi's timeline and file groups.

use lakeward_app::formats::words;
use lakeward_model::{
    FileGroup, LogEntry, Paging, Result,
    text::{bytes, count},
};
use serde_json::json;

use super::{
    Invocation,
    args::{Table, TableAt},
};
use crate::api::{ListFileGroups, ShowLog, Viewed};

impl Invocation {
    pub(super) fn table_log(&self, table: &Table) -> Result<()> {
        let (backend, table) = self.attach(table)?;
        let Viewed { format, view: log, .. } = backend.call(ShowLog { table, paging: Paging::ALL })?;
        let entries = &log.entries.items;
        self.output.answer(&json!({"figures": log.figures, "entries": entries, "notes": log.notes}), |text| {
            let name = words(format).snapshot_heading;
            text.table([name, "Kind", "State", "Time", ">Size", "Detail"], entries.iter().map(entry_line));
            text.figures(&log.figures);
            text.paragraph("Notes", &log.notes);
        })
    }

    pub(super) fn file_groups(&self, TableAt { table, at }: TableAt) -> Result<()> {
        let (backend, table) = self.attach(&table)?;
        let groups = backend.call(ListFileGroups { table, at, search: String::new(), paging: Paging::ALL })?.view.items;
        self.output.answer(&json!({"file_groups": groups}), |text| {
            text.table(
                ["Partition", "File group", "Slice", ">Base file", ">Log files", ">Log size"],
                groups.iter().flat_map(slice_lines),
            );
        })
    }
}

fn entry_line(entry: &LogEntry) -> [String; 6] {
    let state = format!("{}{}", if entry.needs_attention { "! " } else { "" }, entry.state);
    [entry.name.clone(), entry.kind.clone(), state, entry.time.clone(), bytes(entry.bytes), entry.detail.clone()]
}

/// Newest first.
fn slice_lines(group: &FileGroup) -> impl Iterator<Item = [String; 6]> {
    group.slices.iter().map(|slice| {
        [
            group.partition.clone(),
            group.id.clone(),
            slice.instant.clone(),
            slice.base_file.as_ref().map_or_else(|| "none".to_owned(), |_| bytes(slice.base_bytes)),
            count(slice.log_files.len() as u64),
            bytes(slice.log_bytes),
        ]
    })
}
