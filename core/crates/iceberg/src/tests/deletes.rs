//! Which rows each kind of delete removes, when reading and when compacting.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, StringArray};
use lakeward_model::{CompactRequest, ErrorKind, Request};
use serde_json::json;

use super::lake::*;
use crate::{
    Alteration, TableDefinition, Write,
    deletes::write,
    manifest::DataFile,
    spec::{partition::Partition, reserved::DELETED_FILE_PATH},
};

/// Unpartitioned, with columns `id` and `k`.
fn with_key(kind: &str) -> Lake {
    let fields = json!([field(1, "id", "long"), field(2, "k", kind)]);
    Lake::in_folder(&TableDefinition { fields, partition_by: Vec::new(), ..definition(2) })
}

fn keyed(ids: &[i64], keys: impl arrow_array::Array + 'static) -> Write {
    write([("id", Arc::new(Int64Array::from(ids.to_vec())) as ArrayRef), ("k", Arc::new(keys))])
}

fn delete_keys(lake: &Lake, ids: &[i32], keys: &Write) {
    let everywhere = Partition::new(lake.table().metadata.spec().spec_id, Vec::new());
    lake.commit_written(|table, staging| Ok(vec![write::equality(table, staging, everywhere, ids, &keys.batches)?]));
}

#[track_caller]
fn assert_ids_through_compaction(lake: &Lake, ids: &[i64]) {
    assert_eq!(lake.ids(), ids);
    lake.run(&rewrite_all()).unwrap();
    assert_eq!((lake.ids().as_slice(), lake.file_counts().1), (ids, 0));
}

#[test]
fn a_null_key_matches_nulls_and_nothing_else() {
    let lake = with_key("string");
    lake.write(&keyed(&[1, 2, 3, 4], StringArray::from(vec![Some("a"), Some("b"), None, Some("")])));
    delete_keys(&lake, &[2], &keyed(&[0], StringArray::from(vec!["a"])));
    assert_eq!(lake.ids(), [2, 3, 4]);
    delete_keys(&lake, &[2], &keyed(&[0], StringArray::from(vec![None::<&str>])));
    assert_ids_through_compaction(&lake, &[2, 4]);
}

#[test]
fn a_nan_key_matches_every_nan_but_the_zeros_stay_apart() {
    let lake = with_key("double");
    lake.write(&keyed(&[1, 2, 3, 4], Float64Array::from(vec![f64::NAN, -f64::NAN, 0.0, -0.0])));
    delete_keys(&lake, &[2], &keyed(&[0, 0], Float64Array::from(vec![f64::NAN, 0.0])));
    assert_ids_through_compaction(&lake, &[4]);
}

#[test]
fn within_one_commit_positions_apply_and_keys_do_not() {
    let lake = with_key("string");
    lake.write(&keyed(&[1], StringArray::from(vec!["old"])));
    let rows = keyed(&[1, 2], StringArray::from(vec!["new", "x"]));
    lake.commit_written(|table, staging| {
        let data = table.write_files(staging, &rows.batches)?.remove(0);
        let by_key = write::equality(table, staging, data.partition.clone(), &[1], &rows_in("", [1]).batches)?;
        let by_position = write::positions(table, staging, data.partition.clone(), &[(&data, [1].into())])?;
        Ok(vec![data, by_key, by_position])
    });
    assert_ids_through_compaction(&lake, &[1]);
    assert_eq!(lake.rows(), ["1 new"]);
}

#[test]
fn an_equality_delete_reaches_its_own_partition_or_all_if_its_spec_has_none() {
    let lake = Lake::new();
    ["a", "b"].into_iter().for_each(|partition| _ = lake.write(&rows_in(partition, [1, 2, 3])));
    lake.delete_ids(&lake.live_files()[0], [1]);
    assert_eq!(lake.rows(), ["1 b", "2 a", "2 b", "3 a", "3 b"]);
    lake.alter(&Alteration::PartitionBy(Vec::new()));
    delete_keys(&lake, &[1], &rows_in("", [2]));
    assert_ids_through_compaction(&lake, &[1, 3, 3]);
    assert_eq!(lake.rows(), ["1 b", "3 a", "3 b"]);
}

#[test]
fn a_dropped_key_column_still_deletes_and_a_namesake_does_not_stand_in() {
    let lake = with_key("string");
    lake.write(&keyed(&[1, 1, 2], StringArray::from(vec!["x", "y", "x"])));
    delete_keys(&lake, &[1, 2], &keyed(&[1], StringArray::from(vec!["x"])));
    lake.alter(&Alteration::Schema(json!([field(1, "id", "long"), field(3, "k", "int")])));
    assert_ids_through_compaction(&lake, &[1, 2]);
    assert_eq!(lake.rows(), ["1 null", "2 null"]);
}

#[test]
fn a_key_written_before_a_promotion_matches_rows_of_either_width() {
    let lake = with_key("int");
    lake.write(&keyed(&[1, 2, 3], arrow_array::Int32Array::from(vec![10, 20, 30])));
    delete_keys(&lake, &[2], &keyed(&[0], arrow_array::Int32Array::from(vec![10])));
    lake.alter(&Alteration::Schema(json!([field(1, "id", "long"), field(2, "k", "long")])));
    delete_keys(&lake, &[2], &keyed(&[0, 0], Int64Array::from(vec![20, 30 + (1 << 32)])));
    assert_ids_through_compaction(&lake, &[3]);
}

#[test]
fn positions_count_from_the_start_of_the_file_whichever_row_groups_are_skipped() {
    for version in [2, 3] {
        let lake = Lake::in_folder(&definition(version));
        lake.set("write.parquet.row-group-limit", "100");
        lake.append(0..300);
        lake.delete_positions(&[(&lake.live_files()[0], &[250])]);
        let around = "id BETWEEN 249 AND 251";
        assert_eq!(lake.inspect().explain(Some(around)).unwrap().levels[3].kept, 1);
        let place = if version == 3 { "_row_id" } else { "_pos" };
        assert_eq!(lake.select("main", &["id", place], around).unwrap(), ["249 249", "251 251"]);
        assert_ids_through_compaction(&lake, &Vec::from_iter((0..300).filter(|id| *id != 250)));
    }
}

#[test]
fn a_puffin_file_outlives_compaction_and_expiry_while_one_of_its_vectors_applies() {
    let lake = Lake::in_folder(&definition(3));
    lake.write(&rows_in("a", [1, 2, 3]));
    lake.write(&rows_in("b", [4, 5, 6]));
    let files = lake.live_files();
    lake.delete_positions(&[(&files[0], &[0]), (&files[1], &[2])]);
    let puffins = || lake.disk().iter().filter(|(path, _)| path.ends_with(".puffin")).count();
    for (partition, vectors) in [("p=a", 1), ("p=b", 0)] {
        assert_eq!((lake.ids(), puffins()), (vec![2, 3, 4, 5], 1));
        lake.run(&rewrite_all_with(CompactRequest { partitions: vec![partition.into()], ..Default::default() }))
            .unwrap();
        lake.run(&expire_all()).unwrap();
        assert_eq!(lake.file_counts(), (2, vectors));
    }
    assert_eq!((lake.ids(), puffins()), (vec![2, 3, 4, 5], 0));
}

#[test]
fn a_vector_supersedes_position_files_and_a_second_one_is_refused() {
    let lake = Lake::in_folder(&definition(3));
    lake.append([1, 2, 3]);
    let data = lake.live_files().remove(0);
    let first_row = [(&data, [0].into())];
    lake.commit_written(|table, staging| {
        Ok(vec![write::positions(table, staging, data.partition.clone(), &first_row)?])
    });
    assert_eq!(lake.ids(), [2, 3]);
    lake.delete_positions(&[(&data, &[1])]);
    assert_eq!(lake.ids(), [1, 3]);
    lake.delete_positions(&[(&data, &[2])]);
    assert_fails(lake.select("main", &[], ""), ErrorKind::Refused, "2 deletion vectors");
    assert_fails(lake.run(&rewrite_all()), ErrorKind::Refused, "2 deletion vectors");
}

#[test]
fn position_deletes_apply_whether_their_path_bounds_are_absent_cut_or_crossed() {
    type Bounds = fn(&str) -> [&str; 2];
    let variants: [Option<Bounds>; 3] = [None, Some(|path| [&path[..16]; 2]), Some(|_| ["z", "a"])];
    for bounds in variants {
        let lake = Lake::new();
        lake.append([1, 2]);
        lake.append([3, 4]);
        let files = lake.live_files();
        lake.commit_written(|table, staging| {
            let mut file = write::positions(table, staging, files[0].partition.clone(), &[(&files[0], [1].into())])?;
            let detail = file.detail.insert(Box::default());
            if let Some([lower, upper]) = bounds.map(|bounds| bounds(&files[0].path)) {
                detail.lower_bounds.insert(DELETED_FILE_PATH, lower.into());
                detail.upper_bounds.insert(DELETED_FILE_PATH, upper.into());
            }
            Ok(vec![file])
        });
        let by_ratio = lake.plan(&Request::Compact(CompactRequest::default())).unwrap();
        assert!(by_ratio.preview.nothing_to_do, "it is not known whose rows they delete");
        assert_ids_through_compaction(&lake, &[1, 3, 4]);
    }
}

#[test]
fn a_delete_file_that_cannot_be_read_is_never_skipped() {
    type Delete = fn(&Lake, &DataFile) -> i64;
    let by_position: Delete = |lake, data| lake.delete_positions(&[(data, &[0])]);
    for (version, delete) in [(2, by_position), (3, by_position), (2, |lake, data| lake.delete_ids(data, [1]))] {
        let lake = Lake::in_folder(&definition(version));
        lake.append([1, 2]);
        delete(&lake, &lake.live_files()[0]);
        let path = lake.live_files().remove(1).path;
        std::fs::write(&path, &std::fs::read(&path).unwrap()[..20]).unwrap();
        let before = lake.disk();
        assert_fails(lake.select("main", &[], ""), ErrorKind::Failed, &path);
        assert_fails(lake.run(&rewrite_all()), ErrorKind::Failed, &path);
        assert_eq!(lake.disk(), before);
    }
}

#[test]
fn keys_that_outgrow_the_memory_setting_are_refused_and_other_partitions_go_on() {
    let lake = Lake::new();
    lake.append([1, -1]);
    lake.write(&rows_in("b", [2]));
    lake.delete_ids(&lake.live_files()[0], 0..5000);
    let lake = lake.with_memory(100_000);
    assert_fails(lake.select("main", &[], ""), ErrorKind::Refused, "Raise --memory");
    let receipt = lake.run(&rewrite_all()).unwrap();
    assert_eq!(receipt.warnings[0].title, "A group in p=a was left as it is.");
    assert_eq!((lake.file_counts(), lake.strays()), ((2, 1), vec![]));
    assert_ids_through_compaction(&lake.with_memory(1 << 20), &[-1, 2]);
}

#[test]
fn a_column_named_like_the_position_is_not_taken_for_it() {
    let fields = json!([field(1, "id", "long"), field(2, "_pos", "long")]);
    let lake = Lake::in_folder(&TableDefinition { fields, partition_by: Vec::new(), ..definition(2) });
    let column = |values: [i64; 2]| Arc::new(Int64Array::from(values.to_vec())) as ArrayRef;
    lake.write(&write([("id", column([1, 2])), ("_pos", column([1, 0]))]));
    assert_fails(lake.table().delete_where("id = 1", &Write::default()), ErrorKind::Refused, "_pos");
}
