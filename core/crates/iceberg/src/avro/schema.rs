//! A writer's Avro schema, reduced to what decides its bytes, and the ids of its fields.

use std::collections::HashMap;

use serde_json::{Value as Json, json};

use super::damaged;

const MOST_NODES: usize = 100_000;
const MOST_DEPTH: usize = 32;

#[derive(Debug)]
pub(crate) enum Kind {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed(usize),
    Enum(Vec<Json>),
    Union(Vec<Kind>),
    Record(Vec<Field>),
    Array(Box<Kind>),
    Map(Box<Kind>),
}

#[derive(Debug)]
pub(crate) struct Field {
    pub(super) id: Option<i64>,
    pub(super) name: String,
    pub(super) kind: Kind,
    /// Its logical type counts milliseconds, where Iceberg's count microseconds.
    pub(super) is_millis: bool,
}

impl Kind {
    pub(super) fn of(written: &Json) -> Result<Self, String> {
        Parser::default().parse(written)
    }

    /// Gives each field without an id the one that `id_of` has for its parent's id and its name.
    pub(super) fn fill_in_ids(&mut self, parent: Option<i64>, id_of: fn(Option<i64>, &str) -> Option<i64>) {
        match self {
            Self::Union(branches) => branches.iter_mut().for_each(|branch| branch.fill_in_ids(parent, id_of)),
            Self::Array(item) => item.fill_in_ids(parent, id_of),
            Self::Record(fields) => {
                for field in fields {
                    field.id = field.id.or_else(|| id_of(parent, &field.name));
                    if field.id.is_some() {
                        field.kind.fill_in_ids(field.id, id_of);
                    }
                }
            }
            _ => {}
        }
    }

    /// A schema with the same bytes, for the library, which rejects names that other Iceberg writers use.
    pub(super) fn plain(&self, named: &mut usize) -> Json {
        *named += 1;
        let name = format!("t{named}");
        match self {
            Self::Null => "null".into(),
            Self::Boolean => "boolean".into(),
            Self::Int => "int".into(),
            Self::Long => "long".into(),
            Self::Float => "float".into(),
            Self::Double => "double".into(),
            Self::Bytes => "bytes".into(),
            Self::String => "string".into(),
            Self::Fixed(size) => json!({"type": "fixed", "name": name, "size": size}),
            Self::Enum(symbols) => json!({"type": "enum", "name": name, "symbols": symbols}),
            Self::Union(branches) => branches.iter().map(|branch| branch.plain(named)).collect(),
            Self::Record(fields) => {
                let field =
                    |(at, field): (_, &Field)| json!({"name": format!("f{at}"), "type": field.kind.plain(named)});
                json!({"type": "record", "name": name, "fields": fields.iter().enumerate().map(field).collect::<Json>()})
            }
            Self::Array(item) => json!({"type": "array", "items": item.plain(named)}),
            Self::Map(value) => json!({"type": "map", "values": value.plain(named)}),
        }
    }
}

#[derive(Default)]
struct Parser<'a> {
    /// Named types, entered once they are complete, so that a recursive one is an error.
    defined: HashMap<&'a str, &'a Json>,
    nodes: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn parse(&mut self, schema: &'a Json) -> Result<Kind, String> {
        self.nodes += 1;
        self.depth += 1;
        if self.nodes > MOST_NODES || self.depth > MOST_DEPTH {
            return Err("its Avro schema is implausibly large".to_owned());
        }
        let kind = match schema {
            Json::String(name) => self.parse_name(name)?,
            Json::Array(branches) => {
                Kind::Union(branches.iter().map(|branch| self.parse(branch)).collect::<Result<_, _>>()?)
            }
            _ => self.parse_object(schema)?,
        };
        self.depth -= 1;
        Ok(kind)
    }

    fn parse_name(&mut self, name: &str) -> Result<Kind, String> {
        Ok(match name {
            "null" => Kind::Null,
            "boolean" => Kind::Boolean,
            "int" => Kind::Int,
            "long" => Kind::Long,
            "float" => Kind::Float,
            "double" => Kind::Double,
            "bytes" => Kind::Bytes,
            "string" => Kind::String,
            _ => {
                let definition = self.defined.get(without_namespace(name)).copied();
                self.parse(definition.ok_or_else(|| damaged(format!("its schema has the unknown type {name}")))?)?
            }
        })
    }

    fn parse_object(&mut self, schema: &'a Json) -> Result<Kind, String> {
        let incomplete = || damaged("its schema is incomplete");
        let kind = match schema["type"].as_str() {
            Some("record") => {
                let field = |field: &'a Json| -> Result<Field, String> {
                    let name = field["name"].as_str().unwrap_or_default().to_owned();
                    let id = field["field-id"].as_i64().or_else(|| field["field-id"].as_str()?.parse().ok());
                    Ok(Field { id, name, kind: self.parse(&field["type"])?, is_millis: is_millis(&field["type"]) })
                };
                Kind::Record(schema["fields"].as_array().into_iter().flatten().map(field).collect::<Result<_, _>>()?)
            }
            Some("fixed") => {
                Kind::Fixed(schema["size"].as_u64().and_then(|size| size.try_into().ok()).ok_or_else(incomplete)?)
            }
            Some("enum") => Kind::Enum(schema["symbols"].as_array().ok_or_else(incomplete)?.clone()),
            Some("array") => return Ok(Kind::Array(Box::new(self.parse(&schema["items"])?))),
            Some("map") => return Ok(Kind::Map(Box::new(self.parse(&schema["values"])?))),
            _ if schema.is_object() => return self.parse(&schema["type"]),
            _ => return Err(incomplete()),
        };
        self.defined.extend(schema["name"].as_str().map(|name| (without_namespace(name), schema)));
        Ok(kind)
    }
}

fn is_millis(schema: &Json) -> bool {
    match schema {
        Json::Array(branches) => branches.iter().any(is_millis),
        _ => schema["logicalType"].as_str().is_some_and(|name| name.ends_with("-millis")),
    }
}

fn without_namespace(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}
