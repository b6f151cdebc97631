//! Plans the removal of a table's duplicate rows.

use std::sync::Arc;

use lakeward_model::{ActionKind, DedupeRequest, PlanDetail, Preview, Result};
use lakeward_table::{
    merge::{self, DEDUPE_TITLE, NO_DUPLICATES, Source},
    plan::Draft,
};

use super::{commit::RowCommit, source::Rows};
use crate::{past::DEDUPLICATES, table::Table};

pub(in crate::ops) fn plan(table: &Arc<Table>, request: &DedupeRequest, basis: Option<i64>) -> Result<Draft> {
    let rows = Rows::planned(table, table.head.clone(), basis)?;
    let merged = merge::dedupe(&rows, request)?;
    if merged.has_nothing_to_do() {
        let mut draft = Draft::nothing(rows.head(), DEDUPE_TITLE, NO_DUPLICATES.to_owned());
        draft.preview.warnings = merged.warnings;
        return Ok(draft);
    }
    let summary = format!("The table would get a new version that has {}.", merged.what_stays());
    let commit = RowCommit {
        rows,
        merged,
        start: table.head.clone(),
        action: ActionKind::Dedupe,
        operation: "DEDUPLICATE",
        parameters: Vec::new(),
        mark: (DEDUPLICATES, "true".to_owned()),
        done: "Removed the duplicate rows".to_owned(),
        metadata: None,
    };
    let (detail, reversibility) =
        (PlanDetail::of_files(commit.files()), "can be reverted, until a vacuum deletes the files that it removes");
    commit.draft(Preview::new(DEDUPE_TITLE, summary, reversibility, detail))
}
