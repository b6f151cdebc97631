//! Whether every file that a table needs is there, checked on request, with the plans that would help.

use lakeward_model::{ActionKind, CheckReport, Format, Problem, Request, Result, TableSummary, text};
use leptos::prelude::*;

use super::{
    LONG_PAGE,
    plan::{fix::fix_button, request::plan_url},
};
use crate::{
    api::tables::{load_check, load_summary},
    formats::{check_scope, check_verdict, words},
    layout::{
        Screen,
        table_frame::{framed, table_screen},
    },
    url::{Url, word},
    visit::Visit,
    widgets::{
        Tone, action, badge, block, card, columns,
        commits::{commit_list, snapshot_link},
        forms::{flag_field, get_form, hidden, submit},
        grid::{grid, left, pager, right, wrapping},
        muted, notice, paragraph, parts, section_at, views,
    },
};

const MOST_DAMAGED_SHOWN: usize = 12;

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    if !visit.query().flag("run") {
        let summary = load_summary(visit.place()).await?;
        return Ok(framed(&visit, "check", &summary, form(&visit, summary.format, "button primary")));
    }
    let paging = visit.query().paging("page", LONG_PAGE)?;
    table_screen(&visit, "check", load_check(visit.place(), visit.query().flag("deep")).await?, |summary, report| {
        let format = summary.format;
        let page = paging.cut(report.problems.iter().collect());
        let headings = [left("Problem"), wrapping("What is wrong"), right(words(format).snapshots_heading).minor()];
        let rows = page.items.iter().map(|problem| cells(format, problem));
        let list = parts![
            block("stacked", grid(&headings, rows, "None.")),
            pager(&visit.url.at_element("problems"), "page", &page)
        ];
        let newest = report.newest_whole.as_ref().map(std::slice::from_ref);
        let title = format!(
            "The newest whole {}{}",
            format.snapshot(),
            if format == Format::Iceberg { " of main" } else { "" }
        );
        let newest = newest.map(|whole| card(title, commit_list(&visit, format, whole, "")));
        let aside = parts![fixes(summary, &report), damaged(&visit, format, &report), form(&visit, format, "button")];
        parts![verdict(format, &report), columns(parts![newest, section_at("problems", card("Problems", list))], aside)]
    })
}

fn form(visit: &Visit, format: Format, class: &'static str) -> AnyView {
    let purpose = format!(
        "Looks for every file {}, compares its size with the recorded one, and checks that the metadata agrees \
         with itself. Nothing is changed.",
        if format == Format::Iceberg { "of every snapshot" } else { "that the table needs" }
    );
    let fields = parts![
        hidden("run", "1"),
        flag_field(&visit.url, "deep", "Deep: also read each file's footer, which takes longer"),
        block("actions", submit(class, "Run the check")),
    ];
    let form = get_form("fields", &Url::table(&visit.table(), "check"), &[], fields);
    card("Check the table", parts![paragraph("muted", purpose), form])
}

fn verdict(format: Format, report: &CheckReport) -> AnyView {
    let tone = match (report.whole, &report.recorded_location) {
        (true, None) => Tone::Good,
        (true, Some(_)) => Tone::Warn,
        (false, _) => Tone::Bad,
    };
    notice(tone, check_verdict(format, report), check_scope(format, report), ())
}

fn cells(format: Format, problem: &Problem) -> Vec<AnyView> {
    let current =
        problem.in_current.then(|| paragraph("muted small", format!("The current {} is affected.", format.snapshot())));
    views![
        badge(problem.severity.into(), word(problem.kind).replace('_', " ")),
        parts![problem.message.clone(), current],
        (problem.snapshots > 0).then(|| text::count(problem.snapshots)),
    ]
}

fn fixes(summary: &TableSummary, report: &CheckReport) -> Option<AnyView> {
    let button = |fix: &Request| {
        let label = match fix.kind() {
            ActionKind::Rollback => {
                format!("{} to the whole {}…", words(summary.format).rollback, summary.format.snapshot())
            }
            ActionKind::Expire if summary.format == Format::Iceberg => "Expire the damaged snapshots…".to_owned(),
            _ => return fix_button("button", summary, fix),
        };
        action("button", &plan_url(&summary.table.id, fix), label, summary.why_unavailable(fix.kind()))
    };
    let buttons: Vec<_> = report.fixes.iter().map(button).collect();
    (!buttons.is_empty()).then(|| card("Plans that would help", block("buttons", buttons)))
}

fn damaged(visit: &Visit, format: Format, report: &CheckReport) -> Option<AnyView> {
    let all = &report.damaged_snapshots;
    let links: Vec<_> = all.iter().take(MOST_DAMAGED_SHOWN).map(|id| snapshot_link(&visit.table(), *id)).collect();
    let older = (all.len() - links.len()) as u64;
    let older = (older > 0).then(|| muted(format!("and {} older", text::count(older))));
    (!all.is_empty()).then(|| card(format!("Damaged {}s", format.snapshot()), block("actions", parts![links, older])))
}
