//! Judges from a row group's first rows which columns a dictionary would not help.
//!
//! The library gives a dictionary up only once it is full, having hashed every value until then, and
//! still writes it.

use std::slice;

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_row::{RowConverter, SortField};
use hashbrown::HashSet;
use parquet::{file::properties::WriterProperties, schema::types::ColumnPath};

/// Java judges by its first page, which has this many.
pub(crate) const SAMPLE_ROWS: usize = 20_000;
const FEWEST_VALUES: usize = 4000;

pub(crate) fn suited_to(rows: &RecordBatch, properties: &WriterProperties) -> WriterProperties {
    let sample = rows.slice(0, rows.num_rows().min(SAMPLE_ROWS));
    let mut suited = properties.clone().into_builder();
    for (field, values) in sample.schema_ref().fields().iter().zip(sample.columns()) {
        if is_worthless_for(values, properties.dictionary_page_size_limit()) == Some(true) {
            suited = suited.set_column_dictionary_enabled(ColumnPath::new(vec![field.name().clone()]), false);
        }
    }
    suited.build()
}

/// Whether a sample of values of this width has so few repeats that the whole column's dictionary would pass the
/// limit. Among n values out of d, about n² / 2d are repeats.
pub(crate) fn is_worthless(values: usize, repeats: usize, width: usize, limit: usize) -> bool {
    values >= FEWEST_VALUES
        && repeats <= values / 10
        && (values * values / (2 * repeats).max(1)).saturating_mul(width) > limit
}

fn is_worthless_for(sample: &ArrayRef, limit: usize) -> Option<bool> {
    let values = sample.len() - sample.logical_null_count();
    if values < FEWEST_VALUES || sample.data_type().is_nested() {
        return None;
    }
    let converter = RowConverter::new(vec![SortField::new(sample.data_type().clone())]).ok()?;
    let (rows, mut seen) = (converter.convert_columns(slice::from_ref(sample)).ok()?, HashSet::new());
    let mut repeats = 0;
    for row in (0..sample.len()).filter(|row| sample.is_valid(*row)) {
        repeats += usize::from(!seen.insert(rows.row(row).data()));
        if repeats > values / 10 {
            return None;
        }
    }
    let width = sample.to_data().get_slice_memory_size().ok()? / sample.len();
    Some(is_worthless(values, repeats, width, limit))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{Int64Array, StringArray};

    use super::*;

    #[test]
    fn only_a_dictionary_that_would_overflow_is_left_out() {
        let scattered = |row: u64| twox_hash::XxHash64::oneshot(0, &row.to_le_bytes());
        let numbers = |value: &dyn Fn(u64) -> Option<u64>| -> ArrayRef {
            Arc::new((0..20_000).map(|row| value(row).map(u64::cast_signed)).collect::<Int64Array>())
        };
        let long_texts = (0..20_000).map(|row| format!("{:040}", scattered(row) % 100_000));
        let columns = [
            ("unique", numbers(&Some), false),
            ("unique or null", numbers(&|row| (row % 2 == 0).then_some(row)), false),
            ("few", numbers(&|row| Some(row % 50)), true),
            ("many but short", numbers(&|row| Some(scattered(row) % 100_000)), true),
            ("many and long", Arc::new(StringArray::from_iter_values(long_texts)) as ArrayRef, false),
            ("nearly all null", numbers(&|row| (row % 100 == 0).then_some(row)), true),
        ];
        let rows = RecordBatch::try_from_iter(columns.iter().map(|(name, values, _)| (name, values.clone()))).unwrap();
        let suited = suited_to(&rows, &WriterProperties::builder().set_dictionary_page_size_limit(2 << 20).build());
        for (name, _, expected) in columns {
            assert_eq!(suited.dictionary_enabled(&name.into()), expected, "{name}");
        }
    }
}
