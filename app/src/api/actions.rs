//! Server functions for plans and jobs.

use std::time::Duration;

use lakeward_model::{Confirmation, Job, JobId, Page, Paging, Plan, Request, TableId};

use super::server_functions;

/// Long enough for most refusals and rollbacks, which then need no progress page.
const PATIENCE: Duration = Duration::from_secs(1);

server_functions! {
    |lakeward, actor|

    "plan" make_plan(table: TableId, request: Request) -> Plan = lakeward.planner.plan(actor, &table, &request);

    /// Starts a job and returns it as it stands a moment later.
    "start_job" start_job(table: TableId, request: Request, confirmation: Confirmation) -> Job =
        lakeward.jobs.wait(actor, &lakeward.jobs.start(actor, &table, &request, &confirmation)?, PATIENCE);

    "cancel_job" cancel_job(job: JobId) -> () = lakeward.jobs.cancel(actor, &job);

    "job" load_job(job: JobId) -> Job = lakeward.jobs.get(actor, &job);

    "jobs" load_jobs(paging: Paging) -> Page<Job> = lakeward.jobs.list(actor, paging);

    "acknowledge" acknowledge(table: TableId, key: String, reason: String) -> () =
        lakeward.incidents.acknowledge_change(actor, &table, &key, &reason);

    /// Queues one job for each table, with the plan that was shown for it. Returns why any could not be queued.
    "start_many" start_many(plans: Vec<(TableId, String)>, request: Request, reason: String) -> Vec<String> = {
        let start = |(table, plan): &(TableId, String)| {
            let confirmation =
                Confirmation { reason: reason.clone(), plan: Some(plan.clone()), ..Confirmation::default() };
            lakeward.jobs.start(actor, table, &request, &confirmation).err()
        };
        let errors: Vec<_> = plans.iter().filter_map(|plan| Some((&plan.0, start(plan)?))).collect();
        match errors.first().filter(|_| errors.len() == plans.len()) {
            Some((_, error)) => Err(error.clone()),
            None => Ok(errors.iter().map(|(table, error)| format!("{table}: {error}")).collect()),
        }
    };
}
