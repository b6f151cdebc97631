//! Commits as cells and lists.

use lakeward_model::{
    Commit, CommitChange, Flag, Format, RefKind, SnapshotId, Standing, TableId, TableSummary, UndoingKind,
    net_rows_text, text,
};
use leptos::prelude::*;

use super::{
    Tone, abridged, age, badge,
    grid::{Heading, grid, left, right},
    muted, parts, span, styled_link, views,
};
use crate::{formats::words, url::Url, visit::Visit};

pub(crate) fn snapshot_url(table: &TableId, id: SnapshotId) -> Url {
    Url::table(table, &format!("snapshots/{id}"))
}

pub(crate) fn snapshot_link(table: &TableId, id: SnapshotId) -> AnyView {
    styled_link("quiet", &snapshot_url(table, id), abridged("mono", id.short(), id.to_string()))
}

/// For where the exact id matters and there is room for it.
pub(crate) fn full_snapshot_link(table: &TableId, id: SnapshotId) -> AnyView {
    styled_link("mono", &snapshot_url(table, id), id.to_string())
}

pub(crate) fn rollback_url(table: &TableId, to: SnapshotId) -> Url {
    Url::table(table, "rollback").with("to", to)
}

/// Moves main to a snapshot that need not be in its history.
pub(crate) fn set_current_url(table: &TableId, to: SnapshotId) -> Url {
    rollback_url(table, to).with_flag("set_current", true)
}

/// The rows that differ between two snapshots. Without `from`, those that the commit `to` changed.
pub(crate) fn diff_url(table: &TableId, from: Option<SnapshotId>, to: SnapshotId) -> Url {
    Url::table(table, "diff").with_all("from", from).with("to", to)
}

/// The rows that a commit changed, which for a transaction are those of all its snapshots.
pub(crate) fn changed_rows_url(table: &TableId, commit: &Commit) -> Url {
    match &commit.transaction {
        Some(whole) => diff_url(table, whole.parent, whole.last),
        None => diff_url(table, None, commit.id),
    }
}

pub(crate) fn flag_badges(flags: &[Flag]) -> Vec<AnyView> {
    let show = |flag: &Flag| match flag.closed_as() {
        None => badge(Tone::Bad, flag.label.clone()),
        Some(closed) => badge(Tone::Plain, format!("{} · {closed}", flag.label)),
    };
    flags.iter().map(show).collect()
}

/// A commit's refs, standing, part in a transaction or a revert, and flags.
pub(crate) fn badges(commit: &Commit) -> AnyView {
    let refs = commit.refs.iter().map(|(name, kind)| match kind {
        RefKind::Branch => badge(if name == "main" { Tone::Accent } else { Tone::Branch }, name),
        RefKind::Tag => badge(Tone::Warn, format!("tag {name}")),
    });
    let standing = match commit.standing {
        Standing::Abandoned => Some(badge(Tone::Plain, "abandoned")),
        Standing::Staged => Some(badge(Tone::Plain, "staged")),
        Standing::Main | Standing::Branch => None,
    };
    let reverts = commit.reverts.map(|id| badge(Tone::Good, format!("reverts {}", id.short())));
    // A flag's own badge says how it was undone.
    let undone = commit.undone.filter(|undoing| undoing.kind != UndoingKind::Abandoned && commit.flags.is_empty());
    let undone = undone.map(|undoing| badge(Tone::Good, undoing.word()));
    let transaction = commit.transaction_note().map(|note| badge(Tone::Plain, note));
    let all = refs.chain(standing).chain(reverts).chain(undone).chain(flag_badges(&commit.flags)).chain(transaction);
    all.collect::<Vec<_>>().into_any()
}

pub(crate) fn signed_rows(change: i64, is_estimate: bool) -> AnyView {
    let (class, figure) = (["bad", "", "good"][(change.signum() + 1) as usize], net_rows_text(change, is_estimate));
    if is_estimate {
        abridged(class, figure, "An estimate from the metadata. The changed rows give the exact number.")
    } else {
        span(class, figure)
    }
}

pub(crate) fn row_change(commit: &Commit) -> AnyView {
    match commit.change {
        Some(change) => signed_rows(change.net_rows(), commit.rows_estimated),
        None => abridged("muted", "–", "The writer left no summary"),
    }
}

/// The rows of some of a table's data files, marked as the table's own count is.
pub(crate) fn file_rows(summary: &TableSummary, rows: u64) -> String {
    let mark = match (summary.rows_estimated, summary.format) {
        (false, _) => "",
        (true, Format::Hudi) => "≈ ",
        (true, _) => "≤ ",
    };
    format!("{mark}{}", text::count(rows))
}

/// `412 → 6` for a rewrite, and otherwise the net change.
fn file_change(change: CommitChange) -> String {
    if change.added_files > 0 && change.removed_files > 0 {
        text::transition(change.removed_files, change.added_files)
    } else {
        text::signed(change.net_files())
    }
}

pub(crate) fn headings(format: Format) -> Vec<Heading> {
    let change = left("Change").class("change");
    let writer = left("Writer").class("clip").minor();
    vec![
        change,
        left(words(format).snapshot_heading).minor(),
        writer,
        right("Rows"),
        right("Files").minor(),
        right("Age"),
    ]
}

/// The cells under [`headings`], of which the caller makes the first.
pub(crate) fn cells(visit: &Visit, commit: &Commit, change: AnyView) -> Vec<AnyView> {
    views![
        change,
        snapshot_link(&visit.table(), commit.id),
        abridged("muted", commit.writer.label(), commit.writer.label()),
        row_change(commit),
        muted(commit.change.map(file_change).unwrap_or_default()),
        age(commit.at_ms, visit.now_ms()),
    ]
}

pub(crate) fn operation(visit: &Visit, commit: &Commit) -> AnyView {
    let name = styled_link("quiet strong", &snapshot_url(&visit.table(), commit.id), commit.operation.clone());
    parts![name, badges(commit)]
}

pub(crate) fn commit_list(visit: &Visit, format: Format, commits: &[Commit], when_empty: &str) -> AnyView {
    grid(&headings(format), commits.iter().map(|commit| cells(visit, commit, operation(visit, commit))), when_empty)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rewrite_shows_both_file_counts() {
        let change = |added_files, removed_files| CommitChange { added_files, removed_files, ..Default::default() };
        assert_eq!([change(6, 412), change(8, 0), change(0, 702)].map(file_change), ["412 → 6", "+8", "−702"]);
    }
}
