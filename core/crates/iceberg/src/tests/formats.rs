//! The shapes in which other writers leave metadata and manifests, and the shape in which we do.

use std::collections::HashMap;

use apache_avro::{Schema, reader::datum::GenericDatumReader, types::Value as Avro, writer::datum::GenericDatumWriter};
use lakeward_model::{ErrorKind, FileContent, Paging};
use serde_json::{Value as Json, json};

use super::lake::*;
use crate::{
    Alteration, TableDefinition,
    manifest::{Depth, ManifestFile, decode_list, decode_manifest},
    spec::value::Value,
};

fn header_schema() -> Schema {
    Schema::map(Schema::Bytes).build()
}

fn header(path: &str) -> HashMap<String, String> {
    let file = std::fs::read(path).unwrap();
    let Avro::Map(pairs) =
        GenericDatumReader::builder(&header_schema()).build().unwrap().read_value(&mut &file[4..]).unwrap()
    else {
        panic!()
    };
    let text = |value| if let Avro::Bytes(bytes) = value { String::from_utf8(bytes).unwrap() } else { panic!() };
    pairs.into_iter().map(|(key, value)| (key, text(value))).collect()
}

/// An uncompressed Avro file with one record, whose header has nothing but the schema.
fn avro_file(schema: &Json, record: Json) -> Vec<u8> {
    let encode = |schema: &Schema, value: Avro| {
        GenericDatumWriter::builder(schema).build().unwrap().write_value_to_vec(value).unwrap()
    };
    let parsed = Schema::parse_str(&schema.to_string()).unwrap();
    let block = encode(&parsed, Avro::try_from(record).unwrap().resolve(&parsed).unwrap());
    let header =
        encode(&header_schema(), Avro::Map([("avro.schema".into(), Avro::Bytes(schema.to_string().into()))].into()));
    [b"Obj\x01".to_vec(), header, vec![7; 16], vec![2], encode(&Schema::Bytes, Avro::Bytes(block)), vec![7; 16]]
        .concat()
}

fn record(name: &str, fields: &[(i32, &str, Json)]) -> Json {
    let fields: Vec<_> =
        fields.iter().map(|(id, name, kind)| json!({"name": name, "type": kind, "field-id": id})).collect();
    json!({"type": "record", "name": name, "fields": fields})
}

fn head_manifests(lake: &Lake) -> Vec<ManifestFile> {
    let table = lake.table();
    table.manifests(table.metadata.head().unwrap()).unwrap().to_vec()
}

/// Replaces the head's manifest list with one in the earliest form: no counts, no header keys.
fn write_bare_list(lake: &Lake, extra: &[(i32, &str, Json)]) {
    let (manifest, head) = (head_manifests(lake).remove(0), lake.table().metadata.head().cloned().unwrap());
    let fields = [
        (502, "spec", json!("int")),
        (503, "by", json!("long")),
        (501, "length", json!("long")),
        (500, "path", json!("string")),
    ];
    let values = json!({"spec": 0, "by": head.id, "length": manifest.length, "path": manifest.path, "future": 1});
    std::fs::write(
        head.manifest_list.unwrap(),
        avro_file(&record("manifest_file", &[&fields, extra].concat()), values),
    )
    .unwrap();
}

#[test]
fn every_shape_of_version_1_metadata_loads_and_takes_commits() {
    let shapes: [&[&str]; 3] = [
        &["schema", "partition-spec"],
        &[
            "schemas",
            "current-schema-id",
            "partition-specs",
            "default-spec-id",
            "last-partition-id",
            "sort-orders",
            "default-sort-order-id",
        ],
        &["refs", "table-uuid", "snapshot-log", "metadata-log", "properties"],
    ];
    for absent in shapes {
        let lake = Lake::in_folder(&definition(1));
        assert_eq!((&lake.document()["current-snapshot-id"], lake.table().metadata.head_id()), (&json!(-1), None));
        let first = lake.append([1]);
        lake.append([2]);
        lake.edit_metadata(|document| {
            document.as_object_mut().unwrap().retain(|key, _| !absent.contains(&key.as_str()));
            document["snapshots"][1].as_object_mut().unwrap().retain(|key, _| key != "summary" && key != "schema-id");
            document
                .pointer_mut("/partition-spec/0")
                .and_then(Json::as_object_mut)
                .map(|field| field.remove("field-id"));
        });
        assert_eq!(lake.table().metadata.spec().fields[0].field_id, 1000);
        for request in [compact(), roll_back_to(first), expire_all()] {
            assert!(lake.run(&request).unwrap().metadata_file.is_some());
        }
        assert_eq!(lake.ids(), [1], "{absent:?}");
    }
}

#[test]
fn inline_manifests_are_read_carried_on_and_reachable() {
    let lake = Lake::in_folder(&definition(1));
    lake.append([1]);
    lake.write(&rows_in("b", [2]));
    let inline: Vec<_> = head_manifests(&lake).into_iter().map(|manifest| manifest.path).collect();
    lake.edit_metadata(|document| {
        document["snapshots"][1].as_object_mut().unwrap().remove("manifest-list");
        document["snapshots"][1]["manifests"] = inline.into();
    });
    lake.run(&expire_all()).unwrap();
    assert_eq!((lake.snapshots().len(), lake.ids()), (1, vec![1, 2]));
    lake.overwrite([3]);
    lake.run(&expire_all()).unwrap();
    assert_eq!(lake.ids(), [2, 3]);
    assert_eq!(lake.disk().iter().filter(|(path, _)| path.ends_with(".parquet")).count(), 2);
}

#[test]
fn version_1_files_have_sequence_zero_in_an_upgraded_table_so_deletes_apply() {
    for bare_list in [false, true] {
        let lake = Lake::in_folder(&definition(1));
        lake.write(&crate::Write {
            batches: [rows_in("a", [1]).batches, rows_in("b", [2]).batches].concat(),
            ..Default::default()
        });
        if bare_list {
            write_bare_list(&lake, &[]);
        }
        lake.edit_metadata(|document| {
            (document["format-version"], document["last-sequence-number"]) = (2.into(), 0.into())
        });
        lake.delete_ids(&lake.live_files()[0], [1, 2]);

        assert_eq!(lake.entries().iter().map(|entry| entry.data_sequence.unwrap()).collect::<Vec<_>>(), [0, 0, 1]);
        let carried = &head_manifests(&lake)[1];
        assert_eq!((carried.sequence_number, carried.file_counts), (0, [Some(2), Some(0), Some(0)]));
        let request = lakeward_model::Request::Compact(lakeward_model::CompactRequest {
            rewrite_all: true,
            ..Default::default()
        });
        assert_eq!(lake.ids(), [2]);
        lake.run(&request).unwrap();
        assert_eq!(lake.ids(), [2]);
    }
}

#[test]
fn avro_fields_go_by_id_whatever_their_name_order_or_width() {
    let list = record(
        "r",
        &[
            (504, "added_data_files_count", json!("long")),
            (502, "a", json!("int")),
            (500, "b", json!("string")),
            (501, "c", json!("int")),
            (515, "d", json!("int")),
        ],
    );
    let manifest =
        decode_list(&avro_file(&list, json!({"added_data_files_count": 1, "a": 0, "b": "/m", "c": 9, "d": 5})))
            .unwrap()
            .remove(0);
    assert_eq!((manifest.path.as_str(), manifest.length, manifest.file_counts), ("/m", 9, [Some(1), None, None]));

    let by_day = TableDefinition {
        fields: json!([field(1, "ts", "timestamp")]),
        partition_by: vec![["ts", "day", "ts_day"].map(str::to_owned)],
        ..definition(2)
    };
    let metadata = Lake::in_folder(&by_day).table().metadata;
    let decoded = [(json!("int"), "int"), (json!({"type": "int", "logicalType": "date"}), "long")].map(|(day_type, id_type)| {
        let file = [
            (135, "ids", json!({"type": "array", "items": id_type})),
            (104, "size", json!("long")),
            (102, "tuple", record("t", &[(1000, "other_name", day_type)])),
            (103, "rows", json!("long")),
            (134, "content", json!("int")),
            (101, "format", json!("string")),
            (100, "path", json!("string")),
        ];
        let schema = record("e", &[(2, "file", record("f", &file)), (0, "status", json!("int"))]);
        let values = json!({"status": 1, "file": {"ids": [1], "size": 7, "tuple": {"other_name": 20_812}, "rows": 3, "content": 2, "format": "parquet", "path": "/d"}});
        decode_manifest(&avro_file(&schema, values), &manifest, &metadata, Depth::Full).unwrap().remove(0)
    });
    assert_eq!(decoded[0], decoded[1]);
    let file = &decoded[0].file;
    assert_eq!(
        (file.content, file.rows, file.bytes, decoded[0].data_sequence),
        (FileContent::EqualityDeletes, 3, 7, Some(5))
    );
    assert_eq!((&file.partition.values[..], &file.equality_ids[..]), (&[Some(Value::Long(20_812))][..], &[1][..]));
    assert_eq!(metadata.partition_label(&file.partition), "ts_day=2026-12-25");
}

#[test]
fn a_list_field_that_we_could_not_write_back_refuses_a_new_snapshot() {
    let lake = Lake::in_folder(&definition(1));
    lake.append([1]);
    write_bare_list(&lake, &[(599, "future", json!("int"))]);
    assert_eq!(lake.ids(), [1]);
    assert_fails(lake.table().append(&rows_in("a", [2])), ErrorKind::Refused, "a field, future,");
}

#[test]
fn our_headers_keep_ids_logical_types_and_legal_names() {
    let names = ["a.b", "9x", "a-b", "日"];
    let sources = [("long", "identity"), ("timestamptz", "identity"), ("decimal(9, 2)", "identity"), ("date", "day")];
    let lake = Lake::in_folder(&TableDefinition {
        fields: (1..).zip(sources).map(|(id, (kind, _))| field(id, &format!("c{id}"), kind)).collect(),
        partition_by: (1..)
            .zip(sources)
            .zip(names)
            .map(|((id, (_, transform)), name)| [format!("c{id}"), transform.into(), name.into()])
            .collect(),
        ..definition(2)
    });
    lake.write(&write([("c1", std::sync::Arc::new(arrow_array::Int64Array::from(vec![5])) as _)]));

    let keys = header(&head_manifests(&lake)[0].path);
    assert_eq!(
        ["format-version", "content", "partition-spec-id", "schema-id"].map(|key| keys[key].as_str()),
        ["2", "data", "0", "0"]
    );
    assert_eq!(
        serde_json::from_str::<Json>(&keys["partition-spec"]).unwrap(),
        lake.document()["partition-specs"][0]["fields"]
    );
    let schema: Json = serde_json::from_str(&keys["avro.schema"]).unwrap();
    let by_id = |record: &Json, id: i32| {
        record["fields"].as_array().unwrap().iter().find(|field| field["field-id"] == id).unwrap().clone()
    };
    let file = by_id(&schema, 2)["type"].clone();
    assert_eq!(
        (&schema["name"], &by_id(&file, 125)["type"][1]["logicalType"]),
        (&json!("manifest_entry"), &json!("map"))
    );
    assert_eq!(by_id(&file, 132)["type"][1]["element-id"], 133);
    let tuple = by_id(&file, 102)["type"].clone();
    for (id, (original, legal)) in (1000..).zip(names.into_iter().zip(["a_x2Eb", "_9x", "a_x2Db", "_x65E5"])) {
        assert_eq!(
            (&by_id(&tuple, id)["name"], &by_id(&tuple, id)["iceberg-field-name"]),
            (&json!(legal), &json!(original))
        );
    }
    assert_eq!(
        (&by_id(&tuple, 1001)["type"][1]["adjust-to-utc"], &by_id(&tuple, 1002)["type"][1]["size"]),
        (&json!(true), &json!(4))
    );

    let list = header(lake.table().metadata.head().unwrap().manifest_list.as_ref().unwrap());
    assert_eq!(serde_json::from_str::<Json>(&list["avro.schema"]).unwrap()["name"], "manifest_file");
    assert_eq!(
        lake.inspect().files(&Default::default()).files.items[0].partition,
        "a.b=5 / 9x=null / a-b=null / 日=null"
    );
}

#[test]
fn files_under_a_spec_whose_source_column_is_gone_still_count_and_compact() {
    let lake = Lake::new();
    lake.append([1]);
    lake.append([2]);
    lake.alter(&Alteration::PartitionBy(vec![["id", "bucket[4]", "id_bucket"].map(str::to_owned)]));
    lake.alter(&Alteration::Schema(json!([field(1, "id", "long")])));
    lake.run(&compact()).unwrap();
    assert_eq!(lake.ids(), [1, 2]);
    let inspector = lake.inspect();
    let old = &inspector.partitioning().specs[1];
    assert_eq!((old.label.as_str(), old.live.data_files, old.live.rows), ("p (dropped)", 1, 2));
    assert_eq!(inspector.manifests(Paging::ALL).unwrap().manifests.items[0].ranges[0].lower.as_deref(), Some("a"));
}
