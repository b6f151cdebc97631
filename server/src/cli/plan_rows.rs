//! What a plan does to rows: printed, and written to the files that the command names.

use lakeward_model::{
    ConflictKind, OnConflict, PlanRows, Request, Result, RowEffect, TableId,
    text::{count, counted},
};

use super::{
    Invocation,
    args::RowFiles,
    exports::RowFile,
    output::{Text, cells},
    row_tables::{change_table, conflict_table},
};
use crate::api::{Backend, ExportPlan};

impl Invocation {
    /// What was written is told on standard error, so that the plan or the job stays the whole answer.
    pub(super) fn write_plan_rows(
        &self,
        backend: &Backend,
        table: &TableId,
        request: &Request,
        plan: &str,
        files: &RowFiles,
    ) -> Result<()> {
        for (rows, path) in [(PlanRows::Changes, &files.output), (PlanRows::Conflicts, &files.conflicts)] {
            let Some(path) = path else { continue };
            let (file, exact) = (RowFile::new(path, files.exact)?, files.exact);
            let (request, plan) = (request.clone(), Some(plan.to_owned()));
            let export = ExportPlan { table: table.clone(), request, plan, rows, format: file.format, exact };
            for line in file.report(self.write_rows(backend, table, export, &file)?) {
                self.output.note(&line);
            }
        }
        Ok(())
    }
}

pub(super) fn describe_rows(text: &mut Text, effect: &RowEffect) {
    if !effect.changed_columns.is_empty() {
        text.heading("Columns that would change");
        let columns = effect.changed_columns.iter().map(|changed| cells![changed.column, count(changed.rows)]);
        text.table(["Column", ">Rows"], columns);
    }
    if let Some(samples) = effect.samples.as_ref().filter(|samples| !samples.changes.is_empty()) {
        text.heading("Rows that would come back (+), leave (-) or change (< now, > afterwards)");
        change_table(text, &samples.columns, &samples.changes);
        let unlisted = effect.rows().saturating_sub(samples.changes.len() as u64);
        if unlisted > 0 {
            text.line(format!("  and {} more; --output FILE writes them all", count(unlisted)));
        }
    }
    for kind in ConflictKind::ALL {
        describe_conflicts(text, effect, kind);
    }
}

fn describe_conflicts(text: &mut Text, effect: &RowEffect, kind: ConflictKind) {
    let counts: Vec<_> = effect.conflict_kinds.iter().filter(|count| count.kind == kind).collect();
    if counts.is_empty() {
        return;
    }
    let rows = counted(counts.iter().map(|count| count.rows).sum(), "row");
    text.heading(format!("{rows} in conflict: {}", kind.describe()));
    let commits: Vec<_> = counts.iter().filter_map(|count| Some(count.commit?.to_string())).collect();
    if !commits.is_empty() {
        text.line(format!("  Later commits: {}", commits.join(", ")));
    }
    text.line(format!("  With keep-later, {}.", kind.outcome(OnConflict::KeepLater)));
    text.line(format!("  With take-earlier, {}.", kind.outcome(OnConflict::TakeEarlier)));
    let Some(samples) = &effect.samples else { return };
    let conflicts: Vec<_> = samples.conflicts.iter().filter(|conflict| conflict.kind == kind).collect();
    if !conflicts.is_empty() {
        text.line("");
        conflict_table(text, &samples.columns, &conflicts);
    }
}
