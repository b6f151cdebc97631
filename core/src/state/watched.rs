//! What was last seen of each table.

use lakeward_catalog::{Address, SeenTables};
use lakeward_model::{LedgerRecord, Result, TableStamp};
use lakeward_table::observe::FileEvent;

use super::{
    State,
    ledger::{self, file_lists},
};

impl State {
    /// The uuid and the cursor of each table in this location that is not gone.
    pub(crate) fn cursors_at(&self, location: &str) -> Result<Vec<(Option<String>, String)>> {
        let select =
            sqlx::query_as("SELECT nullif(uuid, ''), cursor FROM last_seen WHERE location = ? AND cursor IS NOT NULL");
        self.read(async |db| select.bind(location).fetch_all(db).await)
    }

    /// Records what a look found, unless another process has moved the cursor from `earlier` meanwhile.
    pub(crate) fn save_look(
        &self,
        table: &TableStamp,
        earlier: Option<&str>,
        cursor: &str,
        entries: Vec<(LedgerRecord, Vec<FileEvent>)>,
    ) -> Result<bool> {
        self.write(async |db| {
            let stored =
                sqlx::query_scalar::<_, Option<String>>("SELECT cursor FROM last_seen WHERE location = ? AND uuid = ?");
            let stored = stored.bind(&table.location).bind(uuid_of(table));
            if stored.fetch_optional(&mut *db).await?.flatten().as_deref() != earlier {
                return Ok(false);
            }
            let replace = sqlx::query("INSERT OR REPLACE INTO last_seen (location, uuid, cursor) VALUES (?, ?, ?)");
            replace.bind(&table.location).bind(uuid_of(table)).bind(cursor).execute(&mut *db).await?;
            let (records, files): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
            let mut lists = Vec::new();
            for (record, files) in records.into_iter().zip(&files) {
                lists.push((ledger::append(db, record).await?, files.as_slice()));
            }
            file_lists::insert(db, &lists).await?;
            Ok(true)
        })
    }
}

/// As a key has it.
pub(super) fn uuid_of(table: &TableStamp) -> &str {
    table.uuid.as_deref().unwrap_or_default()
}

impl SeenTables for State {
    fn locations(&self) -> Result<Vec<String>> {
        let select = sqlx::query_scalar("SELECT DISTINCT location FROM last_seen WHERE cursor IS NOT NULL");
        self.read(async |db| select.fetch_all(db).await)
    }

    fn addresses(&self) -> Result<Vec<(TableStamp, Address)>> {
        self.present()
    }
}
