//! The archived timeline in both of its forms, and the files of archived commits.

use std::sync::Arc;

use apache_avro::{Schema, types::Value as Avro, writer::datum::GenericDatumWriter};
use arrow_array::{ArrayRef, StringArray};
use lakeward_model::*;
use serde_json::json;

use crate::staged::{Staged, at, commit_body, id, parquet};

const LEGACY_FILE: &str = ".hoodie/archived/.commits_.archive.1_1-0-1";
const HISTORY: &str = ".hoodie/timeline/history";

/// Each instant as its minute, action and state.
fn log_block(instants: &[(u32, &str, &str)]) -> Vec<u8> {
    let names = ["commitTime", "actionType", "actionState"];
    let fields = names.map(|name| json!({"name": name, "type": ["null", "string"], "default": null}));
    let text = json!({"type": "record", "name": "entry", "fields": fields}).to_string();
    let (schema, int) = (Schema::parse_str(&text).unwrap(), |number: usize| (number as u32).to_be_bytes().to_vec());
    let long = |number: usize| (number as u64).to_be_bytes().to_vec();
    let mut content = [int(3), int(instants.len())].concat();
    for (minute, action, state) in instants {
        let values =
            [at(*minute), action.to_string(), state.to_string()].map(|text| Avro::Union(1, Box::new(text.into())));
        let record = Avro::Record(names.map(str::to_owned).into_iter().zip(values).collect());
        let record = GenericDatumWriter::builder(&schema).build().unwrap().write_value_to_vec(record).unwrap();
        content.extend([int(record.len()), record].concat());
    }
    let block =
        [int(1), int(3), int(1), int(2), int(text.len()), text.into_bytes(), long(content.len()), content, int(0)]
            .concat();
    [b"#HUDI#".to_vec(), long(block.len() + 8), block.clone(), long(block.len() + 14)].concat()
}

/// Each instant as its minute, that of its completion, and its action. Gives the file's path.
fn lsm(table: &Staged, instants: &[(u32, u32, &str)]) -> String {
    let column = |read: fn(&(u32, u32, &str)) -> String| {
        Arc::new(StringArray::from_iter_values(instants.iter().map(read))) as ArrayRef
    };
    let columns = vec![
        ("instantTime", column(|instant| at(instant.0))),
        ("completionTime", column(|instant| at(instant.1))),
        ("action", column(|instant| instant.2.to_owned())),
    ];
    let name = format!("{}_{}_0.parquet", at(instants[0].0), at(instants[instants.len() - 1].0));
    table.put(&format!("{HISTORY}/{name}"), parquet(columns));
    table.put(&format!("{HISTORY}/manifest_2"), json!({"files": [{"fileName": name, "fileLen": 1}]}).to_string());
    table.put(&format!("{HISTORY}/_version_"), "2");
    format!("{HISTORY}/{name}")
}

/// Commit 1 and clean 2 are archived, and commit 5 is active. Gives the archive's file.
fn archived(version: u8) -> (Staged, String) {
    let table = Staged::copy_on_write(version);
    table.base("eu/a", &at(1), &[1, 2]);
    table.commit(5, "commit", &[table.base("eu/b", &at(5), &[3])]);
    if version >= 8 {
        table.put(&format!("{HISTORY}/1_2_0.parquet"), "replaced by a merge");
        table.put(&format!("{HISTORY}/manifest_3"), "half written");
        let file = lsm(&table, &[(1, 1, "commit"), (2, 2, "clean")]);
        return (table, file);
    }
    let first = log_block(&[(1, "commit", "REQUESTED"), (1, "commit", "INFLIGHT"), (1, "commit", "COMPLETED")]);
    table.put(LEGACY_FILE, [first, log_block(&[(2, "clean", "COMPLETED")])].concat());
    (table, LEGACY_FILE.to_owned())
}

#[test]
fn h80_archived_instants_follow_the_active_ones_and_their_files_count() {
    for version in [6, 8] {
        let (table, _) = archived(version);
        let expected = [(5, "commit completed"), (2, "clean archived"), (1, "commit archived")];
        assert_eq!(table.timeline(), expected.map(|(minute, rest)| format!("{} {rest}", at(minute))));
        assert_eq!(table.views(None).log(Paging::ALL).unwrap().notes, [""; 0]);
        assert_eq!((table.ids(None).unwrap(), table.summary().snapshots), (vec![1, 2, 3], 1));
        let first = table.commit_at(5);
        assert_eq!(
            (first.commit.parent, first.commit.parent_retained, first.files.added.total),
            (Some(id(1)), false, 1)
        );
        assert_eq!(first.commit.change.unwrap().total_rows, Some(3));
        assert!(table.history().gaps[0].contains("archived"));
    }
}

#[test]
fn h80_an_unreadable_archive_is_a_note() {
    for version in [6, 8] {
        let (table, file) = archived(version);
        table.put(&file, "#HUDI#\u{7f}nonsense, and more of it");
        let log = table.views(None).log(Paging::ALL).unwrap();
        assert!(log.notes[0].contains(&file) && log.notes[0].contains("older history is not shown"), "{:?}", log.notes);
        assert_eq!((log.entries.total, table.ids(None).unwrap()), (1, vec![1, 2, 3]));
        assert_eq!(table.commit_at(5).commit.parent, Some(id(1)));
    }
}

#[test]
fn blocks_after_a_half_written_one_are_read() {
    let (table, file) = archived(6);
    let torn = log_block(&[(1, "commit", "COMPLETED")]);
    table.put(&file, [&torn[..torn.len() / 2], &log_block(&[(2, "clean", "COMPLETED")])].concat());
    assert_eq!(table.timeline()[1], format!("{} clean archived", at(2)));
    assert_eq!(table.views(None).log(Paging::ALL).unwrap().notes.len(), 1);
}

#[test]
fn a_state_that_lost_files_of_archived_commits_says_so() {
    for is_replace in [false, true] {
        let (table, _) = archived(6);
        std::fs::remove_file(table.folder.join(format!("eu/a_0-1-1_{}.parquet", at(1)))).unwrap();
        let mut write = table.base(if is_replace { "eu/c" } else { "eu/a" }, &at(6), &[1, 2]);
        write["prevCommit"] = if is_replace { "null".into() } else { at(1).into() };
        let mut body = commit_body("UPSERT", &[write]);
        body["partitionToReplaceFileIds"] = if is_replace { json!({"eu": ["a"]}) } else { json!({}) };
        table.complete(&at(6), if is_replace { "replacecommit" } else { "commit" }, body.to_string());

        assert!(table.ids(Some(5)).unwrap_err().message.contains(&format!("The next whole instant is {}", at(6))));
        assert_eq!(table.ids(None).unwrap(), [1, 2, 3]);
        assert_eq!(table.commit_at(6).commit.change, None, "what it removed is not known");
    }
}

#[test]
fn commits_archived_past_a_savepoint_still_count() {
    let table = Staged::copy_on_write(8);
    table.commit(1, "commit", &[table.base("eu/a", &at(1), &[1])]);
    table.complete(&at(1), "savepoint", "");
    let archived = table.base("eu/b", &at(2), &[2]);
    lsm(&table, &[(2, 2, "commit")]);
    table.commit(3, "commit", &[table.base("eu/c", &at(3), &[3])]);
    assert_eq!([table.ids(Some(1)).unwrap(), table.ids(None).unwrap()], [vec![1], vec![1, 2, 3]]);
    assert_eq!(table.commit_at(3).commit.parent, Some(id(2)));

    let mut successor = table.base("eu/b", &at(4), &[2]);
    successor["prevCommit"] = at(2).into();
    table.commit(4, "commit", &[successor]);
    table.delete(&archived);
    assert!(table.ids(Some(3)).unwrap_err().message.contains("are gone"));
    assert_eq!(table.ids(Some(1)).unwrap(), [1], "a clean leaves a savepoint whole");
}

#[test]
fn an_archived_log_is_placed_by_its_completion() {
    let table = Staged::merge_on_read(8);
    table.base("eu/a", &at(1), &[1]);
    let (_compacted, late) = (table.log("eu/a", &at(2), 1), table.log("eu/a", &at(3), 1));
    table.base("eu/a", &at(4), &[1]);
    lsm(&table, &[(1, 1, "deltacommit"), (2, 2, "deltacommit"), (3, 5, "deltacommit"), (4, 6, "commit")]);
    table.commit(7, "deltacommit", &[]);
    let groups = table.views(None).file_groups("", Paging::ALL).unwrap().items;
    assert_eq!(json!(groups[0].slices[0].log_files), json!([late["path"]]));
    assert_eq!(table.summary().log_files, Some(1));
}
