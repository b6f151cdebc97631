//! The store on a real file system.
#![expect(clippy::disallowed_methods, reason = "it tests the request that deletes")]
#![cfg(test)]

use std::{io::Write, os::unix::fs::symlink};

use lakeward_model::ErrorKind;
use lakeward_storage::{Creation, Location, Resolver, Store};

fn table_folder() -> (tempfile::TempDir, Location, Store) {
    let dir = tempfile::tempdir().unwrap();
    let table = Location::existing(dir.path()).unwrap().join("table");
    std::fs::create_dir(table.as_path()).unwrap();
    let store = Store::local().writable_within(vec![table.clone()]);
    (dir, table, store)
}

#[test]
fn keys_with_special_characters_are_stored_literally() {
    let (_dir, table, store) = table_folder();
    for name in ["p=a%2Fb/f", "a%3Ab", "a+b", "a b", "#", "[x]", "é", "a?b"] {
        let file = table.join(name);
        store.create(&file, name.as_bytes().into()).unwrap();
        assert_eq!(std::fs::read_to_string(file.as_path()).unwrap(), name);
        assert_eq!(store.get(&file).unwrap(), name);
    }
}

#[test]
fn create_never_overwrites() {
    let (_dir, table, store) = table_folder();
    let file = table.join("v1.metadata.json");
    assert_eq!(store.create_if_absent(&file, "first".into()), Ok(Creation::Created));
    assert_eq!(store.create_if_absent(&file, "second".into()), Ok(Creation::AlreadyExists));
    assert_eq!(store.get(&file).unwrap(), "first");
}

#[test]
fn nothing_outside_is_written_or_deleted_even_through_a_link() {
    let (dir, table, store) = table_folder();
    let outside = dir.path().join("table_2");
    std::fs::create_dir(&outside).unwrap();
    std::fs::write(outside.join("f"), "precious").unwrap();
    symlink(&outside, table.join("data").as_path()).unwrap();

    for file in [table.join("data/f"), table.join("../table_2/f"), Location::existing(&outside).unwrap().join("f")] {
        assert_eq!(store.delete(&file).unwrap_err().kind, ErrorKind::Refused);
        assert_eq!(store.overwrite(&file, "lost".into()).unwrap_err().kind, ErrorKind::Refused);
    }
    assert_eq!(std::fs::read_to_string(outside.join("f")).unwrap(), "precious");
}

#[test]
fn a_linked_file_needs_its_targets() {
    let (_dir, table, store) = table_folder();
    store.create(&table.join("old/real"), "x".into()).unwrap();
    symlink("old/real", table.join("middle").as_path()).unwrap();
    symlink("../table/middle", table.join("link").as_path()).unwrap();
    for resolver in [Resolver::default(), Resolver::over(&store, &table)] {
        let needed = |name| resolver.needed_entries(&store, &table.join(name)).unwrap();
        assert_eq!(needed("link").unwrap(), ["link", "middle", "old/real"].map(|name| table.join(name)));
        assert_eq!(needed("old/real").unwrap(), [table.join("old/real")]);
        assert_eq!([needed("old/absent"), needed("real"), needed("absent/real")], [None, None, None]);
    }
}

#[test]
fn an_upload_appears_whole_or_not_at_all() {
    let (_dir, table, store) = table_folder();
    let content: Vec<u8> = (0..251).cycle().take(9 << 20).collect();

    let mut abandoned = store.upload(&table.join("abandoned")).unwrap();
    abandoned.write_all(&content).unwrap();
    drop(abandoned);
    assert_eq!(store.children(&table).unwrap(), []);

    let mut upload = store.upload(&table.join("whole")).unwrap();
    upload.write_all(&content).unwrap();
    assert_eq!(upload.finish(), Ok(content.len() as u64));
    assert!(store.get(&table.join("whole")).unwrap() == content);
}
