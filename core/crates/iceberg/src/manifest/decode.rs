//! Decodes manifest lists and manifests by field id, whatever version or engine wrote them.
//! Errors are the cause alone.

use lakeward_model::{EntryStatus, FileContent};

use super::{ByField, DataFile, Entry, FieldSummary, FileDetail, ManifestFile, names};
use crate::{
    avro::{Container, Datum, Record},
    spec::{
        metadata::TableMetadata,
        partition::{Partition, PartitionField, PartitionSpec},
        reserved::DELETED_FILE_PATH,
        schema::{Field, Primitive, Schema},
        transform::Transform,
        value::{Encoding, Value},
    },
};

/// The rows of a file whose entry has the count -1, as Java's early imports of Avro files gave.
pub(crate) const UNCOUNTED: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Depth {
    /// Without [`DataFile::detail`].
    Outline,
    Full,
}

pub(crate) fn decode_list(file: &[u8]) -> Result<Vec<ManifestFile>, String> {
    Container::open(file)?.with_ids(names::in_list).decode(|record| {
        let number = |id| record.long(id);
        let summary = |summary: Record<'_>| {
            let is_not_false = |flag: Datum<'_>| !matches!(flag, Datum::Boolean(false));
            Some(FieldSummary {
                contains_null: summary.get(509).is_none_or(is_not_false),
                contains_nan: summary.get(518).map(is_not_false),
                lower: binary(summary, 510),
                upper: binary(summary, 511),
            })
        };
        Ok(ManifestFile {
            path: text(record, 500).ok_or("an entry has no manifest_path (field 500)")?,
            length: unsigned(record, 501, "manifest_length")?,
            spec_id: unsigned(record, 502, "partition_spec_id")?,
            holds_deletes: match number(517) {
                None | Some(0) => false,
                Some(1) => true,
                Some(other) => return Err(format!("a manifest has the unknown content type {other}")),
            },
            sequence_number: number(515).unwrap_or(0),
            min_sequence_number: number(516).unwrap_or(0),
            added_snapshot_id: number(503),
            file_counts: [504, 505, 506].map(number),
            row_counts: [512, 513, 514].map(|id| number(id).filter(|rows| *rows >= 0)),
            partitions: record.get(507).map(|_| record.records(507, summary)).transpose()?,
            key_metadata: binary(record, 519),
            first_row_id: number(520),
            unknown_field: record.unknown_field(|id| (500..=520).contains(&id)),
        })
    })
}

pub(crate) fn decode_manifest(
    file: &[u8],
    manifest: &ManifestFile,
    metadata: &TableMetadata,
    depth: Depth,
) -> Result<Vec<Entry>, String> {
    let spec = metadata.spec_by_id(manifest.spec_id);
    let spec =
        spec.ok_or_else(|| format!("it uses partition spec {}, which the table does not list", manifest.spec_id))?;
    let container = Container::open(file)?.with_ids(names::in_manifest);
    let written = written_schema(container.header("schema"), manifest, metadata);
    let of_partitions = written.as_ref().and_then(|written| metadata.former_schema_of_partitions(written, spec));
    let of_bounds = written.as_ref().and_then(|written| metadata.former_schema_of_bounds(written));
    let spec = metadata.spec_under(of_partitions, spec.spec_id).unwrap_or(spec);
    let mut entries = container.decode(|record| {
        let mut entry = decode_entry(record, manifest, spec, depth)?;
        entry.file.partition.former_schema = of_partitions;
        if let Some(detail) = &mut entry.file.detail {
            detail.former_schema = of_bounds;
        }
        Ok(entry)
    })?;
    // An Avro file that was cut between two blocks is still a valid Avro file. At its recorded length, it was miscounted.
    let listed = manifest.file_counts.iter().flatten().fold(0, |sum: i64, count| sum.saturating_add(*count));
    let lacks_entries = (entries.len() as i64) < listed && file.len() as u64 != manifest.length;
    if lacks_entries || (manifest.file_counts.contains(&None) && (file.len() as u64) < manifest.length) {
        return Err("it is truncated: it holds less than its manifest list records".to_owned());
    }
    if manifest.first_row_id.is_some() && entries.iter().any(|entry| entry.is_live() && entry.file.rows == UNCOUNTED) {
        return Err("an entry has no record_count (field 103), so the row ids after it are unknown".to_owned());
    }
    inherit_row_ids(&mut entries, manifest.first_row_id);
    Ok(entries)
}

/// The schema under which a manifest was written, in a table where that matters.
fn written_schema(header: Option<&str>, manifest: &ManifestFile, metadata: &TableMetadata) -> Option<Schema> {
    if metadata.retyped.is_empty() {
        return None;
    }
    // DuckDB has put the schema of the manifest itself there.
    let is_tables = |field: &Field| {
        metadata.schemas.iter().any(|schema| schema.field(field.id).is_some_and(|own| own.name == field.name))
    };
    if let Some(Ok(schema)) = header.map(serde_json::from_str::<Schema>)
        && schema.fields.iter().any(is_tables)
    {
        return Some(schema);
    }
    metadata.schema_by_id(metadata.snapshot(manifest.added_snapshot_id?)?.schema_id?).cloned()
}

/// Live data files without an id take the manifest's next ones. In a manifest without any, no file has one.
fn inherit_row_ids(entries: &mut [Entry], mut next: Option<i64>) {
    for entry in entries.iter_mut().filter(|entry| entry.file.is_data()) {
        if next.is_none() || (entry.is_live() && entry.file.first_row_id.is_none()) {
            entry.file.first_row_id = next;
            next = next.map(|id| id.saturating_add_unsigned(entry.file.rows));
        }
    }
}

/// What a manifest list would say of a manifest that a snapshot names directly.
pub(crate) fn describe_unlisted(
    file: &[u8],
    path: &str,
    snapshot_id: i64,
    metadata: &TableMetadata,
) -> Result<ManifestFile, String> {
    let spec_id = Container::open(file)?.header("partition-spec-id").and_then(|id| id.parse().ok()).unwrap_or(0);
    let mut manifest =
        ManifestFile { path: path.to_owned(), length: file.len() as u64, spec_id, ..ManifestFile::default() };
    let entries = decode_manifest(file, &manifest, metadata, Depth::Outline)?;
    let change = entries.iter().find(|entry| entry.status != EntryStatus::Existing);
    manifest.added_snapshot_id = Some(change.and_then(|entry| entry.snapshot_id).unwrap_or(snapshot_id));
    manifest.count(&entries);
    Ok(manifest)
}

/// The paths in a manifest that no snapshot lists.
pub(crate) fn file_paths(file: &[u8]) -> Result<Vec<String>, String> {
    Container::open(file)?.with_ids(names::in_manifest).decode(|entry| {
        entry.record(2).and_then(|file| text(file, 100)).ok_or_else(|| "it is not a manifest".to_owned())
    })
}

fn decode_entry(
    record: Record<'_>,
    manifest: &ManifestFile,
    spec: &PartitionSpec,
    depth: Depth,
) -> Result<Entry, String> {
    let status = match record.long(0) {
        Some(0) => EntryStatus::Existing,
        Some(1) => EntryStatus::Added,
        Some(2) => EntryStatus::Deleted,
        _ => return Err("an entry has no valid status (field 0)".to_owned()),
    };
    let inherited = (status == EntryStatus::Added || manifest.sequence_number == 0).then_some(manifest.sequence_number);
    let data_sequence = record.long(3).or(inherited);
    if data_sequence.is_none() && status == EntryStatus::Existing {
        return Err("an existing entry has no sequence number, so it is unknown which deletes apply to it".to_owned());
    }
    let mut file = decode_file(record.record(2).ok_or("an entry has no data_file (field 2)")?, spec, depth)?;
    if let Some(detail) = &mut file.detail {
        detail.unknown_field = detail.unknown_field.take().or_else(|| record.unknown_field(|id| (0..=4).contains(&id)));
    }
    Ok(Entry {
        status,
        snapshot_id: record.long(1).or(manifest.added_snapshot_id),
        data_sequence,
        file_sequence: record.long(4).or(inherited),
        file,
    })
}

fn decode_file(record: Record<'_>, spec: &PartitionSpec, depth: Depth) -> Result<DataFile, String> {
    let number = |id| record.long(id);
    let mut format = text(record, 101).ok_or("an entry has no file_format (field 101)")?;
    format.make_ascii_uppercase();
    let content = match number(134) {
        None | Some(0) => FileContent::Data,
        Some(1) if format == "PUFFIN" => FileContent::DeletionVector,
        Some(1) => FileContent::PositionDeletes,
        Some(2) => FileContent::EqualityDeletes,
        Some(other) => return Err(format!("an entry has the unknown content type {other}")),
    };
    let target = match content {
        FileContent::Data | FileContent::EqualityDeletes => None,
        _ if record.get(143).is_some() => {
            Some(text(record, 143).ok_or("an entry has no valid referenced_data_file (field 143)")?)
        }
        _ => {
            let bound = |id| bounds(record, id).map(|bounds| bounds.get(&DELETED_FILE_PATH).cloned());
            let upper = bound(128)?;
            bound(125)?.filter(|lower| Some(lower) == upper.as_ref()).and_then(|path| String::from_utf8(path).ok())
        }
    };
    if content == FileContent::DeletionVector && text(record, 143).is_none() {
        return Err("a deletion vector has no referenced_data_file (field 143)".to_owned());
    }
    Ok(DataFile {
        content,
        path: text(record, 100).ok_or("an entry has no file_path (field 100)")?,
        format,
        partition: decode_partition(record.record(102), spec)?,
        rows: if number(103) == Some(-1) { UNCOUNTED } else { unsigned(record, 103, "record_count")? },
        bytes: unsigned(record, 104, "file_size_in_bytes")?,
        sort_order_id: number(140).and_then(|id| id.try_into().ok()),
        target,
        blob: number(144).zip(number(145)),
        equality_ids: record
            .numbers(135)?
            .into_iter()
            .map(|id| id?.try_into().ok())
            .collect::<Option<_>>()
            .ok_or("an entry has invalid equality_ids (field 135)")?,
        first_row_id: number(142).filter(|_| content == FileContent::Data),
        detail: (depth == Depth::Full).then(|| decode_detail(record).map(Box::new)).transpose()?,
    })
}

fn decode_detail(record: Record<'_>) -> Result<FileDetail, String> {
    let counts = |id| by_field(record, id, |count| count.long());
    Ok(FileDetail {
        column_sizes: counts(108)?,
        value_counts: counts(109)?,
        null_counts: counts(110)?,
        nan_counts: counts(137)?,
        lower_bounds: bounds(record, 125)?,
        upper_bounds: bounds(record, 128)?,
        key_metadata: binary(record, 131),
        split_offsets: record.numbers(132)?.into_iter().flatten().collect(),
        referenced_data_file: text(record, 143),
        former_schema: None,
        // The range includes the deprecated fields, which writers must not carry on.
        unknown_field: record.unknown_field(|id| (100..=145).contains(&id)),
    })
}

fn decode_partition(tuple: Option<Record<'_>>, spec: &PartitionSpec) -> Result<Partition, String> {
    let mut values = Vec::with_capacity(spec.fields.len());
    for (place, field) in spec.fields.iter().enumerate() {
        let position = |tuple: Record<'_>| {
            // Version 1 did not track partition field ids, so old manifests may number them afresh.
            let by_place = (tuple.len() == spec.fields.len()).then_some(place);
            tuple.position(field.field_id).or_else(|| tuple.unnumbered(&field.name)).or(by_place)
        };
        values.push(match tuple.zip(tuple.and_then(position)) {
            Some((tuple, position)) => field_value(tuple, position, field)?,
            None if field.transform == Transform::Void => None,
            None => return Err(format!("an entry has no value for the partition field {}", field.name)),
        });
    }
    Ok(Partition::new(spec.spec_id, values))
}

fn field_value(tuple: Record<'_>, position: usize, field: &PartitionField) -> Result<Option<Value>, String> {
    let value = match (tuple.at(position), &field.result_type) {
        (None, _) => return Ok(None),
        (Some(Datum::Long(millis)), Some(Primitive::Time | Primitive::Timestamp { nanos: false, .. }))
            if tuple.is_millis(position) =>
        {
            millis.checked_mul(1000).map(Value::Long)
        }
        (Some(value), kind) => partition_value(value, kind.as_ref()),
    };
    value.map(Some).ok_or_else(|| format!("the partition field {} has an invalid value", field.name))
}

fn partition_value(value: Datum<'_>, kind: Option<&Primitive>) -> Option<Value> {
    match (value, kind) {
        (Datum::Boolean(flag), _) => Some(Value::Boolean(flag)),
        (Datum::Long(number), _) => Some(Value::Long(number)),
        (Datum::Double(number), _) => Some(Value::double(number)),
        (Datum::Text(text), None | Some(Primitive::String | Primitive::Opaque(_))) => {
            Some(Value::String(str::from_utf8(text).ok()?.to_owned()))
        }
        (Datum::Text(text), Some(kind)) if !matches!(kind, Primitive::Fixed(_) | Primitive::Binary) => {
            Value::from_text(str::from_utf8(text).ok()?, kind)
        }
        (_, None | Some(Primitive::Opaque(_))) => Some(Value::Bytes(value.bytes()?.to_vec())),
        (_, Some(kind)) => Value::from_bytes(value.bytes()?, kind),
    }
}

fn bounds(record: Record<'_>, id: i32) -> Result<ByField<Vec<u8>>, String> {
    by_field(record, id, |bound| bound.bytes().map(<[u8]>::to_vec))
}

fn by_field<T>(record: Record<'_>, id: i32, convert: impl Fn(Datum<'_>) -> Option<T>) -> Result<ByField<T>, String> {
    let key_id = match id {
        108 => 117,
        109 => 119,
        110 => 121,
        other => other + 1,
    };
    record.pairs(id, key_id, convert).map(ByField::from)
}

fn binary(record: Record<'_>, id: i32) -> Option<Vec<u8>> {
    record.get(id)?.bytes().map(<[u8]>::to_vec)
}

fn text(record: Record<'_>, id: i32) -> Option<String> {
    String::from_utf8(binary(record, id)?).ok()
}

fn unsigned<T: TryFrom<i64>>(record: Record<'_>, id: i32, name: &str) -> Result<T, String> {
    let number = record.long(id).filter(|number| *number >= 0).and_then(|number| number.try_into().ok());
    number.ok_or_else(|| format!("an entry has no valid {name} (field {id})"))
}
