//! Finishes the clean-up of an expiry whose process died after its commit.

use lakeward_gc::Guard;
use lakeward_model::{Error, PlanDetail, PlannedFile, Preview, Receipt, Result, text::counted};
use lakeward_storage::Location;

use super::{
    clean_up::CleanUp,
    reach,
    reach::{FileKind, Files},
};
use crate::{
    Table,
    commit::Attempt,
    commit_mark::Mark,
    ops::{Draft, Fingerprint},
};

const TITLE: &str = "Finish an interrupted clean-up";

pub(in crate::ops) fn plan_rest(table: &Table, guard: Guard, mark: &str, clean_up: &str) -> Result<Draft> {
    let unreadable = |cause| Error::damaged("the interrupted job's notes", cause);
    let Attempt::<Receipt> { mut mark, .. } = serde_json::from_str(mark).map_err(unreadable)?;
    let mut clean_up: CleanUp = serde_json::from_str(clean_up).map_err(unreadable)?;
    mark.metadata_file = mark.landed_in(table)?.unwrap_or(mark.metadata_file);
    // A file of another size is not the one that was shown.
    let is_left = |(file, facts): (Location, (FileKind, u64))| {
        Ok(table.store().head(&file)?.filter(|stamp| stamp.size == facts.1).map(|_| (file, facts)))
    };
    let left = table.workers().try_map(std::mem::take(&mut clean_up.files), is_left)?;
    clean_up.files = left.into_iter().flatten().collect();
    if !clean_up.files.is_empty() {
        clean_up.files = deletable(&clean_up, &mark, table)?;
        let needed = guard.needed(clean_up.files.keys(), reach::content(&clean_up.files))?;
        clean_up.files.retain(|file, _| !needed.contains(file));
    }
    if clean_up.files.is_empty() {
        return Ok(Draft::nothing(0, TITLE, "None of the planned files is left to delete.".to_owned()));
    }
    let planned = clean_up.files.iter().map(|(file, (_, bytes))| PlannedFile::new(file, "deleted", *bytes, None));
    let summary = format!("{} of the expiry's plan would be deleted.", counted(clean_up.files.len() as u64, "file"));
    let preview = Preview::irreversible(TITLE, summary, PlanDetail::of_files(planned));
    let fingerprint = Fingerprint::of(clean_up.files.keys());

    Ok(Draft::new(0, fingerprint, preview, move |base, _, monitor| {
        let cleared = clean_up.cleared_by(&guard)?;
        let latest = base.handle.load()?;
        let unreachable = deletable(&clean_up, &mark, &latest)?;
        monitor.proceed()?;
        Ok(clean_up.delete(&latest, cleared, &unreachable, monitor).receipt("Deleted", None))
    }))
}

/// Time has passed, in which somebody may have pointed the catalog at a state from before the expiry.
fn deletable(clean_up: &CleanUp, mark: &Mark, latest: &Table) -> Result<Files<(FileKind, u64)>> {
    let is_back = |id: &i64| latest.metadata.snapshot(*id).is_some();
    if latest.metadata.uuid != clean_up.uuid || clean_up.expired.iter().any(is_back) || !mark.file_is_part_of(latest)? {
        return Err(Error::refused(
            "The table's metadata no longer shows the expiry's commit, so nothing is deleted. Removing orphans finds what is left.",
        ));
    }
    clean_up.still_unreachable(mark, latest)
}
