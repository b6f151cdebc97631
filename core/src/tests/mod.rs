//! Jobs and the ledger, on a real table and a real state database.

mod access;
mod alerts;
mod approvals;
mod demo;
mod evidence;
mod fleet;
mod fuzz;
mod holds;
mod job_pages;
mod jobs;
mod ledger;
mod lineage;
mod long_ledger;
mod policies;
mod queue;
mod redaction;
mod sources;
mod stored_formats;
mod upkeep;

use std::{path::PathBuf, sync::Arc, time::Duration};

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use lakeward_iceberg::{Table, TableDefinition, TableHandle, Write};
use lakeward_model::{
    Actor, CompactRequest, Confirmation, Job, LedgerQuery, LedgerRecord, Paging, Request, TableId, TableSummary, Via,
};
use lakeward_storage::{Clock, Location, ManualClock, Store, SystemClock, block_on};
use lakeward_table::Context;
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};

use crate::{Lakeward, Settings, Start};

struct Site {
    dir: tempfile::TempDir,
    table: Table,
    id: TableId,
}

fn actor() -> Actor {
    Actor::unrestricted("operator", Via::CommandLine)
}

fn person(name: &str, grants: &str) -> Actor {
    Actor {
        grants: grants.split_whitespace().map(|grant| grant.parse().unwrap()).collect(),
        ..Actor::nobody(name, Via::Browser)
    }
}

fn expire_all() -> Request {
    Request::Expire(lakeward_model::ExpireRequest { older_than: Some("0s".parse().unwrap()), ..Default::default() })
}

fn evolve(change: &str) -> Request {
    Request::Evolve { changes: vec![change.to_owned()] }
}

fn because(reason: &str) -> Confirmation {
    Confirmation { reason: reason.into(), ..Confirmation::default() }
}

fn compact() -> Request {
    Request::Compact(CompactRequest { min_input_files: Some(2), ..CompactRequest::default() })
}

fn rows(ids: std::ops::Range<i64>) -> Write {
    let batch = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from_iter_values(ids)) as ArrayRef)]).unwrap();
    Write { batches: vec![batch], ..Write::default() }
}

fn create_table(folder: &std::path::Path) -> Table {
    std::fs::create_dir_all(folder).unwrap();
    let fields = serde_json::json!([{"id": 1, "name": "id", "type": "long", "required": true}]);
    let definition = TableDefinition {
        format_version: 2,
        fields,
        identifier_field_ids: Vec::new(),
        partition_by: Vec::new(),
        properties: Default::default(),
    };
    let context = Context::new(Store::local(), Arc::new(SystemClock), false);
    TableHandle::create_in_folder(&context, &Location::existing(folder).unwrap(), &definition).unwrap()
}

impl Site {
    /// A warehouse with one table, db.t, of two commits.
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let table =
            create_table(&dir.path().join("lake/db/t")).append(&rows(0..10)).unwrap().append(&rows(10..20)).unwrap();
        Self { dir, table, id: TableId("lake.db.t".into()) }
    }

    fn state_dir(&self) -> PathBuf {
        self.dir.path().join("state")
    }

    fn settings(&self) -> Settings {
        let sources = vec![self.dir.path().join("lake").display().to_string()];
        Settings { state_dir: self.state_dir(), sources, read_only: false, ..Settings::default() }
    }

    /// Each call stands for another process.
    fn open(&self) -> Lakeward {
        Lakeward::open(self.settings()).unwrap()
    }

    fn run(&self, lakeward: &Lakeward, request: &Request, confirmation: &Confirmation) -> Job {
        self.run_as(lakeward, &actor(), request, confirmation)
    }

    fn run_as(&self, lakeward: &Lakeward, actor: &Actor, request: &Request, confirmation: &Confirmation) -> Job {
        let job = lakeward.jobs.start(actor, &self.id, request, confirmation).unwrap();
        lakeward.jobs.wait(actor, &job, Duration::MAX).unwrap()
    }

    #[track_caller]
    fn done(&self, request: &Request) -> Job {
        let job = self.run(&self.open(), request, &because("upkeep"));
        assert_eq!(job.error, None);
        job
    }

    /// With a clock that stands a minute ahead until it is moved.
    fn open_timed(&self, settings: Settings) -> (Lakeward, Arc<ManualClock>) {
        let clock = Arc::new(ManualClock::new(SystemClock.now_ms() + 60_000));
        (Lakeward::open_with(settings, Store::local(), clock.clone()).unwrap(), clock)
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.dir.path().join(relative)
    }

    fn text(&self, relative: &str) -> String {
        self.path(relative).display().to_string()
    }

    /// Oldest first.
    fn snapshots(&self) -> Vec<lakeward_model::SnapshotId> {
        self.table.reload().unwrap().snapshot_ids()
    }

    fn summary(&self) -> TableSummary {
        self.open().tables.open(&actor(), &self.id, None).unwrap().summary()
    }

    /// Oldest first.
    fn records(&self) -> Vec<LedgerRecord> {
        let entries =
            self.open().ledger.list(&actor(), &LedgerQuery { paging: Paging::ALL, ..LedgerQuery::default() }).unwrap();
        entries.items.into_iter().rev().map(|entry| entry.record).collect()
    }

    /// Of what people did.
    fn events(&self) -> Vec<&'static str> {
        self.records().iter().map(|record| record.event.name()).filter(|event| *event != "observed").collect()
    }

    fn sql(&self, statements: &str) {
        std::fs::create_dir_all(self.state_dir()).unwrap();
        block_on(async {
            let mut db =
                SqliteConnection::connect(&format!("sqlite://{}/state.db?mode=rwc", self.state_dir().display()))
                    .await
                    .unwrap();
            sqlx::raw_sql(AssertSqlSafe(statements.to_owned())).execute(&mut db).await.unwrap();
            db.close().await.unwrap();
        });
    }
}
