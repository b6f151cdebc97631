//! Shows what a policy, or one request, would do to many tables. Nothing changes.

use std::time::Duration;

use lakeward_catalog::KnownTable;
use lakeward_model::{
    Actor, Error, Page, Paging, Permission, Policy, PolicyPreview, Request, Result, Step, StepOutcome, TableId,
};
use lakeward_storage::Workers;

use super::{
    Policies, acting_as,
    rules::Rules,
    step::{Budget, Judged, fitted, planned, step_of, stopped, without_job},
};
use crate::access::{everywhere, somewhere};

/// Each is planned for a preview.
const MOST_PREVIEWED: usize = 200;
const PLANS_AT_ONCE: usize = 4;

impl Policies {
    /// What a run would do now to a page of its tables, whether or not the policy is on or due. Nothing changes.
    pub fn preview(&self, actor: &Actor, name: &str, policy: &Policy, paging: Paging) -> Result<PolicyPreview> {
        everywhere(actor, Permission::Operator)?;
        let rules = self.rules(name, policy)?;
        rules.ensure_possible()?;
        let listing = self.sources.whole_listing(Duration::from_secs(60));
        let (tables, problems) = self.tables_of(&rules, &listing.tables);
        let mut notes = problems.clone();
        // Otherwise the preview is empty, or a table may be missing only because its source is down.
        if !tables.is_empty() && problems.is_empty() {
            notes = rules.idle_patterns(&Vec::from_iter(listing.tables.iter().map(|known| known.name.full())));
        }
        let (page, budget) =
            (Paging { size: paging.size.min(MOST_PREVIEWED), ..paging }.cut(tables), self.budget(name, &rules)?);
        if !rules.is_within_window(self.clock.now_ms()) {
            notes.push("The window is closed now, so nothing would start yet.".to_owned());
        }
        if page.pages > 1 && rules.budget_bytes.is_some() {
            notes.push("Each page is previewed with the whole of the remaining budget.".to_owned());
        }
        let threads = if rules.budget_bytes.is_some() { 1 } else { PLANS_AT_ONCE };
        let items = Workers::new(threads)
            .map(&page.items, |known| self.preview_table(&acting_as(name), &rules, known, &budget));
        Ok(PolicyPreview { tables: Page { items, ..page.map(|_| Vec::new()) }, notes, problems })
    }

    /// The plan of one request for each of these tables. A step that would act has the id to start it with.
    pub fn preview_many(&self, actor: &Actor, tables: &[TableId], request: &Request) -> Result<Vec<Step>> {
        somewhere(actor, Permission::Operator)?;
        if tables.len() > MOST_PREVIEWED || !request.kind().is_upkeep() {
            return Err(Error::invalid(format!(
                "Only upkeep can be done in bulk, and on up to {MOST_PREVIEWED} tables. For more, write a policy."
            )));
        }
        let known =
            tables.iter().map(|id| self.directory.find(actor, id, Permission::Viewer)).collect::<Result<Vec<_>>>()?;
        Ok(Workers::new(PLANS_AT_ONCE).map(&known, |known| self.preview_alone(actor, known, request)))
    }

    fn preview_table(&self, actor: &Actor, rules: &Rules, known: &KnownTable, budget: &Budget) -> Vec<Step> {
        let table = match self.policy_gate.ensure_unpaused(actor, rules, known) {
            Ok(table) => table,
            Err(error) => return vec![stopped(known, None, &error)],
        };
        let mut steps = Vec::new();
        for (request, threshold) in &rules.steps {
            let step =
                match self.plan_step(actor, known, &table, &fitted(request, &table, &self.planner), *threshold, budget)
                {
                    Ok(Judged::Due(plan)) if plan.needs_approval => {
                        let why = format!("{} It would ask for an approval first.", plan.preview.summary);
                        Step { why, ..planned(&plan) }
                    }
                    judged => step_of(known, request, judged),
                };
            steps.push(step);
        }
        steps
    }

    /// Nobody reads each plan's warnings, so a step that would harm a repair is left for the table's own plan screen.
    fn preview_alone(&self, actor: &Actor, known: &KnownTable, request: &Request) -> Step {
        let action = Some(request.kind());
        let table = match self.policy_gate.load(actor, known) {
            Ok(table) => table,
            Err(error) => return stopped(known, action, &error),
        };
        match self.plan_step(actor, known, &table, request, 0, &Budget::new(None)) {
            Ok(Judged::Due(plan)) if plan.needs_approval => {
                let why = "It needs a second person. Ask on the table's own plan.".to_owned();
                without_job(known, action, StepOutcome::Skipped, why)
            }
            judged => step_of(known, request, judged),
        }
    }
}
