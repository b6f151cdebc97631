//! Talks to a REST catalog: its configuration, its addresses, signing in, and its errors.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use lakeward_model::{Cause, Error, ErrorKind, Result};
use lakeward_storage::{
    Properties,
    aws::Credentials,
    http::{Method, NoAnswer, Request, Response, Url, parse_url},
    lock,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value as Json;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const LONGEST_MESSAGE: usize = 400;

pub(super) struct Client {
    uri: String,
    own: Properties,
    timeout: Duration,
    aws: Credentials,
    /// With what the server has added to our own.
    merged: Mutex<Option<Arc<Properties>>>,
    /// When it is to be renewed, if the server said how long it lasts.
    token: Mutex<Option<(String, Option<Instant>)>>,
}

pub(super) fn encoded(part: &str) -> String {
    utf8_percent_encode(part, RESERVED).to_string()
}

/// A server may say how to reach storage, but not which of this machine's files and roles to use.
pub(super) fn from_server(object: &Json) -> Properties {
    let is_local = |key: &str| {
        key.starts_with("lakeward.")
            || key.starts_with("sts.")
            || ["-file", ".profile-name", ".role-arn", "assume-role.arn"].iter().any(|ending| key.ends_with(ending))
    };
    let pairs = object.as_object().into_iter().flatten().filter(|(key, _)| !is_local(key));
    pairs.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?))).collect()
}

/// New keys never go with an earlier session token or role.
pub(super) fn overlaid(base: &Properties, over: &Properties) -> Properties {
    let mut base = base.clone();
    if over.get("s3.access-key-id").is_some() {
        base.0.retain(|key, _| {
            !["session-token", "role-arn", "role.arn", "web-identity"].iter().any(|word| key.contains(word))
        });
    }
    base.with(over)
}

impl Client {
    pub(super) fn new(uri: &str, own: &Properties) -> Result<Self> {
        parse_url(uri, "A REST catalog's uri")?;
        Ok(Self {
            uri: uri.trim_end_matches('/').to_owned(),
            own: own.clone(),
            timeout: own.timeout()?,
            aws: Credentials::new(own, "rest"),
            merged: Mutex::default(),
            token: Mutex::default(),
        })
    }

    pub(super) fn settings(&self) -> Result<Arc<Properties>> {
        if let Some(merged) = &*lock(&self.merged) {
            return Ok(merged.clone());
        }
        let warehouse =
            self.own.get("warehouse").map(|name| format!("?warehouse={}", encoded(name))).unwrap_or_default();
        let url = parse_url(&format!("{}/v1/config{warehouse}", self.uri), "A REST catalog's uri")?;
        let config = self
            .answer(self.exchange(&self.own, &Request::new(Method::GET, url), None)?)
            .map_err(|error| error.with_kind(ErrorKind::Failed))?;
        let mut merged = from_server(&config["defaults"]).with(&self.own);
        merged.0.insert("uri".to_owned(), self.uri.clone());
        Ok(lock(&self.merged).insert(Arc::new(overlaid(&merged, &from_server(&config["overrides"])))).clone())
    }

    /// Already encoded, for a path or for `parent`.
    pub(super) fn namespace(&self, levels: &[String]) -> Result<String> {
        Ok(levels
            .iter()
            .map(|level| encoded(level))
            .collect::<Vec<_>>()
            .join(self.settings()?.get("namespace-separator").unwrap_or("%1F")))
    }

    /// `path` follows the prefix, which goes in as the server spelt it.
    fn url(&self, settings: &Properties, path: &str) -> Result<Url> {
        let prefix = settings.get("prefix").map(|prefix| format!("{}/", prefix.trim_matches('/'))).unwrap_or_default();
        if path.split(['/', '?']).any(|segment| matches!(segment, "." | "..")) {
            return Err(Error::invalid("A name that is only dots cannot be part of a REST catalog's address."));
        }
        parse_url(
            &format!("{}/v1/{prefix}{path}", settings.get("uri").unwrap_or(&self.uri).trim_end_matches('/')),
            "The catalog's own uri",
        )
    }

    pub(super) fn get(&self, path: &str) -> Result<Json> {
        self.answer(self.ask(path)?)
    }

    fn ask(&self, path: &str) -> Result<Result<Response, NoAnswer>> {
        let settings = self.settings()?;
        self.exchange(&settings, &Request::new(Method::GET, self.url(&settings, path)?), None)
    }

    /// Asks for storage credentials too. Some servers refuse the whole request if they have none to give.
    pub(super) fn get_with_credentials(&self, path: &str) -> Result<Json> {
        let settings = self.settings()?;
        let request = Request::new(Method::GET, self.url(&settings, path)?)
            .with_header("x-iceberg-access-delegation", "vended-credentials");
        match self.exchange(&settings, &request, None)? {
            Ok(Response { status: 400 | 403, .. }) => self.get(path),
            outcome => self.answer(outcome),
        }
    }

    /// The items under `list` of every page. `path` ends in `?` or `&`. A status in `none_if` means that there are none.
    pub(super) fn get_pages(&self, path: &str, list: &str, none_if: &[u16]) -> Result<Vec<Json>> {
        let (mut all, mut tokens) = (Vec::new(), vec![String::new()]);
        loop {
            let page = match self.ask(&format!("{path}pageToken={}", encoded(&tokens[tokens.len() - 1])))? {
                Ok(response) if none_if.contains(&response.status) => return Ok(Vec::new()),
                outcome => self.answer(outcome)?,
            };
            all.extend(page[list].as_array().into_iter().flatten().cloned());
            match page["next-page-token"].as_str().filter(|token| !token.is_empty()) {
                Some(token) if tokens.iter().any(|seen| seen == token) => {
                    return Err(self.failed("its pages never end"));
                }
                Some(token) => tokens.push(token.to_owned()),
                None => return Ok(all),
            }
        }
    }

    /// Sent once. The outer error means that it was not carried out. `token` is a table's own.
    pub(super) fn post(&self, path: &str, body: &Json, token: Option<&str>) -> Result<Result<Response, NoAnswer>> {
        let settings = self.settings()?;
        let request =
            Request::new(Method::POST, self.url(&settings, path)?).with_body("application/json", body.to_string());
        self.exchange(&settings, &request, token)
    }

    /// A request whose token is turned down was not carried out, so it goes again with a new one.
    fn exchange(
        &self,
        settings: &Properties,
        request: &Request,
        own_token: Option<&str>,
    ) -> Result<Result<Response, NoAnswer>> {
        let send = |token: Option<&str>| {
            let request = self.authorised(settings, request.clone(), token)?;
            Ok(if request.method == Method::GET { request.send(self.timeout) } else { request.send_once(self.timeout) })
        };
        let token = own_token.map_or_else(|| self.token(None), |token| Ok(Some(token.to_owned())))?;
        match send(token.as_deref())? {
            Ok(Response { status: 401 | 419, .. }) if own_token.is_some() || self.own.get("credential").is_some() => {
                send(self.token(token.as_deref())?.as_deref())
            }
            outcome => Ok(outcome),
        }
    }

    fn authorised(&self, settings: &Properties, request: Request, token: Option<&str>) -> Result<Request> {
        let request = request.with_header("accept", "application/json");
        let headers = settings.0.iter().filter_map(|(key, value)| Some((key.strip_prefix("header.")?, value)));
        let request = headers.fold(request, |request, (name, value)| request.with_header(name, value));
        let is_signed =
            settings.flag("rest.sigv4-enabled") == Some(true) || settings.get("rest.auth.type") == Some("sigv4");
        let header = if is_signed { "original-authorization" } else { "authorization" };
        let request =
            token.iter().fold(request, |request, token| request.with_header(header, format!("Bearer {token}")));
        if !is_signed {
            return Ok(request);
        }
        let region = settings.first(&["rest.signing-region"], &[]).unwrap_or_else(|| self.aws.region());
        self.aws.sign(request, settings.get("rest.signing-name").unwrap_or("execute-api"), &region)
    }

    /// By OAuth2's client credentials, if there are any.
    fn token(&self, refused: Option<&str>) -> Result<Option<String>> {
        let Some(credential) = self.own.get("credential") else { return Ok(self.own.first(&["token"], &[])) };
        let mut current = lock(&self.token);
        if let Some((token, _)) = current.as_ref().filter(|(token, until)| {
            Some(token.as_str()) != refused && until.is_none_or(|until| Instant::now() < until)
        }) {
            return Ok(Some(token.clone()));
        }
        let (id, secret) = credential.split_once(':').map_or((None, credential), |(id, secret)| (Some(id), secret));
        let optional =
            [("client_id", id), ("audience", self.own.get("audience")), ("resource", self.own.get("resource"))];
        let mut fields = vec![
            ("grant_type", "client_credentials"),
            ("client_secret", secret),
            ("scope", self.own.get("scope").unwrap_or("catalog")),
        ];
        fields.extend(optional.into_iter().filter_map(|(name, value)| Some((name, value?))));
        let endpoint =
            self.own.first(&["oauth2-server-uri"], &[]).unwrap_or_else(|| format!("{}/v1/oauth/tokens", self.uri));
        let headers = self.own.0.iter().filter_map(|(key, value)| Some((key.strip_prefix("header.")?, value)));
        let request = headers
            .fold(Request::form(parse_url(&endpoint, "oauth2-server-uri")?, &fields), |request, (name, value)| {
                request.with_header(name, value)
            });

        let asked = Instant::now();
        let response = request
            .send(self.timeout)
            .map_err(|failure| self.failed(&format!("its token service gave no answer: {}", failure.cause)))?;
        let body: Json = serde_json::from_slice(&response.body).unwrap_or_default();
        let token = body["access_token"].as_str().filter(|_| response.is_success()).ok_or_else(|| {
            let code = body["error"].as_str().or(body["error"]["type"].as_str()).unwrap_or_default();
            self.failed(&format!(
                "the credential was refused ({}); check credential, scope and oauth2-server-uri",
                format!("{} {code}", response.status).trim_end()
            ))
        })?;
        let until = body["expires_in"]
            .as_u64()
            .and_then(|seconds| asked.checked_add(Duration::from_millis(seconds.saturating_mul(800))));
        Ok(Some(current.insert((token.to_owned(), until)).0.clone()))
    }

    fn answer(&self, outcome: Result<Response, NoAnswer>) -> Result<Json> {
        match outcome.map_err(|failure| self.failed(&failure.cause))? {
            response if response.is_success() => serde_json::from_slice(&response.body)
                .map(Json::Object)
                .map_err(|_| self.failed("its answer is not JSON")),
            response => Err(self.refusal(&response)),
        }
    }

    /// Only the catalog's own word means that something is absent. A proxy's 404 does not.
    pub(super) fn refusal(&self, response: &Response) -> Error {
        let body: Json = serde_json::from_slice(&response.body).unwrap_or_default();
        let [kind, message] = ["type", "message"].map(|key| body["error"][key].as_str().unwrap_or_default());
        let message: String =
            message.lines().next().unwrap_or_default().trim_end_matches('.').chars().take(LONGEST_MESSAGE).collect();
        let cause = match response.status {
            404 if body["error"].is_object() => {
                return Error::not_found(format!("The REST catalog at {} says: {message}.", self.uri));
            }
            404 => "there is no catalog at that path".to_owned(),
            // The message may repeat the token.
            401 => "the token or the credential was refused, or has expired".to_owned(),
            419 => "the token has expired".to_owned(),
            403 => format!("no permission. {message}"),
            300..=399 => "it redirects; give the final address".to_owned(),
            _ => message,
        };
        self.failed(&format!(
            "{} ({})",
            cause.trim_end_matches([' ', '.']),
            format!("{} {kind}", response.status).trim_end()
        ))
        // A token may be renewed.
        .caused_by(if response.status == 401 {
            Cause::Unavailable
        } else {
            Cause::of_http_status(response.status)
        })
    }

    pub(super) fn failed(&self, cause: &str) -> Error {
        Error::failed(format!("Cannot use the REST catalog at {}: {}.", self.uri, cause.trim_start()))
    }
}
