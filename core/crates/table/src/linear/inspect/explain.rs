//! What a filter lets a scan skip at each level, and how well the files are clustered for skipping.

use std::sync::atomic::{AtomicU64, Ordering};

use lakeward_model::{Clustering, Explanation, Result, SnapshotId, text};
use lakeward_storage::Workers;

use super::{Views, changes::totals};
use crate::{
    explain,
    explain::{CLUSTERING_FILES, RowGroupVerdict, Tally},
    linear::{File, Reader, schema::dotted},
};

impl Views {
    pub(super) fn explain(&self, filter: Option<&str>) -> Result<Explanation> {
        self.state.ensure_readable()?;
        let definition = &self.state.definition;
        let reader = Reader::without_columns(self.info(), definition, filter)?;
        let [mut partitions, mut files] = <[Tally; 2]>::default();
        let name = |file: &File| text::file_name(&file.path()).to_owned();
        let is_kept = |file: &&File| {
            partitions.count(reader.skipped_by_partition(file, definition), || name(file))
                && files.count(reader.skipped_by_bounds(file, definition), || name(file))
        };
        let remaining: Vec<&File> = self.state.data().filter(is_kept).collect();

        let mut notes = Vec::from_iter(self.info().rows_caveat.clone());
        let unrecorded_rows = AtomicU64::new(0);
        let judge = |file: &&File| {
            let parquet = reader.info.open_footer(file)?;
            let verdicts = parquet.row_groups().map(|group| RowGroupVerdict {
                why_skipped: reader.skipped_group(&group, parquet.schema().fields(), definition),
                bytes: group.bytes(),
                rows: group.rows,
            });
            let mut verdicts: Vec<_> = verdicts.collect();
            // The totals have none of such a file's rows, so those that are read are added instead.
            for RowGroupVerdict { why_skipped, rows, .. } in verdicts.iter_mut().filter(|_| file.rows().is_none()) {
                match why_skipped {
                    Some(_) => rows.end = rows.start,
                    None => _ = unrecorded_rows.fetch_add(rows.end - rows.start, Ordering::Relaxed),
                }
            }
            Ok((file.path().into_owned(), verdicts))
        };
        let mut to_read = totals(remaining.iter().copied());
        let mut levels = Vec::from(explain::file_levels(partitions, files));
        levels.push(explain::row_groups(&remaining, &self.info().workers(), judge, &mut to_read, &mut notes));
        Ok(Explanation {
            snapshot: self.shown.map(SnapshotId),
            levels,
            table_bytes: totals(self.state.data()).bytes,
            table_rows: self.statistics().totals.rows,
            bytes_to_read: to_read.bytes,
            rows_to_read: to_read.rows.saturating_add(unrecorded_rows.into_inner()),
            delete_files: to_read.delete_files,
            clustering: self.clustering(&reader, &mut notes),
            notes,
        })
    }

    fn clustering(&self, reader: &Reader<'_>, notes: &mut Vec<String>) -> Vec<Clustering> {
        let (leaves, stride) =
            (self.state.definition.leaves(), self.state.files.len().div_ceil(CLUSTERING_FILES).max(1));
        let sample: Vec<&File> = self.state.data().step_by(stride).collect();
        notes.extend(explain::sample_note(sample.len(), self.state.data().count()));
        let measured = Workers::for_disk().map(sample, |file| file.measured(&leaves));
        let columns = leaves.iter().enumerate().filter_map(|(at, path)| {
            let spreads = measured.iter().map(|file| file[at].spread.clone()).collect();
            explain::clustering(dotted(path), spreads, reader.tests(path))
        });
        columns.collect()
    }
}
