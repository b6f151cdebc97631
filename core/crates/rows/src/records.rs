//! Rows as byte strings that compare as their values do, and back. The bytes never leave the process.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, RecordBatch,
    cast::AsArray,
    make_array,
    types::{Float32Type, Float64Type},
};
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::{DataType, SchemaRef, SortOptions};
use lakeward_model::Result;

use crate::{Column, arrow_error, parquet_in::BATCH_ROWS};

const BATCH_BYTES: usize = 4 << 20;

/// No encoded row is the start of another, so encodings can be joined into longer keys.
pub struct RowCodec(RowConverter);

impl RowCodec {
    pub fn of<'a>(types: impl IntoIterator<Item = &'a DataType>) -> Result<Self> {
        Self::ordered(types.into_iter().map(|kind| (kind.clone(), SortOptions::default())))
    }

    pub fn for_rows(schema: &SchemaRef) -> Result<Self> {
        Self::of(schema.fields().iter().map(|field| field.data_type()))
    }

    pub fn ordered(columns: impl IntoIterator<Item = (DataType, SortOptions)>) -> Result<Self> {
        let fields = columns.into_iter().map(|(kind, options)| SortField::new_with_options(kind, options));
        RowConverter::new(fields.collect()).map(Self).map_err(arrow_error)
    }

    pub fn encode(&self, columns: &[ArrayRef]) -> Result<Rows> {
        self.0.convert_columns(columns).map_err(arrow_error)
    }

    pub(crate) fn encode_columns(&self, columns: &[Column], batch: &RecordBatch) -> Result<Rows> {
        self.encode(&columns.iter().map(|column| column.values(batch)).collect::<Result<Vec<_>>>()?)
    }

    /// The same, but all NaNs are one value, whichever bits their writer's processor gave them.
    pub fn encode_keys(&self, columns: &[Column], batch: &RecordBatch) -> Result<Rows> {
        self.encode(&columns.iter().map(|column| column.values(batch).map(with_one_nan)).collect::<Result<Vec<_>>>()?)
    }
}

fn with_one_nan(array: ArrayRef) -> ArrayRef {
    if let Some(floats) = array.as_primitive_opt::<Float32Type>() {
        Arc::new(floats.unary::<_, Float32Type>(|number| if number.is_nan() { f32::NAN } else { number }))
    } else if let Some(doubles) = array.as_primitive_opt::<Float64Type>() {
        Arc::new(doubles.unary::<_, Float64Type>(|number| if number.is_nan() { f64::NAN } else { number }))
    } else if array.data_type().is_nested() {
        let data = array.to_data();
        let children =
            data.child_data().iter().map(|child| with_one_nan(make_array(child.clone())).to_data()).collect();
        data.into_builder().child_data(children).build().map_or(array, make_array)
    } else {
        array
    }
}

/// Gathers encoded rows into batches.
pub struct RowCollector {
    schema: SchemaRef,
    codec: RowCodec,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl RowCollector {
    pub fn new(schema: &SchemaRef) -> Result<Self> {
        Ok(Self { schema: schema.clone(), codec: RowCodec::for_rows(schema)?, bytes: Vec::new(), ends: Vec::new() })
    }

    pub fn push(&mut self, row: &[u8]) {
        self.bytes.extend_from_slice(row);
        self.ends.push(self.bytes.len());
    }

    pub fn is_full(&self) -> bool {
        self.ends.len() >= BATCH_ROWS || self.bytes.len() >= BATCH_BYTES
    }

    /// The rows pushed since the last call.
    pub fn take(&mut self) -> Result<RecordBatch> {
        if self.ends.is_empty() {
            return Ok(RecordBatch::new_empty(self.schema.clone()));
        }
        let parser = self.codec.0.parser();
        let starts = std::iter::once(&0).chain(&self.ends);
        let columns = self
            .codec
            .0
            .convert_rows(starts.zip(&self.ends).map(|(start, end)| parser.parse(&self.bytes[*start..*end])));
        self.bytes.clear();
        self.ends.clear();
        columns.and_then(|columns| RecordBatch::try_new(self.schema.clone(), columns)).map_err(arrow_error)
    }
}
