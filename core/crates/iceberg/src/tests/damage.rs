//! Damaged files give an error that names the file and the cause, and never a panic or a deletion.

use lakeward_model::{ErrorKind, FindingKind, HistoryQuery, Paging, SnapshotId, TableId, TableName};

use super::lake::*;
use crate::Annotations;

pub(super) fn name() -> TableName {
    TableName { id: TableId("t".into()), source: "s".into(), namespace: Vec::new(), name: "t".into() }
}

/// The head's metadata file, manifest list, manifest and data file.
fn chain(lake: &Lake) -> [String; 4] {
    let table = lake.table();
    let head = table.metadata.head().unwrap();
    let manifest = table.manifests(head).unwrap()[0].path.clone();
    [
        table.pointer.file.to_string(),
        head.manifest_list.clone().unwrap(),
        manifest,
        lake.live_files().pop().unwrap().path,
    ]
}

/// Every problem that any view reports.
fn look_everywhere(lake: &Lake, manifest: &str, file: &str) -> Vec<String> {
    let inspector = match lake.handle.load().and_then(|table| table.inspect(Annotations::default(), None)) {
        Ok(inspector) => inspector,
        Err(error) => return vec![error.message],
    };
    let summary = inspector.summary(&name());
    drop((
        inspector.history(&HistoryQuery::default()),
        inspector.trend(),
        inspector.schemas(),
        inspector.partitioning(),
    ));
    drop((
        inspector.partitions(&Default::default()),
        inspector.manifests(Paging::ALL),
        inspector.snapshot(summary.current.unwrap_or(SnapshotId(0)), Paging::ALL),
    ));
    let of_file = inspector.file(manifest, file).map_or_else(|error| vec![error.message], |view| view.problems);
    [summary.problems, of_file].concat()
}

#[test]
fn a_truncated_file_is_named_wherever_it_was_cut() {
    let lake = Lake::new();
    lake.append([1]);
    lake.overwrite([2]);
    let files = chain(&lake);
    for path in &files {
        let whole = std::fs::read(path).unwrap();
        // Cut just after its header, an Avro file is valid and empty.
        let after_header = whole.windows(16).position(|window| window == &whole[whole.len() - 16..]).map(|at| at + 16);
        for length in (0..whole.len())
            .step_by(whole.len() / 12)
            .chain(after_header.filter(|at| *at < whole.len()))
            .chain([whole.len() - 1])
        {
            std::fs::write(path, &whole[..length]).unwrap();
            let problems = look_everywhere(&lake, &files[2], &files[3]);
            assert!(problems.iter().any(|problem| problem.contains(path)), "{path} cut to {length}: {problems:?}");
            if path != &files[3] {
                assert!(lake.plan(&expire_all()).is_err_and(|error| error.message.contains(path)));
            }
        }
        std::fs::write(path, whole).unwrap();
    }
    assert_eq!(look_everywhere(&lake, &files[2], &files[3]), [""; 0]);
}

#[test]
fn no_flipped_byte_causes_a_panic_or_hides_behind_a_message_without_a_file() {
    let lake = Lake::new();
    lake.append([1]);
    let files = chain(&lake);
    let mut noticed = 0;
    for path in &files {
        let whole = std::fs::read(path).unwrap();
        for at in (0..whole.len()).step_by(whole.len() / 60) {
            let mut damaged = whole.clone();
            damaged[at] ^= 1 << (at % 8);
            std::fs::write(path, damaged).unwrap();
            let problems = look_everywhere(&lake, &files[2], &files[3]);
            assert!(problems.iter().all(|problem| problem.contains('/')), "{problems:?}");
            noticed += usize::from(!problems.is_empty());
        }
        std::fs::write(path, whole).unwrap();
    }
    assert!(noticed > 60);
}

#[test]
fn a_missing_manifest_leaves_the_rest_in_view_and_refuses_changes() {
    let lake = Lake::new();
    lake.append([1]);
    lake.append([2, 3]);
    let [_, _, manifest, _] = chain(&lake);
    lake.remove(&manifest);
    let summary = lake.inspect().summary(&name());
    assert_eq!((summary.rows, summary.findings[0].kind), (1, FindingKind::Unreadable));
    assert_eq!(summary.problems, [format!("Cannot read {manifest}: the file does not exist.")]);
    assert_fails(lake.plan(&compact()), ErrorKind::Failed, &manifest);
}

#[test]
fn a_newer_format_version_is_named() {
    let lake = Lake::new();
    lake.edit_metadata(|document| document["format-version"] = 4.into());
    assert_fails(lake.handle.load(), ErrorKind::Failed, "format version 4");
}

#[test]
fn parents_that_form_a_loop_do_not_hang_any_view() {
    let lake = Lake::new();
    lake.append([1]);
    let second = lake.append([2]);
    lake.edit_metadata(|document| document["snapshots"][0]["parent-snapshot-id"] = second.into());
    let files = chain(&lake);
    assert_eq!(look_everywhere(&lake, &files[2], &files[3]), [""; 0]);
}

#[test]
fn views_open_no_path_that_the_table_does_not_list() {
    let lake = Lake::new();
    lake.append([1]);
    let [metadata, _, manifest, _] = chain(&lake);
    let inspector = lake.inspect();
    assert_fails(
        inspector.raw_metadata(Some(&manifest), Paging::ALL),
        ErrorKind::NotFound,
        "not in this table's metadata log",
    );
    assert_fails(inspector.manifest(&metadata, Paging::ALL), ErrorKind::NotFound, "no manifest");
    assert_fails(inspector.file(&manifest, &metadata), ErrorKind::NotFound, "does not list");
}

#[test]
fn an_expiry_keeps_the_way_back_from_a_cut_list_that_a_writer_has_built_on() {
    let lake = Lake::new();
    let first = lake.append([1]);
    let cut = lake.append([2]);
    lake.append([3]);
    let table = lake.table();
    let lost = table.manifests(table.metadata.snapshot(first).unwrap()).unwrap()[0].path.clone();
    for snapshot in &table.metadata.snapshots[1..] {
        let mut manifests = table.manifests(snapshot).unwrap().to_vec();
        manifests.retain(|manifest| manifest.path != lost);
        let list = crate::manifest::encode_list(2, &[], &manifests).unwrap();
        std::fs::write(snapshot.manifest_list.as_ref().unwrap(), list).unwrap();
    }
    assert_fails(lake.plan(&expire_all()), ErrorKind::Refused, "Later snapshots lack those files");
    assert!(lake.plan(&expire_only(&[first, cut])).is_ok());
}

#[test]
fn a_list_that_lost_entries_refuses_changes_but_totals_that_were_always_wrong_do_not() {
    let lake = Lake::new();
    let first = lake.append([1]);
    lake.append([2]);
    let head = lake.append([3]);
    let (table, [_, list, ..]) = (lake.table(), chain(&lake));
    let (whole, manifests) = (std::fs::read(&list).unwrap(), table.manifests(table.metadata.head().unwrap()).unwrap());
    std::fs::write(&list, crate::manifest::encode_list(2, &[], &manifests[..2]).unwrap()).unwrap();
    assert_fails(lake.plan(&expire_all()), ErrorKind::Refused, "looks truncated, with 1 file fewer");
    assert_fails(lake.plan(&compact()), ErrorKind::Failed, &list);
    assert!(lake.inspect().summary(&name()).problems.concat().contains(&list));
    assert_fails(lake.table().append(&rows_in("a", [4])), ErrorKind::Failed, &list);
    assert!(lake.plan(&roll_back_to(first)).is_ok());

    std::fs::write(&list, whole).unwrap();
    lake.edit_metadata(|document| {
        (0..3).for_each(|at| document["snapshots"][at]["summary"]["total-data-files"] = (at + 8).to_string().into())
    });
    lake.run(&expire_all()).unwrap();
    assert_eq!((lake.snapshots(), lake.ids()), (vec![head], vec![1, 2, 3]));
    assert_eq!(lake.disk().iter().filter(|(path, _)| path.contains("/snap-")).count(), 1);
}

#[test]
fn a_commit_shows_only_its_own_files_when_its_parent_has_lost_its_list() {
    let lake = Lake::new();
    lake.append([1]);
    let [_, list, ..] = chain(&lake);
    let head = lake.append([2, 3]);
    lake.remove(&list);
    let view = lake.inspect().snapshot(SnapshotId(head), Paging::ALL).unwrap();
    assert_eq!((view.files.added_totals.rows, view.problems.concat().contains(&list)), (2, true));
}

#[test]
fn two_specs_with_one_id_cause_no_panic() {
    let lake = Lake::new();
    lake.append([1]);
    lake.edit_metadata(|document| {
        let specs = document["partition-specs"].as_array_mut().unwrap();
        let (mut same_id, mut other) = (specs[0].clone(), specs[0].clone());
        let field = same_id["fields"][0].clone();
        same_id["fields"].as_array_mut().unwrap().push(field);
        other["spec-id"] = 1.into();
        specs.extend([same_id, other]);
        document["default-spec-id"] = 1.into();
    });
    assert_eq!(lake.inspect().partitions(&Default::default()).heat_maps.len(), 1);
}
