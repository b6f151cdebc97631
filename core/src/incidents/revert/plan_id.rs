//! One id for the plans of several tables. It holds each table's own, so that any process can make those plans again
//! while writers go on, and so that it stays good for the tables that a failure has left.

use lakeward_model::{Error, Request, Result, TableRevert, TableStamp};
use sha2::{Digest, Sha256};

const BETWEEN_TABLES: &str = ".";

/// `stamps` has one for each revert. `None` if one of them has no plan, or there are none.
pub(super) fn join(stamps: &[TableStamp], reverts: &[TableRevert]) -> Option<String> {
    let mut parts = Vec::new();
    for (table, revert) in stamps.iter().zip(reverts) {
        parts.push(format!("{}{}", prefix(table, &revert.request), revert.plan.as_ref()?));
    }
    if parts.is_empty() { None } else { Some(parts.join(BETWEEN_TABLES)) }
}

/// The id of one table's plan within `id`.
pub(super) fn of_table(id: &str, table: &TableStamp, request: &Request) -> Result<String> {
    let (id, prefix) = (id.trim().to_lowercase(), prefix(table, request));
    match id.split(BETWEEN_TABLES).find_map(|part| part.strip_prefix(&prefix)) {
        Some(own) => Ok(own.to_owned()),
        None => Err(Error::stale(
            "The plan that was shown no longer holds: the incident has other commits here, or the options differ.",
        )),
    }
}

fn prefix(table: &TableStamp, request: &Request) -> String {
    let digest = Sha256::digest(serde_json::json!([table.location, table.uuid, request]).to_string());
    format!("{}-", hex::encode(&digest[..4]))
}
