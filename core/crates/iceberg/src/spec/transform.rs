//! Partition transforms.

use std::fmt;

use chrono::{Datelike, NaiveDate};
use lakeward_model::text;
use serde::Deserialize;

use super::{
    schema::Primitive,
    value::{Encoding, MICROS_PER_DAY, Value},
};

const MICROS_PER_HOUR: i64 = MICROS_PER_DAY / 24;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "String")]
pub(crate) enum Transform {
    Identity,
    Bucket(u32),
    Truncate(u32),
    Year,
    Month,
    Day,
    Hour,
    Void,
    /// Its values can be shown and compared, but nothing is written with it.
    Unknown(String),
}

impl Transform {
    pub(crate) fn result_type(&self, source: Option<&Primitive>) -> Option<Primitive> {
        match self {
            Self::Identity | Self::Truncate(_) => source.cloned(),
            Self::Void => Some(source.cloned().unwrap_or(Primitive::Int)),
            Self::Bucket(_) | Self::Year | Self::Month | Self::Hour => Some(Primitive::Int),
            Self::Day => Some(Primitive::Date),
            Self::Unknown(_) => None,
        }
    }

    pub(crate) fn is_temporal(&self) -> bool {
        matches!(self, Self::Year | Self::Month | Self::Day | Self::Hour)
    }

    pub(crate) fn accepts(&self, source: &Primitive) -> bool {
        use Primitive as P;
        match self {
            Self::Void => true,
            Self::Identity => !matches!(source, P::Opaque(_)),
            Self::Bucket(_) => !matches!(source, P::Boolean | P::Float | P::Double | P::Opaque(_)),
            Self::Truncate(_) => matches!(source, P::Int | P::Long | P::Decimal { .. } | P::String | P::Binary),
            Self::Year | Self::Month | Self::Day => matches!(source, P::Date | P::Timestamp { .. }),
            Self::Hour => matches!(source, P::Timestamp { .. }),
            Self::Unknown(_) => false,
        }
    }

    /// The partition value, for a source type that the transform [accepts](Self::accepts).
    pub(crate) fn apply(&self, value: &Value, source: &Primitive) -> Option<Value> {
        let coarse = match (value, source) {
            (Value::Long(nanos), Primitive::Timestamp { nanos: true, .. }) => Some(nanos.div_euclid(1000)),
            (Value::Long(number), _) => Some(*number),
            _ => None,
        };
        let days =
            || coarse.map(|ticks| if *source == Primitive::Date { ticks } else { ticks.div_euclid(MICROS_PER_DAY) });
        let months = || {
            // The calendar repeats every 400 years, which brings any day into chrono's range.
            let (cycles, day) = (days()?.div_euclid(146_097), days()?.rem_euclid(146_097));
            let date = NaiveDate::from_epoch_days(day as i32)?;
            Some((cycles * 400 + i64::from(date.year() - 1970)) * 12 + i64::from(date.month0()))
        };
        match self {
            Self::Identity => Some(value.clone()),
            Self::Bucket(buckets) => {
                let bytes = coarse.map_or_else(|| value.to_bytes(source), |number| number.to_le_bytes().to_vec());
                Some(Value::Long(((murmur3::murmur3_32_of_slice(&bytes, 0) & 0x7FFF_FFFF) % buckets).into()))
            }
            Self::Truncate(width) => Some(match value {
                Value::Long(number) => Value::Long(number.wrapping_sub(number.rem_euclid((*width).into()))),
                Value::Decimal(unscaled) => Value::Decimal(unscaled - unscaled.rem_euclid((*width).into())),
                Value::String(text) => Value::String(text.chars().take(*width as usize).collect()),
                Value::Bytes(bytes) => Value::Bytes(bytes.iter().copied().take(*width as usize).collect()),
                Value::Boolean(_) | Value::Double(_) => return None,
            }),
            Self::Year => months().map(|months| Value::Long(months.div_euclid(12))),
            Self::Month => months().map(Value::Long),
            Self::Day => days().map(Value::Long),
            Self::Hour => coarse.map(|micros| Value::Long(micros.div_euclid(MICROS_PER_HOUR))),
            Self::Void | Self::Unknown(_) => None,
        }
    }

    /// A partition value as people read it: `2026-12` rather than 683.
    pub(crate) fn show(&self, value: &Value, result: Option<&Primitive>) -> String {
        match (self, value) {
            (Self::Year, Value::Long(years)) => years.saturating_add(1970).to_string(),
            (Self::Month, Value::Long(months)) => {
                format!("{}-{:02}", months.div_euclid(12) + 1970, months.rem_euclid(12) + 1)
            }
            (Self::Hour, Value::Long(hours)) => text::format_time(hours.saturating_mul(text::HOUR_MS), "%Y-%m-%d-%H"),
            _ => value.show(result),
        }
    }

    /// Like `day(ts)` or `bucket(16, id)`.
    pub(crate) fn describe(&self, column: &str) -> String {
        match self {
            Self::Identity => column.to_owned(),
            Self::Bucket(buckets) => format!("bucket({buckets}, {column})"),
            Self::Truncate(width) => format!("truncate({width}, {column})"),
            other => format!("{other}({column})"),
        }
    }
}

impl From<String> for Transform {
    fn from(name: String) -> Self {
        let plain = name.to_lowercase();
        let argument = |prefix| plain.strip_prefix(prefix)?.strip_suffix(']')?.trim().parse().ok().filter(|n| *n > 0);
        let simple = [Self::Identity, Self::Year, Self::Month, Self::Day, Self::Hour, Self::Void];
        let known = simple.into_iter().find(|transform| transform.to_string() == plain);
        known
            .or_else(|| argument("bucket[").map(Self::Bucket))
            .or_else(|| argument("truncate[").map(Self::Truncate))
            .unwrap_or(Self::Unknown(name))
    }
}

impl fmt::Display for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Identity => "identity",
            Self::Bucket(buckets) => return write!(f, "bucket[{buckets}]"),
            Self::Truncate(width) => return write!(f, "truncate[{width}]"),
            Self::Year => "year",
            Self::Month => "month",
            Self::Day => "day",
            Self::Hour => "hour",
            Self::Void => "void",
            Self::Unknown(name) => name,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    fn apply(transform: &str, kind: &str, value: Json) -> Value {
        let kind = Primitive::named(kind);
        Transform::from(transform.to_owned()).apply(&Value::from_json(&value, &kind).unwrap(), &kind).unwrap()
    }

    #[test]
    fn buckets_follow_the_hash_vectors_of_the_specification() {
        for (kind, value, hash) in [
            ("int", json!(34), 2_017_239_379_i32),
            ("long", json!(34), 2_017_239_379),
            ("decimal(9,2)", json!("14.20"), -500_754_589),
            ("date", json!("2017-11-16"), -653_330_422),
            ("time", json!("22:31:08"), -662_762_989),
            ("timestamp", json!("2017-11-16T22:31:08"), -2_047_944_441),
            ("timestamptz", json!("2017-11-16T14:31:08.000001-08:00"), -1_207_196_810),
            ("timestamp_ns", json!("2017-11-16T22:31:08.000001001"), -1_207_196_810),
            ("string", json!("iceberg"), 1_210_000_089),
            ("uuid", json!("f79c3e09-677c-4bbd-a479-3f349cb785e7"), 1_488_055_340),
            ("binary", json!("00010203"), -188_683_207),
        ] {
            assert_eq!(apply("bucket[2147483647]", kind, value), Value::Long((hash & i32::MAX).into()), "{kind}");
        }
    }

    #[test]
    fn times_and_numbers_round_down() {
        for transform in ["year", "month", "day", "hour"] {
            assert_eq!(apply(transform, "timestamp", json!("1969-12-31T23:59:59")), Value::Long(-1));
            assert_eq!(apply(transform, "timestamp_ns", json!("1969-12-31T23:59:59.999999999")), Value::Long(-1));
        }
        assert_eq!(Transform::Month.show(&apply("month", "date", json!("2026-12-25")), None), "2026-12");
        assert_eq!(apply("truncate[10]", "int", json!(-1)), Value::Long(-10));
        assert_eq!(apply("truncate[50]", "decimal(9,2)", json!("10.65")), Value::Decimal(1050));
        assert_eq!(apply("truncate[2]", "string", json!("日本語")), Value::String("日本".into()));
    }
}
