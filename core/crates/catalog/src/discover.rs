//! Finds the tables in a warehouse folder, through its SQLite catalog where it has one.

use std::{collections::HashSet, sync::Mutex};

use lakeward_iceberg::SqlCatalog;
use lakeward_model::{Format, Result, Tolerant};
use lakeward_storage::{Child, Location, Resolver, Workers, lock};
use lakeward_table::Context;

use crate::{
    formats,
    service::{Discovery, Found},
};

/// Levels of folders above a table; deeper trees are data, not namespaces.
const DEEPEST_NAMESPACE: usize = 6;

struct Search<'a> {
    context: &'a Context,
    workers: Workers,
    found: Mutex<Discovery>,
    /// Real folders that were visited or that a catalog accounts for.
    seen: Mutex<HashSet<Location>>,
}

/// The tables in or below a real folder.
pub(crate) fn discover(context: &Context, warehouse: &Location) -> Result<Discovery> {
    let mut found = Discovery::default();
    for catalog in SqlCatalog::all_in(context, warehouse).none_if_permanent()?.into_iter().flatten() {
        match catalog.and_then(|catalog| catalog.tables()) {
            Ok(tables) => found.tables.extend(tables.into_iter().map(Found::from)),
            Err(problem) => found.problems.push(problem),
        }
    }
    let seen = Mutex::new(found.tables.iter().filter_map(|table| table.folder.clone()).collect());
    // Locally the order decides which of two links names a table.
    let workers = if warehouse.is_remote() { context.store.network_workers() } else { Workers::new(1) };
    let search = Search { context, workers, found: Mutex::new(found), seen };
    search.visit(warehouse, &[]);
    Ok(std::mem::take(&mut *lock(&search.found)))
}

impl Search<'_> {
    fn visit(&self, folder: &Location, path: &[String]) {
        if let Err(problem) = self.try_visit(folder, path) {
            lock(&self.found).problems.push(problem);
        }
    }

    fn try_visit(&self, folder: &Location, path: &[String]) -> Result<()> {
        let folder = Resolver::default().folder(folder)?;
        if !lock(&self.seen).insert(folder.clone()) {
            return Ok(());
        }
        let children = self.context.store.children(&folder)?;
        let is_marked =
            |format: &Format| children.iter().any(|child| child.is_folder && child.name == format.metadata_folder());
        let marked: Vec<_> = Format::BY_PRECEDENCE.into_iter().filter(is_marked).collect();
        for format in &marked {
            if formats::holds(self.context, &folder, *format)? {
                let (name, levels) = path.split_last().map_or((folder.name(), path), |(name, levels)| (name, levels));
                // Hive and PyIceberg keep the namespace `sales` in the folder `sales.db`.
                let namespace =
                    levels.iter().map(|level| level.strip_suffix(".db").unwrap_or(level).to_owned()).collect();
                let (name, handle) = (name.to_owned(), formats::in_folder(self.context, *format, folder.clone()));
                lock(&self.found).tables.push(Found { catalog: None, namespace, name, handle, folder: Some(folder) });
                return Ok(());
            }
        }
        // A namespace may be called `metadata`, but below an empty log there is only data.
        if path.len() <= DEEPEST_NAMESPACE && marked.iter().all(|format| *format == Format::Iceberg) {
            let is_namespace =
                |child: &&Child| child.is_folder && !child.name.starts_with('.') && !child.name.contains('=');
            self.workers.map(children.iter().filter(is_namespace), |child| {
                self.visit(&folder.join(&child.name), &[path, std::slice::from_ref(&child.name)].concat());
            });
        }
        Ok(())
    }
}
