//! Every partition spec and sort order, with the live data that lies under each.

use lakeward_model::{Format, Layout, Result, TableSummary, text};
use leptos::prelude::*;

use super::evolve::layout_forms;
use crate::{
    api::tables::load_partitioning,
    formats::words,
    layout::{Screen, table_frame::table_screen},
    visit::Visit,
    widgets::{
        Tone, badge, bar, block, card,
        commits::file_rows,
        grid::{grid, left, right, wrapping},
        mono, muted, paragraph, parts, problems, since, views,
    },
};

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    table_screen(&visit, "partitioning", load_partitioning(visit.place()).await?, |summary, (layouts, columns)| {
        let current = layouts.specs.iter().find(|spec| spec.current);
        let (format, unread) = (summary.format, problems(&super::unreported(summary, &layouts.problems)));
        if format != Format::Iceberg {
            return parts![
                unread,
                card("Partition columns", list(summary, &layouts.specs, "This table records none."))
            ];
        }
        parts![
            unread,
            card("Partition specs", list(summary, &layouts.specs, "This table records no partition spec.")),
            card("Sort orders", list(summary, &layouts.sort_orders, "This table records no sort order.")),
            block("question", layout_forms(summary, &columns, current)),
        ]
    })
}

fn list(summary: &TableSummary, layouts: &[Layout], when_empty: &str) -> AnyView {
    let format = summary.format;
    let headings = [
        right("Id"),
        wrapping("Layout").class("key"),
        wrapping("In use").minor(),
        right(words(format).data_files_heading),
        right("Rows").minor(),
        right("Size"),
        left("Share of live data").minor(),
    ];
    let all_bytes = layouts.iter().map(|layout| layout.live.bytes).fold(0, u64::saturating_add);
    let rows = layouts.iter().map(|layout| {
        views![
            muted(layout.id.to_string()),
            describe(format, layout),
            muted(since(layout.since)),
            text::count(layout.live.data_files),
            file_rows(summary, layout.live.rows),
            text::bytes(layout.live.bytes),
            bar(Tone::Accent, layout.live.bytes, all_bytes, share(layout.live.bytes, all_bytes)),
        ]
    });
    grid(&headings, rows, when_empty)
}

fn describe(format: Format, layout: &Layout) -> AnyView {
    let fields = layout.fields.iter().map(|field| {
        let transform = if format == Format::Iceberg { format!("{} of ", field.transform) } else { String::new() };
        let detail = if field.detail.is_empty() { String::new() } else { format!(": {}", field.detail) };
        paragraph("muted small", format!("{transform}{}{detail}", field.source))
    });
    parts![mono(&layout.label), layout.current.then(|| badge(Tone::Accent, "current")), fields.collect::<Vec<_>>()]
}

/// Never rounds a remainder away, since the question is whether anything is left.
pub(super) fn share(part: u64, whole: u64) -> String {
    match (part as f64 * 100.0 / whole.max(1) as f64).round() as u64 {
        0 if part > 0 => "<1%".to_owned(),
        100 if part < whole => ">99%".to_owned(),
        percent => format!("{percent}%"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_keep_a_remainder_visible() {
        assert_eq!([0, 1, 380, 999, 1000].map(|part| share(part, 1000)), ["0%", "<1%", "38%", ">99%", "100%"]);
        assert_eq!(share(0, 0), "0%");
    }
}
