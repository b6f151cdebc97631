//! All tables, with search, namespaces and each table's size and findings.

use axum::http::StatusCode;
use lakeward_model::{Result, TableList, TableRow, TableSort, TableSummary, TablesQuery, text};
use leptos::prelude::*;

use super::{LONG_PAGE, welcome};
use crate::{
    Site,
    api::tables::load_tables,
    formats::format_name,
    layout::Screen,
    url::{Url, word},
    visit::{Visit, set_status_code},
    widgets::{
        Tone, abridged, action, age, badge, block, clipped_badge,
        forms::{get_form, select_field, submit, text_field},
        grid::{Heading, grid, left, pager, right},
        muted, page_heading, parts, problems, table_name, views,
    },
};

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    let fields = visit.query();
    let query = TablesQuery {
        search: fields.get("search").map(|search| search.trim().to_owned()),
        namespace: fields.text("namespace"),
        sort: fields.choice("sort")?.unwrap_or_default(),
        paging: fields.paging("page", LONG_PAGE)?,
    };
    let list = load_tables(query.clone()).await?;
    let filtered = query.search.is_some() || query.namespace.is_some();
    let welcome = (Site::current()?.demo && !filtered).then(|| welcome::welcome(&list.tables.items));
    let is_unlisted = list.tables.total == 0 && !list.problems.is_empty();
    if is_unlisted && !filtered {
        set_status_code(StatusCode::SERVICE_UNAVAILABLE);
    }
    let when_empty = if is_unlisted {
        "No table could be listed."
    } else if filtered {
        "No table matches. Try part of a name, or all namespaces."
    } else {
        "No tables were found. Give lakeward serve a warehouse folder, a table's folder or a catalog URI."
    };
    let rows = list.tables.items.iter().map(|row| cells(&visit, row));
    let table = grid(&headings(&visit.url, query.sort), rows, when_empty);
    let new = action("button", &Url::new("/new"), "New table…", visit.why_read_only());
    let body = parts![
        page_heading("All tables", muted(text::counted(list.tables.total as u64, "table")), new),
        problems(&list.problems),
        welcome,
        block("card", parts![filters(&visit.url, &list), table, pager(&visit.url, "page", &list.tables)]),
    ];
    Ok(Screen::new("All tables", body))
}

fn filters(url: &Url, list: &TableList) -> AnyView {
    let named = list.namespaces.iter().filter(|(name, _)| !name.is_empty());
    let namespaces = named.map(|(name, tables)| (name.clone(), format!("{name} ({tables})")));
    let fields = parts![
        text_field(url, "search", "Name", "any part of it"),
        select_field(url, "namespace", "Namespace", "all", namespaces),
        submit("button", "Filter"),
    ];
    get_form("filters", url, &["search", "namespace", "page"], fields)
}

fn headings(url: &Url, sort: TableSort) -> [Heading; 7] {
    let by = |heading: Heading, order| heading.sorting(url.without(&["page"]).with("sort", word(order)), order == sort);
    [
        by(left("Table").class("wrap ascending"), TableSort::Name),
        left("Format").minor(),
        by(right("Rows"), TableSort::Rows),
        by(right("Size").minor(), TableSort::Size),
        by(right("Files").minor(), TableSort::Files),
        by(right("Last commit").minor(), TableSort::LastCommit),
        by(left("Findings").class("findings"), TableSort::Findings),
    ]
}

fn cells(visit: &Visit, row: &TableRow) -> Vec<AnyView> {
    let name = table_name(&row.table);
    let Some(summary) = &row.summary else {
        let why = muted(row.error.clone().unwrap_or_default());
        return views![name, parts![badge(Tone::Bad, "cannot be opened"), why]];
    };
    let rows = text::count(summary.rows);
    views![
        name,
        muted(format_name(summary)),
        if summary.log_files > Some(0) {
            abridged("", format!("≈ {rows}"), "An estimate: rows in base files, without the log files")
        } else if summary.rows_estimated {
            abridged("", format!("≤ {rows}"), "An estimate: rows before delete files are applied")
        } else {
            rows.into_any()
        },
        text::bytes(summary.bytes),
        text::count(summary.data_files),
        summary.last_commit_ms.map_or_else(|| muted("never"), |at_ms| age(at_ms, visit.now_ms())),
        findings(summary),
    ]
}

fn findings(summary: &TableSummary) -> AnyView {
    match summary.findings.as_slice() {
        [] => muted("none"),
        [worst, rest @ ..] => parts![
            clipped_badge(worst.severity.into(), &worst.title),
            (!rest.is_empty()).then(|| muted(format!("+{}", rest.len()))),
        ],
    }
}
