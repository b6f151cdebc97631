//! Hides the values of rows in a metadata file of any format.

use lakeward_model::{row_values::may_hold_values, secrets::HIDDEN};
use serde_json::Value as Json;

/// Returns whether there were any. The formats have left the statistics of files out already.
pub(crate) fn hide_values(document: &mut Json) -> bool {
    let mut found = false;
    match document {
        Json::Array(items) => {
            for item in items {
                found |= hide_values(item);
            }
        }
        Json::Object(fields) => {
            for (key, value) in fields {
                found |= match (key.as_str(), value) {
                    // Iceberg's, Delta's and Hudi's accounts of a commit.
                    ("summary" | "commitInfo", account @ Json::Object(_)) => hide_unless(account, "", &is_harmless),
                    ("extraMetadata", account) => {
                        hide_unless(account, "", &|key| matches!(key, "schema" | "latest_schema"))
                    }
                    ("tags" | "stats_parsed", value @ Json::Object(_)) => hide_unless(value, "", &is_delta_tag),
                    ("domainMetadata", domain) if !is_deltas_own(domain) => {
                        hide_unless(domain, "", &|key| key != "configuration")
                    }
                    ("blob-metadata", Json::Array(blobs)) => {
                        let is_harmless = |key: &str| !key.starts_with("properties.") || key == "properties.ndv";
                        blobs.iter_mut().fold(false, |found, blob| hide_unless(blob, "", &is_harmless) | found)
                    }
                    (_, other) => hide_values(other),
                };
            }
        }
        _ => {}
    }
    found
}

fn is_harmless(key: &str) -> bool {
    !may_hold_values(key)
}

fn is_delta_tag(key: &str) -> bool {
    key.ends_with("INSERTION_TIME") || matches!(key, "OPTIMIZE_TARGET_SIZE" | "ICEBERG_COMPAT_VERSION")
}

fn is_deltas_own(domain: &Json) -> bool {
    domain["domain"].as_str().is_some_and(|name| name.starts_with("delta."))
}

/// `path` has the keys that lead to the value, joined with dots.
fn hide_unless(value: &mut Json, path: &str, is_harmless: &dyn Fn(&str) -> bool) -> bool {
    if let Json::Object(fields) = value {
        let mut found = false;
        for (key, field) in fields {
            found |= hide_unless(field, format!("{path}.{key}").trim_start_matches('.'), is_harmless);
        }
        return found;
    }
    let is_empty = value.is_null() || matches!(value.as_str(), Some("" | "[]" | HIDDEN));
    if is_empty || is_harmless(path) {
        return false;
    }
    *value = HIDDEN.into();
    true
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_formats_values_are_hidden_and_its_counts_stay() {
        let document = |value: &str| {
            json!({
                "snapshots": [{"summary": {"added-records": "2", "highest-id": value}}],
                "statistics": [{"blob-metadata": [{"fields": [1], "properties": {"ndv": "2", "max": value}}]}],
                "commitInfo": {"operation": "DELETE", "operationParameters": {"mode": "Append", "predicate": value}},
                "add": {"path": "a.parquet", "tags": {"INSERTION_TIME": "1", "highest": value}},
                "domainMetadata": {"domain": "etl", "configuration": value},
                "extraMetadata": {"schema": "{}", "deltastreamer.checkpoint.key": value},
                "properties": {"summary": "orders", "tags": "finance"},
            })
        };
        let mut shown = document("jane");
        assert!(hide_values(&mut shown));
        assert_eq!(shown, document(HIDDEN));
        assert!(!hide_values(&mut shown));
    }
}
