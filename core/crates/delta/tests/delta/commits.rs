//! Commits that race with other writers, or whose replies get lost.

use std::sync::Mutex;

use lakeward_model::*;
use lakeward_storage::Monitor;
use serde_json::{Value as Json, json};

use crate::{
    faults::{Call, Fault},
    lake::*,
};

/// Another writer gets in just before the next commit.
fn race(lake: &Lake, actions: Vec<Json>) {
    let (folder, mut actions) = (lake.folder.clone(), Some(actions));
    lake.store.inject(move |call, path| {
        actions
            .take_if(|_| call == Call::Put && path.ends_with(".json"))
            .inspect(|actions| commit_in(&folder, actions));
        None
    });
}

fn outputs(lake: &Lake) -> usize {
    std::fs::read_dir(lake.folder.join("p=x")).map_or(0, Iterator::count)
}

#[test]
fn an_optimize_that_loses_to_an_append_commits_after_it() {
    let (lake, _) = Lake::with_two_files();
    race(&lake, vec![lake.file("c", &[7])]);
    assert_eq!(lake.apply(&compact()).unwrap().summary, "Rewrote 2 files into 1, in version 4.");
    assert_eq!((lake.ids(), lake.summary().data_files), (vec![1, 2, 3, 4, 5, 6, 7], 2));
}

#[test]
fn an_optimize_that_loses_to_a_delete_by_vector_brings_no_row_back_and_leaves_no_file() {
    let (lake, [a, _]) = Lake::with_two_files();
    race(&lake, vec![lake.removal(&a), lake.with_vector(&a, &[0]).0]);
    assert_fails(lake.apply(&compact()), ErrorKind::Stale, "deleted rows from it");
    assert_eq!((lake.ids(), outputs(&lake)), (vec![2, 3, 4, 5, 6], 0));
    lake.apply(&compact()).unwrap();
    assert_eq!((lake.ids(), lake.summary().delete_files), (vec![2, 3, 4, 5, 6], 0));
}

#[test]
fn an_optimize_commits_the_groups_that_a_delete_did_not_touch() {
    let (lake, [a, _]) = Lake::with_two_files();
    let mut elsewhere = [lake.file("c", &[7]), lake.file("d", &[8])];
    elsewhere.iter_mut().for_each(|file| file["add"]["partitionValues"]["p"] = "y".into());
    lake.commit(&elsewhere);
    race(&lake, vec![lake.removal(&a), lake.with_vector(&a, &[0]).0]);
    let receipt = lake.apply(&compact()).unwrap();
    assert_eq!(receipt.summary, "Rewrote 2 files into 1, in version 5.");
    assert!(receipt.warnings.len() == 1 && receipt.warnings[0].title.contains("p=x was left"), "{receipt:?}");
    assert_eq!((lake.ids(), lake.summary().data_files, outputs(&lake)), (vec![2, 3, 4, 5, 6, 7, 8], 3, 0));
}

#[test]
fn a_new_protocol_or_schema_stops_an_optimize() {
    let mut renamed = metadata(json!({}));
    renamed["metaData"]["schemaString"] =
        renamed["metaData"]["schemaString"].as_str().unwrap().replace("long", "integer").into();
    for change in [protocol(&["rowTracking", "domainMetadata"]), renamed] {
        let (lake, _) = Lake::with_two_files();
        race(&lake, vec![change]);
        assert_fails(lake.apply(&compact()), ErrorKind::Stale, "after the plan was made");
        assert_eq!(outputs(&lake), 0);
    }
}

#[test]
fn a_commit_whose_reply_is_lost_is_found_and_not_made_twice() {
    for fault in [Fault::ReplyLost, Fault::Resent] {
        let (lake, _) = Lake::with_two_files();
        lake.store.fail(Call::Put, ".json", fault);
        lake.apply(&compact()).unwrap();
        assert_eq!((lake.ids(), lake.summary().current), (vec![1, 2, 3, 4, 5, 6], Some(SnapshotId(3))));
    }
}

#[test]
fn files_are_discarded_only_if_the_commit_certainly_failed() {
    for (fault, kind, left) in [(Fault::Dropped, ErrorKind::Unknown, 1), (Fault::Denied, ErrorKind::Failed, 0)] {
        let (lake, _) = Lake::with_two_files();
        lake.store.fail(Call::Put, ".json", fault);
        assert_fails(lake.apply(&compact()), kind, "Cannot write");
        assert_eq!((outputs(&lake), lake.summary().current), (left, Some(SnapshotId(2))));
    }
}

#[test]
fn a_mark_tells_our_commit_from_another_with_its_version() {
    #[derive(Default)]
    struct Marks(Mutex<Vec<String>>);
    impl Monitor for Marks {
        fn committing(&self, mark: &str) -> Result<()> {
            self.0.lock().unwrap().push(mark.to_owned());
            Ok(())
        }
    }
    let ((lake, _), marks) = (Lake::with_two_files(), Marks::default());
    race(&lake, vec![lake.file("c", &[7])]);
    let receipt = lake.plan(&compact()).unwrap().apply(Default::default(), &marks).unwrap();
    let settled: Vec<_> =
        marks.0.lock().unwrap().iter().map(|mark| lake.handle.load().unwrap().settle(mark).unwrap()).collect();
    assert_eq!(settled, [None, Some(receipt)]);
}

#[test]
fn a_restore_never_drops_a_commit_that_it_did_not_show() {
    let (lake, _) = Lake::with_two_files();
    race(&lake, vec![lake.file("c", &[7])]);
    assert_fails(lake.apply(&Request::rollback(1)), ErrorKind::Stale, "Version 3 was committed after");
    assert_eq!(lake.ids(), [1, 2, 3, 4, 5, 6, 7]);
}

#[test]
fn an_input_that_contradicts_the_log_is_not_rewritten() {
    let (lake, _) = Lake::with_two_files();
    lake.file("a", &[1, 2, 3, 9]);
    assert_fails(lake.apply(&compact()), ErrorKind::Failed, "has 4 rows, but the log says 3");

    let (lake, [a, _]) = Lake::with_two_files();
    let (_, vector) = lake.delete(&a, &[1]);
    let mut damaged = std::fs::read(lake.folder.join(&vector)).unwrap();
    let last_position = damaged.len() - 6;
    damaged[last_position] ^= 1;
    lake.put(&vector, &damaged);
    assert_fails(lake.apply(&compact()), ErrorKind::Failed, "checksum");
    assert_eq!(lake.summary().current, Some(SnapshotId(3)));
}

#[test]
fn a_feature_that_cannot_be_honoured_is_refused_by_name() {
    let (lake, _) = Lake::with_two_files();
    lake.commit(&[protocol(&["futureFeature"])]);
    for request in [
        compact(),
        vacuum(None),
        Request::rollback(1),
        revert(1),
        Request::Checkpoint {},
        Request::CleanLog(Default::default()),
    ] {
        assert_fails(lake.plan(&request), ErrorKind::Refused, "futureFeature");
    }
    assert_eq!(lake.ids().len(), 6);
}
