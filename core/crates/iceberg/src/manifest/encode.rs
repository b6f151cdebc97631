//! Encodes manifests and manifest lists in the table's format version. Errors are the cause alone.

use apache_avro::types::Value as Avro;
use lakeward_model::{EntryStatus, FileContent};
use serde_json::Value as Json;

use super::{
    DataFile, Entry, FieldSummary, FileDetail, ManifestFile,
    layout::{Layout, array},
};
use crate::{
    avro,
    spec::{
        metadata::{TableMetadata, spec_fields_json},
        partition::{Partition, PartitionSpec},
        schema::Primitive,
        value::{Encoding, Value},
    },
};

/// Encodes entries of one spec and one kind of content. The description that comes with the
/// bytes lacks its path, its snapshot and its sequence number, which only the commit knows.
pub(crate) fn encode_manifest(
    metadata: &TableMetadata,
    entries: &[Entry],
    compression: avro::Compression,
) -> Result<(Vec<u8>, ManifestFile), String> {
    let first = &entries.first().ok_or("a manifest needs an entry")?.file;
    let spec = metadata.spec_of(&first.partition).ok_or("its partition spec is not in the table")?;
    for Entry { file, .. } in entries {
        let detail = file.detail.as_ref().ok_or("an entry was read without its metrics")?;
        if let Some(name) = &detail.unknown_field {
            return Err(format!("the entry for {} has a field, {name}, that Lakeward could not keep", file.path));
        }
        if file.partition.spec_id != spec.spec_id
            || file.former_schema() != first.former_schema()
            || file.is_data() != first.is_data()
        {
            return Err("its entries differ in spec, column types or content".to_owned());
        }
    }
    let types = partition_types(spec)?;
    let version = metadata.format_version;
    let (schema_id, schema) =
        schema_with_sources(metadata, spec, first.former_schema()).ok_or("no schema has all its partition columns")?;
    let mut header = vec![
        ("schema", schema.to_string()),
        ("schema-id", schema_id.to_string()),
        ("partition-spec", spec_fields_json(spec).to_string()),
        ("partition-spec-id", spec.spec_id.to_string()),
        ("format-version", version.to_string()),
    ];
    if version > 1 {
        header.push(("content", if first.is_data() { "data" } else { "deletes" }.to_owned()));
    }
    let layout = entry_layout(version, file_layout(version, partition_layout(spec, &types)));
    let mut writer = avro::Writer::new(Vec::new(), &layout.schema(), &header, compression)?;
    entries.iter().try_for_each(|entry| writer.append(&layout.record(entry)))?;
    let bytes = writer.finish()?;

    let live_sequences = entries.iter().filter(|entry| entry.is_live()).filter_map(|entry| entry.data_sequence);
    let mut manifest = ManifestFile {
        length: bytes.len() as u64,
        spec_id: spec.spec_id,
        holds_deletes: !first.is_data(),
        min_sequence_number: live_sequences.min().unwrap_or(i64::MAX),
        partitions: types.iter().enumerate().map(|(position, (kind, _))| summarise(entries, position, kind)).collect(),
        ..ManifestFile::default()
    };
    manifest.count(entries);
    Ok((bytes, manifest))
}

pub(crate) fn encode_list(
    version: u8,
    header: &[(&str, String)],
    manifests: &[ManifestFile],
) -> Result<Vec<u8>, String> {
    if let Some(name) = manifests.iter().find_map(|manifest| manifest.unknown_field.as_ref()) {
        return Err(format!("the previous manifest list has a field, {name}, that Lakeward could not keep"));
    }
    let mut summary = Layout::<FieldSummary>::new("r508");
    summary.required(509, "contains_null", "boolean", |field| field.contains_null.into());
    summary.optional(518, "contains_nan", "boolean", |field| field.contains_nan.map(Avro::from));
    summary.optional(510, "lower_bound", "bytes", |field| field.lower.clone().map(Avro::Bytes));
    summary.optional(511, "upper_bound", "bytes", |field| field.upper.clone().map(Avro::Bytes));

    let mut list = Layout::<ManifestFile>::new("manifest_file");
    list.required(500, "manifest_path", "string", |manifest| manifest.path.as_str().into());
    list.required(501, "manifest_length", "long", |manifest| Avro::Long(manifest.length as i64));
    list.required(502, "partition_spec_id", "int", |manifest| manifest.spec_id.into());
    if version > 1 {
        list.required(517, "content", "int", |manifest| Avro::Int(manifest.holds_deletes.into()));
        list.required(515, "sequence_number", "long", |manifest| manifest.sequence_number.into());
        list.required(516, "min_sequence_number", "long", |manifest| manifest.min_sequence_number.into());
    }
    list.number(version > 1, 503, "added_snapshot_id", "long", |manifest| manifest.added_snapshot_id);
    let statuses = || (0..).zip(["added", "existing", "deleted"]);
    for (slot, status) in statuses() {
        list.number(version > 1, 504 + slot, &format!("{status}_files_count"), "int", move |m| {
            m.file_counts[slot as usize]
        });
    }
    for (slot, status) in statuses() {
        list.number(version > 1, 512 + slot, &format!("{status}_rows_count"), "long", move |m| {
            m.row_counts[slot as usize]
        });
    }
    list.optional(507, "partitions", array(508, summary.schema()), move |manifest| {
        Some(Avro::Array(manifest.partitions.as_ref()?.iter().map(|field| summary.record(field)).collect()))
    });
    list.optional(519, "key_metadata", "bytes", |manifest| manifest.key_metadata.clone().map(Avro::Bytes));
    if version > 2 {
        list.number(false, 520, "first_row_id", "long", |manifest| manifest.first_row_id);
    }
    avro::write(&list.schema(), header, manifests.iter().map(|manifest| list.record(manifest)))
}

fn entry_layout<'a>(version: u8, file: Layout<'a, DataFile>) -> Layout<'a, Entry> {
    let mut entry = Layout::<Entry>::new("manifest_entry");
    entry.required(0, "status", "int", |entry| match entry.status {
        EntryStatus::Existing => Avro::Int(0),
        EntryStatus::Added => Avro::Int(1),
        EntryStatus::Deleted => Avro::Int(2),
    });
    entry.number(version == 1, 1, "snapshot_id", "long", |entry| entry.snapshot_id);
    if version > 1 {
        entry.number(false, 3, "sequence_number", "long", |entry| entry.data_sequence);
        entry.number(false, 4, "file_sequence_number", "long", |entry| entry.file_sequence);
    }
    entry.required(2, "data_file", file.schema(), move |entry| file.record(&entry.file));
    entry
}

fn file_layout<'a>(version: u8, partition: Layout<'a, Partition>) -> Layout<'a, DataFile> {
    fn detail(file: &DataFile) -> Option<&FileDetail> {
        file.detail.as_deref()
    }
    fn numbers<T: Copy + Into<Avro>>(list: &[T]) -> Option<Avro> {
        (!list.is_empty()).then(|| Avro::Array(list.iter().copied().map(Into::into).collect()))
    }
    let mut file = Layout::<DataFile>::new("r2");
    if version > 1 {
        file.required(134, "content", "int", |file| match file.content {
            FileContent::Data | FileContent::Log => Avro::Int(0),
            FileContent::PositionDeletes | FileContent::DeletionVector => Avro::Int(1),
            FileContent::EqualityDeletes => Avro::Int(2),
        });
    }
    file.required(100, "file_path", "string", |file| file.path.as_str().into());
    file.required(101, "file_format", "string", |file| file.format.as_str().into());
    file.required(102, "partition", partition.schema(), move |file| partition.record(&file.partition));
    file.required(103, "record_count", "long", |file| Avro::Long(file.rows as i64));
    file.required(104, "file_size_in_bytes", "long", |file| Avro::Long(file.bytes as i64));
    if version == 1 {
        file.required(105, "block_size_in_bytes", "long", |_| Avro::Long(64 << 20));
    }
    file.by_field((108, 117), "column_sizes", "long", |file| Some(&detail(file)?.column_sizes));
    file.by_field((109, 119), "value_counts", "long", |file| Some(&detail(file)?.value_counts));
    file.by_field((110, 121), "null_value_counts", "long", |file| Some(&detail(file)?.null_counts));
    file.by_field((137, 138), "nan_value_counts", "long", |file| Some(&detail(file)?.nan_counts));
    file.by_field((125, 126), "lower_bounds", "bytes", |file| Some(&detail(file)?.lower_bounds));
    file.by_field((128, 129), "upper_bounds", "bytes", |file| Some(&detail(file)?.upper_bounds));
    file.optional(131, "key_metadata", "bytes", |file| detail(file)?.key_metadata.clone().map(Avro::Bytes));
    file.optional(132, "split_offsets", array(133, "long"), |file| numbers(&detail(file)?.split_offsets));
    if version > 1 {
        file.optional(135, "equality_ids", array(136, "int"), |file| numbers(&file.equality_ids));
    }
    file.optional(140, "sort_order_id", "int", |file| file.sort_order_id.map(Avro::Int));
    if version > 1 {
        file.optional(143, "referenced_data_file", "string", |file| {
            detail(file)?.referenced_data_file.clone().map(Avro::String)
        });
    }
    if version > 2 {
        file.number(false, 142, "first_row_id", "long", |file| file.first_row_id);
        file.number(false, 144, "content_offset", "long", |file| Some(file.blob?.0));
        file.number(false, 145, "content_size_in_bytes", "long", |file| Some(file.blob?.1));
    }
    file
}

fn partition_types(spec: &PartitionSpec) -> Result<Vec<(&Primitive, Json)>, String> {
    let types = spec.fields.iter().map(|field| {
        let known =
            field.result_type.as_ref().and_then(|kind| Some((kind, avro::primitive_type(kind, field.field_id)?)));
        known.ok_or_else(|| format!("the type of the partition field {} is unknown", field.name))
    });
    types.collect()
}

fn partition_layout<'a>(spec: &PartitionSpec, types: &[(&'a Primitive, Json)]) -> Layout<'a, Partition> {
    let mut tuple = Layout::<Partition>::new("r102");
    for (position, (field, &(kind, ref avro_type))) in spec.fields.iter().zip(types).enumerate() {
        tuple.optional(field.field_id, &field.name, avro_type.clone(), move |partition| {
            Some(avro::primitive_value(partition.values.get(position)?.as_ref()?, kind))
        });
    }
    tuple
}

/// Readers bind the header's spec to the header's schema, so that must have the source columns.
fn schema_with_sources(metadata: &TableMetadata, spec: &PartitionSpec, former: Option<i32>) -> Option<(i32, Json)> {
    let sources = || spec.fields.iter().filter_map(|field| field.source_id);
    let complete = metadata.schemas_newest_first().find(|schema| sources().all(|id| schema.field(id).is_some()));
    let id = former.unwrap_or(complete.unwrap_or(metadata.schema()).schema_id);
    Some((id, metadata.schema_json(id)?.clone()))
}

/// `None` if the field has no usable bounds. The whole summary must then go, since absent bounds mean "all null".
fn summarise(entries: &[Entry], position: usize, kind: &Primitive) -> Option<FieldSummary> {
    let values = || entries.iter().map(|entry| entry.file.partition.values.get(position).and_then(Option::as_ref));
    let ordered = || values().flatten().filter(|value| !value.is_nan());
    let (lower, upper) = (ordered().min(), ordered().max());
    lower.zip(upper).is_none_or(|(lower, upper)| Value::bounds_hold_everywhere(lower, upper, kind)).then(|| {
        FieldSummary {
            contains_null: values().any(|value| value.is_none()),
            contains_nan: Some(values().flatten().any(Value::is_nan)),
            lower: lower.map(|value| value.to_bytes(kind)),
            upper: upper.map(|value| value.to_bytes(kind)),
        }
    })
}
