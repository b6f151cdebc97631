//! Finds the snapshots that a writer committed at once, as PyIceberg's overwrite does with a delete and an append.
//!
//! A snapshot does not say so itself. A commit writes one metadata file, so two snapshots belong together if no
//! such file has the first without the second. Java also leaves all but the last out of the snapshot log.

use std::collections::{HashMap, HashSet};

use super::writer;
use crate::{
    Table,
    spec::{
        metadata::TableMetadata,
        snapshot::{CONTINUES, MetadataLogEntry, Snapshot},
    },
};

/// Each file that is read for its own metadata log reaches about a hundred commits further back.
const MOST_LOGS_FOLLOWED: usize = 200;
/// How long a writer may take over the append that completes an overwrite.
const LONGEST_APPEND_MS: i64 = 10 * 60_000;

pub(crate) struct Transactions<'a> {
    /// Each oldest first.
    all: Vec<Vec<&'a Snapshot>>,
    /// The position in `all`, by snapshot.
    positions: HashMap<i64, usize>,
    /// By parent: a child that looks like the rest of an overwrite, where the files that would tell are gone.
    possible: HashMap<i64, &'a Snapshot>,
}

#[derive(Clone, Copy, PartialEq)]
enum Committed {
    Together,
    Separately,
    Unknown,
}

/// The table's metadata files, as far back as they are known.
struct Files<'a> {
    table: &'a Table,
    /// Oldest first, ending in the current one.
    log: Vec<MetadataLogEntry>,
    logs_left: usize,
    by_time: HashMap<i64, &'a Snapshot>,
}

impl<'a> Transactions<'a> {
    pub(crate) fn of(table: &'a Table) -> Self {
        let metadata = &*table.metadata;
        let (mut files, unlogged) = (Files::of(table), left_out_of_snapshot_log(metadata));
        let on_main: HashSet<i64> =
            metadata.head_id().iter().flat_map(|head| metadata.ancestry(*head)).map(|s| s.id).collect();
        let (mut next, mut possible) = (HashMap::new(), HashMap::new());
        for child in &metadata.snapshots {
            // After a rollback into the middle of a transaction, its first part is a change of its own.
            let parent = metadata.parent(child);
            let Some(parent) = parent.filter(|parent| on_main.contains(&parent.id) == on_main.contains(&child.id))
            else {
                continue;
            };
            // A branch is published in one commit, but its changes stay those that its writers made.
            let mut verdict = match child.text(CONTINUES) {
                Some("true") => Committed::Together,
                Some(_) => Committed::Separately,
                None => files.verdict(parent, child),
            };
            if verdict == Committed::Unknown && unlogged.contains(&parent.id) && has_one_writer(parent, child) {
                verdict = Committed::Together;
            }
            if verdict == Committed::Unknown && looks_like_overwrite(parent, child) {
                files.reach_back_to(parent.timestamp_ms);
                verdict = files.verdict(parent, child);
                let is_prompt = child.timestamp_ms.saturating_sub(parent.timestamp_ms) <= LONGEST_APPEND_MS;
                if verdict == Committed::Unknown && is_prompt && !metadata.metadata_log.is_empty() {
                    possible.insert(parent.id, child);
                }
            }
            if verdict == Committed::Together {
                next.insert(parent.id, child);
            }
        }

        let continuing: HashSet<i64> = next.values().map(|child| child.id).collect();
        let firsts = metadata.snapshots.iter().filter(|s| next.contains_key(&s.id) && !continuing.contains(&s.id));
        let all: Vec<Vec<_>> = firsts
            .map(|first| {
                std::iter::successors(Some(first), |s| next.get(&s.id).copied()).take(next.len() + 1).collect()
            })
            .collect();
        let positions =
            all.iter().enumerate().flat_map(|(at, parts)| parts.iter().map(move |part| (part.id, at))).collect();
        Self { all, positions, possible }
    }

    /// The snapshots of its transaction, oldest first, if it has one.
    pub(crate) fn around(&self, id: i64) -> Option<&[&'a Snapshot]> {
        self.positions.get(&id).map(|at| self.all[*at].as_slice())
    }

    /// The first and the last snapshot of the change that it belongs to.
    pub(crate) fn ends(&self, snapshot: &'a Snapshot) -> [&'a Snapshot; 2] {
        match self.around(snapshot.id) {
            Some(&[first, .., last]) => [first, last],
            _ => [snapshot, snapshot],
        }
    }

    /// The id by which the change that it belongs to is known.
    pub(crate) fn last_id(&self, id: i64) -> i64 {
        self.around(id).and_then(<[_]>::last).map_or(id, |last| last.id)
    }

    /// No reader ever saw it as the table's state.
    pub(crate) fn is_intermediate(&self, id: i64) -> bool {
        self.last_id(id) != id
    }

    /// The snapshots after this one that may have completed it as an overwrite.
    pub(super) fn possible_rest(&self, id: i64) -> impl Iterator<Item = &'a Snapshot> {
        let next = |id: i64| self.possible.get(&id).copied();
        std::iter::successors(next(id), move |snapshot| next(snapshot.id)).take(2)
    }
}

impl<'a> Files<'a> {
    fn of(table: &'a Table) -> Self {
        let metadata = &*table.metadata;
        let current = MetadataLogEntry { metadata_file: table.metadata_file(), timestamp_ms: metadata.last_updated_ms };
        Self {
            table,
            log: metadata.metadata_log.iter().cloned().chain([current]).collect(),
            logs_left: MOST_LOGS_FOLLOWED,
            by_time: metadata.snapshots.iter().map(|snapshot| (snapshot.timestamp_ms, snapshot)).collect(),
        }
    }

    /// Files stay in place after they have dropped out of the log, and the oldest in it names those before.
    fn reach_back_to(&mut self, at_ms: i64) {
        while self.log.len() > 1 && self.log[0].timestamp_ms >= at_ms && self.logs_left > 0 {
            self.logs_left -= 1;
            match self.table.earlier_log(&self.log[0].metadata_file) {
                Ok(older) if !older.is_empty() => _ = self.log.splice(0..0, older),
                _ => self.logs_left = 0,
            }
        }
    }

    /// The files' times mostly tell, so that none has to be read.
    fn verdict(&self, parent: &Snapshot, child: &Snapshot) -> Committed {
        let at = self.log.partition_point(|file| file.timestamp_ms < parent.timestamp_ms);
        let written_ms = self.log.get(at).map(|file| file.timestamp_ms);
        if written_ms.is_some_and(|written_ms| written_ms < child.timestamp_ms) {
            // Somebody else may have committed a tag or a property meanwhile. Java would have made its snapshots anew.
            let may_be_anothers = written_ms != Some(parent.timestamp_ms)
                && at > 0
                && parent.text("iceberg-version").is_none()
                && has_one_writer(parent, child);
            if may_be_anothers && self.verdict_by_contents(at - 1, parent, child) == Committed::Together {
                return Committed::Together;
            }
            return Committed::Separately;
        }
        if at == 0 {
            return Committed::Unknown;
        }
        if !has_one_writer(parent, child) {
            return Committed::Separately;
        }
        // Most catalogs give a file the time of its last snapshot, so the parent's own file would have had the parent's.
        let times_advance = at < 2 || self.log[at - 2].timestamp_ms < self.log[at - 1].timestamp_ms;
        let last =
            written_ms.filter(|ms| times_advance && *ms > parent.timestamp_ms).and_then(|ms| self.by_time.get(&ms));
        if last.is_some_and(|last| self.leads_to(child, last.id)) {
            return Committed::Together;
        }
        self.verdict_by_contents(at - 1, parent, child)
    }

    /// Looks for the first file in which a ref has reached the parent.
    fn verdict_by_contents(&self, from: usize, parent: &Snapshot, child: &Snapshot) -> Committed {
        for at in from..self.log.len() {
            let file = match at + 1 == self.log.len() {
                true => Ok(self.table.metadata.clone()),
                false => self.table.earlier_metadata(&self.log[at].metadata_file),
            };
            let Ok(file) = file else { break };
            let has = |snapshot| file.refs.values().any(|target| self.leads_to(snapshot, target.snapshot_id));
            if has(parent) {
                return if at > from && has(child) { Committed::Together } else { Committed::Separately };
            }
        }
        Committed::Unknown
    }

    fn leads_to(&self, snapshot: &Snapshot, head: i64) -> bool {
        let mut since =
            self.table.metadata.ancestry(head).take_while(|s| s.sequence_number >= snapshot.sequence_number);
        since.any(|ancestor| ancestor.id == snapshot.id)
    }
}

fn has_one_writer(parent: &Snapshot, child: &Snapshot) -> bool {
    !parent.is_excused() && !child.is_excused() && writer(parent) == writer(child)
}

/// A removal that goes on, by a writer other than Java, which names its version.
fn looks_like_overwrite(parent: &Snapshot, child: &Snapshot) -> bool {
    matches!((parent.operation(), child.operation()), ("delete", "overwrite" | "append") | ("overwrite", "append"))
        && parent.text("iceberg-version").is_none()
        && has_one_writer(parent, child)
}

/// The snapshots that main passed over when it moved to a new one. A fast-forward is logged at a later time instead.
fn left_out_of_snapshot_log(metadata: &TableMetadata) -> HashSet<i64> {
    let mut passed = HashSet::new();
    for pair in metadata.snapshot_log.windows(2) {
        let (from, to) = (pair[0].snapshot_id, pair[1].snapshot_id);
        let is_leap = |to: &Snapshot| to.timestamp_ms == pair[1].timestamp_ms && to.parent_id != Some(from);
        if from != to && metadata.snapshot(to).is_some_and(is_leap) && metadata.is_ancestor(from, to) {
            passed.extend(metadata.ancestry(to).skip(1).map(|s| s.id).take_while(|id| *id != from));
        }
    }
    passed
}
