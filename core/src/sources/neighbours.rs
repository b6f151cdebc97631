//! The folders that other tables use, as far as they can be known.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use lakeward_iceberg::enclosing_table;
use lakeward_model::{Error, ErrorKind, Format, Result};
use lakeward_storage::{Location, Resolver, is_not_allowed, may_pass};
use rayon::prelude::*;

use super::{
    KnownTable, Listing, Sources, alone,
    formats::{other_formats, tables_in},
    twins::ensure_same_version,
};

impl Sources {
    /// Those of every source, of the table's own catalog, and in the folders beside its own.
    /// For a Delta table also the table around it, but not the other formats of its own folder: see `shared_files`.
    pub(crate) fn others(&self, known: &KnownTable) -> Result<Vec<(String, Location)>> {
        let own = known.handle.view().ok().map(|table| table.stamp(""));
        let (served, beside) = (self.whole_listing(Duration::ZERO), self.relist_catalog_of(known)?);
        let unknown =
            |cause: &str| Error::refused(format!("{cause} So it is not known which folders other tables use."));
        if let Some(problem) = served.problems.iter().chain(&beside.problems).next() {
            return Err(unknown(problem));
        }
        let listed = served.tables.iter().chain(&beside.tables).cloned();
        let (context, parent) = (known.handle.context(), known.folder.as_ref().and_then(Location::parent));
        let siblings = parent.as_ref().map(|parent| tables_in(context, parent)).transpose();
        let siblings = siblings.map_err(|cause| unknown(&cause.message))?.into_iter().flatten();
        let siblings = siblings.map(|(folder, handle)| alone(handle, folder));
        let (outer, sharing) = match parent.filter(|_| known.handle.format() == Format::Delta) {
            Some(parent) => (enclosing_table(context.store(), &parent)?, other_formats(&*known.handle)?),
            None => (None, Vec::new()),
        };

        let used = |other: KnownTable| {
            let (name, folder, handle) = (other.name.qualified(), other.folder.clone(), &other.handle);
            // Only an Iceberg table can have more folders than its own.
            let hides_folders = |cause: &Error| {
                (folder.is_none() && cause.kind == ErrorKind::Failed)
                    || (handle.format() == Format::Iceberg && may_pass(cause))
                    || is_not_allowed(cause)
            };
            let hidden = |cause| Error::refused(format!("{cause} So it is not known which folders {name} uses."));
            let (home, mut folders) = match handle.view() {
                Ok(table) if Some(table.stamp("")) == own => {
                    let is_twin = known.address.catalog.is_some()
                        && other.address.catalog.is_some()
                        && other.address != known.address;
                    return if is_twin { ensure_same_version(known, &other) } else { Ok(()) }.map(|()| Vec::new());
                }
                Ok(table) => {
                    // One that the table could not resolve may be a link into another's.
                    let real = |folder| Resolver::default().folder_or_as_written(folder);
                    let folders = table.own_folders().into_iter().map(real).collect::<Result<Vec<_>>>();
                    (Location::parse(&table.stamp("").location).ok(), folders.map_err(hidden)?)
                }
                Err(cause) if hides_folders(&cause) => return Err(hidden(cause)),
                Err(_) => (folder.clone(), Vec::from_iter(folder)),
            };
            if home == known.folder && sharing.contains(&handle.format()) {
                folders.retain(|folder| Some(folder) != home.as_ref());
            }
            Ok(folders.into_iter().map(|folder| (name.clone(), folder)).collect::<Vec<_>>())
        };
        let all: Vec<_> = listed.chain(siblings).collect();
        let used: Result<Vec<_>> =
            self.store_of(known).fanning_out(known.is_remote(), || all.into_par_iter().map(used).collect());
        Ok(used?.concat().into_iter().chain(outer.map(|folder| (folder.name().to_owned(), folder))).collect())
    }

    pub(super) fn relist_catalog_of(&self, known: &KnownTable) -> Result<Arc<Listing>> {
        let source = known.address.catalog.as_deref().map(|catalog| self.source(catalog)).transpose()?;
        Ok(source.map(|source| source.listing(Instant::now(), Duration::ZERO)).unwrap_or_default())
    }
}
