//! Shows and exports the rows of a plan, to those who may see rows.

use std::io::Write;

use lakeward_catalog::KnownTable;
use lakeward_model::{Actor, Confirmation, Error, Export, Exported, Permission, PlanRows, Request, Result, TableId};
use lakeward_table::plan::Planned;

use crate::{Planner, access::on_table, capacity::Work, row_access::RowAccess};

/// Which rows of which plan to write.
pub struct PlanExport {
    pub request: Request,
    /// The id of the plan that was shown. The export is refused unless that plan still holds.
    pub plan: Option<String>,
    pub rows: PlanRows,
    pub export: Export,
}

impl Planner {
    /// Plans, and streams the rows, also while a question is open. After an error, what `out` got is incomplete.
    pub fn export_rows(
        &self,
        actor: &Actor,
        id: &TableId,
        PlanExport { request, plan, rows: which, export }: PlanExport,
        out: &mut (dyn Write + Send),
    ) -> Result<Exported> {
        let known = self.find_for(actor, id, &request)?;
        on_table(actor, Permission::Rows, &known)?;
        self.ensure_allowed(actor, &request)?;
        self.capacity.run(Work::Gathering, None, || {
            let planned =
                self.plan_on(&known, &request, &Confirmation { plan, ..Confirmation::default() }, None, |_| Ok(()))?;
            let rows = planned.rows.as_ref().ok_or_else(|| no_rows(&planned))?;
            let noun = if which == PlanRows::Conflicts { "conflicts" } else { "rows" };
            let of = format!("the {noun} of {}", named(&request, &planned));
            self.row_access(actor, &known, &planned)
                .export(Some(&of), request.filter(), export, || rows.export(which, export, out))
        })
    }

    /// The plan stands without them, so a failure is one of its warnings.
    pub(super) fn attach_samples(&self, actor: &Actor, known: &KnownTable, request: &Request, planned: &mut Planned) {
        let Some(rows) = planned.rows.as_ref().filter(|_| actor.may(Permission::Rows, &known.name)) else { return };
        let what = format!("Viewed rows of {}", named(request, planned));
        let samples =
            self.row_access(actor, known, planned).view(&what, request.filter()).and_then(|()| rows.samples());
        match (samples, &mut planned.preview.rows) {
            (Ok(samples), Some(effect)) => effect.samples = Some(samples),
            (Ok(_), None) => {}
            (Err(error), _) => planned.preview.warn("No sample of the rows can be shown.", error.message),
        }
    }

    fn row_access<'a>(&'a self, actor: &'a Actor, known: &'a KnownTable, planned: &'a Planned) -> RowAccess<'a> {
        RowAccess { ledger: &self.ledger, actor, known, table: &*planned.table, shown: None }
    }
}

fn named(request: &Request, planned: &Planned) -> String {
    format!("the {} plan {}", request.kind().name(), planned.id)
}

fn no_rows(planned: &Planned) -> Error {
    let preview = &planned.preview;
    match &preview.question {
        Some(question) => question.refusal(),
        None if preview.nothing_to_do => Error::refused(format!("There are no rows to export. {}", preview.summary)),
        None => Error::refused(
            "This plan has read no rows, so it has none to export. A diff exports the rows in which two states differ.",
        ),
    }
}
