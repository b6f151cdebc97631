//! The commits at which the rows that match a filter appeared, changed or vanished.

use lakeward_model::{ChangeKind, Format, FoundCommit, FoundCommits, OldestRows, Result, text};
use leptos::prelude::*;

use super::{filter::Purpose, filtered_screen};
use crate::{
    api::rows::load_found_commits,
    formats::{oldest_rows, words},
    layout::Screen,
    url::word,
    visit::Visit,
    widgets::{
        Tone, abridged, action, age, card, card_with,
        commits::{changed_rows_url, operation, snapshot_link},
        empty,
        grid::{grid, left, right},
        link, muted, notice, parts,
        rows::change_tone,
        styled_link, views,
    },
};

pub(crate) async fn page(visit: Visit) -> Result<Screen> {
    let fields = visit.query();
    let loaded = load_found_commits(visit.place(), fields.text("where"), fields.parsed("from", str::parse)?).await;
    filtered_screen(&visit, Purpose::Find, loaded, |summary, found| match found {
        Some(found) => commits(&visit, summary.format, &found),
        None => card("Commits", empty("Give a filter, to see where its rows appeared, changed or vanished.")),
    })
    .await
}

fn commits(visit: &Visit, format: Format, found: &FoundCommits) -> AnyView {
    let headings = [
        left("Change").class("change"),
        left(words(format).snapshot_heading).minor(),
        left("Writer").class("clip").minor(),
        right("Added"),
        right("Removed"),
        right("Updated"),
        right("Age").minor(),
        right("").minor(),
    ];
    let rows = found.commits.iter().map(|found| cells(visit, found));
    let list = grid(&headings, rows, "None of the examined commits changed a matching row.");
    let examined = muted(format!("{} examined, newest first", text::counted(found.examined, "commit")));
    let restart = visit.query().get("from").map(|_| link(&visit.url.without(&["from"]), "Start from the newest"));
    let next = found.next.map(|next| {
        let go_on = action("button", &visit.url.with("from", next), "Search older commits", None);
        notice(Tone::Accent, "", "Older commits have not been examined yet.", go_on)
    });
    let oldest: Vec<_> = found.oldest.iter().chain(&found.held).map(|rows| oldest(visit, format, rows)).collect();
    let unexamined = found.unexamined_note().map(|text| notice(Tone::Warn, "", text, ()));
    card_with("Commits", parts![examined, restart], parts![list, next, oldest, unexamined])
}

fn cells(visit: &Visit, FoundCommit { commit, counts }: &FoundCommit) -> Vec<AnyView> {
    let diff = changed_rows_url(&visit.table(), commit).with_all("where", visit.query().get("where"));
    let count = |kind: ChangeKind| match counts.of(Some(kind)) {
        0 => muted("–"),
        rows => styled_link(change_tone(kind).class(), &diff.with("only", word(kind)), text::count(rows)),
    };
    views![
        operation(visit, commit),
        snapshot_link(&visit.table(), commit.id),
        abridged("muted", commit.writer.label(), commit.writer.label()),
        count(ChangeKind::Added),
        count(ChangeKind::Removed),
        count(ChangeKind::Updated),
        age(commit.at_ms, visit.now_ms()),
        link(&diff, "Show these rows"),
    ]
}

fn oldest(visit: &Visit, format: Format, oldest: &OldestRows) -> AnyView {
    let OldestRows { commit, rows } = oldest;
    let url = visit.section("rows").with("at", commit.id).with_all("where", visit.query().get("where"));
    notice(Tone::Plain, "", oldest_rows(format, oldest), (*rows > 0).then(|| action("button", &url, "Show them", None)))
}
