//! Finds the tables in a warehouse folder, through its SQLite catalog where it has one.

use std::{collections::HashSet, sync::Mutex};

use lakeward_model::{Error, Format, Result};
use lakeward_storage::{Child, Location, Resolver, as_far_as_shown, unless_damaged};
use rayon::prelude::*;

use super::{OTHER_FORMATS, SqlCatalog, folder::is_table_folder, lock};
use crate::{Context, TableHandle};

/// Levels of folders above a table; deeper trees are data, not namespaces.
const DEEPEST_NAMESPACE: usize = 6;
const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";

pub struct Found {
    /// The name that a SQL catalog files it under.
    pub catalog: Option<String>,
    pub namespace: Vec<String>,
    pub name: String,
    pub handle: TableHandle,
    /// Its real folder, going by where its metadata lies.
    pub folder: Option<Location>,
}

/// A table of another format, which is opened by its folder.
pub struct Foreign {
    pub format: Format,
    pub namespace: Vec<String>,
    pub name: String,
    pub folder: Location,
}

#[derive(Default)]
pub struct Discovery {
    pub tables: Vec<Found>,
    pub foreign: Vec<Foreign>,
    /// Why some may be missing.
    pub problems: Vec<Error>,
}

/// Says which other format, if any, the table in a folder is to be opened in.
type Claim<'a> = &'a (dyn Fn(&Location) -> Result<Option<Format>> + Sync);

/// The tables in or below a real folder.
pub fn discover(context: &Context, warehouse: &Location, claim: Claim<'_>) -> Discovery {
    let search = Search { context, claim, found: Mutex::default(), seen: Mutex::default() };
    let beside = match as_far_as_shown(candidates_in(context, warehouse)) {
        Ok(beside) => beside,
        Err(problem) => return Discovery { problems: vec![problem], ..Discovery::default() },
    };
    for file in &beside {
        let result = search.read_catalog(warehouse, file);
        lock(&search.found).problems.extend(result.err());
    }
    context.store.fanning_out(warehouse.is_remote(), || search.visit(warehouse, &[]));
    std::mem::take(&mut *lock(&search.found))
}

/// The first SQLite catalog that lies directly in a real folder. Files that may not be read are passed over.
pub fn catalog_in(context: &Context, warehouse: &Location) -> Result<Option<SqlCatalog>> {
    let files = candidates_in(context, warehouse)?;
    files.iter().find_map(|file| catalog_at(context, warehouse, file).transpose()).transpose()
}

/// Like [`catalog_in`], but a file that may not be read is an error, since it could be a catalog.
pub(crate) fn holds_catalog(context: &Context, folder: &Location) -> Result<bool> {
    for file in candidates_in(context, folder)? {
        if is_sqlite(context, &file)? && SqlCatalog::found_in(context, file, folder).holds_catalog()? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// No catalog lies in a bucket. What a listing takes for a folder may be a link to one.
fn candidates_in(context: &Context, folder: &Location) -> Result<Vec<Location>> {
    let children = if folder.is_remote() { Vec::new() } else { context.store.children(folder)? };
    Ok(children.iter().map(|child| folder.join(&child.name)).collect())
}

fn catalog_at(context: &Context, warehouse: &Location, file: &Location) -> Result<Option<SqlCatalog>> {
    let catalog = SqlCatalog::found_in(context, file.clone(), warehouse);
    Ok((as_far_as_shown(is_sqlite(context, file))? && catalog.holds_catalog()?).then_some(catalog))
}

fn is_sqlite(context: &Context, file: &Location) -> Result<bool> {
    let facts = unless_damaged(file.as_path().metadata().map_err(|cause| Error::unreadable(file, cause)))?;
    // Opening a pipe would wait for its writer.
    if !facts.is_some_and(|facts| facts.is_file()) {
        return Ok(false);
    }
    let start = unless_damaged(context.store.get_range(file, 0..SQLITE_MAGIC.len() as u64))?;
    Ok(start.is_some_and(|start| start == SQLITE_MAGIC))
}

struct Search<'a> {
    context: &'a Context,
    claim: Claim<'a>,
    found: Mutex<Discovery>,
    /// Real folders that were visited or that a catalog accounts for.
    seen: Mutex<HashSet<Location>>,
}

impl Search<'_> {
    fn read_catalog(&self, warehouse: &Location, file: &Location) -> Result<()> {
        if let Some(catalog) = catalog_at(self.context, warehouse, file)? {
            let tables = catalog.tables()?;
            lock(&self.seen).extend(tables.iter().filter_map(|table| table.folder.clone()));
            lock(&self.found).tables.extend(tables);
        }
        Ok(())
    }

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
        let has = |name: &str| children.iter().any(|child| child.is_folder && child.name == name);
        let (name, levels) = path.split_last().map_or((folder.name(), path), |(name, levels)| (name, levels));
        // Hive and PyIceberg keep the namespace `sales` in the folder `sales.db`.
        let namespace = levels.iter().map(|level| level.strip_suffix(".db").unwrap_or(level).to_owned()).collect();
        let (name, is_marked) = (name.to_owned(), OTHER_FORMATS.map(Format::metadata_folder).into_iter().any(has));
        if let Some(format) = if is_marked { (self.claim)(&folder)? } else { None } {
            lock(&self.found).foreign.push(Foreign { format, namespace, name, folder });
        } else if has("metadata") && is_table_folder(&self.context.store, &folder)? {
            let handle = TableHandle::in_folder(self.context, folder.clone());
            lock(&self.found).tables.push(Found { catalog: None, namespace, name, handle, folder: Some(folder) });
        } else if path.len() <= DEEPEST_NAMESPACE && !is_marked {
            let is_namespace =
                |child: &&Child| child.is_folder && !child.name.starts_with('.') && !child.name.contains('=');
            let visit = |child: &Child| {
                self.visit(&folder.join(&child.name), &[path, std::slice::from_ref(&child.name)].concat())
            };
            // Locally the order decides which of two links names a table.
            match folder.is_remote() {
                true => children.par_iter().filter(is_namespace).for_each(visit),
                false => children.iter().filter(is_namespace).for_each(visit),
            }
        }
        Ok(())
    }
}
