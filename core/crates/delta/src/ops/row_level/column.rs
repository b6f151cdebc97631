//! Brings back a dropped column under its physical name, so that old files give their values again, and fills in the rest.

use std::{collections::HashSet, sync::Arc};

use lakeward_model::{ActionKind, Cause, Edit, Error, PlanDetail, Preview, Result};
use lakeward_table::{
    merge::{self, Source, dropped_named, no_earlier_values},
    plan::Draft,
};
use serde_json::Value as Json;

use super::{commit::RowCommit, source::Rows};
use crate::{actions::Metadata, past::RESTORES_COLUMN, replay::Snapshot, table::Table};

/// What a writer would have to compute for every row, also for those that have come since.
const COMPUTED: [&str; 3] = ["delta.generationExpression", "delta.identity.", "delta.invariants"];

pub(in crate::ops) fn plan(table: &Arc<Table>, name: &str, key: Option<&str>, basis: Option<i64>) -> Result<Draft> {
    let (now, past, mut seen) = (&table.head.definition, table.log.past(), HashSet::new());
    let known = past.steps.iter().rev().filter_map(|step| Some((step.id, step.definition.as_ref()?)));
    let earlier = known.flat_map(|(version, definition)| {
        definition.fields.iter().enumerate().map(move |(at, field)| (field, (version, at)))
    });
    let is_dropped = |stored: &String| now.fields.iter().all(|own| own.stored_name != *stored);
    let dropped = earlier.filter(|(field, _)| is_dropped(&field.stored_name) && seen.insert(&field.stored_name));
    let present = now.fields.iter().map(|field| field.name.as_str());
    let (last, old_position) =
        dropped_named(name, dropped.map(|(field, place)| (field.name.as_str(), place)), present)?;

    let then = table.at(last)?;
    let (field, schema_of) = (&then.definition.fields[old_position], |snapshot: &Snapshot| {
        serde_json::from_str::<Json>(&snapshot.metadata.schema_string)
            .map_err(|cause| Error::damaged("the table's schema", cause))
    });
    let is_mapped = |snapshot: &Snapshot| crate::schema::mapping_mode(&snapshot.metadata, &snapshot.protocol);
    if is_mapped(&then) != is_mapped(&table.head) {
        return Err(Error::refused(
            "The table's column mapping has changed since the column was dropped. Roll back instead.",
        ));
    }
    let mut column = schema_of(&then)?["fields"][old_position].clone();
    column["nullable"] = true.into();
    if let Some(info) = column["metadata"].as_object_mut() {
        info.retain(|key, _| !COMPUTED.iter().any(|start| key.starts_with(start)));
    }
    let mut before = then.definition.fields[..old_position].iter().rev();
    let neighbour = before.find_map(|old| now.fields.iter().position(|own| own.stored_name == old.stored_name));
    let (position, mut schema) = (neighbour.map_or(0, |at| at + 1), schema_of(&table.head)?);
    schema["fields"].as_array_mut().into_iter().for_each(|fields| fields.insert(position, column.clone()));
    let metadata = Metadata { schema_string: schema.to_string(), ..Metadata::clone(&table.head.metadata) };

    let rows = Rows::planned(table, Arc::new(table.head.redefined(metadata.clone())?), basis)?;
    let (from, merged) = match merge::restore_column(&rows, position, last, key) {
        // The files that have left since are gone, but the live ones have their values.
        Err(error) if error.cause == Some(Cause::Missing) => {
            let mut merged = merge::restore_column(&rows, position, rows.head(), key)?;
            merged.warnings.push(no_earlier_values("version"));
            (rows.head(), merged)
        }
        other => (last, other?),
    };
    let commit = RowCommit {
        rows,
        merged,
        start: table.head.clone(),
        action: ActionKind::Restore,
        operation: "RESTORE COLUMN",
        parameters: vec![("column", field.name.clone())],
        mark: (RESTORES_COLUMN, field.stored_name.clone()),
        done: format!("Brought back the column {}", field.name),
        metadata: Some(metadata),
    };
    let edit = Edit::new(format!("column {}", field.name), None, Some(field.type_name().to_owned()));
    let detail = PlanDetail::of_change(vec![edit], Vec::new(), commit.files());
    let summary = commit.merged.column_summary(&field.name, &format!("version {from}"));
    commit.draft(Preview::new(
        &format!("Bring back the column {}", field.name),
        summary,
        "it can be dropped again",
        detail,
    ))
}
