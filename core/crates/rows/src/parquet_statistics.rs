//! What a Parquet footer says of a row group's values, where it can be trusted.

use std::ops::Range;

use arrow_schema::DataType;
use parquet::{
    basic::{ColumnOrder, SortOrder},
    file::{
        metadata::{ParquetMetaData, RowGroupMetaData},
        statistics::Statistics,
    },
};

use crate::{Spread, Value, parquet_calendar::OldCalendar};

pub struct RowGroup<'a> {
    /// Its rows' positions in the file.
    pub rows: Range<u64>,
    pub(crate) file: &'a ParquetMetaData,
    pub(crate) group: &'a RowGroupMetaData,
    pub(crate) calendar: Option<OldCalendar>,
}

impl<'a> RowGroup<'a> {
    pub fn all_in(file: &'a ParquetMetaData) -> impl Iterator<Item = Self> {
        file.row_groups().iter().scan(0_u64, move |next, group| {
            let rows = *next..next.saturating_add(group.num_rows().unsigned_abs());
            *next = rows.end;
            Some(Self { rows, file, group, calendar: None })
        })
    }

    /// How many nulls the column with these names from the top has.
    pub fn nulls(&self, path: &[String]) -> Option<u64> {
        self.group.columns().iter().find(|chunk| chunk.column_path().parts() == path)?.statistics()?.null_count_opt()
    }

    pub fn bytes(&self) -> u64 {
        self.group.compressed_size().unsigned_abs()
    }

    /// Of the column with these names from the top, which reads as `stored` and is wanted as `wanted`.
    pub fn spread(&self, path: &[String], stored: &DataType, wanted: &DataType) -> Spread {
        let found = self.group.columns().iter().enumerate().find(|(_, chunk)| chunk.column_path().parts() == path);
        let found = found.filter(|(_, chunk)| chunk.column_descr().max_rep_level() == 0);
        let Some((leaf, statistics)) = found.and_then(|(leaf, chunk)| Some((leaf, chunk.statistics()?))) else {
            return Spread::UNKNOWN;
        };
        let nulls = statistics.null_count_opt();
        let orders = self.file.file_metadata().column_orders();
        let bounds = bounds(statistics, orders.and_then(|orders| orders.get(leaf)), stored)
            .filter(|_| same_scale(stored, wanted))
            .map(|bounds| match self.calendar {
                Some(old) => old.bounds(stored, bounds),
                None => bounds,
            });
        let values = nulls != Some(self.rows.end - self.rows.start);
        let (lower, upper) = bounds.unzip();
        Spread {
            // Some writers state a count of zero when they have counted nothing, and then no bounds.
            nulls: nulls != Some(0) || lower.is_none(),
            nans: values && wanted.is_floating() && statistics.nan_count_opt() != Some(0),
            values,
            lower,
            upper,
        }
    }
}

/// Whether a stored number means the same in the wanted type.
fn same_scale(stored: &DataType, wanted: &DataType) -> bool {
    use DataType as D;
    match (stored, wanted) {
        (D::Int8 | D::Int16 | D::Int32, D::Int32 | D::Int64) | (D::Float32, D::Float64) => true,
        (D::Decimal128(_, stored), D::Decimal128(_, wanted)) => stored == wanted,
        (D::Timestamp(stored, _), D::Timestamp(wanted, _)) => stored == wanted,
        _ => stored == wanted,
    }
}

fn bounds(statistics: &Statistics, order: Option<&ColumnOrder>, stored: &DataType) -> Option<(Value, Value)> {
    let number = |number: i64| if stored.is_decimal() { Value::Decimal(number.into()) } else { Value::Long(number) };
    // Old writers compared bytes as signed, whatever they stood for.
    let is_ordered = |by| !statistics.is_min_max_deprecated() && order == Some(&ColumnOrder::TYPE_DEFINED_ORDER(by));
    let bytes = |bytes: &[u8]| match stored {
        DataType::Decimal128(..) if is_ordered(SortOrder::SIGNED) => {
            let mut padded = [if *bytes.first()? >= 0x80 { 0xFF } else { 0 }; 16];
            padded[16_usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
            Some(Value::Decimal(i128::from_be_bytes(padded)))
        }
        _ if !is_ordered(SortOrder::UNSIGNED) => None,
        DataType::Utf8 => std::str::from_utf8(bytes).ok().map(|text| Value::String(text.to_owned())),
        DataType::Binary | DataType::FixedSizeBinary(_) => Some(Value::Bytes(bytes.to_vec())),
        _ => None,
    };
    match statistics {
        Statistics::Boolean(all) => Some((Value::Boolean(*all.min_opt()?), Value::Boolean(*all.max_opt()?))),
        Statistics::Int32(all) => Some((number((*all.min_opt()?).into()), number((*all.max_opt()?).into()))),
        Statistics::Int64(all) => Some((number(*all.min_opt()?), number(*all.max_opt()?))),
        Statistics::Float(all) => {
            Some((Value::double((*all.min_opt()?).into()), Value::double((*all.max_opt()?).into())))
        }
        Statistics::Double(all) => Some((Value::double(*all.min_opt()?), Value::double(*all.max_opt()?))),
        Statistics::Int96(_) => None,
        Statistics::ByteArray(_) | Statistics::FixedLenByteArray(_) => {
            Some((bytes(statistics.min_bytes_opt()?)?, bytes(statistics.max_bytes_opt()?)?))
        }
    }
}
