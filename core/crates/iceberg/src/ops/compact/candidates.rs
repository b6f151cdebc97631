//! Checks every live file for a compaction, and holds only those that its plan can concern.

use std::sync::Mutex;

use hashbrown::HashMap;
use lakeward_model::{CompactRequest, Error, Result};
use lakeward_rows::Packing;
use lakeward_storage::lock;
use lakeward_table::partitions;
use twox_hash::XxHash3_128;

use super::cannot_compact;
use crate::{
    Table,
    inventory::Inventory,
    manifest::Entry,
    spec::{partition::Partition, snapshot::Snapshot},
};

/// Those of the wrong size or spec in the wanted partitions, and all that have deletes.
pub(super) fn find(
    table: &Table,
    snapshot: Option<&Snapshot>,
    request: &CompactRequest,
    packing: Packing,
    for_engine: bool,
) -> Result<Inventory> {
    let (metadata, sequence) = (&table.metadata, snapshot.map_or(0, |snapshot| snapshot.sequence_number));
    let (hashes, named) = (Mutex::new(Vec::new()), Mutex::new(HashMap::<Partition, bool>::new()));
    let is_named = |partition: &Partition| {
        let names = || [metadata.partition_key(partition), metadata.partition_name(partition)];
        let mut named = lock(&named);
        named.get(partition).copied().unwrap_or_else(|| {
            *named.entry(partition.clone()).or_insert(partitions::is_named(&names(), &request.partitions))
        })
    };
    let inventory = Inventory::with_all_deletes(table, snapshot, |entry| {
        let file = &entry.file;
        // The outputs take the snapshot's sequence number, which must put them past every delete that was applied.
        if entry.sequence() > sequence {
            return Err(cannot_compact(format!("{} has a higher sequence number than its snapshot", file.path)));
        }
        // An engine chooses its own inputs, and follows any path.
        if for_engine {
            table.store().ensure_allowed(&table.paths.locate(&file.path)?)?;
        }
        let hash = file.is_data().then(|| hash_of(entry));
        lock(&hashes).extend(hash);
        let moves = request.to_current_spec && file.partition.spec_id != metadata.spec().spec_id;
        Ok((moves || packing.is_candidate(file.bytes)) && (request.partitions.is_empty() || is_named(&file.partition)))
    })?;
    ensure_listed_once(table, snapshot, &mut lock(&hashes))?;
    Ok(inventory)
}

fn hash_of(entry: &Entry) -> u128 {
    XxHash3_128::oneshot(entry.file.path.as_bytes())
}

/// Engines disagree on whether the rows of such a file count once or twice.
fn ensure_listed_once(table: &Table, snapshot: Option<&Snapshot>, hashes: &mut [u128]) -> Result<()> {
    hashes.sort_unstable();
    let Some(twice) = hashes.windows(2).find(|pair| pair[0] == pair[1]) else { return Ok(()) };
    let same = Inventory::wholly_sifted(table, snapshot, |listed| Ok(hash_of(listed.entry) == twice[0]))?;
    let path = same.files().next().map_or("a file", |file| &file.path);
    Err(Error::refused(format!("The table lists {path} twice. Remove the duplicate before compacting.")))
}
