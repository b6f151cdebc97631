//! The live rows of a snapshot, as any format's are scanned.

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use lakeward_model::{Export, Exported, Result, RowColumn, RowsQuery, RowsView, Window};
use lakeward_storage::Ahead;
use lakeward_table::{scan, scan::Flow};

use super::Inspector;
use crate::{
    deletes::{Deletes, OpenFile},
    manifest::Entry,
    scan::{Reader, Scan},
    spec::snapshot::Snapshot,
};

struct LiveRows<'a> {
    reader: &'a Reader<'a>,
    files: &'a Scan<'a>,
    deletes: Deletes<'a>,
}

impl Inspector {
    pub(crate) fn rows(&self, query: &RowsQuery, window: Window) -> Result<RowsView> {
        let reader = Reader::new(&self.table, self.shown_schema(), query)?;
        with_live_rows(&reader, self.shown(), |rows| scan::page(rows, self.shown, window, query.most_bytes))
    }

    pub(crate) fn count(&self, query: &RowsQuery) -> Result<u64> {
        let reader = Reader::without_columns(&self.table, self.shown_schema(), query.filter.as_deref())?;
        count_rows(&reader, self.shown(), query.most_bytes)
    }

    pub(crate) fn export(&self, query: &RowsQuery, export: Export, out: &mut (dyn Write + Send)) -> Result<Exported> {
        let reader = Reader::new(&self.table, self.shown_schema(), query)?;
        with_live_rows(&reader, self.shown(), |rows| scan::export(rows, export, out))
    }
}

pub(crate) fn count_rows(reader: &Reader<'_>, snapshot: Option<&Snapshot>, most_bytes: Option<u64>) -> Result<u64> {
    with_live_rows(reader, snapshot, |rows| scan::count(rows, most_bytes))
}

fn with_live_rows<T>(
    reader: &Reader<'_>,
    snapshot: Option<&Snapshot>,
    work: impl FnOnce(&LiveRows<'_>) -> Result<T>,
) -> Result<T> {
    let files = Scan::new(reader, snapshot)?;
    work(&LiveRows { reader, files: &files, deletes: files.deletes() })
}

impl scan::Scan for LiveRows<'_> {
    type File = Entry;
    type Opened = OpenFile;

    fn ahead(&self) -> Ahead {
        self.reader.table.ahead()
    }

    fn schema(&self) -> &SchemaRef {
        &self.reader.schema
    }

    fn columns(&self) -> Vec<RowColumn> {
        self.reader.columns()
    }

    fn each_file(&self, visit: impl FnMut(&Entry) -> Flow) -> Flow {
        self.files.each_file(visit)
    }

    fn bytes_of(entry: &Entry) -> u64 {
        entry.file.bytes
    }

    fn is_countable(&self, entry: &Entry) -> bool {
        !self.reader.is_filtered() && self.deletes.index.applicable(entry).by_equality().next().is_none()
    }

    fn count_unread(&self, entry: &Entry) -> Result<u64> {
        Ok(entry.file.rows - self.deletes.of(entry)?.positions.len())
    }

    fn open(&self, entry: &Entry) -> Result<OpenFile> {
        self.deletes.open(entry)
    }

    fn read(&self, entry: &Entry, opened: OpenFile, visit: impl FnMut(RecordBatch) -> Flow) -> Flow {
        self.reader.read_live(entry, opened, &self.deletes, visit)
    }

    fn recorded_rows(&self) -> Option<u64> {
        if self.reader.is_filtered() || self.files.has_deletes() {
            return None;
        }
        let mut manifests = self.files.manifests.iter();
        manifests.try_fold(0_u64, |sum, manifest| sum.checked_add(manifest.live_rows()?.try_into().ok()?))
    }
}
