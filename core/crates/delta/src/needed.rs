//! Which of the files that another table's clean-up wants to delete this table refers to, as a shallow clone does.

use lakeward_model::{Result, Tolerant};
use lakeward_storage::{Location, Resolver};
use lakeward_table::Candidates;

use crate::{
    actions::Add,
    log::{Actions, Log},
    paths,
    replay::COMMITS_AT_ONCE,
    table::Table,
};

struct Search<'a> {
    folder: &'a Location,
    candidates: &'a Candidates,
    resolver: Resolver,
    needed: Vec<Location>,
    has_absolute_path: bool,
}

/// A checkpoint forgets old tombstones, so a clone's whole log is read. Another table's is not: it could take minutes.
pub(crate) fn among(table: &Table, candidates: &Candidates) -> Result<Vec<Location>> {
    let (log, mut search) = (&table.log, Search::new(&table.log, candidates));
    table.head.live.values().try_for_each(|add| search.note(add))?;
    table.head.tombstones.values().try_for_each(|remove| search.note(&remove.file()))?;
    if log.listing.commits.contains_key(&0) {
        search.note_all(log.commit(0).none_if_lost()?.as_deref())?;
    } else if let Some(oldest) = log.listing.checkpoints.iter().find(|checkpoint| checkpoint.is_complete()) {
        search.note_all(log.checkpoint(oldest).none_if_lost()?.as_deref())?;
    }
    if search.has_absolute_path || candidates.any_within(&log.folder) {
        search.needed.extend(in_whole_log(log, candidates)?);
    }
    Ok(search.needed)
}

/// Those that any commit or checkpoint names that can still be read.
pub(crate) fn in_whole_log(log: &Log, candidates: &Candidates) -> Result<Vec<Location>> {
    let mut search = Search::new(log, candidates);
    for versions in Vec::from_iter(log.listing.commits.keys().copied()).chunks(COMMITS_AT_ONCE) {
        for commit in log.commits(versions) {
            search.note_all(commit.none_if_lost()?.as_deref())?;
        }
    }
    for checkpoint in log.listing.checkpoints.iter().filter(|checkpoint| checkpoint.is_complete()) {
        // The commits that lead to it have named all its files.
        let earlier = log.listing.checkpoints_up_to(checkpoint.version - 1).next();
        if log.listing.gap(earlier.map_or(0, |earlier| earlier.version + 1), checkpoint.version).is_some() {
            search.note_all(log.checkpoint(checkpoint).none_if_lost()?.as_deref())?;
        }
    }
    Ok(search.needed)
}

impl<'a> Search<'a> {
    fn new(log: &'a Log, candidates: &'a Candidates) -> Self {
        let resolver = Resolver::for_many_files();
        Self { folder: &log.folder, candidates, resolver, needed: Vec::new(), has_absolute_path: false }
    }

    fn note_all(&mut self, actions: Option<&Actions>) -> Result<()> {
        let Some(actions) = actions else { return Ok(()) };
        actions.adds.iter().try_for_each(|add| self.note(add))?;
        actions.removes.iter().try_for_each(|remove| self.note(&remove.file()))
    }

    fn note(&mut self, add: &Add) -> Result<()> {
        self.has_absolute_path |= paths::is_absolute(&add.path);
        // No reader gets to a file by a path that does not parse.
        for file in add.locations(self.folder).unwrap_or_default() {
            for real in self.resolver.with_targets(&file)? {
                self.needed.extend_from_slice(self.candidates.matching(&real));
            }
        }
        Ok(())
    }
}
