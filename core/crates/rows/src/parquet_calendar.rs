//! Which columns of a Parquet file Spark wrote in its old calendar, and their values and bounds in today's.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, RecordBatch,
    cast::AsArray,
    make_array,
    types::{ArrowTimestampType, Date32Type, TimestampMicrosecondType, TimestampMillisecondType},
};
use arrow_schema::{ArrowError, DataType, TimeUnit};
use parquet::file::metadata::FileMetaData;

use crate::{
    Value,
    calendar::{DAY_SECONDS, FIRST_COMMON_SECOND, Zone, rebase_day},
};

const VERSION: &str = "org.apache.spark.version";
const OLD_DATES: &str = "org.apache.spark.legacyDateTime";
const OLD_INT96: &str = "org.apache.spark.legacyINT96";
const ZONE: &str = "org.apache.spark.timeZone";
/// No zone's offsets, and no leap day, move an instant further from where UTC has it.
const ZONE_SLACK_SECONDS: i64 = 3 * DAY_SECONDS;

/// What becomes of an instant before 1900 in a file that does not name its writer's zone, as none before Spark 3.2 does.
#[derive(Clone, Copy, PartialEq)]
pub enum UnnamedZone {
    /// As in a Spark that runs in UTC.
    Utc,
    /// For rows that are written again, after which no reader could choose another zone.
    Refuse,
}

#[derive(Clone, Copy)]
pub(crate) struct OldCalendar {
    /// Also the instants that are stored as INT64.
    has_dates: bool,
    has_int96: bool,
    zone: Option<Zone>,
}

pub(crate) enum Unrebased {
    UnknownZone,
    Arrow(ArrowError),
}

impl OldCalendar {
    pub(crate) fn of(file: &FileMetaData, unnamed: UnnamedZone) -> Option<Self> {
        let pair = |key: &str| file.key_value_metadata()?.iter().find(|pair| pair.key == key);
        let value = |key: &str| pair(key)?.value.as_deref();
        let version = value(VERSION).and_then(|version| {
            let mut parts = version.split('.');
            Some((parts.next()?.parse::<u32>().ok()?, parts.next()?.parse::<u32>().ok()?))
        });
        let is_old = |mark, first_new| pair(mark).is_some() || version.is_some_and(|version| version < first_new);
        let (has_dates, has_int96) = (is_old(OLD_DATES, (3, 0)), is_old(OLD_INT96, (3, 1)));
        if !has_dates && !has_int96 {
            return None;
        }
        let zone = match value(ZONE) {
            Some(name) => Zone::named(name),
            None if unnamed == UnnamedZone::Utc => Some(Zone::UTC),
            None => None,
        };
        Some(Self { has_dates, has_int96, zone })
    }

    /// `is_int96` has an entry for each leaf column of the batch.
    pub(crate) fn rebase(self, batch: &RecordBatch, is_int96: &[bool]) -> Result<RecordBatch, Unrebased> {
        if batch.num_columns() == 0 {
            return Ok(batch.clone());
        }
        let mut is_int96 = is_int96.iter().copied();
        let columns = batch.columns().iter().map(|column| self.rebase_array(column, &mut is_int96));
        RecordBatch::try_new(batch.schema(), columns.collect::<Result<_, _>>()?).map_err(Unrebased::Arrow)
    }

    fn rebase_array(self, array: &ArrayRef, is_int96: &mut impl Iterator<Item = bool>) -> Result<ArrayRef, Unrebased> {
        if array.data_type().is_nested() {
            let (data, mut children) = (array.to_data(), Vec::new());
            for child in data.child_data() {
                children.push(self.rebase_array(&make_array(child.clone()), is_int96)?.to_data());
            }
            return data.into_builder().child_data(children).build().map(make_array).map_err(Unrebased::Arrow);
        }
        let is_old = match is_int96.next() {
            Some(true) => self.has_int96,
            _ => self.has_dates && is_rebased(array.data_type()),
        };
        match array.data_type() {
            DataType::Date32 if is_old => {
                let rebase = |day: i32| rebase_day(day.into()).try_into().unwrap_or(i32::MIN);
                Ok(Arc::new(array.as_primitive::<Date32Type>().unary::<_, Date32Type>(rebase)))
            }
            DataType::Timestamp(TimeUnit::Millisecond, _) if is_old => self.instants::<TimestampMillisecondType>(array),
            DataType::Timestamp(TimeUnit::Microsecond, _) if is_old => self.instants::<TimestampMicrosecondType>(array),
            _ => Ok(array.clone()),
        }
    }

    fn instants<T: ArrowTimestampType>(self, array: &ArrayRef) -> Result<ArrayRef, Unrebased> {
        let per_second = ticks_per_second(T::UNIT);
        let rebased = array.as_primitive::<T>().try_unary::<_, T, _>(|ticks| {
            let second = ticks.div_euclid(per_second);
            if second >= FIRST_COMMON_SECOND {
                return Ok(ticks);
            }
            let shift = self.zone.ok_or(Unrebased::UnknownZone)?.rebase_second(second) - second;
            Ok(ticks.saturating_add(shift * per_second))
        })?;
        Ok(Arc::new(rebased.with_data_type(array.data_type().clone())))
    }

    /// Bounds that hold the rebased values of a column which has these. INT96 has none.
    pub(crate) fn bounds(self, stored: &DataType, bounds: (Value, Value)) -> (Value, Value) {
        let (Value::Long(lower), Value::Long(upper)) = bounds else { return bounds };
        let (lower, upper) = match stored {
            _ if !self.has_dates || !is_rebased(stored) => (lower, upper),
            DataType::Timestamp(unit, _) => {
                let per_second = ticks_per_second(*unit);
                let moved = |ticks: i64, slack: i64| {
                    let second = ticks.div_euclid(per_second);
                    ticks.saturating_add((Zone::UTC.rebase_second(second) - second + slack) * per_second)
                };
                match lower.div_euclid(per_second) < FIRST_COMMON_SECOND {
                    true => (moved(lower, -ZONE_SLACK_SECONDS), moved(upper, ZONE_SLACK_SECONDS)),
                    false => (lower, upper),
                }
            }
            _ => (rebase_day(lower), rebase_day(upper)),
        };
        (Value::Long(lower), Value::Long(upper))
    }
}

/// Spark has never stored times without a zone, or nanoseconds, in its old calendar.
fn is_rebased(stored: &DataType) -> bool {
    matches!(stored, DataType::Date32 | DataType::Timestamp(TimeUnit::Millisecond | TimeUnit::Microsecond, Some(_)))
}

fn ticks_per_second(unit: TimeUnit) -> i64 {
    if unit == TimeUnit::Millisecond { 1000 } else { 1_000_000 }
}
