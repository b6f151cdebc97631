//! Sets up the client for a container on Azure, and chooses its identity.

use std::path::PathBuf;

use lakeward_model::{Cause, Error, Result};
use object_store::azure::{AzureCredential, AzureCredentialProvider, MicrosoftAzureBuilder};

use super::{
    blobs::Blobs,
    bucket::{Bucket, Keys, SetUp, Slot, built, ensure_instance, unusable},
    explain,
    transport::Transport,
};
use crate::{Properties, aws::INSTANCE_SETTING, block_on, http::parse_url};

pub(super) fn bucket(set_up: SetUp<'_>) -> Result<Bucket> {
    let SetUp { name, own, properties, retry, transport, .. } = set_up;
    let (container, host) = name.split_once('@').unwrap_or((name, ""));
    let account = host.split('.').next().unwrap_or_default();
    let connection = properties.first(
        &[&format!("adls.connection-string.{host}"), "adls.connection-string"],
        &["AZURE_STORAGE_CONNECTION_STRING"],
    );
    let connection: Properties =
        connection.as_deref().unwrap_or_default().split(';').filter_map(|pair| pair.trim().split_once('=')).collect();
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
    let account = account
        .ok_or_else(|| Error::invalid(format!("The container {container} names no account. Set adls.account-name.")))?;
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
    let endpoint = endpoint
        .ok_or_else(|| Error::refused(format!("{host} is no host of Azure's. If it is yours, set adls.endpoint.")))?;
    let endpoint = parse_url(&endpoint, "adls.endpoint")?.as_str().trim_end_matches('/').to_owned();
    let builder = MicrosoftAzureBuilder::new()
        .with_account(&account)
        .with_container_name(container)
        .with_endpoint(endpoint.clone())
        .with_retry(retry)
        .with_http_connector(transport.clone());
    let host = if host.is_empty() { format!("{account}.dfs.core.windows.net") } else { host.to_owned() };
    let key = properties
        .first(&["adls.account-key", "adls.auth.shared-key.account.key"], &["AZURE_STORAGE_ACCOUNT_KEY"])
        .or(connection.first(&["AccountKey"], &[]));
    // A person's own token goes to no address that only a catalog has named.
    let addresses = ["endpoint", "connection-string", "blob-storage-authority"];
    let is_own_address = properties.0.iter().all(|(key, value)| {
        !addresses.iter().any(|name| key.starts_with(&format!("adls.{name}"))) || own.0.get(key) == Some(value)
    });
    let slot = Slot::empty();
    let (builder, keys) = match key {
        _ if sas_token(&properties, &host).is_some() => (builder.with_credentials(slot.clone()), Keys::Sas(slot, host)),
        Some(key) => (builder.with_access_key(key), Keys::Fixed),
        None => (with_identity(builder, &properties, is_own_address)?, Keys::Fixed),
    };
    let container = parse_url(&format!("{endpoint}/{container}"), "adls.endpoint")?;
    let in_batches = properties.flag("lakeward.bulk-delete") != Some(false);
    built(builder.build().map(|client| Blobs { client, transport, account, container, in_batches }), keys)
}

fn with_identity(
    mut builder: MicrosoftAzureBuilder,
    properties: &Properties,
    may_use_az: bool,
) -> Result<MicrosoftAzureBuilder> {
    if let Some(token) = properties.get("adls.token") {
        return Ok(builder.with_bearer_token_authorization(token));
    }
    let [tenant, client, secret, token_file, authority] =
        ["tenant-id", "client-id", "client-secret", "federated-token-file", "authority-host"].map(|name| {
            properties.first(&[&format!("adls.{name}")], &[&format!("AZURE_{}", name.replace('-', "_").to_uppercase())])
        });
    if let Some(host) = authority {
        builder = builder.with_authority_host(parse_url(&host, "adls.authority-host")?.as_str().trim_end_matches('/'));
    }
    match (tenant, client, secret, token_file) {
        (Some(tenant), Some(client), Some(secret), _) => {
            Ok(builder.with_client_secret_authorization(client, secret, tenant))
        }
        (Some(tenant), Some(client), None, Some(file)) => {
            Ok(builder.with_tenant_id(tenant).with_client_id(client).with_federated_token_file(file))
        }
        _ if may_use_az && properties.flag(INSTANCE_SETTING) != Some(true) && has_used_az() => {
            Ok(builder.with_use_azure_cli(true))
        }
        (_, client, ..) => {
            let others =
                "adls.account-key, adls.sas-token, or adls.tenant-id, client-id and client-secret, or run `az login`";
            ensure_instance(properties, "Azure", others)?;
            // It chooses among several managed identities.
            Ok(client.into_iter().fold(builder, MicrosoftAzureBuilder::with_client_id))
        }
    }
}

fn has_used_az() -> bool {
    let usual = || Some(std::env::home_dir()?.join(".azure"));
    let folder = std::env::var_os("AZURE_CONFIG_DIR").map(PathBuf::from).or_else(usual);
    folder.is_some_and(|folder| folder.join("azureProfile.json").exists())
}

/// Catalogs name it after the account's host or the account.
pub(super) fn sas_token(properties: &Properties, host: &str) -> Option<String> {
    let names = [host, &host.replacen(".dfs.", ".blob.", 1), host.split('.').next().unwrap_or_default()]
        .map(|name| format!("adls.sas-token.{name}"));
    properties.first(&[&names[0], &names[1], &names[2], "adls.sas-token"], &[])
}

/// Entra ID's tokens for storage, which OneLake's catalog takes too.
pub struct EntraTokens(AzureCredentialProvider);

impl EntraTokens {
    pub fn new(properties: &Properties) -> Result<Self> {
        let builder = MicrosoftAzureBuilder::new().with_account("none").with_container_name("none");
        let builder = with_identity(builder.with_http_connector(Transport::for_tokens(properties)?), properties, true)?;
        Ok(Self(builder.build().map_err(unusable)?.credentials().clone()))
    }

    pub fn get(&self) -> Result<String> {
        let cause = match block_on(self.0.get_credential()).as_deref() {
            Ok(AzureCredential::BearerToken(token)) => return Ok(token.clone()),
            Ok(_) => "the settings name no identity".to_owned(),
            Err(cause) => explain(cause).0,
        };
        Err(Error::failed(format!("Entra ID gave no token: {cause}. Check the adls settings, or run `az login`."))
            .caused_by(Cause::Unavailable))
    }
}
