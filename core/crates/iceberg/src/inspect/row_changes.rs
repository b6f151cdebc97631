//! The files in which two snapshots differ, for a diff and for a search through the commits.

use std::io::Write;

use arrow_schema::SchemaRef;
use lakeward_model::{
    DiffQuery, Error, Export, Exported, FindQuery, Format, FoundCommits, Result, RowColumn, RowDiff, RowsQuery, Window,
};
use lakeward_rows::{Column, Differ};
use lakeward_table::{
    row_changes,
    row_changes::{Difference, Ends, Examined},
};

use super::{Inspector, count_rows};
use crate::{
    Context, Table,
    inventory::Inventory,
    scan::{ChangedFiles, Reader},
    spec::{reserved, schema::Schema, snapshot::Snapshot},
};

/// Reads whole rows, and pairs a removed and an added one by identifier fields, or else by row id.
struct Comparer<'a> {
    by_value: Reader<'a>,
    by_row_id: Option<Reader<'a>>,
    identifiers: Vec<i32>,
}

impl Inspector {
    pub(crate) fn diff(&self, query: &DiffQuery, window: Window) -> Result<RowDiff> {
        self.with_difference(query, |difference, ends| row_changes::diff(difference, ends, query, window))
    }

    pub(crate) fn export_diff(
        &self,
        query: &DiffQuery,
        export: Export,
        out: &mut (dyn Write + Send),
    ) -> Result<Exported> {
        self.with_difference(query, |difference, _| row_changes::export(difference, query, export, out))
    }

    /// Both sides are read with the newer of their two schemas, or with the current one if only that fits the filter.
    fn with_difference<T>(
        &self,
        query: &DiffQuery,
        then: impl FnOnce(&dyn Difference, Ends) -> Result<T>,
    ) -> Result<T> {
        let (metadata, commits) = (&self.table.metadata, self.commits());
        let to = self.table.resolve(&query.to)?;
        let [first, last] = commits.transactions.ends(to);
        let first = if last.id == to.id { first } else { to };
        let from = match (&query.from, metadata.parent(first)) {
            (Some(from), _) => Some(self.table.resolve(from)?),
            (None, None) if !Inventory::is_first(&self.table, first)? => {
                return Err(Error::not_found(format!(
                    "The parent of snapshot {} has expired. Compare it with a snapshot that remains.",
                    to.id
                )));
            }
            (None, parent) => parent,
        };
        let mut schemas = [from.unwrap_or(to), to].map(|side| self.table.metadata.schema_of(side));
        schemas.sort_by_key(|schema| schema.schema_id);
        let schema = schemas[1].also_fitting(schemas[0]);
        let comparer = |schema| Comparer::new(&self.table, schema, query.filter.clone());
        let mut comparer = comparer(&schema).or_else(|error| comparer(metadata.schema()).map_err(|_| error))?;
        if query.key.as_deref().is_some_and(|key| key.trim() != "_row_id") {
            comparer.by_row_id = None;
        }
        let ends = (from.map(|from| commits.describe(from)), commits.describe(to));
        then(&comparer.between(from, to)?, ends)
    }

    /// Walks back through every retained change, or through the ancestors of a snapshot other than main that is shown.
    pub(crate) fn find(&self, query: &FindQuery) -> Result<FoundCommits> {
        row_changes::ensure_filter(query)?;
        let (metadata, commits) = (&self.table.metadata, self.commits());
        let comparer = Comparer::new(&self.table, self.shown_schema(), Some(query.filter.clone()))?;
        let start = query.from.map(|id| self.table.resolve(&id.to_string())).transpose()?;

        let is_whole_table = self.shown == metadata.head_id() && !self.is_past;
        let changes: Vec<_> = if is_whole_table {
            let from = start.map(|start| commits.transactions.last_id(start.id));
            commits.changes().rev().skip_while(|last| from.is_some_and(|from| last.id != from)).collect()
        } else {
            let line = start.or(self.shown()).into_iter().flat_map(|start| metadata.ancestry(start.id));
            line.filter(|s| Some(s.id) == self.shown || !commits.transactions.is_intermediate(s.id)).collect()
        };
        let examine = |&snapshot: &&Snapshot, most_bytes| {
            let (parent, [first, _]) = (commits.before(snapshot), commits.transactions.ends(snapshot));
            let former = self.former_schema(snapshot, &query.filter);
            if parent.is_none() && !Inventory::is_first(&self.table, first)? {
                let schema = former.as_ref().unwrap_or(self.shown_schema());
                let reader = Reader::without_columns(&self.table, schema, Some(&query.filter))?;
                return Ok(Examined::Oldest { rows: count_rows(&reader, Some(snapshot), most_bytes)? });
            }
            let own = former.as_ref().map(|schema| Comparer::new(&self.table, schema, Some(query.filter.clone())));
            let own = own.transpose()?;
            row_changes::examine(&own.as_ref().unwrap_or(&comparer).between(parent, snapshot)?, most_bytes)
        };
        let described = changes.into_iter().map(|snapshot| {
            let commit = commits.describe(snapshot);
            (commit.as_change().unwrap_or(commit), snapshot)
        });
        let place = (&self.table.context, &self.table.paths.folder);
        row_changes::find(Format::Iceberg, place, query, &Vec::from_iter(described), is_whole_table, examine)
    }

    /// For a snapshot from before a column's type was replaced: its own schema if the filter suits that, or else
    /// the shown one with that column as text.
    fn former_schema(&self, snapshot: &Snapshot, filter: &str) -> Option<Schema> {
        let (own, shown) = (self.table.metadata.schema_of(snapshot), self.shown_schema());
        self.table.metadata.replaced_column(own, shown)?;
        let suits_own = Reader::without_columns(&self.table, own, Some(filter)).is_ok();
        Some(if suits_own { own.clone() } else { shown.also_fitting(own) })
    }
}

impl<'a> Comparer<'a> {
    fn new(table: &'a Table, schema: &'a Schema, filter: Option<String>) -> Result<Self> {
        let identifiers = schema.identifier_field_ids.clone().unwrap_or_default();
        let query = RowsQuery { filter, ..RowsQuery::default() };
        let [row_id, _] = reserved::lineage();
        let has_own = schema.fields.iter().any(|field| field.name == row_id.name);
        let by_row_id = (identifiers.is_empty() && table.metadata.format_version > 2 && !has_own).then(|| {
            let columns = [&row_id].into_iter().chain(&schema.fields).map(|field| field.name.clone()).collect();
            Reader::new(table, schema, &RowsQuery { columns, ..query.clone() })
        });
        Ok(Self { by_value: Reader::new(table, schema, &query)?, by_row_id: by_row_id.transpose()?, identifiers })
    }

    fn between(&'a self, before: Option<&Snapshot>, after: &Snapshot) -> Result<Compared<'a>> {
        let files = ChangedFiles::new(&self.by_value, before, after)?;
        // Rows from before an upgrade to version 3 have no ids, and get them when they are rewritten.
        Ok(match &self.by_row_id {
            Some(reader) if files.has_row_ids() => Compared { files, reader, identifiers: &[reserved::ROW_ID] },
            _ => Compared { files, reader: &self.by_value, identifiers: &self.identifiers },
        })
    }
}

struct Compared<'a> {
    files: ChangedFiles<'a>,
    reader: &'a Reader<'a>,
    identifiers: &'a [i32],
}

impl Difference for Compared<'_> {
    fn context(&self) -> &Context {
        &self.reader.table.context
    }

    fn size(&self) -> (u64, u64) {
        (self.files.files, self.files.bytes)
    }

    fn schema(&self) -> &SchemaRef {
        &self.reader.schema
    }

    fn columns(&self) -> Vec<RowColumn> {
        self.reader.columns()
    }

    fn identity(&self) -> Vec<Column> {
        let columns = self.identifiers.iter().map(|id| Column::by_id(self.reader.schema.fields(), *id));
        columns.collect::<Option<_>>().unwrap_or_default()
    }

    fn feed(&self, differ: &mut Differ) -> Result<()> {
        self.files.feed(self.reader, differ)
    }
}
