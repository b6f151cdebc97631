//! Judges one action on one table by its plan: worth doing or not, within the budget, and what it gains.

use std::sync::Mutex;

use lakeward_model::{
    ActionKind, Actor, CompactDetail, CompactRequest, Error, ErrorKind, Gain, Paging, Plan, PlanDetail, Receipt,
    ReceiptDetail, Request, Result, Step, StepOutcome,
    text::{self, counted},
};

use super::Rules;
use crate::{Lakeward, TableReader, lock, sources::KnownTable};

/// The bytes that compactions may still read, if there is a limit.
pub(super) struct Budget(Mutex<Option<u64>>);

impl Budget {
    pub(super) fn new(bytes: Option<u64>) -> Self {
        Self(Mutex::new(bytes))
    }

    /// The error is what is left.
    fn take(&self, bytes: u64) -> Result<(), u64> {
        match &mut *lock(&self.0) {
            Some(left) => left.checked_sub(bytes).map(|rest| *left = rest).ok_or(*left),
            None => Ok(()),
        }
    }

    /// Replaces what was taken for a plan with what its job read.
    pub(super) fn settle(&self, taken: u64, read: u64) {
        lock(&self.0).iter_mut().for_each(|left| *left = left.saturating_add(taken).saturating_sub(read));
    }
}

impl Lakeward {
    pub(super) fn preview_table(&self, actor: &Actor, rules: &Rules, known: &KnownTable, budget: &Budget) -> Vec<Step> {
        let table = match self.ensure_unpaused(actor, rules, known) {
            Ok(table) => table,
            Err(error) => return vec![without_job(known, None, &error)],
        };
        let preview = |(request, threshold): &(Request, u64)| match self
            .plan_step(actor, known, &table, request, *threshold, budget)
        {
            Ok(plan) if plan.needs_approval => {
                Step { why: format!("{} It would ask for an approval first.", plan.preview.summary), ..planned(&plan) }
            }
            Ok(plan) => planned(&plan),
            Err(error) => without_job(known, Some(request.kind()), &error),
        };
        rules.steps.iter().map(preview).collect()
    }

    /// Nobody reads each plan's warnings, so a table that may need its history is left for its own plan screen.
    pub(super) fn preview_alone(&self, actor: &Actor, known: &KnownTable, request: &Request) -> Step {
        let plan = self
            .undamaged(actor, known)
            .and_then(|table| self.plan_step(actor, known, &table, request, 0, &Budget::new(None)));
        match plan {
            Ok(plan) if plan.needs_approval => without_job(
                known,
                Some(request.kind()),
                &Error::refused("It needs a second person. Ask on the table's own plan."),
            ),
            Ok(plan) => planned(&plan),
            Err(error) => without_job(known, Some(request.kind()), &error),
        }
    }

    /// A refusal says why it is not worth doing. Otherwise the plan's bytes have been taken from the budget.
    pub(super) fn plan_step(
        &self,
        actor: &Actor,
        known: &KnownTable,
        table: &TableReader,
        request: &Request,
        threshold: u64,
        budget: &Budget,
    ) -> Result<Plan> {
        let below = |measured: String, threshold: String| {
            Err(Error::refused(format!("{measured}, and the threshold is {threshold}.")))
        };
        table.format().ensure_has(request.kind())?;
        if request.kind() == ActionKind::RewriteManifests {
            let manifests = table.manifests(Paging { page: 1, size: 1 })?.manifests.total as u64;
            if manifests < threshold {
                return below(format!("It has {}", counted(manifests, "manifest")), text::count(threshold));
            }
        }
        let plan = self.plan(actor, &known.name.id, request)?;
        let gain = planned(&plan).gain;
        match (&plan.preview.detail, request) {
            _ if plan.preview.nothing_to_do => Err(Error::refused(plan.preview.summary)),
            (PlanDetail::Procedure(_), _) => Err(Error::refused("Lakeward does not write Hudi tables.")),
            (_, Request::Compact(_)) if gain.files_saved < threshold => {
                below(format!("It would save {}", counted(gain.files_saved, "file")), text::count(threshold))
            }
            (_, Request::Expire(_)) if gain.bytes_freed < threshold => {
                below(format!("It would free {}", text::bytes(gain.bytes_freed)), text::bytes(threshold))
            }
            (PlanDetail::Compact(detail), Request::Compact(compact)) => {
                let Err(left) = budget.take(gain.bytes_read) else { return Ok(plan) };
                let over = Error::refused(format!(
                    "It would read {}, and {} of the budget is left.",
                    text::bytes(gain.bytes_read),
                    text::bytes(left)
                ));
                let partitions = partitions_within(detail, left);
                if partitions.is_empty() || detail.handover.is_some() {
                    return Err(over);
                }
                let part = self.plan(
                    actor,
                    &known.name.id,
                    &Request::Compact(CompactRequest { partitions, ..compact.clone() }),
                );
                part.ok().filter(|part| budget.take(planned(part).gain.bytes_read).is_ok()).ok_or(over)
            }
            _ => Ok(plan),
        }
    }
}

/// Whole partitions, those that save the most first, so that a table larger than the budget is done over several days.
fn partitions_within(detail: &CompactDetail, mut left: u64) -> Vec<String> {
    let mut bytes = std::collections::HashMap::new();
    detail.groups.iter().for_each(|group| *bytes.entry(&group.partition).or_insert(0) += group.input_bytes);
    let fitting = detail.groups.iter().filter(|group| {
        bytes.remove(&group.partition).and_then(|bytes| left.checked_sub(bytes)).map(|rest| left = rest).is_some()
    });
    fitting.map(|group| group.partition.clone()).collect()
}

pub(super) fn planned(plan: &Plan) -> Step {
    let gain = match &plan.preview.detail {
        PlanDetail::Compact(detail) => {
            Gain { files_saved: detail.files_saved(), bytes_read: detail.input_bytes(), ..Gain::default() }
        }
        PlanDetail::Expire(detail) => Gain { bytes_freed: detail.bytes, ..Gain::default() },
        PlanDetail::Change(detail)
            if matches!(plan.request.kind(), ActionKind::Expire | ActionKind::Orphans | ActionKind::CleanLog) =>
        {
            Gain { bytes_freed: detail.files.iter().map(|file| file.bytes).sum(), ..Gain::default() }
        }
        _ => Gain::default(),
    };
    Step {
        table: plan.table.clone(),
        action: Some(plan.request.kind()),
        outcome: StepOutcome::Planned,
        why: plan.preview.summary.clone(),
        gain,
        plan: Some(plan.id.clone()),
        job: None,
    }
}

pub(super) fn gain_of(receipt: &Receipt) -> Gain {
    match receipt.detail {
        ReceiptDetail::Compact { input_files, output_files, input_bytes, .. } => {
            Gain { files_saved: input_files.saturating_sub(output_files), bytes_read: input_bytes, ..Gain::default() }
        }
        ReceiptDetail::Expire { deleted_bytes: Some(bytes), .. } | ReceiptDetail::Files { bytes, .. } => {
            Gain { bytes_freed: bytes, ..Gain::default() }
        }
        _ => Gain::default(),
    }
}

pub(super) fn without_job(known: &KnownTable, action: Option<ActionKind>, error: &Error) -> Step {
    let outcome = if matches!(error.kind, ErrorKind::Failed | ErrorKind::Unknown) {
        StepOutcome::Failed
    } else {
        StepOutcome::Skipped
    };
    Step {
        table: known.name.clone(),
        action,
        outcome,
        why: error.message.clone(),
        gain: Gain::default(),
        plan: None,
        job: None,
    }
}
