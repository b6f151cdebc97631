//! The files that no version of any table refers to: a job's uncommitted ones, and those that are derived from others.

use std::{collections::HashSet, sync::Mutex};

use lakeward_model::{Error, ErrorKind, Result};
use lakeward_storage::{Checksum, Location, Store, lock};

use crate::delete::delete_one;

/// The files that an operation has written and that no commit refers to yet.
pub struct Staging {
    pub store: Store,
    files: Mutex<Vec<Location>>,
}

impl Staging {
    /// Runs an operation that ends in at most one commit, and removes what it staged if it certainly did not commit.
    /// Once its commit may have landed, `operation` must fail only with the kind `Unknown`.
    pub fn run<T>(store: Store, operation: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let staging = Self { store, files: Mutex::default() };
        let result = operation(&staging);
        if result.as_ref().is_err_and(|error| error.kind != ErrorKind::Unknown) {
            discard(&staging.store, lock(&staging.files).iter());
        }
        result
    }

    /// Takes note of a file with a new name, before it is written.
    pub fn stage(&self, file: &Location) -> Result<()> {
        self.store.ensure_writable(file)?;
        lock(&self.files).push(file.clone());
        Ok(())
    }

    /// Removes files that the operation has decided not to commit. One that it did not stage stays.
    pub fn withdraw(&self, unwanted: &HashSet<Location>) {
        let withdrawn: Vec<_> = lock(&self.files).extract_if(.., |file| unwanted.contains(file)).collect();
        discard(&self.store, &withdrawn);
    }
}

/// Removes files that the caller wrote, for a commit that certainly did not land. One that stays is merely an orphan.
pub fn discard<'a>(store: &Store, uncommitted: impl IntoIterator<Item = &'a Location>) {
    for file in uncommitted {
        if let Err(error) = delete_one(store, file) {
            tracing::warn!(%error, "an uncommitted file was left behind");
        }
    }
}

/// Fails if `to` exists, or does not read back as `from` did. A copy that is not proven is removed.
pub fn verified_copy(store: &Store, from: &Location, to: &Location) -> Result<Checksum> {
    let read = store.copy(from, to)?;
    let error = match store.checksum(to) {
        Ok(written) if written == read => return Ok(read),
        Ok(_) => Error::failed(format!("The copy {to} does not read back as {from} did.")),
        Err(error) => error,
    };
    discard(store, [to]);
    Err(error)
}

/// Removes Hadoop's checksum of a file that is about to be replaced, or a symlink manifest that would list nothing.
pub fn delete_derived(store: &Store, file: &Location) -> Result<()> {
    let is_checksum = file.name().starts_with('.') && file.name().ends_with(".crc");
    if is_checksum || file.name() == "manifest" {
        return delete_one(store, file);
    }
    Err(Error::refused(format!("{file} is neither a checksum nor a symlink manifest, so it stays.")))
}
