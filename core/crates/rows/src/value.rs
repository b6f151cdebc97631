//! Single values, and how to take them out of Arrow arrays.

use std::cmp::Ordering;

use arrow_array::{Array, cast::AsArray, types::*};
use arrow_schema::{DataType, TimeUnit};
use serde::{Deserialize, Serialize};

/// A value in the widest form of its type, so that it stays equal to itself across a promotion.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Value {
    Boolean(bool),
    /// Also ints, dates, times and timestamps.
    Long(i64),
    Double(Float),
    /// Unscaled.
    Decimal(i128),
    String(String),
    /// Also UUIDs and fixed-length values.
    Bytes(Vec<u8>),
}

/// Compared by bits, with one NaN, and with -0.0 before 0.0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Float(u64);

impl Float {
    pub fn get(self) -> f64 {
        f64::from_bits(self.0)
    }
}

impl Ord for Float {
    fn cmp(&self, other: &Self) -> Ordering {
        self.get().total_cmp(&other.get())
    }
}

impl PartialOrd for Float {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Value {
    pub fn double(number: f64) -> Self {
        Self::Double(Float(if number.is_nan() { f64::NAN } else { number }.to_bits()))
    }

    pub fn is_nan(&self) -> bool {
        matches!(self, Self::Double(number) if number.get().is_nan())
    }

    /// In SQL the two zeros are one value.
    #[must_use]
    pub fn with_one_zero(self) -> Self {
        if let Self::Double(number) = self { Self::double(number.get() + 0.0) } else { self }
    }
}

/// One value of a primitive array that has a table's type.
pub fn value_at(array: &dyn Array, row: usize) -> Option<Value> {
    fn long<T: ArrowPrimitiveType<Native: Into<i64>>>(array: &dyn Array, row: usize) -> Value {
        Value::Long(array.as_primitive::<T>().value(row).into())
    }
    Some(match array.data_type() {
        _ if array.is_null(row) => return None,
        DataType::Boolean => Value::Boolean(array.as_boolean().value(row)),
        DataType::Int8 => long::<Int8Type>(array, row),
        DataType::Int16 => long::<Int16Type>(array, row),
        DataType::Int32 => long::<Int32Type>(array, row),
        DataType::Int64 => long::<Int64Type>(array, row),
        DataType::Date32 => long::<Date32Type>(array, row),
        DataType::Time64(_) => long::<Time64MicrosecondType>(array, row),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => long::<TimestampNanosecondType>(array, row),
        DataType::Timestamp(..) => long::<TimestampMicrosecondType>(array, row),
        DataType::Float32 => Value::double(array.as_primitive::<Float32Type>().value(row).into()),
        DataType::Float64 => Value::double(array.as_primitive::<Float64Type>().value(row)),
        DataType::Decimal128(..) => Value::Decimal(array.as_primitive::<Decimal128Type>().value(row)),
        DataType::Utf8 => Value::String(array.as_string::<i32>().value(row).to_owned()),
        DataType::Binary => Value::Bytes(array.as_binary::<i32>().value(row).to_vec()),
        DataType::FixedSizeBinary(_) => Value::Bytes(array.as_fixed_size_binary().value(row).to_vec()),
        _ => return None,
    })
}
