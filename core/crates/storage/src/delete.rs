//! The requests that delete. Clippy lets only the `gc` crate call them.

use std::{collections::HashSet, sync::Arc};

use futures::{StreamExt, stream};
use lakeward_model::{Error, Result};
use object_store::{ObjectStoreExt, path::Path};

use crate::{Location, Store, errors::store_error, store::is_unfinished_upload};

#[expect(clippy::disallowed_methods, reason = "these are the requests that delete")]
impl Store {
    /// Only where it may write, judged after resolving links. A file that is already gone counts as deleted.
    pub fn delete(&self, file: &Location) -> Result<()> {
        self.writable_key(file)?;
        if is_unfinished_upload(file) {
            self.ensure_allowed(file)?;
            return match std::fs::remove_file(file.as_path()) {
                Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => {
                    Err(Error::failed(format!("Cannot delete {file}: {cause}.")))
                }
                _ => Ok(()),
            };
        }
        match self.ask(file, async |objects, key| objects.delete(key).await)? {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(cause) => Err(store_error("delete", file, &cause)),
        }
    }

    /// One request for the files that share the first remote file's bucket. Returns those that are certainly gone.
    pub fn delete_in_bulk<'a>(&self, files: &[&'a Location]) -> HashSet<&'a Location> {
        let Some(first) = files.iter().find(|file| file.is_remote()) else { return HashSet::new() };
        let Ok(client) = self.client(first) else { return HashSet::new() };
        let mut keyed = Vec::new();
        for file in files {
            if self.client(file).is_ok_and(|own| Arc::ptr_eq(&own, &client))
                && let Ok(key) = self.writable_key(file)
            {
                keyed.push((*file, key));
            }
        }
        let keys: Vec<_> = keyed.iter().map(|(_, key)| Ok(key.clone())).collect();
        let gone: HashSet<Path> = self.send(first, async {
            client.delete_stream(stream::iter(keys).boxed()).filter_map(async |key| key.ok()).collect().await
        });
        keyed.into_iter().filter(|(_, key)| gone.contains(key)).map(|(file, _)| file).collect()
    }
}
