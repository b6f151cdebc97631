//! Calls the operations of another Lakeward, for `--server`.

use std::{io::Write, time::Duration};

use lakeward_model::{Error, ErrorKind, Exported, Result};
use lakeward_storage::{block_on, http::parse_url};
use reqwest::{Response, Url, header};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Download, Method, Operation, ROOT, fields};

const TOKEN_VARIABLE: &str = "LAKEWARD_TOKEN";

#[derive(Clone)]
pub(crate) struct Client {
    /// Without a slash at its end.
    pub(crate) origin: String,
    url: Url,
    token: Option<String>,
    http: reqwest::Client,
}

impl Client {
    pub(crate) fn new(address: &str) -> Result<Self> {
        let url = parse_url(address.trim(), "--server")?;
        if url.path() != "/" || url.query().is_some() || !url.username().is_empty() {
            return Err(Error::invalid(format!(
                "Write --server like https://lakeward.example.com, and put the token in {TOKEN_VARIABLE}."
            )));
        }
        let token =
            std::env::var(TOKEN_VARIABLE).ok().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
        // A redirect would turn a POST into a GET, and a repeated POST would start a second job.
        let http =
            reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).retry(reqwest::retry::never());
        let http = http.connect_timeout(Duration::from_secs(10)).build();
        let http = http.map_err(|cause| Error::failed(format!("Cannot set up HTTPS: {cause}.")))?;
        Ok(Self { origin: url.origin().ascii_serialization(), url, token, http })
    }

    pub(super) fn call<O: Operation>(&self, operation: &O) -> Result<O::Answer> {
        block_on(async {
            let response = self.send(O::METHOD, O::PATH, operation).await?;
            let body = response.bytes().await.map_err(|cause| self.broken(O::METHOD, &cause))?;
            serde_json::from_slice(&body).map_err(|cause| {
                let cause = format!("its answer cannot be read ({cause}); it may be a later Lakeward, or none");
                self.unanswered(O::METHOD, &cause)
            })
        })
    }

    /// After an error, what `out` got is incomplete.
    pub(crate) fn download<D: Download>(&self, download: &D, out: &mut dyn Write) -> Result<Option<Exported>> {
        block_on(async {
            let mut response = self.send(D::METHOD, D::PATH, download).await?;
            let exported = lakeward_app::exported_in(response.headers());
            while let Some(chunk) = response.chunk().await.map_err(|cause| self.broken(Method::Get, &cause))? {
                out.write_all(&chunk).map_err(|cause| Error::failed(format!("Cannot write the rows: {cause}.")))?;
            }
            Ok(exported)
        })
    }

    async fn send(&self, method: Method, path: &str, operation: &impl Serialize) -> Result<Response> {
        let (mut url, mut given) = (self.url.clone(), json!(operation).as_object().cloned().unwrap_or_default());
        let template = format!("{ROOT}{path}");
        let segments = template.split('/').skip(1).map(|part| {
            let field = part.strip_prefix('{').and_then(|name| given.remove(name.trim_end_matches('}')));
            field.as_ref().map_or_else(|| part.to_owned(), fields::text)
        });
        if let Ok(mut path) = url.path_segments_mut() {
            path.clear().extend(segments);
        }
        let request = match method {
            Method::Get => {
                url.query_pairs_mut().extend_pairs(fields::texts(given));
                self.http.get(url)
            }
            // A server without sign-in takes changes only from its own origin.
            Method::Post => self
                .http
                .post(url)
                .header(header::ORIGIN, &self.origin)
                .header(header::CONTENT_TYPE, "application/json")
                .body(Value::Object(given).to_string()),
        };
        let request = self.token.iter().fold(request, |request, token| request.bearer_auth(token));
        let response = request.send().await.map_err(|cause| self.broken(method, &cause))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let own = response.bytes().await.ok().and_then(|body| serde_json::from_slice(&body).ok());
        // Only a fault of the server, or of a proxy, can have come after the change.
        let method = if status.is_server_error() { method } else { Method::Get };
        Err(own.unwrap_or_else(|| self.unanswered(method, &format!("it answered {status}"))))
    }

    fn broken(&self, method: Method, error: &reqwest::Error) -> Error {
        let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
        let method = if error.is_connect() || error.is_builder() { Method::Get } else { method };
        self.unanswered(method, &causes.last().map(ToString::to_string).unwrap_or_default())
    }

    fn unanswered(&self, method: Method, cause: &str) -> Error {
        let error = Error::failed(format!("Cannot use the server {}: {cause}.", self.origin));
        match method {
            Method::Get => error,
            Method::Post => {
                error.with_kind(ErrorKind::Unknown).then("It may have acted. Look at its jobs before trying again.")
            }
        }
    }
}
