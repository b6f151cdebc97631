//! Reads a SQL literal as a value of a column's type. One that the column could not hold exactly is
//! an error, never rounded; only floats are, as everybody expects. Errors are the cause alone.

use arrow_schema::{DataType, Field, TimeUnit};
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Timelike};
use sqlparser::ast::{Expr, UnaryOperator, Value as Literal};

use crate::{
    Value,
    cells::{UUID_EXTENSION, is_extension},
};

enum Written {
    Number(String),
    Text(String),
    Hex(String),
    Flag(bool),
}

pub(super) fn read(expr: &Expr, field: &Field) -> Result<Value, String> {
    use Written::{Flag, Hex, Number, Text};
    let (value, expected) = match (field.data_type(), &written(expr)?) {
        (DataType::Boolean, Flag(flag)) => return Ok(Value::Boolean(*flag)),
        (DataType::Boolean, other) => {
            (other.text().and_then(|text| text.to_lowercase().parse().ok()).map(Value::Boolean), "true or false".into())
        }
        (DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::Int64, other) => {
            let whole = other.text().and_then(|text| unscaled(text, 0)).and_then(|number| number.try_into().ok());
            (whole.map(Value::Long), "whole numbers of up to 64 bits".into())
        }
        (DataType::Float32, other) => {
            (other.text().and_then(|text| text.parse::<f32>().ok()).map(|n| Value::double(n.into())), "numbers".into())
        }
        (DataType::Float64, other) => {
            (other.text().and_then(|text| text.parse().ok()).map(Value::double), "numbers".into())
        }
        (DataType::Decimal128(_, scale), other) => (
            other.text().and_then(|text| unscaled(text, (*scale).into())).map(Value::Decimal),
            format!("numbers with up to {scale} decimals and 38 digits"),
        ),
        (DataType::Utf8, Text(text)) => return Ok(Value::String(text.clone())),
        (DataType::Utf8, _) => (None, "text, which goes in single quotes".into()),
        (DataType::Date32, other) => (
            other.text().and_then(date).map(|day| Value::Long(day.to_epoch_days().into())),
            "dates like '2026-12-25'".into(),
        ),
        (DataType::Time64(unit), other) => {
            (other.text().and_then(|text| time(text, *unit)), "times like '02:12:00'".into())
        }
        (DataType::Timestamp(unit, zone), other) => (
            other.text().and_then(|text| timestamp(text, *unit, zone.is_some())),
            match zone {
                Some(_) => "instants like '2026-12-25 02:12:00' (UTC) or '2026-12-25T03:12:00+01:00'".into(),
                None => "times without a zone, like '2026-12-25 02:12:00'".into(),
            },
        ),
        (_, Hex(digits)) => (hex::decode(digits).ok().map(Value::Bytes), "whole bytes like X'01ff'".into()),
        (_, other) if is_extension(field, UUID_EXTENSION) => (
            other.text().and_then(|text| uuid::Uuid::parse_str(text).ok()).map(|id| Value::Bytes(id.into())),
            "UUIDs like 'f79c3e09-677c-4bbd-a479-3f349cb785e7'".into(),
        ),
        (_, Text(text) | Number(text)) if text.starts_with("0x") => {
            (hex::decode(&text[2..]).ok().map(Value::Bytes), "whole bytes like X'01ff'".into())
        }
        _ => (None, "bytes like X'01ff'".to_owned()),
    };
    value.map(Value::with_one_zero).ok_or_else(|| format!("{} holds {expected}", field.name()))
}

impl Written {
    fn text(&self) -> Option<&str> {
        if let Self::Number(text) | Self::Text(text) = self { Some(text.trim()) } else { None }
    }
}

fn written(expr: &Expr) -> Result<Written, String> {
    let literal = match expr {
        Expr::Nested(inner) => return written(inner),
        Expr::Value(value) => &value.value,
        Expr::TypedString(typed) => &typed.value.value,
        Expr::UnaryOp { op: sign @ (UnaryOperator::Minus | UnaryOperator::Plus), expr } => {
            return match written(expr)? {
                Written::Number(digits) => Ok(Written::Number(format!("{sign}{digits}"))),
                _ => Err("only a number has a sign".to_owned()),
            };
        }
        Expr::Identifier(name) => {
            return Err(format!("a column is compared with a value, and text goes in single quotes: '{}'", name.value));
        }
        _ => return Err("only a plain value can stand here; a date or a time goes in single quotes".to_owned()),
    };
    match literal {
        Literal::Number(digits, _) => Ok(Written::Number(digits.clone())),
        Literal::SingleQuotedString(text) | Literal::NationalStringLiteral(text) => Ok(Written::Text(text.clone())),
        Literal::HexStringLiteral(digits) => Ok(Written::Hex(digits.clone())),
        Literal::Boolean(flag) => Ok(Written::Flag(*flag)),
        Literal::Null => Err("no value equals or differs from NULL; use IS NULL or IS NOT NULL".to_owned()),
        _ => Err("text goes in plain single quotes".to_owned()),
    }
}

/// The number times ten to the `scale`, if that is whole and has at most 38 digits.
fn unscaled(text: &str, scale: i32) -> Option<i128> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if !fraction.bytes().all(|digit| digit.is_ascii_digit()) || !mantissa.bytes().any(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let fraction = fraction.trim_end_matches('0');
    let written = format!("{whole}{fraction}");
    let digits: i128 = if matches!(written.as_str(), "" | "-" | "+") { 0 } else { written.parse().ok()? };
    let shift = exponent.parse::<i32>().ok()?.checked_add(scale)?.checked_sub(fraction.len().try_into().ok()?)?;
    let factor = 10_i128.checked_pow(shift.unsigned_abs())?;
    let number =
        if shift >= 0 { digits.checked_mul(factor) } else { (digits % factor == 0).then_some(digits / factor) };
    number.filter(|number| number.unsigned_abs() < 10_u128.pow(38))
}

fn date(text: &str) -> Option<NaiveDate> {
    NaiveDate::parse_from_str(text, "%Y-%m-%d").ok().filter(|_| starts_with_year(text))
}

/// chrono reads "25-12-26" as the year 25.
fn starts_with_year(text: &str) -> bool {
    text.trim_start_matches(['+', '-']).find('-').is_some_and(|digits| digits >= 4)
}

fn time(text: &str, unit: TimeUnit) -> Option<Value> {
    let time: NaiveTime = text.parse().ok()?;
    ticks(time.num_seconds_from_midnight().into(), time.nanosecond(), unit)
}

fn timestamp(text: &str, unit: TimeUnit, zoned: bool) -> Option<Value> {
    let bare = ["UTC", "Z", "z"].iter().find_map(|zone| text.strip_suffix(zone)).filter(|_| zoned).unwrap_or(text);
    let spaced = bare.trim_end().replacen('T', " ", 1);
    let with_clock = ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M"].iter().find_map(|layout| {
        let with_offset = DateTime::parse_from_str(&spaced, &format!("{layout} %#z")).ok().filter(|_| zoned);
        with_offset.map(|at| at.naive_utc()).or_else(|| NaiveDateTime::parse_from_str(&spaced, layout).ok())
    });
    let at = with_clock.filter(|_| starts_with_year(text)).or_else(|| Some(date(&spaced)?.into()))?.and_utc();
    ticks(at.timestamp(), at.timestamp_subsec_nanos(), unit)
}

fn ticks(seconds: i64, nanos: u32, unit: TimeUnit) -> Option<Value> {
    let all = i128::from(seconds) * 1_000_000_000 + i128::from(nanos);
    let size = if unit == TimeUnit::Nanosecond { 1 } else { 1000 };
    (all % size == 0).then(|| i64::try_from(all / size).ok())?.map(Value::Long)
}
