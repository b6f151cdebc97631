//! Stored jobs. Each change of a job's state is written together with its ledger entry.

use std::collections::BTreeSet;

use lakeward_catalog::Address;
use lakeward_model::{Error, Job, JobId, JobState, LedgerRecord, Progress, Request, Result};
use lakeward_table::observe::{FileEvent, recorded_files};
use sqlx::{Row, SqliteConnection, sqlite::SqliteRow};

use super::{
    State, from_json,
    ledger::{self, file_lists},
    to_json,
};
use crate::jobs::Order;

pub(crate) struct StoredJob {
    pub(crate) job: Job,
    pub(crate) address: Address,
    /// Absent until the job first tries to commit.
    pub(crate) mark: Option<String>,
    /// Present while it waits.
    pub(crate) order: Option<Order>,
}

/// What a job is about to delete, so that another can finish it.
#[derive(serde::Serialize, serde::Deserialize)]
#[serde(untagged)]
pub(crate) enum CleanUp {
    /// Those of a plan that has no commit.
    Files(Vec<String>),
    /// What the table's format has noted of the deletions that follow its commit.
    AfterCommit(serde_json::Map<String, serde_json::Value>),
}

impl State {
    /// A job that has ended has no clean-up left.
    pub(crate) fn save_job(&self, job: &Job, address: &Address, entry: Option<LedgerRecord>) -> Result<()> {
        self.write(async |db| {
            if job.state.has_ended() {
                forget_clean_up(db, &job.id).await?;
            }
            save(db, job, address, None, entry).await
        })
    }

    /// Of a job that has ended, with the files that it deleted.
    pub(crate) fn save_outcome(
        &self,
        job: &Job,
        address: &Address,
        entry: LedgerRecord,
        deleted: BTreeSet<String>,
    ) -> Result<()> {
        let files: Vec<_> = deleted.into_iter().map(|path| FileEvent { path, added: false }).collect();
        let entry = LedgerRecord { deleted_files: (!files.is_empty()).then(|| recorded_files(&files)), ..entry };
        self.write(async |db| {
            forget_clean_up(db, &job.id).await?;
            save(db, job, address, None, None).await?;
            let sequence = ledger::append(db, entry).await?;
            file_lists::insert(db, &[(sequence, &files)]).await
        })
    }

    /// The `evolve` jobs of the tables in this location. Unlike their ledger entries, they are never sealed away.
    pub(crate) fn evolutions(&self, location: &str) -> Result<Vec<Job>> {
        let select = sqlx::query(
            "SELECT job FROM jobs WHERE job ->> '$.request.action' = 'evolve' AND job ->> '$.table.location' = ?",
        );
        self.documents(select.bind(location))
    }

    /// Keeps its clean-up, for another job to finish.
    pub(crate) fn save_interrupted(&self, job: &Job, address: &Address, entry: LedgerRecord) -> Result<()> {
        self.write(async |db| save(db, job, address, None, Some(entry)).await)
    }

    /// For each entry of a catalog and each table that it led to, the last job that committed there. Oldest first.
    pub(crate) fn last_commits_in_catalogs(&self) -> Result<Vec<StoredJob>> {
        let select = sqlx::query(
            "SELECT * FROM jobs WHERE number IN (
                 SELECT max(number) FROM jobs
                 WHERE job ->> '$.receipt.metadata_file' IS NOT NULL AND address ->> '$.catalog' IS NOT NULL
                 GROUP BY address, job ->> '$.table.location', job ->> '$.table.uuid'
             ) ORDER BY number",
        );
        self.rows(select, stored_job)
    }

    pub(crate) fn enqueue(&self, job: &Job, address: &Address, order: &Order, entry: LedgerRecord) -> Result<()> {
        self.seal_request(&job.id.0, job.started_ms, &job.request)?;
        self.write(async |db| save(db, job, address, Some(order), Some(entry)).await)
    }

    /// Stores a waiting job's next state. Returns false, with nothing written, if it waits no longer.
    pub(crate) fn dequeue(&self, job: &Job, address: &Address, entry: Option<LedgerRecord>) -> Result<bool> {
        let select = sqlx::query("SELECT 1 FROM jobs WHERE id = ? AND queued IS NOT NULL").bind(&job.id.0);
        self.write(async |db| match select.fetch_optional(&mut *db).await? {
            Some(_) => save(db, job, address, None, entry).await.map(|()| true),
            None => Ok(false),
        })
    }

    /// Oldest first.
    pub(crate) fn queued_jobs(&self) -> Result<Vec<StoredJob>> {
        self.rows(sqlx::query("SELECT * FROM jobs WHERE queued IS NOT NULL ORDER BY number"), stored_job)
    }

    pub(crate) fn save_clean_up(&self, id: &JobId, clean_up: &CleanUp) -> Result<()> {
        let insert = sqlx::query("INSERT OR REPLACE INTO clean_ups VALUES (?, ?)")
            .bind(&id.0)
            .bind(serde_json::json!(clean_up).to_string());
        self.write(async |db| insert.execute(db).await.map(drop))
    }

    /// The jobs that have ended, and have left a clean-up.
    pub(crate) fn interrupted_jobs(&self) -> Result<Vec<StoredJob>> {
        let select =
            sqlx::query("SELECT jobs.* FROM clean_ups CROSS JOIN jobs ON id = clean_ups.job WHERE NOT running");
        self.rows(select, stored_job)
    }

    pub(crate) fn clean_up(&self, id: &JobId) -> Result<Option<CleanUp>> {
        let select = sqlx::query_scalar("SELECT clean_up FROM clean_ups WHERE job = ?").bind(&id.0);
        let stored: Option<String> = self.read(async |db| select.fetch_optional(db).await)?;
        stored
            .map(|json| serde_json::from_str(&json).map_err(|cause| Error::damaged("the job's clean-up", cause)))
            .transpose()
    }

    pub(crate) fn forget_clean_up(&self, id: &JobId) -> Result<()> {
        self.write(async |db| forget_clean_up(db, id).await)
    }

    /// Returns whether somebody has asked the job to stop.
    pub(crate) fn save_progress(&self, id: &JobId, progress: &Progress) -> Result<bool> {
        let update = sqlx::query_scalar("UPDATE jobs SET progress = ? WHERE id = ? RETURNING cancel_requested");
        self.write(async |db| update.bind(to_json(progress)?).bind(&id.0).fetch_one(db).await)
    }

    pub(crate) fn save_mark(&self, id: &JobId, mark: &str) -> Result<()> {
        self.execute(sqlx::query("UPDATE jobs SET mark = ? WHERE id = ?").bind(mark).bind(&id.0))
    }

    /// Does nothing to a job that has ended.
    pub(crate) fn request_cancel(&self, id: &JobId, entry: LedgerRecord) -> Result<()> {
        let update = sqlx::query("UPDATE jobs SET cancel_requested = 1 WHERE id = ? AND running").bind(&id.0);
        self.write(async |db| ledger::record_change(db, update, entry).await.map(drop))
    }

    pub(crate) fn job(&self, id: &JobId) -> Result<Option<StoredJob>> {
        Ok(self.rows(sqlx::query("SELECT * FROM jobs WHERE id = ?").bind(&id.0), stored_job)?.pop())
    }

    pub(crate) fn running_jobs(&self) -> Result<Vec<StoredJob>> {
        self.rows(sqlx::query("SELECT * FROM jobs WHERE running ORDER BY number"), stored_job)
    }
}

async fn forget_clean_up(db: &mut SqliteConnection, id: &JobId) -> sqlx::Result<()> {
    sqlx::query("DELETE FROM clean_ups WHERE job = ?").bind(&id.0).execute(db).await.map(drop)
}

async fn save(
    db: &mut SqliteConnection,
    job: &Job,
    address: &Address,
    order: Option<&Order>,
    entry: Option<LedgerRecord>,
) -> sqlx::Result<()> {
    let mut job = job.clone();
    if matches!(job.request, Request::Erase(_)) {
        job.hide_values();
    }
    let upsert = sqlx::query(
        "INSERT INTO jobs (id, running, address, progress, job, queued) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
         ON CONFLICT (id) DO UPDATE SET running = ?2, progress = ?4, job = ?5, queued = ?6",
    );
    let upsert = upsert.bind(&job.id.0).bind(job.state == JobState::Running).bind(to_json(address)?);
    let upsert = upsert.bind(to_json(&job.progress)?).bind(to_json(&job)?).bind(order.map(to_json).transpose()?);
    upsert.execute(&mut *db).await?;
    if let Some(entry) = entry { ledger::append(db, entry).await.map(drop) } else { Ok(()) }
}

pub(super) fn stored_job(row: &SqliteRow) -> sqlx::Result<StoredJob> {
    let job = Job {
        progress: from_json(row.try_get("progress")?)?,
        cancel_requested: row.try_get("cancel_requested")?,
        ..from_json(row.try_get("job")?)?
    };
    let order = row.try_get::<Option<&str>, _>("queued")?.map(from_json).transpose()?;
    Ok(StoredJob { job, order, address: from_json(row.try_get("address")?)?, mark: row.try_get("mark")? })
}
