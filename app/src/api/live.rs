//! The server functions that islands call from the browser.

use lakeward_model::{JobId, Progress, TableName};
use leptos::{prelude::*, server_fn::codec::Json};

use super::Failure;
#[cfg(feature = "ssr")]
use super::call;

/// The first few tables whose name holds `search`, ignoring case. No table is opened for it.
#[server(endpoint = "find_tables", input = Json)]
pub async fn find_tables(search: String) -> Result<Vec<TableName>, Failure> {
    const SUGGESTIONS: usize = 8;
    call(move |lakeward, actor| {
        let wanted = search.trim().to_lowercase();
        let names = lakeward.navigation(actor)?.tables.into_iter().map(|(name, _)| name);
        let matches = |name: &TableName| name.full().to_lowercase().contains(&wanted);
        Ok(names.filter(matches).take(SUGGESTIONS).collect())
    })
    .await
}

/// How far a job has come, or `None` once it has ended.
#[server(endpoint = "job_progress", input = Json)]
pub async fn job_progress(job: JobId) -> Result<Option<Progress>, Failure> {
    let job = call(move |lakeward, actor| lakeward.job(actor, &job)).await?;
    Ok((!job.state.has_ended()).then_some(job.progress))
}
