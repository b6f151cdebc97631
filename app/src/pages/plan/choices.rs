//! What a plan has to ask before it can be applied. Each answer leads to a new plan.

use lakeward_model::{Asked, ConflictKind, OnConflict, Plan, RowEffect, text};
use leptos::prelude::*;

use super::request::plan_url;
use crate::{
    url::{Url, word},
    visit::Visit,
    widgets::{
        action, block, card,
        forms::{get_form, required_field, submit},
        list, paragraph, parts,
    },
};

pub(super) fn choices(visit: &Visit, plan: &Plan) -> Option<AnyView> {
    let question = plan.preview.question.as_ref()?;
    let url = plan_url(&plan.table.id, &plan.request).with_all("reason", visit.query().get("reason"));
    let (title, answers) = match &question.asks {
        Asked::OnConflict => ("Which side wins?", sides(&url, plan.preview.rows.as_ref())),
        Asked::Key { proposed } => ("What identifies a row?", keys(&url, proposed)),
        Asked::Keep => {
            ("Which row stays?", typed(&url, "keep", "Order, of which the first stays", "like updated_at DESC"))
        }
    };
    // Each side, and the list of conflicts, say what that message does.
    let message = (question.asks != Asked::OnConflict).then(|| paragraph("", question.message.clone()));
    Some(block("asking", card(title, parts![message, answers])))
}

fn sides(url: &Url, effect: Option<&RowEffect>) -> AnyView {
    let side = |choice: OnConflict, label: &str| {
        let mut outcomes = Vec::new();
        for kind in ConflictKind::ALL {
            let counts = effect.iter().flat_map(|effect| &effect.conflict_kinds).filter(|count| count.kind == kind);
            let rows: u64 = counts.map(|count| count.rows).sum();
            if rows > 0 {
                outcomes.push(format!(
                    "{} ({}): {}.",
                    text::counted(rows, "row"),
                    kind.describe(),
                    kind.outcome(choice)
                ));
            }
        }
        let button = action("button", &url.with("on_conflict", word(choice)), label, None);
        block("side", parts![button, list("muted", outcomes)])
    };
    block(
        "sides",
        parts![
            side(OnConflict::KeepLater, "Keep the later changes"),
            side(OnConflict::TakeEarlier, "Take the earlier rows")
        ],
    )
}

fn keys(url: &Url, proposed: &[String]) -> AnyView {
    let button = |key: &String| {
        let label = if key == "*" { "Match whole rows".to_owned() } else { format!("Match by {key}") };
        action("button", &url.with("key", key), label, None)
    };
    let buttons = (!proposed.is_empty()).then(|| block("actions", proposed.iter().map(button).collect::<Vec<_>>()));
    let label = if proposed.is_empty() { "Columns, between commas" } else { "Or other columns, between commas" };
    parts![buttons, typed(url, "key", label, "")]
}

fn typed(url: &Url, name: &'static str, label: &str, example: &str) -> AnyView {
    get_form(
        "filters",
        url,
        &[name],
        parts![required_field(url, name, label, example), submit("button", "Plan with this")],
    )
}
