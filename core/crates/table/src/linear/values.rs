//! Values that metadata records as text: partition values and bounds.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, Date32Array, Decimal128Array, StringArray, TimestampMicrosecondArray,
    cast::AsArray,
    types::{Date32Type, Decimal128Type, TimestampMicrosecondType},
};
use arrow_cast::{CastOptions, cast_with_options, parse::parse_decimal};
use arrow_schema::{ArrowError, DataType, TimeUnit};
use lakeward_rows::{Value, value_at};

const DAY_MICROS: i64 = 86_400_000_000;

/// A time without a zone is taken as UTC.
pub fn value_of(text: &str, kind: &DataType) -> Option<Value> {
    match kind {
        DataType::Utf8 => Some(Value::String(text.to_owned())),
        _ if kind.is_integer() => whole_part(text.trim()).parse().ok().map(Value::Long),
        _ => value_at(&array_of(text, kind).ok()?, 0),
    }
}

/// With one row. It takes the spellings that Spark's cast from a string does.
pub(crate) fn array_of(text: &str, kind: &DataType) -> Result<ArrayRef, ArrowError> {
    let trimmed = text.trim();
    let unreadable = || ArrowError::ParseError(format!("{text} is no {kind}"));
    match kind {
        DataType::Utf8 | DataType::Binary => cast_text(text, kind),
        // A cast would not read an exponent.
        DataType::Decimal128(precision, scale) => {
            let unscaled = parse_decimal::<Decimal128Type>(trimmed, *precision, *scale)?;
            Ok(Arc::new(Decimal128Array::from(vec![unscaled]).with_precision_and_scale(*precision, *scale)?))
        }
        DataType::Date32 => {
            let (day, _) = day_and_clock(trimmed).ok_or_else(unreadable)?;
            Ok(Arc::new(Date32Array::from(vec![day])))
        }
        DataType::Timestamp(TimeUnit::Microsecond, zone) => {
            let micros = micros(trimmed, zone.is_some()).ok_or_else(unreadable)?;
            Ok(Arc::new(TimestampMicrosecondArray::from(vec![micros]).with_timezone_opt(zone.clone())))
        }
        _ if kind.is_integer() => cast_text(whole_part(trimmed), kind),
        _ => cast_text(trimmed, kind),
    }
}

/// Writers that pass a column through floating point spell 5 as `5.0`.
fn whole_part(text: &str) -> &str {
    match text.split_once('.') {
        Some((whole, fraction)) if fraction.bytes().all(|digit| digit == b'0') => whole,
        _ => text,
    }
}

/// Of `2026-12-25`, `2026-1-5`, `2026/12/25` or `+10000-01-01`, and what follows it after a space or a `T`.
fn day_and_clock(text: &str) -> Option<(i32, &str)> {
    let (date, clock) = text.split_once([' ', 'T']).unwrap_or((text, ""));
    let sign = if date.starts_with('-') { '-' } else { '+' };
    let mut parts = date.strip_prefix(sign).unwrap_or(date).split(['-', '/']);
    let year = parts.next().filter(|year| (4..=7).contains(&year.len()))?;
    let (month, day) = (parts.next().unwrap_or("1"), parts.next().unwrap_or("1"));
    let days = cast_text(&format!("{sign}{year}-{month:0>2}-{day:0>2}"), &DataType::Date32).ok()?;
    parts.next().is_none().then(|| (days.as_primitive::<Date32Type>().value(0), clock.trim()))
}

/// Without `is_instant`, an offset is ignored, as in Spark.
fn micros(text: &str, is_instant: bool) -> Option<i64> {
    // Some writers put the folder's spelling into the log.
    let text = text.replace("%3A", ":").replace("%20", " ");
    let (day, clock) = day_and_clock(&text)?;
    let (clock, zone) =
        clock.split_at(clock.find(|c: char| !c.is_ascii_digit() && c != ':' && c != '.').unwrap_or(clock.len()));
    let (clock, fraction) = clock.split_once('.').unwrap_or((clock, ""));
    let mut parts = clock.split(':');
    let [hour, minute, second] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let (offset, offset_seconds) = match zone.trim() {
        _ if !is_instant => ("", 0),
        "UTC" => ("", 0),
        long if long.len() == "+00:09:21".len() => {
            let (offset, seconds) = long.rsplit_once(':')?;
            (offset, seconds.parse::<i64>().ok()? * if long.starts_with('-') { -1 } else { 1 })
        }
        offset => (offset, 0),
    };
    let first_day = format!("1970-01-01T{hour:0>2}:{minute:0>2}:{second:0>2}.{fraction:0<6.6}{offset}");
    let of_day = cast_text(&first_day, &DataType::Timestamp(TimeUnit::Microsecond, None)).ok()?;
    let of_day = of_day.as_primitive::<TimestampMicrosecondType>().value(0) - offset_seconds * 1_000_000;
    i64::from(day).checked_mul(DAY_MICROS)?.checked_add(of_day)
}

fn cast_text(text: &str, kind: &DataType) -> Result<ArrayRef, ArrowError> {
    cast(&(Arc::new(StringArray::from(vec![text])) as ArrayRef), kind)
}

/// A value that does not fit is an error, never a null. Arrow's own error would quote it, to whoever sees the job.
pub(crate) fn cast(array: &ArrayRef, kind: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(array, kind, &CastOptions { safe: false, ..CastOptions::default() })
        .map_err(|_| ArrowError::CastError(format!("a value that is stored as {} is no {kind}", array.data_type())))
}
