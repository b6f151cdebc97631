//! The tables of every format in Glue or Hive.

use std::sync::Arc;

use lakeward_iceberg::{Key, MetastoreEdit, Outcome, Proposal, Registry, Table, metastore_pointer};
use lakeward_model::{Error, Result};
use lakeward_storage::{Location, Resolver};
use lakeward_table::Context;

use super::{Entry, Metastore, glue::Glue, hive::Hive};
use crate::{
    formats,
    service::{Directory, Discovery, Found, Listed, Service, service},
};

struct InMetastore<M> {
    metastore: Arc<M>,
    context: Context,
}

pub(crate) fn glue(context: &Context) -> Result<Arc<dyn Service>> {
    Ok(service(
        context,
        InMetastore { metastore: Arc::new(Glue::new(context.store.properties())?), context: context.clone() },
    ))
}

pub(crate) fn hive(context: &Context, uri: &str) -> Result<Arc<dyn Service>> {
    Ok(service(
        context,
        InMetastore { metastore: Arc::new(Hive::new(uri, context.store.properties())?), context: context.clone() },
    ))
}

/// A table that is opened by its folder. One on storage that Lakeward cannot open is left out, like Hive's own tables.
fn folder_table(context: &Context, database: &str, entry: &Entry) -> Option<Found> {
    let (format, folder) = entry.folder_table()?;
    let folder = Resolver::default().folder(&Location::parse(folder).ok()?).ok()?;
    let handle = formats::in_folder(context, format, folder.clone());
    Some(Found {
        catalog: None,
        namespace: vec![database.to_owned()],
        name: entry.name.clone(),
        handle,
        folder: Some(folder),
    })
}

impl<M: Metastore + 'static> Directory for InMetastore<M> {
    fn product(&self) -> &'static str {
        M::PRODUCT
    }

    fn context_of(&self, key: &Key) -> Option<Context> {
        let vendor = self.metastore.clone().vendor(&key.namespace, &key.name)?;
        Some(self.context.with_store(self.context.store.vended_by(vendor)))
    }

    fn list(&self) -> Result<(Vec<Listed>, Discovery)> {
        let databases = self.metastore.databases()?;
        let read = self.context.store.network_workers().map(&databases, |database| self.metastore.tables(database));
        let (mut listed, mut others) = (Vec::new(), Discovery::default());
        for (database, entries) in databases.iter().zip(read) {
            for entry in entries.map_err(|problem| others.problems.push(problem)).unwrap_or_default() {
                let key = Key { catalog: None, namespace: database.clone(), name: entry.name.clone() };
                match metastore_pointer(&entry.parameters) {
                    Some(metadata_file) => listed.push(Listed { key, metadata_file, location: entry.location }),
                    None => {
                        let own = self.context_of(&key);
                        others.tables.extend(folder_table(own.as_ref().unwrap_or(&self.context), database, &entry));
                    }
                }
            }
        }
        Ok((listed, others))
    }

    /// Both fold names to lower case, and Hive's locks only meet under one spelling.
    fn key(&self, namespace: &[String], name: &str) -> Result<Key> {
        match namespace {
            [database] => Ok(Key { catalog: None, namespace: database.to_lowercase(), name: name.to_lowercase() }),
            _ => Err(Error::invalid("Write a table of this catalog as database.table.")),
        }
    }

    fn home(&self, key: &Key) -> Result<Option<String>> {
        let usual = || {
            Some(format!(
                "{}/{}.db",
                self.context.store.properties().get("warehouse")?.trim_end_matches('/'),
                key.namespace
            ))
        };
        Ok(self.metastore.location(&key.namespace)?.or_else(usual))
    }
}

impl<M: Metastore + 'static> Registry for InMetastore<M> {
    fn pointer(&self, key: &Key) -> Result<Option<String>> {
        Ok(self.metastore.table(&key.namespace, &key.name)?.and_then(|entry| metastore_pointer(&entry.parameters)))
    }

    fn swap(&self, key: &Key, base: Option<&Table>, next: &Proposal<'_>) -> Result<Outcome> {
        let edit = MetastoreEdit::of(base, next);
        match &edit.expected {
            Some((parameter, value)) => self.metastore.swap(&key.namespace, &key.name, (parameter, value), &edit),
            None => self.metastore.create(&key.namespace, &key.name, &edit),
        }
    }
}
