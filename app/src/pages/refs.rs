//! A table's branches and tags, each with the changes that it allows.

use lakeward_model::{ActionKind, Error, Format, RefKind, RefView, Result, TableSummary, text};
use leptos::prelude::*;

use super::LONG_PAGE;
use crate::{
    api::tables::load_summary,
    layout::{Screen, table_frame::framed},
    url::{Url, word},
    visit::Visit,
    widgets::{
        action, block, card_with,
        commits::snapshot_link,
        failure,
        grid::{grid, left, pager, right, wrapping},
        link, muted, offer, parts, views,
    },
};

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    let summary = load_summary(visit.place()).await?;
    if summary.format != Format::Iceberg {
        let error = Error::not_found("Only Iceberg tables have branches and tags.");
        return Ok(framed(&visit, "refs", &summary, failure(&error)));
    }
    let mut refs: Vec<_> = summary.refs.iter().collect();
    refs.sort_by_key(|known| (known.name != "main", known.kind == RefKind::Tag));
    let page = visit.query().paging("page", LONG_PAGE)?.cut(refs);
    let headings = [
        wrapping("Name"),
        left("Kind"),
        left("Snapshot").minor(),
        left("Committed").minor(),
        wrapping("Retention").minor(),
        right("Change").class("links"),
    ];
    let rows = page.items.iter().map(|known| cells(&visit, &summary, known));
    let new = parts![
        offer("button small", &summary, ActionKind::Tag, "New tag…"),
        offer("button small", &summary, ActionKind::Branch, "New branch…"),
        offer("button small", &summary, ActionKind::CherryPick, "Cherry-pick or publish…"),
    ];
    let list =
        parts![grid(&headings, rows, "There is no branch until the first commit."), pager(&visit.url, "page", &page)];
    Ok(framed(&visit, "refs", &summary, card_with("Branches and tags", block("actions", new), list)))
}

fn cells(visit: &Visit, summary: &TableSummary, known: &RefView) -> Vec<AnyView> {
    views![
        link(&visit.section("").with("at", &known.name), known.name.clone()),
        muted(word(known.kind)),
        snapshot_link(&visit.table(), known.snapshot),
        muted(known.at_ms.map(text::time).unwrap_or_default()),
        retention(known),
        changes(summary, known),
    ]
}

fn retention(known: &RefView) -> AnyView {
    let rules = [
        known
            .min_snapshots_to_keep
            .map(|kept| format!("keeps at least {}", text::counted(kept.unsigned_abs(), "snapshot"))),
        known.max_snapshot_age_ms.map(|ms| format!("keeps snapshots for {}", text::duration(ms))),
        known.max_ref_age_ms.map(|ms| format!("expires at an age of {}", text::duration(ms))),
    ];
    let rules: Vec<_> = rules.into_iter().flatten().collect();
    if rules.is_empty() { muted("default") } else { rules.join(", ").into_any() }
}

fn changes(summary: &TableSummary, known: &RefView) -> AnyView {
    let (is_branch, is_main) = (known.kind == RefKind::Branch, known.name == "main");
    let own = if is_branch { ActionKind::Branch } else { ActionKind::Tag };
    let url = |kind: ActionKind, key| Url::table(&summary.table.id, kind.name()).with(key, &known.name);
    let (forward, back) = (ActionKind::FastForward, ActionKind::Rollback);
    let choices = [
        (is_branch && !is_main, forward, url(forward, "to").with("branch", "main"), "Publish…"),
        (is_branch, forward, url(forward, "branch"), "Fast-forward…"),
        (is_branch && !is_main, back, url(back, "branch"), "Roll back…"),
        (!is_main, own, url(own, "name").with_flag("replace", true), "Move…"),
        (true, own, url(own, "name").with_flag("ask", true), "Retention…"),
        (!is_main, own, url(own, "name").with_flag("drop", true), "Drop…"),
    ];
    let offered = choices.into_iter().filter(|(applies, ..)| *applies);
    let links = offered.map(|(_, kind, url, label)| action("link", &url, label, summary.why_unavailable(kind)));
    block("actions", links.collect::<Vec<_>>())
}
