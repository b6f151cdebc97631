//! Reads a table's manifest lists and manifests, through its cache.

mod cut_lists;
mod recount;

use std::sync::Arc;

use lakeward_model::{Error, Result};

use super::Table;
use crate::{
    manifest,
    manifest::{DataFile, Depth, Entry, FileDetail, ManifestFile},
    spec::snapshot::Snapshot,
};

const SMALL_MANIFEST_BYTES: u64 = 32 << 10;

impl Table {
    pub(crate) fn manifests(&self, snapshot: &Snapshot) -> Result<Arc<Vec<ManifestFile>>> {
        let Some(list) = &snapshot.manifest_list else { return self.unlisted_manifests(snapshot).map(Arc::new) };
        let file = self.paths.locate(list)?;
        self.derive(&file, "", || {
            let manifests =
                manifest::decode_list(&self.store().get(&file)?).map_err(|cause| Error::damaged(&file, cause))?;
            if manifests.is_empty() && snapshot.count("total-data-files") > Some(0) {
                return Err(Error::damaged(&file, "it is truncated: it lists nothing, but its snapshot has files"));
            }
            let bytes = manifests.iter().map(|manifest| size_of::<ManifestFile>() + manifest.path.len() + 200).sum();
            Ok((manifests, Some(bytes)))
        })
    }

    fn unlisted_manifests(&self, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
        let paths = snapshot.manifests.as_ref();
        let paths = paths.ok_or_else(|| {
            Error::damaged(&self.pointer.file, format!("snapshot {} names no manifests", snapshot.id))
        })?;
        let describe = |path: &String| {
            let file = self.paths.locate(path)?;
            manifest::describe_unlisted(&self.store().get(&file)?, path, snapshot.id, &self.metadata)
                .map_err(|cause| Error::damaged(&file, cause))
        };
        paths.iter().map(describe).collect()
    }

    /// With its path, all that a manifest's entries depend on. Which types count as former ones depends on the schema.
    pub(crate) fn reading_of(&self, manifest: &ManifestFile) -> String {
        let schema = (!self.metadata.retyped.is_empty()).then(|| self.metadata.schema().schema_id);
        format!("{} {schema:?}", manifest.inheritance())
    }

    /// A manifest's entries, deleted ones too, without their column metrics.
    pub(crate) fn outline(&self, manifest: &ManifestFile) -> Result<Arc<Vec<Entry>>> {
        self.derive(&self.paths.locate(&manifest.path)?, &self.reading_of(manifest), || {
            self.entries(manifest, Depth::Outline).map(weighed)
        })
    }

    /// With their metrics. Those of a small manifest are kept, since there the request is most of the cost.
    pub(crate) fn measured_entries(&self, manifest: &ManifestFile) -> Result<Arc<Vec<Entry>>> {
        let read = || self.entries(manifest, Depth::Full);
        if manifest.length > SMALL_MANIFEST_BYTES {
            return read().map(Arc::new);
        }
        let (file, variant) = (self.paths.locate(&manifest.path)?, format!("{} measured", self.reading_of(manifest)));
        self.derive(&file, &variant, || read().map(weighed))
    }

    pub(crate) fn entries(&self, manifest: &ManifestFile, depth: Depth) -> Result<Vec<Entry>> {
        let file = self.paths.locate(&manifest.path)?;
        let mut entries = manifest::decode_manifest(&self.store().get(&file)?, manifest, &self.metadata, depth)
            .map_err(|cause| Error::damaged(&file, cause))?;
        self.recount(&mut entries)?;
        Ok(entries)
    }
}

/// Not by the manifest's length, since most of a small one is its header.
fn weighed(entries: Vec<Entry>) -> (Vec<Entry>, Option<usize>) {
    let of_detail = |detail: &FileDetail| {
        let counts = [&detail.column_sizes, &detail.value_counts, &detail.null_counts, &detail.nan_counts];
        let bounds = detail.lower_bounds.iter().chain(detail.upper_bounds.iter());
        size_of::<FileDetail>()
            + counts.iter().map(|counts| 24 * counts.iter().count()).sum::<usize>()
            + bounds.map(|(_, bound)| 56 + bound.len()).sum::<usize>()
    };
    let of_file = |file: &DataFile| {
        file.path.len() + 64 * (1 + file.partition.values.len()) + file.detail.as_deref().map_or(0, of_detail)
    };
    let bytes = entries.len() * size_of::<Entry>() + entries.iter().map(|entry| of_file(&entry.file)).sum::<usize>();
    (entries, Some(bytes))
}
