//! Each column's share of nulls and range over time, and one column's large plots.

use lakeward_model::{ColumnHistory, Error, Permission, Result, Series, SnapshotId, TableId};
use leptos::prelude::*;

use super::LONG_PAGE;
use crate::{
    api::tables::load_columns,
    charts::series::{PlotSize, series_chart},
    layout::{Screen, table_frame::table_screen},
    url::Url,
    visit::Visit,
    widgets::{
        Tone, action, badge, card, card_with, failure,
        grid::{grid, left, pager, right, wrapping},
        link, muted, paragraph, parts, span, views,
    },
};

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    let query = visit.query();
    let (commit, paging) = (query.integer("commit")?.map(SnapshotId), query.paging("page", LONG_PAGE)?);
    table_screen(&visit, "columns", load_columns(visit.place()).await?, |summary, columns| {
        let sees_ranges = visit.actor.may(Permission::Rows, &summary.table);
        let chosen = query.get("column").map(|name| match columns.iter().find(|column| column.name == name) {
            Some(column) => plots(&visit, column, commit, sees_ranges),
            None => {
                failure(&Error::not_found(format!("The table has no column {name} now. Choose one of those below.")))
            }
        });
        let mut headings = vec![wrapping("Column"), right("Latest nulls"), left("Nulls over time").minor()];
        if sees_ranges {
            headings.extend([wrapping("Latest range"), left("Range over time").minor()]);
        }
        let page = paging.cut(columns);
        let rows = page.items.iter().map(|column| cells(&visit, column, commit));
        let list = grid(&headings, rows, "No column of this table has statistics.");
        let note = format!(
            "Each figure is of the rows that one commit wrote, by its files' statistics. {}",
            if sees_ranges { "Numbers, dates and times have a range." } else { "Ranges need the rows permission." }
        );
        parts![chosen, card("Columns", parts![paragraph("muted", note), list, pager(&visit.url, "page", &page)])]
    })
}

fn cells(visit: &Visit, column: &ColumnHistory, commit: Option<SnapshotId>) -> Vec<AnyView> {
    let small = |series: &Series| series_chart(&visit.table(), series, commit, PlotSize::Small);
    let name = parts![
        link(&visit.url.with("column", &column.name), span("strong", &column.name)),
        " ",
        span("mono muted", &column.type_name),
        " ",
        (!column.flagged_commits().is_empty()).then(|| badge(Tone::Warn, "flagged")),
    ];
    let latest = |series: &Series| series.latest().unwrap_or_else(|| "–".to_owned());
    views![
        name,
        latest(&column.nulls),
        small(&column.nulls),
        column.range.as_ref().map(latest),
        column.range.as_ref().map(small),
    ]
}

fn plots(visit: &Visit, column: &ColumnHistory, commit: Option<SnapshotId>, sees_rows: bool) -> AnyView {
    let table = visit.table();
    let large = |series: &Series| {
        let plot = series_chart(&table, series, commit, PlotSize::Large);
        let is_marked = series.points.iter().any(|point| point.commit == commit);
        let diff =
            commit.filter(|_| is_marked && sees_rows).map(|commit| Url::table(&table, "diff").with("to", commit));
        let changed_rows = diff.map(|url| action("button small", &url, "Changed rows", None));
        card_with(series.measure.title(), changed_rows, parts![reading(&table, series, commit), plot])
    };
    // What is wrong comes first.
    let mut all: Vec<&Series> = [&column.nulls].into_iter().chain(&column.range).collect();
    all.sort_by_key(|series| !series.points.iter().any(|point| point.flagged));
    all.into_iter().map(large).collect::<Vec<_>>().into_any()
}

/// The marked commit's figure beside the usual one, or else the latest commit's.
fn reading(table: &TableId, series: &Series, commit: Option<SnapshotId>) -> Option<AnyView> {
    let marked = series.points.iter().find(|point| commit.is_some() && point.commit == commit);
    let point = marked.or(series.points.last())?;
    let label = if marked.is_some() { "This commit" } else { "Latest commit" };
    let usual = point.usual.map(|usual| muted(format!(" · usually {}", series.unit.show_range(usual))));
    let history = Url::table(table, "history").with_all("select", point.commit);
    Some(paragraph("", parts![link(&history, label), ": ", span("strong", series.unit.show_range(point.value)), usual]))
}
