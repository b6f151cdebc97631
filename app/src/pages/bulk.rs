//! One action on the tables that were ticked in the fleet: a plan for each, and one confirmation.

use lakeward_model::{ActionKind, Error, Request, Result, Step, StepOutcome, TableId, text::counted};
use leptos::prelude::*;

use super::{
    plan::request::{from_query, plan_url},
    policies::runs::{expected, steps},
};
use crate::{
    api::{actions::start_many, policies::preview_many},
    layout::Screen,
    url::{Fields, Url},
    visit::Visit,
    widgets::{
        Tone, block, card, columns, failure,
        forms::{get_form, hidden, post_form, reason_field, submit, text_field},
        link, notice, page_heading, paragraph, parts, problems,
    },
};

pub(super) const ACTIONS: [ActionKind; 4] =
    [ActionKind::Compact, ActionKind::RewriteManifests, ActionKind::Expire, ActionKind::Orphans];

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    let tables: Vec<_> = visit.query().all("table").map(|id| TableId(id.to_owned())).collect();
    let kind = visit.query().choice("action")?.filter(|kind| ACTIONS.contains(kind) && !tables.is_empty());
    let unchosen = || Error::invalid("Go back, tick some tables, and choose an action.");
    let kind = kind.ok_or_else(unchosen)?;
    let request = from_query(kind, visit.query())?.ok_or_else(unchosen)?;
    let mut outcome = None;
    if let Some(form) = &visit.form {
        outcome = Some(match start(form, &request).await {
            Ok(unstarted) if unstarted.is_empty() => return Ok(Screen::redirect(&Url::new("/jobs"))),
            Ok(unstarted) => parts![
                notice(Tone::Warn, "Some jobs were not started.", link(&Url::new("/jobs"), "Show the others"), ()),
                problems(&unstarted)
            ],
            Err(error) => failure(&error),
        });
    }
    let planned = preview_many(tables, request.clone()).await?;
    let title = format!("{}: {}", kind.title(), counted(planned.len() as u64, "table"));
    let list = steps(&planned, Some(&|step| plan_url(&step.table.id, &request)), "");
    let body = parts![
        paragraph("breadcrumbs", link(&Url::new("/fleet"), "Fleet")),
        page_heading(title.clone(), (), ()),
        outcome,
        expected(&planned, "one for each table"),
        columns(block("card", list), parts![options(&visit.url, kind), confirm(&visit, kind, &planned)]),
    ];
    Ok(Screen::new(title, body))
}

async fn start(form: &Fields, request: &Request) -> Result<Vec<String>> {
    let plans = form.all("plan").filter_map(|pair| pair.split_once(' '));
    let plans = plans.map(|(table, plan)| (TableId(table.to_owned()), plan.to_owned())).collect();
    Ok(start_many(plans, request.clone(), form.text("reason").unwrap_or_default()).await?)
}

fn options(url: &Url, kind: ActionKind) -> AnyView {
    let (name, label) = match kind {
        ActionKind::Expire | ActionKind::Orphans => ("older_than", "Older than"),
        _ => ("target_size", "Target size"),
    };
    card(
        "Options",
        get_form(
            "fields",
            url,
            &[name],
            parts![text_field(url, name, label, "each table's default"), submit("button", "Plan again")],
        ),
    )
}

fn confirm(visit: &Visit, kind: ActionKind, steps: &[Step]) -> Option<AnyView> {
    let acting = steps.iter().filter(|step| step.outcome == StepOutcome::Planned);
    let plans: Vec<_> =
        acting.filter_map(|step| Some(hidden("plan", &format!("{} {}", step.table.id, step.plan.as_ref()?)))).collect();
    let deletes = matches!(kind, ActionKind::Expire | ActionKind::Orphans);
    let note = if deletes { "This deletes files, and cannot be undone." } else { "The rows stay the same." };
    let button = submit(
        if deletes { "button danger" } else { "button primary" },
        format!("Start {}", counted(plans.len() as u64, "job")),
    );
    let typed = visit.typed_reason();
    let note = paragraph("muted", format!("{note} A job whose plan no longer holds is refused."));
    (!plans.is_empty())
        .then(|| card("Confirm", post_form(&visit.url, parts![plans, note, reason_field(typed), button])))
}
