//! The heat map's running total of what is selected, and its button.

use lakeward_model::text;
use leptos::{html, prelude::*};

/// What compacting the ticked partitions would do.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Tally {
    pub(super) partitions: u64,
    pub(super) files: u64,
    pub(super) saved: u64,
}

/// Wraps a grid of checkboxes, each with `data-column`, `data-row`, `data-files` and `data-saved`. `verb` names the action.
#[island]
pub fn HeatSelection(verb: String, unavailable: Option<String>, children: Children) -> impl IntoView {
    let grid = NodeRef::<html::Div>::new();
    let tally = RwSignal::new(None::<Tally>);
    #[cfg(feature = "hydrate")]
    grid.on_load(move |grid| super::heat_gestures::attach(&grid, tally));
    let blocked = unavailable.is_some();
    let (label, verb) = (format!("{verb} these…"), StoredValue::new(verb.to_lowercase()));
    let words = move || verb.with_value(|verb| describe(verb, tally.get()));
    view! {
        <div class="heat-grid" node_ref=grid>{children()}</div>
        <div class="heat-footer">
            <p role="status">{move || words().0} <strong>{move || words().1}</strong></p>
            <button
                class="button primary"
                title=unavailable
                disabled=move || blocked || tally.get().is_some_and(|tally| tally.partitions == 0)
            >
                {label}
            </button>
        </div>
    }
}

/// The plain and the stressed part of the status line. There is no tally without JavaScript.
fn describe(verb: &str, tally: Option<Tally>) -> (String, String) {
    match tally {
        None => (format!("Tick partitions to {verb} just those."), String::new()),
        Some(Tally { partitions: 0, .. }) => {
            ("Click, drag or shift-click to select partitions.".to_owned(), String::new())
        }
        Some(Tally { partitions, files, saved }) => (
            format!("{} selected: ", text::counted(partitions, "partition")),
            format!("{} → {}", text::counted(files, "file"), text::count(files.saturating_sub(saved))),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tally_gives_files_before_and_after() {
        let (plain, stressed) = describe("compact", Some(Tally { partitions: 6, files: 874, saved: 868 }));
        assert_eq!(plain + &stressed, "6 partitions selected: 874 files → 6");
    }
}
