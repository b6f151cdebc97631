//! The rows that come back from an earlier snapshot, and the new files that they are written to.

use std::{collections::HashMap, ops::ControlFlow};

use arrow_array::RecordBatch;
use lakeward_gc::Staging;
use lakeward_model::{Error, PlannedFile, Result};
use lakeward_storage::Monitor;
use lakeward_table::rewrite::FileWriter;

use super::doubles::Visit;
use crate::{
    Table,
    data::{DataWriter, Flow, Projector, WriteOptions, copy_file, ensure_placeable, is_readable},
    deletes::{DeleteIndex, Deletes},
    inventory::Inventory,
    manifest::{DataFile, Entry},
    ops::{compact::table_target_bytes, snapshot_change::planned},
    scan::Reader,
    spec::snapshot::Snapshot,
};

pub(super) struct Returning {
    /// In which the rows are live.
    snapshot: Snapshot,
    /// Ordered by partition.
    parts: Vec<Part>,
}

struct Part {
    entry: Entry,
    way: Way,
    rows: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    /// Byte for byte, which serves any file format. Not where rows have ids, which a copy would change.
    Copy,
    LiveRows,
}

impl Returning {
    /// The live rows of some files of a snapshot, whose inventory is `source`.
    pub(super) fn of(table: &Table, snapshot: &Snapshot, source: &Inventory, files: Vec<&Entry>) -> Result<Self> {
        let deletes = Deletes::new(table, DeleteIndex::new(source, &table.metadata));
        let counter = Reader::whole(table, Projector::new(&table.metadata, Vec::new()).map_err(Error::refused)?);
        let measure = |entry: &Entry| {
            table.store().stamp(&table.paths.locate(&entry.file.path)?)?;
            let mut part = Part { entry: entry.clone(), way: Way::LiveRows, rows: 0 };
            let mut rows = 0;
            if deletes.index.applicable(entry).count() == 0 {
                rows = entry.file.rows;
            } else {
                let _ = part.read(&counter, &deletes, |batch| {
                    rows += batch.num_rows() as u64;
                    Ok(ControlFlow::Continue(()))
                })?;
            }
            if rows == entry.file.rows && table.metadata.format_version < 3 {
                part.way = Way::Copy;
            }
            Ok(Part { rows, ..part })
        };
        let mut parts: Vec<Part> = table.workers().one_per_core().try_map(files, measure)?;
        parts.retain(|part| part.rows > 0);
        parts.sort_by(|a, b| {
            (&a.entry.file.partition, &a.entry.file.path).cmp(&(&b.entry.file.partition, &b.entry.file.path))
        });
        if !parts.is_empty() {
            ensure_placeable(table)?;
        }
        if parts.iter().any(|part| part.way != Way::Copy) {
            WriteOptions::of(table)?;
            layout(table)?;
            if let Some(part) = parts.iter().find(|part| part.way != Way::Copy && !is_readable(&part.entry.file)) {
                return Err(Error::refused(format!(
                    "{} is in the {} format, whose rows Lakeward cannot read.",
                    part.entry.file.path, part.entry.file.format
                )));
            }
        }
        let copied =
            parts.iter().filter(|part| part.way == Way::Copy).map(|part| part.entry.file.path.as_str()).collect();
        let full: HashMap<_, _> = source.in_full(table, &copied)?;
        parts.iter_mut().for_each(|part| {
            part.entry.file.detail = full.get(&part.entry.file.path).and_then(|file| file.detail.clone())
        });
        Ok(Self { snapshot: snapshot.clone(), parts })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    pub(super) fn rows(&self) -> u64 {
        self.parts.iter().map(|part| part.rows).fold(0, u64::saturating_add)
    }

    pub(super) fn bytes(&self) -> u64 {
        self.parts.iter().map(Part::bytes).fold(0, u64::saturating_add)
    }

    pub(super) fn sources(&self) -> impl Iterator<Item = &DataFile> {
        self.parts.iter().map(|part| &part.entry.file)
    }

    /// The snapshot in which the rows are live.
    pub(super) fn source(&self) -> &Snapshot {
        &self.snapshot
    }

    pub(super) fn read(&self, reader: &Reader<'_>, visit: &mut Visit<'_>) -> Flow {
        let files = Inventory::deletes(reader.table, Some(&self.snapshot))?;
        let deletes = Deletes::new(reader.table, DeleteIndex::new(&files, &reader.table.metadata));
        for part in &self.parts {
            if part.read(reader, &deletes, &mut *visit)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    pub(super) fn planned(&self) -> impl Iterator<Item = PlannedFile> {
        self.parts.iter().map(|part| {
            let fate = if part.way == Way::Copy { "comes back as a copy" } else { "its rows come back" };
            PlannedFile { rows: Some(part.rows), ..planned(&part.entry.file, fate) }
        })
    }

    pub(super) fn write(&self, table: &Table, staging: &Staging, monitor: &dyn Monitor) -> Result<Vec<DataFile>> {
        monitor.step("Writing the returning rows", self.rows());
        let (copies, others): (Vec<&Part>, Vec<&Part>) = self.parts.iter().partition(|part| part.way == Way::Copy);
        let copy = |part: &Part| copy_file(table, &part.entry.file, staging, monitor);
        let mut files: Vec<DataFile> = table.workers().one_per_core().try_map(copies, copy)?;
        if !others.is_empty() {
            files.extend(self.rewrite(table, staging, monitor, &others)?);
        }
        match files.iter().map(|file| file.rows).sum::<u64>() {
            written if written == self.rows() => Ok(files),
            written => {
                Err(Error::failed(format!("{written} rows were written, but the plan counted {}.", self.rows()))
                    .unchanged())
            }
        }
    }

    fn rewrite(
        &self,
        table: &Table,
        staging: &Staging,
        monitor: &dyn Monitor,
        parts: &[&Part],
    ) -> Result<Vec<DataFile>> {
        let delete_files = Inventory::deletes(table, Some(&self.snapshot))?;
        let deletes = Deletes::new(table, DeleteIndex::new(&delete_files, &table.metadata));
        let (reader, options, target_bytes) =
            (Reader::whole(table, layout(table)?), WriteOptions::of(table)?, table_target_bytes(&table.metadata)?);
        let (mut files, mut rest) = (Vec::new(), parts.iter().peekable());
        while let Some(partition) = rest.peek().map(|part| &part.entry.file.partition) {
            let (mut writer, mut bytes) =
                (DataWriter::create(table, staging, &options, &reader.projector, partition.clone())?, 0);
            while let Some(part) = rest.next_if(|part| {
                part.entry.file.partition == *partition && (bytes == 0 || bytes + part.bytes() <= target_bytes)
            }) {
                bytes += part.bytes().max(1);
                let _ = part.read(&reader, &deletes, |rows| {
                    monitor.proceed()?;
                    monitor.advance(rows.num_rows() as u64);
                    writer.write(rows).map(ControlFlow::Continue)
                })?;
            }
            files.push(writer.finish()?);
        }
        Ok(files)
    }
}

impl Part {
    fn bytes(&self) -> u64 {
        (self.entry.file.bytes as f64 * self.rows as f64 / self.entry.file.rows.max(1) as f64) as u64
    }

    fn read(&self, reader: &Reader<'_>, deletes: &Deletes<'_>, take: impl FnMut(RecordBatch) -> Flow) -> Flow {
        reader.read(&self.entry, &deletes.of(&self.entry)?, take)
    }
}

fn layout(table: &Table) -> Result<Projector<'_>> {
    Projector::for_rewriting(&table.metadata)
        .map_err(|cause| Error::refused(format!("The rows cannot be written again: {cause}. Roll back instead.")))
}
