//! One pass over a snapshot's files, which gives all that the table list and most pages need of them.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use lakeward_format::partitions::histogram;
use lakeward_model::{PartitionRow, SizeBucket, Totals};
use lakeward_rows::Packing;
use rayon::prelude::*;

use super::{Inspector, weights::Weights};
use crate::{
    deletes::DeleteIndex,
    inventory::{Inventory, problem_messages, sum, totals},
    listing::Summed,
    manifest::Entry,
    ops::compact::{DEFAULT_TARGET_BYTES, Selector, table_target_bytes},
    spec::{metadata::TableMetadata, partition::Partition},
};

pub(super) struct Statistics {
    pub(super) packing: Packing,
    pub(super) totals: Totals,
    pub(super) manifests: u64,
    /// In the order of their values.
    pub(super) partitions: Vec<(Partition, PartitionRow)>,
    pub(super) specs: BTreeMap<i32, UnderSpec>,
    /// Data files alone.
    pub(super) sort_orders: BTreeMap<i32, Totals>,
    pub(super) histogram: Vec<SizeBucket>,
    pub(super) problems: Vec<String>,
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

impl Statistics {
    pub(super) fn sum(&self, read: fn(&PartitionRow) -> u64) -> u64 {
        self.partitions.iter().map(|(_, row)| read(row)).sum()
    }
}

impl Inspector {
    /// Incomplete statistics are not cached, so that a repaired file shows at once.
    pub(super) fn statistics(&self) -> Arc<Statistics> {
        let derived =
            self.table.derive(&self.table.pointer.file, &format!("{:?} {:?}", self.table.stamp, self.shown), || {
                let statistics = self.measure();
                let bytes = 1000 + statistics.partitions.len() * 500;
                let complete = statistics.problems.is_empty();
                Ok((statistics, complete.then_some(bytes)))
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
        let mut partitions: Vec<_> = tally.partitions.into_par_iter().map(describe).collect();
        partitions.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        Statistics {
            packing,
            totals: tally.specs.values().map(|spec| spec.live).fold(Totals::default(), sum),
            manifests: tally.manifests,
            partitions,
            specs: tally.specs,
            sort_orders: tally.sort_orders,
            histogram,
            problems: problem_messages(&problems).into_iter().chain(target.err().map(|error| error.message)).collect(),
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
        partition.totals = sum(partition.totals, live);
        if file.is_data() {
            let (weight, obstacle) = selector.weigh(entry);
            partition.weights.push(weight);
            partition.obstacle = partition.obstacle.take().or(obstacle.filter(|_| selector.is_candidate(weight)));
        }
    }

    fn add_to_spec(&mut self, id: i32, more: UnderSpec) {
        let spec = self.specs.entry(id).or_default();
        spec.live = sum(spec.live, more.live);
        spec.first_write_ms = spec.first_write_ms.into_iter().chain(more.first_write_ms).min();
    }

    fn add_to_order(&mut self, id: i32, more: Totals) {
        let order = self.sort_orders.entry(id).or_default();
        *order = sum(*order, more);
    }
}

impl Summed for Tally {
    fn merge(&mut self, later: Self) {
        self.manifests += later.manifests;
        later.specs.into_iter().for_each(|(id, more)| self.add_to_spec(id, more));
        later.sort_orders.into_iter().for_each(|(id, more)| self.add_to_order(id, more));
        for (partition, more) in later.partitions {
            let files = self.partitions.entry(partition).or_default();
            files.totals = sum(files.totals, more.totals);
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
