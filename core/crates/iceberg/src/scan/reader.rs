//! Streams one data file's rows in the wanted columns, without the deleted and the unwanted ones.

use std::{
    borrow::Borrow,
    ops::{ControlFlow, Range},
    sync::Arc,
};

use arrow_array::{
    Array, ArrayRef, BooleanArray, Int64Array, RecordBatch, RecordBatchOptions, cast::AsArray, types::Int64Type,
};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Schema as ArrowSchema, SchemaRef};
use arrow_select::filter::filter_record_batch;
use lakeward_model::{Error, Result, RowColumn, RowsQuery};
use lakeward_rows::{Column, Filter, arrow_error, held_when_open};

use super::{Pruner, Subject};
use crate::{
    Table,
    data::{Flow, Projector, Reading, StoredFile, constant},
    deletes::{Deletes, FileDeletes, OpenFile},
    manifest::Entry,
    spec::{
        reserved,
        schema::{Field, Schema},
        value::Value,
    },
};

pub(crate) struct Reader<'a> {
    pub(crate) table: &'a Table,
    /// The columns that were asked for, then those that only the filter needs.
    pub(crate) projector: Projector<'a>,
    /// Of the columns that were asked for.
    pub(crate) schema: SchemaRef,
    pub(crate) pruner: Pruner<'a>,
}

impl<'a> Reader<'a> {
    /// For looking: a required column that has no value shows as null.
    pub(crate) fn new(table: &'a Table, schema: &'a Schema, query: &RowsQuery) -> Result<Self> {
        let known = known_columns(table, schema)?;
        let find = |name: &String| {
            let column = Column::by_name(known.schema.fields(), &[name])
                .or_else(|_| Column::by_name(known.schema.fields(), &[name.trim()]));
            column
                .map(|column| column.root().name().clone())
                .map_err(|cause| Error::invalid(format!("Cannot show the columns: {cause}.")))
        };
        let mut names = query.columns.iter().map(find).collect::<Result<Vec<_>>>()?;
        if names.is_empty() {
            names.extend(schema.fields.iter().map(|field| field.name.clone()));
        }
        Self::of(&known, table, schema, names, query.filter.as_deref())
    }

    /// For counting: it yields no columns.
    pub(crate) fn without_columns(table: &'a Table, schema: &'a Schema, filter: Option<&str>) -> Result<Self> {
        Self::of(&known_columns(table, schema)?, table, schema, Vec::new(), filter)
    }

    /// Every row, in the projector's columns.
    pub(crate) fn whole(table: &'a Table, projector: Projector<'a>) -> Self {
        Self {
            table,
            schema: projector.schema.clone(),
            projector,
            pruner: Pruner::new(table, table.metadata.schema(), Filter::EVERYTHING),
        }
    }

    fn of(
        known: &Projector<'_>,
        table: &'a Table,
        schema: &'a Schema,
        shown: Vec<String>,
        filter: Option<&str>,
    ) -> Result<Self> {
        let filter = Filter::parse(filter.unwrap_or_default(), known.schema.fields())?;
        let mut fields: Vec<Field> = Vec::new();
        let mut add = |name: &String| {
            let is_new = !fields.iter().any(|field| field.name == *name);
            fields.extend(known.fields.iter().find(|field| is_new && field.name == *name).cloned());
            fields.len()
        };
        let shown = shown.iter().map(&mut add).max().unwrap_or(0);
        for condition in filter.conditions() {
            add(condition.column.root().name());
        }
        let projector = Projector::new(&table.metadata, fields).map_err(unreadable_table)?;
        let schema_shown = Arc::new(ArrowSchema::new(&projector.schema.fields()[..shown]));
        Ok(Self { table, projector, schema: schema_shown, pruner: Pruner::new(table, schema, filter) })
    }

    pub(crate) fn is_filtered(&self) -> bool {
        self.pruner.filter != Filter::EVERYTHING
    }

    pub(crate) fn columns(&self) -> Vec<RowColumn> {
        let describe = |(field, arrow): (&Field, &Arc<arrow_schema::Field>)| RowColumn {
            name: field.name.clone(),
            kind: field.kind.to_string(),
            numeric: arrow.data_type().is_numeric(),
        };
        self.projector.fields.iter().zip(self.schema.fields()).map(describe).collect()
    }

    /// Passes the live, matching rows of these files to `visit`, in their order.
    pub(crate) fn read_all<E: Borrow<Entry> + Sync>(
        &self,
        entries: &[E],
        deletes: &Deletes<'_>,
        mut visit: impl FnMut(&Entry, RecordBatch) -> Flow,
    ) -> Flow {
        let bytes = |entry: &E| held_when_open(entry.borrow().file.bytes);
        self.table.ahead().each(
            entries,
            bytes,
            |entry| deletes.open(entry.borrow()),
            |entry, opened| self.read_live(entry.borrow(), opened, deletes, |rows| visit(entry.borrow(), rows)),
        )
    }

    pub(crate) fn read_live(
        &self,
        entry: &Entry,
        OpenFile { stored, positions }: OpenFile,
        deletes: &Deletes<'_>,
        visit: impl FnMut(RecordBatch) -> Flow,
    ) -> Flow {
        self.read_open(entry, stored, &deletes.with_positions(entry, positions)?, visit)
    }

    /// Passes the live, matching rows to `visit`, in the order of the file.
    pub(crate) fn read(
        &self,
        entry: &Entry,
        deletes: &FileDeletes<'_>,
        visit: impl FnMut(RecordBatch) -> Flow,
    ) -> Flow {
        self.read_open(entry, StoredFile::open(self.table, &entry.file)?, deletes, visit)
    }

    pub(crate) fn read_open(
        &self,
        entry: &Entry,
        file: StoredFile,
        deletes: &FileDeletes<'_>,
        mut visit: impl FnMut(RecordBatch) -> Flow,
    ) -> Flow {
        self.read_marked(entry, file, 0..entry.file.rows, [deletes], |batch, [live]| match only(&batch, live)? {
            rows if rows.num_rows() == 0 => Ok(ControlFlow::Continue(())),
            rows => visit(rows),
        })
    }

    /// Passes batches from a range of positions to `visit`, marking for each of the `deletes` the
    /// rows that match the filter and survive it.
    pub(crate) fn read_marked<const N: usize>(
        &self,
        entry: &Entry,
        file: StoredFile,
        within: Range<u64>,
        deletes: [&FileDeletes<'_>; N],
        mut visit: impl FnMut(RecordBatch, [BooleanBuffer; N]) -> Flow,
    ) -> Flow {
        let misfit = file.misfit();
        let reading = self.projector.data_file(&file.fields, &entry.file.partition).map_err(&misfit)?;
        let sieves =
            deletes.iter().map(|deletes| deletes.sieve(&file, &entry.file.partition)).collect::<Result<Vec<_>>>()?;
        let mut columns = reading.columns(&file.fields).map_err(&misfit)?;
        for sieve in &sieves {
            columns.extend(sieve.columns(&file.fields).map_err(&misfit)?);
        }
        columns.sort_unstable();
        columns.dedup();
        let ranges = self.ranges(entry, &file, &reading, within);
        file.read(&columns, &ranges, |first, stored| {
            let rows = first..first + stored.num_rows() as u64;
            let projected = self.with_reserved(reading.project(&stored).map_err(&misfit)?, entry, rows.clone())?;
            let mut marks = [(); N].map(|()| BooleanBuffer::new_unset(0));
            let matching = self.pruner.filter.matches(&projected)?;
            for (mark, sieve) in marks.iter_mut().zip(&sieves) {
                *mark = &sieve.live(rows.clone(), &stored).map_err(&misfit)? & &matching;
            }
            visit(
                batch(&self.schema, projected.columns()[..self.schema.fields().len()].to_vec(), stored.num_rows())?,
                marks,
            )
        })
    }

    /// The parts of `within` that lie in row groups which may hold matching rows.
    fn ranges(&self, entry: &Entry, file: &StoredFile, reading: &Reading<'_>, within: Range<u64>) -> Vec<Range<u64>> {
        let Some(parquet) = file.parquet().filter(|_| self.is_filtered()) else { return vec![within] };
        parquet.runs(within, |group| {
            self.pruner.keeps(&Subject::RowGroup { file: &entry.file, stored: &file.fields, reading, group })
        })
    }

    /// Fills in the columns that depend on where a row lies. Stored lineage wins over inherited.
    fn with_reserved(&self, projected: RecordBatch, entry: &Entry, rows: Range<u64>) -> Result<RecordBatch> {
        let count = projected.num_rows();
        let positions = || rows.clone().map(u64::cast_signed);
        let inherit = |stored: &ArrayRef, inherited: &dyn Fn(i64, i64) -> i64| -> ArrayRef {
            let Some(first_id) = entry.file.first_row_id.filter(|_| stored.null_count() > 0) else {
                return stored.clone();
            };
            let values = stored.as_primitive::<Int64Type>().iter().zip(positions());
            Arc::new(Int64Array::from_iter_values(
                values.map(|(own, position)| own.unwrap_or_else(|| inherited(first_id, position))),
            ))
        };
        let column = |(field, stored): (&Field, &ArrayRef)| match field.id {
            reserved::FILE => {
                constant(Some(&Value::String(entry.file.path.clone())), &DataType::Utf8, count).map_err(arrow_error)
            }
            reserved::POSITION => Ok(Arc::new(Int64Array::from_iter_values(positions())) as ArrayRef),
            reserved::ROW_ID => Ok(inherit(stored, &i64::saturating_add)),
            reserved::LAST_UPDATED => Ok(inherit(stored, &|_, _| entry.sequence())),
            _ => Ok(stored.clone()),
        };
        batch(
            &self.projector.schema,
            self.projector.fields.iter().zip(projected.columns()).map(column).collect::<Result<_>>()?,
            count,
        )
    }
}

/// The marked rows.
pub(crate) fn only(batch: &RecordBatch, marks: BooleanBuffer) -> Result<RecordBatch> {
    filter_record_batch(batch, &BooleanArray::new(marks, None)).map_err(arrow_error)
}

fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    RecordBatch::try_new_with_options(schema.clone(), columns, &RecordBatchOptions::new().with_row_count(Some(rows)))
        .map_err(arrow_error)
}

/// The schema's columns, and the reserved ones whose names it leaves free.
fn known_columns<'a>(table: &'a Table, schema: &Schema) -> Result<Projector<'a>> {
    let lineage = reserved::lineage().into_iter().filter(|_| table.metadata.format_version > 2);
    let free = reserved::location()
        .into_iter()
        .chain(lineage)
        .filter(|extra| !schema.fields.iter().any(|field| field.name == extra.name));
    Projector::new(&table.metadata, schema.fields.iter().map(Field::optional).chain(free).collect())
        .map_err(unreadable_table)
}

fn unreadable_table(cause: String) -> Error {
    Error::refused(format!("The table's rows cannot be read: {cause}."))
}
