//! What a look at a table yields for the ledger, and the parts of a look that are the same in every format.

use std::collections::{BTreeMap, BTreeSet};

use lakeward_model::{
    Change, Error, Observation, RecordedFiles, Result,
    secrets::{HIDDEN, shown},
};
use lakeward_storage::{Location, Stamp};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use crate::Context;

/// How many files a look goes on watching for alterations.
pub const WATCHED_FILES: usize = 200;
/// On an object store each takes a request at every look.
const WATCHED_REMOTE_FILES: usize = 2;

type Pairs = BTreeMap<String, String>;

pub struct Observed {
    /// To hand to the next look.
    pub cursor: String,
    /// Oldest first, each commit with its files.
    pub changes: Vec<(Observation, Vec<FileEvent>)>,
    /// It stopped early, with as many files as memory and one transaction should hold. The next look goes on.
    pub is_partial: bool,
}

/// A file that a commit added or removed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileEvent {
    pub path: String,
    pub added: bool,
}

#[derive(Serialize, Deserialize)]
pub struct SeenFile {
    pub path: String,
    pub sha256: String,
    /// While this stays the same, the bytes are read again only on request.
    stamp: String,
}

/// `events` are in order.
pub fn files_digest(events: &[FileEvent]) -> String {
    let hash = events.iter().fold(Sha256::new(), |hash, event| {
        hash.chain_update(if event.added { "+" } else { "-" }).chain_update(&event.path).chain_update("\n")
    });
    hex::encode(hash.finalize())
}

pub fn recorded_files(events: &[FileEvent]) -> RecordedFiles {
    let added = events.iter().filter(|event| event.added).count() as u64;
    RecordedFiles { added, removed: events.len() as u64 - added, sha256: files_digest(events) }
}

/// Without a cursor, nothing has been seen yet.
pub fn parse_cursor<C: Default + DeserializeOwned>(cursor: Option<&str>) -> Result<C> {
    let Some(cursor) = cursor else { return Ok(C::default()) };
    serde_json::from_str(cursor).map_err(|cause| Error::damaged("what was last seen of the table", cause))
}

/// Of the seen files of the table in `folder`, those that this look examines for alterations.
pub fn watched<'a>(
    files: &'a mut [SeenFile],
    folder: &Location,
    rehash: bool,
) -> impl Iterator<Item = &'a mut SeenFile> + use<'a> {
    let unwatched = if folder.is_remote() && !rehash { files.len().saturating_sub(WATCHED_REMOTE_FILES) } else { 0 };
    files.iter_mut().skip(unwatched)
}

impl SeenFile {
    pub fn new(path: &str, stamp: &Stamp, content: &[u8]) -> Self {
        Self { path: path.to_owned(), sha256: hex::encode(Sha256::digest(content)), stamp: format!("{stamp:?}") }
    }

    /// A file that is gone has been cleaned up, which is no alteration.
    pub fn alteration(&mut self, context: &Context, location: &Location, rehash: bool) -> Option<Observation> {
        let stamp = context.store.head(location).ok()??;
        if format!("{stamp:?}") == self.stamp && !rehash {
            return None;
        }
        let now = Self::new(&self.path, &stamp, &context.store.get(location).ok()?);
        let recorded_sha256 = std::mem::replace(self, now).sha256;
        (recorded_sha256 != self.sha256).then(|| Observation {
            at_ms: context.clock.now_ms(),
            metadata_file: self.path.clone(),
            sha256: Some(self.sha256.clone()),
            change: Change::Altered { recorded_sha256 },
        })
    }
}

/// A secret becomes a digest, so that its change can be told.
pub fn without_secrets(properties: &Pairs, uuid: Option<&str>) -> Pairs {
    let digest =
        |value| hex::encode(Sha256::new().chain_update(uuid.unwrap_or_default()).chain_update(value).finalize());
    let kept = |(key, value): (&String, &String)| {
        (
            key.clone(),
            if shown(key, value) == HIDDEN { format!("{HIDDEN}{}", digest(value.clone())) } else { value.clone() },
        )
    };
    properties.iter().map(kept).collect()
}

pub fn setting_changes(before: &Pairs, after: &Pairs) -> Vec<Change> {
    differences(before, after).map(|(name, before, after)| Change::Setting { name, before, after }).collect()
}

/// Both are [`without_secrets`].
pub fn property_changes(before: &Pairs, after: &Pairs) -> Vec<Change> {
    let hidden = |value: String| if value.starts_with(HIDDEN) { HIDDEN.to_owned() } else { value };
    let change = |(key, before, after): (_, Option<_>, Option<_>)| Change::Property {
        key,
        before: before.map(hidden),
        after: after.map(hidden),
    };
    differences(before, after).map(change).collect()
}

pub fn differences<'a, V: Clone + PartialEq>(
    before: &'a BTreeMap<String, V>,
    after: &'a BTreeMap<String, V>,
) -> impl Iterator<Item = (String, Option<V>, Option<V>)> + 'a {
    let keys: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    keys.into_iter()
        .filter(|key| before.get(*key) != after.get(*key))
        .map(|key| (key.clone(), before.get(key).cloned(), after.get(key).cloned()))
}
