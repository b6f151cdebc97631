//! A snapshot's manifest list, and the entries of one manifest.

use lakeward_model::{Error, ManifestList, ManifestRow, ManifestView, Paging, PartitionRange, Result, SnapshotId};

use super::{Inspector, files::decode_bound};
use crate::{inventory::Listed, manifest::ManifestFile, spec::partition::PartitionSpec};

impl Inspector {
    pub(crate) fn manifests(&self, paging: Paging) -> Result<ManifestList> {
        let manifests = self.shown().map(|snapshot| self.table.manifests(snapshot)).transpose()?.unwrap_or_default();
        Ok(ManifestList {
            metadata_file: self.table.metadata_file(),
            snapshot: self.shown.map(SnapshotId),
            path: self.shown().and_then(|snapshot| snapshot.manifest_list.clone()),
            manifests: paging.cut(manifests.iter().collect()).map(|manifest| self.manifest_row(manifest)),
        })
    }

    pub(crate) fn manifest(&self, path: &str, paging: Paging) -> Result<ManifestView> {
        let manifest = self.find_manifest(path)?;
        let entries = self.table.outline(&manifest)?;
        Ok(ManifestView {
            manifest: self.manifest_row(&manifest),
            snapshot: SnapshotId(self.shown.unwrap_or(-1)),
            entries: paging
                .cut(entries.iter().collect())
                .map(|entry| self.file_row(Listed { manifest: &manifest, entry })),
        })
    }

    /// A manifest of the snapshot shown or of its parent, which lists the files that it removed.
    pub(super) fn find_manifest(&self, path: &str) -> Result<ManifestFile> {
        for snapshot in self.shown.iter().flat_map(|id| self.table.metadata.ancestry(*id)).take(2) {
            if let Some(manifest) = self.table.manifests(snapshot)?.iter().find(|manifest| manifest.path == path) {
                return Ok(manifest.clone());
            }
        }
        Err(Error::not_found(format!("This snapshot has no manifest {path}. A later commit may have rewritten it.")))
    }

    /// Where a partition column has had several types, only the manifest itself says which its ranges have.
    fn typed_spec(&self, manifest: &ManifestFile) -> Option<&PartitionSpec> {
        let metadata = &self.table.metadata;
        let spec = metadata.spec_by_id(manifest.spec_id)?;
        if !metadata.retyped.affects(spec) {
            return Some(spec);
        }
        let entries = self.table.outline(manifest).ok()?;
        metadata.spec_of(&entries.first()?.file.partition)
    }

    fn manifest_row(&self, manifest: &ManifestFile) -> ManifestRow {
        let fields = self.typed_spec(manifest).into_iter().flat_map(|spec| &spec.fields);
        let ranges = fields.zip(manifest.partitions.iter().flatten()).map(|(field, summary)| {
            let show = |bound: &Vec<u8>| field.show(Some(&decode_bound(bound, field.result_type.as_ref())));
            PartitionRange {
                field: field.name.clone(),
                lower: summary.lower.as_ref().map(show),
                upper: summary.upper.as_ref().map(show),
                contains_null: summary.contains_null,
                contains_nan: summary.contains_nan == Some(true),
            }
        });
        let [added_files, existing_files, deleted_files] = manifest.file_counts;
        ManifestRow {
            path: manifest.path.clone(),
            bytes: manifest.length,
            holds_deletes: manifest.holds_deletes,
            spec_id: manifest.spec_id,
            added_by: manifest.added_snapshot_id.map(SnapshotId),
            sequence_number: manifest.sequence_number,
            min_sequence_number: manifest.min_sequence_number,
            added_files,
            existing_files,
            deleted_files,
            live_rows: manifest.live_rows(),
            ranges: ranges.collect(),
        }
    }
}
