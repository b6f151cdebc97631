//! Pages of jobs. Only the jobs on the page are read, however many there are.

use lakeward_model::{Page, Paging, Result, TableStamp};
use sqlx::Row;

use super::{State, StoredJob, Wanted, from_json, jobs::stored_job};

impl State {
    /// Newest first.
    pub(crate) fn jobs(&self, paging: Paging) -> Result<Page<StoredJob>> {
        let count = sqlx::query("SELECT coalesce(sum(jobs), 0) FROM job_tallies");
        let select = sqlx::query(
            "SELECT * FROM jobs WHERE number IN (
                 SELECT number FROM jobs INDEXED BY job_numbers ORDER BY number DESC LIMIT ? OFFSET ?
             ) ORDER BY number DESC",
        );
        self.page([count, select], paging, stored_job)
    }

    /// Newest first. Where only some jobs of a table are wanted, `is_wanted` tells by the time of each one's start.
    pub(crate) fn jobs_of(
        &self,
        tables: impl Fn(&TableStamp) -> Wanted,
        is_wanted: impl Fn(&TableStamp, i64) -> Result<bool>,
        paging: Paging,
    ) -> Result<Page<StoredJob>> {
        let (mut stamps, mut numbers) = (Vec::new(), Vec::new());
        let all = sqlx::query("SELECT DISTINCT stamp FROM job_tallies");
        for (stamp, table) in self.rows(all, |row| Ok((row.try_get::<String, _>(0)?, from_json(row.try_get(0)?)?)))? {
            match tables(&table) {
                Wanted::All => stamps.push(stamp),
                Wanted::Some => {
                    for (number, started_ms) in self.job_starts(&stamp)? {
                        numbers.extend(is_wanted(&table, started_ms)?.then_some(number));
                    }
                }
                Wanted::None => {}
            }
        }
        let count = sqlx::query(
            "SELECT coalesce(sum(jobs), 0) + json_array_length(?2) FROM job_tallies
             WHERE stamp IN (SELECT value FROM json_each(?1))",
        );
        let select = sqlx::query(
            "SELECT * FROM jobs WHERE number IN (
                 SELECT number FROM (
                     SELECT number FROM jobs INDEXED BY jobs_by_stamp WHERE stamp IN (SELECT value FROM json_each(?1))
                     ORDER BY number DESC LIMIT ?3 + ?4
                 )
                 UNION ALL SELECT value FROM json_each(?2) ORDER BY 1 DESC LIMIT ?3 OFFSET ?4
             ) ORDER BY number DESC",
        );
        let (stamps, numbers) = (serde_json::json!(stamps).to_string(), serde_json::json!(numbers).to_string());
        self.page([count, select].map(|query| query.bind(&stamps).bind(&numbers)), paging, stored_job)
    }

    /// The number and the start of each job of a table.
    fn job_starts(&self, stamp: &str) -> Result<Vec<(i64, i64)>> {
        let select = sqlx::query("SELECT json_group_array(json_array(number, started_ms)) FROM jobs WHERE stamp = ?");
        Ok(self.documents(select.bind(stamp))?.pop().unwrap_or_default())
    }
}
