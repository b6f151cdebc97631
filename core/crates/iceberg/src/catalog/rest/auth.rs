//! Signs in to a REST catalog: by a token, a password, OAuth2's client credentials, Google or Entra ID.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use lakeward_model::{Error, Result};
use lakeward_storage::{
    EntraTokens, GoogleTokens, Properties,
    http::{Link, Request, parse_url},
    lock,
};
use serde_json::Value as Json;

pub(super) enum Auth {
    /// Or none at all.
    Token(Option<String>),
    Password(String, String),
    /// The request for a token, and the last one with the time to renew it, if the server said how long it lasts.
    ClientCredentials(Box<Request>, Mutex<Option<(String, Option<Instant>)>>),
    Google(Mutex<Option<GoogleTokens>>),
    Entra(Mutex<Option<EntraTokens>>),
}

impl Auth {
    /// Contacts nothing. It reads PyIceberg's `auth` and Java's `rest.auth`.
    pub(super) fn new(uri: &str, own: &Properties) -> Result<Self> {
        let kind = own.first(&["auth.type", "rest.auth.type"], &[]).unwrap_or_default().to_lowercase();
        // PyIceberg's variables spell an underscore as a dash.
        let optional = |name: &str| {
            own.first(
                &[&format!("auth.{name}"), &format!("auth.{}", name.replace('_', "-")), &format!("rest.auth.{name}")],
                &[],
            )
        };
        let required = |name: &str| optional(name).ok_or_else(|| Error::invalid(format!("Set auth.{name} too.")));
        let request = match (kind.as_str(), own.get("credential")) {
            ("noop" | "none", _) => return Ok(Self::Token(None)),
            ("basic", _) => return Ok(Self::Password(required("basic.username")?, required("basic.password")?)),
            ("google" | "org.apache.iceberg.gcp.auth.googleauthmanager", _) => {
                return Ok(Self::Google(Mutex::default()));
            }
            ("entra", _) => return Ok(Self::Entra(Mutex::default())),
            ("oauth2", _) if own.below("auth.oauth2.").next().is_some() => {
                let scope = optional("oauth2.scope");
                let mut fields = vec![("grant_type", "client_credentials")];
                fields.extend(scope.as_deref().map(|scope| ("scope", scope)));
                Request::form(parse_url(&required("oauth2.token_url")?, "auth.oauth2.token_url")?, &fields)
                    .with_password(&required("oauth2.client_id")?, &required("oauth2.client_secret")?)
            }
            ("" | "oauth2" | "legacyoauth2" | "sigv4", Some(credential)) => token_request(uri, own, credential)?,
            ("" | "oauth2" | "legacyoauth2" | "sigv4", None) => return Ok(Self::Token(own.first(&["token"], &[]))),
            _ => {
                return Err(Error::invalid(format!(
                    "Lakeward cannot sign in to a catalog by {kind}. Set auth.type to oauth2, basic, google, entra or noop, \
                     or take it out and set a token."
                )));
            }
        };
        Ok(Self::ClientCredentials(Box::new(request), Mutex::default()))
    }

    /// Whether another try may bring a better token.
    pub(super) fn can_renew(&self) -> bool {
        matches!(self, Self::ClientCredentials(..))
    }

    /// The value of the `Authorization` header, which is another than `refused` if that can be had.
    pub(super) fn header(&self, own: &Properties, link: &Link, refused: Option<&str>) -> Result<Option<String>> {
        let token = match self {
            Self::Token(None) => return Ok(None),
            Self::Token(Some(token)) => token.clone(),
            Self::Password(user, password) => return Ok(Some(lakeward_storage::http::basic(user, password))),
            Self::ClientCredentials(request, current) => {
                let mut current = lock(current);
                let is_good = |(token, renewal): &(String, Option<Instant>)| {
                    Some(bearer(token).as_str()) != refused && renewal.is_none_or(|renewal| Instant::now() < renewal)
                };
                let token = current.take().filter(is_good).map_or_else(|| fetch(request, link), Ok)?;
                current.insert(token).0.clone()
            }
            Self::Google(tokens) => {
                let names =
                    ["auth.google.credentials_path", "auth.google.credentials-path", "gcp.auth.credentials-path"];
                let mut tokens = lock(tokens);
                let ready = tokens.take().map_or_else(|| GoogleTokens::new(own, own.first(&names, &[])), Ok)?;
                tokens.insert(ready).get()?
            }
            Self::Entra(tokens) => {
                let mut tokens = lock(tokens);
                let ready = tokens.take().map_or_else(|| EntraTokens::new(own), Ok)?;
                tokens.insert(ready).get()?
            }
        };
        Ok(Some(bearer(&token)))
    }
}

pub(super) fn bearer(token: &str) -> String {
    format!("Bearer {token}")
}

fn token_request(uri: &str, own: &Properties, credential: &str) -> Result<Request> {
    let (id, secret) = credential.split_once(':').map_or((None, credential), |(id, secret)| (Some(id), secret));
    let optional = [("client_id", id), ("audience", own.get("audience")), ("resource", own.get("resource"))];
    let mut fields = vec![
        ("grant_type", "client_credentials"),
        ("client_secret", secret),
        ("scope", own.get("scope").unwrap_or("catalog")),
    ];
    fields.extend(optional.into_iter().filter_map(|(name, value)| Some((name, value?))));
    let endpoint = own.first(&["oauth2-server-uri"], &[]).unwrap_or_else(|| format!("{uri}/v1/oauth/tokens"));
    let request = Request::form(parse_url(&endpoint, "oauth2-server-uri")?, &fields);
    Ok(own.below("header.").fold(request, |request, (name, value)| request.with_header(name, value)))
}

fn fetch(request: &Request, link: &Link) -> Result<(String, Option<Instant>)> {
    let failed = |cause: String| {
        Error::failed(format!(
            "Cannot sign in to the REST catalog through {}: {cause}.",
            request.url.origin().ascii_serialization()
        ))
    };
    let asked = Instant::now();
    let response =
        request.send(link).map_err(|failure| failed(format!("its token service gave no answer: {}", failure.cause)))?;
    let body: Json = serde_json::from_slice(&response.body).unwrap_or_default();
    let token = body["access_token"].as_str().filter(|_| response.is_success()).ok_or_else(|| {
        let code = body["error"].as_str().or(body["error"]["type"].as_str()).unwrap_or_default();
        failed(format!(
            "the credential was refused ({}); check it, its scope and the token service's address",
            format!("{} {code}", response.status).trim_end()
        ))
    })?;
    let life = body["expires_in"].as_u64().map(|seconds| Duration::from_millis(seconds.saturating_mul(800)));
    Ok((token.to_owned(), life.and_then(|life| asked.checked_add(life))))
}
