//! What each option of an action stands for when it is left out. The formats plan with these constants, and the help,
//! the forms and the OpenAPI document name them.

use crate::{
    ActionKind, Format,
    text::{
        DAY_MS, {self},
    },
};

/// The size rules of Spark's bin packing, which a format's own constants override.
pub mod packing {
    /// Of the target file size.
    pub const MIN_FILE_SHARE: f64 = 0.75;
    pub const MAX_FILE_SHARE: f64 = 1.8;
    pub const MIN_INPUT_FILES: u64 = 5;
    pub const MAX_GROUP_BYTES: u64 = 100 << 30;
}

pub mod iceberg {
    use super::DAY_MS;

    pub const TARGET_FILE_BYTES: u64 = 512 << 20;
    pub const DELETE_RATIO: f64 = 0.3;
    pub const MAX_COMMITS: u64 = 10;
    pub const MANIFEST_BYTES: u64 = 8 << 20;
    pub const SNAPSHOT_AGE_MS: i64 = 5 * DAY_MS;
    pub const SNAPSHOTS_TO_KEEP: u64 = 1;
    pub const ORPHAN_AGE_MS: i64 = 3 * DAY_MS;
    pub const FORMAT_VERSION: u8 = 2;
}

pub mod delta {
    use super::DAY_MS;

    pub const TARGET_FILE_BYTES: u64 = 1 << 30;
    pub const MIN_INPUT_FILES: u64 = 2;
    pub const DELETE_RATIO: f64 = 0.05;
    pub const FILE_RETENTION_MS: i64 = 7 * DAY_MS;
    pub const LOG_RETENTION_MS: i64 = 30 * DAY_MS;
}

pub mod hudi {
    pub const TARGET_FILE_BYTES: u64 = 120 << 20;
    pub const MIN_FILE_BYTES: u64 = 100 << 20;
    pub const MAX_GROUP_BYTES: u64 = 2 << 30;
    pub const RETAINED_COMMITS: u64 = 10;
}

/// An option's default in one format.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OptionDefault {
    /// The table property that goes before `value`.
    pub property: Option<&'static str>,
    pub value: String,
}

impl OptionDefault {
    /// Like `delta.targetFileSize, or 1 GiB`.
    pub fn in_full(&self) -> String {
        match self.property {
            Some(property) => format!("{property}, or {}", self.value),
            None => self.value.clone(),
        }
    }

    /// Like `the table's, or 1 GiB`.
    pub fn in_short(&self) -> String {
        match self.property {
            Some(_) => format!("the table's, or {}", self.value),
            None => self.value.clone(),
        }
    }
}

/// `option` is named as in [`crate::Argument`]. `None` if the format lacks the option, or it has no default.
pub fn of(format: Format, action: ActionKind, option: &str) -> Option<OptionDefault> {
    use ActionKind as A;
    use Format::{Delta, Hudi, Iceberg};

    let days = |ms: i64| format!("{}d", ms / DAY_MS);
    let of_target = |share: f64| format!("{:.0}% of the target", share * 100.0);
    let (property, value) = match (action, option, format) {
        _ if !format.has(action) => return None,
        (A::FastForward, ..) => return None,
        (_, "branch", Iceberg) => (None, "main".to_owned()),
        (A::Compact, "target_size", Iceberg) => {
            (Some("write.target-file-size-bytes"), text::bytes(iceberg::TARGET_FILE_BYTES))
        }
        (A::Compact, "target_size", Delta) => (Some("delta.targetFileSize"), text::bytes(delta::TARGET_FILE_BYTES)),
        (A::Compact, "target_size", Hudi) => (None, text::bytes(hudi::TARGET_FILE_BYTES)),
        (A::Compact, "min_file_size", Hudi) => {
            let share = packing::MIN_FILE_SHARE * 100.0;
            (None, format!("{}, or {share:.0}% of a given target", text::bytes(hudi::MIN_FILE_BYTES)))
        }
        (A::Compact, "min_file_size", _) => (None, of_target(packing::MIN_FILE_SHARE)),
        (A::Compact, "max_file_size", Iceberg | Delta) => (None, of_target(packing::MAX_FILE_SHARE)),
        (A::Compact, "min_input_files", Delta) => (None, delta::MIN_INPUT_FILES.to_string()),
        (A::Compact | A::RewriteDeletes, "min_input_files", _) => (None, packing::MIN_INPUT_FILES.to_string()),
        (A::Compact, "max_file_group_size", Hudi) => (None, text::bytes(hudi::MAX_GROUP_BYTES)),
        (A::Compact, "max_file_group_size", _) => (None, text::bytes(packing::MAX_GROUP_BYTES)),
        (A::Compact, "sort", Iceberg) => (None, "the table's sort order".to_owned()),
        (A::Compact, "sort", Delta) => (None, "its clustering columns, if any".to_owned()),
        (A::Compact, "sort", Hudi) => (None, "unsorted".to_owned()),
        (A::Compact, "delete_file_threshold", Iceberg | Delta) => (None, "no limit".to_owned()),
        (A::Compact, "delete_ratio_threshold", Iceberg) => (None, iceberg::DELETE_RATIO.to_string()),
        (A::Compact, "delete_ratio_threshold", Delta) => (None, delta::DELETE_RATIO.to_string()),
        (A::Compact, "max_commits", Iceberg) => (None, iceberg::MAX_COMMITS.to_string()),
        (A::RewriteManifests, "target_size", _) => {
            (Some("commit.manifest.target-size-bytes"), text::bytes(iceberg::MANIFEST_BYTES))
        }
        (A::RewriteManifests, "spec_id", _) => (None, "all".to_owned()),
        (A::Expire, "older_than", Iceberg) => {
            (Some("history.expire.max-snapshot-age-ms"), days(iceberg::SNAPSHOT_AGE_MS))
        }
        (A::Expire, "older_than", Delta) => {
            (Some("delta.deletedFileRetentionDuration"), days(delta::FILE_RETENTION_MS))
        }
        (A::Expire, "older_than", Hudi) => (None, "by the number of commits".to_owned()),
        (A::Expire, "retain_last", Iceberg) => {
            (Some("history.expire.min-snapshots-to-keep"), iceberg::SNAPSHOTS_TO_KEEP.to_string())
        }
        (A::Expire, "retain_last", Delta) => (None, "1".to_owned()),
        (A::Expire, "retain_last", Hudi) => (None, hudi::RETAINED_COMMITS.to_string()),
        (A::Orphans, "older_than", _) => (None, days(iceberg::ORPHAN_AGE_MS)),
        (A::CleanLog, "older_than", _) => (Some("delta.logRetentionDuration"), days(delta::LOG_RETENTION_MS)),
        (A::Create, "format_version", _) => (None, iceberg::FORMAT_VERSION.to_string()),
        _ => return None,
    };
    Some(OptionDefault { property, value })
}

/// An option's defaults in these formats, like `Iceberg and Hudi: 5; Delta Lake: 2`. One that all share stands alone.
pub fn across(formats: &[Format], action: ActionKind, option: &str) -> Option<String> {
    let mut groups: Vec<(OptionDefault, Vec<&str>)> = Vec::new();
    for format in formats {
        let Some(default) = of(*format, action, option) else { continue };
        match groups.iter_mut().find(|(known, _)| *known == default) {
            Some((_, titles)) => titles.push(format.title()),
            None => groups.push((default, vec![format.title()])),
        }
    }
    match groups.as_slice() {
        [] => None,
        [(only, _)] => Some(only.in_full()),
        several => {
            let parts =
                several.iter().map(|(default, titles)| format!("{}: {}", titles.join(" and "), default.in_full()));
            Some(parts.collect::<Vec<_>>().join("; "))
        }
    }
}

/// The same in every format.
pub fn everywhere(action: ActionKind, option: &str) -> Option<String> {
    across(&[Format::Iceberg, Format::Delta, Format::Hudi], action, option)
}
