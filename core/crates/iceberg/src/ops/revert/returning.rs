//! The rows that come back from an earlier snapshot, and the new files that they are written to.

use std::{
    collections::{HashMap, HashSet},
    ops::ControlFlow,
};

use arrow_array::RecordBatch;
use lakeward_gc::Staging;
use lakeward_model::{Error, PlannedFile, Result};
use lakeward_storage::Monitor;
use lakeward_table::rewrite::FileWriter;

use super::{differing, doubles::Visit};
use crate::{
    Table,
    data::{DataWriter, Flow, Projector, WriteOptions, ensure_placeable, is_readable, new_data_path},
    deletes::{Applicable, DeleteIndex, Deletes, FileDeletes},
    inventory::Inventory,
    manifest::{DataFile, Entry},
    ops::{compact::table_target_bytes, snapshot_change::planned},
    scan::{Reader, only},
    spec::snapshot::Snapshot,
};

pub(super) struct Returning {
    /// The snapshot in which the rows are live, and the one that has deleted them from files that it keeps.
    snapshots: [Option<Snapshot>; 2],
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
    DeletedRows,
}

type Side<'a> = (Option<&'a Snapshot>, &'a Inventory);

impl Returning {
    /// The rows that are live on the first side and not on the second.
    pub(super) fn removed_by(table: &Table, [before, after]: [Side<'_>; 2]) -> Result<Self> {
        let [old, new] = [before.1, after.1].map(|files| Deletes::new(table, DeleteIndex::new(files, &table.metadata)));
        let gone: HashSet<&str> = differing(before.1, after.1).map(|entry| entry.file.path.as_str()).collect();
        let mut candidates = Vec::new();
        for entry in before.1.data() {
            let (was, is) = (old.index.applicable(entry), new.index.applicable(entry));
            if gone.contains(entry.file.path.as_str()) {
                candidates.push((entry, Way::LiveRows));
            } else if !was.same_positional(&is) || !was.same_equality(&is) {
                if drops_deletes(&old, entry, [&was, &is])? {
                    return Err(Error::refused(format!(
                        "That commit dropped deletes of {}, which a revert cannot put back. Roll back, or restore its partition.",
                        entry.file.path
                    )));
                }
                candidates.push((entry, Way::DeletedRows));
            }
        }
        Self::of(table, [before.0, after.0], before.1, [&old, &new], candidates)
    }

    /// The live rows of some files of a snapshot.
    pub(super) fn whole_files(table: &Table, (snapshot, inventory): Side<'_>, files: Vec<&Entry>) -> Result<Self> {
        let deletes = Deletes::new(table, DeleteIndex::new(inventory, &table.metadata));
        Self::of(
            table,
            [snapshot, None],
            inventory,
            [&deletes, &deletes],
            files.into_iter().map(|entry| (entry, Way::LiveRows)).collect(),
        )
    }

    fn of(
        table: &Table,
        snapshots: [Option<&Snapshot>; 2],
        source: &Inventory,
        deletes: [&Deletes<'_>; 2],
        candidates: Vec<(&Entry, Way)>,
    ) -> Result<Self> {
        let counter = Reader::whole(table, Projector::new(&table.metadata, Vec::new()).map_err(Error::refused)?);
        let measure = |(entry, way): (&Entry, Way)| {
            table.store().stamp(&table.paths.locate(&entry.file.path)?)?;
            let mut part = Part { entry: entry.clone(), way, rows: 0 };
            let mut rows = 0;
            if way == Way::LiveRows && deletes[0].index.applicable(entry).count() == 0 {
                rows = entry.file.rows;
            } else {
                let _ = part.read(&counter, deletes, &FileDeletes::default(), |batch| {
                    rows += batch.num_rows() as u64;
                    Ok(ControlFlow::Continue(()))
                })?;
            }
            if way == Way::LiveRows && rows == entry.file.rows && table.metadata.format_version < 3 {
                part.way = Way::Copy;
            }
            Ok(Part { rows, ..part })
        };
        let mut parts: Vec<Part> = table.workers().one_per_core().try_map(candidates, measure)?;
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
        Ok(Self { snapshots: snapshots.map(Option::<&Snapshot>::cloned), parts })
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
        self.entries().map(|entry| &entry.file)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.parts.iter().map(|part| &part.entry)
    }

    /// The snapshot in which the rows are live.
    pub(super) fn source(&self) -> Option<&Snapshot> {
        self.snapshots[0].as_ref()
    }

    /// `later_keys` are the table's deletes now and the sequence number that the rows would get, which decides
    /// which equality deletes hide them.
    pub(super) fn read(
        &self,
        reader: &Reader<'_>,
        later_keys: Option<(&Deletes<'_>, i64)>,
        visit: &mut Visit<'_>,
    ) -> Flow {
        let table = reader.table;
        let [before, after] = self.delete_files(table)?;
        let [old, new] = [&before, &after].map(|files| Deletes::new(table, DeleteIndex::new(files, &table.metadata)));
        for part in &self.parts {
            let hidden = match later_keys {
                Some((deletes, sequence)) => deletes.of(&part.as_returned(sequence))?,
                None => FileDeletes::default(),
            };
            if part.read(reader, [&old, &new], &hidden, &mut *visit)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Whether one of the table's equality deletes would reach rows that come back with this sequence number.
    pub(super) fn meets_keys(&self, deletes: &DeleteIndex<'_>, sequence: i64) -> bool {
        self.parts.iter().any(|part| deletes.applicable(&part.as_returned(sequence)).by_equality().next().is_some())
    }

    fn delete_files(&self, table: &Table) -> Result<[Inventory; 2]> {
        let [before, after] = self.snapshots.each_ref().map(|snapshot| Inventory::deletes(table, snapshot.as_ref()));
        Ok([before?, after?])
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
        let copy = |Part { entry: Entry { file, .. }, rows, .. }: &Part| {
            monitor.proceed()?;
            let path = new_data_path(table, &file.partition, &file.format.to_lowercase());
            let copied = lakeward_gc::verified_copy(
                &staging.store,
                &table.paths.locate(&file.path)?,
                &table.stage(staging, &path)?,
            )?;
            if copied.bytes != file.bytes {
                return Err(Error::damaged(
                    &file.path,
                    format!("it has {} bytes, but its manifest records {}", copied.bytes, file.bytes),
                ));
            }
            monitor.advance(*rows);
            Ok(DataFile { path, ..file.clone() })
        };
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
        let [before, after] = self.delete_files(table)?;
        let [old, new] = [&before, &after].map(|files| Deletes::new(table, DeleteIndex::new(files, &table.metadata)));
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
                let _ = part.read(&reader, [&old, &new], &FileDeletes::default(), |rows| {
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

    /// As the file that it comes back in, which no position delete names.
    fn as_returned(&self, sequence: i64) -> Entry {
        let file = DataFile { path: String::new(), ..self.entry.file.clone() };
        Entry { data_sequence: Some(sequence), file, ..self.entry.clone() }
    }

    fn read(
        &self,
        reader: &Reader<'_>,
        [old, new]: [&Deletes<'_>; 2],
        hidden: &FileDeletes<'_>,
        mut take: impl FnMut(RecordBatch) -> Flow,
    ) -> Flow {
        let (entry, is_partial) = (&self.entry, self.way == Way::DeletedRows);
        let (was, is) = (old.of(entry)?, if is_partial { new.of(entry)? } else { FileDeletes::default() });
        reader.read_marked(entry, 0..entry.file.rows, [&was, &is, hidden], |rows, [was_live, is_live, is_shown]| {
            let returning = if is_partial { &was_live & &!&is_live } else { was_live };
            match only(&rows, &returning & &is_shown)? {
                rows if rows.num_rows() == 0 => Ok(ControlFlow::Continue(())),
                rows => take(rows),
            }
        })
    }
}

/// Whether a row of the file that the first deletes remove may be live under the second.
pub(super) fn drops_deletes(deletes: &Deletes<'_>, data: &Entry, [was, is]: [&Applicable<'_>; 2]) -> Result<bool> {
    let keys: HashSet<_> = is.by_equality().map(|delete| &delete.file.path).collect();
    Ok(was.by_equality().any(|delete| !keys.contains(&delete.file.path))
        || (!was.same_positional(is) && !deletes.positions(was, data)?.is_subset(&deletes.positions(is, data)?)))
}

fn layout(table: &Table) -> Result<Projector<'_>> {
    Projector::for_rewriting(&table.metadata)
        .map_err(|cause| Error::refused(format!("The rows cannot be written again: {cause}. Roll back instead.")))
}
