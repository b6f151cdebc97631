//! The rows in which two snapshots differ, and the search for the commits that changed some rows.

use std::collections::BTreeSet;

use lakeward_model::{Cells, ChangeKind, DiffQuery, ErrorKind, FindQuery, FoundCommits, RowDiff, Window};
use serde_json::json;

use super::{faults::Call, lake::*};
use crate::TableDefinition;

const ALL: Window = Window { offset: 0, limit: 99 };

fn between(from: i64, to: &str) -> DiffQuery {
    DiffQuery { from: Some(from.to_string()), to: to.to_owned(), ..DiffQuery::default() }
}

fn show(diff: RowDiff) -> String {
    let row = |cells: Option<Cells>| cells.into_iter().flatten().flatten().collect::<String>();
    let changes = diff.changes.into_iter().map(|change| format!("{}>{}", row(change.before), row(change.after)));
    changes.collect::<Vec<_>>().join(" ")
}

fn since(lake: &Lake, from: i64) -> String {
    show(lake.inspect().diff(&between(from, "main"), ALL).unwrap())
}

/// Unpartitioned, with `id` as its identifier.
fn keyed() -> Lake {
    let mut id = field(1, "id", "long");
    id["required"] = true.into();
    Lake::in_folder(&TableDefinition {
        fields: json!([id, field(2, "p", "string")]),
        identifier_field_ids: vec![1],
        partition_by: Vec::new(),
        ..definition(2)
    })
}

#[test]
fn identifier_fields_pair_updates_in_either_direction() {
    let lake = keyed();
    let first = lake.append([1, 2, 3, 4]);
    lake.upsert(&rows_in("b", [2, 5]));
    lake.upsert(&rows_in("a", [4]));
    let last = lake.delete_where("id = 3");
    let diff = |query: DiffQuery, window| lake.inspect().diff(&query, window).unwrap();
    assert_eq!(since(&lake, first), "2a>2b 3a> >5b");
    assert_eq!(show(diff(between(last, &first.to_string()), ALL)), "2b>2a >3a 5b>");
    assert_eq!(show(diff(DiffQuery { from: None, ..between(0, "main") }, ALL)), "3a>");
    assert_eq!(show(diff(DiffQuery { filter: Some("p = 'a'".into()), ..between(first, "main") }, ALL)), "2a> 3a>");
    assert_eq!(show(diff(between(first, "main"), Window { offset: 1, limit: 1 })), "3a>");
    let added = diff(DiffQuery { only: Some(ChangeKind::Added), ..between(first, "main") }, ALL);
    assert_eq!((added.counts.of(None), added.matched_by.join(","), show(added)), (3, "id".into(), ">5b".into()));
}

#[test]
fn row_ids_pair_updates_where_there_are_no_identifier_fields() {
    let lake = Lake::in_folder(&definition(3));
    let first = lake.append([10, 20]);
    let old = lake.live_files().remove(0);
    // As an engine's update does, the new row keeps the id of the old.
    lake.commit_written(|table, staging| {
        let mut files = table.write_files(staging, &rows_in("a", [21]).batches)?;
        files[0].first_row_id = Some(1);
        Ok([files, crate::deletes::write::vectors(table, staging, &[(&old, [1].into())])?].concat())
    });
    assert_eq!(since(&lake, first), "120a>121a");
    lake.run(&rewrite_all()).unwrap();
    assert_eq!(since(&lake, first), "120a>121a");
}

#[test]
fn a_compaction_changes_no_row_even_where_it_gives_them_ids() {
    for (version, upgraded) in [(2, false), (3, false), (2, true)] {
        let lake = Lake::in_folder(&definition(version));
        lake.append([1, 2, 2, 3]);
        lake.append([4]);
        lake.delete_where("id = 1");
        let before = lake.delete_ids(&lake.live_files()[0], [3]);
        if upgraded {
            lake.edit_metadata(|document| (document["format-version"], document["next-row-id"]) = (3.into(), 0.into()));
        }
        lake.run(&rewrite_all()).unwrap();
        let diff = lake.inspect().diff(&between(before, "main"), ALL).unwrap();
        assert_eq!((diff.counts.of(None), diff.files_read), (0, 5));
    }
}

#[test]
fn a_diff_reads_only_the_files_that_differ() {
    let lake = Lake::new();
    lake.append([1, 2]);
    lake.append([3, 4]);
    let before = lake.write(&rows_in("b", [5]));
    lake.delete_where("id = 3");
    lake.append([6]);
    let files = lake.live_files();
    lake.store.take(Call::Get);
    assert_eq!(since(&lake, before), "3a> >6a");
    let read: BTreeSet<_> = lake.store.take(Call::Get).into_iter().filter(|path| path.ends_with(".parquet")).collect();
    assert_eq!(read, [1, 3, 4].map(|index| files[index].path.clone()).into());
    let limited = DiffQuery { most_bytes: Some(1), ..between(before, "main") };
    assert_fails(lake.inspect().diff(&limited, ALL), ErrorKind::Refused, "Narrow it");
}

#[test]
fn a_delete_file_that_is_committed_again_shows_the_newer_rows_that_it_now_reaches() {
    let lake = Lake::new();
    lake.append([1]);
    lake.delete_ids(&lake.live_files()[0], [1]);
    let before = lake.append([1, 2]);
    let delete = lake.live_files().remove(1);
    lake.commit_files(vec![delete.clone()], vec![delete]);
    assert_eq!(since(&lake, before), "1a>");
}

#[test]
fn find_lists_the_commits_that_changed_matching_rows_and_can_go_on() {
    let lake = keyed();
    lake.append([1]);
    let appeared = lake.append([7, 8]);
    lake.upsert(&rows_in("b", [8]));
    let changed = lake.upsert(&rows_in("b", [7]));
    lake.run(&rewrite_all()).unwrap();
    let vanished = lake.delete_where("id = 7");
    let find = |query: FindQuery| lake.inspect().find(&FindQuery { filter: "id = 7".into(), ..query }).unwrap();
    let listed = |found: &FoundCommits| -> Vec<_> {
        let counts = |counts: lakeward_model::ChangeCounts| [counts.added, counts.updated, counts.removed];
        found.commits.iter().map(|found| (found.commit.id.0, counts(found.counts))).collect()
    };
    let expected = [(vanished, [0, 0, 1]), (changed, [0, 1, 0]), (appeared, [1, 0, 0])];
    let all = find(FindQuery::default());
    assert_eq!((listed(&all), all.examined, all.next), (expected.to_vec(), 6, None));
    let first = find(FindQuery { limit: Some(1), ..FindQuery::default() });
    let rest = find(FindQuery { from: first.next, ..FindQuery::default() });
    assert_eq!([listed(&first), listed(&rest)], [&expected[..1], &expected[1..]]);
    assert_fails(lake.inspect().find(&FindQuery::default()), ErrorKind::Invalid, "Give a filter");

    lake.run(&expire_only(&lake.snapshots()[..3])).unwrap();
    let cut = find(FindQuery::default());
    assert_eq!(listed(&cut), expected[..1]);
    assert_eq!(cut.oldest.map(|oldest| (oldest.commit.id.0, oldest.rows)), Some((changed, 1)));
    let orphaned = DiffQuery { to: changed.to_string(), ..DiffQuery::default() };
    assert_fails(lake.inspect().diff(&orphaned, ALL), ErrorKind::NotFound, "has expired");
}

#[test]
fn older_rows_are_not_credited_to_a_commit_whose_parent_was_unlinked() {
    let lake = Lake::new();
    let first = lake.append([1]);
    let second = lake.append([2]);
    let alone = |to: i64| lake.inspect().diff(&DiffQuery { to: to.to_string(), ..DiffQuery::default() }, ALL);
    assert_eq!(show(alone(first).unwrap()), ">1a");
    lake.expire_and_unlink(first);
    assert_fails(alone(second), ErrorKind::NotFound, "has expired");
    let found = lake.inspect().find(&FindQuery { filter: "id = 1".into(), ..FindQuery::default() }).unwrap();
    assert_eq!((found.commits.len(), found.oldest.map(|oldest| oldest.rows)), (0, Some(1)));
}
