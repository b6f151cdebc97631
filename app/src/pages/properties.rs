//! A table's properties, and its metadata files as written.

use lakeward_model::{ActionKind, Format, Page, RawMetadata, Result, text};
use leptos::prelude::*;

use super::{SHORT_PAGE, evolve::property_forms};
use crate::{
    api::tables::{load_metadata, load_properties},
    layout::{Screen, table_frame::table_screen},
    visit::Visit,
    widgets::{
        block, card, card_with, columns, copyable,
        files::path_link,
        grid::{grid, left, pager, pairs, right},
        link, muted, paragraph, parts, section_at, views,
    },
};

const LINES_PER_PAGE: usize = 1000;

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    let paging = visit.query().paging("page", SHORT_PAGE)?;
    table_screen(&visit, "properties", load_properties(visit.place()).await?, |summary, content| {
        let lists = parts![
            card("Properties", pairs(&content.properties, "This table sets no properties, so the defaults apply.")),
            section_at("metadata", metadata_files(&visit, &paging.cut(content.metadata_files))),
        ];
        if !summary.format.has(ActionKind::Evolve) {
            return lists;
        }
        block("wide-aside", columns(lists, property_forms(summary, &content.properties)))
    })
}

fn metadata_files(visit: &Visit, files: &Page<(String, i64)>) -> AnyView {
    let rows = files.items.iter().map(|(file, at_ms)| {
        views![path_link(&visit.section("metadata").with("file", file), file), muted(text::time(*at_ms))]
    });
    let table = grid(&[left("File").class("file-name"), right("Written")], rows, "None.");
    card("Metadata files", parts![table, pager(&visit.url.at_element("metadata"), "page", files)])
}

pub(crate) async fn metadata_page(visit: Visit) -> Result<Screen> {
    let fields = visit.query();
    let reading = load_metadata(visit.place(), fields.text("file"), fields.paging("page", LINES_PER_PAGE)?).await?;
    table_screen(&visit, "properties", reading, |summary, RawMetadata { file, lines }| {
        let note = muted("64-bit ids are shown as strings");
        let others = match summary.format {
            Format::Iceberg => link(&visit.section("properties").at_element("metadata"), "Other versions"),
            Format::Delta | Format::Hudi => link(&visit.section("log"), "Other files"),
        };
        let json = view! { <pre class="raw" tabindex="0">{lines.items.join("\n")}</pre> };
        let body = parts![paragraph("", copyable(file)), json, pager(&visit.url, "page", &lines)];
        card_with("Raw metadata", parts![note, others], body)
    })
}
