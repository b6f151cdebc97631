//! The ledger's rows as they are stored, for verifying them and moving them in and out of segments.

use lakeward_model::{LedgerRecord, Result};
use lakeward_table::observe::FileEvent;

use super::{State, file_lists, ledger, to_json};

/// The rows that pages read of a table, and those that say where the others went, are never moved out.
pub(crate) fn stays_when_sealed(record: &serde_json::Value) -> bool {
    let (action, is_done) = (record["action"].as_str().unwrap_or_default(), record["event"] == "done");
    (is_done && ["rollback", "acknowledge", "roles", "seal"].contains(&action))
        || record["observation"]["change"] == "altered"
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Link {
    pub(crate) sequence: u64,
    pub(crate) previous_hash: String,
    pub(crate) hash: String,
    pub(crate) record: String,
    pub(crate) files: Vec<FileEvent>,
}

impl Link {
    /// Null if the record is not JSON.
    pub(crate) fn content(&self) -> serde_json::Value {
        serde_json::from_str(&self.record).unwrap_or_default()
    }
}

impl State {
    /// The first rows from this number on, of the tables in these locations or of all.
    pub(crate) fn links(&self, from: u64, most: u64, locations: Option<&[String]>) -> Result<Vec<Link>> {
        let select = sqlx::query_as(
            "SELECT sequence, previous_hash, hash, record, EXISTS (SELECT 1 FROM file_lists f WHERE f.sequence = l.sequence)
             FROM ledger l WHERE sequence >= ?1 AND (?3 IS NULL OR record ->> '$.table.location' IN (SELECT value FROM json_each(?3)))
             ORDER BY sequence LIMIT ?2",
        );
        let locations = locations.map(|locations| serde_json::json!(locations).to_string());
        // A row that was slipped in before the first is read too.
        let select =
            select.bind(if from <= 1 { i64::MIN } else { from.cast_signed() }).bind(most.cast_signed()).bind(locations);
        let rows: Vec<(i64, String, String, String, bool)> = self.read(async |db| select.fetch_all(db).await)?;
        let link = |(sequence, previous_hash, hash, record, has_files): (i64, String, String, String, bool)| {
            let sequence = sequence.max(0).unsigned_abs();
            let files = if has_files { self.files_of(sequence)? } else { Vec::new() };
            Ok(Link { sequence, previous_hash, hash, record, files })
        };
        rows.into_iter().map(link).collect()
    }

    /// For a scratch database. A row that it has already is left as it is.
    pub(crate) fn insert_links(&self, links: &[Link]) -> Result<()> {
        self.write(async |db| {
            for link in links {
                let insert = sqlx::query(
                    "INSERT OR IGNORE INTO ledger (sequence, previous_hash, hash, record) VALUES (?, ?, ?, ?)",
                );
                let sequence = link.sequence.cast_signed();
                let insert = insert.bind(sequence).bind(&link.previous_hash).bind(&link.hash).bind(&link.record);
                if insert.execute(&mut *db).await?.rows_affected() > 0 {
                    file_lists::insert(db, &[(sequence, &link.files)]).await?;
                }
            }
            Ok(())
        })
    }

    /// Records a segment, and removes the rows that it now holds.
    pub(crate) fn save_seal(&self, entry: LedgerRecord, sealed: &[Link]) -> Result<()> {
        let leaving: Vec<u64> =
            sealed.iter().filter(|link| !stays_when_sealed(&link.content())).map(|link| link.sequence).collect();
        self.write(async |db| {
            ledger::append(db, entry).await?;
            let delete = sqlx::query("DELETE FROM ledger WHERE sequence IN (SELECT value FROM json_each(?))");
            delete.bind(to_json(&leaving)?).execute(&mut *db).await?;
            file_lists::delete(db, &leaving).await
        })
    }
}
