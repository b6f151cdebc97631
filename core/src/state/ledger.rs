//! The hash-chained ledger. An entry's hash is the SHA-256 of the previous hash, a line feed and
//! the record's JSON exactly as it is stored.

use lakeward_model::{
    ActionKind, LedgerEntry, LedgerQuery, LedgerRecord, Page, Paging, Result, SnapshotId, TableStamp,
};
use sha2::{Digest, Sha256};
use sqlx::{Row, SqliteConnection, sqlite::SqliteRow};

use super::{State, Statement, from_json, to_json};

/// What the first entry names as its predecessor.
pub(crate) const GENESIS: &str = "0000000000000000000000000000000000000000000000000000000000000000";

macro_rules! matching_entries {
    ($select:literal, $rest:literal) => {
        concat!(
            $select,
            " FROM ledger WHERE (?1 IS NULL OR record ->> '$.table.location' IN (SELECT value FROM json_each(?1)))
               AND (?2 IS NULL OR record ->> '$.action' = ?2)
               AND (?3 IS NULL OR record ->> '$.event' = ?3)
               AND (?4 IS NULL OR instr(lower(concat_ws(' ', record ->> '$.actor.name',
                                                        concat_ws('.', record ->> '$.table.source', record ->> '$.table.name'),
                                                        record ->> '$.reason', record ->> '$.summary', record ->> '$.job')), lower(?4))
                    OR (record ->> '$.table.location', record ->> '$.table.name') IN (SELECT value ->> 0, value ->> 1 FROM json_each(?11)))
               AND (?5 IS NULL OR instr(lower(record ->> '$.actor.name'), lower(?5)) AND record ->> '$.event' <> 'observed')
               AND (?6 IS NULL OR EXISTS (SELECT 1 FROM json_each(record, '$.observation.says') WHERE instr(lower(value), lower(?6))))
               AND (?7 IS NULL OR lower(?7) IN (lower(record ->> '$.observation.operation'), record ->> '$.observation.change'))
               AND (?8 IS NULL OR (record ->> '$.event' = 'observed') = ?8)
               AND coalesce(record ->> '$.observation.at_ms', record ->> '$.at_ms') BETWEEN ?9 AND ?10 ",
            $rest
        )
    };
}

/// An entry, with its record exactly as it was hashed.
pub(crate) struct StoredEntry {
    pub(crate) entry: LedgerEntry,
    pub(crate) json: String,
}

pub(crate) struct EntryFilter<'a> {
    /// Those of its tables, or else all.
    pub(crate) locations: Option<&'a [String]>,
    /// The locations and names of further tables that the query's search finds.
    pub(crate) found_by_name: Vec<(String, String)>,
    pub(crate) query: &'a LedgerQuery,
}

/// As much of an entry as says who may read it.
pub(crate) struct EntryHead {
    pub(crate) sequence: u64,
    pub(crate) table: TableStamp,
    pub(crate) at_ms: i64,
    pub(crate) is_observed: bool,
}

impl EntryFilter<'_> {
    /// `statement` is one of `matching_entries`.
    fn bound(&self, statement: &'static str) -> Statement<'static> {
        let query = self.query;
        let trimmed = |text: &Option<String>| text.as_deref().map(|text| text.trim().to_owned());
        sqlx::query(statement)
            .bind(self.locations.map(|locations| serde_json::json!(locations).to_string()))
            .bind(query.action.map(|action| action.name()))
            .bind(query.event.map(|event| event.name()))
            .bind(trimmed(&query.search))
            .bind(trimmed(&query.actor))
            .bind(trimmed(&query.writer))
            .bind(trimmed(&query.operation))
            .bind(query.observed)
            .bind(query.since_ms.unwrap_or(i64::MIN))
            .bind(query.until_ms.map_or(i64::MAX, |end| end.saturating_sub(1)))
            .bind(serde_json::json!(self.found_by_name).to_string())
    }
}

impl StoredEntry {
    fn of(row: &SqliteRow) -> sqlx::Result<Self> {
        let json: String = row.try_get("record")?;
        let entry = LedgerEntry {
            hash: row.try_get("hash")?,
            previous_hash: row.try_get("previous_hash")?,
            table_id: None,
            table_name: String::new(),
            record: from_json(&json)?,
        };
        Ok(Self { entry, json })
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

    /// Newest first.
    pub(crate) fn entries(&self, filter: &EntryFilter<'_>) -> Result<Page<StoredEntry>> {
        let count = filter.bound(matching_entries!("SELECT count(*)", ""));
        let select = filter.bound(matching_entries!("SELECT *", "ORDER BY sequence DESC LIMIT ?12 OFFSET ?13"));
        self.page([count, select], filter.query.paging, StoredEntry::of)
    }

    /// Of all pages, newest first.
    pub(crate) fn entry_heads(&self, filter: &EntryFilter<'_>) -> Result<Vec<EntryHead>> {
        let select = filter.bound(matching_entries!(
            "SELECT sequence, record -> '$.table', record ->> '$.at_ms', record ->> '$.event' = 'observed'",
            "ORDER BY sequence DESC"
        ));
        self.rows(select, |row| {
            Ok(EntryHead {
                sequence: row.try_get(0)?,
                table: from_json(row.try_get(1)?)?,
                at_ms: row.try_get(2)?,
                is_observed: row.try_get(3)?,
            })
        })
    }

    /// Newest first.
    pub(crate) fn entries_numbered(&self, numbers: &[u64]) -> Result<Vec<StoredEntry>> {
        let select = sqlx::query(
            "SELECT * FROM ledger WHERE sequence IN (SELECT value FROM json_each(?)) ORDER BY sequence DESC",
        );
        self.rows(select.bind(serde_json::json!(numbers).to_string()), StoredEntry::of)
    }

    /// The tables of all jobs and approvals.
    pub(crate) fn tables_acted_on(&self) -> Result<Vec<TableStamp>> {
        self.documents(sqlx::query(
            "SELECT job -> '$.table' FROM jobs UNION SELECT approval -> '$.table' FROM approvals",
        ))
    }

    /// Oldest first.
    pub(crate) fn of_action(&self, action: ActionKind) -> Result<Vec<LedgerRecord>> {
        let select = sqlx::query(
            "SELECT record FROM ledger WHERE record ->> '$.action' = ? AND json_valid(record) ORDER BY sequence",
        );
        self.documents(select.bind(action.name()))
    }

    /// Of one table, the recorded commits that are not among `present`, newest first.
    pub(crate) fn commits_but(
        &self,
        table: &TableStamp,
        present: &[SnapshotId],
        paging: Paging,
    ) -> Result<Page<LedgerRecord>> {
        let select = sqlx::query_scalar(
            "SELECT min(sequence) AS first FROM ledger WHERE record ->> '$.table.location' = ?1 AND record ->> '$.observation.change' = 'commit'
               AND coalesce(record ->> '$.table.uuid', ?2) IS ?2 AND record ->> '$.observation.id' NOT IN (SELECT value FROM json_each(?3))
             GROUP BY record ->> '$.observation.id' ORDER BY first DESC",
        );
        let select = select.bind(&table.location).bind(&table.uuid).bind(serde_json::json!(present).to_string());
        let numbers: Vec<u64> = self.read(async |db| select.fetch_all(db).await)?;
        let shown = paging.cut(numbers);
        let records = self.entries_numbered(&shown.items)?.into_iter().map(|stored| stored.entry.record);
        Ok(Page { items: as_recorded_today(records.collect()), ..paging.locate(shown.total) })
    }

    /// Of one table, those that were observed with one of these names of a change, oldest first.
    pub(crate) fn observed(&self, location: &str, changes: &[&str]) -> Result<Vec<LedgerRecord>> {
        let select = sqlx::query(
            "SELECT record FROM ledger WHERE record ->> '$.table.location' = ?
               AND record ->> '$.observation.change' IN (SELECT value FROM json_each(?)) ORDER BY sequence",
        );
        self.documents(select.bind(location).bind(serde_json::json!(changes).to_string())).map(as_recorded_today)
    }

    /// The last observation that was made of one of the table's metadata files while it was current.
    pub(crate) fn last_version(&self, table: &TableStamp) -> Result<Option<LedgerRecord>> {
        let select = sqlx::query(
            "SELECT record FROM ledger WHERE record ->> '$.table.location' = ? AND record ->> '$.table.uuid' IS ?
               AND record ->> '$.observation.metadata_file' != '' AND record ->> '$.observation.change' != 'altered'
             ORDER BY sequence DESC LIMIT 1",
        );
        Ok(self.documents(select.bind(&table.location).bind(&table.uuid))?.pop())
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
    let head = sqlx::query_as("SELECT sequence, hash FROM ledger ORDER BY sequence DESC LIMIT 1")
        .fetch_optional(&mut *db)
        .await?;
    let (last, previous_hash): (i64, String) = head.unwrap_or_else(|| (0, GENESIS.to_owned()));
    let record = to_json(&LedgerRecord { sequence: last.unsigned_abs() + 1, ..record })?;
    let insert = sqlx::query("INSERT INTO ledger (sequence, previous_hash, hash, record) VALUES (?, ?, ?, ?)");
    let hash = chain(&previous_hash, &record);
    insert.bind(last + 1).bind(&previous_hash).bind(hash).bind(&record).execute(db).await?;
    Ok(last + 1)
}

pub(crate) fn chain(previous_hash: &str, record: &str) -> String {
    hex::encode(Sha256::new().chain_update(previous_hash).chain_update("\n").chain_update(record).finalize())
}
