//! The folders that other tables use, as far as they can be known.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use lakeward_iceberg::enclosing_table;
use lakeward_model::{Error, ErrorKind, Format, Result, TableStamp};
use lakeward_storage::{Location, is_not_allowed, may_pass};
use rayon::prelude::*;

use super::{
    Kind, KnownTable, Listing, Sources, alone,
    formats::{other_formats, tables_in},
};

/// How often two pointers are compared before they count as different, since a writer may commit between the looks.
const COMPARISONS: usize = 5;
/// So that a policy does not list every other catalog for each table.
const TWIN_LISTING_AGE: Duration = Duration::from_secs(60);
const FORBIDDEN: &str = "no permission";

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
            let (home, mut folders) = match handle.view() {
                Ok(table) if Some(table.stamp("")) == own => {
                    let is_twin = known.address.catalog.is_some()
                        && other.address.catalog.is_some()
                        && other.address != known.address;
                    return if is_twin { ensure_same_version(known, &other) } else { Ok(()) }.map(|()| Vec::new());
                }
                Ok(table) => (Location::parse(&table.stamp("").location).ok(), table.own_folders()),
                Err(cause) if hides_folders(&cause) => {
                    return Err(Error::refused(format!("{cause} So it is not known which folders {name} uses.")));
                }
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

    /// Refuses a table that the catalog of another source has at another version, whose files it may lack.
    /// At the same version, the two sources may be one catalog.
    pub(crate) fn ensure_no_twin_elsewhere(&self, known: &KnownTable, own: &TableStamp) -> Result<()> {
        for source in self.sources.iter().filter(|source| source.address() != known.source) {
            let is_folder = matches!(source.kind, Kind::Folder(_));
            // Only a local folder can hold a catalog.
            if is_folder && source.is_remote() {
                continue;
            }
            let unknown = |cause: &str| {
                Error::refused(format!("{cause} So it is not known whether {} has this table too.", source.label()))
            };
            let listing = source.listing(Instant::now(), TWIN_LISTING_AGE);
            let is_of_catalog = |problem: &&String| !is_folder || problem.starts_with("Cannot read the catalog");
            if let Some(problem) = listing.problems.iter().filter(is_of_catalog).find(|one| !one.contains(FORBIDDEN)) {
                return Err(unknown(problem));
            }
            let home = |other: &KnownTable| other.folder.clone().map_or_else(|| other.handle.location(), Ok);
            let homes = listing.homes.get_or_init(|| self.on_each(&Vec::from_iter(&listing.tables), home));
            for (other, home) in listing.tables.iter().zip(homes).filter(|(other, _)| other.address.catalog.is_some()) {
                let is_here =
                    home.clone().map(|home| home.as_str() == own.location || Some(&home) == known.folder.as_ref());
                match is_here.and_then(|is_here| Ok(is_here && other.handle.view()?.stamp("") == *own)) {
                    Ok(true) => ensure_same_version(known, other)?,
                    Err(cause) if may_pass(&cause) => return Err(unknown(&cause.message)),
                    _ => {}
                }
            }
        }
        Ok(())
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
        match problems.find(|problem| !problem.contains(FORBIDDEN)) {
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

/// `other` is a catalog's entry for the same table.
fn ensure_same_version(known: &KnownTable, other: &KnownTable) -> Result<()> {
    for _ in 0..COMPARISONS {
        if known.handle.pointer()? == other.handle.pointer()? {
            return Ok(());
        }
    }
    Err(Error::refused(format!(
        "{} is this same table under another name, and would lose its files. \
         Drop one of the two, without purging it, and try again.",
        other.name.full()
    )))
}
