//! The form that asks about rows: a SQL filter, a point in time and a choice of columns.

use lakeward_model::{Error, ErrorKind, Format, TableSummary};
use leptos::prelude::*;

use super::{rows_query, sql::examples};
use crate::{
    api::rows::Sample,
    url::Url,
    visit::Visit,
    widgets::{
        block, card, failure, folded,
        forms::{checkbox, get_form, submit, text_field},
        muted, paragraph, parts, section_at, span, styled_link,
    },
};

/// Keys that belong to one answer, and go when the question changes.
const OF_THE_ANSWER: [&str; 4] = ["page", "seen", "count", "from"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Preview,
    Explain,
    Find,
}

impl Purpose {
    /// The page's section, the form's title and the label of the button that leads there.
    fn words(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Preview => ("rows", "Choose rows", "Show rows"),
            Self::Explain => ("explain", "Explain what a filter skips", "Explain"),
            Self::Find => ("find", "Find the commits that changed some rows", "Find the commit"),
        }
    }
}

pub(super) fn form(
    visit: &Visit,
    purpose: Purpose,
    summary: &TableSummary,
    sample: &Sample,
    error: Option<&Error>,
) -> AnyView {
    let url = visit.url.without(&OF_THE_ANSWER);
    let (_, title, label) = purpose.words();
    let elsewhere = |other: Purpose| {
        let (section, _, label) = other.words();
        view! { <button class="button" formaction=Url::table(&visit.table(), section).to_string()>{label}</button> }
    };
    let others = [Purpose::Preview, Purpose::Explain, Purpose::Find].into_iter().filter(|other| *other != purpose);
    // Enter presses the first button.
    let buttons = block("actions", parts![submit("button primary", label), others.map(elsewhere).collect::<Vec<_>>()]);
    let example = match summary.format {
        Format::Iceberg => "main, a tag, an id or a time".to_owned(),
        format => format!("{} or time", format.snapshot()),
    };
    let at = text_field(&url, "at", "As of", example);
    let columns = (purpose == Purpose::Preview && !sample.columns.is_empty()).then(|| columns(&url, summary, sample));
    let replaced: &[&str] = if columns.is_some() { &["where", "at", "column"] } else { &["where", "at"] };
    let line = block("filters", parts![filter_field(&url, sample, error), at, buttons]);
    card(title, get_form("fields", &url, replaced, parts![line, advice(&url, sample, error), columns]))
}

/// The field for a SQL condition. [`advice`] belongs below it.
pub(super) fn filter_field(url: &Url, sample: &Sample, error: Option<&Error>) -> AnyView {
    let typed = url.query.text("where").unwrap_or_default();
    // The other typed fields name snapshots, and a wrong one of those is not found rather than invalid.
    let is_wrong = !typed.is_empty() && error.is_some_and(|error| error.kind == ErrorKind::Invalid);
    let input = view! {
        <input
            type="text"
            name="where"
            value=typed
            placeholder=examples(sample).into_iter().next().unwrap_or_default()
            spellcheck="false"
            autocapitalize="none"
            aria-invalid=is_wrong.then_some("true")
            aria-describedby="advice"
        />
    };
    view! { <label class="field sql">{span("", "Filter (SQL)")} {input}</label> }.into_any()
}

/// What went wrong, and filters to try.
pub(super) fn advice(url: &Url, sample: &Sample, error: Option<&Error>) -> AnyView {
    let example = |filter: String| styled_link("mono", &url.with("where", &filter), filter);
    let links: Vec<_> = examples(sample).into_iter().map(example).collect();
    let syntax = muted("Compare, or use IN, BETWEEN, IS NULL and LIKE 'a%', with AND, OR and NOT.");
    let hints = paragraph("hints small", parts![(!links.is_empty()).then(|| muted("Try")), links, syntax]);
    section_at("advice", block("fields", parts![error.map(failure), hints]))
}

fn columns(url: &Url, summary: &TableSummary, sample: &Sample) -> AnyView {
    let chosen = rows_query(&url.query).columns;
    let own: Vec<&str> = sample.columns.iter().map(|column| column.name.as_str()).collect();
    let has_lineage =
        summary.format == Format::Iceberg && summary.format_version.parse().is_ok_and(|version: u32| version > 2);
    let lineage: &[&str] = if has_lineage { &["_row_id", "_last_updated_sequence_number"] } else { &[] };
    let hidden = ["_file", "_pos"].iter().chain(lineage).filter(|name| !own.contains(name));
    let choice = |name: &&str| checkbox("column", name, chosen.iter().any(|known| known == name), *name);
    let choices: Vec<_> = own.iter().chain(hidden).map(choice).collect();
    let title = match chosen.len() {
        0 => format!("Columns: all {}", own.len()),
        some => format!("Columns: {some} chosen"),
    };
    let hint = muted("With none ticked, the table's own columns are shown.");
    folded(title, !chosen.is_empty(), block("hints", parts![choices, hint]))
}
