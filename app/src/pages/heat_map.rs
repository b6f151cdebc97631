//! The heat map of what compaction would save. Its cells are the checkboxes of a form that plans a compaction.

use std::collections::HashMap;

use lakeward_model::{Format, HeatCell, HeatMap, PartitionRow, Partitions, text};
use leptos::prelude::*;

use crate::{
    formats::words,
    islands::HeatSelection,
    url::Url,
    visit::Visit,
    widgets::{block, card, card_with, empty, forms::get_form, link, muted, paragraph, parts, span},
};

const SHADES: [&str; 6] = ["heat-0", "heat-1", "heat-2", "heat-3", "heat-4", "heat-5"];
const TITLE: &str = "Small-file hotspots";

pub(super) fn hotspots(visit: &Visit, format: Format, partitions: &Partitions, unavailable: Option<&str>) -> AnyView {
    let (maps, compaction) = (&partitions.heat_maps, words(format).compaction);
    let wanted = maps.iter().find(|map| visit.query().get("spec") == Some(&map.spec_id.to_string()));
    let Some(map) = wanted.or(maps.first()) else {
        return card(TITLE, empty(format!("There are no {}s.", words(format).data_file)));
    };
    let most_saved = map.cells.iter().map(|cell| cell.partition.files_saved).max().unwrap_or(0);
    let cells = table(map, most_saved, compaction);
    let unavailable = unavailable.map(str::to_owned);
    let verb = words(format).compact.to_owned();
    let selection = view! { <HeatSelection verb unavailable>{cells}</HeatSelection> }.into_any();
    let form = get_form("heat-map", &Url::table(&visit.table(), "compact"), &[], selection);
    let omitted = (map.omitted > 0).then(|| {
        let omitted = text::counted(map.omitted, "partition");
        paragraph("muted small", format!("Left off the map: {omitted} that would save less. The list below has all."))
    });
    let others = maps.iter().filter(|other| other.spec_id != map.spec_id).map(|other| {
        let to_map = link(&visit.url.with("spec", other.spec_id), other.axes.clone());
        paragraph("muted small", parts![format!("Data also lies under spec {}: ", other.spec_id), to_map])
    });
    card_with(
        TITLE,
        parts![muted(&map.axes), legend(most_saved, compaction)],
        parts![form, omitted, others.collect::<Vec<_>>()],
    )
}

fn legend(most_saved: u64, compaction: &str) -> AnyView {
    if most_saved == 0 {
        return block("legend", format!("{compaction} would save no file here"));
    }
    let shades = Vec::from(SHADES.map(|shade| span(shade, "")));
    block("legend", parts![format!("files saved by {compaction}: 0"), block("shades", shades), text::count(most_saved)])
}

fn table(map: &HeatMap, most_saved: u64, compaction: &str) -> AnyView {
    let cells: HashMap<_, _> = map.cells.iter().map(|cell| ((cell.row, cell.column), cell)).collect();
    let rows = map.rows.iter().enumerate().map(|(row, label)| {
        let boxes = (0..map.columns.len()).map(|column| {
            let cell = cells
                .get(&(row, column))
                .map_or_else(|| span("vacant", ""), |cell| checkbox(cell, most_saved, compaction));
            view! { <td>{cell}</td> }
        });
        let boxes: Vec<_> = boxes.collect();
        view! { <tr><th scope="row" title=label.clone()>{label.clone()}</th> {boxes}</tr> }.into_any()
    });
    let rows: Vec<_> = rows.collect();
    let labels = map.columns.chunks(label_step(map.columns.len())).map(|run| {
        // A label over a last, short run would be cut off.
        let label = if run.len() * 10 >= map.columns.len() { run[0].clone() } else { String::new() };
        view! { <td colspan=run.len().to_string() title=label.clone()>{label.clone()}</td> }
    });
    let labels: Vec<_> = labels.collect();
    let class = if map.columns.len() > 12 { "many" } else { "" };
    view! { <table class=class><tbody>{rows}</tbody><tfoot><tr><td></td> {labels}</tr></tfoot></table> }.into_any()
}

fn checkbox(cell: &HeatCell, most_saved: u64, compaction: &str) -> AnyView {
    let partition = &cell.partition;
    let words = describe(partition, compaction);
    view! {
        <input
            type="checkbox"
            name="partition"
            value=partition.key.clone()
            class=SHADES[shade(partition.files_saved, most_saved)]
            aria-label=words.clone()
            title=words
            data-column=cell.column
            data-row=cell.row
            data-files=partition.data_files
            data-saved=partition.files_saved
        />
    }
    .into_any()
}

fn describe(partition: &PartitionRow, compaction: &str) -> String {
    let label = if partition.label.is_empty() { "unpartitioned" } else { &partition.label };
    let (files, saved) = (text::counted(partition.data_files, "file"), text::count(partition.files_saved));
    let blocked = partition.blocked.as_deref().unwrap_or_default();
    format!("{label}: {files}, {compaction} saves {saved}. {blocked}").trim_end().to_owned()
}

/// Only a partition that would save nothing gets the first shade.
fn shade(saved: u64, most_saved: u64) -> usize {
    (saved * (SHADES.len() as u64 - 1)).div_ceil(most_saved.max(1)) as usize
}

/// How many columns share one label.
fn label_step(columns: usize) -> usize {
    if columns <= 8 { 1 } else { columns.div_ceil(5) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_saving_shows_and_the_largest_is_darkest() {
        assert_eq!([0, 1, 32, 33, 160].map(|saved| shade(saved, 160)), [0, 1, 1, 2, 5]);
        assert_eq!(shade(0, 0), 0);
        assert_eq!([0, 8, 30, 31].map(label_step), [1, 1, 6, 7]);
    }
}
