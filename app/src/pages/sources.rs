//! Each source, with what trying it has just shown.

use lakeward_model::Result;
use lakeward_model::SourceReport;
use lakeward_model::text;
use leptos::prelude::*;

use crate::api::tables::check_sources;
use crate::layout::Screen;
use crate::visit::Visit;
use crate::widgets::Tone;
use crate::widgets::action;
use crate::widgets::badge;
use crate::widgets::card_with;
use crate::widgets::grid::grid;
use crate::widgets::grid::left;
use crate::widgets::grid::wrapping;
use crate::widgets::muted;
use crate::widgets::page_heading;
use crate::widgets::paragraph;
use crate::widgets::parts;
use crate::widgets::span;
use crate::widgets::views;

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    let cards: Vec<_> = check_sources().await?.iter().map(source).collect();
    let again = action("button", &visit.url, "Try again", None);
    let note = paragraph(
        "muted",
        "Each source was tried just now. Nothing was written, so the rights to commit and to delete were not.",
    );
    Ok(Screen::new("Sources", parts![page_heading("Sources", (), again), note, cards]))
}

fn source(report: &SourceReport) -> AnyView {
    let verdict = |ok| if ok { badge(Tone::Good, "ok") } else { badge(Tone::Bad, "fault") };
    let rows =
        report.checks.iter().map(|check| views![verdict(check.ok), span("strong", &check.name), check.detail.clone()]);
    let uri = (report.uri != report.name).then(|| span("mono muted", &report.uri));
    let about = parts![uri, muted(format!("{} · {} ms", report.kind, text::count(report.took_ms.unsigned_abs())))];
    card_with(
        &report.name,
        about,
        grid(
            &[left("Result").class("verdict"), wrapping("Tried").class("tried"), wrapping("What came of it")],
            rows,
            "",
        ),
    )
}
