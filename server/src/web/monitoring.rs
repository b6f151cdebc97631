//! What a load balancer and Prometheus ask: `/healthz`, `/readyz` and `/metrics`.

use axum::{
    Extension, Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::get,
};
use lakeward_core::Lakeward;
use lakeward_model::{Actor, Error, ErrorKind, Vitals};

use super::blocking;

const JOB_STATES: [&str; 7] = ["queued", "running", "done", "refused", "cancelled", "failed", "unknown"];
const SEVERITIES: [&str; 3] = ["critical", "warning", "info"];
const STEP_OUTCOMES: [&str; 3] = ["done", "skipped", "failed"];

/// They tell nothing but yes or no, so they need no sign-in, and answer under any host name.
pub(super) fn probes(lakeward: &Lakeward) -> Router {
    Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(readiness)).with_state(lakeward.clone())
}

/// The caller puts it behind the sign-in.
pub(super) fn metrics(lakeward: &Lakeward) -> Router {
    Router::new().route("/metrics", get(scrape)).with_state(lakeward.clone())
}

async fn readiness(State(lakeward): State<Lakeward>) -> (StatusCode, &'static str) {
    match blocking(move || lakeward.ensure_ready()).await {
        Ok(()) => (StatusCode::OK, "ready\n"),
        Err(error) => {
            tracing::warn!("Not ready: {error}");
            (
                StatusCode::SERVICE_UNAVAILABLE,
                "not ready: the ledger cannot be written; the server's log has the cause\n",
            )
        }
    }
}

async fn scrape(State(lakeward): State<Lakeward>, Extension(actor): Extension<Actor>) -> Response {
    match blocking(move || lakeward.vitals(&actor)).await {
        Ok(vitals) => {
            ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], exposition(&vitals)).into_response()
        }
        Err(Error { kind: ErrorKind::Denied, message, .. }) => (StatusCode::FORBIDDEN, message).into_response(),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, error.message).into_response(),
    }
}

/// No label holds a user's text, and their number does not grow with the tables.
fn exposition(vitals: &Vitals) -> String {
    let family = |name: &str, help: &str, samples: Vec<(String, String)>| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let lines = samples.iter().map(|(labels, value)| format!("lakeward_{name}{labels} {value}\n"));
        format!("# HELP lakeward_{name} {help}\n# TYPE lakeward_{name} {kind}\n{}", lines.collect::<String>())
    };
    let fleet = &vitals.fleet;
    let counts = [
        ("tables", "Tables in the index.", fleet.tables),
        ("unreadable_tables", "Tables that the index could not read.", fleet.unreadable),
        ("damaged_tables", "Tables that their last check did not find whole.", vitals.damaged_tables),
        ("source_problems", "Sources and folders that the index could not list.", vitals.source_problems),
        ("failed_policies", "Policies that are on, and whose last run failed.", vitals.failed_policies),
        ("live_bytes", "Bytes in live files.", fleet.bytes),
        ("data_files", "Live data files.", fleet.data_files),
        ("files_to_save", "Files that compaction would save.", fleet.files_to_save),
        ("history_bytes", "Estimated bytes that only history holds.", fleet.history_bytes),
        ("suspicious_commits", "Flagged changes that nobody has acknowledged.", fleet.suspicious_commits),
        (
            "watcher_problems",
            "Sources and tables that the watcher's last round could not read.",
            vitals.watcher_problems,
        ),
        ("ledger_entries_total", "Entries written to the ledger, sealed ones too.", vitals.ledger_entries),
        ("undelivered_notices", "Notices that a webhook has not accepted yet.", vitals.undelivered_notices),
        ("state_bytes", "Size of the state database, which holds the ledger.", vitals.state_bytes),
    ];
    let lags = [
        ("watcher_lag_seconds", "Age of the oldest change that the ledger may lack.", vitals.watcher_lag_ms),
        ("index_lag_seconds", "Age of the oldest change that the index may lack.", vitals.index_lag_ms),
    ];
    let labelled = |label: &str, values: &[&str], counts: &[(String, u64)]| {
        let sample = |value: &&str| {
            let count = counts.iter().find(|(own, _)| own == value).map_or(0, |(_, count)| *count);
            (format!("{{{label}=\"{value}\"}}"), count.to_string())
        };
        values.iter().map(sample).collect()
    };
    let jobs = family("jobs", "Jobs by state.", labelled("state", &JOB_STATES, &vitals.jobs));
    let steps = labelled("outcome", &STEP_OUTCOMES, &vitals.policy_steps);
    let steps = family("policy_steps", "Steps of policies in the last 24 hours, by outcome.", steps);
    let incidents = labelled("severity", &SEVERITIES, &vitals.open_incidents);
    let incidents = family("open_incidents", "Incidents that nobody has repaired or acknowledged.", incidents);
    let counts = counts.map(|(name, help, count)| family(name, help, vec![(String::new(), count.to_string())]));
    let lags = lags.map(|(name, help, ms)| {
        family(name, help, Vec::from_iter(ms.map(|ms| (String::new(), (ms as f64 / 1000.0).to_string()))))
    });
    [counts.concat(), lags.concat(), incidents, jobs, steps].concat()
}
