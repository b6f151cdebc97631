//! A table's properties, and its metadata files as written.

use lakeward_model::ActionKind;
use lakeward_model::Format;
use lakeward_model::Page;
use lakeward_model::RawMetadata;
use lakeward_model::Result;
use lakeward_model::text;
use leptos::prelude::*;

use super::SHORT_PAGE;
use super::evolve::property_forms;
use crate::api::tables::load_metadata;
use crate::api::tables::load_properties;
use crate::layout::Screen;
use crate::layout::table_frame::table_screen;
use crate::visit::Visit;
use crate::widgets::block;
use crate::widgets::card;
use crate::widgets::card_with;
use crate::widgets::columns;
use crate::widgets::copyable;
use crate::widgets::files::path_link;
use crate::widgets::grid::grid;
use crate::widgets::grid::left;
use crate::widgets::grid::pager;
use crate::widgets::grid::pairs;
use crate::widgets::grid::right;
use crate::widgets::link;
use crate::widgets::muted;
use crate::widgets::paragraph;
use crate::widgets::parts;
use crate::widgets::section_at;
use crate::widgets::views;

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
