//! The hash-chained ledger. An entry's hash is the SHA-256 of the previous hash, a line feed and
//! the record's JSON exactly as it is stored.

pub(super) mod file_lists;
mod filter;
pub(super) mod index;
mod kind;
mod links;
mod outline;
mod packs;
mod walk;

use std::ops::ControlFlow;

pub(crate) use filter::{EntryFilter, Wanted};
use lakeward_model::{ActionKind, Change, Error, LedgerEntry, LedgerRecord, Observation, Result, TableStamp};
use lakeward_table::observe::FileEvent;
pub(crate) use links::{Examined, Link};
pub(crate) use outline::Outline;
pub(crate) use packs::era_of;
use sha2::{Digest, Sha256};
use sqlx::SqliteConnection;
pub(crate) use walk::{Route, Visit};

use super::{State, Statement, to_json};

/// What the first entry names as its predecessor.
pub(crate) const GENESIS: &str = "0000000000000000000000000000000000000000000000000000000000000000";

/// An entry, with its record exactly as it was hashed.
pub(crate) struct StoredEntry {
    pub(crate) entry: LedgerEntry,
    pub(crate) json: String,
    /// Those that were asked for.
    pub(crate) files: Vec<FileEvent>,
}

impl StoredEntry {
    fn of(Link { sequence, previous_hash, hash, record: json, files }: Link) -> Result<Self> {
        let record = serde_json::from_str(&json)
            .map_err(|cause| Error::damaged(format!("entry {sequence} of the ledger"), cause))?;
        let entry = LedgerEntry { hash, previous_hash, table_id: None, table_name: String::new(), record };
        Ok(Self { entry, json, files })
    }

    /// Without the row values and secrets that the first release recorded.
    pub(crate) fn into_record(self) -> LedgerRecord {
        let mut record = self.entry.record;
        record.hide_values();
        record.hide_secrets();
        record
    }

    pub(crate) fn into_link(self) -> Link {
        let Self { entry: LedgerEntry { hash, previous_hash, record, .. }, json, files } = self;
        Link { sequence: record.sequence, previous_hash, hash, record: json, files }
    }
}

impl State {
    pub(crate) fn append(&self, record: LedgerRecord) -> Result<()> {
        self.write(async |db| append(db, record).await.map(drop))
    }

    /// All of them or none.
    pub(crate) fn append_all(&self, records: Vec<LedgerRecord>) -> Result<()> {
        self.write(async |db| {
            for record in records {
                append(db, record).await?;
            }
            Ok(())
        })
    }

    /// The number of the newest entry, or 0.
    pub(crate) fn last_entry(&self) -> Result<u64> {
        self.read(last_entry)
    }

    /// Those of the entry with this number, of a table in this location.
    pub(crate) fn files_of(&self, location: &str, sequence: u64) -> Result<Vec<FileEvent>> {
        let route = Route { numbers: sequence..=sequence, files: Some(""), ..Route::NEWEST_FIRST };
        let found = self.gather(&EntryFilter::observed_in(&[location.to_owned()], None), &route)?;
        Ok(found.into_iter().flat_map(|stored| stored.files).collect())
    }

    /// The tables of all jobs and approvals.
    pub(crate) fn tables_acted_on(&self) -> Result<Vec<TableStamp>> {
        self.documents(sqlx::query("SELECT stamp FROM job_tallies UNION SELECT approval -> '$.table' FROM approvals"))
    }

    /// Oldest first.
    pub(crate) fn of_action(&self, action: ActionKind) -> Result<Vec<LedgerRecord>> {
        let select = sqlx::query(
            "SELECT record FROM ledger WHERE record ->> '$.action' = ? AND json_valid(record) ORDER BY sequence",
        );
        self.documents(select.bind(action.name()))
    }

    /// Of one table, those that were observed with one of these names of a change, oldest first. Routine changes
    /// are found only by a walk.
    pub(crate) fn observed(&self, location: &str, changes: &[&str]) -> Result<Vec<LedgerRecord>> {
        let select = sqlx::query(
            "SELECT record FROM ledger WHERE record ->> '$.table.location' = ?
               AND record ->> '$.observation.change' IN (SELECT value FROM json_each(?)) ORDER BY sequence",
        );
        self.documents(select.bind(location).bind(serde_json::json!(changes).to_string())).map(as_recorded_today)
    }

    /// Of one table, oldest first: each observed change of a hold's property.
    pub(crate) fn observed_holds(&self, location: &str) -> Result<Vec<LedgerRecord>> {
        let select = sqlx::query(
            "SELECT record FROM ledger INDEXED BY ledger_of_holds WHERE record ->> '$.table.location' = ?
               AND record ->> '$.observation.key' GLOB 'lakeward.hold.*' ORDER BY sequence",
        );
        self.documents(select.bind(location))
    }

    /// Of one table: the last entry of each job that was to release a hold.
    pub(crate) fn hold_releases(&self, location: &str) -> Result<Vec<LedgerRecord>> {
        let select = sqlx::query(
            "SELECT record, max(sequence) FROM ledger WHERE record ->> '$.table.location' = ?
               AND record ->> '$.action' = 'hold' AND record ->> '$.request.release' GROUP BY record ->> '$.job'",
        );
        self.documents(select.bind(location))
    }

    /// Whether anybody has used Lakeward to repair this table, or to acknowledge one of its flags.
    pub(crate) fn has_repairs(&self, location: &str) -> Result<bool> {
        let select = sqlx::query(
            "SELECT record FROM ledger WHERE record ->> '$.table.location' = ?
               AND record ->> '$.action' IN ('revert', 'rollback', 'restore', 'dedupe', 'acknowledge') LIMIT 1",
        );
        Ok(!self.documents::<LedgerRecord>(select.bind(location))?.is_empty())
    }

    /// The last observation that was made of one of the table's metadata files while it was current.
    pub(crate) fn last_version(&self, table: &TableStamp) -> Result<Option<LedgerRecord>> {
        let (filter, mut last) = (EntryFilter::observed_in(std::slice::from_ref(&table.location), None), None);
        self.walk(&filter, &Route::NEWEST_FIRST, &mut |StoredEntry { entry: LedgerEntry { record, .. }, .. }| {
            let is_current =
                |seen: &Observation| !seen.metadata_file.is_empty() && !matches!(seen.change, Change::Altered { .. });
            if record.table.uuid != table.uuid || !record.observation.as_ref().is_some_and(is_current) {
                return Ok(ControlFlow::Continue(()));
            }
            last = Some(record);
            Ok(ControlFlow::Break(()))
        })?;
        Ok(last)
    }

    /// Oldest first.
    pub(crate) fn of_job(&self, job: &str) -> Result<Vec<LedgerRecord>> {
        self.documents(
            sqlx::query("SELECT record FROM ledger WHERE record ->> '$.job' = ? ORDER BY sequence").bind(job),
        )
    }

    /// Those that succeeded, oldest first.
    pub(crate) fn rollbacks_and_acknowledgements(&self, location: &str) -> Result<Vec<LedgerRecord>> {
        let select = sqlx::query(
            "SELECT record FROM ledger WHERE record ->> '$.table.location' = ? AND record ->> '$.action' IN ('rollback', 'acknowledge')
               AND record ->> '$.event' = 'done' ORDER BY sequence",
        );
        self.documents(select.bind(location))
    }
}

/// The first release recorded some row values and secrets.
pub(super) fn as_recorded_today(mut records: Vec<LedgerRecord>) -> Vec<LedgerRecord> {
    for record in &mut records {
        record.hide_values();
        record.hide_secrets();
    }
    records
}

/// Runs a statement, and appends the entry if that changed a row. Returns whether it did.
pub(super) async fn record_change(
    db: &mut SqliteConnection,
    change: Statement<'_>,
    entry: LedgerRecord,
) -> sqlx::Result<bool> {
    let has_changed = change.execute(&mut *db).await?.rows_affected() > 0;
    if has_changed {
        append(db, entry).await?;
    }
    Ok(has_changed)
}

/// The caller's transaction holds the write lock, so no other process can fork the chain. Returns the entry's number.
pub(super) async fn append(db: &mut SqliteConnection, mut record: LedgerRecord) -> sqlx::Result<i64> {
    // Nothing can be taken out of the chain afterwards.
    record.hide_values();
    record.hide_secrets();
    let head = sqlx::query_as(
        "SELECT sequence, hash, sequence IN (SELECT first FROM ledger_index) FROM ledger ORDER BY sequence DESC LIMIT 1",
    );
    let head = head.fetch_optional(&mut *db).await?;
    let (last, previous_hash, is_indexed): (i64, String, bool) = head.unwrap_or_else(|| (0, GENESIS.to_owned(), true));
    // A server of an earlier release that still has the database open writes no index.
    if !is_indexed {
        index::catch_up(db).await?;
    }
    let record = to_json(&LedgerRecord { sequence: last.unsigned_abs() + 1, ..record })?;
    let insert = sqlx::query("INSERT INTO ledger (sequence, previous_hash, hash, record) VALUES (?, ?, ?, ?)");
    let hash = chain(&previous_hash, &record);
    insert.bind(last + 1).bind(&previous_hash).bind(hash).bind(&record).execute(&mut *db).await?;
    index::Indexer::default().add(db, None, &[(last.unsigned_abs() + 1, Outline::of(&record))]).await?;
    Ok(last + 1)
}

/// The newest entry is always a row.
pub(super) async fn last_entry(db: &mut SqliteConnection) -> sqlx::Result<u64> {
    sqlx::query_scalar("SELECT max(coalesce(max(sequence), 0), 0) FROM ledger").fetch_one(db).await
}

pub(crate) fn chain(previous_hash: &str, record: &str) -> String {
    hex::encode(Sha256::new().chain_update(previous_hash).chain_update("\n").chain_update(record).finalize())
}
