//! Iceberg's REST catalog. The server writes the metadata files, and may hand out credentials for a table's storage.

mod auth;
mod client;
mod commit;
mod lent;
mod product;
mod table;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use client::Client;
use lakeward_model::{ActionKind, Error, ErrorKind, Result, Warning};
use lakeward_storage::{Location, lock};
use serde::Deserialize;
use table::RestTable;

use super::Found;
use crate::{Context, TableHandle};

const DEEPEST_NAMESPACE: usize = 16;

/// The levels of a table's namespace, and then its name.
type Name = Vec<String>;
type Tables = Mutex<HashMap<Name, (Arc<RestTable>, TableHandle)>>;

pub struct Rest {
    context: Context,
    client: Arc<Client>,
    /// Kept from one listing to the next, with their credentials and what is known of their folders.
    tables: Tables,
}

impl Rest {
    /// Contacts nothing.
    pub fn new(context: &Context, uri: &str) -> Result<Self> {
        let client = Arc::new(Client::new(uri, context.store.properties())?);
        Ok(Self { context: context.clone(), client, tables: Tables::default() })
    }

    fn table(&self, name: Name) -> (Arc<RestTable>, TableHandle) {
        let make = || {
            let table = Arc::new(RestTable::new(self.client.clone(), self.context.clock.clone(), name.clone()));
            let context = self.context.with_store(self.context.store.vended_by(table.clone()));
            (table.clone(), TableHandle { context, catalog: table })
        };
        lock(&self.tables).entry(name.clone()).or_insert_with(make).clone()
    }

    /// The tables in and below a namespace. One that is dropped meanwhile is no problem.
    fn names_in(&self, namespace: &[String]) -> Vec<Result<Name>> {
        let own = self
            .client
            .namespace(namespace)
            .and_then(|path| self.client.get_pages(&format!("namespaces/{path}/tables?"), "identifiers", &[]));
        let name =
            |identifier: serde_json::Value| Some(Ok([namespace, &[identifier["name"].as_str()?.to_owned()]].concat()));
        let mut names: Vec<_> = own.map_or_else(
            |problem| vec![Err(problem)],
            |identifiers| identifiers.into_iter().filter_map(name).collect(),
        );
        match self.children(namespace) {
            Ok(children) => names.extend(self.names_below(&children)),

            Err(problem) => names.push(Err(problem)),
        }
        names.retain(|name| !name.as_ref().is_err_and(|problem| problem.kind == ErrorKind::NotFound));
        names
    }

    /// Some servers ignore `parent`, and answer with the top level again.
    fn children(&self, parent: &[String]) -> Result<Vec<Name>> {
        let filter =
            if parent.is_empty() { String::new() } else { format!("parent={}&", self.client.namespace(parent)?) };
        // Catalogs with one level of namespaces turn the question down.
        let none_if: &[u16] = if parent.is_empty() { &[] } else { &[400, 406] };
        let listed = self.client.get_pages(&format!("namespaces?{filter}"), "namespaces", none_if)?;
        let is_below =
            |child: &Name| child.len() > parent.len() && child.len() <= DEEPEST_NAMESPACE && child.starts_with(parent);
        Ok(listed.iter().filter_map(|levels| Name::deserialize(levels).ok()).filter(is_below).collect())
    }
    fn names_below(&self, namespaces: &[Name]) -> Vec<Result<Name>> {
        self.context.store.network_workers().map(namespaces, |namespace| self.names_in(namespace)).concat()
    }

    /// With the reasons why some may be missing.
    pub fn tables(&self) -> Result<(Vec<Found>, Vec<Error>)> {
        let (mut names, mut problems) = (Vec::new(), Vec::new());
        for name in self.names_below(&self.children(&[])?) {
            match name {
                Ok(name) => names.push(name),
                Err(problem) => problems.push(problem),
            }
        }
        names.sort();
        names.dedup();
        lock(&self.tables).retain(|name, _| names.binary_search(name).is_ok());
        let found = |mut namespace: Name| {
            let (table, handle) = self.table(namespace.clone());
            let name = namespace.pop().unwrap_or_default();
            Found { catalog: None, name, namespace, handle, folder: table.known_folder() }
        };
        Ok((self.context.store.network_workers().map(names, found), problems))
    }

    /// What it seems to be.
    pub fn product(&self) -> Result<&'static str> {
        Ok(self.client.abilities()?.name())
    }

    pub fn why_not(&self, action: ActionKind) -> Option<String> {
        self.client.abilities().ok()?.why_not(action).map(str::to_owned)
    }

    pub fn warning(&self, action: ActionKind) -> Option<Warning> {
        self.client.abilities().ok()?.warning(action)
    }

    /// The table of this name, whether or not it exists.
    pub fn handle(&self, namespace: &[String], name: &str) -> Result<TableHandle> {
        if namespace.is_empty() {
            return Err(Error::invalid(format!("A table in a catalog needs a namespace, like sales.{name}.")));
        }
        Ok(self.table([namespace, &[name.to_owned()]].concat()).1)
    }

    /// Where the catalog would have a new table of this name lie, if it says.
    pub fn place(&self, namespace: &[String], name: &str) -> Result<Option<Location>> {
        let (own, settings) =
            (self.client.get(&format!("namespaces/{}", self.client.namespace(namespace)?))?, self.client.settings()?);
        let warehouse =
            settings.first(&["default-base-location", "warehouse"], &[]).filter(|place| Location::parse(place).is_ok());
        let usual = warehouse.map(|warehouse| format!("{}/{}", warehouse.trim_end_matches('/'), namespace.join("/")));
        let home = own["properties"]["location"].as_str().map(str::to_owned).or(usual);
        home.map(|home| Location::typed(&format!("{}/{name}", home.trim_end_matches('/')))).transpose()
    }
}
