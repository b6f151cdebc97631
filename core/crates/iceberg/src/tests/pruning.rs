//! What statistics may and may not rule out, and the statistics that we write.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, Date32Array, Decimal128Array, Float64Array, Int32Array, Int64Array, StringArray,
    TimestampMicrosecondArray,
};
use serde_json::json;

use super::lake::*;
use crate::{
    Alteration, TableDefinition,
    manifest::{DataFile, FileDetail},
    spec::value::Value,
};

/// Columns `id` and `x`, partitioned by a transform of `x` if one is given.
fn with_column(kind: &str, transform: Option<&str>) -> Lake {
    Lake::in_folder(&TableDefinition {
        fields: json!([field(1, "id", "long"), field(2, "x", kind)]),
        partition_by: transform.map(|transform| ["x", transform, "part"].map(str::to_owned)).into_iter().collect(),
        ..definition(2)
    })
}

fn rows(first_id: i64, values: impl arrow_array::Array + 'static) -> crate::Write {
    let ids = Int64Array::from_iter_values((first_id..).take(values.len()));
    write([("id", Arc::new(ids) as ArrayRef), ("x", Arc::new(values))])
}

fn matching(lake: &Lake, filter: &str) -> String {
    lake.select("main", &["id"], filter).unwrap().join(" ")
}

/// Manifests, files by partition, files by bounds, and row groups: how many each level kept.
fn kept(lake: &Lake, filter: &str) -> Vec<u64> {
    lake.inspect().explain(Some(filter)).unwrap().levels.iter().map(|level| level.kept).collect()
}

fn edit_metrics(lake: &Lake, edit: impl FnOnce(&mut FileDetail)) {
    let file = lake.live_files().remove(0);
    let mut edited = file.clone();
    edit(edited.detail.as_mut().unwrap());
    lake.commit_files(vec![edited], vec![file]);
}

fn bounds(lake: &Lake) -> [Option<Vec<u8>>; 2] {
    let detail = lake.live_files().remove(0).detail.unwrap();
    [detail.lower_bounds, detail.upper_bounds].map(|bounds| bounds.get(&2).cloned())
}

#[test]
fn a_nan_beside_narrow_bounds_is_found_with_or_without_its_count() {
    let lake = with_column("double", None);
    lake.write(&rows(1, Float64Array::from(vec![3.0, f64::NAN])));
    assert_eq!(bounds(&lake), [(); 2].map(|()| Some(3.0_f64.to_le_bytes().to_vec())));
    for _ in 0..2 {
        assert_eq!(["x != 3", "isnan(x)", "x > 4"].map(|filter| matching(&lake, filter)), ["2"; 3]);
        assert_eq!(kept(&lake, "x < 3"), [1, 1, 0, 0]);
        edit_metrics(&lake, |detail| detail.nan_counts = Default::default());
    }
}

#[test]
fn a_metric_that_is_not_known_is_left_out_and_prunes_nothing() {
    let lake = with_column("int", None);
    lake.set("write.parquet.stats-enabled.column.x", "false");
    lake.write(&rows(1, Int32Array::from(vec![None, Some(5)])));
    lake.write(&rows(3, Int32Array::from(vec![9])));
    lake.run(&compact()).unwrap();
    assert_eq!(
        (bounds(&lake), lake.live_files()[0].detail.as_ref().unwrap().null_counts.get(&2)),
        ([None, None], None)
    );
    assert_eq!(["x IS NULL", "x > 5", "x IS NOT NULL"].map(|filter| matching(&lake, filter)), ["1", "3", "2 3"]);
}

#[test]
fn a_row_group_of_nulls_counts_but_does_not_spoil_the_bounds() {
    let lake = with_column("int", None);
    lake.set("write.parquet.row-group-limit", "2");
    lake.write(&rows(1, Int32Array::from(vec![None, None, Some(5), Some(7), Some(-1)])));
    assert_eq!(bounds(&lake), [-1_i32, 7].map(|end| Some(end.to_le_bytes().to_vec())));
    assert_eq!(["x IS NULL", "x > 5"].map(|filter| matching(&lake, filter)), ["1 2", "4"]);
    let explained = lake.inspect().explain(Some("x > 5")).unwrap();
    assert_eq!((explained.levels[3].total, explained.levels[3].kept, explained.rows_to_read), (3, 1, 2));
}

#[test]
fn shortened_bounds_keep_long_values_findable() {
    let (across, highest) = ("a".repeat(15) + "日本", "\u{10FFFF}".repeat(17));
    for (text, upper) in [(&across, Some("a".repeat(15) + "\u{65E6}")), (&highest, None)] {
        let lake = with_column("string", None);
        lake.write(&rows(1, StringArray::from(vec![text.as_str()])));
        let lower = Some(text.chars().take(16).collect());
        assert_eq!(bounds(&lake), [lower, upper].map(|end| end.map(String::into_bytes)));
        assert_eq!(matching(&lake, &format!("x = '{text}'")), "1");
    }
    let lake = with_column("binary", None);
    lake.write(&rows(1, BinaryArray::from_vec(vec![&[0xFF; 17]])));
    assert_eq!(bounds(&lake), [Some(vec![0xFF; 16]), None]);
    assert_eq!(matching(&lake, &format!("x = X'{}'", "ff".repeat(17))), "1");
}

#[test]
fn written_bounds_have_the_encodings_of_the_specification() {
    for precision in [9, 18, 38] {
        for (values, expected) in [([659, -1], [&[0xFF][..], &[0x02, 0x93]]), ([128, 0], [&[0], &[0x00, 0x80]])] {
            let lake = with_column(&format!("decimal({precision},2)"), None);
            lake.write(&rows(
                1,
                Decimal128Array::from(values.to_vec()).with_precision_and_scale(precision, 2).unwrap(),
            ));
            assert_eq!(bounds(&lake), expected.map(|end| Some(end.to_vec())));
        }
    }
    let lake = with_column("date", None);
    lake.write(&rows(1, Date32Array::from(vec![-1, 258])));
    assert_eq!(bounds(&lake), [Some(vec![0xFF; 4]), Some(vec![2, 1, 0, 0])]);
}

#[test]
fn times_before_1970_are_found_in_their_partition_and_where_old_java_put_them() {
    for transform in ["year", "month", "day", "hour"] {
        let lake = with_column("timestamp", Some(transform));
        lake.write(&rows(1, TimestampMicrosecondArray::from(vec![-1_000_000])));
        lake.write(&rows(2, TimestampMicrosecondArray::from(vec![1 << 50])));
        let file = lake.live_files().remove(0);
        assert_eq!(file.partition.values, [Some(Value::Long(-1))]);
        let filters = ["x = '1969-12-31 23:59:59'", "x < '1970-01-01'"];
        assert_eq!(
            (filters.map(|filter| matching(&lake, filter)), kept(&lake, filters[0])[0]),
            (["1"; 2].map(Into::into), 1)
        );
        move_to(&lake, file, 0);
        assert_eq!(filters.map(|filter| matching(&lake, filter)), ["1"; 2]);
    }
}

fn move_to(lake: &Lake, file: DataFile, partition: i32) {
    let mut moved = file.clone();
    moved.partition.values = vec![Some(Value::Long(partition.into()))];
    lake.commit_files(vec![moved], vec![file]);
}

#[test]
fn the_ends_of_time_are_found_in_the_hours_that_java_overflows_to() {
    for (micros, filter) in [(i64::MAX, "x > '2026-01-01'"), (i64::MIN, "x < '1900-01-01'")] {
        let lake = with_column("timestamp", Some("hour"));
        let batches = rows(1, TimestampMicrosecondArray::from(vec![micros])).batches;
        lake.commit_written(|table, staging| {
            let mut files = table.write_files(staging, &batches)?;
            files[0].partition.values = vec![Some(Value::Long((micros.div_euclid(3_600_000_000) as i32).into()))];
            Ok(files)
        });
        assert_eq!((matching(&lake, filter), kept(&lake, "x = '2026-01-01'")[0]), ("1".into(), 0));
    }
}

#[test]
fn bounds_and_partitions_from_before_a_promotion_still_prune_and_compact() {
    let fields = |kinds: [&str; 3]| json!([field(1, "n", kinds[0]), field(2, "f", kinds[1]), field(3, "m", kinds[2])]);
    let lake = Lake::in_folder(&TableDefinition {
        fields: fields(["int", "float", "decimal(9,2)"]),
        partition_by: vec![["n", "identity", "n"].map(str::to_owned)],
        ..definition(2)
    });
    let decimal = |unscaled, precision| {
        Arc::new(Decimal128Array::from(vec![unscaled]).with_precision_and_scale(precision, 2).unwrap()) as ArrayRef
    };
    let float = Arc::new(arrow_array::Float32Array::from(vec![1.5]));
    lake.write(&write([
        ("n", Arc::new(Int32Array::from(vec![-7])) as ArrayRef),
        ("f", float),
        ("m", decimal(-659, 9)),
    ]));
    lake.alter(&Alteration::Schema(fields(["long", "double", "decimal(20,2)"])));
    let double = Arc::new(Float64Array::from(vec![0.1]));
    lake.write(&write([
        ("n", Arc::new(Int64Array::from(vec![-7])) as ArrayRef),
        ("f", double),
        ("m", decimal(1 << 64, 20)),
    ]));
    assert_eq!(["n = -7", "f = 1.5", "m < 0"].map(|filter| kept(&lake, filter)[2]), [2, 1, 1]);
    assert_eq!(lake.select("main", &[], "f = 1.5 AND m < 0").unwrap(), ["-7 1.5 -6.59"]);
    lake.run(&compact()).unwrap();
    assert_eq!(lake.rows(), ["-7 0.1 184467440737095516.16", "-7 1.5 -6.59"]);
    assert_eq!(lake.file_counts(), (1, 0));
}

#[test]
fn files_whose_partition_source_is_gone_are_not_pruned_by_a_namesake() {
    let lake = with_column("int", Some("bucket[4]"));
    lake.write(&rows(1, Int32Array::from(vec![1, 2, 3])));
    lake.alter(&Alteration::PartitionBy(vec![["id", "bucket[4]", "id_bucket"].map(str::to_owned)]));
    lake.alter(&Alteration::Schema(json!([field(1, "id", "long"), field(3, "x", "int")])));
    assert_eq!(["x IS NULL", "x = 1", "id = 2"].map(|filter| matching(&lake, filter)), ["1 2 3", "", "2"]);
}
