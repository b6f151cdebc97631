//! A second replay of the log, by delta_kernel. It gets copies of the files in memory, so it can reach nothing else.

use std::{collections::HashSet, error::Error as AnyError, sync::Arc};

use bytes::Bytes;
use delta_kernel::engine::arrow_data::ArrowEngineData;
use delta_kernel_default_engine::DefaultEngineBuilder;
use lakeward_model::{Error, Result};
use lakeward_storage::{Location, block_on};
use object_store::{ObjectStoreExt, memory::InMemory, path::Path};
use rayon::prelude::*;
use serde::Deserialize;
use url::Url;

use crate::{
    actions::{Key, key},
    listing::{LOG, SIDECARS},
    log::{Log, decode},
    replay::Snapshot,
    vector::Vector,
};

const ROOT: &str = "memory:///";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScanFile {
    path: Option<String>,
    deletion_vector: Option<Vector>,
}

/// Refuses unless the kernel arrives at the same files and vectors, from a checkpoint that can be trusted.
pub(crate) fn confirm(log: &Log, snapshot: &Snapshot) -> Result<()> {
    log.ensure_commits_agree(snapshot)?;
    let named = |file: &Location| (file.name().to_owned(), file.clone());
    let first = snapshot.checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.version);
    let mut files: Vec<_> =
        log.listing.commits.range(first..=snapshot.version).map(|(_, file)| named(&file.location)).collect();
    if let Some(checkpoint) = &snapshot.checkpoint {
        files.extend(checkpoint.files.iter().map(|file| named(&file.location)));
        for logged in &log.checkpoint(checkpoint)?.sidecars {
            let is_relative = !crate::paths::is_absolute(logged);
            files.push((
                if is_relative { format!("{SIDECARS}/{logged}") } else { logged.clone() },
                log.sidecar(logged)?,
            ));
        }
    }
    let fetch = |(name, file): (String, Location)| Ok((name, log.store.get(&file)?));
    let copies =
        log.store.fanning_out(log.folder.is_remote(), || files.into_par_iter().map(fetch).collect::<Result<_>>())?;
    confirm_files(copies, snapshot)
}

/// Likewise from just these files, each named relative to the log's folder.
pub(crate) fn confirm_files(files: Vec<(String, Bytes)>, snapshot: &Snapshot) -> Result<()> {
    let version = snapshot.version;
    let theirs = replay(files, version)
        .map_err(|cause| Error::refused(format!("delta_kernel cannot read version {version} of the log, so nothing vouches for Lakeward's reading of it: {cause}.")))?;
    let differing = theirs
        .iter()
        .find(|key| !snapshot.live.contains_key(key))
        .or_else(|| snapshot.live.keys().find(|key| !theirs.contains(key)));
    match differing {
        None => Ok(()),
        Some((path, _)) => Err(Error::refused(format!(
            "Lakeward and delta_kernel disagree on whether {path} is live at version {version}, so other engines may too. Look at the commits that name it."
        ))),
    }
}

fn replay(files: Vec<(String, Bytes)>, version: i64) -> Result<HashSet<Key>, Box<dyn AnyError>> {
    let (memory, log) = (Arc::new(InMemory::new()), Url::parse(ROOT)?.join(&format!("{LOG}/"))?);
    for (name, content) in files {
        block_on(memory.put(&Path::from_url_path(log.join(&name)?.path())?, content.into()))?;
    }
    let engine = DefaultEngineBuilder::new(memory).build();
    let snapshot = delta_kernel::Snapshot::builder_for(ROOT).at_version(version.unsigned_abs()).build(&engine)?;
    let mut live = HashSet::new();
    for found in snapshot.scan_builder().build()?.scan_metadata(&engine)? {
        let (data, selected) = found?.scan_files.into_parts();
        let data = ArrowEngineData::try_from_engine_data(data)?;
        let batch = data.record_batch();
        let columns = [batch.schema_ref().index_of("path")?, batch.schema_ref().index_of("deletionVector")?];
        for (row, file) in decode::<ScanFile>(&batch.project(&columns)?)?.into_iter().enumerate() {
            // Rows past the end of the selection are selected.
            let path = file.path.filter(|_| selected.get(row) != Some(&false));
            live.extend(path.map(|path| key(&path, file.deletion_vector.as_ref())));
        }
    }
    Ok(live)
}
