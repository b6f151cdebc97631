//! Restoring chosen partitions to an earlier snapshot.

use lakeward_model::{CompactRequest, ErrorKind};

use super::{lake::*, upkeep::*};

#[test]
fn chosen_partitions_get_their_old_rows_in_new_files_and_others_stay() {
    for version in [2, 3] {
        let lake = Lake::in_folder(&definition(version));
        lake.append([1, 2, 3]);
        let good = lake.delete_where("id = 3");
        let old = lake.data_in("a").remove(0);
        lake.delete_ids(&old, [1]);
        lake.append([4]);
        lake.write(&rows_in("b", [5]));
        assert!(warns(&lake.plan(&restore(good, &["p=a"])).unwrap(), "What 2 commits did"));
        lake.run(&restore(good, &["p=a"])).unwrap();
        assert_eq!((lake.ids(), lake.strays()), (vec![1, 2, 5], vec![]));
        lake.remove(&old.path);
        assert_eq!(lake.ids_at("main"), [1, 2, 5]);
    }
}

#[test]
fn a_name_must_be_a_partition_and_an_unchanged_one_is_left_alone() {
    let lake = Lake::new();
    let good = lake.append([1]);
    lake.write(&rows_in("ab", [2]));
    assert!(lake.plan(&restore(good, &["p=a"])).unwrap().preview.nothing_to_do);
    assert_fails(lake.plan(&restore(good, &["p=c"])), ErrorKind::NotFound, "p=c");
    assert_fails(lake.plan(&restore(good, &[])), ErrorKind::Invalid, "Name the partitions");
    lake.run(&restore(good, &[" p=ab "])).unwrap();
    assert_eq!(lake.ids(), [1]);
}

#[test]
fn rows_that_moved_to_another_spec_are_followed_only_by_a_shared_field() {
    let (p, pair) = (["p", "identity", "p"], ["id", "truncate[2]", "pair"]);
    for spec in [&[p, pair][..], &[pair]] {
        let lake = Lake::new();
        let good = lake.append([1, 2]);
        lake.write(&rows_in("b", [3]));
        lake.append([4]);
        lake.partition_by(spec);
        lake.run(&rewrite_all_with(CompactRequest { to_current_spec: true, ..Default::default() })).unwrap();
        if spec.contains(&p) {
            lake.run(&restore(good, &["p=a"])).unwrap();
            assert_eq!(lake.ids(), [1, 2, 3]);
        } else {
            lake.assert_refuses(&restore(good, &["p=a"]), "lies under another spec");
        }
    }
}

#[test]
fn a_writer_that_lands_first_stops_it_only_in_the_chosen_partitions() {
    let cases: [(Writer, bool, &[i64]); 4] = [
        (|lake| lake.write(&rows_in("b", [3])), true, &[1, 3]),
        (|lake| lake.append([3]), false, &[2, 3]),
        (|lake| lake.delete_ids(&lake.data_in("a")[0], [1]), false, &[2]),
        (|lake| lake.commit(&rewrite_all()), false, &[2]),
    ];
    for (rival, lands, ids) in cases {
        let lake = Lake::new();
        let good = lake.append([1]);
        lake.overwrite([2]);
        let failure = lake.race(&restore(good, &["p=a"]), || rival(&lake)).err().map(|error| error.kind);
        assert_eq!(failure, (!lands).then_some(ErrorKind::Stale));
        assert_eq!((lake.ids(), lake.strays()), (ids.to_vec(), vec![]));
    }
}

#[test]
fn a_file_that_stayed_gets_back_the_rows_that_were_deleted_by_position() {
    for version in [2, 3] {
        let lake = Lake::in_folder(&definition(version));
        let good = lake.append([1, 2]);
        lake.delete_where("id = 1");
        lake.run(&restore(good, &["p=a"])).unwrap();
        assert_eq!((lake.ids(), lake.file_counts()), (vec![1, 2], (1, 0)));
    }
}
