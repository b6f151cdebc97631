//! Finding the current metadata: in a folder, in a SQL catalog, and in a copy of either.

use std::{io::Write as _, process::Command, sync::Arc};

use lakeward_model::{ActionKind, ErrorKind};
use lakeward_storage::{Location, Store, Unmonitored};

use super::{
    faults::{Call, Fault},
    lake::*,
};
use crate::{Context, SqlCatalog, TableHandle};

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

fn metadata_path(lake: &Lake, name: &str) -> std::path::PathBuf {
    lake.folder.join("metadata").join(name).as_path().to_owned()
}

fn copy(from: &Location, to: &Location) {
    assert!(Command::new("cp").args(["-R", from.as_str(), to.as_str()]).status().unwrap().success());
}

#[test]
fn gzipped_metadata_is_found_under_either_suffix_and_known_by_its_bytes() {
    let lake = Lake::new();
    for (version, name) in [(2, "v2.gz.metadata.json"), (3, "v3.metadata.json.gz"), (4, "v4.metadata.json")] {
        lake.append([version]);
        let plain = metadata_path(&lake, &format!("v{version}.metadata.json"));
        let content = std::fs::read(&plain).unwrap();
        lake.remove(plain.to_str().unwrap());
        std::fs::write(metadata_path(&lake, name), gzip(&content)).unwrap();
        assert_eq!(lake.table().pointer.file.name(), name);
    }
    lake.set("write.metadata.compression-codec", "gzip");
    assert_eq!(std::fs::read(metadata_path(&lake, "v5.gz.metadata.json")).unwrap()[..2], [0x1F, 0x8B]);
    assert_eq!(lake.ids(), [2, 3, 4]);
}

#[test]
fn the_highest_version_is_current_whatever_the_hint_says() {
    let lake = Lake::new();
    (1..10).for_each(|id| _ = lake.append([id]));
    let hint = metadata_path(&lake, "version-hint.text");
    assert_eq!(std::fs::read_to_string(&hint).unwrap(), "10");
    for stale in ["3", "9", "", "nonsense", "99"] {
        std::fs::write(&hint, stale).unwrap();
        assert_eq!(lake.table().pointer.file.name(), "v10.metadata.json");
    }
    lake.remove(hint.to_str().unwrap());
    lake.append([10]);
    assert_eq!(std::fs::read_to_string(&hint).unwrap(), "11");
    assert_eq!(lake.ids(), Vec::from_iter(1..=10));
}

#[test]
fn a_hint_that_cannot_be_written_does_not_fail_the_commit() {
    let lake = Lake::new();
    lake.store.fail(Call::Put, "version-hint.text", Fault::Denied);
    lake.append([1]);
    assert_eq!(std::fs::read_to_string(metadata_path(&lake, "version-hint.text")).unwrap(), "1");
    assert_eq!(lake.ids(), [1]);
}

#[test]
fn a_rival_that_takes_the_next_version_under_any_suffix_wins() {
    for codec in ["none", "gzip"] {
        let lake = Lake::new();
        lake.append([1]);
        lake.append([2]);
        lake.race(&compact(), || lake.set("write.metadata.compression-codec", codec)).unwrap();
        let table = lake.table();
        assert!(table.pointer.file.name().starts_with("v5."));
        assert_eq!(table.metadata.properties["write.metadata.compression-codec"], codec);
        assert_eq!(lake.ids(), [1, 2]);
    }
}

#[test]
fn a_rival_between_our_check_and_our_create_is_never_overwritten() {
    for (rival_name, outcome) in [("v4.metadata.json", None), ("v4.gz.metadata.json", Some(ErrorKind::Unknown))] {
        let lake = Lake::new();
        lake.append([1]);
        lake.overwrite([2]);
        let (rival, content) = (metadata_path(&lake, rival_name), lake.document().to_string());
        let before = lake.disk();
        lake.store.inject({
            let (rival, content) = (rival.clone(), content.clone());
            move |call, path| {
                if call == Call::Put && path.ends_with("v4.metadata.json") {
                    std::fs::write(&rival, &content).unwrap();
                }
                None
            }
        });
        assert_eq!(lake.run(&expire_all()).err().map(|error| error.kind), outcome);
        assert_eq!(std::fs::read_to_string(&rival).unwrap(), content);
        if outcome.is_some() {
            assert!(lake.disk().is_superset(&before), "with two files for one version, nothing is deleted");
            assert_fails(lake.plan(&expire_all()), ErrorKind::Refused, "same version");
        }
    }
}

#[test]
fn a_hadoop_writer_that_renames_over_our_commit_stops_the_clean_up() {
    let lake = Lake::new();
    lake.append([1]);
    lake.overwrite([2]);
    let (before, theirs) = (lake.disk(), lake.document().to_string());
    let overwrite = At::new(Some("Checking what is still needed"), || {
        std::fs::write(metadata_path(&lake, "v4.metadata.json"), theirs).unwrap()
    });
    assert_fails(lake.run_watched(&expire_all(), &overwrite), ErrorKind::Unknown, "replaced");
    assert!(lake.disk().is_superset(&before));
}

#[test]
fn a_table_is_created_only_where_there_is_none() {
    let (lake, in_catalog) = (Lake::new(), Lake::in_sql_catalog());
    assert_fails(
        TableHandle::create_in_folder(&lake.context, &lake.folder, &definition(2)),
        ErrorKind::Refused,
        "already",
    );
    let before = in_catalog.disk();
    let catalog = SqlCatalog::new(&in_catalog.context, in_catalog.root.join("catalog.db"));
    assert_fails(
        catalog.create_table(["main", "db", "t"], &in_catalog.folder, &definition(2)),
        ErrorKind::Refused,
        "already",
    );
    assert_eq!(in_catalog.disk(), before);
}

#[test]
fn a_catalogs_table_is_read_only_through_its_folder_or_an_old_file() {
    let lake = Lake::in_sql_catalog();
    let old = lake.table().pointer.file;
    lake.append([1]);
    let by_folder = TableHandle::in_folder(&lake.context, lake.folder.clone()).load().unwrap();
    assert_eq!(by_folder.pointer.file, lake.table().pointer.file);
    assert_fails(by_folder.permits(ActionKind::Expire), ErrorKind::Refused, "--catalog");
    let by_file = TableHandle::at(&lake.context, &old).load().unwrap();
    assert!(by_file.metadata.snapshots.is_empty());
    assert_fails(by_file.append(&rows_in("a", [2])), ErrorKind::Refused, "not known to be the table's current");
}

#[test]
fn the_sql_catalog_lists_tables_but_not_views_and_moves_exactly_one_row() {
    let lake = Lake::in_sql_catalog();
    let database = lake.root.join("catalog.db");
    lake.append([1]);
    let shared = lake.table().metadata_file();
    sql(
        &database,
        &format!(
            "ALTER TABLE iceberg_tables ADD COLUMN iceberg_type TEXT;
             INSERT INTO iceberg_tables VALUES ('other', 'db', 't', '{shared}', NULL, 'TABLE'),
               ('main', 'a.b', 'it''s', '{shared}', NULL, NULL), ('main', 'db', 'v', '/views/v.json', NULL, 'VIEW')"
        ),
    );
    lake.append([2]);
    let tables = SqlCatalog::new(&lake.context, database).tables().unwrap();
    let seen: Vec<_> = (tables.iter())
        .map(|t| {
            (
                t.catalog.as_deref().unwrap(),
                t.namespace.join("/"),
                t.name.as_str(),
                t.handle.load().unwrap().metadata.snapshots.len(),
            )
        })
        .collect();
    assert_eq!(
        seen,
        [("main", "db".into(), "t", 2), ("other", "db".into(), "t", 1), ("main", "a/b".into(), "it's", 1)]
    );
}

#[test]
fn a_lost_race_in_the_sql_catalog_is_retried_and_the_schema_is_not_migrated() {
    let lake = Lake::in_sql_catalog();
    lake.append([1]);
    lake.append([2]);
    lake.race(&compact(), || lake.append([3])).unwrap();
    assert_eq!((lake.live_files().len(), lake.ids()), (2, vec![1, 2, 3]));
    assert_eq!(lake.disk().iter().filter(|(path, _)| path.ends_with(".metadata.json")).count(), 5);
    // This would fail if the column had been added.
    sql(&lake.root.join("catalog.db"), "ALTER TABLE iceberg_tables ADD COLUMN iceberg_type TEXT");
}

#[test]
fn a_warehouse_is_opened_through_its_catalog_but_a_copy_cannot_change_the_original() {
    let lake = Lake::in_sql_catalog();
    let first_table = |warehouse| {
        let catalog = SqlCatalog::all_in(&lake.context, warehouse).unwrap().next().unwrap().unwrap();
        catalog.tables().unwrap().remove(0).handle.load().unwrap()
    };
    assert_eq!(first_table(&lake.root).permits(ActionKind::Expire), Ok(()));

    let elsewhere = tempfile::tempdir().unwrap();
    let backup = Location::existing(elsewhere.path()).unwrap().join("backup");
    copy(&lake.root, &backup);
    assert_fails(first_table(&backup).permits(ActionKind::Expire), ErrorKind::Refused, "may be a copy");
}

#[test]
fn a_moved_copy_changes_only_when_allowed_and_only_itself() {
    for lake in Lake::in_each_catalog() {
        lake.append([1]);
        lake.append([2]);
        let (original, backup) = (lake.disk(), lake.root.join("backup"));
        copy(&lake.folder, &backup);
        assert_fails(
            TableHandle::in_folder(&lake.context, backup.clone()).load().unwrap().permits(ActionKind::Compact),
            ErrorKind::Refused,
            "--moved",
        );

        let allowed = Context::new(Store::new(Arc::new(lake.store.clone())), lake.clock.clone(), true);
        let handle = TableHandle::in_folder(&allowed, backup.clone());
        lake.store.take(Call::Get);
        for request in [compact(), expire_all()] {
            lake.clock.advance(MINUTE_MS);
            let planned = handle.load().unwrap().plan(&request, &super::lake::alone(), &Default::default()).unwrap();
            planned.apply(Default::default(), &Unmonitored).unwrap();
        }
        assert!(lake.store.take(Call::Get).iter().all(|path| path.starts_with(backup.as_str())));
        assert_eq!(lake.disk(), original);

        let moved = Lake { handle, folder: backup, ..lake };
        assert_eq!((moved.snapshots().len(), moved.ids()), (1, vec![1, 2]));
        assert!(
            moved.live_files()[0].path.starts_with(&moved.table().metadata.location),
            "new files keep the recorded prefix"
        );
        assert_eq!(moved.disk().iter().filter(|(path, _)| path.ends_with(".parquet")).count(), 1);
    }
}

#[test]
fn a_table_reached_through_a_link_is_not_moved() {
    let lake = Lake::new();
    std::os::unix::fs::symlink(lake.root.join("db").as_path(), lake.root.join("alias").as_path()).unwrap();
    lake.edit_metadata(|document| document["location"] = format!("file:{}/alias/t/", lake.root).into());
    assert!(!lake.table().is_moved());
    lake.append([1]);
    assert!(!lake.live_files()[0].path.contains("//"));
}

#[test]
fn pages_notice_a_table_that_was_created_again_under_the_same_file_names() {
    let lake = Lake::new();
    lake.append([1]);
    assert_eq!(lake.inspect().partitions(&Default::default()).partitions.items[0].rows, 1);
    lake.disk().iter().for_each(|(path, _)| lake.remove(path));
    TableHandle::create_in_folder(&lake.context, &lake.folder, &definition(2)).unwrap();
    lake.append([1, 2]);
    assert_eq!(lake.inspect().partitions(&Default::default()).partitions.items[0].rows, 2);
    lake.store.take(Call::Get);
    lake.inspect().partitions(&Default::default());
    assert_eq!(lake.store.take(Call::Get), [""; 0], "an unchanged table is not read again");
}
