//! Talks to a REST catalog: its configuration, its addresses and its errors.

use std::sync::{Arc, Mutex};

use lakeward_model::{Cause, Error, ErrorKind, Result};
use lakeward_storage::{
    Properties,
    aws::Credentials,
    http::{Link, Method, NoAnswer, Request, Response, Url, parse_url},
    lock,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value as Json;

use super::{
    auth::{Auth, bearer},
    product::Abilities,
};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const LONGEST_MESSAGE: usize = 400;

pub(super) struct Client {
    uri: String,
    own: Properties,
    link: Link,
    aws: Credentials,
    /// Settings that cannot be used fail this source's calls, and not the start.
    auth: Result<Auth>,
    config: Mutex<Option<Config>>,
}

#[derive(Clone)]
struct Config {
    /// With what the server has added to our own.
    settings: Arc<Properties>,
    abilities: Arc<Abilities>,
}

/// What a request for a table carries beyond the source's own sign-in.
#[derive(Clone, Copy, Default)]
pub(super) struct Access<'a> {
    /// The table's own.
    pub(super) token: Option<&'a str>,
    /// Asks the catalog to lend its access to storage.
    pub(super) delegated: bool,
}

pub(super) fn encoded(part: &str) -> String {
    utf8_percent_encode(part, RESERVED).to_string()
}

/// A server may say how to reach storage, but not which of this machine's files and roles to use.
pub(super) fn from_server(object: &Json) -> Properties {
    let is_local = |key: &str| {
        ["lakeward.", "sts.", "ssl.", "auth.", "gcp.auth.", "client.assume-role.tags."]
            .iter()
            .any(|start| key.starts_with(start))
            || ["-file", ".profile-name", ".role-arn", "assume-role.arn", ".authority-host", ".proxy-uri"]
                .iter()
                .any(|ending| key.ends_with(ending))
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
        let uri = uri.trim_end_matches('/').to_owned();
        Ok(Self {
            link: own.link()?,
            aws: Credentials::new(own, "rest"),
            auth: Auth::new(&uri, own),
            own: own.clone(),
            uri,
            config: Mutex::default(),
        })
    }

    pub(super) fn settings(&self) -> Result<Arc<Properties>> {
        self.config().map(|config| config.settings)
    }

    pub(super) fn abilities(&self) -> Result<Arc<Abilities>> {
        self.config().map(|config| config.abilities)
    }

    /// A table's settings: the catalog's, and what it says of this table. Only the source can turn signing off.
    pub(super) fn table_settings(&self, config: &Json) -> Result<Properties> {
        const SIGNING: &str = "s3.remote-signing-enabled";
        let own = Properties::from_iter(self.own.get(SIGNING).map(|value| (SIGNING, value)));
        Ok(overlaid(&*self.settings()?, &from_server(config)).with(&own))
    }

    fn config(&self) -> Result<Config> {
        if let Some(config) = &*lock(&self.config) {
            return Ok(config.clone());
        }
        let warehouse =
            self.own.get("warehouse").map(|name| format!("?warehouse={}", encoded(name))).unwrap_or_default();
        let url = parse_url(&format!("{}/v1/config{warehouse}", self.uri), "A REST catalog's uri")?;
        let config = self
            .answer(self.exchange(&self.own, &Request::new(Method::GET, url), Access::default())?)
            .map_err(|error| error.with_kind(ErrorKind::Failed))?;
        let mut merged = from_server(&config["defaults"]).with(&self.own);
        merged.0.insert("uri".to_owned(), self.uri.clone());
        let settings = Arc::new(overlaid(&merged, &from_server(&config["overrides"])));
        let abilities = Arc::new(Abilities::of(&settings, &config["endpoints"]));
        Ok(lock(&self.config).insert(Config { settings, abilities }).clone())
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
        self.answer(self.ask(path, Access::default())?)
    }

    pub(super) fn ask(&self, path: &str, access: Access<'_>) -> Result<Result<Response, NoAnswer>> {
        let settings = self.settings()?;
        self.exchange(&settings, &Request::new(Method::GET, self.url(&settings, path)?), access)
    }

    /// The items under `list` of every page. `path` ends in `?` or `&`. A status in `none_if` means that there are none.
    pub(super) fn get_pages(&self, path: &str, list: &str, none_if: &[u16]) -> Result<Vec<Json>> {
        let (mut all, mut tokens) = (Vec::new(), vec![String::new()]);
        loop {
            let page = match self
                .ask(&format!("{path}pageToken={}", encoded(&tokens[tokens.len() - 1])), Access::default())?
            {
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

    /// Sent once. The outer error means that it was not carried out.
    pub(super) fn post(&self, path: &str, body: &Json, access: Access<'_>) -> Result<Result<Response, NoAnswer>> {
        let settings = self.settings()?;
        let request =
            Request::new(Method::POST, self.url(&settings, path)?).with_body("application/json", body.to_string());
        self.exchange(&settings, &request, access)
    }

    /// The source's sign-in goes only to the catalog itself, or to a signer that the source names.
    pub(super) fn post_to_signer(&self, url: Url, body: &Json, access: Access<'_>) -> Result<Json> {
        let settings = self.settings()?;
        let known =
            [Some(self.uri.as_str()), settings.get("uri"), self.own.get("signer.uri"), self.own.get("s3.signer.uri")];
        let is_known =
            known.into_iter().flatten().any(|uri| Url::parse(uri).is_ok_and(|uri| uri.origin() == url.origin()));
        let request = Request::new(Method::POST, url).with_body("application/json", body.to_string());
        if is_known {
            return self.answer(self.exchange(&settings, &request, access)?);
        }
        let request =
            access.token.iter().fold(request, |request, token| request.with_header("authorization", bearer(token)));
        self.answer(request.send_once(&self.link)).map_err(|error| {
            error.then("Its signer is another server, which gets the source's sign-in only if s3.signer.uri names it.")
        })
    }

    /// A request whose token is turned down was not carried out, so it goes again with a new one.
    fn exchange(
        &self,
        settings: &Properties,
        request: &Request,
        access: Access<'_>,
    ) -> Result<Result<Response, NoAnswer>> {
        let auth = self.auth.as_ref().map_err(Clone::clone)?;
        let mut request = request.clone();
        if access.delegated {
            request = request.with_header("x-iceberg-access-delegation", "vended-credentials,remote-signing");
        }
        let send = |header: Option<&str>| {
            let request = self.authorised(settings, request.clone(), header)?;
            Ok(if request.method == Method::GET { request.send(&self.link) } else { request.send_once(&self.link) })
        };
        let header = match access.token {
            Some(token) => Some(bearer(token)),
            None => auth.header(&self.own, &self.link, None)?,
        };
        match send(header.as_deref())? {
            Ok(Response { status: 401 | 419, .. }) if access.token.is_some() || auth.can_renew() => {
                send(auth.header(&self.own, &self.link, header.as_deref())?.as_deref())
            }
            outcome => Ok(outcome),
        }
    }

    fn authorised(&self, settings: &Properties, request: Request, authorization: Option<&str>) -> Result<Request> {
        let request = request.with_header("accept", "application/json");
        let request =
            settings.below("header.").fold(request, |request, (name, value)| request.with_header(name, value));
        let is_signed =
            settings.flag("rest.sigv4-enabled") == Some(true) || settings.get("rest.auth.type") == Some("sigv4");
        let header = if is_signed { "original-authorization" } else { "authorization" };
        let request = authorization.into_iter().fold(request, |request, value| request.with_header(header, value));
        if !is_signed {
            return Ok(request);
        }
        let region = settings.first(&["rest.signing-region"], &[]).unwrap_or_else(|| self.aws.region());
        self.aws.sign(request, settings.get("rest.signing-name").unwrap_or("execute-api"), &region)
    }

    pub(super) fn answer(&self, outcome: Result<Response, NoAnswer>) -> Result<Json> {
        match outcome.map_err(|failure| self.failed(&failure.cause))? {
            response if response.is_success() => serde_json::from_slice(&response.body)
                .map(Json::Object)
                .map_err(|_| self.failed("its answer is not JSON")),
            response => Err(self.refusal(&response)),
        }
    }

    /// Only the catalog's own word means that something is absent. A proxy's 404 does not.
    pub(super) fn refusal(&self, response: &Response) -> Error {
        let Fault { is_catalogs, kind, message } = Fault::of(response);
        let cause = match response.status {
            404 if is_catalogs => {
                return Error::not_found(format!("The REST catalog at {} says: {message}.", self.uri));
            }
            404 => "there is no catalog at that path. Its address often ends in /iceberg, /catalog or /api/catalog"
                .to_owned(),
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

/// What the body of a refusal says.
pub(super) struct Fault {
    is_catalogs: bool,
    pub(super) kind: String,
    pub(super) message: String,
}

impl Fault {
    pub(super) fn of(response: &Response) -> Self {
        let body: Json = serde_json::from_slice(&response.body).unwrap_or_default();
        let [kind, message] = ["type", "message"].map(|key| body["error"][key].as_str().unwrap_or_default());
        let message = message.lines().next().unwrap_or_default().trim_end_matches('.');
        Self {
            is_catalogs: body["error"].is_object(),
            kind: kind.to_owned(),
            message: message.chars().take(LONGEST_MESSAGE).collect(),
        }
    }
}
