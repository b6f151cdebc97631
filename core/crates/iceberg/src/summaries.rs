//! The sizes and partitions of each manifest's live files, in about 20 bytes a file.
//!
//! A manifest never changes, so those of a large table are kept in the state folder, and a later look reads only the
//! new manifests. No change is decided on them.

use std::sync::Mutex;

use bytes::Bytes;
use hashbrown::HashMap;
use lakeward_model::{Error, Result};
use lakeward_storage::lock;
use lakeward_table::SummaryStore;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use twox_hash::XxHash3_64;

use crate::{
    Table,
    listing::Class,
    manifest::{Depth, Entry, ManifestFile},
    spec::snapshot::Snapshot,
};

/// Fewer are read from their manifests as quickly. They are also written only once so many more are not in the store.
const FEWEST_STORED_FILES: u64 = 20_000;
const MOST_UNSTORED_MANIFESTS: usize = 200;
/// Another release may read a manifest differently.
const RELEASE: &str = env!("CARGO_PKG_VERSION");

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Summaries {
    /// Some may have no file any more.
    pub(crate) classes: Vec<Class>,
    /// In the order of the manifest list.
    pub(crate) manifests: Vec<Summary>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Summary {
    /// The manifest's path and version, and all else that its entries depend on.
    key: String,
    count: u64,
    /// Each partition spec's id with those of the commits that added the files.
    pub(crate) commits: Vec<(i32, i64)>,
    /// Each a [`SummedFile`].
    #[serde(serialize_with = "as_bytes", deserialize_with = "from_bytes")]
    files: Bytes,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SummedFile {
    /// A position among the classes.
    pub(crate) class: usize,
    pub(crate) rows: u64,
    pub(crate) bytes: u64,
    pub(crate) sequence: i64,
    pub(crate) path_hash: [u8; 8],
}

/// Gives each class its position.
#[derive(Default)]
struct Classes {
    all: Vec<Class>,
    positions: HashMap<Class, usize>,
}

pub(crate) fn path_hash(path: &str) -> [u8; 8] {
    XxHash3_64::oneshot(path.as_bytes()).to_le_bytes()
}

impl Table {
    /// Also returns what could not be read.
    pub(crate) fn summaries(
        &self,
        snapshot: Option<&Snapshot>,
        store: Option<&dyn SummaryStore>,
    ) -> (Summaries, Vec<Error>) {
        let listed = match snapshot.map(|snapshot| self.manifests(snapshot)).transpose() {
            Ok(listed) => listed.unwrap_or_default(),
            Err(problem) => return (Summaries::default(), vec![problem]),
        };
        let live_files = listed.iter().flat_map(|manifest| &manifest.file_counts[..2]).flatten();
        let store = store.filter(|_| {
            live_files.fold(0, |sum: u64, count| sum.saturating_add(count.unsigned_abs())) >= FEWEST_STORED_FILES
        });
        let stored = store.and_then(|store| Summaries::decode(store.load()?)).unwrap_or_default();
        let by_key: HashMap<&str, &Summary> = stored.manifests.iter().map(|own| (own.key.as_str(), own)).collect();
        let positions = stored.classes.iter().cloned().zip(0..).collect();
        let classes = Mutex::new(Classes { all: stored.classes, positions });
        let shared = Mutex::default();
        let summarise = |manifest: &ManifestFile| -> Result<Summary> {
            let key = if store.is_some() { self.summary_key(manifest)? } else { String::new() };
            match by_key.get(key.as_str()) {
                Some(summary) => Ok((*summary).clone()),
                // The pages of a small table need its listings anyway.
                None if store.is_none() => {
                    let (listing, mut entries) = (self.listing(manifest, &shared)?, Vec::new());
                    listing.each_entry(0..listing.files.len(), |entry| entries.push(entry.clone()));
                    Summary::of(key, entries, &classes)
                }
                None => Summary::of(key, self.entries(manifest, Depth::Outline)?, &classes),
            }
        };
        let (mut manifests, mut problems) = (Vec::new(), Vec::new());
        for summary in self.workers().map(listed.iter(), summarise) {
            match summary {
                Ok(summary) => manifests.push(summary),
                Err(problem) => problems.push(problem),
            }
        }
        problems.extend(snapshot.and_then(|snapshot| self.ensure_list_complete(snapshot).err()));
        let new =
            Vec::from_iter(manifests.iter().filter(|own| !by_key.contains_key(own.key.as_str())).map(|own| own.count));
        let is_worth_storing = new.iter().sum::<u64>() >= FEWEST_STORED_FILES || new.len() > MOST_UNSTORED_MANIFESTS;
        let summaries = Summaries { classes: std::mem::take(&mut lock(&classes).all), manifests };
        // A look at an earlier state would push out what the head needs.
        let is_head = snapshot.map(|snapshot| snapshot.id) == self.metadata.head_id();
        if let Some((store, content)) =
            store.filter(|_| is_worth_storing && is_head).and_then(|store| Some((store, summaries.encode()?)))
        {
            store.save(&content);
        }
        (summaries, problems)
    }

    /// A manifest that has been lost or overwritten since it was summed up must still show as such.
    fn summary_key(&self, manifest: &ManifestFile) -> Result<String> {
        let file = self.paths.locate(&manifest.path)?;
        let stamp = self.derive(&file, "", || Ok((self.store().stamp(&file)?, Some(200))))?;
        Ok(format!("{file} {stamp:?} {}", self.reading_of(manifest)))
    }
}

impl Summaries {
    fn encode(&self) -> Option<Vec<u8>> {
        let room = self.manifests.iter().map(|own| own.files.len() + own.key.len() + 100).sum();
        let mut content = postcard::to_extend(&(RELEASE, self), Vec::with_capacity(room)).ok()?;
        content.extend(crc32fast::hash(&content).to_le_bytes());
        Some(content)
    }

    /// `None` if they are damaged, or another release's.
    fn decode(stored: Vec<u8>) -> Option<Self> {
        let (content, _) =
            stored.split_last_chunk().filter(|(content, sum)| crc32fast::hash(content).to_le_bytes() == **sum)?;
        let (release, rest) = postcard::take_from_bytes::<&str>(content).ok()?;
        postcard::from_bytes(rest).ok().filter(|_| release == RELEASE)
    }
}

impl Summary {
    fn of(key: String, mut entries: Vec<Entry>, classes: &Mutex<Classes>) -> Result<Self> {
        entries.retain(Entry::is_live);
        let mut commits =
            Vec::from_iter(entries.iter().filter_map(|own| Some((own.file.partition.spec_id, own.snapshot_id?))));
        commits.sort_unstable();
        commits.dedup();
        commits.shrink_to_fit();
        let positions: Vec<usize> = {
            let mut classes = lock(classes);
            entries.iter_mut().map(|entry| classes.position_of(Class::taken_from(&mut entry.file))).collect()
        };
        let mut files = Vec::new();
        for (entry, class) in entries.iter().zip(positions) {
            let (Entry { file, .. }, sequence) = (entry, entry.sequence());
            let summed = SummedFile {
                class,
                rows: file.rows,
                bytes: file.content_bytes(),
                sequence,
                path_hash: path_hash(&file.path),
            };
            files = postcard::to_extend(&summed, files)
                .map_err(|cause| Error::failed(format!("Cannot sum up {}: {cause}.", file.path)))?;
        }
        files.shrink_to_fit();
        Ok(Self { key, count: entries.len() as u64, commits, files: files.into() })
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = SummedFile> {
        let mut rest = &self.files[..];
        std::iter::from_fn(move || {
            let file;
            (file, rest) = postcard::take_from_bytes(rest).ok()?;
            Some(file)
        })
    }
}

impl Classes {
    fn position_of(&mut self, class: Class) -> usize {
        *self.positions.entry(class).or_insert_with_key(|class| {
            self.all.push(class.clone());
            self.all.len() - 1
        })
    }
}

fn as_bytes<S: Serializer>(bytes: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

fn from_bytes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
    <&[u8]>::deserialize(deserializer).map(Bytes::copy_from_slice)
}
