//! One id for the plans of several tables. It holds each table's own, so that any process can make those plans again
//! while writers go on, and so that it stays good for the tables that a failure has left.

use lakeward_model::{Error, Result, TableStamp};
use sha2::{Digest, Sha256};

const BETWEEN_TABLES: &str = ".";

pub(super) fn join<'a>(plans: impl IntoIterator<Item = (&'a TableStamp, &'a String)>) -> String {
    let parts: Vec<_> = plans.into_iter().map(|(table, plan)| format!("{}{plan}", prefix(table))).collect();
    parts.join(BETWEEN_TABLES)
}

/// The id of one table's plan within `id`.
pub(super) fn of_table(id: &str, table: &TableStamp) -> Result<String> {
    let (id, prefix) = (id.trim().to_lowercase(), prefix(table));
    match id.split(BETWEEN_TABLES).find_map(|part| part.strip_prefix(&prefix)) {
        Some(own) => Ok(own.to_owned()),
        None => Err(Error::stale("The plan that was shown does not cover this table.")),
    }
}

fn prefix(table: &TableStamp) -> String {
    let digest = Sha256::digest(format!("{} {:?}", table.location, table.uuid));
    format!("{}-", hex::encode(&digest[..4]))
}
