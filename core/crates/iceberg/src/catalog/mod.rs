//! Catalogs. Each does two things for a table: load its pointer, and swap it atomically.

mod discover;
mod file_names;
mod folder;
mod metastore;
mod postgres;
mod registry;
mod rest;
mod sql;

use std::sync::Arc;

use bytes::Bytes;
pub(crate) use discover::holds_catalog;
pub use discover::{Discovery, Foreign, Found, catalog_in, discover};
pub use folder::is_table_folder;
use lakeward_model::{ActionKind, Error, Format, Result, Warning};
use lakeward_storage::{Location, Store};
pub use metastore::{glue, hive};
pub use postgres::postgres;
pub use rest::rest;
pub use sql::SqlCatalog;

use crate::{
    Table, TableHandle,
    spec::{metadata::TableMetadata, update::Update},
};

pub(crate) const OTHER_FORMATS: [Format; 2] = [Format::Delta, Format::Hudi];

/// A catalog that is reached over the network. Making one contacts nothing.
pub trait Service: Send + Sync {
    fn tables(self: Arc<Self>) -> Result<Discovery>;

    /// The table of this name, whether or not it exists.
    fn handle(self: Arc<Self>, namespace: &[String], name: &str) -> Result<TableHandle>;

    /// Where the catalog would have a new table of this name lie, if it says.
    fn place(&self, namespace: &[String], name: &str) -> Result<Option<Location>>;
}

/// A table's next version.
pub(crate) struct Proposal<'a> {
    pub(crate) file: &'a str,
    pub(crate) content: Bytes,
    pub(crate) metadata: &'a TableMetadata,
    /// What led to it.
    pub(crate) updates: &'a [Update],
}

pub(crate) trait Catalog: Send + Sync {
    fn pointer(&self, store: &Store) -> Result<Pointer>;

    /// The folder by which the table was found, unless a real catalog names it.
    fn folder(&self) -> Option<&Location>;

    /// Whether the pointer is one fixed file, which no commit moves.
    fn is_pinned(&self) -> bool {
        false
    }

    /// The other tables of this catalog with their metadata in the same folder: name and metadata file.
    fn neighbours(&self, _pointer: &Pointer) -> Result<Vec<(String, String)>> {
        Ok(Vec::new())
    }

    fn why_read_only(&self, pointer: &Pointer, moved: bool) -> Option<String>;

    /// An action that the catalog keeps to itself.
    fn why_not(&self, _action: ActionKind) -> Option<String> {
        None
    }

    fn warning(&self, _action: ActionKind) -> Option<Warning> {
        None
    }

    /// Whether a request to it can be lost, or arrive twice.
    fn is_remote(&self) -> bool {
        self.folder().is_some_and(Location::is_remote)
    }

    /// Whether the catalog takes updates rather than a file, and may apply them to a later version than `base`.
    fn writes_metadata(&self) -> bool {
        false
    }

    /// The path to record for the metadata file that follows `base`.
    fn next_file(&self, base: &Table, gzip: bool) -> String {
        let version = file_names::MetadataName::parse(base.pointer.file.name()).map_or(0, |name| name.version + 1);
        format!("{}/{}", base.write_folder("metadata"), file_names::catalog_name(version, uuid::Uuid::new_v4(), gzip))
    }

    /// Stores the next version and makes it current, provided that `base` still is.
    /// An error of any kind but `Unknown` means that the pointer certainly did not move.
    fn swap(&self, base: &Table, next: &Proposal<'_>) -> Result<Swap>;

    /// How a new table in `folder` records its location, and the name of its first metadata file.
    fn first_names(&self, folder: &Location) -> (String, String) {
        let recorded = if folder.is_remote() { folder.to_string() } else { format!("file://{folder}") };
        (recorded, file_names::catalog_name(0, uuid::Uuid::new_v4(), false))
    }

    /// Stores a version and makes it the first version of `draft`, unless that table exists.
    fn create(&self, draft: &Table, next: &Proposal<'_>) -> Result<()>;

    /// Called once it is certain that [`Self::create`] has failed. A first version that stayed would block the next try.
    fn not_created(&self, _draft: &Table, _file: &Location) {}

    /// Called once `file` is known to have landed, for upkeep that cannot fail the commit.
    fn committed(&self, _base: &Table, _file: &Location) {}

    /// Called once `file` was turned down, and is not part of the table.
    fn lost(&self, _base: &Table, _file: &Location) {}
}

/// Which metadata file is current.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pointer {
    pub(crate) file: Location,
    /// The catalog's own spelling of it.
    pub(crate) recorded: Option<String>,
    /// What a listing showed of other metadata files, if the pointer came from one.
    pub(crate) folder_state: FolderState,
}

impl Pointer {
    /// The table's folder, going by where its metadata lies and not by what that says.
    pub(crate) fn home(&self) -> Location {
        let folder = self.file.parent().unwrap_or_else(|| self.file.clone());
        folder.parent().filter(|_| folder.name() == "metadata").unwrap_or(folder)
    }

    /// Those of a catalog's entries, each a name and a metadata file, whose file lies in the same folder as this one.
    fn entries_beside(&self, entries: Vec<(String, String)>) -> Result<Vec<(String, String)>> {
        let resolver = lakeward_storage::Resolver::default();
        let real = |file: &Location| file.parent().map(|folder| resolver.folder_or_as_written(folder)).transpose();
        let (own, mut beside) = (real(&self.file)?, Vec::new());
        for (name, recorded) in entries {
            if let Ok(file) = Location::parse(&recorded)
                && real(&file)? == own
            {
                beside.push((name, recorded));
            }
        }
        Ok(beside)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct FolderState {
    /// Some are named like `00012-<uuid>`, as a catalog's are.
    pub(crate) catalog_owned: bool,
    /// Another has the same version number.
    pub(crate) ambiguous: bool,
    /// It has no version number, and only the hint says that it is current.
    pub(crate) unnumbered: bool,
}

#[must_use]
pub(crate) enum Swap {
    Done,
    /// In a file that the catalog wrote.
    DoneAs(String),
    /// Somebody else got there first; or we did, and the reply to a resent request says so.
    Conflict,
    /// The request may have taken effect, or may yet.
    Unsure(Error),
}

impl Pointer {
    fn recorded(recorded: String) -> Result<Self> {
        Ok(Self { file: Location::parse(&recorded)?, recorded: Some(recorded), folder_state: FolderState::default() })
    }

    /// Whether its name will never be used for other bytes.
    pub(crate) fn is_unique(&self) -> bool {
        file_names::MetadataName::parse(self.file.name()).is_some_and(|name| name.stem.contains('-'))
    }
}

pub(crate) fn is_metadata_file(name: &str) -> bool {
    file_names::stem(name).is_some()
}

/// The log of another format in a table's folder.
pub(crate) fn other_format(store: &Store, folder: &Location) -> Result<Option<Format>> {
    let found = OTHER_FORMATS
        .into_iter()
        .map(|format| Ok(store.is_folder(&folder.join(format.metadata_folder()))?.then_some(format)));
    found.filter_map(Result::transpose).next().transpose()
}

/// The real folder of the table whose metadata file this is, going by where tables keep those.
fn folder_of(metadata_file: &str) -> Option<Location> {
    lakeward_storage::Resolver::default().folder(&Location::parse(metadata_file).ok()?.parent()?.parent()?).ok()
}

impl Table {
    /// Hadoop's writers commit by renaming, which can overwrite a commit of ours.
    pub(crate) fn lacks_catalog(&self) -> bool {
        self.handle.catalog.folder().is_some()
    }
}

/// No lock here guards anything that a panic could leave half done.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
