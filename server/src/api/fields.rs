//! An operation's fields as a path and a query spell them, and the check that none is misspelt.

use lakeward_model::{ActionKind, Error, Result, ValueKind};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

/// In a query, its two numbers stand by themselves.
const PAGING: &str = "paging";
const PAGING_FIELDS: [&str; 2] = ["page", "size"];

pub(super) struct Field {
    pub(super) name: String,
    pub(super) schema: Value,
    pub(super) is_required: bool,
}

pub(super) fn fields_of<O: JsonSchema>() -> Vec<Field> {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<O>().to_value();
    let is_required = |name: &String| schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
    let properties =
        schema["properties"].as_object().into_iter().flatten().flat_map(|(name, own)| match name.as_str() {
            PAGING => Vec::from_iter(own["properties"].as_object().into_iter().flatten()),
            _ => vec![(name, own)],
        });
    properties
        .map(|(name, own)| Field { name: name.clone(), schema: own.clone(), is_required: is_required(name) })
        .collect()
}

/// `texts` are the path's and the query's fields, and `given` those of the body.
pub(super) fn read<O: Serialize + DeserializeOwned>(
    fields: &[Field],
    texts: Vec<(String, String)>,
    mut given: Map<String, Value>,
) -> Result<O> {
    for (name, text) in texts {
        let field = fields.iter().find(|field| field.name == name).ok_or_else(|| unknown(&name))?;
        let is = |kind: &str| field.schema["type"] == kind || field.schema["type"][0] == kind;
        let value = match is("integer") || is("boolean") {
            true => {
                serde_json::from_str(&text).map_err(|_| Error::invalid(format!("Cannot use \"{text}\" for {name}.")))?
            }
            false => Value::String(text),
        };
        let holder = match PAGING_FIELDS.contains(&name.as_str()) {
            true => given.entry(PAGING).or_insert_with(|| json!({})).as_object_mut().ok_or_else(|| unknown(&name))?,
            false => &mut given,
        };
        match holder.get_mut(&name) {
            Some(Value::Array(earlier)) => earlier.push(value),
            Some(_) => return Err(Error::invalid(format!("{name} is given twice."))),
            None => drop(holder.insert(name, if is("array") { json!([value]) } else { value })),
        }
    }
    let given = Value::Object(given);
    let operation =
        O::deserialize(&given).map_err(|cause| Error::invalid(format!("Cannot use the request: {cause}.")))?;
    dropped(&given, &json!(operation)).map_or(Ok(operation), |name| Err(unknown(&name)))
}

/// The first field that was given and not understood. A misspelt `older_than` must not fall back to the default age.
fn dropped(given: &Value, understood: &Value) -> Option<String> {
    given.as_object()?.iter().find_map(|(name, value)| match understood.get(name) {
        Some(own) => dropped(value, own).map(|inner| format!("{name}.{inner}")),
        // Some fields are left out while they have their default.
        None if value.is_null() || (*value == false && is_flag(name)) => None,
        None => Some(name.clone()),
    })
}

fn is_flag(field: &str) -> bool {
    let mut options = ActionKind::changes().flat_map(ActionKind::options);
    options.any(|option| option.field == field && option.value == ValueKind::Flag)
}

fn unknown(name: &str) -> Error {
    Error::invalid(format!("This operation has no field {name}. {}/openapi.json lists those that it has.", super::ROOT))
}

/// The opposite of [`read`], for a query.
pub(super) fn texts(fields: Map<String, Value>) -> Vec<(String, String)> {
    let spelt = |(name, value): (String, Value)| match value {
        Value::Null => Vec::new(),
        Value::Object(inner) => texts(inner),
        Value::Array(items) => items.iter().map(|item| (name.clone(), text(item))).collect(),
        single => vec![(name, text(&single))],
    };
    fields.into_iter().flat_map(spelt).collect()
}

pub(super) fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
