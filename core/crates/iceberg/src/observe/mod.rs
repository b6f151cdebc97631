//! Tells what has happened to a table since it was last looked at, version by version.
//!
//! Each version is recorded once, so a failure that may pass fails the look and leaves no hole.

mod changes;
mod files;

use std::ops::ControlFlow;

use changes::Seen;
pub(crate) use changes::attribution;
use files::ChangedFiles;
use lakeward_model::{Change, EntryStatus, Error, Observation, Result, Tolerant, text};
use lakeward_table::observe::{Observed, SeenFile, WATCHED_FILES, parse_cursor, watched};
use serde::{Deserialize, Serialize};

use crate::{
    Table,
    manifest::{Entry, ManifestFile},
    spec::{metadata::TableMetadata, snapshot::Snapshot},
};

/// How far one look goes back.
const MOST_VERSIONS: usize = 2000;
/// A look stops after the commit that brings it to this many added and removed files.
const ENOUGH_FILES: u64 = 100_000;

/// It is stored, so fields are only ever added.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Cursor {
    /// Oldest first.
    files: Vec<SeenFile>,
    seen: Option<Seen>,
    /// The last file has commits that are not yet among those seen.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_unfinished: bool,
}

impl Table {
    /// With `rehash`, earlier files are read again even if their size and time are unchanged.
    pub(crate) fn observe(&self, cursor: Option<&str>, rehash: bool) -> Result<Observed> {
        self.observe_up_to(cursor, rehash, ENOUGH_FILES)
    }

    pub(crate) fn observe_up_to(&self, cursor: Option<&str>, rehash: bool, enough_files: u64) -> Result<Observed> {
        let mut cursor: Cursor = parse_cursor(cursor)?;
        let mut changes: Vec<_> = watched(&mut cursor.files, &self.paths.folder, rehash)
            .filter_map(|file| file.alteration(&self.context, &self.paths.locate(&file.path).ok()?, rehash))
            .map(|altered| (altered, Vec::new()))
            .collect();
        let current = self.metadata_file();
        let is_current = |file: &str| text::file_name(file) == text::file_name(&current);
        let is_new = !cursor.files.last().is_some_and(|last| is_current(&last.path));
        let (mut versions, mut gap) = if is_new { self.versions_since(&cursor)? } else { (Vec::new(), None) };
        let is_current_altered = changes.iter().any(|(altered, _)| is_current(&altered.metadata_file));
        if !is_new && (cursor.is_unfinished || is_current_altered) {
            versions.push(current.clone());
        } else if let Some(last) = cursor.files.last().filter(|_| cursor.is_unfinished && gap.is_none()) {
            versions.insert(0, last.path.clone());
        }
        let (mut room, mut is_partial) = (enough_files, false);
        let (changed_files, known) = (ChangedFiles::default(), cursor.seen.as_ref().map(Seen::snapshots).cloned());
        // Each list is wanted for its own commit, and again for the next.
        let table = if versions.len() > 1 { self.with_own_cache() } else { self.clone() };
        let version_bytes = self.metadata.held_bytes() as u64;
        let read = |path: &String| {
            let version = self.read_version(path);
            if let (Ok((_, metadata)), 2..) = (&version, versions.len()) {
                changed_files.prepare(&table, metadata, known.as_ref());
            }
            Ok(version)
        };
        let _ = self.ahead().each(
            &versions,
            |_| version_bytes,
            read,
            |path, version| {
                let (file, metadata) = match version {
                    Ok(version) => version,
                    Err(error) if *path == current || error.is_transient() => return Err(error),
                    Err(error) => {
                        gap.get_or_insert(error.message);
                        return Ok(ControlFlow::Continue(()));
                    }
                };
                let unseen = cursor.seen.as_ref().map(Seen::updated_ms).zip(gap.take());
                // An older version has come back, and does not say when.
                let at_ms = match &unseen {
                    Some((since_ms, _)) if metadata.last_updated_ms < *since_ms => self.now_ms().max(*since_ms),
                    _ => metadata.last_updated_ms,
                };
                let gap = unseen.map(|(since_ms, cause)| (at_ms, Change::Gap { since_ms, cause }, Vec::new()));
                let (seen, found) =
                    Seen::compare((self, &changed_files), cursor.seen.as_ref(), &metadata, at_ms, room)?;
                for (at_ms, change, files) in gap.into_iter().chain(found) {
                    room = room.saturating_sub(files.len() as u64);
                    let sha256 = Some(file.sha256.clone());
                    changes.push((Observation { at_ms, metadata_file: path.clone(), sha256, change }, files));
                }
                cursor.is_unfinished = !seen.covers(&metadata);
                cursor.seen = Some(seen);
                cursor.files.retain(|known| known.path != file.path);
                cursor.files.push(file);
                is_partial = cursor.is_unfinished || (room == 0 && *path != current);
                Ok(if is_partial { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            },
        )?;
        cursor.files.drain(..cursor.files.len().saturating_sub(WATCHED_FILES));
        Ok(Observed { cursor: serde_json::json!(cursor).to_string(), changes, is_partial })
    }

    /// The metadata files after the cursor's last, oldest first, and why some before them are missing.
    /// A log is cut short, but its oldest file has a log of its own.
    fn versions_since(&self, cursor: &Cursor) -> Result<(Vec<String>, Option<String>)> {
        let last = cursor.files.last().map(|file| text::file_name(&file.path));
        let since_ms = cursor.seen.as_ref().map_or(i64::MIN, Seen::updated_ms);
        let (mut versions, mut log) = (vec![self.metadata_file()], self.metadata.metadata_log.clone());
        let cause = loop {
            let Some(entry) = log.pop() else {
                break "the metadata log does not lead back to the last version that was seen.".to_owned();
            };
            let name = text::file_name(&entry.metadata_file);
            if Some(name) == last {
                versions.reverse();
                return Ok((versions, None));
            }
            // The writers' clocks may differ.
            let is_too_old = entry.timestamp_ms < since_ms
                && !log.iter().any(|earlier| Some(text::file_name(&earlier.metadata_file)) == last);
            if is_too_old || versions.iter().any(|known| text::file_name(known) == name) {
                break "the last version that was seen is not in the table's history any more.".to_owned();
            }
            if versions.len() == MOST_VERSIONS {
                break format!("there were over {} versions since the last look.", text::count(MOST_VERSIONS as u64));
            }
            if log.is_empty() {
                log = self.earlier_log(&entry.metadata_file).none_if_permanent()?.unwrap_or_default();
            }
            versions.push(entry.metadata_file);
        };
        versions.reverse();
        Ok((versions, Some(cause)))
    }

    fn read_version(&self, path: &str) -> Result<(SeenFile, TableMetadata)> {
        let location =
            if path == self.metadata_file() { self.pointer.file.clone() } else { self.paths.locate(path)? };
        let (stamp, content) = self.store().get_stamped(&location)?;
        let metadata = TableMetadata::parse(&content).map_err(|cause| Error::damaged(&location, cause))?;
        if metadata.uuid.is_some() && metadata.uuid != self.metadata.uuid {
            return Err(Error::damaged(&location, "it belongs to another table"));
        }
        Ok((SeenFile::new(path, &stamp, &content), metadata))
    }
}

/// Whether a snapshot added or removed the file of this entry, going by its own manifests alone.
pub(crate) fn is_change_by(snapshot: &Snapshot, manifest: &ManifestFile, entry: &Entry) -> bool {
    let names_it = entry.snapshot_id == Some(snapshot.id);
    match entry.status {
        EntryStatus::Existing => false,
        EntryStatus::Added => names_it,
        // PyIceberg may leave the id of the snapshot that added the file. No writer copies such an entry into a new manifest.
        EntryStatus::Deleted => {
            names_it || (snapshot.manifest_list.is_some() && manifest.added_snapshot_id == Some(snapshot.id))
        }
    }
}
