//! Looks into one delete file, without applying it.

use lakeward_model::Result;

use super::{positions::ByFile, vector};
use crate::{
    Table,
    manifest::{DataFile, Entry},
};

/// The paths of the data files that a position delete file or a vector deletes from.
pub(crate) fn targets(table: &Table, delete: &DataFile) -> Result<Vec<String>> {
    match &delete.target {
        Some(target) if delete.blob.is_some() => Ok(vec![target.clone()]),
        _ => Ok(ByFile::load(table, delete)?.into_paths()),
    }
}

pub(crate) fn check_vector(table: &Table, entry: &Entry) -> Result<()> {
    vector::read_only_one(table, &[entry], &entry.file).map(drop)
}
