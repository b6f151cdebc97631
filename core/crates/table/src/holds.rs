//! Legal holds. Each is a table property, so that every Lakeward process sees it.

use std::collections::BTreeMap;

use lakeward_model::{Error, Hold, HoldRequest, Result};

/// The value is a snapshot id. Any other holds the whole table.
pub const PROPERTY: &str = "lakeward.hold.";
pub const WHOLE_TABLE: &str = "table";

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

/// A plan's title and summary, and its receipt's summary.
pub fn wording(name: &str, subject: &str, release: bool) -> [String; 3] {
    match release {
        true => [
            format!("Release the hold {name}"),
            format!("The hold {name} would end, and what it kept may be deleted again."),
            format!("Released the hold {name}."),
        ],
        false => [
            format!("Place the hold {name}"),
            format!("Lakeward would delete nothing of {subject} until the hold {name} is released."),
            format!("Placed the hold {name} on {subject}."),
        ],
    }
}

pub fn taken(name: &str) -> Error {
    Error::refused(format!("There is a hold {name} already. Choose another name."))
}

pub fn absent(name: &str) -> Error {
    Error::not_found(format!("The table has no hold {name}. `lakeward show` lists those that it has."))
}
