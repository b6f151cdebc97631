//! The archived timeline: the instants that have left the active one.

mod log_blocks;
mod lsm;

use std::sync::Arc;

use lakeward_model::{Error, Result};

use crate::{
    config::Config,
    contents::{Listing, Source},
    timeline::{Instant, merge},
};

pub(crate) struct Archive<'a> {
    pub(crate) source: &'a Source,
    pub(crate) config: &'a Config,
    pub(crate) listing: &'a Listing,
}

/// What could be read of one file or of all, and why the rest could not.
#[derive(Default)]
pub(crate) struct Archived {
    pub(crate) instants: Vec<Instant>,
    pub(crate) problems: Vec<Error>,
}

impl Archive<'_> {
    /// Told from the listing alone.
    pub(crate) fn exists(&self) -> bool {
        let folder = self.config.archive_folder();
        self.listing.names_in(&folder).any(|name| lsm::is_part(name) || log_blocks::number(name).is_some())
    }

    /// Oldest first.
    pub(crate) fn read(&self) -> Archived {
        let files = match self.files() {
            Ok(files) => files,
            Err(error) => return Archived { instants: Vec::new(), problems: vec![error] },
        };
        let parts = self.source.workers().map(&files, |file| self.read_file(file));
        Archived {
            instants: merge(parts.iter().flat_map(|part| part.instants.iter().cloned())),
            problems: parts.iter().flat_map(|part| part.problems.iter().cloned()).collect(),
        }
    }

    /// The last archived commit before a time. Only as many files are read as that takes.
    pub(crate) fn commit_before(&self, time: &str) -> Result<Option<String>> {
        for file in self.files()? {
            let part = self.read_file(&file);
            if let Some(problem) = part.problems.first() {
                return Err(problem.clone());
            }
            let earlier = part.instants.iter().filter(|instant| instant.is_commit() && instant.time.as_str() < time);
            if let Some(last) = earlier.map(|instant| &instant.time).max() {
                return Ok(Some(last.clone()));
            }
        }
        Ok(None)
    }

    /// Newest first, relative to the table's folder.
    fn files(&self) -> Result<Vec<String>> {
        let folder = self.config.archive_folder();
        let mut names: Vec<String> = self.listing.names_in(&folder).map(str::to_owned).collect();
        if self.config.has_second_layout() {
            names = lsm::current_files(self.source.store(), &self.source.folder.join(&folder), &names)?;
        } else {
            names.retain(|name| log_blocks::number(name).is_some());
            names.sort_by_key(|name| log_blocks::number(name));
        }
        Ok(names.iter().rev().map(|name| format!("{folder}/{name}")).collect())
    }

    fn read_file(&self, path: &str) -> Arc<Archived> {
        let (store, file) = (self.source.store(), self.source.folder.join(path));
        let read = || {
            let part = match self.config.has_second_layout() {
                true => Archived { instants: lsm::read(store, &file)?, problems: Vec::new() },
                false => log_blocks::read(&file, &store.get(&file)?),
            };
            let weight = part.instants.len() * 200;
            Ok((part, weight))
        };
        let part = self.source.derive(self.listing, path, read);
        part.unwrap_or_else(|error| Arc::new(Archived { instants: Vec::new(), problems: vec![error] }))
    }
}
