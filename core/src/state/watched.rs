//! What was last seen of each table, and the files of its observed commits.

use lakeward_catalog::{Address, SeenTables};
use lakeward_model::{LedgerRecord, Result, TableStamp, text};
use lakeward_table::observe::FileEvent;
use sqlx::{Row, SqliteConnection, sqlite::SqliteRow};

use super::{State, ledger, to_json};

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
            for (record, files) in entries {
                let sequence = ledger::append(db, record).await?;
                insert_files(db, sequence, &files).await?;
            }
            Ok(true)
        })
    }

    /// Those of the commit with this entry, in order.
    pub(crate) fn files_of(&self, sequence: u64) -> Result<Vec<FileEvent>> {
        let select = sqlx::query("SELECT path, added FROM commit_files WHERE sequence = ? ORDER BY path, added");
        self.rows(select.bind(sequence.cast_signed()), file_event)
    }

    /// Of any table, each with the entry of its commit.
    pub(crate) fn files_named(&self, name: &str) -> Result<Vec<(u64, FileEvent)>> {
        let select = sqlx::query("SELECT sequence, path, added FROM commit_files WHERE name = ? ORDER BY sequence");
        self.rows(select.bind(name), |row| Ok((row.try_get("sequence")?, file_event(row)?)))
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

fn file_event(row: &SqliteRow) -> sqlx::Result<FileEvent> {
    Ok(FileEvent { path: row.try_get("path")?, added: row.try_get("added")? })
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
