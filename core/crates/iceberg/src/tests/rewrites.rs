//! Rewriting manifests and position deletes, neither of which changes a row.

use lakeward_model::{EntryStatus, ErrorKind, FileContent, Request, RewriteManifestsRequest};
use serde_json::json;

use super::{faults::Call, lake::*, upkeep::*};
use crate::{
    Alteration,
    manifest::{DataFile, Entry, ManifestFile},
    spec::{partition::Partition, update::Update, value::Value},
};

fn manifests(lake: &Lake) -> Vec<ManifestFile> {
    let table = lake.table();
    table.manifests(table.metadata.head().unwrap()).unwrap().to_vec()
}

/// Rewrites the manifests, and shows that each entry has changed in nothing but its status.
#[track_caller]
fn assert_entries_survive(lake: &Lake) {
    let entries = || {
        let mut entries: Vec<_> =
            lake.entries().into_iter().map(|entry| Entry { status: EntryStatus::Existing, ..entry }).collect();
        entries.sort_by(|a, b| a.file.identity().cmp(&b.file.identity()));
        entries
    };
    let (before, rows) = (entries(), lake.rows());
    lake.commit(&rewrite_manifests());
    assert_eq!((entries(), lake.rows(), lake.strays()), (before, rows, vec![]));
    assert_eq!(lake.inspect().check(true).unwrap().problems, []);
}

#[test]
fn entries_keep_their_snapshots_and_both_sequence_numbers() {
    let lake = Lake::new();
    lake.append([1, 2]);
    lake.delete_ids(&lake.data_in("a")[0], [1]);
    lake.append([1]);
    lake.write(&rows_in("b", [3]));
    lake.run(&rewrite_all_with(lakeward_model::CompactRequest {
        filter: Some("p = 'b'".into()),
        ..Default::default()
    }))
    .unwrap();
    assert_entries_survive(&lake);
    let numbers: Vec<_> = lake.entries().iter().map(|entry| (entry.sequence(), entry.file_sequence.unwrap())).collect();
    assert_eq!(numbers, [(1, 1), (2, 2), (3, 3), (4, 5)]);
    let listed: Vec<_> = manifests(&lake)
        .iter()
        .map(|manifest| (manifest.holds_deletes, manifest.min_sequence_number, manifest.file_counts[1]))
        .collect();
    assert_eq!((listed, lake.ids()), (vec![(false, 1, Some(3)), (true, 2, Some(0))], vec![1, 2, 3]));
    assert!(lake.plan(&rewrite_manifests()).unwrap().preview.nothing_to_do);
}

#[test]
fn row_ids_and_vectors_survive() {
    let lake = Lake::in_folder(&definition(3));
    for (partition, ids) in [("c", [0, 1]), ("b", [2, 3]), ("a", [4, 5])] {
        lake.write(&rows_in(partition, ids));
    }
    lake.delete_where("id = 0");
    lake.delete_where("id = 3");
    assert_entries_survive(&lake);
    assert_eq!(manifests(&lake).len(), 2);
    assert_eq!(lake.select("main", &["id", "_row_id"], "").unwrap(), ["1 1", "2 2", "4 4", "5 5"]);
}

#[test]
fn each_spec_keeps_its_own_manifest_and_deleted_entries_are_dropped() {
    for version in [1, 2] {
        let lake = Lake::in_folder(&definition(version));
        let (p, void) = (["p", "identity", "p"], ["p", "void", "p"]);
        lake.append([9]);
        lake.overwrite([0]);
        lake.append([1]);
        lake.edit_metadata(|document| {
            let spec = json!({"spec-id": 1, "fields": [{"source-id": 2, "field-id": 1000, "name": void[2], "transform": void[1]}]});
            document["partition-specs"].as_array_mut().unwrap().push(spec);
            document["default-spec-id"] = 1.into();
        });
        [2, 3].iter().for_each(|id| _ = lake.append([*id]));
        lake.partition_by(&[p, ["id", "bucket[4]", "bucket"]]);
        [4, 5].iter().for_each(|id| _ = lake.append([*id]));
        assert_entries_survive(&lake);
        let listed: Vec<_> = manifests(&lake).iter().map(|manifest| (manifest.spec_id, manifest.file_counts)).collect();
        assert_eq!(listed, [0, 1, 2].map(|spec| (spec, [Some(0), Some(2), Some(0)])));
    }
}

#[test]
fn tuples_of_a_spec_whose_source_is_gone_are_kept() {
    let lake = Lake::new();
    lake.append([1]);
    lake.write(&rows_in("b", [2]));
    lake.partition_by(&[["id", "bucket[4]", "bucket"]]);
    lake.alter(&Alteration::Schema(json!([field(1, "id", "long")])));
    assert_entries_survive(&lake);
    assert_eq!(lake.ids(), [1, 2]);
}

#[test]
fn a_filter_on_one_of_many_partitions_opens_one_manifest() {
    for memory in [1 << 30, 1 << 20] {
        let lake = Lake::new().with_memory(memory);
        lake.write(&rows_in("0500", [1]));
        let real = lake.live_files().remove(0);
        for commit in 0..8 {
            let file = |hour: i32| DataFile {
                path: format!("{}-{hour}", real.path),
                partition: Partition {
                    former_schema: None,
                    values: vec![Some(Value::String(format!("{hour:04}")))],
                    ..real.partition.clone()
                },
                ..real.clone()
            };
            lake.commit_files((commit..1000).step_by(8).filter(|hour| *hour != 500).map(file).collect(), Vec::new());
        }
        let opened = || {
            lake.store.take(Call::Get);
            assert_eq!(lake.select("main", &[], "p = '0500'").unwrap(), ["1 0500"]);
            let paths = lake.store.take(Call::Get).into_iter().filter(|path| path.ends_with("-m0.avro"));
            paths.collect::<std::collections::HashSet<_>>().len()
        };
        assert_eq!(opened(), 9);
        lake.commit(&Request::RewriteManifests(RewriteManifestsRequest {
            target_size_bytes: Some(8 << 10),
            ..Default::default()
        }));
        assert!(manifests(&lake).len() > 3);
        assert_eq!((opened(), lake.entries().len()), (1, 1000));
    }
}

#[test]
fn a_manifest_rewrite_lets_appends_pass_and_never_revives_a_removed_file() {
    let lake = Lake::new();
    lake.append([1]);
    lake.write(&rows_in("b", [2]));
    assert_fails(lake.race(&rewrite_manifests(), || lake.overwrite([3])), ErrorKind::Stale, "same manifests");
    lake.race(&rewrite_manifests(), || lake.append([4])).unwrap();
    assert_eq!((lake.ids(), manifests(&lake).len(), lake.strays()), (vec![2, 3, 4], 2, vec![]));
}

#[test]
fn a_branch_that_is_dropped_meanwhile_stays_dropped() {
    let lake = Lake::new();
    lake.append([1]);
    lake.add_ref(lakeward_model::RefKind::Branch, "side", lake.append([2]));
    let request =
        Request::RewriteManifests(RewriteManifestsRequest { branch: Some("side".into()), ..Default::default() });
    assert_fails(lake.race(&request, || lake.update(&Update::RemoveRef("side".into()))), ErrorKind::Stale, "side");
    assert_eq!((lake.table().metadata.refs.len(), lake.strays()), (1, vec![]));
}

/// Two files with two deleted rows each, of which the ids 0, 3, 4 and 7 remain.
fn with_position_deletes() -> Lake {
    let lake = Lake::new();
    lake.append(0..4);
    lake.delete_where("id = 1");
    lake.append(4..8);
    let files = lake.data_in("a");
    lake.delete_positions(&[(&files[0], &[2])]);
    lake.delete_where("id = 5 OR id = 6");
    lake
}

fn deletes(lake: &Lake) -> Vec<(FileContent, u64)> {
    lake.live_files().iter().filter(|file| !file.is_data()).map(|file| (file.content, file.rows)).collect()
}

#[test]
fn position_deletes_merge_by_partition_by_file_or_into_vectors() {
    use FileContent::{DeletionVector, PositionDeletes};
    for (update, expected) in [
        (Update::SetProperty("write.delete.granularity".into(), "partition".into()), vec![(PositionDeletes, 4)]),
        (Update::SetProperty("write.delete.granularity".into(), "file".into()), vec![(PositionDeletes, 2); 2]),
        (Update::Upgrade(3), vec![(DeletionVector, 2); 2]),
    ] {
        let lake = with_position_deletes();
        assert!(lake.plan(&Request::RewriteDeletes(Default::default())).unwrap().preview.nothing_to_do);
        lake.update(&update);
        lake.commit(&rewrite_deletes());
        assert_eq!((lake.ids(), deletes(&lake), lake.strays()), (vec![0, 3, 4, 7], expected, vec![]));
    }
}

#[test]
fn positions_in_files_that_are_gone_are_dropped_and_equality_deletes_stay() {
    let lake = with_position_deletes();
    let first = lake.data_in("a").remove(0);
    lake.delete_ids(&first, [7]);
    lake.commit_files(Vec::new(), vec![first]);
    lake.commit(&rewrite_deletes());
    assert_eq!(
        (lake.ids(), deletes(&lake)),
        (vec![4], vec![(FileContent::PositionDeletes, 2), (FileContent::EqualityDeletes, 1)])
    );
}

#[test]
fn a_delete_that_lands_first_is_never_lost() {
    let lake = with_position_deletes();
    lake.race(&rewrite_deletes(), || lake.delete_where("id = 0")).unwrap();
    assert_eq!(lake.ids(), [3, 4, 7]);
    lake.update(&Update::Upgrade(3));
    assert_fails(lake.race(&rewrite_deletes(), || lake.delete_where("id = 4")), ErrorKind::Stale, "has changed");
    assert_fails(lake.race(&rewrite_deletes(), || lake.commit(&rewrite_all())), ErrorKind::Stale, "has changed");
    assert_eq!((lake.ids(), lake.strays()), (vec![3, 7], vec![]));
}

#[test]
fn a_puffin_file_is_marked_deleted_only_with_its_last_vector() {
    let lake = Lake::in_folder(&definition(3));
    lake.append([1, 2]);
    lake.write(&rows_in("b", [3, 4]));
    lake.delete_where("id = 1 OR id = 3");
    for (partition, marked) in [("a", 0), ("b", 1)] {
        let filter = Some(format!("p = '{partition}'"));
        lake.commit(&rewrite_all_with(lakeward_model::CompactRequest { filter, ..Default::default() }));
        let of_deletes = manifests(&lake).into_iter().filter(|manifest| manifest.holds_deletes);
        assert_eq!(of_deletes.filter_map(|manifest| manifest.file_counts[2]).sum::<i64>(), marked);
        assert_eq!((lake.ids(), lake.file_counts().1 as i64), (vec![2, 4], 1 - marked));
    }
}
