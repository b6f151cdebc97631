//! What pages need of a manifest's live files, packed so that a million of them fit into the cache.
//! No change is decided on it.

use std::{
    cmp::Ordering,
    ops::Range,
    sync::{Arc, Mutex},
};

use hashbrown::HashSet;
use lakeward_model::{EntryStatus, Error, FileContent, Result};
use lakeward_storage::lock;
use serde::{Deserialize, Serialize};

use crate::{
    Table,
    manifest::{DataFile, Depth, Entry, ManifestFile},
    spec::{partition::Partition, snapshot::Snapshot},
};

/// More files than this would push everything else out of the cache, and still not fit.
const MOST_CACHED_FILES: u64 = 2_000_000;

pub(crate) struct Listing {
    pub(crate) manifest: ManifestFile,
    /// What all paths begin with.
    prefix: String,
    /// The rest of each path, one after another.
    names: String,
    pub(crate) files: Vec<Brief>,
}

pub(crate) struct Brief {
    pub(crate) class: Arc<Class>,
    pub(crate) rows: u64,
    /// Of a vector, its own and not its Puffin file's.
    pub(crate) bytes: u64,
    status: EntryStatus,
    snapshot_id: Option<i64>,
    sequence: i64,
    name_end: usize,
}

/// What many files have in common, and is held once for all of them.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Class {
    pub(crate) partition: Partition,
    pub(crate) content: FileContent,
    format: String,
    sort_order_id: Option<i32>,
}

/// What is worked out from listings, some manifests at a time.
pub(crate) trait Summed: Default + Send {
    fn merge(&mut self, later: Self);
}

impl Table {
    /// Passes each manifest of a snapshot to `add`, on all cores, and holds none for longer than that.
    /// Also returns what could not be read.
    pub(crate) fn sum_listings<T: Summed>(
        &self,
        snapshot: Option<&Snapshot>,
        add: impl Fn(&mut T, &Arc<Listing>) + Sync,
    ) -> (T, Vec<Error>) {
        let manifests = match snapshot.map(|snapshot| self.manifests(snapshot)).transpose() {
            Ok(manifests) => manifests.unwrap_or_default(),
            Err(problem) => return (T::default(), vec![problem]),
        };
        let is_huge = snapshot.and_then(|snapshot| snapshot.count("total-data-files")) > Some(MOST_CACHED_FILES);
        let table = if is_huge { self.without_cache() } else { self.clone() };
        let classes = Mutex::default();
        let parts = self.workers().map_runs(&manifests, |run| {
            let (mut sum, mut problems) = (T::default(), Vec::new());
            for manifest in run {
                match table.listing(manifest, &classes) {
                    Ok(listing) => add(&mut sum, &listing),
                    Err(problem) => problems.push(problem),
                }
            }
            (sum, problems)
        });
        let (mut sum, mut problems) = (T::default(), Vec::new());
        for (later, more) in parts {
            sum.merge(later);
            problems.extend(more);
        }
        problems.extend(snapshot.and_then(|snapshot| self.ensure_list_complete(snapshot).err()));
        (sum, problems)
    }

    /// `classes` are those that the listings of one pass share.
    pub(crate) fn listing(
        &self,
        manifest: &ManifestFile,
        classes: &Mutex<HashSet<Arc<Class>>>,
    ) -> Result<Arc<Listing>> {
        self.derive(&self.paths.locate(&manifest.path)?, &self.reading_of(manifest), || {
            let mut entries = self.entries(manifest, Depth::Outline)?;
            entries.retain(Entry::is_live);
            let mut classes = lock(classes);
            let known = classes.len();
            let listing = Listing::of(manifest, entries, &mut classes);
            let bytes = 1000 + listing.names.len() + size_of_val(&*listing.files) + 200 * (classes.len() - known);
            Ok((listing, Some(bytes)))
        })
    }
}

impl Class {
    pub(crate) fn taken_from(file: &mut DataFile) -> Self {
        let (partition, format) = (std::mem::take(&mut file.partition), std::mem::take(&mut file.format));
        Self { partition, content: file.content, format, sort_order_id: file.sort_order_id }
    }

    /// For a file of this class that has no path, rows or bytes.
    pub(crate) fn as_entry(&self) -> Entry {
        let Self { partition, content, format, sort_order_id } = self.clone();
        Entry::new(DataFile { partition, content, format, sort_order_id, ..DataFile::default() })
    }
}

impl Listing {
    fn of(manifest: &ManifestFile, entries: Vec<Entry>, classes: &mut HashSet<Arc<Class>>) -> Self {
        let paths = || entries.iter().map(|entry| entry.file.path.as_str());
        let prefix = paths().reduce(shared_folder).unwrap_or_default().to_owned();
        let mut names = String::with_capacity(paths().map(|path| path.len() - prefix.len()).sum());
        let mut files = Vec::with_capacity(entries.len());
        for mut entry in entries {
            let class = Class::taken_from(&mut entry.file);
            let (sequence, bytes, DataFile { path, rows, .. }) =
                (entry.sequence(), entry.file.content_bytes(), entry.file);
            let class = classes.get(&class).cloned().unwrap_or_else(|| {
                let new = Arc::new(class);
                classes.insert(new.clone());
                new
            });
            names.push_str(&path[prefix.len()..]);
            let (status, snapshot_id, name_end) = (entry.status, entry.snapshot_id, names.len());
            files.push(Brief { class, rows, bytes, status, snapshot_id, sequence, name_end });
        }
        Self { manifest: manifest.clone(), prefix, names, files }
    }

    fn name(&self, index: usize) -> &str {
        let start = index.checked_sub(1).map_or(0, |previous| self.files[previous].name_end);
        &self.names[start..self.files[index].name_end]
    }

    pub(crate) fn write_path(&self, index: usize, path: &mut String) {
        path.clone_from(&self.prefix);
        path.push_str(self.name(index));
    }

    pub(crate) fn compare_paths(&self, index: usize, other: &Self, other_index: usize) -> Ordering {
        let (ours, theirs) = (self.prefix.as_bytes(), other.prefix.as_bytes());
        let shared = ours.len().min(theirs.len());
        ours[..shared].cmp(&theirs[..shared]).then_with(|| {
            let rest = ours[shared..].iter().chain(self.name(index).as_bytes());
            rest.cmp(theirs[shared..].iter().chain(other.name(other_index).as_bytes()))
        })
    }

    /// These entries say nothing of what a delete file deletes, and have no row ids.
    pub(crate) fn each_entry(&self, indexes: Range<usize>, mut visit: impl FnMut(&Entry)) {
        let mut entry = Entry::new(DataFile::default());
        for index in indexes {
            let (brief, file) = (&self.files[index], &mut entry.file);
            self.write_path(index, &mut file.path);
            file.format.clone_from(&brief.class.format);
            file.partition.spec_id = brief.class.partition.spec_id;
            file.partition.former_schema = brief.class.partition.former_schema;
            file.partition.values.clone_from(&brief.class.partition.values);
            (file.content, file.sort_order_id) = (brief.class.content, brief.class.sort_order_id);
            (file.rows, file.bytes) = (brief.rows, brief.bytes);
            (entry.status, entry.snapshot_id) = (brief.status, brief.snapshot_id);
            entry.data_sequence = Some(brief.sequence);
            visit(&entry);
        }
    }
}

fn shared_folder<'a>(mut prefix: &'a str, path: &'a str) -> &'a str {
    while !path.starts_with(prefix) {
        prefix = &prefix[..prefix.trim_end_matches('/').rfind('/').map_or(0, |slash| slash + 1)];
    }
    prefix
}
