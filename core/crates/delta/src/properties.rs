//! The table properties that steer maintenance.

use lakeward_model::{
    Error, Format, Result, defaults, input,
    text::{DAY_MS, HOUR_MS},
};

use crate::replay::Snapshot;

pub(crate) const FILE_RETENTION: &str = "delta.deletedFileRetentionDuration";
pub(crate) const LOG_RETENTION: &str = "delta.logRetentionDuration";
/// Spark's.
pub(crate) const DEFAULT_TARGET_BYTES: u64 = defaults::delta::TARGET_FILE_BYTES;

impl Snapshot {
    /// Spark reads the names of its properties in any case.
    pub(crate) fn property(&self, key: &str) -> Option<&str> {
        let all = &self.metadata.configuration;
        all.get(key)
            .or_else(|| all.iter().find(|(own, _)| own.eq_ignore_ascii_case(key)).map(|(_, value)| value))
            .map(|value| value.trim())
    }

    pub(crate) fn flag(&self, key: &str) -> Option<bool> {
        self.property(key)?.to_lowercase().parse().ok()
    }

    /// Whether the protocol has a feature, and a property switches it on.
    pub(crate) fn uses(&self, feature: &str, key: &str) -> bool {
        self.protocol.supports(feature) && self.flag(key) == Some(true)
    }

    /// Whether its writer keeps a copy of the metadata in this other format: UniForm.
    pub(crate) fn mirrors(&self, format: Format) -> bool {
        let formats = self.property("delta.universalFormat.enabledFormats").unwrap_or_default();
        formats.split(',').any(|name| name.trim().eq_ignore_ascii_case(format.title()))
    }

    pub(crate) fn file_retention_ms(&self) -> Result<i64> {
        self.parsed(FILE_RETENTION, defaults::delta::FILE_RETENTION_MS, interval_ms)
    }

    pub(crate) fn log_retention_ms(&self) -> Result<i64> {
        self.parsed(LOG_RETENTION, defaults::delta::LOG_RETENTION_MS, interval_ms)
    }

    pub(crate) fn target_bytes(&self) -> Result<u64> {
        self.parsed("delta.targetFileSize", DEFAULT_TARGET_BYTES, |text| input::size(text).ok())
    }

    /// For ever, if absent.
    pub(crate) fn transaction_retention_ms(&self) -> Result<Option<i64>> {
        self.parsed("delta.setTransactionRetentionDuration", None, |text| interval_ms(text).map(Some))
    }

    /// A flag that a write must honour.
    pub(crate) fn switch(&self, key: &str, default: bool) -> Result<bool> {
        self.parsed(key, default, |text| text.to_lowercase().parse().ok())
    }

    /// A value that cannot be read is never taken for the default.
    pub(crate) fn parsed<T>(&self, key: &str, default: T, read: impl Fn(&str) -> Option<T>) -> Result<T> {
        self.property(key).map_or(Ok(default), |text| {
            read(text).ok_or_else(|| {
                Error::refused(format!(
                    "The table's property {key} is \"{text}\", which Lakeward cannot read. Correct it first."
                ))
            })
        })
    }
}

/// Like `interval 1 week 2 days`.
fn interval_ms(text: &str) -> Option<i64> {
    let text = text.to_lowercase();
    let words: Vec<_> = text.split_whitespace().skip_while(|word| *word == "interval").collect();
    let part = |pair: &[&str]| {
        let [number, unit] = pair else { return None };
        // Only seconds can have a fraction.
        if let ("second" | "seconds", Ok(seconds @ 0.0..1e15)) = (*unit, number.parse::<f64>()) {
            return Some((seconds * 1000.0).ceil() as i64);
        }
        let number: i64 = number.parse().ok().filter(|number| *number >= 0)?;
        match unit.strip_suffix('s').unwrap_or(unit) {
            "week" => number.checked_mul(7 * DAY_MS),
            "day" => number.checked_mul(DAY_MS),
            "hour" => number.checked_mul(HOUR_MS),
            "minute" => number.checked_mul(60_000),
            "millisecond" => Some(number),
            "microsecond" => Some(number / 1000),
            "nanosecond" => Some(number / 1_000_000),
            _ => None,
        }
    };
    words.chunks(2).try_fold(0_i64, |sum, pair| sum.checked_add(part(pair)?)).filter(|_| !words.is_empty())
}
