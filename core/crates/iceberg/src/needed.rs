//! Which of the files that another table's clean-up wants to delete this table refers to.
//!
//! Most tables refer to nothing outside their own folder. So the folders that each manifest names are
//! remembered, and a manifest is read again only if one of them holds a candidate.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use lakeward_model::{Cause, Format, Result};
use lakeward_storage::{Location, Resolver};
use lakeward_table::{Candidates, Content};

use crate::{
    Table,
    manifest::{Depth, ManifestFile},
};

/// The table's own expiry can delete a manifest list while it is being searched.
const SEARCHES: usize = 3;

/// Real folders. The table's own stands for all below it.
#[derive(Default)]
struct Folders(BTreeSet<Location>);

struct Search<'a> {
    table: &'a Table,
    candidates: &'a Candidates,
    resolver: Resolver,
    /// A candidate lies in one of the table's own folders, so that any unreadable part may name it.
    shares_folder: bool,
    skipped_a_part: AtomicBool,
}

impl Table {
    pub(crate) fn needed_among(&self, candidates: &Candidates) -> Result<Vec<Location>> {
        let (mut table, mut needed) = (self.clone(), Vec::new());
        for _ in 0..SEARCHES {
            let search = Search {
                table: &table,
                candidates,
                resolver: Resolver::for_many_files(),
                shares_folder: table.own_folders().iter().any(|folder| candidates.any_within(folder)),
                skipped_a_part: AtomicBool::new(false),
            };
            needed.extend(search.run()?);
            if !search.skipped_a_part.into_inner() {
                break;
            }
            let latest = table.handle.view()?;
            if latest.pointer == table.pointer {
                break;
            }
            table = latest;
        }
        Ok(needed)
    }
}

impl Search<'_> {
    fn run(&self) -> Result<Vec<Location>> {
        let mut needed = Vec::new();
        let lists = self.table.metadata.snapshots.iter().filter_map(|snapshot| snapshot.manifest_list.clone());
        for path in lists.chain(self.table.metadata_files()) {
            needed.extend(self.matching(&path)?);
        }
        if self.candidates.content == Content::Metadata(Format::Iceberg) {
            return Ok(needed);
        }
        if self.shares_folder || self.holds_candidate(&*self.all_folders()?) {
            let in_manifests =
                self.table.workers().try_map(self.manifests()?, |manifest| self.in_manifest(&manifest))?;
            needed.extend(in_manifests.concat());
        }
        Ok(needed)
    }

    fn in_manifest(&self, manifest: &ManifestFile) -> Result<Vec<Location>> {
        let mut needed = self.matching(&manifest.path)?;
        if self.shares_folder || self.holds_candidate(&*self.folders_of(manifest)?) {
            for path in self.unless_lost(self.live_paths(manifest))? {
                needed.extend(self.matching(&path)?);
            }
        }
        Ok(needed)
    }

    fn all_folders(&self) -> Result<Arc<Folders>> {
        self.table.derive_whole(&format!("folders from {}", self.table.paths.folder), || {
            let mut all = Folders::default();
            let manifests = self.manifests()?;
            let parts = self.table.workers().try_map(&manifests, |manifest| self.folders_of(manifest))?;
            for (manifest, folders) in manifests.iter().zip(parts) {
                self.add_folders(&mut all, &manifest.path)?;
                all.0.extend(folders.0.iter().cloned());
            }
            let weight = if self.skipped_a_part.load(Ordering::SeqCst) { None } else { Some(all.weight()) };
            Ok((all, weight))
        })
    }

    fn folders_of(&self, manifest: &ManifestFile) -> Result<Arc<Folders>> {
        let read = || {
            let mut folders = Folders::default();
            for path in self.live_paths(manifest)? {
                self.add_folders(&mut folders, &path)?;
            }
            let weight = folders.weight();
            Ok((folders, Some(weight)))
        };
        let variant = format!("folders from {}", self.table.paths.folder);
        let file = self.table.paths.locate(&manifest.path);
        self.unless_lost(file.and_then(|file| self.table.derive(&file, &variant, read)))
    }

    /// Each once, of all snapshots.
    fn manifests(&self) -> Result<Vec<ManifestFile>> {
        let mut distinct = HashMap::new();
        for snapshots in self.table.metadata.snapshots.chunks(256) {
            for list in self.table.workers().map(snapshots, |snapshot| self.table.manifests(snapshot)) {
                for manifest in self.unless_lost(list)?.iter() {
                    if !distinct.contains_key(&manifest.path) {
                        distinct.insert(manifest.path.clone(), manifest.clone());
                    }
                }
            }
        }
        Ok(distinct.into_values().collect())
    }

    fn live_paths(&self, manifest: &ManifestFile) -> Result<Vec<String>> {
        let entries = self.table.entries(manifest, Depth::Outline)?;
        Ok(entries.into_iter().filter(|entry| entry.is_live()).map(|entry| entry.file.path).collect())
    }

    /// No reader gets to a file through metadata that is gone or damaged, so a broken table does not stop
    /// the clean-up of all others.
    fn unless_lost<T: Default>(&self, read: Result<T>) -> Result<T> {
        match read {
            Err(cause) if !self.shares_folder && !cause.is_transient() && cause.cause != Some(Cause::NotAllowed) => {
                self.skipped_a_part.store(true, Ordering::SeqCst);
                Ok(T::default())
            }
            read => read,
        }
    }

    /// A copied table has two: Lakeward reads the copy's file, and other engines the one that is recorded.
    fn real_locations(&self, recorded: &str) -> Result<Vec<Location>> {
        let mut real = Vec::new();
        if let Ok(file) = Location::parse(recorded) {
            real.extend(self.resolver.with_targets(&file)?);
        }
        if self.table.paths.moved
            && let Ok(file) = self.table.paths.locate(recorded)
        {
            real.extend(self.resolver.with_targets(&file)?);
        }
        Ok(real)
    }

    fn matching(&self, recorded: &str) -> Result<Vec<Location>> {
        Ok(self.real_locations(recorded)?.iter().flat_map(|file| self.candidates.matching(file)).cloned().collect())
    }

    fn add_folders(&self, folders: &mut Folders, recorded: &str) -> Result<()> {
        let own = &self.table.paths.folder;
        for file in self.real_locations(recorded)? {
            if !file.is_within(own) {
                folders.0.extend(file.parent());
            } else if !folders.0.contains(own) {
                folders.0.insert(own.clone());
            }
        }
        Ok(())
    }

    fn holds_candidate(&self, folders: &Folders) -> bool {
        folders.0.iter().any(|folder| self.candidates.any_within(folder))
    }
}

impl Folders {
    fn weight(&self) -> usize {
        300 + self.0.iter().map(|folder| size_of::<Location>() + folder.as_str().len()).sum::<usize>()
    }
}
