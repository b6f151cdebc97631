//! The hash chain and the stored formats.

use lakeward_model::{ActionKind, JobId, JobState, LedgerEvent};

use super::*;

fn note(lakeward: &Lakeward, reason: &str) {
    let table = lakeward_model::TableStamp { source: None, name: "t".into(), location: "/t".into(), uuid: None };
    let record = LedgerRecord::new(0, &actor(), ActionKind::Acknowledge, table, String::new());
    lakeward.state.append(LedgerRecord { reason: reason.into(), ..record }).unwrap();
}

#[test]
fn processes_that_start_together_write_one_chain() {
    let site = Site::new();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let lakeward = site.open();
                (0..5).for_each(|_| note(&lakeward, "together"));
            });
        }
    });
    let verification = site.open().evidence.verify_ledger(&actor()).unwrap();
    assert_eq!((verification.entries, verification.broken), (20, None));
}

#[test]
fn verification_names_the_first_entry_that_was_tampered_with() {
    for (tampering, verdict) in [
        ("UPDATE ledger SET record = json_set(record, '$.reason', 'forged') WHERE sequence = 2", "Entry 2 was altered"),
        ("DELETE FROM ledger WHERE sequence = 2", "Entry 2 is missing"),
        (
            "DELETE FROM ledger WHERE sequence = 2; UPDATE ledger SET sequence = 2 WHERE sequence = 3",
            "Entry 2 does not follow",
        ),
        (
            "UPDATE ledger SET sequence = -sequence WHERE sequence > 1; UPDATE ledger SET sequence = 5 + sequence WHERE sequence < 0",
            "Entry 2 does not follow",
        ),
    ] {
        let site = Site::new();
        ["one", "two", "three"].into_iter().for_each(|reason| note(&site.open(), reason));
        site.sql(tampering);
        let verification = site.open().evidence.verify_ledger(&actor()).unwrap();
        assert!(verification.entries == 1 && verification.broken.unwrap().starts_with(verdict), "{tampering}");
    }
}

#[test]
fn filters_treat_their_input_as_text() {
    let site = Site::new();
    let lakeward = site.open();
    ["100% sure", "it's '; DROP TABLE ledger; --", "日本語"].into_iter().for_each(|reason| note(&lakeward, reason));
    site.run(&lakeward, &compact(), &because("Small files"));
    let total = |query: LedgerQuery| lakeward.ledger.list(&actor(), &query).unwrap().total;
    let search = |text: &str| total(LedgerQuery { search: Some(text.into()), ..LedgerQuery::default() });
    assert_eq!(["%", "'; drop", "本", "small", "_"].map(search), [1, 1, 1, 2, 0]);
    assert_eq!(
        total(LedgerQuery { table: Some(site.id.clone()), event: Some(LedgerEvent::Done), ..LedgerQuery::default() }),
        1
    );
    assert_eq!(total(LedgerQuery { action: Some(ActionKind::Acknowledge), ..LedgerQuery::default() }), 3);
}

#[test]
fn a_database_from_a_later_release_is_left_as_it_is() {
    let site = Site::new();
    site.sql("PRAGMA user_version = 99");
    let error = site.open().jobs.start(&actor(), &site.id, &compact(), &because("try")).unwrap_err();
    assert!(error.message.contains("format version 99") && error.message.contains("Upgrade Lakeward"), "{error}");
    assert_eq!(site.summary().data_files, 2);
}

/// The fixture is a dump of a version 1 database with every kind of record. It must never change.
#[test]
fn a_version_1_database_opens_whole() {
    let site = Site::new();
    site.sql(include_str!("state-version-1.sql"));
    let lakeward = site.open();
    let verification = lakeward.evidence.verify_ledger(&actor()).unwrap();
    assert_eq!((verification.entries, verification.broken), (10, None));
    let actions: Vec<_> = site
        .records()
        .iter()
        .filter(|record| record.event != LedgerEvent::Intent)
        .map(|record| record.action.name())
        .collect();
    assert_eq!(actions, ["acknowledge", "rollback", "rollback", "compact", "expire", "rollback"]);
    let jobs = lakeward.jobs.list(&actor(), Paging::ALL).unwrap().items;
    assert_eq!(
        jobs.iter().map(|job| job.state).collect::<Vec<_>>(),
        [JobState::Refused, JobState::Done, JobState::Done, JobState::Done, JobState::Done]
    );
    assert_eq!(jobs[3].request, Request::Undo { job: JobId(jobs[4].id.0.clone()) });

    site.run(&lakeward, &compact(), &because("the chain goes on"));
    assert_eq!(lakeward.evidence.verify_ledger(&actor()).unwrap().entries, 12);
}

#[test]
fn no_backup_goes_where_a_clean_up_would_delete_it() {
    let site = Site::new();
    let refusal = site.open().back_up(&actor(), &site.path("lake/db/t/data/backup.db")).unwrap_err();
    assert!(refusal.message.contains("lies in the table") && !site.path("lake/db/t/data/backup.db").exists());
}
