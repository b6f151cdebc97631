//! A look at a long backlog, which is recorded in parts.

use lakeward_model::{Change, Observation, RefKind};
use lakeward_table::observe::FileEvent;
use serde_json::json;

use super::lake::*;

type Changes = Vec<(Observation, Vec<FileEvent>)>;

/// Its first version with commits has four of them, since the log before it is gone.
fn backlog() -> (Lake, Vec<i64>) {
    let lake = Lake::new();
    let mut commits = vec![lake.append([1]), lake.append([2]), lake.overwrite([3]), lake.append([4])];
    lake.add_ref(RefKind::Tag, "early", commits[0]);
    lake.edit_metadata(|document| document["metadata-log"] = json!([]));
    commits.extend([lake.append([5]), lake.append([6])]);
    (lake, commits)
}

fn parts(lake: &Lake, mut cursor: Option<String>, enough_files: u64) -> (Vec<Changes>, String) {
    let mut parts = Vec::new();
    loop {
        let observed = lake.table().observe_up_to(cursor.as_deref(), false, enough_files).unwrap();
        parts.push(observed.changes);
        if !observed.is_partial {
            return (parts, observed.cursor);
        }
        cursor = Some(observed.cursor);
    }
}

fn commits_in(changes: &Changes) -> Vec<i64> {
    let id = |(observation, _): &(Observation, _)| match &observation.change {
        Change::Commit(commit) => Some(commit.id.0),
        _ => None,
    };
    changes.iter().filter_map(id).collect()
}

#[test]
fn the_parts_add_up_to_what_one_look_finds() {
    let (lake, commits) = backlog();
    let (whole, cursor) = parts(&lake, None, u64::MAX);
    assert_eq!((whole.len(), commits_in(&whole[0])), (1, commits));
    for (enough_files, count) in [(1, 6), (2, 4), (3, 2)] {
        let (parts, last_cursor) = parts(&lake, None, enough_files);
        assert_eq!((parts.len(), &parts.concat(), &last_cursor), (count, &whole[0], &cursor), "{enough_files}");
    }
}

#[test]
fn no_commit_is_lost_when_the_version_goes_between_two_parts() {
    let (lake, commits) = backlog();
    let first = lake.table().observe_up_to(None, false, 1).unwrap();
    lake.remove(&first.changes[0].0.metadata_file);
    let changes = [first.changes, parts(&lake, Some(first.cursor), 1).0.concat()].concat();
    assert_eq!(commits_in(&changes), commits);
    assert!(changes.iter().any(|(observation, _)| matches!(observation.change, Change::Gap { .. })));
}
