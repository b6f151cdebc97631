//! History, rows, checks, and what the ledger is told.

use lakeward_model::{text::DAY_MS, *};
use serde_json::json;

use crate::{
    faults::{Call, Fault},
    lake::*,
};

#[test]
fn a_diff_shows_just_the_rows_that_a_vector_took_and_nothing_across_an_optimize() {
    let (lake, [a, _]) = Lake::with_two_files();
    let (masked, _) = lake.delete(&a, &[0]);
    lake.delete(&masked, &[0, 2]);
    lake.apply(&compact()).unwrap();
    let diff = |from: i64, to: i64| {
        let query = DiffQuery { from: Some(from.to_string()), to: to.to_string(), ..DiffQuery::default() };
        let changes = lake.look(None).unwrap().diff(&query, Window { offset: 0, limit: 9 }).unwrap().changes;
        let id = |change: RowChange| {
            change
                .before
                .map(|row| format!("-{}", row[0].as_ref().unwrap()))
                .or(change.after.and_then(|row| row[0].clone()))
        };
        changes.into_iter().filter_map(id).collect::<Vec<_>>().join(" ")
    };
    assert_eq!([diff(3, 4), diff(4, 2), diff(4, 5), diff(1, 5)], ["-3", "1 3", "", "-1 -3 4 5 6"]);
    let found = lake.look(None).unwrap().find(&FindQuery { filter: "id = 3".into(), ..FindQuery::default() }).unwrap();
    let found: Vec<_> =
        found.commits.iter().map(|found| (found.commit.id.0, found.counts.added, found.counts.removed)).collect();
    assert_eq!(found, [(4, 0, 1), (1, 1, 0)]);
}

#[test]
fn a_filter_skips_files_by_partition_and_by_bounds() {
    let (lake, _) = Lake::with_two_files();
    let mut nulls = lake.file("n", &[5, 9]);
    nulls["add"]["partitionValues"]["p"] = "".into();
    lake.commit(&[nulls]);
    for (filter, kept, ids) in [
        ("p = 'x' AND id > 4", [2, 1], &[5, 6][..]),
        ("p IS NULL", [1, 1], &[5, 9]),
        ("id = 5 OR id < 2", [3, 3], &[1, 5, 5]),
    ] {
        let levels = lake.look(None).unwrap().explain(Some(filter)).unwrap().levels;
        assert_eq!(([levels[0].kept, levels[1].kept], lake.ids_where(None, filter)), (kept, ids.to_vec()), "{filter}");
    }
}

#[test]
fn a_file_whose_rows_cannot_be_counted_is_named() {
    let lake = Lake::new();
    let mut add = lake.file("a", &[1]);
    add["add"]["stats"] = json!(null);
    lake.commit(&[add]);
    lake.put("a.parquet", b"torn");
    let problems = lake.look(None).unwrap().files(&FilesQuery::default()).problems;
    assert!(problems.iter().any(|problem| problem.contains("a.parquet")), "{problems:?}");
}

#[test]
fn a_check_names_the_newest_whole_version() {
    let (lake, _) = Lake::with_two_files();
    lake.append("c", &[7]);
    assert!(lake.look(None).unwrap().check(true).unwrap().whole);
    std::fs::remove_file(lake.folder.join("b.parquet")).unwrap();
    let report = lake.look(None).unwrap().check(false).unwrap();
    assert_eq!(
        (report.whole, report.damaged_snapshots, report.fixes),
        (false, vec![SnapshotId(3), SnapshotId(2)], vec![Request::rollback(1)])
    );
}

#[test]
fn secrets_and_bounds_stay_out_of_what_every_viewer_sees() {
    let (lake, _) = Lake::with_two_files();
    let properties = json!({"s3.secret-access-key": "hunter2"});
    let info = json!({"commitInfo": {"operation": "SET TBLPROPERTIES", "operationParameters": {"properties": properties.to_string()}}});
    lake.commit(&[info, metadata(properties), lake.file("c", &[31337])]);
    let look = lake.look(None).unwrap();
    let observed: Vec<_> = lake
        .handle
        .view()
        .unwrap()
        .observe(None, false)
        .unwrap()
        .changes
        .into_iter()
        .map(|(change, _)| change)
        .collect();
    let shown = json!([
        look.raw_metadata(None, Paging::ALL),
        look.snapshot(SnapshotId(3), Paging::ALL),
        look.properties(),
        look.history(&HistoryQuery::default()),
        observed
    ])
    .to_string();
    assert!(
        shown.contains("s3.secret-access-key") && !shown.contains("hunter2") && !shown.contains("31337"),
        "{shown}"
    );
    assert_fails(look.raw_metadata(Some("a.parquet"), Paging::ALL), ErrorKind::NotFound, "not a commit");
}

#[test]
fn a_look_tells_each_change_once_and_marks_what_it_missed() {
    let (lake, _) = Lake::with_two_files();
    let mut cursor = None;
    let mut look = || {
        let observed = lake.handle.view().unwrap().observe(cursor.as_deref(), true).unwrap();
        cursor = Some(observed.cursor);
        observed
            .changes
            .iter()
            .map(|(change, _)| json!(change)["change"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!([look(), look()], ["began schema setting setting commit commit commit", ""]);
    let second = "_delta_log/00000000000000000002.json";
    lake.put(second, &[std::fs::read(lake.folder.join(second)).unwrap(), b"\n".to_vec()].concat());
    lake.commit(&[metadata(json!({"owner": "finance"}))]);
    assert_eq!(look(), "altered property commit");
    lake.append("c", &[7]);
    lake.append("d", &[8]);
    lake.apply(&Request::Checkpoint {}).unwrap();
    lake.clock.advance(32 * DAY_MS);
    lake.apply(&Request::CleanLog(Default::default())).unwrap();
    assert_eq!([look(), look()], ["gap commit expired", ""]);
}

#[test]
fn a_commit_that_cannot_be_read_for_a_moment_is_not_recorded_as_empty() {
    let (lake, _) = Lake::with_two_files();
    lake.apply(&Request::Checkpoint {}).unwrap();
    let mut fault = Some(Fault::Dropped);
    lake.store.inject(move |call, path| fault.take_if(|_| call == Call::Get && path.ends_with("1.json")));
    assert_fails(lake.handle.view().unwrap().observe(None, false), ErrorKind::Failed, "could not be read just now");
    lake.put("_delta_log/00000000000000000001.json", b"{");
    assert!(!lake.handle.view().unwrap().observe(None, false).unwrap().changes.is_empty());
}

#[test]
fn a_failing_disk_is_no_verdict_on_the_table() {
    let (lake, _) = Lake::with_two_files();
    lake.apply(&Request::Checkpoint {}).unwrap();
    for ending in ["checkpoint.parquet", "a.parquet", "1.json", "0.json"] {
        lake.store.fail(Call::Get, ending, Fault::Io);
        assert_fails(lake.look(None).and_then(|table| table.check(true)), ErrorKind::Failed, "Input/output error");
    }
}

#[test]
fn a_commit_that_cannot_be_read_just_now_is_a_finding() {
    let (lake, _) = Lake::with_two_files();
    lake.apply(&Request::Checkpoint {}).unwrap();
    let is_found = || lake.summary().findings.iter().any(|finding| finding.kind == FindingKind::Unreadable);
    lake.store.fail(Call::Get, "1.json", Fault::Io);
    assert!(is_found());
    lake.store.heal();
    assert!(!is_found());
}

#[test]
fn a_history_gets_its_totals_once_its_first_checkpoint_can_be_read() {
    let (lake, _) = Lake::with_two_files();
    for name in ["c", "d"] {
        lake.apply(&Request::Checkpoint {}).unwrap();
        lake.append(name, &[7]);
    }
    let log = |name: String| lake.folder.join("_delta_log").join(name);
    let (checkpoint, totals) = (log(format!("{:020}.checkpoint.parquet", 2)), || {
        lake.look(None).unwrap().trend().iter().filter_map(|point| point.bytes).count()
    });
    let (content, written) = (std::fs::read(&checkpoint).unwrap(), checkpoint.metadata().unwrap().modified().unwrap());
    let put = |content: &[u8]| {
        std::fs::write(&checkpoint, content).unwrap();
        std::fs::File::open(&checkpoint).unwrap().set_modified(written).unwrap();
    };
    (0..2).for_each(|version| std::fs::remove_file(log(format!("{version:020}.json"))).unwrap());
    put(&vec![0; content.len()]);
    assert_eq!(totals(), 2);
    put(&content);
    lake.append("e", &[8]);
    assert_eq!(totals(), 4);
}
