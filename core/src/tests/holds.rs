//! Legal holds, as every process sees them.

use lakeward_model::{ErrorKind, HoldRequest, OrphansRequest, RefRequest, RowsQuery};

use super::*;

fn hold(request: HoldRequest) -> Request {
    Request::Hold(HoldRequest { name: "case".into(), ..request })
}

fn release() -> Request {
    hold(HoldRequest { release: true, ..HoldRequest::default() })
}

#[test]
fn a_hold_on_the_table_blocks_each_deletion_until_an_admin_releases_it() {
    let site = Site::new();
    std::fs::write(site.text("lake/db/t/data/stray"), "x").unwrap();
    let orphans = |quarantine| {
        Request::Orphans(OrphansRequest {
            older_than: Some("0s".parse().unwrap()),
            force: true,
            quarantine,
            ..Default::default()
        })
    };
    site.run(&site.open_timed(site.settings()).0, &orphans(Some(site.text("held"))), &because("test"));
    let folder = std::fs::read_dir(site.text("held")).unwrap().next().unwrap().unwrap().path().display().to_string();
    let planned = site.open().planner.plan(&actor(), &site.id, &expire_all()).unwrap().id;
    site.done(&hold(HoldRequest::default()));

    let unset = evolve("UNSET TBLPROPERTIES ('lakeward.hold.case')");
    for request in [expire_all(), orphans(None), Request::Quarantine { folder, purge: true }, unset] {
        let error = site.run(&site.open(), &request, &because("try")).error.unwrap();
        assert!(error.message.contains("hold"), "{request:?}: {error}");
    }
    assert!(
        site.run(&site.open(), &expire_all(), &Confirmation { plan: Some(planned), ..because("try") }).error.is_some()
    );
    assert_eq!(
        site.open().planner.plan(&person("a", "operator"), &site.id, &release()).unwrap_err().kind,
        ErrorKind::Denied
    );
    site.done(&release());
    site.done(&expire_all());
    assert_eq!(site.snapshots().len(), 1);
}

#[test]
fn a_held_snapshot_keeps_its_rows_through_a_compaction_and_an_expiry() {
    for tag in [false, true] {
        let site = Site::new();
        let first = site.snapshots()[0].to_string();
        site.done(&hold(HoldRequest { snapshot: Some(first.clone()), tag, ..HoldRequest::default() }));
        site.done(&compact());
        site.done(&expire_all());
        assert_eq!(site.snapshots().len(), 2);
        let held = site.open().tables.open(&actor(), &site.id, Some(&first)).unwrap();
        assert_eq!(held.count(&RowsQuery { filter: Some("id <> 3".into()), ..RowsQuery::default() }), Ok(9));
        if tag {
            let drop = Request::Tag(RefRequest { name: "hold-case".into(), drop: true, ..RefRequest::default() });
            assert!(
                site.open()
                    .planner
                    .plan(&actor(), &site.id, &drop)
                    .unwrap_err()
                    .message
                    .contains("backs the legal hold")
            );
            assert!(site.summary().refs.iter().any(|known| known.max_ref_age_ms == Some(i64::MAX)));
        }
    }
}
