//! Changes to a table's definition and refs. None of them touches a data file.

use lakeward_model::{Error, RefKind, Result};
use lakeward_storage::Unmonitored;
use serde_json::Value as Json;

use super::create::{checked_schema, checked_spec};
use crate::{
    Table,
    commit::commit,
    spec::{metadata::TableMetadata, schema::Type, update::Update},
};

#[derive(Clone, Debug)]
pub enum Alteration {
    /// The next schema's fields in JSON. Kept columns keep their ids; new ones take unused ids.
    Schema(Json),
    /// The next spec, as in [`crate::TableDefinition::partition_by`].
    PartitionBy(Vec<[String; 3]>),
    Property {
        key: String,
        value: String,
    },
    /// A new branch or tag at a snapshot id, ref or time.
    Ref {
        name: String,
        kind: RefKind,
        at: String,
    },
}

impl Table {
    /// Commits one alteration, and returns the table as it then stands.
    pub fn alter(&self, alteration: &Alteration) -> Result<Self> {
        commit(self, &Unmonitored, |table, _| {
            let metadata = &table.metadata;
            let update = match alteration {
                Alteration::Schema(_) if metadata.schema() != self.metadata.schema() => {
                    return Err(Error::stale("Another writer has changed the schema meanwhile."));
                }
                Alteration::Schema(fields) => next_schema(metadata, fields)?,
                Alteration::PartitionBy(fields) => next_spec(metadata, fields)?,
                Alteration::Property { key, value } => Update::SetProperty(key.clone(), value.clone()),
                Alteration::Ref { name, kind, at } => {
                    super::refs::new_ref(metadata, name, *kind, table.resolve(at)?.id)?
                }
            };
            Ok((vec![update], ()))
        })?;
        self.reload()
    }
}

fn next_schema(metadata: &TableMetadata, fields: &Json) -> Result<Update> {
    let (json, next) = checked_schema(fields, metadata.schemas.last().map_or(0, |schema| schema.schema_id + 1))?;
    let used_ids = metadata.document.get("last-column-id").and_then(Json::as_i64).unwrap_or(0) as i32;
    let current = metadata.schema().walk();
    let before = |id| current.iter().find(|placed| placed.field.id == id);
    for placed in next.walk() {
        let field = placed.field;
        let broken_rule = match before(field.id) {
            None if field.id <= used_ids => "takes the id of a dropped column",
            None if field.required
                && field.initial_default.is_none()
                && placed.parent.is_none_or(|id| before(id).is_some()) =>
            {
                "is required, but existing rows have no value for it"
            }
            Some(old) if old.parent != placed.parent => "moves to another struct",
            Some(old) if field.required && !old.field.required => "becomes required, but existing rows may hold nulls",
            Some(old) if !is_promotion(&old.field.kind, &field.kind) => {
                "changes its type in a way that is not a promotion"
            }
            _ => continue,
        };
        return Err(Error::refused(format!("The column {} {broken_rule}.", placed.path)));
    }
    if let Some(field) =
        metadata.spec().fields.iter().find(|field| field.source_id.is_some_and(|id| next.field(id).is_none()))
    {
        return Err(Error::refused(format!("The source of the partition field {} cannot be dropped.", field.name)));
    }
    let identifiers = metadata.schema().identifier_field_ids.clone().unwrap_or_default();
    if identifiers.iter().any(|id| next.field(*id).is_none_or(|field| !field.required)) {
        return Err(Error::refused("An identifier field cannot be dropped or made optional."));
    }
    let mut schema = json;
    schema["identifier-field-ids"] = identifiers.into();
    Ok(Update::SetSchema { schema, last_column_id: used_ids.max(next.highest_field_id()) })
}

fn is_promotion(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Primitive(from), Type::Primitive(to)) => from.promotes_to(to),
        _ => std::mem::discriminant(from) == std::mem::discriminant(to),
    }
}

fn next_spec(metadata: &TableMetadata, fields: &[[String; 3]]) -> Result<Update> {
    let spec = checked_spec(fields, metadata.schema(), &metadata.specs, metadata.last_partition_id() + 1)?;
    let ids = |fields: &[crate::spec::partition::PartitionField]| {
        fields.iter().map(|field| field.field_id).collect::<Vec<_>>()
    };
    if metadata.format_version == 1 && !ids(&spec.fields).starts_with(&ids(&metadata.spec().fields)) {
        return Err(Error::refused("In format version 1, partition fields can only be added at the end."));
    }
    Ok(Update::SetSpec(spec))
}
