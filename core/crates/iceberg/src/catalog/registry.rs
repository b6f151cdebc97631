//! What PostgreSQL, Glue and Hive have in common: we write the metadata file, and they swap a pointer to it.

use std::sync::{Arc, Mutex};

use lakeward_metastore::Outcome;
use lakeward_model::{Error, Result};
use lakeward_storage::{Deleter, Location, Resolver, Store};

use super::{Catalog, Discovery, Found, Pointer, Proposal, Service, Swap, folder_of, lock};
use crate::{Context, Table, TableHandle, commit::unknown};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Key {
    /// Where one database holds several catalogs.
    pub(super) catalog: Option<String>,
    pub(super) namespace: String,
    pub(super) name: String,
}

#[derive(Clone)]
pub(super) struct Listed {
    pub(super) key: Key,
    pub(super) metadata_file: String,
    pub(super) location: Option<String>,
}

pub(super) trait Registry: Send + Sync + 'static {
    /// Its Iceberg tables, and all else that was found.
    fn list(&self) -> Result<(Vec<Listed>, Discovery)>;

    fn key(&self, namespace: &[String], name: &str) -> Result<Key>;

    /// The folder for a namespace's new tables.
    fn home(&self, key: &Key) -> Result<Option<String>>;

    /// `None` only if there certainly is no such Iceberg table.
    fn pointer(&self, key: &Key) -> Result<Option<String>>;

    /// Without a base, it creates the table, and a conflict means that the name is taken.
    fn swap(&self, key: &Key, base: Option<&Table>, next: &Proposal<'_>) -> Result<Outcome>;
}

struct Registered<R> {
    context: Context,
    registry: R,
    last_listing: Mutex<Vec<Listed>>,
}

struct RegisteredTable<R> {
    service: Arc<Registered<R>>,
    key: Key,
}

pub(super) fn service(context: &Context, registry: impl Registry) -> Arc<dyn Service> {
    Arc::new(Registered { context: context.clone(), registry, last_listing: Mutex::default() })
}

impl<R: Registry> Registered<R> {
    fn handle_of(self: &Arc<Self>, key: Key) -> TableHandle {
        TableHandle { context: self.context.clone(), catalog: Arc::new(RegisteredTable { service: self.clone(), key }) }
    }
}

impl<R: Registry> Service for Registered<R> {
    fn tables(self: Arc<Self>) -> Result<Discovery> {
        let (listed, others) = self.registry.list()?;
        lock(&self.last_listing).clone_from(&listed);
        let found = |Listed { key, metadata_file, location }| Found {
            catalog: key.catalog.clone(),
            namespace: key.namespace.split('.').filter(|level| !level.is_empty()).map(str::to_owned).collect(),
            name: key.name.clone(),
            folder: location
                .and_then(|folder| Resolver::default().folder(&Location::parse(&folder).ok()?).ok())
                .or_else(|| folder_of(&metadata_file)),
            handle: self.handle_of(key),
        };
        Ok(Discovery { tables: listed.into_iter().map(found).collect(), ..others })
    }

    fn handle(self: Arc<Self>, namespace: &[String], name: &str) -> Result<TableHandle> {
        Ok(self.handle_of(self.registry.key(namespace, name)?))
    }

    fn place(&self, namespace: &[String], name: &str) -> Result<Option<Location>> {
        let key = self.registry.key(namespace, name)?;
        self.registry
            .home(&key)?
            .map(|home| Location::typed(&format!("{}/{}", home.trim_end_matches('/'), key.name)))
            .transpose()
    }
}

impl<R: Registry> Catalog for RegisteredTable<R> {
    fn pointer(&self, _: &Store) -> Result<Pointer> {
        let Key { namespace, name, .. } = &self.key;
        let recorded = self.service.registry.pointer(&self.key)?;
        Pointer::recorded(
            recorded
                .ok_or_else(|| Error::not_found(format!("The catalog has no Iceberg table {namespace}.{name}.")))?,
        )
    }

    fn folder(&self) -> Option<&Location> {
        None
    }

    /// From the last listing, since every page asks.
    fn neighbours(&self, pointer: &Pointer) -> Result<Vec<(String, String)>> {
        let entry =
            |other: &Listed| (format!("{}.{}", other.key.namespace, other.key.name), other.metadata_file.clone());
        let others = lock(&self.service.last_listing).iter().filter(|other| other.key != self.key).map(entry).collect();
        pointer.entries_beside(others)
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn why_read_only(&self, _: &Pointer, _: bool) -> Option<String> {
        None
    }

    fn swap(&self, base: &Table, next: &Proposal<'_>) -> Result<Swap> {
        let (store, file) = (base.writable_store(), base.paths.locate(next.file)?);
        // It is there already if the same version is proposed again.
        if file.is_remote() || store.head(&file)?.is_none() {
            store.create(&file, next.content.clone())?;
        }
        Ok(match self.service.registry.swap(&self.key, Some(base), next)? {
            Outcome::Done => Swap::Done,
            Outcome::Conflict => Swap::Conflict,
            Outcome::Unsure(cause) => Swap::Unsure(cause),
        })
    }

    fn create(&self, draft: &Table, next: &Proposal<'_>) -> Result<()> {
        draft.writable_store().create(&draft.paths.locate(next.file)?, next.content.clone())?;
        match self.service.registry.swap(&self.key, None, next)? {
            Outcome::Done => Ok(()),
            Outcome::Conflict => Err(Error::refused(format!(
                "The catalog has a table {}.{} already. Choose another name.",
                self.key.namespace, self.key.name
            ))),
            Outcome::Unsure(cause) => Err(unknown(cause)),
        }
    }

    fn not_created(&self, draft: &Table, file: &Location) {
        Deleter::new(draft.writable_store()).discard([file]);
    }

    /// While the pointer is still at `base`, a stray copy of the request could yet land.
    fn lost(&self, base: &Table, file: &Location) {
        if self.pointer(base.store()).is_ok_and(|now| now != base.pointer && now.file != *file) {
            Deleter::new(base.writable_store()).discard([file]);
        }
    }
}
