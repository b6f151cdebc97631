//! Reverting one commit: which rows result, and what stands in the way.

use lakeward_model::{ErrorKind, ReceiptDetail, RefKind, Request};

use super::{
    faults::{Call, Fault},
    lake::*,
    upkeep::*,
};
use crate::Write;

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
        lake.assert_refuses(&revert(bad), "reverted it already");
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
fn a_later_equality_delete_must_still_be_live() {
    let lake = keyed_lake(2);
    lake.write(&versions("a", &[(1, 10)]));
    let bad = lake.drop_partition("a");
    lake.upsert(&versions("a", &[(1, 11)]));
    let dropper = lake.commit_files(Vec::new(), lake.live_files().into_iter().filter(|file| !file.is_data()).collect());
    lake.assert_refuses(&revert(bad), &format!("because snapshot {dropper}"));
}

#[test]
fn a_later_commit_that_leaves_doubt_is_named() {
    let cases: [(Writer, &str); 5] = [
        (|lake| lake.commit(&rewrite_all()), "compacted"),
        (|lake| lake.delete_where("id = 9"), "changed rows of"),
        (|lake| lake.delete_where("id = 5"), "deleted or replaced rows in p=a"),
        (|lake| lake.write(&with_summary("replace-partitions", "true", rows_in("a", [6]))), "replaced rows in p=a"),
        (
            |lake| {
                lake.partition_by(&[["id", "truncate[100]", "hundreds"]]);
                lake.append([6]);
                lake.delete_where("id = 6")
            },
            "replaced rows in hundreds=0",
        ),
    ];
    for (later, cause) in cases {
        let lake = Lake::new();
        lake.append([1]);
        let bad = lake.overwrite([9]);
        lake.append([5]);
        let culprit = later(&lake);
        lake.assert_refuses(&revert(bad), cause);
        lake.assert_refuses(&revert(bad), &format!("because snapshot {culprit}"));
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
fn rows_that_a_later_remedy_has_copied_are_not_reported_gone() {
    let deletions: [Writer; 3] = [
        |lake| lake.delete_where("id = 1"),
        |lake| lake.delete_ids(&lake.data_in("a")[0], [1]),
        |lake| lake.drop_partition("a"),
    ];
    for delete in deletions {
        let lake = Lake::new();
        let bad = lake.append([1, 2]);
        lake.run(&revert(delete(&lake))).unwrap();
        lake.assert_refuses(&revert(bad), "may have copied rows");
    }
    let lake = Lake::new();
    let bad = lake.append([1, 2]);
    lake.drop_partition("a");
    lake.run(&restore(bad, &["p=a"])).unwrap();
    lake.assert_refuses(&revert(bad), "restored p=a");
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
        lake.run(&revert(first)).unwrap();
        lake.assert_refuses(&revert(second), &format!("reverted snapshot {first}"));
    }
}

#[test]
fn rows_of_a_reverted_commit_do_not_come_back_with_another() {
    let lake = Lake::new();
    let load = lake
        .write(&Write { batches: [rows_in("a", [1]).batches, rows_in("b", [2]).batches].concat(), ..Write::default() });
    let deletion = lake.drop_partition("a");
    lake.run(&revert(load)).unwrap();
    lake.assert_refuses(&revert(deletion), "whose rows would come back");
}

#[test]
fn rows_that_are_back_because_their_delete_was_dropped_are_not_doubled() {
    for by_key in [false, true] {
        let lake = Lake::new();
        lake.append([1, 2]);
        let bad = if by_key { lake.delete_ids(&lake.data_in("a")[0], [1]) } else { lake.delete_where("id = 1") };
        lake.commit_files(Vec::new(), vec![lake.live_files().remove(1)]);
        assert_eq!(lake.ids(), [1, 2]);
        lake.assert_refuses(&revert(bad), "may be back already");
    }
}

#[test]
fn a_deletion_anywhere_stands_in_the_way_until_it_is_taken_back() {
    let deletions: [Writer; 3] = [
        |lake| lake.delete_where("id = 3"),
        |lake| lake.drop_partition("b"),
        |lake| lake.delete_ids(&lake.data_in("b")[0], [3]),
    ];
    for version in [2, 3] {
        for delete in deletions {
            let lake = Lake::in_folder(&definition(version));
            lake.append([1]);
            lake.write(&rows_in("b", [2, 3]));
            let bad = lake.drop_partition("a");
            let erasure = delete(&lake);
            lake.assert_refuses(&revert(bad), &format!("because snapshot {erasure}"));
            let undoing = lake.commit(&revert(erasure));
            assert_eq!(lake.plan(&revert(bad)).err(), None);
            lake.commit(&revert(undoing));
            lake.assert_refuses(&revert(bad), &format!("because snapshot {erasure}"));
        }
    }
}

#[test]
fn a_delete_that_matched_nothing_might_have_matched_the_lost_rows() {
    let lake = Lake::new();
    lake.append([1]);
    let bad = lake.drop_partition("a");
    let erasure = lake.write(&rows_in("b", [2]));
    lake.edit_metadata(|metadata| metadata["snapshots"][2]["summary"]["operation"] = "overwrite".into());
    lake.assert_refuses(&revert(bad), &format!("because snapshot {erasure}"));
}

#[test]
fn a_row_that_is_back_under_its_declared_key_is_not_doubled() {
    let lake = keyed_lake(2);
    lake.write(&versions("a", &[(1, 10), (2, 20)]));
    let bad = lake.delete_where("id = 1");
    let reload = || lake.write(&versions("a", &[(1, 11)]));
    assert_fails(lake.race(&revert(bad), reload), ErrorKind::Refused, "1 row with the same id");
    assert_eq!((lake.rows(), lake.strays()), (vec!["1 a 11".to_owned(), "2 a 20".to_owned()], vec![]));
}

#[test]
fn a_writer_that_lands_first_is_judged_like_any_later_commit() {
    type Case = (Writer, Option<ErrorKind>, &'static [&'static str]);
    let cases: [Case; 5] = [
        (|lake| lake.write(&versions("a", &[(4, 40)])), None, &["1 a 10", "3 b 30", "4 a 40"]),
        (|lake| lake.upsert(&versions("a", &[(1, 11)])), None, &["1 a 11", "3 b 30"]),
        (|lake| lake.commit(&rewrite_all()), Some(ErrorKind::Refused), &["2 a 20", "3 b 30"]),
        (|lake| lake.delete_where("id = 3"), Some(ErrorKind::Refused), &["2 a 20"]),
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
    assert_fails(lake.race(&revert(bad), || lake.commit(&revert(bad))), ErrorKind::Refused, "reverted it already");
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
fn rows_that_a_remedy_brought_back_and_a_restore_copied_are_not_said_to_be_gone() {
    for is_revert in [true, false] {
        let lake = Lake::new();
        let load = lake.write(&rows_in("a", [1]));
        let loss = lake.drop_partition("a");
        let remedy = lake.commit(&if is_revert { revert(loss) } else { restore(load, &["p=a"]) });
        lake.drop_partition("a");
        lake.commit(&restore(load, &["p=a"]));
        lake.assert_refuses(&revert(remedy), "restored p=a");
    }
}
