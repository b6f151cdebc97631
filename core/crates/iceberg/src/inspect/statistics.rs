//! One pass over a snapshot's files, which gives all that the table list and most pages need of them.

use std::{collections::BTreeMap, sync::Arc};

use hashbrown::HashMap;
use lakeward_model::{PartitionRow, Partitions, PartitionsQuery, Totals};
use lakeward_rows::Packing;
use lakeward_storage::Workers;
use lakeward_table::{partitions::histogram, statistics};

use super::{Inspector, weights::Weights};
use crate::{
    deletes::DeleteIndex,
    inventory::{Inventory, of_one},
    manifest::{DataFile, Entry},
    ops::compact::{DEFAULT_TARGET_BYTES, Selector, Weight, table_target_bytes},
    spec::{metadata::TableMetadata, partition::Partition},
    summaries::{Summary, path_hash},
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

/// Weighs the files of the summaries.
struct Scales<'a> {
    selector: &'a Selector<'a>,
    /// Each class as a file, with the position of its partition.
    classes: Vec<(Entry, usize)>,
    /// The paths that delete files name, by their hashes.
    targets: HashMap<[u8; 8], &'a str>,
}

struct Tally {
    /// By position.
    classes: Vec<Totals>,
    partitions: Vec<InPartition>,
}

#[derive(Default)]
struct InPartition {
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
        let derived = self.table.derive_whole(&format!("{:?}", self.shown), || {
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
        let (summaries, mut problems) = self.table.summaries(self.shown(), self.annotations.summaries.as_deref());
        if problems.is_empty() {
            problems.clone_from(&delete_files.problems);
        }
        problems.extend(target.err());

        let mut positions = HashMap::new();
        let classes = summaries.classes.iter().map(|class| {
            let next = positions.len();
            (class.as_entry(), *positions.entry(&class.partition).or_insert(next))
        });
        let targets = delete_files.files().filter_map(|file| file.target.as_deref());
        let scales = Scales {
            selector: &selector,
            classes: classes.collect(),
            targets: targets.map(|path| (path_hash(path), path)).collect(),
        };
        let runs = summaries.manifests.chunks(summaries.manifests.len().div_ceil(Workers::cores()).max(1));
        let tallies = Workers::for_disk().map(runs, |run| scales.tally(run, positions.len()));

        let (mut specs, mut sort_orders) = (BTreeMap::<i32, UnderSpec>::new(), BTreeMap::<i32, Totals>::new());
        let mut in_partitions = vec![Totals::default(); positions.len()];
        for (at, (Entry { file, .. }, partition)) in scales.classes.iter().enumerate() {
            let live: Totals = tallies.iter().map(|tally| tally.classes[at]).sum();
            if live != Totals::default() {
                let orders = file.is_data().then(|| sort_orders.entry(file.sort_order_id.unwrap_or(0)).or_default());
                let spec = &mut specs.entry(file.partition.spec_id).or_default().live;
                [spec, &mut in_partitions[*partition]].into_iter().chain(orders).for_each(|sum| *sum = *sum + live);
            }
        }
        for (spec, commit) in summaries.manifests.iter().flat_map(|summary| &summary.commits) {
            let first_ms = &mut specs.entry(*spec).or_default().first_write_ms;
            *first_ms = first_ms.iter().copied().chain(metadata.snapshot(*commit).map(|own| own.timestamp_ms)).min();
        }

        let all = tallies.iter().flat_map(|tally| &tally.partitions);
        let histogram = histogram(all.flat_map(|files| files.weights.iter()).map(|weight| weight.bytes), &packing);
        let mut present =
            Vec::from_iter(positions.into_iter().filter(|(_, at)| in_partitions[*at] != Totals::default()));
        present.sort_unstable();
        let partitions = Workers::for_disk().map(present, |(partition, at)| {
            let parts = Vec::from_iter(tallies.iter().map(|tally| &tally.partitions[at]));
            (partition.clone(), describe(partition, in_partitions[at], &parts, &selector, metadata))
        });
        let totals = specs.values().map(|spec| spec.live).sum();
        Statistics {
            common: statistics::Statistics { packing, totals, partitions, histogram, problems },
            manifests: summaries.manifests.len() as u64,
            specs,
            sort_orders,
        }
    }
}

impl Scales<'_> {
    fn tally(&self, run: &[Summary], partitions: usize) -> Tally {
        let mut tally = Tally {
            classes: vec![Totals::default(); self.classes.len()],
            partitions: std::iter::repeat_with(InPartition::default).take(partitions).collect(),
        };
        // Without deletes, two files of a class that can be read differ in nothing but their size.
        let is_plain =
            |(entry, _): &(Entry, usize)| self.selector.deletes.is_empty() && self.selector.weigh(entry).1.is_none();
        let are_plain = Vec::from_iter(self.classes.iter().map(is_plain));
        for file in run.iter().flat_map(Summary::files) {
            let Some((class, partition)) = self.classes.get(file.class) else { continue };
            tally.classes[file.class] = tally.classes[file.class] + of_one(class.file.content, file.rows, file.bytes);
            let partition = &mut tally.partitions[*partition];
            match (class.file.is_data(), are_plain[file.class]) {
                (false, _) => {}
                (true, true) => partition.weights.push(Weight::plain(file.bytes)),
                (true, false) => {
                    let path = self.targets.get(&file.path_hash).copied().unwrap_or_default().to_owned();
                    let own = DataFile { path, rows: file.rows, bytes: file.bytes, ..class.file.clone() };
                    let (weight, obstacle) =
                        self.selector.weigh(&Entry { data_sequence: Some(file.sequence), ..Entry::new(own) });
                    partition.weights.push(weight);
                    partition.obstacle =
                        partition.obstacle.take().or(obstacle.filter(|_| self.selector.is_candidate(weight)));
                }
            }
        }
        tally
    }
}

fn describe(
    partition: &Partition,
    totals: Totals,
    parts: &[&InPartition],
    selector: &Selector<'_>,
    metadata: &TableMetadata,
) -> PartitionRow {
    let mut weights = Vec::with_capacity(totals.data_files as usize);
    weights.extend(parts.iter().flat_map(|part| part.weights.iter()));
    // A compaction packs in the order of writing, which tells only where a partition needs several groups.
    weights.reverse();
    let ((files_saved, is_blocked), middle) = (selector.files_saved(&weights), weights.len() / 2);
    PartitionRow {
        key: metadata.partition_key(partition),
        label: metadata.partition_name(partition),
        spec_id: partition.spec_id,
        data_files: totals.data_files,
        small_files: weights.iter().filter(|weight| weight.bytes < selector.packing.min_bytes).count() as u64,
        delete_files: totals.delete_files,
        rows: totals.rows,
        bytes: totals.bytes,
        median_file_bytes: if weights.is_empty() {
            0
        } else {
            weights.select_nth_unstable_by_key(middle, |own| own.bytes).1.bytes
        },
        files_saved,
        blocked: parts.iter().find_map(|part| part.obstacle.clone()).filter(|_| is_blocked),
    }
}
