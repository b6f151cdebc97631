//! A handle on a table, and one loaded state of it with access to its files.

use std::{any::Any, sync::Arc};

use lakeward_format::{Cache, Context, Key};
use lakeward_model::{ActionKind, Error, Format, Result, SnapshotId, TableStamp, input, text};
use lakeward_storage::{Location, Resolver, Stamp, Store};

use crate::{
    catalog::{Catalog, Pointer, other_format},
    manifest::{self, Depth, Entry, ManifestFile},
    paths::Paths,
    spec::{metadata::TableMetadata, snapshot::Snapshot},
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
        let (store, (pointer, stamp)) = (&self.context.store, self.stamped_pointer()?);
        let parse = || {
            let file = store.get(&pointer.file)?;
            let metadata = TableMetadata::parse(&file).map_err(|cause| Error::unreadable(&pointer.file, cause))?;
            let bytes = (file.len() * PARSED_JSON_FACTOR).max(metadata.snapshots.len() * 6000);
            Ok((metadata, Some(bytes)))
        };
        let metadata = match &cache {
            Some(cache) => {
                cache.get_or(Key { file: pointer.file.clone(), stamp: stamp.clone(), variant: String::new() }, parse)?
            }
            None => Arc::new(parse()?.0),
        };
        let paths = Paths::new(&metadata.location, self.catalog.folder())?;
        Ok(Table { handle: self.clone(), pointer, stamp, metadata, paths, cache })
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
            cache: None,
        })
    }

    pub fn stamp(&self, name: &str) -> TableStamp {
        TableStamp { name: name.to_owned(), location: self.paths.folder.to_string(), uuid: self.metadata.uuid.clone() }
    }

    pub fn is_moved(&self) -> bool {
        self.paths.moved
    }

    /// Whether this table allows an action. The same answer disables a button and refuses a command.
    pub fn permits(&self, action: ActionKind) -> Result<()> {
        Format::Iceberg.ensure_has(action)?;
        if let Some(reason) = self.handle.catalog.why_not(action) {
            return Err(Error::refused(reason));
        }
        match action {
            ActionKind::Acknowledge => Ok(()),
            ActionKind::Create => {
                Err(Error::refused(format!("There is a table in {} already. Choose another place.", self.paths.folder)))
            }
            ActionKind::Expire | ActionKind::Orphans => self
                .ensure_changeable()
                .and_then(|()| self.metadata.ensure_not_held())
                .and_then(|()| self.ensure_sole_owner()),
            _ => self.ensure_changeable(),
        }
    }

    fn ensure_sole_owner(&self) -> Result<()> {
        if self.metadata.property("gc.enabled")? == Some(false) {
            return Err(Error::refused(
                "The table sets gc.enabled=false, so its files may belong to another table too, and none can be deleted.",
            ));
        }
        // A table that took over the folder of a renamed one has another uuid, and files of its own.
        let is_twin = |file: &str| match self.earlier_metadata(file) {
            Err(_) if self.store().head(&self.paths.locate(file)?)?.is_none() => Ok(false),
            other => other.map(|other| other.uuid == self.metadata.uuid),
        };
        let neighbours = self.handle.catalog.neighbours(&self.pointer)?.into_iter();
        let judged = neighbours.map(|(name, file)| Ok((name, is_twin(&file)?))).collect::<Result<Vec<_>>>()?;
        match judged.into_iter().find(|(_, is_twin)| *is_twin) {
            Some((name, _)) => Err(Error::refused(format!(
                "The catalog lists this same table as {name} too, which would lose its files. \
                 Drop one of the two, without purging it, and try again."
            ))),
            None => Ok(()),
        }
    }

    pub(crate) fn ensure_changeable(&self) -> Result<()> {
        let metadata = &self.metadata;
        let has_keys = metadata.document.get("encryption-keys").and_then(|keys| keys.get(0)).is_some();
        let reason = if let Some(reason) = self.handle.catalog.why_read_only(&self.pointer, self.paths.moved) {
            reason
        } else if self.paths.moved && !self.handle.context.allow_moved {
            format!(
                "This table lies in {}, not at its recorded location, {}. To change this copy alone, add --moved.",
                self.paths.folder, self.paths.recorded
            )
        } else if let Some(contradiction) = &metadata.contradiction {
            format!(
                "The table's metadata contradicts itself: {contradiction}. Repair it with the engine that wrote it."
            )
        } else if let Some(log) = self.other_format()?.map(Format::metadata_folder) {
            format!(
                "The table's folder also holds {log}, so a Delta Lake or Hudi table may own its files. \
                 Maintain it as that table or, if that table is retired, move {log} away."
            )
        } else if has_keys || metadata.properties.contains_key("encryption.key-id") {
            "The table uses encryption, which Lakeward cannot preserve.".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::refused(reason))
    }

    /// On an object store it takes two requests, so pages make them once for each version.
    pub(crate) fn other_format(&self) -> Result<Option<Format>> {
        let look = || match other_format(self.store(), &self.paths.folder) {
            // Some catalogs' credentials allow no listing, and those keep the folder to themselves.
            Err(_) if self.handle.catalog.writes_metadata() => Ok(None),
            found => found,
        };
        match self.paths.folder.is_remote() {
            true => self.derive(&self.pointer.file, "other format", || Ok((look()?, Some(0)))).map(|found| *found),
            false => look(),
        }
    }

    /// For parallel reads of its metadata files.
    pub(crate) fn fanning_out<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.store().fanning_out(self.paths.folder.is_remote(), work)
    }

    /// For asking whether most of its files exist.
    pub(crate) fn resolver(&self) -> Resolver {
        Resolver::over(self.store(), &self.paths.folder)
    }

    /// The snapshot that an id, a branch, a tag or a time names. A time gives the snapshot that
    /// was the head of main then, as in a query `AS OF` that time.
    pub(crate) fn resolve(&self, reference: &str) -> Result<&Snapshot> {
        let metadata = &self.metadata;
        let reference = reference.trim();
        if let Some(snapshot) = self.named(reference)? {
            return Ok(snapshot);
        }
        let at_ms = self.time_in(reference)?;
        let entry = metadata.snapshot_log.iter().rev().find(|entry| entry.timestamp_ms <= at_ms);
        entry.and_then(|entry| metadata.snapshot(entry.snapshot_id)).ok_or_else(|| self.nothing_at(at_ms))
    }

    /// The snapshot with this id, or at this branch or tag.
    pub(crate) fn named(&self, reference: &str) -> Result<Option<&Snapshot>> {
        let by_id = reference.parse().ok().and_then(|SnapshotId(id)| self.metadata.snapshot(id));
        let by_name = self.metadata.refs.get(reference).and_then(|target| self.metadata.snapshot(target.snapshot_id));
        match (by_id, by_name) {
            (Some(one), Some(other)) if one.id != other.id => Err(Error::invalid(format!(
                "{reference} is both a snapshot id and the name of a ref at snapshot {}. Name the snapshot by its time.",
                other.id
            ))),
            _ => Ok(by_id.or(by_name)),
        }
    }

    /// Reads a reference that names no snapshot as a time.
    pub(crate) fn time_in(&self, reference: &str) -> Result<i64> {
        input::time(reference).map_err(|_| {
            let looks_like_id =
                reference.starts_with(|c: char| c.is_ascii_digit()) && !reference.contains(['-', ':', '/']);
            Error::not_found(match reference.parse::<SnapshotId>() {
                Ok(id) => {
                    format!("The table has no snapshot {id}. It may have expired; the history lists those that remain.")
                }
                Err(error) if looks_like_id => error.message,
                Err(_) => format!(
                    "\"{reference}\" is not a snapshot id, a branch or a tag of this table, \
                     nor a time like 2026-12-25T02:12:00Z."
                ),
            })
        })
    }

    pub(crate) fn nothing_at(&self, at_ms: i64) -> Error {
        let first = self.metadata.snapshot_log.first();
        let reach = first.map(|entry| format!(" Its history starts at {}.", text::time(entry.timestamp_ms)));
        Error::not_found(format!(
            "The table has no snapshot from {} or before.{}",
            text::time(at_ms),
            reach.unwrap_or_default()
        ))
    }

    /// The pointer and metadata loaded afresh; what was read of manifests is kept.
    pub fn reload(&self) -> Result<Self> {
        Ok(Self { cache: self.cache.clone(), ..self.handle.load()? })
    }

    /// The same state, remembering manifests for the length of one operation.
    pub(crate) fn with_own_cache(&self) -> Self {
        Self { cache: Some(Arc::new(Cache::default())), ..self.clone() }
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

    pub(crate) fn store(&self) -> &Store {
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
        let real = |kind| self.paths.locate(&self.write_folder(kind)).and_then(|folder| resolver.folder(&folder)).ok();
        let elsewhere = ["data", "metadata"].into_iter().filter(|_| !self.paths.moved).filter_map(real);
        elsewhere.chain([self.paths.folder.clone()]).collect()
    }

    pub(crate) fn writable_store(&self) -> Store {
        self.store().writable_within(self.own_folders())
    }

    /// The current metadata file, as the next one's log will name it.
    pub(crate) fn metadata_file(&self) -> String {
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
        derive: impl FnOnce() -> Result<(T, Option<usize>)>,
    ) -> Result<Arc<T>> {
        let Some(cache) = &self.cache else { return derive().map(|(value, _)| Arc::new(value)) };
        let variant = format!("{} {variant}", self.metadata.uuid.as_deref().unwrap_or_default());
        // Within one table no name is used twice, and a remote store is too slow to be asked each time.
        let stamp = if file.is_remote() && self.metadata.uuid.is_some() {
            Stamp::default()
        } else {
            self.store().stamp(file)?
        };
        cache.get_or(Key { file: file.clone(), stamp, variant }, derive)
    }

    pub(crate) fn manifests(&self, snapshot: &Snapshot) -> Result<Arc<Vec<ManifestFile>>> {
        let Some(list) = &snapshot.manifest_list else { return self.unlisted_manifests(snapshot).map(Arc::new) };
        let file = self.paths.locate(list)?;
        self.derive(&file, "", || {
            let manifests =
                manifest::decode_list(&self.store().get(&file)?).map_err(|cause| Error::unreadable(&file, cause))?;
            if manifests.is_empty() && snapshot.count("total-data-files") > Some(0) {
                return Err(Error::unreadable(&file, "it is truncated: it lists nothing, but its snapshot has files"));
            }
            let bytes = manifests.iter().map(|manifest| size_of::<ManifestFile>() + manifest.path.len() + 200).sum();
            Ok((manifests, Some(bytes)))
        })
    }

    /// Refuses a manifest list that has lost entries: cut between two blocks, it is still valid Avro.
    /// Some writers keep wrong totals, which their later snapshots inherit, so only a new shortfall counts.
    pub(crate) fn ensure_list_complete(&self, snapshot: &Snapshot) -> Result<()> {
        let shortfall = |snapshot: &Snapshot| -> Result<u64> {
            let stated = ["total-data-files", "total-delete-files"]
                .iter()
                .filter_map(|key| snapshot.count(key))
                .fold(0, u64::saturating_add);
            let manifests = self.manifests(snapshot)?;
            let listed = manifests
                .iter()
                .flat_map(|manifest| &manifest.file_counts[..2])
                .map(|count| count.map_or(u64::MAX, i64::unsigned_abs));
            Ok(stated.saturating_sub(listed.fold(0, u64::saturating_add)))
        };
        let missing = shortfall(snapshot)?;
        let other = self.metadata.parent(snapshot).or(self.metadata.head()).filter(|other| other.id != snapshot.id);
        let is_inherited = || other.is_some_and(|other| shortfall(other).is_ok_and(|inherited| inherited >= missing));
        // With one snapshot there is nothing to compare with, and no other that could lose a file.
        if missing == 0 || self.metadata.snapshots.len() == 1 || is_inherited() {
            return Ok(());
        }
        let cause = format!(
            "it looks truncated, with {} fewer than its snapshot's summary counts",
            text::counted(missing, "file")
        );
        Err(Error::unreadable(snapshot.manifest_list.as_deref().unwrap_or(self.pointer.file.as_str()), cause))
    }

    fn unlisted_manifests(&self, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
        let paths = snapshot.manifests.as_ref();
        let paths = paths.ok_or_else(|| {
            Error::unreadable(&self.pointer.file, format!("snapshot {} names no manifests", snapshot.id))
        })?;
        let describe = |path: &String| {
            let file = self.paths.locate(path)?;
            manifest::describe_unlisted(&self.store().get(&file)?, path, snapshot.id, &self.metadata)
                .map_err(|cause| Error::unreadable(&file, cause))
        };
        paths.iter().map(describe).collect()
    }

    /// A manifest's entries, deleted ones too, without their column metrics.
    pub(crate) fn outline(&self, manifest: &ManifestFile) -> Result<Arc<Vec<Entry>>> {
        self.derive(&self.paths.locate(&manifest.path)?, &manifest.inheritance(), || {
            let entries = self.entries(manifest, Depth::Outline)?;
            let size = |entry: &Entry| {
                size_of::<Entry>() + entry.file.path.len() + 64 * (1 + entry.file.partition.values.len())
            };
            let bytes = entries.iter().map(size).sum();
            Ok((entries, Some(bytes)))
        })
    }

    pub(crate) fn entries(&self, manifest: &ManifestFile, depth: Depth) -> Result<Vec<Entry>> {
        let file = self.paths.locate(&manifest.path)?;
        manifest::decode_manifest(&self.store().get(&file)?, manifest, &self.metadata, depth)
            .map_err(|cause| Error::unreadable(&file, cause))
    }

    /// An earlier metadata file, without its snapshots.
    pub(crate) fn earlier_metadata(&self, recorded: &str) -> Result<Arc<TableMetadata>> {
        let file = self.paths.locate(recorded)?;
        self.derive(&file, "outline", || {
            let outline = TableMetadata::parse_outline(&self.store().get(&file)?)
                .map_err(|cause| Error::unreadable(&file, cause))?;
            let fields: usize = outline.schemas.iter().map(|schema| schema.fields.len()).sum();
            let bytes = 1000 * (8 + fields + outline.metadata_log.len());
            Ok((outline, Some(bytes)))
        })
    }
}
