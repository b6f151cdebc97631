//! Stored erasures, and what the stored jobs tell of the other places where a table's rows lie.

use lakeward_model::{Erasure, JobId, Result, TableStamp};
use sqlx::Row;

use super::State;

impl State {
    pub(crate) fn save_erasure(&self, erasure: &Erasure) -> Result<()> {
        let upsert = sqlx::query(
            "INSERT INTO erasures (id, erasure) VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET erasure = ?2",
        );
        self.execute(upsert.bind(&erasure.id.0).bind(serde_json::json!(erasure).to_string()))
    }

    /// For one whose job changed nothing.
    pub(crate) fn forget_erasure(&self, id: &JobId) -> Result<()> {
        self.execute(sqlx::query("DELETE FROM erasures WHERE id = ?").bind(&id.0))
    }

    pub(crate) fn erasure(&self, id: &JobId) -> Result<Option<Erasure>> {
        Ok(self.documents(sqlx::query("SELECT erasure FROM erasures WHERE id = ?").bind(&id.0))?.pop())
    }

    /// Newest first.
    pub(crate) fn erasures(&self) -> Result<Vec<Erasure>> {
        self.documents(sqlx::query("SELECT erasure FROM erasures ORDER BY number DESC"))
    }

    /// Oldest first.
    pub(crate) fn open_erasures(&self) -> Result<Vec<Erasure>> {
        self.documents(sqlx::query(
            "SELECT erasure FROM erasures WHERE erasure ->> '$.state' IN ('running', 'waiting') ORDER BY number",
        ))
    }

    /// The folders into which jobs have moved the table's orphans.
    pub(crate) fn quarantines_of(&self, table: &TableStamp) -> Result<Vec<String>> {
        self.in_jobs_of(table, "$.receipt.files.quarantine")
    }

    /// The folders into which jobs have copied the table.
    pub(crate) fn copies_of(&self, table: &TableStamp) -> Result<Vec<String>> {
        self.in_jobs_of(table, "$.receipt.copy.destination")
    }

    fn in_jobs_of(&self, table: &TableStamp, path: &str) -> Result<Vec<String>> {
        let select = sqlx::query(
            "SELECT DISTINCT job ->> ?1 FROM jobs WHERE job ->> ?1 IS NOT NULL
               AND stamp IN (SELECT stamp FROM job_tallies WHERE stamp ->> '$.location' = ?2 AND stamp ->> '$.uuid' IS ?3)",
        );
        self.rows(select.bind(path).bind(&table.location).bind(&table.uuid), |row| row.try_get(0))
    }
}
