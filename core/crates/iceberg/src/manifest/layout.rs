//! Building blocks for the Avro schemas of manifests: each field with its id, type and value.

use apache_avro::types::Value as Avro;
use serde_json::{Value as Json, json};

use super::ByField;
use crate::avro;

/// A record type over rows of `T`. Declaring a field and reading its value in one place keeps
/// the schema and the records from drifting apart.
pub(super) struct Layout<'a, T> {
    name: String,
    fields: Vec<Json>,
    readers: Vec<Reader<'a, T>>,
}

type Reader<'a, T> = Box<dyn Fn(&T) -> Avro + 'a>;

impl<'a, T: 'a> Layout<'a, T> {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.to_owned(), fields: Vec::new(), readers: Vec::new() }
    }

    pub(super) fn required(&mut self, id: i32, name: &str, kind: impl Into<Json>, read: impl Fn(&T) -> Avro + 'a) {
        self.add(name, json!({"type": kind.into(), "field-id": id}), Box::new(read));
    }

    pub(super) fn optional(
        &mut self,
        id: i32,
        name: &str,
        kind: impl Into<Json>,
        read: impl Fn(&T) -> Option<Avro> + 'a,
    ) {
        let field = json!({"type": ["null", kind.into()], "default": null, "field-id": id});
        self.add(name, field, Box::new(move |row| avro::optional(read(row))));
    }

    /// A field that is optional in version 1 and required afterwards.
    pub(super) fn number(
        &mut self,
        required: bool,
        id: i32,
        name: &str,
        kind: &'a str,
        read: impl Fn(&T) -> Option<i64> + 'a,
    ) {
        let value = move |row: &T| {
            read(row).map(|number| if kind == "int" { Avro::Int(number as i32) } else { Avro::Long(number) })
        };
        if required {
            self.required(id, name, kind, move |row| value(row).unwrap_or(Avro::Null));
        } else {
            self.optional(id, name, kind, value);
        }
    }

    /// A map keyed by field id; `ids` are its own and its key's, and the value's follows the key's.
    pub(super) fn by_field<V: Clone + Into<Avro> + 'a>(
        &mut self,
        (id, key_id): (i32, i32),
        name: &str,
        kind: &str,
        read: impl Fn(&T) -> Option<&ByField<V>> + 'a,
    ) {
        let fields = json!([
            {"name": "key", "type": "int", "field-id": key_id},
            {"name": "value", "type": kind, "field-id": key_id + 1},
        ]);
        let items = json!({"type": "record", "name": format!("k{key_id}_v{}", key_id + 1), "fields": fields});
        self.optional(id, name, json!({"type": "array", "logicalType": "map", "items": items}), move |row| {
            let pairs = read(row).filter(|map| !map.is_empty())?.iter();
            Some(Avro::Array(pairs.map(|(key, value)| avro::record([Avro::Int(*key), value.clone().into()])).collect()))
        });
    }

    fn add(&mut self, name: &str, mut field: Json, read: Reader<'a, T>) {
        avro::name_field(&mut field, name, &self.fields);
        self.fields.push(field);
        self.readers.push(read);
    }

    pub(super) fn schema(&self) -> Json {
        json!({"type": "record", "name": self.name, "fields": self.fields})
    }

    pub(super) fn record(&self, row: &T) -> Avro {
        avro::record(self.readers.iter().map(|read| read(row)))
    }
}

pub(super) fn array(element_id: i32, items: impl Into<Json>) -> Json {
    json!({"type": "array", "items": items.into(), "element-id": element_id})
}
