//! Iceberg tables in Glue and Hive: an entry's parameters hold the pointer, and its columns mirror the schema.

use std::collections::BTreeMap;

use super::Proposal;
use crate::{
    Table,
    spec::{
        metadata::TableMetadata,
        schema::{Field, Primitive, Type},
    },
};

const POINTER: &str = "metadata_location";
/// What the narrowest metastore database holds in one parameter.
const LONGEST_PARAMETER: usize = 4000;
const RESERVED: [&str; 5] = [POINTER, "previous_metadata_location", "table_type", "EXTERNAL", "storage_handler"];

#[derive(Default)]
pub struct MetastoreEdit {
    /// The parameter that holds the pointer, with the value that it must still have. A new table has none.
    pub expected: Option<(&'static str, String)>,
    /// `None` removes one.
    pub parameters: BTreeMap<String, Option<String>>,
    /// Those that only Hive's own engines read, and that Glue's entries do without.
    pub hive_parameters: BTreeMap<String, Option<String>>,
    pub columns: Vec<MetastoreColumn>,
    pub has_new_columns: bool,
    /// For a new table.
    pub location: String,
    /// Hive: rely on the server's own check of the expected value, which old servers skip silently.
    pub lock_free: bool,
}

pub struct MetastoreColumn {
    pub name: String,
    /// In Hive's words.
    pub kind: String,
    pub comment: Option<String>,
    /// Only Glue keeps these.
    pub parameters: BTreeMap<String, String>,
}

/// The current metadata file of an entry with these parameters, if it is an Iceberg table.
pub fn metastore_pointer(parameters: &BTreeMap<String, String>) -> Option<String> {
    let is_iceberg = parameters.get("table_type").is_some_and(|kind| kind.eq_ignore_ascii_case("iceberg"));
    parameters.get(POINTER).filter(|_| is_iceberg).cloned()
}

impl MetastoreEdit {
    /// What an entry has to become for a commit. Without a base, the table is new.
    pub fn of(base: Option<&Table>, next: &Proposal<'_>) -> Self {
        let (before, after, previous) =
            (base.map(|base| &*base.metadata), next.metadata, base.map(Table::metadata_file));
        let own = [
            (POINTER, Some(next.file.to_owned())),
            ("previous_metadata_location", previous.clone()),
            ("table_type", Some("ICEBERG".to_owned())),
        ];
        Self {
            expected: previous.map(|previous| (POINTER, previous)),
            parameters: own.into_iter().map(|(key, value)| (key.to_owned(), value)).collect(),
            hive_parameters: mirrored(before, after),
            columns: after.schema().fields.iter().map(column).collect(),
            has_new_columns: before.is_none_or(|before| before.schema().fields != after.schema().fields),
            location: after.location.clone(),
            lock_free: before.is_some_and(|before| before.property("engine.hive.lock-enabled") == Ok(Some(false))),
        }
    }
}

/// The copies that Java keeps of a table's facts. One that we do not renew is removed rather than left stale.
fn mirrored(before: Option<&TableMetadata>, after: &TableMetadata) -> BTreeMap<String, Option<String>> {
    let was = |key: &String| before.and_then(|before| before.properties.get(key));
    let keys = before.iter().flat_map(|before| before.properties.keys()).chain(after.properties.keys());
    let changed = keys.filter(|key| was(key) != after.properties.get(*key) && !RESERVED.contains(&key.as_str()));
    let properties = changed.map(|key| {
        // Hive's own name for it decides whether dropping the table deletes its files.
        let name = if key == "gc.enabled" { "external.table.purge" } else { key };
        (name.to_owned(), after.properties.get(key).filter(|value| value.len() <= LONGEST_PARAMETER).cloned())
    });
    let head = after.head();
    let total = |key: &str| head.and_then(|head| head.text(key)).map(str::to_owned);
    let facts = [
        ("uuid", after.uuid.clone()),
        ("snapshot-count", Some(after.snapshots.len().to_string())),
        ("current-snapshot-id", head.map(|head| head.id.to_string())),
        ("current-snapshot-timestamp-ms", head.map(|head| head.timestamp_ms.to_string())),
        ("numFiles", total("total-data-files")),
        ("numRows", total("total-records")),
        ("totalSize", total("total-files-size")),
        ("current-snapshot-summary", None),
        ("COLUMN_STATS_ACCURATE", None),
    ];
    let is_reshaped = before.is_some_and(|before| before.layout_ids() != after.layout_ids());
    let layout = ["current-schema", "default-partition-spec", "default-sort-order"]
        .into_iter()
        .filter(|_| is_reshaped)
        .map(|key| (key, None));
    properties.chain(facts.into_iter().chain(layout).map(|(key, value)| (key.to_owned(), value))).collect()
}

fn column(field: &Field) -> MetastoreColumn {
    let parameters =
        [("id", field.id.to_string()), ("optional", (!field.required).to_string()), ("current", true.to_string())];
    MetastoreColumn {
        name: field.name.clone(),
        kind: hive_type(&field.kind),
        comment: field.doc.clone(),
        parameters: parameters.into_iter().map(|(key, value)| (format!("iceberg.field.{key}"), value)).collect(),
    }
}

fn hive_type(kind: &Type) -> String {
    match kind {
        Type::Struct(fields) => format!(
            "struct<{}>",
            fields
                .iter()
                .map(|field| format!("{}:{}", field.name, hive_type(&field.kind)))
                .collect::<Vec<_>>()
                .join(",")
        ),
        Type::List(element) => format!("array<{}>", hive_type(&element.kind)),
        Type::Map(pair) => format!("map<{},{}>", hive_type(&pair[0].kind), hive_type(&pair[1].kind)),
        Type::Primitive(Primitive::Decimal { precision, scale }) => format!("decimal({precision},{scale})"),
        Type::Primitive(Primitive::Long) => "bigint".to_owned(),
        Type::Primitive(Primitive::Timestamp { .. }) => "timestamp".to_owned(),
        Type::Primitive(Primitive::Time | Primitive::Uuid) => "string".to_owned(),
        Type::Primitive(Primitive::Fixed(_) | Primitive::Opaque(_)) => "binary".to_owned(),
        Type::Primitive(same_name) => same_name.to_string(),
    }
}
