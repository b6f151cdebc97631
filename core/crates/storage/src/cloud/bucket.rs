//! A client for one bucket on S3, GCS or Azure, and the credentials that it uses.

use std::{
    fmt,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use lakeward_model::{Cause, Error, Result};
use object_store::{
    CredentialProvider, ObjectStore, RetryConfig,
    aws::AwsCredential,
    azure::{AzureCredential, split_sas},
    gcp::GcpCredential,
};

use super::{Cloud, GoogleTokens, Vendor, azure, azure::sas_token, google, s3, transport::Transport};
use crate::{
    Properties,
    aws::{Credentials, INSTANCE_SETTING},
    errors::root_cause,
    lock,
};

pub(super) struct Bucket {
    pub(super) objects: Arc<dyn ObjectStore>,
    keys: Keys,
    /// The one that it was set up for, if that is not the source's.
    region: Option<String>,
    stated_region: Arc<Mutex<Option<String>>>,
}

/// Credentials that change are fetched by the blocking caller, and left in a slot for the client.
pub(super) enum Keys {
    Fixed,
    Aws(Arc<Slot<AwsCredential>>, Box<Credentials>),
    Bearer(Arc<Slot<GcpCredential>>),
    Google(Arc<Slot<GcpCredential>>, GoogleTokens),
    Sas(Arc<Slot<AzureCredential>>, String),
}

pub(super) struct Slot<T>(Mutex<Option<Arc<T>>>);

pub(super) struct SetUp<'a> {
    pub(super) name: &'a str,
    /// The source's.
    pub(super) own: &'a Properties,
    /// With the catalog's over them.
    pub(super) properties: Properties,
    pub(super) retry: RetryConfig,
    pub(super) transport: Transport,
    pub(super) vendor: Option<Arc<dyn Vendor>>,
    /// In place of what the properties say.
    pub(super) region: Option<String>,
}

impl Bucket {
    pub(super) fn new(root: &str, cloud: &Cloud, vended: &Properties, region: Option<String>) -> Result<Self> {
        let ((scheme, name), own) = (root.split_once("://").unwrap_or_default(), &cloud.properties);
        let link = own.link()?.through(own.get("s3.proxy-uri").filter(|_| scheme == "s3"));
        let retry = RetryConfig {
            max_retries: 6,
            retry_timeout: link.timeout.min(Duration::from_secs(180)),
            ..RetryConfig::default()
        };
        let transport = Transport::new(&link, cloud.limiter.clone())?;
        let (stated_region, vendor) = (transport.stated_region.clone(), cloud.vendor.clone());
        let set_up =
            SetUp { name, own, properties: own.with(vended), retry, transport, vendor, region: region.clone() };
        let bucket = match scheme {
            "s3" => s3::bucket(set_up),
            "gs" => google::bucket(set_up),
            _ => azure::bucket(set_up),
        };
        Ok(Self { region, stated_region, ..bucket? })
    }

    /// The region for which it has to be set up anew.
    pub(super) fn other_region(&self) -> Option<String> {
        lock(&self.stated_region).clone().filter(|stated| Some(stated) != self.region.as_ref())
    }

    pub(super) fn authorise(&self, own: &Properties, vended: &Properties, renew: bool) -> Result<()> {
        match &self.keys {
            Keys::Fixed => {}
            Keys::Aws(slot, _)
                if vended.get("s3.access-key-id").is_some_and(|id| Some(id) != own.get("s3.access-key-id")) =>
            {
                slot.fill(Credentials::new(vended, "s3").get()?)
            }
            Keys::Aws(slot, credentials) => {
                if renew {
                    credentials.forget();
                }
                slot.fill(credentials.get()?);
            }
            Keys::Bearer(slot) => {
                let token = vended.get("gcs.oauth2.token").or(own.get("gcs.oauth2.token")).unwrap_or_default();
                slot.fill(Arc::new(GcpCredential { bearer: token.to_owned() }));
            }
            Keys::Google(slot, tokens) => slot.fill(Arc::new(GcpCredential { bearer: tokens.get()? })),
            Keys::Sas(slot, host) => {
                let pairs = split_sas(&sas_token(vended, host).or_else(|| sas_token(own, host)).unwrap_or_default());
                slot.fill(Arc::new(AzureCredential::SASToken(
                    pairs.map_err(|_| Error::invalid("adls.sas-token is not a SAS token."))?,
                )));
            }
        }
        Ok(())
    }
}

pub(super) fn ensure_instance(properties: &Properties, cloud: &str, others: &str) -> Result<()> {
    match properties.flag(INSTANCE_SETTING) {
        Some(true) => Ok(()),
        _ => Err(Error::failed(format!(
            "No {cloud} credentials were found. Set {others}. For this machine's own identity, set {INSTANCE_SETTING}=true."
)).caused_by(Cause::Rejected)),
    }
}

pub(super) fn built(objects: object_store::Result<impl ObjectStore>, keys: Keys) -> Result<Bucket> {
    Ok(Bucket { objects: Arc::new(objects.map_err(unusable)?), keys, stated_region: Arc::default(), region: None })
}

pub(super) fn unusable(cause: object_store::Error) -> Error {
    Error::invalid(format!("The storage settings cannot be used: {}.", root_cause(&cause)))
}

impl<T> Slot<T> {
    pub(super) fn empty() -> Arc<Self> {
        Arc::new(Self(Mutex::new(None)))
    }

    fn fill(&self, credential: Arc<T>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(credential);
    }
}

impl<T> fmt::Debug for Slot<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Slot")
    }
}

#[async_trait::async_trait]
impl<T: Send + Sync> CredentialProvider for Slot<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let credential = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        credential
            .ok_or_else(|| object_store::Error::Generic { store: "cloud", source: "there are no credentials".into() })
    }
}
