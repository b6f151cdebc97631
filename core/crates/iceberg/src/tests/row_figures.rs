//! Row figures of merge-on-read tables, against the rows that a scan gives.

use lakeward_model::{Commit, Paging, SnapshotId};

use super::{lake::*, upkeep::*};

fn commit(lake: &Lake, id: i64) -> Commit {
    lake.inspect().snapshot(SnapshotId(id), Paging::ALL).unwrap().commit
}

#[test]
fn a_commits_rows_are_exact_or_called_an_estimate() {
    for version in [2, 3] {
        let lake = keyed_lake(version);
        lake.write(&versions("a", &[(1, 10), (2, 20), (3, 30), (4, 40), (5, 50), (6, 60)]));
        // In version 3, the second vector repeats the positions of the first.
        let deletions = [lake.delete_where("id < 3"), lake.delete_where("id = 3")];
        assert_eq!(deletions.map(|id| commit(&lake, id).rows_text().unwrap()), ["−2", "−1"]);
        let upsert = lake.upsert(&versions("a", &[(4, 41), (7, 70)]));
        assert_eq!(commit(&lake, upsert).rows_text().unwrap(), "about 0");
        let estimates: Vec<_> = lake.inspect().trend().iter().map(|point| point.rows_estimated).collect();
        assert_eq!(estimates, [false, true, true, true]);
        assert_eq!(commit(&lake, lake.commit(&rewrite_all())).rows_text().unwrap(), "0");
    }
}

#[test]
fn plans_count_the_rows_that_are_left_after_deletes() {
    for version in [2, 3] {
        let lake = keyed_lake(version);
        lake.write(&versions("a", &[(1, 10), (2, 20), (3, 30), (4, 40)]));
        let target = lake.delete_where("id = 1");
        let upsert = lake.upsert(&versions("a", &[(2, 21), (5, 50), (6, 60)]));
        lake.upsert(&versions("a", &[(2, 22)]));
        assert_eq!((lake.ids_at(target).len(), lake.ids().len()), (3, 5));

        let figures = lake.plan(&revert(upsert)).unwrap().preview.figures;
        assert_eq!([&figures[0].value, &figures[1].value], ["0", "2"]);
        let rows = lake.plan(&roll_back_to(target)).unwrap().preview.figures.remove(0);
        assert_eq!([rows.value, rows.note], ["5 → 3", "−2"]);
        assert_eq!(lake.run(&roll_back_to(target)).unwrap().figures[1].value, "3");
    }
}
