//! What speaks against a flagged change: its figures beside the usual ones, their plots, and the rows that it changed.

use lakeward_model::{
    ChangeKind, ErrorKind, Flag, FlaggedChange, IncidentPart, Measure, Result, RowDiff, Series, text,
};
use leptos::prelude::*;

use crate::{
    api::incidents::Particulars,
    charts::{
        series::{PlotSize, series_chart},
        trend::{self, trend_chart},
    },
    url::{Url, word},
    widgets::{
        Stat, action, block, card, card_with, commits::diff_url, empty, fact, facts, figures, muted, paragraph, parts,
        rows::change_table,
    },
};

pub(super) fn measured(change: &FlaggedChange) -> AnyView {
    let show = |flag: &Flag| {
        let reading = flag.reading.as_ref().map(|reading| {
            let measured = Stat::new("Measured", &reading.measured, &flag.label).bad_if(flag.is_open());
            figures([measured, Stat::new("Usual", &reading.usual, reading.measure.title())])
        });
        let threshold = paragraph("muted small", format!("Threshold: {}", flag.threshold));
        block("flag", parts![reading, paragraph("", flag.why.clone()), threshold])
    };
    card("What was measured", change.flags.iter().map(show).collect::<Vec<_>>())
}

pub(super) fn cards(part: &IncidentPart, change: &FlaggedChange, particulars: &Particulars) -> AnyView {
    let plots: Vec<_> = particulars.plots.iter().map(|(measure, series)| plot(part, change, measure, series)).collect();
    let trend = (!particulars.trend.is_empty()).then(|| {
        let chart =
            |class, size| block(class, trend_chart(&part.table.id, &particulars.trend, trend::Measure::Rows, size));
        card("Rows over time", parts![chart("on-wide", (760, 180)), chart("on-narrow", (344, 160))])
    });
    parts![plots, trend, changed_rows(part, change, particulars)]
}

fn plot(part: &IncidentPart, change: &FlaggedChange, measure: &Measure, series: &Result<Series>) -> AnyView {
    let table = &part.table.id;
    let column = match measure {
        Measure::Nulls(column) | Measure::Range(column) => {
            let url = Url::table(table, "columns").with("column", column).with_all("commit", change.commit);
            Some(block("actions", action("button small", &url, "Show the column", None)))
        }
        _ => None,
    };
    let body = match series {
        Ok(series) => series_chart(table, series, change.commit, PlotSize::Large),
        Err(error) if error.kind == ErrorKind::Denied => {
            empty("This plot shows values, so it needs the rows permission.")
        }
        Err(error) => empty(error.message.clone()),
    };
    card_with(measure.title(), column, body)
}

fn changed_rows(part: &IncidentPart, change: &FlaggedChange, particulars: &Particulars) -> AnyView {
    let Some(commit) = change.commit else { return ().into_any() };
    let Some(rows) = &particulars.rows else {
        return card("Changed rows", empty("Seeing them needs the rows permission for this table."));
    };
    let is_expired = rows.as_ref().is_err_and(|error| error.kind == ErrorKind::NotFound);
    let url = diff_url(&part.table.id, change.before, commit);
    let whole = (!is_expired).then(|| block("actions", action("button small", &url, "Show all changed rows", None)));
    let partitions =
        (!particulars.partitions.is_empty()).then(|| facts([("Partitions", fact(particulars.partitions.join(", ")))]));
    let sample = match rows {
        Ok(diff) if diff.changes.is_empty() => empty("It changed no row."),
        Ok(diff) => parts![paragraph("", muted(counts(diff))), change_table(&diff.columns, &diff.changes)],
        Err(error) => empty(error.message.clone()),
    };
    card_with("Changed rows", whole, parts![partitions, sample])
}

/// Like `1,200 added, 3 removed. The first 8:`
fn counts(diff: &RowDiff) -> String {
    let mut counts = Vec::new();
    for kind in [ChangeKind::Added, ChangeKind::Removed, ChangeKind::Updated] {
        let count = diff.counts.of(Some(kind));
        if count > 0 {
            counts.push(format!("{} {}", text::count(count), word(kind)));
        }
    }
    let shown = diff.changes.len() as u64;
    let sampled = if shown < diff.counts.of(None) { format!(" The first {shown}:") } else { String::new() };
    format!("{}.{sampled}", counts.join(", "))
}
