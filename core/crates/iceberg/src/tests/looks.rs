//! What a look records when reads fail, versions are lost, or time runs backwards.

use lakeward_model::{Change, Observation, SnapshotId};
use serde_json::json;

use super::{
    faults::{Call, Fault},
    lake::*,
};

fn cursor(lake: &Lake) -> String {
    lake.table().observe(None, false).unwrap().cursor
}

fn since(lake: &Lake, cursor: &str) -> Vec<Observation> {
    lake.table().observe(Some(cursor), false).unwrap().changes.into_iter().map(|(found, _)| found).collect()
}

fn names(found: &[Observation]) -> Vec<&str> {
    found.iter().map(|found| found.change.name()).collect()
}

#[test]
fn a_transient_read_failure_never_leaves_a_hole_in_a_look() {
    let lake = Lake::new();
    lake.set("write.metadata.previous-versions-max", "1");
    let cursor = cursor(&lake);
    (0..3).for_each(|id| _ = lake.append([id]));
    let table = lake.table();
    lake.store.take(Call::Get);
    let whole = table.observe(Some(&cursor), false).unwrap().changes;
    let reads = lake.store.take(Call::Get).len();
    assert!(reads >= 9, "{reads}");
    let mut failed = 0;
    for failing in 1..=reads {
        let (table, mut count) = (lake.table(), 0);
        lake.store.inject(move |_, _| {
            count += 1;
            (count == failing).then_some(Fault::Io)
        });
        // What was only read ahead is read again in its turn.
        match table.observe(Some(&cursor), false) {
            Ok(look) => assert_eq!(format!("{:?}", look.changes), format!("{whole:?}"), "read {failing} of {reads}"),
            Err(_) => failed += 1,
        }
        lake.store.heal();
    }
    assert!(failed > 0);

    lake.store.fail(Call::Get, ".avro", Fault::Denied);
    assert_eq!(names(&since(&lake, &cursor)), ["commit"; 3]);
}

#[test]
fn a_rollback_within_a_gap_is_recorded() {
    for back_to_new in [false, true] {
        let lake = Lake::new();
        let old = lake.append([1]);
        let cursor = cursor(&lake);
        let (new, head) = (lake.append([2]), lake.append([3]));
        let target = if back_to_new { new } else { old };
        lake.run(&roll_back_to(target)).unwrap();
        lake.edit_metadata(|document| document["metadata-log"] = json!([]));
        let found = since(&lake, &cursor);
        assert_eq!(names(&found), ["gap", "commit", "commit", "ref"]);
        let Change::Ref { from, to, backwards, .. } = found[3].change else { panic!() };
        assert_eq!((from, to, backwards), (Some(SnapshotId(head)), Some(SnapshotId(target)), true));
    }
}

#[test]
fn a_rollback_within_a_gap_is_recorded_before_the_commit_that_follows_it() {
    let lake = Lake::new();
    let (first, second) = (lake.append([1]), lake.append([2]));
    let cursor = cursor(&lake);
    lake.run(&roll_back_to(first)).unwrap();
    lake.append([3]);
    lake.edit_metadata(|document| document["metadata-log"] = json!([]));
    let found = since(&lake, &cursor);
    assert_eq!(names(&found), ["gap", "ref", "commit"]);
    let Change::Ref { from, to, backwards, .. } = found[1].change else { panic!() };
    assert_eq!((from, to, backwards), (Some(SnapshotId(second)), Some(SnapshotId(first)), true));
}

#[test]
fn a_return_to_an_older_version_is_dated_when_it_was_noticed() {
    let lake = Lake::new();
    lake.append([1]);
    lake.append([2]);
    let cursor = cursor(&lake);
    lake.remove(lake.table().pointer.file.as_str());
    lake.clock.advance(MINUTE_MS);
    let found = since(&lake, &cursor);
    assert_eq!(names(&found), ["gap", "ref", "expired"]);
    assert_eq!(found.iter().map(|found| found.at_ms).collect::<Vec<_>>(), [lake.table().now_ms(); 3]);
}

#[test]
fn a_writer_with_a_slow_clock_makes_no_gap() {
    let lake = Lake::new();
    lake.append([1]);
    let (cursor, seen_ms) = (cursor(&lake), lake.table().metadata.last_updated_ms);
    lake.set("owner", "ops");
    lake.edit_metadata(|document| document["last-updated-ms"] = (seen_ms - 1).into());
    lake.append([2]);
    assert_eq!(names(&since(&lake, &cursor)), ["property", "commit"]);
}
