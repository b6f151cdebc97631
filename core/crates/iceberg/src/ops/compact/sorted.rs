//! Rewrites a group through an external sort: to order its rows, or to gather them by new partition.

use std::ops::ControlFlow;

use arrow_array::RecordBatch;
use arrow_schema::Fields;
use lakeward_model::{Error, Result};
use lakeward_rows::{Column, Order, Slice, ZOrder};

use super::{
    Group, cannot_compact,
    rewrite::{Rewriter, Rewritten, recorded_rows},
};
use crate::{
    data::{Gatherer, Partitioner, Projector, RowOrder},
    deletes::FileDeletes,
    scan::Reader,
    spec::{metadata::TableMetadata, partition::SortField},
};

/// The order of the rows in the new files.
pub(super) struct Sorting {
    /// As the plan shows it.
    pub(super) text: String,
    /// If it is one of the table's sort orders.
    order_id: Option<i32>,
    keys: Keys,
}

enum Keys {
    Linear(RowOrder),
    Z(Vec<Column>),
}

impl Sorting {
    /// Without a request, the table's own order, if it has one.
    pub(super) fn choose(metadata: &TableMetadata, fields: &Fields, requested: Option<&str>) -> Result<Option<Self>> {
        let Some(text) = requested else { return Ok(RowOrder::of_table(metadata, fields)?.map(Self::linear)) };
        let is_word = |word: &str| text.trim().eq_ignore_ascii_case(word) && Column::by_name(fields, &[word]).is_err();
        if is_word("none") {
            return Ok(None);
        }
        if is_word("table") {
            let own = RowOrder::of_table(metadata, fields)?.ok_or_else(|| {
                Error::refused("The table has no sort order. Name the columns to sort by, like \"region, ts DESC\".")
            })?;
            return Ok(Some(Self::linear(own)));
        }
        match Order::parse(text, fields)? {
            Order::Linear(terms) => {
                let listed: Vec<_> = terms.into_iter().map(SortField::from).collect();
                let order = RowOrder::new(metadata, fields, &listed).map_err(|term| {
                    Error::invalid(format!(
                        "Cannot sort by {term}. Use the table's columns, alone or in year, month, day, hour, bucket or truncate where their type allows."
                    ))
                })?;
                Ok(Some(Self::linear(order)))
            }
            Order::Z(columns) => {
                let text = format!("zorder({})", columns.iter().map(Column::path).collect::<Vec<_>>().join(", "));
                Ok(Some(Self { text, order_id: None, keys: Keys::Z(columns) }))
            }
        }
    }

    fn linear(order: RowOrder) -> Self {
        Self { text: order.text.clone(), order_id: order.order_id, keys: Keys::Linear(order) }
    }
}

/// Gives each row of a batch the bytes that it is sorted by.
type KeyMaker<'a> = Box<dyn Fn(&RecordBatch) -> Result<Vec<Vec<u8>>> + 'a>;

impl Rewriter<'_, '_> {
    /// `share` is the whole group. One file is open at a time, however many partitions the rows spread over.
    pub(super) fn write_sorted(&self, group: &Group, share: &[Slice], memory_bytes: u64) -> Result<Rewritten> {
        let schema = &self.reader.schema;
        let partitioner =
            group.partition.is_none().then(|| Partitioner::new(&self.reader.table.metadata, schema.fields()));
        let partitioner = partitioner.transpose().map_err(cannot_compact)?;
        let (keys, mut gatherer) = (self.key_maker(group)?, Gatherer::new(schema, memory_bytes)?);
        let mut outcome = self.read(group, share, |rows| {
            let targets =
                partitioner.as_ref().map(|partitioner| partitioner.partitions(&rows)).transpose()?.unwrap_or_default();
            let keys = keys(&rows)?;
            gatherer.push(&rows, |row| (group.partition.as_ref().unwrap_or_else(|| &targets[row]), &keys[row]))
        })?;
        self.advance(outcome.read_rows - outcome.live_rows)?;

        let input_bytes: f64 = group.inputs.iter().map(|input| input.file.bytes as f64).sum();
        let bytes_per_row = input_bytes / recorded_rows(group).max(1) as f64;
        let files_for = |rows: u64| self.compaction.packing.output_files((rows as f64 * bytes_per_row) as u64);
        let written = gatherer.write(
            files_for,
            |partition| self.create(partition),
            |rows| self.advance(rows),
            &mut outcome.files,
        );
        // After a refusal the other groups may still be committed, and nobody else knows of these files.
        written.inspect_err(|_| self.withdraw(&outcome))?;
        let sort_order_id = self.compaction.sorting.as_ref().and_then(|sorting| sorting.order_id);
        outcome.files.iter_mut().for_each(|file| file.sort_order_id = sort_order_id);
        Ok(outcome)
    }

    fn key_maker(&self, group: &Group) -> Result<KeyMaker<'_>> {
        Ok(match self.compaction.sorting.as_ref().map(|sorting| &sorting.keys) {
            None => Box::new(|rows| Ok(vec![Vec::new(); rows.num_rows()])),
            Some(Keys::Linear(order)) => Box::new(|rows| order.keys(rows)),
            Some(Keys::Z(columns)) => {
                let order = self.learn_z_order(group, columns)?;
                Box::new(move |rows| Ok(order.keys(rows)?.iter().map(|key| key.to_be_bytes().to_vec()).collect()))
            }
        })
    }

    /// A first pass over just those columns, deleted rows and all.
    fn learn_z_order(&self, group: &Group, columns: &[Column]) -> Result<ZOrder> {
        let (table, all) = (self.reader.table, &self.reader.projector.fields);
        let needed = all.iter().filter(|field| columns.iter().any(|column| *column.root().name() == field.name));
        let reader =
            Reader::whole(table, Projector::new(&table.metadata, needed.cloned().collect()).map_err(cannot_compact)?);
        ZOrder::learn(columns, recorded_rows(group), |sample| {
            for input in &group.inputs {
                let _ = reader.read(input, &FileDeletes::default(), |rows| {
                    self.advance(0).and_then(|()| sample(&rows)).map(ControlFlow::Continue)
                })?;
            }
            Ok(())
        })
    }
}
