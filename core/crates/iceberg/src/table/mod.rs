//! A handle on a table, and one loaded state of it with access to its files.

mod manifests;
mod naming;
mod permits;

use std::{any::Any, sync::Arc};

use lakeward_model::{Error, Result, TableStamp};
use lakeward_storage::{Ahead, Location, Resolver, Stamp, Store, Workers};
use lakeward_table::{Cache, Context, Derived, Key};

use crate::{
    catalog::{Catalog, Pointer},
    paths::Paths,
    spec::{metadata::TableMetadata, snapshot::MetadataLogEntry},
};

/// Parsed JSON takes about this many times its text.
const PARSED_JSON_FACTOR: usize = 12;

/// Knows where a table's pointer is kept. It holds no state of the table.
#[derive(Clone)]
pub struct TableHandle {
    pub(crate) context: Context,
    pub(crate) catalog: Arc<dyn Catalog>,
}

/// One state of a table. It never changes; a commit gives a new one.
#[derive(Clone)]
pub struct Table {
    pub(crate) handle: TableHandle,
    pub(crate) pointer: Pointer,
    pub(crate) stamp: Stamp,
    pub(crate) metadata: Arc<TableMetadata>,
    pub(crate) paths: Paths,
    /// The handle's, kept to the places that this table may use.
    pub(crate) context: Context,
    cache: Option<Arc<Cache>>,
}

impl TableHandle {
    /// The current state, with nothing taken from a cache: for decisions.
    pub fn load(&self) -> Result<Table> {
        self.load_through(None)
    }

    /// The current state, reusing whatever was derived from unchanged files: for pages.
    pub fn view(&self) -> Result<Table> {
        self.load_through(Some(self.context.cache.clone()))
    }

    pub(crate) fn stamped_pointer(&self) -> Result<(Pointer, Stamp)> {
        let store = &self.context.store;
        let pointer = self.catalog.pointer(store)?;
        let is_settled = pointer.file.is_remote() && pointer.recorded.is_some() && pointer.is_unique();
        let stamp = if is_settled { Stamp::default() } else { store.stamp(&pointer.file)? };
        Ok((pointer, stamp))
    }

    fn load_through(&self, cache: Option<Arc<Cache>>) -> Result<Table> {
        let (pointer, stamp) = self.stamped_pointer()?;
        self.load_at(pointer, stamp, cache)
    }

    /// The state that the table would have if its catalog pointed at this file.
    pub(crate) fn load_file(&self, file: &Location) -> Result<Table> {
        let pointer = Pointer { file: file.clone(), recorded: None, folder_state: Default::default() };
        let mut table = self.load_at(pointer, Stamp::default(), None)?;
        // Engines choose their file system by the scheme, so the table's own spelling is kept.
        table.pointer.recorded = Some(match file.below(&table.paths.folder) {
            Some(relative) => table.paths.record(relative),
            None if file.is_remote() => file.to_string(),
            None => format!("file://{file}"),
        });
        Ok(table)
    }

    fn load_at(&self, pointer: Pointer, stamp: Stamp, cache: Option<Arc<Cache>>) -> Result<Table> {
        let context = self.context.for_table_in(&self.catalog.folder().cloned().unwrap_or_else(|| pointer.home()))?;
        context.store.ensure_allowed(&pointer.file)?;
        let parse = || {
            let file = context.store.get(&pointer.file)?;
            let metadata = TableMetadata::parse(&file).map_err(|cause| Error::damaged(&pointer.file, cause))?;
            let bytes = (file.len() * PARSED_JSON_FACTOR).max(metadata.held_bytes());
            Ok((metadata, Some(bytes)))
        };
        let metadata = self.of_version(cache.as_deref(), (&pointer, &stamp), "", parse)?;
        let paths = Paths::new(&metadata.location, self.catalog.folder())?;
        Ok(Table { handle: self.clone(), pointer, stamp, metadata, paths, context, cache })
    }

    fn of_version<T: Any + Send + Sync>(
        &self,
        cache: Option<&Cache>,
        (pointer, stamp): (&Pointer, &Stamp),
        variant: &str,
        derive: impl FnOnce() -> Derived<T>,
    ) -> Result<Arc<T>> {
        let Some(cache) = cache else { return derive().map(|(value, _)| Arc::new(value)) };
        // An old metadata file is no successor of the table's current one.
        let variant = format!("{variant} {:?}", self.is_pinned().then_some(&pointer.file));
        cache.of_version(&pointer.home(), &format!("{} {stamp:?}", pointer.file), &variant, |_| derive())
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Whether this is one old metadata file rather than the table as it moves on.
    pub fn is_pinned(&self) -> bool {
        self.catalog.is_pinned()
    }

    /// The real folder of the table, which is how leases and the ledger know it.
    pub fn location(&self) -> Result<Location> {
        self.catalog.folder().map_or_else(|| Ok(self.view()?.paths.folder), |folder| Ok(folder.clone()))
    }
}

impl Table {
    /// A table that is yet to be created with this metadata.
    pub(crate) fn draft(handle: &TableHandle, metadata: TableMetadata) -> Result<Self> {
        let paths = Paths::new(&metadata.location, handle.catalog.folder())?;
        let pointer = Pointer { file: paths.folder.join("metadata"), recorded: None, folder_state: Default::default() };
        Ok(Self {
            handle: handle.clone(),
            pointer,
            stamp: Stamp::default(),
            metadata: Arc::new(metadata),
            paths,
            context: handle.context.clone(),
            cache: None,
        })
    }

    pub fn stamp(&self, name: &str) -> TableStamp {
        TableStamp {
            source: None,
            name: name.to_owned(),
            location: self.paths.folder.to_string(),
            uuid: self.metadata.uuid.clone(),
        }
    }

    pub fn is_moved(&self) -> bool {
        self.paths.moved
    }

    /// For reading many of its files.
    pub(crate) fn workers(&self) -> Workers {
        self.store().workers(&self.paths.folder)
    }

    /// For opening many of its files before their turn.
    pub(crate) fn ahead(&self) -> Ahead {
        self.context.ahead(&self.paths.folder)
    }

    /// For asking whether most of its files exist.
    pub(crate) fn resolver(&self) -> Resolver {
        Resolver::over(self.store(), &self.paths.folder)
    }

    /// For each recorded path, whether it names a local file that is no link, and that the table may use. `false`
    /// proves nothing.
    pub(crate) fn are_regular_files(&self, resolver: &Resolver, paths: &[&str]) -> Vec<bool> {
        resolver.are_regular_files(paths, |folder| {
            self.paths.locate(folder).and_then(|folder| self.store().ensure_allowed(&folder).map(|()| folder))
        })
    }

    /// The pointer and metadata loaded afresh; what was read of manifests is kept.
    pub fn reload(&self) -> Result<Self> {
        Ok(Self { cache: self.cache.clone(), ..self.handle.load()? })
    }

    /// The same state, remembering manifests for the length of one operation.
    pub(crate) fn with_own_cache(&self) -> Self {
        Self { cache: Some(Arc::new(Cache::default())), ..self.clone() }
    }

    /// As it would be with other metadata.
    pub(crate) fn with_metadata(&self, metadata: TableMetadata) -> Self {
        Self { metadata: Arc::new(metadata), ..self.clone() }
    }

    /// The same state, for files that are named by where they really lie, inside its folder or not.
    pub(crate) fn reaching_anywhere(&self) -> Self {
        Self {
            context: self.handle.context.clone(),
            paths: Paths { moved: false, ..self.paths.clone() },
            ..self.clone()
        }
    }

    /// The same state, for files that are read once.
    pub(crate) fn without_cache(&self) -> Self {
        Self { cache: None, ..self.clone() }
    }

    pub(crate) fn now_ms(&self) -> i64 {
        self.handle.context.clock.now_ms()
    }

    pub(crate) fn memory_bytes(&self) -> u64 {
        self.handle.context.memory_bytes
    }

    /// For the paths that the table's metadata names.
    pub(crate) fn store(&self) -> &Store {
        &self.context.store
    }

    /// For paths that an operator or the catalog names, and for the folders above them.
    pub(crate) fn source_store(&self) -> &Store {
        &self.handle.context.store
    }

    /// The recorded folder for new `data` or `metadata` files.
    pub(crate) fn write_folder(&self, kind: &str) -> String {
        let configured = self.metadata.properties.get(&format!("write.{kind}.path"));
        configured.map_or_else(|| self.paths.record(kind), |path| path.trim_end_matches('/').to_owned())
    }

    /// The real folders that are the table's own. A moved table has just the one that it lies in.
    pub fn own_folders(&self) -> Vec<Location> {
        let resolver = Resolver::default();
        let real = |kind| {
            let folder = self.paths.locate(&self.write_folder(kind)).ok()?;
            Some(resolver.folder(&folder).unwrap_or(folder))
        };
        let elsewhere = ["data", "metadata"].into_iter().filter(|_| !self.paths.moved).filter_map(real);
        std::iter::once(self.paths.folder.clone()).chain(elsewhere).collect()
    }

    pub(crate) fn writable_store(&self) -> Store {
        self.store().writable_within(self.own_folders())
    }

    /// The current metadata file, as the next one's log will name it.
    pub fn metadata_file(&self) -> String {
        self.pointer
            .recorded
            .clone()
            .unwrap_or_else(|| self.paths.record(&format!("metadata/{}", self.pointer.file.name())))
    }

    /// Derives a value from a file, or recalls it if this state has a cache and the file is unchanged.
    pub(crate) fn derive<T: Any + Send + Sync>(
        &self,
        file: &Location,
        variant: &str,
        derive: impl FnOnce() -> Derived<T>,
    ) -> Result<Arc<T>> {
        let Some(cache) = &self.cache else { return derive().map(|(value, _)| Arc::new(value)) };
        let variant = format!("{} {variant}", self.metadata.uuid.as_deref().unwrap_or_default());
        // Within one table no name is used twice, and a remote store is too slow to be asked each time.
        let stamp = if file.is_remote() && self.metadata.uuid.is_some() {
            self.store().ensure_allowed(file).map(|()| Stamp::default())?
        } else {
            self.store().stamp(file)?
        };
        cache.of_file(&self.pointer.home(), Key { file: file.clone(), stamp, variant }, derive)
    }

    /// Likewise, for what depends on this whole state.
    pub(crate) fn derive_whole<T: Any + Send + Sync>(
        &self,
        variant: &str,
        derive: impl FnOnce() -> Derived<T>,
    ) -> Result<Arc<T>> {
        self.handle.of_version(self.cache.as_deref(), (&self.pointer, &self.stamp), variant, derive)
    }

    pub fn snapshot_ids(&self) -> Vec<lakeward_model::SnapshotId> {
        self.metadata.snapshots.iter().map(|snapshot| lakeward_model::SnapshotId(snapshot.id)).collect()
    }

    /// An earlier metadata file, without its snapshots and its document. Its log names only its predecessor, since a
    /// hundred of these are held at once.
    pub(crate) fn earlier_metadata(&self, recorded: &str) -> Result<Arc<TableMetadata>> {
        self.earlier_outline(recorded, 1)
    }

    /// The whole log of an earlier metadata file.
    pub(crate) fn earlier_log(&self, recorded: &str) -> Result<Vec<MetadataLogEntry>> {
        Ok(self.earlier_outline(recorded, usize::MAX)?.metadata_log.clone())
    }

    fn earlier_outline(&self, recorded: &str, most_logged: usize) -> Result<Arc<TableMetadata>> {
        let file = self.paths.locate(recorded)?;
        self.derive(&file, &format!("outline {most_logged}"), || {
            let mut outline = TableMetadata::parse_outline(&self.store().get(&file)?, most_logged)
                .map_err(|cause| Error::damaged(&file, cause))?;
            // Nothing is built on an earlier file.
            outline.document = serde_json::Map::new();
            let fields: usize = outline.schemas.iter().map(|schema| schema.walk().len()).sum();
            let bytes =
                3000 + 250 * (fields + outline.metadata_log.len() + outline.properties.len() + outline.refs.len());
            Ok((outline, Some(bytes)))
        })
    }
}
