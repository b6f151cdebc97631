//! What statistics say of a column, in one file and in several together.

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, TimeUnit};
use chrono::{NaiveDate, NaiveTime};
use lakeward_model::{Error, Result, text::DAY_MS};
use lakeward_rows::{Column, Value};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::FileFacts;

/// JSON has no infinity, and products of bounds are to stay finite.
const LARGEST_BOUND: f64 = 1e150;
/// The lengths to which writers cut the bounds of text.
const CUTS: [usize; 3] = [16, 32, 64];

#[derive(Clone, Debug)]
pub struct TableColumn {
    /// It stays the same through a rename.
    pub id: i32,
    /// With the structs around it, like `address.city`.
    pub name: String,
    pub type_name: String,
    pub scale: Scale,
}

/// How a column's values lie on a line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scale {
    Integer,
    Fraction { digits: i8 },
    Date,
    Timestamp { ticks_per_ms: f64 },
    Text,
    Boolean,
    Other,
}

/// What one file's metadata says of one column.
#[derive(Clone, Debug, Default)]
pub struct Statistics {
    pub nulls: Option<u64>,
    pub lower: Option<Value>,
    pub upper: Option<Value>,
}

/// One column in some files. It is stored, and holds no text of any row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Summary {
    #[serde(rename = "n", skip_serializing_if = "Option::is_none")]
    pub(super) nulls: Option<u64>,
    /// Of numbers; and in milliseconds of dates, times and text that spells a date.
    #[serde(rename = "r", skip_serializing_if = "Option::is_none")]
    pub(super) range: Option<[f64; 2]>,
    /// Whether all values that are not null are the same, if there are bounds.
    #[serde(rename = "s", skip_serializing_if = "Option::is_none")]
    pub(super) is_single: Option<bool>,
    /// Equal for equal bounds, and too short to give them away.
    #[serde(rename = "h")]
    pub(super) bounds_hash: u16,
}

impl TableColumn {
    pub(super) fn values_in(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        let (fields, names) = (rows.schema_ref().fields(), Vec::from_iter(self.name.split('.')));
        let found = Column::by_id(fields, self.id).map_or_else(|| Column::by_name(fields, &names), Ok);
        found.map_err(Error::not_found)?.values(rows)
    }
}

impl Scale {
    pub fn of(kind: &DataType) -> Self {
        match kind {
            _ if kind.is_integer() => Self::Integer,
            _ if kind.is_floating() => Self::Fraction { digits: 0 },
            DataType::Decimal128(_, digits) => Self::Fraction { digits: *digits },
            DataType::Date32 => Self::Date,
            DataType::Timestamp(TimeUnit::Nanosecond, _) => Self::Timestamp { ticks_per_ms: 1e6 },
            DataType::Timestamp(..) => Self::Timestamp { ticks_per_ms: 1e3 },
            DataType::Utf8 => Self::Text,
            DataType::Boolean => Self::Boolean,
            _ => Self::Other,
        }
    }

    /// Text has a range only where it spells dates.
    pub(super) fn is_time(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp { .. } | Self::Text)
    }

    pub(super) fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Fraction { .. })
    }

    pub(super) fn place(self, value: &Value) -> Option<f64> {
        let place = match (self, value) {
            (Self::Integer, Value::Long(number)) => *number as f64,
            (Self::Fraction { .. }, Value::Double(number)) => number.get(),
            (Self::Fraction { digits }, Value::Decimal(unscaled)) => *unscaled as f64 / 10_f64.powi(digits.into()),
            (Self::Date, Value::Long(days)) => *days as f64 * DAY_MS as f64,
            (Self::Timestamp { ticks_per_ms }, Value::Long(ticks)) => *ticks as f64 / ticks_per_ms,
            (Self::Text, Value::String(text)) => {
                let day = NaiveDate::parse_from_str(text.get(..10)?, "%Y-%m-%d").ok()?;
                day.and_time(NaiveTime::MIN).and_utc().timestamp_millis() as f64
            }
            _ => return None,
        };
        (!place.is_nan()).then(|| place.clamp(-LARGEST_BOUND, LARGEST_BOUND))
    }
}

impl Summary {
    /// Of the column at `position` among those that the files were asked for. What one file leaves unsaid is unknown.
    pub(super) fn of(files: &[&FileFacts], position: usize, scale: Scale) -> Self {
        let (mut nulls, mut bounds, mut are_bounds_whole) = (Some(0_u64), None::<[&Value; 2]>, true);
        for file in files.iter().filter(|file| file.rows > 0) {
            let Some(own) = file.columns.get(position) else { return Self::default() };
            nulls = nulls.zip(own.nulls).map(|(sum, more)| sum.saturating_add(more.min(file.rows)));
            match (&own.lower, &own.upper) {
                (Some(lower), Some(upper)) => {
                    let [least, greatest] = bounds.unwrap_or([lower, upper]);
                    bounds = Some([least.min(lower), greatest.max(upper)]);
                }
                _ if own.nulls == Some(file.rows) => {}
                _ => are_bounds_whole = false,
            }
        }
        let Some([lower, upper]) = bounds.filter(|_| are_bounds_whole) else {
            return Self { nulls, ..Self::default() };
        };
        Self {
            nulls,
            range: scale.place(lower).zip(scale.place(upper)).map(Into::into),
            is_single: Some(are_alike(lower, upper)),
            bounds_hash: XxHash3_64::oneshot(format!("{lower:?} {upper:?}").as_bytes()) as u16,
        }
    }

    /// False only if no value can be in both.
    pub(super) fn may_meet(&self, other: &Self) -> bool {
        match (self.range, other.range) {
            (Some([lower, upper]), Some([other_lower, other_upper])) => lower <= other_upper && other_lower <= upper,
            _ => self.is_single != Some(true) || other.is_single != Some(true) || self.bounds_hash == other.bounds_hash,
        }
    }
}

/// Where both bounds were cut, the upper one has had its last character raised, or a high one added.
fn are_alike(lower: &Value, upper: &Value) -> bool {
    match (lower, upper) {
        // Parquet gives zero as a lower bound a sign.
        (Value::Double(lower), Value::Double(upper)) => lower.get() == upper.get(),
        (Value::String(lower), Value::String(upper)) if CUTS.contains(&lower.chars().count()) => {
            let (mut stem, mut upper) = (lower.chars(), upper.chars());
            let last = stem.next_back().map(u32::from);
            let has_stem = stem.all(|own| upper.next() == Some(own));
            match (upper.next().map(u32::from), upper.next()) {
                (own, None) => has_stem && (own == last || own == last.map(|last| last + 1)),
                (own, Some(added)) => has_stem && own == last && added >= '\u{7F}',
            }
        }
        _ => lower == upper,
    }
}
