//! Schema versions, and the differences between two of them by field id.

use lakeward_model::{Column, Edit, SchemaChange, SchemaVersion};
use lakeward_table::schemas;
use serde_json::Value as Json;

use super::{Inspector, events::Timeline};
use crate::spec::schema::{Placed, Schema};

impl Inspector {
    /// Newest first.
    pub(crate) fn schemas(&self) -> Vec<SchemaVersion> {
        let metadata = &self.table.metadata;
        let timeline = Timeline::of(&self.table);
        let known = metadata.schemas.iter().map(|schema| schemas::KnownSchema {
            id: schema.schema_id,
            since: timeline.schema_since(schema.schema_id),
            snapshots: metadata.snapshots.iter().filter(|own| own.schema_id == Some(schema.schema_id)).count() as u64,
            columns: columns(schema),
        });
        schemas::versions(known, metadata.schema().schema_id)
    }
}

fn column(schema: &Schema, Placed { field, path, positions, .. }: Placed<'_>) -> Column {
    Column {
        id: field.id,
        name: field.name.clone(),
        path,
        depth: positions.len() - 1,
        type_name: field.kind.to_string(),
        required: field.required,
        identifier: schema.is_identifier(field.id),
        doc: field.doc.clone(),
        initial_default: field.initial_default.as_ref().map(Json::to_string),
        write_default: field.write_default.as_ref().map(Json::to_string),
    }
}

pub(super) fn columns(schema: &Schema) -> Vec<Column> {
    schema.walk().into_iter().map(|placed| column(schema, placed)).collect()
}

pub(crate) fn schema_changes(old: &Schema, new: &Schema) -> Vec<SchemaChange> {
    schemas::changes(&columns(old), &columns(new))
}

pub(crate) fn schema_edits(old: &Schema, new: &Schema) -> Vec<Edit> {
    schemas::edits(schema_changes(old, new))
}
