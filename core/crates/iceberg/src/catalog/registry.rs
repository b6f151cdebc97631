//! What PostgreSQL, Glue and Hive have in common: we write the metadata file, and they swap a pointer to it.

use std::sync::Arc;

use lakeward_model::{Error, Result};
use lakeward_storage::{Location, Store};

use super::{Catalog, Outcome, Pointer, Proposal};
use crate::{Context, Table, TableHandle};

#[derive(Clone, Debug, PartialEq)]
pub struct Key {
    /// Where one database holds several catalogs.
    pub catalog: Option<String>,
    pub namespace: String,
    pub name: String,
}

pub trait Registry: Send + Sync + 'static {
    /// `None` only if there certainly is no such Iceberg table.
    fn pointer(&self, key: &Key) -> Result<Option<String>>;

    /// Without a base, it creates the table, and a conflict means that the name is taken.
    fn swap(&self, key: &Key, base: Option<&Table>, next: &Proposal<'_>) -> Result<Outcome>;
}

struct RegisteredTable {
    registry: Arc<dyn Registry>,
    key: Key,
}

impl TableHandle {
    /// The table under a key, whether or not it exists.
    pub fn in_registry(context: &Context, registry: Arc<dyn Registry>, key: Key) -> Self {
        Self { context: context.clone(), catalog: Arc::new(RegisteredTable { registry, key }) }
    }
}

impl Catalog for RegisteredTable {
    fn pointer(&self, _: &Store) -> Result<Pointer> {
        let Key { namespace, name, .. } = &self.key;
        let recorded = self.registry.pointer(&self.key)?;
        Pointer::recorded(
            recorded
                .ok_or_else(|| Error::not_found(format!("The catalog has no Iceberg table {namespace}.{name}.")))?,
        )
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn swap(&self, base: &Table, next: &Proposal<'_>) -> Result<Outcome> {
        let (store, file) = (base.writable_store(), base.paths.locate(next.file)?);
        // It is there already if the same version is proposed again.
        if file.is_remote() || store.head(&file)?.is_none() {
            store.create(&file, next.content.clone())?;
        }
        self.registry.swap(&self.key, Some(base), next)
    }

    fn create(&self, draft: &Table, next: &Proposal<'_>) -> Result<()> {
        draft.writable_store().create(&draft.paths.locate(next.file)?, next.content.clone())?;
        match self.registry.swap(&self.key, None, next)? {
            Outcome::Done | Outcome::DoneAs(_) => Ok(()),
            Outcome::Conflict(_) => Err(Error::refused(format!(
                "The catalog has a table {}.{} already. Choose another name.",
                self.key.namespace, self.key.name
            ))),
            Outcome::Unsure(cause) => Err(cause.so_unknown()),
        }
    }

    fn register(&self, version: &Proposal<'_>) -> Result<Outcome> {
        self.registry.swap(&self.key, None, version)
    }

    fn not_created(&self, draft: &Table, file: &Location) {
        lakeward_gc::discard(&draft.writable_store(), [file]);
    }

    /// While the pointer is still at `base`, a stray copy of the request could yet land.
    fn lost(&self, base: &Table, file: &Location) {
        if self.pointer(base.store()).is_ok_and(|now| now != base.pointer && now.file != *file) {
            lakeward_gc::discard(&base.writable_store(), [file]);
        }
    }
}
