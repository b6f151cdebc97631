//! Iceberg's files, as the rewrite loop reads and writes them.

use std::{
    collections::HashSet,
    ops::{ControlFlow, Range},
};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use lakeward_gc::Staging;
use lakeward_model::Result;
use lakeward_rows::{Column, Matching, ParquetReader};
use lakeward_storage::Monitor;
use lakeward_table::{
    rewrite,
    rewrite::{FileWriter, Files, Input, Memory, Rewrite, RowOrder, TakeRows},
};

use super::{Compaction, Group, cannot_compact, layout};
use crate::{
    Table,
    data::{DataWriter, Partitioner, Projector, WriteOptions},
    deletes::{Deletes, FileDeletes, OpenFile},
    manifest::{DataFile, Entry},
    scan::{Reader, only},
    spec::{metadata::TableMetadata, partition::Partition},
};

const BYTES_PER_KEY: u64 = 64;

pub(super) type Rewritten = rewrite::Rewritten<DataFile>;

struct DataFiles<'a, 'd> {
    compaction: &'a Compaction,
    reader: Reader<'a>,
    /// Only if rows move to the current spec.
    partitioner: Option<Partitioner>,
    deletes: &'a Deletes<'d>,
    staging: &'a Staging,
    options: WriteOptions,
}

impl Compaction {
    /// Each group's new files, or why it cannot be rewritten faithfully.
    pub(super) fn rewrite(
        &self,
        (table, deletes): (&Table, &Deletes<'_>),
        staging: &Staging,
        groups: &[&Group],
        step: &str,
        monitor: &dyn Monitor,
    ) -> Result<Vec<Result<Rewritten>>> {
        let reader = Reader::whole(table, layout(&table.metadata)?);
        let mut partitioner = None;
        if groups.iter().any(|group| group.partition.is_none()) {
            partitioner = Some(Partitioner::new(&table.metadata, reader.schema.fields()).map_err(cannot_compact)?);
        }
        let files =
            DataFiles { compaction: self, reader, partitioner, deletes, staging, options: WriteOptions::of(table)? };
        let order = self.sorting.as_ref().map_or(RowOrder::AsRead, |sorting| sorting.row_order());
        let rewrite = Rewrite {
            files: &files,
            order,
            memory: files.memory(groups),
            copies_pages: self.copies_pages,
            verify: self.verify,
            monitor,
        };
        let describe = |group| {
            let &Group { ref inputs, ref partition, output_files, .. } = group;
            let inputs = inputs.iter().map(|file| Input { file, rows: file.file.rows, bytes: file.file.bytes });
            rewrite::Group { inputs: inputs.collect(), partition: partition.clone(), output_files, deleted_rows: None }
        };
        let mut outcomes = rewrite.run(&Vec::from_iter(groups.iter().copied().map(describe)), step)?;
        for file in outcomes.iter_mut().flatten().flat_map(|group| &mut group.files) {
            file.sort_order_id = self.sorting.as_ref().and_then(|sorting| sorting.order_id);
        }
        Ok(outcomes)
    }
}

impl DataFiles<'_, '_> {
    /// The keys of equality deletes are held beside the rows, those of one partition by each worker.
    fn memory(&self, groups: &[&Group]) -> Memory<'_> {
        let key_bytes = |scope| {
            let rows = self.deletes.index.equality_in(scope).iter().map(|delete| delete.file.rows);
            rows.fold(0, u64::saturating_add).saturating_mul(BYTES_PER_KEY)
        };
        let partitions: HashSet<_> =
            groups.iter().flat_map(|group| &group.inputs).map(|input| &input.file.partition).collect();
        let in_each: Vec<u64> = partitions.into_iter().map(|partition| key_bytes(Some(partition))).collect();
        let table = self.reader.table;
        Memory {
            context: &table.context,
            folder: &table.paths.folder,
            columns: leaf_columns(&table.metadata),
            row_group_bytes: self.options.row_group_bytes,
            most_workers: table.memory_bytes() / 2 / in_each.iter().copied().fold(1, u64::max),
            shared_bytes: in_each.into_iter().fold(key_bytes(None), u64::saturating_add),
        }
    }
}

impl<'a> Files for DataFiles<'a, '_> {
    type Input = &'a Entry;
    type Opened = OpenFile;
    type Output = DataFile;
    type Partition = Partition;

    fn schema(&self) -> &SchemaRef {
        &self.reader.schema
    }

    fn open(&self, input: &Input<&Entry>) -> Result<OpenFile> {
        self.deletes.open(input.file)
    }

    fn as_stored<'o>(&self, input: &Input<&Entry>, opened: &'o OpenFile) -> Option<(&'o ParquetReader, Matching)> {
        let (metadata, applicable) = (&self.reader.table.metadata, self.deletes.index.applicable(input.file));
        let has_deletes = !opened.positions.is_empty() || applicable.by_equality().next().is_some();
        // In version 3 new files get the rows' lineage. After a type was replaced, the same bytes may mean another value.
        let is_literal = metadata.format_version < 3 && metadata.retyped.is_empty();
        opened.stored.parquet().filter(|_| is_literal && !has_deletes).map(|parquet| (parquet, Matching::ById))
    }

    fn read(&self, input: &Input<&Entry>, opened: OpenFile, rows: Range<u64>, take: TakeRows<'_>) -> Result<u64> {
        let (deletes, mut read_rows) = (self.deletes.with_positions(input.file, opened.positions)?, 0);
        let _ = self.reader.read_marked(input.file, opened.stored, rows, [&deletes], |batch, [live]| {
            read_rows += batch.num_rows() as u64;
            take(only(&batch, live)?).map(ControlFlow::Continue)
        })?;
        Ok(read_rows)
    }

    fn read_sample(
        &self,
        input: &Input<&Entry>,
        opened: OpenFile,
        columns: &[Column],
        take: TakeRows<'_>,
    ) -> Result<()> {
        let (table, all) = (self.reader.table, &self.reader.projector.fields);
        let needed = all.iter().filter(|field| columns.iter().any(|column| *column.root().name() == field.name));
        let reader =
            Reader::whole(table, Projector::new(&table.metadata, needed.cloned().collect()).map_err(cannot_compact)?);
        reader
            .read_open(input.file, opened.stored, &FileDeletes::default(), |rows| take(rows).map(ControlFlow::Continue))
            .map(drop)
    }

    fn partitions(&self, rows: &RecordBatch) -> Result<Vec<Partition>> {
        match &self.partitioner {
            Some(partitioner) => partitioner.partitions(rows),
            None => Err(cannot_compact("its rows were not planned to change partitions".to_owned())),
        }
    }

    fn files_for(&self, group: &rewrite::Group<Self>, rows: u64) -> u64 {
        let input_bytes: f64 = group.inputs.iter().map(|input| input.bytes as f64).sum();
        self.compaction.packing.output_files((rows as f64 * input_bytes / group.recorded_rows().max(1) as f64) as u64)
    }

    fn create(&self, partition: Partition) -> Result<impl FileWriter<File = DataFile>> {
        DataWriter::create(self.reader.table, self.staging, &self.options, &self.reader.projector, partition)
    }

    fn rows_in(output: &DataFile) -> u64 {
        output.rows
    }

    fn read_back(&self, output: &DataFile, take: TakeRows<'_>) -> Result<()> {
        let entry = Entry::new(output.clone());
        self.reader.read(&entry, &FileDeletes::default(), |rows| take(rows).map(ControlFlow::Continue)).map(drop)
    }

    fn withdraw(&self, outputs: &[DataFile]) {
        self.reader.table.withdraw(self.staging, outputs.iter().map(|file| file.path.as_str()));
    }
}

pub(super) fn leaf_columns(metadata: &TableMetadata) -> usize {
    metadata.schema().walk().iter().filter(|placed| placed.field.kind.primitive().is_some()).count()
}
