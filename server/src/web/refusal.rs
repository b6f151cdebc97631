//! The pages for requests that do not get as far as the dashboard.

use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use lakeward_model::text;

use super::assets;

/// `next` is where to go afterwards.
pub(super) fn sign_in(
    status: StatusCode,
    error: Option<&str>,
    next: &str,
    has_link: bool,
    has_provider: bool,
) -> Response {
    let error = error
        .map(|error| format!(r#"<div class="notice bad" role="alert">{}</div>"#, text::html(error)))
        .unwrap_or_default();
    let encoded: String = form_urlencoded::byte_serialize(next.as_bytes()).collect();
    let first = match (has_provider, has_link) {
        (true, _) => format!(
            r#"<p><a class="button primary" href="/sign-in/provider?next={encoded}">Sign in with your organisation</a></p>"#
        ),
        (false, true) => {
            "<p>Open the sign-in link that Lakeward printed in its terminal, or give a token.</p>".to_owned()
        }
        (false, false) => "<p>Give the token that an admin has issued to you.</p>".to_owned(),
    };
    let form = format!(
        r#"<form class="fields" method="post" action="/sign-in"><input type="hidden" name="next" value="{}">
<label class="field"><span>Token</span><input type="password" name="token" autocomplete="current-password" required></label>
<button class="button">Sign in with a token</button></form>"#,
        text::html(next)
    );
    document(status, "Sign in to Lakeward", &format!("{error}{first}{form}"))
}

pub(super) fn unknown_host() -> Response {
    let advice = "To reach it by this name or address, start it with <code>--allow-host NAME</code>.";
    page(StatusCode::FORBIDDEN, "Lakeward does not go by this name", advice)
}

pub(super) fn foreign_origin() -> Response {
    let advice = "Nothing was changed. The Origin header must name this server. Behind a proxy, start Lakeward with \
                  <code>--allow-host NAME</code>, with the port if the address has one.";
    page(StatusCode::FORBIDDEN, "This request did not come from a Lakeward page", advice)
}

pub(super) fn too_many() -> Response {
    let advice = "Nothing was changed. Stop any script that uses your sign-in, and load this page again.";
    page(StatusCode::TOO_MANY_REQUESTS, "You have sent too many requests", advice)
}

pub(super) fn crashed() -> Response {
    let advice = "Its log has the details. If you were starting a job, look under Jobs before trying again.";
    page(StatusCode::INTERNAL_SERVER_ERROR, "Lakeward hit a bug", advice)
}

fn page(status: StatusCode, title: &'static str, advice: &'static str) -> Response {
    document(status, title, &format!("<p>{advice}</p>"))
}

fn document(status: StatusCode, title: &'static str, body: &str) -> Response {
    let assets = assets::folder();
    let html = format!(
        r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<link rel="icon" href="/{assets}/favicon.svg">
<link rel="stylesheet" href="/{assets}/lakeward.css">
</head>
<body class="gate"><main class="card"><h1>{title}</h1>{body}</main></body>
</html>"#
    );
    (status, Html(html)).into_response()
}
