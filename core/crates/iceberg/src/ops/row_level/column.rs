//! Brings back a dropped column under its field id, so that old files give their values again, and fills in the rest.

use lakeward_model::{Edit, Error, PlanDetail, Preview, Result};
use lakeward_table::merge::{self, dropped_named, no_earlier_values};
use serde_json::Value as Json;

use super::{commit::RowCommit, source::Rows};
use crate::{
    Table,
    ops::Draft,
    spec::{
        schema::Schema,
        snapshot::{RESTORED_COLUMN, Snapshot},
        update::Update,
    },
};

/// The schema with the column, and the one that it was made from.
pub(super) struct Restoring {
    schema: Json,
    planned_on: i32,
}

impl Restoring {
    pub(super) fn updates(&self, table: &Table) -> Result<Vec<Update>> {
        let (metadata, mut schema) = (&table.metadata, self.schema.clone());
        if metadata.schema().schema_id != self.planned_on {
            return Err(Error::stale_plan("The table's columns have changed"));
        }
        schema["schema-id"] = (metadata.schemas.iter().map(|schema| schema.schema_id).fold(0, i32::max) + 1).into();
        let recorded = metadata.document.get("last-column-id").and_then(Json::as_i64).and_then(|id| id.try_into().ok());
        let last_column_id = metadata.schemas.iter().map(Schema::highest_field_id).chain(recorded).max().unwrap_or(0);
        let new = Update::SetSchema { schema, last_column_id };
        // A REST catalog would give an equal schema its old id.
        let next = metadata.updated(std::slice::from_ref(&new), "", metadata.last_updated_ms)?;
        let key = |schema: &Schema| schema.identifier_field_ids.clone().unwrap_or_default();
        let is_equal = |old: &&Schema| old.fields == next.schema().fields && key(old) == key(next.schema());
        Ok(vec![metadata.schemas.iter().find(is_equal).map_or(new, |old| Update::UseSchema(old.schema_id))])
    }

    pub(super) fn applied_to(&self, table: &Table) -> Result<Table> {
        let metadata = &table.metadata;
        Ok(table.with_metadata(metadata.updated(&self.updates(table)?, "", metadata.last_updated_ms)?))
    }
}

pub(in crate::ops) fn plan(table: &Table, name: &str, key: Option<&str>, basis: Option<i64>) -> Result<Draft> {
    let (metadata, now) = (&*table.metadata, table.metadata.schema());
    let earlier =
        metadata.schemas_newest_first().flat_map(|schema| schema.fields.iter().map(move |field| (schema, field)));
    let mut seen = std::collections::HashSet::new();
    let dropped = earlier.filter(|(_, field)| now.field(field.id).is_none() && seen.insert(field.id));
    let present = now.fields.iter().map(|field| field.name.as_str());
    let (then, field) =
        dropped_named(name, dropped.map(|(schema, field)| (field.name.as_str(), (schema, field))), present)?;
    if field.initial_default.is_some() {
        return Err(Error::refused(format!(
            "{} had a default for older rows, which cannot be told from a value. Roll back with the schema of that time instead.",
            field.name
        )));
    }

    let json = |schema: &Schema| {
        metadata
            .schema_json(schema.schema_id)
            .cloned()
            .ok_or_else(|| Error::refused("The table does not list its schemas."))
    };
    let old_position = then.fields.iter().position(|own| own.id == field.id).unwrap_or_default();
    let mut column = json(then)?["fields"][old_position].clone();
    column["required"] = false.into();
    let neighbour =
        then.fields[..old_position].iter().rev().find_map(|old| now.fields.iter().position(|own| own.id == old.id));
    let (position, mut schema) = (neighbour.map_or(0, |at| at + 1), json(now)?);
    schema["fields"].as_array_mut().into_iter().for_each(|fields| fields.insert(position, column.clone()));
    let restoring = Restoring { schema, planned_on: now.schema_id };

    let has_it = |snapshot: &&Snapshot| metadata.schema_of(snapshot).field(field.id).is_some();
    let wanted = Vec::from_iter(
        metadata
            .snapshots
            .iter()
            .filter(has_it)
            .max_by_key(|snapshot| (snapshot.sequence_number, snapshot.timestamp_ms)),
    );
    let rows = Rows::new(&restoring.applied_to(table)?, None, basis, &wanted)?;
    let line = Vec::from_iter(rows.line.newest_first().iter().filter_map(|id| metadata.snapshot(*id)));
    // Values that an expired commit has changed or erased before the drop must not come back.
    let changes_it = |snapshot: &Snapshot| has_it(&snapshot) && !matches!(snapshot.operation(), "append" | "replace");
    let after_drop = line.iter().take_while(|snapshot| !has_it(snapshot)).count();
    let last_with_it = line.get(after_drop).filter(|last| !rows.line.may_hide_after(last.id, changes_it));
    let from =
        last_with_it.or(line[..after_drop].last()).ok_or_else(|| Error::refused("The table has no snapshot."))?;
    let mut merged = merge::restore_column(&rows, position, from.id, key)?;
    merged.warnings.extend(last_with_it.is_none().then(|| no_earlier_values("snapshot")));

    let (mark, done) = ((RESTORED_COLUMN, field.id.to_string()), format!("Brought back the column {}", field.name));
    let commit = RowCommit { rows, merged, start: Some(from.id), mark, done, column: Some(restoring) };
    let edit = Edit::new(format!("column {}", field.name), None, Some(field.kind.to_string()));
    let detail = PlanDetail::of_change(vec![edit], Vec::new(), commit.merged.files(commit.thinning()?.fate()));
    let summary = commit.merged.column_summary(&field.name, &from.describe());
    commit.draft(Preview::new(
        &format!("Bring back the column {}", field.name),
        summary,
        "it can be dropped again",
        detail,
    ))
}
