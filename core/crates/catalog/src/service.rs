//! Catalogs that are reached over the network.

use std::sync::Arc;

use lakeward_iceberg::{Key, Registry, Rest, TableHandle, folder_of};
use lakeward_model::{ActionKind, Error, Result, Warning};
use lakeward_storage::{Location, Resolver};
use lakeward_table::{Context, Handle};

/// Making one contacts nothing.
pub(crate) trait Service: Send + Sync {
    /// What it seems to be.
    fn product(&self) -> Result<&'static str>;

    /// An action that it allows on none of its tables.
    fn why_not(&self, _action: ActionKind) -> Option<String> {
        None
    }

    fn warning(&self, _action: ActionKind) -> Option<Warning> {
        None
    }

    fn tables(&self) -> Result<Discovery>;

    /// The Iceberg table of this name, whether or not it exists.
    fn handle(&self, namespace: &[String], name: &str) -> Result<TableHandle>;

    /// Where the catalog would have a new table of this name lie, if it says.
    fn place(&self, namespace: &[String], name: &str) -> Result<Option<Location>>;
}

#[derive(Default)]
pub(crate) struct Discovery {
    pub(crate) tables: Vec<Found>,
    /// Why some may be missing.
    pub(crate) problems: Vec<Error>,
}

/// A table of any format, as its source names it.
pub(crate) struct Found {
    /// The name that a SQL catalog files it under.
    pub(crate) catalog: Option<String>,
    pub(crate) namespace: Vec<String>,
    pub(crate) name: String,
    pub(crate) handle: Arc<dyn Handle>,
    pub(crate) folder: Option<Location>,
}

impl From<lakeward_iceberg::Found> for Found {
    fn from(lakeward_iceberg::Found { catalog, namespace, name, handle, folder }: lakeward_iceberg::Found) -> Self {
        Self { catalog, namespace, name, handle: Arc::new(handle), folder }
    }
}

/// The names in a [`Registry`].
pub(crate) trait Directory: Registry {
    fn product(&self) -> &'static str;

    /// The context for one table, if the catalog hands out credentials for it.
    fn context_of(&self, _key: &Key) -> Option<Context> {
        None
    }

    /// Its Iceberg tables, and all else that was found.
    fn list(&self) -> Result<(Vec<Listed>, Discovery)>;

    fn key(&self, namespace: &[String], name: &str) -> Result<Key>;

    /// The folder for a namespace's new tables.
    fn home(&self, key: &Key) -> Result<Option<String>>;
}

pub(crate) struct Listed {
    pub(crate) key: Key,
    pub(crate) metadata_file: String,
    pub(crate) location: Option<String>,
}

struct Registered<R> {
    context: Context,
    registry: Arc<R>,
}

pub(crate) fn service(context: &Context, registry: impl Directory) -> Arc<dyn Service> {
    Arc::new(Registered { context: context.clone(), registry: Arc::new(registry) })
}

impl<R: Directory> Registered<R> {
    fn handle_of(&self, key: Key) -> TableHandle {
        let own = self.registry.context_of(&key);
        TableHandle::in_registry(own.as_ref().unwrap_or(&self.context), self.registry.clone(), key)
    }
}

impl<R: Directory> Service for Registered<R> {
    fn product(&self) -> Result<&'static str> {
        Ok(self.registry.product())
    }

    fn tables(&self) -> Result<Discovery> {
        let (listed, others) = self.registry.list()?;
        let found = |Listed { key, metadata_file, location }| Found {
            catalog: key.catalog.clone(),
            namespace: key.namespace.split('.').filter(|level| !level.is_empty()).map(str::to_owned).collect(),
            name: key.name.clone(),
            folder: location
                .and_then(|folder| Resolver::default().folder(&Location::parse(&folder).ok()?).ok())
                .or_else(|| folder_of(&metadata_file)),
            handle: Arc::new(self.handle_of(key)),
        };
        Ok(Discovery {
            tables: listed.into_iter().map(found).chain(others.tables).collect(),
            problems: others.problems,
        })
    }

    fn handle(&self, namespace: &[String], name: &str) -> Result<TableHandle> {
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

impl Service for Rest {
    fn product(&self) -> Result<&'static str> {
        self.product()
    }

    fn why_not(&self, action: ActionKind) -> Option<String> {
        self.why_not(action)
    }

    fn warning(&self, action: ActionKind) -> Option<Warning> {
        self.warning(action)
    }

    fn tables(&self) -> Result<Discovery> {
        let (tables, problems) = self.tables()?;
        Ok(Discovery { tables: tables.into_iter().map(Found::from).collect(), problems })
    }

    fn handle(&self, namespace: &[String], name: &str) -> Result<TableHandle> {
        self.handle(namespace, name)
    }

    fn place(&self, namespace: &[String], name: &str) -> Result<Option<Location>> {
        self.place(namespace, name)
    }
}
