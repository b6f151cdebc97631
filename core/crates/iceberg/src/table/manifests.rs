//! Reads a table's manifest lists and manifests, through its cache.

use std::sync::Arc;

use lakeward_model::{Error, Result, text};
use rayon::prelude::*;

use super::Table;
use crate::{
    manifest::{self, Depth, Entry, ManifestFile},
    spec::snapshot::Snapshot,
};

impl Table {
    pub(crate) fn manifests(&self, snapshot: &Snapshot) -> Result<Arc<Vec<ManifestFile>>> {
        let Some(list) = &snapshot.manifest_list else { return self.unlisted_manifests(snapshot).map(Arc::new) };
        let file = self.paths.locate(list)?;
        self.derive(&file, "", || {
            let manifests =
                manifest::decode_list(&self.store().get(&file)?).map_err(|cause| Error::unreadable(&file, cause))?;
            if manifests.is_empty() && snapshot.count("total-data-files") > Some(0) {
                return Err(Error::unreadable(&file, "it is truncated: it lists nothing, but its snapshot has files"));
            }
            let bytes = manifests.iter().map(|manifest| size_of::<ManifestFile>() + manifest.path.len() + 200).sum();
            Ok((manifests, Some(bytes)))
        })
    }

    /// Refuses a manifest list that has lost entries: cut between two blocks, it is still valid Avro.
    /// Some writers keep wrong totals, which their later snapshots inherit, so only a new shortfall counts.
    pub(crate) fn ensure_list_complete(&self, snapshot: &Snapshot) -> Result<()> {
        let missing = self.shortfall(snapshot)?;
        let other = self.metadata.parent(snapshot).or(self.metadata.head()).filter(|other| other.id != snapshot.id);
        let is_inherited =
            || other.is_some_and(|other| self.shortfall(other).is_ok_and(|inherited| inherited >= missing));
        // With one snapshot there is nothing to compare with, and no other that could lose a file.
        if missing == 0 || self.metadata.snapshots.len() == 1 || is_inherited() {
            return Ok(());
        }
        let cause = format!(
            "it looks truncated, with {} fewer than its snapshot's summary counts",
            text::counted(missing, "file")
        );
        Err(Error::unreadable(snapshot.manifest_list.as_deref().unwrap_or(self.pointer.file.as_str()), cause))
    }

    /// Whether one of these snapshots has a list that is shorter than its summary says, or cannot be read.
    pub(crate) fn has_short_list(&self, among: impl Fn(&Snapshot) -> bool + Sync) -> bool {
        self.metadata.snapshots.par_iter().any(|snapshot| among(snapshot) && self.shortfall(snapshot) != Ok(0))
    }

    /// How many more files its summary counts than its manifest list does.
    fn shortfall(&self, snapshot: &Snapshot) -> Result<u64> {
        let stated = ["total-data-files", "total-delete-files"]
            .iter()
            .filter_map(|key| snapshot.count(key))
            .fold(0, u64::saturating_add);
        let manifests = self.manifests(snapshot)?;
        let listed = manifests
            .iter()
            .flat_map(|manifest| &manifest.file_counts[..2])
            .map(|count| count.map_or(u64::MAX, i64::unsigned_abs));
        Ok(stated.saturating_sub(listed.fold(0, u64::saturating_add)))
    }

    fn unlisted_manifests(&self, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
        let paths = snapshot.manifests.as_ref();
        let paths = paths.ok_or_else(|| {
            Error::unreadable(&self.pointer.file, format!("snapshot {} names no manifests", snapshot.id))
        })?;
        let describe = |path: &String| {
            let file = self.paths.locate(path)?;
            manifest::describe_unlisted(&self.store().get(&file)?, path, snapshot.id, &self.metadata)
                .map_err(|cause| Error::unreadable(&file, cause))
        };
        paths.iter().map(describe).collect()
    }

    /// A manifest's entries, deleted ones too, without their column metrics.
    pub(crate) fn outline(&self, manifest: &ManifestFile) -> Result<Arc<Vec<Entry>>> {
        self.derive(&self.paths.locate(&manifest.path)?, &manifest.inheritance(), || {
            let entries = self.entries(manifest, Depth::Outline)?;
            let size = |entry: &Entry| {
                size_of::<Entry>() + entry.file.path.len() + 64 * (1 + entry.file.partition.values.len())
            };
            let bytes = entries.iter().map(size).sum();
            Ok((entries, Some(bytes)))
        })
    }

    pub(crate) fn entries(&self, manifest: &ManifestFile, depth: Depth) -> Result<Vec<Entry>> {
        let file = self.paths.locate(&manifest.path)?;
        manifest::decode_manifest(&self.store().get(&file)?, manifest, &self.metadata, depth)
            .map_err(|cause| Error::unreadable(&file, cause))
    }
}
