//! A client for one bucket on S3, GCS or Azure, set up from properties.

use std::{
    fmt,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use lakeward_model::{Cause, Error, Result};
use object_store::{
    ClientOptions, CredentialProvider, ObjectStore, RetryConfig,
    aws::{AmazonS3Builder, AwsCredential},
    azure::{AzureCredential, MicrosoftAzureBuilder, split_sas},
    client::{HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService},
    gcp::{GcpCredential, GoogleCloudStorageBuilder},
};

use super::Limiter;
use crate::{
    Properties,
    aws::{Credentials, INSTANCE_SETTING},
    errors::root_cause,
    http,
    http::parse_url,
};

pub(super) struct Bucket {
    pub(super) objects: Arc<dyn ObjectStore>,
    keys: Keys,
}

/// Credentials that change are fetched by the blocking caller, and left in a slot for the client.
enum Keys {
    Fixed,
    Aws(Arc<Slot<AwsCredential>>, Box<Credentials>),
    Bearer(Arc<Slot<GcpCredential>>),
    Sas(Arc<Slot<AzureCredential>>, String),
}

struct Slot<T>(Mutex<Option<Arc<T>>>);

#[derive(Clone)]
struct SharedClient {
    usual: reqwest::Client,
    /// Its timeout also covers the time that sending takes.
    for_uploads: reqwest::Client,
    limiter: Arc<Limiter>,
}

impl Bucket {
    pub(super) fn new(root: &str, own: &Properties, vended: &Properties, limiter: Arc<Limiter>) -> Result<Self> {
        let (scheme, name) = root.split_once("://").unwrap_or_default();
        let timeout = own.timeout()?;
        let retry = RetryConfig {
            max_retries: 6,
            retry_timeout: timeout.min(Duration::from_secs(180)),
            ..RetryConfig::default()
        };
        let set_up = SetUp {
            name,
            properties: own.with(vended),
            retry,
            http: SharedClient {
                usual: http::client(timeout)?,
                for_uploads: http::client(timeout.saturating_mul(10))?,
                limiter,
            },
        };
        match scheme {
            "s3" => set_up.s3(),
            "gs" => set_up.gcs(),
            _ => set_up.azure(),
        }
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

struct SetUp<'a> {
    name: &'a str,
    properties: Properties,
    retry: RetryConfig,
    http: SharedClient,
}

impl SetUp<'_> {
    fn s3(self) -> Result<Bucket> {
        let Self { name, properties, retry, http } = self;
        let (slot, credentials) = (Slot::empty(), Credentials::new(&properties, "s3"));
        let endpoint = properties.first(&["s3.endpoint"], &["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]);
        let by_host = properties
            .flag("s3.force-virtual-addressing")
            .or(properties.flag("s3.path-style-access").map(|by_path| !by_path));
        // No certificate covers a host name with the dots of such a bucket.
        let by_host = by_host.unwrap_or(endpoint.is_none() && !name.contains('.'));
        let region = credentials.region();
        let mut url = parse_url(
            &endpoint.unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com")),
            "s3.endpoint or s3.region",
        )?;
        if let Some(host) =
            url.domain().filter(|host| by_host && *host != "localhost").map(|host| format!("{name}.{host}"))
        {
            url.set_host(Some(&host)).map_err(|_| {
                Error::invalid(format!("{name} cannot be part of a host name. Set s3.path-style-access=true."))
            })?;
        }
        let is_anonymous = properties.flag("s3.anonymous") == Some(true);
        let builder = AmazonS3Builder::new()
            .with_bucket_name(name)
            .with_region(region)
            .with_virtual_hosted_style_request(by_host && url.domain().is_some_and(|host| host != "localhost"))
            .with_endpoint(url.as_str().trim_end_matches('/'))
            .with_credentials(slot.clone())
            .with_skip_signature(is_anonymous)
            .with_disable_bulk_delete(properties.flag("lakeward.bulk-delete") == Some(false))
            .with_retry(retry)
            .with_http_connector(http);
        let keys = if is_anonymous { Keys::Fixed } else { Keys::Aws(slot, Box::new(credentials)) };
        built(encrypting(builder, &properties)?.build(), keys)
    }

    fn gcs(self) -> Result<Bucket> {
        let Self { name, properties, retry, http } = self;
        let mut builder =
            GoogleCloudStorageBuilder::new().with_bucket_name(name).with_retry(retry).with_http_connector(http);
        if let Some(host) = properties.get("gcs.service.host") {
            builder = builder.with_base_url(parse_url(host, "gcs.service.host")?.as_str().trim_end_matches('/'));
        }
        let usual_file = std::env::home_dir()
            .map(|home| home.join(".config/gcloud/application_default_credentials.json"))
            .filter(|file| file.exists());
        let file = properties
            .first(&["gcs.credentials-file"], &["GOOGLE_APPLICATION_CREDENTIALS"])
            .or(usual_file.map(|file| file.display().to_string()));
        if properties.get("gcs.oauth2.token").is_some() {
            let slot = Slot::empty();
            built(builder.with_credentials(slot.clone()).build(), Keys::Bearer(slot))
        } else if properties.flag("gcs.no-auth") == Some(true) {
            built(builder.with_credentials(Slot::empty()).with_skip_signature(true).build(), Keys::Fixed)
        } else if let Some(file) = file {
            built(builder.with_application_credentials(file).build(), Keys::Fixed)
        } else {
            ensure_instance(&properties, "Google Cloud", "gcs.oauth2.token or GOOGLE_APPLICATION_CREDENTIALS")?;
            built(builder.build(), Keys::Fixed)
        }
    }

    fn azure(self) -> Result<Bucket> {
        let Self { name, properties, retry, http } = self;
        let (container, host) = name.split_once('@').unwrap_or((name, ""));
        let account = host.split('.').next().unwrap_or_default();
        let connection = properties.first(
            &[&format!("adls.connection-string.{host}"), "adls.connection-string"],
            &["AZURE_STORAGE_CONNECTION_STRING"],
        );
        let connection: Properties = connection
            .as_deref()
            .unwrap_or_default()
            .split(';')
            .filter_map(|pair| pair.trim().split_once('='))
            .collect();
        let named = properties
            .first(&["adls.account-name", "adls.auth.shared-key.account.name"], &["AZURE_STORAGE_ACCOUNT_NAME"])
            .or(connection.first(&["AccountName"], &[]));
        if let Some(named) = named.as_ref().filter(|named| {
            !account.is_empty()
                && *named != account
                && sas_token(&properties, host).as_deref() == properties.get("adls.sas-token")
        }) {
            return Err(Error::refused(format!(
                "The container {container} is in the account {account}, but the source is set up for {named}."
            )));
        }
        let account = Some(account.to_owned()).filter(|account| !account.is_empty()).or(named);
        let account = account.ok_or_else(|| {
            Error::invalid(format!("The container {container} names no account. Set adls.account-name."))
        })?;
        let own_host = || {
            format!(
                "{}://{}/{account}",
                properties.get("adls.blob-storage-scheme").unwrap_or("https"),
                properties.get("adls.blob-storage-authority").unwrap_or_default()
            )
        };
        let endpoint = properties.first(&["adls.endpoint"], &[]).or(connection.first(&["BlobEndpoint"], &[]));
        let endpoint = endpoint.or(properties
            .get("adls.blob-storage-authority")
            .filter(|authority| !authority.starts_with('.'))
            .map(|_| own_host()));
        // A token must not go to whichever host a table's metadata names.
        let suffix = ["core.windows.net", "core.chinacloudapi.cn", "core.usgovcloudapi.net", "fabric.microsoft.com"]
            .into_iter()
            .find(|suffix| host.is_empty() || host == format!("{account}.dfs.{suffix}"));
        let endpoint = endpoint.or(suffix.map(|suffix| format!("https://{account}.blob.{suffix}")));
        let endpoint = endpoint.ok_or_else(|| {
            Error::refused(format!("{host} is no host of Azure's. If it is yours, set adls.endpoint."))
        })?;
        let builder = MicrosoftAzureBuilder::new()
            .with_account(&account)
            .with_container_name(container)
            .with_endpoint(parse_url(&endpoint, "adls.endpoint")?.as_str().trim_end_matches('/').to_owned())
            .with_retry(retry)
            .with_http_connector(http);
        let host = if host.is_empty() { format!("{account}.dfs.core.windows.net") } else { host.to_owned() };
        if sas_token(&properties, &host).is_some() {
            let slot = Slot::empty();
            return built(builder.with_credentials(slot.clone()).build(), Keys::Sas(slot, host));
        }
        let key = properties
            .first(&["adls.account-key", "adls.auth.shared-key.account.key"], &["AZURE_STORAGE_ACCOUNT_KEY"])
            .or(connection.first(&["AccountKey"], &[]));
        let [tenant, client, secret] = ["tenant-id", "client-id", "client-secret"].map(|name| {
            properties.first(&[&format!("adls.{name}")], &[&format!("AZURE_{}", name.replace('-', "_").to_uppercase())])
        });
        let federated = properties.first(&[], &["AZURE_FEDERATED_TOKEN_FILE"]);
        let builder = match (key, properties.get("adls.token"), tenant.zip(client), secret, federated) {
            (Some(key), ..) => builder.with_access_key(key),
            (_, Some(token), ..) => builder.with_bearer_token_authorization(token),
            (_, _, Some((tenant, client)), Some(secret), _) => {
                builder.with_client_secret_authorization(client, secret, tenant)
            }
            (_, _, Some((tenant, client)), _, Some(file)) => {
                builder.with_tenant_id(tenant).with_client_id(client).with_federated_token_file(file)
            }
            _ => ensure_instance(
                &properties,
                "Azure",
                "adls.account-key, adls.sas-token, or adls.tenant-id, client-id and client-secret",
            )
            .map(|()| builder)?,
        };
        built(builder.build(), Keys::Fixed)
    }
}

fn encrypting(builder: AmazonS3Builder, properties: &Properties) -> Result<AmazonS3Builder> {
    let kind = properties.first(&["s3.sse.type", "s3.server-side-encryption"], &[]).unwrap_or_default().to_lowercase();
    let typed = |builder: AmazonS3Builder, kind| {
        "aws_server_side_encryption".parse().map(|key| builder.with_config(key, kind)).map_err(unusable)
    };
    match (kind.as_str(), properties.first(&["s3.sse.key", "s3.sse-kms-key-id"], &[])) {
        ("" | "none", _) => Ok(builder),
        ("s3" | "aes256", _) => typed(builder, "AES256"),
        ("kms" | "aws:kms", Some(key)) => Ok(builder.with_sse_kms_encryption(key)),
        ("kms" | "aws:kms", None) => typed(builder, "aws:kms"),
        ("dsse-kms" | "aws:kms:dsse", Some(key)) => Ok(builder.with_dsse_kms_encryption(key)),
        ("dsse-kms" | "aws:kms:dsse", None) => typed(builder, "aws:kms:dsse"),
        ("custom", Some(key)) => Ok(builder.with_ssec_encryption(key)),
        _ => Err(Error::invalid("s3.sse.type must be none, s3, kms, dsse-kms, or custom with s3.sse.key.")),
    }
}

/// Catalogs name it after the account's host or the account.
fn sas_token(properties: &Properties, host: &str) -> Option<String> {
    let names = [host, &host.replacen(".dfs.", ".blob.", 1), host.split('.').next().unwrap_or_default()]
        .map(|name| format!("adls.sas-token.{name}"));
    properties.first(&[&names[0], &names[1], &names[2], "adls.sas-token"], &[])
}

fn ensure_instance(properties: &Properties, cloud: &str, others: &str) -> Result<()> {
    match properties.flag(INSTANCE_SETTING) {
        Some(true) => Ok(()),
        _ => Err(Error::failed(format!(
            "No {cloud} credentials were found. Set {others}. For this machine's own identity, set {INSTANCE_SETTING}=true."
)).caused_by(Cause::Rejected)),
    }
}

fn built(objects: object_store::Result<impl ObjectStore>, keys: Keys) -> Result<Bucket> {
    Ok(Bucket { objects: Arc::new(objects.map_err(unusable)?), keys })
}

fn unusable(cause: object_store::Error) -> Error {
    Error::invalid(format!("The storage settings cannot be used: {}.", root_cause(&cause)))
}

impl<T> Slot<T> {
    fn empty() -> Arc<Self> {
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

impl fmt::Debug for SharedClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SharedClient")
    }
}

impl HttpConnector for SharedClient {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait::async_trait]
impl HttpService for SharedClient {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let client = if request.body().content_length() > 1 << 20 { &self.for_uploads } else { &self.usual };
        let round = self.limiter.round();
        let response = HttpService::call(client, request).await?;
        // S3 and Azure ask for fewer requests with a 503, and GCS with a 429.
        match response.status().as_u16() {
            429 | 503 => self.limiter.throttled(round),
            _ => self.limiter.answered(),
        }
        Ok(response)
    }
}
