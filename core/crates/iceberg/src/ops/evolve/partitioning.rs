//! Adds and drops the fields of a partition spec. Errors are the rule that the change breaks.

use super::{columns::Columns, parse::Term};
use crate::spec::{
    metadata::TableMetadata,
    partition::{PartitionField, PartitionSpec},
    schema::{Placed, Schema},
    transform::Transform,
};

pub(super) struct Partitioning<'a> {
    earlier: &'a [PartitionSpec],
    pub(super) fields: Vec<PartitionField>,
    last_id: i32,
}

impl<'a> Partitioning<'a> {
    pub(super) fn new(metadata: &'a TableMetadata) -> Self {
        Self { earlier: &metadata.specs, fields: metadata.spec().fields.clone(), last_id: metadata.last_partition_id() }
    }

    /// A field that an earlier spec had gets its id back, other than in version 1, where ids go by position.
    pub(super) fn add(&mut self, term: &Term, columns: &Columns, version: u8) -> Result<(), String> {
        let (source, transform) = (columns.find(&term.path)?.field, &term.transform);
        let placed = columns
            .schema
            .placed(source.id)
            .filter(|placed| !placed.repeated)
            .ok_or("a column inside a list or a map cannot partition a table")?;
        if !source.kind.primitive().is_some_and(|kind| transform.accepts(kind)) {
            return Err(format!(
                "{} cannot be computed from the type {}",
                transform.describe(&placed.path),
                source.kind
            ));
        }
        let is_same = |field: &&PartitionField| field.source_id == Some(source.id) && field.transform == *transform;
        if let Some(field) = self.fields.iter().find(is_same) {
            return Err(format!("the table is partitioned by that already, as {}", field.name));
        }
        let all = || self.earlier.iter().flat_map(|spec| &spec.fields);
        let known = all()
            .filter(is_same)
            .find(|field| version > 1 && term.name.as_ref().is_none_or(|name| *name == field.name));
        let name = term.name.clone().or(known.map(|field| field.name.clone())).unwrap_or_else(|| match transform {
            Transform::Identity => placed.path.clone(),
            Transform::Bucket(buckets) => format!("{}_bucket_{buckets}", placed.path),
            Transform::Truncate(width) => format!("{}_trunc_{width}", placed.path),
            other => format!("{}_{other}", placed.path),
        });
        match self.fields.iter_mut().find(|field| field.name == name) {
            Some(dropped) if dropped.transform == Transform::Void => {
                dropped.name = format!("{name}_{}", dropped.field_id)
            }
            Some(_) => return Err(format!("there is a partition field {name} already; give another name with AS")),
            None => {}
        }
        let field_id = known.map_or(self.last_id + 1, |field| field.field_id);
        // Java gathers the fields of all specs in one struct, each under its latest name.
        let latest = |id: i32| all().chain(&self.fields).rfind(|field| field.field_id == id);
        if all()
            .filter_map(|field| latest(field.field_id))
            .any(|field| field.name == name && field.field_id != field_id && has_source(field, &columns.schema))
        {
            return Err(format!(
                "an earlier spec has another partition field {name}, and Spark cannot tell two of one name apart; give another name with AS"
            ));
        }
        self.last_id = self.last_id.max(field_id);
        self.fields.push(PartitionField {
            source_id: Some(source.id),
            field_id,
            name,
            transform: transform.clone(),
            result_type: None,
        });
        Ok(())
    }

    /// By its name or by its definition. In version 1 it stays as a void field.
    pub(super) fn drop(&mut self, term: &Term, columns: &Columns, version: u8) -> Result<(), String> {
        let source = columns.find(&term.path).ok().map(|found| found.field.id);
        let live = || self.fields.iter().enumerate().filter(|(_, field)| field.transform != Transform::Void);
        let named =
            live().find(|(_, field)| term.transform == Transform::Identity && field.name == term.path.join("."));
        let found = named.or_else(|| {
            live().find(|(_, field)| source.is_some() && field.source_id == source && field.transform == term.transform)
        });
        let (position, _) =
            found.ok_or_else(|| match live().map(|(_, field)| field.name.as_str()).collect::<Vec<_>>() {
                names if names.is_empty() => "the table is not partitioned".to_owned(),
                names => format!("the table has no such partition field; it has {}", names.join(", ")),
            })?;
        if version == 1 {
            self.fields[position].transform = Transform::Void
        } else {
            _ = self.fields.remove(position)
        }
        Ok(())
    }

    pub(super) fn ensure_fits(&self, schema: &Schema) -> Result<(), String> {
        let columns = schema.walk();
        for field in &self.fields {
            if field.source_id.is_some_and(|id| schema.field(id).is_none()) {
                return Err(format!(
                    "the partition field {} is computed from that column; drop the field first, in format version 2 or later",
                    field.name
                ));
            }
            let is_own = |id: i32| {
                field.source_id == Some(id) && matches!(field.transform, Transform::Identity | Transform::Void)
            };
            if columns.iter().any(|placed| placed.path == field.name && !is_own(placed.field.id)) {
                return Err(format!(
                    "a column and a partition field that is not its identity cannot both be named {}",
                    field.name
                ));
            }
        }
        Ok(())
    }

    /// Java checks every listed spec against the current schema when it loads a table.
    pub(super) fn ensure_earlier_fit(&self, before: &Schema, after: &Schema) -> Result<(), String> {
        let (old, columns) = (before.walk(), after.walk());
        let mut fields = self.earlier.iter().flat_map(|spec| &spec.fields).filter(|field| has_source(field, after));
        let clash = fields.find(|field| {
            let takes_name =
                |placed: &Placed<'_>| placed.path == field.name && field.source_id != Some(placed.field.id);
            columns.iter().any(takes_name) && !old.iter().any(takes_name)
        });
        clash.map_or(Ok(()), |field| {
            Err(format!(
                "an earlier spec has a partition field {} from another column, and Spark cannot load a table with a column of that name",
                field.name
            ))
        })
    }

    /// The listed spec that has these fields, or else a new one.
    pub(super) fn finish(self) -> Result<i32, PartitionSpec> {
        let essence = |fields: &[PartitionField]| {
            fields.iter().map(|f| (f.source_id, f.field_id, f.name.clone(), f.transform.clone())).collect::<Vec<_>>()
        };
        let listed = self.earlier.iter().find(|spec| essence(&spec.fields) == essence(&self.fields));
        listed.map(|spec| spec.spec_id).ok_or(PartitionSpec {
            spec_id: self.earlier.last().map_or(0, |spec| spec.spec_id + 1),
            fields: self.fields,
        })
    }
}

fn has_source(field: &PartitionField, schema: &Schema) -> bool {
    field.source_id.is_some_and(|id| schema.field(id).is_some())
}
