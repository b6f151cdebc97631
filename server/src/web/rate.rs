//! Keeps one person's or one token's runaway script from taking the whole server.

use std::{num::NonZeroU32, sync::Arc};

use axum::{
    Extension, Json,
    extract::{Request, State},
    http::{StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use governor::{DefaultKeyedRateLimiter, Quota, clock::Clock};
use lakeward_model::{Actor, Error};

use super::refusal;
use crate::api;

pub(super) const QUOTA: Quota =
    Quota::per_second(NonZeroU32::new(500).unwrap()).allow_burst(NonZeroU32::new(10_000).unwrap());

/// By name and credential.
pub(super) type Limiter = DefaultKeyedRateLimiter<(String, Option<String>)>;

pub(super) async fn check(
    State(limiter): State<Arc<Limiter>>,
    Extension(actor): Extension<Actor>,
    request: Request,
    next: Next,
) -> Response {
    let Err(until) = limiter.check_key(&(actor.name, actor.credential)) else { return next.run(request).await };
    let retry = [(header::RETRY_AFTER, until.wait_time_from(limiter.clock().now()).as_secs() + 1)];
    if request.uri().path().starts_with(api::ROOT) {
        let error = Error::refused("You have sent too many requests, so this one was not carried out. Send fewer.");
        (StatusCode::TOO_MANY_REQUESTS, retry, Json(error)).into_response()
    } else {
        (retry, refusal::too_many()).into_response()
    }
}
