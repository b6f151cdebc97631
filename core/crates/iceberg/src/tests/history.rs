//! What the views make of a table's past and its files.

use lakeward_model::{
    Acknowledgement, FindingKind, FlagKind, GraphLine, HistoryEntry, HistoryQuery, HistoryRow, Paging, RefKind,
    SnapshotId, Standing,
};
use serde_json::json;

use super::{damage::name, lake::*};
use crate::{
    Alteration, Annotations, Write,
    inspect::schema_changes,
    spec::{schema::Schema, update::Update},
};

fn rows(lake: &Lake, query: HistoryQuery) -> Vec<HistoryRow> {
    lake.inspect().history(&HistoryQuery { paging: Paging::ALL, ..query }).rows.items
}

fn label(row: &HistoryRow) -> String {
    match &row.entry {
        HistoryEntry::Commit(commit) => format!("{} {:?}", commit.operation, commit.standing),
        HistoryEntry::Event(event) => format!("{}: {}", event.kind.label(), event.summary),
        HistoryEntry::Fold(fold) => format!("{} × {}, {} rows", fold.commits, fold.operation, fold.net_rows),
    }
}

fn flags(lake: &Lake) -> Vec<(String, FlagKind)> {
    let flagged = rows(lake, HistoryQuery { flagged_only: true, ..HistoryQuery::default() });
    flagged.iter().rev().flat_map(|row| row.flags().iter().map(|flag| (row.key.clone(), flag.kind))).collect()
}

#[test]
fn commits_rollbacks_and_metadata_changes_share_one_graph() {
    let lake = Lake::new();
    let first = lake.append([1]);
    lake.append([2]);
    lake.run(&roll_back_to(first)).unwrap();
    lake.set("owner", "ops");
    lake.write(&Write { branch: Some("side".into()), ..rows_in("a", [3]) });
    lake.alter(&Alteration::PartitionBy(vec![["id", "bucket[4]", "b"].map(str::to_owned)]));
    lake.alter(&Alteration::Schema(json!([field(1, "id", "long"), field(2, "region", "string")])));

    let rows = rows(&lake, HistoryQuery::default());
    let drawn: Vec<_> = rows.iter().map(|row| (label(row), row.graph.lane)).collect();
    let expected = [
        ("schema: p → region", 0),
        ("partitioning: p → bucket(4, id)", 0),
        ("append Branch", 1),
        ("properties: set owner = ops", 0),
        ("rollback: made outside Lakeward", 0),
        ("append Abandoned", 2),
        ("append Main", 0),
        ("created: 2 columns, p", 0),
    ];
    assert_eq!(drawn, expected.map(|(label, lane)| (label.to_owned(), lane)));
    let joining = [(0, Standing::Main), (1, Standing::Branch), (2, Standing::Abandoned)]
        .map(|(lane, standing)| GraphLine { lane, standing });
    assert_eq!(rows[6].graph.from_above, joining);
    assert_eq!(lake.inspect().trend().iter().map(|point| point.rows.unwrap()).collect::<Vec<_>>(), [1, 2, 1]);
}

#[test]
fn a_schema_change_still_shows_after_the_metadata_log_has_moved_on() {
    let lake = Lake::new();
    lake.set("write.metadata.previous-versions-max", "1");
    lake.append([1]);
    lake.alter(&Alteration::Schema(json!([field(1, "id", "long"), field(2, "p", "string"), field(3, "c", "int")])));
    lake.append([2]);
    lake.append([3]);
    let history = lake.inspect().history(&HistoryQuery::default());
    assert_eq!(
        history.rows.items.iter().map(label).collect::<Vec<_>>(),
        ["append Main", "append Main", "schema: added c (int)", "append Main"]
    );
    assert!(history.gaps[0].contains("reaches back to"));
    assert_eq!(lake.inspect().schemas()[0].since.map(|since| since.exact), Some(false));
}

#[test]
fn routine_runs_fold_around_whatever_is_notable() {
    let lake = Lake::new();
    let all: Vec<_> = (0..14).map(|id| lake.append([id])).collect();
    lake.add_ref(RefKind::Tag, "t", all[5]);
    let labels: Vec<_> =
        rows(&lake, HistoryQuery { fold: true, ..HistoryQuery::default() }).iter().map(label).collect();
    assert_eq!(labels[2..6], ["append Main", "5 × append, 5 rows", "append Main", "5 × append, 5 rows"]);
    let at_ms = lake.table().metadata.snapshot(all[12]).unwrap().timestamp_ms;
    assert_eq!(rows(&lake, HistoryQuery { since_ms: Some(at_ms), ..HistoryQuery::default() }).len(), 2);
}

#[test]
fn losses_new_writers_and_dropped_columns_are_flagged_even_without_a_profile() {
    let lake = Lake::new();
    (0..10).for_each(|n| _ = lake.append(n * 10..n * 10 + 10));
    lake.run(&compact()).unwrap();
    assert_eq!(flags(&lake), []);
    lake.append(1000..1200);
    let loss = lake.overwrite(0..150);
    let newcomer = lake.write(&Write { summary: [("engine-name".into(), "trino".into())].into(), ..rows_in("a", [7]) });
    lake.alter(&Alteration::Schema(json!([field(2, "p", "string")])));
    let expected =
        [(loss, FlagKind::RowLoss), (newcomer, FlagKind::NewWriter)].map(|(id, kind)| (id.to_string(), kind));
    assert_eq!(flags(&lake), [&expected[..], &[("schema-1".to_owned(), FlagKind::DroppedColumn)]].concat());

    let worst = lake.inspect().summary(&name()).findings.remove(0);
    assert!(worst.title.starts_with("Suspicious overwrite: removed 50% of rows, on "), "{}", worst.title);
    assert!(worst.measured.starts_with("Removed 150 rows"));
    assert_eq!(worst.fix, Some(lakeward_model::Request::revert(loss)));
}

#[test]
fn a_table_that_is_emptied_every_day_stops_being_flagged_once_that_is_accepted() {
    let lake = Lake::new();
    let clears: Vec<_> = (0..5).map(|_| (lake.append(0..10), lake.overwrite([0])).1).collect();
    assert_eq!(flags(&lake).into_iter().map(|(key, _)| key.parse().unwrap()).collect::<Vec<i64>>(), clears);
    let accepted = Acknowledgement { by: "operator".into(), at_ms: 0, reason: "meant".into() };
    let acknowledgements = clears[..3].iter().map(|id| (id.to_string(), accepted.clone())).collect();
    let inspector = lake.table().inspect(Annotations { acknowledgements, ..Default::default() }, None).unwrap();
    assert_eq!(inspector.summary(&name()).findings, []);
}

#[test]
fn schemas_differ_by_field_id_at_every_depth() {
    let schema = |fields| serde_json::from_value::<Schema>(json!({"fields": fields})).unwrap();
    let list = |element: &str| json!({"type": "list", "element-id": 7, "element": element, "element-required": false});
    let nested = |fields| json!({"type": "struct", "fields": fields});
    let mut defaulted = field(9, "zip", "string");
    (defaulted["initial-default"], defaulted["write-default"]) = ("0".into(), "0".into());
    let old = schema(json!([
        field(1, "a", "int"),
        field(2, "b", "int"),
        field(3, "s", nested(json!([field(4, "x", "float")]))),
        field(5, "gone", nested(json!([field(8, "y", "int")]))),
        field(6, "l", list("int"))
    ]));
    let new = schema(json!([
        field(6, "l", list("long")),
        field(1, "a", "int"),
        field(10, "b", "int"),
        field(3, "t", nested(json!([field(4, "x", "double"), defaulted])))
    ]));
    assert_eq!(
        schema_changes(&old, &new).iter().map(ToString::to_string).collect::<Vec<_>>(),
        [
            "dropped b (int)",
            "dropped gone (struct<y: int>)",
            "moved l from position 5 to 1",
            "l.element: int → long",
            "added b (int)",
            "s → t",
            "t.x: float → double",
            "added t.zip (string, default \"0\")",
        ]
    );
}

#[test]
fn hotspots_promise_what_compaction_then_saves() {
    let lake = Lake::new();
    for (partition, files) in [("hot", 22), ("warm", 5), ("few", 4), ("single", 1)] {
        (0..files).for_each(|id| _ = lake.write(&rows_in(partition, [id])));
    }
    let view = lake.inspect().partitions(&Default::default());
    let ranking: Vec<_> = view.partitions.items.iter().map(|row| (row.label.as_str(), row.files_saved)).collect();
    assert_eq!(ranking, [("p=hot", 21), ("p=warm", 4), ("p=few", 0), ("p=single", 0)]);
    assert_eq!((view.heat_maps[0].columns.len(), view.histogram[0].files), (4, 32));

    let finding = lake.inspect().summary(&name()).findings.remove(0);
    assert_eq!(finding.kind, FindingKind::SmallFiles);
    lake.run(&finding.fix.unwrap()).unwrap();
    let summary = lake.inspect().summary(&name());
    assert_eq!((summary.data_files, summary.findings), (32 - view.files_saved, vec![]));
}

#[test]
fn a_snapshot_shows_its_files_with_or_without_its_parent() {
    let lake = Lake::new();
    let first = lake.append([1, 2]);
    lake.write(&rows_in("b", [3]));
    let replaced = lake.overwrite([4]);
    let changes = || {
        let files = lake.inspect().snapshot(SnapshotId(replaced), Paging::ALL).unwrap().files;
        (files.added_totals.rows, files.removed_totals.rows, files.shared_values)
    };
    assert_eq!(changes(), (1, 2, vec!["p=a".to_owned()]));
    let comparison = lake.inspect().compare(&first.to_string(), "main", Paging::ALL).unwrap();
    assert_eq!((comparison.only_in_to.total, comparison.files.added.total, comparison.files.removed.total), (2, 2, 1));
    lake.run(&expire_all()).unwrap();
    assert_eq!(changes(), (1, 2, vec!["p=a".to_owned()]));
}

#[test]
fn a_dropped_column_is_found_under_the_key_of_its_row_also_when_a_schema_comes_back() {
    let lake = Lake::new();
    let with = |extra| Alteration::Schema(json!([field(1, "id", "long"), field(2, "p", "string"), extra]));
    let found = || -> Vec<_> {
        lake.inspect().summary(&name()).findings.into_iter().filter_map(|finding| finding.history_key).collect()
    };
    lake.alter(&with(field(3, "x", "int")));
    lake.append([1]);
    assert_eq!(found(), [""; 0]);
    lake.update(&Update::UseSchema(0));
    assert_eq!(found(), ["schema-0"]);
    lake.alter(&with(field(4, "y", "int")));
    assert_eq!(found(), ["schema-0"]);
    assert_eq!(flags(&lake), [("schema-0".to_owned(), FlagKind::DroppedColumn)]);
    lake.append([2]);
    lake.run(&expire_all()).unwrap();
    assert_eq!(found(), [""; 0]);
}

#[test]
fn a_return_to_an_earlier_schema_is_found_after_the_log_has_moved_on_and_after_another_was_acknowledged() {
    let lake = Lake::new();
    let add_and_drop = |id| {
        lake.alter(&Alteration::Schema(json!([
            field(1, "id", "long"),
            field(2, "p", "string"),
            field(id, "x", "int")
        ])));
        lake.append([1]);
        lake.update(&Update::UseSchema(0));
    };
    let found = |annotations| -> Vec<_> {
        let findings = lake.table().inspect(annotations, None).unwrap().summary(&name()).findings;
        findings.into_iter().filter_map(|finding| finding.history_key).collect()
    };
    add_and_drop(3);
    let accepted = Acknowledgement { by: "operator".into(), at_ms: lake.table().now_ms(), reason: "meant".into() };
    let acknowledged = Annotations { acknowledgements: [("schema-0".into(), accepted)].into(), ..Default::default() };
    assert_eq!(found(acknowledged.clone()), [""; 0]);
    add_and_drop(4);
    assert_eq!(found(acknowledged), [format!("schema-again-{}", lake.table().metadata.last_updated_ms)]);

    lake.set("write.metadata.previous-versions-max", "1");
    (0..2).for_each(|id| _ = lake.append([id]));
    // No snapshot has the schema between the two, so the first drop now counts as part of schema 2.
    assert_eq!(found(Annotations::default()), ["schema-0", "schema-2"]);
}
