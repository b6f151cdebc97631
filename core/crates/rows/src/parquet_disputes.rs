//! Keeps out of a new column chunk whatever would make an engine skip rows that match its filter.

use parquet::{
    basic::{LogicalType, Type as PhysicalType},
    bloom_filter::Sbbf,
    column::writer::ColumnCloseResult,
    data_type::AsBytes,
    errors::ParquetError,
    file::statistics::{Statistics, ValueStatistics},
};

/// Returns the statistics as they were, if their bounds were taken out.
pub(crate) fn settle(chunk: &mut ColumnCloseResult) -> Result<Option<Statistics>, ParquetError> {
    let measured = chunk.metadata.statistics();
    let has_nan = measured.and_then(Statistics::nan_count_opt).is_some_and(|nans| nans > 0);
    match (&mut chunk.bloom_filter, chunk.metadata.column_type()) {
        (Some(filter), PhysicalType::FLOAT) => add_equals(filter, [0.0_f32, -0.0], f32::NAN),
        (Some(filter), PhysicalType::DOUBLE) => add_equals(filter, [0.0_f64, -0.0], f64::NAN),
        _ => {}
    }
    let is_uuid = chunk.metadata.column_descr().logical_type_ref() == Some(&LogicalType::Uuid);
    let counts = match measured {
        // Parquet's bounds leave NaN out. DuckDB takes them for those of all values, of which NaN is the greatest.
        Some(all @ Statistics::Float(_)) if has_nan => Statistics::Float(counts_of(all)),
        Some(all @ Statistics::Double(_)) if has_nan => Statistics::Double(counts_of(all)),
        Some(all) if is_uuid && !have_one_order(all) => Statistics::FixedLenByteArray(counts_of(all)),
        _ => return Ok(None),
    };
    let measured = measured.cloned();
    chunk.metadata = chunk.metadata.clone().into_builder().set_statistics(counts).build()?;
    if has_nan {
        chunk.column_index = None;
    }
    Ok(measured)
}

/// A filter holds bit patterns, but in SQL the two zeros are equal, and so are all NaNs.
fn add_equals<T: AsBytes>(filter: &mut Sbbf, zeros: [T; 2], nan: T) {
    if zeros.iter().any(|zero| filter.check(zero)) {
        zeros.iter().for_each(|zero| filter.insert(zero));
    }
    filter.insert(&nan);
}

/// Parquet orders UUIDs as bytes, but Iceberg's Java reader skips row groups as if they were two signed
/// numbers. Between bounds that agree up to the second number's sign, both orders hold the same values.
fn have_one_order(uuids: &Statistics) -> bool {
    let start = |id: Option<&[u8]>| Some(u128::from_be_bytes(id?.try_into().ok()?) >> 63);
    start(uuids.min_bytes_opt()) == start(uuids.max_bytes_opt())
}

fn counts_of<T>(all: &Statistics) -> ValueStatistics<T> {
    ValueStatistics::new(None, None, None, all.null_count_opt(), false).with_nan_count(all.nan_count_opt())
}
