//! Gives a place and an id to a table that does not exist yet.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use lakeward_iceberg::{Found, SqlCatalog, TableHandle};
use lakeward_model::{Error, Result, TableId, TableName, TableStamp};
use lakeward_storage::Location;

use crate::{
    recorded::split_name,
    source::{Kind, Source},
    sources::{Address, KnownTable, Sources, alone},
};

/// Each new name that is typed stays known, so that its plan has an address.
const MOST_ATTACHED: usize = 1000;

impl Sources {
    /// A folder, or `namespace.table` in a catalog or a warehouse.
    pub fn attach_new(&self, address: &Address) -> Result<TableId> {
        let Some(catalog) = &address.catalog else {
            let folder = Location::typed(&address.table)?;
            return Ok(
                self.keep(alone(Arc::new(TableHandle::in_folder(self.context_at(&folder), folder.clone())), folder))
            );
        };
        place(&*self.source(catalog)?, &address.table, None).map(|table| self.keep(table))
    }

    /// The entry that a recorded table had in the source with this address, whether or not it is still there.
    pub fn former_entry(&self, source: &str, table: &TableStamp, address: &Address) -> Result<KnownTable> {
        let filed_under = address.table.strip_suffix(&table.name).and_then(|rest| rest.strip_suffix('.'));
        let source = self.source(source)?;
        let Kind::Service(_, service) = &source.kind else { return place(&source, &address.table, filed_under) };
        let TableName { namespace, name, .. } = split_name("", &table.name, None);
        let catalog = filed_under.map(str::to_owned);
        // Only a database that holds several catalogs has to be told which.
        let handle = service.handle(&namespace, &name).or_else(|error| match &catalog {
            Some(catalog) => service.handle(&[std::slice::from_ref(catalog), &namespace].concat(), &name),
            None => Err(error),
        })?;
        Ok(source.known(Found { catalog, namespace, name, handle, folder: None }.into()))
    }

    /// For a table that has been registered, since its source knows better where it lies.
    pub fn detach(&self, table: &KnownTable) {
        if self.has(&table.source) {
            lakeward_storage::lock(&self.attached).retain(|other| other.name.id != table.name.id);
        }
    }

    /// Where each source lies, in the order that [`Self::attach_new_in`] counts them.
    pub fn roots(&self) -> Vec<String> {
        self.sources.iter().map(|source| source.label().trim_start_matches("sqlite:///").to_owned()).collect()
    }

    /// Of the source that gives its tables this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.sources.iter().position(|source| match &source.name {
            Some(own) => own == name,
            None if source.home().is_some_and(|home| home.name() == name) => true,
            None => source.listing(Instant::now(), Duration::MAX).tables.iter().any(|table| table.name.source == name),
        })
    }

    pub fn attach_new_in(
        &self,
        source: usize,
        name: &str,
        allow: impl FnOnce(&KnownTable) -> Result<()>,
    ) -> Result<TableId> {
        let source = self.sources.get(source).ok_or_else(|| Error::not_found("There is no such source."))?;
        let mut attached = lakeward_storage::lock(&self.attached);
        let excess = attached.len().saturating_sub(MOST_ATTACHED);
        attached.drain(..excess);
        drop(attached);
        let table = place(source, name, None)?;
        allow(&table)?;
        // A table that has the name stays as it is known, and turns the request down itself.
        let is_taken = self.listing(Duration::ZERO).tables.iter().any(|listed| listed.name.id == table.name.id);
        Ok(if is_taken { table.name.id } else { self.keep(table) })
    }
}

/// `former_catalog` is a name that a SQL catalog has filed tables under, and may no longer show.
fn place(source: &Source, name: &str, former_catalog: Option<&str>) -> Result<KnownTable> {
    let mut parts: Vec<String> = name.trim().split('.').map(str::to_owned).collect();
    if parts.iter().any(|part| {
        part.is_empty() || part.trim() != part || part.contains(|c: char| c.is_control() || "/\\=".contains(c))
    }) {
        return Err(Error::invalid(format!(
            "\"{name}\" cannot name a table. Write namespace.table, without / or = in it."
        )));
    }
    let (context, catalog) = (
        &source.context,
        match &source.kind {
            Kind::Folder(folder) => SqlCatalog::all_in(&source.context, folder)?.next().transpose()?,
            Kind::Sqlite(file) => Some(SqlCatalog::new(&source.context, file.clone())),
            Kind::Service(_, service) => {
                let (name, namespace) = (parts.pop().unwrap_or_default(), parts);
                let (handle, folder) = (service.handle(&namespace, &name)?, service.place(&namespace, &name)?);
                return Ok(source.known(Found { catalog: None, namespace, name, handle, folder }.into()));
            }
        },
    );
    let root =
        source.home().ok_or_else(|| Error::invalid("The catalog lies in no folder. Set its warehouse property."))?;
    let mut filed_under = None;
    if let Some(catalog) = &catalog {
        let mut names = catalog.names()?;
        names.extend(former_catalog.map(str::to_owned));
        filed_under = Some(take_catalog_name(&names, &mut parts)?);
    }
    let folder = Location::typed(root.join(&parts.join("/")).as_str())?;
    let (name, namespace) = (parts.pop().unwrap_or_default(), parts);
    let handle = match catalog.zip(filed_under.clone()) {
        Some(_) if namespace.is_empty() => {
            return Err(Error::invalid(format!("A table in a catalog needs a namespace, like sales.{name}.")));
        }
        Some((catalog, filed_under)) => catalog.handle([filed_under, namespace.join("."), name.clone()]),
        None => TableHandle::in_folder(context, folder.clone()),
    };
    Ok(source.known(Found { catalog: filed_under, namespace, name, handle, folder: Some(folder) }.into()))
}

/// One database can hold several catalogs, of which the table's name may start with one.
fn take_catalog_name(names: &[String], parts: &mut Vec<String>) -> Result<String> {
    match names {
        _ if parts.len() > 2 && (names.contains(&parts[0]) || (names.is_empty() && parts[0] == "default")) => {
            Ok(parts.remove(0))
        }
        [] => Ok("default".to_owned()),
        [only] => Ok(only.clone()),
        _ => Err(Error::invalid(format!(
            "The database holds several catalogs. Start the table's name with one of them: {}.",
            names.join(", ")
        ))),
    }
}
