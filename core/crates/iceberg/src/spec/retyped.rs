//! Columns that have had types which no promotion connects. `CREATE OR REPLACE TABLE` keeps a column's id, and even
//! the partition spec, whatever the new type, so the bounds and partition values of older files mean something else.

use std::{collections::HashMap, mem::discriminant};

use super::{
    metadata::TableMetadata,
    partition::{Partition, PartitionField, PartitionSpec},
    schema::{Field, Placed, Primitive, Schema, Type},
    transform::Transform,
};

/// The type of a column that is read under several at once, which gives its values as text.
pub(crate) const MIXED: &str = "mixed";

#[derive(Clone, Debug, Default)]
pub(crate) struct Retyped {
    /// The newest type of each such column.
    columns: HashMap<i32, Type>,
    /// The specs that use one, under each schema. By the ids of the schema and the spec.
    specs: HashMap<(i32, i32), PartitionSpec>,
}

impl Retyped {
    pub(super) fn of(metadata: &TableMetadata) -> Self {
        let mut retyped = Self::default();
        if metadata.schemas.len() == 1 {
            return retyped;
        }
        let mut newest: HashMap<i32, &Type> = HashMap::new();
        for schema in metadata.schemas_newest_first() {
            let mut pending: Vec<_> = schema.fields.iter().collect();
            while let Some(field) = pending.pop() {
                pending.extend(field.kind.children());
                let kind = *newest.entry(field.id).or_insert(&field.kind);
                if !are_alike(kind, &field.kind) {
                    retyped.columns.insert(field.id, kind.clone());
                }
            }
        }
        for spec in &metadata.specs {
            if retyped.affects(spec) {
                for schema in &metadata.schemas {
                    retyped.specs.insert((schema.schema_id, spec.spec_id), bind(spec, schema));
                }
            }
        }
        retyped
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    pub(crate) fn contains(&self, column: i32) -> bool {
        self.columns.contains_key(&column)
    }

    pub(crate) fn affects(&self, spec: &PartitionSpec) -> bool {
        spec.fields.iter().filter_map(|field| field.source_id).any(|id| self.contains(id))
    }
}

impl TableMetadata {
    /// A partition's spec, with the types that its values have.
    pub(crate) fn spec_of(&self, partition: &Partition) -> Option<&PartitionSpec> {
        self.spec_under(partition.former_schema, partition.spec_id)
    }

    pub(crate) fn spec_under(&self, former_schema: Option<i32>, spec_id: i32) -> Option<&PartitionSpec> {
        match former_schema {
            Some(schema_id) => self.retyped.specs.get(&(schema_id, spec_id)),
            None => self.spec_by_id(spec_id),
        }
    }

    /// The type of a column in a file's bounds or partition values, given their former schema.
    pub(crate) fn type_under(&self, former_schema: Option<i32>, column: i32) -> Option<&Type> {
        let former = former_schema.and_then(|id| self.schema_by_id(id));
        let field = former.into_iter().chain(self.schemas_newest_first()).find_map(|schema| schema.field(column))?;
        Some(&field.kind)
    }

    /// The schema that gives the types of partition values which were written under `written`, unless the newest do.
    pub(crate) fn former_schema_of_partitions(&self, written: &Schema, spec: &PartitionSpec) -> Option<i32> {
        let mut sources = Vec::new();
        let mut differs = false;
        for field in &spec.fields {
            let Some(id) = field.source_id else { continue };
            if let (Some(then), Some(now)) = (written.field(id), self.retyped.columns.get(&id)) {
                sources.push(id);
                differs |= !partitions_alike(field, &then.kind, now);
            }
        }
        if differs { self.schema_like(written, &sources) } else { None }
    }

    /// The same for a file's bounds.
    pub(crate) fn former_schema_of_bounds(&self, written: &Schema) -> Option<i32> {
        let mut columns = Vec::new();
        let mut differs = false;
        for (id, now) in &self.retyped.columns {
            if let Some(then) = written.field(*id) {
                columns.push(*id);
                differs |= !then.kind.reads_as(now);
            }
        }
        if differs { self.schema_like(written, &columns) } else { None }
    }

    /// The first column whose files, as `written`, no engine could read under `wanted`.
    pub(crate) fn replaced_column(&self, written: &Schema, wanted: &Schema) -> Option<String> {
        if written.schema_id == wanted.schema_id {
            return None;
        }
        for Placed { field: then, path, .. } in written.walk() {
            let Some(now) = wanted.field(then.id) else { continue };
            let mut partition_fields =
                self.specs.iter().flat_map(|spec| &spec.fields).filter(|field| field.source_id == Some(then.id));
            // Version 3 promotes a date to a timestamp, where that changes no partition value.
            let is_promoted = self.format_version > 2
                && then.kind.reads_as(&now.kind)
                && partition_fields.all(|field| partitions_alike(field, &then.kind, &now.kind));
            if is_wider(&then.kind, &now.kind) || !(is_promoted || are_alike(&then.kind, &now.kind)) {
                return Some(path);
            }
        }
        None
    }

    fn schema_like(&self, written: &Schema, columns: &[i32]) -> Option<i32> {
        let agrees = |schema: &Schema, id: i32| match (schema.field(id), written.field(id)) {
            (Some(listed), Some(then)) => are_alike(&listed.kind, &then.kind),
            _ => false,
        };
        let schema = self.schemas_newest_first().find(|schema| columns.iter().all(|id| agrees(schema, *id)))?;
        Some(schema.schema_id)
    }
}

impl Schema {
    /// This schema, with types under which rows of `other` can be read too.
    pub(crate) fn also_fitting(&self, other: &Self) -> Self {
        fn fit(field: &mut Field, other: &Schema) {
            match other.field(field.id).map(|theirs| &theirs.kind) {
                Some(theirs) if !theirs.reads_as(&field.kind) => {
                    field.kind = Type::Primitive(Primitive::Opaque(MIXED.to_owned()));
                }
                Some(theirs) if is_wider(theirs, &field.kind) => field.kind = theirs.clone(),
                _ => {}
            }
            let children = match &mut field.kind {
                Type::Primitive(_) => &mut [],
                Type::Struct(children) => children.as_mut_slice(),
                Type::List(element) => std::slice::from_mut(&mut **element),
                Type::Map(pair) => pair.as_mut_slice(),
            };
            children.iter_mut().for_each(|child| fit(child, other));
        }
        let mut fitting = self.clone();
        fitting.fields.iter_mut().for_each(|field| fit(field, other));
        fitting
    }
}

fn is_wider(one: &Type, other: &Type) -> bool {
    matches!((one.primitive(), other.primitive()), (Some(one), Some(other)) if one != other && other.promotes_to(one))
}

impl Type {
    /// Whether values and bounds of this type keep their meaning as `wanted`. A date's bound is known by its length.
    pub(crate) fn reads_as(&self, wanted: &Self) -> bool {
        let is_promoted_date = matches!(
            (self.primitive(), wanted.primitive()),
            (Some(Primitive::Date), Some(Primitive::Timestamp { zoned: false, .. }))
        );
        is_promoted_date || are_alike(self, wanted)
    }
}

/// Whether the same partition value stands for the same rows under either type of the field's source.
pub(crate) fn partitions_alike(field: &PartitionField, one: &Type, other: &Type) -> bool {
    let is_accepted = |kind: &Type| kind.primitive().is_some_and(|kind| field.transform.accepts(kind));
    field.transform == Transform::Void
        || (field.transform.is_temporal() && is_accepted(one) && is_accepted(other))
        || are_alike(one, other)
}

fn are_alike(one: &Type, other: &Type) -> bool {
    let is_unknown = |kind: &Primitive| matches!(kind, Primitive::Opaque(name) if name == "unknown");
    match (one.primitive(), other.primitive()) {
        // Such a column has only nulls, and may become anything.
        (Some(kind), _) | (_, Some(kind)) if is_unknown(kind) => true,
        // PyIceberg promotes these into each other, and they have the same bytes.
        (Some(Primitive::String | Primitive::Binary), Some(Primitive::String | Primitive::Binary))
        | (Some(Primitive::Fixed(16) | Primitive::Uuid), Some(Primitive::Fixed(16) | Primitive::Uuid)) => true,
        (Some(Primitive::Timestamp { nanos, .. }), Some(Primitive::Timestamp { nanos: same, .. })) => nanos == same,
        (Some(one), Some(other)) => one.promotes_to(other) || other.promotes_to(one),
        _ => discriminant(one) == discriminant(other),
    }
}

fn bind(spec: &PartitionSpec, schema: &Schema) -> PartitionSpec {
    let mut bound = spec.clone();
    for field in &mut bound.fields {
        if let Some(source) = field.source_id.and_then(|id| schema.field(id)) {
            field.result_type = field.transform.result_type(source.kind.primitive());
        }
    }
    bound
}
