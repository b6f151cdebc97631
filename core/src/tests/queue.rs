//! Jobs that wait for their turn, make way, outlive their server, and finish what a dead job left.

#![expect(clippy::disallowed_methods, reason = "tests take tables away")]

use std::sync::{Barrier, Mutex};

use lakeward_model::{ErrorKind, HoldRequest, JobId, JobState, OrphansRequest, ReceiptDetail};
use serde_json::json;

use super::{jobs::Gate, *};
use crate::Limits;

fn server(site: &Site, concurrency: usize) -> Settings {
    Settings { queue: Some(Limits { concurrency, memory_bytes: None }), ..site.settings() }
}

/// A server whose compaction of db.t stands still while `meanwhile` runs. Returns that job once it has ended.
fn while_compacting(settings: Settings, meanwhile: impl FnOnce(&Lakeward)) -> (Lakeward, Job) {
    let barrier = Arc::new(Barrier::new(2));
    let gate = Gate { starter: std::thread::current().id(), barrier: Mutex::new(Some(barrier.clone())) };
    let lakeward = Lakeward::open_with(settings, Store::local(), Arc::new(gate)).unwrap();
    let job = start(&lakeward, "t", &compact());
    barrier.wait();
    meanwhile(&lakeward);
    barrier.wait();
    let job = ended(&lakeward, &job);
    (lakeward, job)
}

fn start(lakeward: &Lakeward, table: &str, request: &Request) -> JobId {
    lakeward.jobs.start(&actor(), &TableId(format!("lake.db.{table}")), request, &because("test")).unwrap()
}

fn state(lakeward: &Lakeward, job: &JobId) -> JobState {
    lakeward.jobs.get(&actor(), job).unwrap().state
}

fn ended(lakeward: &Lakeward, job: &JobId) -> Job {
    lakeward.jobs.wait(&actor(), job, Duration::MAX).unwrap()
}

fn second_table(site: &Site) -> Table {
    create_table(&site.path("lake/db/u")).append(&rows(0..1)).unwrap().append(&rows(1..2)).unwrap()
}

#[test]
fn a_job_waits_for_its_table_and_for_a_free_place() {
    let (site, mut waiting) = (Site::new(), Vec::new());
    second_table(&site);
    let (lakeward, first) = while_compacting(server(&site, 1), |lakeward| {
        waiting = vec![start(lakeward, "t", &expire_all()), start(lakeward, "u", &compact())];
        assert!(waiting.iter().all(|job| state(lakeward, job) == JobState::Queued));
    });
    assert!(first.state == JobState::Done && waiting.iter().all(|job| ended(&lakeward, job).state == JobState::Done));
    assert_eq!(site.events(), ["queued", "queued", "intent", "done", "intent", "done", "intent", "done"]);
    assert_eq!((site.summary().snapshots, site.summary().rows), (1, 20));
}

#[test]
fn the_memory_limit_holds_back_only_jobs_that_hold_rows() {
    let site = Site::new();
    second_table(&site);
    create_table(&site.path("lake/db/v"));
    let limits = Limits { concurrency: 8, memory_bytes: Some(3 << 29) };
    let mut heavy = None;
    let (lakeward, _) = while_compacting(Settings { queue: Some(limits), ..site.settings() }, |lakeward| {
        assert_eq!(state(lakeward, heavy.insert(start(lakeward, "u", &compact()))), JobState::Queued);
        assert_eq!(ended(lakeward, &start(lakeward, "v", &expire_all())).state, JobState::Done);
    });
    assert_eq!(ended(&lakeward, &heavy.unwrap()).state, JobState::Done);
}

#[test]
fn a_rollback_cancels_a_compaction_and_goes_ahead_of_a_waiting_expiry() {
    let (site, mut jobs) = (Site::new(), Vec::new());
    let first = site.snapshots()[0];
    let (lakeward, compaction) = while_compacting(server(&site, 1), |lakeward| {
        jobs = vec![start(lakeward, "t", &expire_all()), start(lakeward, "t", &Request::rollback(first))];
    });
    let [expiry, rollback] = [0, 1].map(|index| ended(&lakeward, &jobs[index]).state);
    assert_eq!([compaction.state, rollback, expiry], [JobState::Cancelled, JobState::Done, JobState::Done]);
    assert_eq!((site.snapshots(), site.summary().rows), (vec![first], 10));
    assert!(site.records().iter().any(|record| record.summary.contains(&format!("make way for job {}", jobs[1]))));
}

#[test]
fn a_rollback_that_would_be_refused_cancels_nothing() {
    let site = Site::new();
    let mut settings = server(&site, 1);
    settings.access.approvals = vec![lakeward_model::ApprovalRule {
        actions: vec![lakeward_model::ActionKind::Rollback],
        ..Default::default()
    }];
    let mut unapproved = None;
    let (lakeward, compaction) = while_compacting(settings, |lakeward| {
        assert_eq!(state(lakeward, &start(lakeward, "t", &Request::rollback("nowhere"))), JobState::Refused);
        unapproved = Some(start(lakeward, "t", &Request::rollback(site.snapshots()[0])));
    });
    assert_eq!((compaction.state, ended(&lakeward, &unapproved.unwrap()).state), (JobState::Done, JobState::Refused));
}

#[test]
fn a_rollback_cancels_upkeep_even_behind_one_that_does_nothing() {
    let site = Site::new();
    let (lakeward, compaction) = while_compacting(server(&site, 1), |lakeward| {
        site.snapshots().into_iter().rev().for_each(|target| drop(start(lakeward, "t", &Request::rollback(target))));
    });
    let last = ended(&lakeward, &lakeward.jobs.list(&actor(), Paging::ALL).unwrap().items[0].id);
    assert_eq!((compaction.state, last.state, site.summary().rows), (JobState::Cancelled, JobState::Done, 10));
}

#[test]
fn a_waiting_job_outlives_its_server_unless_it_is_no_longer_wanted() {
    let site = Site::new();
    let stopped = Lakeward::open(server(&site, 1)).unwrap();
    stopped.jobs.shut_down();
    let (token, secret) =
        stopped.accounts.issue_token(&actor(), "script", &["operator".parse().unwrap()], 1 << 30).unwrap();
    let script = stopped.accounts.sign_in_with_token(&secret, Via::Api).unwrap();
    let revoked = stopped.jobs.start(&script, &site.id, &expire_all(), &because("test")).unwrap();
    let [cancelled, wanted] = [expire_all(), compact()].map(|request| start(&stopped, "t", &request));
    stopped.accounts.revoke_token(&actor(), &token.id).unwrap();
    site.open().jobs.cancel(&actor(), &cancelled).unwrap();

    let others =
        [Settings { read_only: true, ..server(&site, 1) }, Settings { sources: Vec::new(), ..server(&site, 1) }];
    others.map(Lakeward::open).iter().flatten().for_each(|other| other.jobs.tend(&actor()).unwrap());
    assert_eq!(state(&stopped, &wanted), JobState::Queued);
    let lakeward = Lakeward::open(server(&site, 1)).unwrap();
    lakeward.jobs.tend(&actor()).unwrap();
    assert_eq!(
        [revoked, cancelled, wanted].map(|job| ended(&lakeward, &job).state),
        [JobState::Refused, JobState::Cancelled, JobState::Done]
    );
    assert_eq!((site.summary().snapshots, site.summary().data_files), (3, 1));

    let late = start(&stopped, "t", &expire_all());
    let (lakeward, clock) = site.open_timed(server(&site, 1));
    clock.advance(25 * lakeward_model::text::HOUR_MS);
    lakeward.jobs.tend(&actor()).unwrap();
    assert_eq!(ended(&lakeward, &late).error.unwrap().kind, ErrorKind::Stale);
}

#[test]
fn a_waiting_job_of_a_person_is_refused_if_the_roles_have_changed() {
    for (role, outcome) in [("operator", JobState::Done), ("viewer", JobState::Refused)] {
        let site = Site::new();
        let open_with = |role: &str| {
            let mut settings = server(&site, 1);
            settings.access.groups.insert("team".into(), vec![role.parse().unwrap()]);
            Lakeward::open(settings).unwrap()
        };
        let stopped = open_with("operator");
        stopped.jobs.shut_down();
        let identity = crate::Identity { subject: "7".into(), name: "a".into(), groups: vec!["team".into()] };
        let member = stopped.accounts.sign_in_with_provider(identity).unwrap();
        let job = stopped.jobs.start(&member, &site.id, &compact(), &because("test")).unwrap();

        let lakeward = open_with(role);
        lakeward.jobs.tend(&actor()).unwrap();
        assert_eq!(ended(&lakeward, &job).state, outcome);
    }
}

#[test]
fn a_waiting_job_waits_on_while_its_source_is_down() {
    let site = Site::new();
    let stopped = Lakeward::open(server(&site, 1)).unwrap();
    stopped.jobs.shut_down();
    let job = start(&stopped, "t", &compact());

    let cut_off = Lakeward::open(server(&site, 1)).unwrap();
    std::fs::rename(site.path("lake"), site.path("away")).unwrap();
    std::fs::write(site.path("lake"), "not a folder").unwrap();
    cut_off.jobs.tend(&actor()).unwrap();
    assert_eq!(state(&cut_off, &job), JobState::Queued);

    std::fs::remove_file(site.path("lake")).unwrap();
    std::fs::rename(site.path("away"), site.path("lake")).unwrap();
    assert_eq!((restart(&site).state, site.summary().data_files), (JobState::Done, 1));
}

/// Leaves a job as if its process had died before it deleted anything. Returns the files that it deleted.
fn die_while_deleting(site: &Site, request: &Request) -> Vec<PathBuf> {
    let folders = ["data", "metadata"].map(|folder| std::fs::read_dir(site.path("lake/db/t").join(folder)));
    let before: Vec<_> = (folders.into_iter().flatten().flatten())
        .map(|entry| entry.unwrap().path())
        .map(|file| (std::fs::read(&file).unwrap(), file.metadata().unwrap().modified().unwrap(), file))
        .collect();
    let lakeward = site.open();
    lakeward.ensure_ready().unwrap();
    site.sql("CREATE TRIGGER crash BEFORE UPDATE OF running ON jobs WHEN NOT new.running BEGIN SELECT raise(FAIL, 'crash'); END");
    assert!(lakeward.jobs.wait(&actor(), &start(&lakeward, "t", request), Duration::MAX).is_err());
    site.sql("DROP TRIGGER crash");
    let deleted: Vec<_> = before.into_iter().filter(|(.., file)| !file.exists()).collect();
    for (content, modified, file) in &deleted {
        std::fs::write(file, content).unwrap();
        std::fs::File::open(file).unwrap().set_modified(*modified).unwrap();
    }
    deleted.into_iter().map(|(.., file)| file).collect()
}

/// The newest job, after a server has started.
fn restart(site: &Site) -> Job {
    let (lakeward, _) = site.open_timed(server(site, 1));
    lakeward.jobs.tend(&actor()).unwrap();
    ended(&lakeward, &lakeward.jobs.list(&actor(), Paging::ALL).unwrap().items[0].id)
}

#[test]
fn an_expiry_that_died_is_finished_once_its_table_is_not_paused() {
    let site = Site::new();
    site.done(&compact());
    let left = die_while_deleting(&site, &expire_all());
    site.open().policies.pause(&actor(), "lake.db", "").unwrap();
    assert!(restart(&site).actor == actor() && left.len() > 2 && left.iter().all(|file| file.exists()));

    site.open().policies.resume(&actor(), "lake.db", "").unwrap();
    site.table.append(&rows(20..30)).unwrap();
    let job = restart(&site);
    assert!(matches!(job.receipt.unwrap().detail, ReceiptDetail::Files { files, .. } if files == left.len() as u64));
    assert!(left.iter().all(|file| !file.exists()));
    assert_eq!(
        (site.summary().snapshots, restart(&site).id),
        (2, job.id),
        "nothing newer expires, and it is done once"
    );
    assert!(site.open().tables.open(&actor(), &site.id, None).unwrap().check(true).unwrap().whole);
}

#[test]
fn a_resumed_expiry_deletes_nothing_under_a_hold_or_after_its_commit_was_taken_back() {
    let hold = |site: &Site| drop(site.done(&Request::Hold(HoldRequest { name: "case".into(), ..Default::default() })));
    let take_back = |site: &Site| {
        site.open().jobs.list(&actor(), Paging::ALL).unwrap();
        std::fs::copy(
            site.path("lake/db/t/metadata/v4.metadata.json"),
            site.path("lake/db/t/metadata/v6.metadata.json"),
        )
        .unwrap();
        assert_eq!(site.summary().snapshots, 3);
    };
    for meanwhile in [&hold as &dyn Fn(&Site), &take_back] {
        let site = Site::new();
        site.done(&compact());
        let left = die_while_deleting(&site, &expire_all());
        meanwhile(&site);
        let job = restart(&site);
        assert_eq!((job.state, job.actor.via), (JobState::Refused, Via::System));
        assert!(left.iter().all(|file| file.exists()));
    }
}

#[test]
fn a_resumed_clean_up_that_is_cancelled_while_it_waits_is_not_ordered_again() {
    let site = Site::new();
    site.done(&compact());
    let left = die_while_deleting(&site, &expire_all());
    let stopped = Lakeward::open(server(&site, 1)).unwrap();
    stopped.jobs.shut_down();
    stopped.jobs.tend(&actor()).unwrap();
    let waiting = stopped.jobs.list(&actor(), Paging::ALL).unwrap().items.remove(0);
    assert!(waiting.resumes.is_some() && waiting.state == JobState::Queued);
    stopped.jobs.cancel(&actor(), &waiting.id).unwrap();
    assert!(restart(&site).id == waiting.id && left.iter().all(|file| file.exists()));
}

/// A request that would delete both of two old, stray files, of which one appears after its job has died.
fn assert_resumes_with_the_shown_files(site: &Site, request: &Request) {
    let shown = old_file(site, "shown");
    assert_eq!(die_while_deleting(site, request), std::slice::from_ref(&shown));
    let later = old_file(site, "later");
    assert_eq!(restart(site).state, JobState::Done);
    assert_eq!((shown.exists(), later.exists()), (false, true));
}

#[test]
fn a_resumed_orphan_removal_takes_only_the_files_that_its_plan_showed() {
    assert_resumes_with_the_shown_files(&Site::new(), &Request::Orphans(OrphansRequest::default()));
}

#[test]
fn a_resumed_vacuum_takes_only_the_files_that_its_plan_showed() {
    assert_resumes_with_the_shown_files(&delta_site(), &Request::Expire(Default::default()));
}

#[test]
fn a_dead_vacuum_is_resumed_though_its_table_was_away_when_it_was_settled() {
    let site = delta_site();
    let stray = old_file(&site, "stray");
    die_while_deleting(&site, &Request::Expire(Default::default()));
    let lakeward = site.open();
    std::fs::rename(site.path("lake/db"), site.path("away")).unwrap();
    let dead = lakeward.jobs.list(&actor(), Paging::ALL).unwrap().items.remove(0);
    assert!(dead.error.unwrap().message.contains("some of the files done"));

    std::fs::rename(site.path("away"), site.path("lake/db")).unwrap();
    assert_eq!((restart(&site).state, stray.exists()), (JobState::Done, false));
}

fn old_file(site: &Site, name: &str) -> PathBuf {
    let file = site.path(&format!("lake/db/t/data/{name}.parquet"));
    std::fs::File::create(&file).unwrap().set_modified(std::time::UNIX_EPOCH + Duration::from_secs(1)).unwrap();
    file
}

/// Its db.t is an empty Delta table.
fn delta_site() -> Site {
    let site = Site::new();
    std::fs::remove_dir_all(site.path("lake/db/t")).unwrap();
    for folder in ["data", "_delta_log"] {
        std::fs::create_dir_all(site.path("lake/db/t").join(folder)).unwrap();
    }
    let schema =
        json!({"type": "struct", "fields": [{"name": "id", "type": "long", "nullable": true, "metadata": {}}]});
    let protocol = json!({"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}});
    let metadata = json!({"metaData": {
        "id": "t", "format": {"provider": "parquet", "options": {}}, "schemaString": schema.to_string(),
        "partitionColumns": [], "configuration": {},
    }});
    let commit = site.path(&format!("lake/db/t/_delta_log/{:020}.json", 0));
    std::fs::write(commit, format!("{protocol}\n{metadata}\n")).unwrap();
    site
}
