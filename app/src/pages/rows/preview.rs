//! A page of a table's rows, with the links that count and export them.

use lakeward_model::{Error, Format, Result, RowsView, SnapshotId, text};
use leptos::prelude::*;

use super::{filter::Purpose, filtered_screen, rows_query};
use crate::{
    api::{
        rows::{MOST_BYTES, Preview, ROWS_ON_A_PAGE, load_rows},
        tables::load_summary,
    },
    download::NotExported,
    layout::{Screen, table_frame::framed},
    url::Url,
    visit::Visit,
    widgets::{
        Tone, action, card, card_with,
        commits::snapshot_link,
        empty, failure, link, muted, notice, paragraph, parts,
        rows::{export_links, row_table},
    },
};

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    let fields = visit.query();
    let page = fields.paging("page", ROWS_ON_A_PAGE)?.page.max(1);
    let seen: Option<SnapshotId> = fields.parsed("seen", str::parse)?;
    let loaded = load_rows(visit.place(), rows_query(fields), page, fields.flag("count")).await;
    filtered_screen(&visit, Purpose::Preview, loaded, |summary, Preview { view, uncounted }| {
        let format = summary.format;
        let uncounted = uncounted.map(|error| notice(Tone::Warn, "The rows cannot be counted.", error.message, ()));
        parts![
            moved(&visit, format, seen, &view),
            uncounted,
            cut_short(&visit, &view),
            rows(&visit, format, &view, page)
        ]
    })
    .await
}

/// The answer to a download that failed before its first bytes.
pub(crate) async fn export_failure_page(visit: Visit) -> Result<Screen> {
    let error = visit.extension::<NotExported>().map_or_else(|| Error::failed("Nothing was exported."), |why| why.0);
    let summary = load_summary(visit.place()).await?;
    let back = paragraph("", link(&same_rows(&visit, "rows"), "Back to the rows"));
    Ok(framed(&visit, "rows", &summary, card("These rows cannot be exported", parts![failure(&error), back])))
}

fn same_rows(visit: &Visit, section: &str) -> Url {
    let query = rows_query(visit.query());
    visit.section(section).with_all("where", query.filter).with_all("column", query.columns)
}

/// Paging does not pin the snapshot, since that would also bring back the schema that it was written under.
fn moved(visit: &Visit, format: Format, seen: Option<SnapshotId>, view: &RowsView) -> Option<AnyView> {
    let seen = seen.filter(|seen| view.snapshot != Some(*seen))?;
    let stay =
        action("button", &visit.url.with("at", seen), format!("Stay at {} {}", format.snapshot(), seen.short()), None);
    Some(notice(Tone::Warn, "", "The table has changed since the last page, so rows may repeat or be missed.", stay))
}

fn cut_short(visit: &Visit, view: &RowsView) -> Option<AnyView> {
    view.cut_short.then(|| {
        let title = format!("Reading stopped after about {}, so more rows may match.", text::bytes(MOST_BYTES));
        let why = action("button", &same_rows(visit, "explain"), "See what the filter skips", None);
        notice(Tone::Warn, title, "Narrow the filter, or export: an export reads everything.", why)
    })
}

fn rows(visit: &Visit, format: Format, view: &RowsView, page: usize) -> AnyView {
    let source =
        view.snapshot.map(|id| parts![muted(format!("of {}", format.snapshot())), snapshot_link(&visit.table(), id)]);
    let total = match view.total {
        Some(total) => muted(format!("· {}", text::counted(total, "row"))),
        None => link(&visit.url.with_flag("count", true), "Count them"),
    };
    let body =
        if view.rows.is_empty() { empty(why_empty(visit, format, view)) } else { row_table(&view.columns, &view.rows) };
    card_with(
        "Rows",
        parts![source, total, export_links("Export all pages", &same_rows(visit, "export"))],
        parts![body, pager(visit, view, page)],
    )
}

fn why_empty(visit: &Visit, format: Format, view: &RowsView) -> String {
    let words = match view {
        RowsView { snapshot: None, .. } => "Nothing has been written to this table yet.",
        RowsView { cut_short: true, .. } => "No row for this page in the part that was read.",
        RowsView { offset: 1.., total: None | Some(1..), .. } => "This page lies past the last row.",
        _ if visit.query().get("where").is_some() => {
            "No row matches. If some once did, \"Find the commit\" shows where they went."
        }
        _ => return format!("This {} has no rows.", format.snapshot()),
    };
    words.to_owned()
}

/// The total is often unknown, so there is no last page to go to.
fn pager(visit: &Visit, view: &RowsView, page: usize) -> Option<AnyView> {
    if page == 1 && !view.more {
        return None;
    }
    let url = visit.url.with_all("seen", view.snapshot);
    let at_start = (page == 1).then_some("This is the first page.");
    let at_end = (!view.more).then_some("No further rows were found.");
    let steps = parts![
        muted(position(view)),
        action("button small", &url.without(&["page", "seen"]), "First", at_start),
        action("button small", &url.with("page", page - 1), "Previous", at_start),
        action("button small", &url.with("page", page.saturating_add(1)), "Next", at_end),
    ];
    Some(view! { <nav class="pager" aria-label="Pages">{steps}</nav> }.into_any())
}

fn position(view: &RowsView) -> String {
    if view.rows.is_empty() {
        return String::new();
    }
    let of = view.total.map(|total| format!(" of {}", text::count(total))).unwrap_or_default();
    format!("{}–{}{of}", text::count(view.offset + 1), text::count(view.offset + view.rows.len() as u64))
}
