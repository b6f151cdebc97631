//! The rows in which two snapshots differ, and the commits that changed the rows which match a filter.

use lakeward_model::{
    ChangeCounts, ChangeKind, DiffQuery, Error, FindQuery, FoundCommit, FoundCommits, OldestRows, Result, RowChange,
    RowDiff, RowsQuery, SnapshotId, Standing, Window,
};
use lakeward_rows::{Column, Differ};

use super::Inspector;
use crate::{
    Table,
    inventory::Inventory,
    scan::{Delta, Reader, Scan, ensure_within},
    spec::{reserved, schema::Schema, snapshot::Snapshot},
};

const FOUND_BY_DEFAULT: u64 = 20;

/// Reads whole rows, and pairs a removed and an added one by identifier fields, or else by row id.
struct Comparer<'a> {
    by_value: Reader<'a>,
    by_row_id: Option<Reader<'a>>,
    identifiers: Vec<i32>,
}

impl Inspector {
    /// Both sides are read with the newer of their two schemas, or with the current one if only that fits the filter.
    pub(crate) fn diff(&self, query: &DiffQuery, window: Window) -> Result<RowDiff> {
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
        let mut schemas = [from.unwrap_or(to), to].map(|side| self.schema_of(side));
        schemas.sort_by_key(|schema| schema.schema_id);
        let schema = schemas[1].also_fitting(schemas[0]);
        let comparer = |schema| Comparer::new(&self.table, schema, query.filter.clone());
        let comparer = comparer(&schema).or_else(|error| comparer(metadata.schema()).map_err(|_| error))?;
        let delta = Delta::new(&comparer.by_value, from, to)?;
        ensure_within(delta.bytes, query.most_bytes)?;
        let (reader, identity) = comparer.reader_for(&delta);
        let (counts, changes) = comparer.compare(&delta, query.only, window)?;
        Ok(RowDiff {
            from: from.map(|from| commits.describe(from)),
            to: commits.describe(to),
            columns: reader.columns(),
            matched_by: identity.iter().map(Column::path).collect(),
            counts,
            changes,
            offset: window.offset,
            files_read: delta.files,
            bytes_read: delta.bytes,
        })
    }

    /// Walks back through every retained change, or through the ancestors of a snapshot other than main that is shown.
    pub(crate) fn find(&self, query: &FindQuery) -> Result<FoundCommits> {
        if query.filter.trim().is_empty() {
            return Err(Error::invalid("Give a filter that picks the rows to look for, like order_id = 42."));
        }
        let (metadata, commits) = (&self.table.metadata, self.commits());
        let comparer = Comparer::new(&self.table, self.shown_schema(), Some(query.filter.clone()))?;
        let start = query.from.map(|id| self.table.resolve(&id.to_string())).transpose()?;
        let mut found = FoundCommits::default();
        let mut bytes = 0_u64;
        let is_whole_table = self.shown == metadata.head_id() && !self.is_past;
        let changes: Vec<_> = if is_whole_table {
            let from = start.map(|start| commits.transactions.last_id(start.id));
            commits.changes().rev().skip_while(|last| from.is_some_and(|from| last.id != from)).collect()
        } else {
            let line = start.or(self.shown()).into_iter().flat_map(|start| metadata.ancestry(start.id));
            line.filter(|s| Some(s.id) == self.shown || !commits.transactions.is_intermediate(s.id)).collect()
        };
        for snapshot in changes {
            let (parent, [first, _]) = (commits.before(snapshot), commits.transactions.ends(snapshot));
            let has_enough = found.commits.len() as u64 >= query.limit.unwrap_or(FOUND_BY_DEFAULT).max(1);
            if has_enough || query.most_bytes.is_some_and(|most| bytes > most) {
                found.next = Some(SnapshotId(snapshot.id));
                break;
            }
            let mut step = || -> Result<()> {
                let commit = commits.describe(snapshot);
                let commit = commit.as_change().unwrap_or(commit);
                let former = self.former_schema(snapshot, &query.filter);
                let own = former.as_ref().map(|schema| Comparer::new(&self.table, schema, Some(query.filter.clone())));
                let own = own.transpose()?;
                let (comparer, schema) =
                    (own.as_ref().unwrap_or(&comparer), former.as_ref().unwrap_or(self.shown_schema()));
                if parent.is_none() && !Inventory::is_first(&self.table, first)? {
                    let reader = Reader::without_columns(&self.table, schema, Some(&query.filter))?;
                    let rows = Scan::new(&reader, Some(snapshot))?.count(query.most_bytes)?;
                    if commit.standing == Standing::Main || !is_whole_table {
                        found.oldest = Some(OldestRows { commit, rows });
                    } else if rows > 0 {
                        found.held.push(OldestRows { commit, rows });
                    }
                    return Ok(());
                }
                let delta = Delta::new(&comparer.by_value, parent, snapshot)?;
                ensure_within(delta.bytes, query.most_bytes)?;
                let (counts, _) = comparer.compare(&delta, None, Window { offset: 0, limit: 0 })?;
                bytes = bytes.saturating_add(delta.bytes);
                found.examined += 1;
                found.commits.extend((counts.of(None) > 0).then_some(FoundCommit { commit, counts }));
                Ok(())
            };
            match step() {
                Ok(()) => {}
                // What was found stands, and going on from here gives the error.
                Err(_) if !found.commits.is_empty() || !found.held.is_empty() => {
                    found.next = Some(SnapshotId(snapshot.id));
                    break;
                }
                Err(error) => return Err(error.then(&format!("The search stopped at snapshot {}.", snapshot.id))),
            }
        }
        Ok(found)
    }

    /// For a snapshot from before a column's type was replaced: its own schema if the filter suits that, or else
    /// the shown one with that column as text.
    fn former_schema(&self, snapshot: &Snapshot, filter: &str) -> Option<Schema> {
        let (own, shown) = (self.schema_of(snapshot), self.shown_schema());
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

    /// Rows from before an upgrade to version 3 have no ids, and get them when they are rewritten.
    fn reader_for(&self, delta: &Delta<'_>) -> (&Reader<'a>, Vec<Column>) {
        let (reader, ids) = match self.by_row_id.as_ref().filter(|_| delta.has_row_ids()) {
            Some(reader) => (reader, &[reserved::ROW_ID][..]),
            None => (&self.by_value, &self.identifiers[..]),
        };
        let identity: Option<_> = ids.iter().map(|id| Column::by_id(reader.schema.fields(), *id)).collect();
        (reader, identity.unwrap_or_default())
    }

    fn compare(
        &self,
        delta: &Delta<'_>,
        only: Option<ChangeKind>,
        window: Window,
    ) -> Result<(ChangeCounts, Vec<RowChange>)> {
        let (reader, identity) = self.reader_for(delta);
        let mut differ = Differ::new(&reader.schema, identity, reader.table.memory_bytes() / 4)?;
        delta.feed(reader, &mut differ)?;
        differ.finish(only, window)
    }
}
