//! Pauses: their list, their buttons, and the card on a table's overview.

use lakeward_model::{Pause, Permission, Upkeep, text};
use leptos::prelude::*;

use crate::{
    url::Url,
    visit::Visit,
    widgets::{
        age, card, card_with, facts,
        forms::{filled_field, hidden, post_form, submit},
        grid::{grid, left, right, wrapping},
        link, mono, muted, parts, views,
    },
};

pub(super) fn pause_list(visit: &Visit, pauses: &[Pause]) -> AnyView {
    let row = |pause: &Pause| {
        views![
            parts![mono(&pause.place), muted(format!(" by {}", pause.by))],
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
    one_click(visit, "resume", &pause.place, "Resume")
}

/// For a table's overview, if a policy or a pause concerns it.
pub(crate) fn upkeep_card(visit: &Visit, place: &str, Upkeep { policies, pause }: &Upkeep) -> Option<AnyView> {
    let button = pause
        .as_ref()
        .map_or_else(|| pause_button(visit, place, "Pause this table"), |pause| resume_button(visit, pause));
    let known = facts([
        (
            "Covered by",
            (!policies.is_empty()).then(|| {
                policies
                    .iter()
                    .map(|name| parts![link(&Url::policy(name), name.clone()), " "])
                    .collect::<Vec<_>>()
                    .into_any()
            }),
        ),
        (
            "Paused",
            pause
                .as_ref()
                .map(|pause| format!("{}, by {} on {}", pause.place, pause.by, text::time(pause.at_ms)).into_any()),
        ),
    ]);
    (!policies.is_empty() || pause.is_some()).then(|| card_with("Policies", button, known))
}
