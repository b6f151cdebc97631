//! Chooses the files of one partition that a compaction rewrites. The hotspot pages use the same
//! choice, so that they promise only what a compaction would really do.

use lakeward_model::{CompactRequest, Error, Result};
use lakeward_rows::Packing;

use crate::{
    data::is_readable,
    deletes::DeleteIndex,
    manifest::Entry,
    spec::{metadata::TableMetadata, transform::Transform},
};

pub(crate) const DEFAULT_TARGET_BYTES: u64 = 512 << 20;
const DEFAULT_DELETE_RATIO: f64 = 0.3;

pub(crate) struct Selector<'a> {
    pub(crate) packing: Packing,
    pub(crate) deletes: &'a DeleteIndex<'a>,
    metadata: &'a TableMetadata,
    delete_files: u64,
    delete_ratio: f64,
    for_engine: bool,
}

pub(crate) struct Selection<'a> {
    pub(crate) groups: Vec<Vec<&'a Entry>>,
    /// Files that would qualify if they could be rewritten safely: how many, and the first reason.
    pub(crate) blocked: Option<(u64, String)>,
}

pub(crate) fn table_target_bytes(metadata: &TableMetadata) -> Result<u64> {
    Ok(metadata.property("write.target-file-size-bytes")?.unwrap_or(DEFAULT_TARGET_BYTES))
}

impl<'a> Selector<'a> {
    /// With Spark's delete thresholds.
    pub(crate) fn new(packing: Packing, deletes: &'a DeleteIndex<'a>, metadata: &'a TableMetadata) -> Self {
        Self {
            packing,
            deletes,
            metadata,
            delete_files: u64::MAX,
            delete_ratio: DEFAULT_DELETE_RATIO,
            for_engine: false,
        }
    }

    pub(super) fn with_thresholds(self, request: &CompactRequest) -> Result<Self> {
        let delete_files = request.delete_file_threshold.unwrap_or(self.delete_files);
        let delete_ratio = request.delete_ratio_threshold.unwrap_or(self.delete_ratio);
        if delete_files == 0 || !(delete_ratio > 0.0 && delete_ratio <= 1.0) {
            return Err(Error::invalid(
                "The delete file threshold must be at least 1, and the delete ratio above 0 and at most 1, like 0.3.",
            ));
        }
        Ok(Self { delete_files, delete_ratio, ..self })
    }

    /// What Lakeward cannot rewrite is then no obstacle.
    pub(super) fn for_engine(self, for_engine: bool) -> Self {
        Self { for_engine, ..self }
    }

    /// `entries` lie in one partition, unless they are all to be `moved` into another spec.
    pub(crate) fn select<'e>(&self, entries: &[&'e Entry], moved: bool) -> Selection<'e> {
        let pack = |files: &mut dyn Iterator<Item = &'e Entry>| {
            self.packing.groups(files, |entry| entry.file.bytes, |entry| moved || self.has_many_deletes(entry))
        };
        let wanted = pack(&mut entries.iter().copied().filter(|entry| entry.file.is_data()));
        let (mut free, mut blocked) = (Vec::new(), None);
        for entry in wanted.iter().flatten() {
            match self.obstacle(entry).filter(|_| !self.for_engine) {
                Some(reason) => blocked.get_or_insert((0, reason)).0 += 1,
                None => free.push(*entry),
            }
        }
        Selection { groups: if blocked.is_some() { pack(&mut free.into_iter()) } else { wanted }, blocked }
    }

    pub(crate) fn files_saved(&self, selection: &Selection<'_>) -> u64 {
        selection.groups.iter().map(|group| (group.len() as u64).saturating_sub(self.output_files(group))).sum()
    }

    /// Leaves out the share of each file that is known to be deleted.
    pub(super) fn output_files(&self, group: &[&Entry]) -> u64 {
        let live_bytes = |entry: &&Entry| (entry.file.bytes as f64 * (1.0 - self.deleted_share(entry))) as u64;
        self.packing.output_files(group.iter().map(live_bytes).fold(0, u64::saturating_add))
    }

    fn has_many_deletes(&self, entry: &Entry) -> bool {
        self.deletes.applicable(entry).count() >= self.delete_files || self.deleted_share(entry) >= self.delete_ratio
    }

    fn deleted_share(&self, entry: &Entry) -> f64 {
        (self.deletes.applicable(entry).known_rows() as f64 / entry.file.rows.max(1) as f64).min(1.0)
    }

    fn obstacle(&self, entry: &Entry) -> Option<String> {
        let mut fields =
            self.metadata.spec_by_id(entry.file.partition.spec_id).into_iter().flat_map(|spec| &spec.fields);
        if !is_readable(&entry.file) {
            Some(format!("they are {} files, whose rows Lakeward cannot read", entry.file.format))
        } else if let Some(delete) = self.deletes.unreadable_for(entry) {
            Some(format!("{} delete files apply to them, whose rows Lakeward cannot read", delete.file.format))
        } else {
            fields.find(|field| field.result_type.is_none()).map(|field| match &field.transform {
                Transform::Unknown(name) => format!("their partition spec uses the unknown transform {name}"),
                _ => format!(
                    "the source column of their partition field {} is in none of the table's schemas",
                    field.name
                ),
            })
        }
    }
}
