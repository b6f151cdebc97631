//! Finds out who sent a request: by a session's cookie, or by a token in its header. Sessions
//! begin with the server's link, a token in a form, or an identity provider.

use std::sync::Arc;

use axum::{
    Router,
    body::Bytes,
    extract::{RawQuery, Request, State},
    http::{HeaderMap, Method, StatusCode, header},
    middleware::{Next, from_fn_with_state},
    response::{AppendHeaders, IntoResponse, Redirect, Response},
    routing::{get, post},
};
use lakeward_core::Lakeward;
use lakeward_model::{Actor, Error, ErrorKind, Result, Via};
use subtle::ConstantTimeEq;

use super::{
    oidc::{Attempt, Provider},
    refusal,
    sessions::{Cookies, Sessions},
};
use crate::api;

const SESSION: &str = "session";
const ATTEMPT: &str = "sign-in";
const ATTEMPT_SECONDS: u32 = 600;
pub(super) const CALLBACK: &str = "/sign-in/callback";

pub(super) struct SignIn {
    pub(super) lakeward: Lakeward,
    /// The secret in the printed link, where there is one.
    pub(super) link: Option<String>,
    pub(super) provider: Option<Provider>,
    pub(super) cookies: Cookies,
    pub(super) sessions: Sessions,
}

type Shared = State<Arc<SignIn>>;

impl SignIn {
    /// The path and query at which a visitor starts.
    pub(super) fn entrance(&self) -> String {
        self.link.as_ref().map_or_else(|| "/".to_owned(), |secret| format!("/sign-in?token={secret}"))
    }

    /// Puts every route of `pages`, and its fallback, behind the sign-in.
    pub(super) fn protect(self, pages: Router) -> Router {
        let shared = Arc::new(self);
        let own = Router::new()
            .route("/sign-in", get(with_link).post(with_token))
            .route("/sign-in/provider", get(to_provider))
            .route(CALLBACK, get(from_provider))
            .route("/sign-out", post(sign_out));
        pages.layer(from_fn_with_state(shared.clone(), identify)).merge(own.with_state(shared))
    }

    async fn call<T: Send + 'static>(&self, work: impl FnOnce(&Lakeward) -> Result<T> + Send + 'static) -> Result<T> {
        let lakeward = self.lakeward.clone();
        super::blocking(move || work(&lakeward)).await
    }

    async fn actor(&self, headers: &HeaderMap) -> Result<Option<Actor>> {
        if let Some(secret) = bearer(headers).map(str::to_owned) {
            return self.call(move |lakeward| lakeward.accounts.sign_in_with_token(&secret, Via::Api)).await.map(Some);
        }
        let session =
            self.cookies.read(headers, SESSION).and_then(|secret| self.sessions.actor(secret, self.lakeward.now_ms()));
        let Some(actor) = session else { return Ok(None) };
        self.call(move |lakeward| Ok(lakeward.accounts.is_still_signed_in(&actor)?.then_some(actor))).await
    }

    /// The redirect takes any secret out of the address bar.
    fn conclude(&self, outcome: Result<Actor>, request: &HeaderMap, next: &str) -> Response {
        match outcome {
            Ok(actor) => {
                let session =
                    self.cookies.set(request, SESSION, &self.sessions.start(actor, self.lakeward.now_ms()), None);
                let cookies = [session, self.cookies.set(request, ATTEMPT, "", Some(0))];
                (AppendHeaders(cookies.map(|cookie| (header::SET_COOKIE, cookie))), Redirect::to(own_path(next)))
                    .into_response()
            }
            Err(error) => self.page(Some(error), next),
        }
    }

    fn page(&self, error: Option<Error>, next: &str) -> Response {
        error.iter().for_each(|error| tracing::warn!("A sign-in failed: {error}"));
        // The cause of a fault may name paths and hosts, which are not for strangers.
        let (status, message) = match error {
            Some(Error { kind: ErrorKind::Denied, message, .. }) => (StatusCode::UNAUTHORIZED, Some(message)),
            Some(_) => (
                StatusCode::SERVICE_UNAVAILABLE,
                Some("Signing in failed. Try again; the server's log has the cause.".to_owned()),
            ),
            None => (StatusCode::UNAUTHORIZED, None),
        };
        refusal::sign_in(status, message.as_deref(), own_path(next), self.link.is_some(), self.provider.is_some())
    }
}

/// A token of Lakeward's in the Authorization header. A proxy may put others there.
pub(super) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, secret) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(secret.trim()).filter(|secret| scheme.eq_ignore_ascii_case("bearer") && secret.starts_with("lwt_"))
}

/// Anything that a browser could take for another site becomes the first page.
fn own_path(next: &str) -> &str {
    let is_own = next.starts_with('/')
        && !next.starts_with("//")
        && next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_own && next.len() <= 1500 && !next.starts_with("/sign-") { next } else { "/" }
}

fn field(encoded: impl AsRef<[u8]>, name: &str) -> String {
    form_urlencoded::parse(encoded.as_ref())
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into_owned())
        .unwrap_or_default()
}

fn is_secret(given: &str, secret: &str) -> bool {
    !secret.is_empty() && bool::from(given.as_bytes().ct_eq(secret.as_bytes()))
}

async fn identify(State(sign_in): Shared, mut request: Request, next: Next) -> Response {
    let is_api = request.uri().path().starts_with(api::ROOT);
    let unauthorized = |error: Error| {
        (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], axum::Json(error)).into_response()
    };
    match sign_in.actor(request.headers()).await {
        Ok(Some(actor)) => {
            request.extensions_mut().insert(actor);
            next.run(request).await
        }
        Err(error) if bearer(request.headers()).is_some() && error.kind == ErrorKind::Denied => unauthorized(error),
        Ok(None) if is_api => unauthorized(Error::denied(
            "This needs a token: in the Authorization header, or for the command line in LAKEWARD_TOKEN. An admin can issue one.",
        )),
        Err(error) if is_api => {
            tracing::warn!("A sign-in failed: {error}");
            api::failure(&Error::failed("Signing in failed. Try again; the server's log has the cause."))
        }
        outcome => {
            let wanted = request.uri().path_and_query().filter(|_| request.method() == Method::GET);
            sign_in.page(outcome.err(), wanted.map_or("/", |wanted| wanted.as_str()))
        }
    }
}

async fn with_link(State(sign_in): Shared, RawQuery(query): RawQuery, headers: HeaderMap) -> Response {
    let Some(query) = query else { return sign_in.page(None, "/") };
    let outcome = match sign_in.link.as_ref().filter(|secret| is_secret(&field(&query, "token"), secret)) {
        Some(_) => sign_in.call(|lakeward| lakeward.accounts.sign_in_with_link()).await,
        None => Err(Error::denied("This sign-in link does not work. Lakeward makes a new one each time it starts.")),
    };
    sign_in.conclude(outcome, &headers, "/")
}

async fn with_token(State(sign_in): Shared, headers: HeaderMap, form: Bytes) -> Response {
    let secret = field(&form, "token");
    let outcome = sign_in.call(move |lakeward| lakeward.accounts.sign_in_with_token(&secret, Via::Browser)).await;
    sign_in.conclude(outcome, &headers, &field(&form, "next"))
}

async fn to_provider(State(sign_in): Shared, RawQuery(query): RawQuery, headers: HeaderMap) -> Response {
    let next = field(query.unwrap_or_default(), "next");
    let Some(provider) = &sign_in.provider else { return sign_in.page(None, &next) };
    match provider.begin().await {
        Ok((url, Attempt { state, nonce, verifier })) => {
            let pairs =
                [("state", state.as_str()), ("nonce", &nonce), ("verifier", &verifier), ("next", own_path(&next))];
            let attempt = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
            (
                [(header::SET_COOKIE, sign_in.cookies.set(&headers, ATTEMPT, &attempt, Some(ATTEMPT_SECONDS)))],
                Redirect::to(&url),
            )
                .into_response()
        }
        Err(error) => sign_in.page(Some(error), &next),
    }
}

async fn from_provider(State(sign_in): Shared, RawQuery(query): RawQuery, headers: HeaderMap) -> Response {
    let (query, kept) = (query.unwrap_or_default(), sign_in.cookies.read(&headers, ATTEMPT).unwrap_or_default());
    let attempt =
        Attempt { state: field(kept, "state"), nonce: field(kept, "nonce"), verifier: field(kept, "verifier") };
    let outcome = async {
        let provider = sign_in.provider.as_ref().filter(|_| is_secret(&field(&query, "state"), &attempt.state));
        let provider = provider.ok_or_else(|| {
            Error::denied("This sign-in did not begin in this browser, or took too long. Start again.")
        })?;
        let code = Some(field(&query, "code")).filter(|code| !code.is_empty());
        let code = code.ok_or_else(|| {
            tracing::warn!(error = ?field(&query, "error"), "the identity provider sent no code");
            Error::denied("The identity provider did not sign you in.")
        })?;
        let (identity, gaps) = provider.finish(attempt, code).await?;
        let actor = sign_in.call(move |lakeward| lakeward.accounts.sign_in_with_provider(identity)).await;
        actor.map_err(|refusal| gaps.iter().fold(refusal, |refusal, gap| refusal.then(&gap.message)))
    };
    sign_in.conclude(outcome.await, &headers, &field(kept, "next"))
}

async fn sign_out(State(sign_in): Shared, headers: HeaderMap) -> Response {
    if let Some(actor) = sign_in.cookies.read(&headers, SESSION).and_then(|secret| sign_in.sessions.end(secret))
        && let Err(error) = sign_in.call(move |lakeward| lakeward.accounts.sign_out(&actor)).await
    {
        tracing::warn!(%error, "a sign-out was not recorded");
    }
    ([(header::SET_COOKIE, sign_in.cookies.set(&headers, SESSION, "", Some(0)))], Redirect::to("/")).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sign_in_never_leads_to_another_site() {
        for next in [
            "//other.example",
            "/\\other.example",
            "https://other.example",
            "/\t/other.example",
            "",
            "/sign-in?token=x",
        ] {
            assert_eq!(own_path(next), "/", "{next}");
        }
        assert_eq!(own_path("/tables/a.b/rows?where=id%3D1"), "/tables/a.b/rows?where=id%3D1");
    }
}
