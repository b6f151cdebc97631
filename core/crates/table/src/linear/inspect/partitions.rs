//! Statistics for each partition, and what a compaction would save in it.

use std::{collections::BTreeMap, sync::Arc};

use lakeward_model::{Cause, Error, PartitionRow, Partitions, PartitionsQuery, Totals, text};
use lakeward_rows::{Packing, Value, value_text};

use super::{Views, changes::totals};
use crate::{
    linear::{Field, File, partition_key, partition_label, value_of},
    partitions::{Axis, heat_map, histogram},
};

/// That a page reads to count the rows of files without statistics.
const MOST_FOOTERS: usize = 5000;

type Statistics = crate::statistics::Statistics<Vec<Option<Value>>>;

impl Views {
    pub(super) fn partitions(&self, query: &PartitionsQuery) -> Partitions {
        let (statistics, fields) = (self.statistics(), self.partition_fields());
        let axes = self.state.definition.partition_columns.iter().enumerate().map(|(position, name)| Axis {
            position,
            name: name.clone(),
            is_temporal: fields[position].data_type().is_temporal(),
        });
        let with_data = statistics.partitions.iter().filter(|(_, row)| row.data_files > 0);
        let placed: Vec<_> = with_data.map(|(values, row)| (values.as_slice(), row)).collect();
        let show = |at: usize, value: Option<&Value>| {
            crate::partitions::value_label(value.map(|value| value_text(value.clone(), &fields[at])).as_deref())
        };
        statistics.view(query, Vec::from_iter((!placed.is_empty()).then(|| heat_map(0, axes.collect(), &placed, show))))
    }

    pub(super) fn statistics(&self) -> Arc<Statistics> {
        let info = self.info();
        let cached = info.context.cache.of_version(&info.folder, &info.identity, &format!("{:?}", self.shown), |_| {
            let statistics = self.measure();
            let bytes = statistics.cache_weight();
            Ok((statistics, bytes))
        });
        cached.unwrap_or_else(|_| Arc::new(self.measure()))
    }

    /// As text, where a partition's values are not its columns'.
    fn partition_fields(&self) -> Vec<arrow_schema::Field> {
        let definition = &self.state.definition;
        let typed =
            |name: &String| definition.field(name).filter(|_| definition.partitions_are_values).map(Field::arrow);
        let field = |name: &String| {
            typed(name).unwrap_or_else(|| arrow_schema::Field::new(name, arrow_schema::DataType::Utf8, true))
        };
        definition.partition_columns.iter().map(field).collect()
    }

    fn measure(&self) -> Statistics {
        let (info, definition, packing, fields) =
            (self.info(), &self.state.definition, self.line.packing(), self.partition_fields());
        let lasting = |problem: &String| Error::failed(problem).caused_by(Cause::Damaged);
        let mut problems: Vec<_> = self.state.problems.iter().map(lasting).collect();
        let mut by_partition: BTreeMap<Vec<Option<String>>, (Vec<&File>, u64)> = BTreeMap::new();
        self.state
            .files
            .iter()
            .for_each(|file| by_partition.entry(file.partition(definition)).or_default().0.push(file));

        let uncounted: Vec<&File> = self.state.data().filter(|file| file.rows().is_none()).collect();
        let counted = info.workers().map(uncounted.iter().take(MOST_FOOTERS), |file| info.live_rows(file));
        problems.extend(counted.iter().filter_map(|rows| rows.as_ref().err()).take(5).cloned());
        for (file, rows) in uncounted.iter().zip(counted) {
            by_partition.entry(file.partition(definition)).or_default().1 += rows.unwrap_or(0);
        }
        if let Some(rest @ 1..) = uncounted.len().checked_sub(MOST_FOOTERS) {
            problems.push(Error::refused(format!(
                "The rows of {} without statistics are not counted here. A scan counts them.",
                text::counted(rest as u64, "file")
            )));
        }

        let describe = |(texts, (files, more_rows)): (Vec<Option<String>>, (Vec<&File>, u64))| {
            let typed = |(text, field): (&Option<String>, &arrow_schema::Field)| {
                text.as_ref()
                    .map(|text| value_of(text, field.data_type()).unwrap_or_else(|| Value::String(text.clone())))
            };
            let sums = totals(files.iter().copied());
            let mut sizes: Vec<u64> = files.iter().filter(|file| file.is_data()).map(|file| file.bytes()).collect();
            sizes.sort_unstable();
            let row = PartitionRow {
                key: partition_key(&texts),
                label: partition_label(definition, &texts),
                spec_id: 0,
                data_files: sums.data_files,
                small_files: sizes.partition_point(|size| *size < packing.min_bytes) as u64,
                delete_files: sums.delete_files + (files.len() - sizes.len()) as u64,
                rows: sums.rows.saturating_add(more_rows),
                bytes: sums.bytes,
                median_file_bytes: sizes.get(sizes.len() / 2).copied().unwrap_or(0),
                files_saved: files_saved(&packing, &sizes),
                blocked: None,
            };
            (texts.iter().zip(&fields).map(typed).collect::<Vec<_>>(), row)
        };
        let mut partitions: Vec<_> = by_partition.into_iter().map(describe).collect();
        partitions.sort_by(|a, b| a.0.cmp(&b.0));
        let rows = partitions.iter().map(|(_, row)| row.rows).fold(0, u64::saturating_add);
        let histogram = histogram(self.state.data().map(|file| file.bytes()), &packing);
        Statistics { packing, totals: Totals { rows, ..totals(&self.state.files) }, partitions, histogram, problems }
    }
}

fn files_saved(packing: &Packing, sizes: &[u64]) -> u64 {
    let saved = |group: Vec<u64>| {
        (group.len() as u64).saturating_sub(packing.output_files(group.into_iter().fold(0, u64::saturating_add)))
    };
    packing.groups(sizes.iter().copied(), |size| *size, |_| false).into_iter().map(saved).sum()
}
