//! Finds out whether a source has a table, however that table was opened.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use lakeward_model::{ErrorKind, TableName};
use lakeward_storage::{Location, lock};

use crate::{
    SourceSettings,
    source::{Kind, Source},
    sources::{KnownTable, Sources, table_name},
};

/// Whether a table is among those that a rule names.
#[derive(Clone, Copy, PartialEq)]
pub enum Membership {
    Inside,
    Outside,
    /// The source could not be asked.
    Unknown,
}

impl Sources {
    /// How another process can find the source again. It holds no secret.
    pub fn plain_uri(&self, settings: &SourceSettings) -> Option<String> {
        Source::new(&self.context, settings).ok().map(|source| source.uri.clone())
    }

    /// `is_named` is asked of the names that the source has for the table. Without `has_credentials`, a source
    /// that this process was not given is looked at only if it lies on this machine.
    pub fn membership(
        &self,
        known: &KnownTable,
        settings: &SourceSettings,
        has_credentials: bool,
        is_named: &(dyn Fn(&TableName) -> bool + Sync),
    ) -> Membership {
        let Ok(described) = Source::new(&self.context, settings) else { return Membership::Unknown };
        let is_named = |name: &TableName| {
            let source = settings.name.as_deref().unwrap_or(&name.source);
            is_named(&table_name(source, name.namespace.clone(), name.name.clone()))
        };
        let given = self.given(&described, has_credentials);
        let is_its_own = given.as_ref().is_some_and(|source| source.address() == known.source);
        let folders: Vec<Location> = known.folder.clone().into_iter().chain(known.handle.location().ok()).collect();
        if is_its_own && is_named(&known.name) {
            return Membership::Inside;
        }
        let is_placed_inside =
            || folders.iter().filter_map(|folder| described.name_by_place(folder)).any(|name| is_named(&name));
        if given.is_none() && !has_credentials && described.is_remote() {
            return match described.kind {
                Kind::Folder(_) if is_placed_inside() => Membership::Inside,
                Kind::Folder(_) => Membership::Outside,
                _ => Membership::Unknown,
            };
        }

        let listing = given.as_ref().unwrap_or(&described).listing(Instant::now(), Duration::ZERO);
        let named: Vec<_> = listing.tables.iter().filter(|table| is_named(&table.name)).collect();
        // A REST catalog tells where a table lies only when it is asked for that table.
        let homes = self.on_each(&named, |table| table.folder.clone().map_or_else(|| table.handle.location(), Ok));
        let is_listed = is_its_own
            || listing.tables.iter().any(|table| table.folder.as_ref().is_some_and(|own| folders.contains(own)));
        if homes.iter().flatten().any(|home| folders.contains(home)) || (!is_listed && is_placed_inside()) {
            return Membership::Inside;
        }
        let is_partial = (named.is_empty() && !listing.problems.is_empty())
            || homes.iter().any(|home| home.as_ref().is_err_and(|error| error.kind != ErrorKind::NotFound));
        if is_partial && !is_listed { Membership::Unknown } else { Membership::Outside }
    }

    /// The same source among those of this process. One service may hold several catalogs, which only their
    /// properties tell apart, so there the name has to be the same too.
    fn given(&self, described: &Source, is_configured_here: bool) -> Option<Arc<Source>> {
        let is_service = matches!(described.kind, Kind::Service(..));
        let is_same = |source: &&Arc<Source>| {
            source.uri == described.uri
                && (source.name == described.name || !(is_service && (is_configured_here || source.name.is_some())))
        };
        self.sources.iter().chain(&*lock(&self.named_later)).find(is_same).cloned()
    }

    /// Whether a source goes by this name, even if it has no tables yet.
    pub fn has_named(&self, name: &str) -> bool {
        self.sources.iter().any(|source| match &source.name {
            Some(own) => own == name,
            None => source.home().is_some_and(|home| home.name() == name),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }
}

impl Source {
    /// What it would call a new table in that folder.
    pub(crate) fn name_by_place(&self, folder: &Location) -> Option<TableName> {
        let home = self.home()?;
        let mut parts: Vec<_> = folder.below(&home)?.split('/').map(str::to_owned).collect();
        let name = parts.pop()?;
        Some(table_name(self.name.as_deref().unwrap_or(home.name()), parts, name))
    }
}
