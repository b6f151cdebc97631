//! The difference between two multisets of rows, in bounded memory.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use lakeward_model::{Cells, ChangeCounts, ChangeKind, Result, RowChange, Window};

use crate::{Column, RowCodec, RowCollector, Sorter, cells};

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

/// Counts all changes, and keeps those in the window.
struct Changes {
    counts: ChangeCounts,
    only: Option<ChangeKind>,
    window: Window,
    listed: Vec<RowChange>,
    decoder: RowCollector,
    /// The rows of the current identity that remain after cancelling, while they may be one update.
    pending: Vec<(Vec<u8>, i64)>,
    may_pair: bool,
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

    pub fn finish(self, only: Option<ChangeKind>, window: Window) -> Result<(ChangeCounts, Vec<RowChange>)> {
        let mut changes = Changes {
            counts: ChangeCounts::default(),
            only,
            window,
            listed: Vec::new(),
            decoder: RowCollector::new(&self.schema)?,
            pending: Vec::new(),
            may_pair: !self.identity.is_empty(),
        };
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
        changes.end_identity()?;
        Ok((changes.counts, changes.listed))
    }
}

impl Changes {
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
                self.list(ChangeKind::Updated, Some(before), Some(after))
            }
            others => {
                self.pending = others.to_vec();
                self.list_singly()
            }
        }
    }

    fn list_singly(&mut self) -> Result<()> {
        for (row, net) in std::mem::take(&mut self.pending) {
            for _ in 0..net.abs() {
                match net {
                    ..0 => self.list(ChangeKind::Removed, Some(&row), None)?,
                    _ => self.list(ChangeKind::Added, None, Some(&row))?,
                }
            }
        }
        Ok(())
    }

    fn list(&mut self, kind: ChangeKind, before: Option<&[u8]>, after: Option<&[u8]>) -> Result<()> {
        let is_due = self.counts.of(self.only) >= self.window.offset && (self.listed.len() as u64) < self.window.limit;
        *match kind {
            ChangeKind::Added => &mut self.counts.added,
            ChangeKind::Removed => &mut self.counts.removed,
            ChangeKind::Updated => &mut self.counts.updated,
        } += 1;
        if is_due && self.only.is_none_or(|only| only == kind) {
            let mut decode = |row: Option<&[u8]>| -> Result<Option<Cells>> {
                row.into_iter().for_each(|row| self.decoder.push(row));
                Ok(cells(&self.decoder.take()?).next())
            };
            let change = RowChange { kind, before: decode(before)?, after: decode(after)? };
            self.listed.push(change);
        }
        Ok(())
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
