//! Hudi's file groups at one instant, each with its slices: a base file and the log files on top of it.

use lakeward_model::{FileGroup, FileSlice, Result, text};
use leptos::prelude::*;

use super::{LONG_PAGE, files::search};
use crate::{
    api::tables::load_file_groups,
    layout::{Screen, table_frame::table_screen},
    visit::Visit,
    widgets::{
        Tone, abridged, badge, card_with,
        files::partition_label,
        folded,
        grid::{Row, grid, left, pager, right, wrapping},
        link, mono, muted, paragraph, parts, views,
    },
};

/// A table that is never cleaned has a slice for each commit.
const MOST_SLICES: usize = 5;

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    let (wanted, paging) = (visit.query().text("search"), visit.query().paging("page", LONG_PAGE)?);
    let reading = load_file_groups(visit.place(), wanted.clone().unwrap_or_default(), paging).await?;
    table_screen(&visit, "file-groups", reading, |_, groups| {
        let headings = [
            wrapping("File group"),
            wrapping("Partition").minor(),
            left("Slice"),
            right("Base file"),
            wrapping("Log files"),
        ];
        let rows = groups.items.iter().flat_map(|group| rows(&visit, group));
        let when_empty = if wanted.is_some() { "No file group matches." } else { "There are no file groups." };
        let aside = parts![
            muted(text::counted(groups.total as u64, "file group")),
            search(&visit.url, "search", "page", "Partition or id")
        ];
        card_with("File groups", aside, parts![grid(&headings, rows, when_empty), pager(&visit.url, "page", &groups)])
    })
}

fn rows(visit: &Visit, group: &FileGroup) -> Vec<Row> {
    let row = |(index, slice): (usize, &FileSlice)| {
        let is_read = index == 0;
        let base = match &slice.base_file {
            Some(path) if is_read => {
                let file = visit.section("file").with("path", path);
                link(&file, abridged("", text::bytes(slice.base_bytes), path))
            }
            Some(path) => abridged("", text::bytes(slice.base_bytes), path),
            None => muted("none"),
        };
        let cells = views![
            is_read.then(|| mono(&group.id)),
            is_read.then(|| partition_label(&group.partition)),
            parts![mono(&slice.instant), is_read.then(|| badge(Tone::Accent, "latest"))],
            base,
            log_files(slice),
        ];
        Row { id: None, class: if is_read { "" } else { "muted" }.to_owned(), cells }
    };
    let older = group.slices.len().saturating_sub(MOST_SLICES) as u64;
    let older = (older > 0).then(|| views![(), (), muted(format!("and {}", text::counted(older, "older slice")))]);
    group.slices.iter().take(MOST_SLICES).enumerate().map(row).chain(older.map(Row::from)).collect()
}

fn log_files(slice: &FileSlice) -> AnyView {
    if slice.log_files.is_empty() {
        return muted("none");
    }
    let title =
        format!("{}, {}", text::counted(slice.log_files.len() as u64, "log file"), text::bytes(slice.log_bytes));
    let names: Vec<_> = slice.log_files.iter().map(|path| paragraph("small", mono(text::file_name(path)))).collect();
    folded(title, false, names.into_any())
}
