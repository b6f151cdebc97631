//! Plans the removal of a branch's duplicate rows.

use lakeward_model::{DedupeRequest, PlanDetail, Preview, Result};
use lakeward_table::merge::{self, DEDUPE_TITLE, NO_DUPLICATES, Source};

use super::{commit::RowCommit, source::Rows};
use crate::{Table, ops::Draft, spec::snapshot::DEDUPLICATED};

pub(in crate::ops) fn plan(table: &Table, request: &DedupeRequest, basis: Option<i64>) -> Result<Draft> {
    let rows = Rows::new(table, request.branch.as_deref(), basis, &[])?;
    let merged = merge::dedupe(&rows, request)?;
    if merged.has_nothing_to_do() {
        let mut draft = Draft::nothing(rows.head(), DEDUPE_TITLE, NO_DUPLICATES.to_owned());
        draft.preview.warnings = merged.warnings;
        return Ok(draft);
    }
    let summary = format!("Branch {} would get a new snapshot that has {}.", rows.branch, merged.what_stays());
    let (mark, done) = ((DEDUPLICATED, "true".to_owned()), "Removed the duplicate rows".to_owned());
    let commit = RowCommit { rows, merged, start: None, mark, done, column: None };
    let detail = PlanDetail::of_files(commit.merged.files(commit.thinning()?.fate()));
    commit.draft(Preview::new(DEDUPE_TITLE, summary, "can be reverted", detail))
}
