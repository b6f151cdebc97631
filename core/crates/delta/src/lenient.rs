//! Reads the fields of actions as loosely as Spark's JSON reader does, since writers differ in how they spell them.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value as Json;

use crate::{actions::Texts, vector::Vector};

pub(crate) fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// Also one that is quoted or has a fraction of zero. Anything else, or one out of range like a size of -1, says nothing.
pub(crate) fn optional_number<'de, D: Deserializer<'de>, T: TryFrom<i64>>(from: D) -> Result<Option<T>, D::Error> {
    let whole = match Json::deserialize(from)? {
        Json::String(text) => text.trim().parse().ok(),
        other => other.as_i64().or(other.as_f64().filter(|number| number.fract() == 0.0).map(|number| number as i64)),
    };
    Ok(whole.and_then(|whole| whole.try_into().ok()))
}

pub(crate) fn number<'de, D: Deserializer<'de>, T: Default + TryFrom<i64>>(from: D) -> Result<T, D::Error> {
    optional_number(from).map(Option::unwrap_or_default)
}

/// An action that does not say otherwise may have changed rows.
pub(crate) fn changes_data() -> bool {
    true
}

pub(crate) fn data_change<'de, D: Deserializer<'de>>(from: D) -> Result<bool, D::Error> {
    Ok(as_text(Json::deserialize(from)?).is_none_or(|text| text != "false"))
}

/// Any other value stands for its JSON.
fn as_text(value: Json) -> Option<String> {
    match value {
        Json::Null => None,
        Json::String(text) => Some(text),
        other => Some(other.to_string()),
    }
}

pub(crate) fn optional_text<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Json::deserialize(from).map(as_text)
}

pub(crate) fn optional_texts<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Texts>, D::Error> {
    let pairs = Option::<BTreeMap<String, Json>>::deserialize(from)?;
    Ok(pairs.map(|pairs| pairs.into_iter().map(|(key, value)| (key, as_text(value))).collect()))
}

pub(crate) fn texts<'de, D: Deserializer<'de>>(from: D) -> Result<Texts, D::Error> {
    optional_texts(from).map(Option::unwrap_or_default)
}

pub(crate) fn texts_without_nulls<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, String>, D::Error> {
    Ok(texts(from)?.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
}

/// A table can be created without a schema, and get one with its first rows.
pub(crate) fn no_columns() -> String {
    r#"{"type":"struct","fields":[]}"#.to_owned()
}

pub(crate) fn schema<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Ok(optional_text(from)?.filter(|text| !text.is_empty()).unwrap_or_else(no_columns))
}

/// Some checkpoints spell the lack of a vector as one whose fields are all empty.
pub(crate) fn vector<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vector>, D::Error> {
    let vector = Json::deserialize(from)?;
    let is_blank = |key: &str| vector[key].is_null() || vector[key] == "" || vector[key] == 0;
    if vector.is_null()
        || (vector.is_object() && ["storageType", "pathOrInlineDv", "cardinality"].into_iter().all(is_blank))
    {
        return Ok(None);
    }
    Vector::deserialize(vector).map(Some).map_err(D::Error::custom)
}
