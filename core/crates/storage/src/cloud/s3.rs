//! Sets up the client for a bucket on S3.

use lakeward_model::{Error, Result};
use object_store::aws::AmazonS3Builder;

use super::bucket::{Bucket, Keys, SetUp, Slot, built, unusable};
use crate::{Properties, aws::Credentials, http::parse_url};

pub(super) fn bucket(set_up: SetUp<'_>) -> Result<Bucket> {
    let SetUp { name, properties, retry, mut transport, vendor, region, .. } = set_up;
    let (slot, credentials) = (Slot::empty(), Credentials::new(&properties, "s3"));
    let endpoint = properties.first(&["s3.endpoint"], &["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]);
    let by_host = properties
        .flag("s3.force-virtual-addressing")
        .or(properties.flag("s3.path-style-access").map(|by_path| !by_path));
    // No certificate covers a host name with the dots of such a bucket.
    let by_host = by_host.unwrap_or(endpoint.is_none() && !name.contains('.'));
    let region = region.unwrap_or_else(|| credentials.region());
    transport.signing = vendor.filter(|_| is_signed_remotely(&properties)).map(|vendor| (vendor, region.clone()));
    let mut url = match endpoint {
        Some(endpoint) => parse_url(&endpoint, "s3.endpoint")?,
        None => parse_url(&format!("https://s3.{region}.amazonaws.com"), "")
            .map_err(|_| Error::invalid("s3.region must be a region's name, like eu-west-1."))?,
    };
    if let Some(host) = url.domain().filter(|host| by_host && *host != "localhost").map(|host| format!("{name}.{host}"))
    {
        url.set_host(Some(&host)).map_err(|_| {
            Error::invalid(format!("{name} cannot be part of a host name. Set s3.path-style-access=true."))
        })?;
    }
    let needs_no_keys = properties.flag("s3.anonymous") == Some(true) || transport.signing.is_some();
    let builder = AmazonS3Builder::new()
        .with_bucket_name(name)
        .with_region(region)
        .with_virtual_hosted_style_request(by_host && url.domain().is_some_and(|host| host != "localhost"))
        .with_endpoint(url.as_str().trim_end_matches('/'))
        .with_credentials(slot.clone())
        .with_skip_signature(needs_no_keys)
        // Nessie signs only requests whose address names a file.
        .with_disable_bulk_delete(properties.flag("lakeward.bulk-delete") == Some(false) || transport.signing.is_some())
        .with_request_payer(properties.flag("s3.requester-pays") == Some(true))
        .with_retry(retry)
        .with_http_connector(transport);
    let keys = if needs_no_keys { Keys::Fixed } else { Keys::Aws(slot, Box::new(credentials)) };
    built(encrypting(builder, &properties)?.build(), keys)
}

/// Keys come first, whether the catalog has handed them out or the source's settings name them.
pub(super) fn is_signed_remotely(properties: &Properties) -> bool {
    let is_offered = properties.flag("s3.remote-signing-enabled").unwrap_or(properties.get("s3.signer").is_some());
    let names_keys = |prefix: &str| {
        ["access-key-id", "profile-name", "role-arn"]
            .iter()
            .any(|key| properties.get(&format!("{prefix}.{key}")).is_some())
    };
    is_offered && !names_keys("s3") && !names_keys("client")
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
