//! Compaction beside other writers, and in parts of which a later one goes wrong.

use std::sync::Mutex;

use lakeward_model::{CompactRequest, Error, ErrorKind, Receipt, ReceiptDetail, Request, Result};
use lakeward_storage::Monitor;
use serde_json::json;

use super::{
    faults::{Call, Fault},
    lake::*,
};
use crate::{Alteration, deletes::write, manifest::DataFile};

const SECOND_PART: Option<&str> = Some("Rewriting rows, part 2 of 3");

/// Ids 1 and 2 in partition `a`, 3 and 4 in `b`, and 5 and 6 in `c`, each in a file of its own.
fn with_three_groups(version: u8) -> (Lake, Vec<DataFile>) {
    let lake = Lake::in_folder(&definition(version));
    (1..).zip(["a", "a", "b", "b", "c", "c"]).for_each(|(id, partition)| _ = lake.write(&rows_in(partition, [id])));
    let files = lake.live_files();
    (lake, files)
}

fn in_parts() -> Request {
    rewrite_all_with(CompactRequest { partial_progress: true, ..CompactRequest::default() })
}

fn moving() -> Request {
    Request::Compact(CompactRequest { to_current_spec: true, ..CompactRequest::default() })
}

/// Input files, output files and the groups that were left.
fn outcome(receipt: &Receipt) -> [u64; 3] {
    let ReceiptDetail::Compact { input_files, output_files, groups_left, .. } = receipt.detail else { panic!() };
    [input_files, output_files, groups_left]
}

/// Lets a rival win each of the first commit attempts, and tells it which one this is.
struct Rival<F>(Mutex<std::ops::Range<i64>>, F);

impl<F: Fn(i64) + Sync> Monitor for Rival<F> {
    fn committing(&self, _: &str) -> Result<()> {
        self.0.lock().unwrap().next().into_iter().for_each(&self.1);
        Ok(())
    }
}

#[test]
fn a_streaming_upsert_writer_that_wins_every_race_loses_no_update_and_fails_no_group() {
    let lake = Lake::new();
    // As Flink does: keys delete older rows, and positions the earlier of two rows in one checkpoint.
    let checkpoint = |id: i64| {
        lake.commit_written(|table, staging| {
            let rows = rows_in("a", [id, id]).batches;
            let data = table.write_files(staging, &rows)?.remove(0);
            let by_key = write::equality(table, staging, data.partition.clone(), &[1], &rows)?;
            let mut by_position = write::positions(table, staging, data.partition.clone(), &[(&data, [0].into())])?;
            by_position.detail = Some(Box::default());
            Ok(vec![data, by_key, by_position])
        });
    };
    [1, 2, 3, 2].into_iter().for_each(checkpoint);
    let plan = lake.plan(&rewrite_all()).unwrap();
    checkpoint(3);
    let receipt = plan.apply(Default::default(), &Rival(Mutex::new(3..6), checkpoint)).unwrap();
    assert_eq!((outcome(&receipt), lake.ids(), lake.strays()), ([4, 1, 0], vec![1, 2, 3, 4, 5], vec![]));
    assert_eq!(lake.file_counts(), (5, 8));
    lake.run(&rewrite_all()).unwrap();
    assert_eq!((lake.ids(), lake.file_counts()), (vec![1, 2, 3, 4, 5], (1, 0)));
}

#[test]
fn a_position_delete_between_retries_leaves_just_its_group() {
    for version in [2, 3] {
        let (lake, files) = with_three_groups(version);
        let rival = |attempt| match attempt {
            1 => _ = lake.delete_positions(&[(&files[2], &[0])]),
            _ => _ = lake.append([7 + attempt]),
        };
        let receipt = lake.run_watched(&rewrite_all(), &Rival(Mutex::new(0..3), rival)).unwrap();
        assert_eq!(
            (outcome(&receipt), receipt.warnings[0].title.as_str()),
            ([4, 2, 1], "A group in p=b was left as it is.")
        );
        assert_eq!((lake.ids(), lake.file_counts(), lake.strays()), (vec![1, 2, 4, 5, 6, 7, 9], (6, 1), vec![]));
    }
}

#[test]
fn a_partition_wide_position_delete_that_names_an_input_aborts() {
    let (lake, files) = with_three_groups(2);
    let receipt = lake.race(&rewrite_all(), || lake.delete_positions(&[(&files[0], &[0]), (&files[1], &[0])])).unwrap();
    assert_eq!((outcome(&receipt), lake.ids()), ([4, 2, 1], vec![3, 4, 5, 6]));
}

#[test]
fn a_position_delete_whose_snapshot_has_expired_still_aborts() {
    let (lake, files) = with_three_groups(2);
    let rival = || {
        let deletion = lake.delete_positions(&[(&files[0], &[0])]);
        lake.append([7]);
        lake.run(&expire_only(&[deletion])).unwrap()
    };
    assert_fails(lake.race(&rewrite_all(), rival), ErrorKind::Stale, "Nothing changed");
    assert_eq!((lake.ids(), lake.strays()), (Vec::from_iter(2..=7), vec![]));
}

#[test]
fn rows_that_a_rollback_or_a_removed_delete_brings_back_are_not_lost() {
    type Change = fn(&Lake, &DataFile);
    let deletes: [Change; 2] =
        [|lake, data| _ = lake.delete_ids(data, [1]), |lake, data| _ = lake.delete_positions(&[(data, &[0])])];
    let rivals: [Change; 2] = [
        |lake, _| drop(lake.run(&roll_back_to(lake.snapshots()[0])).unwrap()),
        |lake, delete| _ = lake.commit_files(Vec::new(), vec![delete.clone()]),
    ];
    for (delete, rival) in deletes.into_iter().flat_map(|delete| rivals.map(|rival| (delete, rival))) {
        let lake = Lake::new();
        lake.append([1, 2]);
        delete(&lake, &lake.live_files()[0]);
        assert_fails(
            lake.race(&rewrite_all(), || rival(&lake, &lake.live_files()[1])),
            ErrorKind::Stale,
            "Nothing changed",
        );
        assert_eq!((lake.ids(), lake.strays()), (vec![1, 2], vec![]));
    }
}

#[test]
fn an_input_that_was_added_again_past_its_deletes_aborts() {
    let lake = Lake::new();
    lake.append([1, 2]);
    let data = lake.live_files().remove(0);
    lake.delete_ids(&data, [1]);
    let rival = || lake.commit_files(vec![data.clone()], vec![data.clone()]);
    assert_fails(lake.race(&rewrite_all(), rival), ErrorKind::Stale, "added it again");
    assert_eq!(lake.ids(), [1, 2]);
}

#[test]
fn a_new_equality_delete_on_a_dropped_column_aborts() {
    let lake = Lake::new();
    lake.append([1, 2]);
    let (old, data) = (lake.table(), lake.live_files().remove(0));
    lake.alter(&Alteration::Schema(json!([field(2, "p", "string")])));
    let keys = rows_in("", [1]).batches;
    let rival =
        || lake.commit_written(|_, staging| Ok(vec![write::equality(&old, staging, data.partition, &[1], &keys)?]));
    assert_fails(lake.race(&rewrite_all(), rival), ErrorKind::Stale, "which the new files lack");
    assert_eq!(lake.rows(), ["a"]);
}

#[test]
fn an_equality_delete_in_the_old_spec_aborts_a_move_but_not_a_rewrite_in_place() {
    for (request, is_left) in [(moving(), true), (rewrite_all(), false)] {
        let (lake, files) = with_three_groups(2);
        lake.alter(&Alteration::PartitionBy(vec![["id", "truncate[100]", "hundreds"].map(str::to_owned)]));
        let result = lake.race(&request, || lake.delete_ids(&files[2], [1, 3]));
        assert_eq!(result.is_err_and(|error| error.message.contains("to the old partition")), is_left);
        assert_eq!((lake.ids(), lake.strays()), (vec![1, 2, 4, 5, 6], vec![]));
    }
}

#[test]
fn an_equality_delete_in_the_new_spec_takes_no_row_that_moves_there() {
    let (lake, _) = with_three_groups(2);
    lake.alter(&Alteration::PartitionBy(vec![["id", "truncate[100]", "hundreds"].map(str::to_owned)]));
    lake.append([7]);
    let resident = lake.live_files().remove(6);
    let checks = lake.plan(&moving()).unwrap().preview.checks;
    assert!(!checks.concat().contains("appending and upserting"), "{checks:?}");
    assert_fails(lake.race(&moving(), || lake.delete_ids(&resident, [1, 7])), ErrorKind::Stale, "rows were to move");
    lake.run(&moving()).unwrap();
    assert_eq!((lake.ids(), lake.file_counts()), (Vec::from_iter(1..=6), (2, 1)));
}

#[test]
fn a_failure_in_a_later_part_keeps_the_earlier_ones_and_says_so() {
    let (lake, _) = with_three_groups(2);
    lake.store.inject(|call, path| (call == Call::Put && path.contains("/p=b/")).then_some(Fault::Dropped));
    let error = lake.run(&in_parts()).unwrap_err();
    assert!(
        error.message.contains("stay committed: Rewrote 2 files into 1") && !error.message.contains("Nothing changed")
    );
    assert_eq!((error.kind, lake.file_counts(), lake.strays()), (ErrorKind::Failed, (5, 0), vec![]));
    assert_eq!(lake.ids(), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn cancelling_a_later_part_keeps_the_earlier_ones_and_says_so() {
    #[derive(Default)]
    struct AfterOneCommit(Mutex<u32>);
    impl Monitor for AfterOneCommit {
        fn step(&self, name: &str, _: u64) {
            *self.0.lock().unwrap() += u32::from(name == "Committing");
        }

        fn proceed(&self) -> Result<()> {
            let cancelled = Error::new(ErrorKind::Cancelled, "It was cancelled before its commit. Nothing changed.");
            if *self.0.lock().unwrap() > 1 { Err(cancelled) } else { Ok(()) }
        }
    }
    let (lake, _) = with_three_groups(2);
    let result = lake.run_watched(&in_parts(), &AfterOneCommit::default());
    assert_fails(result, ErrorKind::Cancelled, "before its next commit. The earlier parts stay committed");
    assert_eq!((lake.ids(), lake.file_counts(), lake.strays()), (Vec::from_iter(1..=6), (5, 0), vec![]));
}

#[test]
fn a_job_that_stops_between_parts_is_settled_as_unfinished() {
    #[derive(Default)]
    struct Marks(Mutex<Vec<String>>);
    impl Monitor for Marks {
        fn committing(&self, mark: &str) -> Result<()> {
            self.0.lock().unwrap().push(mark.to_owned());
            Ok(())
        }
    }
    let ((lake, _), marks) = (with_three_groups(2), Marks::default());
    lake.run_watched(&in_parts(), &marks).unwrap();
    let settled = |mark: &String| lake.table().settle(mark).unwrap().unwrap().warnings.pop().map(|last| last.title);
    let warnings: Vec<_> = marks.0.lock().unwrap().iter().map(settled).collect();
    let to_do = |groups| Some(format!("The job ended with {groups} still to do."));
    assert_eq!(warnings, [to_do("2 groups"), to_do("1 group"), None]);
}

#[test]
fn a_conflict_in_a_later_part_leaves_that_group_and_the_job_goes_on() {
    let (lake, files) = with_three_groups(3);
    let rival = At::new(SECOND_PART, || _ = lake.delete_positions(&[(&files[2], &[0])]));
    let receipt = lake.run_watched(&in_parts(), &rival).unwrap();
    assert!(receipt.summary.starts_with("Rewrote 4 files into 2, in 2 snapshots"), "{}", receipt.summary);
    assert_eq!((outcome(&receipt), lake.ids(), lake.strays()), ([4, 2, 1], vec![1, 2, 4, 5, 6], vec![]));
}

#[test]
fn a_rollback_during_a_later_part_is_not_said_to_have_kept_the_earlier_ones() {
    let (lake, _) = with_three_groups(2);
    let rival = At::new(SECOND_PART, || drop(lake.run(&roll_back_to(lake.snapshots()[4])).unwrap()));
    let error = lake.run_watched(&in_parts(), &rival).unwrap_err();
    assert!(error.message.contains("no longer in the history") && !error.message.contains("stay"), "{error}");
    assert_eq!((lake.ids(), lake.file_counts(), lake.strays()), (Vec::from_iter(1..=5), (5, 0), vec![]));
}

#[test]
fn verification_catches_an_output_that_reads_back_with_other_values() {
    let lake = Lake::new();
    lake.append([1, 2]);
    lake.write(&rows_in("b", [1, 3]));
    let impostor = lake.live_files().remove(1).path;
    lake.commit_files(Vec::new(), vec![lake.live_files().remove(1)]);
    let (before, request) = (lake.disk(), rewrite_all_with(CompactRequest { verify: true, ..Default::default() }));
    let (input, mut swapped) = (lake.live_files().remove(0).path, false);
    lake.store.inject(move |call, path| {
        if call == Call::Get && path.ends_with(".parquet") && path != input && !std::mem::replace(&mut swapped, true) {
            std::fs::copy(&impostor, path).unwrap();
        }
        None
    });
    assert_fails(lake.run(&request), ErrorKind::Failed, "read back with the digest");
    assert_eq!(lake.disk(), before);
    let digests = [(); 2].map(|()| match lake.run(&request).unwrap().detail {
        ReceiptDetail::Compact { digest, .. } => digest.unwrap(),
        other => panic!("{other:?}"),
    });
    assert_eq!((&digests[0], lake.ids()), (&digests[1], vec![1, 2]));
}
