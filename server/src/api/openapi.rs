//! The OpenAPI document, generated from the operations' types.

use std::collections::HashMap;

use lakeward_model::{ActionKind, Error, Format, Notice};
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{Download, Method, Operation, ROOT, Visitor, fields::fields_of, operations::visit_all};

struct Document {
    schemas: SchemaGenerator,
    paths: Value,
}

pub(crate) fn document() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut document = Document { schemas: settings.into_generator(), paths: json!({}) };
    visit_all(&mut document);
    let notice = json!({"post": {
        "summary": "Signed as Standard Webhooks describes.",
        "requestBody": {"content": document.content::<Notice>()},
        "responses": {"2XX": {"description": "A 4xx other than 408, 425 and 429 skips the notice. Anything else is tried again."}},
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
    let in_policies = &[Format::Iceberg, Format::Delta][..];
    // By the JSON pointer of each schema, since actions can share one.
    let mut described = HashMap::from([
        ("/CompactStep".to_owned(), (ActionKind::Compact, in_policies)),
        ("/ExpireStep".to_owned(), (ActionKind::Expire, in_policies)),
        ("/OrphansStep".to_owned(), (ActionKind::Orphans, in_policies)),
    ]);
    // The variants of a request are in the order of their actions.
    for (index, action) in ActionKind::changes().enumerate() {
        let pointer = match schemas["Request"]["oneOf"][index]["$ref"].as_str() {
            Some(reference) => reference.trim_start_matches("#/components/schemas").to_owned(),
            None => format!("/Request/oneOf/{index}"),
        };
        described.insert(pointer, (action, Format::ALL));
    }
    for (pointer, (action, formats)) in described {
        let fields = schemas.pointer_mut(&format!("{pointer}/properties")).and_then(Value::as_object_mut);
        for (name, field) in fields.into_iter().flatten() {
            let option = action.options().iter().find(|option| option.field == name || option.name == name);
            if let Some(defaults) = option.and_then(|option| option.describe_defaults(formats)) {
                let help = field["description"].as_str().unwrap_or_default();
                field["description"] = format!("{help} If absent: {defaults}.").trim_start().into();
            }
        }
    }
}

impl Visitor for Document {
    fn visit<O: Operation>(&mut self) {
        let answer = self.content::<O::Answer>();
        self.add::<O>(O::METHOD, O::PATH, answer);
    }

    fn visit_download<D: Download>(&mut self) {
        self.add::<D>(D::METHOD, D::PATH, json!({"application/octet-stream": {}}));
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
