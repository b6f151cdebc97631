//! Columns and partition values, and how they change.

use std::sync::Arc;

use arrow_array::Int64Array;
use lakeward_model::*;
use serde_json::{Value as Json, json};

use crate::staged::{Staged, at, commit_body, parquet, schema, summary};

fn commit_with(table: &Staged, minute: u32, writes: &[Json], extra: Json) {
    let mut body = commit_body("UPSERT", writes);
    body["extraMetadata"] = extra;
    table.complete(&at(minute), "commit", body.to_string());
}

fn rows(table: &Staged) -> Json {
    json!(table.views(None).rows(&RowsQuery::default(), Window { offset: 0, limit: 10 }).unwrap().rows)
}

#[test]
fn an_added_column_is_null_in_older_files_and_absent_at_older_instants() {
    let table = Staged::copy_on_write(6);
    table.commit(1, "commit", &[table.base("eu/a", &at(1), &[1])]);
    commit_with(&table, 2, &[], json!({"schema": schema(&[json!({"name": "note", "type": ["null", "string"]})])}));
    commit_with(&table, 3, &[], json!({"schema": ""}));
    assert_eq!(rows(&table), json!([["1", "eu", null]]));
    assert_eq!(
        table.views(Some(1)).rows(&RowsQuery::default(), Window { offset: 0, limit: 1 }).unwrap().columns.len(),
        2
    );
    let versions = table.views(None).schemas();
    let current = versions.iter().find(|version| version.current).unwrap();
    assert_eq!((versions.len(), current.changes.len(), current.changes[0].path.as_str()), (2, 1, "note"));
    assert_eq!(current.columns.iter().map(|column| column.identifier).collect::<Vec<_>>(), [true, false, false]);
}

#[test]
fn a_promoted_column_is_read_and_filtered_as_its_new_type() {
    for (kind, filter) in [("string", "id > '8'"), ("double", "id < 9.5")] {
        let table = Staged::copy_on_write(6);
        table.commit(1, "commit", &[table.base("eu/a", &at(1), &[9, 10])]);
        commit_with(&table, 2, &[], json!({"schema": schema(&[]).replace("long", kind)}));
        let query = RowsQuery { filter: Some(filter.to_owned()), ..RowsQuery::default() };
        assert_eq!(table.views(None).count(&query), Ok(1), "{kind}");
    }
}

#[test]
fn named_types_are_expanded_unless_they_contain_themselves() {
    let table = Staged::copy_on_write(6);
    let money = json!({"type": "fixed", "name": "money", "namespace": "x", "size": 5, "logicalType": "decimal", "precision": 9, "scale": 2});
    let fields = [
        json!({"name": "net", "type": money}),
        json!({"name": "taxes", "type": {"type": "map", "values": ["null", "x.money"]}}),
    ];
    commit_with(&table, 1, &[table.base("eu/a", &at(1), &[1])], json!({"schema": schema(&fields)}));
    let last = table.views(None).schemas()[0].columns.pop().unwrap();
    assert_eq!((last.path.as_str(), last.type_name.as_str(), last.required), ("taxes.value", "decimal(9, 2)", false));
    commit_with(&table, 2, &[], json!({"schema": schema(&[json!({"name": "next", "type": ["null", "row"]})])}));
    assert!(table.ids(None).unwrap_err().message.contains("contains itself"));
}

#[test]
fn a_renamed_column_makes_rows_unreadable_until_the_files_are_rewritten() {
    let table = Staged::copy_on_write(6);
    let on_read = |minute: u32, name: &str| json!({"version_id": at(minute).parse::<i64>().unwrap(), "fields": [{"id": 7, "name": name, "type": "int"}]});
    let extra = |name: &str| json!({"schema": schema(&[]), "latest_schema": on_read(3, name).to_string()});
    table.commit(2, "commit", &[table.base("eu/a", &at(2), &[1])]);
    commit_with(&table, 3, &[], extra("total"));
    let history = json!({"schemas": [on_read(3, "total"), on_read(1, "amount")]});
    table.put(&format!(".hoodie/.schema/{}.schemacommit", at(3)), history.to_string());
    assert!(table.ids(None).unwrap_err().message.contains("renamed the column amount to total"));
    assert_eq!(table.ids(Some(2)).unwrap(), [1]);
    commit_with(&table, 4, &[table.base("eu/a", &at(4), &[1])], extra("total"));
    assert_eq!(table.ids(None).unwrap(), [1]);
}

#[test]
fn dropped_partition_columns_come_from_the_path() {
    let properties =
        "hoodie.datasource.write.drop.partition.columns=true\nhoodie.datasource.write.partitionpath.urlencode=true";
    for (partition, value) in
        [("region=a%2Fb", json!("a/b")), ("2026/01", json!("2026/01")), ("__HIVE_DEFAULT_PARTITION__", Json::Null)]
    {
        let table = Staged::new("t", 6, properties);
        let content = parquet(vec![("id", Arc::new(Int64Array::from(vec![1])))]);
        let write =
            table.write(&format!("{partition}/a"), &format!("{partition}/a_0-1-1_{}.parquet", at(1)), &content, 1);
        let stored = json!({"type": "record", "name": "row", "fields": [{"name": "id", "type": "long"}]});
        commit_with(&table, 1, &[write], json!({"schema": stored.to_string()}));
        assert_eq!(rows(&table), json!([["1", value]]));
    }
}

#[test]
fn base_files_that_are_not_parquet_are_counted_but_not_read() {
    let table = Staged::copy_on_write(6);
    table.commit(1, "commit", &[table.write("eu/a", &format!("eu/a_0-1-1_{}.orc", at(1)), b"ORC", 4)]);
    assert_eq!(summary(&*table.views(None)).rows, 4);
    assert!(table.ids(None).unwrap_err().message.contains("is not Parquet"));
}
