//! What is yet to be told to webhooks, and how far each has come.

use lakeward_model::{LedgerRecord, Notice, Result};
use sqlx::{Row, sqlite::SqliteRow};

use super::{State, document, ledger::as_recorded_today, to_json};

impl State {
    /// Each with its key. One whose key is known is left out.
    pub(crate) fn add_notices(&self, now_ms: i64, notices: &[(String, Notice)]) -> Result<()> {
        self.write(async |db| {
            for (key, notice) in notices {
                let insert = sqlx::query("INSERT OR IGNORE INTO notices (key, at_ms, notice) VALUES (?, ?, ?)");
                insert.bind(key).bind(now_ms).bind(to_json(notice)?).execute(&mut *db).await?;
            }
            Ok(())
        })
    }

    /// The first after a number, with its own number, its key and when it was added.
    pub(crate) fn notice_after(&self, number: u64) -> Result<Option<(u64, String, i64, Notice)>> {
        let select =
            sqlx::query("SELECT notice, number, key, at_ms FROM notices WHERE number > ? ORDER BY number LIMIT 1");
        let parse = |row: &SqliteRow| Ok((row.try_get(1)?, row.try_get(2)?, row.try_get(3)?, document(row)?));
        Ok(self.rows(select.bind(number.cast_signed()), parse)?.pop())
    }

    pub(crate) fn notices_after(&self, number: u64) -> Result<Vec<Notice>> {
        let select = sqlx::query("SELECT notice FROM notices WHERE number > ? ORDER BY number");
        self.documents(select.bind(number.cast_signed()))
    }

    pub(crate) fn last_notice_number(&self) -> Result<u64> {
        let select = sqlx::query_scalar("SELECT coalesce(max(number), 0) FROM notices");
        self.read(async |db| select.fetch_one(db).await)
    }

    pub(crate) fn cursor(&self, name: &str) -> Result<Option<u64>> {
        let select = sqlx::query_scalar("SELECT position FROM cursors WHERE name = ?").bind(name);
        self.read(async |db| select.fetch_optional(db).await)
    }

    pub(crate) fn move_cursor(&self, name: &str, position: u64) -> Result<()> {
        self.execute(
            sqlx::query("INSERT OR REPLACE INTO cursors VALUES (?, ?)").bind(name).bind(position.cast_signed()),
        )
    }

    /// The failures and the entries about approvals in this range, whose start is excluded.
    pub(crate) fn alarming_entries(&self, after: u64, last: u64) -> Result<Vec<LedgerRecord>> {
        let select = sqlx::query(
            "SELECT record FROM ledger WHERE sequence > ? AND sequence <= ?
               AND (record ->> '$.event' IN ('failed', 'unknown') OR record ->> '$.action' = 'approval') ORDER BY sequence",
        );
        self.documents(select.bind(after.cast_signed()).bind(last.cast_signed())).map(as_recorded_today)
    }
}
