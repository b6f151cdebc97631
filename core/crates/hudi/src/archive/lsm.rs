//! The archive from table version 8 on: Parquet files, of which a manifest names the current ones.

use arrow_array::{Array, RecordBatch, cast::AsArray};
use lakeward_model::{Error, Result};
use lakeward_rows::ParquetReader;
use lakeward_storage::{Location, Store};

use crate::{
    body::{document, items, text},
    timeline::{Instant, Stage},
};

const VERSION_FILE: &str = "_version_";
const MANIFEST_PREFIX: &str = "manifest_";
/// The other columns hold each instant's whole metadata.
const COLUMNS: [&str; 3] = ["instantTime", "completionTime", "action"];

pub(super) fn is_part(name: &str) -> bool {
    name.ends_with(".parquet") && !name.starts_with('.')
}

/// Oldest first. Files that a merge has replaced stay in the folder for a while, so its names are not enough.
pub(super) fn current_files(store: &Store, folder: &Location, names: &[String]) -> Result<Vec<String>> {
    let newest = names.iter().filter_map(|name| name.strip_prefix(MANIFEST_PREFIX)?.parse::<u64>().ok()).max();
    let stated = || String::from_utf8_lossy(&store.get(&folder.join(VERSION_FILE)).ok()?).trim().parse().ok();
    let Some(newest) = newest else {
        return match names.iter().any(|name| is_part(name)) {
            true => Err(Error::damaged(folder, "it has no manifest")),
            false => Ok(Vec::new()),
        };
    };
    let file = folder.join(&format!("{MANIFEST_PREFIX}{}", stated().unwrap_or(newest)));
    let manifest = document(store, &file)?;
    let listed = manifest.get("files").ok_or_else(|| Error::damaged(&file, "it lists no files"))?;
    let mut files: Vec<String> = items(listed).filter_map(|entry| text(&entry["fileName"])).collect();
    // Each is named `<first instant>_<last instant>_<level>.parquet`.
    files.sort_by_cached_key(|name| name.split('_').nth(1).map(str::to_owned));
    Ok(files)
}

pub(super) fn read(store: &Store, file: &Location) -> Result<Vec<Instant>> {
    let parquet = ParquetReader::open(store, file, store.stamp(file)?.size)?;
    let position = |name: &&str| {
        parquet.schema().index_of(name).map_err(|_| Error::damaged(file, format!("it has no column {name}")))
    };
    let columns = COLUMNS.iter().map(position).collect::<Result<Vec<_>>>()?;
    let mut instants = Vec::new();
    for batch in parquet.batches(&columns, 0..parquet.rows())? {
        let batch = batch?;
        for row in 0..batch.num_rows() {
            let [Some(time), completion, Some(action)] = COLUMNS.map(|column| cell(&batch, column, row)) else {
                return Err(Error::damaged(file, "one of its instants has no time or no action"));
            };
            instants.push(Instant { time, completion, action, stage: Stage::Completed, files: Vec::new() });
        }
    }
    Ok(instants)
}

fn cell(batch: &RecordBatch, column: &str, row: usize) -> Option<String> {
    let values = batch.column_by_name(column)?.as_string_opt::<i32>()?;
    values.is_valid(row).then(|| values.value(row).to_owned())
}
