//! The OpenAPI document, generated from the operations' types.

use lakeward_model::{ActionKind, Error, Format, Notice, defaults};
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{ExportRows, Method, Operation, ROOT, Visitor, fields::fields_of, operations::visit_all};

struct Document {
    schemas: SchemaGenerator,
    paths: Value,
}

pub(crate) fn document() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut document = Document { schemas: settings.into_generator(), paths: json!({}) };
    visit_all(&mut document);
    document.add::<ExportRows>(Method::Get, ExportRows::PATH, json!({"application/octet-stream": {}}));
    let notice = json!({"post": {
        "summary": "Signed as Standard Webhooks describes.",
        "requestBody": {"content": document.content::<Notice>()},
        "responses": {"2XX": {"description": "Anything else is tried again."}},
    }});
    let mut schemas = Value::Object(document.schemas.take_definitions(true));
    add_defaults(&mut schemas);
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Lakeward",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Fields ending in _ms are milliseconds, since the Unix epoch where they are times. Answers may gain fields, and enumerations values.",
        },
        "servers": [{"url": ROOT}],
        "security": [{"token": []}],
        "paths": document.paths,
        "webhooks": {"notice": notice},
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": schemas,
        },
    })
}

/// Adds its defaults to the description of each option, in requests and in the steps of policies.
fn add_defaults(schemas: &mut Value) {
    let all = [Format::Iceberg, Format::Delta, Format::Hudi];
    let named = [
        ("RollbackRequest", ActionKind::Rollback, &all[..]),
        ("ExpireRequest", ActionKind::Expire, &all),
        ("OrphansRequest", ActionKind::Orphans, &all),
        ("CompactRequest", ActionKind::Compact, &all),
        ("RewriteManifestsRequest", ActionKind::RewriteManifests, &all),
        ("RewriteDeletesRequest", ActionKind::RewriteDeletes, &all),
        ("CreateRequest", ActionKind::Create, &all),
        ("CleanLogRequest", ActionKind::CleanLog, &all),
        ("CompactStep", ActionKind::Compact, &all[..2]),
        ("ExpireStep", ActionKind::Expire, &all[..2]),
        ("OrphansStep", ActionKind::Orphans, &all[..2]),
    ];
    for (name, action, formats) in named {
        if let Some(schema) = schemas.get_mut(name) {
            describe_options(schema, action, formats);
        }
    }
    for variant in schemas.pointer_mut("/Request/oneOf").and_then(Value::as_array_mut).into_iter().flatten() {
        let name = &variant["properties"]["action"]["const"];
        if let Some(action) = ActionKind::ALL.into_iter().find(|action| name == action.name()) {
            describe_options(variant, action, &all);
        }
    }
}

fn describe_options(schema: &mut Value, action: ActionKind, formats: &[Format]) {
    for (field, own) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        let option = if field == "target_file_size_bytes" { "target_size" } else { field.trim_end_matches("_bytes") };
        if let (Some(default), Some(own)) = (defaults::across(formats, action, option), own.as_object_mut()) {
            let earlier = own.get("description").and_then(Value::as_str).unwrap_or_default();
            let description = format!("{earlier} If absent: {default}.");
            own.insert("description".to_owned(), description.trim_start().into());
        }
    }
}

impl Visitor for Document {
    fn visit<O: Operation>(&mut self) {
        let answer = self.content::<O::Answer>();
        self.add::<O>(O::METHOD, O::PATH, answer);
    }
}

impl Document {
    fn content<T: JsonSchema>(&mut self) -> Value {
        json!({"application/json": {"schema": self.schemas.subschema_for::<T>()}})
    }

    fn add<O: JsonSchema>(&mut self, method: Method, path: &str, answer: Value) {
        let is_in_path = |name: &str| path.contains(&format!("{{{name}}}"));
        let fields = fields_of::<O>().into_iter().filter(|field| method == Method::Get || is_in_path(&field.name));
        let parameters = fields.map(|field| {
            let place = if is_in_path(&field.name) { "path" } else { "query" };
            json!({"name": field.name, "in": place, "required": field.is_required, "schema": field.schema})
        });
        let mut body = O::json_schema(&mut self.schemas).to_value();
        let mut operation = json!({
            "operationId": O::schema_name(),
            "summary": body["description"],
            "parameters": Vec::from_iter(parameters),
            "responses": {
                "200": {"description": "Done.", "content": answer},
                "default": {"description": "An error.", "content": self.content::<Error>()},
            },
        });
        if method == Method::Post {
            if let Some(properties) = body.get_mut("properties").and_then(Value::as_object_mut) {
                properties.retain(|name, _| !is_in_path(name));
            }
            if let Some(required) = body.get_mut("required").and_then(Value::as_array_mut) {
                required.retain(|name| !name.as_str().is_some_and(is_in_path));
            }
            operation["requestBody"] = json!({"content": {"application/json": {"schema": body}}});
        }
        self.paths[path][if method == Method::Get { "get" } else { "post" }] = operation;
    }
}
