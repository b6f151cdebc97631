//! Checks that the timeline can be read, and that the files which its commits name are there.

use std::cmp::Reverse;

use lakeward_format::Annotations;
use lakeward_linear::Line;
use lakeward_model::{CheckReport, Problem, ProblemKind, Request, Severity, SnapshotId, text};
use lakeward_rows::ParquetReader;
use rayon::prelude::*;

use crate::{
    contents::Contents,
    file::{LOG_MAGIC, SliceFile},
    slices::Life,
    table::Hudi,
    timeline::id_of,
};

impl Hudi {
    pub(crate) fn check_files(&self, deep: bool) -> CheckReport {
        let Contents { commits, slices, timeline, config, .. } = &*self.contents;
        // Each with the states that it spoils.
        let mut found = Vec::new();
        for (entry, message) in timeline.iter().filter_map(|entry| Some((entry, entry.damage.clone()?))) {
            let first = self.contents.position(&entry.instant.time).filter(|_| entry.instant.is_commit());
            let states = first.map_or(0..0, |first| first..commits.len());
            found.push((ProblemKind::Unreadable, entry.instant.file().to_owned(), message, states));
        }
        let archived = if deep { self.archive().read().problems } else { Vec::new() };
        found.extend(
            archived.into_iter().map(|message| (ProblemKind::Unreadable, config.archive_folder(), message, 0..0)),
        );
        let expected: Vec<_> =
            slices.lives.iter().filter(|life| !life.states.is_empty() && !self.is_cleaned(life)).collect();
        let inspect = |life: &&Life| {
            let (kind, message) = flaw(&life.file).or_else(|| if deep { self.inner_flaw(&life.file) } else { None })?;
            Some((kind, life.file.path.clone(), message, life.states.clone()))
        };
        let inspect_all = || expected.par_iter().filter_map(inspect).collect::<Vec<_>>();
        found.extend(self.source.store().fanning_out(self.source.folder.is_remote(), inspect_all));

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
        let newest_whole = newest_whole.map(|at| self.past().commits(&Annotations::default()).swap_remove(at));
        let damaged = commits.iter().zip(damaged).rev().filter(|(_, is_damaged)| *is_damaged);
        CheckReport {
            recorded_location: None,
            whole,
            deep,
            snapshots: commits.len() as u64,
            manifests: 0,
            files: expected.len() as u64,
            problems,
            damaged_snapshots: damaged.map(|(commit, _)| SnapshotId(id_of(&commit.instant.time))).collect(),
            fixes: newest_whole.iter().map(|commit| Request::rollback(commit.id)).collect(),
            newest_whole,
        }
    }

    /// Whether it is gone, and a clean began after it had left the table.
    fn is_cleaned(&self, life: &Life) -> bool {
        let Some(left) = self.contents.commits.get(life.states.end).filter(|_| life.file.is_missing()) else {
            return false;
        };
        let mut later = self.contents.timeline.iter().rev().take_while(|entry| entry.instant.time > left.instant.time);
        later.any(|entry| entry.instant.action == "clean")
    }

    fn inner_flaw(&self, file: &SliceFile) -> Option<(ProblemKind, String)> {
        let (store, location) = (self.source.store(), self.source.folder.join(&file.path));
        if file.is_log() {
            // A writer that failed early leaves an empty log, which readers skip.
            file.stored_bytes.filter(|bytes| *bytes > 0)?;
            return match store.get_range(&location, 0..LOG_MAGIC.len() as u64) {
                Ok(start) => (start != LOG_MAGIC)
                    .then(|| (ProblemKind::Unreadable, "It does not start with a log block.".to_owned())),
                Err(error) => Some((ProblemKind::Unreadable, error.message)),
            };
        }
        match file.path.ends_with(".parquet").then(|| ParquetReader::open(store, &location, u64::MAX))? {
            Ok(parquet) => file.rows.filter(|rows| *rows != parquet.rows()).map(|rows| {
                let (own, recorded) = (text::counted(parquet.rows(), "row"), text::count(rows));
                (ProblemKind::Inconsistent, format!("It has {own}, and its commit recorded {recorded}."))
            }),
            Err(error) => Some((ProblemKind::Unreadable, error.message)),
        }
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
