//! Writes one Parquet file from Arrow batches and from the pages of other files, working on its columns in parallel.

use std::{io, ops::Range, sync::Arc};

use arrow_array::RecordBatch;
use arrow_schema::{Fields, SchemaRef};
use arrow_select::concat::concat_batches;
use bytes::Bytes;
use lakeward_model::{Error, Result};
use lakeward_storage::{Location, Store, Upload};
use parquet::{
    arrow::{
        ArrowSchemaConverter, ArrowWriter,
        arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves},
        parquet_to_arrow_schema,
    },
    column::writer::ColumnCloseResult,
    errors::ParquetError,
    file::{
        metadata::{ParquetMetaData, RowGroupMetaData},
        properties::{EnabledStatistics, WriterProperties},
        statistics::Statistics,
        writer::SerializedFileWriter,
    },
};
use rayon::prelude::*;

use crate::{
    Matching, ParquetReader, RowGroup, dictionaries,
    pages::{JoinedGroup, Unusable, fit},
    parquet_disputes,
    parquet_in::range_of,
};

const PENDING_ROWS: usize = 1024;
const PENDING_BYTES: usize = 8 << 20;
/// The dictionary, page and codec state of one column in the library's writer, as measured on full dictionaries.
const LIBRARY_COLUMN_BYTES: usize = 4 << 20;
/// So much of a large input is fetched at once, or else one column chunk.
const FETCHED_BYTES: u64 = 8 << 20;
/// An input's row group is fetched once for each new one that it fills.
const MOST_GROUPS_FROM_ONE: u64 = 8;

/// Holds one encoded row group in memory. Dropped unfinished, it leaves no file.
pub struct ParquetWriter {
    file: Location,
    schema: SchemaRef,
    /// The columns as a reader finds them, if the file can be made of pages.
    joinable: Option<Fields>,
    writer: SerializedFileWriter<Upload>,
    row_group_bytes: usize,
    row_group_rows: usize,
    /// For the open pages and the dictionaries of all columns.
    buffer_bytes: usize,
    open: Option<OpenGroup>,
    open_rows: usize,
    /// Of the open row group's rows in memory, if it is by this that row groups end.
    uncompressed_bytes: Option<usize>,
    /// Small batches wait here until they are worth handing to other threads.
    pending: Vec<RecordBatch>,
    pending_rows: usize,
    pending_bytes: usize,
    /// What the file does not state, by row group and leaf column.
    withheld: Vec<(usize, usize, Statistics)>,
}

enum OpenGroup {
    /// A writer of the library for each leaf column.
    Encoded(Vec<ArrowColumnWriter>),
    Joined(JoinedGroup),
}

/// A row group whose pages are to be joined.
struct InputGroup<'a> {
    footer: &'a RowGroupMetaData,
    /// Its column for each of the new file's.
    leaves: &'a [usize],
    file_bytes: u64,
    /// Whether all of the file is in memory, and stays there while any of its chunks does.
    is_held: bool,
    /// Whether this writer made the pages.
    is_own: bool,
    fetch: &'a Fetch<'a>,
}

type Fetch<'a> = dyn Fn(&[Range<u64>]) -> Result<Vec<Bytes>> + 'a;

pub struct WrittenParquet {
    pub bytes: u64,
    /// With all bounds that were measured, also those that the file withholds.
    pub footer: ParquetMetaData,
}

impl ParquetWriter {
    /// Besides its row group, it holds up to `buffer_bytes` for its columns.
    pub fn create(
        store: &Store,
        file: &Location,
        schema: SchemaRef,
        properties: WriterProperties,
        buffer_bytes: u64,
    ) -> Result<Self> {
        let columns = ArrowSchemaConverter::new().schema_root("table").convert(&schema).map_err(failed(file))?;
        let as_read = parquet_to_arrow_schema(&columns, None).ok();
        Ok(Self {
            file: file.clone(),
            schema,
            joinable: as_read.filter(|_| JoinedGroup::can_write(&columns, &properties)).map(|schema| schema.fields),
            row_group_bytes: properties.max_row_group_bytes().unwrap_or(128 << 20),
            row_group_rows: properties.max_row_group_row_count().unwrap_or(usize::MAX),
            buffer_bytes: buffer_bytes.try_into().unwrap_or(usize::MAX),
            writer: SerializedFileWriter::new(store.upload(file)?, columns.root_schema_ptr(), Arc::new(properties))
                .map_err(failed(file))?,
            open: None,
            open_rows: 0,
            uncompressed_bytes: None,
            pending: Vec::new(),
            pending_rows: 0,
            pending_bytes: 0,
            withheld: Vec::new(),
        })
    }

    /// What the library's writer holds for so many leaf columns. Where that is too much, pages are made with less.
    pub fn wanted_buffer_bytes(columns: usize) -> u64 {
        (columns * LIBRARY_COLUMN_BYTES) as u64
    }

    /// Whether the limit on a row group's size holds for its rows before they are compressed.
    #[must_use]
    pub fn tracking_uncompressed(self, is_on: bool) -> Self {
        Self { uncompressed_bytes: is_on.then_some(0), joinable: self.joinable.filter(|_| !is_on), ..self }
    }

    pub fn write(&mut self, batch: RecordBatch) -> Result<()> {
        self.pending_rows += batch.num_rows();
        self.pending_bytes += batch.get_array_memory_size();
        self.pending.push(batch);
        let is_sampling = self.open.is_none() && !self.is_wide() && self.pending_bytes < self.row_group_bytes;
        let enough = if is_sampling { dictionaries::SAMPLE_ROWS } else { PENDING_ROWS };
        if self.pending_rows >= enough || self.pending_bytes >= PENDING_BYTES {
            self.write_pending(false)?;
        }
        Ok(())
    }

    /// Adds these rows of a file by their pages. If it cannot, it adds nothing, and returns false.
    ///
    /// A page that turns out to be of no use fails this or a later call, with the cause `Damaged`. Reading the rows
    /// then shows whether it really is.
    pub fn copy(&mut self, input: &ParquetReader, rows: Range<u64>, matching: Matching) -> Result<bool> {
        let Some((footer, wanted)) = input.literal_footer().zip(self.joinable.as_ref()) else { return Ok(false) };
        let leaves = fit::leaves((footer, input.schema().fields()), (self.writer.schema_descr(), wanted), matching);
        let limit = self.row_group_bytes as u64;
        let is_modest = |group: RowGroup<'_>| {
            let mut chunks = group.group.columns().iter().map(|chunk| chunk.compressed_size().unsigned_abs());
            group.bytes() / MOST_GROUPS_FROM_ONE <= limit
                && (group.rows.end - group.rows.start) / MOST_GROUPS_FROM_ONE <= self.row_group_rows as u64
                && chunks.all(|bytes| bytes <= FETCHED_BYTES.max(limit / 4))
        };
        let can_join = !matches!(self.open, Some(OpenGroup::Encoded(_))) && rows.end <= input.rows();
        let Some(leaves) = leaves.filter(|_| can_join && input.row_groups().all(is_modest)) else { return Ok(false) };
        self.write_pending(true)?;
        for RowGroup { rows: own, group: footer, .. } in input.row_groups() {
            let [start, end] = [rows.start, rows.end].map(|row| (row.clamp(own.start, own.end) - own.start) as usize);
            let (file_bytes, is_held) = (input.bytes(), input.source.is_whole());
            let fetch = |ranges: &[Range<u64>]| input.source.chunks(ranges);
            self.join(
                &InputGroup { footer, leaves: &leaves, file_bytes, is_held, is_own: false, fetch: &fetch },
                start..end,
            )?;
        }
        Ok(true)
    }

    pub fn finish(mut self) -> Result<WrittenParquet> {
        self.write_pending(false)?;
        self.close_row_group()?;
        let mut footer = self.writer.finish().map_err(failed(&self.file))?.into_builder();
        let mut groups = footer.take_row_groups();
        for (group, leaf, statistics) in self.withheld {
            let chunk = &mut groups[group].columns_mut()[leaf];
            *chunk = chunk.clone().into_builder().set_statistics(statistics).build().map_err(failed(&self.file))?;
        }
        Ok(WrittenParquet { bytes: self.writer.inner_mut().finish()?, footer: footer.set_row_groups(groups).build() })
    }

    /// Whether the library's writer would hold too much, so that rows are better joined as pages.
    fn is_wide(&self) -> bool {
        let wanted = Self::wanted_buffer_bytes(self.writer.schema_descr().num_columns());
        self.joinable.is_some() && wanted > self.buffer_bytes as u64
    }

    fn write_pending(&mut self, pages_follow: bool) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let rows = concat_batches(&self.schema, &std::mem::take(&mut self.pending));
        let mut rest = rows.map_err(|cause| failed(&self.file)(cause.into()))?;
        (self.pending_rows, self.pending_bytes) = (0, 0);
        if matches!(self.open, Some(OpenGroup::Joined(_))) || pages_follow || self.is_wide() {
            return self.join_rows(rest);
        }
        while rest.num_rows() > 0 {
            let rows = rest.num_rows().min(self.row_group_rows - self.open_rows);
            if self.encode(&rest.slice(0, rows)).map_err(failed(&self.file))? {
                self.close_row_group()?;
            }
            rest = rest.slice(rows, rest.num_rows() - rows);
        }
        Ok(())
    }

    /// Returns whether the row group is full.
    fn encode(&mut self, batch: &RecordBatch) -> Result<bool, ParquetError> {
        let mut columns = match self.open.take() {
            Some(OpenGroup::Encoded(columns)) => columns,
            Some(OpenGroup::Joined(_)) => return Err(ParquetError::General("a row group is still open".to_owned())),
            None => {
                // The library takes a column's settings only from a file writer.
                let suited = Arc::new(dictionaries::suited_to(batch, self.writer.properties()));
                let pattern =
                    SerializedFileWriter::new(io::sink(), self.writer.schema_descr().root_schema_ptr(), suited)?;
                ArrowRowGroupWriterFactory::try_new(&pattern, self.schema.clone())?
                    .create_column_writers(self.writer.flushed_row_groups().len())?
            }
        };
        let mut leaves = Vec::with_capacity(columns.len());
        for (field, array) in self.schema.fields().iter().zip(batch.columns()) {
            leaves.extend(compute_leaves(field, array)?);
        }
        columns.par_iter_mut().zip_eq(leaves).try_for_each(|(column, leaf)| column.write(&leaf))?;
        let encoded: usize = columns.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum();
        self.open = Some(OpenGroup::Encoded(columns));
        self.open_rows += batch.num_rows();
        if let Some(bytes) = &mut self.uncompressed_bytes {
            for column in batch.columns() {
                *bytes += column.to_data().get_slice_memory_size()?;
            }
        }
        Ok(encoded.max(self.uncompressed_bytes.unwrap_or(0)) >= self.row_group_bytes
            || self.open_rows == self.row_group_rows)
    }

    /// The library turns the rows into bare pages, which are then joined like any others.
    fn join_rows(&mut self, rows: RecordBatch) -> Result<()> {
        let bare = WriterProperties::builder()
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_offset_index_disabled(true);
        let options = ArrowWriterOptions::new().with_properties(bare.build()).with_skip_arrow_metadata(true);
        let mut content = Vec::with_capacity(rows.get_array_memory_size());
        let footer = ArrowWriter::try_new_with_options(&mut content, self.schema.clone(), options)
            .and_then(|mut writer| writer.write(&rows).and_then(|()| writer.close()))
            .map_err(failed(&self.file))?;
        drop(rows);
        let (content, leaves) = (Bytes::from(content), Vec::from_iter(0..self.writer.schema_descr().num_columns()));
        let fetch = |ranges: &[Range<u64>]| {
            Ok(ranges.iter().map(|range| content.slice(range.start as usize..range.end as usize)).collect())
        };
        for footer in footer.row_groups() {
            let input = InputGroup {
                footer,
                leaves: &leaves,
                file_bytes: content.len() as u64,
                is_held: true,
                is_own: true,
                fetch: &fetch,
            };
            self.join(&input, 0..footer.num_rows() as usize)?;
        }
        Ok(())
    }

    /// A row group ends within a sixteenth of its limit, so that few inputs are cut.
    fn join(&mut self, input: &InputGroup<'_>, mut rows: Range<usize>) -> Result<()> {
        let (all_rows, slack) = (input.footer.num_rows().unsigned_abs() as usize, self.row_group_bytes / 16);
        let chunks: Vec<_> = input.leaves.iter().map(|leaf| input.footer.column(*leaf)).collect();
        let ranges: Vec<_> = chunks.iter().map(|chunk| range_of(chunk, input.file_bytes)).collect();
        let bytes_of = |ranges: &[Range<u64>]| ranges.iter().map(|range| range.end - range.start).sum::<u64>();
        let row_bytes = bytes_of(&ranges) as f64 / all_rows as f64;
        let unusable = unusable(self.file.clone());
        while !rows.is_empty() {
            let mut group = match self.open.take() {
                Some(OpenGroup::Joined(group)) => group,
                Some(OpenGroup::Encoded(_)) => return Err(unusable(Unusable)),
                None => JoinedGroup::new(self.writer.schema_descr(), self.writer.properties(), self.buffer_bytes)
                    .map_err(&unusable)?,
            };
            let fitting = |bytes: usize| (bytes.saturating_sub(group.bytes()) as f64 / row_bytes) as usize;
            let count = match fitting(self.row_group_bytes.saturating_add(slack)) {
                all if all >= rows.len() => rows.len(),
                _ => fitting(self.row_group_bytes).max(1),
            };
            let count = count.min(self.row_group_rows - self.open_rows);
            let mut first = 0;
            while first < ranges.len() {
                let (mut end, mut bytes) = (first, 0);
                while end < ranges.len() && (input.is_held || bytes <= FETCHED_BYTES.min(self.buffer_bytes as u64 / 8))
                {
                    (end, bytes) = (end + 1, bytes + bytes_of(&ranges[end..=end]));
                }
                for (leaf, fetched) in (first..end).zip((input.fetch)(&ranges[first..end])?) {
                    let wanted = rows.start..rows.start + count;
                    group.add(leaf, (chunks[leaf], fetched), wanted, all_rows, input.is_own).map_err(&unusable)?;
                }
                group.hold(if input.is_held { input.file_bytes } else { bytes } as usize).map_err(&unusable)?;
                first = end;
            }
            (rows.start, self.open_rows) = (rows.start + count, self.open_rows + count);
            if group.bytes() >= self.row_group_bytes - slack {
                group.join().map_err(&unusable)?;
            }
            let is_full = group.bytes() >= self.row_group_bytes - slack || self.open_rows == self.row_group_rows;
            self.open = Some(OpenGroup::Joined(group));
            if is_full {
                self.close_row_group()?;
            }
        }
        Ok(())
    }

    fn close_row_group(&mut self) -> Result<()> {
        let (rows, failed) = (std::mem::take(&mut self.open_rows), failed(&self.file));
        self.uncompressed_bytes = self.uncompressed_bytes.map(|_| 0);
        let Some(open) = self.open.take() else { return Ok(()) };
        let number = self.writer.flushed_row_groups().len();
        let mut settle = |leaf: usize, chunk: &mut ColumnCloseResult| {
            parquet_disputes::settle(chunk).map(|all| self.withheld.extend(all.map(|all| (number, leaf, all))))
        };
        let mut group = self.writer.next_row_group().map_err(&failed)?;
        match open {
            OpenGroup::Encoded(columns) => {
                let chunks: Result<Vec<_>, _> = columns.into_par_iter().map(ArrowColumnWriter::close).collect();
                for (leaf, mut chunk) in chunks.map_err(&failed)?.into_iter().enumerate() {
                    settle(leaf, chunk.close_mut()).map_err(&failed)?;
                    chunk.append_to_row_group(&mut group).map_err(&failed)?;
                }
            }
            OpenGroup::Joined(joined) => {
                let chunks = joined.close(rows).map_err(unusable(self.file.clone()))?;
                for (leaf, (pages, mut chunk)) in chunks.into_iter().enumerate() {
                    settle(leaf, &mut chunk).map_err(&failed)?;
                    group.append_column(&pages, chunk).map_err(&failed)?;
                }
            }
        }
        group.close().map(drop).map_err(&failed)
    }
}

fn failed(file: &Location) -> impl Fn(ParquetError) -> Error {
    move |cause| Error::failed(format!("Cannot write {file}: {cause}."))
}

fn unusable(file: Location) -> impl Fn(Unusable) -> Error {
    move |Unusable| Error::damaged(format!("a page that was to go into {file}"), "it is damaged, or of an unknown kind")
}
