//! Keeps a store to the places that the operator allows, whatever a table's metadata names.

use lakeward_model::{Cause, Error, Result};

use crate::{Location, Properties, Resolver, Store, errors::inaccessible};

const PROPERTY: &str = "lakeward.allowed-locations";
const ANYWHERE: &str = "*";
const OWN_FOLDER: &str = "table";

impl Properties {
    /// The same, with each table kept to its own folder unless they allow other places.
    #[must_use]
    pub fn confining_tables(&self) -> Self {
        self.with(&Self::from_iter([(PROPERTY, self.get(PROPERTY).unwrap_or(OWN_FOLDER))]))
    }
}

impl Store {
    /// The store for following one table's metadata, which must have had no say in `folder`.
    pub fn for_table_in(&self, folder: &Location) -> Result<Self> {
        let mut store = self.clone();
        if self.allowed().any(|place| place == OWN_FOLDER) {
            store.table_folder = Some(Resolver::default().folder(folder)?);
        }
        Ok(store)
    }

    /// The same, for places that no table's metadata has named, such as the folders above a table's.
    #[must_use]
    pub fn beyond_table(&self) -> Self {
        let mut store = self.clone();
        store.table_folder = None;
        store
    }

    /// Links are followed first.
    pub fn ensure_allowed(&self, place: &Location) -> Result<()> {
        self.judge(place).map_err(|error| inaccessible(place, error))
    }

    fn judge(&self, place: &Location) -> Result<()> {
        // A store that is for no table gets its paths from the catalog or the operator.
        let is_free = |allowed| allowed == ANYWHERE || (allowed == OWN_FOLDER && self.table_folder.is_none());
        if self.allowed().any(is_free) {
            return Ok(());
        }
        let resolver = Resolver::default();
        let real = resolver.folder(place)?;
        let holds_it = |folder: &Location| real == *folder || real.is_within(folder);
        if self.table_folder.as_ref().is_some_and(holds_it) {
            return Ok(());
        }
        for folder in self.allowed().filter(|folder| !folder.is_empty() && *folder != OWN_FOLDER) {
            let folder = Location::parse(folder).map_err(|_| {
                Error::invalid(format!("Write {PROPERTY} like {OWN_FOLDER},/imports,s3://bucket/folder."))
            })?;
            if holds_it(&resolver.folder(&folder)?) {
                return Ok(());
            }
        }
        let allowed = self.allowed().collect::<Vec<_>>().join(",");
        let folder = real.parent().unwrap_or(real);
        Err(Error::refused(format!(
            "It lies outside the allowed locations. If the table may use that place, set {PROPERTY}={allowed},{folder} for its source."
)).caused_by(Cause::NotAllowed))
    }

    fn allowed(&self) -> impl Iterator<Item = &str> {
        let blank = if self.properties().0.contains_key(PROPERTY) { OWN_FOLDER } else { ANYWHERE };
        self.properties().get(PROPERTY).unwrap_or(blank).split(',').map(str::trim)
    }
}
