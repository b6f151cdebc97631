//! Finds the SQLite catalogs that lie directly in a folder.

use lakeward_model::{Result, Tolerant};
use lakeward_storage::{Location, io_error};

use super::SqlCatalog;
use crate::Context;

const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";

impl SqlCatalog {
    /// Each catalog in a real folder, or why a file that may be one cannot be read. Files that may not be read are passed over.
    pub fn all_in<'a>(
        context: &'a Context,
        warehouse: &'a Location,
    ) -> Result<impl Iterator<Item = Result<Self>> + 'a> {
        Ok(candidates_in(context, warehouse)?
            .into_iter()
            .filter_map(|file| catalog_at(context, warehouse, &file).transpose()))
    }
}

/// A file that may not be read is an error, since it could be a catalog.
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
    Ok((is_sqlite(context, file).none_if_permanent()?.unwrap_or_default() && catalog.holds_catalog()?)
        .then_some(catalog))
}

fn is_sqlite(context: &Context, file: &Location) -> Result<bool> {
    let facts = file.as_path().metadata().map_err(|cause| io_error(file, &cause)).none_if_lost()?;
    // Opening a pipe would wait for its writer.
    if !facts.is_some_and(|facts| facts.is_file()) {
        return Ok(false);
    }
    let start = context.store.get_range(file, 0..SQLITE_MAGIC.len() as u64).none_if_lost()?;
    Ok(start.is_some_and(|start| start == SQLITE_MAGIC))
}
