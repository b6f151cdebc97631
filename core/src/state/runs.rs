//! The runs of policies, and their steps.

use std::collections::HashSet;

use lakeward_model::{Gain, Page, Paging, Result, Run, Step, TableId};
use sqlx::{Row, sqlite::SqliteRow};

use super::{State, document, from_json, to_json};

impl State {
    /// Also forgets the runs that ended before `keep_from_ms`.
    pub(crate) fn begin_run(
        &self,
        policy: &str,
        site: &str,
        problems: &[String],
        now_ms: i64,
        keep_from_ms: i64,
    ) -> Result<u64> {
        self.write(async |db| {
            for forget in [
                "DELETE FROM steps WHERE run IN (SELECT id FROM runs WHERE policy = ? AND ended_ms < ?)",
                "DELETE FROM runs WHERE policy = ? AND ended_ms < ?",
            ] {
                sqlx::query(forget).bind(policy).bind(keep_from_ms).execute(&mut *db).await?;
            }
            let insert = sqlx::query_scalar(
                "INSERT INTO runs (policy, site, began_ms, problems) VALUES (?, ?, ?, ?) RETURNING id",
            );
            insert.bind(policy).bind(site).bind(now_ms).bind(to_json(&problems)?).fetch_one(db).await
        })
    }

    pub(crate) fn end_run(&self, id: u64, now_ms: i64, interrupted: bool) -> Result<()> {
        let update = sqlx::query("UPDATE runs SET ended_ms = ?, interrupted = ? WHERE id = ?");
        self.execute(update.bind(now_ms).bind(interrupted).bind(id.cast_signed()))
    }

    /// Its id, when it began, and whether it has ended.
    pub(crate) fn last_run(&self, policy: &str, site: &str) -> Result<Option<(u64, i64, bool)>> {
        let select = sqlx::query_as(
            "SELECT id, began_ms, ended_ms IS NOT NULL FROM runs
             WHERE policy = ? AND NOT superseded AND site = ? ORDER BY id DESC LIMIT 1",
        );
        self.read(async |db| select.bind(policy).bind(site).fetch_optional(db).await)
    }

    pub(crate) fn add_step(&self, run: u64, now_ms: i64, step: &Step) -> Result<()> {
        let insert = sqlx::query("INSERT INTO steps (run, at_ms, step) VALUES (?, ?, ?)").bind(run.cast_signed());
        self.write(async |db| insert.bind(now_ms).bind(to_json(step)?).execute(db).await.map(drop))
    }

    /// Of a policy, newest first.
    pub(crate) fn run_ids(&self, policy: &str) -> Result<Vec<u64>> {
        let select =
            sqlx::query_scalar("SELECT id FROM runs WHERE policy = ? AND NOT superseded ORDER BY id DESC").bind(policy);
        self.read(async |db| select.fetch_all(db).await)
    }

    pub(crate) fn run(&self, id: u64) -> Result<Option<Run>> {
        let select = sqlx::query(
            "SELECT runs.*, count(*) FILTER (WHERE step ->> 'outcome' = 'done') AS acted,
                    count(*) FILTER (WHERE step ->> 'outcome' = 'skipped') AS skipped,
                    count(*) FILTER (WHERE step ->> 'outcome' = 'failed') AS failed,
                    coalesce(sum(step ->> '$.gain.files_saved'), 0) AS files_saved,
                    coalesce(sum(step ->> '$.gain.bytes_freed'), 0) AS bytes_freed,
                    coalesce(sum(step ->> '$.gain.bytes_read'), 0) AS bytes_read
             FROM runs LEFT JOIN steps ON run = id WHERE id = ? GROUP BY id",
        );
        Ok(self.rows(select.bind(id.cast_signed()), run)?.pop())
    }

    /// Failed ones first, then those that acted.
    pub(crate) fn steps(&self, run: u64, paging: Paging) -> Result<Page<Step>> {
        let count = sqlx::query("SELECT count(*) FROM steps WHERE run = ?");
        let select = sqlx::query(
            "SELECT step FROM steps WHERE run = ?
             ORDER BY step ->> 'outcome' <> 'failed', step ->> 'outcome' <> 'done', number LIMIT ? OFFSET ?",
        );
        self.page([count.bind(run.cast_signed()), select.bind(run.cast_signed())], paging, document)
    }

    pub(crate) fn bytes_read_since(&self, policy: &str, since_ms: i64) -> Result<u64> {
        let select = sqlx::query_scalar(
            "SELECT coalesce(sum(step ->> '$.gain.bytes_read'), 0) FROM steps JOIN runs ON run = id
             WHERE policy = ? AND NOT superseded AND at_ms > ?",
        );
        self.read(async |db| select.bind(policy).bind(since_ms).fetch_one(db).await)
    }

    /// Of all policies, each outcome with its number of steps.
    pub(crate) fn outcomes_since(&self, since_ms: i64) -> Result<Vec<(String, u64)>> {
        let select = sqlx::query_as(
            "SELECT step ->> 'outcome' AS outcome, count(*) FROM steps WHERE at_ms > ? GROUP BY outcome",
        );
        self.read(async |db| select.bind(since_ms).fetch_all(db).await)
    }

    pub(crate) fn tables_tried_since(&self, policy: &str, since_ms: i64) -> Result<HashSet<TableId>> {
        let select = sqlx::query_scalar::<_, String>(
            "SELECT step ->> '$.table.id' FROM steps JOIN runs ON run = id
             WHERE policy = ? AND NOT superseded AND at_ms > ?",
        );
        let ids = self.read(async |db| select.bind(policy).bind(since_ms).fetch_all(db).await)?;
        Ok(ids.into_iter().map(TableId).collect())
    }
}

fn run(row: &SqliteRow) -> sqlx::Result<Run> {
    Ok(Run {
        id: row.try_get("id")?,
        policy: row.try_get("policy")?,
        began_ms: row.try_get("began_ms")?,
        ended_ms: row.try_get("ended_ms")?,
        interrupted: row.try_get("interrupted")?,
        acted: row.try_get("acted")?,
        skipped: row.try_get("skipped")?,
        failed: row.try_get("failed")?,
        problems: from_json(row.try_get("problems")?)?,
        gain: Gain {
            files_saved: row.try_get("files_saved")?,
            bytes_freed: row.try_get("bytes_freed")?,
            bytes_read: row.try_get("bytes_read")?,
        },
    })
}
