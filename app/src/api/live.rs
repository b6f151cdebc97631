//! The server functions that islands call from the browser.

use lakeward_model::{JobId, Progress, TableName};
use leptos::{prelude::*, server_fn::codec::Json};

use super::Failure;
#[cfg(feature = "ssr")]
use super::call;

#[server(endpoint = "find_tables", input = Json)]
pub async fn find_tables(search: String) -> Result<Vec<TableName>, Failure> {
    const SUGGESTIONS: usize = 8;
    call(move |lakeward, actor| lakeward.directory.names_like(actor, &search, SUGGESTIONS)).await
}

/// How far a job has come, or `None` once it has ended.
#[server(endpoint = "job_progress", input = Json)]
pub async fn job_progress(job: JobId) -> Result<Option<Progress>, Failure> {
    let job = call(move |lakeward, actor| lakeward.jobs.get(actor, &job)).await?;
    Ok((!job.state.has_ended()).then_some(job.progress))
}
