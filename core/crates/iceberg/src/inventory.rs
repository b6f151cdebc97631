//! The live files of one snapshot, by partition.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use lakeward_model::{Error, FileContent, Result, Totals};
use lakeward_storage::Location;
use lakeward_table::statistics::problem_messages;

use crate::{
    Table,
    manifest::{DataFile, Depth, Entry, ManifestFile},
    spec::{partition::Partition, snapshot::Snapshot},
};

#[derive(Default)]
pub(crate) struct Inventory {
    pub(crate) manifests: Vec<(ManifestFile, Arc<Vec<Entry>>)>,
    /// What could not be read. Pages show the rest.
    pub(crate) problems: Vec<Error>,
}

/// An entry with the manifest that it came from.
#[derive(Clone, Copy)]
pub(crate) struct Listed<'a> {
    pub(crate) manifest: &'a ManifestFile,
    pub(crate) entry: &'a Entry,
}

impl Inventory {
    /// No snapshot means an empty table.
    pub(crate) fn of(table: &Table, snapshot: Option<&Snapshot>) -> Self {
        Self::of_manifests(table, snapshot, |_| true)
    }

    pub(crate) fn of_manifests(
        table: &Table,
        snapshot: Option<&Snapshot>,
        is_wanted: impl Fn(&ManifestFile) -> bool + Sync,
    ) -> Self {
        let mut inventory = Self::default();
        let listed = snapshot.map(|snapshot| table.manifests(snapshot)).transpose();
        let listed = listed.map_err(|problem| inventory.problems.push(problem)).ok().flatten().unwrap_or_default();
        let wanted = listed.iter().filter(|manifest| is_wanted(manifest));
        for result in table.workers().map(wanted, |manifest| Ok((manifest.clone(), table.outline(manifest)?))) {
            match result {
                Ok(manifest) => inventory.manifests.push(manifest),
                Err(problem) => inventory.problems.push(problem),
            }
        }
        inventory
    }

    /// For changes, which must see every file or none.
    pub(crate) fn whole(table: &Table, snapshot: Option<&Snapshot>) -> Result<Self> {
        Self::whole_of_manifests(table, snapshot, |_| true)
    }

    /// All delete files, and no data files.
    pub(crate) fn deletes(table: &Table, snapshot: Option<&Snapshot>) -> Result<Self> {
        Self::whole_of_manifests(table, snapshot, |manifest| manifest.holds_deletes)
    }

    pub(crate) fn whole_of_manifests(
        table: &Table,
        snapshot: Option<&Snapshot>,
        is_wanted: impl Fn(&ManifestFile) -> bool + Sync,
    ) -> Result<Self> {
        snapshot.map(|snapshot| table.ensure_list_complete(snapshot)).transpose()?;
        let mut inventory = Self::of_manifests(table, snapshot, is_wanted);
        if inventory.problems.is_empty() { Ok(inventory) } else { Err(inventory.problems.swap_remove(0)) }
    }

    /// Fails unless every file is there.
    pub(crate) fn existing(table: &Table, snapshot: &Snapshot) -> Result<Self> {
        let inventory = Self::whole(table, Some(snapshot)).and_then(|inventory| {
            let paths: Vec<&str> = inventory.files().map(|file| file.path.as_str()).collect();
            let listing = table.resolver();
            let exists =
                |file: Location| if listing.is_listed(&file) { Ok(()) } else { table.store().stamp(&file).map(drop) };
            table.workers().try_map(paths, |path| exists(table.paths.locate(path)?))?;
            Ok(inventory)
        });
        inventory.map_err(|cause| {
            if cause.is_access_failure() {
                return cause;
            }
            Error::refused(format!("Snapshot {} is not whole. {cause} ", snapshot.id))
        })
    }

    /// Likewise, for a snapshot that a ref is to point at.
    pub(crate) fn of_target(table: &Table, snapshot: &Snapshot) -> Result<Self> {
        Self::existing(table, snapshot)
            .map_err(|error| if error.is_access_failure() { error } else { error.then("Choose another target.") })
    }

    /// Whether a snapshot started from an empty table. That it names no parent does not prove it,
    /// since PyIceberg clears the field when the parent expires.
    pub(crate) fn is_first(table: &Table, snapshot: &Snapshot) -> Result<bool> {
        if snapshot.parent_id.is_some() {
            return Ok(false);
        }
        let inventory = Self::whole(table, Some(snapshot))?;
        let mut entries = inventory.manifests.iter().flat_map(|(_, entries)| entries.iter());
        Ok(entries.all(|entry| entry.is_live() && entry.snapshot_id == Some(snapshot.id)))
    }

    /// What two snapshots hold in the manifests that they do not share.
    pub(crate) fn unshared(table: &Table, before: Option<&Snapshot>, after: &Snapshot) -> Result<[Self; 2]> {
        let paths = |snapshot: Option<&Snapshot>| -> Result<HashSet<String>> {
            Ok(snapshot
                .map(|snapshot| table.manifests(snapshot))
                .transpose()?
                .unwrap_or_default()
                .iter()
                .map(|manifest| manifest.path.clone())
                .collect())
        };
        let own = |snapshot, others: HashSet<String>| {
            Self::whole_of_manifests(table, snapshot, |manifest| !others.contains(&manifest.path))
        };
        Ok([own(before, paths(Some(after))?)?, own(Some(after), paths(before)?)?])
    }

    /// These of its files with their metrics, which a manifest needs of any file that it adds.
    pub(crate) fn in_full(&self, table: &Table, paths: &HashSet<&str>) -> Result<HashMap<String, DataFile>> {
        let is_wanted = |entry: &Entry| entry.is_live() && paths.contains(entry.file.path.as_str());
        let mut files = HashMap::new();
        for (manifest, _) in self.manifests.iter().filter(|(_, entries)| entries.iter().any(is_wanted)) {
            files.extend(
                table
                    .entries(manifest, Depth::Full)?
                    .into_iter()
                    .filter(is_wanted)
                    .map(|entry| (entry.file.path.clone(), entry.file)),
            );
        }
        Ok(files)
    }

    pub(crate) fn problem_messages(&self) -> Vec<String> {
        problem_messages(&self.problems)
    }

    pub(crate) fn live(&self) -> impl Iterator<Item = Listed<'_>> {
        self.manifests.iter().flat_map(|(manifest, entries)| {
            entries.iter().filter(|entry| entry.is_live()).map(move |entry| Listed { manifest, entry })
        })
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &DataFile> {
        self.live().map(|listed| &listed.entry.file)
    }

    pub(crate) fn data(&self) -> impl Iterator<Item = &Entry> {
        self.live().map(|listed| listed.entry).filter(|entry| entry.file.is_data())
    }

    pub(crate) fn totals(&self) -> Totals {
        totals(self.files())
    }

    /// Data and delete entries together; within a partition, in the order of writing.
    pub(crate) fn by_partition(&self) -> BTreeMap<&Partition, Vec<&Entry>> {
        let mut partitions: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for Listed { entry, .. } in self.live() {
            partitions.entry(&entry.file.partition).or_default().push(entry);
        }
        for entries in partitions.values_mut() {
            entries.sort_unstable_by(|a, b| (a.sequence(), &a.file.path).cmp(&(b.sequence(), &b.file.path)));
        }
        partitions
    }

    /// The live files that `other` does not have.
    pub(crate) fn without<'a>(&'a self, other: &Self) -> Vec<Listed<'a>> {
        let theirs: HashSet<_> = other.files().map(DataFile::identity).collect();
        self.live().filter(|listed| !theirs.contains(&listed.entry.file.identity())).collect()
    }
}

pub(crate) fn totals<'a>(files: impl IntoIterator<Item = &'a DataFile>) -> Totals {
    let each = files.into_iter().map(|file| of_one(file.content, file.rows, file.content_bytes()));
    each.sum()
}

pub(crate) fn of_one(content: FileContent, rows: u64, bytes: u64) -> Totals {
    match content {
        FileContent::Data => Totals { data_files: 1, delete_files: 0, rows, bytes },
        _ => Totals { data_files: 0, delete_files: 1, rows: 0, bytes },
    }
}
