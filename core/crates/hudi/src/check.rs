//! Checks that the timeline can be read, and that the files which its commits name are there.

use std::cmp::Reverse;

use lakeward_model::{CheckReport, Error, Problem, ProblemKind, Result, Severity, SnapshotId, text};
use lakeward_rows::ParquetReader;
use lakeward_table::{Annotations, linear::LinearTable};

use crate::{
    contents::Contents,
    file::{LOG_MAGIC, SliceFile},
    slices::Life,
    table::Hudi,
    timeline::id_of,
};

impl Hudi {
    pub(crate) fn check_files(&self, deep: bool) -> Result<CheckReport> {
        let Contents { commits, slices, timeline, config, .. } = &*self.contents;
        // Each with the states that it spoils.
        let mut found = Vec::new();
        for (entry, message) in timeline.iter().filter_map(|entry| Some((entry, entry.damage.clone()?))) {
            let first = self.contents.position(&entry.instant.time).filter(|_| entry.instant.is_commit());
            let states = first.map_or(0..0, |first| first..commits.len());
            found.push((ProblemKind::Unreadable, entry.instant.file().to_owned(), message, states));
        }
        let archived = if deep { self.archive().read().problems } else { Vec::new() };
        for error in archived {
            let (kind, message) = unreadable(error)?;
            found.push((kind, config.archive_folder(), message, 0..0));
        }
        let expected: Vec<_> =
            slices.lives.iter().filter(|life| !life.states.is_empty() && !self.is_cleaned(life)).collect();
        let inspect = |life: &&Life| {
            let flaw = match flaw(&life.file) {
                None if deep => self.inner_flaw(&life.file).or_else(|error| unreadable(error).map(Some))?,
                flaw => flaw,
            };
            Ok(flaw.map(|(kind, message)| (kind, life.file.path.clone(), message, life.states.clone())))
        };
        found.extend(self.source.workers().try_map(&expected, inspect)?.into_iter().flatten());

        let (mut damaged, mut problems) = (vec![false; commits.len()], Vec::new());
        for (kind, path, message, states) in found {
            let in_current = !states.is_empty() && states.end == commits.len();
            let severity = if in_current { Severity::Critical } else { Severity::Warning };
            problems.push(Problem { severity, kind, path, message, snapshots: states.len() as u64, in_current });
            damaged[states].fill(true);
        }
        problems.sort_by_key(|problem| Reverse(problem.severity));
        let (whole, kept) = (damaged.last() != Some(&true), slices.whole_states());
        let newest_whole = (0..commits.len()).rfind(|at| !whole && kept[*at] && !damaged[*at]);
        let newest_whole = newest_whole
            .map(|at| self.past().commits(&self.past().notice(self, &Annotations::default())).swap_remove(at));
        let damaged = commits.iter().zip(damaged).rev().filter(|(_, is_damaged)| *is_damaged);
        let damaged_snapshots = damaged.map(|(commit, _)| SnapshotId(id_of(&commit.instant.time))).collect();
        let (snapshots, files) = (commits.len() as u64, expected.len() as u64);
        Ok(CheckReport { snapshots, files, damaged_snapshots, ..CheckReport::new(deep, problems, newest_whole) })
    }

    /// Whether it is gone, and a clean began after it had left the table.
    fn is_cleaned(&self, life: &Life) -> bool {
        let Some(left) = self.contents.commits.get(life.states.end).filter(|_| life.file.is_missing()) else {
            return false;
        };
        let mut later = self.contents.timeline.iter().rev().take_while(|entry| entry.instant.time > left.instant.time);
        later.any(|entry| entry.instant.action == "clean")
    }

    fn inner_flaw(&self, file: &SliceFile) -> Result<Option<(ProblemKind, String)>> {
        let (store, location) = (self.source.store(), self.source.folder.join(&file.path));
        // A writer that failed early leaves an empty log, which readers skip.
        if file.is_log()
            && file.stored_bytes > Some(0)
            && store.get_range(&location, 0..LOG_MAGIC.len() as u64)? != LOG_MAGIC
        {
            return Ok(Some((ProblemKind::Unreadable, "It does not start with a log block.".to_owned())));
        }
        if file.is_log() || !file.path.ends_with(".parquet") {
            return Ok(None);
        }
        let own = ParquetReader::open_footer(store, &location, file.stored_bytes.unwrap_or(0))?.rows();
        Ok(file.rows.filter(|recorded| *recorded != own).map(|recorded| {
            let (own, recorded) = (text::counted(own, "row"), text::count(recorded));
            (ProblemKind::Inconsistent, format!("It has {own}, and its commit recorded {recorded}."))
        }))
    }
}

fn flaw(file: &SliceFile) -> Option<(ProblemKind, String)> {
    let Some(stored) = file.stored_bytes else {
        return Some((ProblemKind::Missing, format!("Instant {} wrote it, and it does not exist.", file.written)));
    };
    // A log file may have been appended to.
    let recorded =
        file.recorded_bytes.filter(|recorded| stored < *recorded || (stored > *recorded && !file.is_log()))?;
    let message =
        format!("It has {}, and its commit recorded {}.", text::counted(stored, "byte"), text::count(recorded));
    Some((ProblemKind::WrongSize, message))
}

/// A store that does not answer is an error, and no verdict.
fn unreadable(error: Error) -> Result<(ProblemKind, String)> {
    if error.is_access_failure() { Err(error) } else { Ok((ProblemKind::Unreadable, error.message)) }
}
