//! The integrity check on each kind of damage, the repairs that it offers, and where the bytes go.

use std::fs;

use lakeward_model::{CheckReport, ErrorKind, ProblemKind, RefKind, Request, ShareKind, SnapshotId, text::DAY_MS};
use serde_json::json;

use super::{
    faults::{Call, Fault},
    lake::*,
    upkeep::*,
};
use crate::manifest::DataFile;

const REPAIR: Request = Request::Repair { branch: None };

fn check(lake: &Lake, deep: bool) -> CheckReport {
    lake.inspect().check(deep).unwrap()
}

fn problems(lake: &Lake, deep: bool) -> Vec<(ProblemKind, String)> {
    check(lake, deep).problems.into_iter().map(|problem| (problem.kind, problem.path)).collect()
}

fn zero(path: &str) {
    fs::write(path, vec![0; fs::read(path).unwrap().len()]).unwrap();
}

#[test]
fn each_damaged_file_is_named_with_the_newest_whole_snapshot() {
    let lake = Lake::in_folder(&definition(3));
    let whole = lake.append([1, 2]);
    lake.write(&rows_in("b", [3]));
    let table = lake.table();
    let head = table.metadata.head().unwrap();
    let [list, manifest, data] = [
        head.manifest_list.clone().unwrap(),
        table.manifests(head).unwrap()[0].path.clone(),
        lake.data_in("b").remove(0).path,
    ];
    assert_eq!(problems(&lake, true), []);
    for path in [&list, &manifest, &data] {
        let content = fs::read(path).unwrap();
        let assert_found = |deep, kind| {
            let report = check(&lake, deep);
            assert_eq!(problems(&lake, deep), [(kind, path.clone())]);
            assert_eq!(
                (report.whole, report.damaged_snapshots, &report.fixes[0]),
                (false, vec![SnapshotId(head.id)], &roll_back_to(whole))
            );
            assert_eq!(report.fixes.contains(&REPAIR), path == &data && kind == ProblemKind::Missing);
        };
        zero(path);
        assert_eq!(check(&lake, false).whole, path == &data);
        assert_found(true, ProblemKind::Unreadable);
        fs::write(path, &content[..content.len() - 1]).unwrap();
        assert_found(false, if path == &data { ProblemKind::WrongSize } else { ProblemKind::Unreadable });
        lake.remove(path);
        assert_found(false, ProblemKind::Missing);
        fs::write(path, content).unwrap();
    }
    lake.delete_where("id = 1");
    let vector = lake.live_files().pop().unwrap().path;
    zero(&vector);
    assert_eq!((problems(&lake, false), problems(&lake, true)), (vec![], vec![(ProblemKind::Unreadable, vector)]));
}

#[test]
fn metadata_that_disagrees_with_itself_is_reported() {
    let cases: [(Mishap, bool, &str); 8] = [
        (|lake| _ = lake.commit_files(lake.live_files(), Vec::new()), false, "listed twice"),
        (
            |lake| (0..2).for_each(|row| _ = lake.delete_positions(&[(&lake.data_in("a")[0], &[row])])),
            false,
            "several deletion vectors",
        ),
        (
            |lake| _ = lake.commit_files(vec![DataFile { rows: 5, ..lake.data_in("a").remove(0) }], lake.data_in("a")),
            false,
            "does not hold the 5 rows",
        ),
        (|lake| lake.edit_metadata(|document| document["last-column-id"] = 1.into()), false, "last-column-id"),
        (|lake| lake.edit_metadata(|document| document["next-row-id"] = 1.into()), false, "next-row-id"),
        (
            |lake| lake.edit_metadata(|document| document["snapshots"][0]["summary"]["total-records"] = "7".into()),
            true,
            "total-records 7",
        ),
        (
            |lake| {
                lake.edit_metadata(|document| {
                    document["statistics"] =
                        json!([{"snapshot-id": 1, "statistics-path": lake.folder.join("gone").as_str()}])
                })
            },
            true,
            "does not exist. Queries work without it",
        ),
        (
            |lake| {
                lake.edit_metadata(|document| {
                    document["statistics"] = json!([{"snapshot-id": 1, "statistics-path": "hdfs://host/stats"}])
                })
            },
            true,
            "is on hdfs storage",
        ),
    ];
    for (damage, whole, cause) in cases {
        let lake = Lake::in_folder(&definition(3));
        lake.append([1, 2]);
        damage(&lake);
        let report = check(&lake, true);
        assert!(report.whole == whole && report.problems[0].message.contains(cause), "{cause}: {:?}", report.problems);
    }
}

#[test]
fn the_offered_repairs_make_the_table_whole() {
    for version in [2, 3] {
        let lake = Lake::in_folder(&definition(version));
        lake.append([1, 2]);
        lake.write(&rows_in("b", [3, 4]));
        lake.delete_where("id = 1 OR id = 3");
        lake.remove(&lake.data_in("a")[0].path);
        assert_eq!(check(&lake, false).fixes, [REPAIR]);
        lake.race(&REPAIR, || lake.write(&rows_in("b", [5]))).unwrap();
        assert_eq!((lake.ids_at("main"), lake.file_counts()), (vec![4, 5], (2, 1)));
        lake.run(&check(&lake, false).fixes[0]).unwrap();
        assert_eq!(problems(&lake, true), []);
    }
}

#[test]
fn an_expiry_that_would_fail_is_not_offered() {
    let lake = Lake::new();
    lake.append([1]);
    let list = lake.table().metadata.head().unwrap().manifest_list.clone().unwrap();
    lake.append([2]);
    lake.remove(&list);
    assert_eq!((problems(&lake, false), check(&lake, false).fixes), (vec![(ProblemKind::Missing, list)], vec![]));
}

#[test]
fn a_repair_never_drops_a_delete_that_applies() {
    for by_key in [false, true] {
        let lake = Lake::new();
        lake.append([1, 2]);
        if by_key {
            lake.delete_ids(&lake.data_in("a")[0], [1])
        } else {
            lake.delete_where("id = 1")
        };
        lake.remove(&lake.live_files()[1].path);
        lake.assert_refuses(&REPAIR, "would bring deleted rows back");
        assert!(!check(&lake, false).fixes.contains(&REPAIR));
    }
}

#[test]
fn a_file_that_is_back_before_the_commit_keeps_its_entry() {
    let lake = Lake::new();
    lake.append([1]);
    let path = lake.live_files().remove(0).path;
    let content = fs::read(&path).unwrap();
    lake.remove(&path);
    assert!(warns(&lake.plan(&REPAIR).unwrap(), "Every data file is missing"));
    let rival = At::new(Some("Committing"), || fs::write(&path, content).unwrap());
    assert_fails(lake.run_watched(&REPAIR, &rival), ErrorKind::Stale, "Other files are missing");
    assert_eq!((lake.ids(), lake.strays()), (vec![1], vec![]));
}

/// Its files and bytes.
fn share(lake: &Lake, kind: ShareKind) -> (u64, u64) {
    let report = lake.inspect().storage().unwrap();
    let disk = lake.disk();
    let on_disk = (disk.len() as u64, disk.iter().map(|(_, bytes)| bytes).sum());
    let sum = report.shares.iter().fold((0, 0), |sum, share| (sum.0 + share.files, sum.1 + share.bytes));
    assert_eq!(((report.files, report.bytes), sum), (on_disk, on_disk));
    report.shares.iter().find(|share| share.kind == kind).map(|share| (share.files, share.bytes)).unwrap()
}

#[test]
fn shares_add_up_to_the_disk_and_their_fixes_free_them() {
    let lake = Lake::new();
    let only = |_: i64| (1, lake.data_in("a")[0].bytes);
    let expirable = only(lake.append([1]));
    let tagged = only(lake.overwrite(0..20));
    lake.add_ref(RefKind::Tag, "kept", lake.head());
    lake.clock.advance(10 * DAY_MS);
    let history = only(lake.overwrite(0..30));
    let live = only(lake.overwrite(0..40));
    lake.delete_where("id = 1");
    lake.plant("data/orphan", "12345");
    lake.plant("data/.hidden", "123");
    for (kind, expected) in [
        (ShareKind::LiveData, live),
        (ShareKind::LiveDeletes, (1, lake.live_files()[1].bytes)),
        (ShareKind::Refs, tagged),
        (ShareKind::History, history),
        (ShareKind::Expirable, expirable),
        (ShareKind::Orphans, (1, 5)),
        (ShareKind::Other, (1, 3)),
    ] {
        assert_eq!(share(&lake, kind), expected, "{kind:?}");
    }
    let report = lake.inspect().storage().unwrap();
    assert_eq!((report.refs[0].name.as_str(), report.refs[0].own_bytes), ("kept", tagged.1));
    for fixed in report.shares.iter().filter(|share| share.fix.is_some()) {
        lake.run(fixed.fix.as_ref().unwrap()).unwrap();
        assert_eq!(share(&lake, fixed.kind), (0, 0));
    }
}

#[test]
fn what_a_removal_would_leave_is_not_counted_as_an_orphan() {
    let cases: [Mishap; 4] = [
        |lake| lake.set("gc.enabled", "false"),
        |lake| lake.remove(&lake.live_files()[0].path),
        |lake| {
            let (file, link) = (lake.live_files().remove(0), lake.folder.join("data/link"));
            std::os::unix::fs::symlink("unlisted", link.as_path()).unwrap();
            lake.commit_files(vec![DataFile { path: link.to_string(), ..file }], Vec::new());
        },
        |lake| {
            lake.remove(lake.folder.join("data/unlisted").as_str());
            lake.plant(&format!("metadata/{}-00000.avro", "a".repeat(32)), "x");
        },
    ];
    for protect in cases {
        let lake = Lake::new();
        lake.append([1]);
        lake.plant("data/unlisted", "x");
        assert_eq!(share(&lake, ShareKind::Orphans), (1, 1));
        protect(&lake);
        assert_eq!(share(&lake, ShareKind::Orphans), (0, 0));
    }
}

#[test]
fn a_failing_disk_is_no_verdict_on_the_table() {
    let lake = Lake::new();
    lake.append([1]);
    for (ending, fault) in [(".avro", Fault::Io), (".parquet", Fault::Io), (".avro", Fault::Denied)] {
        lake.store.fail(Call::Get, ending, fault);
        assert_fails(lake.inspect().check(true), ErrorKind::Failed, "it is not known whether the table is whole");
    }
}
