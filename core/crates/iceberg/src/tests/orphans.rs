//! Removing orphan files: what goes, what stays, and folders that are not the table's alone.

use std::os::unix::fs::symlink;

use lakeward_model::{Confirmation, ErrorKind, OrphansRequest, ReceiptDetail, Request, input::Cutoff};
use lakeward_table::{LakeListing, OtherTable};
use serde_json::json;

use super::{
    faults::{Call, Fault},
    lake::*,
    upkeep::*,
};
use crate::{Annotations, TableHandle, manifest::DataFile, spec::update::Update};

const FLINK_MANIFEST: &str = "metadata/0123456789abcdef0123456789abcdef-operator-00000-0-7-00001.avro";

/// From the table's folder.
fn planned_paths(lake: &Lake, request: &Request) -> Vec<String> {
    let planned = lake.plan(request).unwrap();
    change(&planned).files.iter().map(|file| file.path[lake.folder.as_str().len() + 1..].to_owned()).collect()
}

/// With one row, and one orphan.
fn littered() -> Lake {
    let lake = Lake::new();
    lake.append([1]);
    lake.plant("data/orphan.parquet", "x");
    lake
}

/// An old copy of a live file, which no snapshot has.
fn uncommitted(lake: &Lake, path: &str) -> DataFile {
    let file = lake.live_files().remove(0);
    DataFile { path: lake.plant(path, std::fs::read(&file.path).unwrap()).to_string(), ..file }
}

#[test]
fn every_kind_of_referenced_file_stays_and_only_the_orphans_go() {
    for lake in Lake::in_each_catalog() {
        let first = lake.append([1, 2, 3]);
        lake.delete_where("id = 2");
        lake.delete_ids(&lake.data_in("a")[0], [3]);
        lake.write(&on_branch("side", rows_in("a", [4])));
        lake.write(&on_branch("staged", rows_in("a", [5])));
        lake.update(&Update::RemoveRef("staged".into()));
        lake.update(&Update::Upgrade(3));
        lake.append([6, 7]);
        lake.delete_where("id = 7");
        lake.run(&rewrite_all()).unwrap();
        let entry = |name| json!([{"snapshot-id": first, "statistics-path": lake.plant(name, "x").as_str()}]);
        lake.edit_metadata(|document| {
            document["statistics"] = entry("metadata/table.stats");
            document["partition-statistics"] = entry("metadata/partitions.parquet");
        });
        lake.plant("data/.hidden.crc", "x");
        lake.plant("_temporary/part", "x");
        lake.age_files();
        assert!(lake.plan(&orphans()).unwrap().preview.nothing_to_do);

        let before = lake.disk();
        let litter = ["data/p=a/lost.parquet", "data/unfinished.parquet#1", "metadata/lost.avro"];
        litter.iter().for_each(|path| _ = lake.plant(path, "four"));
        assert_eq!(planned_paths(&lake, &orphans()), litter);
        let detail = ReceiptDetail::Files { files: 3, bytes: 12, quarantine: None, failures: Vec::new() };
        assert_eq!(lake.run(&orphans()).unwrap().detail, detail);
        assert_eq!((lake.disk(), lake.ids()), (before, vec![1, 6]));
    }
}

#[test]
fn metadata_files_that_have_left_the_log_go_and_so_does_a_failed_commit() {
    let lake = Lake::in_sql_catalog();
    lake.set("write.metadata.previous-versions-max", "2");
    (0..3).for_each(|id| _ = lake.append([id]));
    lake.plant("metadata/00004-lost.metadata.json", lake.document().to_string());
    lake.plant("metadata/00004-torn.metadata.json", "{");
    lake.age_files();
    let versions: Vec<_> = planned_paths(&lake, &orphans()).iter().map(|path| path[9..14].to_owned()).collect();
    assert_eq!(versions, ["00000", "00001", "00004", "00004"]);
    lake.run(&orphans()).unwrap();
    assert_eq!(lake.ids(), [0, 1, 2]);
}

#[test]
fn a_puffin_file_stays_while_one_of_its_vectors_is_live() {
    let lake = Lake::in_folder(&definition(3));
    lake.append([1, 2]);
    lake.write(&rows_in("b", [3, 4]));
    lake.delete_positions(&[(&lake.data_in("a")[0], &[0]), (&lake.data_in("b")[0], &[0])]);
    lake.run(&rewrite_all_with(lakeward_model::CompactRequest {
        filter: Some("p = 'a'".into()),
        ..Default::default()
    }))
    .unwrap();
    lake.run(&expire_all()).unwrap();
    lake.age_files();
    assert_eq!(planned_paths(&lake, &orphans()), [""; 0]);
    assert_eq!((lake.ids(), lake.file_counts()), (vec![2, 4], (2, 1)));
}

#[test]
fn paths_are_literal_and_every_spelling_of_a_local_one_counts() {
    let lake = littered();
    let names = ["p=a%2Fb/f", "a%3Ab", "a+b", "a b", "a#b", "[x]", "é"];
    let files = names.iter().zip(["", "file:", "file://", "file://localhost"].iter().cycle()).map(|(name, scheme)| {
        let file = uncommitted(&lake, &format!("data/{name}.parquet"));
        DataFile { path: format!("{scheme}{}", file.path), ..file }
    });
    lake.commit_files(files.collect(), Vec::new());
    lake.plant("data/a:b.parquet", "x");
    assert_eq!(planned_paths(&lake, &orphans()), ["data/a:b.parquet", "data/orphan.parquet"]);
    lake.run(&orphans()).unwrap();
    assert_eq!(lake.ids(), [1; 8]);
}

#[test]
fn a_reference_to_another_host_or_to_nothing_stops_the_removal() {
    for (host, ending) in [("file://other", ""), ("hdfs://127.0.0.1:1", ""), ("", "x")] {
        let lake = littered();
        let file = uncommitted(&lake, "data/f.parquet");
        lake.commit_files(vec![DataFile { path: format!("{host}{}{ending}", file.path), ..file }], Vec::new());
        lake.assert_refuses(&orphans(), "not certain which files are needed");
    }
}

#[test]
fn a_manifest_that_cannot_be_read_stops_the_removal() {
    let lake = littered();
    lake.age_files();
    lake.store.fail(Call::Get, "-m0.avro", Fault::Dropped);
    lake.assert_refuses(&orphans(), "not certain which files are needed");
}

#[test]
fn a_folder_that_somebody_else_uses_is_refused() {
    let cases: [(Mishap, &str); 8] = [
        (
            |lake| {
                _ = TableHandle::create_in_folder(&lake.context, &lake.folder.join("data/inner"), &definition(2))
                    .unwrap()
            },
            "metadata of another table",
        ),
        (
            |lake| _ = lake.plant("metadata/00000-other.metadata.json", Lake::new().document().to_string()),
            "metadata of another table",
        ),
        (|lake| std::fs::create_dir(lake.root.join("db/_delta_log").as_path()).unwrap(), "lies inside another"),
        (|lake| _ = lake.plant("_delta_log/0.json", "{}"), "a Delta Lake table"),
        (|lake| _ = lake.plant("data/.hoodie/x", "{}"), "log of a Hudi table"),
        (|lake| symlink(lake.root.as_path(), lake.folder.join("data/out").as_path()).unwrap(), "symbolic link"),
        (|lake| sql(&lake.folder.join("catalog.db"), CATALOG_TABLE), "catalog's database"),
        (|lake| lake.set("gc.enabled", "false"), "gc.enabled=false"),
    ];
    for (share, cause) in cases {
        let lake = Lake::in_sql_catalog();
        lake.append([1]);
        let orphan = lake.plant("data/orphan.parquet", "x");
        share(&lake);
        assert_fails(lake.run(&orphans()), ErrorKind::Refused, cause);
        assert!(orphan.as_path().exists());
    }
}

#[test]
fn a_file_that_may_not_be_read_could_be_a_catalog() {
    let lake = Lake::new();
    lake.append([1]);
    let private = lake.plant("private.db", "x");
    lake.store.fail(Call::Get, "private.db", Fault::Denied);
    assert_fails(lake.run(&orphans()), ErrorKind::Failed, "private.db: Permission denied");
    assert!(private.as_path().exists());
}

#[test]
fn a_table_that_went_on_in_another_catalog_keeps_its_files() {
    for commits_too in [false, true] {
        let lake = Lake::in_sql_catalog();
        lake.append([1]);
        let stale = format!("UPDATE iceberg_tables SET metadata_location = '{}'", lake.table().metadata_file());
        lake.append([2]);
        lake.append([3]);
        sql(&lake.root.join("catalog.db"), &stale);
        if commits_too {
            lake.append([4]);
        }
        lake.age_files();
        lake.assert_refuses(&orphans(), "another line of commits");
    }
}

#[test]
fn a_sibling_with_the_same_prefix_is_neither_searched_nor_in_the_way() {
    let lake = littered();
    let sibling = lake.plant("../t_2/data/f.parquet", "x");
    let plan = |other: &str| {
        let folder = lake.root.join(other);
        let handle = std::sync::Arc::new(crate::TableHandle::in_folder(&lake.context, folder.join("not yet created")));
        let others = vec![OtherTable { name: "other".into(), handle, folder: Some(folder), catalog: None }];
        let listing = LakeListing { others, ..LakeListing::default() };
        let annotations = Annotations { lake: Some(std::sync::Arc::new(listing)), ..Annotations::default() };
        lake.table().plan(&orphans(), &annotations, &Confirmation::default())
    };
    for overlapping in ["db", "db/t", "db/t/data"] {
        assert_fails(plan(overlapping), ErrorKind::Refused, "The table other uses");
    }
    assert_eq!(change(&plan("db/t_2").unwrap()).files.len(), 1);
    lake.run(&orphans()).unwrap();
    assert!(sibling.as_path().exists());
}

#[test]
fn a_data_path_outside_the_folder_is_not_searched() {
    let lake = littered();
    lake.set("write.data.path", lake.root.join("shared").as_str());
    lake.append([2]);
    let theirs = lake.plant("../../shared/theirs.parquet", "x");
    assert!(warns(&lake.plan(&orphans()).unwrap(), "is not searched"));
    lake.run(&orphans()).unwrap();
    assert_eq!((lake.ids(), theirs.as_path().exists()), (vec![1, 2], true));
}

#[test]
fn the_target_of_a_referenced_link_stays() {
    let lake = littered();
    let (target, link) = (uncommitted(&lake, "data/target.parquet"), lake.folder.join("data/link.parquet"));
    symlink("target.parquet", link.as_path()).unwrap();
    lake.commit_files(vec![DataFile { path: link.to_string(), ..target }], Vec::new());
    assert_eq!(planned_paths(&lake, &orphans()), ["data/orphan.parquet"]);
}

#[test]
fn young_files_and_those_of_unknown_age_stay() {
    let lake = littered();
    set_modified(lake.plant("data/young.parquet", "x").as_str(), START_MS - MINUTE_MS);
    set_modified(lake.plant("data/ageless.parquet", "x").as_str(), 0);
    assert_eq!(planned_paths(&lake, &orphans()), ["data/orphan.parquet"]);
    let hasty = |force| {
        Request::Orphans(OrphansRequest { older_than: Some(Cutoff::Age { ms: 0 }), force, ..Default::default() })
    };
    lake.assert_refuses(&hasty(false), "--force");
    assert_eq!(planned_paths(&lake, &hasty(true)), ["data/orphan.parquet", "data/young.parquet"]);
    for id in ["8000000000000000-0", "7fffffffffffffff-0"] {
        assert_fails(lake.replan(&orphans(), id), ErrorKind::Stale, "no longer holds");
    }
}

#[test]
fn a_file_that_is_committed_or_rewritten_after_the_plan_stays() {
    let lake = littered();
    let (late, changed) = (uncommitted(&lake, "data/late.parquet"), lake.plant("data/changed.parquet", "x"));
    let shown = lake.plan(&orphans()).unwrap().id;
    let rival = At::new(Some("Checking what is still needed"), || {
        lake.commit_files(vec![late], Vec::new());
        std::fs::write(changed.as_path(), "longer").unwrap();
        lake.plant("data/unplanned.parquet", "x");
    });
    let receipt = lake.run_watched(&orphans(), &rival).unwrap();
    assert_eq!(
        (receipt.summary.as_str(), receipt.warnings[0].title.as_str()),
        ("Deleted 1 file (1 B).", "2 files stayed.")
    );
    assert_eq!((lake.ids(), lake.strays().len()), (vec![1, 1], 2));
    assert_fails(lake.replan(&orphans(), &shown), ErrorKind::Stale, "no longer holds");
}

#[test]
fn neither_an_old_view_nor_a_stale_hint_hides_a_commit() {
    for hint in ["2", "", "junk"] {
        let lake = Lake::new();
        lake.append([0]);
        let viewed = lake.handle.view().unwrap();
        (1..10).for_each(|id| _ = lake.append([id]));
        lake.plant("metadata/version-hint.text", hint);
        lake.age_files();
        assert!(
            viewed.plan(&orphans(), &super::lake::alone(), &Confirmation::default()).unwrap().preview.nothing_to_do
        );
    }
}

#[test]
fn what_flink_is_about_to_commit_stays_though_its_manifest_lies_elsewhere() {
    let flinks = "flink.manifests.location";
    for (key, folder) in [(flinks, "../apart"), (flinks, "_hidden"), ("write.metadata.path", "../apart")] {
        let lake = with_pending_commit(&format!("{folder}/{FLINK_MANIFEST}"));
        lake.set(key, lake.folder.as_path().join(folder).join("metadata").canonicalize().unwrap().to_str().unwrap());
        lake.age_files();
        assert_eq!(planned_paths(&lake, &orphans()), ["data/orphan.parquet"], "{key}");
    }
}

#[test]
fn what_the_only_snapshots_list_has_lost_stays() {
    let lake = littered();
    lake.append([2]);
    lake.run(&expire_all()).unwrap();
    let table = lake.table();
    let head = table.metadata.head().unwrap();
    let cut = crate::manifest::encode_list(2, &[], &table.manifests(head).unwrap()[..1]).unwrap();
    std::fs::write(head.manifest_list.as_ref().unwrap(), cut).unwrap();
    lake.age_files();
    assert_eq!(planned_paths(&lake, &orphans()), ["data/orphan.parquet"]);
}

/// A littered table, with one file that only the manifest at this path lists.
fn with_pending_commit(path: &str) -> Lake {
    let lake = littered();
    let pending = lake.write(&on_branch("pending", rows_in("b", [2])));
    let table = lake.table();
    let snapshot = table.metadata.snapshot(pending).unwrap();
    let manifest = table.manifests(snapshot).unwrap()[0].path.clone();
    lake.plant(path, std::fs::read(&manifest).unwrap());
    lake.update(&Update::RemoveRef("pending".into()));
    lake.update(&Update::RemoveSnapshots([pending].into()));
    [&manifest, snapshot.manifest_list.as_ref().unwrap()].iter().for_each(|path| lake.remove(path));
    lake.age_files();
    lake
}

#[test]
fn what_flink_is_about_to_commit_stays_unless_the_operator_says_so() {
    let lake = with_pending_commit(FLINK_MANIFEST);
    assert_eq!(planned_paths(&lake, &orphans()), ["data/orphan.parquet"]);
    let anyway = Request::Orphans(OrphansRequest { ignore_streaming: true, ..Default::default() });
    assert_eq!(planned_paths(&lake, &anyway).len(), 3);
    lake.store.fail(Call::Get, "-00001.avro", Fault::Dropped);
    lake.assert_refuses(&orphans(), "not certain which files are needed");
}

#[test]
fn each_distinct_manifest_is_read_once_for_a_plan() {
    let lake = littered();
    (2..=12).for_each(|id| _ = lake.append([id]));
    lake.store.take(Call::Get);
    lake.plan(&orphans()).unwrap();
    assert_eq!(lake.store.take(Call::Get).iter().filter(|path| path.ends_with("-m0.avro")).count(), 12);
}

#[test]
fn a_file_that_cannot_be_deleted_is_named_and_not_counted() {
    let lake = littered();
    lake.plant("data/stuck.bin", "x");
    lake.store.fail(Call::Delete, ".bin", Fault::Denied);
    let ReceiptDetail::Files { files, failures, .. } = lake.run(&orphans()).unwrap().detail else { panic!("no files") };
    assert!(files == 1 && failures.len() == 1 && failures[0].contains("stuck.bin"), "{failures:?}");
}
