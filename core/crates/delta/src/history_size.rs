//! How many bytes only earlier versions hold, and how many of those a vacuum would free.
//!
//! A vacuum leaves no trace in the log, so the removed files are asked whether they are still there. It deletes by
//! age, so among many files one can answer for those that were removed around the same time.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use lakeward_model::Result;
use lakeward_storage::Location;
use lakeward_table::{Annotations, HistorySize};

use crate::{actions::Remove, listing::Bookmark, log::Log, paths, replay::Snapshot, table::Table};

const LOCAL_LOOKS: usize = 1000;
const REMOTE_LOOKS: usize = 16;

/// A file in the table's folder that the log names, and that is not live.
#[derive(Clone)]
struct Removed {
    location: Location,
    /// Unknown for deletion vectors and change files.
    bytes: Option<u64>,
    at_ms: i64,
    /// Unknown if only a checkpoint tells of it.
    version: Option<i64>,
}

/// The files that commits have removed, and their change files.
struct Logged {
    files: Vec<Removed>,
    read: Bookmark,
}

pub(crate) fn history_size(table: &Table, annotations: &Annotations) -> Result<HistorySize> {
    let cutoff_ms = table.now_ms().saturating_sub(table.head.file_retention_ms()?);
    let kept_from = table.undo_point(annotations)?.map_or(i64::MAX, |way| way.before);
    let mut held = HashSet::new();
    for version in table.kept_versions()? {
        held.extend(live_locations(table, &*table.at(version)?));
    }
    let removed = removed_files(table)?;
    let (expired, kept): (Vec<_>, Vec<_>) = (removed.iter().filter(|file| !held.contains(&file.location)))
        .partition(|file| file.at_ms <= cutoff_ms && file.version <= Some(kept_from));
    let (files_to_free, bytes_to_free) = still_there(table, &expired);
    let (_, kept_bytes) = still_there(table, &kept);
    let held_bytes = bytes_to_free.saturating_add(kept_bytes);
    Ok(HistorySize { held_bytes, bytes_to_free, files_to_free: Some(files_to_free) })
}

/// Their number and their bytes.
fn still_there(table: &Table, files: &[&Removed]) -> (u64, u64) {
    let (store, is_remote) = (&table.log.store, table.info.folder.is_remote());
    let looks = if is_remote { REMOTE_LOOKS } else { LOCAL_LOOKS };
    let measure = |group: &[&Removed]| {
        let Ok(Some(found)) = store.head(&group[group.len() / 2].location) else { return (0, 0) };
        (group.len() as u64, group.iter().map(|file| file.bytes.unwrap_or(found.size)).fold(0, u64::saturating_add))
    };
    let groups = files.chunks(files.len().div_ceil(looks).max(1));
    table.info.workers().map(groups, measure).into_iter().fold((0, 0), |a, b| (a.0 + b.0, a.1.saturating_add(b.1)))
}

/// In the order in which they left.
fn removed_files(table: &Table) -> Result<Arc<Vec<Removed>>> {
    let (log, folder) = (&table.log, &table.info.folder);
    log.cache.of_version(folder, &table.info.identity, "", |_| {
        let tombstones = table.head.tombstones.values().flat_map(|remove| of_remove(folder, remove, None));
        let mut all = Vec::from_iter(tombstones.chain(logged(log)?.files.iter().cloned()));
        // Of a file that left several times, the last counts.
        all.sort_by_key(|file| (file.at_ms, file.version));
        let last: HashMap<_, _> = all.into_iter().map(|file| (file.location.clone(), file)).collect();
        let live = live_locations(table, &table.head);
        let mut removed: Vec<_> = last
            .into_values()
            .filter(|file| file.location.is_within(folder) && !live.contains(&file.location))
            .collect();
        removed.sort_by(|a, b| (a.at_ms, &a.location).cmp(&(b.at_ms, &b.location)));
        let bytes = weight(&removed);
        Ok((removed, Some(bytes)))
    })
}

fn logged(log: &Log) -> Result<Arc<Logged>> {
    log.cache.of_version(&log.folder, &log.listing.identity, "", |earlier: Option<&Logged>| {
        let earlier = earlier.filter(|earlier| log.listing.continues(&earlier.read));
        let mut files = earlier.map(|earlier| earlier.files.clone()).unwrap_or_default();
        let versions = log.listing.versions_after(earlier.map(|earlier| &earlier.read));
        for (version, actions) in versions.iter().zip(log.commits(&versions)) {
            let (actions, at_ms) = (actions?, log.listing.commits[version].modified_ms.unwrap_or(i64::MAX));
            files.extend(actions.removes.iter().flat_map(|remove| of_remove(&log.folder, remove, Some(*version))));
            for location in actions.change_files.iter().filter_map(|file| paths::locate(&log.folder, &file.path).ok()) {
                files.push(Removed { location, bytes: None, at_ms, version: Some(*version) });
            }
        }
        let bytes = weight(&files);
        Ok((Logged { files, read: log.listing.bookmark(None) }, Some(bytes)))
    })
}

fn weight(files: &[Removed]) -> usize {
    files.iter().map(|file| size_of::<Removed>() + file.location.as_str().len()).sum()
}

fn of_remove(folder: &Location, remove: &Remove, version: Option<i64>) -> Vec<Removed> {
    let at_ms = remove.deletion_timestamp.unwrap_or(i64::MAX);
    let locations = paths::with_vector(folder, &remove.path, remove.deletion_vector.as_ref()).unwrap_or_default();
    let sized = locations.into_iter().zip([remove.size, None]);
    sized.map(|(location, bytes)| Removed { location, bytes, at_ms, version }).collect()
}

fn live_locations(table: &Table, snapshot: &Snapshot) -> HashSet<Location> {
    snapshot.live.values().flat_map(|add| add.locations(&table.info.folder).unwrap_or_default()).collect()
}
