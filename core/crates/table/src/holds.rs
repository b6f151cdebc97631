//! Legal holds. Each is a table property, so that every Lakeward process sees it.

use std::collections::BTreeMap;

use lakeward_model::{Edit, Error, Hold, HoldRequest, PlanDetail, Preview, Result};

/// The value is a snapshot id. Any other holds the whole table.
pub const PROPERTY: &str = "lakeward.hold.";
const WHOLE_TABLE: &str = "table";

/// Without their tags.
pub fn among(properties: &BTreeMap<String, String>) -> Vec<Hold> {
    let hold = |(key, value): (&String, &String)| {
        Some(Hold { name: key.strip_prefix(PROPERTY)?.to_owned(), snapshot: value.parse().ok(), tag: None })
    };
    properties.iter().filter_map(hold).collect()
}

pub fn checked_name(request: &HoldRequest) -> Result<String> {
    let name = request.name.trim().to_owned();
    if name.is_empty() || name.len() > 100 || !name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)) {
        return Err(Error::invalid("Name the hold with letters, digits, - and _, like case-2026-17."));
    }
    if request.release && (request.snapshot.is_some() || request.tag) {
        return Err(Error::invalid("Releasing a hold takes only its name."));
    }
    Ok(name)
}

/// The plan's preview, and its receipt's summary. `clean_up` is like `an expiry`.
pub fn describe(name: &str, subject: &str, release: bool, clean_up: &str, edits: Vec<Edit>) -> (Preview, String) {
    let detail = PlanDetail::of_edits(edits);
    if release {
        let summary = format!("The hold {name} would end, and what it kept may be deleted again.");
        let reversibility = format!("can be placed again until {clean_up} runs");
        let preview = Preview::new(&format!("Release the hold {name}"), summary, &reversibility, detail);
        return (preview, format!("Released the hold {name}."));
    }
    let summary = format!("Lakeward would delete nothing of {subject} until the hold {name} is released.");
    let preview = Preview::new(&format!("Place the hold {name}"), summary, "can be released", detail);
    (preview, format!("Placed the hold {name} on {subject}."))
}

/// The property of a new hold, and its edit. Without `snapshot` it holds the whole table.
pub fn place(properties: &BTreeMap<String, String>, name: &str, snapshot: Option<i64>) -> Result<(String, Edit)> {
    let key = format!("{PROPERTY}{name}");
    if properties.contains_key(&key) {
        return Err(Error::refused(format!("There is a hold {name} already. Choose another name.")));
    }
    let value = snapshot.map_or(WHOLE_TABLE.to_owned(), |id| id.to_string());
    let edit = Edit::new(format!("property {key}"), None, Some(value));
    Ok((key, edit))
}

/// The property of a hold that ends, and its edit.
pub fn release(properties: &BTreeMap<String, String>, name: &str) -> Result<(String, Edit)> {
    let key = format!("{PROPERTY}{name}");
    let Some(value) = properties.get(&key) else {
        return Err(Error::not_found(format!(
            "The table has no hold {name}. `lakeward show` lists those that it has."
        )));
    };
    let edit = Edit::new(format!("property {key}"), Some(value.clone()), None);
    Ok((key, edit))
}
