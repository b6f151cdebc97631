//! Delta Lake's log and Hudi's timeline: each commit, checkpoint or instant as it lies in storage.

use lakeward_model::{ActionKind, Format, LogEntry, LogView, Result, TableSummary, text};
use leptos::prelude::*;

use super::LONG_PAGE;
use crate::{
    api::tables::load_log,
    formats::words,
    layout::{Screen, table_frame::table_screen},
    visit::Visit,
    widgets::{
        Tone, badge, block, card_with,
        commits::full_snapshot_link,
        figures,
        grid::{grid, left, pager, right, wrapping},
        link, long_list, mono, muted, notice, offer, parts, views,
    },
};

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    let reading = load_log(visit.place(), visit.query().paging("page", LONG_PAGE)?).await?;
    table_screen(&visit, "log", reading, |summary, log| {
        let notes = (!log.notes.is_empty()).then(|| notice(Tone::Plain, "", long_list(&log.notes), ()));
        parts![figures(&log.figures), notes, entries(&visit, summary, &log)]
    })
}

fn entries(visit: &Visit, summary: &TableSummary, log: &LogView) -> AnyView {
    let words = words(summary.format);
    let headings = [
        left(words.snapshot_heading),
        left(if summary.format == Format::Hudi { "Action" } else { "Kind" }),
        left("State"),
        wrapping("Detail").minor(),
        left("Time").minor(),
        right("Size").minor(),
        right(""),
    ];
    let rows = log.entries.items.iter().map(|entry| cells(visit, entry));
    let upkeep = [ActionKind::Checkpoint, ActionKind::CleanLog]
        .map(|kind| offer("button small", summary, kind, &format!("{}…", kind.title())));
    card_with(
        words.log_heading,
        parts![muted("newest first"), block("actions", Vec::from(upkeep))],
        parts![grid(&headings, rows, "Nothing has been written yet."), pager(&visit.url, "page", &log.entries)],
    )
}

fn cells(visit: &Visit, entry: &LogEntry) -> Vec<AnyView> {
    views![
        entry.commit.map_or_else(|| mono(&entry.name), |id| full_snapshot_link(&visit.table(), id)),
        entry.kind.clone(),
        if entry.needs_attention { badge(Tone::Warn, &entry.state) } else { muted(&entry.state) },
        entry.detail.clone(),
        muted(&entry.time),
        text::bytes(entry.bytes),
        entry.file.as_ref().map(|file| link(&visit.section("metadata").with("file", file), "Raw")),
    ]
}
