//! The difference between two multisets of rows, in bounded memory.

use std::{io::Write, sync::Arc};

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use lakeward_model::{Cells, ChangeCounts, ChangeKind, ChangedColumn, Export, Exported, Result, RowChange, Window};

use crate::{Column, Exporter, RowCodec, RowCollector, Sorter, arrow_error, cells};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Before,
    After,
}

pub struct Differ {
    schema: SchemaRef,
    rows: RowCodec,
    identity: Vec<Column>,
    identities: RowCodec,
    sorter: Sorter,
}

/// One change, with its rows encoded.
#[derive(Clone, Copy)]
struct Change<'a> {
    kind: ChangeKind,
    before: Option<&'a [u8]>,
    after: Option<&'a [u8]>,
}

/// Turns the rows that remain after cancelling into changes.
struct Pairing<V> {
    visit: V,
    /// Those of the current identity, while they may be one update.
    pending: Vec<(Vec<u8>, i64)>,
    may_pair: bool,
}

/// Counts the updated rows that differ in each column.
struct ColumnCounts {
    before: RowCollector,
    after: RowCollector,
    counts: Vec<ChangedColumn>,
}

impl Differ {
    /// A removed and an added row that alone share their `identity` values are one update.
    pub fn new(schema: &SchemaRef, identity: Vec<Column>, memory_bytes: u64) -> Result<Self> {
        Ok(Self {
            schema: schema.clone(),
            rows: RowCodec::for_rows(schema)?,
            identities: RowCodec::of(identity.iter().map(|column| column.field().data_type()))?,
            identity,
            sorter: Sorter::new(memory_bytes),
        })
    }

    pub fn push(&mut self, side: Side, batch: &RecordBatch) -> Result<()> {
        let rows = self.rows.encode(batch.columns())?;
        let identities =
            (!self.identity.is_empty()).then(|| self.identities.encode_columns(&self.identity, batch)).transpose()?;
        for (index, row) in rows.iter().enumerate() {
            let identity = identities.as_ref().map_or(&[][..], |identities| identities.row(index).data());
            // The payload says where the identity ends, and by its sign which side the row is on.
            let mark = if side == Side::Before { !(identity.len() as i64) } else { identity.len() as i64 };
            self.sorter.push(&[identity, row.data()], &mark.to_le_bytes())?;
        }
        Ok(())
    }

    /// Counts all changes, and lists those in the window.
    pub fn finish(self, only: Option<ChangeKind>, window: Window) -> Result<(ChangeCounts, Vec<RowChange>)> {
        self.list(only, window, |_| Ok(()))
    }

    /// Likewise, with the columns in which updated rows differ.
    pub fn finish_by_column(
        self,
        only: Option<ChangeKind>,
        window: Window,
    ) -> Result<(ChangeCounts, Vec<RowChange>, Vec<ChangedColumn>)> {
        let mut columns = ColumnCounts::new(&self.schema)?;
        let (counts, listed) = self.list(only, window, |change| columns.add(change))?;
        Ok((counts, listed, columns.finish()?))
    }

    /// Each row comes after a column `_change`, and an update is two rows. After an error, `out` is incomplete.
    pub fn export(self, only: Option<ChangeKind>, export: Export, out: &mut (dyn Write + Send)) -> Result<Exported> {
        let mut name = "_change".to_owned();
        while self.schema.fields().iter().any(|field| field.name().eq_ignore_ascii_case(&name)) {
            name.insert(0, '_');
        }
        let mut fields = vec![Arc::new(Field::new(name, DataType::Utf8, false))];
        fields.extend(self.schema.fields().iter().cloned());
        let schema = Arc::new(Schema::new(fields));
        let mut exporter = Exporter::new(export, &schema, out)?;
        let mut write = |labels: &mut Vec<&str>, rows: &mut RowCollector| {
            let mut columns: Vec<ArrayRef> = vec![Arc::new(StringArray::from(std::mem::take(labels)))];
            columns.extend_from_slice(rows.take()?.columns());
            exporter.write(&RecordBatch::try_new(schema.clone(), columns).map_err(arrow_error)?).map(drop)
        };
        let (mut labels, mut rows) = (Vec::new(), RowCollector::new(&self.schema)?);
        self.each_change(|change| {
            if only.is_some_and(|only| only != change.kind) {
                return Ok(());
            }
            let is_update = change.kind == ChangeKind::Updated;
            let sides = if is_update { ["update_before", "update_after"] } else { ["removed", "added"] };
            for (label, row) in sides.into_iter().zip([change.before, change.after]) {
                if let Some(row) = row {
                    labels.push(label);
                    rows.push(row);
                }
            }
            if rows.is_full() { write(&mut labels, &mut rows) } else { Ok(()) }
        })?;
        write(&mut labels, &mut rows)?;
        exporter.finish()
    }

    fn list(
        self,
        only: Option<ChangeKind>,
        window: Window,
        mut also: impl FnMut(Change<'_>) -> Result<()>,
    ) -> Result<(ChangeCounts, Vec<RowChange>)> {
        let (mut counts, mut listed) = (ChangeCounts::default(), Vec::new());
        let mut decoder = RowCollector::new(&self.schema)?;
        let mut decode = |row: Option<&[u8]>| -> Result<Option<Cells>> {
            row.into_iter().for_each(|row| decoder.push(row));
            Ok(cells(&decoder.take()?).next())
        };
        self.each_change(|change| {
            let Change { kind, before, after } = change;
            let is_due = counts.of(only) >= window.offset && (listed.len() as u64) < window.limit;
            *match kind {
                ChangeKind::Added => &mut counts.added,
                ChangeKind::Removed => &mut counts.removed,
                ChangeKind::Updated => &mut counts.updated,
            } += 1;
            if is_due && only.is_none_or(|only| only == kind) {
                listed.push(RowChange { kind, before: decode(before)?, after: decode(after)? });
            }
            also(change)
        })?;
        Ok((counts, listed))
    }

    fn each_change(self, visit: impl FnMut(Change<'_>) -> Result<()>) -> Result<()> {
        let mut changes = Pairing { visit, pending: Vec::new(), may_pair: !self.identity.is_empty() };
        let (mut current, mut split, mut net) = (Vec::new(), 0, 0);
        self.sorter.drain(|key, mark| {
            let mark = i64::from_le_bytes(std::array::from_fn(|byte| mark[byte]));
            if key != current {
                changes.add(&current[split..], std::mem::take(&mut net))?;
                if !key.starts_with(&current[..split]) {
                    changes.end_identity()?;
                }
                key.clone_into(&mut current);
                split = mark.max(!mark) as usize;
            }
            net += if mark < 0 { -1 } else { 1 };
            Ok(())
        })?;
        changes.add(&current[split..], net)?;
        changes.end_identity()
    }
}

impl<V: FnMut(Change<'_>) -> Result<()>> Pairing<V> {
    /// `net` is how many more times the row is there afterwards.
    fn add(&mut self, row: &[u8], net: i64) -> Result<()> {
        if net == 0 {
            return Ok(());
        }
        self.pending.push((row.to_vec(), net));
        if !self.may_pair || self.pending.len() > 2 {
            // Two rows without a count stay behind, so that the rest of this identity pairs with nothing.
            self.list_singly()?;
            self.pending.resize(if self.may_pair { 2 } else { 0 }, (Vec::new(), 0));
        }
        Ok(())
    }

    fn end_identity(&mut self) -> Result<()> {
        match std::mem::take(&mut self.pending).as_slice() {
            [(before, -1), (after, 1)] | [(after, 1), (before, -1)] => {
                (self.visit)(Change { kind: ChangeKind::Updated, before: Some(before), after: Some(after) })
            }
            others => {
                self.pending = others.to_vec();
                self.list_singly()
            }
        }
    }

    fn list_singly(&mut self) -> Result<()> {
        for (row, net) in std::mem::take(&mut self.pending) {
            let change = match net {
                ..0 => Change { kind: ChangeKind::Removed, before: Some(&row), after: None },
                _ => Change { kind: ChangeKind::Added, before: None, after: Some(&row) },
            };
            for _ in 0..net.abs() {
                (self.visit)(change)?;
            }
        }
        Ok(())
    }
}

impl ColumnCounts {
    fn new(schema: &SchemaRef) -> Result<Self> {
        let counts = schema.fields().iter().map(|field| ChangedColumn { column: field.name().clone(), rows: 0 });
        Ok(Self { before: RowCollector::new(schema)?, after: RowCollector::new(schema)?, counts: counts.collect() })
    }

    fn add(&mut self, change: Change<'_>) -> Result<()> {
        if let (Some(before), Some(after)) = (change.before, change.after) {
            self.before.push(before);
            self.after.push(after);
        }
        if self.before.is_full() || self.after.is_full() { self.count() } else { Ok(()) }
    }

    fn count(&mut self) -> Result<()> {
        let (before, after) = (self.before.take()?, self.after.take()?);
        for (index, count) in self.counts.iter_mut().enumerate() {
            let codec = RowCodec::of([before.column(index).data_type()])?;
            let (old, new) =
                (codec.encode(&before.columns()[index..=index])?, codec.encode(&after.columns()[index..=index])?);
            count.rows += old.iter().zip(&new).filter(|(old, new)| old != new).count() as u64;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<ChangedColumn>> {
        self.count()?;
        self.counts.retain(|count| count.rows > 0);
        Ok(self.counts)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{ArrayRef, Int64Array, StringArray};

    use super::*;

    fn diff(before: &[(i64, &str)], after: &[(i64, &str)], identity: &[&str]) -> String {
        let batch = |rows: &[(i64, &str)]| {
            let ids = Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.0))) as ArrayRef;
            let texts = Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.1)));
            RecordBatch::try_from_iter([("id", ids), ("v", texts)]).unwrap()
        };
        let schema = batch(before).schema();
        let identity = identity.iter().map(|name| Column::by_name(schema.fields(), &[name]).unwrap());
        let mut differ = Differ::new(&schema, identity.collect(), 100).unwrap();
        differ.push(Side::After, &batch(after)).unwrap();
        differ.push(Side::Before, &batch(before)).unwrap();
        let (counts, changes) = differ.finish(None, Window { offset: 0, limit: 99 }).unwrap();
        assert_eq!(counts.of(None), changes.len() as u64);
        let show = |cells: Option<Cells>| cells.into_iter().flatten().flatten().collect::<String>();
        changes
            .into_iter()
            .map(|change| format!("{}>{}", show(change.before), show(change.after)))
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn equal_rows_cancel_one_for_one() {
        assert_eq!(diff(&[(1, "a"), (1, "a"), (1, "a"), (2, "b")], &[(2, "c"), (1, "a")], &[]), "1a> 1a> 2b> >2c");
        assert_eq!(diff(&[(1, "a"), (2, "b")], &[(2, "b"), (1, "a")], &["id"]), "");
    }

    #[test]
    fn only_an_unambiguous_pair_is_an_update() {
        assert_eq!(
            diff(&[(1, "z"), (2, "b"), (3, "c")], &[(1, "a"), (2, "x"), (4, "c")], &["id"]),
            "1z>1a 2b>2x 3c> >4c"
        );
        assert_eq!(diff(&[(1, "a"), (1, "b"), (1, "d")], &[(1, "c"), (1, "e")], &["id"]), "1a> 1b> >1c 1d> >1e");
    }
}
