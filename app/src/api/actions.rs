//! Server functions for plans and jobs.

use std::time::Duration;

use lakeward_model::{Confirmation, Job, JobId, Page, Paging, Plan, Request, TableId};
use leptos::{prelude::*, server_fn::codec::Json};

use super::{Failure, call};

/// Long enough for most refusals and rollbacks, which then need no progress page.
const PATIENCE: Duration = Duration::from_secs(1);

#[server(endpoint = "plan", input = Json)]
pub async fn make_plan(table: TableId, request: Request) -> Result<Plan, Failure> {
    call(move |lakeward, actor| lakeward.planner.plan(actor, &table, &request)).await
}

/// Starts a job and returns it as it stands a moment later.
#[server(endpoint = "start_job", input = Json)]
pub async fn start_job(table: TableId, request: Request, confirmation: Confirmation) -> Result<Job, Failure> {
    call(move |lakeward, actor| {
        lakeward.jobs.wait(actor, &lakeward.jobs.start(actor, &table, &request, &confirmation)?, PATIENCE)
    })
    .await
}

#[server(endpoint = "cancel_job", input = Json)]
pub async fn cancel_job(job: JobId) -> Result<(), Failure> {
    call(move |lakeward, actor| lakeward.jobs.cancel(actor, &job)).await
}

#[server(endpoint = "job", input = Json)]
pub async fn load_job(job: JobId) -> Result<Job, Failure> {
    call(move |lakeward, actor| lakeward.jobs.job(actor, &job)).await
}

#[server(endpoint = "jobs", input = Json)]
pub async fn load_jobs(paging: Paging) -> Result<Page<Job>, Failure> {
    call(move |lakeward, actor| lakeward.jobs.jobs(actor, paging)).await
}

#[server(endpoint = "acknowledge", input = Json)]
pub async fn acknowledge(table: TableId, key: String, reason: String) -> Result<(), Failure> {
    call(move |lakeward, actor| lakeward.ledger.acknowledge(actor, &table, &key, &reason)).await
}

/// Queues one job for each table, with the plan that was shown for it. Returns why any could not be queued.
#[server(endpoint = "start_many", input = Json)]
pub async fn start_many(
    plans: Vec<(TableId, String)>,
    request: Request,
    reason: String,
) -> Result<Vec<String>, Failure> {
    call(move |lakeward, actor| {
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
    })
    .await
}
