//! Gives a place and an id to a table that does not exist yet.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use lakeward_iceberg::{Found, SqlCatalog, TableHandle};
use lakeward_model::{Error, Result, TableId};
use lakeward_storage::Location;

use crate::{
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
        place(&*self.source(catalog)?, &address.table).map(|table| self.keep(table))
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
        let table = place(source, name)?;
        allow(&table)?;
        // A table that has the name stays as it is known, and turns the request down itself.
        let is_taken = self.listing(Duration::ZERO).tables.iter().any(|listed| listed.name.id == table.name.id);
        Ok(if is_taken { table.name.id } else { self.keep(table) })
    }
}

fn place(source: &Source, name: &str) -> Result<KnownTable> {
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
    let filed_under = catalog.as_ref().map(|catalog| take_catalog_name(&catalog.names()?, &mut parts)).transpose()?;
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
