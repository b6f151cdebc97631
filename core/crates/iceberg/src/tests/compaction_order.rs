//! Compactions that go through the external sort: to order rows, or to move them into another spec.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, Int64Array};
use lakeward_model::{CompactRequest, ErrorKind, Request, RowsQuery, Window};
use serde_json::json;

use super::lake::*;
use crate::{Alteration, TableDefinition, spec::value::Value};

/// An eighth of it holds under a hundred rows of these tests, so their sorts spill.
const LITTLE_MEMORY: u64 = 32 << 10;

/// A shuffled grid of 64 by 64 in four files, whose `id` is `64 * x + y`.
fn with_grid() -> Lake {
    let fields = json!([field(1, "id", "long"), field(2, "x", "int"), field(3, "y", "int")]);
    let lake = Lake::in_folder(&TableDefinition { fields, partition_by: Vec::new(), ..definition(2) });
    for ids in Vec::from_iter((0..4096).map(|n| n * 2731 % 4096)).chunks(1024) {
        let column =
            |part: fn(i32) -> i32| Arc::new(Int32Array::from_iter_values(ids.iter().copied().map(part))) as ArrayRef;
        lake.write(&write([("id", column(|id| id)), ("x", column(|id| id / 64)), ("y", column(|id| id % 64))]));
    }
    lake.with_memory(LITTLE_MEMORY)
}

fn sorted_by(order: &str) -> CompactRequest {
    CompactRequest { sort: Some(order.to_owned()), verify: true, ..CompactRequest::default() }
}

/// The ids of each file, in the order in which they are stored.
fn stored_ids(lake: &Lake) -> Vec<Vec<i64>> {
    let query = RowsQuery { columns: vec!["_file".into(), "id".into()], ..RowsQuery::default() };
    let rows = lake.inspect().rows(&query, Window { offset: 0, limit: u64::MAX }).unwrap().rows;
    let ids =
        |rows: &[lakeward_model::Cells]| rows.iter().map(|row| row[1].as_ref().unwrap().parse().unwrap()).collect();
    rows.chunk_by(|a, b| a[0] == b[0]).map(ids).collect()
}

#[test]
fn a_sort_that_spills_orders_the_live_rows_across_files() {
    let lake = with_grid();
    lake.delete_where("y = 7");
    lake.delete_ids(&lake.live_files()[0], [0]);
    let target = lake.live_files()[0].bytes;
    lake.run(&rewrite_all_with(CompactRequest { target_file_size_bytes: Some(target), ..sorted_by("y DESC, x") }))
        .unwrap();
    let expected = (0..64).rev().flat_map(|y| (0..64).map(move |x| 64 * x + y)).filter(|id| id % 64 != 7 && *id != 0);
    let files = stored_ids(&lake);
    assert!(files.len() > 2 && files.concat().into_iter().eq(expected));
    assert_eq!((lake.file_counts().1, lake.strays()), (0, vec![]));
}

#[test]
fn a_z_order_that_spills_lets_either_column_prune() {
    let lake = with_grid();
    lake.set("write.parquet.row-group-limit", "256");
    lake.run(&rewrite_all_with(sorted_by("zorder(x, y)"))).unwrap();
    for filter in ["x = 20", "y = 20"] {
        let row_groups = lake.inspect().explain(Some(filter)).unwrap().levels.remove(3);
        assert_eq!((row_groups.total, row_groups.kept), (16, 4));
    }
    assert!(lake.ids_at("main").into_iter().eq(0..4096));
}

#[test]
fn only_files_in_one_of_the_tables_orders_name_it() {
    let lake = Lake::new();
    lake.append([2, 3, 1]);
    assert_fails(lake.plan(&rewrite_all_with(sorted_by("table"))), ErrorKind::Refused, "no sort order");
    assert_fails(lake.plan(&rewrite_all_with(sorted_by("day(id)"))), ErrorKind::Invalid, "Cannot sort by day(id)");
    lake.edit_metadata(|document| {
        let by_id = json!({"source-id": 1, "transform": "identity", "direction": "desc", "null-order": "nulls-last"});
        (document["sort-orders"], document["default-sort-order-id"]) =
            (json!([{"order-id": 1, "fields": [by_id]}]), 1.into());
    });
    for (options, ids, order) in [
        (sorted_by("id"), [1, 2, 3], None),
        (Default::default(), [3, 2, 1], Some(1)),
        (sorted_by("none"), [3, 2, 1], None),
        (sorted_by("table"), [3, 2, 1], Some(1)),
    ] {
        lake.run(&rewrite_all_with(options)).unwrap();
        assert_eq!((stored_ids(&lake), lake.live_files()[0].sort_order_id), (vec![ids.to_vec()], order));
    }
}

#[test]
fn the_smallest_int_sorts_first_under_a_truncation_that_overflows() {
    let fields = json!([field(1, "id", "int")]);
    let lake = Lake::in_folder(&TableDefinition { fields, partition_by: Vec::new(), ..definition(2) });
    lake.write(&write([("id", Arc::new(Int32Array::from(vec![5, i32::MIN, -5])) as ArrayRef)]));
    lake.run(&rewrite_all_with(sorted_by("truncate(10, id)"))).unwrap();
    assert_eq!(stored_ids(&lake), [[i32::MIN.into(), -5, 5]]);
}

#[test]
fn rows_move_into_very_many_partitions_with_one_file_each() {
    const PARTITIONS: i64 = 1100;
    let lake = Lake::new().with_memory(LITTLE_MEMORY);
    lake.write(&rows_in("a", (0..PARTITIONS).map(|n| n * 2)));
    lake.write(&rows_in("b", (0..PARTITIONS).rev().map(|n| n * 2 + 1)));
    lake.delete_ids(&lake.live_files()[0], [0, 1]);
    lake.alter(&Alteration::PartitionBy(vec![["id", "truncate[2]", "pair"].map(str::to_owned)]));
    lake.run(&Request::Compact(CompactRequest { to_current_spec: true, ..CompactRequest::default() })).unwrap();
    let files = lake.live_files();
    assert_eq!(files.len() as i64, PARTITIONS);
    for file in files {
        let upper = i64::from_le_bytes(file.detail.unwrap().upper_bounds[&1].as_slice().try_into().unwrap());
        assert_eq!((file.partition.spec_id, file.partition.values), (1, vec![Some(Value::Long(upper - 1))]));
    }
    assert!(
        stored_ids(&lake)
            .concat()
            .into_iter()
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .eq(1..2 * PARTITIONS)
    );
    assert_eq!(lake.inspect().count(&RowsQuery::default()), Ok(2 * PARTITIONS as u64 - 1));
}

#[test]
fn a_plan_warns_of_columns_whose_buffers_outgrow_the_memory_setting() {
    let lake = Lake::new().with_memory(128 << 20);
    lake.append([1]);
    lake.alter(&Alteration::Schema(
        (3..=100).map(|id| field(id, &format!("c{id}"), "int")).chain([field(2, "p", "string")]).collect(),
    ));
    let warning =
        || lake.plan(&rewrite_all()).unwrap().preview.warnings.into_iter().find(|w| w.title.contains("memory"));
    assert!(warning().is_none());
    let file = lake.live_files().remove(0);
    lake.commit_files(vec![crate::manifest::DataFile { rows: 1_000_000, ..file.clone() }], vec![file]);
    assert!(format!("{:?}", warning()).contains("198 MiB"));
}

#[cfg(unix)]
#[test]
fn a_group_that_is_refused_halfway_through_its_outputs_leaves_none_of_them() {
    let lake = Lake::new();
    lake.append([1, 2]);
    lake.alter(&Alteration::PartitionBy(vec![["id", "identity", "id"].map(str::to_owned)]));
    lake.write(&write([("id", Arc::new(Int64Array::from(vec![3])) as ArrayRef)]));
    let (outside, link) = (lake.root.join("outside"), lake.folder.join("data/id=2"));
    std::fs::create_dir(outside.as_path()).unwrap();
    std::os::unix::fs::symlink(outside.as_path(), link.as_path()).unwrap();
    let receipt = lake.run(&rewrite_all_with(CompactRequest { to_current_spec: true, ..Default::default() })).unwrap();
    assert_eq!(receipt.warnings[0].title, "A group in spec 0, moving to spec 1 was left as it is.");
    assert_eq!((lake.ids(), lake.strays()), (vec![1, 2, 3], vec![]));
}
