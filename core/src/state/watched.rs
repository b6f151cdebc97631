//! What was last seen of each table, and the files of its observed commits.

use lakeward_catalog::{Address, SeenTables};
use lakeward_model::{LedgerRecord, Result, TableStamp, text};
use lakeward_table::observe::FileEvent;
use sqlx::SqliteConnection;

use super::{State, ledger, to_json};

impl State {
    /// The uuid and the cursor of each table in this location that is not gone.
    pub(crate) fn cursors_at(&self, location: &str) -> Result<Vec<(Option<String>, String)>> {
        let select =
            sqlx::query_as("SELECT nullif(uuid, ''), cursor FROM last_seen WHERE location = ? AND cursor IS NOT NULL");
        self.read(async |db| select.bind(location).fetch_all(db).await).map(Option::unwrap_or_default)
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
            for (record, files) in entries {
                let sequence = ledger::append(db, record).await?;
                insert_files(db, sequence, &files).await?;
            }
            Ok(true)
        })
    }

    /// Those of the commit with this entry, in order.
    pub(crate) fn files_of(&self, sequence: u64) -> Result<Vec<FileEvent>> {
        let select = sqlx::query_as("SELECT path, added FROM commit_files WHERE sequence = ? ORDER BY path, added")
            .bind(sequence.cast_signed());
        let rows: Vec<(String, bool)> = self.read(async |db| select.fetch_all(db).await)?.unwrap_or_default();
        Ok(rows.into_iter().map(|(path, added)| FileEvent { path, added }).collect())
    }

    /// Of any table, each with the entry of its commit.
    pub(crate) fn files_named(&self, name: &str) -> Result<Vec<(u64, FileEvent)>> {
        let select = sqlx::query_as("SELECT sequence, path, added FROM commit_files WHERE name = ? ORDER BY sequence")
            .bind(name);
        let rows: Vec<(u64, String, bool)> = self.read(async |db| select.fetch_all(db).await)?.unwrap_or_default();
        Ok(rows.into_iter().map(|(sequence, path, added)| (sequence, FileEvent { path, added })).collect())
    }
}

pub(super) async fn insert_files(db: &mut SqliteConnection, sequence: i64, files: &[FileEvent]) -> sqlx::Result<()> {
    for some in files.chunks(1000) {
        let rows: Vec<_> = some.iter().map(|file| (&file.path, file.added, text::file_name(&file.path))).collect();
        let insert =
            sqlx::query("INSERT INTO commit_files SELECT ?, value ->> 0, value ->> 1, value ->> 2 FROM json_each(?)");
        insert.bind(sequence).bind(to_json(&rows)?).execute(&mut *db).await?;
    }
    Ok(())
}

/// As a key has it.
pub(super) fn uuid_of(table: &TableStamp) -> &str {
    table.uuid.as_deref().unwrap_or_default()
}

impl SeenTables for State {
    fn locations(&self) -> Result<Vec<String>> {
        let select = sqlx::query_scalar("SELECT DISTINCT location FROM last_seen WHERE cursor IS NOT NULL");
        self.read(async |db| select.fetch_all(db).await).map(Option::unwrap_or_default)
    }

    fn addresses(&self) -> Result<Vec<(TableStamp, Address)>> {
        self.present()
    }
}
