//! Replays the commits over the committed files, to learn in which states each file is live.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::Range,
    sync::Arc,
};

use lakeward_model::{FileGroup, FileSlice};
use lakeward_table::linear::DataFile;

use crate::{contents::Entry, file::SliceFile, inventory::Inventory};

pub(crate) struct Slices {
    /// In the order in which they were written.
    pub(crate) lives: Vec<Life>,
    /// One for each commit.
    pub(crate) turns: Vec<Turn>,
    /// The states that may have held files of archived commits, of which not even the names are left.
    pub(crate) lost: Range<usize>,
    /// Commits before this time may be archived.
    pub(crate) start: String,
    pub(crate) has_archive: bool,
}

pub(crate) struct Life {
    pub(crate) file: Arc<SliceFile>,
    /// The positions of the commits after which it is live. Empty if it came and went in archived ones.
    pub(crate) states: Range<usize>,
}

/// What one commit did, by positions among the lives.
#[derive(Default)]
pub(crate) struct Turn {
    pub(crate) added: Vec<usize>,
    pub(crate) removed: Vec<usize>,
    /// It also removed files whose names are lost.
    pub(crate) is_partial: bool,
}

impl Slices {
    pub(crate) fn replay(inventory: Inventory, commits: &[Entry]) -> Self {
        let Inventory { mut files, start, has_archive } = inventory;
        files.sort_by(|a, b| (&a.written, a.log_version, &a.path).cmp(&(&b.written, b.log_version, &b.path)));
        let mut states = vec![0..0; files.len()];
        let (mut live, mut replaced) = (HashMap::<_, Vec<usize>>::new(), HashSet::new());
        let (mut turns, mut waiting) = (Vec::new(), files.iter().enumerate().peekable());
        for (position, commit) in commits.iter().enumerate() {
            let (time, mut turn) = (&commit.instant.time, Turn::default());
            let followed = commit.body.writes.iter().filter_map(|write| Some((&*write.path, write.previous.as_ref()?)));
            let followed: HashMap<&str, &String> = followed.filter(|(_, previous)| **previous < start).collect();
            while let Some((at, file)) = waiting.next_if(|(_, file)| file.written <= *time) {
                let group = live.entry(file.group_key()).or_default();
                let base = group.iter().map(|at| &files[*at]).find(|file| !file.is_log());
                if replaced.contains(&file.group_key()) || base.is_some_and(|base| base.instant > file.covered_after) {
                    states[at] = position..position;
                    continue;
                }
                let mut leaving = Vec::new();
                if !file.is_log() {
                    let is_lost = |previous: &&String| base.map_or(group.is_empty(), |base| base.instant < **previous);
                    turn.is_partial |= followed.get(&*file.path).is_some_and(is_lost);
                    let is_covered = |at: &mut usize| !files[*at].is_log() || files[*at].covered_after < file.instant;
                    leaving.extend(group.extract_if(.., is_covered));
                }
                group.push(at);
                states[at] = position..commits.len();
                leaving.iter().for_each(|at| states[*at].end = position);
                if file.written == *time {
                    turn.added.push(at);
                    turn.removed.extend(leaving);
                }
            }
            for (partition, group) in &commit.body.replaced {
                let key = (partition.as_str(), group.as_str());
                let leaving = live.remove(&key).unwrap_or_default();
                turn.is_partial |= replaced.insert(key) && leaving.is_empty() && has_archive;
                leaving.iter().for_each(|at| states[*at].end = position);
                turn.removed.extend(leaving);
            }
            turns.push(turn);
        }
        // The commits before the start have savepoints, which keep their files.
        let saved = commits.partition_point(|commit| commit.instant.time < start);
        let lost = saved..turns.iter().rposition(|turn| turn.is_partial).unwrap_or(0);
        let lives = files.into_iter().zip(states).map(|(file, states)| Life { file: Arc::new(file), states }).collect();
        Self { lives, turns, lost, start, has_archive }
    }

    /// Oldest first.
    pub(crate) fn live_at(&self, position: usize) -> impl DoubleEndedIterator<Item = &Arc<SliceFile>> + Clone {
        self.lives.iter().filter(move |life| life.states.contains(&position)).map(|life| &life.file)
    }

    pub(crate) fn live_now(&self) -> impl DoubleEndedIterator<Item = &Arc<SliceFile>> + Clone {
        self.live_at(self.turns.len().saturating_sub(1))
    }

    pub(crate) fn is_live_now(&self, life: &Life) -> bool {
        !life.states.is_empty() && life.states.end == self.turns.len()
    }

    /// For each commit, whether all files of its state are still there.
    pub(crate) fn whole_states(&self) -> Vec<bool> {
        let mut whole: Vec<_> = (0..self.turns.len()).map(|position| !self.lost.contains(&position)).collect();
        for life in self.lives.iter().filter(|life| life.file.is_missing()) {
            whole[life.states.clone()].fill(false);
        }
        whole
    }

    /// The groups of one state, with the older slices that the cleaner has left. While a compaction is pending, the
    /// logs written since count to the old slice, because a query reads them all together.
    pub(crate) fn groups_at(&self, position: usize) -> Vec<FileGroup> {
        let live: HashSet<_> = self.live_at(position).map(|file| file.group_key()).collect();
        let mut groups: BTreeMap<_, Vec<&SliceFile>> = BTreeMap::new();
        for Life { file, states } in self.lives.iter().filter(|life| life.states.start <= position) {
            if live.contains(&file.group_key()) && (states.contains(&position) || !file.is_missing()) {
                groups.entry(file.group_key()).or_default().push(file);
            }
        }
        let group = |((partition, id), files): ((&str, &str), Vec<&SliceFile>)| FileGroup {
            partition: partition.to_owned(),
            id: id.to_owned(),
            slices: slices_of(&files),
        };
        groups.into_iter().map(group).collect()
    }
}

/// Newest first, from files that are oldest first.
fn slices_of(files: &[&SliceFile]) -> Vec<FileSlice> {
    let slice = |first: &SliceFile| FileSlice {
        instant: first.instant.clone(),
        base_file: (!first.is_log()).then(|| first.path.clone()),
        base_bytes: if first.is_log() { 0 } else { first.bytes() },
        log_files: Vec::new(),
        log_bytes: 0,
    };
    let mut slices: Vec<_> = files.iter().rev().filter(|file| !file.is_log()).map(|base| slice(base)).collect();
    for log in files.iter().filter(|file| file.is_log()) {
        let found = slices.iter().position(|slice| slice.instant <= log.covered_after || slice.base_file.is_none());
        let at = found.unwrap_or_else(|| {
            slices.push(slice(log));
            slices.len() - 1
        });
        slices[at].log_files.push(log.path.clone());
        slices[at].log_bytes = slices[at].log_bytes.saturating_add(log.bytes());
    }
    slices
}
