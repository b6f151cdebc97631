//! The version checksum file, by which Spark loads a table quickly and checks its replay.

use lakeward_model::Result;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::{
    actions::{Metadata, Protocol},
    listing::LOG,
    table::Table,
};

/// Only for a table whose version before has one.
pub(super) fn write(table: &Table, version: i64) -> Result<()> {
    let Some(previous) = table.log.listing.checksums.get(&(version - 1)) else { return Ok(()) };
    let previous: Json = serde_json::from_slice(&table.log.store.get(&previous.location)?).unwrap_or_default();
    let table = table.reload()?;
    let (snapshot, commit) = (table.at(version)?, table.log.commit(version)?);
    let mut checksum = json!({
        "txnId": commit.info["txnId"],
        "tableSizeBytes": snapshot.live.values().map(|add| add.size).fold(0, u64::saturating_add),
        "numFiles": snapshot.live.len(),
        "numMetadata": 1,
        "numProtocol": 1,
        "metadata": *snapshot.metadata,
        "protocol": *snapshot.protocol,
    });
    // Spark compares these with its own reading of the log, down to the nulls that ours leaves out.
    let is_current = |own: Metadata| Metadata { rest: snapshot.metadata.rest.clone(), ..own } == *snapshot.metadata;
    if commit.metadata.is_none() && Metadata::deserialize(&previous["metadata"]).is_ok_and(is_current) {
        checksum["metadata"] = previous["metadata"].clone();
    }
    if Protocol::deserialize(&previous["protocol"]).is_ok_and(|own| own == *snapshot.protocol) {
        checksum["protocol"] = previous["protocol"].clone();
    }
    if let Some(at_ms) = commit.info.get("inCommitTimestamp") {
        checksum["inCommitTimestampOpt"] = at_ms.clone();
    }
    if snapshot.protocol.supports("deletionVectors") {
        let vectors = snapshot.live.values().filter_map(|add| add.deletion_vector.as_ref());
        checksum["numDeletionVectorsOpt"] = vectors.clone().count().into();
        checksum["numDeletedRecordsOpt"] = vectors.map(|vector| vector.cardinality).fold(0, u64::saturating_add).into();
    }
    let file = table.info.folder.join(LOG).join(&format!("{version:020}.crc"));
    table.writable_store().create_if_absent(&file, format!("{checksum}\n").into()).map(drop)
}
