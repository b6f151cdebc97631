//! Finds a table that is registered twice, so that cleaning one entry would take files from the other.

use std::time::{Duration, Instant};

use lakeward_model::{Error, ErrorKind, Result, TableStamp};
use lakeward_storage::{is_out_of_reach, may_pass};

use super::{Kind, KnownTable, Sources};

/// How often two pointers are compared before they count as different, since a writer may commit between the looks.
const COMPARISONS: usize = 5;
/// So that a policy does not list every other catalog for each table.
const TWIN_LISTING_AGE: Duration = Duration::from_secs(60);
const FORBIDDEN: &str = "no permission";

impl Sources {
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
            let may_hide_catalog = |problem: &&String| {
                let is_disk_failing = is_out_of_reach(problem) && may_pass(&Error::failed(*problem));
                !is_folder || problem.starts_with("Cannot read the catalog") || is_disk_failing
            };
            if let Some(problem) = listing.problems.iter().filter(may_hide_catalog).find(|one| !one.contains(FORBIDDEN))
            {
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
