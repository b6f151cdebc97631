//! What the index and the monitoring ask of the database.

use std::collections::{HashMap, HashSet};

use lakeward_model::Result;

use super::{State, ledger::last_entry};

impl State {
    /// The ledger's last entry, and the locations of the tables that a job, an acknowledgement, an alteration, a drop or a rename has touched after `sequence`.
    pub(crate) fn acted_on_since(&self, sequence: Option<u64>) -> Result<(u64, HashSet<String>)> {
        self.read(async |db| {
            let last = last_entry(db).await?;
            let select = sqlx::query_scalar::<_, String>(
                "SELECT record ->> '$.table.location' FROM ledger WHERE sequence > ?
                   AND (record ->> '$.job' IS NOT NULL OR record ->> '$.action' = 'acknowledge' 
                        OR record ->> '$.observation.change' IN ('altered', 'dropped', 'replaced', 'renamed')
                        OR record ->> '$.observation.key' GLOB 'lakeward.hold.*')",
            );
            Ok((last, select.bind(sequence.unwrap_or(last).cast_signed()).fetch_all(db).await?.into_iter().collect()))
        })
    }

    /// The bytes that jobs have freed, by their table's location.
    pub(crate) fn freed_bytes(&self) -> Result<HashMap<String, u64>> {
        let select = sqlx::query_as(
            "SELECT stamp ->> '$.location' AS location, sum(freed_bytes) FROM job_tallies
             WHERE freed_bytes > 0 GROUP BY location",
        );
        self.read(async |db| select.fetch_all(db).await.map(HashMap::from_iter))
    }

    /// The ledger's entries, and the database's bytes.
    pub(crate) fn size(&self) -> Result<(u64, u64)> {
        self.read(async |db| {
            let bytes = sqlx::query_scalar("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size");
            Ok((last_entry(db).await?, bytes.fetch_one(db).await?))
        })
    }

    pub(crate) fn jobs_by_state(&self) -> Result<Vec<(String, u64)>> {
        let select = sqlx::query_as("SELECT state, sum(jobs) FROM job_tallies GROUP BY state");
        self.read(async |db| select.fetch_all(db).await)
    }

    /// Takes the write lock, and writes nothing.
    pub(crate) fn ensure_writable(&self) -> Result<()> {
        self.write(async |_| Ok(()))
    }
}
