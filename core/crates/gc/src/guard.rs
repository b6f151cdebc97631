//! Decides, from one listing of the lake, which of a table's unneeded files may go.

use std::sync::{Arc, Mutex};

use lakeward_model::{Error, Result, TableStamp};
use lakeward_storage::{Location, Store, lock};
use lakeward_table::{Annotations, Candidates, Content, Lake, LakeListing};

use crate::{Deletable, Garbage, Needed, folders, references, registrations, sources};

/// It lists the lake when it is first asked, and again for each [`Self::clear`].
pub struct Guard {
    lake: Option<Arc<dyn Lake>>,
    /// With whether it covers folders in buckets.
    listing: Mutex<Option<(Arc<LakeListing>, bool)>>,
}

impl Guard {
    pub fn new(annotations: &Annotations) -> Self {
        Self { lake: annotations.lake.clone(), listing: Mutex::default() }
    }

    /// Those that other tables refer to, for a plan or a figure. `files` are real locations.
    pub fn needed<'a>(&self, files: impl IntoIterator<Item = &'a Location>, content: Content) -> Result<Needed> {
        let candidates = Candidates::new(files, content);
        if candidates.is_empty() {
            return Ok(Needed::default());
        }
        let listing = self.listing(candidates.files().any(Location::is_remote))?;
        sources::ensure_references_known(&listing, &candidates)?;
        references::needed(self.lake()?, &listing, &candidates)
    }

    /// To be called just before the files go. They keep their order.
    pub fn clear(&self, mut files: Vec<Garbage>, content: Content) -> Result<(Deletable, Needed)> {
        *lock(&self.listing) = None;
        let needed = self.needed(files.iter().map(|file| &file.location), content)?;
        files.retain(|file| !needed.contains(&file.location));
        Ok((Deletable(files), needed))
    }

    /// The entries of a table's own log are read by that table alone, so no other has to be asked.
    pub fn clear_log_entries(log: &Location, files: Vec<Garbage>) -> Result<Deletable> {
        match files.iter().find(|file| !file.location.is_within(log)) {
            Some(file) => Err(Error::refused(format!("{} lies outside the log, {log}.", file.location))),
            None => Ok(Deletable(files)),
        }
    }

    /// The folders of all other tables that may lie near a place, each with its table's name.
    pub fn other_folders(&self, near: &Location) -> Result<Vec<(String, Location)>> {
        let listing = self.listing(near.is_remote())?;
        sources::ensure_folders_known(&listing, near)?;
        folders::of_others(self.lake()?, &listing)
    }

    /// Refuses a table that any catalog has an entry for, or may have.
    pub fn ensure_unregistered(&self, table: &TableStamp, folder: &Location) -> Result<()> {
        let listing = self.listing(folder.is_remote())?;
        sources::ensure_folders_known(&listing, folder)?;
        registrations::ensure_no_entry(table, &listing)
    }

    /// Refuses a folder that another table shares or encloses. Returns the folders of the tables that lie inside it.
    pub fn tables_within(&self, store: &Store, folder: &Location) -> Result<Vec<(String, Location)>> {
        folders::within(store, folder, self.other_folders(folder)?)
    }

    /// Likewise, but a table inside it is refused too.
    pub fn ensure_alone_in(&self, store: &Store, folder: &Location) -> Result<()> {
        match self.tables_within(store, folder)?.first() {
            Some((name, other)) => Err(folders::overlap(name, other)),
            None => Ok(()),
        }
    }

    fn lake(&self) -> Result<&dyn Lake> {
        let unknown = || Error::refused("It is not known which other tables there are, so no file can be deleted.");
        self.lake.as_deref().ok_or_else(unknown)
    }

    fn listing(&self, with_buckets: bool) -> Result<Arc<LakeListing>> {
        let mut last = lock(&self.listing);
        if let Some((listing, has_buckets)) = &*last
            && (*has_buckets || !with_buckets)
        {
            return Ok(listing.clone());
        }
        let listing = Arc::new(self.lake()?.list(with_buckets)?);
        *last = Some((listing.clone(), with_buckets));
        Ok(listing)
    }
}
