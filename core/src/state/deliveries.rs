//! How the latest deliveries to each webhook went, and which incidents it believes to be open.

use std::collections::HashSet;

use lakeward_model::{DeliveryAttempt, DeliveryOutcome, NoticeKind, Result};
use sqlx::Row;

use super::{State, to_json};

const REJECTIONS_KEPT: i64 = 50;

fn stored(outcome: DeliveryOutcome) -> &'static str {
    match outcome {
        DeliveryOutcome::Delivered => "delivered",
        DeliveryOutcome::Retrying => "retrying",
        DeliveryOutcome::Rejected => "rejected",
    }
}

impl State {
    /// Of those that were not rejected, only the last of each outcome is kept.
    pub(crate) fn add_delivery_attempt(&self, webhook: &str, attempt: &DeliveryAttempt) -> Result<()> {
        let outcome = stored(attempt.outcome);
        let kept = if attempt.outcome == DeliveryOutcome::Rejected { REJECTIONS_KEPT } else { 1 };
        self.write(async |db| {
            if attempt.notice.kind != NoticeKind::Test {
                let settle = sqlx::query("DELETE FROM delivery_attempts WHERE webhook = ? AND outcome = 'retrying'");
                settle.bind(webhook).execute(&mut *db).await?;
            }
            let insert = sqlx::query("INSERT INTO delivery_attempts (webhook, outcome, attempt) VALUES (?, ?, ?)");
            insert.bind(webhook).bind(outcome).bind(to_json(attempt)?).execute(&mut *db).await?;
            let trim = sqlx::query(
                "DELETE FROM delivery_attempts WHERE number IN (SELECT number FROM delivery_attempts
                   WHERE webhook = ? AND outcome = ? ORDER BY number DESC LIMIT -1 OFFSET ?)",
            );
            trim.bind(webhook).bind(outcome).bind(kept).execute(&mut *db).await.map(drop)
        })
    }

    /// Newest first.
    pub(crate) fn delivery_attempts(&self, webhook: &str, outcome: DeliveryOutcome) -> Result<Vec<DeliveryAttempt>> {
        let select =
            sqlx::query("SELECT attempt FROM delivery_attempts WHERE webhook = ? AND outcome = ? ORDER BY number DESC");
        self.documents(select.bind(webhook).bind(stored(outcome)))
    }

    pub(crate) fn told_incidents(&self, webhook: &str) -> Result<HashSet<String>> {
        let select = sqlx::query("SELECT incident FROM told_incidents WHERE webhook = ?").bind(webhook);
        Ok(HashSet::from_iter(self.rows(select, |row| row.try_get(0))?))
    }

    pub(crate) fn add_told_incident(&self, webhook: &str, incident: &str) -> Result<()> {
        self.execute(sqlx::query("INSERT OR IGNORE INTO told_incidents VALUES (?, ?)").bind(webhook).bind(incident))
    }

    pub(crate) fn remove_told_incident(&self, webhook: &str, incident: &str) -> Result<()> {
        let delete = sqlx::query("DELETE FROM told_incidents WHERE webhook = ? AND incident = ?");
        self.execute(delete.bind(webhook).bind(incident))
    }
}
