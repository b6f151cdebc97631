//! The sidebar's search box, with suggestions and the `/` key.

use lakeward_model::TableName;
use leptos::{ev, html, prelude::*};

use crate::api::live::find_tables;

#[island]
pub fn TableSearch() -> impl IntoView {
    let input = NodeRef::<html::Input>::new();
    let live = RwSignal::new(false);
    let found = RwSignal::new(None::<Vec<TableName>>);
    Effect::new(move || {
        live.set(true);
        window_event_listener(ev::keydown, move |event| {
            let typing = document()
                .active_element()
                .is_some_and(|focus| focus.matches("input:not([type=checkbox]), textarea, select").unwrap_or(false));
            if let Some(input) = input.get_untracked().filter(|_| event.key() == "/" && !typing) {
                event.prevent_default();
                input.focus().ok();
            }
        });
    });
    let suggest = move |event| {
        let search = event_target_value(&event);
        leptos::task::spawn_local(async move {
            let tables = if search.trim().is_empty() { None } else { find_tables(search.clone()).await.ok() };
            // Answers can overtake each other.
            if input.get_untracked().is_some_and(|input| input.value() == search) {
                found.set(tables);
            }
        });
    };
    view! {
        <form class="search" role="search" action="/">
            <input
                type="search"
                name="search"
                placeholder="Find a table"
                aria-label="Find a table"
                autocomplete="off"
                node_ref=input
                on:input=suggest
            />
            <kbd hidden=move || !live.get()>"/"</kbd>
            <div class="suggestions" aria-live="polite">{move || found.get().map(suggestions)}</div>
        </form>
    }
}

fn suggestions(tables: Vec<TableName>) -> impl IntoView {
    let nothing = tables.is_empty().then(|| view! { <p>"No table matches."</p> });
    let link = |table: TableName| view! { <a href=format!("/tables/{}", table.id)>{table.qualified()}</a> };
    (tables.into_iter().map(link).collect_view(), nothing)
}
