//! Vacuum, checkpoints and log clean-up.

use lakeward_model::{text::DAY_MS, *};
use lakeward_table::{LakeListing, OtherTable};
use serde_json::json;

use crate::{
    faults::{Call, Fault},
    lake::*,
};

fn clean_log() -> Request {
    Request::CleanLog(CleanLogRequest::default())
}

fn commit(version: i64) -> String {
    format!("_delta_log/{version:020}.json")
}

#[test]
fn a_file_that_comes_back_after_the_plan_stays() {
    let (lake, [a, b]) = Lake::with_two_files();
    lake.commit(&[lake.removal(&a), lake.removal(&b)]);
    let planned = lake.plan(&vacuum(Some(0))).unwrap();
    lake.commit(&[a]);
    assert_eq!(apply(planned).unwrap().warnings[0].title, "1 file stayed.");
    assert_eq!((lake.ids(), lake.has("b.parquet")), (vec![1, 2, 3], false));
}

#[test]
fn even_a_forced_vacuum_leaves_what_a_writer_may_be_about_to_commit() {
    let (lake, _) = Lake::with_two_files();
    lake.file("pending", &[7]);
    for other in [
        "inner/_delta_log/00000000000000000000.json",
        "inner/data.parquet",
        "ice/metadata/v1.metadata.json",
        "ice/data/x.parquet",
    ] {
        lake.put(other, b"x");
    }
    assert!(lake.plan(&vacuum(Some(0))).unwrap().preview.nothing_to_do);
    lake.clock.advance(DAY_MS);
    assert_eq!(lake.apply(&vacuum(Some(0))).unwrap().figures[0].value, "1");
    assert!(!lake.has("pending.parquet"));
}

#[test]
fn a_folder_that_another_table_writes_into_is_not_vacuumed() {
    let (lake, _) = Lake::with_two_files();
    let (handle, folder) = (lake.handle.clone(), lake.handle.location().ok());
    let others = vec![OtherTable { name: "sales.orders".to_owned(), handle, folder, catalog: None }];
    let listing = std::sync::Arc::new(LakeListing { others, ..LakeListing::default() });
    let annotations = lakeward_table::Annotations { lake: Some(listing), ..Default::default() };
    let planned = lake.handle.load().unwrap().plan(&vacuum(None), &annotations, &Confirmation::default());
    assert_fails(planned, ErrorKind::Refused, "The table sales.orders uses");
}

#[test]
fn a_longer_wait_is_honoured_after_a_checkpoint_has_forgotten_the_tombstone() {
    let (lake, [a, _]) = Lake::with_two_files();
    lake.clock.advance(100 * DAY_MS);
    lake.commit(&[lake.removal(&a)]);
    lake.clock.advance(10 * DAY_MS);
    lake.apply(&Request::Checkpoint {}).unwrap();
    lake.apply(&vacuum(Some(30 * DAY_MS))).unwrap();
    assert!(lake.has("a.parquet"));
    lake.apply(&vacuum(None)).unwrap();
    assert!(!lake.has("a.parquet"));
}

#[test]
fn nothing_is_deleted_while_anything_is_in_doubt() {
    type Doubt = fn(&Lake);
    let doubts: [(Doubt, &str); 3] = [
        (
            |lake| std::fs::rename(lake.folder.join("b.parquet"), lake.folder.join("B.parquet")).unwrap(),
            "b.parquet does not exist",
        ),
        (|lake| lake.put(&commit(1), b"{\"add\":"), "damaged"),
        (
            |lake| lake.commit(&[metadata(json!({"delta.deletedFileRetentionDuration": "interval 2 months"}))]),
            "cannot read",
        ),
    ];
    for (doubt, words) in doubts {
        let (lake, [a, _]) = Lake::with_two_files();
        lake.commit(&[lake.removal(&a)]);
        lake.apply(&Request::Checkpoint {}).unwrap();
        lake.clock.advance(40 * DAY_MS);
        doubt(&lake);
        let message = lake.apply(&vacuum(None)).unwrap_err().message;
        assert!(message.contains(words) && lake.has("a.parquet"), "{message}");
    }
}

#[test]
fn a_held_version_outlives_vacuum_and_clean_up() {
    let (lake, [a, b]) = Lake::with_two_files();
    lake.commit(&[lake.removal(&a), lake.removal(&b)]);
    lake.apply(&Request::Hold(HoldRequest {
        name: "case".into(),
        snapshot: Some("1".into()),
        ..HoldRequest::default()
    }))
    .unwrap();
    lake.apply(&Request::Checkpoint {}).unwrap();
    lake.clock.advance(40 * DAY_MS);
    lake.apply(&vacuum(None)).and_then(|_| lake.apply(&clean_log())).unwrap();
    assert_eq!((lake.ids_where(Some("1"), ""), lake.has("b.parquet")), (vec![1, 2, 3], false));
}

#[test]
fn a_clean_up_keeps_the_cutoff_checkpoint_and_its_commit_and_leaves_no_gap_when_it_fails() {
    let (lake, [a, _]) = Lake::with_two_files();
    lake.delete(&a, &[0]);
    lake.apply(&Request::Checkpoint {}).unwrap();
    lake.append("c", &[7]);
    assert!(lake.plan(&clean_log()).unwrap().preview.nothing_to_do);
    lake.clock.advance(32 * DAY_MS);
    let present = || (0..5).filter(|version| lake.has(&commit(*version))).collect::<Vec<_>>();
    lake.store.fail(Call::Delete, "1.json", Fault::Denied);
    assert_eq!((lake.apply(&clean_log()).unwrap().warnings.len(), present()), (1, vec![1, 2, 3, 4]));
    lake.store.heal();
    lake.apply(&clean_log()).unwrap();
    assert_eq!(
        (present(), lake.ids(), lake.ids_where(Some("3"), "")),
        (vec![3, 4], vec![2, 3, 4, 5, 6, 7], vec![2, 3, 4, 5, 6])
    );
    assert_fails(lake.look(Some("2")), ErrorKind::NotFound, "The next that can is 3");
}

#[test]
fn commits_stay_if_their_checkpoint_is_damaged_or_wrong() {
    let checkpoint = "_delta_log/00000000000000000002.checkpoint.parquet";
    let other = Lake::new();
    other.append("a", &[1]);
    other.append("z", &[2]);
    other.apply(&Request::Checkpoint {}).unwrap();
    for content in [b"PAR1".to_vec(), std::fs::read(other.folder.join(checkpoint)).unwrap()] {
        let (lake, _) = Lake::with_two_files();
        lake.put(checkpoint, &content);
        lake.clock.advance(32 * DAY_MS);
        assert_fails(lake.plan(&clean_log()), ErrorKind::Refused, "that checkpoint");
    }
}

#[test]
fn a_log_that_two_readers_understand_differently_is_not_acted_on() {
    let (lake, [a, _]) = Lake::with_two_files();
    let mut respelt = lake.removal(&a);
    respelt["remove"]["path"] = "%61.parquet".into();
    lake.commit(&[respelt]);
    assert_fails(lake.plan(&vacuum(Some(0))), ErrorKind::Refused, "disagree on whether a.parquet is live");
    assert!(!lake.look(None).unwrap().check(false).unwrap().whole);
}

#[test]
fn a_file_that_a_checkpoint_has_lost_is_no_orphan() {
    let checkpoint = "_delta_log/00000000000000000002.checkpoint.parquet";
    let (other, [_, b]) = Lake::with_two_files();
    other.put(&commit(2), other.removal(&b).to_string().as_bytes());
    other.apply(&Request::Checkpoint {}).unwrap();
    let (lake, _) = Lake::with_two_files();
    lake.put(checkpoint, &std::fs::read(other.folder.join(checkpoint)).unwrap());
    lake.clock.advance(40 * DAY_MS);
    assert_fails(lake.plan(&vacuum(None)), ErrorKind::Refused, "lacks b.parquet, which version 2 added");
    assert!(!lake.look(None).unwrap().check(false).unwrap().whole);
}

#[test]
fn a_file_that_was_just_removed_under_another_name_of_its_folder_stays() {
    let (lake, _) = Lake::with_two_files();
    let mut mounted = lake.file("m", &[7]);
    mounted["add"]["path"] = "dbfs:/mnt/t/m.parquet".into();
    lake.commit(&[mounted.clone()]);
    lake.clock.advance(40 * DAY_MS);
    lake.commit(&[lake.removal(&mounted)]);
    assert!(lake.plan(&vacuum(None)).unwrap().preview.nothing_to_do);
}

#[test]
fn a_file_that_was_just_copied_back_under_an_old_tombstone_stays() {
    let (lake, [a, _]) = Lake::with_two_files();
    lake.clock.advance(-40 * DAY_MS);
    lake.commit(&[lake.removal(&a)]);
    lake.clock.advance(40 * DAY_MS);
    assert!(lake.plan(&vacuum(None)).unwrap().preview.nothing_to_do);
    lake.clock.advance(DAY_MS);
    assert!(!lake.plan(&vacuum(None)).unwrap().preview.nothing_to_do);
}

#[test]
fn a_checkpoint_without_json_statistics_keeps_them_as_a_struct() {
    let (lake, _) = Lake::with_two_files();
    lake.commit(&[metadata(json!({"delta.checkpoint.writeStatsAsJson": "false"}))]);
    lake.apply(&Request::Checkpoint {}).unwrap();
    assert_eq!(lake.look(None).unwrap().explain(Some("id > 4")).unwrap().levels[1].kept, 1);
}
