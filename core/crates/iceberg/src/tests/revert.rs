//! Reverting one commit: which rows result, and what stands in the way.

use lakeward_model::{ErrorKind, OnConflict, ReceiptDetail, RefKind, Request, RevertRequest};

use super::{
    faults::{Call, Fault},
    lake::*,
    upkeep::*,
};
use crate::Write;

fn choosing(snapshot: i64, choice: OnConflict) -> Request {
    Request::Revert(RevertRequest { snapshot: snapshot.to_string(), on_conflict: Some(choice), ..Default::default() })
}

#[test]
fn a_bad_overwrite_goes_and_later_rows_stay() {
    for lake in Lake::in_each_catalog() {
        lake.append([1, 2]);
        let bad = lake.overwrite([9]);
        lake.write(&rows_in("b", [3]));
        let planned = lake.plan(&revert(bad)).unwrap();
        assert_eq!([0, 1].map(|index| planned.preview.figures[index].value.as_str()), ["2", "1"]);
        let receipt = lake.run(&revert(bad)).unwrap();
        assert!(matches!(receipt.detail, ReceiptDetail::Change { added_rows: 2, removed_rows: 1, .. }));
        assert_eq!((lake.ids(), lake.strays()), (vec![1, 2, 3], vec![]));
        lake.assert_refuses(&revert(bad), "already");
        lake.run(&revert(lake.head())).unwrap();
        assert_eq!(lake.ids(), [3, 9]);
    }
}

#[test]
fn rows_survive_an_expiry_that_deletes_every_path_once_marked_deleted() {
    for version in [1, 2, 3] {
        let lake = Lake::in_folder(&definition(version));
        lake.append([1, 2]);
        let removed = lake.live_files().remove(0);
        let bad = lake.drop_partition("a");
        lake.run(&revert(bad)).unwrap();
        lake.remove(&removed.path);
        assert_eq!(lake.ids_at("main"), [1, 2]);
    }
}

#[test]
fn a_later_upsert_wins_over_the_row_that_comes_back() {
    for version in [2, 3] {
        let lake = keyed_lake(version);
        lake.write(&versions("a", &[(1, 10), (2, 20)]));
        let bad = lake.drop_partition("a");
        lake.upsert(&versions("a", &[(1, 11)]));
        lake.run(&revert(bad)).unwrap();
        assert_eq!(lake.rows(), ["1 a 11", "2 a 20"]);
    }
}

#[test]
fn an_upsert_is_taken_back_though_its_delete_stays() {
    let lake = keyed_lake(2);
    lake.write(&versions("a", &[(1, 10), (2, 20)]));
    lake.run(&revert(lake.upsert(&versions("a", &[(1, 11), (3, 31)])))).unwrap();
    assert_eq!(lake.rows(), ["1 a 10", "2 a 20"]);
    lake.run(&rewrite_all()).unwrap();
    assert_eq!(lake.rows(), ["1 a 10", "2 a 20"]);
}

#[test]
fn rows_that_were_deleted_before_stay_deleted_and_the_others_keep_their_ids() {
    let lake = Lake::in_folder(&definition(3));
    lake.append(0..5);
    lake.delete_where("id = 1");
    lake.delete_ids(&lake.data_in("a")[0], [2]);
    let lineage = || lake.select("main", &["id", "_row_id", "_last_updated_sequence_number"], "").unwrap();
    let expected = ["0 0 1", "3 3 1", "4 4 1"];
    lake.run(&revert(lake.delete_where("id = 3"))).unwrap();
    assert_eq!(lineage(), expected);
    lake.run(&revert(lake.drop_partition("a"))).unwrap();
    assert_eq!(lineage(), expected);
}

#[test]
fn a_later_equality_delete_applies_also_once_its_file_is_dropped() {
    let lake = keyed_lake(2);
    lake.write(&versions("a", &[(1, 10), (2, 20)]));
    let bad = lake.drop_partition("a");
    lake.write(&versions("a", &[(3, 30)]));
    lake.delete_ids(&lake.data_in("a")[0], [1]);
    lake.commit(&rewrite_all());
    assert_eq!(lake.file_counts(), (1, 0));
    lake.commit(&revert(bad));
    assert_eq!(lake.rows(), ["2 a 20", "3 a 30"]);
}

#[test]
fn later_compactions_and_deletes_of_other_rows_are_not_in_the_way() {
    let cases: [(Writer, &[i64]); 3] = [
        (|lake| lake.commit(&rewrite_all()), &[1, 5]),
        (|lake| lake.delete_where("id = 5"), &[1]),
        (
            |lake| {
                lake.partition_by(&[["id", "truncate[100]", "hundreds"]]);
                lake.append([6]);
                lake.delete_where("id = 6")
            },
            &[1, 5],
        ),
    ];
    for (later, ids) in cases {
        let lake = Lake::new();
        lake.append([1]);
        let bad = lake.overwrite([9]);
        lake.append([5]);
        later(&lake);
        lake.commit(&revert(bad));
        assert_eq!((lake.ids(), lake.strays()), (ids.to_vec(), vec![]));
    }
}

#[test]
fn rows_of_a_partition_that_was_overwritten_since_are_in_conflict() {
    for (choice, ids) in [(OnConflict::KeepLater, &[2, 6][..]), (OnConflict::TakeEarlier, &[1, 2, 6])] {
        let lake = Lake::new();
        lake.append([1]);
        lake.write(&rows_in("b", [2]));
        let bad = lake.commit_files(Vec::new(), lake.live_files());
        let overwrite = lake.write(&with_summary("replace-partitions", "true", rows_in("a", [6])));
        lake.assert_refuses(
            &revert(bad),
            &format!("1 row: a later delete may have been meant for it, in snapshot {overwrite}"),
        );
        lake.commit(&choosing(bad, choice));
        assert_eq!(lake.ids(), ids);
    }
}

#[test]
fn a_commit_whose_parent_is_gone_is_never_taken_for_the_first() {
    for overwrites in [false, true] {
        let lake = Lake::new();
        let first = lake.append([1]);
        let bad = if overwrites { lake.overwrite([2]) } else { lake.append([2]) };
        lake.expire_and_unlink(first);
        lake.assert_refuses(&revert(bad), "has expired");
    }
    let lake = Lake::new();
    let [first, _] = [1, 2].map(|id| lake.append([id]));
    lake.run(&revert(first)).unwrap();
    assert_eq!(lake.ids(), [2]);
}

#[test]
fn only_a_change_of_rows_in_the_branch_can_be_reverted() {
    let lake = Lake::new();
    let first = lake.append([1]);
    let aside = lake.write(&on_branch("side", rows_in("a", [2])));
    lake.assert_refuses(&revert(aside), "not in the retained history of main");
    lake.assert_refuses(&revert(lake.commit(&rewrite_all())), "only rewrote files");
    lake.add_ref(RefKind::Tag, "tag", first);
    let on = |branch: &str| Request::revert_on(Some(branch), first);
    lake.assert_refuses(&on("tag"), "is a tag");
    lake.run(&on("side")).unwrap();
    assert_eq!((lake.ids(), lake.ids_at("side")), (vec![1], vec![2]));
}

#[test]
fn rows_that_a_later_remedy_has_copied_still_leave() {
    let deletions: [Writer; 3] = [
        |lake| lake.delete_where("id = 1"),
        |lake| lake.delete_ids(&lake.data_in("a")[0], [1]),
        |lake| lake.drop_partition("a"),
    ];
    for delete in deletions {
        let lake = Lake::new();
        let bad = lake.append([1, 2]);
        lake.commit(&revert(delete(&lake)));
        lake.commit(&revert(bad));
        assert_eq!(lake.ids(), [0; 0]);
    }
    let lake = Lake::new();
    let bad = lake.append([1, 2]);
    lake.drop_partition("a");
    lake.commit(&restore(bad, &["p=a"]));
    lake.commit(&revert(bad));
    assert_eq!(lake.ids(), [0; 0]);
}

#[test]
fn reverts_that_meet_at_an_equality_delete_do_not_hide_a_row() {
    for older_first in [true, false] {
        let lake = Lake::new();
        lake.append([1]);
        lake.append([2]);
        let files = lake.live_files();
        let older = lake.commit_files(Vec::new(), vec![files[0].clone()]);
        let newer = lake.delete_ids(&files[1], [1, 2]);
        let [first, second] = if older_first { [older, newer] } else { [newer, older] };
        assert_eq!(lake.run(&revert(first)).unwrap().metadata_file.is_some(), !older_first);
        lake.commit(&revert(second));
        assert_eq!(lake.ids(), if older_first { &[2][..] } else { &[1, 2] });
    }
}

#[test]
fn rows_of_a_reverted_commit_do_not_come_back_with_another() {
    let lake = Lake::new();
    let load = lake
        .write(&Write { batches: [rows_in("a", [1]).batches, rows_in("b", [2]).batches].concat(), ..Write::default() });
    let deletion = lake.drop_partition("a");
    lake.run(&revert(load)).unwrap();
    lake.assert_refuses(&revert(deletion), "a later delete may have been meant for it");
    lake.run(&choosing(deletion, OnConflict::KeepLater)).unwrap();
    assert_eq!(lake.ids(), [0; 0]);
}

#[test]
fn rows_that_are_back_because_their_delete_was_dropped_are_not_doubled() {
    for by_key in [false, true] {
        let lake = Lake::new();
        lake.append([1, 2]);
        let bad = if by_key { lake.delete_ids(&lake.data_in("a")[0], [1]) } else { lake.delete_where("id = 1") };
        lake.commit_files(Vec::new(), vec![lake.live_files().remove(1)]);
        assert_eq!(lake.ids(), [1, 2]);
        assert!(lake.plan(&revert(bad)).unwrap().preview.nothing_to_do);
    }
}

#[test]
fn a_later_deletion_holds_for_the_lost_rows_that_it_would_explain_until_it_is_taken_back() {
    let deletions: [Writer; 2] =
        [|lake| lake.delete_where("id = 3"), |lake| lake.delete_ids(&lake.data_in("b")[0], [3])];
    for version in [2, 3] {
        for delete in deletions {
            let lake = Lake::in_folder(&definition(version));
            lake.append([1, 3]);
            lake.write(&rows_in("b", [2, 3]));
            let bad = lake.drop_partition("a");
            let erasure = delete(&lake);
            lake.assert_refuses(&revert(bad), &format!("in snapshot {erasure}"));
            let undoing = lake.commit(&revert(erasure));
            assert_eq!(lake.plan(&revert(bad)).unwrap().preview.question, None);
            lake.commit(&revert(undoing));
            lake.assert_refuses(&revert(bad), &format!("in snapshot {erasure}"));
            lake.commit(&choosing(bad, OnConflict::KeepLater));
            assert_eq!(lake.rows(), ["1 a", "2 b"]);
        }
    }
}

#[test]
fn a_delete_that_matched_nothing_might_have_matched_the_lost_rows() {
    let lake = Lake::new();
    lake.append([1]);
    let bad = lake.drop_partition("a");
    let erasure = lake.commit_files(Vec::new(), Vec::new());
    lake.assert_refuses(&revert(bad), &format!("in snapshot {erasure}"));
}

#[test]
fn a_row_that_is_back_under_its_declared_key_is_not_doubled() {
    let lake = keyed_lake(2);
    lake.write(&versions("a", &[(1, 10), (2, 20)]));
    let bad = lake.delete_where("id = 1");
    let reload = || lake.write(&versions("a", &[(1, 11)]));
    assert_fails(lake.race(&revert(bad), reload), ErrorKind::Stale, "Some of the same rows were changed");
    lake.assert_refuses(&revert(bad), "there again under its key");
    assert_eq!((lake.rows(), lake.strays()), (vec!["1 a 11".to_owned(), "2 a 20".to_owned()], vec![]));
}

#[test]
fn a_writer_that_lands_first_is_judged_like_any_later_commit() {
    type Case = (Writer, Option<ErrorKind>, &'static [&'static str]);
    let cases: [Case; 7] = [
        (|lake| lake.write(&versions("a", &[(4, 40)])), None, &["1 a 10", "3 b 30", "4 a 40"]),
        (|lake| lake.upsert(&versions("a", &[(1, 11)])), Some(ErrorKind::Stale), &["1 a 11", "2 a 20", "3 b 30"]),
        (|lake| lake.upsert(&versions("a", &[(5, 50)])), None, &["1 a 10", "3 b 30", "5 a 50"]),
        (|lake| lake.commit(&rewrite_all()), None, &["1 a 10", "3 b 30"]),
        (|lake| lake.delete_where("id = 3"), None, &["1 a 10"]),
        (|lake| lake.delete_where("id = 2"), Some(ErrorKind::Stale), &["3 b 30"]),
        (|lake| lake.commit(&roll_back_to(lake.snapshots()[1])), Some(ErrorKind::Stale), &["1 a 10", "3 b 30"]),
    ];
    for (rival, failure, rows) in cases {
        let lake = keyed_lake(2);
        lake.write(&versions("a", &[(1, 10)]));
        lake.write(&versions("b", &[(3, 30)]));
        let bad = lake.replace(lake.data_in("a"), &versions("a", &[(2, 20)]));
        assert_eq!(lake.race(&revert(bad), || rival(&lake)).err().map(|error| error.kind), failure);
        assert_eq!(lake.rows(), rows);
        assert_eq!(lake.strays(), [""; 0]);
    }
}

#[test]
fn two_reverts_of_one_commit_bring_its_rows_back_once() {
    let lake = Lake::new();
    lake.append([1]);
    let bad = lake.drop_partition("a");
    assert_fails(lake.race(&revert(bad), || lake.commit(&revert(bad))), ErrorKind::Stale, "Some of the same rows");
    assert_eq!((lake.ids(), lake.strays()), (vec![1], vec![]));
}

#[test]
fn a_failed_write_or_a_damaged_source_leaves_nothing_behind() {
    let lake = Lake::new();
    lake.append([1]);
    let source = lake.live_files().remove(0);
    let bad = lake.overwrite([2]);
    let before = lake.disk();
    for ending in [".parquet", "-m0.avro", ".json"] {
        lake.store.fail(Call::Put, ending, Fault::Denied);
        assert_fails(lake.run(&revert(bad)), ErrorKind::Failed, "Cannot write");
        assert_eq!(lake.disk(), before);
    }
    lake.store.heal();
    std::fs::write(&source.path, "short").unwrap();
    assert_fails(lake.run(&revert(bad)), ErrorKind::Failed, "it has 5 bytes");
    assert_eq!((lake.ids_at("main"), lake.strays()), (vec![2], vec![]));
}

#[test]
fn an_expiry_keeps_the_way_back_from_a_suspicious_commit_until_it_is_taken_back() {
    for is_reverted in [true, false] {
        let lake = Lake::new();
        let (good, bad) = (lake.append(0..100), lake.overwrite([1]));
        let plan = || lake.table().plan(&expire_all(), &super::lake::alone(), &Default::default()).unwrap();
        assert!(warns(&plan(), "the way back") && plan().preview.nothing_to_do);
        lake.run(&if is_reverted { revert(bad) } else { roll_back_to(good) }).unwrap();
        lake.append([100]);
        assert!(!warns(&plan(), "the way back") && !plan().preview.nothing_to_do);
    }
}

#[test]
fn a_remedy_that_a_restore_has_gone_back_past_is_not_reverted() {
    for is_revert in [true, false] {
        let lake = Lake::new();
        let load = lake.write(&rows_in("a", [1]));
        let loss = lake.drop_partition("a");
        let remedy = lake.commit(&if is_revert { revert(loss) } else { restore(load, &["p=a"]) });
        lake.drop_partition("a");
        lake.commit(&restore(load, &["p=a"]));
        lake.assert_refuses(&revert(remedy), "undone by the restore");
    }
}

#[test]
fn changed_rows_are_followed_through_the_commits_that_land_first() {
    let rivals: [(Writer, &[&str]); 4] = [
        (|lake| lake.commit(&rewrite_all()), &["1 a 10", "2 a 20", "3 a 31"]),
        (|lake| lake.delete_where("id = 2"), &["1 a 10", "3 a 31"]),
        (|lake| lake.upsert(&versions("a", &[(2, 22)])), &["1 a 10", "2 a 22", "3 a 31"]),
        (
            |lake| lake.replace(lake.data_in("a"), &versions("a", &[(1, 11), (2, 22), (3, 31)])),
            &["1 a 10", "2 a 22", "3 a 31"],
        ),
    ];
    for (version, mode) in [(2, "copy-on-write"), (2, "merge-on-read"), (3, "copy-on-write"), (3, "merge-on-read")] {
        for (at, (rival, rows)) in rivals.into_iter().enumerate() {
            let lake = keyed_lake(version);
            lake.set("write.merge.mode", mode);
            lake.write(&versions("a", &[(1, 10), (2, 20), (3, 30)]));
            let bad = lake.upsert(&versions("a", &[(1, 11)]));
            lake.upsert(&versions("a", &[(3, 31)]));
            lake.commit(&rewrite_all());
            let outcome = lake.race(&revert(bad), || rival(&lake));
            // That writer gives the row a new id, so it cannot be followed.
            if (version, at) == (3, 3) {
                assert_fails(outcome, ErrorKind::Stale, "changed or removed some of the rows");
                lake.commit(&revert(bad));
            }
            assert_eq!(
                (lake.rows(), lake.strays()),
                (rows.iter().map(ToString::to_string).collect(), vec![]),
                "{version} {mode} {at}"
            );
        }
    }
}

#[test]
fn a_delete_that_lands_first_keeps_the_rows_that_it_may_have_meant_from_returning() {
    let lake = Lake::new();
    lake.append([1]);
    lake.write(&rows_in("b", [1, 2]));
    let bad = lake.drop_partition("a");
    assert_fails(lake.race(&revert(bad), || lake.drop_partition("b")), ErrorKind::Stale, "since the plan was made");
    assert_eq!((lake.ids(), lake.strays()), (vec![], vec![]));
}

#[test]
fn a_commit_that_was_rolled_back_is_not_reverted_across_a_gap() {
    let lake = Lake::new();
    let good = lake.append([1, 2]);
    let bad = lake.delete_where("id = 1");
    lake.add_ref(RefKind::Tag, "bad", bad);
    lake.run(&roll_back_to(good)).unwrap();
    let erasure = lake.delete_where("id = 1");
    lake.append([3]);
    lake.append([4]);
    lake.expire_and_unlink(erasure);
    lake.assert_refuses(&revert(bad), "not in the retained history");
}

#[test]
fn an_equality_delete_holds_after_its_snapshot_has_expired() {
    let lake = Lake::new();
    lake.append([0, 1, 2]);
    let bad = lake.delete_where("id < 2");
    let erasure = lake.delete_ids(&lake.data_in("a")[0], [1]);
    lake.append([3]);
    lake.append([4]);
    lake.expire_and_unlink(erasure);
    lake.assert_refuses(&revert(bad), "1 row: a later delete may have been meant");
    lake.commit(&choosing(bad, OnConflict::KeepLater));
    assert_eq!(lake.ids(), [0, 2, 3, 4]);
}

#[test]
fn a_row_whose_key_was_changed_does_not_return_once_it_has_been_deleted() {
    let lake = keyed_lake(2);
    lake.write(&versions("a", &[(1, 10), (2, 20), (3, 30)]));
    let bad = lake.replace(lake.data_in("a"), &versions("a", &[(101, 10), (102, 20), (3, 30)]));
    lake.delete_where("id = 101");
    lake.assert_refuses(&revert(bad), "1 row: a later delete may have been meant");
    lake.commit(&choosing(bad, OnConflict::KeepLater));
    assert_eq!(lake.rows(), ["2 a 20", "3 a 30"]);
}

#[test]
fn a_row_that_was_deleted_and_loaded_again_is_no_longer_the_commits() {
    let lake = keyed_lake(2);
    lake.write(&versions("a", &[(1, 10)]));
    let bad = lake.write(&versions("a", &[(5, 50), (6, 60)]));
    lake.delete_ids(&lake.data_in("a")[0], [5]);
    lake.write(&versions("a", &[(5, 50)]));
    lake.commit(&revert(bad));
    assert_eq!(lake.rows(), ["1 a 10", "5 a 50"]);
}

#[test]
fn a_load_does_not_take_the_rows_that_later_work_relies_on() {
    let lake = keyed_lake(2);
    let half = lake.write(&versions("a", &[(1, 10)]));
    let reload = lake.replace(lake.data_in("a"), &versions("a", &[(1, 10), (2, 20)]));
    lake.edit_metadata(|metadata| metadata["snapshots"][1]["summary"]["replace-partitions"] = "true".into());
    lake.assert_refuses(&revert(half), &format!("loaded anew since, in snapshot {reload}"));

    let second = lake.write(&versions("a", &[(2, 21)]));
    let keep = Some("v DESC".to_owned());
    lake.commit(&Request::Dedupe(lakeward_model::DedupeRequest { key: Some("id".into()), keep, ..Default::default() }));
    lake.assert_refuses(&revert(second), "several rows share its key");
    lake.commit(&choosing(second, OnConflict::TakeEarlier));
    assert_eq!(lake.rows(), ["1 a 10", "2 a 20"]);
}

#[test]
fn the_values_of_a_reverted_commit_do_not_come_back_with_a_row() {
    let lake = keyed_lake(2);
    lake.write(&versions("a", &[(1, 10), (2, 20)]));
    let update = lake.upsert(&versions("a", &[(1, -1), (2, -1)]));
    let deletion = lake.delete_where("id = 1");
    let first = lake.commit(&revert(update));
    lake.assert_refuses(&revert(deletion), &format!("in snapshot {first}"));
    lake.commit(&revert(first));
    let also = vec![deletion.to_string()];
    lake.commit(&Request::Revert(RevertRequest { snapshot: update.to_string(), also, ..Default::default() }));
    assert_eq!(lake.rows(), ["1 a 10", "2 a 20"]);
}

#[test]
fn a_column_comes_back_without_values_that_an_expired_commit_may_have_erased() {
    for (changes_values, rows) in [(true, ["1 a null", "2 a null"]), (false, ["1 a 10", "2 a null"])] {
        let lake = keyed_lake(2);
        lake.write(&versions("a", &[(1, 10)]));
        let last = if changes_values {
            lake.upsert(&versions("a", &[(1, 0), (2, 20)]))
        } else {
            lake.write(&versions("a", &[(2, 20)]))
        };
        lake.commit(&Request::Evolve { changes: vec!["DROP COLUMN v".to_owned()] });
        lake.commit(&rewrite_all());
        lake.set("any", "change");
        lake.expire_and_unlink(last);
        let request =
            Request::Restore(lakeward_model::RestoreRequest { column: Some("V".into()), ..Default::default() });
        assert_eq!(warns(&lake.plan(&request).unwrap(), "no longer whole"), changes_values);
        lake.commit(&request);
        assert_eq!(lake.rows(), rows);
    }
}
