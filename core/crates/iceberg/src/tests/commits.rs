//! The commit loop: races, lost replies, and what a commit must leave alone.

use std::sync::Mutex;

use lakeward_model::{ErrorKind, ReceiptDetail, RefKind, Result};
use lakeward_storage::Monitor;
use serde_json::json;

use super::{
    faults::{Call, Fault},
    lake::*,
};

fn with_two_small_files() -> Lake {
    let lake = Lake::new();
    lake.append([1]);
    lake.append([2]);
    lake
}

#[test]
fn racing_appends_all_land_once() {
    for lake in Lake::in_each_catalog() {
        let base = lake.table();
        std::thread::scope(|scope| {
            for writer in 0..4 {
                let base = &base;
                scope.spawn(move || (0..3).for_each(|n| drop(base.append(&rows_in("a", [writer * 3 + n])).unwrap())));
            }
        });
        assert_eq!(lake.ids(), Vec::from_iter(0..12));
        let sequences: Vec<_> =
            lake.table().metadata.snapshots.iter().map(|snapshot| snapshot.sequence_number).collect();
        assert_eq!(sequences, Vec::from_iter(1..=12));
        let lists = lake.disk().iter().filter(|(path, _)| path.contains("/snap-")).count();
        assert_eq!(lists, 12, "lost attempts leave no manifest list");
    }
}

#[test]
fn a_commit_whose_reply_is_lost_or_resent_is_found_and_not_repeated() {
    for fault in [Fault::ReplyLost, Fault::Resent] {
        let lake = with_two_small_files();
        lake.store.fail(Call::Put, ".metadata.json", fault);
        lake.store.take(Call::Delete);
        lake.run(&compact()).unwrap();
        assert!(lake.store.take(Call::Delete).iter().all(|path| path.ends_with(".crc")));
        assert_eq!((lake.snapshots().len(), lake.live_files().len(), lake.ids()), (3, 1, vec![1, 2]));
    }
}

#[derive(Default)]
struct Marks(Mutex<Vec<String>>);

impl Monitor for Marks {
    fn committing(&self, mark: &str) -> Result<()> {
        self.0.lock().unwrap().push(mark.to_owned());
        Ok(())
    }
}

#[test]
fn a_commit_that_may_still_land_is_unknown_and_keeps_its_files() {
    let lake = with_two_small_files();
    // The request takes effect, but only after we have looked for it.
    let next = lake.folder.join("metadata/v4.metadata.json");
    let mut looks = 0;
    lake.store.inject(move |call, path| match call {
        Call::Put if path == next.as_str() => Some(Fault::ReplyLost),
        Call::Get if path == next.as_str() && looks < 3 => {
            looks += 1;
            Some(Fault::Dropped)
        }
        _ => None,
    });
    let marks = Marks::default();
    assert_fails(lake.run_watched(&compact(), &marks), ErrorKind::Unknown, "not known whether the commit landed");
    assert_eq!((lake.live_files().len(), lake.ids()), (1, vec![1, 2]));
    let receipt = lake.table().settle(&marks.0.lock().unwrap()[0]).unwrap().unwrap();
    assert!(matches!(receipt.detail, ReceiptDetail::Compact { input_files: 2, output_files: 1, .. }));
}

#[test]
fn an_absent_commit_is_unknown_rather_than_failed_and_expiry_deletes_nothing() {
    let lake = with_two_small_files();
    lake.overwrite([3]);
    let before = lake.disk();
    lake.store.fail(Call::Put, ".metadata.json", Fault::Dropped);
    let marks = Marks::default();
    assert_fails(lake.run_watched(&expire_all(), &marks), ErrorKind::Unknown, "connection was reset");
    assert_eq!(lake.disk(), before);

    // Another writer's file under the same name is not mistaken for ours.
    lake.store.heal();
    lake.append([4]);
    assert_eq!(lake.table().settle(&marks.0.lock().unwrap()[0]), Ok(None));
}

#[test]
fn a_commit_that_the_system_turns_down_fails_and_leaves_nothing() {
    for ending in [".parquet", "-m0.avro", ".avro", ".metadata.json"] {
        let lake = with_two_small_files();
        let before = lake.disk();
        lake.store.fail(Call::Put, ending, Fault::Denied);
        assert_fails(lake.run(&compact()), ErrorKind::Failed, "Permission denied");
        assert_eq!(lake.disk(), before, "{ending}");
    }
}

#[test]
fn the_pointer_moves_after_every_new_file_and_no_input_is_deleted() {
    let lake = with_two_small_files();
    let before = lake.disk();
    lake.store.take(Call::Put);
    lake.run(&compact()).unwrap();
    let puts = lake.store.take(Call::Put);
    let endings: Vec<_> = puts.iter().map(|path| path.rsplit('.').next().unwrap()).collect();
    assert_eq!(endings, ["parquet", "avro", "avro", "avro", "json", "text"]);
    assert!(lake.disk().is_superset(&before));
}

#[test]
fn what_we_do_not_touch_survives_every_operation() {
    for lake in Lake::in_each_catalog() {
        let first = lake.append([1]);
        let second = lake.append([2]);
        lake.append([3]);
        lake.add_ref(RefKind::Tag, "kept", second);
        let statistics = json!([{"snapshot-id": second, "statistics-path": lake.folder.join("s.puffin").as_str(), "blob-metadata": [{"x": 1}]}]);
        lake.edit_metadata(|document| {
            document["x-vendor"] = json!({"big": 9_007_199_254_740_993_i64, "fraction": 0.1, "text": "é"});
            document["refs"]["main"]["min-snapshots-to-keep"] = 2.into();
            document["refs"]["main"]["x-owner"] = "ops".into();
            document["snapshots"][1]["x-note"] = true.into();
            document["schemas"][0]["fields"][1]["write-default"] = "a".into();
            document["statistics"] = statistics;
        });
        let untouched = || {
            let document = lake.document();
            let snapshot = document["snapshots"]
                .as_array()
                .unwrap()
                .iter()
                .find(|snapshot| snapshot["snapshot-id"] == second)
                .cloned();
            let paths = [
                "/x-vendor",
                "/refs/main/min-snapshots-to-keep",
                "/refs/main/x-owner",
                "/refs/kept",
                "/schemas",
                "/statistics",
                "/properties",
            ];
            (paths.map(|path| document.pointer(path).cloned().unwrap()), snapshot.unwrap())
        };
        let before = untouched();
        for request in [roll_back_to(second), compact(), expire_all()] {
            assert!(lake.run(&request).unwrap().metadata_file.is_some());
            assert_eq!(untouched(), before, "{request:?}");
        }
        assert!(!lake.snapshots().contains(&first));
        assert_eq!(lake.ids(), [1, 2]);
    }
}

#[test]
fn a_table_that_was_replaced_or_upgraded_meanwhile_is_left_alone() {
    for (key, value, kind, cause) in [
        ("table-uuid", json!("11111111-2222-3333-4444-555555555555"), ErrorKind::Refused, "created again"),
        ("format-version", json!(3), ErrorKind::Stale, "upgraded to format version 3"),
    ] {
        let lake = with_two_small_files();
        assert_fails(lake.race(&compact(), || lake.edit_metadata(|document| document[key] = value)), kind, cause);
        assert_eq!((lake.snapshots().len(), lake.ids()), (2, vec![1, 2]));
        assert_eq!(lake.disk().iter().filter(|(path, _)| path.ends_with(".parquet")).count(), 2);
    }
}

#[test]
fn retries_end_in_a_refusal_with_nothing_left_behind() {
    let lake = with_two_small_files();
    lake.set("commit.retry.num-retries", "0");
    assert_fails(lake.race(&compact(), || lake.append([3])), ErrorKind::Refused, "Another writer committed first");
    assert_eq!(lake.disk().iter().filter(|(path, _)| path.ends_with(".parquet")).count(), 3);
    assert_eq!(lake.ids(), [1, 2, 3]);
}

#[test]
fn the_metadata_log_names_each_previous_file_up_to_its_limit() {
    for lake in Lake::in_each_catalog() {
        lake.set("write.metadata.previous-versions-max", "2");
        let files: Vec<_> = (0..3).map(|id| (lake.table().metadata_file(), lake.append([id])).0).collect();
        let logged: Vec<_> =
            lake.table().metadata.metadata_log.iter().map(|entry| entry.metadata_file.clone()).collect();
        assert_eq!(logged, files[1..]);
    }
}

#[test]
fn metadata_that_contradicts_itself_or_is_encrypted_is_shown_but_not_changed() {
    for (path, value, cause) in [
        ("/current-snapshot-id", json!(-1), "disagree"),
        ("/last-sequence-number", json!(1), "last-sequence-number"),
        ("/properties", json!({"encryption.key-id": "k"}), "encryption"),
    ] {
        let lake = with_two_small_files();
        lake.edit_metadata(|document| *document.pointer_mut(path).unwrap() = value);
        assert_eq!(lake.inspect().files(&Default::default()).files.total, 2);
        assert_fails(lake.plan(&compact()), ErrorKind::Refused, cause);
        assert_fails(lake.plan(&expire_all()), ErrorKind::Refused, cause);
    }
}

#[test]
fn two_schemas_or_specs_under_one_id_stop_every_change_unless_they_are_the_same() {
    for (list, cause) in [("schemas", "two schemas have"), ("partition-specs", "two partition specs have")] {
        let lake = with_two_small_files();
        lake.edit_metadata(|document| {
            let copy = document[list][0].clone();
            document[list].as_array_mut().unwrap().push(copy);
        });
        assert!(!lake.plan(&compact()).unwrap().preview.nothing_to_do);
        lake.edit_metadata(|document| document[list][1]["fields"] = json!([]));
        assert_fails(lake.plan(&compact()), ErrorKind::Refused, cause);
    }
}

#[test]
fn an_expiry_that_is_settled_afterwards_claims_no_count_of_deleted_files() {
    let (lake, marks) = (with_two_small_files(), Marks::default());
    lake.run_watched(&expire_all(), &marks).unwrap();
    let receipt = lake.table().settle(&marks.0.lock().unwrap()[0]).unwrap().unwrap();
    assert!(
        matches!(receipt.detail, ReceiptDetail::Expire { deleted_files: None, .. })
            && receipt.summary.contains("not known")
    );
}
