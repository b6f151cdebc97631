//! Which snapshots and refs an expiry keeps.

use std::collections::BTreeMap;

use lakeward_model::{
    ErrorKind, ExpireDetail, ExpireRequest, PlanDetail, RefKind, Request,
    text::{DAY_MS, HOUR_MS},
};
use lakeward_storage::Unmonitored;

use super::{
    faults::{Call, Fault},
    lake::*,
};
use crate::{Write, spec::update::Update};

pub(super) fn detail(lake: &Lake, request: ExpireRequest) -> ExpireDetail {
    let PlanDetail::Expire(detail) = lake.plan(&Request::Expire(request)).unwrap().preview.detail else {
        panic!("not an expiry")
    };
    detail
}

/// Oldest first.
fn expiring(lake: &Lake, request: ExpireRequest) -> Vec<i64> {
    detail(lake, request).expiring.iter().rev().map(|commit| commit.id.0).collect()
}

fn why_kept(lake: &Lake, request: ExpireRequest, snapshot: i64) -> String {
    detail(lake, request).kept.into_iter().find(|kept| kept.commit.id.0 == snapshot).unwrap().why
}

/// One commit a day, the last of them two days ago.
fn daily<const N: usize>(lake: &Lake) -> [i64; N] {
    let snapshots = std::array::from_fn(|id| (lake.append([id as i64]), lake.clock.advance(DAY_MS)).0);
    lake.clock.advance(DAY_MS);
    snapshots
}

#[test]
fn defaults_give_way_to_properties_then_the_request_then_the_branch() {
    let lake = Lake::new();
    let all: [i64; 6] = daily(&lake);
    let default = ExpireRequest::default;
    assert_eq!(expiring(&lake, default()), all[..3], "five days");
    lake.set("history.expire.max-snapshot-age-ms", "1000");
    assert_eq!(expiring(&lake, default()), all[..5]);
    lake.set("history.expire.min-snapshots-to-keep", "3");
    assert_eq!(expiring(&lake, default()), all[..3]);
    assert_eq!(why_kept(&lake, default(), all[3]), "among the last 3 on main");
    let request = || ExpireRequest { retain_last: Some(2), ..older_than(HOUR_MS) };
    assert_eq!(expiring(&lake, request()), all[..4]);
    lake.edit_metadata(|document| document["refs"]["main"]["max-snapshot-age-ms"] = (6 * DAY_MS + HOUR_MS).into());
    assert_eq!(expiring(&lake, request()), all[..1]);
    lake.set("history.expire.min-snapshots-to-keep", "many");
    assert_fails(lake.plan(&expire_all()), ErrorKind::Refused, "history.expire.min-snapshots-to-keep");
}

#[test]
fn an_old_branch_head_stays_even_with_a_minimum_of_zero() {
    let lake = Lake::new();
    let [first, second, third] = daily(&lake);
    lake.add_ref(RefKind::Branch, "b", second);
    lake.set("history.expire.min-snapshots-to-keep", "0");
    assert_eq!(expiring(&lake, older_than(0)), [first]);
    lake.run(&expire_all()).unwrap();
    assert_eq!((lake.snapshots(), lake.ids_at("b")), (vec![second, third], vec![0, 1]));
}

#[test]
fn a_snapshot_that_was_a_head_lately_stays_for_running_queries() {
    let lake = Lake::new();
    let [first, second] = daily(&lake);
    lake.clock.advance(30 * DAY_MS);
    lake.append([9]);
    lake.clock.advance(2 * HOUR_MS);
    assert_eq!(expiring(&lake, ExpireRequest::default()), [first]);
    assert!(why_kept(&lake, ExpireRequest::default(), second).contains("queries may still read it"));
    assert_eq!(expiring(&lake, older_than(3 * HOUR_MS)), [first]);
    assert_eq!(expiring(&lake, older_than(HOUR_MS)), [first, second], "a shorter age shortens the grace");
    lake.clock.advance(DAY_MS);
    assert_eq!(expiring(&lake, ExpireRequest::default()), [first, second]);
}

#[test]
fn the_grace_covers_heads_that_were_rolled_back_or_whose_branch_was_dropped() {
    let lake = Lake::new();
    let first = lake.append([1]);
    let side = lake.write(&Write { branch: Some("side".into()), ..rows_in("a", [2]) });
    let abandoned = lake.append([3]);
    lake.clock.advance(30 * DAY_MS);
    lake.run(&roll_back_to(first)).unwrap();
    lake.update(&Update::RemoveRef("side".into()));
    assert_eq!(expiring(&lake, ExpireRequest::default()), [0; 0]);
    lake.clock.advance(DAY_MS);
    assert_eq!(expiring(&lake, ExpireRequest::default()), [side, abandoned]);
}

#[test]
fn a_failing_disk_does_not_end_the_grace_of_a_dropped_branch() {
    let lake = Lake::new();
    lake.append([1]);
    lake.write(&Write { branch: Some("side".into()), ..rows_in("a", [2]) });
    let with_branch = lake.table().pointer.file.to_string();
    lake.clock.advance(30 * DAY_MS);
    lake.update(&Update::RemoveRef("side".into()));
    for fault in [Fault::Io, Fault::Denied] {
        let file = with_branch.clone();
        lake.store.inject(move |call, path| (call == Call::Get && path == file).then_some(fault));
        assert_fails(lake.plan(&Request::Expire(ExpireRequest::default())), ErrorKind::Failed, &with_branch);
    }
}

#[test]
fn a_streaming_writer_keeps_its_last_checkpoint_and_the_way_to_it() {
    let lake = Lake::new();
    let checkpoint = |job: &str, id: i64| {
        let summary = BTreeMap::from(
            [("flink.job-id", job), ("flink.max-committed-checkpoint-id", "1")]
                .map(|(k, v)| (k.to_owned(), v.to_owned())),
        );
        lake.write(&Write { summary, ..rows_in("a", [id]) })
    };
    let [earlier, last_of_one, between, last_of_two] =
        [checkpoint("one", 1), checkpoint("one", 2), checkpoint("two", 3), checkpoint("two", 4)];
    lake.run(&compact()).unwrap();
    let pending = lake.folder.join("metadata/one-00000-0-5-00001.avro");
    std::fs::write(pending.as_path(), "a commit that Flink has yet to make").unwrap();

    assert_eq!(expiring(&lake, older_than(0)), [earlier]);
    assert!(why_kept(&lake, older_than(0), between).contains("way back to the last checkpoint of Flink job one"));
    let overridden = ExpireRequest { ignore_streaming: true, ..older_than(0) };
    assert_eq!(expiring(&lake, overridden.clone()), [earlier, last_of_one, between, last_of_two]);
    lake.run(&Request::Expire(overridden)).unwrap();
    assert!(pending.as_path().exists());
    assert_eq!(lake.ids(), [1, 2, 3, 4]);
}

#[test]
fn a_plan_holds_while_writers_append_and_expires_no_more_than_it_showed() {
    let lake = Lake::new();
    let all: [i64; 4] = daily(&lake);
    let request = Request::Expire(ExpireRequest { retain_last: Some(2), ..older_than(0) });
    let shown = lake.plan(&request).unwrap().id;
    let late = [8, 9].map(|id| lake.append([id]));
    let planned = lake.replan(&request, &shown).unwrap();
    planned.apply(Default::default(), &At::new(None, || _ = lake.append([10]))).unwrap();
    assert_eq!(lake.snapshots()[..4], [all[2], all[3], late[0], late[1]]);
    assert_eq!(lake.ids(), [0, 1, 2, 3, 8, 9, 10]);
    assert_fails(lake.replan(&request, &shown), ErrorKind::Stale, "no longer holds");
}

#[test]
fn a_plan_id_cannot_move_the_clock_forward() {
    let lake = Lake::new();
    daily::<2>(&lake);
    let request = Request::Expire(ExpireRequest::default());
    lake.clock.advance(30 * DAY_MS);
    let from_the_future = lake.plan(&request).unwrap().id;
    lake.clock.advance(-30 * DAY_MS);
    assert_fails(lake.replan(&request, &from_the_future), ErrorKind::Stale, "no longer holds");
    assert!(lake.plan(&request).unwrap().apply(Default::default(), &Unmonitored).unwrap().metadata_file.is_none());
}

#[test]
fn a_tag_or_a_rollback_that_gets_in_first_stops_the_expiry() {
    type Rival = fn(&Lake, i64);
    let rivals: [Rival; 2] = [
        |lake, first| lake.add_ref(RefKind::Tag, "hold", first),
        |lake, first| drop(lake.run(&roll_back_to(first)).unwrap()),
    ];
    for (lake, rival) in Lake::in_each_catalog()
        .into_iter()
        .chain(Lake::in_each_catalog())
        .zip([rivals[0], rivals[0], rivals[1], rivals[1]])
    {
        let first = lake.append([1]);
        lake.overwrite([2]);
        assert_fails(lake.race(&expire_all(), || rival(&lake, first)), ErrorKind::Stale, "has become");
        assert_eq!(lake.ids_at(first), [1]);
    }
}

#[test]
fn a_named_snapshot_that_must_stay_is_refused_with_the_reason() {
    let lake = Lake::new();
    let [first, head] = daily(&lake);
    lake.add_ref(RefKind::Tag, "t", first);
    assert_fails(lake.plan(&expire_only(&[head])), ErrorKind::Refused, "the head of main");
    assert_fails(lake.plan(&expire_only(&[first])), ErrorKind::Refused, "tagged t");
    assert_fails(lake.plan(&expire_only(&[42])), ErrorKind::NotFound, "no snapshot 42");
}

#[test]
fn the_grace_leaves_no_gap_in_the_history_of_main() {
    for restored_first in [true, false] {
        let lake = Lake::new();
        let [oldest, target, middle, head] = daily(&lake);
        lake.clock.advance(30 * DAY_MS);
        lake.run(&roll_back_to(target)).unwrap();
        if restored_first {
            lake.update(&Update::SetRef { name: "main".into(), kind: RefKind::Branch, snapshot_id: head });
        }
        assert_eq!(expiring(&lake, ExpireRequest::default()), [oldest]);
        assert!(why_kept(&lake, ExpireRequest::default(), middle).contains("stay connected"));
    }
    let lake = Lake::new();
    let [oldest, middle, _] = daily(&lake);
    let cuts = |id| {
        lake.plan(&expire_only(&[id]))
            .unwrap()
            .preview
            .warnings
            .iter()
            .any(|warning| warning.title.contains("cuts older"))
    };
    assert_eq!([oldest, middle].map(cuts), [false, true]);
}
