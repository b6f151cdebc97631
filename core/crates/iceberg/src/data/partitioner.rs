//! Computes transforms of columns, and with them each row's partition in the current spec.

use std::collections::BTreeMap;

use arrow_array::{RecordBatch, UInt64Array};
use arrow_schema::Fields;
use arrow_select::take::take_record_batch;
use lakeward_model::Result;
use lakeward_rows::{Column, arrow_error, value_at};

use crate::spec::{
    metadata::TableMetadata, partition::Partition, schema::Primitive, transform::Transform, value::Value,
};

/// A transform of a column of the current schema.
#[derive(Clone)]
pub(crate) struct Transformed {
    pub(crate) column: Column,
    pub(crate) source: Primitive,
    pub(crate) transform: Transform,
}

impl Transformed {
    /// `None` unless `fields` have the column, and the transform takes its type.
    pub(crate) fn new(
        metadata: &TableMetadata,
        fields: &Fields,
        source_id: Option<i32>,
        transform: &Transform,
    ) -> Option<Self> {
        let source = metadata.schema().field(source_id?)?.kind.primitive().filter(|kind| transform.accepts(kind))?;
        Some(Self { column: Column::by_id(fields, source_id?)?, source: source.clone(), transform: transform.clone() })
    }

    pub(crate) fn values(&self, batch: &RecordBatch) -> Result<Vec<Option<Value>>> {
        let array = self.column.values(batch)?;
        Ok((0..array.len()).map(|row| self.transform.apply(&value_at(&array, row)?, &self.source)).collect())
    }
}

pub(crate) struct Partitioner {
    spec_id: i32,
    /// `None` for a void field, whose source may be gone.
    fields: Vec<Option<Transformed>>,
}

impl Partitioner {
    /// For batches that have these `fields`. The error is the cause alone.
    pub(crate) fn new(metadata: &TableMetadata, fields: &Fields) -> Result<Self, String> {
        let spec = metadata.spec();
        let transformed = spec.fields.iter().map(|field| match &field.transform {
            Transform::Void => Ok(None),
            transform => Transformed::new(metadata, fields, field.source_id, transform)
                .map(Some)
                .ok_or_else(|| format!("Lakeward cannot compute the partition field {} ({transform})", field.name)),
        });
        Ok(Self { spec_id: spec.spec_id, fields: transformed.collect::<Result<_, _>>()? })
    }

    /// One for each row.
    pub(crate) fn partitions(&self, batch: &RecordBatch) -> Result<Vec<Partition>> {
        let mut tuples = vec![Partition::new(self.spec_id, Vec::new()); batch.num_rows()];
        for field in &self.fields {
            let values =
                field.as_ref().map_or_else(|| Ok(vec![None; batch.num_rows()]), |field| field.values(batch))?;
            tuples.iter_mut().zip(values).for_each(|(tuple, value)| tuple.values.push(value));
        }
        Ok(tuples)
    }

    pub(crate) fn split(&self, batches: &[RecordBatch]) -> Result<BTreeMap<Partition, Vec<RecordBatch>>> {
        let mut parts: BTreeMap<Partition, Vec<RecordBatch>> = BTreeMap::new();
        for batch in batches {
            let mut rows: BTreeMap<Partition, Vec<u64>> = BTreeMap::new();
            for (row, tuple) in (0..).zip(self.partitions(batch)?) {
                rows.entry(tuple).or_default().push(row);
            }
            for (partition, rows) in rows {
                parts
                    .entry(partition)
                    .or_default()
                    .push(take_record_batch(batch, &UInt64Array::from(rows)).map_err(arrow_error)?);
            }
        }
        Ok(parts)
    }
}
