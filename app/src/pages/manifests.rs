//! The way down from a metadata file: a snapshot's manifest list, and one manifest's entries.

use lakeward_model::{ActionKind, ManifestList, ManifestRow, ManifestView, PartitionRange, Result, TableSummary, text};
use leptos::prelude::*;

use super::LONG_PAGE;
use crate::{
    api::tables::{load_manifest, load_manifests},
    layout::{Screen, table_frame::table_screen},
    visit::Visit,
    widgets::{
        Tone, badge, block, card, card_with,
        commits::{full_snapshot_link, snapshot_link},
        copyable, fact, facts,
        files::{file_cells, file_headings, path_link, status_badge},
        grid::{grid, left, pager, right, wrapping},
        link, mono, muted, offer, paragraph, parts, recorded, views,
    },
};

pub(crate) async fn list_page(visit: Visit) -> Result<Screen> {
    let reading = load_manifests(visit.place(), visit.query().paging("page", LONG_PAGE)?).await?;
    table_screen(&visit, "manifests", reading, |summary, list| {
        parts![trail(&visit, summary, None, None), manifest_list(&visit, summary, &list)]
    })
}

pub(crate) async fn manifest_page(visit: Visit) -> Result<Screen> {
    let fields = visit.query();
    let reading = load_manifest(visit.place(), fields.required("path")?, fields.paging("page", LONG_PAGE)?).await?;
    table_screen(&visit, "manifests", reading, |summary, view| {
        let trail = trail(&visit, summary, Some(&view.manifest.path), None);
        parts![trail, about(&visit, &view.manifest), entries(&visit, &view)]
    })
}

/// Links to each level from the metadata file down to this page.
pub(super) fn trail(visit: &Visit, summary: &TableSummary, manifest: Option<&str>, file: Option<&str>) -> AnyView {
    let step = |label: &str, target: AnyView| block("step", parts![muted(label), target]);
    let list = summary.shown.map(|id| link(&visit.section("manifests").with("at", id), mono(id.to_string())));
    let steps = parts![
        step("Metadata file", path_link(&visit.section("metadata"), &summary.metadata_file)),
        list.map(|list| step("Manifest list of snapshot", list)),
        manifest.map(|path| step("Manifest", path_link(&visit.section("manifest").with("path", path), path))),
        file.map(|path| step("File", path_link(&visit.url, path))),
    ];
    block("trail", steps)
}

fn content_badge(manifest: &ManifestRow) -> Option<AnyView> {
    manifest.holds_deletes.then(|| badge(Tone::Warn, "deletes"))
}

fn manifest_list(visit: &Visit, summary: &TableSummary, list: &ManifestList) -> AnyView {
    let headings = [
        left("Manifest").class("file-name"),
        wrapping("Partition ranges").minor(),
        left("Added by").minor(),
        right("Added"),
        right("Existing"),
        right("Deleted"),
        right("Live rows").minor(),
        right("Size").minor(),
    ];
    let manifest_page = visit.section("manifest").with_all("at", list.snapshot);
    let rows = list.manifests.items.iter().map(|manifest| {
        views![
            parts![path_link(&manifest_page.with("path", &manifest.path), &manifest.path), content_badge(manifest)],
            ranges(&manifest.ranges),
            manifest.added_by.map(|id| snapshot_link(&visit.table(), id)),
            recorded(manifest.added_files, text::count),
            recorded(manifest.existing_files, text::count),
            recorded(manifest.deleted_files, text::count),
            recorded(manifest.live_rows, text::count),
            text::bytes(manifest.bytes),
        ]
    });
    let table = grid(&headings, rows, "There are no manifests, since the table holds no files.");
    let name = list.path.as_deref().map(|path| block("muted", mono(text::file_name(path))));
    let title = text::counted(list.manifests.total as u64, "manifest");
    let rewrite = block("actions", offer("button small", summary, ActionKind::RewriteManifests, "Rewrite manifests…"));
    card_with(title, parts![name, rewrite], parts![table, pager(&visit.url, "page", &list.manifests)])
}

fn ranges(ranges: &[PartitionRange]) -> AnyView {
    if ranges.is_empty() {
        return muted("none");
    }
    ranges.iter().map(|range| paragraph("small", describe_range(range))).collect::<Vec<_>>().into_any()
}

fn describe_range(range: &PartitionRange) -> String {
    let bounds = match (range.lower.as_deref(), range.upper.as_deref()) {
        (None, None) => None,
        (Some(lower), Some(upper)) if lower == upper => Some(lower.to_owned()),
        (lower, upper) => Some(format!("{} to {}", lower.unwrap_or("unknown"), upper.unwrap_or("unknown"))),
    };
    let values = [bounds.as_deref(), range.contains_null.then_some("null"), range.contains_nan.then_some("NaN")];
    let values: Vec<_> = values.into_iter().flatten().collect();
    format!("{}: {}", range.field, if values.is_empty() { "not recorded".to_owned() } else { values.join(", ") })
}

fn about(visit: &Visit, manifest: &ManifestRow) -> AnyView {
    let sequence = format!("{} (oldest entry {})", manifest.sequence_number, manifest.min_sequence_number);
    let known = facts([
        ("Path", fact(copyable(&manifest.path))),
        ("Size", fact(text::bytes(manifest.bytes))),
        ("Added by", manifest.added_by.map(|id| full_snapshot_link(&visit.table(), id))),
        ("Sequence number", fact(sequence)),
        ("Partition spec", fact(link(&visit.section("partitioning"), manifest.spec_id.to_string()))),
        ("Partition ranges", fact(ranges(&manifest.ranges))),
    ]);
    card_with("Manifest", content_badge(manifest), known)
}

fn entries(visit: &Visit, view: &ManifestView) -> AnyView {
    let headings: Vec<_> = [left("Status")].into_iter().chain(file_headings()).collect();
    let file_page = visit.section("file").with("at", view.snapshot);
    let rows =
        view.entries.items.iter().map(|file| {
            [status_badge(file.status)].into_iter().chain(file_cells(&file_page, file)).collect::<Vec<_>>()
        });
    card("Entries", parts![grid(&headings, rows, "This manifest is empty."), pager(&visit.url, "page", &view.entries)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_tell_null_from_unknown() {
        let range = |lower: Option<&str>, upper: Option<&str>, contains_null| {
            let (lower, upper) = (lower.map(String::from), upper.map(String::from));
            describe_range(&PartitionRange { field: "region".into(), lower, upper, contains_null, contains_nan: false })
        };
        assert_eq!(range(Some("apac"), Some("us"), true), "region: apac to us, null");
        assert_eq!(range(Some("eu"), Some("eu"), false), "region: eu");
        assert_eq!(range(None, None, true), "region: null");
        assert_eq!(range(None, None, false), "region: not recorded");
    }
}
