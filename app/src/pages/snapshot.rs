//! One snapshot: its summary, its parent and children, and the files that it added and removed.

use lakeward_model::{Format, Result, SnapshotView, TableSummary, text};
use leptos::prelude::*;

use super::{
    SHORT_PAGE,
    commit_actions::{from_this_point, rows_and_remedies},
    history_panel::{flags, origin},
};
use crate::{
    api::tables::load_snapshot,
    formats::words,
    layout::{Screen, table_frame::table_screen},
    visit::Visit,
    widgets::{
        action, block, card, card_with, columns,
        commits::{badges, commit_list, row_change},
        copyable, fact, facts,
        files::{describe_partitions, file_changes},
        grid::pairs,
        link, mono, parts, problems,
    },
};

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    let paging = visit.query().paging("page", SHORT_PAGE)?;
    let reading = load_snapshot(visit.place(), visit.param("snapshot").parse()?, paging).await?;
    table_screen(&visit, "history", reading, |summary, snapshot| {
        let commit = &snapshot.commit;
        let children =
            card("Children", commit_list(&visit, summary.format, &snapshot.children, "No commit builds on this one."));
        let written = card("Summary, as written", pairs(&snapshot.summary, "The writer left no summary."));
        parts![
            problems(&snapshot.problems),
            columns(parts![about(&visit, summary, &snapshot), children], actions(&visit, summary, &snapshot)),
            file_changes(&visit, summary.format, &snapshot.files, commit.parent, commit.id),
            written,
        ]
    })
}

fn about(visit: &Visit, summary: &TableSummary, snapshot: &SnapshotView) -> AnyView {
    let commit = &snapshot.commit;
    let (heading, is_iceberg) = (words(summary.format).snapshot_heading, summary.format == Format::Iceberg);
    let manifests = visit.section("manifests").with("at", commit.id);
    let schema = |id| link(&visit.section("schema").with("version", id), format!("version {id}"));
    let id = (heading, fact(copyable(commit.id.to_string())));
    let contents = [
        ("Rows", fact(row_change(commit))),
        ("Partitions", fact(describe_partitions(&snapshot.files))),
        ("Sequence number", fact(snapshot.sequence_number.to_string()).filter(|_| is_iceberg)),
        ("Schema", snapshot.schema_id.map(schema)),
        ("Manifests", fact(link(&manifests, text::counted(snapshot.manifests, "manifest"))).filter(|_| is_iceberg)),
        ("Manifest list", snapshot.manifest_list.as_deref().map(|path| mono(text::file_name(path)))),
    ];
    let known = facts([id].into_iter().chain(origin(visit, summary.format, commit)).chain(contents));
    let lineage = super::lineage::offer(visit, summary, "commit", commit.id, "Lineage");
    let title = format!("{heading}: {}", commit.operation);
    card_with(title, parts![badges(commit), lineage], parts![flags(&commit.flags), known])
}

fn actions(visit: &Visit, summary: &TableSummary, snapshot: &SnapshotView) -> AnyView {
    let id = snapshot.commit.id;
    let head = summary.current.filter(|head| *head != id);
    let compare = head.map(|head| visit.section("compare").with("from", id).with("to", head));
    let buttons = parts![
        rows_and_remedies(visit, summary, &snapshot.commit),
        compare.map(|url| action("button", &url, format!("Compare with {}", words(summary.format).head), None)),
        action("button", &visit.section("files").with("at", id), "Browse the table as it was", None),
        action("button", &visit.section("history").with("select", id), "Show in the history", None),
    ];
    card("From here", parts![block("buttons", buttons), from_this_point(summary, &snapshot.commit)])
}
