//! Finds the tables around one table, for the guard that asks them before any of its files is deleted.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use lakeward_model::{Result, TableStamp};
use lakeward_storage::{Location, Workers, http::Url};
use lakeward_table::{CleanedTable, Lake, LakeListing, OtherTable, SourceStorage, Table, UnlistedSource};

use crate::{
    Address, KnownTable, Listing, Sources,
    formats::{in_folder, other_formats, table_in, tables_in},
    source::{Kind, Source},
    sources::alone,
};

/// The tables that the ledger follows. A command that lacks the server's configuration still knows of those.
pub trait SeenTables: Send + Sync {
    fn locations(&self) -> Result<Vec<String>>;

    /// Each with the address at which it was last found.
    fn addresses(&self) -> Result<Vec<(TableStamp, Address)>>;
}

struct Around {
    sources: Arc<Sources>,
    seen: Arc<dyn SeenTables>,
    known: KnownTable,
    /// Absent while the table is yet to be created.
    state: Option<Arc<dyn Table>>,
}

impl Sources {
    /// It lists nothing until it is asked.
    pub fn lake_around(
        self: &Arc<Self>,
        known: &KnownTable,
        state: Option<Arc<dyn Table>>,
        seen: Arc<dyn SeenTables>,
    ) -> Arc<dyn Lake> {
        Arc::new(Around { sources: self.clone(), seen, known: known.clone(), state })
    }

    /// The other entries with this table's folder, in the last listing of its source. Nothing is listed for it.
    pub fn sharing_folder(&self, known: &KnownTable) -> Vec<OtherTable> {
        let listing = self.source(&known.source).ok().and_then(|source| source.recent(Instant::now(), Duration::MAX));
        let tables = listing.iter().flat_map(|listing| &listing.tables);
        let sharing = tables.filter(|other| other.folder == known.folder && other.address != known.address);
        sharing.filter(|other| other.folder.is_some()).map(KnownTable::entry).collect()
    }
}

impl KnownTable {
    pub fn entry(&self) -> OtherTable {
        OtherTable {
            name: self.name.full(),
            handle: self.handle.clone(),
            folder: self.folder.clone(),
            catalog: self.address.catalog.clone(),
        }
    }
}

impl Lake for Around {
    /// The tables of the sources, those in the folders beside this one's, and those that only the ledger knows.
    fn list(&self, with_buckets: bool) -> Result<LakeListing> {
        let Self { sources, known, .. } = self;
        let is_wanted =
            |source: &&Arc<Source>| with_buckets || !matches!(&source.kind, Kind::Folder(root) if root.is_remote());
        let mut wanted: Vec<_> = sources.sources.iter().filter(is_wanted).cloned().collect();
        if !known.source.is_empty() {
            let own = sources.source(&known.source)?;
            if !wanted.iter().any(|source| Arc::ptr_eq(source, &own)) {
                wanted.push(own);
            }
        }
        let listings = Workers::new(wanted.len()).map(&wanted, |source| source.listing(Instant::now(), Duration::ZERO));
        let (mut tables, mut unlisted) = (Vec::new(), Vec::new());
        for (source, listing) in wanted.iter().zip(listings) {
            tables.extend(listing.tables.iter().cloned());
            for error in &listing.problems {
                let (name, storage) = (source.label().to_owned(), self.storage_of(source, &listing)?);
                unlisted.push(UnlistedSource { name, error: error.clone(), storage });
            }
        }
        tables.retain(|other| other.address != known.address);
        tables.extend(self.beside(&tables)?);
        tables.extend(self.only_in_ledger(&tables)?);
        let cleaned = self.state.clone().map(|state| CleanedTable { entry: known.entry(), state });
        Ok(LakeListing { cleaned, others: tables.iter().map(KnownTable::entry).collect(), unlisted })
    }

    fn in_other_formats(&self, table: &OtherTable) -> Result<Vec<OtherTable>> {
        let Some(folder) = &table.folder else { return Ok(Vec::new()) };
        let open = |format| alone(in_folder(table.handle.context(), format, folder.clone()), folder.clone()).entry();
        Ok(other_formats(&*table.handle)?.into_iter().map(open).collect())
    }
}

impl Around {
    fn beside(&self, listed: &[KnownTable]) -> Result<Vec<KnownTable>> {
        let Some(parent) = self.known.folder.as_ref().and_then(Location::parent) else { return Ok(Vec::new()) };
        let skipped: HashSet<_> = listed.iter().chain([&self.known]).filter_map(|table| table.folder.clone()).collect();
        let found = tables_in(self.known.handle.context(), &parent, &skipped);
        let found = found.map_err(|cause| cause.so_refused("So it is not known which tables lie beside this one."))?;
        Ok(found.into_iter().map(|(folder, handle)| alone(handle, folder)).collect())
    }

    /// Each is opened by its folder, if that lies on the same machine or in the same bucket.
    fn only_in_ledger(&self, listed: &[KnownTable]) -> Result<Vec<KnownTable>> {
        let Some(state) = &self.state else { return Ok(Vec::new()) };
        let own = Location::parse(&state.stamp("").location)?;
        // A catalog that gives no folders hands out keys for one table at a time.
        if own.is_remote() && self.known.folder.is_none() {
            return Ok(Vec::new());
        }
        let listed: HashSet<_> = listed.iter().filter_map(|table| table.folder.as_ref()).chain([&own]).collect();
        let mut folders: Vec<_> = self.seen.locations()?.iter().filter_map(|text| Location::parse(text).ok()).collect();
        folders.retain(|folder| folder.root() == own.root() && !listed.contains(folder));
        let context = self.known.handle.context();
        let open = |folder: Location| match table_in(context, &folder) {
            Ok(handle) => Ok(handle.map(|handle| alone(handle, folder))),
            Err(cause) => Err(cause.so_refused("So it is not known which files the table there needs.")),
        };
        Ok(context.store.workers(&own).try_map(folders, open)?.into_iter().flatten().collect())
    }

    fn storage_of(&self, source: &Source, listing: &Listing) -> Result<SourceStorage> {
        let endpoint = source.context.store.s3_endpoint();
        let is_on_this_machine = match &source.kind {
            Kind::Folder(root) if root.is_remote() => {
                return Ok(SourceStorage::Known { folders: vec![root.clone()], endpoint });
            }
            Kind::Folder(_) => return Ok(SourceStorage::LocalFolder),
            _ if source.address() == self.known.source => return Ok(SourceStorage::Own),
            Kind::Sqlite(_) => true,
            Kind::Service(..) => {
                Url::parse(&source.uri).is_ok_and(|url| is_loopback(url.host_str().unwrap_or_default()))
            }
        };
        // A warehouse can also be a mere name, which is no place.
        let warehouse = source.context.store.properties().get("warehouse");
        let mut places = Vec::from_iter(warehouse.filter(|text| text.contains('/')).map(str::to_owned));
        for (table, address) in self.seen.addresses()? {
            if address.catalog.as_deref() == Some(source.address()) {
                places.push(table.location);
            }
        }
        let mut folders: Vec<_> = places.iter().filter_map(|text| Location::parse(text).ok()).collect();
        folders.extend(listing.tables.iter().filter_map(|table| table.folder.clone()));
        Ok(match (folders.is_empty(), is_on_this_machine) {
            (false, _) => SourceStorage::Known { folders, endpoint },
            (true, true) => SourceStorage::Anywhere,
            (true, false) => SourceStorage::AnyBucket,
        })
    }
}

fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}
