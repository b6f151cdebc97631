//! The Avro schema of a data file, and Arrow rows as its records. Errors are the cause alone.

use apache_avro::types::Value as Avro;
use arrow_array::{Array, ArrayRef, cast::AsArray};
use lakeward_rows::value_at;
use serde_json::{Value as Json, json};

use crate::{
    avro,
    spec::schema::{Field, Type},
};

pub(super) fn schema(name: &str, fields: &[Field]) -> Result<Json, String> {
    let mut listed = Vec::new();
    for field in fields {
        let mut own = json!({"type": field_type(field)?, "field-id": field.id});
        if !field.required {
            own["default"] = Json::Null;
        }
        avro::name_field(&mut own, &field.name, &listed);
        listed.push(own);
    }
    Ok(json!({"type": "record", "name": name, "fields": listed}))
}

fn field_type(field: &Field) -> Result<Json, String> {
    let kind = match &field.kind {
        Type::Primitive(kind) => avro::primitive_type(kind, field.id)
            .ok_or_else(|| format!("the column {} has the type {kind}, which Avro lacks", field.name))?,
        Type::Struct(children) => schema(&format!("r{}", field.id), children)?,
        Type::List(element) => json!({"type": "array", "items": field_type(element)?, "element-id": element.id}),
        // The specification's form for keys of any type, which also keeps their order.
        Type::Map(pair) => {
            let items = schema(&format!("k{}_v{}", pair[0].id, pair[1].id), &**pair)?;
            json!({"type": "array", "logicalType": "map", "items": items})
        }
    };
    Ok(if field.required { kind } else { json!(["null", kind]) })
}

/// One row of `columns`, which have the types of `fields`.
pub(super) fn record(fields: &[Field], columns: &[ArrayRef], row: usize) -> Avro {
    avro::record(fields.iter().zip(columns).map(|(field, column)| value(field, column, row)))
}

fn value(field: &Field, column: &ArrayRef, row: usize) -> Avro {
    let present = match &field.kind {
        _ if column.is_null(row) => None,
        Type::Primitive(kind) => value_at(column, row).map(|value| avro::primitive_value(&value, kind)),
        Type::Struct(children) => Some(record(children, column.as_struct().columns(), row)),
        Type::List(element) => {
            let items = column.as_list::<i32>().value(row);
            Some(Avro::Array((0..items.len()).map(|item| value(element, &items, item)).collect()))
        }
        Type::Map(pair) => {
            let pairs = column.as_map().value(row);
            Some(Avro::Array((0..pairs.len()).map(|item| record(&**pair, pairs.columns(), item)).collect()))
        }
    };
    if field.required { present.unwrap_or(Avro::Null) } else { avro::optional(present) }
}
