//! Listing and naming tables.

use lakeward_model::{ErrorKind, TableSort, TablesQuery};

use super::*;

#[test]
fn a_broken_table_does_not_spoil_the_list() {
    let site = Site::new();
    create_table(&site.dir.path().join("lake/a/b/<i>日本.語"));
    let broken = site.dir.path().join("lake/db/broken");
    create_table(&broken);
    std::fs::write(broken.join("metadata/v1.metadata.json"), "{\"format-version\": 2, ").unwrap();

    let lakeward = site.open();
    let list = |query| lakeward.tables.list(&actor(), &query).unwrap().tables.items;
    let rows = list(TablesQuery::default());
    let seen: Vec<_> =
        rows.iter().map(|row| (row.table.qualified(), row.summary.as_ref().map(|summary| summary.rows))).collect();
    assert_eq!(seen, [("a.b.<i>日本.語".into(), Some(0)), ("db.broken".into(), None), ("db.t".into(), Some(20))]);
    assert!(rows[1].error.as_ref().unwrap().contains("v1.metadata.json: it is truncated"));
    assert_eq!(lakeward.tables.open(&actor(), &rows[0].table.id, None).unwrap().summary().table, rows[0].table);

    assert_eq!(list(TablesQuery { sort: TableSort::Rows, ..TablesQuery::default() })[0].table.id, site.id);
    assert_eq!(list(TablesQuery { sort: TableSort::Findings, ..TablesQuery::default() })[0].table.name, "broken");
    assert_eq!(list(TablesQuery { search: Some("DB.".into()), ..TablesQuery::default() }).len(), 2);
    assert_eq!(list(TablesQuery { namespace: Some("a.b".into()), ..TablesQuery::default() }).len(), 1);
}

#[test]
fn tables_of_the_same_name_in_two_sources_stay_apart() {
    let (site, namesake) = (Site::new(), Site::new());
    let lakeward = Lakeward::open(Settings {
        sources: [site.settings().sources, namesake.settings().sources].concat(),
        ..site.settings()
    })
    .unwrap();
    let ids = lakeward
        .tables
        .list(&actor(), &TablesQuery::default())
        .unwrap()
        .tables
        .items
        .into_iter()
        .map(|row| row.table.id);
    let uuids: Vec<_> = ids.map(|id| lakeward.tables.open(&actor(), &id, None).unwrap().summary().uuid).collect();
    assert_eq!(uuids, [site.summary().uuid, namesake.summary().uuid]);
}

#[test]
fn one_table_has_one_ledger_identity_however_it_is_named() {
    let site = Site::new();
    let lakeward = site.open();
    let lake = site.dir.path().join("lake");
    std::os::unix::fs::symlink(&lake, site.dir.path().join("alias")).unwrap();
    let (lake, alias) = (lake.display().to_string(), site.dir.path().join("alias").display().to_string());
    for (table, catalog) in [
        (format!("{alias}/db/t/"), None),
        (format!("file://{lake}/db/t"), None),
        (format!("{lake}/db/t/metadata/v3.metadata.json"), None),
        ("db.t".to_owned(), Some(lake.as_str())),
    ] {
        let summary = lakeward
            .tables
            .open(&actor(), &lakeward.directory.attach(&table, catalog).unwrap(), None)
            .unwrap()
            .summary();
        assert_eq!((summary.location, summary.unavailable), (site.summary().location, vec![]), "{table}");
    }
}

#[test]
fn a_source_that_cannot_be_opened_says_what_to_write_instead() {
    let site = Site::new();
    for (source, kind, advice) in [
        ("hdfs://host/warehouse", ErrorKind::Invalid, "cannot open this hdfs address"),
        ("sqlite:///no/such.db", ErrorKind::NotFound, "sqlite:////absolute"),
        ("/no/such/folder", ErrorKind::NotFound, "does not exist"),
    ] {
        let error = Lakeward::open(Settings { sources: vec![source.into()], ..site.settings() }).err().unwrap();
        assert!(error.kind == kind && error.message.contains(advice), "{error:?}");
    }
    assert!(site.open().directory.attach("db.t", None).unwrap_err().message.contains("--catalog"));
}

#[test]
fn a_warehouse_lists_the_tables_of_its_catalog_and_those_beside_them() {
    let site = Site::new();
    create_table(&site.path("lake/sales.db/plain"));
    let script = format!(
        "CREATE TABLE iceberg_tables (catalog_name, table_namespace, table_name, metadata_location);
         INSERT INTO iceberg_tables VALUES ('main', 'db', 't', '{}/metadata/v1.metadata.json')",
        site.path("lake/db/t").display()
    );
    lakeward_storage::block_on(async {
        use sqlx::Connection;
        let options =
            sqlx::sqlite::SqliteConnectOptions::new().filename(site.path("lake/catalog.db")).create_if_missing(true);
        let mut catalog = sqlx::SqliteConnection::connect_with(&options).await.unwrap();
        sqlx::raw_sql(sqlx::AssertSqlSafe(script)).execute(&mut catalog).await.unwrap();
    });
    let list = site.open().tables.list(&actor(), &TablesQuery::default()).unwrap();
    let names: Vec<_> = list.tables.items.iter().map(|row| row.table.full()).collect();
    assert_eq!((names, list.problems), (vec!["lake.sales.plain".to_owned(), "main.db.t".to_owned()], vec![]));
}
