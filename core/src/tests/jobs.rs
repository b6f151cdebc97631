//! Starting, refusing, cancelling and settling jobs.

use std::{
    sync::{Arc, Barrier, Mutex},
    time::Duration,
};

use lakeward_model::{
    ActionKind, Confirmation, ErrorKind, HistoryEntry, HistoryQuery, JobId, JobState, Paging, ReceiptDetail, Request,
};
use lakeward_storage::{Clock, Store, SystemClock};

use super::*;

/// Holds the first job's thread at its first look at the time, until the test lets it go.
pub(super) struct Gate {
    pub(super) starter: std::thread::ThreadId,
    pub(super) barrier: Mutex<Option<Arc<Barrier>>>,
}

impl Clock for Gate {
    fn now_ms(&self) -> i64 {
        let barrier = self.barrier.lock().unwrap().take_if(|_| std::thread::current().id() != self.starter);
        barrier.iter().for_each(|barrier| _ = (barrier.wait(), barrier.wait()));
        SystemClock.now_ms()
    }

    fn sleep(&self, span: Duration) {
        SystemClock.sleep(span);
    }
}

/// Runs `meanwhile` while a compaction is under way in another Lakeward, and returns that job.
fn during_a_job(site: &Site, meanwhile: impl FnOnce(&JobId)) -> Job {
    let barrier = Arc::new(Barrier::new(2));
    let gate = Gate { starter: std::thread::current().id(), barrier: Mutex::new(Some(barrier.clone())) };
    let lakeward = Lakeward::open_with(site.settings(), Store::local(), Arc::new(gate)).unwrap();
    let job = lakeward.jobs.start(&actor(), &site.id, &compact(), &because("first")).unwrap();
    barrier.wait();
    meanwhile(&job);
    barrier.wait();
    lakeward.jobs.wait(&actor(), &job, Duration::MAX).unwrap()
}

#[test]
fn a_job_records_its_intent_and_then_its_receipt() {
    let site = Site::new();
    let lakeward = site.open();
    let plan = lakeward.planner.plan(&actor(), &site.id, &compact()).unwrap();
    assert!(!site.state_dir().exists(), "planning stores nothing");
    let job =
        site.run(&lakeward, &compact(), &Confirmation { plan: Some(plan.id.clone()), ..because(" too many files ") });

    assert_eq!((job.state, job.table_id.as_ref(), site.summary().data_files), (JobState::Done, Some(&site.id), 1));
    let [intent, done] = site.records().try_into().unwrap();
    assert_eq!(site.events(), ["intent", "done"]);
    assert_eq!((intent.summary, intent.confirmation.unwrap().plan), (plan.preview.summary, Some(plan.id)));
    assert_eq!(
        (done.actor, done.reason.as_str(), done.receipt, done.table.uuid),
        (actor(), "too many files", job.receipt, site.summary().uuid)
    );
    let head = lakeward
        .tables
        .open(&actor(), &site.id, None)
        .unwrap()
        .snapshot(site.summary().current.unwrap(), Paging::ALL)
        .unwrap();
    assert!(head.summary.contains(&("lakeward.job".into(), job.id.0)));
}

#[test]
fn refusals_and_failures_are_jobs_in_the_ledger_too() {
    let site = Site::new();
    let lakeward = site.open();
    let stale = site.run(&lakeward, &compact(), &Confirmation { plan: Some("1-abc".into()), ..because("stale") });
    let unknown_target = site.run(&lakeward, &Request::rollback("nowhere"), &because("typo"));
    let file = lakeward.tables.open(&actor(), &site.id, None).unwrap().files(&Default::default()).files.items.remove(0);
    std::fs::write(&file.path, "not Parquet").unwrap();
    let failed = site.run(&lakeward, &compact(), &because("damaged"));

    let kinds = [stale, unknown_target, failed].map(|job| job.error.unwrap().kind);
    assert_eq!(kinds, [ErrorKind::Stale, ErrorKind::NotFound, ErrorKind::Failed]);
    assert_eq!(site.events(), ["refused", "refused", "intent", "failed"]);
    assert!(site.records()[3].summary.contains(&file.path));
    assert_eq!(
        lakeward.jobs.start(&actor(), &site.id, &compact(), &because("  ")).unwrap_err().kind,
        ErrorKind::Invalid
    );
}

#[test]
fn read_only_is_enforced_here_whatever_the_front_end_offers() {
    let site = Site::new();
    site.table.overwrite(&[], &rows(0..1)).unwrap();
    let flagged = site.summary().current.unwrap().to_string();
    let lakeward = Lakeward::open(Settings { read_only: true, ..site.settings() }).unwrap();
    let summary = lakeward.tables.open(&actor(), &site.id, None).unwrap().summary();
    assert!(
        ActionKind::all()
            .filter(|action| action.is_on_table() && summary.format.has(*action))
            .all(|action| summary.why_unavailable(action).is_some())
    );

    assert_eq!(site.run(&lakeward, &Request::Expire(Default::default()), &because("try")).state, JobState::Refused);
    assert_eq!(
        lakeward.incidents.acknowledge_change(&actor(), &site.id, &flagged, "try").unwrap_err().kind,
        ErrorKind::Refused
    );
    assert_eq!(site.events(), ["refused", "refused"]);
    assert_eq!((site.summary().metadata_file, site.summary().findings.len()), (summary.metadata_file, 1));
}

#[test]
fn without_a_ledger_nothing_changes_but_looking_works() {
    let site = Site::new();
    std::fs::write(site.state_dir(), "a file in the folder's place").unwrap();
    assert_eq!(
        site.open().jobs.start(&actor(), &site.id, &compact(), &because("try")).unwrap_err().kind,
        ErrorKind::Failed
    );
    assert_eq!(site.summary().data_files, 2);

    let site = Site::new();
    site.run(&site.open(), &Request::Expire(Default::default()), &because("creates the database"));
    site.sql("CREATE TRIGGER full BEFORE INSERT ON ledger BEGIN SELECT raise(FAIL, 'disk full'); END");
    let lakeward = site.open();
    let job = lakeward.jobs.start(&actor(), &site.id, &compact(), &because("try")).unwrap();
    assert!(lakeward.jobs.wait(&actor(), &job, Duration::MAX).unwrap_err().message.contains("disk full"));
    assert_eq!(site.summary().data_files, 2);
}

#[test]
fn changes_to_one_table_exclude_each_other_across_processes() {
    let site = Site::new();
    let first = during_a_job(&site, |first| {
        let other = site.open();
        assert_eq!(other.navigation(&actor(), &[]).unwrap().running_jobs, 1);
        let second = site.run(&other, &compact(), &because("second"));
        assert!(second.error.unwrap().message.starts_with(&format!("Job {first} is changing this table")));
    });
    assert_eq!((first.state, site.summary().snapshots), (JobState::Done, 3));
}

#[test]
fn a_job_can_be_cancelled_from_another_process() {
    let site = Site::new();
    let job = during_a_job(&site, |job| site.open().jobs.cancel(&actor(), job).unwrap());
    assert_eq!((job.state, site.summary().snapshots), (JobState::Cancelled, 2));
    assert_eq!(site.events(), ["cancel_requested", "intent", "cancelled"]);
    assert_eq!(std::fs::read_dir(site.dir.path().join("lake/db/t/data")).unwrap().count(), 2);
}

#[test]
fn a_job_that_died_after_its_commit_is_found_done_by_the_next_process() {
    let site = Site::new();
    let lakeward = site.open();
    site.run(&lakeward, &Request::Expire(Default::default()), &because("creates the database"));
    // The commit lands, but the bookkeeping after it does not.
    site.sql("CREATE TRIGGER crash BEFORE UPDATE OF running ON jobs WHEN NOT new.running BEGIN SELECT raise(FAIL, 'crash'); END");
    let by_file = lakeward.directory.attach(&site.summary().metadata_file, None).unwrap();
    let id = lakeward.jobs.start(&actor(), &by_file, &compact(), &because("dies")).unwrap();
    assert!(lakeward.jobs.wait(&actor(), &id, Duration::MAX).is_err());
    site.sql("DROP TRIGGER crash");
    let committed = site.summary().current.unwrap();
    site.table.append(&rows(20..30)).unwrap();

    let job =
        Lakeward::open(Settings { sources: Vec::new(), ..site.settings() }).unwrap().jobs.get(&actor(), &id).unwrap();
    assert_eq!(job.state, JobState::Done);
    assert!(matches!(job.receipt.unwrap().detail, ReceiptDetail::Compact { snapshot, .. } if snapshot == committed));
    assert_eq!(site.events()[2..], ["intent", "done"]);
    assert_eq!(site.run(&lakeward, &compact(), &because("reads the output")).state, JobState::Done);
    assert_eq!(site.summary().rows, 30);
}

#[test]
fn a_job_that_died_before_its_commit_is_found_failed() {
    let site = Site::new();
    let id = site.run(&site.open(), &Request::Expire(Default::default()), &because("nothing to do")).id;
    site.sql("UPDATE jobs SET running = 1, job = json_set(job, '$.state', 'running', '$.receipt', null)");
    let job = site.open().jobs.get(&actor(), &id).unwrap();
    assert!(job.state == JobState::Failed && job.error.unwrap().message.contains("before it committed"));
}

#[test]
fn a_rollback_is_attributed_in_history_and_undone_by_its_job() {
    let site = Site::new();
    let (lakeward, before) = (site.open(), site.summary());
    let reader = lakeward.tables.open(&actor(), &site.id, None).unwrap();
    let parent = reader.snapshot(before.current.unwrap(), Paging::ALL).unwrap().commit.parent.unwrap();
    let rollback = site.run(&lakeward, &Request::rollback(parent.to_string()), &because("bad load"));
    assert_eq!(site.summary().rows, 10);
    let newest =
        lakeward.tables.open(&actor(), &site.id, None).unwrap().history(&HistoryQuery::default()).rows.items.remove(0);
    assert!(matches!(newest.entry, HistoryEntry::Event(event) if event.summary == "by operator in Lakeward"));

    assert_eq!(site.run(&site.open(), &rollback.undo().unwrap(), &because("it was fine")).state, JobState::Done);
    assert_eq!(site.summary().current, before.current);
}

#[test]
fn an_acknowledged_commit_is_no_longer_a_finding() {
    let site = Site::new();
    let ordinary = site.summary().current.unwrap().to_string();
    site.table.overwrite(&[], &rows(0..1)).unwrap();
    let key = site.summary().findings[0].history_key.clone().unwrap();
    assert_eq!(
        site.open().incidents.acknowledge_change(&actor(), &site.id, &ordinary, "no flag").unwrap_err().kind,
        ErrorKind::NotFound
    );
    site.open().incidents.acknowledge_change(&actor(), &site.id, &key, "planned purge").unwrap();

    assert_eq!(site.summary().findings, []);
    let history = site.open().tables.open(&actor(), &site.id, None).unwrap().history(&HistoryQuery::default());
    assert_eq!(history.rows.items[0].flags()[0].acknowledged.as_ref().unwrap().reason, "planned purge");
}
