//! Table metadata: the JSON document as it was written, and a typed reading of it.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
    io::Read,
    ops::RangeInclusive,
    str::FromStr,
};

use lakeward_model::{Error, LayoutIds, RefKind, Result};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json, json, value::RawValue};

use super::{
    partition::{FIRST_PARTITION_FIELD_ID, Partition, PartitionSpec, SortField, SortOrder},
    retyped::Retyped,
    schema::{Field, Schema},
    snapshot::{MAIN, MetadataLogEntry, Snapshot, SnapshotLogEntry, SnapshotRef, StatisticsFile, string_map},
    transform::Transform,
};
use crate::unpacking::unpacked_length;

/// Each takes about 130 bytes once it is parsed. A snapshot has about 25.
const MOST_VALUES: usize = 10_000_000;
const UNPACKED_BYTES: RangeInclusive<u64> = 32 << 20..=1 << 30;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

#[derive(Clone, Debug)]
pub(crate) struct TableMetadata {
    /// Commits edit this, not the typed fields, so that what we do not know survives them.
    pub(crate) document: Map<String, Json>,
    pub(crate) format_version: u8,
    pub(crate) uuid: Option<String>,
    pub(crate) location: String,
    pub(crate) last_updated_ms: i64,
    pub(crate) last_sequence_number: i64,
    pub(crate) next_row_id: i64,
    /// Oldest first.
    pub(crate) schemas: Vec<Schema>,
    current_schema: usize,
    pub(crate) specs: Vec<PartitionSpec>,
    default_spec: usize,
    pub(crate) retyped: Retyped,
    pub(crate) sort_orders: Vec<SortOrder>,
    pub(crate) default_sort_order_id: i32,
    pub(crate) properties: BTreeMap<String, String>,
    pub(crate) snapshots: Vec<Snapshot>,
    snapshot_index: HashMap<i64, usize>,
    /// Includes main whenever the table has a current snapshot.
    pub(crate) refs: BTreeMap<String, SnapshotRef>,
    pub(crate) snapshot_log: Vec<SnapshotLogEntry>,
    pub(crate) metadata_log: Vec<MetadataLogEntry>,
    /// Early writers kept no log of metadata files, not even an empty one.
    pub(crate) keeps_log: bool,
    pub(crate) statistics: Vec<StatisticsFile>,
    /// How the document contradicts itself, if it does. It can then be shown but not changed.
    pub(crate) contradiction: Option<String>,
}

impl TableMetadata {
    /// Reads a metadata file, gzipped or not. The error is the cause alone.
    pub(crate) fn parse(file: &[u8]) -> Result<Self, String> {
        Self::from_document(serde_json::from_slice(&inflate(file)?).map_err(bad_json)?)
    }

    /// Reads all but the snapshots and the snapshot log, which are most of a file. Of the metadata log it reads
    /// the newest entries, up to that many.
    pub(crate) fn parse_outline(file: &[u8], most_logged: usize) -> Result<Self, String> {
        let text = inflate(file)?;
        let parts: HashMap<String, &RawValue> = serde_json::from_slice(&text).map_err(bad_json)?;
        let wanted = parts.into_iter().filter(|(key, _)| !matches!(key.as_str(), "snapshots" | "snapshot-log"));
        let read = |key: &str, raw: &RawValue| match key {
            "metadata-log" if raw.get().starts_with('[') => {
                let log: Vec<&RawValue> = serde_json::from_str(raw.get())?;
                let newest = &log[log.len().saturating_sub(most_logged)..];
                newest.iter().map(|entry| serde_json::from_str::<Json>(entry.get())).collect()
            }
            _ => serde_json::from_str::<Json>(raw.get()),
        };
        let document: Result<_, _> = wanted.map(|(key, raw)| read(&key, raw).map(|value| (key, value))).collect();
        Self::from_document(document.map_err(bad_json)?)
    }

    pub(crate) fn from_document(document: Map<String, Json>) -> Result<Self, String> {
        let format_version = required(&document, "format-version")?;
        if !(1..=3).contains(&format_version) {
            return Err(format!("it has Iceberg format version {format_version}, and Lakeward knows versions 1 to 3"));
        }
        let (schemas, current_schema) = read_schemas(&document)?;
        let (specs, default_spec) = read_specs(&document, &schemas, current_schema)?;
        let snapshots: Vec<Snapshot> = list(&document, "snapshots")?;
        let last_commit_ms = snapshots.iter().map(|snapshot| snapshot.timestamp_ms).max();
        let mut statistics: Vec<StatisticsFile> = list(&document, "statistics")?;
        statistics.extend(list(&document, "partition-statistics")?);
        let mut metadata = Self {
            format_version,
            uuid: optional(&document, "table-uuid")?,
            location: required(&document, "location")?,
            last_updated_ms: optional(&document, "last-updated-ms")?.or(last_commit_ms).unwrap_or(0),
            last_sequence_number: optional(&document, "last-sequence-number")?.unwrap_or(0),
            next_row_id: optional(&document, "next-row-id")?.unwrap_or(0),
            schemas,
            current_schema,
            specs,
            default_spec,
            retyped: Retyped::default(),
            sort_orders: list(&document, "sort-orders")?,
            default_sort_order_id: optional(&document, "default-sort-order-id")?.unwrap_or(0),
            properties: string_map(document.get("properties").unwrap_or(&Json::Null))
                .map_err(|cause| format!("its \"properties\" is invalid ({cause})"))?,
            snapshot_index: snapshots.iter().enumerate().map(|(index, snapshot)| (snapshot.id, index)).collect(),
            snapshots,
            refs: optional(&document, "refs")?.unwrap_or_default(),
            snapshot_log: list(&document, "snapshot-log")?,
            metadata_log: list(&document, "metadata-log")?,
            keeps_log: document.contains_key("metadata-log"),
            statistics,
            contradiction: None,
            document,
        };
        metadata.retyped = Retyped::of(&metadata);
        // Some writers give an empty table a main branch that points at no snapshot.
        metadata.refs.retain(|name, target| name != MAIN || target.snapshot_id != -1);
        let current = optional::<i64>(&metadata.document, "current-snapshot-id")?.filter(|id| *id != -1);
        if let Some(snapshot_id) = current {
            metadata.refs.entry(MAIN.to_owned()).or_insert(SnapshotRef::new(RefKind::Branch, snapshot_id));
        }
        metadata.contradiction = metadata.find_contradiction(current);
        Ok(metadata)
    }

    fn find_contradiction(&self, current: Option<i64>) -> Option<String> {
        if current != self.head_id() {
            return Some("current-snapshot-id and the main branch disagree".to_owned());
        }
        if self.snapshot_index.len() != self.snapshots.len() {
            return Some("two snapshots have the same id".to_owned());
        }
        // Both lists are sorted by id.
        if self.schemas.windows(2).any(|pair| pair[0].schema_id == pair[1].schema_id && pair[0] != pair[1]) {
            return Some("two schemas have the same id".to_owned());
        }
        if self.specs.windows(2).any(|pair| pair[0].spec_id == pair[1].spec_id && pair[0] != pair[1]) {
            return Some("two partition specs have the same id".to_owned());
        }
        let newest = self.snapshots.iter().map(|snapshot| snapshot.sequence_number).max();
        if self.format_version > 1 && newest > Some(self.last_sequence_number) {
            return Some("a snapshot's sequence number is above last-sequence-number".to_owned());
        }
        let (name, target) = self.refs.iter().find(|(_, target)| self.snapshot(target.snapshot_id).is_none())?;
        Some(format!("{name} points at snapshot {}, which is not listed", target.snapshot_id))
    }

    pub(crate) fn schema(&self) -> &Schema {
        &self.schemas[self.current_schema]
    }

    pub(crate) fn schema_by_id(&self, id: i32) -> Option<&Schema> {
        self.schemas.iter().find(|schema| schema.schema_id == id)
    }

    /// The current one, if the snapshot names none that is still there.
    pub(crate) fn schema_of(&self, snapshot: &Snapshot) -> &Schema {
        snapshot.schema_id.and_then(|id| self.schema_by_id(id)).unwrap_or(self.schema())
    }

    /// The top-level columns, all optional, and then the dropped ones. One whose name is taken gets a longer one.
    pub(crate) fn columns_ever(&self) -> Vec<Field> {
        let mut columns: Vec<Field> = Vec::new();
        for field in self.schemas_newest_first().flat_map(|schema| &schema.fields) {
            if columns.iter().all(|other| other.id != field.id) {
                let mut column = field.optional();
                while columns.iter().any(|other| other.name == column.name) {
                    column.name = format!("{}_dropped_{}", column.name, field.id);
                }
                columns.push(column);
            }
        }
        columns
    }

    /// The current schema, then the others from the newest back: where to look for a dropped column.
    pub(crate) fn schemas_newest_first(&self) -> impl Iterator<Item = &Schema> {
        std::iter::once(self.schema()).chain(self.schemas.iter().rev())
    }

    /// A column's path, also if it has been dropped.
    pub(crate) fn column_name(&self, id: Option<i32>) -> String {
        let Some(id) = id else { return "several columns".to_owned() };
        match self.schemas_newest_first().find_map(|schema| schema.placed(id)) {
            Some(placed) if self.schema().field(id).is_some() => placed.path,
            Some(placed) => format!("{} (dropped)", placed.path),
            None => format!("field {id} (dropped)"),
        }
    }

    pub(crate) fn spec(&self) -> &PartitionSpec {
        &self.specs[self.default_spec]
    }

    pub(crate) fn spec_by_id(&self, id: i32) -> Option<&PartitionSpec> {
        self.specs.iter().find(|spec| spec.spec_id == id)
    }

    /// Like `ts_day=2026-12-25 / region=us`; empty if unpartitioned.
    pub(crate) fn partition_label(&self, partition: &Partition) -> String {
        self.spec_of(partition).map(|spec| spec.pairs(partition).join(" / ")).unwrap_or_default()
    }

    /// The label, or a word for the one partition of an unpartitioned table.
    pub(crate) fn partition_name(&self, partition: &Partition) -> String {
        Some(self.partition_label(partition))
            .filter(|label| !label.is_empty())
            .unwrap_or_else(|| "unpartitioned".to_owned())
    }

    pub(crate) fn partition_key(&self, partition: &Partition) -> String {
        self.spec_of(partition).map(|spec| spec.key(partition)).unwrap_or_default()
    }

    pub(crate) fn snapshot(&self, id: i64) -> Option<&Snapshot> {
        self.snapshot_index.get(&id).map(|index| &self.snapshots[*index])
    }

    /// About how much memory it takes.
    pub(crate) fn held_bytes(&self) -> usize {
        let fields: usize = self.schemas.iter().map(|schema| schema.fields.len()).sum();
        1000 * (8 + fields + self.metadata_log.len() + 6 * self.snapshots.len())
    }

    pub(crate) fn head_id(&self) -> Option<i64> {
        self.refs.get(MAIN).map(|main| main.snapshot_id)
    }

    pub(crate) fn head(&self) -> Option<&Snapshot> {
        self.snapshot(self.head_id()?)
    }

    /// A branch's name and head; main, unless another is named. Only main can be without a head.
    pub(crate) fn branch<'a>(&self, name: Option<&'a str>) -> Result<(&'a str, Option<&Snapshot>)> {
        let name = name.map(str::trim).filter(|name| !name.is_empty()).unwrap_or(MAIN);
        match self.refs.get(name) {
            Some(target) if target.kind == RefKind::Tag => {
                Err(Error::refused(format!("{name} is a tag, and this needs a branch.")))
            }
            None if name != MAIN => Err(Error::not_found(format!(
                "The table has no branch {name}. `lakeward show` lists those that it has."
            ))),
            target => Ok((name, target.and_then(|target| self.snapshot(target.snapshot_id)))),
        }
    }

    /// The snapshot that a plan was made from, provided that it is still in the branch's history.
    pub(crate) fn planned_on(&self, branch: &str, id: i64) -> Result<&Snapshot> {
        let head = self.refs.get(branch).map_or(-1, |head| head.snapshot_id);
        self.ancestry(head).find(|snapshot| snapshot.id == id).ok_or_else(|| {
            Error::stale(format!(
                "Snapshot {id}, from which the plan was made, is no longer in the history of {branch}."
            ))
            .unchanged()
        })
    }

    pub(crate) fn layout_ids(&self) -> LayoutIds {
        LayoutIds { schema: self.schema().schema_id, spec: self.spec().spec_id, sort_order: self.default_sort_order_id }
    }

    pub(crate) fn sort_order(&self, id: i32) -> &[SortField] {
        self.sort_orders.iter().find(|order| order.order_id == id).map_or(&[], |order| &order.fields)
    }

    /// The entries of one of the document's lists.
    pub(crate) fn listed(&self, list: &str) -> impl Iterator<Item = &Json> + use<'_> {
        self.document.get(list).and_then(Json::as_array).into_iter().flatten()
    }

    /// A schema as the document spells it.
    pub(crate) fn schema_json(&self, id: i32) -> Option<&Json> {
        let listed = self.listed("schemas");
        listed
            .chain(self.document.get("schema"))
            .find(|schema| schema["schema-id"].as_i64().unwrap_or(0) == i64::from(id))
    }

    /// Like `day(ts), region`.
    pub(crate) fn describe_spec(&self, id: i32) -> String {
        let fields = self
            .spec_by_id(id)
            .into_iter()
            .flat_map(|spec| &spec.fields)
            .filter(|field| field.transform != Transform::Void);
        let terms: Vec<_> = fields.map(|field| field.transform.describe(&self.column_name(field.source_id))).collect();
        if terms.is_empty() { "unpartitioned".to_owned() } else { terms.join(", ") }
    }

    /// Like `region, ts DESC`.
    pub(crate) fn describe_sort_order(&self, id: i32) -> String {
        let terms: Vec<_> =
            self.sort_order(id).iter().map(|field| field.describe(&self.column_name(field.source_id))).collect();
        if terms.is_empty() { "unsorted".to_owned() } else { terms.join(", ") }
    }

    pub(crate) fn parent(&self, snapshot: &Snapshot) -> Option<&Snapshot> {
        self.snapshot(snapshot.parent_id?)
    }

    /// A snapshot and its retained ancestors, newest first. It ends even if parents form a loop.
    pub(crate) fn ancestry(&self, id: i64) -> impl Iterator<Item = &Snapshot> {
        std::iter::successors(self.snapshot(id), |snapshot| self.parent(snapshot)).take(self.snapshots.len())
    }

    /// A snapshot counts as its own ancestor.
    pub(crate) fn is_ancestor(&self, ancestor: i64, of: i64) -> bool {
        self.ancestry(of).any(|snapshot| snapshot.id == ancestor)
    }

    /// A typed property. One that is set but cannot be read is an error, never the default.
    pub(crate) fn property<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        let parse = |value: &String| {
            value.trim().to_lowercase().parse().map_err(|_| {
                Error::refused(format!(
                    "The table property {key} has the invalid value \"{value}\". Correct or unset it."
                ))
            })
        };
        self.properties.get(key).map(parse).transpose()
    }

    /// The time for a commit made now. Java refuses metadata whose logs run backwards.
    pub(crate) fn commit_time(&self, now_ms: i64) -> i64 {
        let logged = self.snapshot_log.last().map(|entry| entry.timestamp_ms);
        now_ms.max(self.last_updated_ms).max(logged.unwrap_or(0))
    }
}

/// Unpacks gzip, which is known by its first bytes and not by the file's name, and refuses what is too large to parse.
pub(crate) fn inflate(file: &[u8]) -> Result<Cow<'_, [u8]>, String> {
    let text = if file.starts_with(&[0x1F, 0x8B]) {
        Cow::Owned(gunzip(file)?)
    } else {
        Cow::Borrowed(file.strip_prefix(BYTE_ORDER_MARK).unwrap_or(file))
    };
    if text.len() > MOST_VALUES && text.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count() > MOST_VALUES {
        return Err("it has over 10 million values, which is Lakeward's limit".to_owned());
    }
    Ok(text)
}

fn gunzip(file: &[u8]) -> Result<Vec<u8>, String> {
    let unpacked = || flate2::read::MultiGzDecoder::new(file);
    let damaged = |cause| format!("its gzip stream is truncated or damaged ({cause})");
    // Deflate shrinks at most 1,032-fold, so a small file need not be measured.
    let length = match file.len() as u64 * 1032 {
        most if most <= *UNPACKED_BYTES.start() => 0,
        _ => unpacked_length(unpacked(), file.len(), UNPACKED_BYTES).map_err(damaged)??,
    };
    let mut text = Vec::with_capacity(length);
    unpacked().read_to_end(&mut text).map_err(damaged)?;
    Ok(text)
}

pub(crate) fn bad_json(cause: serde_json::Error) -> String {
    if cause.is_eof() {
        format!("it is truncated ({cause})")
    } else {
        format!("it is not valid table metadata ({cause})")
    }
}

fn optional<T: DeserializeOwned>(document: &Map<String, Json>, key: &str) -> Result<Option<T>, String> {
    let value = document.get(key).filter(|value| !value.is_null());
    value.map(T::deserialize).transpose().map_err(|cause| format!("its \"{key}\" is invalid ({cause})"))
}

fn required<T: DeserializeOwned>(document: &Map<String, Json>, key: &str) -> Result<T, String> {
    optional(document, key)?.ok_or_else(|| format!("it has no \"{key}\""))
}

fn list<T: DeserializeOwned>(document: &Map<String, Json>, key: &str) -> Result<Vec<T>, String> {
    Ok(optional(document, key)?.unwrap_or_default())
}

fn read_schemas(document: &Map<String, Json>) -> Result<(Vec<Schema>, usize), String> {
    let mut schemas: Vec<Schema> = list(document, "schemas")?;
    if schemas.is_empty() {
        return Ok((vec![required(document, "schema")?], 0));
    }
    schemas.sort_by_key(|schema| schema.schema_id);
    let id = match schemas.as_slice() {
        [only] => optional(document, "current-schema-id")?.unwrap_or(only.schema_id),
        _ => required(document, "current-schema-id")?,
    };
    let current = schemas.iter().position(|schema| schema.schema_id == id);
    Ok((schemas, current.ok_or_else(|| format!("its current schema, {id}, is not listed"))?))
}

fn read_specs(
    document: &Map<String, Json>,
    schemas: &[Schema],
    current: usize,
) -> Result<(Vec<PartitionSpec>, usize), String> {
    let mut specs: Vec<PartitionSpec> = list(document, "partition-specs")?;
    let id = match specs.as_slice() {
        [] if document.contains_key("partition-specs") => {
            specs.push(PartitionSpec { spec_id: 0, fields: list(document, "partition-spec")? });
            0
        }
        [] => {
            specs.push(PartitionSpec { spec_id: 0, fields: required(document, "partition-spec")? });
            0
        }
        [only] => optional(document, "default-spec-id")?.unwrap_or(only.spec_id),
        _ => required(document, "default-spec-id")?,
    };
    specs.sort_by_key(|spec| spec.spec_id);
    let source = |id: i32| -> Option<&Field> {
        schemas[current].field(id).or_else(|| schemas.iter().rev().find_map(|schema| schema.field(id)))
    };
    for (implicit_id, field) in specs.iter_mut().flat_map(|spec| (FIRST_PARTITION_FIELD_ID..).zip(&mut spec.fields)) {
        if field.field_id == 0 {
            field.field_id = implicit_id;
        }
        field.result_type =
            field.transform.result_type(field.source_id.and_then(source).and_then(|f| f.kind.primitive()));
    }
    let default = specs.iter().position(|spec| spec.spec_id == id);
    Ok((specs, default.ok_or_else(|| format!("its default partition spec, {id}, is not listed"))?))
}

/// A spec's fields as manifests and table metadata spell them.
pub(crate) fn spec_fields_json(spec: &PartitionSpec) -> Json {
    let fields = spec.fields.iter().map(|field| {
        json!({"name": field.name, "transform": field.transform.to_string(), "source-id": field.source_id, "field-id": field.field_id})
    });
    fields.collect()
}
