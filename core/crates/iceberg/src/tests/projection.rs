//! Other writers' data files, read into the table's schema and compacted with the same values.

use std::sync::Arc;

use apache_avro::types::Value as Avro;
use arrow_array::{ArrayRef, BinaryArray, Int64Array, StringArray, StructArray};
use lakeward_model::ErrorKind;
use lakeward_rows::ParquetReader;
use lakeward_storage::Location;
use parquet::{
    data_type::{Int32Type, Int96, Int96Type},
    file::writer::SerializedFileWriter,
    schema::parser::parse_message_type,
};
use serde_json::{Value as Json, json};

use super::lake::*;
use crate::{Alteration, TableDefinition, avro};

/// Unpartitioned, with these columns after `id`, and one row whose id is 0.
fn with_fields(more: &[Json]) -> Lake {
    let lake = Lake::in_folder(&TableDefinition {
        fields: json!([field(1, "id", "long")]),
        partition_by: Vec::new(),
        ..definition(3)
    });
    lake.write(&write([("id", longs(&[0]))]));
    lake.alter(&Alteration::Schema([&[field(1, "id", "long")], more].concat().into()));
    lake
}

fn longs(numbers: &[i64]) -> ArrayRef {
    Arc::new(Int64Array::from(numbers.to_vec()))
}

fn structure(id: i32, name: &str, fields: &[Json]) -> Json {
    field(id, name, json!({"type": "struct", "fields": fields}))
}

#[track_caller]
fn assert_rows_through_compaction(lake: &Lake, filter: &str, rows: &[&str]) {
    assert_eq!(lake.select("main", &[], filter).unwrap(), rows);
    lake.run(&rewrite_all_with(lakeward_model::CompactRequest { verify: true, ..Default::default() })).unwrap();
    assert_eq!(lake.select("main", &[], filter).unwrap(), rows);
}

#[test]
fn int96_keeps_its_instants_beyond_the_range_of_nanoseconds() {
    let lake = with_fields(&[field(2, "at", "timestamptz"), structure(3, "s", &[field(4, "at", "timestamp")])]);
    let schema =
        parse_message_type("message m { required int96 at = 2; required group s = 3 { required int96 at = 4; } }");
    let mut writer = SerializedFileWriter::new(Vec::new(), Arc::new(schema.unwrap()), Default::default()).unwrap();
    // Nanoseconds of the day, in two halves, and the Julian day.
    let values = [2_458_850, 2_938_053, 5_373_484].map(|day| Int96::from(vec![1000, 0, day]));
    let mut group = writer.next_row_group().unwrap();
    while let Some(mut column) = group.next_column().unwrap() {
        column.typed::<Int96Type>().write_batch(&values, None, None).unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    lake.import_bytes("PARQUET", 3, &writer.into_inner().unwrap());
    let rows = ["2020-01-01", "3332-01-06", "9999-12-31"]
        .map(|day| format!(r#"null {day}T00:00:00.000001Z {{"at":"{day}T00:00:00.000001"}}"#));
    assert_rows_through_compaction(&lake, "s.at > '2000-01-01'", &rows.each_ref().map(String::as_str));
    let output = Location::parse(&lake.live_files()[0].path).unwrap();
    let footer = ParquetReader::open(lake.table().store(), &output, 0).unwrap().footer();
    assert!(footer.columns.iter().all(|column| column.physical_type == "INT64"));
}

#[test]
fn lists_in_the_forms_of_old_writers_keep_their_items() {
    let list = |id: i32, name: &str, element: Json| {
        field(id, name, json!({"type": "list", "element-id": id + 1, "element": element, "element-required": false}))
    };
    let item = json!({"type": "struct", "fields": [field(8, "n", "int")]});
    let lake = with_fields(&[list(2, "two", "int".into()), list(4, "bag", "long".into()), list(6, "tuples", item)]);
    let schema = parse_message_type(
        "message m {
            required group two (LIST) = 2 { repeated int32 array = 3; }
            required group bag (LIST) = 4 { repeated group bag { required int32 array_element = 5; } }
            required group tuples (LIST) = 6 { repeated group tuples_tuple = 7 { required int32 n = 8; } }
        }",
    );
    let mut writer = SerializedFileWriter::new(Vec::new(), Arc::new(schema.unwrap()), Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    while let Some(mut column) = group.next_column().unwrap() {
        column.typed::<Int32Type>().write_batch(&[1, 2], Some(&[1, 1, 0]), Some(&[0, 1, 0])).unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    lake.import_bytes("PARQUET", 2, &writer.into_inner().unwrap());
    assert_rows_through_compaction(&lake, "id IS NULL", &[r#"null [1,2] [1,2] [{"n":1},{"n":2}]"#, "null [] [] []"]);
}

#[test]
fn the_name_mapping_holds_at_every_depth_and_across_a_rename() {
    let nested = structure(4, "s", &[field(5, "x", "long"), field(6, "y", "long")]);
    let lake = with_fields(&[field(2, "renamed", "long"), field(3, "b", "long"), nested]);
    let mapped = |id: i32, name: &str| json!({"field-id": id, "names": [name]});
    let inner = json!({"field-id": 4, "names": ["s"], "fields": [mapped(5, "x"), mapped(6, "y")]});
    lake.set("schema.name-mapping.default", &json!([mapped(2, "a"), mapped(3, "b"), inner]).to_string());
    let stored = StructArray::try_from(vec![("y", longs(&[6])), ("x", longs(&[5]))]).unwrap();
    lake.import(vec![("s", Arc::new(stored)), ("b", longs(&[3])), ("a", longs(&[2]))]);
    assert_rows_through_compaction(&lake, "s.x = 5 AND renamed = 2", &[r#"null 2 3 {"x":5,"y":6}"#]);
}

#[test]
fn an_identity_partition_supplies_an_absent_column_and_a_void_one_never_does() {
    let lake = Lake::in_folder(&definition(1));
    lake.set("schema.name-mapping.default", r#"[{"field-id": 1, "names": ["id"]}]"#);
    lake.write(&rows_in("x", [1]));
    lake.import(vec![("id", longs(&[2]))]);
    lake.edit_metadata(|document| {
        let mut spec = document["partition-specs"][0].clone();
        (spec["spec-id"], spec["fields"][0]["transform"]) = (1.into(), "void".into());
        (document["default-spec-id"], document["partition-spec"]) = (1.into(), spec["fields"].clone());
        document["partition-specs"].as_array_mut().unwrap().push(spec);
    });
    lake.write(&rows_in("x", [3]));
    assert_eq!(lake.live_files().iter().filter(|file| file.partition.values == [None]).count(), 1);
    assert_rows_through_compaction(&lake, "p = 'x'", &["1 x", "2 x", "3 x"]);
}

#[test]
fn old_rows_are_filtered_by_the_initial_default() {
    let mut country = field(2, "c", "string");
    (country["initial-default"], country["write-default"]) = ("US".into(), "DE".into());
    let lake = with_fields(&[country]);
    lake.write(&write([("id", longs(&[1]))]));
    lake.write(&write([("id", longs(&[2])), ("c", Arc::new(StringArray::from(vec![None::<&str>])))]));
    assert_eq!(lake.select("main", &[], "c IS NULL").unwrap(), ["2 null"]);
    assert_rows_through_compaction(&lake, "c = 'US'", &["0 US"]);
    assert_eq!(lake.rows(), ["0 US", "1 DE", "2 null"]);
}

/// Three rows with a list and a map, in a table that has those columns.
fn with_avro_file() -> (Lake, crate::manifest::DataFile) {
    let list = json!({"type": "list", "element-id": 4, "element": "long", "element-required": false});
    let map =
        json!({"type": "map", "key-id": 5, "key": "string", "value-id": 6, "value": "long", "value-required": false});
    let lake = with_fields(&[field(2, "l", list), field(3, "m", map)]);
    let schema = json!({"type": "record", "name": "r", "fields": [
        {"name": "m", "field-id": 3, "type": {"type": "map", "values": "int", "key-id": 5, "value-id": 6}},
        {"name": "key", "field-id": 1, "type": "int"},
        {"name": "l", "field-id": 2, "type": ["null", {"type": "array", "items": "long", "element-id": 4}]},
    ]});
    let record = |id: i32| {
        let list = (id != 3).then(|| Avro::Array((1..id).map(|item| Avro::Long(item.into())).collect()));
        avro::record([Avro::Map([("k".to_owned(), Avro::Int(-id))].into()), Avro::Int(id), avro::optional(list)])
    };
    let file = lake.import_bytes("AVRO", 3, &avro::write(&schema, &[], (1..=3).map(record)).unwrap());
    (lake, file)
}

#[test]
fn avro_rows_take_deletes_and_become_parquet() {
    let (lake, file) = with_avro_file();
    assert_eq!(lake.select("main", &[], "id = 2").unwrap(), [r#"2 [1] {"k":-2}"#]);
    lake.delete_positions(&[(&file, &[1])]);
    assert_rows_through_compaction(&lake, "id > 0", &[r#"1 [] {"k":-1}"#, r#"3 null {"k":-3}"#]);
    assert_eq!(lake.live_files().iter().map(|file| file.format.as_str()).collect::<Vec<_>>(), ["PARQUET"]);
}

#[test]
fn lists_and_maps_come_through_a_sort() {
    let (lake, _) = with_avro_file();
    let before = lake.rows();
    lake.run(&rewrite_all_with(lakeward_model::CompactRequest { sort: Some("id DESC".into()), ..Default::default() }))
        .unwrap();
    assert_eq!(lake.rows(), before);
}

#[test]
fn a_damaged_data_file_is_named_or_reads_with_all_its_rows() {
    let (lake, avro) = with_avro_file();
    lake.run(&rewrite_all()).unwrap();
    let parquet = lake.live_files().remove(0);
    for (snapshot, path) in [(lake.snapshots()[1], avro.path), (lake.snapshots()[2], parquet.path)] {
        let (inspector, whole) = (lake.inspect_at(snapshot), std::fs::read(&path).unwrap());
        for byte in (0..whole.len()).step_by(11) {
            let mut flipped = whole.clone();
            flipped[byte] ^= 1 << (byte % 8);
            for content in [&flipped, &whole[..byte]] {
                std::fs::write(&path, content).unwrap();
                match inspector.rows(&Default::default(), lakeward_model::Window { offset: 0, limit: 9 }) {
                    Ok(view) => assert_eq!(view.rows.len(), 4, "byte {byte} of {path}"),
                    Err(error) => assert!(error.message.contains(&path), "byte {byte}: {error}"),
                }
            }
        }
    }
}

#[test]
fn a_damaged_variant_is_an_error() {
    let lake = with_fields(&[field(2, "v", "variant")]);
    lake.set("schema.name-mapping.default", r#"[{"field-id": 2, "names": ["v"]}]"#);
    let import = |value: &[u8]| {
        let part = |bytes: &[u8]| Arc::new(BinaryArray::from_vec(vec![bytes])) as ArrayRef;
        let variant = StructArray::try_from(vec![("metadata", part(&[1, 0, 0])), ("value", part(value))]);
        lake.import(vec![("v", Arc::new(variant.unwrap()))])
    };
    import(&[0x0C, 42]);
    assert_eq!(lake.rows(), ["0 null", "null 42"]);
    let damaged = import(&[0x02, 9, 9]);
    assert_fails(lake.select("main", &[], ""), ErrorKind::Refused, &damaged.path);
}

#[test]
fn long_values_that_a_dictionary_hides_come_in_small_batches() {
    let lake = Lake::new();
    lake.alter(&Alteration::PartitionBy(Vec::new()));
    lake.write(&rows_in(&"x".repeat(100_000), 0..200));
    let file = Location::parse(&lake.live_files()[0].path).unwrap();
    let reader = ParquetReader::open(lake.table().store(), &file, 0).unwrap();
    let sizes: Vec<_> = reader.batches(&[0, 1], 0..200).unwrap().map(|batch| batch.unwrap().num_rows()).collect();
    assert_eq!(sizes, [41, 41, 41, 41, 36]);
}
