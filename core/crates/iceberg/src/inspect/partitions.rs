//! Statistics for each partition, and what a compaction would save in it.

use lakeward_format::partitions::page;
use lakeward_model::{Partitions, PartitionsQuery};

use super::{Inspector, heat_map};

impl Inspector {
    pub(crate) fn partitions(&self, query: &PartitionsQuery) -> Partitions {
        let statistics = self.statistics();
        Partitions {
            partitions: page(statistics.partitions.iter().map(|(_, row)| row), query),
            target_file_bytes: statistics.packing.target_bytes,
            small_file_bytes: statistics.packing.min_bytes,
            files_saved: statistics.sum(|row| row.files_saved),
            histogram: statistics.histogram.clone(),
            heat_maps: heat_map::for_each_spec(&self.table.metadata, &statistics.partitions),
            problems: statistics.problems.clone(),
        }
    }
}
