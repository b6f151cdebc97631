//! Reads the files that tell whether a change would put rows into the table a second time.

use std::collections::HashSet;

use arrow_array::RecordBatch;
use arrow_schema::Fields;
use lakeward_model::{Result, RowsQuery};
use lakeward_rows::{Doubles, Likeness, RowRole, TakeRows};

use super::overlap::overlaps;
use crate::{
    Table,
    data::Flow,
    deletes::Deletes,
    manifest::Entry,
    scan::Reader,
    spec::{partition::Partition, schema::Field, snapshot::Snapshot, transform::Transform},
};

pub(in crate::ops) type Visit<'a> = dyn FnMut(RecordBatch) -> Flow + 'a;

/// Rows that would enter the table, and its data files by their role.
pub(in crate::ops) struct Arrival<'a, 'd> {
    /// A snapshot that has the arriving rows.
    pub(in crate::ops) source: &'a Snapshot,
    pub(in crate::ops) read: &'a dyn Fn(&Reader<'_>, &mut Visit<'_>) -> Flow,
    /// They were in the table once, so they may have been loaded again, also under other partition values.
    pub(in crate::ops) were_lost: bool,
    pub(in crate::ops) partitions: &'a HashSet<Partition>,
    /// Those of the snapshot that the files below are from.
    pub(in crate::ops) deletes: &'a Deletes<'d>,
    pub(in crate::ops) leaving: Vec<&'a Entry>,
    pub(in crate::ops) older: Vec<&'a Entry>,
    pub(in crate::ops) newer: Vec<&'a Entry>,
}

impl Arrival<'_, '_> {
    pub(in crate::ops) fn doubles(&self, table: &Table) -> Result<Option<Doubles>> {
        let is_beside = |entry: &Entry| overlaps(&table.metadata, &entry.file.partition, self.partitions);
        let spans_partitions =
            self.were_lost && (self.partitions.len() > 1 || !self.older.iter().all(|entry| is_beside(entry)));
        self.compare(table, &Likeness { spans_partitions, ..self.likeness(table, |_| true)? }, &is_beside)
    }

    /// The newer rows that differ from arriving ones only in the columns that choose their partition.
    pub(super) fn moved(&self, table: &Table) -> Result<Option<Doubles>> {
        let specs = table.metadata.specs.iter().flat_map(|spec| &spec.fields);
        let sources: HashSet<i32> = specs.filter_map(|field| field.source_id).collect();
        self.compare(table, &self.likeness(table, |field| !sources.contains(&field.id))?, &|_| true)
    }

    fn likeness(&self, table: &Table, is_compared: impl Fn(&Field) -> bool) -> Result<Likeness> {
        let (metadata, schema) = (&table.metadata, table.metadata.schema());
        let then = self.source.schema_id.and_then(|id| metadata.schema_by_id(id)).unwrap_or(schema);
        let all = Reader::new(table, schema, &RowsQuery::default())?.schema;
        let compared: Vec<_> = (schema.fields.iter().zip(all.fields()))
            .filter(|(field, _)| then.field(field.id).is_some() && is_compared(field))
            .collect();
        let name_of = |id: i32| compared.iter().find(|(field, _)| field.id == id).map(|(field, _)| field.name.clone());
        let identifiers: Option<Vec<_>> = schema.identifier_field_ids.iter().flatten().map(|id| name_of(*id)).collect();
        let by_value = metadata.spec().fields.iter().filter(|field| field.transform == Transform::Identity);
        Ok(Likeness {
            columns: compared.iter().map(|(_, column)| (*column).clone()).collect::<Fields>(),
            identifiers: identifiers.unwrap_or_default(),
            partition_columns: by_value.filter_map(|field| name_of(field.source_id?)).collect(),
            spans_partitions: false,
        })
    }

    fn compare(
        &self,
        table: &Table,
        likeness: &Likeness,
        is_beside: &dyn Fn(&Entry) -> bool,
    ) -> Result<Option<Doubles>> {
        if self.newer.is_empty() {
            return Ok(None);
        }
        let read = |role: RowRole, columns: &[String], take: &mut TakeRows<'_>| {
            let query = RowsQuery { columns: columns.to_vec(), ..RowsQuery::default() };
            let reader = Reader::new(table, table.metadata.schema(), &query)?;
            let files = match role {
                RowRole::Arriving => return (self.read)(&reader, &mut |rows| take(None, rows)).map(drop),
                RowRole::Leaving => &self.leaving,
                RowRole::Older | RowRole::OlderElsewhere => &self.older,
                RowRole::Newer | RowRole::NewerElsewhere => &self.newer,
            };
            let is_elsewhere = matches!(role, RowRole::OlderElsewhere | RowRole::NewerElsewhere);
            let chosen =
                files.iter().copied().filter(|entry| role == RowRole::Leaving || is_beside(entry) != is_elsewhere);
            reader
                .read_all(&Vec::from_iter(chosen), self.deletes, |entry, rows| take(entry.snapshot_id, rows))
                .map(drop)
        };
        let found = likeness.doubles(&read, table.memory_bytes() / 4);
        found.map_err(|error| error.then("So it is not known whether the table has those rows already."))
    }
}
