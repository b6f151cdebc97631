//! Choosing where to roll back to.

use lakeward_model::ActionKind;
use lakeward_model::Format;
use lakeward_model::HistoryEntry;
use lakeward_model::HistoryQuery;
use lakeward_model::HistoryRow;
use lakeward_model::RefKind;
use lakeward_model::Result;
use lakeward_model::Standing;
use lakeward_model::TableSummary;
use lakeward_model::text;
use leptos::prelude::*;

use super::breadcrumbs;
use super::fields::OptionFields;
use crate::api::tables::Place;
use crate::api::tables::load_history;
use crate::formats::words;
use crate::layout::Screen;
use crate::pages::SHORT_PAGE;
use crate::visit::Visit;
use crate::widgets::Tone;
use crate::widgets::action;
use crate::widgets::block;
use crate::widgets::card;
use crate::widgets::columns;
use crate::widgets::commits::rollback_url;
use crate::widgets::commits::set_current_url;
use crate::widgets::commits;
use crate::widgets::forms::get_form;
use crate::widgets::forms::submit;
use crate::widgets::grid::grid;
use crate::widgets::grid::pager;
use crate::widgets::grid::right;
use crate::widgets::grid::wrapping;
use crate::widgets::muted;
use crate::widgets::notice;
use crate::widgets::page_heading;
use crate::widgets::paragraph;
use crate::widgets::parts;
use crate::widgets::views;

pub(super) async fn chooser(visit: &Visit) -> Result<Screen> {
    let query = HistoryQuery { paging: visit.query().paging("page", SHORT_PAGE)?, ..HistoryQuery::default() };
    let reading = load_history(Place { table: visit.table(), at: None }, query).await?;
    let (summary, rows) = (reading.summary, reading.content?.history.rows);
    let unavailable = summary.why_unavailable(ActionKind::Rollback);
    let (format, title) = (summary.format, words(summary.format).rollback);
    let mut headings = commits::headings(summary.format);
    headings.push(right(""));
    let cells = rows.items.iter().filter_map(HistoryRow::as_change).map(|row| cells(visit, &summary, &row));
    let list = parts![grid(&headings, cells, "This table has no history."), pager(&visit.url, "page", &rows)];
    let target = OptionFields::new(&visit.url, format, ActionKind::Rollback).one("to");
    let typed = parts![target, block("actions", submit("button primary", "Show the plan"))];
    let typed = card(
        format!("By {} or time", if format == Format::Iceberg { "id" } else { format.snapshot() }),
        get_form("fields", &visit.url, &["to", "page", "ask"], typed),
    );
    let subject = if format == Format::Iceberg { "main" } else { "the table" };
    let body = parts![
        breadcrumbs(&summary.table),
        page_heading(title, (), ()),
        unavailable.map(|reason| notice(Tone::Warn, "", reason.to_owned(), ())),
        paragraph(
            "muted",
            format!(
                "Choose the {} that {subject} should return to. You will see a plan before anything changes.",
                format.snapshot()
            )
        ),
        columns(card("History", list), parts![typed, (format == Format::Iceberg).then(|| tags(visit, &summary))]),
    ];
    Ok(Screen::new(title, body))
}

fn cells(visit: &Visit, summary: &TableSummary, row: &HistoryRow) -> Vec<AnyView> {
    let commit = match &row.entry {
        HistoryEntry::Commit(commit) => commit,
        HistoryEntry::Event(event) => return views![muted(format!("{}: {}", event.kind.label(), event.summary))],
        HistoryEntry::Fold(_) => return Vec::new(),
    };
    let mut cells = commits::cells(visit, commit, commits::operation(visit, commit));
    cells.push(match commit.standing {
        Standing::Main if summary.current == Some(commit.id) => {
            muted(if summary.format == Format::Iceberg { "the head" } else { "the latest" })
        }
        Standing::Main => action(
            "link",
            &rollback_url(&visit.table(), commit.id),
            "To here…",
            summary.why_unavailable(ActionKind::Rollback),
        ),
        _ if summary.format != Format::Iceberg => ().into_any(),
        _ => action(
            "link",
            &set_current_url(&visit.table(), commit.id),
            "Make current…",
            summary.why_unavailable(ActionKind::Rollback),
        ),
    });
    cells
}

fn tags(visit: &Visit, summary: &TableSummary) -> AnyView {
    let mut tags: Vec<_> = summary.refs.iter().filter(|known| known.kind == RefKind::Tag).collect();
    tags.sort_by_key(|tag| std::cmp::Reverse(tag.at_ms));
    let rows = tags.iter().take(SHORT_PAGE).map(|tag| {
        let url = visit.url.without(&["page"]).with("to", &tag.name);
        let choose = action("link", &url, &tag.name, summary.why_unavailable(ActionKind::Rollback));
        views![choose, muted(tag.at_ms.map(text::day).unwrap_or_default())]
    });
    card("Latest tags", grid(&[wrapping("Tag"), right("Committed")], rows, "This table has no tags."))
}
