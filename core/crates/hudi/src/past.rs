//! The history: a step for each active commit, and an event for each rollback and restore.

use std::{collections::BTreeMap, sync::Arc};

use lakeward_model::{Attribution, CommitChange, Event, EventKind, HistoryRow, SnapshotId, Totals, text};
use lakeward_table::{
    history::{event, row},
    linear::{CleanUp, DataFile, File, Past, Step},
};

use crate::{
    body::Write,
    contents::{Contents, Entry},
    file::SliceFile,
    slices::Turn,
    table::Hudi,
    timeline::id_of,
};

/// The start of the key under which a streaming writer keeps its checkpoint, and that writer.
const STREAMING_KEYS: [(&str, &str); 4] = [
    ("deltastreamer.checkpoint.", "Hudi Streamer"),
    ("streamer.checkpoint.", "Hudi Streamer"),
    ("_hudi_streaming_sink_checkpoint", "Spark"),
    ("kafka.commit.offsets", "Kafka Connect"),
];

impl Hudi {
    pub(crate) fn read_past(&self) -> Past {
        let Contents { commits, slices, timeline, zone, .. } = &*self.contents;
        let (whole, totals) = (slices.whole_states(), totals(&self.contents));
        let step = |(at, (commit, turn)): (usize, (&Entry, &Turn))| {
            let files = |lives: &[usize]| lives.iter().map(|at| slices.lives[*at].file.clone() as File).collect();
            let is_streaming = |(key, _): &(&str, &str)| commit.body.extra.keys().any(|own| own.starts_with(key));
            let streamer = STREAMING_KEYS.into_iter().find(is_streaming).map(|(_, engine)| engine.to_owned());
            Step {
                id: id_of(&commit.instant.time),
                parent: self.parent(at),
                at_ms: commit.at_ms,
                stated_ms: None,
                stated_updates: Some(commit.body.writes.iter().map(|write| write.updates).fold(0, u64::saturating_add)),
                file: commit.instant.file().to_owned(),
                operation: operation(commit).to_owned(),
                is_streaming: streamer.is_some(),
                says: Attribution { engine: streamer, ..Attribution::default() },
                summary: Arc::new(summary(commit)),
                change: change(&self.contents, commit, turn, totals[at]),
                totals: totals[at],
                definition: Some(self.definitions[at + 1].0.clone()).filter(|known| !known.fields.is_empty()),
                files: (!turn.is_partial && commit.damage.is_none())
                    .then(|| [files(&turn.added), files(&turn.removed)]),
                has_state: whole[at],
                is_unread: false,
                is_rewrite: is_rewrite(commit),
                restores: None,
                reverts: Vec::new(),
                is_remedy: false,
            }
        };
        let steps: Vec<_> = commits.iter().zip(&slices.turns).enumerate().map(step).collect();
        let archived = steps.first().and_then(|first| first.parent).map(|_| {
            "Older commits are archived. The timeline lists them, but their states cannot be shown.".to_owned()
        });
        let damage = timeline.iter().filter_map(|entry| entry.damage.clone());
        let gaps = archived.into_iter().chain(zone.caveat()).chain(damage).collect();
        Past {
            steps,
            events: timeline.iter().filter_map(|entry| undoing(&self.contents, entry)).collect(),
            clean_ups: timeline.iter().filter_map(clean_up).collect(),
            gaps,
            transient_failure: None,
        }
    }

    /// It may be archived.
    fn parent(&self, position: usize) -> Option<i64> {
        let Contents { commits, slices, .. } = &*self.contents;
        let (time, before) =
            (&commits[position].instant.time, commits[..position].last().map(|commit| &commit.instant.time));
        if *time > slices.start {
            return before.map(|time| id_of(time));
        }
        let by_files = slices.lives.iter().map(|life| &life.file.written).take_while(|written| *written < time).last();
        let archived = self.archive().commit_before(time);
        let known = [before, by_files, archived.as_ref().ok().and_then(Option::as_ref)].into_iter().flatten().max();
        // An archive that cannot be read still shows that this commit was not the first.
        known.map(|time| id_of(time)).or_else(|| archived.is_err().then(|| id_of(time).saturating_sub(1)))
    }
}

pub(crate) fn operation(commit: &Entry) -> &str {
    let unstated = if commit.instant.began_as("compaction") { "compact" } else { &commit.instant.action };
    commit.body.operation.as_deref().unwrap_or(unstated)
}

pub(crate) fn is_rewrite(commit: &Entry) -> bool {
    ["compact", "log_compact", "cluster"].contains(&operation(commit))
}

fn summary(commit: &Entry) -> BTreeMap<String, String> {
    let sum = |read: fn(&Write) -> u64| commit.body.writes.iter().map(read).fold(0, u64::saturating_add).to_string();
    let mut summary = commit.body.extra.clone();
    summary.retain(|key, _| key != "schema" && key != "latest_schema");
    let own = [
        ("instant", commit.instant.time.clone()),
        ("action", commit.instant.action.clone()),
        ("numInserts", sum(|write| write.inserts)),
        ("numUpdateWrites", sum(|write| write.updates)),
        ("numDeletes", sum(|write| write.deletes)),
    ];
    let completion = commit.instant.completion.clone().map(|time| ("completion", time));
    summary.extend(own.into_iter().chain(completion).map(|(key, value)| (key.to_owned(), value)));
    summary
}

/// After each commit, where all files and their rows are known.
fn totals(contents: &Contents) -> Vec<Option<Totals>> {
    // Base files, rows, bytes, and base files without a count: each as the difference to the state before.
    let mut differences = vec![[0_i128; 4]; contents.commits.len() + 1];
    for life in &contents.slices.lives {
        let (file, is_base) = (&life.file, !life.file.is_log());
        let own = [is_base.into(), file.rows.unwrap_or(0), file.bytes(), (is_base && file.rows.is_none()).into()];
        for (at, figure) in own.into_iter().enumerate() {
            differences[life.states.start][at] += i128::from(figure);
            differences[life.states.end][at] -= i128::from(figure);
        }
    }
    let mut sums = [0; 4];
    let after = |(position, difference): (usize, [i128; 4])| {
        sums = std::array::from_fn(|at| sums[at] + difference[at]);
        let [data_files, rows, bytes, uncounted] = sums.map(|sum| u64::try_from(sum).unwrap_or(u64::MAX));
        (uncounted == 0 && !contents.slices.lost.contains(&position)).then_some(Totals {
            data_files,
            delete_files: 0,
            rows,
            bytes,
        })
    };
    differences.into_iter().enumerate().map(after).collect()
}

/// The rows are those of base files. Deletes in log files are counted beside them.
fn change(contents: &Contents, commit: &Entry, turn: &Turn, totals: Option<Totals>) -> Option<CommitChange> {
    let sum = |lives: &[usize]| {
        let mut files = lives.iter().map(|at| &contents.slices.lives[*at].file);
        let bytes = files.clone().map(|file| file.bytes()).fold(0, u64::saturating_add);
        let rows =
            files.try_fold(0_u64, |sum, file| if file.is_log() { Some(sum) } else { sum.checked_add(file.rows?) });
        Some((lives.len() as u64, rows?, bytes)).filter(|_| !turn.is_partial && commit.damage.is_none())
    };
    let ((added_files, added_rows, added_bytes), (removed_files, removed_rows, removed_bytes)) =
        (sum(&turn.added)?, sum(&turn.removed)?);
    let logs =
        commit.body.writes.iter().filter(|write| SliceFile::named(&write.path).is_some_and(|file| file.is_log()));
    Some(CommitChange {
        added_rows,
        removed_rows,
        added_deletes: logs.map(|write| write.deletes).fold(0, u64::saturating_add),
        added_files,
        removed_files,
        added_bytes,
        removed_bytes,
        total_rows: totals.map(|totals| totals.rows),
    })
}

fn clean_up(Entry { instant, at_ms, body, .. }: &Entry) -> Option<CleanUp> {
    ["clean", "rollback", "restore"].iter().any(|action| instant.is_completed(action)).then(|| CleanUp {
        instant: instant.time.clone(),
        action: instant.action.clone(),
        at_ms: *at_ms,
        file: instant.file().to_owned(),
        deleted: body.deleted_paths.clone(),
    })
}

fn undoing(contents: &Contents, entry: &Entry) -> Option<HistoryRow> {
    let (instant, undone) = (&entry.instant, &entry.body.undone);
    if !instant.is_completed("rollback") && !instant.is_completed("restore") {
        return None;
    }
    let what = match undone.as_slice() {
        [] => "no recorded instant".to_owned(),
        [only] => format!("instant {only}"),
        several => text::counted(several.len() as u64, "instant"),
    };
    let kept = undone.first().and_then(|first| contents.commits.iter().rfind(|commit| commit.instant.time < *first));
    let (summary, moved) = match (instant.action.as_str(), kept.zip(undone.last())) {
        ("restore", Some((kept, head))) => {
            let moved = (SnapshotId(id_of(head)), SnapshotId(id_of(&kept.instant.time)));
            (format!("restored to {}, which removed {what}", kept.instant.time), Some(moved))
        }
        ("restore", None) => (format!("a restore removed {what}"), None),
        _ => (format!("rolled back {what}"), None),
    };
    let details = undone.iter().rev().map(|time| format!("removed instant {time}")).collect();
    let event = Event { moved, ..event(EventKind::Rollback, summary, details) };
    Some(row(format!("{}-{}", instant.action, instant.time), entry.at_ms, event))
}
