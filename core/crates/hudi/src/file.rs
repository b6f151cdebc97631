//! One base file or log file: what its name says, and what its commit recorded.

use std::borrow::Cow;

use lakeward_model::FileContent;
use lakeward_table::linear::{DataFile, Definition};

use crate::timeline::is_time;

pub(crate) const LOG_MAGIC: &[u8] = b"#HUDI#";
const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

#[derive(Clone, Default)]
pub(crate) struct SliceFile {
    /// Relative to the table's folder.
    pub(crate) path: String,
    pub(crate) partition: String,
    pub(crate) group: String,
    /// The one in its name. Before table version 8, a log file has that of its base file.
    pub(crate) instant: String,
    /// Absent for a base file.
    pub(crate) log_version: Option<u64>,
    /// The instant that wrote it, as far as that is known.
    pub(crate) written: String,
    /// It leaves the table when its group gets a base file of a later instant than this.
    pub(crate) covered_after: String,
    /// Absent if it is not in the folder.
    pub(crate) stored_bytes: Option<u64>,
    pub(crate) recorded_bytes: Option<u64>,
    pub(crate) rows: Option<u64>,
    pub(crate) added_by: Option<i64>,
}

impl SliceFile {
    /// `<group>_<write token>_<instant>.<format>`, or `.<group>_<instant>.log.<version>[_<write token>]`.
    pub(crate) fn named(path: &str) -> Option<Self> {
        let (partition, name) = path.rsplit_once('/').unwrap_or(("", path));
        let is_token = |token: &str| token.split('-').all(is_time);
        let (group, instant, log_version) = match name.strip_prefix('.') {
            Some(log) => {
                let (stem, ending) = log.rsplit_once(".log.")?;
                let (version, token) = ending.split_once('_').unwrap_or((ending, "0"));
                let (group, instant) = stem.rsplit_once('_').filter(|_| is_token(token))?;
                (group, instant, Some(version.parse().ok()?))
            }
            None => {
                let stem =
                    [".parquet", ".orc", ".hfile", ".lance"].iter().find_map(|ending| name.strip_suffix(ending))?;
                let (rest, instant) = stem.rsplit_once('_')?;
                (rest.rsplit_once('_').filter(|(_, token)| is_token(token))?.0, instant, None)
            }
        };
        is_time(instant).then(|| Self { log_version, ..Self::new(path, partition, group, instant) })
    }

    pub(crate) fn new(path: &str, partition: &str, group: &str, instant: &str) -> Self {
        Self {
            path: path.to_owned(),
            partition: partition.to_owned(),
            group: group.to_owned(),
            instant: instant.to_owned(),
            written: instant.to_owned(),
            covered_after: instant.to_owned(),
            ..Self::default()
        }
    }

    pub(crate) fn is_log(&self) -> bool {
        self.log_version.is_some()
    }

    pub(crate) fn is_missing(&self) -> bool {
        self.stored_bytes.is_none()
    }

    /// A group's id is unique only within its partition.
    pub(crate) fn group_key(&self) -> (&str, &str) {
        (&self.partition, &self.group)
    }
}

impl DataFile for SliceFile {
    fn path(&self) -> Cow<'_, str> {
        Cow::Borrowed(&self.path)
    }

    fn content(&self) -> FileContent {
        if self.is_log() { FileContent::Log } else { FileContent::Data }
    }

    fn bytes(&self) -> u64 {
        self.stored_bytes.or(self.recorded_bytes).unwrap_or(0)
    }

    fn rows(&self) -> Option<u64> {
        self.rows
    }

    fn added_by(&self) -> Option<i64> {
        self.added_by
    }

    /// A value may hold slashes, as `2026/12/25` does. The last column gets those that are left over.
    fn partition(&self, definition: &Definition) -> Vec<Option<String>> {
        let is_encoded = definition.properties.get("hoodie.datasource.write.partitionpath.urlencode");
        let mut segments = self.partition.splitn(definition.partition_columns.len(), '/');
        let value = |column: &String| {
            let segment = segments.next()?;
            let value =
                segment.strip_prefix(column.as_str()).and_then(|rest| rest.strip_prefix('=')).unwrap_or(segment);
            let value = if is_encoded.is_some_and(|flag| flag.trim().eq_ignore_ascii_case("true")) {
                decode(value)
            } else {
                value.to_owned()
            };
            Some(value).filter(|value| !value.is_empty() && value != NULL_PARTITION)
        };
        definition.partition_columns.iter().map(value).collect()
    }

    fn facts(&self) -> Vec<(String, String)> {
        let mut facts =
            vec![("file group".to_owned(), self.group.clone()), ("instant".to_owned(), self.written.clone())];
        facts.extend(self.log_version.map(|version| ("log version".to_owned(), version.to_string())));
        facts
    }
}

/// Hive's escaping, which leaves all but ASCII characters as they are.
fn decode(value: &str) -> String {
    let mut parts = value.split('%');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |decoded, part| match part.get(..2).and_then(|code| u8::from_str_radix(code, 16).ok()) {
        Some(code) => format!("{decoded}{}{}", char::from(code), &part[2..]),
        None => format!("{decoded}%{part}"),
    })
}
