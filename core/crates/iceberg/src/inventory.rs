//! The live files of one snapshot, by partition.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Mutex},
};

use lakeward_model::{Error, FileContent, Result, Totals};
use lakeward_storage::lock;
use lakeward_table::statistics::problem_messages;

use crate::{
    Table,
    deletes::DeleteIndex,
    manifest::{DataFile, Depth, Entry, ManifestFile},
    spec::{partition::Partition, snapshot::Snapshot},
};

/// The entries of more files would not fit into the cache.
const MOST_CACHED_FILES: i64 = 400_000;

#[derive(Default)]
pub(crate) struct Inventory {
    pub(crate) manifests: Vec<(ManifestFile, Arc<Vec<Entry>>)>,
    /// What could not be read. Pages show the rest.
    pub(crate) problems: Vec<Error>,
    /// Of the live files that a sifted inventory does not hold.
    left_out: LeftOut,
}

#[derive(Default)]
struct LeftOut {
    totals: Totals,
    partitions: hashbrown::HashSet<Partition>,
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
        let (inventory, listed) = Self::with_list(table, snapshot);
        let wanted = listed.iter().filter(|manifest| is_wanted(manifest));
        inventory.filled(table.workers().map(wanted, |manifest| Ok((manifest.clone(), table.outline(manifest)?))))
    }

    fn filled(mut self, manifests: Vec<Result<(ManifestFile, Arc<Vec<Entry>>)>>) -> Self {
        for result in manifests {
            match result {
                Ok(manifest) => self.manifests.push(manifest),
                Err(problem) => self.problems.push(problem),
            }
        }
        self
    }

    /// Still empty, and the manifests that are to fill it.
    fn with_list(table: &Table, snapshot: Option<&Snapshot>) -> (Self, Arc<Vec<ManifestFile>>) {
        match snapshot.map(|snapshot| table.manifests(snapshot)).transpose() {
            Ok(listed) => (Self::default(), listed.unwrap_or_default()),
            Err(problem) => (Self { problems: vec![problem], ..Self::default() }, Arc::default()),
        }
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
        Self::of_manifests(table, snapshot, is_wanted).without_problems()
    }

    /// Goes through every live file, and holds only those that `keep` wants. So memory follows the job, not the table.
    pub(crate) fn sifted(
        table: &Table,
        snapshot: Option<&Snapshot>,
        keep: impl Fn(Listed<'_>) -> Result<bool> + Sync,
    ) -> Self {
        Self::sifted_after(table, snapshot, |_| Ok(()), keep)
    }

    /// `check` sees each manifest's entries first.
    fn sifted_after(
        table: &Table,
        snapshot: Option<&Snapshot>,
        check: impl Fn(&[Entry]) -> Result<()> + Sync,
        keep: impl Fn(Listed<'_>) -> Result<bool> + Sync,
    ) -> Self {
        let (inventory, listed) = Self::with_list(table, snapshot);
        let files = listed.iter().flat_map(|manifest| manifest.file_counts).flatten().fold(0, i64::saturating_add);
        let table = if files > MOST_CACHED_FILES { &table.without_cache() } else { table };
        let left_out = Mutex::new(LeftOut::default());
        let sift = |manifest: &ManifestFile| {
            let (all, mut kept, mut others) = (table.outline(manifest)?, Vec::new(), Vec::new());
            check(&all)?;
            for entry in all.iter().filter(|entry| entry.is_live()) {
                if keep(Listed { manifest, entry })? { kept.push(entry.clone()) } else { others.push(&entry.file) }
            }
            let LeftOut { totals: sum, partitions } = &mut *lock(&left_out);
            *sum = *sum + totals(others.iter().copied());
            others.into_iter().for_each(|file| _ = partitions.get_or_insert_with(&file.partition, Partition::clone));
            Ok((manifest.clone(), Arc::new(kept)))
        };
        let inventory = inventory.filled(table.workers().map(listed.iter(), sift));
        Self { left_out: std::mem::take(&mut lock(&left_out)), ..inventory }
    }

    /// Likewise for changes, which must have gone through every file.
    pub(crate) fn wholly_sifted(
        table: &Table,
        snapshot: Option<&Snapshot>,
        keep: impl Fn(Listed<'_>) -> Result<bool> + Sync,
    ) -> Result<Self> {
        snapshot.map(|snapshot| table.ensure_list_complete(snapshot)).transpose()?;
        Self::sifted(table, snapshot, keep).without_problems()
    }

    /// The wanted data files, all delete files, and every data file to which one of those applies. So a delete file
    /// that applies to nothing here applies to nothing in the snapshot. `is_wanted` is asked of every live file.
    pub(crate) fn with_all_deletes(
        table: &Table,
        snapshot: Option<&Snapshot>,
        is_wanted: impl Fn(&Entry) -> Result<bool> + Sync,
    ) -> Result<Self> {
        let delete_files = Self::deletes(table, snapshot)?;
        let deletes = DeleteIndex::new(&delete_files, &table.metadata);
        Self::wholly_sifted(table, snapshot, |Listed { manifest, entry }| {
            if !entry.file.is_data() && !manifest.holds_deletes {
                return Err(Error::damaged(
                    &manifest.path,
                    "it is listed as holding data files, but holds a delete file",
                ));
            }
            Ok(is_wanted(entry)? || !entry.file.is_data() || deletes.applicable(entry).count() > 0)
        })
    }

    fn without_problems(mut self) -> Result<Self> {
        if self.problems.is_empty() { Ok(self) } else { Err(self.problems.swap_remove(0)) }
    }

    /// Fails unless every file is there. It holds those that `keep` wants.
    pub(crate) fn existing(
        table: &Table,
        snapshot: &Snapshot,
        keep: impl Fn(Listed<'_>) -> bool + Sync,
    ) -> Result<Self> {
        let (resolver, unseen) = (table.resolver(), Mutex::new(Vec::new()));
        let note_unseen = |entries: &[Entry]| {
            let paths = Vec::from_iter(entries.iter().filter(|entry| entry.is_live()).map(|entry| &*entry.file.path));
            for (path, is_regular) in paths.iter().zip(table.are_regular_files(&resolver, &paths)) {
                let file = (!is_regular).then(|| table.paths.locate(path)).transpose()?;
                lock(&unseen).extend(file.filter(|file| !resolver.is_listed(file)));
            }
            Ok(())
        };
        let inventory = table.ensure_list_complete(snapshot).and_then(|()| {
            Self::sifted_after(table, Some(snapshot), note_unseen, |listed| Ok(keep(listed))).without_problems()
        });
        let exist = || table.workers().try_map(lock(&unseen).iter(), |file| table.store().stamp(file).map(drop));
        inventory.and_then(|inventory| exist().map(|_| inventory)).map_err(|cause| {
            if cause.is_access_failure() {
                return cause;
            }
            Error::refused(format!("Snapshot {} is not whole. {cause} ", snapshot.id))
        })
    }

    /// Likewise, for a snapshot that a ref is to point at.
    pub(crate) fn of_target(
        table: &Table,
        snapshot: &Snapshot,
        keep: impl Fn(Listed<'_>) -> bool + Sync,
    ) -> Result<Self> {
        Self::existing(table, snapshot, keep)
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

    /// Of all live files, also those that it does not hold.
    pub(crate) fn totals(&self) -> Totals {
        totals(self.files()) + self.left_out.totals
    }

    /// Likewise. One may come more than once.
    pub(crate) fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.files().map(|file| &file.partition).chain(&self.left_out.partitions)
    }

    /// Data and delete entries together; within a partition, in the order of writing.
    pub(crate) fn by_partition(&self) -> BTreeMap<&Partition, Vec<&Entry>> {
        let mut partitions: BTreeMap<_, Vec<_>> =
            self.left_out.partitions.iter().map(|own| (own, Vec::new())).collect();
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
