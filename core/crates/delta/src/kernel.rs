//! A second replay of the log, by delta_kernel. It gets copies of the files in memory, so it can reach nothing else.

use std::{collections::HashSet, error::Error as AnyError, sync::Arc};

use bytes::Bytes;
use delta_kernel::{Engine, SnapshotRef, engine::arrow_data::ArrowEngineData};
use delta_kernel_default_engine::DefaultEngineBuilder;
use lakeward_model::{Error, Result};
use lakeward_storage::{Location, block_on};
use object_store::{ObjectStoreExt, memory::InMemory, path::Path};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use url::Url;

use crate::{
    actions::{Key, key},
    lenient,
    listing::{LOG, SIDECARS, parse_name},
    log::{Log, decode, parse_lines},
    replay::Snapshot,
    vector::Vector,
};

const ROOT: &str = "memory:///";

/// Each named relative to the log's folder.
type Files = Vec<(String, Bytes)>;
type Live = Result<HashSet<Key>, Box<dyn AnyError>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScanFile {
    path: Option<String>,
    #[serde(default, deserialize_with = "lenient::vector")]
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
    let copies: Files = log.store.workers(&log.folder).try_map(files, fetch)?;
    ensure_same(live_files(copies, snapshot.version), snapshot)
}

/// Likewise from a new checkpoint alone, whose protocol and metadata the kernel must read too if it knows their kind.
pub(crate) fn confirm_checkpoint(name: &str, content: Bytes, snapshot: &Snapshot) -> Result<()> {
    let files = vec![(name.to_owned(), content)];
    let definition = [json!({"protocol": *snapshot.protocol}), json!({"metaData": *snapshot.metadata})];
    let live = match open(files.clone(), snapshot.version) {
        Err(cause) if open(vec![commit_file(0, &definition)], 0).is_ok() => Err(cause),
        _ => live_files(files, snapshot.version),
    };
    ensure_same(live, snapshot)
}

fn ensure_same(theirs: Live, snapshot: &Snapshot) -> Result<()> {
    let version = snapshot.version;
    let theirs = theirs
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

/// The kernel refuses types, features, partition values and omitted fields that Spark reads. None of them bears on which
/// files are live, so it gets only the paths and vectors of the commits, and after them the definition of a plain table.
fn live_files(mut files: Files, version: i64) -> Live {
    for (name, content) in &mut files {
        let Some((own, _)) = parse_name(name).filter(|(_, ending)| *ending == ["json"]) else { continue };
        let mut actions = vec![json!({"commitInfo": {}})];
        for line in parse_lines::<Json>(content)? {
            for kind in ["add", "remove"].into_iter().filter(|kind| line[kind].is_object()) {
                let vector = lenient::vector(&line[kind]["deletionVector"])?;
                actions.push(json!({kind: {
                    "path": line[kind]["path"],
                    "deletionVector": vector,
                    "partitionValues": {},
                    "size": 0,
                    "modificationTime": 0,
                    "dataChange": true,
                }}));
            }
        }
        *content = commit_file(own, &actions).1;
    }
    let features = ["deletionVectors", "v2Checkpoint"];
    let schema =
        json!({"type": "struct", "fields": [{"name": "any", "type": "long", "nullable": true, "metadata": {}}]});
    let definition = [
        json!({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features}}),
        json!({"metaData": {
            "id": "plain",
            "format": {"provider": "parquet", "options": {}},
            "schemaString": schema.to_string(),
            "partitionColumns": [],
            "configuration": {},
        }}),
    ];
    files.push(commit_file(version + 1, &definition));
    replay(files, version + 1)
}

fn commit_file(version: i64, actions: &[Json]) -> (String, Bytes) {
    (format!("{version:020}.json"), actions.iter().map(|action| format!("{action}\n")).collect::<String>().into())
}

fn open(files: Files, version: i64) -> Result<(SnapshotRef, Box<dyn Engine>), Box<dyn AnyError>> {
    let (memory, log) = (Arc::new(InMemory::new()), Url::parse(ROOT)?.join(&format!("{LOG}/"))?);
    for (name, content) in files {
        block_on(memory.put(&Path::from_url_path(log.join(&name)?.path())?, content.into()))?;
    }
    let engine = DefaultEngineBuilder::new(memory).build();
    let snapshot = delta_kernel::Snapshot::builder_for(ROOT).at_version(version.unsigned_abs()).build(&engine)?;
    Ok((snapshot, Box::new(engine)))
}

fn replay(files: Files, version: i64) -> Live {
    let ((snapshot, engine), mut live) = (open(files, version)?, HashSet::new());
    for found in snapshot.scan_builder().build()?.scan_metadata(&*engine)? {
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
