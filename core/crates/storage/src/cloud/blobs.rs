//! Azure's client, with single deletes. Its own are all batches, which OneLake and others do not take.

use std::fmt;

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
    azure::{AzureAuthorizer, MicrosoftAzure},
    client::{HttpRequest, HttpRequestBody, HttpService},
    path::Path,
};

use super::transport::Transport;
use crate::http::{Method, Url};

const RESENDS: u32 = 4;

#[derive(Clone, Debug)]
pub(super) struct Blobs {
    pub(super) client: MicrosoftAzure,
    pub(super) transport: Transport,
    pub(super) account: String,
    pub(super) container: Url,
    pub(super) in_batches: bool,
}

impl Blobs {
    async fn delete_one(self, key: Path) -> Result<Path> {
        let mut resends = 0;
        loop {
            let answer = self.transport.call(self.deletion(&key).await?).await;
            let status = answer.as_ref().map_or(503, |answer| answer.status().as_u16());
            match status {
                200..300 | 404 => return Ok(key),
                429 | 500.. if resends < RESENDS => {
                    tokio::time::sleep(std::time::Duration::from_millis(200 << resends)).await;
                    resends += 1;
                }
                _ => {
                    let body = answer.map_err(failed)?.into_body().bytes().await.unwrap_or_default();
                    // In object_store's words, by which every store's refusal is explained.
                    return Err(failed(format!("status code: {status}: {}", String::from_utf8_lossy(&body))));
                }
            }
        }
    }

    async fn deletion(&self, key: &Path) -> Result<HttpRequest> {
        let mut url = self.container.clone();
        url.path_segments_mut().map_err(|()| failed("adls.endpoint has no path"))?.extend(key.as_ref().split('/'));
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        (*request.method_mut(), *request.uri_mut()) = (Method::DELETE, url.as_str().parse().map_err(failed)?);
        let credential = self.client.credentials().get_credential().await?;
        AzureAuthorizer::new(&credential, &self.account).try_authorize(&mut request)?;
        Ok(request)
    }
}

fn failed(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::Generic { store: "Azure", source: cause.into() }
}

impl fmt::Display for Blobs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.client.fmt(f)
    }
}

#[async_trait::async_trait]
impl ObjectStore for Blobs {
    #[expect(clippy::disallowed_methods, reason = "it only passes a delete on")]
    fn delete_stream(&self, keys: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let blobs = self.clone();
        let deleting = async move {
            let keys: Vec<Path> = keys.try_collect().await?;
            Ok::<_, Error>(match blobs.in_batches && keys.len() > 1 {
                true => blobs.client.delete_stream(stream::iter(keys).map(Ok).boxed()),
                false => stream::iter(keys).map(move |key| blobs.clone().delete_one(key)).buffered(16).boxed(),
            })
        };
        stream::once(deleting).try_flatten().boxed()
    }

    async fn put_opts(&self, key: &Path, content: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.client.put_opts(key, content, options).await
    }

    async fn put_multipart_opts(&self, key: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        self.client.put_multipart_opts(key, options).await
    }

    async fn get_opts(&self, key: &Path, options: GetOptions) -> Result<GetResult> {
        self.client.get_opts(key, options).await
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.client.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.client.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.client.copy_opts(from, to, options).await
    }
}
