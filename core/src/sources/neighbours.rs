//! The folders that other tables use, as far as they can be known.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use lakeward_format::Handle;
use lakeward_model::{Error, ErrorKind, Result};
use lakeward_storage::{Location, is_not_allowed};
use rayon::prelude::*;

use super::{KnownTable, Listing, Sources, formats::tables_in};

impl Sources {
    /// Those of every source, of the table's own catalog, and in the folders beside its own.
    pub(crate) fn others(&self, known: &KnownTable) -> Result<Vec<(String, Location)>> {
        let own = known.handle.view().ok().map(|table| table.stamp(""));
        let (served, beside) = (self.whole_listing(Duration::ZERO), self.relist_catalog_of(known)?);
        if let Some(problem) = served.problems.iter().chain(&beside.problems).next() {
            return Err(Error::refused(format!("{problem} So it is not known which folders other tables use.")));
        }
        let listed = served
            .tables
            .iter()
            .chain(&beside.tables)
            .map(|table| (table.name.qualified(), table.folder.clone(), table.handle.clone()));
        let parent = known.folder.as_ref().and_then(Location::parent);
        let siblings = parent
            .iter()
            .flat_map(|parent| tables_in(known.handle.context(), parent))
            .map(|(folder, handle)| (folder.name().to_owned(), Some(folder), handle));
        let used = |(name, folder, handle): (String, Option<Location>, Arc<dyn Handle>)| {
            let folders = match handle.view() {
                Ok(table) if Some(table.stamp("")) == own => Vec::new(),
                Ok(table) => table.own_folders(),
                Err(cause) if (folder.is_none() && cause.kind == ErrorKind::Failed) || is_not_allowed(&cause) => {
                    return Err(Error::refused(format!("{cause} So it is not known which folders {name} uses.")));
                }
                Err(_) => Vec::from_iter(folder),
            };
            Ok(folders.into_iter().map(|folder| (name.clone(), folder)).collect::<Vec<_>>())
        };
        let all: Vec<_> = listed.chain(siblings).collect();
        let used: Result<Vec<_>> =
            self.store_of(known).fanning_out(known.is_remote(), || all.into_par_iter().map(used).collect());
        Ok(used?.concat())
    }

    /// From a listing, a remote catalog learns whether it has one table under two names.
    /// What it will never show us cannot count, or a narrow role could expire nothing.
    pub(crate) fn look_for_twins(&self, known: &KnownTable) -> Result<()> {
        let listing = self.relist_catalog_of(known)?;
        let unloaded = listing
            .tables
            .iter()
            .filter(|table| table.folder.is_none())
            .filter_map(|table| table.handle.location().err());
        let mut problems = listing
            .problems
            .iter()
            .cloned()
            .chain(unloaded.filter(|error| error.kind == ErrorKind::Failed).map(|error| error.message));
        match problems.find(|problem| !problem.contains("no permission")) {
            Some(problem) => Err(Error::refused(format!(
                "{problem} So it is not known whether the catalog has this table under another name too."
            ))),
            None => Ok(()),
        }
    }

    fn relist_catalog_of(&self, known: &KnownTable) -> Result<Arc<Listing>> {
        let source = known.address.catalog.as_deref().map(|catalog| self.source(catalog)).transpose()?;
        Ok(source.map(|source| source.listing(Instant::now(), Duration::ZERO)).unwrap_or_default())
    }
}
