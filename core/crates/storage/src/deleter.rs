//! The only code in Lakeward that deletes a file.
//!
//! A caller must hold one of two safety arguments. Either it has loaded the table afresh, after its
//! commit or its listing, and found that nothing retained reaches the file; or it wrote the file
//! itself, for a commit that certainly did not land.

use std::{collections::HashSet, sync::Arc};

use futures::{StreamExt, stream};
use lakeward_model::{Error, Result};
use object_store::{ObjectStoreExt, path::Path};
use rayon::prelude::*;

use crate::{
    Location, Monitor, Store, block_on,
    store::{cause_of, is_unfinished_upload},
};

/// What S3 takes in one request.
const FILES_AT_ONCE: usize = 1000;

/// Deletes only where its store may write, judged after resolving symbolic links.
pub struct Deleter {
    store: Store,
}

impl Deleter {
    pub fn new(store: Store) -> Self {
        Self { store }
    }

    /// A file that is already gone counts as deleted, so that a clean-up can be run again.
    #[expect(clippy::disallowed_methods, reason = "this is the deleter")]
    pub fn delete(&self, file: &Location) -> Result<()> {
        self.store.writable_key(file)?;
        if is_unfinished_upload(file) {
            self.store.ensure_allowed(file)?;
            return match std::fs::remove_file(file.as_path()) {
                Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => {
                    Err(Error::failed(format!("Cannot delete {file}: {cause}.")))
                }
                _ => Ok(()),
            };
        }
        match self.store.ask(file, async |objects, key| objects.delete(key).await)? {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => {
                tracing::debug!(%file, "deleted");
                Ok(())
            }
            Err(cause) => Err(Error::failed(format!("Cannot delete {file}: {}.", cause_of(file, &cause)))),
        }
    }

    /// The outcome for each, in order.
    pub fn delete_all(&self, files: &[&Location], monitor: &dyn Monitor) -> Vec<Result<()>> {
        let delete_some = |some: &[&Location]| -> Vec<Result<()>> {
            let gone = self.in_bulk(some);
            let one = |file: &&Location| {
                let outcome = if gone.contains(file) { Ok(()) } else { self.delete(file) };
                outcome.inspect(|()| monitor.deleted(file))
            };
            some.par_iter().map(one).inspect(|_| monitor.advance(1)).collect()
        };
        files.chunks(FILES_AT_ONCE).flat_map(delete_some).collect()
    }

    /// Returns those that are certainly gone. The others are then tried one by one, which also gives each its own error.
    #[expect(clippy::disallowed_methods, reason = "this is the deleter")]
    fn in_bulk<'a>(&self, files: &[&'a Location]) -> HashSet<&'a Location> {
        let Some(client) = files.iter().find(|file| file.is_remote()).and_then(|file| self.store.client(file).ok())
        else {
            return HashSet::new();
        };
        let is_beside = |file: &&&Location| self.store.client(file).is_ok_and(|own| Arc::ptr_eq(&own, &client));
        let keyed: Vec<_> = files
            .iter()
            .filter(is_beside)
            .filter_map(|file| Some((*file, self.store.writable_key(file).ok()?)))
            .collect();
        let keys: Vec<_> = keyed.iter().map(|(_, key)| Ok(key.clone())).collect();
        let gone: HashSet<Path> = block_on(async {
            client.delete_stream(stream::iter(keys).boxed()).filter_map(async |key| key.ok()).collect().await
        });
        keyed.into_iter().filter(|(_, key)| gone.contains(key)).map(|(file, _)| file).collect()
    }

    /// Removes files written for a commit that did not land. One that stays is merely an orphan.
    pub fn discard<'a>(&self, uncommitted: impl IntoIterator<Item = &'a Location>) {
        for error in uncommitted.into_iter().filter_map(|file| self.delete(file).err()) {
            tracing::warn!(%error, "an uncommitted file was left behind");
        }
    }
}
