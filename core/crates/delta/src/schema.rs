//! Reads a table's definition from its metadata action.

use arrow_schema::{DataType, Field as ArrowField, TimeUnit};
use lakeward_table::linear::{Definition, Field, Kind, path_id};
use serde_json::Value as Json;

use crate::actions::{Metadata, Protocol};

/// The error is the cause alone.
pub(crate) fn definition(metadata: &Metadata, protocol: &Protocol) -> Result<Definition, String> {
    let schema: Json =
        serde_json::from_str(&metadata.schema_string).map_err(|cause| format!("its schema is not JSON ({cause})"))?;
    let mode = mapping_mode(metadata, protocol);
    if !matches!(mode.as_str(), "none" | "name" | "id") {
        return Err(format!("its column mapping mode, {mode}, is unknown"));
    }
    let definition = Definition {
        fields: Schema { is_mapped: mode != "none" }.fields(&schema, 0)?,
        matches_by_id: mode == "id",
        partition_columns: metadata.partition_columns.clone(),
        partitions_are_values: true,
        properties: metadata.configuration.clone(),
        protocol: protocol.describe(),
    };
    match definition.partition_columns.iter().find(|name| definition.field(name).is_none()) {
        Some(name) => Err(format!("it is partitioned by {name}, which its schema lacks")),
        None => Ok(definition),
    }
}

/// Why the rows cannot be read, if a column has a type that Lakeward does not know.
pub(crate) fn unknown_type(fields: &[Field]) -> Option<String> {
    fields.iter().find_map(|field| match &field.kind {
        Kind::Primitive(name, _) if primitive(name).is_none() => Some(format!(
            "The column {} has the type {name}, which Lakeward does not know. Use the engine that wrote the table for its rows.",
            field.name
        )),
        _ => unknown_type(field.children()),
    })
}

/// The property counts only under a protocol that has the feature.
pub(crate) fn mapping_mode(metadata: &Metadata, protocol: &Protocol) -> String {
    let mode = metadata.configuration.get("delta.columnMapping.mode").filter(|_| protocol.supports("columnMapping"));
    mode.map_or_else(|| "none".to_owned(), |mode| mode.to_lowercase())
}

struct Schema {
    is_mapped: bool,
}

impl Schema {
    fn fields(&self, holder: &Json, parent: i32) -> Result<Vec<Field>, String> {
        let field = |json: &Json| {
            let (name, info) = (json["name"].as_str().ok_or("a column of its schema has no name")?, &json["metadata"]);
            let text = |key: &str| info[key].as_str().map(str::to_owned);
            let physical_name = text("delta.columnMapping.physicalName").filter(|_| self.is_mapped);
            let stored_name = physical_name.unwrap_or_else(|| name.to_owned());
            let id =
                info["delta.columnMapping.id"].as_i64().filter(|_| self.is_mapped).and_then(|id| id.try_into().ok());
            // Columns that were there before mapping was switched on keep their names as physical ones.
            let id = id.unwrap_or_else(|| path_id(parent, &stored_name));
            let nested_ids = [&info["delta.columnMapping.nested.ids"], &info["parquet.field.nested.ids"]];
            let kind = self.kind(&json["type"], id, &stored_name, &nested_ids)?;
            let (required, doc, default) = (json["nullable"] == false, text("comment"), text("CURRENT_DEFAULT"));
            Ok(Field { stored_name, required, doc, default, ..Field::new(id, name, kind) })
        };
        holder["fields"].as_array().ok_or("a struct of its schema has no fields")?.iter().map(field).collect()
    }

    fn kind(&self, json: &Json, id: i32, path: &str, nested_ids: &[&Json; 2]) -> Result<Kind, String> {
        let inner = |name: &str, key: &str, required: bool| -> Result<Field, String> {
            let path = format!("{path}.{name}");
            let own = nested_ids
                .iter()
                .find_map(|ids| ids[&path].as_i64()?.try_into().ok())
                .unwrap_or_else(|| path_id(id, name));
            Ok(Field { required, ..Field::new(own, name, self.kind(&json[key], own, &path, nested_ids)?) })
        };
        Ok(match (json.as_str(), json["type"].as_str()) {
            // The history of a table with an unknown type can still be shown; `unknown_type` keeps its rows from being read.
            (Some(name), _) => Kind::Primitive(name.to_owned(), primitive(name).unwrap_or(DataType::Binary)),
            (_, Some("struct")) => Kind::Struct(self.fields(json, id)?),
            (_, Some("array")) => Kind::List(Box::new(inner("element", "elementType", json["containsNull"] == false)?)),
            (_, Some("map")) => Kind::Map(Box::new([
                inner("key", "keyType", true)?,
                inner("value", "valueType", json["valueContainsNull"] == false)?,
            ])),
            (_, Some("udt")) => self.kind(&json["sqlType"], id, path, nested_ids)?,
            _ => return Err(format!("its schema has a type for {path} that is unknown")),
        })
    }
}

fn primitive(name: &str) -> Option<DataType> {
    let starts_with = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    Some(match name {
        "boolean" => DataType::Boolean,
        "byte" => DataType::Int8,
        "short" => DataType::Int16,
        "integer" => DataType::Int32,
        "long" => DataType::Int64,
        "float" => DataType::Float32,
        "double" => DataType::Float64,
        "string" => DataType::Utf8,
        "binary" => DataType::Binary,
        "date" => DataType::Date32,
        "timestamp" => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
        "timestamp_ntz" | "timestampNtz" => DataType::Timestamp(TimeUnit::Microsecond, None),
        "timestamp_nanos" => DataType::Timestamp(TimeUnit::Nanosecond, Some("+00:00".into())),
        "timestamp_nanos_ntz" => DataType::Timestamp(TimeUnit::Nanosecond, None),
        "decimal" => DataType::Decimal128(10, 0),
        "void" | "null" => DataType::Null,
        "variant" => DataType::Struct(
            ["metadata", "value"].map(|part| ArrowField::new(part, DataType::Binary, true)).into_iter().collect(),
        ),
        _ if starts_with(&["varchar(", "char(", "string collate "]) => DataType::Utf8,
        _ if starts_with(&["geometry", "geography"]) => DataType::Binary,
        // A count of months, and one of microseconds.
        _ if starts_with(&["interval year", "interval month"]) => DataType::Int32,
        _ if starts_with(&["interval day", "interval hour", "interval minute", "interval second"]) => DataType::Int64,
        _ => {
            let (precision, scale) = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
            let (precision, scale): (u8, u8) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
            ((1..=38).contains(&precision) && scale <= precision)
                .then_some(DataType::Decimal128(precision, scale as i8))?
        }
    })
}
