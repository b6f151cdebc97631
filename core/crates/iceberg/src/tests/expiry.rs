//! Which files an expiry deletes.

use std::path::Path;

use lakeward_model::{ErrorKind, ExpireRequest, Receipt, ReceiptDetail, RefKind, Request, text::DAY_MS};
use serde_json::json;

use super::{
    faults::{Call, Fault},
    lake::*,
    retention::detail,
};
use crate::{Write, manifest::DataFile, spec::update::Update};

fn exists(file: &DataFile) -> bool {
    Path::new(file.path.trim_start_matches("file://")).exists()
}

fn deleted(receipt: &Receipt) -> (u64, &[String]) {
    let ReceiptDetail::Expire { deleted_files, failures, .. } = &receipt.detail else { panic!("not an expiry") };
    (deleted_files.unwrap(), failures)
}

#[test]
fn exactly_the_planned_files_and_bytes_go() {
    for lake in Lake::in_each_catalog() {
        lake.append([1]);
        lake.write(&rows_in("b", [2]));
        lake.overwrite([3]);
        lake.append([4]);
        let (plan, before) = (detail(&lake, older_than(0)), lake.disk());
        let tally: Vec<_> = plan.by_kind.iter().map(|tally| (tally.kind.as_str(), tally.files)).collect();
        assert_eq!(tally, [("data files", 1), ("manifests", 2), ("manifest lists", 3)]);

        lake.run(&expire_all()).unwrap();
        let gone: Vec<u64> = before.difference(&lake.disk()).map(|(_, bytes)| *bytes).collect();
        assert_eq!((gone.len() as u64, gone.iter().sum::<u64>()), (plan.files, plan.bytes));
        assert_eq!(lake.ids(), [2, 3, 4]);
        assert_eq!(plan.time_travel_from_ms, Some(lake.table().metadata.snapshot_log[0].timestamp_ms));
    }
}

#[test]
fn a_tag_ages_out_but_a_file_that_moved_to_another_manifest_stays() {
    let lake = Lake::new();
    let first = lake.append([1]);
    lake.add_ref(RefKind::Tag, "old", first);
    lake.edit_metadata(|document| document["refs"]["old"]["max-ref-age-ms"] = 1000.into());
    lake.write(&Write { batches: [rows_in("a", [2]).batches, rows_in("b", [3]).batches].concat(), ..Write::default() });
    // The file in partition b becomes an EXISTING entry of a new manifest.
    lake.overwrite([4]);
    assert_eq!(detail(&lake, older_than(0)).removed_refs, ["old"]);
    lake.run(&expire_all()).unwrap();
    assert_eq!((lake.table().metadata.refs.len(), lake.snapshots().len(), lake.ids()), (1, 1, vec![3, 4]));
}

#[test]
fn a_path_that_was_removed_and_added_again_stays_under_any_spelling() {
    for spelling in ["{}", "file://{}", "file:{}", "linked"] {
        let lake = Lake::new();
        lake.append([1]);
        let original = lake.live_files().remove(0);
        let link = lake.folder.join("data/link.parquet");
        std::os::unix::fs::symlink(&original.path, link.as_path()).unwrap();
        let path = if spelling == "linked" { link.to_string() } else { spelling.replace("{}", &original.path) };
        lake.commit_files(vec![DataFile { path, ..original.clone() }], vec![original]);
        lake.append([2]);
        lake.run(&expire_all()).unwrap();
        assert_eq!((lake.snapshots().len(), lake.ids()), (1, vec![1, 2]), "{spelling}");
    }
}

#[test]
fn expiring_a_middle_snapshot_keeps_what_an_earlier_one_holds_and_cuts_the_log() {
    for by_tag in [false, true] {
        let lake = Lake::new();
        let first = lake.append([1]);
        let second = lake.overwrite([2]);
        let third = lake.append([3]);
        if by_tag {
            lake.add_ref(RefKind::Tag, "first", first);
        }
        lake.run(&if by_tag { expire_all() } else { expire_only(&[second]) }).unwrap();
        assert_eq!((lake.snapshots(), lake.ids_at(first), lake.ids()), (vec![first, third], vec![1], vec![2, 3]));
        let log: Vec<_> = lake.table().metadata.snapshot_log.iter().map(|entry| entry.snapshot_id).collect();
        assert_eq!(log, [third]);
    }
}

#[test]
fn a_cherry_picked_file_outlives_its_staged_snapshot_and_a_fresh_one_is_kept() {
    let lake = Lake::new();
    let stage = |id: i64| {
        let staged = lake.write(&Write {
            branch: Some("wap".into()),
            summary: [("wap.id".into(), "w".into())].into(),
            ..rows_in("w", [id])
        });
        lake.update(&Update::RemoveRef("wap".into()));
        staged
    };
    lake.append([1]);
    let picked = stage(2);
    lake.append([3]);
    let table = lake.table();
    let manifest = table.manifests(table.metadata.snapshot(picked).unwrap()).unwrap()[0].clone();
    lake.commit_files(vec![table.entries(&manifest, crate::manifest::Depth::Full).unwrap().remove(0).file], Vec::new());
    lake.clock.advance(10 * DAY_MS);
    let fresh = stage(4);
    lake.clock.advance(2 * DAY_MS);

    lake.run(&Request::Expire(ExpireRequest::default())).unwrap();
    assert!(!lake.snapshots().contains(&picked));
    assert_eq!((lake.ids(), lake.ids_at(fresh)), (vec![1, 2, 3], vec![1, 2, 3, 4]));
}

#[test]
fn a_table_that_disables_garbage_collection_is_refused() {
    let lake = Lake::new();
    lake.append([1]);
    lake.overwrite([2]);
    assert_fails(lake.race(&expire_all(), || lake.set("gc.enabled", "FALSE")), ErrorKind::Refused, "gc.enabled=false");
    assert_fails(lake.plan(&expire_all()), ErrorKind::Refused, "gc.enabled=false");
}

#[test]
fn imported_files_outside_the_table_stay_unless_asked_for() {
    for delete_outside in [false, true] {
        let lake = Lake::new();
        lake.append([1]);
        let own = lake.live_files().remove(0);
        let imported = DataFile { path: lake.root.join("db/t_2.parquet").to_string(), ..own.clone() };
        std::fs::copy(&own.path, &imported.path).unwrap();
        lake.commit_files(vec![imported.clone()], Vec::new());
        lake.overwrite([2]);

        let request = ExpireRequest { delete_outside, ..older_than(0) };
        assert_eq!(detail(&lake, request.clone()).outside_files, u64::from(!delete_outside));
        lake.run(&Request::Expire(request)).unwrap();
        assert_eq!((exists(&own), exists(&imported)), (false, !delete_outside));
    }
}

#[test]
fn files_under_the_tables_write_paths_are_its_own() {
    let lake = Lake::in_sql_catalog();
    lake.set("write.data.path", &format!("file://{}/elsewhere/", lake.root));
    lake.set("write.metadata.path", &format!("file://{}/meta", lake.root));
    lake.append([1]);
    let old = lake.live_files().remove(0);
    assert!(old.path.starts_with(&format!("file://{}/elsewhere/p=a/", lake.root)));
    lake.overwrite([2]);
    lake.run(&expire_all()).unwrap();
    assert!(!exists(&old) && lake.table().pointer.file.is_within(&lake.root.join("meta")));
    assert_eq!(lake.ids(), [2]);
}

#[test]
fn a_failed_delete_is_listed_and_a_file_that_is_gone_counts_as_done() {
    let lake = Lake::new();
    (1..=4).for_each(|id| _ = lake.append([id]));
    let vanishing = lake.live_files().remove(0).path;
    lake.overwrite([9]);
    let planned = detail(&lake, older_than(0)).files;
    let mut deletes = 0;
    lake.store.inject(move |call, path| {
        let counts = call == Call::Delete && path.ends_with(".parquet");
        deletes += u32::from(counts);
        (counts && deletes == 3).then_some(Fault::Denied)
    });
    let receipt =
        lake.run_watched(&expire_all(), &At::new(Some("Deleting files"), || lake.remove(&vanishing))).unwrap();
    let (count, failures) = deleted(&receipt);
    assert_eq!((count, failures.len()), (planned - 1, 1));
    assert!(failures[0].contains(".parquet: Permission denied"));
    assert_eq!((lake.snapshots().len(), lake.ids()), (1, vec![9]));
}

#[test]
fn an_unreadable_retained_manifest_means_no_deletes_before_or_after_the_commit() {
    let lake = Lake::new();
    lake.append([1]);
    lake.overwrite([2]);
    let before = lake.disk();
    let table = lake.table();
    let retained = table.manifests(table.metadata.head().unwrap()).unwrap()[0].path.clone();
    let break_it = || {
        let retained = retained.clone();
        lake.store.inject(move |call, path| (call == Call::Get && path == retained).then_some(Fault::Dropped));
    };
    break_it();
    assert_fails(lake.plan(&expire_all()), ErrorKind::Refused, &retained);

    lake.store.heal();
    let receipt = lake.run_watched(&expire_all(), &At::new(Some("Checking what is still needed"), break_it)).unwrap();
    assert_eq!(deleted(&receipt).0, 0);
    assert!(receipt.warnings[0].detail.contains(&retained));
    assert!(lake.disk().is_superset(&before));
}

#[test]
fn a_file_that_a_new_commit_takes_up_again_is_spared() {
    for moment in [None, Some("Checking what is still needed")] {
        let lake = Lake::new();
        lake.append([1]);
        let doomed = lake.live_files();
        lake.overwrite([2]);
        let receipt =
            lake.run_watched(&expire_all(), &At::new(moment, || _ = lake.commit_files(doomed, Vec::new()))).unwrap();
        assert_eq!(receipt.warnings[0].title, "1 file stayed.");
        assert_eq!(lake.ids(), [1, 2]);
    }
}

#[test]
fn statistics_and_delete_files_go_only_with_the_last_snapshot_that_needs_them() {
    let lake = Lake::new();
    let first = lake.append([1]);
    lake.delete_ids(&lake.live_files()[0], [99]);
    let head = lake.append([2]);
    let [own, shared, partition] =
        ["own.stats", "shared.stats", "partition.parquet"].map(|name| lake.folder.join("metadata").join(name));
    [&own, &shared, &partition].iter().for_each(|file| std::fs::write(file.as_path(), "x").unwrap());
    let entry = |snapshot: i64, file: &lakeward_storage::Location| json!({"snapshot-id": snapshot, "statistics-path": file.as_str()});
    lake.edit_metadata(|document| {
        document["statistics"] = json!([entry(first, &own), entry(first, &shared), entry(head, &shared)]);
        document["partition-statistics"] = json!([entry(first, &partition)]);
    });
    lake.run(&expire_all()).unwrap();
    assert_eq!([&own, &shared, &partition].map(|file| file.as_path().exists()), [false, true, false]);
    assert_eq!(
        (&lake.document()["statistics"], &lake.document()["partition-statistics"]),
        (&json!([entry(head, &shared)]), &json!([]))
    );
    assert_eq!(lake.live_files().iter().map(exists).collect::<Vec<_>>(), [true; 3]);
}

#[test]
fn a_plan_reads_each_manifest_once_but_not_those_of_every_snapshot_if_only_lists_would_go() {
    let lake = Lake::new();
    let reads = || {
        lake.store.take(Call::Get);
        lake.plan(&expire_all()).unwrap();
        lake.store.take(Call::Get).into_iter().filter(|path| !path.contains("/snap-") && path.ends_with(".avro"))
    };
    (0..8).for_each(|id| _ = lake.append([id]));
    assert_eq!(reads().count(), 7);
    lake.run(&expire_all()).unwrap();
    lake.append([8]);
    assert_eq!(reads().count(), 1);
    lake.commit_files(Vec::new(), vec![lake.live_files().remove(0)]);
    let mut manifests: Vec<_> = reads().collect();
    manifests.sort();
    assert!(manifests.len() == 10 && manifests.is_sorted_by(|a, b| a < b), "{manifests:?}");
}

#[test]
fn after_appends_an_old_manifest_that_is_cut_or_gone_and_a_missing_file_that_a_rollback_would_get_around_stop_the_expiry()
 {
    let lake = Lake::new();
    lake.append([1]);
    let (table, old_file) = (lake.table(), lake.live_files().remove(0));
    let manifest = table.manifests(table.metadata.head().unwrap()).unwrap()[0].path.clone();
    lake.append([2]);
    let whole = std::fs::read(&manifest).unwrap();
    std::fs::write(&manifest, &whole[..whole.len() - 1]).unwrap();
    assert_fails(lake.plan(&expire_all()), ErrorKind::Refused, &manifest);
    lake.remove(&manifest);
    assert_fails(lake.plan(&expire_all()), ErrorKind::Refused, &manifest);

    std::fs::write(&manifest, whole).unwrap();
    let new_file = lake.live_files().into_iter().find(|file| file.path != old_file.path).unwrap();
    lake.append([3]);
    lake.remove(&new_file.path);
    assert_fails(lake.plan(&expire_all()), ErrorKind::Refused, &new_file.path);
}

#[test]
fn files_that_another_format_or_another_catalog_entry_shares_are_not_deleted() {
    for log in ["_delta_log", ".hoodie"] {
        let lake = Lake::new();
        lake.append([1]);
        std::fs::create_dir(lake.folder.join(log).as_path()).unwrap();
        assert_fails(lake.plan(&expire_all()), ErrorKind::Refused, log);
        assert_fails(lake.plan(&compact()), ErrorKind::Refused, log);
    }
    let lake = Lake::in_sql_catalog();
    let database = lake.root.join("catalog.db");
    crate::SqlCatalog::new(&lake.context, database.clone())
        .create_table(["main", "db", "same_folder"], &lake.folder, &definition(2))
        .unwrap();
    lake.append([1]);
    let backup = lake.table().pointer.file;
    lake.overwrite([2]);
    let register =
        || sql(&database, &format!("INSERT INTO iceberg_tables VALUES ('main', 'db', 'backup', '{backup}', NULL)"));
    assert_eq!(deleted(&lake.race(&expire_all(), register).unwrap()).0, 0);
    lake.overwrite([3]);
    assert_fails(lake.plan(&expire_all()), ErrorKind::Refused, "main.db.backup");
}

#[test]
fn a_live_path_that_leads_nowhere_stops_the_expiry() {
    let lake = Lake::new();
    lake.append([1]);
    let real = lake.live_files().remove(0);
    let misspelt = real.path.replace(".parquet", ".parquEt");
    lake.commit_files(vec![DataFile { path: misspelt.clone(), ..real.clone() }], vec![real]);
    assert_fails(lake.plan(&expire_all()), ErrorKind::Refused, &misspelt);
}

#[test]
fn a_file_that_two_overlapping_expiries_each_spared_is_left_to_orphan_removal() {
    let lake = Lake::new();
    let first = lake.append([1]);
    let table = lake.table();
    let shared = table.manifests(table.metadata.head().unwrap()).unwrap()[0].path.clone();
    let second = lake.append([2]);
    lake.overwrite([3]);
    lake.clock.advance(2 * DAY_MS);
    let late = lake.plan(&expire_only(&[first])).unwrap();
    lake.run(&expire_only(&[second])).unwrap();
    late.apply(Default::default(), &lakeward_storage::Unmonitored).unwrap();
    assert_eq!(lake.strays(), [shared], "it was in neither plan");

    lake.age_files();
    lake.run(&super::upkeep::orphans()).unwrap();
    assert_eq!((lake.strays(), lake.ids()), (Vec::new(), vec![3]));
}
