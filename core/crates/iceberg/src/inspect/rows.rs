//! The rows of the shown snapshot: a page of them, their number, or all of them in a file.

use std::{io::Write, ops::ControlFlow};

use lakeward_model::{Export, Exported, Result, RowsQuery, RowsView, SnapshotId, Window};
use lakeward_rows::{Exporter, cells};

use super::Inspector;
use crate::scan::{Reader, Scan};

impl Inspector {
    /// Newest files first. The order is the same each time for one snapshot.
    pub(crate) fn rows(&self, query: &RowsQuery, window: Window) -> Result<RowsView> {
        let reader = Reader::new(&self.table, self.shown_schema(), query)?;
        let scan = Scan::new(&reader, self.shown())?;
        let deletes = scan.deletes();
        let (mut rows, mut passed, mut bytes, mut cut_short) = (Vec::new(), 0_u64, 0_u64, false);
        let end = window.offset.saturating_add(window.limit);
        let flow = scan.each_file(|entry| {
            let deleted = deletes.of(entry)?;
            let is_countable = !reader.is_filtered() && deletes.index.applicable(entry).by_equality().next().is_none();
            let after = passed.saturating_add(entry.file.rows - deleted.positions.len());
            if is_countable && after <= window.offset {
                passed = after;
                return Ok(ControlFlow::Continue(()));
            }
            cut_short = query.most_bytes.is_some_and(|most| bytes > most);
            if cut_short {
                return Ok(ControlFlow::Break(()));
            }
            bytes = bytes.saturating_add(entry.file.bytes);
            reader.read(entry, &deleted, |batch| {
                let [from, to] =
                    [window.offset, end].map(|row| row.saturating_sub(passed).min(batch.num_rows() as u64) as usize);
                rows.extend(cells(&batch.slice(from, to - from)));
                passed += batch.num_rows() as u64;
                Ok(if passed > end { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            })
        })?;
        let is_plain = !reader.is_filtered() && !scan.has_deletes();
        let listed = || {
            scan.manifests
                .iter()
                .try_fold(0_u64, |sum, manifest| sum.checked_add(manifest.live_rows()?.try_into().ok()?))
        };
        Ok(RowsView {
            snapshot: self.shown.map(SnapshotId),
            columns: reader.columns(),
            rows,
            offset: window.offset,
            more: passed > end,
            cut_short,
            total: if flow.is_continue() { Some(passed) } else { listed().filter(|_| is_plain) },
        })
    }

    /// Data files are read only where a filter or equality deletes make that necessary.
    pub(crate) fn count(&self, query: &RowsQuery) -> Result<u64> {
        let reader = Reader::without_columns(&self.table, self.shown_schema(), query.filter.as_deref())?;
        Scan::new(&reader, self.shown())?.count(query.most_bytes)
    }

    /// Streams up to `limit` rows, and returns how many. After an error, what `out` got is incomplete.
    pub(crate) fn export(&self, query: &RowsQuery, export: Export, out: &mut (dyn Write + Send)) -> Result<Exported> {
        let reader = Reader::new(&self.table, self.shown_schema(), query)?;
        let scan = Scan::new(&reader, self.shown())?;
        let (deletes, mut exporter) = (scan.deletes(), Exporter::new(export, &reader.schema, out)?);
        let _ = scan.each_file(|entry| reader.read(entry, &deletes.of(entry)?, |batch| exporter.write(&batch)))?;
        exporter.finish()
    }
}
