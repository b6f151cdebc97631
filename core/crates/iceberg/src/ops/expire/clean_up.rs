//! The deletions that follow an expiry's commit. They are stored with its job, so that another process can finish them.

use std::collections::BTreeSet;

use lakeward_model::{ActionKind, Error, Result, Warning, text::counted};
use lakeward_storage::{Deleter, Location, Monitor};
use serde::{Deserialize, Serialize};

use super::reach::{self, FileKind, Files};
use crate::{Table, commit_mark::Mark};

/// A receipt names this many files that could not be deleted, and counts the rest.
const FAILURES_LISTED: usize = 1000;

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

/// What became of the planned files.
#[derive(Default)]
pub(super) struct Deleted {
    pub(super) files: u64,
    pub(super) bytes: u64,
    pub(super) failures: Vec<String>,
    pub(super) warnings: Vec<Warning>,
}

impl CleanUp {
    pub(super) fn to_json(&self) -> Result<String> {
        serde_json::to_string(self).map_err(|cause| Error::failed(format!("Cannot store the planned files: {cause}.")))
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

    /// Safe because the commit has landed, and `files` are those of [`Self::still_unreachable`].
    pub(super) fn delete(&self, table: &Table, files: &Files<(FileKind, u64)>, monitor: &dyn Monitor) -> Deleted {
        let folders = table.own_folders().into_iter().chain(self.outside_folders.iter().cloned()).collect();
        let (deleter, mut deleted) = (Deleter::new(table.store().writable_within(folders)), Deleted::default());
        let spared = (self.files.len() - files.len()) as u64;
        deleted.warnings.extend((spared > 0).then(|| {
            Warning::new(format!("{} stayed.", counted(spared, "file")), "A new commit refers to them again.")
        }));
        monitor.step("Deleting files", files.len() as u64);
        for kind in files.values().map(|(kind, _)| *kind).collect::<BTreeSet<_>>() {
            let (of_kind, sizes): (Vec<_>, Vec<_>) =
                files.iter().filter(|(_, facts)| facts.0 == kind).map(|(file, (_, bytes))| (file, *bytes)).unzip();
            for (result, bytes) in deleter.delete_all(&of_kind, monitor).into_iter().zip(sizes) {
                match result {
                    Ok(()) => (deleted.files, deleted.bytes) = (deleted.files + 1, deleted.bytes + bytes),
                    Err(error) => deleted.failures.push(error.message),
                }
            }
        }
        deleted.warnings.extend(deleted.failures.first().map(|first| {
            Warning::new(format!("{} could not be deleted.", counted(deleted.failures.len() as u64, "file")), first)
        }));
        deleted.failures.truncate(FAILURES_LISTED);
        deleted
    }
}
