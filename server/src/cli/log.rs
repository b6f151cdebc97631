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
    output::cells,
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
    cells![entry.name, entry.kind, state, entry.time, bytes(entry.bytes), entry.detail]
}

/// Newest first.
fn slice_lines(group: &FileGroup) -> impl Iterator<Item = [String; 6]> {
    group.slices.iter().map(|slice| {
        let base = if slice.base_file.is_some() { bytes(slice.base_bytes) } else { "none".to_owned() };
        let logs = count(slice.log_files.len() as u64);
        cells![group.partition, group.id, slice.instant, base, logs, bytes(slice.log_bytes)]
    })
}
