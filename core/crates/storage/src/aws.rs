//! Finds AWS credentials, keeps temporary ones fresh, and signs requests with them.
//! The instance metadata service is asked only if `lakeward.instance-credentials` is set.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use lakeward_model::{Error, Result, input};
use object_store::{
    aws::{AmazonS3Builder, AwsAuthorizer, AwsCredential, AwsCredentialProvider},
    client::HttpRequest,
};

use crate::{
    Clock, Properties, SystemClock, block_on,
    errors::root_cause,
    http::{Request, element, parse_url},
};

pub(crate) const INSTANCE_SETTING: &str = "lakeward.instance-credentials";
const LONGEST_PROFILE_CHAIN: usize = 5;
/// Keys from a file are read again this often, since tools renew them there.
const PROFILE_LIFE: Duration = Duration::from_secs(60);

type Fresh = (Arc<AwsCredential>, Duration);

pub struct Credentials {
    properties: Properties,
    /// What the service's own properties start with, like `s3` or `glue`.
    prefix: &'static str,
    current: Mutex<Option<(Instant, Fresh)>>,
    instance: Mutex<Option<AwsCredentialProvider>>,
}

/// A section of `~/.aws/config`, with that of `~/.aws/credentials` over it.
fn profile(name: &str) -> Option<Properties> {
    let section = |variable: &str, file: &str, section: &str| -> Option<Properties> {
        let path = std::env::var_os(variable)
            .map(Into::into)
            .or_else(|| Some(std::env::home_dir()?.join(".aws").join(file)))?;
        Some(
            ini::Ini::load_from_file_noescape::<std::path::PathBuf>(path)
                .ok()?
                .section(Some(section))?
                .iter()
                .collect(),
        )
    };
    let title = if name == "default" { name.to_owned() } else { format!("profile {name}") };
    [section("AWS_CONFIG_FILE", "config", &title), section("AWS_SHARED_CREDENTIALS_FILE", "credentials", name)]
        .into_iter()
        .flatten()
        .reduce(|a, b| a.with(&b))
}

fn keys(id: Option<&str>, secret: Option<&str>, token: Option<&str>) -> Result<Option<Arc<AwsCredential>>> {
    match (id, secret) {
        (None, None) => Ok(None),
        _ if [id, secret, token]
            .into_iter()
            .flatten()
            .any(|part| !part.bytes().all(|byte| byte.is_ascii_graphic())) =>
        {
            Err(Error::invalid("An AWS key or token has a space or a foreign character in it. Copy it again."))
        }
        (Some(id), Some(secret)) => Ok(Some(Arc::new(AwsCredential {
            key_id: id.into(),
            secret_key: secret.into(),
            token: token.map(Into::into),
        }))),
        _ => Err(Error::invalid("An AWS access key id and its secret access key must be given together.")),
    }
}

impl Credentials {
    pub fn new(properties: &Properties, prefix: &'static str) -> Self {
        Self { properties: properties.clone(), prefix, current: Mutex::default(), instance: Mutex::default() }
    }

    pub fn region(&self) -> String {
        let set = self
            .setting("region")
            .or_else(|| self.properties.first(&["client.assume-role.region"], &["AWS_REGION", "AWS_DEFAULT_REGION"]));
        let from_profile =
            || profile(&self.profile_name().unwrap_or_else(|| "default".to_owned()))?.first(&["region"], &[]);
        set.or_else(from_profile).unwrap_or_else(|| "us-east-1".to_owned())
    }

    /// By Signature Version 4.
    pub fn sign(&self, request: Request, service: &str, region: &str) -> Result<Request> {
        signed(request, &*self.get()?, service, region)
    }

    pub(crate) fn get(&self) -> Result<Arc<AwsCredential>> {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, (credential, _))) = current.as_ref().filter(|(since, (_, life))| since.elapsed() < *life) {
            return Ok(credential.clone());
        }
        Ok(current.insert((Instant::now(), self.find()?)).1.0.clone())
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

    fn find(&self) -> Result<Fresh> {
        let role = self.setting("role-arn").or_else(|| self.properties.first(&["client.assume-role.arn"], &[]));
        match (role, self.setting("web-identity-token-file")) {
            (Some(role), Some(file)) => self.web_identity(&role, &file),
            (None, Some(_)) => Err(Error::invalid(format!("A web identity needs {}.role-arn too.", self.prefix))),
            (Some(role), None) => {
                self.assume(&self.own()?.0, &role, self.properties.get("client.assume-role.external-id"))
            }
            (None, None) => self.own(),
        }
    }

    fn own(&self) -> Result<Fresh> {
        // All three parts come from one place, so that a token never joins another's keys.
        for prefix in [self.prefix, "client"] {
            let [id, secret, token] = ["access-key-id", "secret-access-key", "session-token"]
                .map(|name| self.properties.get(&format!("{prefix}.{name}")));
            if let Some(keys) = keys(id, secret, token)? {
                return Ok((keys, Duration::MAX));
            }
        }
        if let Some(name) = self.setting("profile-name") {
            return self.of_profile(&name, 0);
        }
        let variable = |name| self.properties.first(&[], &[name]);
        let [id, secret, token] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"].map(variable);
        if let Some(keys) = keys(id.as_deref(), secret.as_deref(), token.as_deref())? {
            return Ok((keys, Duration::MAX));
        }
        if let Some((role, file)) = variable("AWS_ROLE_ARN").zip(variable("AWS_WEB_IDENTITY_TOKEN_FILE")) {
            return self.web_identity(&role, &file);
        }
        let has_default = || {
            profile("default").is_some_and(|own| {
                own.first(&["aws_access_key_id", "role_arn", "sso_session", "credential_process"], &[]).is_some()
            })
        };
        match self.profile_name() {
            Some(name) => self.of_profile(&name, 0),
            None if self.properties.flag(INSTANCE_SETTING) == Some(true) => self.of_instance(),
            None if has_default() => self.of_profile("default", 0),
            None => Err(Error::failed(format!(
                "No AWS credentials were found. Set {0}.access-key-id and {0}.secret-access-key, the usual AWS_ variables, or a profile. \
                 For this machine's or container's own role, set {INSTANCE_SETTING}=true.",
                self.prefix
            ))),
        }
    }

    fn of_profile(&self, name: &str, depth: usize) -> Result<Fresh> {
        let own = profile(name).filter(|_| depth < LONGEST_PROFILE_CHAIN);
        let own = own.ok_or_else(|| {
            Error::failed(format!("The AWS profile {name} does not exist, or its source profiles form a circle."))
        })?;
        let keys = keys(own.get("aws_access_key_id"), own.get("aws_secret_access_key"), own.get("aws_session_token"))?;
        match (own.get("role_arn"), own.get("web_identity_token_file"), own.get("source_profile"), keys) {
            (Some(role), Some(file), ..) => self.web_identity(role, file),
            (Some(role), _, Some(source), _) if source != name => {
                self.assume(&self.of_profile(source, depth + 1)?.0, role, own.get("external_id"))
            }
            (Some(role), _, _, Some(keys)) => self.assume(&keys, role, own.get("external_id")),
            (None, _, _, Some(keys)) => Ok((keys, PROFILE_LIFE)),
            _ => Err(Error::failed(format!(
                "The AWS profile {name} has neither keys nor a role that Lakeward can assume. \
                 For single sign-on, set the variables that `aws configure export-credentials --format env` prints."
            ))),
        }
    }

    fn of_instance(&self) -> Result<Fresh> {
        let failed = |cause: object_store::Error| {
            Error::failed(format!("This machine gave no AWS credentials: {}.", root_cause(&cause)))
        };
        let mut instance = self.instance.lock().unwrap_or_else(PoisonError::into_inner);
        let provider = match &*instance {
            Some(provider) => provider.clone(),
            None => instance
                .insert(
                    AmazonS3Builder::from_env().with_bucket_name("none").build().map_err(failed)?.credentials().clone(),
                )
                .clone(),
        };
        // The provider keeps them fresh itself.
        Ok((block_on(provider.get_credential()).map_err(failed)?, Duration::ZERO))
    }

    fn web_identity(&self, role: &str, file: &str) -> Result<Fresh> {
        let token = std::fs::read_to_string(file).map_err(|cause| Error::damaged(file, cause.kind()))?;
        self.ask_sts(None, role, &[("Action", "AssumeRoleWithWebIdentity"), ("WebIdentityToken", token.trim())])
    }

    fn assume(&self, base: &AwsCredential, role: &str, external_id: Option<&str>) -> Result<Fresh> {
        let fields: Vec<_> =
            [("Action", "AssumeRole")].into_iter().chain(external_id.map(|id| ("ExternalId", id))).collect();
        self.ask_sts(Some(base), role, &fields)
    }

    fn ask_sts(&self, base: Option<&AwsCredential>, role: &str, fields: &[(&str, &str)]) -> Result<Fresh> {
        let region = self.region();
        let endpoint = self.properties.first(&["sts.endpoint"], &["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"]);
        let url =
            parse_url(&endpoint.unwrap_or_else(|| format!("https://sts.{region}.amazonaws.com")), "sts.endpoint")?;
        let session = self.setting("role-session-name").unwrap_or_else(|| "lakeward".to_owned());
        let request = Request::form(
            url,
            &[fields, &[("Version", "2011-06-15"), ("RoleArn", role), ("RoleSessionName", &session)]].concat(),
        );
        let request = match base {
            Some(base) => signed(request, base, "sts", &region)?,
            None => request,
        };
        let failed = |cause: &str| Error::failed(format!("Cannot assume the role {role}: {cause}."));
        let response = request.send(self.properties.timeout()?).map_err(|failure| failed(&failure.cause))?;
        let xml = String::from_utf8_lossy(&response.body);
        let part = |name| element(&xml, name);
        let credential =
            keys(part("AccessKeyId"), part("SecretAccessKey"), part("SessionToken"))?.filter(|_| response.is_success());
        let credential = credential
            .ok_or_else(|| failed(&format!("STS answered {} {}", response.status, part("Code").unwrap_or_default())))?;
        let left_ms = part("Expiration")
            .and_then(|time| input::time(time).ok())
            .map_or(0, |until_ms| until_ms - SystemClock.now_ms());
        Ok((credential, Duration::from_millis(left_ms.max(0).unsigned_abs() / 5 * 4)))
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
