//! Orphans that are moved aside instead of deleted, and then restored or purged.

use std::fs;

use lakeward_model::{ErrorKind, OrphansRequest, Receipt, ReceiptDetail, Request};
use lakeward_storage::{Location, Store};
use serde_json::{Value as Json, json};

use super::{
    faults::{Call, Fault},
    lake::*,
    upkeep::*,
};
use crate::manifest::DataFile;

fn into(root: &Location) -> Request {
    Request::Orphans(OrphansRequest { quarantine: Some(root.to_string()), ..Default::default() })
}

fn bring_back(folder: &Location) -> Request {
    Request::Quarantine { folder: folder.to_string(), purge: false }
}

fn purge(folder: &Location) -> Request {
    Request::Quarantine { folder: folder.to_string(), purge: true }
}

/// With two orphans.
fn littered() -> (Lake, [Location; 2]) {
    let lake = Lake::new();
    lake.append([1]);
    let files = [lake.plant("data/one", "one"), lake.plant("data/two", "two")];
    (lake, files)
}

fn fill(lake: &Lake) -> Location {
    let receipt = lake.run(&into(&lake.root.join("aside"))).unwrap();
    let ReceiptDetail::Files { quarantine: Some(folder), .. } = receipt.detail else { panic!("no quarantine") };
    Location::parse(&folder).unwrap()
}

fn held(lake: &Lake) -> usize {
    Store::local().list(&lake.root.join("aside")).unwrap().len()
}

fn content(file: &Location) -> Option<String> {
    fs::read_to_string(file.as_path()).ok()
}

fn done_and_failed(receipt: Receipt) -> (u64, usize) {
    let ReceiptDetail::Files { files, failures, .. } = receipt.detail else { panic!("no files") };
    (files, failures.len())
}

fn edit_index(folder: &Location, edit: impl FnOnce(&mut Json)) {
    let file = folder.join("quarantine.json");
    let mut index = serde_json::from_str(&content(&file).unwrap()).unwrap();
    edit(&mut index);
    fs::write(file.as_path(), index.to_string()).unwrap();
}

#[test]
fn files_come_back_without_overwriting_and_a_purge_leaves_nothing() {
    let (lake, files) = littered();
    let folder = fill(&lake);
    assert_eq!((files.each_ref().map(content), held(&lake)), ([None, None], 3));
    lake.plant("data/two", "newer");
    assert!(warns(&lake.plan(&bring_back(&folder)).unwrap(), "1 file would be skipped"));
    assert_eq!(done_and_failed(lake.run(&bring_back(&folder)).unwrap()), (1, 0));
    assert_eq!(done_and_failed(lake.run(&purge(&folder)).unwrap()), (2, 0));
    assert_eq!((files.each_ref().map(content), held(&lake)), ([Some("one".into()), Some("newer".into())], 0));
}

#[test]
fn a_name_that_is_taken_after_the_plan_is_not_overwritten() {
    let (lake, files) = littered();
    let folder = fill(&lake);
    let rival = At::new(Some("Copying files back"), || drop(lake.plant("data/two", "newer")));
    assert_eq!(done_and_failed(lake.run_watched(&bring_back(&folder), &rival).unwrap()), (1, 1));
    assert_eq!(content(&files[1]).unwrap(), "newer");
}

#[test]
fn if_one_copy_fails_no_original_goes_and_no_copy_stays() {
    for (call, ending, fault) in [
        (Call::Put, "files/data/two", Fault::Denied),
        (Call::Put, "files/data/two", Fault::ReplyLost),
        (Call::Get, "files/data/two", Fault::Dropped),
        (Call::Put, "quarantine.json", Fault::ReplyLost),
    ] {
        let (lake, _) = littered();
        let before = lake.disk();
        lake.store.fail(call, ending, fault);
        assert_fails(lake.run(&into(&lake.root.join("aside"))), ErrorKind::Failed, ending);
        assert_eq!((lake.disk(), held(&lake)), (before, 0));
    }
}

#[test]
fn a_restored_file_that_does_not_read_back_is_removed_so_that_a_second_try_works() {
    let (lake, files) = littered();
    let folder = fill(&lake);
    let target = files[1].to_string();
    lake.store.inject(move |call, path| {
        if call == Call::Get && path == target {
            fs::write(path, "bad").unwrap();
        }
        None
    });
    assert_eq!(done_and_failed(lake.run(&bring_back(&folder)).unwrap()), (1, 1));
    lake.store.heal();
    assert_eq!(done_and_failed(lake.run(&bring_back(&folder)).unwrap()), (1, 0));
    assert_eq!(content(&files[1]).unwrap(), "two");
}

#[test]
fn an_unfinished_upload_stays_and_does_not_stop_the_others() {
    let (lake, files) = littered();
    let unfinished = lake.plant("data/three#1", "x");
    assert!(warns(&lake.plan(&into(&lake.root.join("aside"))).unwrap(), "1 orphan cannot be quarantined"));
    fill(&lake);
    assert_eq!((content(&files[0]), content(&unfinished)), (None, Some("x".into())));
}

#[test]
fn a_quarantine_lies_outside_every_table() {
    let (lake, _) = littered();
    std::os::unix::fs::symlink(lake.folder.as_path(), lake.root.join("link").as_path()).unwrap();
    crate::TableHandle::create_in_folder(&lake.context, &lake.root.join("other"), &definition(2)).unwrap();
    for place in ["db/t", "db/t/aside", "link/aside", "other/aside", "other/../db/t/aside"] {
        lake.assert_refuses(&into(&lake.root.join(place)), "outside every table");
    }
}

#[test]
fn a_purge_refuses_a_file_that_the_table_has_come_to_need() {
    let lake = Lake::new();
    lake.append([1]);
    let file = lake.live_files().remove(0);
    let late = DataFile { path: lake.plant("data/late", fs::read(&file.path).unwrap()).to_string(), ..file };
    let folder = fill(&lake);
    let planned = lake.plan(&purge(&folder)).unwrap();
    lake.commit_files(vec![late], Vec::new());
    assert_fails(
        planned.apply(Default::default(), &lakeward_storage::Unmonitored),
        ErrorKind::Refused,
        "now refers to data/late",
    );
    lake.assert_refuses(&purge(&folder), "Restore the quarantine first");
    lake.run(&bring_back(&folder)).unwrap();
    lake.set("gc.enabled", "false");
    lake.assert_refuses(&purge(&folder), "gc.enabled=false");
    assert_eq!((lake.ids(), held(&lake)), (vec![1, 1], 2));
}

#[test]
fn an_index_that_was_tampered_with_changes_nothing() {
    for (pointer, value, cause) in [
        ("/files/0/path", json!("../../../db/t/metadata/v1.metadata.json"), "does not stay within"),
        ("/files/0/path", json!("/data/one"), "does not stay within"),
        ("/table_uuid", json!("other"), "another table"),
        ("/version", json!(2), "format version 2"),
        ("/files", json!(7), "Cannot read"),
    ] {
        let (lake, _) = littered();
        let folder = fill(&lake);
        edit_index(&folder, |index| *index.pointer_mut(pointer).unwrap() = value);
        let before = lake.disk();
        for request in [bring_back(&folder), purge(&folder)] {
            assert!(lake.run(&request).is_err_and(|error| error.message.contains(cause)), "{cause}");
        }
        assert_eq!((lake.disk(), held(&lake)), (before, 3));
    }
}

#[test]
fn a_changed_copy_stays_out_and_a_link_is_not_followed() {
    let (lake, files) = littered();
    let folder = fill(&lake);
    fs::write(folder.join("files/data/one").as_path(), "eno").unwrap();
    let outside = lake.plant("../../outside/two", "two");
    std::os::unix::fs::symlink(lake.root.join("outside").as_path(), folder.join("files/link").as_path()).unwrap();
    edit_index(&folder, |index| index["files"][1]["path"] = "link/two".into());
    assert_eq!(done_and_failed(lake.run(&bring_back(&folder)).unwrap()), (0, 2));
    assert_eq!(done_and_failed(lake.run(&purge(&folder)).unwrap()), (1, 1));
    assert_eq!((content(&files[0]), content(&outside)), (None, Some("two".into())));
}

#[test]
fn an_index_above_the_table_is_no_quarantine() {
    let (lake, _) = littered();
    let folder = fill(&lake);
    fs::copy(folder.join("quarantine.json").as_path(), lake.root.join("quarantine.json").as_path()).unwrap();
    lake.assert_refuses(&purge(&lake.root), "is no quarantine");
}

/// The fixture must never change.
#[test]
fn an_index_of_version_1_is_restored() {
    let lake = Lake::new();
    lake.edit_metadata(|document| document["table-uuid"] = "0b1f6c1e-5a52-4d0c-9d53-7e1c2f4a8b60".into());
    lake.plant("../../aside/quarantine.json", include_str!("quarantine-version-1.json"));
    lake.plant("../../aside/files/data/p=a/held.parquet", "abc");
    lake.run(&bring_back(&lake.root.join("aside"))).unwrap();
    assert_eq!(content(&lake.folder.join("data/p=a/held.parquet")).unwrap(), "abc");
    lake.assert_refuses(&purge(&lake.root.join("aside")), "was made from /warehouse/db/t");
}
