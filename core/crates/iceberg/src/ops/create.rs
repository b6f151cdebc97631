//! The first metadata of a new table, and its commit.

use std::collections::{BTreeMap, HashSet};

use lakeward_model::{Error, ErrorKind, Result};
use lakeward_storage::{Location, Monitor, Unmonitored};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::{
    Table, TableHandle,
    catalog::Proposal,
    commit::{Attempt, is_gzipped, serialise},
    commit_mark::Mark,
    spec::{
        metadata::{TableMetadata, spec_fields_json},
        partition::{FIRST_PARTITION_FIELD_ID, PartitionField, PartitionSpec},
        schema::Schema,
        transform::Transform,
        update::Update,
    },
};

#[derive(Clone, Debug)]
pub struct TableDefinition {
    pub format_version: u8,
    /// The schema's fields, as the specification writes them in JSON.
    pub fields: Json,
    /// The ids of the fields that together identify a row.
    pub identifier_field_ids: Vec<i32>,
    /// Each partition field as its source column, its transform and its name.
    pub partition_by: Vec<[String; 3]>,
    pub properties: BTreeMap<String, String>,
}

impl TableHandle {
    pub(crate) fn create(&self, folder: &Location, definition: &TableDefinition) -> Result<Table> {
        self.draft(folder, definition)?.publish(&[], (), &Unmonitored)?;
        self.load()
    }

    pub(super) fn draft(&self, folder: &Location, definition: &TableDefinition) -> Result<Table> {
        Table::draft(self, definition.first_metadata(&self.catalog.first_names(folder).0, self.context.clock.now_ms())?)
    }
}

impl Table {
    /// Makes a draft, with these updates, the first version of its table.
    pub(super) fn publish<T: Serialize>(
        &self,
        updates: &[Update],
        outcome: T,
        monitor: &dyn Monitor,
    ) -> Result<Attempt<T>> {
        let mut first = self.metadata.updated(updates, "", self.metadata.commit_time(self.now_ms()))?;
        first.document["metadata-log"] = json!([]);
        let (gzip, catalog) = (is_gzipped(&first)?, &self.handle.catalog);
        let (content, (_, name)) = (serialise(&first, gzip)?, catalog.first_names(&self.paths.folder));
        let name = if gzip { name.replace(".metadata.json", ".gz.metadata.json") } else { name };
        let file = self.paths.record(&format!("metadata/{name}"));
        let mark = Mark::new(file.clone(), &content, first.head_id().map(|id| id.to_string()));
        let mut attempt =
            Attempt { mark: if catalog.writes_metadata() { mark.by_effect(None, &first) } else { mark }, outcome };
        monitor.proceed()?;
        monitor.committing(&json!(attempt).to_string())?;
        let created = catalog.create(self, &Proposal { file: &file, content, metadata: &first, updates });
        // The reply may have been lost, or a resent request may have found the name taken by ourselves.
        let ours = (created.is_err() || catalog.writes_metadata()).then(|| self.handle.load());
        match (ours, created) {
            (Some(Ok(table)), _) if table.metadata.uuid == first.uuid => {
                attempt.mark.metadata_file = table.metadata_file()
            }
            (Some(Err(look)), Err(error))
                if catalog.is_remote() && look.kind != ErrorKind::NotFound && error.kind != ErrorKind::Unknown =>
            {
                return Err(error.so_unknown());
            }
            (_, Err(error)) if error.kind != ErrorKind::Unknown => {
                catalog.not_created(self, &self.paths.locate(&file)?);
                return Err(error);
            }
            (_, created) => created?,
        }
        Ok(attempt)
    }
}

impl TableDefinition {
    fn first_metadata(&self, location: &str, now_ms: i64) -> Result<TableMetadata> {
        let (mut schema_json, schema) = checked_schema(&self.fields, 0)?;
        if let Some(id) =
            self.identifier_field_ids.iter().find(|id| schema.field(**id).is_none_or(|field| !field.required))
        {
            return Err(Error::invalid(format!("Field {id} cannot identify rows, since it is not a required column.")));
        }
        schema_json["identifier-field-ids"] = self.identifier_field_ids.clone().into();
        let spec = checked_spec(&self.partition_by, &schema, &[], FIRST_PARTITION_FIELD_ID)?;
        let mut document = json!({
            "format-version": self.format_version,
            "table-uuid": uuid::Uuid::new_v4().to_string(),
            "location": location,
            "last-updated-ms": now_ms,
            "last-column-id": schema.highest_field_id(),
            "current-schema-id": 0,
            "schemas": [schema_json],
            "default-spec-id": 0,
            "partition-specs": [{"spec-id": 0, "fields": spec_fields_json(&spec)}],
            "last-partition-id": FIRST_PARTITION_FIELD_ID - 1 + spec.fields.len() as i32,
            "default-sort-order-id": 0,
            "sort-orders": [{"order-id": 0, "fields": []}],
            "properties": {"write.parquet.compression-codec": "zstd"},
            "current-snapshot-id": -1,
            "refs": {},
            "snapshots": [],
            "snapshot-log": [],
            "metadata-log": [],
        });
        for (key, value) in &self.properties {
            document["properties"][key] = value.as_str().into();
        }
        if self.format_version == 1 {
            document["schema"] = schema_json;
            document["partition-spec"] = spec_fields_json(&spec);
        } else {
            document["last-sequence-number"] = 0.into();
        }
        if self.format_version > 2 {
            document["next-row-id"] = 0.into();
            document["current-snapshot-id"] = Json::Null;
        }
        let metadata = TableMetadata::parse(document.to_string().as_bytes());
        metadata.map_err(|cause| Error::invalid(format!("The table cannot be created: {cause}.")))
    }
}

pub(super) fn checked_schema(fields: &Json, schema_id: i32) -> Result<(Json, Schema)> {
    let json = json!({"type": "struct", "schema-id": schema_id, "fields": fields});
    let schema =
        Schema::deserialize(&json).map_err(|cause| Error::invalid(format!("The schema is invalid: {cause}.")))?;
    let (mut ids, mut names) = (HashSet::new(), HashSet::new());
    match schema.walk().into_iter().find(|placed| !ids.insert(placed.field.id) || !names.insert(placed.path.clone())) {
        Some(repeated) => {
            Err(Error::invalid(format!("The column {} has the name or the id of another column.", repeated.path)))
        }
        None => Ok((json, schema)),
    }
}

/// The spec that follows `earlier`. A field that one of those had keeps its id.
pub(super) fn checked_spec(
    fields: &[[String; 3]],
    schema: &Schema,
    earlier: &[PartitionSpec],
    mut next_id: i32,
) -> Result<PartitionSpec> {
    let columns = schema.walk();
    let mut spec = PartitionSpec { spec_id: earlier.last().map_or(0, |spec| spec.spec_id + 1), fields: Vec::new() };
    for [column, transform, name] in fields {
        let transform = Transform::from(transform.clone());
        let source = columns.iter().find(|placed| placed.path == *column && !placed.repeated);
        let source = source.filter(|placed| placed.field.kind.primitive().is_some_and(|kind| transform.accepts(kind)));
        let source = source.ok_or_else(|| {
            Error::invalid(format!("The table has no column {column} that {transform} can partition."))
        })?;
        let source_id = Some(source.field.id);
        if spec
            .fields
            .iter()
            .any(|field| field.name == *name || (field.source_id == source_id && field.transform == transform))
        {
            return Err(Error::invalid(format!("The partition field {name} repeats another.")));
        }
        let known =
            earlier.iter().flat_map(|spec| &spec.fields).find(|f| f.source_id == source_id && f.transform == transform);
        let field_id = known.map_or(next_id, |field| field.field_id);
        next_id = next_id.max(field_id + 1);
        spec.fields.push(PartitionField { source_id, field_id, name: name.clone(), transform, result_type: None });
    }
    Ok(spec)
}
