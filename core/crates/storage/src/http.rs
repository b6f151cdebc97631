//! Blocking HTTP for catalogs and token services. Nothing is resent unless the caller says that it may be.

use std::time::Duration;

use base64::{Engine as _, prelude::BASE64_STANDARD};
use bytes::Bytes;
use lakeward_model::{Error, Result};
pub use reqwest::{Method, Url};

pub use crate::link::{Link, with_advice};
use crate::{block_on, errors::root_cause};

const RESENDS: u32 = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

pub struct Response {
    pub status: u16,
    pub body: Bytes,
    /// Seconds, or a date.
    retry_after: Option<String>,
}

pub struct NoAnswer {
    pub cause: String,
    /// Otherwise no connection was made, so the server cannot have acted.
    pub may_have_arrived: bool,
    is_timeout: bool,
}

/// `what` names the setting in an error, which leaves the text out, since it may hold a password.
pub fn parse_url(text: &str, what: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.has_host());
    url.ok_or_else(|| Error::invalid(format!("{what} must be an address that starts with https:// or http://.")))
}

/// The value of an `Authorization` header.
pub fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

impl Request {
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, headers: Vec::new(), body: Bytes::new() }
    }

    pub fn form(url: Url, fields: &[(&str, &str)]) -> Self {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        Self::new(Method::POST, url).with_body("application/x-www-form-urlencoded", body)
    }

    #[must_use]
    pub fn with_header(mut self, name: &str, value: impl Into<String>) -> Self {
        let name = name.to_ascii_lowercase();
        self.headers.retain(|(known, _)| *known != name);
        self.headers.push((name, value.into()));
        self
    }

    #[must_use]
    pub fn with_password(self, user: &str, password: &str) -> Self {
        self.with_header("authorization", basic(user, password))
    }

    #[must_use]
    pub fn with_body(self, media_type: &str, body: String) -> Self {
        Self { body: body.into(), ..self.with_header("content-type", media_type) }
    }

    pub fn send_once(&self, link: &Link) -> Result<Response, NoAnswer> {
        let client = link.client().map_err(|error| NoAnswer {
            cause: error.message.trim_end_matches('.').to_owned(),
            may_have_arrived: false,
            is_timeout: false,
        })?;
        let request = client.request(self.method.clone(), self.url.clone()).body(self.body.clone());
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let answer = block_on(async {
            let response = request.send().await?;
            let retry_after = response.headers().get("retry-after").and_then(|value| value.to_str().ok());
            Ok(Response {
                status: response.status().as_u16(),
                retry_after: retry_after.map(str::to_owned),
                body: response.bytes().await?,
            })
        });
        answer.map_err(|cause: reqwest::Error| NoAnswer {
            cause: if cause.is_timeout() {
                "it did not answer in time".to_owned()
            } else {
                with_advice(&root_cause(&cause).to_string())
            },
            may_have_arrived: !cause.is_connect() && !cause.is_builder(),
            is_timeout: cause.is_timeout(),
        })
    }

    /// For a request that does no harm twice. It backs off while the server is busy, but gives up on one that is dead.
    pub fn send(&self, link: &Link) -> Result<Response, NoAnswer> {
        let mut resends = 0;
        loop {
            let outcome = self.send_once(link);
            let asked_wait = match &outcome {
                _ if resends == RESENDS => return outcome,
                Ok(response) if matches!(response.status, 429 | 500 | 502..=504) || response.is_throttled() => {
                    response.retry_after.as_ref().and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs)
                }
                Err(failure) if failure.may_have_arrived && !failure.is_timeout => None,
                _ => return outcome,
            };
            let own_wait = Duration::from_millis(rand::random_range(100..200) << resends);
            std::thread::sleep(asked_wait.unwrap_or(own_wait).min(LONGEST_WAIT));
            resends += 1;
        }
    }
}

impl Response {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// How long the server asks to be left alone.
    pub fn retry_after_ms(&self, now_ms: i64) -> Option<i64> {
        let asked = self.retry_after.as_deref()?.trim();
        match asked.parse::<i64>() {
            Ok(seconds) => Some(seconds.saturating_mul(1000)),
            Err(_) => Some(chrono::DateTime::parse_from_rfc2822(asked).ok()?.timestamp_millis() - now_ms),
        }
    }

    /// AWS's services say so with a 400.
    fn is_throttled(&self) -> bool {
        self.status == 429 || (self.status == 400 && String::from_utf8_lossy(&self.body).contains("Throttling"))
    }
}

/// The text of the first such element in XML.
pub(crate) fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once("</")?.0.trim())
}
