//! The revert of a whole incident: a plan for each of its tables, one confirmation, and what became of each.

use lakeward_model::{
    Argument, Asked, ConflictCount, IncidentConfirmation, IncidentPlan, IncidentReceipt, IncidentRevertRequest,
    Question, Request, Result, RevertRequest, RowEffect, RunCommits, TableOutcome, TableRevert, text,
};
use leptos::prelude::*;

use super::incident_url;
use crate::{
    api::incidents::{ask_incident_approvals, plan_incident_revert, revert_incident},
    layout::Screen,
    pages::plan::{previewed, request::plan_url},
    url::{Fields, Url},
    visit::{Visit, set_status},
    widgets::{
        Tone, action, age, badge, block, card, card_with, columns,
        commits::{row_change, snapshot_link},
        copyable, failure, figures, folded,
        forms::{flag_field, hidden, named_submit, reason_field, select_field, submit, text_field},
        grid::{grid, left, right, wrapping},
        link, long_list, mono, muted, notice, page_heading, paragraph, parts,
        rows::column_counts,
        span, table_name, views, warnings,
    },
};

/// A table's id follows it in the name of that table's field.
const KEY_FIELD: &str = "key.";
const MOST_COMMITS_LISTED: usize = 50;

pub(super) fn revert_url(incident: &str) -> Url {
    Url::new(format!("{}/revert", incident_url(incident).path))
}

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    let (id, request) = (visit.param("incident"), request_in(visit.query())?);
    let mut outcome = previewed::changed_notice(&visit);
    if let Some(form) = &visit.form {
        if let Some(url) = previewed::again(&visit, form, request_in(form).is_ok_and(|typed| typed == request)) {
            return Ok(Screen::redirect(&url));
        }
        match submitted(&visit, &id, &request, form).await {
            Ok(screen) => return Ok(screen),
            Err(error) => outcome = Some(failure(&error)),
        }
    }
    let plan = plan_incident_revert(id, request).await?;
    let standing = match plan.tables.is_empty() {
        true => "None of its flagged commits is left to take back.",
        false => "Nothing has changed yet. Every table is checked before the first is changed, and later commits stay.",
    };
    let command = format!("lakeward revert{}", Argument::shell_words(plan.request.arguments(&plan.incident)));
    let main = parts![
        plan.tables.iter().map(table_card).collect::<Vec<_>>(),
        unflagged(&visit, &plan.unflagged),
        not_covered(&plan.notes),
        card("The same from a terminal", paragraph("muted", copyable(command))),
    ];
    let aside = previewed::form("stack", &visit.url, parts![confirm(&visit, &plan), options(&visit.url, &plan)]);
    let body = parts![
        breadcrumbs(&plan.incident),
        page_heading(plan.title(), (), ()),
        outcome,
        paragraph("muted", standing),
        block("wide-aside", columns(main, aside)),
    ];
    Ok(Screen::new(plan.title(), body))
}

fn request_in(fields: &Fields) -> Result<IncidentRevertRequest> {
    let mut request = IncidentRevertRequest {
        on_conflict: fields.choice("on_conflict")?,
        whole_run: fields.flag("whole_run"),
        ..IncidentRevertRequest::default()
    };
    for (name, _) in &fields.0 {
        if let (Some(table), Some(columns)) = (name.strip_prefix(KEY_FIELD), fields.trimmed(name)) {
            request.keys.insert(table.to_owned(), columns);
        }
    }
    Ok(request)
}

async fn submitted(visit: &Visit, id: &str, request: &IncidentRevertRequest, form: &Fields) -> Result<Screen> {
    let confirmation = IncidentConfirmation {
        reason: form.text("reason").unwrap_or_default(),
        plan: Some(form.required("plan")?),
        emergency: form.flag("override").then(|| form.text("emergency").unwrap_or_default()),
    };
    if form.flag("ask") {
        ask_incident_approvals(id.to_owned(), request.clone(), confirmation).await?;
        return Ok(Screen::redirect(&visit.url));
    }
    Ok(receipt(visit, &revert_incident(id.to_owned(), request.clone(), confirmation).await?))
}

fn breadcrumbs(incident: &str) -> AnyView {
    let (all, own) = (link(&Url::new("/incidents"), "Incidents"), link(&incident_url(incident), mono(incident)));
    paragraph("breadcrumbs", parts![all, " / ", own])
}

fn table_card(revert: &TableRevert) -> AnyView {
    let refusal = revert.refusal.as_ref().map(|error| notice(Tone::Bad, "Refused.", error.message.clone(), ()));
    let preview = revert.preview.as_ref().map(|preview| {
        parts![
            paragraph("", preview.summary.clone()),
            preview.question.as_ref().map(question),
            figures(&preview.figures),
            preview.rows.as_ref().map(|effect| effect_on_rows(effect, &revert.request)),
            warnings(&preview.warnings)
        ]
    });
    let approval = revert.needs_approval.then(|| match &revert.approval {
        Some(approval) => {
            let request = link(&Url::approval(&approval.id), "Its request for approval");
            paragraph("", parts![request, format!(" is {}.", approval.state.name())])
        }
        None => paragraph("", "A second person must approve this."),
    });
    let own = plan_url(&revert.table.id, &revert.request);
    let is_linkable = revert.preview.is_some() && revert.commits <= MOST_COMMITS_LISTED as u64;
    let aside = parts![
        muted(text::counted(revert.commits, "commit")),
        is_linkable.then(|| block("actions", action("button small", &own, "Show its whole plan", None)))
    ];
    card_with(revert.table.full(), aside, parts![refusal, preview, approval])
}

/// In counts. The table's own plan has the samples.
fn effect_on_rows(effect: &RowEffect, request: &Request) -> AnyView {
    // Until a side is chosen, the question tells of them.
    let mut conflicts = Vec::new();
    if let Request::Revert(RevertRequest { on_conflict: Some(choice), .. }) = request {
        for ConflictCount { kind, rows, .. } in &effect.conflict_kinds {
            let (rows, outcome) = (text::counted(*rows, "row"), kind.outcome(*choice));
            conflicts.push(paragraph("", format!("{rows} in conflict: {}. As you chose, {outcome}.", kind.describe())));
        }
    }
    parts![conflicts, column_counts("Changed columns", &effect.changed_columns)]
}

fn question(question: &Question) -> AnyView {
    let answer = match &question.asks {
        Asked::Key { proposed } if !proposed.is_empty() => {
            format!("Give its key under Options, like {}.", proposed.join(" or "))
        }
        Asked::Key { .. } => "Give its key under Options.".to_owned(),
        Asked::OnConflict | Asked::Keep => "Choose a side under Options.".to_owned(),
    };
    notice(Tone::Warn, question.message.clone(), answer, ())
}

fn unflagged(visit: &Visit, tables: &[RunCommits]) -> AnyView {
    let mut rows = Vec::new();
    for RunCommits { table, commits } in tables {
        for commit in commits {
            let (id, when) = (snapshot_link(&table.id, commit.id), age(commit.at_ms, visit.now_ms()));
            rows.push(views![table_name(table), id, commit.operation.clone(), row_change(commit), when]);
        }
    }
    if rows.is_empty() {
        return ().into_any();
    }
    let title = format!("The same run made {}", text::counted(rows.len() as u64, "other commit"));
    let beyond = rows.len().saturating_sub(MOST_COMMITS_LISTED);
    rows.truncate(MOST_COMMITS_LISTED);
    let headings = [wrapping("Table"), left("Commit"), left("Operation").minor(), right("Rows"), right("Age").minor()];
    let whole = action("button small", &visit.url.with_flag("whole_run", true), "Take them back too…", None);
    let body = parts![
        paragraph("muted", "They are not part of this incident, and stay unless you take back the whole run."),
        grid(&headings, rows, ""),
        (beyond > 0).then(|| paragraph("muted small", format!("{} are not listed.", text::count(beyond as u64)))),
    ];
    card_with(title, block("actions", whole), body)
}

fn not_covered(notes: &[String]) -> AnyView {
    (!notes.is_empty()).then(|| notice(Tone::Warn, "This is not covered.", long_list(notes), ())).into_any()
}

fn options(url: &Url, plan: &IncidentPlan) -> AnyView {
    if plan.tables.is_empty() && !plan.request.whole_run {
        return ().into_any();
    }
    let sides = [("keep-later", "keep the later change"), ("take-earlier", "take the earlier state")];
    let mut keys = Vec::new();
    for TableRevert { table, .. } in &plan.tables {
        let name = format!("{KEY_FIELD}{}", table.id);
        let value = url.query.text(&name).unwrap_or_default();
        let input = view! { <input type="text" name=name value=value placeholder="its key, row ids or whole rows" /> };
        keys.push(view! { <label class="field">{span("", format!("Key of {}", table.full()))} {input}</label> });
    }
    // Tables that are done keep their keys, so that the form still says what the address does.
    let is_done = |id: &&String| plan.tables.iter().all(|revert| revert.table.id.0 != **id);
    let kept = plan.request.keys.iter().filter(|(id, _)| is_done(id));
    let fields = parts![
        select_field(url, "on_conflict", "On a conflict, in every table", "refuse", sides),
        keys,
        kept.map(|(id, columns)| hidden(&format!("{KEY_FIELD}{id}"), columns)).collect::<Vec<_>>(),
        plan.run.is_some().then(|| flag_field(url, "whole_run", "The whole run, also its commits without a flag")),
        block("actions", previewed::update_button("Update the plan")),
    ];
    card("Options", block("fields", fields))
}

fn confirm(visit: &Visit, plan: &IncidentPlan) -> AnyView {
    if plan.tables.is_empty() {
        return ().into_any();
    }
    let Some(id) = plan.id.as_ref().filter(|_| plan.is_settled()) else {
        let why =
            "No table is changed until all can be. Answer each question, and repair or acknowledge what is refused.";
        return card("Not ready", paragraph("muted", why));
    };
    let basics = parts![hidden("plan", id), reason_field(previewed::reason(visit))];
    let cancel = action("button", &incident_url(&plan.incident), "Cancel", None);
    if !plan.lacks_approval() {
        let note = paragraph("muted small", "The tables are changed one after another, each by a job of its own.");
        let buttons = block("actions", parts![submit("button primary", plan.title()), cancel]);
        return card("Confirm", block("fields", parts![basics, buttons, note]));
    }
    let is_unasked = plan.tables.iter().any(|table| table.needs_approval && table.approval.is_none());
    let alone = parts![
        paragraph("muted small", "This applies the plan at once. It is flagged until somebody else has reviewed it."),
        text_field(&Url::new(&visit.url.path), "emergency", "Why it cannot wait", ""),
        block("actions", parts![named_submit("button danger", "override", plan.title()), cancel]),
    ];
    let was_tried = visit.form.as_ref().is_some_and(|form| form.flag("override"));
    let fields = parts![
        paragraph("muted", "Each table has its own request. Come back here once all are approved."),
        basics,
        is_unasked.then(|| named_submit("button primary", "ask", "Ask for approval")),
        folded("In an emergency, go ahead alone", was_tried, block("fields", alone)),
    ];
    card("A second person must approve this", block("fields", fields))
}

fn receipt(visit: &Visit, receipt: &IncidentReceipt) -> Screen {
    let (title, standing) = match &receipt.error {
        None => {
            let back = action("button", &incident_url(&receipt.incident), "Show the incident", None);
            ("The revert is done", notice(Tone::Good, "", receipt.summary.clone(), back))
        }
        Some(error) => {
            set_status(error);
            let rest = action("button primary", &visit.url, "Plan the rest…", None);
            ("The revert is not finished", notice(Tone::Bad, receipt.summary.clone(), error.message.clone(), rest))
        }
    };
    let cards = parts![
        receipt.tables.iter().map(outcome_card).collect::<Vec<_>>(),
        unflagged(visit, &receipt.unflagged),
        not_covered(&receipt.notes),
    ];
    let body = parts![breadcrumbs(&receipt.incident), page_heading(title, (), ()), standing, block("stack", cards)];
    Screen::new(title, body)
}

fn outcome_card(outcome: &TableOutcome) -> AnyView {
    let tone = match (outcome.done, &outcome.job) {
        (true, _) => Tone::Good,
        (false, Some(_)) => Tone::Bad,
        (false, None) => Tone::Plain,
    };
    let job = outcome
        .job
        .as_ref()
        .map(|job| block("actions", action("button small", &Url::job(&job.id), "Show its job", None)));
    let receipt = outcome.job.as_ref().and_then(|job| job.receipt.as_ref());
    let body = parts![
        receipt.map(|receipt| paragraph("", receipt.summary.clone())),
        receipt.map(|receipt| warnings(&receipt.warnings))
    ];
    card_with(outcome.table.full(), parts![badge(tone, outcome.state()), job], body)
}
