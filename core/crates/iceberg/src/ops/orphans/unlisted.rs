//! Manifests that no manifest list names, but whose files may be needed.
//!
//! Between a checkpoint and its commit, Flink keeps a job's new files in manifests that are named after the job.
//! And a list that is shorter than its snapshot says may have been cut off, and may yet be put back.

use std::{cell::LazyCell, collections::HashSet};

use lakeward_model::Result;
use lakeward_storage::{Location, Resolver, StoredEntry};
use rayon::prelude::*;

use crate::{Table, manifest};

const FLINK_FOLDER: &str = "flink.manifests.location";

pub(crate) struct Unlisted {
    heeds_flink: bool,
    /// The files in the folders for manifests that lie outside the table's.
    apart: Vec<Location>,
}

impl Unlisted {
    /// Call it before the table is loaded, since Flink deletes a manifest once it has committed it.
    pub(crate) fn look(table: &Table, heeds_flink: bool) -> Result<Self> {
        let flinks = table.metadata.properties.get(FLINK_FOLDER).filter(|folder| heeds_flink && !folder.is_empty());
        let mut apart = Vec::new();
        for folder in [&table.write_folder("metadata")].into_iter().chain(flinks).filter(|_| !table.paths.moved) {
            let folder = Resolver::default().folder(&table.paths.locate(folder.trim_end_matches('/'))?)?;
            if !folder.is_within(&table.paths.folder) {
                let files = table.store().children(&folder)?.into_iter().filter(|child| !child.is_folder);
                apart.extend(files.map(|child| folder.join(&child.name)));
            }
        }
        Ok(Self { heeds_flink, apart })
    }

    /// Those manifests, and the files that they list.
    pub(crate) fn needed<'a>(
        &self,
        table: &Table,
        unreferenced: impl IntoIterator<Item = &'a StoredEntry>,
    ) -> Result<HashSet<Location>> {
        let has_short_list = LazyCell::new(|| {
            table.fanning_out(|| table.metadata.snapshots.par_iter().any(|snapshot| table.shortfall(snapshot) != Ok(0)))
        });
        let (resolver, mut needed) = (Resolver::default(), HashSet::new());
        for file in Vec::from_iter(unreferenced).iter().map(|file| &file.location).chain(&self.apart) {
            let is_pending = self.heeds_flink && is_flinks(file.name());
            if !file.name().ends_with(".avro") || !(is_pending || *has_short_list) {
                continue;
            }
            // One that does not parse is no manifest, and Flink cannot commit it either.
            let paths = manifest::file_paths(&table.store().get(file)?).unwrap_or_default();
            needed.extend(paths.iter().filter_map(|path| resolver.entry(&table.paths.locate(path).ok()?).ok()));
            needed.extend((is_pending || !paths.is_empty()).then(|| file.clone()));
        }
        Ok(needed)
    }
}

fn is_flinks(name: &str) -> bool {
    name.split_once('-').is_some_and(|(job, _)| job.len() == 32 && job.bytes().all(|digit| digit.is_ascii_hexdigit()))
}
