//! A local store that records its calls and fails the ones that a test picks.

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, local::LocalFileSystem, path::Path,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Call {
    Get,
    Put,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    /// The call has no effect, and the caller cannot tell.
    Dropped,
    /// The operating system turns the call down.
    Denied,
    /// The disk fails, perhaps just this once.
    Io,
    ReplyLost,
    /// The call takes effect, and a resend of it finds the name taken.
    Resent,
}

type Rule = Box<dyn FnMut(Call, &str) -> Option<Fault> + Send>;

#[derive(Clone, Default)]
pub(super) struct FaultyStore {
    disk: Arc<LocalFileSystem>,
    rule: Arc<Mutex<Option<Rule>>>,
    calls: Arc<Mutex<Vec<(Call, String)>>>,
}

impl FaultyStore {
    pub(super) fn inject(&self, rule: impl FnMut(Call, &str) -> Option<Fault> + Send + 'static) {
        *self.rule.lock().unwrap() = Some(Box::new(rule));
    }

    /// Fails every such call on a path with this ending.
    pub(super) fn fail(&self, call: Call, ending: &'static str, fault: Fault) {
        self.inject(move |made, path| (made == call && path.ends_with(ending)).then_some(fault));
    }

    pub(super) fn heal(&self) {
        self.inject(|_, _| None);
    }

    /// The paths of such calls since this was last asked.
    pub(super) fn take(&self, call: Call) -> Vec<String> {
        self.calls.lock().unwrap().drain(..).filter(|(made, _)| *made == call).map(|(_, path)| path).collect()
    }

    async fn run<T>(&self, call: Call, path: &Path, effect: impl Future<Output = Result<T>>) -> Result<T> {
        let path = format!("/{path}");
        self.calls.lock().unwrap().push((call, path.clone()));
        let fault = self.rule.lock().unwrap().as_mut().and_then(|rule| rule(call, &path));
        let lost = || Error::Generic { store: "faulty", source: "the connection was reset".into() };
        let of_os = |code| Error::Generic { store: "faulty", source: std::io::Error::from_raw_os_error(code).into() };
        match fault {
            None => effect.await,
            Some(Fault::Dropped) => Err(lost()),
            Some(Fault::Denied) => Err(of_os(13)),
            Some(Fault::Io) => Err(of_os(5)),
            Some(Fault::ReplyLost) => effect.await.and(Err(lost())),
            Some(Fault::Resent) => effect.await.and(Err(Error::AlreadyExists { path, source: "resent".into() })),
        }
    }
}

#[async_trait]
impl ObjectStore for FaultyStore {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.run(Call::Put, path, self.disk.put_opts(path, payload, options)).await
    }

    async fn put_multipart_opts(&self, path: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        self.run(Call::Put, path, self.disk.put_multipart_opts(path, options)).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        if options.head {
            self.disk.get_opts(path, options).await
        } else {
            self.run(Call::Get, path, self.disk.get_opts(path, options)).await
        }
    }

    #[expect(clippy::disallowed_methods, reason = "passes the store's calls on")]
    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let delete = move |path: Path| {
            let store = store.clone();
            async move {
                store
                    .run(Call::Delete, &path, object_store::ObjectStoreExt::delete(&*store.disk, &path))
                    .await
                    .map(|()| path.clone())
            }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.disk.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.disk.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.disk.copy_opts(from, to, options).await
    }
}

impl fmt::Debug for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("FaultyStore")
    }
}
