//! Changes rows without rewriting their files: by key with equality deletes, or by filter with positions.

use std::{collections::HashMap, ops::ControlFlow};

use arrow_array::{cast::AsArray, types::Int64Type};
use lakeward_gc::Staging;
use lakeward_model::{Error, Result, RowsQuery};
use roaring::RoaringTreemap;

use super::Write;
use crate::{
    Table,
    deletes::write,
    manifest::{DataFile, Entry},
    scan::{Reader, Scan},
    spec::{reserved, transform::Transform},
};

impl Table {
    /// Adds the rows in place of any older ones that have the same identifier fields.
    pub fn upsert(&self, rows: &Write) -> Result<Self> {
        let ids = self.metadata.schema().identifier_field_ids.clone().unwrap_or_default();
        let is_keyed = |table: &Self| {
            let (metadata, spec) = (&table.metadata, self.metadata.spec());
            let by_key = spec
                .fields
                .iter()
                .all(|field| field.transform == Transform::Void || field.source_id.is_some_and(|id| ids.contains(&id)));
            // An equality delete reaches only its own partition, unless its spec has none.
            if metadata.format_version > 1
                && !ids.is_empty()
                && by_key
                && (metadata.specs.len() == 1 || spec.is_unpartitioned())
            {
                return Ok(());
            }
            Err(Error::refused(
                "An upsert needs format version 2 or 3, identifier fields, and one partition spec that uses only those.",
            ))
        };
        is_keyed(self)?;
        let deletes = |staging: &Staging| {
            let partitions = self.by_partition(&rows.batches)?.into_iter();
            partitions.map(|(partition, keys)| write::equality(self, staging, partition, &ids, &keys)).collect()
        };
        self.commit_rows(rows, deletes, Vec::new(), is_keyed)
    }

    /// Deletes the rows of main that match a SQL condition, and adds `rows` in the same commit.
    pub fn delete_where(&self, filter: &str, rows: &Write) -> Result<Self> {
        let metadata = &self.metadata;
        if rows.branch.is_some() || metadata.format_version < 2 {
            return Err(Error::refused(
                "Lakeward deletes rows only on the main branch of tables in format versions 2 and 3.",
            ));
        }
        let query =
            RowsQuery { filter: Some(filter.to_owned()), columns: vec!["_pos".to_owned()], ..RowsQuery::default() };
        let reader = Reader::new(self, metadata.schema(), &query)?;
        if reader.projector.fields[0].id != reserved::POSITION {
            return Err(Error::refused("The table has a column named _pos, which hides the positions of its rows."));
        }
        let scan = Scan::new(&reader, metadata.head())?;
        let (deletes, uses_vectors) = (scan.deletes(), metadata.format_version > 2);
        let (files, mut targets, mut superseded) = (scan.files()?, Vec::new(), HashMap::new());
        for data in &files {
            let (earlier, mut positions) = (deletes.of(data)?, RoaringTreemap::new());
            let _ = reader.read(data, &earlier, |batch| {
                positions.extend(
                    batch
                        .column(0)
                        .as_primitive::<Int64Type>()
                        .values()
                        .iter()
                        .map(|position| position.cast_unsigned()),
                );
                Ok(ControlFlow::Continue(()))
            })?;
            if positions.is_empty() {
                continue;
            }
            if uses_vectors {
                positions |= &earlier.positions;
                let applicable = deletes.index.applicable(data);
                let own = applicable.positional().filter(|delete| delete.file.target.as_ref() == Some(&data.file.path));
                superseded.extend(own.map(|Entry { file, .. }| (file.identity(), file.clone())));
            }
            targets.push((&data.file, positions));
        }
        let write = |staging: &Staging| -> Result<Vec<DataFile>> {
            if uses_vectors && !targets.is_empty() {
                return write::vectors(self, staging, &targets);
            }
            targets.chunks(1).map(|one| write::positions(self, staging, one[0].0.partition.clone(), one)).collect()
        };
        self.commit_rows(rows, write, superseded.into_values().collect(), |latest| {
            if latest.metadata.head_id() == metadata.head_id() {
                Ok(())
            } else {
                Err(Error::stale("Another writer has committed meanwhile."))
            }
        })
    }
}
