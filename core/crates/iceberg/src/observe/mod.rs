//! Tells what has happened to a table since it was last looked at, version by version.

mod changes;

use std::collections::BTreeMap;

use changes::Seen;
use lakeward_format::observe::{Observed, SeenFile, WATCHED_FILES, WATCHED_REMOTE_FILES};
use lakeward_model::{Change, Error, Observation, RefKind, Result, SnapshotId, text};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Table, references::distinct_manifests, spec::metadata::TableMetadata};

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
    pub fn observe(&self, cursor: Option<&str>, rehash: bool) -> Result<Observed> {
        self.observe_up_to(cursor, rehash, ENOUGH_FILES)
    }

    pub(crate) fn observe_up_to(&self, cursor: Option<&str>, rehash: bool, enough_files: u64) -> Result<Observed> {
        let cursor = cursor
            .map(serde_json::from_str)
            .transpose()
            .map_err(|cause| Error::unreadable("what was last seen of the table", cause))?;
        let mut cursor: Cursor = cursor.unwrap_or_default();
        let is_costly = self.paths.folder.is_remote() && !rehash;
        let unwatched = if is_costly { cursor.files.len().saturating_sub(WATCHED_REMOTE_FILES) } else { 0 };
        let mut changes: Vec<_> = cursor
            .files
            .iter_mut()
            .skip(unwatched)
            .filter_map(|file| file.alteration(&self.context, &self.paths.locate(&file.path).ok()?, rehash))
            .map(|altered| (altered, Vec::new()))
            .collect();
        let current = self.metadata_file();
        let is_current = |file: &str| text::file_name(file) == text::file_name(&current);
        let is_new = !cursor.files.last().is_some_and(|last| is_current(&last.path));
        let (mut versions, mut gap) = if is_new { self.versions_since(&cursor) } else { (Vec::new(), None) };
        let is_current_altered = changes.iter().any(|(altered, _)| is_current(&altered.metadata_file));
        if !is_new && (cursor.is_unfinished || is_current_altered) {
            versions.push(current.clone());
        } else if let Some(last) = cursor.files.last().filter(|_| cursor.is_unfinished && gap.is_none()) {
            versions.insert(0, last.path.clone());
        }
        let (mut room, mut is_partial) = (enough_files, false);
        for path in versions {
            let (file, metadata) = match self.read_version(&path) {
                Ok(version) => version,
                Err(error) if path == current => return Err(error),
                Err(error) => {
                    gap = gap.or(Some(error.message));
                    continue;
                }
            };
            let since_ms = cursor.seen.as_ref().map(Seen::updated_ms);
            let gap = since_ms
                .zip(gap.take())
                .map(|(since_ms, cause)| (metadata.last_updated_ms, Change::Gap { since_ms, cause }, Vec::new()));
            let (seen, found) = Seen::compare(self, cursor.seen.as_ref(), &metadata, room);
            for (at_ms, change, files) in gap.into_iter().chain(found) {
                room = room.saturating_sub(files.len() as u64);
                let sha256 = Some(file.sha256.clone());
                changes.push((Observation { at_ms, metadata_file: path.clone(), sha256, change }, files));
            }
            cursor.is_unfinished = !seen.covers(&metadata);
            cursor.seen = Some(seen);
            cursor.files.retain(|known| known.path != file.path);
            cursor.files.push(file);
            is_partial = cursor.is_unfinished || (room == 0 && path != current);
            if is_partial {
                break;
            }
        }
        cursor.files.drain(..cursor.files.len().saturating_sub(WATCHED_FILES));
        Ok(Observed { cursor: serde_json::json!(cursor).to_string(), changes, is_partial })
    }

    pub fn snapshot_ids(&self) -> Vec<SnapshotId> {
        self.metadata.snapshots.iter().map(|snapshot| SnapshotId(snapshot.id)).collect()
    }

    /// The snapshots that hold a file now, newest first, and the refs that point at them.
    pub fn holders(&self, path: &str) -> Result<(Vec<SnapshotId>, Vec<String>)> {
        let mut snapshots: Vec<_> = self.metadata.snapshots.iter().collect();
        snapshots.sort_by_key(|snapshot| std::cmp::Reverse((snapshot.sequence_number, snapshot.timestamp_ms)));
        let has_it =
            self.fanning_out(|| distinct_manifests(self, &snapshots))?.into_par_iter().map(|(name, manifest)| {
                Ok((name, self.outline(&manifest)?.iter().any(|entry| entry.is_live() && entry.file.path == path)))
            });
        let has_it: BTreeMap<String, bool> = has_it.collect::<Result<_>>()?;
        let mut holders = Vec::new();
        for snapshot in snapshots {
            holders.extend(
                self.manifests(snapshot)?
                    .iter()
                    .any(|manifest| has_it.get(&manifest.path) == Some(&true))
                    .then_some(SnapshotId(snapshot.id)),
            );
        }
        let refs = self.metadata.refs.iter().filter(|(_, target)| holders.contains(&SnapshotId(target.snapshot_id)));
        let refs = refs
            .map(|(name, target)| format!("{} {name}", if target.kind == RefKind::Tag { "tag" } else { "branch" }))
            .collect();
        Ok((holders, refs))
    }

    /// The metadata files after the cursor's last, oldest first, and why some before them are missing.
    /// A log is cut short, but its oldest file has a log of its own.
    fn versions_since(&self, cursor: &Cursor) -> (Vec<String>, Option<String>) {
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
                return (versions, None);
            }
            if entry.timestamp_ms < since_ms || versions.iter().any(|known| text::file_name(known) == name) {
                break "the last version that was seen is not in the table's history any more.".to_owned();
            }
            if versions.len() == MOST_VERSIONS {
                break format!("there were over {} versions since the last look.", text::count(MOST_VERSIONS as u64));
            }
            if log.is_empty() {
                log = self
                    .earlier_metadata(&entry.metadata_file)
                    .map(|earlier| earlier.metadata_log.clone())
                    .unwrap_or_default();
            }
            versions.push(entry.metadata_file);
        };
        versions.reverse();
        (versions, Some(cause))
    }

    fn read_version(&self, path: &str) -> Result<(SeenFile, TableMetadata)> {
        let location =
            if path == self.metadata_file() { self.pointer.file.clone() } else { self.paths.locate(path)? };
        let (stamp, content) = (self.store().stamp(&location)?, self.store().get(&location)?);
        let metadata = TableMetadata::parse(&content).map_err(|cause| Error::unreadable(&location, cause))?;
        if metadata.uuid.is_some() && metadata.uuid != self.metadata.uuid {
            return Err(Error::unreadable(&location, "it belongs to another table"));
        }
        Ok((SeenFile::new(path, &stamp, &content), metadata))
    }
}
