//! Reads and creates files through an object store. It can write only where it was allowed to.

use std::sync::Arc;

use bytes::Bytes;
use lakeward_model::{Error, ErrorKind, Result};
use object_store::{ObjectStore, ObjectStoreExt, PutMode, local::LocalFileSystem, path::Path};

use crate::{
    Location, Properties, Resolver, Upload, Vendor, Workers, block_on, cloud,
    cloud::Cloud,
    errors::{inaccessible, root_cause, store_error},
    io_error,
    listing::is_local_folder,
};

#[derive(Clone)]
pub struct Store {
    local: Arc<dyn ObjectStore>,
    pub(crate) cloud: Arc<Cloud>,
    writable: Arc<[Location]>,
    pub(crate) table_folder: Option<Location>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Child {
    pub name: String,
    pub is_folder: bool,
}

#[must_use]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Creation {
    Created,
    AlreadyExists,
}

impl Store {
    /// The local file system, with every write synced to disk. It starts out read-only.
    pub fn local() -> Self {
        Self::new(Arc::new(LocalFileSystem::new().with_fsync(true)))
    }

    /// A store whose keys are local paths, such as a wrapper that injects faults.
    pub fn new(objects: Arc<dyn ObjectStore>) -> Self {
        Self { local: objects, cloud: Arc::default(), writable: Arc::new([]), table_folder: None }
    }

    /// The same local files, and the buckets that these properties reach.
    #[must_use]
    pub fn configured(&self, properties: Properties) -> Self {
        Self { cloud: Arc::new(Cloud::new(properties)), ..self.clone() }
    }

    #[must_use]
    pub fn vended_by(&self, vendor: Arc<dyn Vendor>) -> Self {
        Self { cloud: Arc::new(self.cloud.vended_by(vendor)), ..self.clone() }
    }

    /// The server that its properties name for S3.
    pub fn s3_endpoint(&self) -> Option<crate::http::Url> {
        self.properties().get("s3.endpoint")?.parse().ok()
    }

    pub fn properties(&self) -> &Properties {
        &self.cloud.properties
    }

    /// For reading or writing many files at or near a place: many at once in a bucket, one for each core on a disk.
    pub fn workers(&self, place: &Location) -> Workers {
        if place.is_remote() { self.network_workers() } else { Workers::for_disk() }
    }

    /// For many requests to this store's source.
    pub fn network_workers(&self) -> Workers {
        self.cloud.limiter.workers.clone()
    }

    /// Runs one request, once the source has room for it.
    pub(crate) fn send<F: Future>(&self, file: &Location, request: F) -> F::Output {
        if file.is_remote() {
            return block_on(self.cloud.limiter.admit(request));
        }
        // Outside a runtime the local store does its work on the calling thread, which spares two switches.
        // Within a server's, it would wait for a thread of the pool that its caller has taken one from.
        match tokio::runtime::Handle::try_current() {
            Ok(_) => block_on(request),
            Err(_) => futures::executor::block_on(request),
        }
    }

    pub(crate) fn client(&self, file: &Location) -> Result<Arc<dyn ObjectStore>> {
        self.ensure_allowed(file)?;
        if file.is_remote() {
            return self.cloud.client(file, false).map_err(|error| inaccessible(file, error));
        }
        Ok(self.local.clone())
    }

    /// Asks once more if the credentials were turned down and could be renewed. The outer error means that nothing was sent.
    pub(crate) fn ask<T>(
        &self,
        file: &Location,
        request: impl AsyncFn(&dyn ObjectStore, &Path) -> object_store::Result<T>,
    ) -> Result<object_store::Result<T>> {
        let (key, client) = (key(file)?, self.client(file)?);
        let answer = self.send(file, request(&*client, &key));
        if let Err(error) = &answer
            && file.is_remote()
            && cloud::is_about_credentials(error)
            && let Ok(renewed) = self.cloud.client(file, true)
        {
            return Ok(self.send(file, request(&*renewed, &key)));
        }
        Ok(answer)
    }

    /// The same store, able to write below these real folders and nowhere else.
    #[must_use]
    pub fn writable_within(&self, folders: Vec<Location>) -> Self {
        Self { writable: folders.into(), ..self.clone() }
    }

    /// A folder's entries by name; none if it is absent. Unlike an object listing, this does not
    /// stat each file, which matters in metadata folders with thousands of them.
    pub fn children(&self, folder: &Location) -> Result<Vec<Child>> {
        if folder.is_remote() {
            return self.remote_children(folder);
        }
        let unreadable = |cause| io_error(folder, &cause);
        let entries = match std::fs::read_dir(folder.as_path()) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
            listing => listing.map_err(unreadable)?,
        };
        let mut children = Vec::new();
        for entry in entries {
            let entry = entry.map_err(unreadable)?;
            let is_folder = match entry.file_type() {
                Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => continue,
                Err(cause) => return Err(unreadable(cause)),
                // A link whose target does not answer fails whoever follows it, and not the whole listing.
                Ok(kind) => kind.is_dir() || (kind.is_symlink() && is_local_folder(&entry.path()).unwrap_or(true)),
            };
            children.push(Child { name: entry.file_name().to_string_lossy().into_owned(), is_folder });
        }
        children.sort_unstable();
        Ok(children)
    }

    /// Writes a file atomically, unless its name is taken. The error is of the kind `Unknown` if
    /// the write may still take effect, which the operating system's own errors rule out.
    pub fn create_if_absent(&self, file: &Location, content: Bytes) -> Result<Creation> {
        self.ensure_writable(file)?;
        match self.ask(file, async |objects, key| {
            objects.put_opts(key, content.clone().into(), PutMode::Create.into()).await
        })? {
            Ok(_) => Ok(Creation::Created),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(Creation::AlreadyExists),
            Err(cause) if file.is_remote() && cloud::is_about_credentials(&cause) => {
                Err(store_error("write", file, &cause))
            }
            Err(cause) if !file.is_remote() && root_cause(&cause).is::<std::io::Error>() => {
                Err(store_error("write", file, &cause))
            }
            Err(cause) => Err(Error { kind: ErrorKind::Unknown, ..store_error("write", file, &cause) }),
        }
    }

    /// Writes a file under a name that nobody else can have chosen.
    pub fn create(&self, file: &Location, content: Bytes) -> Result<()> {
        // A conditional put that was resent would find its own first copy in the way.
        if file.is_remote() {
            return self.overwrite(file, content);
        }
        match self.create_if_absent(file, content).map_err(|error| error.with_kind(ErrorKind::Failed))? {
            Creation::Created => Ok(()),
            Creation::AlreadyExists => Err(Error::failed(format!("Cannot write {file}: it exists already."))),
        }
    }

    /// Replaces a file atomically. For hints, never for anything that a table is made of.
    pub fn overwrite(&self, file: &Location, content: Bytes) -> Result<()> {
        self.ensure_writable(file)?;
        let put = self.ask(file, async |objects, key| objects.put(key, content.clone().into()).await)?;
        put.map(drop).map_err(|cause| store_error("write", file, &cause))
    }

    /// Starts a file of unknown length, under a name that nobody else can have chosen.
    pub fn upload(&self, file: &Location) -> Result<Upload> {
        self.writable_key(file)?;
        Ok(Upload::new(self.clone(), file.clone()))
    }

    /// Whether a file, given by its real location, lies where this store may write.
    pub fn may_write(&self, entry: &Location) -> bool {
        self.writable.iter().any(|folder| entry.is_within(folder))
    }

    /// Refuses a file that this store may not write.
    pub fn ensure_writable(&self, file: &Location) -> Result<()> {
        let entry = Resolver::default().entry(file)?;
        if self.may_write(&entry) {
            return Ok(());
        }
        Err(Error::refused(format!("Lakeward will not write {entry}, because it lies outside the table's folders.")))
    }

    pub(crate) fn writable_key(&self, file: &Location) -> Result<Path> {
        self.ensure_writable(file)?;
        key(file)
    }
}

/// Whether a store can read a file of this name, and write one.
pub fn can_open(file: &Location) -> bool {
    key(file).is_ok() && !is_unfinished_upload(file)
}

/// The local object store writes to such a name first, and refuses every call that uses one.
pub(crate) fn is_unfinished_upload(file: &Location) -> bool {
    !file.is_remote()
        && file
            .name()
            .split_once('#')
            .is_some_and(|(_, count)| !count.is_empty() && count.bytes().all(|digit| digit.is_ascii_digit()))
}

/// `Path::parse` keeps the key as it is; `Path::from` would encode it again.
pub(crate) fn key(file: &Location) -> Result<Path> {
    if file.key().contains("//") {
        return Err(Error::damaged(file, "its key has an empty segment, which Lakeward cannot address"));
    }
    Path::parse(file.key()).map_err(|cause| Error::damaged(file, cause))
}
