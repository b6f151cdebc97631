//! A version's state as the rows and columns of a checkpoint file.

use std::{error::Error as AnyError, sync::Arc};

use arrow_json::ReaderBuilder;
use arrow_schema::{DataType, Field, Fields, Schema};
use bytes::Bytes;
use lakeward_model::Result;
use lakeward_rows::Value;
use lakeward_table::linear::{DataFile, Kind, value_of};
use parquet::{
    arrow::{ArrowWriter, arrow_writer::ArrowWriterOptions},
    file::properties::WriterProperties,
};
use serde_json::{Value as Json, json, value::RawValue};

use crate::{actions::Add, replay::Snapshot};

const ROWS_AT_ONCE: usize = 4096;

/// What is no younger than these is left out.
#[derive(Clone, Copy)]
pub(super) struct Cutoffs {
    pub(super) tombstones_ms: i64,
    pub(super) transactions_ms: Option<i64>,
}

/// The file, and the number of its actions.
pub(super) fn encode(
    snapshot: &Snapshot,
    cutoffs: Cutoffs,
    properties: WriterProperties,
) -> Result<(Bytes, u64), Box<dyn AnyError>> {
    let as_json = snapshot.flag("delta.checkpoint.writeStatsAsJson") != Some(false);
    // Spark's default is to write the struct, so a table that only turns the JSON off relies on that.
    let as_struct = snapshot.flag("delta.checkpoint.writeStatsAsStruct").unwrap_or(!as_json);
    let is_v2 = snapshot.protocol.supports("v2Checkpoint");
    let schema = Arc::new(Schema::new(columns(snapshot, as_json, as_struct, is_v2)));

    let mut others = vec![json!({"protocol": *snapshot.protocol}), json!({"metaData": *snapshot.metadata})];
    others.extend(is_v2.then(|| json!({"checkpointMetadata": {"version": snapshot.version}})));
    // As in Spark, one that does not say when it was updated has expired under any retention.
    let is_kept = |transaction: &&Json| {
        cutoffs.transactions_ms.is_none_or(|at_ms| transaction["lastUpdated"].as_i64() > Some(at_ms))
    };
    others.extend(snapshot.transactions.values().filter(is_kept).map(|transaction| json!({"txn": transaction})));
    others.extend(snapshot.domains.values().map(|domain| json!({"domainMetadata": domain})));
    let mut tombstones: Vec<_> = snapshot
        .tombstones
        .iter()
        .filter(|(_, remove)| remove.deletion_timestamp.is_none_or(|at_ms| at_ms > cutoffs.tombstones_ms))
        .collect();
    tombstones.sort_unstable_by_key(|(key, _)| *key);
    let removes = tombstones.into_iter().map(|(_, remove)| {
        let mut remove = json!(**remove);
        remove["dataChange"] = false.into();
        Ok(json!({"remove": remove}).to_string())
    });
    let adds = snapshot.files().into_iter().map(|add| {
        let definition = &snapshot.definition;
        let columns = definition.partition_columns.iter().filter_map(|name| definition.field(name));
        let partition = columns
            .zip(add.partition(definition))
            .map(|(field, text)| Ok((field.stored_name.clone(), typed(field, text)?)));
        let add = Add {
            data_change: false,
            // As text, so that decimals keep their digits.
            stats_parsed: add.stats.clone().filter(|_| as_struct).and_then(|stats| RawValue::from_string(stats).ok()),
            partition_values_parsed: if as_struct { Some(partition.collect::<Result<_, String>>()?) } else { None },
            ..Add::clone(add)
        };
        Ok::<_, Box<dyn AnyError>>(format!("{{\"add\":{}}}", serde_json::to_string(&add)?))
    });

    let mut writer = ArrowWriter::try_new_with_options(
        Vec::new(),
        schema.clone(),
        ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true),
    )?;
    // A bound that its column's type cannot hold is left out.
    let mut decoder = ReaderBuilder::new(schema)
        .with_batch_size(ROWS_AT_ONCE + 1)
        .with_coerce_primitive(true)
        .with_allow_non_finite_floats(true)
        .with_ignore_type_conflicts(true)
        .build_decoder()?;
    let mut actions = 0;
    for line in others.iter().map(|line| Ok(line.to_string())).chain(removes).chain(adds) {
        decoder.decode(format!("{}\n", line?).as_bytes())?;
        actions += 1;
        if actions % ROWS_AT_ONCE as u64 == 0 {
            decoder.flush()?.iter().try_for_each(|batch| writer.write(batch))?;
        }
    }
    decoder.flush()?.iter().try_for_each(|batch| writer.write(batch))?;
    Ok((writer.into_inner()?.into(), actions))
}

/// A partition value as Arrow's JSON reader takes it for its column's type.
fn typed(field: &lakeward_table::linear::Field, text: Option<String>) -> Result<Json, String> {
    let Some(text) = text else { return Ok(Json::Null) };
    Ok(match value_of(&text, field.arrow().data_type()) {
        Some(Value::Boolean(flag)) => json!(flag),
        Some(Value::Long(number)) => json!(number),
        Some(Value::Bytes(bytes)) => json!(hex::encode(bytes)),
        Some(Value::String(_)) => json!(text),
        Some(Value::Double(_) | Value::Decimal(_)) => json!(text.trim()),
        None => return Err(format!("the partition value {text} does not fit the column {}", field.name)),
    })
}

fn columns(snapshot: &Snapshot, as_json: bool, as_struct: bool, is_v2: bool) -> Fields {
    use DataType::{Boolean, Int32, Int64, Utf8};
    let field = |name: &str, kind| Field::new(name, kind, true);
    let texts = |name: &str| {
        Field::new_map(name, "key_value", Field::new("key", Utf8, false), field("value", Utf8), false, true)
    };
    let list = |name: &str| Field::new_list(name, field("element", Utf8), true);
    let group = |name: &str, fields: Vec<Field>| Field::new_struct(name, fields, true);
    let vector = vec![
        field("storageType", Utf8),
        field("pathOrInlineDv", Utf8),
        field("offset", Int32),
        field("sizeInBytes", Int32),
        field("cardinality", Int64),
    ];
    let of_file = vec![
        field("path", Utf8),
        texts("partitionValues"),
        field("size", Int64),
        field("dataChange", Boolean),
        group("deletionVector", vector),
        field("baseRowId", Int64),
        field("defaultRowCommitVersion", Int64),
    ];
    let mut add =
        [of_file.clone(), vec![field("modificationTime", Int64), texts("tags"), field("clusteringProvider", Utf8)]]
            .concat();
    add.extend(as_json.then(|| field("stats", Utf8)));
    if as_struct {
        let definition = &snapshot.definition;
        let of_data: Vec<_> =
            definition.fields.iter().filter(|own| definition.constant(own).is_none()).cloned().collect();
        let parts = [("minValues", false), ("maxValues", false), ("nullCount", true)]
            .map(|(name, counts)| statistics(name, &of_data, counts));
        add.push(group(
            "stats_parsed",
            [field("numRecords", Int64), field("tightBounds", Boolean)]
                .into_iter()
                .chain(parts.into_iter().flatten())
                .collect(),
        ));
        let partition = definition
            .partition_columns
            .iter()
            .filter_map(|name| definition.field(name))
            .map(|own| own.arrow().with_name(&own.stored_name));
        add.extend(
            (!definition.partition_columns.is_empty()).then(|| group("partitionValues_parsed", partition.collect())),
        );
    }
    let format = group("format", vec![field("provider", Utf8), texts("options")]);
    let mut all = vec![
        group("txn", vec![field("appId", Utf8), field("version", Int64), field("lastUpdated", Int64)]),
        group("add", add),
        group(
            "remove",
            [of_file, vec![field("deletionTimestamp", Int64), field("extendedFileMetadata", Boolean)]].concat(),
        ),
        group(
            "metaData",
            vec![
                field("id", Utf8),
                field("name", Utf8),
                field("description", Utf8),
                format,
                field("schemaString", Utf8),
                list("partitionColumns"),
                texts("configuration"),
                field("createdTime", Int64),
            ],
        ),
        group(
            "protocol",
            vec![
                field("minReaderVersion", Int32),
                field("minWriterVersion", Int32),
                list("readerFeatures"),
                list("writerFeatures"),
            ],
        ),
        group("domainMetadata", vec![field("domain", Utf8), field("configuration", Utf8), field("removed", Boolean)]),
    ];
    if is_v2 {
        all.push(group("checkpointMetadata", vec![field("version", Int64), texts("tags")]));
        all.push(group(
            "sidecar",
            vec![field("path", Utf8), field("sizeInBytes", Int64), field("modificationTime", Int64), texts("tags")],
        ));
    }
    all.into()
}

/// The columns that can have bounds, or with `counts` all of them as numbers. Parquet has no empty struct.
fn statistics(name: &str, fields: &[lakeward_table::linear::Field], counts: bool) -> Option<Field> {
    let column = |own: &lakeward_table::linear::Field| match &own.kind {
        Kind::Struct(children) => statistics(&own.stored_name, children, counts),
        _ if counts => Some(Field::new(&own.stored_name, DataType::Int64, true)),
        Kind::Primitive(_, kind) if kind.is_primitive() || *kind == DataType::Utf8 => {
            Some(Field::new(&own.stored_name, kind.clone(), true))
        }
        _ => None,
    };
    let columns: Vec<_> = fields.iter().filter_map(column).collect();
    (!columns.is_empty()).then(|| Field::new_struct(name, columns, true))
}
