//! Which files a compaction takes because of their deletes, and which delete files it drops.

use lakeward_model::{CompactRequest, ErrorKind, PlanDetail, ReceiptDetail, RefKind, Request};

use super::lake::*;
use crate::{Alteration, Write, deletes::write};

fn only(filter: &str) -> Request {
    rewrite_all_with(CompactRequest { filter: Some(filter.to_owned()), ..CompactRequest::default() })
}

fn in_parts() -> CompactRequest {
    CompactRequest { partial_progress: true, max_file_group_size_bytes: Some(1), ..CompactRequest::default() }
}

/// Two files in one partition, and one position delete file that takes the ids 1 and 4.
fn with_shared_delete() -> Lake {
    let lake = Lake::new();
    lake.append([1, 2]);
    lake.append([3, 4]);
    let files = lake.live_files();
    lake.delete_positions(&[(&files[0], &[0]), (&files[1], &[1])]);
    lake
}

#[test]
fn a_delete_file_stays_while_another_file_is_in_its_scope() {
    let lake = with_shared_delete();
    lake.run(&only("id < 3")).unwrap();
    assert_eq!((lake.ids(), lake.file_counts()), (vec![2, 3], (2, 1)));

    let lake = Lake::new();
    ["a", "b"].into_iter().for_each(|partition| _ = lake.write(&rows_in(partition, [1, 2])));
    lake.alter(&Alteration::PartitionBy(Vec::new()));
    lake.append([3]);
    lake.delete_ids(&lake.live_files()[2], [1]);
    for (filter, delete_files) in [("p = 'a'", 1), ("p = 'b'", 0)] {
        lake.run(&only(filter)).unwrap();
        assert_eq!((lake.ids(), lake.file_counts()), (vec![2, 2, 3], (3, delete_files)));
    }
}

#[test]
fn the_last_part_drops_the_delete_file_that_the_plan_promised() {
    let lake = with_shared_delete();
    let plan = lake.plan(&rewrite_all_with(in_parts())).unwrap();
    assert!(plan.preview.summary.contains("1 delete file dropped"), "{}", plan.preview.summary);
    lake.run(&rewrite_all_with(in_parts())).unwrap();
    assert_eq!((lake.ids(), lake.file_counts(), lake.snapshots().len()), (vec![2, 3], (2, 0), 5));
}

#[test]
fn a_file_whose_rows_are_all_deleted_goes_without_an_output() {
    for (version, sort) in [(2, None), (3, Some("id".to_owned()))] {
        let lake = Lake::in_folder(&definition(version));
        lake.append([1, 2]);
        lake.write(&rows_in("b", [3]));
        lake.delete_where("p = 'a'");
        let receipt = lake.run(&Request::Compact(CompactRequest { sort, ..CompactRequest::default() })).unwrap();
        assert!(matches!(
            receipt.detail,
            ReceiptDetail::Compact {
                input_files: 1,
                output_files: 0,
                rows: 0,
                deleted_rows: 2,
                dropped_delete_files: 1,
                ..
            }
        ));
        assert_eq!((lake.ids(), lake.file_counts(), lake.strays()), (vec![3], (1, 0), vec![]));
    }
}

#[test]
fn thresholds_choose_a_lone_file_by_its_deletes() {
    let lake = Lake::new();
    lake.append(0..10);
    lake.delete_where("id < 2");
    lake.delete_ids(&lake.live_files()[0], [9]);
    let plan = |delete_file_threshold, delete_ratio_threshold| {
        let options = CompactRequest { delete_file_threshold, delete_ratio_threshold, ..CompactRequest::default() };
        lake.plan(&Request::Compact(options)).map(|plan| !plan.preview.nothing_to_do)
    };
    assert_eq!([None, Some(3), Some(2)].map(|files| plan(files, None).unwrap()), [false, false, true]);
    assert_eq!([0.21, 0.2].map(|ratio| plan(None, Some(ratio)).unwrap()), [false, true]);
    for (files, ratio) in [(0, 0.3), (1, 0.0), (1, 1.5), (1, f64::NAN)] {
        assert_fails(plan(Some(files), Some(ratio)), ErrorKind::Invalid, "threshold");
    }
    lake.delete_where("id = 2");
    lake.run(&Request::Compact(CompactRequest::default())).unwrap();
    assert_eq!((lake.ids(), lake.file_counts()), (Vec::from_iter(3..9), (1, 0)));
}

#[test]
fn obsolete_delete_files_are_dropped_without_a_rewrite_unless_they_are_needed_again() {
    let lake = Lake::new();
    lake.append([1, 2]);
    let gone = lake.live_files().remove(0);
    lake.delete_ids(&gone, [3]);
    lake.delete_positions(&[(&gone, &[0])]);
    lake.commit_files(Vec::new(), vec![gone]);
    lake.append([3, 4, 5]);
    lake.delete_ids(&lake.live_files()[0], [4]);
    let needed = lake.live_files().split_off(2);
    let request = Request::Compact(CompactRequest { verify: true, ..CompactRequest::default() });
    assert_eq!(lake.plan(&request).unwrap().preview.title, "Drop obsolete delete files");
    let late = lake.plan(&request).unwrap();

    let receipt = lake.run(&request).unwrap();
    assert!(matches!(
        receipt.detail,
        ReceiptDetail::Compact { input_files: 0, dropped_delete_files: 2, digest: None, .. }
    ));
    let paths = |files: Vec<crate::manifest::DataFile>| files.into_iter().map(|file| file.path).collect::<Vec<_>>();
    assert_eq!((lake.ids(), paths(lake.live_files())), (vec![3, 5], paths(needed)));
    assert_fails(late.apply(Default::default(), &lakeward_storage::Unmonitored), ErrorKind::Stale, "gone already");
}

#[test]
fn a_branch_is_compacted_with_its_own_deletes_and_main_stays() {
    let lake = Lake::new();
    lake.append([1, 2]);
    let fork = lake.delete_ids(&lake.live_files()[0], [1]);
    lake.add_ref(RefKind::Branch, "audit", fork);
    lake.add_ref(RefKind::Tag, "frozen", fork);
    lake.write(&Write { branch: Some("audit".into()), ..rows_in("a", [3]) });
    let main = lake.delete_ids(&lake.live_files()[0], [2, 3]);
    let on = |branch: &str| rewrite_all_with(CompactRequest { branch: Some(branch.into()), ..Default::default() });
    assert_fails(lake.plan(&on("frozen")), ErrorKind::Refused, "is a tag");
    assert_fails(lake.plan(&on("nowhere")), ErrorKind::NotFound, "no branch");
    lake.run(&on("audit")).unwrap();
    assert_eq!((lake.table().metadata.head_id(), lake.ids(), lake.ids_at("audit")), (Some(main), vec![], vec![2, 3]));
    let files = lake.select("audit", &["_file"], "").unwrap();
    assert_eq!(files[0], files[1]);
}

#[test]
fn rows_keep_their_lineage_through_an_upgrade_a_vector_and_two_compactions() {
    let lake = Lake::new();
    lake.append([1, 2]);
    lake.append([3]);
    let first = lake.live_files().remove(0);
    lake.commit_written(|table, staging| {
        Ok(vec![write::positions(table, staging, first.partition.clone(), &[(&first, [0].into())])?])
    });
    lake.edit_metadata(|document| (document["format-version"], document["next-row-id"]) = (3.into(), 0.into()));
    let lineage = || lake.select("main", &["id", "_row_id", "_last_updated_sequence_number"], "").unwrap();
    assert_eq!(lineage(), ["2 null null", "3 null null"]);
    let plan = lake.plan(&rewrite_all_with(in_parts())).unwrap();
    assert_eq!(plan.preview.warnings[0].title, "There would be one commit, without partial progress.");

    assert_fails(lake.race(&rewrite_all(), || lake.append([4, 5, 6])), ErrorKind::Stale, "given row ids");
    lake.delete_where("id = 5");
    let expected = ["2 5 1", "3 3 2", "4 0 4", "6 2 4"];
    assert_eq!(lineage(), expected);
    for options in [in_parts(), CompactRequest { sort: Some("id DESC".into()), verify: true, ..Default::default() }] {
        lake.run(&rewrite_all_with(options)).unwrap();
        assert_eq!(lineage(), expected);
    }
    assert_eq!(lake.file_counts(), (1, 0));
}

#[test]
fn a_plan_counts_its_deletes_and_is_tied_to_its_options() {
    let lake = with_shared_delete();
    let verified = rewrite_all_with(CompactRequest { verify: true, ..CompactRequest::default() });
    let plan = lake.plan(&verified).unwrap();
    let PlanDetail::Compact(detail) = &plan.preview.detail else { panic!("not a compaction") };
    assert_eq!((detail.groups[0].rows, detail.groups[0].delete_files, detail.dropped_delete_files), (4, 1, 1));
    assert_fails(lake.replan(&rewrite_all(), &plan.id), ErrorKind::Stale, "the options differ");
}
