//! Tags and branches, fast-forwarding and cherry-picking, and rollbacks beyond main's ancestors.

use lakeward_gc::Staging;
use lakeward_model::{ErrorKind, PlanDetail, RefKind, RefRequest, Request, RollbackRequest, text::DAY_MS};
use serde_json::json;

use super::{
    faults::{Call, Fault},
    lake::*,
    upkeep::*,
};
use crate::{
    Alteration, Write,
    commit::commit,
    producer::{NewSnapshot, Producer},
    spec::update::Update,
};

fn at(name: &str, snapshot: i64) -> RefRequest {
    RefRequest { at: Some(snapshot.to_string()), ..named(name) }
}

fn pick(snapshot: i64) -> Request {
    Request::CherryPick { snapshot: Some(snapshot.to_string()), wap_id: None, all: false }
}

fn fast_forward(to: &str) -> Request {
    Request::FastForward { branch: "main".into(), to: to.into() }
}

fn back_to(snapshot: i64) -> RollbackRequest {
    RollbackRequest { to: snapshot.to_string(), ..RollbackRequest::default() }
}

/// A child of the head that no ref holds.
fn stage(lake: &Lake, write: Write) -> i64 {
    let staged = lake.write(&on_branch("staging", write));
    lake.update(&Update::RemoveRef("staging".into()));
    staged
}

/// A dynamic overwrite of partition `a`, on a branch.
fn stage_overwrite(lake: &Lake, id: i64) -> i64 {
    let table = lake.table();
    let staged = Staging::run(table.writable_store(), |staging| {
        let summary = [("replace-partitions".to_owned(), "true".to_owned())].into();
        let (added, removed) = (table.write_files(staging, &rows_in("a", [id]).batches)?, lake.data_in("a"));
        let mut producer =
            Producer::new(NewSnapshot { added, removed, ..NewSnapshot::new("overwrite", "side", summary) }, staging);
        commit(&table, &lakeward_storage::Unmonitored, |latest, at_ms| {
            Ok((producer.updates(latest, at_ms)?, producer.id))
        })
    });
    staged.unwrap().outcome
}

#[test]
fn a_ref_keeps_its_retention_when_it_moves() {
    let lake = Lake::new();
    let [first, second] = [1, 2].map(|id| lake.append([id]));
    let side = || lake.document()["refs"]["side"].clone();
    lake.run(&Request::Branch(RefRequest { min_snapshots_to_keep: Some(3), ..at("side", first) })).unwrap();
    lake.assert_refuses(&Request::Branch(at("side", second)), "--replace");
    lake.run(&Request::Branch(RefRequest { replace: true, ..at("side", second) })).unwrap();
    assert_eq!(side(), json!({"snapshot-id": second, "type": "branch", "min-snapshots-to-keep": 3}));
    lake.run(&Request::Branch(RefRequest { max_ref_age_ms: Some(DAY_MS), reset_retention: true, ..named("side") }))
        .unwrap();
    assert_eq!(side(), json!({"snapshot-id": second, "type": "branch", "max-ref-age-ms": DAY_MS}));

    lake.write(&on_branch("side", rows_in("a", [3])));
    let drop = Request::Branch(RefRequest { drop: true, ..named("side") });
    assert!(warns(&lake.plan(&drop).unwrap(), "1 commit would be on no branch"));
    lake.run(&drop).unwrap();
    assert_eq!((side(), lake.ids()), (json!(null), vec![1, 2]));
}

#[test]
fn main_the_other_kind_and_a_damaged_target_are_refused() {
    let lake = Lake::new();
    let first = lake.append([1]);
    let file = lake.live_files().remove(0);
    lake.overwrite([2]);
    lake.run(&Request::Tag(named("tag"))).unwrap();
    lake.remove(&file.path);
    for (request, cause) in [
        (Request::Branch(RefRequest { drop: true, ..named("main") }), "Main cannot be dropped"),
        (Request::Branch(RefRequest { max_ref_age_ms: Some(1), ..named("main") }), "given an age"),
        (Request::Tag(named("main")), "is a branch"),
        (Request::Branch(RefRequest { drop: true, ..named("tag") }), "is a tag"),
        (Request::Tag(at("old", first)), "is not whole"),
    ] {
        lake.assert_refuses(&request, cause);
    }
}

#[test]
fn a_ref_changes_only_if_it_and_its_target_are_as_planned() {
    let lake = Lake::new();
    let [first, _] = [1, 2].map(|id| lake.append([id]));
    assert_fails(
        lake.race(&Request::Tag(at("old", first)), || lake.commit(&expire_all())),
        ErrorKind::Stale,
        "has expired",
    );
    lake.race(&Request::Branch(named("side")), || lake.append([3])).unwrap();
    let on_side = |id| lake.write(&on_branch("side", rows_in("a", [id])));
    for (id, request) in [
        (4, RefRequest { drop: true, ..named("side") }),
        (5, RefRequest { min_snapshots_to_keep: Some(2), ..named("side") }),
    ] {
        assert_fails(lake.race(&Request::Branch(request), || on_side(id)), ErrorKind::Stale, "same things");
    }
    assert_eq!(lake.ids_at("side"), [1, 2, 4, 5]);
}

#[test]
fn a_fast_forward_never_loses_a_commit() {
    let lake = Lake::new();
    lake.append([1]);
    lake.write(&on_branch("side", rows_in("a", [2])));
    lake.run(&fast_forward("side")).unwrap();
    lake.write(&on_branch("side", rows_in("a", [3])));
    assert_fails(lake.race(&fast_forward("side"), || lake.append([4])), ErrorKind::Stale, "same things");
    lake.assert_refuses(&fast_forward("side"), "would lose commits");
    assert_eq!(lake.ids(), [1, 2, 4]);
}

#[test]
fn a_picked_file_outlives_the_staged_snapshot_and_is_picked_once() {
    for version in [1, 2, 3] {
        let lake = Lake::in_folder(&definition(version));
        lake.append([1]);
        let staged = stage(&lake, with_summary("wap.id", "w", rows_in("a", [2])));
        lake.append([3]);
        let publish = Request::CherryPick { snapshot: None, wap_id: Some("w".into()), all: false };
        assert_fails(lake.race(&publish, || lake.commit(&pick(staged))), ErrorKind::Refused, "has that change already");
        lake.run(&expire_only(&[staged])).unwrap();
        assert_eq!((lake.ids(), lake.strays()), (vec![1, 2, 3], vec![]));
        if version == 3 {
            assert_eq!(lake.select("main", &["_row_id"], "").unwrap(), ["0", "2", "3"]);
        }
    }
}

#[test]
fn a_child_of_the_head_is_published_as_it_is() {
    let lake = Lake::new();
    lake.append([1]);
    let staged = stage(&lake, rows_in("a", [2]));
    assert_eq!((lake.commit(&pick(staged)), lake.ids()), (staged, vec![1, 2]));
}

#[test]
fn a_pick_is_refused_once_expiry_hides_whether_main_had_it() {
    for unlinks in [false, true] {
        let lake = Lake::new();
        lake.append([1]);
        let staged = lake.write(&on_branch("side", rows_in("a", [2])));
        lake.append([3]);
        let picked = lake.commit(&pick(staged));
        lake.run(&rewrite_all()).unwrap();
        if unlinks {
            lake.expire_and_unlink(picked)
        } else {
            lake.update(&Update::RemoveSnapshots([picked].into()))
        }
        lake.assert_refuses(&pick(staged), "not known whether main got that change");
    }
    let lake = Lake::new();
    let staged = stage(&lake, rows_in("a", [1]));
    lake.append([2]);
    lake.run(&pick(staged)).unwrap();
    assert_eq!(lake.ids(), [1, 2]);
}

#[test]
fn an_overwrite_is_picked_only_while_its_partitions_are_untouched() {
    let cases: [(Writer, bool, &[i64]); 3] = [
        (|lake| lake.write(&rows_in("b", [4])), true, &[3, 4, 9]),
        (|lake| lake.append([4]), false, &[1, 2, 3, 4]),
        (|lake| lake.delete_where("id = 1"), false, &[2, 3]),
    ];
    for (rival, lands, ids) in cases {
        let lake = Lake::new();
        lake.append([1, 2]);
        let staged = stage_overwrite(&lake, 9);
        lake.write(&rows_in("b", [3]));
        let failure = lake.race(&pick(staged), || rival(&lake)).err().map(|error| error.kind);
        assert_eq!(
            (failure, lake.ids(), lake.strays()),
            ((!lands).then_some(ErrorKind::Refused), ids.to_vec(), vec![])
        );
    }
}

#[test]
fn a_picked_overwrite_keeps_a_revert_from_doubling_its_partition() {
    let lake = Lake::new();
    lake.append([1]);
    let bad = lake.drop_partition("a");
    let staged = stage_overwrite(&lake, 1);
    lake.write(&rows_in("b", [2]));
    lake.run(&pick(staged)).unwrap();
    assert!(lake.plan(&revert(bad)).unwrap().preview.nothing_to_do);
}

#[test]
fn a_compaction_does_not_empty_a_column_that_came_back_meanwhile() {
    let lake = Lake::in_folder(&crate::TableDefinition { partition_by: Vec::new(), ..definition(2) });
    let head = lake.append([1]);
    lake.alter(&Alteration::Schema(json!([field(1, "id", "long")])));
    let restore = Request::Rollback(RollbackRequest { restore_schema: true, ..back_to(head) });
    let outcome = lake.race(&rewrite_all(), || lake.run(&restore).unwrap());
    assert_eq!(lake.rows(), ["1 a"]);
    assert_fails(outcome, ErrorKind::Stale, "has come back");
}

#[test]
fn a_revert_on_a_branch_is_not_picked_past_the_deletes_that_apply_to_it() {
    let lake = keyed_lake(2);
    lake.write(&versions("a", &[(1, 10), (3, 30)]));
    let bad = lake.drop_partition("a");
    lake.add_ref(RefKind::Branch, "side", lake.upsert(&versions("a", &[(1, 11)])));
    lake.run(&Request::revert_on(Some("side"), bad)).unwrap();
    let reverted = lake.snapshots()[3];
    lake.write(&versions("b", &[(2, 20)]));
    lake.assert_refuses(&pick(reverted), "is a revert or a restore");
}

#[test]
fn a_branch_rolls_back_alone_and_a_non_ancestor_takes_set_current() {
    let lake = Lake::new();
    lake.append([1]);
    let [second, third] = [2, 3].map(|id| lake.write(&on_branch("side", rows_in("a", [id]))));
    let of_side = Request::Rollback(RollbackRequest { branch: Some("side".into()), ..back_to(second) });
    lake.race(&of_side, || lake.append([4])).unwrap();
    assert_eq!((lake.ids(), lake.ids_at("side")), (vec![1, 4], vec![1, 2]));

    lake.assert_refuses(&Request::Rollback(back_to(third)), "--set-current");
    let set_current = Request::Rollback(RollbackRequest { set_current: true, ..back_to(third) });
    assert_fails(lake.race(&set_current, || lake.append([5])), ErrorKind::Stale, "has moved");
    let former = lake.head();
    lake.run(&set_current).unwrap();
    assert_eq!(lake.ids(), [1, 2, 3]);
    let table = lake.table();
    lake.remove(&table.manifests(table.metadata.snapshot(former).unwrap()).unwrap()[0].path);
    lake.assert_refuses(&Request::Rollback(RollbackRequest { set_current: true, ..back_to(former) }), "is not whole");
}

#[test]
fn the_schema_and_the_spec_come_back_only_on_request() {
    for restore_schema in [false, true] {
        let lake = Lake::new();
        let first = lake.append([1]);
        lake.partition_by(&[]);
        lake.alter(&Alteration::Schema(json!([field(1, "id", "long"), field(3, "c", "int")])));
        lake.write(&write([("id", rows_in("", [2]).batches[0].column(0).clone())]));
        let request = Request::Rollback(RollbackRequest { restore_schema, ..back_to(first) });
        assert_eq!(warns(&lake.plan(&request).unwrap(), "The schema is not rolled back"), !restore_schema);
        lake.run(&request).unwrap();
        let (row, spec) = if restore_schema { ("1 a", 0) } else { ("1 null", 1) };
        assert_eq!((lake.rows(), &lake.document()["default-spec-id"]), (vec![row.to_owned()], &json!(spec)));
        assert_eq!(lake.document()["last-column-id"], 3);
    }
}

#[test]
fn a_failing_disk_does_not_make_a_rollback_guess_the_layout() {
    let lake = Lake::new();
    let first = lake.append([1]);
    let then = lake.table().pointer.file.to_string();
    lake.clock.advance(1000);
    lake.append([2]);
    lake.store.inject(move |call, path| (call == Call::Get && path == then).then_some(Fault::Io));
    let request = Request::Rollback(RollbackRequest { restore_schema: true, ..back_to(first) });
    assert_fails(lake.plan(&request), ErrorKind::Failed, "Input/output error");
}

#[test]
fn a_schema_that_another_branch_has_outgrown_is_not_restored() {
    let fields = |kind| json!([field(1, "id", "long"), field(2, "p", "string"), field(3, "c", kind)]);
    let lake = Lake::in_folder(&crate::TableDefinition { fields: fields("int"), ..definition(2) });
    let first = lake.append([1]);
    lake.alter(&Alteration::Schema(fields("long")));
    lake.write(&on_branch("side", rows_in("a", [2])));
    lake.assert_refuses(
        &Request::Rollback(RollbackRequest { restore_schema: true, ..back_to(first) }),
        "The branch side",
    );
}

#[test]
fn a_rollback_that_loses_ordinary_commits_offers_a_revert() {
    let lake = Lake::new();
    let good = lake.append(0..100);
    let bad = lake.overwrite([0]);
    lake.write(&rows_in("b", [1]));
    let PlanDetail::Rollback(detail) = lake.plan(&roll_back_to(good)).unwrap().preview.detail else {
        panic!("not a rollback")
    };
    assert_eq!(detail.instead, Some(Box::new(revert(bad))));
}

#[test]
fn a_column_whose_name_a_partition_field_has_taken_is_not_restored() {
    let lake = Lake::new();
    let first = lake.append([1]);
    lake.partition_by(&[]);
    lake.alter(&Alteration::Schema(json!([field(1, "id", "long")])));
    lake.partition_by(&[["id", "bucket[2]", "p"]]);
    lake.assert_refuses(
        &Request::Rollback(RollbackRequest { restore_schema: true, ..back_to(first) }),
        "taken that name",
    );
}
