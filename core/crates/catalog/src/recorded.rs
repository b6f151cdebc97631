//! What the sources make of an address that the ledger has, whether or not a table is still there.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use lakeward_model::{Result, TableId, TableName, TableStamp};
use lakeward_storage::{Location, lock};

use crate::{
    source::{Kind, Source},
    sources::{Address, Listing, Sources, table_name},
};

impl Sources {
    /// What a source calls a recorded table, with that source's address. Processes may call one source by
    /// different names, so this goes by the address, and by the recorded name only where no source has that.
    pub fn recorded_name(
        &self,
        table: &TableStamp,
        address: &Address,
        own_name: Option<&str>,
    ) -> (TableName, Option<String>) {
        let recorded = |source: &str| split_name(source, &table.name, own_name);
        let Some(source) = self.source_of(address) else {
            let name = match &table.source {
                Some(source) => recorded(source),
                None => TableName { id: TableId::from_parts([table.location.as_str()]), ..recorded("") },
            };
            return (name, None);
        };
        let name = match (&source.kind, &address.catalog) {
            (Kind::Folder(root), None) => name_by_place(&source, root, table),
            (kind, _) => {
                let filed_under = address.table.strip_suffix(&table.name).and_then(|rest| rest.strip_suffix('.'));
                let kind = if let Kind::Service(kind, _) = kind { *kind } else { "" };
                recorded(source.name.as_deref().or(filed_under).unwrap_or(kind))
            }
        };
        (name, Some(source.address().to_owned()))
    }

    /// The address of a source that is given by its name or its URI.
    pub fn address_of(&self, catalog: &str) -> Result<String> {
        Ok(self.source(catalog)?.address().to_owned())
    }

    /// Whether one of the sources is there, and would list a table with this address.
    pub fn covers(&self, address: &Address) -> bool {
        let Some(source) = self.source_of(address) else { return false };
        if address.catalog.as_ref().is_some_and(|catalog| catalog != source.address()) {
            return false;
        }
        match &source.kind {
            Kind::Folder(root) | Kind::Sqlite(root) if !root.is_remote() => root.as_path().exists(),
            _ => source.listing(Instant::now(), Duration::MAX).problems.is_empty(),
        }
    }

    /// A new listing of the source that would have this address.
    pub fn relist_for(&self, address: &Address) -> Option<Arc<Listing>> {
        Some(self.source_of(address)?.listing(Instant::now(), Duration::ZERO))
    }

    /// For links and roles. A command lists no remote source just for that.
    pub fn listing_at_hand(&self) -> Arc<Listing> {
        if self.patience.is_none() && self.sources.iter().any(|source| source.is_remote()) {
            return Arc::default();
        }
        self.listing(Duration::MAX)
    }

    fn source_of(&self, address: &Address) -> Option<Arc<Source>> {
        let has_it = |source: &&Arc<Source>| match (&address.catalog, &source.kind) {
            // One service's URI can stand for several catalogs, which only its properties tell apart.
            (Some(catalog), Kind::Service(..)) => catalog == source.address(),
            (Some(catalog), _) => *catalog == source.uri || Some(catalog) == source.name.as_ref(),
            (None, Kind::Folder(root)) => {
                Location::parse(&address.table).is_ok_and(|folder| folder == *root || folder.is_within(root))
            }
            (None, _) => false,
        };
        self.sources.iter().chain(&*lock(&self.named_later)).find(has_it).cloned()
    }
}

/// Without `own_name`, the table's own name is taken to begin after the last dot.
pub fn split_name(source: &str, qualified: &str, own_name: Option<&str>) -> TableName {
    let own_name = own_name.unwrap_or_else(|| qualified.rsplit('.').next().unwrap_or_default());
    let namespace = qualified.strip_suffix(own_name).unwrap_or_default().split('.').filter(|part| !part.is_empty());
    table_name(source, namespace.map(str::to_owned).collect(), own_name.to_owned())
}

/// As a listing of the folder would name it.
fn name_by_place(source: &Source, root: &Location, table: &TableStamp) -> TableName {
    let folder = Location::parse(&table.location).unwrap_or_else(|_| root.clone());
    let mut levels: Vec<_> = folder.below(root).unwrap_or(root.name()).split('/').collect();
    let own_name = levels.pop().unwrap_or_default().to_owned();
    let namespace = levels.iter().map(|level| level.strip_suffix(".db").unwrap_or(level).to_owned()).collect();
    let name = table_name(source.name.as_deref().unwrap_or(root.name()), namespace, own_name);
    match &table.source {
        Some(recorded) if source.name.is_none() && name.qualified() == table.name => {
            table_name(recorded, name.namespace, name.name)
        }
        _ => name,
    }
}
