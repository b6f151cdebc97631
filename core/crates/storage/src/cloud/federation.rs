//! Google's workload identity federation: another provider's token is exchanged for one of Google's.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use serde_json::{Value as Json, json};

use crate::{
    http::{Link, Method, Request, Url, parse_url},
    lock,
};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
/// What a service account's token lasts unless more is asked for.
const USUAL_SECONDS: u64 = 3600;

/// Its errors are the cause alone.
pub(super) struct Federation {
    file: String,
    /// The file's content, as `gcloud iam workload-identity-pools create-cred-config` writes it.
    account: Json,
    link: Link,
    /// With the time to renew it.
    current: Mutex<Option<(String, Instant)>>,
}

impl Federation {
    pub(super) fn new(file: String, account: Json, link: Link) -> Self {
        Self { file, account, link, current: Mutex::default() }
    }

    pub(super) fn token(&self) -> Result<String, String> {
        let (mut current, asked) = (lock(&self.current), Instant::now());
        if let Some((token, _)) = current.as_ref().filter(|(_, renewal)| asked < *renewal) {
            return Ok(token.clone());
        }
        let (token, seconds) = self.exchange()?;
        Ok(current.insert((token, asked + Duration::from_millis(seconds.min(USUAL_SECONDS) * 800))).0.clone())
    }

    /// A token, and the seconds that it lasts.
    fn exchange(&self) -> Result<(String, u64), String> {
        let stated = |key: &str| self.account[key].as_str().ok_or_else(|| format!("{} has no {key}", self.file));
        let subject = self.subject_token()?;
        let fields = [
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
            ("scope", SCOPE),
            ("audience", stated("audience")?),
            ("subject_token_type", stated("subject_token_type")?),
            ("subject_token", &subject),
        ];
        let answer = self.ask(&Request::form(url(stated("token_url")?)?, &fields))?;
        let federated = field(&answer, "access_token")?;
        let Ok(address) = stated("service_account_impersonation_url") else {
            let seconds = serde_json::from_str::<Json>(&answer).ok().and_then(|answer| answer["expires_in"].as_u64());
            return Ok((federated, seconds.unwrap_or(USUAL_SECONDS)));
        };
        let request = Request::new(Method::POST, url(address)?)
            .with_header("authorization", format!("Bearer {federated}"))
            .with_body("application/json", json!({"scope": [SCOPE]}).to_string());
        Ok((field(&self.ask(&request)?, "accessToken")?, USUAL_SECONDS))
    }

    /// Read anew each time, since its issuer replaces it.
    fn subject_token(&self) -> Result<String, String> {
        let source = &self.account["credential_source"];
        let text = match (source["file"].as_str(), source["url"].as_str()) {
            (Some(file), _) => std::fs::read_to_string(file).map_err(|cause| format!("{file}: {cause}"))?,
            (None, Some(address)) if source["environment_id"].is_null() => {
                let mut request = Request::new(Method::GET, url(address)?);
                for (name, value) in source["headers"].as_object().into_iter().flatten() {
                    request = request.with_header(name, value.as_str().unwrap_or_default());
                }
                self.ask(&request)?
            }
            _ => {
                return Err(format!(
                    "{} takes its token from AWS, a program or a certificate. Give it a file or a URL as its credential_source",
                    self.file
                ));
            }
        };
        match source["format"]["subject_token_field_name"].as_str() {
            Some(name) => field(&text, name),
            None => Ok(text.trim().to_owned()),
        }
    }

    /// A refusal's description is left out, since it may repeat the token.
    fn ask(&self, request: &Request) -> Result<String, String> {
        let host = request.url.host_str().unwrap_or_default();
        let response =
            request.send(&self.link).map_err(|failure| format!("{host} gave no answer: {}", failure.cause))?;
        let body = String::from_utf8_lossy(&response.body).into_owned();
        if response.is_success() {
            return Ok(body);
        }
        let refusal = format!("{} {}", response.status, field(&body, "error").unwrap_or_default());
        Err(format!("{host} answered {}. Check the pool's provider, and {}", refusal.trim_end(), self.file))
    }
}

fn url(text: &str) -> Result<Url, String> {
    parse_url(text, "an address in the credentials").map_err(|error| error.message.trim_end_matches('.').to_owned())
}

fn field(object: &str, name: &str) -> Result<String, String> {
    let object: Json = serde_json::from_str(object).unwrap_or_default();
    object[name].as_str().map(str::to_owned).ok_or_else(|| format!("an answer has no {name}"))
}
