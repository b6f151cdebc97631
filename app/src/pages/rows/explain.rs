//! What a filter lets a scan skip, and how well each column is clustered for skipping.

use lakeward_model::{
    ActionKind, Clustering, CompactRequest, Explanation, Format, PruningLevel, RefKind, Request, Result, Skipped,
    TableSummary, text,
};
use leptos::prelude::*;

use super::{filter::Purpose, filtered_screen, sql::identifier};
use crate::{
    api::rows::{Pruning, load_explanation},
    formats::words,
    layout::Screen,
    pages::plan::request::plan_url,
    visit::Visit,
    widgets::{
        Stat, Tone, action, badge, bar, block, card, empty, figures,
        grid::{grid, left, right, wrapping},
        list, mono, muted, paragraph, parts, span, views,
    },
};

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    let loaded = load_explanation(visit.place(), visit.query().text("where")).await;
    filtered_screen(&visit, Purpose::Explain, loaded, |summary, Pruning { explanation, partition_columns }| {
        if explanation.snapshot.is_none() {
            return card("Pruning", empty("Nothing has been written to this table yet."));
        }
        parts![
            figures(stats(summary.format, &explanation)),
            funnel(&visit, &explanation.levels),
            clustering(&visit, summary, &explanation.clustering, &partition_columns),
            (!explanation.notes.is_empty()).then(|| card("Notes", list("muted", explanation.notes.clone()))),
        ]
    })
    .await
}

fn stats(format: Format, explanation: &Explanation) -> Vec<Stat> {
    let Explanation { bytes_to_read, table_bytes, rows_to_read, table_rows, delete_files, .. } = *explanation;
    let before = if format == Format::Iceberg { ", before deletes" } else { "" };
    let mut stats = vec![
        Stat::new("Data to read", text::bytes(bytes_to_read), format!("of {}", text::bytes(table_bytes))),
        Stat::new("Rows to read", text::count(rows_to_read), format!("of {}{before}", text::count(table_rows))),
    ];
    // Hudi's log files are not read.
    if format != Format::Hudi {
        stats.push(Stat::new(words(format).amendments_heading, text::count(delete_files), "may apply to what is read"));
    }
    stats
}

fn funnel(visit: &Visit, levels: &[PruningLevel]) -> AnyView {
    let subtitle = match visit.query().get("where") {
        Some(_) => "Each level looks only at what the one above has kept.",
        None => "Without a filter nothing is skipped. Give one above.",
    };
    let levels: Vec<_> = levels.iter().map(level).collect();
    card("Pruning", parts![paragraph("muted subtitle", subtitle), view! { <ol class="funnel">{levels}</ol> }])
}

fn level(level: &PruningLevel) -> AnyView {
    let kept = format!("{} of {} kept", text::count(level.kept), text::counted(level.total, &level.unit));
    let share = format!("{}%", (level.kept as f64 * 100.0 / level.total.max(1) as f64).ceil());
    let gauge = view! { <svg class="gauge" aria-hidden="true"><rect width=share height="100%"></rect></svg> };
    let reason = |skipped: &Skipped| {
        let count = format!("{} skipped by ", text::counted(skipped.count, &level.unit));
        let example = paragraph("muted small", format!("like {}", skipped.example));
        parts![paragraph("", parts![count, mono(&skipped.condition)]), example]
    };
    let reasons: Vec<_> = level.skipped.iter().map(reason).collect();
    let nothing = if level.total == 0 { "Nothing left to look at." } else { "Nothing skipped." };
    let why = if reasons.is_empty() { muted(nothing) } else { reasons.into_any() };
    view! { <li>{block("", parts![span("strong", &level.title), gauge, muted(kept)])} {block("", why)}</li> }.into_any()
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Partitioned,
    TooFewFiles,
    Good,
    Partial,
    Poor,
}

/// Judges by the share of the other files that a search opens besides the one that it must.
fn verdict(files: u64, overlap: f64) -> Verdict {
    if files < 2 {
        return Verdict::TooFewFiles;
    }
    match (overlap - 1.0) / (files - 1) as f64 {
        ..=0.1 => Verdict::Good,
        ..=0.5 => Verdict::Partial,
        _ => Verdict::Poor,
    }
}

fn clustering(visit: &Visit, summary: &TableSummary, columns: &[Clustering], partition_columns: &[String]) -> AnyView {
    let headings = [
        wrapping("Column"),
        left("Clustering"),
        left("Files opened for one value"),
        right("Files with bounds").minor(),
        right(""),
    ];
    let mut columns: Vec<_> = columns.iter().collect();
    columns.sort_by_key(|column| !column.in_filter);
    let rows = columns.into_iter().map(|column| {
        let is_partitioned = partition_columns.contains(&column.column);
        let verdict = if is_partitioned { Verdict::Partitioned } else { verdict(column.files, column.overlap) };
        let (tone, word) = match verdict {
            Verdict::Partitioned => (Tone::Good, "partitioned"),
            Verdict::TooFewFiles => (Tone::Plain, "one file"),
            Verdict::Good => (Tone::Good, "good"),
            Verdict::Partial => (Tone::Warn, "partial"),
            Verdict::Poor => (Tone::Bad, "poor"),
        };
        let opened = format!("{:.1} of {}", column.overlap, text::count(column.files));
        let needs_sorting = column.in_filter && matches!(verdict, Verdict::Partial | Verdict::Poor);
        views![
            parts![mono(&column.column), column.in_filter.then(|| badge(Tone::Accent, "in the filter"))],
            badge(tone, word),
            bar(tone, column.overlap.round() as u64, column.files, opened),
            text::count(column.files_with_bounds),
            needs_sorting.then(|| sort_button(visit, summary, &column.column)),
        ]
    });
    let subtitle = "One file for one value is perfect. Sorting helps where a partition fills several files.";
    let list = block("stacked", grid(&headings, rows, "No file records the bounds of a column."));
    card("Clustering", parts![paragraph("muted subtitle", subtitle), list])
}

fn sort_button(visit: &Visit, summary: &TableSummary, column: &str) -> AnyView {
    let at = visit.query().get("at").filter(|at| *at != "main");
    let branch = summary.refs.iter().find(|known| known.kind == RefKind::Branch && Some(known.name.as_str()) == at);
    let is_past = branch.is_none() && summary.shown != summary.current;
    let unavailable = summary.why_unavailable(ActionKind::Compact);
    let request = Request::Compact(CompactRequest {
        sort: Some(identifier(column)),
        branch: branch.map(|branch| branch.name.clone()),
        rewrite_all: true,
        ..CompactRequest::default()
    });
    let unavailable = unavailable.or(is_past.then_some(match summary.format {
        Format::Iceberg => "Only the head of a branch can be compacted.",
        Format::Delta | Format::Hudi => "Only the table's latest files can be rewritten.",
    }));
    let url = plan_url(&visit.table(), &request);
    block(
        "actions",
        action("button small primary", &url, format!("{}, sorted by it…", words(summary.format).compact), unavailable),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clustering_is_judged_against_the_number_of_files() {
        let judged = [(1, 1.0), (2, 1.0), (2, 2.0), (1000, 30.0), (100, 30.0)].map(|(files, of)| verdict(files, of));
        assert_eq!(judged, [Verdict::TooFewFiles, Verdict::Good, Verdict::Poor, Verdict::Good, Verdict::Partial]);
    }
}
