//! Keeps a source's store to the places that the operator allows, whatever a table's metadata names.

use lakeward_model::{Error, Result};

use crate::{Location, Resolver, Store};

const PROPERTY: &str = "lakeward.allowed-locations";

impl Store {
    /// Links are followed first. Without the property, every place is allowed.
    pub(crate) fn ensure_allowed(&self, place: &Location) -> Result<()> {
        let Some(allowed) = self.properties().get(PROPERTY) else { return Ok(()) };
        let real = Resolver::default().folder(place)?;
        for folder in allowed.split(',').map(str::trim).filter(|folder| !folder.is_empty()) {
            let folder = Location::parse(folder).map_err(|_| {
                Error::invalid(format!("Write {PROPERTY} like /warehouse,s3://bucket/folder: absolute, with commas."))
            })?;
            let folder = Resolver::default().folder(&folder)?;
            if real == folder || real.is_within(&folder) {
                return Ok(());
            }
        }
        Err(Error::refused(format!("It lies outside {PROPERTY}. If the table may use that place, add it there.")))
    }
}
