//! Carries object_store's requests: has the catalog sign them if it must, and learns from the answers.

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use ::http::StatusCode;
use lakeward_model::{Cause, Error, Result};
use object_store::{
    ClientOptions,
    client::{HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService},
    path::Path,
};

use super::{Limiter, Vendor};
use crate::{
    Properties,
    http::{Link, Request, element, parse_url},
    lock,
};

/// The code of the refusal that stands for a request which the catalog did not sign.
pub(super) const NOT_SIGNED: &str = "NotSignedByCatalog";
/// The entries of a listing, each with the element that holds its key: S3's and Google's, then Azure's.
const LISTED: [(&str, &str); 4] =
    [("Contents", "Key"), ("CommonPrefixes", "Prefix"), ("Blob", "Name"), ("BlobPrefix", "Name")];

#[derive(Clone)]
pub(super) struct Transport {
    usual: reqwest::Client,
    /// Its timeout also covers the time that sending takes.
    for_uploads: reqwest::Client,
    limiter: Arc<Limiter>,
    /// The catalog that signs, and the region to sign for.
    pub(super) signing: Option<(Arc<dyn Vendor>, String)>,
    /// Where S3 says that the bucket lies, after it has turned a request down.
    pub(super) stated_region: Arc<Mutex<Option<String>>>,
}

impl Transport {
    pub(super) fn new(link: &Link, limiter: Arc<Limiter>) -> Result<Self> {
        Ok(Self {
            usual: link.client()?,
            for_uploads: link.with_timeout(link.timeout.saturating_mul(10)).client()?,
            limiter,
            signing: None,
            stated_region: Arc::default(),
        })
    }

    pub(super) fn for_tokens(properties: &Properties) -> Result<Self> {
        Self::new(&properties.link()?, Arc::default())
    }

    async fn sign(&self, request: &mut HttpRequest) -> Result<()> {
        let Some((vendor, region)) = self.signing.clone() else { return Ok(()) };
        let mut plain = Request::new(request.method().clone(), parse_url(&request.uri().to_string(), "s3.endpoint")?);
        for (name, value) in request.headers() {
            plain = plain.with_header(name.as_str(), String::from_utf8_lossy(value.as_bytes()));
        }
        let signed = tokio::task::spawn_blocking(move || vendor.sign(&plain, &region)).await.map_err(unsendable)??;
        *request.uri_mut() = signed.url.as_str().parse().map_err(unsendable)?;
        for (name, value) in signed.headers {
            let name: ::http::HeaderName = name.parse().map_err(unsendable)?;
            request.headers_mut().insert(name, value.parse().map_err(unsendable)?);
        }
        Ok(())
    }

    async fn note_region(&self, response: HttpResponse) -> Result<HttpResponse, HttpError> {
        let (head, body) = response.into_parts();
        let body = body.bytes().await?;
        let text = String::from_utf8_lossy(&body);
        let header = head.headers.get("x-amz-bucket-region").and_then(|region| region.to_str().ok());
        // It becomes part of a host's name.
        let is_name = |region: &&str| {
            !region.is_empty() && region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        };
        if let Some(region) = header.or_else(|| element(&text, "Region")).filter(is_name) {
            *lock(&self.stated_region) = Some(region.to_owned());
        }
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}

fn unsendable(cause: impl fmt::Display) -> Error {
    Error::failed(format!("The signed request cannot be sent: {cause}."))
}

/// As the store would refuse it, so that it is sent again, or not, by the same rules.
fn refusal(error: &Error) -> HttpResponse {
    let mut response = HttpResponse::new(format!("<Code>{NOT_SIGNED}</Code><Message>{error}</Message>").into());
    let is_lasting = matches!(error.cause, Some(Cause::Forbidden | Cause::Rejected));
    *response.status_mut() = if is_lasting { StatusCode::FORBIDDEN } else { StatusCode::SERVICE_UNAVAILABLE };
    response
}

/// object_store fails a whole listing for one key that it cannot address, like `t//f`. Nothing reads or deletes those.
fn without_unaddressable_keys(mut listing: String) -> String {
    for (entry, key) in LISTED {
        let (start, end) = (format!("<{entry}>"), format!("</{entry}>"));
        let mut parts = listing.split(&start);
        let mut kept = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            match part.split_once(&end) {
                Some((fields, rest)) if element(fields, key).is_some_and(|key| Path::parse(key).is_err()) => {
                    kept += rest
                }
                _ => kept.extend([start.as_str(), part]),
            }
        }
        listing = kept;
    }
    listing
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Transport")
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if let Err(error) = self.sign(&mut request).await {
            return Ok(refusal(&error));
        }
        let query = request.uri().query().unwrap_or_default();
        let is_listing = query.split('&').any(|pair| matches!(pair, "list-type=2" | "comp=list"));
        let client = if request.body().content_length() > 1 << 20 { &self.for_uploads } else { &self.usual };
        let round = self.limiter.round();
        let response = HttpService::call(client, request).await?;
        // S3 and Azure ask for fewer requests with a 503, and GCS with a 429.
        match response.status().as_u16() {
            429 | 503 => self.limiter.throttled(round),
            _ => self.limiter.answered(),
        }
        match response.status().as_u16() {
            301 | 307 | 400 => self.note_region(response).await,
            200 if is_listing => {
                let (head, body) = response.into_parts();
                let listing = String::from_utf8_lossy(&body.bytes().await?).into_owned();
                Ok(HttpResponse::from_parts(head, without_unaddressable_keys(listing).into()))
            }
            _ => Ok(response),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_loses_only_the_keys_that_cannot_be_addressed() {
        for (entry, key) in LISTED {
            let listing = |keys: &[&str]| {
                let entries = keys.iter().map(|name| format!("<{entry}><{key}>{name}</{key}><Size>1</Size></{entry}>"));
                format!("<All><Prefix>t//</Prefix>{}<Next>t//z</Next></All>", entries.collect::<Vec<_>>().concat())
            };
            let all = listing(&["t//a", "t/b", "t/../c", "t/d/", "t/&lt;Blob&gt;", "t/e//"]);
            assert_eq!(without_unaddressable_keys(all), listing(&["t/b", "t/d/", "t/&lt;Blob&gt;"]));
        }
    }
}
