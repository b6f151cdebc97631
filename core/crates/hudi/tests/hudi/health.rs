//! `check` and `storage`.

use lakeward_model::*;
use lakeward_table::Annotations;
use serde_json::json;

use crate::staged::{Staged, at, avro, id};

fn problems(table: &Staged, deep: bool) -> Vec<(ProblemKind, Severity)> {
    let views = table.handle.view().unwrap().inspect(Annotations::default(), None).unwrap();
    views.check(deep).unwrap().problems.iter().map(|problem| (problem.kind, problem.severity)).collect()
}

#[test]
fn check_finds_each_kind_of_damage_to_a_live_file() {
    let table = Staged::copy_on_write(8);
    table.commit(1, "commit", &[table.base("eu/a", &at(1), &[1])]);
    let mut write = table.base("eu/a", &at(2), &[1, 2]);
    write["numWrites"] = 3.into();
    table.commit(2, "commit", &[write.clone()]);
    let path = write["path"].as_str().unwrap();
    assert_eq!(
        [problems(&table, false), problems(&table, true)],
        [vec![], vec![(ProblemKind::Inconsistent, Severity::Critical)]]
    );
    table.put(path, vec![0; write["fileSizeInBytes"].as_u64().unwrap() as usize]);
    assert_eq!(problems(&table, true), [(ProblemKind::Unreadable, Severity::Critical)]);
    table.put(path, "short");
    assert_eq!(problems(&table, false), [(ProblemKind::WrongSize, Severity::Critical)]);
    table.delete(&write);
    assert_eq!(problems(&table, false), [(ProblemKind::Missing, Severity::Critical)]);

    let report = table.views(None).check(false).unwrap();
    assert_eq!(
        (report.whole, report.damaged_snapshots, report.fixes),
        (false, vec![id(2)], vec![Request::rollback(id(1))])
    );
    assert!(table.ids(None).unwrap_err().message.contains(path), "the older slice must not stand in");
}

#[test]
fn an_old_file_may_be_missing_only_after_a_clean() {
    let table = Staged::copy_on_write(8);
    let old = table.base("eu/a", &at(1), &[1]);
    table.delete(&old);
    table.commit(1, "commit", &[old]);
    table.commit(2, "commit", &[table.base("eu/a", &at(2), &[1])]);
    assert_eq!(problems(&table, true), [(ProblemKind::Missing, Severity::Warning)]);
    table.complete(&at(3), "clean", avro(&json!({"totalFilesDeleted": 1})));
    assert_eq!(problems(&table, true), []);
}

#[test]
fn storage_puts_each_file_in_one_share() {
    let table = Staged::merge_on_read(6);
    (1..=12).for_each(|minute| drop(table.commit(minute, "commit", &[table.base("eu/a", &at(minute), &[1])])));
    table.commit(13, "deltacommit", &[table.log("eu/a", &at(12), 1)]);
    table.base("eu/b", &at(14), &[2]);
    let report = table.views(None).storage().unwrap();
    let shares: Vec<_> = report.shares.iter().map(|share| (share.kind, share.files)).collect();
    use ShareKind::*;
    assert_eq!(shares, [(LiveData, 1), (LiveDeletes, 1), (History, 9), (Expirable, 2), (Metadata, 14), (Other, 1)]);
}
