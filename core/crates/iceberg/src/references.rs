//! Every file that a table refers to, and from which snapshots.

use std::collections::{BTreeSet, HashMap, HashSet};

use lakeward_model::{RefKind, Result, SnapshotId};
use lakeward_storage::Location;

use crate::{
    Table,
    manifest::{Depth, ManifestFile},
    spec::snapshot::Snapshot,
};

/// By real location, with the links that lead there. A DELETED entry refers to nothing.
#[derive(Default)]
pub(crate) struct References {
    pub(crate) present: HashSet<Location>,
    /// Those that a snapshot needs. Old metadata files and statistics may be gone without harm.
    pub(crate) missing: BTreeSet<Location>,
}

impl References {
    /// Fails if any manifest list or manifest cannot be read in full.
    pub(crate) fn of(table: &Table) -> Result<Self> {
        let snapshots: Vec<_> = table.metadata.snapshots.iter().collect();
        table.workers().try_map(&snapshots, |snapshot| table.ensure_list_complete(snapshot))?;
        let resolver = table.resolver();
        let gather = |paths: &mut dyn Iterator<Item = &str>| -> Result<Self> {
            let mut found = Self::default();
            for path in paths {
                let file = table.paths.locate(path)?;
                match resolver.needed_entries(table.store(), &file)? {
                    Some(entries) => found.present.extend(entries),
                    None => _ = found.missing.insert(resolver.entry(&file)?),
                }
            }
            Ok(found)
        };
        let in_manifest = |(path, manifest): (String, ManifestFile)| {
            let entries = table.entries(&manifest, Depth::Outline)?;
            gather(
                &mut entries
                    .iter()
                    .filter(|entry| entry.is_live())
                    .map(|entry| entry.file.path.as_str())
                    .chain([path.as_str()]),
            )
        };
        let mut all = table.workers().try_sum(distinct_manifests(table, &snapshots)?, in_manifest, Self::add)?;
        let lists = gather(&mut snapshots.iter().filter_map(|snapshot| snapshot.manifest_list.as_deref()))?;
        // What may not be opened cannot be deleted either. A local file may be a link to one that can.
        let is_beyond_reach = |file: &Location| file.is_remote() && table.store().ensure_allowed(file).is_err();
        // In a moved table, a log may name files of a still earlier location, which cannot lie here.
        let optional = table
            .metadata_files()
            .into_iter()
            .filter(|path| !table.paths.moved || table.paths.locate(path).is_ok())
            .filter(|path| !table.paths.locate(path).is_ok_and(|file| is_beyond_reach(&file)))
            .collect::<Vec<_>>();
        let optional = Self { missing: BTreeSet::new(), ..gather(&mut optional.iter().map(String::as_str))? };
        all.add(lists);
        all.add(optional);
        Ok(all)
    }

    fn add(&mut self, other: Self) {
        self.present.extend(other.present);
        self.missing.extend(other.missing);
    }
}

impl Table {
    /// The recorded paths of what table metadata names itself: its versions, the hint, and statistics.
    pub(crate) fn metadata_files(&self) -> Vec<String> {
        let earlier = self.metadata.metadata_log.iter().map(|entry| entry.metadata_file.clone());
        let statistics = self.metadata.statistics.iter().map(|file| file.statistics_path.clone());
        earlier
            .chain(statistics)
            .chain([self.metadata_file(), self.paths.record("metadata/version-hint.text")])
            .collect()
    }
}

pub(crate) fn distinct_manifests(table: &Table, snapshots: &[&Snapshot]) -> Result<HashMap<String, ManifestFile>> {
    Ok(counted_manifests(table, snapshots)?.into_iter().map(|(path, (manifest, _))| (path, manifest)).collect())
}

/// Each with how often the snapshots list it.
pub(crate) fn counted_manifests(table: &Table, snapshots: &[&Snapshot]) -> Result<Counted> {
    let add = |all: &mut Counted, list: std::sync::Arc<Vec<ManifestFile>>| {
        for manifest in list.iter() {
            match all.get_mut(&manifest.path) {
                Some((_, count)) => *count += 1,
                None => _ = all.insert(manifest.path.clone(), (manifest.clone(), 1)),
            }
        }
    };
    table.workers().try_sum(snapshots, |snapshot| table.manifests(snapshot), add)
}

type Counted = hashbrown::HashMap<String, (ManifestFile, usize)>;

impl Table {
    /// The snapshots that hold a file now, newest first, and the refs that point at them.
    pub(crate) fn holders(&self, path: &str) -> Result<(Vec<SnapshotId>, Vec<String>)> {
        let mut snapshots: Vec<_> = self.metadata.snapshots.iter().collect();
        snapshots.sort_by_key(|snapshot| std::cmp::Reverse((snapshot.sequence_number, snapshot.timestamp_ms)));
        let has_it = self.workers().try_map(distinct_manifests(self, &snapshots)?, |(name, manifest)| {
            Ok((name, self.outline(&manifest)?.iter().any(|entry| entry.is_live() && entry.file.path == path)))
        });
        let has_it: HashMap<String, bool> = has_it?.into_iter().collect();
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
}
