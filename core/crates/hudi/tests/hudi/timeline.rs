//! The active timeline: its two layouts, its times, and what is stuck or damaged in it.

use std::time::{Duration, UNIX_EPOCH};

use lakeward_model::*;
use lakeward_storage::{Location, Store};
use lakeward_table::Annotations;
use serde_json::json;

use crate::staged::{Staged, at, avro, commit_body, id, summary};

/// 1 Jan 2026, 00:01 UTC.
const FIRST_MS: i64 = 1_767_225_660_000;

#[test]
fn h79_both_layouts_give_one_entry_for_each_instant_at_its_latest_state() {
    for version in [6, 8, 9] {
        let table = Staged::merge_on_read(version);
        table.commit(1, "deltacommit", &[table.base("eu/a", &at(1), &[1])]);
        table.complete(&at(1), "savepoint", "");
        table.complete(&at(2), "commit", avro(&commit_body("COMPACT", &[table.base("eu/a", &at(2), &[1, 2])])));
        table.complete(&at(6), "polish", "");
        let stages = [
            (1, "deltacommit.requested"),
            (1, "deltacommit.inflight"),
            (2, "compaction.requested"),
            (2, "compaction.inflight"),
            (3, "commit.requested"),
            (3, "inflight"),
            (4, "clustering.requested"),
            (5, "logcompaction.inflight"),
            (7, "commit.tmp"),
        ];
        stages.iter().for_each(|(minute, ending)| drop(table.mark(&format!("{}.{ending}", at(*minute)), "")));
        let other_layout = if version == 6 { ".hoodie/timeline" } else { ".hoodie" };
        table.put(&format!("{other_layout}/{}.commit", at(9)), "");

        let expected = [
            (6, "polish completed"),
            (5, "logcompaction inflight"),
            (4, "clustering requested"),
            (3, "commit inflight"),
            (2, "commit completed"),
            (1, "savepoint completed"),
            (1, "deltacommit completed"),
        ];
        assert_eq!(table.timeline(), expected.map(|(minute, rest)| format!("{} {rest}", at(minute))), "{version}");
        let shown = table.summary();
        assert_eq!((shown.current, shown.snapshots, shown.rows), (Some(id(2)), 2, 2));
        assert_eq!(table.commit_at(2).commit.operation, "compact");
    }
}

#[test]
fn h81_times_of_any_length_keep_their_names_and_their_order() {
    let table = Staged::copy_on_write(6);
    let times = [
        "00000000000002",
        "20251231000000123",
        "20260101000000",
        "20260101000100000001",
        "20260101000200000",
        "20269999000000000",
    ];
    for (row, time) in (0..).zip(times) {
        table.complete(
            time,
            "commit",
            commit_body("INSERT", &[table.base(&format!("eu/g{row}"), time, &[row])]).to_string(),
        );
    }
    let entries = table.views(None).log(Paging::ALL).unwrap().entries.items;
    assert!(entries.iter().rev().map(|entry| &entry.name).eq(&times));
    assert_eq!([&entries[0].time, &entries[3].time], ["not a date", "1 Jan 2026, 00:00:00 UTC"]);
    for (rows, entry) in (1..).zip(entries.iter().rev()) {
        for reference in [entry.name.clone(), entry.commit.unwrap().to_string()] {
            let views = table.handle.load().unwrap().inspect(Annotations::default(), Some(&reference)).unwrap();
            assert_eq!(views.count(&RowsQuery::default()), Ok(rows), "{reference}");
        }
    }
}

#[test]
fn h81_local_times_are_not_called_utc_and_their_offset_is_estimated() {
    let header = "#Updated at 2025-12-31T23:00:00.4Z\n#Wed Dec 31 17:00:00 CST 2025";
    for (comments, file_ms, offset_hours) in
        [("", None, 0), (header, None, -6), (header, Some(5), -5), ("", Some(-9), 9)]
    {
        let table = Staged::new("t", 6, comments);
        let file = table.commit(1, "commit", &[]);
        let modified_ms = file_ms.map_or(1000, |hours| FIRST_MS + hours * text::HOUR_MS + 800);
        let file = std::fs::File::open(table.folder.join(file)).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_millis(modified_ms.unsigned_abs())).unwrap();

        let entries = table.views(None).log(Paging::ALL).unwrap().entries.items;
        assert_eq!(entries[0].time, "1 Jan 2026, 00:01:00, writer's local time");
        assert_eq!(table.commit_at(1).commit.at_ms, FIRST_MS - offset_hours * text::HOUR_MS);
        assert!(table.history().gaps[0].contains("estimates"));
    }
}

#[test]
fn only_instants_that_have_long_been_pending_are_stuck() {
    let table = Staged::merge_on_read(8);
    table.commit(1, "deltacommit", &[table.base("eu/a", &at(1), &[1])]);
    table.mark(&format!("{}.compaction.requested", at(2)), "");
    table.mark("20260109230000000.deltacommit.inflight", "");
    let findings = table.summary().findings;
    assert_eq!(findings.iter().map(|finding| finding.kind).collect::<Vec<_>>(), [FindingKind::StuckInstant]);
    assert!(findings[0].measured.contains(&at(2)) && matches!(findings[0].fix, Some(Request::Compact(_))));
    let entries = table.views(None).log(Paging::ALL).unwrap().entries.items;
    assert_eq!(entries.iter().map(|entry| entry.needs_attention).collect::<Vec<_>>(), [false, true, false]);
    let pending = table.handle.load().unwrap().inspect(Annotations::default(), Some(&at(2)));
    assert!(pending.err().unwrap().message.contains("has not completed"));
}

#[test]
fn rollbacks_and_restores_are_events() {
    let table = Staged::copy_on_write(6);
    table.commit(1, "commit", &[table.base("eu/a", &at(1), &[1])]);
    table.complete(&at(3), "rollback", avro(&json!({"commitsRollback": [at(2)]})));
    table.complete(&at(6), "restore", avro(&json!({"instantsToRollback": [at(5), at(4)]})));
    let events = table.history().rows.items.into_iter().filter_map(|row| match row.entry {
        HistoryEntry::Event(event) if event.kind == EventKind::Rollback => Some((event.summary, event.moved)),
        _ => None,
    });
    let restore = (format!("restored to {}, which removed 2 instants", at(1)), Some((id(5), id(1))));
    assert_eq!(events.collect::<Vec<_>>(), [restore, (format!("rolled back instant {}", at(2)), None)]);
}

#[test]
fn a_damaged_commit_is_named_and_spoils_only_the_states_from_it_on() {
    let table = Staged::copy_on_write(8);
    table.commit(1, "commit", &[table.base("eu/a", &at(1), &[1])]);
    let body = commit_body("UPSERT", &[table.base("eu/a", &at(2), &[1, 2])]);
    let (as_json, as_avro) = (body.to_string().into_bytes(), avro(&body));
    let cuts = (1..as_avro.len()).step_by(37).map(|length| &as_avro[..length]);
    for content in cuts.chain([&as_json[..40], b"[]", b"{}", b"\xff\xfe"]) {
        let file = table.complete(&at(2), "commit", content);
        assert!(table.summary().problems[0].contains(&file));
        assert!(table.ids(None).unwrap_err().message.contains(&file));
        assert_eq!(table.ids(Some(1)).unwrap(), [1]);
        assert!(table.views(None).log(Paging::ALL).unwrap().entries.items[0].needs_attention);
        assert_eq!(table.views(None).check(false).unwrap().newest_whole.unwrap().id, id(1));
    }
    table.complete(&at(2), "commit", "");
    assert_eq!(table.ids(None).unwrap(), [1, 2], "Hudi takes an empty commit as completed");
}

#[test]
fn avro_defaults_that_only_java_accepts_do_no_harm() {
    let table = Staged::copy_on_write(6);
    let schema = br#"{"type":"record","name":"c","fields":[{"name":"totalFilesDeleted","type":"int","default":null}]}"#;
    // Avro writes a length doubled, seven bits at a time.
    let length = [(schema.len() * 2 % 128 + 128) as u8, (schema.len() * 2 / 128) as u8];
    let file = [&b"Obj\x01\x02\x16avro.schema"[..], &length, schema, &[0], &[7; 16], &[2, 2, 6], &[7; 16]].concat();
    table.complete(&at(1), "clean", file);
    assert_eq!(table.views(None).log(Paging::ALL).unwrap().entries.items[0].detail, "deleted 3 files");
}

#[test]
fn properties_decide_whether_a_folder_opens() {
    let is_table =
        |path: &std::path::Path| lakeward_hudi::is_table_folder(&Store::local(), &Location::existing(path).unwrap());
    let table = Staged::copy_on_write(10);
    assert_eq!([is_table(&table.folder), is_table(&table.folder.join(".hoodie"))], [Ok(true), Ok(false)]);
    assert_eq!(is_table(&table.folder.join(".hoodie/hoodie.properties")), Ok(false));
    assert!(table.handle.load().err().unwrap().message.contains("version 10"));
    table.put(".hoodie/hoodie.properties", "");
    assert!(table.handle.load().err().unwrap().message.contains("hoodie.table.name"));
    table.put(".hoodie/hoodie.properties.backup", "hoodie.table.name : caf\\u00e9\\:\\\n  x\r\nhoodie.table.version=6");
    let shown = table.summary();
    assert_eq!(
        (shown.uuid.as_deref(), shown.current, shown.rows, shown.unavailable.len()),
        (Some("hudi:café:x"), None, 0, 3)
    );
}

#[test]
fn raw_metadata_shows_only_the_timeline_and_no_values() {
    let table = Staged::copy_on_write(6);
    let mut write = table.base("eu/a", &at(1), &[1]);
    write["recordsStats"] = json!({"val": {"salary": {"maxValue": 987_654}}});
    table.commit(1, "commit", &[write.clone()]);
    let raw = |file| table.views(None).raw_metadata(file, Paging::ALL).map(|raw| raw.lines.items.concat());
    assert!(raw(None).unwrap().contains("numWrites") && !raw(None).unwrap().contains("987654"));
    assert!(raw(Some(".hoodie/hoodie.properties")).unwrap().contains("orders"));
    for other in [write["path"].as_str(), Some("../t/.hoodie/hoodie.properties")] {
        assert_eq!(raw(other).unwrap_err().kind, ErrorKind::NotFound);
    }
}

#[test]
fn pages_and_the_ledger_see_each_new_commit() {
    let table = Staged::copy_on_write(8);
    let mut cursor = None;
    for minute in 1..=2 {
        table.commit(minute, "commit", &[table.base(&format!("eu/g{minute}"), &at(minute), &[1])]);
        let viewed = table.handle.view().unwrap();
        let observed = viewed.observe(cursor.as_deref(), false).unwrap();
        assert_eq!(observed.changes.iter().filter(|(seen, _)| matches!(seen.change, Change::Commit(_))).count(), 1);
        assert_eq!(summary(&*viewed.inspect(Annotations::default(), None).unwrap()).rows, u64::from(minute));
        cursor = Some(observed.cursor);
    }
}
