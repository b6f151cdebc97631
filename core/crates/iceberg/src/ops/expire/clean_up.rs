//! The deletions that follow an expiry's commit. They are stored with its job, so that another process can finish them.

use std::collections::BTreeSet;

use lakeward_gc::{Deletable, Garbage, Guard, Needed, Tally};
use lakeward_model::{ActionKind, Error, Result};
use lakeward_storage::{Location, Monitor};
use serde::{Deserialize, Serialize};

use super::{
    reach,
    reach::{FileKind, Files},
};
use crate::{Table, commit_mark::Mark};

/// Fields are only ever added.
#[derive(Serialize, Deserialize)]
pub(super) struct CleanUp {
    pub(super) uuid: Option<String>,
    pub(super) expired: BTreeSet<i64>,
    pub(super) removed_refs: BTreeSet<String>,
    /// With their sizes. Nothing beyond these is ever deleted.
    pub(super) files: Files<(FileKind, u64)>,
    /// Where it may delete, besides the table's own folders.
    pub(super) outside_folders: BTreeSet<Location>,
}

impl CleanUp {
    pub(super) fn to_json(&self) -> Result<String> {
        serde_json::to_string(self).map_err(|cause| Error::failed(format!("Cannot store the planned files: {cause}.")))
    }

    /// The planned files that no other table refers to now.
    pub(super) fn cleared_by(&self, guard: &Guard) -> Result<(Deletable, Needed)> {
        let doomed = self.files.iter().map(|(file, (_, bytes))| Garbage { location: file.clone(), bytes: *bytes });
        guard.clear(doomed.collect(), reach::content(&self.files))
    }

    /// `latest` was loaded afresh, and has the commit of `mark`. After an error nothing may be deleted.
    pub(super) fn still_unreachable(&self, mark: &Mark, latest: &Table) -> Result<Files<(FileKind, u64)>> {
        latest.permits(ActionKind::Expire)?;
        self.ensure_unclaimed(mark, latest)?;
        let mut files = self.files.clone();
        reach::spare_reachable(latest, &mut files).map(|()| files)
    }

    /// A REST catalog cannot be asked to refuse if a new tag or hold has appeared, and drops a tag with its snapshot.
    fn ensure_unclaimed(&self, mark: &Mark, latest: &Table) -> Result<()> {
        for version in mark.unvalidated(latest)? {
            let refs = version.refs.iter().filter(|(name, _)| !self.removed_refs.contains(*name));
            let refs = refs.map(|(name, target)| (name.clone(), target.snapshot_id));
            let holds = version
                .holds()
                .into_iter()
                .filter_map(|hold| Some((format!("the hold {}", hold.name), hold.snapshot?.0)));
            if let Some((name, id)) = refs.chain(holds).find(|(_, id)| self.expired.contains(id)) {
                return Err(Error::refused(format!(
                    "Just before the commit, another client put {name} on snapshot {id}, which has now expired. An earlier metadata file still describes it."
                )));
            }
        }
        Ok(())
    }

    /// Safe because the commit has landed, and `unreachable` are the files of [`Self::still_unreachable`].
    pub(super) fn delete(
        &self,
        table: &Table,
        (mut cleared, needed): (Deletable, Needed),
        unreachable: &Files<(FileKind, u64)>,
        monitor: &dyn Monitor,
    ) -> Tally {
        let mut tally = Tally::default();
        tally.warnings.extend(needed.warning());
        let reached_again = cleared.take(|file| !unreachable.contains_key(file)).count();
        tally.note_spared(reached_again, "A new commit refers to them again.");
        let folders = table.own_folders().into_iter().chain(self.outside_folders.iter().cloned()).collect();
        let store = table.store().writable_within(folders);
        monitor.step("Deleting files", cleared.count());
        for kind in unreachable.values().map(|(kind, _)| *kind).collect::<BTreeSet<_>>() {
            tally.delete(&store, cleared.take(|file| unreachable[file].0 == kind), monitor);
        }
        tally
    }
}
