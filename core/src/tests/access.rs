//! Roles, tokens, and what is recorded of sign-ins and row views.

use lakeward_model::{ActionKind, ErrorKind, FilesQuery, HistoryQuery, RowsQuery, TablesQuery, Window, text::DAY_MS};

use super::*;
use crate::{Access, Identity};

const PAGE: Window = Window { offset: 0, limit: 5 };

#[test]
fn a_role_in_one_namespace_shows_nothing_of_another() {
    let site = Site::new();
    create_table(&site.dir.path().join("lake/other/u")).append(&rows(0..1)).unwrap();
    let (lakeward, outsider) = (site.open(), person("outsider", "admin@lake.other rows"));
    let job = site.done(&compact());
    lakeward.watcher.sync(&actor(), None, false).unwrap();

    let list = lakeward.tables.list(&outsider, &TablesQuery::default()).unwrap();
    assert_eq!((list.tables.total, list.namespaces), (1, vec![("other".to_owned(), 1)]));
    assert_eq!(lakeward.navigation(&outsider, &[]).unwrap().tables.len(), 1);
    let absent = lakeward.tables.open(&outsider, &TableId("lake.db.x".into()), None).err().unwrap();
    assert_eq!(
        lakeward.tables.open(&outsider, &site.id, None).err().unwrap().message,
        absent.message.replace("db.x", "db.t")
    );
    assert_eq!(lakeward.jobs.list(&outsider, Paging::ALL).unwrap().total, 0);
    assert_eq!(lakeward.jobs.get(&outsider, &job.id).unwrap_err().kind, ErrorKind::NotFound);
    let entries = lakeward.ledger.list(&outsider, &LedgerQuery::default()).unwrap().items;
    assert!(!entries.is_empty() && entries.iter().all(|entry| entry.record.table.name == "other.u"));
    let everything = lakeward.evidence.export(&outsider, &Default::default(), lakeward_model::EvidenceFormat::Csv);
    assert_eq!(everything.unwrap_err().kind, ErrorKind::Denied);
    assert_eq!(lakeward.directory.attach_new_in(&outsider, 0, "db.new").unwrap_err().kind, ErrorKind::Denied);
    assert!(lakeward.directory.attach_new_in(&outsider, 0, "other.new").is_ok());
}

#[test]
fn values_and_bounds_need_their_own_permission_and_are_recorded() {
    let site = Site::new();
    let lakeward = site.open();
    let [admin, reader] = ["admin", "viewer rows@lake.db"]
        .map(|grants| lakeward.tables.open(&person("a", grants), &site.id, None).unwrap());
    let filtered = RowsQuery { filter: Some("id = 7".into()), ..RowsQuery::default() };
    assert_eq!(admin.rows(&filtered, PAGE).unwrap_err().kind, ErrorKind::Denied);
    assert_eq!(admin.count(&filtered).unwrap_err().kind, ErrorKind::Denied);
    assert_eq!(admin.count(&RowsQuery::default()), Ok(20));
    let probing = Request::Compact(CompactRequest { filter: filtered.filter.clone(), ..CompactRequest::default() });
    assert_eq!(lakeward.planner.plan(&person("a", "admin"), &site.id, &probing).unwrap_err().kind, ErrorKind::Denied);
    let file = admin.files(&FilesQuery::default()).files.items.remove(0);
    let bounds =
        [&admin, &reader].map(|table| table.file(&file.manifest, &file.path).unwrap().columns[0].upper.is_some());
    assert_eq!(bounds, [false, true]);

    (0..2).for_each(|_| assert_eq!(reader.rows(&filtered, PAGE).unwrap().rows.len(), 1));
    let records = site.records();
    assert_eq!(records.iter().map(|record| record.action).collect::<Vec<_>>(), [ActionKind::ViewRows; 2]);
    assert!(records[1].summary.ends_with("where id = ?."), "{}", records[1].summary);

    reader.rows(&RowsQuery { filter: Some("id = 8".into()), ..RowsQuery::default() }, PAGE).unwrap();
    assert_eq!(site.records().len(), 3, "a look at another row is another view");
}

#[test]
fn no_row_is_shown_if_the_ledger_cannot_be_written() {
    let site = Site::new();
    site.sql("PRAGMA user_version = 99");
    let table = site.open().tables.open(&person("a", "viewer rows"), &site.id, None).unwrap();
    assert!(table.rows(&RowsQuery::default(), PAGE).unwrap_err().message.contains("state database"));
}

#[test]
fn a_denied_change_makes_no_job_and_is_recorded() {
    let site = Site::new();
    let error = site.open().jobs.start(&person("a", "auditor"), &site.id, &compact(), &because("try")).unwrap_err();
    assert_eq!((error.kind, site.events(), site.summary().data_files), (ErrorKind::Denied, vec!["refused"], 2));
    assert_eq!(site.open().jobs.list(&actor(), Paging::ALL).unwrap().total, 0);
}

#[test]
fn a_token_works_until_it_expires_or_is_revoked_and_is_stored_hashed() {
    let site = Site::new();
    let (lakeward, clock) = site.open_timed(site.settings());
    let issue =
        |name| lakeward.accounts.issue_token(&actor(), name, &person("", "auditor@lake").grants, DAY_MS).unwrap();
    let ((first, revoked), (_, expiring)) = (issue("one"), issue("two"));
    let signed_in = lakeward.accounts.sign_in_with_token(&revoked, Via::Browser).unwrap();
    assert_eq!((signed_in.name.as_str(), &signed_in.grants), ("one", &first.grants));
    let other_ending = format!("{}{}", &revoked[..17], &expiring[17..]);
    for wrong in ["", "lwt_", &revoked[..revoked.len() - 1], &other_ending] {
        assert_eq!(
            lakeward.accounts.sign_in_with_token(wrong, Via::Api).unwrap_err().kind,
            ErrorKind::Denied,
            "{wrong}"
        );
    }
    site.open().accounts.revoke_token(&actor(), &first.id).unwrap();
    assert!(lakeward.accounts.sign_in_with_token(&revoked, Via::Api).is_err());
    assert_eq!(lakeward.accounts.is_still_signed_in(&signed_in), Ok(false));
    clock.advance(DAY_MS - 1);
    (0..3).for_each(|_| assert!(lakeward.accounts.sign_in_with_token(&expiring, Via::Api).is_ok()));
    clock.advance(1);
    assert!(lakeward.accounts.sign_in_with_token(&expiring, Via::Api).is_err());

    let actions: Vec<_> = site.records().iter().map(|record| record.action.name()).collect();
    assert_eq!(actions, ["token", "token", "sign-in", "token", "sign-in"]);
    let files = std::fs::read_dir(site.state_dir()).unwrap().map(|file| std::fs::read(file.unwrap().path()).unwrap());
    let stored = String::from_utf8_lossy(&files.flatten().collect::<Vec<_>>()).into_owned();
    assert!(stored.contains(&first.id) && !stored.contains(&revoked[17..]));
}

#[test]
fn an_admin_grants_only_within_their_own_scope() {
    let site = Site::new();
    create_table(&site.path("lake/db/eu/u"));
    let (lakeward, admin) = (site.open(), person("a", "admin@lake.db operator rows@lake.db"));
    let issue = |actor: &Actor, grants| lakeward.accounts.issue_token(actor, "t", &person("", grants).grants, DAY_MS);
    for wider in ["viewer", "viewer@lake", "viewer@lake.dbx", "viewer@lake.db rows"] {
        assert_eq!(issue(&admin, wider).unwrap_err().kind, ErrorKind::Denied, "{wider}");
    }
    let (own, global) =
        (issue(&admin, "admin@lake.db.eu rows@lake.db").unwrap().0, issue(&actor(), "admin").unwrap().0);
    assert_eq!(lakeward.accounts.tokens(&admin).unwrap(), [own]);
    assert_eq!(lakeward.accounts.revoke_token(&admin, &global.id).unwrap_err().kind, ErrorKind::NotFound);
}

#[test]
fn groups_give_roles_and_a_change_of_them_is_recorded_once() {
    let site = Site::new();
    let groups = [("ops".to_owned(), person("", "operator@lake").grants)].into();
    let lakeward =
        Lakeward::open(Settings { access: Access { groups, ..Access::default() }, ..site.settings() }).unwrap();
    (0..2).for_each(|_| lakeward.accounts.record_roles(&actor()).unwrap());
    let sign_in = |group: &str| {
        lakeward.accounts.sign_in_with_provider(Identity {
            subject: "7".into(),
            name: "a".into(),
            groups: vec![group.into()],
        })
    };
    assert_eq!(sign_in("ops").unwrap().grants, person("", "operator@lake").grants);
    assert_eq!(sign_in("OPS").unwrap_err().kind, ErrorKind::Denied);
    site.open().accounts.record_roles(&actor()).unwrap();
    let records: Vec<_> =
        site.records().iter().map(|record| format!("{} {}", record.action.name(), record.event.name())).collect();
    assert_eq!(records, ["roles done", "sign-in done", "sign-in refused", "roles done"]);
}

#[test]
fn a_secret_property_reaches_no_view_plan_or_record() {
    let site = Site::new();
    let lakeward = site.open();
    for value in ["hunter2-a", "hunter2-b"] {
        lakeward.watcher.sync(&actor(), None, false).unwrap();
        let change = lakeward_iceberg::Alteration::Property { key: "s3.secret-access-key".into(), value: value.into() };
        site.table.reload().unwrap().alter(&change).unwrap();
    }
    let refusal = lakeward
        .jobs
        .start(&actor(), &site.id, &evolve("SET TBLPROPERTIES ('db.password' = 'hunter2')"), &because("x"))
        .unwrap_err();
    let (table, unset) = (
        lakeward.tables.open(&actor(), &site.id, None).unwrap(),
        evolve("UNSET TBLPROPERTIES ('s3.secret-access-key')"),
    );
    let shown = [
        format!("{:?}", table.properties()),
        format!("{:?}", table.history(&HistoryQuery::default())),
        format!("{:?}", table.raw_metadata(None, Paging::ALL)),
        format!("{:?}", lakeward.planner.plan(&actor(), &site.id, &unset)),
        format!("{refusal:?} {:?}", site.done(&unset)),
        lakeward.evidence.export(&actor(), &Default::default(), lakeward_model::EvidenceFormat::Json).unwrap().1,
    ];
    for text in shown {
        assert!(text.contains("s3.secret-access-key") && !text.contains("hunter2"), "{text}");
    }
    assert!(site.records().iter().any(|record| record.summary.contains("from (hidden) to (hidden)")));
}
