//! The demo's suggestions, taken from what its tables need now.

use lakeward_model::{FindingKind, Format, TableRow, TableSummary};
use leptos::prelude::*;

use crate::{
    url::Url,
    widgets::{block, card, copyable, muted, paragraph, parts, span, styled_link},
};

/// What to try on the table with this finding: where to start, a title and a sentence.
const SUGGESTIONS: [(FindingKind, &str, &str, &str); 3] = [
    (
        FindingKind::SuspiciousCommit,
        "history",
        "Take back a bad commit",
        "See what the flagged commit did, then revert it and keep the later commits.",
    ),
    (
        FindingKind::SmallFiles,
        "files",
        "Compact a hotspot",
        "Select the hot cells of the heat map and merge their small files.",
    ),
    (
        FindingKind::OldSnapshots,
        "expire",
        "Expire old snapshots",
        "See exactly what would be freed, and why each other snapshot stays.",
    ),
];

pub(super) fn welcome(rows: &[TableRow]) -> AnyView {
    // The suggestions are in Iceberg's words.
    let summaries = rows.iter().filter_map(|row| row.summary.as_ref());
    let tables: Vec<&TableSummary> = summaries.filter(|table| table.format == Format::Iceberg).collect();
    let suggestions = SUGGESTIONS.iter().filter_map(|(kind, section, title, sentence)| {
        let table = &best_example(&tables, *kind)?.table;
        let words = parts![span("title", *title), span("mono", table.qualified()), muted(*sentence)];
        Some(styled_link("suggestion", &Url::table(&table.id, section), words))
    });
    let own = parts![
        muted("This is a sample warehouse. For your own tables, with every change turned off: "),
        copyable("lakeward serve /path/to/warehouse --read-only"),
    ];
    card("Three things to try", parts![block("thirds", suggestions.collect::<Vec<_>>()), paragraph("", own)])
}

/// The table that shows this finding best or, once it is fixed, the largest in that respect.
fn best_example<'a>(tables: &[&'a TableSummary], kind: FindingKind) -> Option<&'a TableSummary> {
    tables.iter().copied().max_by_key(|table| {
        let found = table.findings.iter().filter(|finding| finding.kind == kind);
        let fixable = found.map(|finding| (finding.fix.is_some(), finding.severity)).max();
        let extent = match kind {
            FindingKind::SmallFiles => table.small_files,
            FindingKind::OldSnapshots => table.bytes_to_free_estimate,
            _ => table.rows,
        };
        (fixable, extent)
    })
}
