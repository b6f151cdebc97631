//! Server functions for policies, pauses and bulk actions.

use lakeward_model::{
    NamedPolicy, Page, Paging, Pause, Policy, PolicyPreview, Request, Run, RunView, Step, TableId, Upkeep,
};
use leptos::{prelude::*, server_fn::codec::Json};

use super::{Failure, call};

#[server(endpoint = "policies", input = Json)]
pub async fn load_policies() -> Result<Vec<NamedPolicy>, Failure> {
    call(move |lakeward, actor| lakeward.policies.policies(actor)).await
}

#[server(endpoint = "policy", input = Json)]
pub async fn load_policy(name: String, paging: Paging) -> Result<(NamedPolicy, Page<Run>), Failure> {
    call(move |lakeward, actor| {
        Ok((lakeward.policies.policy(actor, &name)?, lakeward.policies.policy_runs(actor, &name, paging)?))
    })
    .await
}

#[server(endpoint = "run", input = Json)]
pub async fn load_run(id: u64, paging: Paging) -> Result<RunView, Failure> {
    call(move |lakeward, actor| lakeward.policies.policy_run(actor, id, paging)).await
}

#[server(endpoint = "preview_policy", input = Json)]
pub async fn preview_policy(name: String, policy: Policy, paging: Paging) -> Result<PolicyPreview, Failure> {
    call(move |lakeward, actor| lakeward.policies.preview_policy(actor, &name, &policy, paging)).await
}

#[server(endpoint = "save_policy", input = Json)]
pub async fn save_policy(
    name: String,
    policy: Policy,
    reason: String,
    #[server(default)] renames: Option<String>,
) -> Result<NamedPolicy, Failure> {
    call(move |lakeward, actor| match &renames {
        Some(former) => lakeward.policies.rename_policy(actor, former, &name, &policy, &reason),
        None => lakeward.policies.save_policy(actor, &name, &policy, &reason),
    })
    .await
}

#[server(endpoint = "delete_policy", input = Json)]
pub async fn delete_policy(name: String, reason: String) -> Result<(), Failure> {
    call(move |lakeward, actor| lakeward.policies.delete_policy(actor, &name, &reason)).await
}

#[server(endpoint = "pauses", input = Json)]
pub async fn load_pauses() -> Result<Vec<Pause>, Failure> {
    call(move |lakeward, actor| lakeward.policies.pauses(actor)).await
}

#[server(endpoint = "upkeep", input = Json)]
pub async fn load_upkeep(table: TableId) -> Result<Upkeep, Failure> {
    call(move |lakeward, actor| lakeward.policies.upkeep(actor, &table)).await
}

#[server(endpoint = "pause", input = Json)]
pub async fn pause_policies(place: String) -> Result<(), Failure> {
    call(move |lakeward, actor| lakeward.policies.pause(actor, &place, "")).await
}

#[server(endpoint = "resume_policies", input = Json)]
pub async fn resume_policies(place: String) -> Result<(), Failure> {
    call(move |lakeward, actor| lakeward.policies.resume(actor, &place, "")).await
}

#[server(endpoint = "preview_many", input = Json)]
pub async fn preview_many(tables: Vec<TableId>, request: Request) -> Result<Vec<Step>, Failure> {
    call(move |lakeward, actor| lakeward.policies.preview_many(actor, &tables, &request)).await
}
