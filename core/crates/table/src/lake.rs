//! The other tables that are known around one table, as the `gc` crate needs to hear of them.

use std::sync::Arc;

use lakeward_model::{Error, Result};
use lakeward_storage::{Location, http::Url};

use crate::{Handle, Table};

/// It only finds tables. What follows from them is decided in the `gc` crate.
pub trait Lake: Send + Sync {
    /// From listings that this call makes. A folder in a bucket is listed only `with_buckets`.
    fn list(&self, with_buckets: bool) -> Result<LakeListing>;

    /// A listing has each folder once. These are the tables of other formats in the same folder.
    fn in_other_formats(&self, _table: &OtherTable) -> Result<Vec<OtherTable>> {
        Ok(Vec::new())
    }
}

#[derive(Clone, Default)]
pub struct LakeListing {
    /// Absent while the table is yet to be created.
    pub cleaned: Option<CleanedTable>,
    /// The cleaned table is among them only if it has another address too.
    pub others: Vec<OtherTable>,
    pub unlisted: Vec<UnlistedSource>,
}

/// The table that the others are asked about.
#[derive(Clone)]
pub struct CleanedTable {
    pub entry: OtherTable,
    pub state: Arc<dyn Table>,
}

#[derive(Clone)]
pub struct OtherTable {
    pub name: String,
    pub handle: Arc<dyn Handle>,
    /// The real one, if the listing tells.
    pub folder: Option<Location>,
    /// The address of the source whose catalog has an entry for it. A table that was found by its folder has none.
    pub catalog: Option<String>,
}

/// A source whose tables could not all be listed.
#[derive(Clone)]
pub struct UnlistedSource {
    pub name: String,
    pub error: Error,
    pub storage: SourceStorage,
}

/// Where a source's tables may lie, as far as that is known without asking it.
#[derive(Clone, Debug)]
pub enum SourceStorage {
    /// The cleaned table's own catalog.
    Own,
    /// A folder on this machine. A catalog in it may point anywhere.
    LocalFolder,
    /// A catalog on this machine, of whose tables nothing is known.
    Anywhere,
    /// A catalog on another machine, of whose tables nothing is known.
    AnyBucket,
    /// Its warehouse and the folders of the tables that it has shown, with the S3 endpoint that it is set to use.
    Known { folders: Vec<Location>, endpoint: Option<Url> },
}

/// A lake that never changes.
impl Lake for LakeListing {
    fn list(&self, _: bool) -> Result<LakeListing> {
        Ok(self.clone())
    }
}
