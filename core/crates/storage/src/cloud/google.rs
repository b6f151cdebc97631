//! Sets up the client for a bucket on Google Cloud Storage, and gets Google's access tokens.

use lakeward_model::{Cause, Error, Result};
use object_store::gcp::{GcpCredentialProvider, GoogleCloudStorageBuilder};
use serde_json::Value as Json;

use super::{
    bucket::{Bucket, Keys, SetUp, Slot, built, ensure_instance, unusable},
    explain,
    federation::Federation,
    transport::Transport,
};
use crate::{Properties, block_on, http::parse_url};

pub(super) fn bucket(set_up: SetUp<'_>) -> Result<Bucket> {
    let (SetUp { name, properties, retry, transport, .. }, slot) = (set_up, Slot::empty());
    let mut builder = GoogleCloudStorageBuilder::new()
        .with_bucket_name(name)
        .with_credentials(slot.clone())
        .with_retry(retry)
        .with_http_connector(transport);
    if let Some(host) = properties.get("gcs.service.host") {
        builder = builder.with_base_url(parse_url(host, "gcs.service.host")?.as_str().trim_end_matches('/'));
    }
    if properties.get("gcs.oauth2.token").is_some() {
        built(builder.build(), Keys::Bearer(slot))
    } else if properties.flag("gcs.no-auth") == Some(true) {
        built(builder.with_skip_signature(true).build(), Keys::Fixed)
    } else {
        built(builder.build(), Keys::Google(slot, GoogleTokens::new(&properties, None)?))
    }
}

pub struct GoogleTokens(Issuer);

enum Issuer {
    /// A service account's key, gcloud's sign-in, or the machine.
    Usual(GcpCredentialProvider),
    Federation(Box<Federation>),
}

impl GoogleTokens {
    /// `file` comes before the file of credentials that the properties or the environment name.
    pub fn new(properties: &Properties, file: Option<String>) -> Result<Self> {
        let usual_file = || {
            let file = std::env::home_dir()?.join(".config/gcloud/application_default_credentials.json");
            file.exists().then(|| file.display().to_string())
        };
        let named = || properties.first(&["gcs.credentials-file"], &["GOOGLE_APPLICATION_CREDENTIALS"]);
        let mut builder = GoogleCloudStorageBuilder::new()
            .with_bucket_name("none")
            .with_http_connector(Transport::for_tokens(properties)?);
        match file.or_else(named).or_else(usual_file) {
            Some(file) => {
                let content = std::fs::read(&file).map_err(|cause| Error::unreadable(&file, cause, Cause::Rejected))?;
                let account: Json = serde_json::from_slice(&content).unwrap_or_default();
                if account["type"] == "external_account" {
                    return Ok(Self(Issuer::Federation(Box::new(Federation::new(file, account, properties.link()?)))));
                }
                builder = builder.with_application_credentials(file);
            }
            None => ensure_instance(properties, "Google Cloud", "gcs.oauth2.token or GOOGLE_APPLICATION_CREDENTIALS")?,
        }
        Ok(Self(Issuer::Usual(builder.build().map_err(unusable)?.credentials().clone())))
    }

    pub fn get(&self) -> Result<String> {
        let token = match &self.0 {
            Issuer::Usual(provider) => match block_on(provider.get_credential()) {
                Ok(credential) => Ok(credential.bearer.clone()),
                Err(cause) => Err(format!("{}. Check the credentials", explain(&cause).0)),
            },
            Issuer::Federation(federation) => federation.token(),
        };
        // A new sign-in may mend it, so nothing behind these credentials may be taken for lost.
        token.map_err(|cause| Error::failed(format!("Google gave no token: {cause}.")).caused_by(Cause::Unavailable))
    }
}
