//! The other tables that are known around one table, and the folders that they use.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use lakeward_iceberg::enclosing_table;
use lakeward_model::{Error, ErrorKind, Format, Result};
use lakeward_storage::{Location, Resolver, is_not_allowed, may_pass};
use rayon::prelude::*;

use super::{
    KnownTable, Source, Sources, alone,
    formats::{other_formats, table_in, tables_in},
};

/// How often two pointers are compared before they count as different, since a writer may commit between the looks.
const COMPARISONS: usize = 5;

impl Sources {
    /// The tables of the chosen sources, of the table's own source, and in the folders beside its own, as
    /// this call lists them. `judge` hears of each problem with a source.
    pub(super) fn list_around(
        &self,
        known: &KnownTable,
        is_chosen: impl Fn(&Source) -> bool,
        judge: impl Fn(&Source, &str) -> Result<()>,
    ) -> Result<Vec<KnownTable>> {
        let mut sources: Vec<_> = self.sources.iter().filter(|source| is_chosen(source)).cloned().collect();
        if !known.source.is_empty() {
            let own = self.source(&known.source)?;
            if !sources.iter().any(|source| Arc::ptr_eq(source, &own)) {
                sources.push(own);
            }
        }
        let listings = crate::side_by_side(&sources, |source| source.listing(Instant::now(), Duration::ZERO));
        let mut tables = Vec::new();
        for (source, listing) in sources.iter().zip(listings) {
            listing.problems.iter().try_for_each(|problem| judge(source, problem))?;
            tables.extend(listing.tables.iter().cloned());
        }
        if let Some(parent) = known.folder.as_ref().and_then(Location::parent) {
            let listed: HashSet<_> = tables.iter().chain([known]).filter_map(|table| table.folder.clone()).collect();
            let beside = tables_in(known.handle.context(), &parent, &listed).map_err(|cause| {
                Error::refused(format!("{cause} So it is not known which tables lie beside this one."))
            })?;
            tables.extend(beside.into_iter().map(|(folder, handle)| alone(handle, folder)));
        }
        Ok(tables)
    }

    /// Each other table's name with a folder that it uses. For a Delta table also the table around it, but not its
    /// own folder as another format's: of that, the guard spares the files.
    pub(crate) fn others(&self, known: &KnownTable) -> Result<Vec<(String, Location)>> {
        let own = known.handle.view().ok().map(|table| table.stamp(""));
        let refuse = |_: &Source, problem: &str| {
            Err(Error::refused(format!("{problem} So it is not known which folders other tables use.")))
        };
        let mut all = self.list_around(known, |_| true, refuse)?;
        let (context, parent) = (known.handle.context(), known.folder.as_ref().and_then(Location::parent));
        let (outer, sharing) = match parent.filter(|_| known.handle.format() == Format::Delta) {
            Some(parent) => (enclosing_table(context.store(), &parent)?, other_formats(&*known.handle)?),
            None => (None, Vec::new()),
        };
        if let Some(folder) = &known.folder {
            all.extend(table_in(context, folder)?.map(|handle| alone(handle, folder.clone())));
        }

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
                    let is_second_entry = known.address.catalog.is_some()
                        && other.address.catalog.is_some()
                        && other.address != known.address;
                    if is_second_entry {
                        ensure_same_version(known, &other)?;
                    }
                    return Ok(Vec::new());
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
        let used: Result<Vec<_>> =
            self.store_of(known).fanning_out(known.is_remote(), || all.into_par_iter().map(used).collect());
        Ok(used?.concat().into_iter().chain(outer.map(|folder| (folder.name().to_owned(), folder))).collect())
    }
}

/// `other` is a catalog's entry for the same table.
pub(super) fn ensure_same_version(known: &KnownTable, other: &KnownTable) -> Result<()> {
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
