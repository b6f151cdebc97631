//! Manifests that no manifest list names, but whose files may be needed.
//!
//! Between a checkpoint and its commit, Flink keeps a job's new files in manifests that are named after the job.
//! And a list that is shorter than its snapshot says may have been cut off, and may yet be put back.

use std::{cell::LazyCell, collections::HashSet};

use lakeward_model::{Result, Tolerant};
use lakeward_storage::{Location, Resolver, StoredEntry};

use crate::{Table, manifest};

const FLINK_FOLDER: &str = "flink.manifests.location";

pub(crate) struct Unlisted {
    heeds_flink: bool,
    /// What Flink's manifests list that the search for orphans does not come upon.
    pending: HashSet<Location>,
    /// The files in the table's folder for metadata, if that lies outside its own.
    apart: Vec<Location>,
}

impl Unlisted {
    /// Call it before the table is loaded, since Flink deletes a manifest once it has committed it.
    pub(crate) fn look(table: &Table, heeds_flink: bool) -> Result<Self> {
        let real = |folder: &str| Resolver::default().folder(&table.paths.locate(folder.trim_end_matches('/'))?);
        let files_in = |folder: Location| -> Result<Vec<Location>> {
            let files = table.store().children(&folder)?.into_iter().filter(|child| !child.is_folder);
            Ok(files.map(|child| folder.join(&child.name)).collect())
        };
        let mut found = Self { heeds_flink, pending: HashSet::new(), apart: Vec::new() };
        if table.paths.moved {
            return Ok(found);
        }
        let metadata = real(&table.write_folder("metadata"))?;
        if !metadata.is_within(&table.paths.folder) {
            found.apart = files_in(metadata)?;
        }
        if heeds_flink {
            let chosen = table.metadata.properties.get(FLINK_FOLDER).filter(|folder| !folder.is_empty());
            let chosen = chosen.map(|folder| files_in(real(folder)?)).transpose()?.unwrap_or_default();
            for file in chosen.iter().chain(&found.apart).filter(|file| is_flinks(file)) {
                match listed_in(table, file) {
                    Err(_) if table.store().head(file)?.is_none() => {}
                    listed => found.pending.extend(listed?),
                }
            }
        }
        Ok(found)
    }

    /// Those manifests, and the files that they list.
    pub(crate) fn needed<'a>(
        self,
        table: &Table,
        unreferenced: impl IntoIterator<Item = &'a StoredEntry>,
    ) -> Result<HashSet<Location>> {
        let has_short_list = LazyCell::new(|| table.has_short_list(|_| true));
        let mut needed = self.pending;
        for StoredEntry { location: file, .. } in unreferenced {
            let is_pending = self.heeds_flink && is_flinks(file);
            if is_pending || (is_avro(file) && *has_short_list) {
                let listed = listed_in(table, file)?;
                needed.extend((is_pending || !listed.is_empty()).then(|| file.clone()));
                needed.extend(listed);
            }
        }
        for file in self.apart.iter().filter(|file| is_avro(file) && *has_short_list) {
            needed.extend(listed_in(table, file)?);
        }
        Ok(needed)
    }
}

/// Nothing, if it is no manifest. Flink cannot commit one that does not parse either.
fn listed_in(table: &Table, file: &Location) -> Result<Vec<Location>> {
    let (resolver, paths) = (Resolver::default(), manifest::file_paths(&table.store().get(file)?).unwrap_or_default());
    let files = paths.iter().filter_map(|path| table.paths.locate(path).ok());
    files.filter_map(|file| resolver.entry(&file).none_if_permanent().transpose()).collect()
}

fn is_avro(file: &Location) -> bool {
    file.name().ends_with(".avro")
}

fn is_flinks(file: &Location) -> bool {
    let is_job = |id: &str| id.len() == 32 && id.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_avro(file) && file.name().split_once('-').is_some_and(|(id, _)| is_job(id))
}
