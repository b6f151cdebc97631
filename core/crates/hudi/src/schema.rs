//! The table's columns after each commit, from the Avro schema that the commit recorded.

use std::{collections::HashMap, sync::Arc};

use arrow_schema::{DataType, TimeUnit};
use lakeward_table::linear::{Definition, Field, Kind, path_id};
use serde_json::Value as Json;

use crate::{
    body::{items, text},
    config::CREATE_SCHEMA,
    contents::Contents,
    past::is_rewrite,
};

const META_PREFIX: &str = "_hoodie_";
/// It looks like a meta column, but it is the user's, and marks a row as deleted.
const DELETE_MARKER: &str = "_hoodie_is_deleted";
/// Named types can nest each other, so a short schema could otherwise expand without bounds.
const MOST_FIELDS: usize = 100_000;

/// A definition, and why its columns are not known if they are not.
pub(crate) type Defined = (Arc<Definition>, Option<String>);

/// The one that the table was created with, and then one for each commit. Equal neighbours share theirs.
pub(crate) fn definitions(contents: &Contents) -> Vec<Defined> {
    let created = contents.config.get(CREATE_SCHEMA).map(parse);
    let created_fields = created.clone().and_then(Result::ok).unwrap_or_default();
    let define = |fields| Arc::new(definition(contents, fields, &created_fields));
    let unknown = "Neither an active commit nor hoodie.properties records a schema, so the rows cannot be read.";
    let mut all = vec![(define(created_fields.clone()), created_fields.is_empty().then(|| unknown.to_owned()))];
    let mut last_text = None;
    for commit in &contents.commits {
        let (before, unknown) = all[all.len() - 1].clone();
        // A compaction or a clustering records the schema of when it ran, which is not a change that it made.
        let stated = commit.body.extra.get("schema").filter(|_| last_text.is_none() || !is_rewrite(commit));
        let stated = stated.filter(|text| text.trim_start().starts_with('{') && last_text != Some(*text));
        last_text = stated.or(last_text);
        all.push(match stated.map(|text| parse(text)) {
            None => (before, unknown),
            Some(Ok(fields)) => (Some(define(fields)).filter(|now| *now != before).unwrap_or(before), None),
            Some(Err(cause)) => {
                (before, Some(format!("The schema of instant {} cannot be read: {cause}.", commit.instant.time)))
            }
        });
    }
    all
}

fn definition(contents: &Contents, mut fields: Vec<Field>, created: &[Field]) -> Definition {
    let config = &contents.config;
    // A custom key generator adds each field's kind, as in `ts:TIMESTAMP`.
    let columns = config.list("hoodie.table.partition.fields").filter_map(|field| field.split(':').next());
    let mut partition_columns: Vec<String> = columns.map(str::to_owned).collect();
    let partitions_are_values = config.is("hoodie.datasource.write.drop.partition.columns", "true");
    for name in partition_columns.iter().filter(|_| partitions_are_values) {
        if fields.iter().all(|field| field.name != *name) {
            let untyped = || Field::new(path_id(0, name), name, primitive("string", DataType::Utf8));
            fields.push(created.iter().find(|field| field.name == *name).cloned().unwrap_or_else(untyped));
        }
    }
    if partition_columns.is_empty() && contents.slices.lives.iter().any(|life| !life.file.partition.is_empty()) {
        partition_columns.push("_hoodie_partition_path".to_owned());
    }
    let keys: Vec<&str> = config.list("hoodie.table.recordkey.fields").collect();
    // Part of a key would match rows that are not the same, so a key with a nested field is left unmarked.
    if keys.iter().all(|key| fields.iter().any(|field| field.name == *key)) {
        fields.iter_mut().for_each(|field| field.identifier = keys.contains(&field.name.as_str()));
    }
    let mut properties = config.properties.clone();
    properties.remove(CREATE_SCHEMA);
    Definition {
        fields,
        matches_by_id: false,
        partition_columns,
        partitions_are_values,
        properties,
        protocol: config.protocol(),
    }
}

fn parse(schema: &str) -> Result<Vec<Field>, String> {
    let schema: Json = serde_json::from_str(schema).map_err(|cause| cause.to_string())?;
    let Kind::Struct(mut fields) = Parser::default().kind(&schema, 0)? else {
        return Err("it is no record".to_owned());
    };
    fields.retain(|field| !field.name.starts_with(META_PREFIX) || field.name == DELETE_MARKER);
    Ok(fields)
}

#[derive(Default)]
struct Parser<'a> {
    /// By full and by short name. A type enters once it is complete, so one that contains itself is not found.
    named: HashMap<String, &'a Json>,
    /// The names whose types are being expanded.
    open: Vec<&'a str>,
    fields: usize,
}

impl<'a> Parser<'a> {
    fn field(&mut self, parent: i32, name: &str, schema: &'a Json) -> Result<Field, String> {
        self.fields += 1;
        if self.fields > MOST_FIELDS {
            return Err("it has too many fields".to_owned());
        }
        let (id, required) = (path_id(parent, name), schema != "null" && items(schema).all(|branch| branch != "null"));
        Ok(Field { required, ..Field::new(id, name, self.kind(schema, id)?) })
    }

    /// `id` is that of the field which has this type.
    fn kind(&mut self, schema: &'a Json, id: i32) -> Result<Kind, String> {
        if let Some(branches) = schema.as_array() {
            return match branches.iter().filter(|branch| *branch != "null").collect::<Vec<_>>()[..] {
                [] => Ok(primitive("null", DataType::Null)),
                [only] => self.kind(only, id),
                // Parquet stores such a union as a group with one member for each branch.
                ref several => {
                    let members =
                        several.iter().enumerate().map(|(at, branch)| self.field(id, &format!("member{at}"), branch));
                    let members = members.map(|member| member.map(|member| Field { required: false, ..member }));
                    members.collect::<Result<_, _>>().map(Kind::Struct)
                }
            };
        }
        let kind = match schema.as_str().or(schema["type"].as_str()) {
            Some("record") => {
                let fields = items(&schema["fields"]).map(|field| {
                    let name = field["name"].as_str().ok_or("a field has no name")?;
                    let default = field.get("default").filter(|value| !value.is_null()).map(Json::to_string);
                    Ok(Field { doc: text(&field["doc"]), default, ..self.field(id, name, &field["type"])? })
                });
                Kind::Struct(fields.collect::<Result<_, String>>()?)
            }
            Some("array") => Kind::List(Box::new(self.field(id, "element", &schema["items"])?)),
            Some("map") => {
                let key = Field {
                    required: true,
                    ..Field::new(path_id(id, "key"), "key", primitive("string", DataType::Utf8))
                };
                Kind::Map(Box::new([key, self.field(id, "value", &schema["values"])?]))
            }
            Some(name) => match logical(schema).or_else(|| plain(name)) {
                Some(kind) => kind,
                None => return self.reference(name, id),
            },
            None => return Err("a field has no type".to_owned()),
        };
        if let Some(name) = schema["name"].as_str() {
            let full = schema["namespace"].as_str().map(|namespace| format!("{namespace}.{name}"));
            let short = name.rsplit('.').next().unwrap_or(name);
            self.named.extend([name.to_owned(), short.to_owned()].into_iter().chain(full).map(|name| (name, schema)));
        }
        Ok(kind)
    }

    fn reference(&mut self, name: &'a str, id: i32) -> Result<Kind, String> {
        let found = self.named.get(name).or_else(|| self.named.get(name.rsplit('.').next()?)).copied();
        let schema = found.filter(|_| !self.open.contains(&name));
        let schema = schema.ok_or_else(|| format!("the type {name} is unknown or contains itself"))?;
        self.open.push(name);
        let kind = self.kind(schema, id);
        self.open.pop();
        kind
    }
}

fn logical(schema: &Json) -> Option<Kind> {
    let name = schema["logicalType"].as_str()?;
    let arrow = match name {
        "decimal" => {
            let (precision, scale) = (schema["precision"].as_u64()?, schema["scale"].as_u64().unwrap_or(0));
            let (digits, places) = (u8::try_from(precision).ok()?, i8::try_from(scale).ok()?);
            let arrow =
                if digits <= 38 { DataType::Decimal128(digits, places) } else { DataType::Decimal256(digits, places) };
            return Some(primitive(&format!("decimal({precision}, {scale})"), arrow));
        }
        "date" => DataType::Date32,
        "time-millis" | "time-micros" => DataType::Time64(TimeUnit::Microsecond),
        "timestamp-millis" | "timestamp-micros" => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
        "local-timestamp-millis" | "local-timestamp-micros" => DataType::Timestamp(TimeUnit::Microsecond, None),
        _ => return None,
    };
    Some(primitive(name, arrow))
}

fn plain(name: &str) -> Option<Kind> {
    let arrow = match name {
        "null" => DataType::Null,
        "boolean" => DataType::Boolean,
        "int" => DataType::Int32,
        "long" => DataType::Int64,
        "float" => DataType::Float32,
        "double" => DataType::Float64,
        "string" | "enum" => DataType::Utf8,
        "bytes" | "fixed" => DataType::Binary,
        _ => return None,
    };
    Some(primitive(name, arrow))
}

fn primitive(name: &str, arrow: DataType) -> Kind {
    Kind::Primitive(name.to_owned(), arrow)
}
