//! Stored policies and pauses. Each change is written together with its ledger entry.

use lakeward_model::{Actor, LedgerRecord, Pause, Policy, Result};
use serde::{Deserialize, Serialize};

use super::{State, ledger, to_json};

/// Fields are only ever added.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredPolicy {
    pub(crate) name: String,
    pub(crate) policy: Policy,
    /// Absent for one of the configuration, which counts only while the configuration has it.
    pub(crate) changed_by: Option<Actor>,
    /// No time of its cron before this is made up for.
    pub(crate) changed_ms: i64,
}

impl StoredPolicy {
    pub(crate) fn new(name: &str, policy: &Policy, changed_by: Option<&Actor>, changed_ms: i64) -> Self {
        Self { name: name.to_owned(), policy: policy.clone(), changed_by: changed_by.cloned(), changed_ms }
    }
}

impl State {
    pub(crate) fn policies(&self) -> Result<Vec<StoredPolicy>> {
        self.documents(sqlx::query("SELECT policy FROM policies ORDER BY name"))
    }

    /// Without a policy, it removes the one of that name.
    pub(crate) fn save_policy(&self, name: &str, policy: Option<&StoredPolicy>, entry: LedgerRecord) -> Result<()> {
        self.write(async |db| {
            let change = match policy {
                Some(policy) => {
                    sqlx::query("INSERT OR REPLACE INTO policies VALUES (?, ?)").bind(name).bind(to_json(policy)?)
                }
                None => sqlx::query("DELETE FROM policies WHERE name = ?").bind(name),
            };
            change.execute(&mut *db).await?;
            ledger::append(db, entry).await.map(drop)
        })
    }

    /// Stores one under a name that is free. It gets the runs of the policy that it `renames`, and none of a deleted namesake.
    pub(crate) fn add_policy(&self, policy: &StoredPolicy, renames: Option<&str>, entry: LedgerRecord) -> Result<()> {
        let name = policy.name.as_str();
        self.write(async |db| {
            sqlx::query("UPDATE runs SET superseded = 1 WHERE policy = ?").bind(name).execute(&mut *db).await?;
            if let Some(former) = renames {
                sqlx::query("DELETE FROM policies WHERE name = ?").bind(former).execute(&mut *db).await?;
                let rename = sqlx::query("UPDATE runs SET policy = ? WHERE policy = ? AND NOT superseded");
                rename.bind(name).bind(former).execute(&mut *db).await?;
            }
            let insert = sqlx::query("INSERT OR REPLACE INTO policies VALUES (?, ?)").bind(name);
            insert.bind(to_json(policy)?).execute(&mut *db).await?;
            ledger::append(db, entry).await.map(drop)
        })
    }

    pub(crate) fn pauses(&self) -> Result<Vec<Pause>> {
        self.documents(sqlx::query("SELECT pause FROM pauses ORDER BY place"))
    }

    /// Without a pause, it removes the one of that place. Returns false, with nothing written, if that is so already.
    pub(crate) fn save_pause(&self, place: &str, pause: Option<&Pause>, entry: LedgerRecord) -> Result<bool> {
        self.write(async |db| {
            let change = match pause {
                Some(pause) => {
                    sqlx::query("INSERT OR IGNORE INTO pauses VALUES (?, ?)").bind(place).bind(to_json(pause)?)
                }
                None => sqlx::query("DELETE FROM pauses WHERE place = ?").bind(place),
            };
            ledger::record_change(db, change, entry).await
        })
    }
}
