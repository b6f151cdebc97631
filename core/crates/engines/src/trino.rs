//! Trino's client protocol: post a statement, then follow its next address until there is none.

use std::time::Duration;

use base64::{Engine as _, prelude::BASE64_STANDARD};
use lakeward_model::{Error, ErrorKind, Result};
use lakeward_storage::{
    Monitor,
    http::{Method, Request, Url},
};
use serde::Deserialize;

use crate::{CANCEL_PATIENCE, Engine, Marking, Work, report};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    id: String,
    next_uri: Option<String>,
    #[serde(default)]
    stats: Statistics,
    error: Option<Failure>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Statistics {
    completed_splits: u64,
    total_splits: u64,
}

#[derive(Deserialize)]
struct Failure {
    #[serde(default)]
    message: String,
}

struct Client<'a> {
    engine: &'a Engine,
    job: &'a str,
    monitor: &'a dyn Monitor,
}

pub(crate) fn run(engine: &Engine, work: &Work, job: &str, monitor: &dyn Monitor, marking: Marking<'_>) -> Result<()> {
    let client = Client { engine, job, monitor };
    client.post(&work.check, &[]).and_then(|first| client.follow(first)).map_err(|error| engine.unready(error))?;
    // Trino starts a statement only when its next address is first asked for.
    let first = client.post(&work.statement, &work.session).map_err(|error| engine.unready(error))?;
    marking("trino_query_id", &first.id)?;
    client.follow(first)
}

impl Client<'_> {
    fn post(&self, statement: &str, session: &[String]) -> Result<Answer> {
        let request = self.request(Method::POST, "/v1/statement");
        let request =
            if session.is_empty() { request } else { request.with_header("x-trino-session", session.join(",")) };
        self.ask(&request.with_body("text/plain; charset=utf-8", statement.to_owned()))
    }

    fn follow(&self, mut answer: Answer) -> Result<()> {
        loop {
            if let Some(failure) = answer.error {
                return Err(self.engine.error(ErrorKind::Failed, "failed", &failure.message));
            }
            let Some(next) = answer.next_uri else { return Ok(()) };
            // Only the path is taken, so that the login never goes to a host that nobody configured.
            let next = Url::parse(&next).map_err(|cause| self.lost(&cause.to_string()))?;
            if self.monitor.proceed().is_err() {
                let stopped = self.request(Method::DELETE, next.path()).send(CANCEL_PATIENCE);
                let is_stopped = stopped.is_ok_and(|response| response.is_success());
                return Err(if is_stopped {
                    self.engine.cancelled()
                } else {
                    self.lost("it did not confirm the cancellation")
                });
            }
            report(self.monitor, self.engine, answer.stats.completed_splits, answer.stats.total_splits);
            answer = self.ask(&self.request(Method::GET, next.path()))?;
        }
    }

    fn request(&self, method: Method, path: &str) -> Request {
        let (mut url, login, user) = (self.engine.url.clone(), &self.engine.login, self.engine.user());
        url.set_path(path);
        let request = Request::new(method, url)
            .with_header("x-trino-user", user)
            .with_header("x-trino-source", "lakeward")
            .with_header("x-trino-client-info", format!("job {}", self.job));
        match (&login.token, &login.password) {
            (Some(token), _) => request.with_header("authorization", format!("Bearer {token}")),
            (None, Some(password)) => request.with_header(
                "authorization",
                format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))),
            ),
            (None, None) => request,
        }
    }

    /// Both calls can be repeated: a page is served again, and a statement whose answer was lost never starts.
    fn ask(&self, request: &Request) -> Result<Answer> {
        let response = request.send(Duration::from_secs(120)).map_err(|failure| self.lost(&failure.cause))?;
        if !response.is_success() {
            return Err(self.lost(&format!(
                "it answered {} {}",
                response.status,
                String::from_utf8_lossy(&response.body)
            )));
        }
        serde_json::from_slice(&response.body).map_err(|_| self.lost("its answer is not Trino's"))
    }

    fn lost(&self, cause: &str) -> Error {
        self.engine.error(ErrorKind::Unknown, "cannot be reached", cause)
    }
}
