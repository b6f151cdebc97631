//! Restore and revert.

use lakeward_model::{text::DAY_MS, *};
use serde_json::json;

use crate::lake::*;

#[test]
fn a_restore_is_undone_by_the_next() {
    let (lake, [a, _]) = Lake::with_two_files();
    let (masked, _) = lake.delete(&a, &[0]);
    lake.delete(&masked, &[0, 2]);
    for (version, ids) in [(3, &[2, 3, 4, 5, 6][..]), (1, &[1, 2, 3]), (4, &[2, 4, 5, 6]), (0, &[])] {
        lake.apply(&Request::rollback(version)).unwrap();
        assert_eq!(lake.ids(), ids);
    }
}

#[test]
fn a_file_or_a_vector_whose_tombstone_has_expired_returns_as_a_copy_that_no_vacuum_has_listed() {
    let (lake, [a, b]) = Lake::with_two_files();
    let (masked, vector) = lake.delete(&a, &[0]);
    lake.delete(&masked, &[0, 2]);
    lake.commit(&[lake.removal(&b)]);
    let planned = lake.plan(&revert(5)).unwrap();
    lake.clock.advance(7 * DAY_MS);
    apply(planned).unwrap();
    assert_eq!(lake.ids(), [2, 4, 5, 6]);
    lake.apply(&Request::rollback(3)).unwrap();
    for original in ["b.parquet", &vector] {
        std::fs::write(lake.folder.join(original), "as good as vacuumed").unwrap();
    }
    assert_eq!(lake.ids(), [2, 3, 4, 5, 6]);
}

#[test]
fn a_restore_keeps_a_hold() {
    let (lake, _) = Lake::with_two_files();
    lake.apply(&Request::Hold(HoldRequest { name: "case".into(), ..HoldRequest::default() })).unwrap();
    lake.apply(&Request::rollback(1)).unwrap();
    assert_fails(lake.plan(&vacuum(Some(0))), ErrorKind::Refused, "legal hold case");
}

#[test]
fn a_restore_switches_on_nothing_that_would_keep_it_from_being_undone() {
    for (key, value) in [("delta.universalFormat.enabledFormats", "iceberg"), ("delta.APPENDONLY", "true")] {
        let (lake, _) = Lake::with_two_files();
        lake.commit(&[protocol(&["appendOnly"]), metadata(serde_json::json!({key: value}))]);
        lake.commit(&[metadata(serde_json::json!({}))]);
        lake.append("c", &[7]);
        lake.apply(&Request::rollback(3)).unwrap();
        lake.apply(&Request::rollback(5)).unwrap();
        assert_eq!(lake.ids(), [1, 2, 3, 4, 5, 6, 7]);
    }
}

#[test]
fn a_revert_keeps_later_appends_and_happens_once() {
    let (lake, [a, _]) = Lake::with_two_files();
    lake.delete(&a, &[0, 1]);
    lake.append("c", &[7]);
    assert_eq!(lake.summary().findings[0].fix, Some(revert(3)));
    lake.apply(&revert(3)).unwrap();
    assert_eq!((lake.ids(), lake.summary().findings), (vec![1, 2, 3, 4, 5, 6, 7], vec![]));
    assert_fails(lake.plan(&revert(3)), ErrorKind::Refused, "already");
    lake.apply(&revert(2)).unwrap();
    assert_eq!(lake.ids(), [1, 2, 3, 7]);
}

#[test]
fn a_revert_goes_past_later_deletes_and_compactions() {
    let (lake, [a, b]) = Lake::with_two_files();
    lake.commit(&[lake.removal(&a)]);
    lake.delete(&b, &[0]);
    lake.append("c", &[7]);
    lake.apply(&compact()).unwrap();
    assert!(lake.plan(&revert(6)).unwrap().preview.nothing_to_do);
    for (version, ids) in [(3, &[1, 2, 3, 5, 6, 7][..]), (2, &[1, 2, 3, 7]), (5, &[1, 2, 3])] {
        lake.apply(&revert(version)).unwrap();
        assert_eq!(lake.ids(), ids);
    }
}

#[test]
fn rows_do_not_return_past_a_constraint_that_never_saw_them() {
    let (lake, [a, _]) = Lake::with_two_files();
    lake.commit(&[lake.removal(&a)]);
    lake.commit(&[protocol(&["checkConstraints"]), metadata(json!({"delta.constraints.big": "id > 3"}))]);
    assert_fails(lake.plan(&revert(3)), ErrorKind::Refused, "delta.constraints.big");
}

#[test]
fn rows_do_not_return_without_the_columns_that_an_overwrite_replaced() {
    let (lake, [a, b]) = Lake::with_two_files();
    let mut other = metadata(json!({}));
    other["metaData"]["schemaString"] =
        other["metaData"]["schemaString"].as_str().unwrap().replace("\"id\"", "\"k\"").into();
    lake.commit(&[other, lake.removal(&a), lake.removal(&b)]);
    assert_fails(lake.plan(&revert(3)), ErrorKind::Refused, "roll back to version 2 instead");
}

#[test]
fn a_stream_that_appends_is_not_in_a_reverts_way() {
    let (lake, [a, _]) = Lake::with_two_files();
    lake.commit(&[lake.removal(&a)]);
    lake.commit(&[
        json!({"commitInfo": {"operation": "STREAMING UPDATE", "operationParameters": {"outputMode": "Append"}}}),
        lake.file("c", &[7]),
    ]);
    lake.apply(&revert(3)).unwrap();
    assert_eq!(lake.ids(), [1, 2, 3, 4, 5, 6, 7]);
}

#[test]
fn raising_the_retention_allows_a_restore_and_outlasts_it() {
    let (lake, [a, _]) = Lake::with_two_files();
    lake.commit(&[lake.removal(&a)]);
    lake.clock.advance(8 * DAY_MS);
    lake.apply(&Request::Checkpoint {}).unwrap();
    lake.commit(&[metadata(json!({"delta.deletedFileRetentionDuration": "interval 365 days"}))]);
    lake.apply(&Request::rollback(2)).unwrap();
    assert_eq!(
        (lake.ids().len(), lake.look(None).unwrap().properties().properties[1].1.as_str()),
        (6, "interval 365 days")
    );
}
