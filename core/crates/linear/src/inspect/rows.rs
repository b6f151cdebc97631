//! The rows of the shown state: a page of them, their number, or all of them in a file.

use std::{io::Write, ops::ControlFlow};

use lakeward_format::ensure_within;
use lakeward_model::{Export, Exported, Result, RowsQuery, RowsView, SnapshotId, Window};
use lakeward_rows::{Exporter, cells};
use rayon::prelude::*;

use super::Views;
use crate::{File, Reader, State};

impl Views {
    pub(super) fn rows(&self, query: &RowsQuery, window: Window) -> Result<RowsView> {
        let definition = &self.state.definition;
        let reader = Reader::new(self.about(), definition, query)?;
        let (mut rows, mut passed, mut bytes, mut cut_short) = (Vec::new(), 0_u64, 0_u64, false);
        let end = window.offset.saturating_add(window.limit);
        for file in self.state.matching(&reader)? {
            let after = file.live_rows().filter(|_| !reader.is_filtered()).map(|rows| passed.saturating_add(rows));
            if let Some(after) = after.filter(|after| *after <= window.offset) {
                passed = after;
                continue;
            }
            cut_short = query.most_bytes.is_some_and(|most| bytes > most);
            bytes = bytes.saturating_add(file.bytes());
            let take = |batch: arrow_array::RecordBatch| {
                let [from, to] =
                    [window.offset, end].map(|row| row.saturating_sub(passed).min(batch.num_rows() as u64) as usize);
                rows.extend(cells(&batch.slice(from, to - from)));
                passed += batch.num_rows() as u64;
                Ok(if passed > end { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            };
            if cut_short || reader.read(file, definition, take)?.is_break() {
                break;
            }
        }
        let recorded = || self.state.data().try_fold(0_u64, |sum, file| sum.checked_add(file.live_rows()?));
        Ok(RowsView {
            snapshot: self.shown.map(SnapshotId),
            columns: reader.columns(),
            rows,
            offset: window.offset,
            more: passed > end,
            cut_short,
            total: if passed > end || cut_short { recorded().filter(|_| !reader.is_filtered()) } else { Some(passed) },
        })
    }

    /// Data files are read only where a filter or missing statistics make that necessary.
    pub(super) fn count(&self, query: &RowsQuery) -> Result<u64> {
        self.count_in(&self.state, query)
    }

    /// With the shown state's columns.
    pub(super) fn count_in(&self, state: &State, query: &RowsQuery) -> Result<u64> {
        let reader = Reader::without_columns(self.about(), &self.state.definition, query.filter.as_deref())?;
        let files = state.matching(&reader)?;
        if !reader.is_filtered() {
            return files
                .par_iter()
                .map(|file| self.about().live_rows(file))
                .try_reduce(|| 0, |a, b| Ok(a.saturating_add(b)));
        }
        ensure_within(files.iter().map(|file| file.bytes()).fold(0, u64::saturating_add), query.most_bytes)?;
        let count = |file: &&File| {
            let mut rows = 0;
            let _ = reader.read(file, &state.definition, |batch| {
                rows += batch.num_rows() as u64;
                Ok(ControlFlow::Continue(()))
            })?;
            Ok(rows)
        };
        files.par_iter().map(count).sum()
    }

    pub(super) fn export(&self, query: &RowsQuery, export: Export, out: &mut (dyn Write + Send)) -> Result<Exported> {
        let definition = &self.state.definition;
        let reader = Reader::new(self.about(), definition, query)?;
        let files = self.state.matching(&reader)?;
        let mut exporter = Exporter::new(export, &reader.schema, out)?;
        for file in files {
            if reader.read(file, definition, |batch| exporter.write(&batch))?.is_break() {
                break;
            }
        }
        exporter.finish()
    }
}

impl State {
    fn matching(&self, reader: &Reader<'_>) -> Result<Vec<&File>> {
        self.ensure_readable()?;
        Ok(self.files.par_iter().filter(|file| file.is_data() && reader.may_match(file, &self.definition)).collect())
    }
}
