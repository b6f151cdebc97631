//! Policies on a clock that the tests move.

use std::thread::JoinHandle;

use lakeward_model::{
    ActionKind, ApprovalRule, ErrorKind, HoldRequest, NoticeKind, Obstacle, Policy, Step, StepOutcome, Verdict, input,
    text,
};
use serde_json::{Value, json};

use super::*;
use crate::{Limits, jobs::Lease};

struct Server {
    site: Site,
    lakeward: Lakeward,
    clock: Arc<ManualClock>,
}

fn policy(settings: Value) -> Policy {
    let mut all =
        json!({"enabled": true, "tables": ["lake.db.*"], "cron": "0 2 * * *", "compact": {"min_input_files": 2}});
    all.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    serde_json::from_value(all).unwrap()
}

fn outcomes(steps: &[Step]) -> Vec<String> {
    let line = |step: &Step| {
        format!("{} {} {}", step.table.name, step.action.map_or("all", ActionKind::name), step.outcome.label())
    };
    steps.iter().map(line).collect()
}

impl Server {
    fn new(settings: Value) -> Self {
        Self::with(Site::new(), settings, |_| {})
    }

    /// The clock stands at noon on 25 March 2099, four days before Berlin's summer time.
    fn with(site: Site, settings: Value, adjust: impl FnOnce(&mut Settings)) -> Self {
        let mut own = Settings { queue: Some(Limits { concurrency: 1, memory_bytes: None }), ..site.settings() };
        adjust(&mut own);
        let (lakeward, clock) = site.open_timed(own);
        let server = Self { site, lakeward, clock };
        server.move_to("25T12:00");
        server.lakeward.policies.save(&actor(), "p", &policy(settings), "test").unwrap();
        server
    }

    fn move_to(&self, day_and_time: &str) {
        self.clock.set(input::time(&format!("2099-03-{day_and_time}:00Z")).unwrap());
    }

    /// The steps of the run that is due then, if one is.
    fn at(&self, day_and_time: &str) -> Option<Vec<Step>> {
        self.move_to(day_and_time);
        self.lakeward.fleet.index(&actor()).unwrap();
        self.lakeward.policies.run_due(&actor()).unwrap().pop()?.join().unwrap();
        let run = self.lakeward.policies.get(&actor(), "p").unwrap().last_run.unwrap();
        Some(self.lakeward.policies.run(&actor(), run.id, Paging::ALL).unwrap().steps.items)
    }

    /// Starts the run that is due then, and returns once its job waits for the table's lease.
    fn held_up_at(&self, day_and_time: &str) -> (Lease, JoinHandle<()>) {
        let jobs = || self.lakeward.jobs.list(&actor(), Paging::ALL).unwrap().total;
        let lease = Lease::try_acquire(&self.site.state_dir(), &self.site.summary().location).unwrap().unwrap();
        self.move_to(day_and_time);
        let (earlier, run) = (jobs(), self.lakeward.policies.run_due(&actor()).unwrap().remove(0));
        while jobs() == earlier {
            std::thread::yield_now();
        }
        (lease, run)
    }

    fn why(&self, day_and_time: &str) -> String {
        self.at(day_and_time).unwrap().remove(0).why
    }
}

#[test]
fn it_runs_at_its_time_in_the_safe_order_and_records_what_it_gained() {
    let server =
        Server::new(json!({"orphans": {}, "expire": {"older_than": "0s"}, "rewrite_manifests": {"min_manifests": 5}}));
    std::fs::write(server.site.path("lake/db/t/data/stray.parquet"), "12345").unwrap();
    assert_eq!(server.at("26T01:59"), None);
    let steps = server.at("26T02:00").unwrap();
    assert_eq!(outcomes(&steps), ["t compact done", "t expire done", "t orphans done", "t rewrite-manifests skipped"]);
    assert_eq!((steps[0].gain.files_saved, steps[2].gain.bytes_freed), (1, 5));
    assert!(steps[3].why.ends_with("and the threshold is 5."), "{}", steps[3].why);
    let summary = server.site.summary();
    assert_eq!((summary.rows, summary.data_files, summary.snapshots), (20, 1, 1));
    let job = server.lakeward.jobs.get(&actor(), steps[1].job.as_ref().unwrap()).unwrap();
    assert_eq!(job.actor.to_string(), "policy p (system)");
    assert!(server.site.records().pop().unwrap().summary.starts_with("Run 1 over 1 table: 3 done, 1 skipped"));

    assert_eq!(server.at("26T02:01"), None);
    assert!(server.at("30T09:00").is_some() && server.at("30T09:01").is_none(), "missed times are made up for once");
}

#[test]
fn nothing_runs_unless_it_is_on_and_a_preview_changes_nothing() {
    let server = Server::new(json!({"enabled": false, "except": ["*.u"]}));
    create_table(&server.site.path("lake/db/u"));
    create_table(&server.site.path("lake/other/t"));
    let stored = server.lakeward.policies.get(&actor(), "p").unwrap().policy;
    let preview = server.lakeward.policies.preview(&actor(), "p", &stored, Paging::ALL).unwrap();
    assert_eq!(outcomes(&preview.tables.items.concat()), ["t compact would act"]);
    assert!(preview.notes.is_empty());
    let mistyped =
        Policy { tables: vec!["*.db.*".into(), "*.othr.*".into()], except: vec!["u".into()], ..stored.clone() };
    assert_eq!(
        server.lakeward.policies.preview(&actor(), "p", &mistyped, Paging::ALL).unwrap().notes,
        ["No table matches \"*.othr.*\".", "No table matches \"u\", so it leaves nothing out."]
    );
    assert_eq!((server.at("27T02:00"), server.site.summary().snapshots), (None, 2));
    server.lakeward.policies.save(&actor(), "p", &Policy { enabled: true, ..stored }, "test").unwrap();
    assert_eq!(server.at("27T02:01"), None, "a time from before it was on is not made up for");
    assert_eq!(outcomes(&server.at("28T02:00").unwrap()), ["t compact done"]);
}

#[test]
fn cron_and_window_follow_the_time_zone_into_summer_time() {
    let server = Server::new(json!({"cron": "0 20 * * *", "window": "23:00-04:00", "time_zone": "Europe/Berlin"}));
    let ran = ["25T19:00", "25T21:59", "25T22:00", "27T03:00", "28T02:59", "29T20:59", "29T21:00"]
        .map(|time| server.at(time).is_some());
    assert_eq!(ran, [false, false, true, false, true, false, true]);
}

#[test]
fn without_a_cron_a_table_is_tried_when_it_crosses_a_threshold_and_then_rests() {
    let server = Server::new(json!({"cron": null, "compact": {"min_files_to_save": 5}}));
    let append = |loads: std::ops::Range<i64>| {
        loads.for_each(|load| drop(server.site.table.append(&rows(load * 10..load * 10 + 10)).unwrap()));
    };
    append(2..5);
    assert_eq!(server.at("25T12:01"), None);
    append(5..6);
    assert_eq!(server.at("25T12:02").unwrap()[0].gain.files_saved, 5);
    append(6..11);
    assert_eq!((server.at("25T13:01"), server.at("25T13:03").is_some()), (None, true));
}

#[test]
fn the_budget_counts_for_24_hours_and_is_spent_partition_by_partition() {
    let site = Site::new();
    site.done(&evolve("ADD PARTITION FIELD truncate(100, id)"));
    (0..2).for_each(|_| drop(site.table.reload().unwrap().append(&rows(95..105)).unwrap()));
    let repeated = site.summary().current.unwrap().to_string();
    site.open().incidents.acknowledge_change(&actor(), &site.id, &repeated, "meant").unwrap();
    let budget = site.summary().bytes * 3 / 4;
    let server = Server::with(site, json!({"cron": "0 * * * *", "budget": format!("{budget}B")}), |_| {});
    let first = server.at("25T13:00").unwrap().remove(0);
    assert!(first.gain.files_saved == 2 && first.gain.bytes_read <= budget, "{first:?}");
    assert!(server.why("26T12:00").ends_with("of the budget is left."));
    assert_eq!(server.at("26T14:00").unwrap()[0].gain.files_saved, 1);
    assert_eq!((server.site.summary().data_files, server.site.summary().rows), (3, 40));
}

#[test]
fn a_pause_covers_whole_names_and_needs_the_role_there() {
    let server = Server::new(json!({}));
    create_table(&server.site.path("lake/db2/t"));
    let (lakeward, local) = (&server.lakeward, person("local", "operator@lake.db"));
    let refusals = [
        lakeward.policies.pause(&local, "*", ""),
        lakeward.policies.pause(&local, "lake", ""),
        lakeward.policies.pause(&actor(), "lake.d", ""),
    ];
    assert_eq!(
        refusals.map(|outcome| outcome.unwrap_err().kind),
        [ErrorKind::Denied, ErrorKind::Denied, ErrorKind::NotFound]
    );
    for (place, day) in [("lake.db.t", 26), ("lake.db", 27), ("*", 28)] {
        lakeward.policies.pause(&actor(), place, "").unwrap();
        assert!(server.why(&format!("{day}T02:00")).starts_with("operator has paused"));
        lakeward.policies.resume(&actor(), place, "").unwrap();
    }
    lakeward.policies.pause(&actor(), "lake.db2", "").unwrap();
    assert_eq!(lakeward.policies.pauses(&local).unwrap(), []);
    assert_eq!(outcomes(&server.at("29T02:00").unwrap()), ["t compact done"]);
}

#[test]
fn a_destructive_commit_stops_expiry_but_not_compaction_until_it_is_acknowledged() {
    let server = Server::new(json!({"expire": {"older_than": "0s"}}));
    server.site.table.overwrite(&[], &rows(0..1)).unwrap();
    let flagged = server.site.summary().current.unwrap().to_string();
    server.site.table.reload().unwrap().append(&rows(20..30)).unwrap();
    let steps = server.at("26T02:00").unwrap();
    assert_eq!(outcomes(&steps), ["t compact done", "t expire skipped"]);
    assert!(steps[1].why.contains("removed 95% of rows"));
    let expire = lakeward_model::Request::Expire(Default::default());
    let in_bulk =
        server.lakeward.policies.preview_many(&actor(), std::slice::from_ref(&server.site.id), &expire).unwrap();
    assert!(in_bulk[0].why.contains("removed 95% of rows"));
    assert_eq!((in_bulk[0].outcome, server.site.summary().snapshots), (StepOutcome::Skipped, 5));
    server.lakeward.incidents.acknowledge_change(&actor(), &server.site.id, &flagged, "meant").unwrap();
    assert_eq!(outcomes(&server.at("27T02:00").unwrap()), ["t expire done", "t compact skipped"]);
    assert!(server.site.summary().snapshots < 3);
}

#[test]
fn a_job_that_had_to_wait_looks_at_the_table_and_the_policy_again() {
    // Written directly, since pausing or saving would also cancel the job.
    let pause = r#"INSERT INTO pauses VALUES ('*', '{"place": "*", "by": "somebody", "at_ms": 0, "reason": ""}')"#;
    let change = "UPDATE policies SET policy = json_set(policy, '$.policy.compact.min_input_files', 3)";
    for (statement, cause) in [(Some(pause), "has paused"), (Some(change), "was changed"), (None, "dropped 1 column")] {
        let site = Site::new();
        site.done(&evolve("ADD COLUMN note string"));
        site.table.reload().unwrap().append(&rows(20..30)).unwrap();
        let server = Server::with(site, json!({}), |_| {});
        let (lease, run) = server.held_up_at("26T02:00");
        match statement {
            Some(statement) => server.site.sql(statement),
            None => {
                let elsewhere =
                    Lakeward::open(Settings { state_dir: server.site.path("other"), ..server.site.settings() });
                server.site.run(&elsewhere.unwrap(), &evolve("DROP COLUMN note"), &because("test"));
            }
        }
        drop(lease);
        server.lakeward.jobs.tend(&actor()).unwrap();
        run.join().unwrap();
        let error = server.lakeward.jobs.list(&actor(), Paging::ALL).unwrap().items.remove(0).error.unwrap();
        assert!(error.message.contains(cause) && server.site.summary().snapshots == 3, "{error}");
    }
}

#[test]
fn a_second_server_leaves_a_waiting_job_to_the_one_that_runs_its_policy() {
    let server = Server::new(json!({}));
    let (lease, run) = server.held_up_at("26T02:00");
    let (second, clock) = server.site.open_timed(Settings { queue: Some(Limits::default()), ..server.site.settings() });
    clock.set(server.clock.now_ms());
    drop(lease);
    second.jobs.tend(&actor()).unwrap();
    server.lakeward.jobs.tend(&actor()).unwrap();
    run.join().unwrap();
    assert_eq!(second.jobs.list(&actor(), Paging::ALL).unwrap().items[0].error, None);
    assert_eq!(server.site.summary().data_files, 1);
}

#[test]
fn nothing_expires_while_the_record_of_an_altered_file_cannot_be_read() {
    let server = Server::new(json!({"compact": null, "expire": {"older_than": "0s"}}));
    let record = json!({"table": {"location": server.site.summary().location}, "observation": {"change": "altered"}});
    server.site.sql(&format!("INSERT INTO ledger (record, previous_hash, hash) VALUES ('{record}', '', '')"));
    assert_ne!(outcomes(&server.at("26T02:00").unwrap()), ["t expire done"]);
    assert_eq!(server.site.snapshots().len(), 2);
}

#[test]
fn a_hold_keeps_a_policy_from_deleting() {
    let server = Server::new(json!({"expire": {"older_than": "0s"}, "orphans": {}}));
    server.site.done(&Request::Hold(HoldRequest { name: "case".into(), ..Default::default() }));
    let steps = server.at("26T02:00").unwrap();
    assert_eq!(outcomes(&steps), ["t compact done", "t expire skipped", "t orphans skipped"]);
    assert!(steps[1].why.contains("hold") && server.site.summary().snapshots == 3, "{}", steps[1].why);
}

#[test]
fn it_asks_once_for_an_approval_and_then_applies_just_the_approved_plan() {
    let server = Server::with(
        Site::new(),
        json!({"compact": null, "cron": "0 * * * *", "expire": {"older_than": "0s"}}),
        |settings| {
            (settings.access.approvals, settings.webhooks) = (vec![ApprovalRule::default()], vec!["hook".into()]);
        },
    );
    let lakeward = &server.lakeward;
    assert!(lakeward.notices.next_delivery(&actor(), "hook").unwrap().is_none());
    assert!(server.why("25T13:00").ends_with("is waiting.") && server.why("25T14:00").ends_with("is waiting."));
    let [asked] = lakeward.approvals.list(&actor(), Paging::ALL).unwrap().items.try_into().unwrap();
    let delivery = lakeward.notices.next_delivery(&actor(), "hook").unwrap().unwrap();
    assert_eq!(
        (delivery.notice.kind, delivery.notice.data.approval.as_ref()),
        (NoticeKind::ApprovalRequested, Some(&asked.id))
    );
    lakeward.notices.delivered(&actor(), "hook", &delivery).unwrap();

    server.move_to("25T14:10");
    let stored = lakeward.policies.get(&actor(), "p").unwrap().policy;
    lakeward.policies.save(&person("other", "admin"), "p", &stored, "it is still the first one's request").unwrap();
    assert_eq!(
        lakeward.approvals.decide(&actor(), &asked.id, Verdict::Approve, "my own policy").unwrap_err().kind,
        ErrorKind::Denied
    );
    lakeward.approvals.decide(&person("colleague", "operator"), &asked.id, Verdict::Approve, "fine").unwrap();
    let steps = server.at("25T14:11").unwrap();
    assert_eq!(
        (steps[0].outcome, &steps[0].plan, server.site.summary().snapshots),
        (StepOutcome::Done, &asked.plan, 1)
    );
    assert!(server.at("25T14:12").is_none() && lakeward.notices.next_delivery(&actor(), "hook").unwrap().is_none());
}

#[test]
fn a_failed_step_ends_its_table_and_a_dead_run_is_marked() {
    let server = Server::new(json!({"expire": {"older_than": "0s"}}));
    let file = server
        .lakeward
        .tables
        .open(&actor(), &server.site.id, None)
        .unwrap()
        .files(&Default::default())
        .files
        .items
        .remove(0);
    std::fs::write(&file.path, "not Parquet").unwrap();
    assert_eq!(outcomes(&server.at("26T02:00").unwrap()), ["t compact failed"]);
    server.site.sql("UPDATE runs SET ended_ms = NULL");
    assert_eq!(server.at("26T02:01"), None);
    assert_eq!(server.lakeward.policies.get(&actor(), "p").unwrap().last_run.unwrap().state(), "interrupted");
}

#[test]
fn a_policy_says_what_keeps_it_from_running_and_when_it_next_will() {
    let server = Server::new(json!({"cron": "0 20 * * *", "window": "23:00-04:00"}));
    let standing = || {
        let named = server.lakeward.policies.get(&actor(), "p").unwrap();
        (named.obstacle, named.next_run_ms.map(text::iso_time))
    };
    assert_eq!(standing(), (Some(Obstacle::WindowClosed), Some("2099-03-25T23:00:00.000Z".to_owned())));
    server.lakeward.policies.pause(&actor(), "lake.db", "").unwrap();
    assert_eq!(standing(), (Some(Obstacle::Paused), None));
}

#[test]
fn runs_follow_a_renamed_policy_and_never_pass_to_a_namesake() {
    let server = Server::new(json!({}));
    let (lakeward, settings) = (&server.lakeward, policy(json!({})));
    server.at("26T02:00").unwrap();
    let runs = |name| lakeward.policies.runs(&actor(), name, Paging::ALL).unwrap().total;
    lakeward.policies.rename(&actor(), "p", "q", &settings, "test").unwrap();
    assert_eq!((lakeward.policies.list(&actor()).unwrap().len(), runs("p"), runs("q")), (1, 0, 1));
    lakeward.policies.delete(&actor(), "q", "test").unwrap();
    assert_eq!((lakeward.policies.save(&actor(), "q", &settings, "test").unwrap().last_run, runs("q")), (None, 0));
}

#[test]
fn a_slip_in_a_policy_is_refused_with_its_cause() {
    let server = Server::new(json!({}));
    for (settings, cause) in [
        (json!({"cron": "0 0 2 * * *"}), "five fields"),
        (json!({"cron": "0 2 30 2 *"}), "never comes"),
        (json!({"cron": null}), "needs min_files_to_save"),
        (json!({"window": "2-4"}), "not a window"),
        (json!({"time_zone": "Berlin"}), "not a time zone"),
        (json!({"budget": "500"}), "a unit"),
        (json!({"tables": [" "]}), "blank"),
        (json!({"compact": null}), "at least one"),
        (json!({"compact": {"engine": "big"}}), "no engine big"),
        (json!({"compact": {"target_size": "128"}}), "a unit"),
        (json!({"compact": {"min_input_files": 0}}), "at least 1"),
        (json!({"expire": {"retain_last": 0}}), "at least 1"),
        (json!({"expire": {"older_than": "7"}}), "not an age"),
        (json!({"orphans": {"older_than": "1h"}}), "under 24 hours"),
        (json!({"orphans": {"quarantine": "/elsewhere"}}), "may not use"),
    ] {
        let error = server.lakeward.policies.save(&actor(), "p", &policy(settings), "test").unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
    let by_operator =
        server.lakeward.policies.save(&person("somebody", "operator admin@lake"), "p", &policy(json!({})), "test");
    assert_eq!(by_operator.unwrap_err().kind, ErrorKind::Denied);
}

#[test]
fn a_policy_that_the_server_would_refuse_now_can_still_be_switched_off() {
    let site = Site::new();
    let folder = site.text("lake");
    let settings = json!({"orphans": {"quarantine": folder}});
    let server = Server::with(site, settings.clone(), |own| own.allowed_folders = vec![folder]);
    let (restarted, on) = (server.site.open(), policy(settings));
    let save = |policy: &Policy| restarted.policies.save(&actor(), "p", policy, "test");
    assert!(!save(&Policy { enabled: false, ..on.clone() }).unwrap().policy.enabled);
    assert!(save(&on).unwrap_err().message.contains("may not use"));
}

#[test]
fn a_declared_policy_is_recorded_once_and_ends_with_its_declaration() {
    let site = Site::new();
    let declaring = || Settings { policies: [("p".to_owned(), policy(json!({})))].into(), ..site.settings() };
    (0..2).for_each(|_| Lakeward::open(declaring()).unwrap().policies.record_declared(&actor()).unwrap());
    assert_eq!(site.records().len(), 1);
    assert!(
        Lakeward::open(declaring())
            .unwrap()
            .policies
            .delete(&actor(), "p", "test")
            .unwrap_err()
            .message
            .contains("lakeward.toml")
    );
    let runs = |settings| {
        let (lakeward, clock) = site.open_timed(settings);
        clock.advance(text::DAY_MS);
        lakeward.policies.run_due(&actor()).unwrap().into_iter().map(|run| run.join().unwrap()).count()
    };
    assert_eq!(
        [runs(site.settings()), runs(Settings { read_only: true, ..declaring() }), runs(declaring())],
        [0, 0, 1]
    );
}
