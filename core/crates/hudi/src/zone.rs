//! The moments that instant times stand for. Hudi writes them in the writer's zone unless told to use UTC.

use chrono::{DateTime, NaiveDateTime};
use lakeward_model::{text, text::HOUR_MS};

use crate::config::Config;

const QUARTER_MS: i64 = HOUR_MS / 4;
const WIDEST_OFFSET_MS: i64 = 14 * HOUR_MS;
/// How far two readings of one moment may lie apart.
const TOLERANCE_MS: i64 = 60_000;

#[derive(Clone, Copy)]
pub(crate) enum Zone {
    Utc,
    /// With the offset of whoever last saved the properties, if their header shows it.
    Local(Option<i64>),
}

impl Zone {
    pub(crate) fn of(config: &Config) -> Self {
        match config.is("hoodie.table.timeline.timezone", "UTC") {
            true => Self::Utc,
            false => Self::Local(header_offset(&config.comments)),
        }
    }

    /// `created_ms` is the time of the instant's first file. It follows daylight saving time, which the header does
    /// not, but it is lost when a table is copied.
    pub(crate) fn moment(self, time: &str, created_ms: Option<i64>) -> Option<i64> {
        let clock_ms = wall_clock(time)?;
        let Self::Local(header) = self else { return Some(clock_ms) };
        let by_file = created_ms.and_then(|created_ms| as_offset(clock_ms - created_ms));
        let by_file = by_file.filter(|offset| header.is_none_or(|header| (offset - header).abs() <= HOUR_MS));
        Some(clock_ms - by_file.or(header).unwrap_or(0))
    }

    /// As the writer's clock showed it.
    pub(crate) fn show(self, time: &str) -> String {
        match (wall_clock(time), self) {
            (None, _) => "not a date".to_owned(),
            (Some(at_ms), Self::Utc) => text::time(at_ms),
            (Some(at_ms), Self::Local(_)) => text::format_time(at_ms, "%-d %b %Y, %H:%M:%S, writer's local time"),
        }
    }

    /// What a reader of times in UTC has to know.
    pub(crate) fn caveat(self) -> Option<String> {
        let Self::Local(header) = self else { return None };
        let otherwise = match header {
            Some(offset_ms) => {
                let (sign, minutes) = (if offset_ms < 0 { '−' } else { '+' }, offset_ms.abs() / 60_000);
                format!("else the header of hoodie.properties ({sign}{:02}:{:02})", minutes / 60, minutes % 60)
            }
            None => "where those do not fit, a time is unconverted and may be off by up to 14 hours".to_owned(),
        };
        Some(format!(
            "Instants are in the writer's local time, whose zone Hudi does not record. Times in the history are \
             estimates: the offset comes from the times of the timeline's files; {otherwise}."
        ))
    }
}

/// `yyyyMMddHHmmss`, then perhaps milliseconds, then perhaps a suffix; read as if in UTC.
fn wall_clock(time: &str) -> Option<i64> {
    let seconds = NaiveDateTime::parse_from_str(time.get(..14)?, "%Y%m%d%H%M%S").ok()?;
    Some(seconds.and_utc().timestamp_millis() + time.get(14..17).and_then(|ms| ms.parse().ok()).unwrap_or(0))
}

/// From `Updated at 2024-07-07T05:13:01.401Z` and `Sun Jul 07 00:13:01 CDT 2024`.
fn header_offset(comments: &[String]) -> Option<i64> {
    let [universal, local, ..] = comments else { return None };
    let universal = DateTime::parse_from_rfc3339(universal.rsplit(' ').next()?).ok()?;
    let [_, month, day, clock, _, year] = local.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    let local = NaiveDateTime::parse_from_str(&format!("{year} {month} {day} {clock}"), "%Y %b %d %H:%M:%S").ok()?;
    as_offset(local.and_utc().timestamp_millis() - universal.timestamp_millis())
}

/// Every zone is a whole number of quarter hours from UTC.
fn as_offset(difference_ms: i64) -> Option<i64> {
    let offset_ms = (difference_ms + QUARTER_MS / 2).div_euclid(QUARTER_MS) * QUARTER_MS;
    (offset_ms.abs() <= WIDEST_OFFSET_MS && (difference_ms - offset_ms).abs() <= TOLERANCE_MS).then_some(offset_ms)
}
