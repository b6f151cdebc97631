//! Files that Lakeward has written, and that every later one must read. They never change: a new version adds its own.

use lakeward_model::{ApprovalState, Change, Grant, JobId, JobState, Loss, LossUnit, SnapshotId};

use super::*;
use crate::verify_bundle;

const PUBLIC_KEY: &str = "93802883d9a1a8f445e7f5b0358ab5f89a8fb1c627ee027e3b8c69878fbb7be9";
/// It opens nothing but the stored database.
const TOKEN: &str = "lwt_f632995e9609_d8804c2c6fec991000a6591d3da7f621a6230ae3fb0d1ea4960c04c476e3d3cf";
const WRITTEN_MS: i64 = 1_798_192_557_000;
const FIRST_COMMIT: SnapshotId = SnapshotId(8_744_148_772_449_468_547);

fn version_2() -> (Site, Lakeward) {
    let site = Site::new();
    site.sql(include_str!("state-version-2.sql"));
    let lakeward = Lakeward::open_with(site.settings(), Store::local(), Arc::new(ManualClock::new(WRITTEN_MS)));
    (site, lakeward.unwrap())
}

#[test]
fn a_version_2_database_keeps_its_observations_and_its_chain_goes_on() {
    let (site, lakeward) = version_2();
    let changes: Vec<_> = site.records().into_iter().filter_map(|record| Some(record.observation?.change)).collect();
    assert_eq!(
        changes.iter().map(Change::name).collect::<Vec<_>>().join(" "),
        "began schema setting setting setting setting property commit commit ref schema expired setting property ref"
    );
    let first = changes.iter().find_map(Change::commit).unwrap();
    assert_eq!((first.id, first.says.user.as_deref()), (FIRST_COMMIT, Some("author")));
    assert_eq!(lakeward.jobs.list(&actor(), Paging::ALL).unwrap().total, 6);
    assert_eq!(lakeward.state.freed_bytes().unwrap(), [("/tmp/sample/lake/db/events".to_owned(), 5185)].into());

    site.done(&compact());
    let verification = lakeward.evidence.verify_ledger(&actor()).unwrap();
    assert_eq!((verification.entries, verification.broken), (35, None));
}

#[test]
fn a_version_2_database_keeps_its_token_and_its_approval() {
    let (_site, lakeward) = version_2();
    let bearer = lakeward.accounts.sign_in_with_token(TOKEN, Via::Api).unwrap();
    assert_eq!((bearer.name.as_str(), Grant::list(&bearer.grants).as_str()), ("auditor", "auditor@lake.db"));

    let approval = lakeward.approvals.get(&actor(), "c8ceeff874c1").unwrap();
    assert_eq!((approval.state, approval.request), (ApprovalState::Used, Request::rollback(FIRST_COMMIT)));
    assert_eq!(approval.greatest_loss, Some(Loss { amount: 10, unit: LossUnit::Rows }));
    assert_eq!([approval.author.name, approval.decision.unwrap().by.name], ["author", "approver"]);
}

#[test]
fn a_version_3_database_keeps_its_policy_run_pause_notice_and_waiting_job() {
    let site = Site::new();
    site.sql(include_str!("state-version-3.sql"));
    let clock = Arc::new(ManualClock::new(1_798_277_120_000));
    let lakeward = Lakeward::open_with(site.settings(), Store::local(), clock).unwrap();
    let policy = lakeward.policies.get(&actor(), "tidy").unwrap().policy;
    assert_eq!((policy.budget.as_deref(), policy.compact.unwrap().min_files_to_save), (Some("1GiB"), Some(3)));
    let run = lakeward.policies.run(&actor(), 1, Paging::ALL).unwrap();
    assert_eq!((run.run.gain.files_saved, &run.steps.items[0].job), (5, &Some(JobId("036ab16b55b2".into()))));
    assert_eq!(lakeward.policies.pauses(&actor()).unwrap()[0].reason, "migration");
    let notice = lakeward.notices.next_delivery(&actor(), "pager").unwrap().unwrap().notice;
    assert_eq!(notice.data.approval.as_deref(), Some("857fba082074"));
    let waiting = lakeward.jobs.get(&actor(), &JobId("916e2f9e8890".into())).unwrap();
    assert_eq!((waiting.state, waiting.request), (JobState::Queued, Request::RewriteManifests(Default::default())));
    let verification = lakeward.evidence.verify_ledger(&actor()).unwrap();
    assert_eq!((verification.entries, verification.broken), (22, None));
}

#[test]
fn a_request_for_approval_that_no_webhook_knew_of_before_the_upgrade_is_told() {
    let site = Site::new();
    site.sql(include_str!("state-version-3.sql"));
    site.sql("DELETE FROM notices; UPDATE cursors SET position = 0");
    let mut settings = site.settings();
    settings.webhooks = vec!["pager".into()];
    let lakeward =
        Lakeward::open_with(settings, Store::local(), Arc::new(ManualClock::new(1_798_277_120_000))).unwrap();
    let notice = lakeward.notices.next_delivery(&actor(), "pager").unwrap().unwrap().notice;
    assert_eq!(notice.data.approval.as_deref(), Some("857fba082074"));
}

#[test]
fn a_version_1_bundle_verifies() {
    let result = verify_bundle("bundle", include_bytes!("bundle-version-1.json"), &[PUBLIC_KEY.to_owned()]).unwrap();
    assert_eq!((result.broken, result.pinned), (None, true));
    let coverage = result.coverage.unwrap();
    assert_eq!((coverage.table.unwrap().name.as_str(), coverage.entries), ("db.events", 30));
}

#[test]
fn a_migrated_ledger_keeps_its_entries_files_and_checkpoint_when_it_is_packed() {
    let (site, lakeward) = version_2();
    std::fs::create_dir(site.path("kept")).unwrap();
    std::fs::write(site.path("kept/checkpoint-000000000033.json"), include_str!("checkpoint-version-1.json")).unwrap();
    let links = || Vec::from_iter(lakeward.state.examine_all(1..=33).unwrap().into_iter().map(|entry| entry.link));
    let (before, listed) = (links(), site.records());
    lakeward.state.pack_old_entries().unwrap();
    site.sql("CREATE TABLE proof (packs CHECK (packs > 0)); INSERT INTO proof SELECT count(*) FROM packs");
    assert!(before.iter().any(|link| !link.files.is_empty()));
    assert_eq!((links(), site.records()), (before, listed));
    let trusted = [PUBLIC_KEY.to_owned()];
    let verdict = lakeward.evidence.verify_with_checkpoints(&actor(), &site.text("kept"), &trusted, Start::FirstEntry);
    assert_eq!(verdict.unwrap().broken, None);
}

#[test]
fn a_version_1_checkpoint_vouches_for_its_ledger() {
    let (site, lakeward) = version_2();
    std::fs::create_dir(site.path("kept")).unwrap();
    std::fs::write(site.path("kept/checkpoint-000000000033.json"), include_str!("checkpoint-version-1.json")).unwrap();
    let fault = || {
        lakeward
            .evidence
            .verify_with_checkpoints(&actor(), &site.text("kept"), &[PUBLIC_KEY.to_owned()], Start::FirstEntry)
            .unwrap()
            .broken
    };
    assert_eq!(fault(), None);
    site.sql("DELETE FROM ledger WHERE sequence = 33");
    assert!(fault().unwrap().starts_with("Entry 33 is missing"));
}
