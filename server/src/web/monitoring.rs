//! What a load balancer and Prometheus ask: `/healthz`, `/readyz` and `/metrics`.

use axum::{
    Extension, Router,
    extract::{RawQuery, State},
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::get,
};
use lakeward_core::Lakeward;
use lakeward_model::{Actor, Error, ErrorKind};

use super::{blocking, exposition::exposition};

/// They give no detail, so they need no sign-in, and answer under any host name.
pub(super) fn probes(lakeward: &Lakeward) -> Router {
    Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(readiness)).with_state(lakeward.clone())
}

/// The caller puts it behind the sign-in.
pub(super) fn metrics(lakeward: &Lakeward, most_tables: usize) -> Router {
    Router::new().route("/metrics", get(scrape)).with_state((lakeward.clone(), most_tables))
}

/// A busy server still answers pages, so by default a load balancer keeps it.
async fn readiness(State(lakeward): State<Lakeward>, RawQuery(query): RawQuery) -> (StatusCode, &'static str) {
    match blocking(move || lakeward.ensure_ready().map(|()| lakeward.is_busy())).await {
        Ok(false) => (StatusCode::OK, "ready\n"),
        Ok(true) => {
            let is_strict = query.is_some_and(|query| query.starts_with("strict"));
            let status = if is_strict { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
            (status, "busy: scans or exports are waiting for their turn\n")
        }
        Err(error) => {
            tracing::warn!("Not ready: {error}");
            (
                StatusCode::SERVICE_UNAVAILABLE,
                "not ready: the ledger cannot be written; the server's log has the cause\n",
            )
        }
    }
}

async fn scrape(
    State((lakeward, most_tables)): State<(Lakeward, usize)>,
    Extension(actor): Extension<Actor>,
) -> Response {
    match blocking(move || Ok(exposition(&lakeward.vitals(&actor)?, most_tables))).await {
        Ok(text) => ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response(),
        Err(Error { kind: ErrorKind::Denied, message, .. }) => (StatusCode::FORBIDDEN, message).into_response(),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, error.message).into_response(),
    }
}
