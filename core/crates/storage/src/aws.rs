//! Chooses among the AWS SDK's credential providers, keeps their keys fresh, and signs requests with them.
//!
//! The SDK's default chain would ask the instance metadata service unbidden, and cannot send a profile's role to
//! `sts.endpoint`. So the order of providers and the chain of roles are decided here.

use std::{
    error::Error as StdError,
    fmt::Display,
    iter::successors,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant, UNIX_EPOCH},
};

use aws_config::{
    BehaviorVersion, Region,
    ecs::EcsCredentialsProvider,
    imds::credentials::ImdsCredentialsProvider,
    meta::credentials::CredentialsProviderChain,
    profile::{Profile, ProfileFileCredentialsProvider},
    provider_config::ProviderConfig,
};
use aws_credential_types::{
    Credentials as Keys,
    provider::{ProvideCredentials, error::CredentialsError},
};
use aws_smithy_runtime_api::client::{
    http::{HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn},
    orchestrator::{HttpRequest as SdkRequest, HttpResponse as SdkResponse},
    result::ConnectorError,
};
use lakeward_model::{Cause, Error, Result};
use object_store::{
    aws::{AwsAuthorizer, AwsCredential},
    client::HttpRequest,
};
use tracing::{instrument::WithSubscriber, subscriber::NoSubscriber};

use crate::{
    Clock, Properties, SystemClock, block_on,
    errors::root_cause,
    http::{Request, element, parse_url},
};

pub(crate) const INSTANCE_SETTING: &str = "lakeward.instance-credentials";
/// Each of these lets a profile get its keys from elsewhere.
const PROVIDED: [&str; 3] = ["sso_session", "sso_start_url", "credential_process"];
const LONGEST_PROFILE_CHAIN: usize = 5;
/// Keys without an expiry are looked up again this often, since tools renew them in their files.
const USUAL_LIFE: Duration = Duration::from_secs(60);

pub struct Credentials {
    properties: Properties,
    /// What the service's own properties start with, like `s3` or `glue`.
    prefix: &'static str,
    /// The keys in use, and when to renew them.
    current: Mutex<Option<(Arc<AwsCredential>, Instant)>>,
}

impl Credentials {
    pub fn new(properties: &Properties, prefix: &'static str) -> Self {
        Self { properties: properties.clone(), prefix, current: Mutex::default() }
    }

    pub fn region(&self) -> String {
        let from_profile = || {
            let profile = profile(self.profile_name().as_deref().unwrap_or("default")).ok()??;
            profile.get("region").filter(|region| !region.is_empty()).map(str::to_owned)
        };
        let set = || self.properties.first(&["client.assume-role.region"], &["AWS_REGION", "AWS_DEFAULT_REGION"]);
        self.setting("region").or_else(set).or_else(from_profile).unwrap_or_else(|| "us-east-1".to_owned())
    }

    /// By Signature Version 4.
    pub fn sign(&self, request: Request, service: &str, region: &str) -> Result<Request> {
        signed(request, &*self.get()?, service, region)
    }

    pub(crate) fn get(&self) -> Result<Arc<AwsCredential>> {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((credential, _)) = current.as_ref().filter(|(_, renewal)| Instant::now() < *renewal) {
            return Ok(credential.clone());
        }
        let keys = checked(self.find()?)?;
        let now = UNIX_EPOCH + Duration::from_millis(SystemClock.now_ms().unsigned_abs());
        let life = keys.expiry().map_or(USUAL_LIFE, |end| end.duration_since(now).unwrap_or_default() / 5 * 4);
        let credential = Arc::new(AwsCredential {
            key_id: keys.access_key_id().into(),
            secret_key: keys.secret_access_key().into(),
            token: keys.session_token().map(Into::into),
        });
        *current = Some((credential.clone(), Instant::now() + life));
        Ok(credential)
    }

    /// For when a service has turned them down.
    pub fn forget(&self) {
        *self.current.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    fn setting(&self, name: &str) -> Option<String> {
        self.properties.first(&[&format!("{}.{name}", self.prefix), &format!("client.{name}")], &[])
    }

    fn profile_name(&self) -> Option<String> {
        self.setting("profile-name").or_else(|| self.properties.first(&[], &["AWS_PROFILE"]))
    }

    fn find(&self) -> Result<Keys> {
        let role = self.setting("role-arn").or_else(|| self.properties.first(&["client.assume-role.arn"], &[]));
        match (role, self.setting("web-identity-token-file")) {
            (Some(role), Some(file)) => self.web_identity(&role, &file),
            (None, Some(_)) => Err(Error::invalid(format!("A web identity needs {}.role-arn too.", self.prefix))),
            (Some(role), None) => {
                self.assume(self.own()?, &role, self.properties.get("client.assume-role.external-id"))
            }
            (None, None) => self.own(),
        }
    }

    fn own(&self) -> Result<Keys> {
        // All three parts come from one place, so that a token never joins another's keys.
        for prefix in [self.prefix, "client"] {
            let names = ["access-key-id", "secret-access-key", "session-token"];
            if let Some(keys) = keys(names.map(|name| self.properties.get(&format!("{prefix}.{name}"))))? {
                return Ok(keys);
            }
        }
        if let Some(name) = self.setting("profile-name") {
            return self.of_profile(&name, 0);
        }
        let variable = |name| self.properties.first(&[], &[name]);
        if let Some(keys) = keys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"].map(variable))? {
            return Ok(keys);
        }
        if let Some((role, file)) = variable("AWS_ROLE_ARN").zip(variable("AWS_WEB_IDENTITY_TOKEN_FILE")) {
            return self.web_identity(&role, &file);
        }
        match self.profile_name() {
            Some(name) => self.of_profile(&name, 0),
            None if self.properties.flag(INSTANCE_SETTING) == Some(true) => self.of_instance(),
            None if profile("default")?.is_some() => self.of_profile("default", 0),
            None => Err(self.none_found("this source")),
        }
    }

    fn of_profile(&self, name: &str, depth: usize) -> Result<Keys> {
        let subject = format!("the profile {name}");
        let Some(profile) = profile(name)?.filter(|_| depth < LONGEST_PROFILE_CHAIN) else {
            return Err(refused(&subject, "it does not exist, or its source profiles form a circle", "Correct that."));
        };
        let get = |key| profile.get(key).filter(|value| !value.is_empty());
        let own_keys = keys(["aws_access_key_id", "aws_secret_access_key", "aws_session_token"].map(get))?;
        let source = profile.get("credential_source");
        match (get("role_arn"), get("web_identity_token_file"), get("source_profile"), own_keys) {
            (Some(role), Some(file), ..) => self.web_identity(role, file),
            (Some(role), _, Some(base), _) if base != name => {
                self.assume(self.of_profile(base, depth + 1)?, role, get("external_id"))
            }
            (Some(role), _, _, Some(keys)) => self.assume(keys, role, get("external_id")),
            (None, _, _, Some(keys)) => Ok(keys),
            (Some(role), ..) if matches!(source, Some("Ec2InstanceMetadata" | "EcsContainer")) => {
                self.assume(self.of_instance()?, role, get("external_id"))
            }
            // The provider would follow a credential_source to the instance metadata service.
            (None, ..) if source.is_none() && PROVIDED.into_iter().any(|key| get(key).is_some()) => {
                let provider = ProfileFileCredentialsProvider::builder().configure(&self.providers()?);
                let next_step = format!("Run `aws sso login --profile {name}`, or try its credential_process alone.");
                self.ask(&subject, &next_step, provider.profile_name(name).build().provide_credentials())
            }
            _ => Err(self.none_found(&subject)),
        }
    }

    fn of_instance(&self) -> Result<Keys> {
        if self.properties.flag(INSTANCE_SETTING) != Some(true) {
            return Err(self.none_found("this source"));
        }
        let config = self.providers()?;
        let container = EcsCredentialsProvider::builder().configure(&config).build();
        let instance = ImdsCredentialsProvider::builder().configure(&config).build();
        let chain = CredentialsProviderChain::first_try("container", container).or_else("instance", instance);
        self.ask("this machine's role", "Check that it has one.", chain.provide_credentials())
    }

    fn web_identity(&self, role: &str, file: &str) -> Result<Keys> {
        let token =
            std::fs::read_to_string(file).map_err(|cause| Error::unreadable(file, cause, Cause::Unavailable))?;
        let request = self.sts(None)?.assume_role_with_web_identity().web_identity_token(token.trim());
        let answer = request.role_arn(role).role_session_name(self.session_name()).send();
        self.of_role(role, async { answer.await.map(|answer| answer.credentials) })
    }

    fn assume(&self, base: Keys, role: &str, external_id: Option<&str>) -> Result<Keys> {
        let mut request = self.sts(Some(checked(base)?))?.assume_role().set_external_id(external_id.map(Into::into));
        for (key, value) in self.properties.below("client.assume-role.tags.") {
            let tag = aws_sdk_sts::types::Tag::builder().key(key).value(value).build();
            request = request.tags(tag.map_err(|cause| Error::invalid(format!("Cannot tag the session: {cause}.")))?);
        }
        let answer = request.role_arn(role).role_session_name(self.session_name()).send();
        self.of_role(role, async { answer.await.map(|answer| answer.credentials) })
    }

    fn of_role<E: StdError + 'static>(
        &self,
        role: &str,
        answer: impl Future<Output = Result<Option<aws_sdk_sts::types::Credentials>, E>>,
    ) -> Result<Keys> {
        let (subject, next_step) = (format!("the role {role}"), "Check its trust policy, and sts.endpoint.");
        let keys =
            self.ask(&subject, next_step, answer)?.ok_or_else(|| refused(&subject, "STS sent no keys", next_step))?;
        let expiry = keys.expiration.try_into().ok();
        Ok(Keys::new(keys.access_key_id, keys.secret_access_key, Some(keys.session_token), expiry, "sts"))
    }

    fn session_name(&self) -> String {
        self.setting("role-session-name").unwrap_or_else(|| "lakeward".to_owned())
    }

    fn sts(&self, base: Option<Keys>) -> Result<aws_sdk_sts::Client> {
        let mut config = aws_sdk_sts::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new(self.region()))
            .http_client(self.transport()?);
        config.set_credentials_provider(base.map(aws_sdk_sts::config::SharedCredentialsProvider::new));
        if let Some(endpoint) = self.properties.first(&["sts.endpoint"], &["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"])
        {
            config = config.endpoint_url(parse_url(&endpoint, "sts.endpoint")?);
        }
        Ok(aws_sdk_sts::Client::from_conf(config.build()))
    }

    fn providers(&self) -> Result<ProviderConfig> {
        Ok(ProviderConfig::without_region().with_http_client(self.transport()?))
    }

    fn transport(&self) -> Result<SharedHttpClient> {
        let transport = SharedHttpConnector::new(Transport(self.properties.link()?.client()?));
        Ok(http_client_fn(move |_, _| transport.clone()))
    }

    /// The SDK's log and most of its errors stay unseen, since they quote answers and a process's output.
    fn ask<T, E: StdError + 'static>(
        &self,
        subject: &str,
        next_step: &str,
        answer: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        let (timeout, answer) = (self.properties.timeout()?, answer.with_subscriber(NoSubscriber::new()));
        let outcome = block_on(async { tokio::time::timeout(timeout, answer).await });
        outcome.map_err(|_| no_answer(subject, "lakeward.timeout ran out"))?.map_err(|error| {
            let error: &(dyn StdError + 'static) = &error;
            let mut causes = successors(Some(error), |cause| (*cause).source());
            match (causes.find_map(|cause| cause.downcast_ref::<ConnectorError>()), error.downcast_ref()) {
                (Some(failure), _) if failure.is_io() => no_answer(subject, root_cause(error)),
                (Some(_), _) | (_, Some(CredentialsError::InvalidConfiguration(_))) => {
                    refused(subject, root_cause(error), next_step)
                }
                _ => refused(subject, "it gave no credentials", next_step),
            }
        })
    }

    fn none_found(&self, subject: &str) -> Error {
        Error::failed(format!(
            "No AWS credentials were found for {subject}. Set {0}.access-key-id and {0}.secret-access-key, the usual \
             AWS_ variables, or a profile. For this machine's or container's own role, set {INSTANCE_SETTING}=true.",
            self.prefix
        ))
        .caused_by(Cause::Rejected)
    }
}

/// A new sign-in or token may mend it, so nothing behind these credentials may be taken for lost.
fn refused(subject: &str, cause: impl Display, next_step: &str) -> Error {
    Error::failed(format!("Cannot use {subject} for AWS: {cause}. {next_step}")).caused_by(Cause::Unavailable)
}

fn no_answer(subject: &str, cause: impl Display) -> Error {
    Error::failed(format!("No AWS credentials came for {subject}: {cause}. Check the connection, and try again."))
        .caused_by(Cause::Unavailable)
}

/// A section of `~/.aws/config`, with that of `~/.aws/credentials` over it.
fn profile(name: &str) -> Result<Option<Profile>> {
    let (disk, variables, files) = Default::default();
    let loading = aws_config::profile::load(&disk, &variables, &files, None).with_subscriber(NoSubscriber::new());
    let profiles = block_on(loading)
        .map_err(|cause| refused("the profiles", root_cause(&cause).to_string().replace("\n ", ""), "Correct it."))?;
    Ok(profiles.get_profile(name).cloned())
}

fn keys([id, secret, token]: [Option<impl Into<String>>; 3]) -> Result<Option<Keys>> {
    match (id, secret) {
        (None, None) => Ok(None),
        (Some(id), Some(secret)) => Ok(Some(Keys::new(id, secret, token.map(Into::into), None, "settings"))),
        _ => Err(Error::invalid(
            "An AWS access key id and its secret access key must be given together, as in s3.access-key-id and s3.secret-access-key.",
        )),
    }
}

fn checked(keys: Keys) -> Result<Keys> {
    let parts = [keys.access_key_id(), keys.secret_access_key(), keys.session_token().unwrap_or_default()];
    if !parts.concat().bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Error::invalid("An AWS key or token has a space or a foreign character in it. Copy it again."));
    }
    Ok(keys)
}

/// Sends the SDK's requests with the shared HTTP client. A failure that may pass is an I/O error, which it retries.
#[derive(Debug)]
struct Transport(reqwest::Client);

impl HttpConnector for Transport {
    fn call(&self, request: SdkRequest) -> HttpConnectorFuture {
        let client = self.0.clone();
        HttpConnectorFuture::new(async move {
            let lost = |cause: reqwest::Error| ConnectorError::io(cause.without_url().into());
            let request = request.try_into_http1x().map_err(|cause| ConnectorError::user(cause.into()))?;
            let request = request.map(|body| body.bytes().unwrap_or_default().to_vec());
            let response = client.execute(request.try_into().map_err(lost)?).await.map_err(lost)?;
            let (status, headers) = (response.status(), response.headers().clone());
            let body = response.text().await.map_err(lost)?;
            if !status.is_success() {
                let (status, code) = (status.as_u16(), element(&body, "Code").unwrap_or_default());
                let cause = format!("the service answered {status} {code}").trim_end().into();
                let is_busy = status >= 500 || status == 429 || code == "Throttling";
                return Err(if is_busy { ConnectorError::io(cause) } else { ConnectorError::user(cause) });
            }
            let mut answer = SdkResponse::new(status.into(), body.into());
            *answer.headers_mut() = headers.try_into().unwrap_or_default();
            Ok(answer)
        })
    }
}

fn signed(request: Request, credential: &AwsCredential, service: &str, region: &str) -> Result<Request> {
    let unsigned =
        |cause: &dyn std::fmt::Display| Error::invalid(format!("Cannot sign the request to {service}: {cause}."));
    if !region.bytes().chain(service.bytes()).all(|byte| byte.is_ascii_graphic()) {
        return Err(unsigned(&"its region or service has a space or a foreign character"));
    }
    let mut draft = HttpRequest::new(request.body.clone().into());
    *draft.method_mut() = request.method.clone();
    *draft.uri_mut() = request.url.as_str().parse().map_err(|cause| unsigned(&cause))?;
    for (name, value) in &request.headers {
        let name = reqwest::header::HeaderName::try_from(name).map_err(|cause| unsigned(&cause))?;
        draft.headers_mut().insert(name, value.parse().map_err(|cause| unsigned(&cause))?);
    }
    AwsAuthorizer::new(credential, service, region)
        .try_authorize(&mut draft, None)
        .map_err(|cause| unsigned(&cause))?;
    let headers = draft
        .headers()
        .iter()
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()));
    Ok(Request { headers: headers.collect(), ..request })
}
