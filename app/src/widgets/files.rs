//! Data and delete files as lists.

use lakeward_model::{EntryStatus, FileChanges, FileContent, FileRow, Format, Page, SnapshotId, Totals, text};
use leptos::prelude::*;

use super::{
    Tone, abridged, badge, card_with,
    grid::{Heading, grid, left, pager, right},
    mono, muted, parts, styled_link, views,
};
use crate::{formats::words, url::Url, visit::Visit};

/// A link that shows a file's name, cut in the middle if it is long, and its path on hover.
pub(crate) fn path_link(url: &Url, path: &str) -> AnyView {
    styled_link("", url, abridged("mono", shorten(text::file_name(path)), path))
}

/// The deepest folder that holds all these paths, with its last slash.
pub(crate) fn common_folder<'a>(mut paths: impl Iterator<Item = &'a str>) -> &'a str {
    let parent = |path: &'a str| &path[..path.rfind('/').map_or(0, |slash| slash + 1)];
    let mut folder = parent(paths.next().unwrap_or_default());
    for path in paths {
        while !path.starts_with(folder) {
            folder = parent(&folder[..folder.len() - 1]);
        }
    }
    folder
}

/// Writers put what tells their files apart at both ends of the name.
fn shorten(name: &str) -> String {
    const KEPT: usize = 22;
    let letters: Vec<char> = name.chars().collect();
    if letters.len() <= 2 * KEPT + 1 {
        return name.to_owned();
    }
    letters[..KEPT].iter().chain(&['…']).chain(&letters[letters.len() - KEPT..]).collect()
}

pub(crate) fn partition_label(label: &str) -> AnyView {
    if label.is_empty() { muted("unpartitioned") } else { mono(label) }
}

pub(crate) fn file_headings() -> [Heading; 5] {
    [left("File"), left("Partition").class("wrap").minor(), left("Format").minor(), right("Rows"), right("Size")]
}

/// `file_page` is the address of the file page at a snapshot that has these files.
pub(crate) fn file_cells(file_page: &Url, file: &FileRow) -> Vec<AnyView> {
    let name = path_link(&file_page.with("manifest", &file.manifest).with("path", &file.path), &file.path);
    let content = (file.content != FileContent::Data).then(|| badge(Tone::Warn, file.content.label()));
    views![
        parts![name, content],
        partition_label(&file.partition),
        muted(file.format.to_lowercase()),
        if file.content == FileContent::Log { muted("–") } else { text::count(file.rows).into_any() },
        text::bytes(file.bytes),
    ]
}

pub(crate) fn status_badge(status: EntryStatus) -> AnyView {
    match status {
        EntryStatus::Added => badge(Tone::Good, "added"),
        EntryStatus::Existing => badge(Tone::Plain, "existing"),
        EntryStatus::Deleted => badge(Tone::Bad, "deleted"),
    }
}

/// Like `12 data files, 1 delete file, 4,120 rows, 3.2 MiB`.
fn describe_totals(format: Format, totals: Totals) -> String {
    let words = words(format);
    let deletes =
        (totals.delete_files > 0).then(|| format!("{}, ", text::counted(totals.delete_files, words.amendment)));
    format!(
        "{}, {}{}, {}",
        text::counted(totals.data_files, words.data_file),
        deletes.unwrap_or_default(),
        text::counted(totals.rows, "row"),
        text::bytes(totals.bytes)
    )
}

/// Like `30, all region=eu`.
pub(crate) fn describe_partitions(changes: &FileChanges) -> String {
    match changes.shared_values.as_slice() {
        [] => text::count(changes.partitions),
        shared => format!("{}, all {}", text::count(changes.partitions), shared.join(" and ")),
    }
}

/// The files that `newer` has and `older` lacks, and the other way round.
pub(crate) fn file_changes(
    visit: &Visit,
    format: Format,
    changes: &FileChanges,
    older: Option<SnapshotId>,
    newer: SnapshotId,
) -> AnyView {
    let side = |title: &str, files: &Page<FileRow>, totals: Totals, at: SnapshotId| {
        let file_page = visit.section("file").with("at", at);
        let rows = files.items.iter().map(|file| file_cells(&file_page, file));
        let totals = (files.total > 0).then(|| muted(describe_totals(format, totals)));
        card_with(title, totals, parts![grid(&file_headings(), rows, "None."), pager(&visit.url, "page", files)])
    };
    parts![
        side("Files added", &changes.added, changes.added_totals, newer),
        side("Files removed", &changes.removed, changes.removed_totals, older.unwrap_or(newer)),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_common_folder_ends_at_a_slash() {
        let of = |paths: &[&'static str]| common_folder(paths.iter().copied());
        assert_eq!(of(&["/t/data/注=1/a", "/t/data/注=12/b"]), "/t/data/");
        assert_eq!(of(&["/t/a"]), "/t/");
        assert_eq!([of(&["/t/a", "s3://t/a"]), of(&[])], ["", ""]);
    }

    #[test]
    fn long_names_keep_both_ends_and_whole_characters() {
        assert_eq!(shorten("short.parquet"), "short.parquet");
        assert_eq!(
            shorten(&format!("{}.parquet", "注".repeat(60))),
            format!("{}…{}.parquet", "注".repeat(22), "注".repeat(14))
        );
    }
}
