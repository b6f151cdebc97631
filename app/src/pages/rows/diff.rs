//! The rows in which two snapshots differ, or which one commit changed.

use lakeward_model::{ChangeKind, Commit, DiffQuery, Error, Format, Paging, Result, RowDiff, TableSummary, text};
use leptos::prelude::*;

use super::filter::{advice, filter_field};
use crate::{
    api::rows::{ROWS_ON_A_PAGE, Sample, load_diff},
    formats::words,
    layout::{Screen, table_frame::framed},
    pages::commit_actions::remedies,
    url::{Fields, Url, word},
    visit::Visit,
    widgets::{
        action, block, card, card_with,
        commits::{badges, full_snapshot_link},
        empty, fact, facts,
        forms::{get_form, submit, text_field},
        grid::pager,
        muted, paragraph, parts,
        rows::{change_table, column_counts, export_links},
        span,
    },
};

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    let fields = visit.query();
    let query = diff_query(fields)?;
    let only = query.only;
    let paging = fields.paging("page", ROWS_ON_A_PAGE)?;
    let reading = load_diff(visit.place(), query, paging.page).await?;
    let summary = &reading.summary;
    let body = match &reading.content {
        _ if summary.snapshots == 0 => card("Changed rows", empty("Nothing has been written to this table yet.")),
        Ok(diff) => parts![
            card("Compare rows", parts![form(&visit, summary.format, Ok(diff)), ends(&visit, summary, diff)]),
            changes(&visit, summary.format, diff, only, paging),
        ],
        Err(error) => card("Compare rows", form(&visit, summary.format, Err(error))),
    };
    Ok(framed(&visit, "history", summary, body))
}

/// The comparison that an address asks for.
pub(crate) fn diff_query(fields: &Fields) -> Result<DiffQuery> {
    Ok(DiffQuery {
        from: fields.text("from"),
        to: fields.text("to").unwrap_or_else(|| "main".to_owned()),
        filter: fields.text("where"),
        key: fields.text("key"),
        only: fields.choice("only")?,
        most_bytes: None,
    })
}

fn form(visit: &Visit, format: Format, diff: Result<&RowDiff, &Error>) -> AnyView {
    let url = visit.url.without(&["page"]);
    let sample = diff.map(sample).unwrap_or_default();
    let line = parts![
        text_field(&url, "from", "From", "the commit before"),
        text_field(&url, "to", "To", words(format).newest),
        text_field(&url, "key", "Key columns", if format == Format::Delta { "like id" } else { "the table's, if any" }),
        filter_field(&url, &sample, diff.err()),
        submit("button", "Compare"),
    ];
    get_form(
        "fields",
        &url,
        &["from", "to", "key", "where"],
        parts![block("filters", line), advice(&url, &sample, diff.err())],
    )
}

/// A changed row, less the row id that a diff adds but a filter cannot name.
fn sample(diff: &RowDiff) -> Sample {
    let first = diff.changes.first().and_then(|change| change.after.as_ref().or(change.before.as_ref()));
    let added = usize::from(diff.columns.first().is_some_and(|column| column.name == "_row_id"));
    Sample {
        columns: diff.columns.iter().skip(added).cloned().collect(),
        row: first.into_iter().flatten().skip(added).cloned().collect(),
    }
}

fn ends(visit: &Visit, summary: &TableSummary, diff: &RowDiff) -> AnyView {
    let end = |commit: &Commit| {
        let words = format!(" {}, {}, {}", commit.operation, text::time(commit.at_ms), commit.writer.label());
        parts![full_snapshot_link(&visit.table(), commit.id), muted(words), badges(commit)]
    };
    let from = diff.from.as_ref().map_or_else(|| muted("the empty table"), end);
    let change = diff.to.as_change().filter(|change| change.parent == diff.from.as_ref().map(|from| from.id));
    let files = diff.from.as_ref().map(|from| {
        let url = visit.section("compare").with("from", from.id).with("to", diff.to.id);
        action("button", &url, "Compare their files", None)
    });
    let remedies = change.map(|change| remedies(summary, &change));
    let known = facts([("From", fact(from)), ("To", fact(end(&diff.to)))]);
    block("ends", parts![known, block("actions", parts![remedies, files])])
}

fn changes(visit: &Visit, format: Format, diff: &RowDiff, only: Option<ChangeKind>, paging: Paging) -> AnyView {
    // Further pages name the snapshots, so that a new commit does not change what is compared.
    let from = diff.from.as_ref().filter(|_| visit.query().get("from").is_some()).map(|from| from.id);
    let url = visit.url.with_all("from", from).with("to", diff.to.id);
    let mut page = paging.locate(usize::try_from(diff.counts.of(only)).unwrap_or(usize::MAX));
    page.items = vec![(); diff.changes.len()];
    let list = match diff.changes.as_slice() {
        [] => empty(why_empty(visit, format, diff)),
        changes => change_table(&diff.columns, changes),
    };
    let mut download = url.without(&["page"]);
    download.path = visit.section("diff-export").path;
    let exports = (!diff.changes.is_empty()).then(|| export_links("Export all pages", &download));
    let body = parts![
        column_counts("Changed columns", &diff.changed_columns),
        list,
        pager(&url, "page", &page),
        paragraph("muted small", method(diff))
    ];
    card_with("Changed rows", parts![kinds(&url, diff, only), exports], body)
}

fn kinds(url: &Url, diff: &RowDiff, only: Option<ChangeKind>) -> AnyView {
    let choice = |kind: Option<ChangeKind>| {
        let href = url.without(&["page"]).with_all("only", kind.map(word)).to_string();
        let label = format!(" {}", kind.map_or_else(|| "in all".to_owned(), word));
        let count = span("strong", text::count(diff.counts.of(kind)));
        view! { <a href=href aria-current=(kind == only).then_some("true")>{count} {label}</a> }
    };
    let choices = [None, Some(ChangeKind::Added), Some(ChangeKind::Removed), Some(ChangeKind::Updated)].map(choice);
    view! { <nav class="choices" aria-label="Kind of change">{Vec::from(choices)}</nav> }.into_any()
}

fn why_empty(visit: &Visit, format: Format, diff: &RowDiff) -> String {
    if diff.counts.of(None) > 0 {
        "No change is of this kind.".to_owned()
    } else if visit.query().get("where").is_some() {
        "No changed row matches the filter.".to_owned()
    } else if diff.files_read > 0 {
        format!("Both {}s hold the same rows. Only their files differ, as after a compaction.", format.snapshot())
    } else {
        format!("Both {}s hold the same rows.", format.snapshot())
    }
}

fn method(diff: &RowDiff) -> String {
    let matching = match diff.matched_by.as_slice() {
        [] => "Without key columns, an update shows as one row removed and one added.".to_owned(),
        columns => format!("Rows are matched by {}.", columns.join(", ")),
    };
    format!("{matching} Read {}, {}.", text::counted(diff.files_read, "file"), text::bytes(diff.bytes_read))
}
