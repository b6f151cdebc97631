//! Reads the statistics of an add action, allowing for how writers round and cut them.

use std::collections::HashMap;

use arrow_schema::{DataType, TimeUnit};
use lakeward_rows::{FIRST_COMMON_DAY, FIRST_COMMON_SECOND, Spread, Value};
use lakeward_table::linear::{Field, Kind, Measured, value_of};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::lenient;

/// Some writers pass decimals through a double, which keeps this many digits.
const TRUSTED_DIGITS: u8 = 15;
const DAY_SECONDS: i64 = 86_400;
/// The first day of the year 1, and how far Spark's old calendar is from today's since then, with any zone's shift.
const FIRST_DAY: i64 = -719_164;
const CALENDAR_SLACK_DAYS: i64 = 13;
/// Until 1973 some zones had offsets with seconds, which Spark cuts to minutes when it writes a bound.
const FIRST_WHOLE_MINUTES_SECOND: i64 = 94_694_400;

/// The values stay text until their type is known, so that a number keeps all its digits.
type Object<'a> = HashMap<String, &'a RawValue>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Statistics<'a> {
    #[serde(deserialize_with = "lenient::optional_number")]
    num_records: Option<u64>,
    #[serde(borrow)]
    min_values: Option<Object<'a>>,
    #[serde(borrow)]
    max_values: Option<Object<'a>>,
    #[serde(borrow)]
    null_count: Option<Object<'a>>,
}

pub(crate) fn rows(json: &str) -> Option<u64> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Count {
        #[serde(deserialize_with = "lenient::optional_number")]
        num_records: Option<u64>,
    }
    serde_json::from_str(json).ok().and_then(|Count { num_records }| num_records)
}

/// Statistics that cannot be read say nothing.
pub(crate) fn measured(json: &str, columns: &[Vec<&Field>]) -> Vec<Measured> {
    let all: Statistics<'_> = serde_json::from_str(json).unwrap_or_default();
    let measure = |path: &Vec<&Field>| {
        let Some(Kind::Primitive(_, kind)) = path.last().map(|field| &field.kind) else { return Measured::UNKNOWN };
        let [lower, upper, nulls] =
            [&all.min_values, &all.max_values, &all.null_count].map(|top| text_at(top.as_ref()?, path));
        let nulls: Option<u64> = nulls.and_then(|nulls| nulls.parse().ok());
        let (lower, upper) = if kind.is_nested() { (None, None) } else { (lower, upper) };
        let values = nulls.is_none() || nulls != all.num_records;
        let least = lower.as_deref().and_then(|text| bound(text, kind, false));
        let greatest = upper.as_deref().and_then(|text| bound(text, kind, true));
        // Such bounds were taken in another order than the column's.
        let is_crossed = greatest.is_some() && least > greatest;
        let spread = Spread {
            // Some writers state a count of zero when they have counted nothing, and then no bounds.
            nulls: nulls != Some(0) || lower.is_none(),
            nans: values && kind.is_floating(),
            values,
            lower: least.filter(|_| !is_crossed),
            upper: greatest.filter(|_| !is_crossed),
        };
        Measured { spread, nulls, bounds: [lower, upper] }
    };
    columns.iter().map(measure).collect()
}

fn text_at(object: &Object<'_>, path: &[&Field]) -> Option<String> {
    let (first, rest) = path.split_first()?;
    match object.get(&first.stored_name)?.get() {
        "null" => None,
        inner if !rest.is_empty() => text_at(&serde_json::from_str(inner).ok()?, rest),
        text if text.starts_with('"') => serde_json::from_str(text).ok(),
        number => Some(number.to_owned()),
    }
}

fn bound(text: &str, kind: &DataType, is_upper: bool) -> Option<Value> {
    let outwards = if is_upper { 1 } else { -1 };
    match kind {
        DataType::Binary => None,
        DataType::Decimal128(..) if text.bytes().filter(u8::is_ascii_digit).count() > TRUSTED_DIGITS.into() => None,
        // A double with few digits can still stand for a rounded number of many.
        DataType::Decimal128(precision, _) if *precision > TRUSTED_DIGITS => match value_of(text, kind)? {
            Value::Decimal(unscaled) => {
                let slack = unscaled.abs() / 10_i128.pow(u32::from(TRUSTED_DIGITS) - 1);
                Some(Value::Decimal(if is_upper { unscaled + slack } else { unscaled - slack }))
            }
            _ => None,
        },
        // It may be a prefix, with a last character that was meant to make up for the rest.
        DataType::Utf8 if is_upper => {
            Some(Value::String(format!("{}{}{1}", text.trim_end_matches(['\u{FFFD}', '\u{7F}']), char::MAX)))
        }
        // A writer that converts a folder to a table copies its bounds from the footers, in whichever calendar.
        DataType::Date32 => match value_of(text, kind)? {
            Value::Long(day @ FIRST_COMMON_DAY..) => Some(Value::Long(day)),
            Value::Long(day @ FIRST_DAY..) => Some(Value::Long(day + outwards * CALENDAR_SLACK_DAYS)),
            _ => None,
        },
        DataType::Timestamp(unit, _) => {
            let Value::Long(ticks) = value_of(text, kind)? else { return None };
            let per_second = if *unit == TimeUnit::Nanosecond { 1_000_000_000 } else { 1_000_000 };
            // It was cut to milliseconds, which before 1970 some writers round up.
            let cut = per_second / 1000 - 1;
            let slack = match ticks.div_euclid(per_second) {
                FIRST_WHOLE_MINUTES_SECOND.. => {
                    if is_upper {
                        cut
                    } else {
                        0
                    }
                }
                FIRST_COMMON_SECOND.. => 60 * per_second + cut,
                second if second >= FIRST_DAY * DAY_SECONDS => CALENDAR_SLACK_DAYS * DAY_SECONDS * per_second,
                _ => return None,
            };
            Some(Value::Long(ticks.saturating_add(outwards * slack)))
        }
        // The column may have been a float when this was written.
        DataType::Float64 => {
            let (double, float) =
                (text.parse::<f64>().ok().filter(|number| !number.is_nan())?, f64::from(text.parse::<f32>().ok()?));
            Some(Value::double(if is_upper { double.max(float) } else { double.min(float) }))
        }
        _ => value_of(text, kind),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_holds_the_value_that_a_writer_rounded_to_it() {
        let (time, wide) =
            (DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())), DataType::Decimal128(38, 2));
        let cases = [
            (DataType::Utf8, "abc", "abc", "abcz"),
            (DataType::Utf8, "abc", "abc\u{FFFD}", "abc\u{1F600}"),
            (time.clone(), "2026-01-01T00:00:00.123Z", "2026-01-01T00:00:00.123Z", "2026-01-01T00:00:00.123999"),
            (time.clone(), "1905-06-01T12:00:00.000+00:09", "1905-06-01T12:00:00.000+00:09", "1905-06-01T11:50:39"),
            (DataType::Date32, "1500-01-10", "1500-01-10", "1500-01-01"),
            (time, "1969-01-01T00:00:00.124Z", "1969-01-01T00:00:00.124Z", "1969-01-01T00:00:00.123001"),
            (DataType::Float64, "1.1", "1.1", "1.100000023841858"),
            (DataType::Float64, "1.0", "NaN", "1e300"),
            (wide.clone(), "1e20", "1e20", "100000000000000000001.01"),
            (wide, "1.2345678901234568e17", "1.2345678901234568e17", "123456789012345678.91"),
        ];
        for (kind, lower, upper, value) in cases {
            let (lower, upper, value) =
                (bound(lower, &kind, false), bound(upper, &kind, true), value_of(value, &kind).unwrap());
            assert!(lower.is_none_or(|lower| lower <= value) && upper.is_none_or(|upper| value <= upper), "{value:?}");
        }
        assert_eq!(bound("12.50", &DataType::Decimal128(10, 2), true), Some(Value::Decimal(1250)));
        assert!(bound("abc", &DataType::Utf8, true) < Some(Value::String("abd".into())));
    }
}
