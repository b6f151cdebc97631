//! Reads a Parquet file from a store: its footer, and its rows as a stream of Arrow batches.

use std::{
    io,
    io::Read,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use bytes::{Buf, Bytes};
use lakeward_model::{Error, ParquetColumn, ParquetFooter, Result};
use lakeward_storage::{Location, ReadFailure, Store};
use parquet::{
    arrow::{
        ProjectionMask,
        arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder},
    },
    basic::Type as PhysicalType,
    errors::ParquetError,
    file::{
        metadata::{ColumnChunkMetaData, RowGroupMetaData},
        reader::{ChunkReader, Length},
    },
};

use crate::{
    RowGroup, UnnamedZone, arrow_error,
    parquet_calendar::{OldCalendar, Unrebased},
    parquet_footer,
    read_ahead::ReadAhead,
};

/// Up to this size, one request for the whole file is cheaper than one for each page.
const WHOLE_FILE_BYTES: u64 = 8 << 20;
const PAGE_HEADER_BYTES: u64 = 16 << 10;
const BATCH_BYTES: i64 = 8 << 20;
pub(crate) const BATCH_ROWS: usize = 8192;

pub struct ParquetReader {
    source: Source,
    metadata: ArrowReaderMetadata,
    calendar: Option<OldCalendar>,
}

impl ParquetReader {
    /// `recorded_bytes` only picks the way of reading; a wrong value does no harm.
    pub fn open(store: &Store, file: &Location, recorded_bytes: u64) -> Result<Self> {
        let whole = (recorded_bytes <= WHOLE_FILE_BYTES).then(|| store.get(file)).transpose()?;
        let size = match &whole {
            Some(bytes) => bytes.len() as u64,
            None => store.stamp(file)?.size,
        };
        let source = Source {
            store: store.clone(),
            file: file.clone(),
            size,
            whole,
            ahead: Arc::default(),
            failure: ReadFailure::default(),
        };
        // An embedded Arrow schema describes the writer's memory, not the table's types.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let metadata = guarded(file, &source.failure, || {
            int96_as_microseconds(ArrowReaderMetadata::try_new(Arc::new(parquet_footer::read(&source)?), options)?)
        })?;
        Ok(Self { source, metadata, calendar: None })
    }

    /// Reads dates and instants, and their bounds, as Spark's Parquet source does: in today's calendar, also where
    /// the footer says that they are stored in Spark's old one. Iceberg's readers take a table's files as stored.
    #[must_use]
    pub fn rebased(self, unnamed: UnnamedZone) -> Self {
        Self { calendar: OldCalendar::of(self.metadata.metadata().file_metadata(), unnamed), ..self }
    }

    /// The file's columns, with their field ids in each field's metadata.
    pub fn schema(&self) -> &SchemaRef {
        self.metadata.schema()
    }

    /// The rows in its row groups.
    pub fn rows(&self) -> u64 {
        self.metadata
            .metadata()
            .row_groups()
            .iter()
            .map(|group| group.num_rows().unsigned_abs())
            .fold(0, u64::saturating_add)
    }

    pub fn row_groups(&self) -> impl Iterator<Item = RowGroup<'_>> {
        RowGroup::all_in(self.metadata.metadata()).map(|group| RowGroup { calendar: self.calendar, ..group })
    }

    /// Streams a range of rows, with the top-level columns at these positions.
    pub fn batches(
        &self,
        columns: &[usize],
        rows: Range<u64>,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let groups = self.metadata.metadata().row_groups();
        let widest_row = groups.iter().map(|group| decoded_bytes(group) / group.num_rows().max(1)).max();
        let batch_rows = (BATCH_BYTES / widest_row.unwrap_or(1).max(1)).clamp(1, BATCH_ROWS as i64);
        let overlaps = |(_, group): &(usize, RowGroup<'_>)| group.rows.start < rows.end && rows.start < group.rows.end;
        let (indexes, spans): (Vec<_>, Vec<_>) =
            self.row_groups().enumerate().filter(overlaps).map(|(index, group)| (index, group.rows)).unzip();
        let covered = spans.first().zip(spans.last()).map_or(rows.clone(), |(first, last)| first.start..last.end);
        let mask = ProjectionMask::roots(self.metadata.parquet_schema(), columns.iter().copied());
        let chunks = indexes.iter().filter(|_| self.source.file.is_remote()).map(|index| {
            let wanted = groups[*index].columns().iter().enumerate().filter(|(leaf, _)| mask.leaf_included(*leaf));
            let range = |chunk: &ColumnChunkMetaData| {
                let start = chunk
                    .dictionary_page_offset()
                    .filter(|at| *at > 0)
                    .unwrap_or(chunk.data_page_offset())
                    .unsigned_abs();
                start..start.saturating_add(chunk.compressed_size().unsigned_abs()).min(self.source.size)
            };
            wanted.map(|(_, chunk)| range(chunk)).collect()
        });
        let leaves = self.metadata.parquet_schema().columns().iter().enumerate();
        let is_int96: Vec<bool> = leaves
            .filter(|(at, _)| self.calendar.is_some() && mask.leaf_included(*at))
            .map(|(_, leaf)| leaf.physical_type() == PhysicalType::INT96)
            .collect();
        let failure = ReadFailure::default();
        let source =
            Source { ahead: Arc::new(ReadAhead::new(chunks)), failure: failure.clone(), ..self.source.clone() };
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(source, self.metadata.clone())
            .with_projection(mask)
            .with_row_groups(indexes)
            .with_batch_size(batch_rows as usize);
        if rows != covered {
            builder =
                builder.with_offset((rows.start - covered.start) as usize).with_limit((rows.end - rows.start) as usize);
        }
        let (file, calendar) = (self.source.file.clone(), self.calendar);
        let mut reader = guarded(&file, &failure, || builder.build())?;
        let mut next = move || match (guarded(&file, &failure, || reader.next().transpose())?, calendar) {
            (Some(batch), Some(old)) => old.rebase(&batch, &is_int96).map(Some).map_err(|why| unrebased(&file, why)),
            (batch, _) => Ok(batch),
        };
        Ok(std::iter::from_fn(move || next().transpose()))
    }

    pub fn footer(&self) -> ParquetFooter {
        let (file, groups) = (self.metadata.metadata().file_metadata(), self.metadata.metadata().row_groups());
        let columns = file.schema_descr().columns().iter().enumerate().map(|(index, column)| {
            let chunks = || groups.iter().filter_map(|group| group.columns().get(index));
            let mut encodings: Vec<String> =
                chunks().flat_map(|chunk| chunk.encodings()).map(|e| e.to_string()).collect();
            encodings.sort();
            encodings.dedup();
            let info = column.self_type().get_basic_info();
            let codec = chunks().next().map(|chunk| chunk.compression().to_string()).unwrap_or_default();
            ParquetColumn {
                path: column.path().string(),
                field_id: info.has_id().then(|| info.id()),
                physical_type: column.physical_type().to_string(),
                // The level that the library prints is its default; files do not record one.
                codec: codec.split('(').next().unwrap_or_default().to_lowercase(),
                encodings,
                compressed_bytes: chunks().map(|chunk| chunk.compressed_size()).fold(0, i64::saturating_add),
                uncompressed_bytes: chunks().map(|chunk| chunk.uncompressed_size()).fold(0, i64::saturating_add),
            }
        });
        let pairs = file.key_value_metadata().into_iter().flatten();
        ParquetFooter {
            created_by: file.created_by().map(str::to_owned),
            rows: file.num_rows(),
            row_groups: groups.iter().map(|group| (group.num_rows(), group.compressed_size())).collect(),
            columns: columns.collect(),
            metadata: pairs.map(|pair| (pair.key.clone(), pair.value.clone().unwrap_or_default())).collect(),
        }
    }
}

fn unrebased(file: &Location, why: Unrebased) -> Error {
    match why {
        Unrebased::Arrow(cause) => arrow_error(cause),
        Unrebased::UnknownZone => Error::refused(format!(
            "{file} has a time before 1900 in Spark's old calendar, and does not name a known time zone, on which its \
             value depends. Write the file again with a Spark that runs in its writer's zone."
        )),
    }
}

/// A dictionary can make long values tiny, so their own size counts where the writer has noted it.
fn decoded_bytes(group: &RowGroupMetaData) -> i64 {
    let values = group.columns().iter().filter_map(|chunk| chunk.unencoded_byte_array_data_bytes());
    values.fold(0, i64::saturating_add).max(group.total_byte_size())
}

/// The decoder panics on some damaged pages; that is a bad file like any other.
fn guarded<T, E: std::fmt::Display>(
    file: &Location,
    failure: &ReadFailure,
    read: impl FnOnce() -> Result<T, E>,
) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(read)) {
        Ok(result) => {
            result.map_err(|cause| failure.or_damaged(file, format!("it is damaged or not Parquet ({cause})")))
        }
        Err(_) => Err(failure.or_damaged(file, "its Parquet encoding is damaged")),
    }
}

/// Read as nanoseconds, the default, INT96 values outside the years 1677 to 2262 wrap around.
fn int96_as_microseconds(metadata: ArrowReaderMetadata) -> Result<ArrowReaderMetadata, ParquetError> {
    fn adjust(field: &FieldRef, is_int96: &mut impl Iterator<Item = bool>) -> FieldRef {
        let data_type = match field.data_type() {
            DataType::Struct(children) => {
                DataType::Struct(children.iter().map(|child| adjust(child, is_int96)).collect())
            }
            DataType::List(element) => DataType::List(adjust(element, is_int96)),
            DataType::Map(entries, sorted) => DataType::Map(adjust(entries, is_int96), *sorted),
            _ if is_int96.next() == Some(true) => DataType::Timestamp(TimeUnit::Microsecond, None),
            other => other.clone(),
        };
        Arc::new(Field::clone(field).with_data_type(data_type))
    }
    let leaves = metadata.parquet_schema().columns();
    let mut is_int96 = leaves.iter().map(|leaf| leaf.physical_type() == PhysicalType::INT96);
    if !is_int96.clone().any(|found| found) {
        return Ok(metadata);
    }
    let fields: Vec<FieldRef> = metadata.schema().fields().iter().map(|field| adjust(field, &mut is_int96)).collect();
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)
}

#[derive(Clone)]
struct Source {
    store: Store,
    file: Location,
    size: u64,
    whole: Option<Bytes>,
    ahead: Arc<ReadAhead>,
    failure: ReadFailure,
}

impl Length for Source {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Source {
    type T = Cursor;

    fn get_read(&self, start: u64) -> Result<Cursor, ParquetError> {
        Ok(Cursor { source: self.clone(), next: start, buffer: Bytes::new() })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let end = start.checked_add(length as u64).filter(|end| *end <= self.size);
        let end = end.ok_or_else(|| ParquetError::EOF("a page lies past the end of the file".to_owned()))?;
        match &self.whole {
            Some(bytes) => Ok(bytes.slice(start as usize..end as usize)),
            None if length == 0 => Ok(Bytes::new()),
            None => self
                .ahead
                .get(start..end, |range| self.store.get_range(&self.file, range))
                .inspect_err(|error| self.failure.note(error))
                .map_err(|error| ParquetError::External(error.into())),
        }
    }
}

/// Reads on from an offset, for page headers, whose length is not known ahead.
struct Cursor {
    source: Source,
    next: u64,
    buffer: Bytes,
}

impl Read for Cursor {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.buffer.is_empty() {
            let end = self.source.ahead.end_of_span(self.next).unwrap_or(self.source.size);
            let length = PAGE_HEADER_BYTES.min(end.saturating_sub(self.next));
            self.buffer = self.source.get_bytes(self.next, length as usize).map_err(io::Error::other)?;
            self.next += length;
        }
        (&mut self.buffer).reader().read(out)
    }
}
