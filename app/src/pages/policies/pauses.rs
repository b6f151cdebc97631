//! Pauses: their list, their buttons, and the card on a table's overview.

use lakeward_model::{Pause, Permission, Upkeep, text};
use leptos::prelude::*;

use crate::{
    url::Url,
    visit::Visit,
    widgets::{
        age, card, card_with, fact, facts,
        forms::{filled_field, hidden, post_form, submit},
        grid::{grid, left, right, wrapping},
        link, mono, muted, paragraph, parts, views,
    },
};

pub(super) fn pause_list(visit: &Visit, pauses: &[Pause]) -> AnyView {
    let row = |pause: &Pause| {
        views![
            parts![mono(pause.scope()), muted(format!(" by {}", pause.by))],
            age(pause.at_ms, visit.now_ms()),
            resume_button(visit, pause)
        ]
    };
    let list = grid(&[wrapping("Paused"), left("Age"), right("End")], pauses.iter().map(row), "Nothing is paused.");
    let fields = parts![filled_field("pause", "Source, namespace or table", ""), submit("button", "Pause")];
    card("Pauses", parts![list, visit.why_read_only().is_none().then(|| post_form(&Url::new("/policies"), fields))])
}

fn one_click(visit: &Visit, key: &str, place: &str, label: &str) -> Option<AnyView> {
    let may = visit.why_read_only().is_none() && visit.actor.may_within(Permission::Operator, place);
    may.then(|| {
        view! { <form method="post" action="/policies">{hidden(key, place)} {submit("button", label)}</form> }
            .into_any()
    })
}

pub(crate) fn pause_button(visit: &Visit, place: &str, label: &str) -> Option<AnyView> {
    one_click(visit, "pause", place, label)
}

fn resume_button(visit: &Visit, pause: &Pause) -> Option<AnyView> {
    one_click(visit, "resume", &pause.place, if pause.place == "*" { "Resume everything" } else { "Resume" })
}

/// For a table's overview, if a policy or a pause concerns it. Its button affects this table alone.
pub(crate) fn upkeep_card(visit: &Visit, place: &str, Upkeep { policies, pauses, .. }: &Upkeep) -> Option<AnyView> {
    if policies.is_empty() && pauses.is_empty() {
        return None;
    }
    let is_paused_with_others = pauses.iter().any(|pause| pause.place != place);
    let button = match (pauses.iter().any(|pause| pause.place == place), is_paused_with_others) {
        (true, false) => one_click(visit, "resume", place, "Resume this table"),
        (true, true) => one_click(visit, "resume", place, "End this table's own pause"),
        (false, false) => pause_button(visit, place, "Pause this table"),
        (false, true) => pause_button(visit, place, "Also pause this table by itself"),
    };
    let links: Vec<_> = policies.iter().map(|name| parts![link(&Url::policy(name), name.clone()), " "]).collect();
    let covered = ("Covered by", (!links.is_empty()).then(|| links.into_any()));
    let paused = pauses
        .iter()
        .map(|pause| ("Paused", fact(format!("{}, by {} on {}", pause.scope(), pause.by, text::time(pause.at_ms)))));
    let wider = is_paused_with_others.then(|| {
        let words = "A pause that also covers other tables ends for all of them at once, under ";
        paragraph("muted small", parts![words, link(&Url::new("/policies"), "Policies"), "."])
    });
    Some(card_with("Policies", button, parts![facts([covered].into_iter().chain(paused)), wider]))
}
