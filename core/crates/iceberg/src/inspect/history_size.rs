//! How many bytes only the history holds, and how many of those an expiry would free.
//!
//! Each snapshot is compared with its neighbour on the way to the head of main. The difference is small and never
//! changes, so it is cached, and a new commit costs one comparison. A long history is sampled, and its other
//! commits are taken at their summaries' word.

use std::{
    collections::{HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use lakeward_model::{ExpireRequest, Result};
use lakeward_storage::Resolver;
use lakeward_table::HistorySize;

use super::Commits;
use crate::{
    Table,
    manifest::{Depth, ManifestFile},
    ops::expire::Retention,
    spec::snapshot::Snapshot,
};

/// Up to this many snapshots, every one is compared.
const MOST_COMPARED: usize = 256;
const SAMPLE: usize = 32;

/// A snapshot, and the next on the way to the head of main.
struct Step<'a> {
    from: &'a Snapshot,
    to: Option<&'a Snapshot>,
}

/// The files that a step leaves behind, each as the hash of its path and its size.
#[derive(Default)]
struct Left {
    metadata: Vec<(u64, u64)>,
    contents: Vec<(u64, u64)>,
}

pub(super) fn history_size(table: &Table, commits: &Commits<'_>) -> HistorySize {
    let metadata = &table.metadata;
    let targets: HashSet<i64> = metadata.refs.values().map(|target| target.snapshot_id).collect();
    let expiring = Retention::estimate(table, commits, &ExpireRequest::default())
        .map(|retention| retention.expiring)
        .unwrap_or_default();

    let all = bytes_beyond_head(table, |_| true);
    let freed_without = |stays: &(dyn Fn(i64) -> bool + Sync)| all.saturating_sub(bytes_beyond_head(table, stays));
    HistorySize {
        held_bytes: freed_without(&|id| targets.contains(&id)),
        bytes_to_free: if expiring.is_empty() { 0 } else { freed_without(&|id| !expiring.contains(&id)) },
        files_to_free: None,
    }
}

/// Of the files that the chosen snapshots hold and the head of main does not.
fn bytes_beyond_head(table: &Table, is_chosen: impl Fn(i64) -> bool) -> u64 {
    let (compared, unread) = sample(table, steps(table, is_chosen));
    // What cannot be read is a finding of its own.
    let left = table.workers().map(&compared, |step| step.left(table).unwrap_or_default());
    let mut files: HashMap<u64, u64> = HashMap::new();
    for one in &left {
        files.extend(one.metadata.iter().chain(&one.contents).copied());
    }
    let oldest_removal = compared.iter().zip(&left).filter(|(_, left)| !left.contents.is_empty());
    let oldest_removal = oldest_removal.map(|(step, _)| step).min_by_key(|step| step.from.timestamp_ms);
    for file in returned(table, oldest_removal).unwrap_or_default() {
        files.remove(&file);
    }
    let metadata_bytes: u64 = sum(left.iter().flat_map(|one| &one.metadata).map(|(_, bytes)| *bytes));
    let usual_metadata = metadata_bytes / left.len().max(1) as u64;
    let estimated = unread.iter().map(|step| step.stated_bytes().saturating_add(usual_metadata));
    sum(files.into_values().chain(estimated))
}

fn steps(table: &Table, is_chosen: impl Fn(i64) -> bool) -> Vec<Step<'_>> {
    let (metadata, head) = (&table.metadata, table.metadata.head());
    let (mut steps, mut on_main, mut later) = (Vec::new(), HashSet::new(), head);
    for snapshot in head.iter().flat_map(|head| metadata.ancestry(head.id)) {
        if !on_main.is_empty() && is_chosen(snapshot.id) {
            steps.push(Step { from: snapshot, to: later });
            later = Some(snapshot);
        }
        on_main.insert(snapshot.id);
    }
    for snapshot in metadata.snapshots.iter().filter(|other| !on_main.contains(&other.id) && is_chosen(other.id)) {
        let ancestor = metadata.ancestry(snapshot.id).skip(1).find(|ancestor| is_chosen(ancestor.id));
        steps.push(Step { from: snapshot, to: ancestor.or(head) });
    }
    steps
}

/// Those to compare, and the rest. Ids are random, so the lowest are a fair sample that a new commit hardly changes.
fn sample<'a>(table: &Table, mut steps: Vec<Step<'a>>) -> (Vec<Step<'a>>, Vec<Step<'a>>) {
    if table.metadata.snapshots.len() <= MOST_COMPARED {
        return (steps, Vec::new());
    }
    steps.sort_by_key(|step| step.from.id);
    let (mut commits, mut gaps): (Vec<_>, Vec<_>) = steps.into_iter().partition(|step| step.commit().is_some());
    let mut unread = commits.split_off(SAMPLE.min(commits.len()));
    unread.extend(gaps.split_off(SAMPLE.min(gaps.len())));
    commits.extend(gaps);
    (commits, unread)
}

/// The head's manifests, and those of its files that may have left once, as before a revert.
fn returned(table: &Table, oldest_removal: Option<&Step<'_>>) -> Result<Vec<u64>> {
    let Some(head) = table.metadata.head() else { return Ok(Vec::new()) };
    let manifests = table.manifests(head)?;
    let mut files: Vec<_> = manifests.iter().map(|manifest| hash(&manifest.path)).collect();
    let Some(after_removal) = oldest_removal.and_then(|step| step.to) else { return Ok(files) };
    let newer = lacking(&manifests, &table.manifests(after_removal)?);
    let paths_in = |manifest: &&ManifestFile| {
        table.derive(&table.paths.locate(&manifest.path)?, "path hashes", || {
            let hashes: Vec<u64> = live_files(table, manifest)?.iter().map(|(path, _)| hash(path)).collect();
            let weight = size_of_val(hashes.as_slice());
            Ok((hashes, Some(weight)))
        })
    };
    let hashes = table.workers().try_map(newer.iter().take(MOST_COMPARED), paths_in)?;
    files.extend(hashes.iter().flat_map(|hashes| hashes.iter()));
    Ok(files)
}

impl Step<'_> {
    /// The later of the two, if it is the other's child.
    fn commit(&self) -> Option<&Snapshot> {
        let to = self.to?;
        if to.parent_id == Some(self.from.id) {
            Some(to)
        } else if self.from.parent_id == Some(to.id) {
            Some(self.from)
        } else {
            None
        }
    }

    fn stated_bytes(&self) -> u64 {
        match self.commit() {
            Some(commit) if commit.id == self.from.id => commit.count("added-files-size").unwrap_or(0),
            Some(commit) => commit.count("removed-files-size").unwrap_or(0),
            None => 0,
        }
    }

    /// An append or a rewrite of manifests may replace manifests with millions of entries, and keeps every file.
    fn keeps_contents(&self) -> bool {
        let Some(commit) = self.commit().filter(|commit| commit.id != self.from.id) else { return false };
        let removes = ["deleted-data-files", "removed-delete-files"].iter().any(|key| commit.count(key) > Some(0));
        let is_counted = commit.count("total-data-files").is_some();
        commit.operation() == "append" || (commit.operation() == "replace" && is_counted && !removes)
    }

    fn left(&self, table: &Table) -> Result<Arc<Left>> {
        let list = self.from.manifest_list.as_deref();
        let key = list.map_or_else(|| Ok(table.pointer.file.clone()), |list| table.paths.locate(list))?;
        let statistics = table.metadata.statistics.iter().filter(|file| file.snapshot_id == self.from.id);
        let own_files: Vec<_> = list.into_iter().chain(statistics.map(|file| file.statistics_path.as_str())).collect();
        let variant = format!("left from {} to {:?} with {}", self.from.id, self.to.map(|to| to.id), own_files.len());
        table.derive(&key, &variant, || {
            let mut left = self.compare(table)?;
            for path in own_files {
                let stamp = table.store().head(&table.paths.locate(path)?)?;
                left.metadata.extend(stamp.map(|stamp| (hash(path), stamp.size)));
            }
            let weight = size_of::<(u64, u64)>() * (left.metadata.len() + left.contents.len());
            Ok((left, Some(weight)))
        })
    }

    fn compare(&self, table: &Table) -> Result<Left> {
        let before = table.manifests(self.from)?;
        let after = self.to.map(|to| table.manifests(to)).transpose()?.unwrap_or_default();
        let gone = lacking(&before, &after);
        let metadata = gone.iter().map(|manifest| (hash(&manifest.path), manifest.length)).collect();
        if gone.is_empty() || self.keeps_contents() {
            return Ok(Left { metadata, contents: Vec::new() });
        }
        let files_of = |manifests: &[&ManifestFile]| -> Result<Vec<_>> {
            table.workers().try_map(manifests, |manifest| live_files(table, manifest))
        };
        let mut files: HashMap<String, u64> = files_of(&gone)?.into_iter().flatten().collect();
        for (path, _) in files_of(&lacking(&after, &before))?.into_iter().flatten() {
            files.remove(&path);
        }
        // An expiry leaves what lies outside the table's folders.
        let (folders, resolver) = (table.own_folders(), Resolver::default());
        let is_inside = |path: &str| {
            let file = table.paths.locate(path).and_then(|file| resolver.entry(&file));
            file.is_ok_and(|file| folders.iter().any(|folder| file.is_within(folder)))
        };
        let contents = files.iter().filter(|(path, _)| is_inside(path)).map(|(path, bytes)| (hash(path), *bytes));
        Ok(Left { metadata, contents: contents.collect() })
    }
}

/// Those of `manifests` that `others` does not have.
fn lacking<'a>(manifests: &'a [ManifestFile], others: &[ManifestFile]) -> Vec<&'a ManifestFile> {
    let others: HashSet<_> = others.iter().map(|manifest| manifest.path.as_str()).collect();
    manifests.iter().filter(|manifest| !others.contains(manifest.path.as_str())).collect()
}

/// Each path with the file's size.
fn live_files(table: &Table, manifest: &ManifestFile) -> Result<Vec<(String, u64)>> {
    let entries = if manifest.may_have_live_files() { table.entries(manifest, Depth::Outline)? } else { Vec::new() };
    Ok(entries.into_iter().filter(|entry| entry.is_live()).map(|entry| (entry.file.path, entry.file.bytes)).collect())
}

fn hash(path: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    path.hash(&mut hasher);
    hasher.finish()
}

fn sum(sizes: impl Iterator<Item = u64>) -> u64 {
    sizes.fold(0, u64::saturating_add)
}
