//! Stored tokens and approvals. Each change is written together with its ledger entry.

use lakeward_model::{Approval, LedgerRecord, Result, Token};

use super::{State, from_json, ledger, to_json};

impl State {
    pub(crate) fn save_token(&self, token: &Token, hash: &str, entry: LedgerRecord) -> Result<()> {
        self.write(async |db| {
            let upsert = sqlx::query(
                "INSERT INTO tokens (id, hash, token) VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE SET token = ?3",
            );
            upsert.bind(&token.id).bind(hash).bind(to_json(token)?).execute(&mut *db).await?;
            ledger::append(db, entry).await.map(drop)
        })
    }

    /// With its hash.
    pub(crate) fn token(&self, id: &str) -> Result<Option<(Token, String)>> {
        let select = sqlx::query_as::<_, (String, String)>("SELECT token, hash FROM tokens WHERE id = ?").bind(id);
        let parse = |(token, hash): (String, String)| Ok((from_json(&token)?, hash));
        self.read(async |db| select.fetch_optional(db).await?.map(parse).transpose()).map(Option::flatten)
    }

    /// Newest first.
    pub(crate) fn tokens(&self) -> Result<Vec<Token>> {
        self.documents(sqlx::query_scalar("SELECT token FROM tokens ORDER BY number DESC"))
    }

    /// Returns false, with nothing written, if somebody has changed it from `earlier` meanwhile.
    pub(crate) fn save_approval(
        &self,
        earlier: Option<&Approval>,
        approval: &Approval,
        entry: LedgerRecord,
    ) -> Result<bool> {
        self.write(async |db| {
            let select =
                sqlx::query_scalar::<_, String>("SELECT approval FROM approvals WHERE id = ?").bind(&approval.id);
            let stored = select.fetch_optional(&mut *db).await?.map(|json| from_json::<Approval>(&json)).transpose()?;
            if stored.as_ref() != earlier {
                return Ok(false);
            }
            let upsert = sqlx::query(
                "INSERT INTO approvals (id, approval) VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET approval = ?2",
            );
            upsert.bind(&approval.id).bind(to_json(approval)?).execute(&mut *db).await?;
            ledger::append(db, entry).await.map(|_| true)
        })
    }

    pub(crate) fn approval(&self, id: &str) -> Result<Option<Approval>> {
        Ok(self.documents(sqlx::query_scalar("SELECT approval FROM approvals WHERE id = ?").bind(id))?.pop())
    }

    /// Newest first.
    pub(crate) fn approvals(&self) -> Result<Vec<Approval>> {
        self.documents(sqlx::query_scalar("SELECT approval FROM approvals ORDER BY number DESC"))
    }

    /// Newest first.
    pub(crate) fn approvals_on(&self, location: &str) -> Result<Vec<Approval>> {
        let select = sqlx::query_scalar(
            "SELECT approval FROM approvals WHERE approval ->> '$.table.location' = ? ORDER BY number DESC",
        );
        self.documents(select.bind(location))
    }

    /// Those that are approved, and that no job has tried to use.
    pub(crate) fn unused_approvals(&self, now_ms: i64) -> Result<Vec<Approval>> {
        let select = sqlx::query_scalar(
            "SELECT approval FROM approvals WHERE approval ->> '$.state' = 'approved' AND approval ->> '$.job' IS NULL AND approval ->> '$.expires_ms' > ?",
        );
        self.documents(select.bind(now_ms))
    }

    pub(crate) fn open_approvals(&self) -> Result<Vec<Approval>> {
        self.documents(sqlx::query_scalar(
            "SELECT approval FROM approvals WHERE approval ->> '$.state' IN ('waiting', 'overridden')",
        ))
    }
}
