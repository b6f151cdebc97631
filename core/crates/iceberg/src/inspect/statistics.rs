//! One pass over a snapshot's files, which gives all that the table list and most pages need of them.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use lakeward_model::{PartitionRow, Partitions, PartitionsQuery, Totals};
use lakeward_rows::{Packing, on_all_cores};
use lakeward_table::{partitions::histogram, statistics};

use super::{Inspector, weights::Weights};
use crate::{
    deletes::DeleteIndex,
    inventory::{Inventory, totals},
    listing::Summed,
    manifest::Entry,
    ops::compact::{DEFAULT_TARGET_BYTES, Selector, table_target_bytes},
    spec::{metadata::TableMetadata, partition::Partition},
};

pub(super) struct Statistics {
    pub(super) common: statistics::Statistics<Partition>,
    pub(super) manifests: u64,
    pub(super) specs: BTreeMap<i32, UnderSpec>,
    /// Data files alone.
    pub(super) sort_orders: BTreeMap<i32, Totals>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct UnderSpec {
    pub(super) live: Totals,
    /// The time of the oldest retained commit whose files are still live.
    pub(super) first_write_ms: Option<i64>,
}

#[derive(Default)]
struct Tally {
    manifests: u64,
    partitions: HashMap<Partition, InPartition>,
    specs: BTreeMap<i32, UnderSpec>,
    sort_orders: BTreeMap<i32, Totals>,
}

#[derive(Default)]
struct InPartition {
    totals: Totals,
    /// Of its data files, in the order of the manifest list.
    weights: Weights,
    obstacle: Option<String>,
}

impl Inspector {
    pub(crate) fn partitions(&self, query: &PartitionsQuery) -> Partitions {
        let statistics = &self.statistics().common;
        statistics.view(query, super::heat_map::for_each_spec(&self.table.metadata, &statistics.partitions))
    }

    pub(super) fn statistics(&self) -> Arc<Statistics> {
        let derived =
            self.table.derive(&self.table.pointer.file, &format!("{:?} {:?}", self.table.stamp, self.shown), || {
                let statistics = self.measure();
                let bytes = statistics.common.cache_weight();
                Ok((statistics, bytes))
            });
        derived.unwrap_or_else(|_| Arc::new(self.measure()))
    }

    fn measure(&self) -> Statistics {
        let metadata = &*self.table.metadata;
        let target = table_target_bytes(metadata);
        let packing = Packing::around(*target.as_ref().unwrap_or(&DEFAULT_TARGET_BYTES));
        let delete_files = Inventory::of_manifests(&self.table, self.shown(), |manifest| manifest.holds_deletes);
        let deletes = DeleteIndex::new(&delete_files, metadata);
        let selector = Selector::new(packing, &deletes, metadata);
        let (tally, mut problems) = self.table.sum_listings(self.shown(), |tally: &mut Tally, listing| {
            tally.manifests += 1;
            listing.each_entry(0..listing.files.len(), |entry| tally.add(entry, &selector, metadata));
        });
        if problems.is_empty() {
            problems.clone_from(&delete_files.problems);
        }

        let sizes = tally.partitions.values().flat_map(|files| files.weights.iter()).map(|weight| weight.bytes);
        let histogram = histogram(sizes, &packing);
        let describe = |(partition, files): (Partition, InPartition)| {
            let row = files.row(&partition, &selector, metadata);
            (partition, row)
        };
        let mut partitions = on_all_cores(tally.partitions.into_iter().collect(), describe);
        partitions.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        problems.extend(target.err());
        let totals = tally.specs.values().map(|spec| spec.live).sum();
        Statistics {
            common: statistics::Statistics { packing, totals, partitions, histogram, problems },
            manifests: tally.manifests,
            specs: tally.specs,
            sort_orders: tally.sort_orders,
        }
    }
}

impl Tally {
    fn add(&mut self, entry: &Entry, selector: &Selector<'_>, metadata: &TableMetadata) {
        let (file, live) = (&entry.file, totals([&entry.file]));
        let first_write_ms = entry.snapshot_id.and_then(|id| metadata.snapshot(id)).map(|commit| commit.timestamp_ms);
        self.add_to_spec(file.partition.spec_id, UnderSpec { live, first_write_ms });
        if file.is_data() {
            self.add_to_order(file.sort_order_id.unwrap_or(0), live);
        }
        let partition = match self.partitions.get_mut(&file.partition) {
            Some(known) => known,
            None => self.partitions.entry(file.partition.clone()).or_default(),
        };
        partition.totals = partition.totals + live;
        if file.is_data() {
            let (weight, obstacle) = selector.weigh(entry);
            partition.weights.push(weight);
            partition.obstacle = partition.obstacle.take().or(obstacle.filter(|_| selector.is_candidate(weight)));
        }
    }

    fn add_to_spec(&mut self, id: i32, more: UnderSpec) {
        let spec = self.specs.entry(id).or_default();
        spec.live = spec.live + more.live;
        spec.first_write_ms = spec.first_write_ms.into_iter().chain(more.first_write_ms).min();
    }

    fn add_to_order(&mut self, id: i32, more: Totals) {
        let order = self.sort_orders.entry(id).or_default();
        *order = *order + more;
    }
}

impl Summed for Tally {
    fn merge(&mut self, later: Self) {
        self.manifests += later.manifests;
        later.specs.into_iter().for_each(|(id, more)| self.add_to_spec(id, more));
        later.sort_orders.into_iter().for_each(|(id, more)| self.add_to_order(id, more));
        for (partition, more) in later.partitions {
            let files = self.partitions.entry(partition).or_default();
            files.totals = files.totals + more.totals;
            files.weights.append(&more.weights);
            files.obstacle = files.obstacle.take().or(more.obstacle);
        }
    }
}

impl InPartition {
    fn row(self, partition: &Partition, selector: &Selector<'_>, metadata: &TableMetadata) -> PartitionRow {
        let mut weights: Vec<_> = self.weights.iter().collect();
        // A compaction packs in the order of writing, which tells only where a partition needs several groups.
        weights.reverse();
        let (files_saved, is_blocked) = selector.files_saved(&weights);
        weights.sort_unstable_by_key(|weight| weight.bytes);
        PartitionRow {
            key: metadata.partition_key(partition),
            label: metadata.partition_name(partition),
            spec_id: partition.spec_id,
            data_files: self.totals.data_files,
            small_files: weights.partition_point(|weight| weight.bytes < selector.packing.min_bytes) as u64,
            delete_files: self.totals.delete_files,
            rows: self.totals.rows,
            bytes: self.totals.bytes,
            median_file_bytes: weights.get(weights.len() / 2).map_or(0, |weight| weight.bytes),
            files_saved,
            blocked: self.obstacle.filter(|_| is_blocked),
        }
    }
}
