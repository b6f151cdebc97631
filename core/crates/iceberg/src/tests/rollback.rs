//! Rolling back, undoing, and working on afterwards.

use lakeward_model::{
    Confirmation, ErrorKind, JobId, Paging, PlanDetail, ReceiptDetail, RefKind, Request, RollbackDetail, SnapshotId,
    text, text::HOUR_MS,
};
use lakeward_storage::{Clock, Unmonitored};
use lakeward_table::plan::Planned;
use serde_json::json;

use super::{lake::*, upkeep::warns};
use crate::{Alteration, Annotations, PastRollback, Write};

fn detail(planned: &Planned) -> &RollbackDetail {
    let PlanDetail::Rollback(detail) = &planned.preview.detail else { panic!("not a rollback") };
    detail
}

#[test]
fn the_log_gains_an_entry_that_never_runs_backwards() {
    for skew_ms in [HOUR_MS, -5 * MINUTE_MS] {
        let lake = Lake::new();
        let first = lake.append([1]);
        lake.append([2]);
        let last_write_ms = lake.table().metadata.last_updated_ms;
        lake.clock.set(last_write_ms + skew_ms);
        lake.plan(&roll_back_to(first)).unwrap().apply(Default::default(), &Unmonitored).unwrap();

        let metadata = lake.table().metadata;
        let expected_ms = last_write_ms.max(lake.clock.now_ms());
        let entry = metadata.snapshot_log[2];
        assert_eq!(
            (entry.snapshot_id, entry.timestamp_ms, metadata.last_updated_ms),
            (first, expected_ms, expected_ms)
        );
        assert_eq!((lake.document()["current-snapshot-id"].as_i64(), metadata.last_sequence_number), (Some(first), 2));
    }
}

#[test]
fn the_schema_stays_and_the_plan_says_so() {
    let lake = Lake::new();
    let [id, p, c] = [field(1, "id", "long"), field(2, "p", "string"), field(3, "c", "int")];
    lake.alter(&Alteration::Schema(json!([id, p, c])));
    let first = lake.append([1]);
    lake.alter(&Alteration::Schema(json!([id, p, field(4, "needed", "int")])));
    lake.append([2]);
    lake.edit_metadata(|document| document["schemas"][2]["fields"][2]["required"] = true.into());

    let planned = lake.plan(&roll_back_to(first)).unwrap();
    let changes: Vec<_> = detail(&planned).schema_changes.iter().map(ToString::to_string).collect();
    assert_eq!(changes, ["dropped c (int)", "added needed (int)"]);
    assert!(warns(&planned, "required column needed"));
    planned.apply(Default::default(), &Unmonitored).unwrap();
    assert_eq!((lake.table().metadata.schema().schema_id, lake.table().metadata.head_id()), (2, Some(first)));
}

#[test]
fn work_after_a_rollback_builds_on_the_restored_rows() {
    for lake in Lake::in_each_catalog() {
        let first = lake.append([1, 2, 3]);
        lake.overwrite([1, 3]);
        lake.append([4]);
        lake.run(&roll_back_to(first)).unwrap();
        lake.run(&Request::Compact(lakeward_model::CompactRequest { rewrite_all: true, ..Default::default() }))
            .unwrap();
        assert_eq!(lake.ids(), [1, 2, 3]);
        let table = lake.table();
        let head = table.metadata.head().unwrap();
        assert_eq!((head.sequence_number, head.parent_id), (4, Some(first)));
    }
}

#[test]
fn a_plan_does_not_outlive_its_head_unless_the_operator_drops_what_lands() {
    let lake = Lake::new();
    let first = lake.append([1]);
    let bad = lake.append([2]);
    let request = roll_back_to(first);
    let shown = lake.plan(&request).unwrap().id;
    let late = lake.append([3]);
    assert_fails(lake.replan(&request, &shown), ErrorKind::Stale, "has moved");
    assert_fails(lake.race(&request, || lake.append([4])), ErrorKind::Stale, "has moved");
    assert_eq!(lake.ids(), [1, 2, 3, 4]);

    let confirmation =
        Confirmation { plan: Some(shown), drop_newer: true, tag: Some("before".into()), ..Confirmation::default() };
    let planned = lake.plan_confirmed(&request, &confirmation).unwrap();
    let receipt = planned.apply(Default::default(), &At::new(None, || _ = lake.append([5]))).unwrap();
    let ReceiptDetail::Rollback { dropped, .. } = receipt.detail else { panic!("not a rollback") };
    assert_eq!(dropped[2..], [SnapshotId(late), SnapshotId(bad)]);
    assert!(receipt.warnings[0].title.starts_with("3 commits landed after the plan"));
    assert_eq!((lake.ids(), lake.ids_at("before")), (vec![1], vec![1, 2, 3, 4, 5]));
}

#[test]
fn dropping_what_lands_does_not_cover_another_rollback() {
    let lake = Lake::new();
    let [first, second, _] = [1, 2, 3].map(|id| lake.append([id]));
    let planned = lake
        .plan_confirmed(&roll_back_to(second), &Confirmation { drop_newer: true, ..Confirmation::default() })
        .unwrap();
    lake.run(&roll_back_to(first)).unwrap();
    assert_fails(planned.apply(Default::default(), &Unmonitored), ErrorKind::Stale, "has moved");
    assert_eq!(lake.ids(), [1]);
}

#[test]
fn a_target_must_be_a_whole_ancestor_that_still_exists() {
    let lake = Lake::new();
    lake.append([1]);
    let aside = lake.write(&Write { branch: Some("side".into()), ..rows_in("a", [9]) });
    let second = lake.overwrite([2]);
    lake.append([3]);
    assert_fails(lake.plan(&roll_back_to(aside)), ErrorKind::Refused, "not an ancestor");
    assert_fails(lake.plan(&roll_back_to("side")), ErrorKind::Refused, "not an ancestor");
    assert_fails(lake.plan(&roll_back_to(42)), ErrorKind::NotFound, "no snapshot 42");
    assert_fails(
        lake.race(&roll_back_to(second), || lake.run(&expire_only(&[second])).unwrap()),
        ErrorKind::Stale,
        "has expired",
    );

    let lake = Lake::new();
    let first = lake.append([1]);
    let lost = lake.live_files().remove(0).path;
    lake.overwrite([2]);
    lake.remove(&lost);
    assert_fails(lake.plan(&roll_back_to(first)), ErrorKind::Refused, &lost);
}

#[test]
fn a_damaged_head_does_not_stand_in_the_way_back() {
    let lake = Lake::new();
    let first = lake.append([1]);
    lake.append([2]);
    lake.remove(lake.table().metadata.head().unwrap().manifest_list.as_ref().unwrap());
    assert!(warns(&lake.plan(&roll_back_to(first)).unwrap(), "incomplete"));
    lake.run(&roll_back_to(first)).unwrap();
    assert_eq!(lake.ids_at("main"), [1]);
}

#[test]
fn a_tag_or_a_time_names_the_target_and_a_time_skips_abandoned_commits() {
    let lake = Lake::new();
    let first = lake.append([1]);
    lake.add_ref(RefKind::Tag, "good", first);
    lake.append([2]);
    let while_abandoned_was_head = text::iso_time(lake.clock.now_ms());
    lake.run(&roll_back_to("good")).unwrap();
    lake.append([3]);
    assert_eq!(lake.ids_at(&while_abandoned_was_head), [1, 2]);
    assert_eq!(detail(&lake.plan(&roll_back_to(&while_abandoned_was_head)).unwrap()).to, SnapshotId(first));
    assert_fails(lake.plan(&roll_back_to("2001-01-01")), ErrorKind::NotFound, "history starts at");
    assert!(lake.plan(&roll_back_to("main")).unwrap().preview.nothing_to_do);
    let taken = Confirmation { tag: Some("good".into()), ..Confirmation::default() };
    assert_fails(lake.plan_confirmed(&roll_back_to(first), &taken), ErrorKind::Refused, "named good already");
}

#[test]
fn the_plan_warns_of_ordinary_and_streaming_commits_that_go_with_the_bad_one() {
    let lake = Lake::new();
    let first = lake.append(0..100);
    lake.overwrite([1]);
    let checkpoint = [("flink.job-id", "abc"), ("flink.max-committed-checkpoint-id", "7")]
        .map(|(k, v)| (k.to_owned(), v.to_owned()));
    lake.write(&Write { summary: checkpoint.into(), ..rows_in("b", 200..203) });

    let planned = lake.plan(&roll_back_to(first)).unwrap();
    let detail = detail(&planned);
    assert_eq!((detail.before.rows, detail.after.rows, detail.leaving.len()), (4, 100, 2));
    for warning in ["1 ordinary commit would be lost too, with 3 rows", "streaming writer", "Incremental readers"] {
        assert!(warns(&planned, warning), "{warning}");
    }
}

#[test]
fn undo_lists_the_newer_commits_that_it_drops_and_ends_with_expiry() {
    let lake = Lake::new();
    let [first, second] = [1, 2].map(|id| lake.append([id]));
    let ReceiptDetail::Rollback { from, to, at_ms, .. } = lake.run(&roll_back_to(first)).unwrap().detail else {
        panic!("not a rollback")
    };
    let job = JobId("j1".into());
    let past = PastRollback {
        branch: None,
        layouts: None,
        job: job.clone(),
        actor: "operator".into(),
        reason: "why".into(),
        from,
        to,
        at_ms,
        dropped_commits: true,
    };
    let annotations = Annotations { rollbacks: vec![past], ..super::lake::alone() };
    let plan = |request: &Request| lake.table().plan(request, &annotations, &Confirmation::default());
    let undo = Request::Undo { job: job.clone() };
    let newer = lake.append([3]);

    let PlanDetail::Expire(expiry) = plan(&expire_all()).unwrap().preview.detail else { panic!("not an expiry") };
    assert_eq!(expiry.ended_undos, [job]);
    let planned = plan(&undo).unwrap();
    let ids = |commits: &[lakeward_model::Commit]| commits.iter().map(|commit| commit.id.0).collect::<Vec<_>>();
    assert_eq!((ids(&detail(&planned).leaving), ids(&detail(&planned).returning)), (vec![newer], vec![second]));
    planned.apply(Default::default(), &Unmonitored).unwrap();
    assert_eq!(lake.ids(), [1, 2]);

    lake.append([4]);
    assert_fails(plan(&undo), ErrorKind::Refused, "nothing to undo");
    lake.run(&expire_all()).unwrap();
    assert_fails(plan(&undo), ErrorKind::Refused, "has expired");
    assert_fails(plan(&Request::Undo { job: JobId("other".into()) }), ErrorKind::NotFound, "not a finished rollback");
}

#[test]
fn ids_that_a_browser_would_round_stay_exact() {
    let lake = Lake::new();
    let [first, second, _] = [1, 2, 3].map(|id| lake.append([id]));
    lake.edit_metadata(|document| {
        let text = document.to_string();
        let text = [(first, "9007199254740992"), (second, "9007199254740993")]
            .iter()
            .fold(text, |text, (old, new)| text.replace(&format!(":{old}"), &format!(":{new}")));
        *document = serde_json::from_str(&text).unwrap();
    });
    let receipt = lake.run(&roll_back_to("9007199254740993")).unwrap();
    assert_eq!(lake.ids(), [1, 2]);
    assert_eq!(json!(receipt)["rollback"]["to"], "9007199254740993");
    assert_eq!(lake.document()["current-snapshot-id"], 9_007_199_254_740_993_i64);
    let raw = lake.inspect().raw_metadata(None, Paging::ALL).unwrap().lines.items;
    assert!(raw.contains(&r#"  "current-snapshot-id": "9007199254740993","#.to_owned()));
}
