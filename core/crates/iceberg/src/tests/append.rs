//! Creating tables, appending to them and altering them.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, StringArray};
use lakeward_model::{ErrorKind, RefKind};
use serde_json::json;

use super::lake::*;
use crate::{Alteration, TableDefinition, TableHandle, Write};

#[test]
fn every_format_version_takes_appends() {
    for version in 1..=3 {
        let lake = Lake::in_folder(&definition(version));
        lake.append([1, 2]);
        lake.write(&rows_in("b", [3]));
        assert_eq!(lake.ids(), [1, 2, 3]);
        assert_eq!(lake.document()["snapshots"][1]["sequence-number"].as_i64(), (version > 1).then_some(2));
    }
}

#[test]
fn row_ids_are_never_handed_out_twice_even_after_a_rollback() {
    let lake = Lake::in_folder(&definition(3));
    let first = lake.append([1, 2]);
    lake.append([3, 4, 5]);
    lake.run(&roll_back_to(first)).unwrap();
    lake.append([6]);
    let table = lake.table();
    let firsts: Vec<_> =
        table.manifests(table.metadata.head().unwrap()).unwrap().iter().map(|manifest| manifest.first_row_id).collect();
    assert_eq!((firsts, table.metadata.next_row_id), (vec![Some(5), Some(0)], 6));
    assert_eq!(
        (&lake.document()["snapshots"][2]["first-row-id"], &lake.document()["snapshots"][2]["added-rows"]),
        (&json!(5), &json!(1))
    );
}

#[test]
fn rows_that_do_not_fit_name_the_column_and_leave_nothing() {
    let lake = Lake::in_folder(&TableDefinition {
        fields: json!([{"id": 1, "name": "id", "type": "long", "required": true}, field(2, "p", "string")]),
        ..definition(2)
    });
    let before = lake.disk();
    let (number, null, text): (ArrayRef, ArrayRef, ArrayRef) = (
        Arc::new(Int64Array::from(vec![1])),
        Arc::new(Int64Array::from(vec![None])),
        Arc::new(StringArray::from(vec!["x"])),
    );
    for (columns, cause) in [
        (vec![("id", number), ("typo", text.clone())], "column typo is not in the table"),
        (vec![("id", null)], "required column id"),
        (vec![("p", text.clone())], "required column id"),
        (vec![("id", text)], "column id does not fit"),
    ] {
        assert_fails(lake.table().append(&write(columns)), ErrorKind::Invalid, cause);
    }
    assert_eq!(lake.disk(), before);
}

#[test]
fn a_branch_takes_commits_without_moving_main_and_a_tag_takes_none() {
    let lake = Lake::new();
    let first = lake.append([1]);
    lake.add_ref(RefKind::Tag, "t", first);
    let to = |name: &str| Write { branch: Some(name.to_owned()), ..rows_in("a", [2]) };
    lake.write(&to("side"));
    assert_fails(lake.table().append(&to("t")), ErrorKind::Refused, "is a tag");
    assert_eq!((lake.ids(), lake.ids_at("side"), lake.table().metadata.snapshot_log.len()), (vec![1], vec![1, 2], 1));
}

#[test]
fn illegal_definitions_and_alterations_name_the_rule() {
    let lake = Lake::new();
    let create = |definition| TableHandle::create_in_folder(&lake.context, &lake.root.join("new"), &definition);
    let same_ids = TableDefinition { fields: json!([field(1, "p", "int"), field(1, "q", "int")]), ..definition(2) };
    assert_fails(create(same_ids), ErrorKind::Invalid, "name or the id of another");
    assert_fails(
        create(TableDefinition { partition_by: vec![["p", "day", "d"].map(str::to_owned)], ..definition(2) }),
        ErrorKind::Invalid,
        "day can partition",
    );
    assert_fails(create(definition(4)), ErrorKind::Invalid, "format version 4");

    let [id, p] = [field(1, "id", "long"), field(2, "p", "string")];
    lake.alter(&Alteration::Schema(json!([p])));
    for (fields, rule) in [
        (json!([id, p]), "id of a dropped column"),
        (json!([field(2, "p", "int")]), "not a promotion"),
        (json!([p, {"id": 3, "name": "n", "type": "int", "required": true}]), "no value for it"),
        (json!([field(3, "n", "int")]), "partition field p"),
    ] {
        assert_fails(lake.table().alter(&Alteration::Schema(fields)), ErrorKind::Refused, rule);
    }
}
