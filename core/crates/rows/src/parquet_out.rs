//! Streams Arrow batches into one Parquet file, encoding its columns in parallel.

use std::{io, sync::Arc};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use arrow_select::concat::concat_batches;
use lakeward_model::{Error, Result};
use lakeward_storage::{Location, Store, Upload};
use parquet::{
    arrow::{
        ArrowSchemaConverter,
        arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves},
    },
    basic::LogicalType,
    errors::ParquetError,
    file::{
        metadata::{ColumnChunkMetaData, ParquetMetaData},
        properties::WriterProperties,
        statistics::Statistics,
        writer::SerializedFileWriter,
    },
};
use rayon::prelude::*;

use crate::dictionaries;

const PENDING_ROWS: usize = 1024;
const PENDING_BYTES: usize = 8 << 20;

/// Holds one encoded row group in memory. Dropped unfinished, it leaves no file.
pub struct ParquetWriter {
    file: Location,
    schema: SchemaRef,
    writer: SerializedFileWriter<Upload>,
    row_group_bytes: usize,
    row_group_rows: usize,
    /// The open row group's writers, one for each leaf column.
    columns: Vec<ArrowColumnWriter>,
    encoded_rows: usize,
    /// Of the open row group's rows in memory, if it is by this that row groups end.
    uncompressed_bytes: Option<usize>,
    /// Small batches wait here until they are worth handing to other threads.
    pending: Vec<RecordBatch>,
    pending_rows: usize,
    pending_bytes: usize,
}

pub struct WrittenParquet {
    pub bytes: u64,
    pub footer: ParquetMetaData,
}

impl ParquetWriter {
    pub fn create(store: &Store, file: &Location, schema: SchemaRef, properties: WriterProperties) -> Result<Self> {
        let row_group_bytes = properties.max_row_group_bytes().unwrap_or(128 << 20);
        let row_group_rows = properties.max_row_group_row_count().unwrap_or(usize::MAX);
        let columns = ArrowSchemaConverter::new().schema_root("table").convert(&schema).map_err(failed(file))?;
        let writer = SerializedFileWriter::new(store.upload(file)?, columns.root_schema_ptr(), Arc::new(properties))
            .map_err(failed(file))?;
        Ok(Self {
            file: file.clone(),
            schema,
            writer,
            row_group_bytes,
            row_group_rows,
            columns: Vec::new(),
            encoded_rows: 0,
            uncompressed_bytes: None,
            pending: Vec::new(),
            pending_rows: 0,
            pending_bytes: 0,
        })
    }

    /// Whether the limit on a row group's size holds for its rows before they are compressed.
    #[must_use]
    pub fn tracking_uncompressed(self, is_on: bool) -> Self {
        Self { uncompressed_bytes: is_on.then_some(0), ..self }
    }

    pub fn write(&mut self, batch: RecordBatch) -> Result<()> {
        self.pending_rows += batch.num_rows();
        self.pending_bytes += batch.get_array_memory_size();
        self.pending.push(batch);
        let is_sampling = self.columns.is_empty() && self.pending_bytes < self.row_group_bytes;
        let enough = if is_sampling { dictionaries::SAMPLE_ROWS } else { PENDING_ROWS };
        if self.pending_rows >= enough || self.pending_bytes >= PENDING_BYTES {
            self.encode_pending().map_err(failed(&self.file))?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<WrittenParquet> {
        let closed = self.encode_pending().and_then(|()| self.close_row_group()).and_then(|()| self.writer.finish());
        let footer = closed.map_err(failed(&self.file))?;
        Ok(WrittenParquet { bytes: self.writer.inner_mut().finish()?, footer })
    }

    fn encode_pending(&mut self) -> Result<(), ParquetError> {
        let mut rest = concat_batches(&self.schema, &std::mem::take(&mut self.pending))?;
        (self.pending_rows, self.pending_bytes) = (0, 0);
        while rest.num_rows() > 0 {
            let rows = rest.num_rows().min(self.row_group_rows - self.encoded_rows);
            self.encode(&rest.slice(0, rows))?;
            rest = rest.slice(rows, rest.num_rows() - rows);
        }
        Ok(())
    }

    fn encode(&mut self, batch: &RecordBatch) -> Result<(), ParquetError> {
        if self.columns.is_empty() {
            // The library takes a column's settings only from a file writer.
            let suited = Arc::new(dictionaries::suited_to(batch, self.writer.properties()));
            let pattern = SerializedFileWriter::new(io::sink(), self.writer.schema_descr().root_schema_ptr(), suited)?;
            self.columns = ArrowRowGroupWriterFactory::try_new(&pattern, self.schema.clone())?
                .create_column_writers(self.writer.flushed_row_groups().len())?;
        }
        let mut leaves = Vec::with_capacity(self.columns.len());
        for (field, array) in self.schema.fields().iter().zip(batch.columns()) {
            leaves.extend(compute_leaves(field, array)?);
        }
        self.columns.par_iter_mut().zip_eq(leaves).try_for_each(|(column, leaf)| column.write(&leaf))?;
        let encoded: usize = self.columns.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum();
        self.encoded_rows += batch.num_rows();
        if let Some(bytes) = &mut self.uncompressed_bytes {
            for column in batch.columns() {
                *bytes += column.to_data().get_slice_memory_size()?;
            }
        }
        let is_full = encoded.max(self.uncompressed_bytes.unwrap_or(0)) >= self.row_group_bytes
            || self.encoded_rows == self.row_group_rows;
        if is_full { self.close_row_group() } else { Ok(()) }
    }

    fn close_row_group(&mut self) -> Result<(), ParquetError> {
        if self.columns.is_empty() {
            return Ok(());
        }
        self.encoded_rows = 0;
        self.uncompressed_bytes = self.uncompressed_bytes.map(|_| 0);
        let chunks: Result<Vec<_>, _> =
            std::mem::take(&mut self.columns).into_par_iter().map(ArrowColumnWriter::close).collect();
        let mut group = self.writer.next_row_group()?;
        for mut chunk in chunks? {
            drop_contested_bounds(&mut chunk.close_mut().metadata)?;
            chunk.append_to_row_group(&mut group)?;
        }
        group.close().map(drop)
    }
}

/// Parquet orders UUIDs as bytes, but Iceberg's Java reader skips row groups as if they were two signed
/// numbers. Between bounds that agree up to the second number's sign, both orders hold the same values.
fn drop_contested_bounds(chunk: &mut ColumnChunkMetaData) -> Result<(), ParquetError> {
    let is_uuid = chunk.column_descr().logical_type_ref() == Some(&LogicalType::Uuid);
    let Some(statistics) = chunk.statistics().filter(|_| is_uuid) else { return Ok(()) };
    let start = |id: Option<&[u8]>| Some(u128::from_be_bytes(id?.try_into().ok()?) >> 63);
    if start(statistics.min_bytes_opt()) != start(statistics.max_bytes_opt()) {
        let counts = Statistics::fixed_len_byte_array(None, None, None, statistics.null_count_opt(), false);
        *chunk = chunk.clone().into_builder().set_statistics(counts).build()?;
    }
    Ok(())
}

fn failed(file: &Location) -> impl Fn(ParquetError) -> Error {
    move |cause| Error::failed(format!("Cannot write {file}: {cause}."))
}
