//! The files of the log, by their names. `_last_checkpoint` is only a hint, and is never relied on.

use std::collections::{BTreeMap, BTreeSet};

use lakeward_model::Result;
use lakeward_storage::{Location, Store, StoredEntry};
use sha2::{Digest, Sha256};

pub(crate) const LOG: &str = "_delta_log";
pub(crate) const SIDECARS: &str = "_sidecars";
pub(crate) const HINT: &str = "_last_checkpoint";

#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) commits: BTreeMap<i64, StoredEntry>,
    /// Oldest first, incomplete ones too.
    pub(crate) checkpoints: Vec<Checkpoint>,
    /// Each with the first and the last version that it sums up.
    pub(crate) compactions: Vec<(i64, i64, StoredEntry)>,
    pub(crate) checksums: BTreeMap<i64, StoredEntry>,
    pub(crate) sidecars: Vec<StoredEntry>,
    /// Hadoop's `.name.crc` files.
    pub(crate) side_files: BTreeMap<Location, StoredEntry>,
    /// A digest of all names, sizes and times.
    pub(crate) identity: String,
}

#[derive(Clone)]
pub(crate) struct Checkpoint {
    pub(crate) version: i64,
    pub(crate) files: Vec<StoredEntry>,
    pub(crate) parts: usize,
    /// It is named by a UUID, as only v2 checkpoints are.
    pub(crate) has_uuid: bool,
}

/// How far a log has been read, so that a reader of a later listing can go on from there.
pub(crate) struct Bookmark {
    /// The last versions of which a commit was read, and a checkpoint was looked for.
    last_commit: i64,
    pub(crate) last_checkpoint: Option<i64>,
    /// Of the names, sizes and times of those files and all before them.
    digest: Vec<u8>,
}

impl Checkpoint {
    pub(crate) fn is_complete(&self) -> bool {
        self.files.len() == self.parts && self.files.iter().all(|file| file.bytes > 0)
    }
}

pub(crate) fn commit_name(version: i64) -> String {
    format!("{LOG}/{version:020}.json")
}

/// The version that a file of the log starts with, and the other parts of its name.
pub(crate) fn parse_name(name: &str) -> Option<(i64, Vec<&str>)> {
    let mut parts = name.split('.');
    Some((number(parts.next()?, 20)?, parts.collect()))
}

fn number(text: &str, digits: usize) -> Option<i64> {
    text.parse()
        .ok()
        .filter(|number| *number < i64::MAX && text.len() == digits && text.bytes().all(|digit| digit.is_ascii_digit()))
}

/// What stands for a file in a digest.
fn line(name: &str, file: &StoredEntry) -> String {
    format!("{name} {} {:?}\n", file.bytes, file.modified_ms)
}

impl Listing {
    pub(crate) fn of(store: &Store, folder: &Location) -> Result<Self> {
        let (log, mut listing, mut identity) = (folder.join(LOG), Self::default(), Sha256::new());
        let mut in_parts: BTreeMap<(i64, i64), (BTreeSet<i64>, Vec<StoredEntry>)> = BTreeMap::new();
        for entry in store.list(&log)? {
            let name = entry.location.below(&log).unwrap_or_default().to_owned();
            identity.update(line(&name, &entry));
            if entry.location.name().starts_with('.') && name.ends_with(".crc") {
                listing.side_files.insert(entry.location.clone(), entry);
                continue;
            }
            if entry.location.parent() == Some(log.join(SIDECARS)) && name.ends_with(".parquet") {
                listing.sidecars.push(entry);
                continue;
            }
            let Some((version, rest)) = parse_name(&name).filter(|_| !name.contains('/')) else { continue };
            let single = |entry, has_uuid| Checkpoint { version, files: vec![entry], parts: 1, has_uuid };
            match rest.as_slice() {
                ["json"] => _ = listing.commits.insert(version, entry),
                ["crc"] => _ = listing.checksums.insert(version, entry),
                ["checkpoint", "parquet"] => listing.checkpoints.push(single(entry, false)),
                ["checkpoint", id, "parquet" | "json"] if uuid::Uuid::try_parse(id).is_ok() => {
                    listing.checkpoints.push(single(entry, true))
                }
                ["checkpoint", part, parts, "parquet"] => {
                    if let Some((part, parts)) =
                        number(part, 10).zip(number(parts, 10)).filter(|(part, parts)| (1..=*parts).contains(part))
                    {
                        let (seen, files) = in_parts.entry((version, parts)).or_default();
                        files.extend(seen.insert(part).then_some(entry));
                    }
                }
                [last, "compacted", "json"] => {
                    listing.compactions.extend(number(last, 20).map(|last| (version, last, entry)))
                }
                _ => {}
            }
        }
        let several = |((version, parts), (_, files))| Checkpoint {
            version,
            files,
            parts: i64::unsigned_abs(parts) as usize,
            has_uuid: false,
        };
        listing.checkpoints.extend(in_parts.into_iter().map(several));
        listing.checkpoints.sort_by_key(|checkpoint| checkpoint.version);
        listing.identity = hex::encode(&identity.finalize()[..16]);
        Ok(listing)
    }

    /// For a reader of all commits, and of checkpoints up to that version.
    pub(crate) fn bookmark(&self, last_checkpoint: Option<i64>) -> Bookmark {
        let last_commit = self.commits.keys().next_back().copied().unwrap_or(-1);
        Bookmark { last_commit, last_checkpoint, digest: self.digest(last_commit, last_checkpoint) }
    }

    /// Whether all that was read is as it was.
    pub(crate) fn continues(&self, read: &Bookmark) -> bool {
        self.digest(read.last_commit, read.last_checkpoint) == read.digest
    }

    pub(crate) fn versions_after(&self, read: Option<&Bookmark>) -> Vec<i64> {
        self.commits.range(read.map_or(0, |read| read.last_commit + 1)..).map(|(version, _)| *version).collect()
    }

    fn digest(&self, last_commit: i64, last_checkpoint: Option<i64>) -> Vec<u8> {
        let checkpoints = self.checkpoints.iter().filter(|own| Some(own.version) <= last_checkpoint);
        let commits = self.commits.range(..=last_commit).map(|(_, file)| file);
        let mut digest = Sha256::new();
        for file in commits.chain(checkpoints.flat_map(|own| &own.files)) {
            digest.update(line(file.location.name(), file));
        }
        digest.finalize().to_vec()
    }

    /// All but the sidecars.
    pub(crate) fn files(&self) -> impl Iterator<Item = &StoredEntry> {
        let (checkpoints, compactions) =
            (self.checkpoints.iter().flat_map(|own| &own.files), self.compactions.iter().map(|(.., file)| file));
        self.commits.values().chain(checkpoints).chain(compactions).chain(self.checksums.values())
    }

    /// A checkpoint counts even if it is incomplete: it shows that its version was committed.
    pub(crate) fn latest(&self) -> Option<i64> {
        self.commits.keys().next_back().copied().max(self.checkpoints.last().map(|checkpoint| checkpoint.version))
    }

    /// The complete ones at or before a version, newest first.
    pub(crate) fn checkpoints_up_to(&self, version: i64) -> impl Iterator<Item = &Checkpoint> {
        self.checkpoints
            .iter()
            .rev()
            .filter(move |checkpoint| checkpoint.version <= version && checkpoint.is_complete())
    }

    /// The newest version in `first..=last` that has no commit.
    pub(crate) fn gap(&self, first: i64, last: i64) -> Option<i64> {
        (first..=last).rev().find(|version| !self.commits.contains_key(version))
    }
}
