//! What can be done about an open incident: its repair, or accepting it.

use lakeward_model::{
    FlagKind, Incident, IncidentPart, IncidentState, Permission, Request, RollbackRequest, TableSummary, text,
};
use leptos::prelude::*;

use crate::{
    api::actions::make_plan,
    pages::plan::fix::fix_button,
    url::Url,
    visit::{Visit, optional},
    widgets::{
        action, block, card,
        forms::{post_form, reason_field, submit},
        paragraph, parts,
    },
};

/// `summary` is absent if the table cannot be opened.
pub(super) async fn repair_card(part: &IncidentPart, summary: Option<&TableSummary>) -> AnyView {
    if part.state != IncidentState::Open {
        return ().into_any();
    }
    let (button, words) = match (&part.repair, summary) {
        (Some(repair), Some(summary)) => match why_refused(summary, repair).await {
            None => (Some(fix_button("button primary", summary, repair)), what_it_does(part, repair)),
            Some(why) => (None, why),
        },
        _ => (None, advice(part).to_owned()),
    };
    let table = &part.table.id;
    let (url, label) = match part.headline.kind {
        FlagKind::Damage if part.headline.change.starts_with("altered-") => {
            (Url::table(table, "audit").with("operation", "altered"), "Show it in the audit log")
        }
        FlagKind::Damage => (Url::table(table, "check"), "Check the table"),
        FlagKind::DroppedTable | FlagKind::RenamedTable => (Url::table(table, "audit"), "Show the table's record"),
        FlagKind::Late => (Url::table(table, "history"), "Show the last loads"),
        _ => (Url::table(table, "history").with("select", &part.headline.change), "Other ways, in the history"),
    };
    card("Repair", parts![paragraph("", words), block("buttons", parts![button, action("button", &url, label, None)])])
}

/// Nothing can be in the way of a plain rollback of the newest commits. Any other repair is planned first.
async fn why_refused(summary: &TableSummary, repair: &Request) -> Option<String> {
    if let Some(why) = summary.why_unavailable(repair.kind()) {
        return Some(why.to_owned());
    }
    if matches!(repair, Request::Rollback(RollbackRequest { restore_schema: false, .. })) {
        return None;
    }
    match optional(make_plan(summary.table.id.clone(), repair.clone()).await) {
        Ok(plan) => plan.preview.nothing_to_do.then_some(plan.preview.summary),
        Err(refusal) => Some(format!("It cannot be taken back as it stands. {}", refusal.0.message)),
    }
}

fn what_it_does(part: &IncidentPart, repair: &Request) -> String {
    let commits = text::counted(part.open_change_count, "flagged commit");
    let method = match (repair, part.open_change_count) {
        (Request::Revert { .. }, 1) => "A revert takes back this commit and keeps the later ones.".to_owned(),
        (Request::Revert { .. }, _) => format!("Its {commits} are reverted one by one, the newest first."),
        _ => "Nothing else has landed since, so going back loses no other commit.".to_owned(),
    };
    match part.headline.kind {
        FlagKind::Nulls | FlagKind::Range | FlagKind::Constant | FlagKind::RowGrowth => {
            format!("{method} The sound rows that it wrote go too, so run the corrected job afterwards.")
        }
        _ => method,
    }
}

fn advice(part: &IncidentPart) -> &'static str {
    match part.headline.kind {
        FlagKind::Late => "Look at the job that loads this table. The incident closes with the next load.",
        FlagKind::SmallLoad => "Its rows may be good, but some are missing. Load those, and then acknowledge it.",
        FlagKind::NewWriter => "Find out whether this writer belongs here. If so, acknowledge it.",
        FlagKind::DroppedTable => "Register the table again, or put its folder back. The incident then closes.",
        FlagKind::RenamedTable => "Rename it back, or move its readers and writers to the new name and acknowledge it.",
        FlagKind::Damage => "Put the files back from a backup, or go back to a state that is whole.",
        FlagKind::DroppedColumn | FlagKind::ChangedType | FlagKind::ChangedPartitioning => {
            "Going back to before it would lose the commits since. Change it back where that is possible, or acknowledge it."
        }
        _ => "It cannot be taken back alone: the state before it is gone, or going back would lose later commits.",
    }
}

pub(super) fn acknowledge_card(visit: &Visit, incident: &Incident) -> AnyView {
    let open: Vec<_> = incident.parts.iter().filter(|part| part.state == IncidentState::Open).collect();
    if open.is_empty() {
        return ().into_any();
    }
    let operated = open.iter().filter(|part| visit.actor.may(Permission::Operator, &part.table)).count();
    let lacks_role = (operated == 0).then_some("This needs the operator role for its table.");
    if let Some(why) = visit.why_read_only().or(lacks_role) {
        return card("Intended?", paragraph("muted", why));
    }
    let extent = match operated == open.len() {
        true => "One reason closes all its flags. Commits that you accept count towards what is usual.",
        false => "Acknowledging accepts its flags in the tables that you operate. It stays open in the others.",
    };
    let fields = parts![reason_field(visit.typed_reason()), submit("button", "Acknowledge")];
    card("Intended?", parts![paragraph("muted", extent), post_form(&visit.url, fields)])
}
