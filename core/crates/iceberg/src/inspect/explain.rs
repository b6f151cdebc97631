//! What a filter lets a scan skip at each level, and how well the files are clustered for skipping.

use std::collections::HashSet;

use lakeward_model::{Clustering, Explanation, PruningLevel, Result, SnapshotId, Totals, text, text::counted};
use lakeward_rows::Spread;
use lakeward_table::{
    explain,
    explain::{CLUSTERING_FILES, RowGroupVerdict, Tally},
};

use super::Inspector;
use crate::{
    data::StoredFile,
    inventory::totals,
    manifest::{DataFile, Depth, Entry, ManifestFile},
    scan::{Pruner, Reader, Scan, Subject, measured},
    spec::schema::Primitive,
};

impl Inspector {
    pub fn explain(&self, filter: Option<&str>) -> Result<Explanation> {
        let reader = Reader::without_columns(&self.table, self.shown_schema(), filter)?;
        let (scan, pruner) = (Scan::new(&reader, self.shown())?, &reader.pruner);
        let [mut manifests, mut partitions, mut files] = <[Tally; 3]>::default();
        let mut remaining = Vec::new();
        for manifest in &scan.manifests {
            if !keeps(&mut manifests, pruner, &Subject::Manifest(manifest), &manifest.path) {
                continue;
            }
            for mut entry in self.table.entries(manifest, Depth::Full)?.into_iter().filter(Entry::is_live) {
                let file = &entry.file;
                if keeps(&mut partitions, pruner, &Subject::Partition(&file.partition), &file.path)
                    && keeps(&mut files, pruner, &Subject::File(file), &file.path)
                {
                    entry.file.detail = None;
                    remaining.push(entry);
                }
            }
        }
        let mut notes = Vec::new();
        let mut to_read = totals(remaining.iter().map(|entry| &entry.file));
        let mut levels = vec![manifests.level("manifests", "Manifests, by partition ranges", "manifest")];
        levels.extend(explain::file_levels(partitions, files));
        levels.push(row_groups(&reader, &remaining, &mut to_read, &mut notes));
        let delete_files = scan.deletes().index.applying_to(&remaining).len() as u64;
        let all = totals(self.inventory().data().map(|entry| &entry.file));
        notes.extend(self.inventory().problem_messages());
        Ok(Explanation {
            snapshot: self.shown.map(SnapshotId),
            levels,
            table_bytes: all.bytes,
            table_rows: all.rows,
            bytes_to_read: to_read.bytes,
            rows_to_read: to_read.rows,
            delete_files,
            clustering: self.clustering(pruner, &scan.manifests, all.data_files, &mut notes)?,
            notes,
        })
    }

    fn clustering(
        &self,
        pruner: &Pruner<'_>,
        manifests: &[ManifestFile],
        all_files: u64,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Clustering>> {
        let stride = (all_files as usize).div_ceil(CLUSTERING_FILES).max(1);
        let manifest_stride = stride.min(manifests.len().div_ceil(50)).max(1);
        let mut sample: Vec<DataFile> = Vec::new();
        for manifest in manifests.iter().step_by(manifest_stride) {
            let live = self.table.entries(manifest, Depth::Full)?.into_iter().filter(Entry::is_live);
            sample.extend(live.step_by(stride.div_ceil(manifest_stride)).map(|entry| entry.file));
        }
        notes.extend(explain::sample_note(sample.len(), all_files as usize));
        let filtered: HashSet<_> =
            pruner.filter.conditions().iter().filter_map(|condition| condition.column.id()).collect();
        let columns = self.shown_schema().walk().into_iter().filter(|placed| !placed.repeated);
        let measure = columns.filter_map(|placed| {
            let (id, kind) =
                (placed.field.id, placed.field.kind.primitive().filter(|kind| !matches!(kind, Primitive::Opaque(_)))?);
            let spreads = sample
                .iter()
                .map(|file| file.detail.as_deref().map_or(Spread::UNKNOWN, |detail| measured(detail, id, kind, false)));
            explain::clustering(placed.path, spreads.collect(), filtered.contains(&id))
        });
        Ok(measure.collect())
    }
}

fn row_groups(reader: &Reader<'_>, files: &[Entry], to_read: &mut Totals, notes: &mut Vec<String>) -> PruningLevel {
    let parquet: Vec<&DataFile> =
        files.iter().map(|entry| &entry.file).filter(|file| file.format == "PARQUET").collect();
    if parquet.len() < files.len() {
        notes.push(format!(
            "{} in other formats than Parquet cannot be skipped in part.",
            counted((files.len() - parquet.len()) as u64, "file")
        ));
    }
    let judge = |file: &&DataFile| {
        let stored = StoredFile::open_footer(reader.table, file)?;
        let reading = reader.projector.data_file(&stored.fields, &file.partition).map_err(stored.misfit())?;
        let groups = stored.parquet().into_iter().flat_map(|parquet| parquet.row_groups());
        let verdicts = groups.map(|group| {
            let why_skipped = reader.pruner.why_skipped(&Subject::RowGroup {
                file,
                stored: &stored.fields,
                reading: &reading,
                group: &group,
            });
            RowGroupVerdict { why_skipped, bytes: group.bytes(), rows: group.rows }
        });
        Ok((file.path.clone(), verdicts.collect()))
    };
    explain::row_groups(&parquet, &reader.table.workers(), judge, to_read, notes)
}

fn keeps(tally: &mut Tally, pruner: &Pruner<'_>, subject: &Subject<'_>, path: &str) -> bool {
    tally.count(pruner.why_skipped(subject), || text::file_name(path).to_owned())
}
