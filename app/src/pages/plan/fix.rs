//! The button to the plan that a finding, a check or a share of the storage suggests.

use lakeward_model::{CompactRequest, Format, Request, RollbackRequest, TableSummary};
use leptos::prelude::AnyView;

use super::request::plan_url;
use crate::{
    formats::{action_label, words},
    widgets::action,
};

pub(crate) fn fix_button(class: &'static str, summary: &TableSummary, fix: &Request) -> AnyView {
    let (format, words) = (summary.format, words(summary.format));
    let label = match fix {
        Request::Revert(revert) if !revert.also.is_empty() => format!("Revert all {}", revert.commits().count()),
        Request::Revert { .. } => "Revert it".to_owned(),
        Request::Restore(restore) if restore.column.is_some() => "Restore the column".to_owned(),
        Request::Compact(CompactRequest { delete_file_threshold: Some(_), .. }) => {
            format!("{} to apply deletes", words.compact)
        }
        Request::Compact(_) => format!("{} files", words.compact),
        Request::Rollback(RollbackRequest { restore_schema: true, .. }) => "Change it back".to_owned(),
        Request::Rollback(_) => format!("{} to before it", words.rollback),
        other if format == Format::Iceberg => other.kind().title().to_owned(),
        other => action_label(format, other.kind()).to_owned(),
    };
    action(class, &plan_url(&summary.table.id, fix), format!("{label}…"), summary.why_unavailable(fix.kind()))
}
