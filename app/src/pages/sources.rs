//! Each source, with what trying it has just shown.

use lakeward_model::{Ability, Result, SourceReport, text};
use leptos::prelude::*;

use crate::{
    api::tables::check_sources,
    layout::Screen,
    visit::Visit,
    widgets::{
        Tone, action, badge, card_with,
        grid::{grid, left, wrapping},
        muted, page_heading, paragraph, parts, span, views,
    },
};

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    let cards: Vec<_> = check_sources().await?.iter().map(source).collect();
    let again = action("button", &visit.url, "Try again", None);
    let note = paragraph(
        "muted",
        "Each source was tried just now. Nothing was written, so the rights to commit and to delete were not tried.",
    );
    Ok(Screen::new("Sources", parts![page_heading("Sources", (), again), note, cards]))
}

fn source(report: &SourceReport) -> AnyView {
    let verdict = |ok| if ok { badge(Tone::Good, "ok") } else { badge(Tone::Bad, "fault") };
    let rows =
        report.checks.iter().map(|check| views![verdict(check.ok), span("strong", &check.name), check.detail.clone()]);
    let uri = (report.uri != report.name).then(|| span("mono muted", &report.uri));
    let product = report.product.as_ref().unwrap_or(&report.kind);
    let about = parts![uri, muted(format!("{product} · {} ms", text::count(report.took_ms.unsigned_abs())))];
    let columns = [left("Result").class("verdict"), wrapping("Tried").class("tried"), wrapping("What came of it")];
    card_with(&report.name, about, parts![grid(&columns, rows, ""), abilities(report)])
}

fn abilities(report: &SourceReport) -> Option<AnyView> {
    let row = |(verdict, actions, reason): (Ability, String, &str)| {
        let tone = if verdict == Ability::Yes { Tone::Good } else { Tone::Plain };
        views![badge(tone, verdict.word()), actions, reason.to_owned()]
    };
    let columns = [left("Works").class("verdict"), wrapping("Changes").class("abilities"), wrapping("Why")];
    report.product.is_some().then(|| grid(&columns, report.abilities().into_iter().map(row), ""))
}
