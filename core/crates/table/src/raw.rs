//! A metadata file as text that is safe to show.

use lakeward_model::{Paging, RawMetadata, secrets};
use serde_json::Value as Json;

/// JavaScript's numbers are exact up to here.
const LARGEST_EXACT: u64 = (1 << 53) - 1;

pub fn raw_metadata(file: &str, mut document: Json, paging: Paging) -> RawMetadata {
    quote_ids(&mut document, false);
    hide_secrets(&mut document, "");
    let text = format!("{document:#}");
    RawMetadata { file: file.to_owned(), lines: paging.cut(text.lines().collect()).map(str::to_owned) }
}

/// Turns snapshot ids, and any other integer that a browser would round, into strings.
fn quote_ids(value: &mut Json, is_id: bool) {
    match value {
        Json::Number(number) if is_id || number.as_i128().is_some_and(|n| n.unsigned_abs() > LARGEST_EXACT.into()) => {
            *value = number.to_string().into();
        }
        Json::Array(items) => items.iter_mut().for_each(|item| quote_ids(item, false)),
        Json::Object(fields) => fields.iter_mut().for_each(|(key, item)| quote_ids(item, key.ends_with("snapshot-id"))),
        _ => {}
    }
}

fn hide_secrets(value: &mut Json, key: &str) {
    match value {
        Json::String(text) if key == "encrypted-key-metadata" || secrets::shown(key, text) != text => {
            *text = secrets::HIDDEN.to_owned()
        }
        Json::Number(_) if secrets::is_secret(key) => *value = secrets::HIDDEN.into(),
        Json::Array(items) => items.iter_mut().for_each(|item| hide_secrets(item, key)),
        Json::Object(fields) => fields.iter_mut().for_each(|(key, item)| hide_secrets(item, key)),
        _ => {}
    }
}
