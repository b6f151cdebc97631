//! The files of a change of rows: those with the rows that arrive, and what takes the others out of their files.

use std::collections::{HashMap, HashSet};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use lakeward_gc::Staging;
use lakeward_model::{Error, Result};
use lakeward_storage::Monitor;
use lakeward_table::{
    merge::{Change, Part, Sink, Source, write_kept, write_rows},
    rewrite::FileWriter,
};

use super::source::{File, Rows};
use crate::{
    Table,
    data::{DataWriter, Partitioner, Projector, WriteOptions, copy_file, ensure_placeable},
    deletes::write,
    inventory::Inventory,
    manifest::DataFile,
    ops::compact::table_target_bytes,
    spec::{partition::Partition, snapshot::Snapshot},
};

const MODES: [&str; 3] = ["write.delete.mode", "write.update.mode", "write.merge.mode"];

/// How rows leave a file that keeps others.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Thinning {
    Rewrite,
    PositionDeletes,
    DeletionVector,
}

impl Thinning {
    /// Not every reader applies deletes, so a table gets them only if it asks for them or has some.
    pub(super) fn of(table: &Table, head: &Snapshot) -> Self {
        let metadata = &table.metadata;
        let asks = MODES
            .iter()
            .any(|key| metadata.properties.get(*key).is_some_and(|mode| mode.eq_ignore_ascii_case("merge-on-read")));
        match metadata.format_version {
            _ if !asks && head.count("total-delete-files") <= Some(0) => Self::Rewrite,
            ..=1 => Self::Rewrite,
            2 => Self::PositionDeletes,
            _ => Self::DeletionVector,
        }
    }

    pub(super) fn fate(self) -> &'static str {
        match self {
            Self::Rewrite => "is written again without these rows",
            Self::PositionDeletes => "gets position deletes",
            Self::DeletionVector => "gets a deletion vector",
        }
    }
}

/// Byte for byte, which serves any file format. Not where rows have ids, which a copy would change.
fn is_copied(table: &Table, part: &Part<File>) -> bool {
    part.rows.len() == part.stored_rows && table.metadata.format_version < 3
}

/// Refuses at once what writing would refuse later. `start` is the state that the arriving rows are from.
pub(super) fn ensure_writable(
    rows: &Rows,
    change: &Change<File>,
    thinning: Thinning,
    start: Option<&Snapshot>,
) -> Result<()> {
    let table = &rows.table;
    let is_thinned = change.leaving.iter().any(|part| !part.is_whole());
    if is_thinned || change.arriving_rows() > 0 {
        ensure_placeable(table)?;
    }
    table.workers().try_map(&change.returning, |part| table.store().stamp(&table.paths.locate(&part.path)?))?;
    if is_thinned && thinning == Thinning::PositionDeletes {
        WriteOptions::for_position_deletes(table)?;
    }
    let copied: u64 = change.returning.iter().filter(|part| is_copied(table, part)).map(|part| part.rows.len()).sum();
    if change.arriving_rows() > copied || (is_thinned && thinning == Thinning::Rewrite) {
        WriteOptions::of(table)?;
        layout(table)?;
    }
    if change.arriving_rows() > copied {
        partitioner(rows)?;
    }
    let (now, then) = (table.metadata.schema(), start.map(|start| table.metadata.schema_of(start)));
    let is_stricter = |id| {
        now.field(id).is_some_and(|field| field.required)
            && !then.and_then(|then| then.field(id)).is_some_and(|field| field.required)
    };
    if change.arriving_rows() > 0 && now.walk().iter().any(|placed| is_stricter(placed.field.id)) {
        let layout = layout(table)?;
        change.each_arriving(rows, |_| false, &mut |rows| fitted(&layout, &rows).map(drop))?;
    }
    Ok(())
}

pub(super) fn arriving(
    rows: &Rows,
    change: &Change<File>,
    start: Option<&Snapshot>,
    staging: &Staging,
    monitor: &dyn Monitor,
) -> Result<Vec<DataFile>> {
    let table = &rows.table;
    monitor.step("Writing the rows that come back", change.arriving_rows());
    let paths: HashSet<&str> =
        change.returning.iter().filter(|part| is_copied(table, part)).map(|part| &*part.path).collect();
    let originals = if paths.is_empty() {
        HashMap::new()
    } else {
        Inventory::wholly_sifted(table, start, |listed| Ok(paths.contains(&*listed.entry.file.path)))?
            .in_full(table, &paths)?
    };
    let copy = |file: &DataFile| copy_file(table, file, staging, monitor);
    let mut files: Vec<DataFile> = table.workers().one_per_core().try_map(Vec::from_iter(originals.values()), copy)?;
    if files.iter().map(|file| file.rows).sum::<u64>() < change.arriving_rows() {
        let sink = DataFiles::new(rows, staging, Some(partitioner(rows)?))?;
        files.extend(write_rows(&sink, change, table.memory_bytes(), monitor, |take| {
            change.each_arriving(rows, |part| originals.contains_key(&*part.path), take)
        })?);
    }
    match files.iter().map(|file| file.rows).sum::<u64>() {
        written if written == change.arriving_rows() => Ok(files),
        written => {
            Err(Error::failed(format!("{written} rows were written, but the plan counted {}.", change.arriving_rows()))
                .unchanged())
        }
    }
}

/// One file, or one vector, for each part.
pub(super) fn thinned(
    rows: &Rows,
    parts: &[&Part<File>],
    thinning: Thinning,
    staging: &Staging,
    monitor: &dyn Monitor,
) -> Result<Vec<DataFile>> {
    let table = &rows.table;
    let partition = |part: &Part<File>| part.file.file.partition.clone();
    match thinning {
        _ if parts.is_empty() => Ok(Vec::new()),
        Thinning::Rewrite => {
            let parts = parts.iter().map(|part| (*part, partition(part))).collect();
            write_kept(rows, &DataFiles::new(rows, staging, None)?, parts, monitor)
        }
        Thinning::PositionDeletes => table.workers().one_per_core().try_map(parts, |part| {
            write::positions(table, staging, partition(part), &[(&part.file.file, part.rows.clone())])
        }),
        Thinning::DeletionVector => write::vectors(
            table,
            staging,
            &Vec::from_iter(parts.iter().map(|part| (&part.file.file, part.deleted_afterwards()))),
        ),
    }
}

struct DataFiles<'a> {
    rows: &'a Rows,
    staging: &'a Staging,
    layout: Projector<'a>,
    options: WriteOptions,
    /// Only for rows that have no partition yet.
    partitioner: Option<Partitioner>,
    target_bytes: u64,
}

struct NewFile<'a> {
    layout: &'a Projector<'a>,
    writer: DataWriter<'a>,
}

impl<'a> DataFiles<'a> {
    fn new(rows: &'a Rows, staging: &'a Staging, partitioner: Option<Partitioner>) -> Result<Self> {
        let (table, target_bytes) = (&rows.table, table_target_bytes(&rows.table.metadata)?);
        Ok(Self { rows, staging, layout: layout(table)?, options: WriteOptions::of(table)?, partitioner, target_bytes })
    }
}

impl Sink for DataFiles<'_> {
    type Partition = Partition;
    type Output = DataFile;

    fn schema(&self) -> &SchemaRef {
        &self.rows.columns().schema
    }

    fn target_bytes(&self) -> u64 {
        self.target_bytes
    }

    fn partitions(&self, rows: &RecordBatch) -> Result<Vec<Partition>> {
        self.partitioner.as_ref().ok_or_else(|| unwritable("they have no partition".to_owned()))?.partitions(rows)
    }

    fn create(&self, partition: Partition) -> Result<impl FileWriter<File = DataFile>> {
        let writer = DataWriter::create(&self.rows.table, self.staging, &self.options, &self.layout, partition)?;
        Ok(NewFile { layout: &self.layout, writer })
    }

    fn rows_in(output: &DataFile) -> u64 {
        output.rows
    }
}

impl FileWriter for NewFile<'_> {
    type File = DataFile;

    fn write(&mut self, rows: RecordBatch) -> Result<()> {
        self.writer.write(fitted(self.layout, &rows)?)
    }

    fn finish(self) -> Result<DataFile> {
        self.writer.finish()
    }
}

/// The merge reads every column as optional.
fn fitted(layout: &Projector<'_>, rows: &RecordBatch) -> Result<RecordBatch> {
    layout.input(rows).map_err(unwritable)
}

fn layout(table: &Table) -> Result<Projector<'_>> {
    Projector::for_rewriting(&table.metadata).map_err(unwritable)
}

fn partitioner(rows: &Rows) -> Result<Partitioner> {
    Partitioner::new(&rows.table.metadata, rows.columns().schema.fields()).map_err(unwritable)
}

fn unwritable(cause: String) -> Error {
    Error::refused(format!(
        "The rows cannot be written again: {cause}. Export the plan's rows, and write them with an engine."
    ))
}
