//! Which formats keep a table in a folder, and a handle on each.

use std::{collections::HashSet, sync::Arc};

use lakeward_iceberg::TableHandle;
use lakeward_model::{Error, Format, Result, Tolerant};
use lakeward_storage::{Location, Resolver};
use lakeward_table::{Context, Handle};

pub(crate) fn holds(context: &Context, folder: &Location, format: Format) -> Result<bool> {
    match format {
        Format::Delta => lakeward_delta::is_table_folder(&context.store, folder),
        Format::Hudi => lakeward_hudi::is_table_folder(&context.store, folder),
        Format::Iceberg => lakeward_iceberg::is_table_folder(&context.store, folder),
    }
}

pub(crate) fn in_folder(context: &Context, format: Format, folder: Location) -> Arc<dyn Handle> {
    match format {
        Format::Delta => lakeward_delta::handle(context, folder),
        Format::Hudi => lakeward_hudi::handle(context, folder),
        Format::Iceberg => Arc::new(TableHandle::in_folder(context, folder)),
    }
}

/// The format that comes before Iceberg in a folder, if any does.
fn claim(context: &Context, folder: &Location) -> Result<Option<Format>> {
    let held = Format::BY_PRECEDENCE[..2].iter().map(|format| Ok(holds(context, folder, *format)?.then_some(*format)));
    held.filter_map(Result::transpose).next().transpose()
}

/// The table in a folder, in the format whose metadata folder is named, or as one Iceberg metadata file describes it.
pub(crate) fn at(context: &Context, path: &Location) -> Result<Arc<dyn Handle>> {
    let named =
        Format::BY_PRECEDENCE.into_iter().find(|format| format.metadata_folder() == path.name()).zip(path.parent());
    if let Some((format, folder)) = named.filter(|(format, folder)| holds(context, folder, *format) == Ok(true)) {
        return Ok(in_folder(context, format, folder));
    }
    let is_file = if path.is_remote() { path.name().contains(".metadata.json") } else { !path.as_path().is_dir() };
    let log = path
        .parent()
        .filter(|_| is_file)
        .filter(|parent| Format::BY_PRECEDENCE[..2].iter().any(|format| format.metadata_folder() == parent.name()));
    if let Some(folder) = log.and_then(|log| log.parent()) {
        return Err(Error::invalid(format!(
            "{path} is one file of a log. Name the table's folder, {folder}, and a version with --at."
        )));
    }
    Ok(match if is_file { None } else { claim(context, path)? } {
        Some(format) => in_folder(context, format, path.clone()),
        None => Arc::new(TableHandle::at(context, path)),
    })
}

/// Whether the table's folder, when it is named, opens this table.
pub fn is_foremost(handle: &dyn Handle) -> Result<bool> {
    Ok(claim(handle.context(), &handle.location()?)?.unwrap_or(Format::Iceberg) == handle.format())
}

pub fn other_formats(handle: &dyn Handle) -> Result<Vec<Format>> {
    let folder = handle.location()?;
    let others = Format::BY_PRECEDENCE.into_iter().filter(|format| *format != handle.format());
    others
        .filter_map(|format| holds(handle.context(), &folder, format).map(|held| held.then_some(format)).transpose())
        .collect()
}

/// The table without a catalog in a real folder. Iceberg comes first here, since only it can use further folders.
pub(crate) fn table_in(context: &Context, folder: &Location) -> Result<Option<Arc<dyn Handle>>> {
    for format in Format::BY_PRECEDENCE.into_iter().rev() {
        if holds(context, folder, format).none_if_permanent()?.unwrap_or_default() {
            return Ok(Some(in_folder(context, format, folder.clone())));
        }
    }
    Ok(None)
}

/// Likewise in each folder that lies directly in `parent`, other than those to skip.
pub(crate) fn tables_in(
    context: &Context,
    parent: &Location,
    skip: &HashSet<Location>,
) -> Result<Vec<(Location, Arc<dyn Handle>)>> {
    let children = context.store.children(parent).none_if_permanent()?.unwrap_or_default();
    let table = |child: &lakeward_storage::Child| match Resolver::default()
        .folder(&parent.join(&child.name))
        .none_if_permanent()?
    {
        Some(folder) if !skip.contains(&folder) => Ok(table_in(context, &folder)?.map(|handle| (folder, handle))),
        _ => Ok(None),
    };
    let found = context.store.workers(parent).try_map(children.iter().filter(|child| child.is_folder), table)?;
    Ok(found.into_iter().flatten().collect())
}
