//! The files that ledger entries name, in compressed lists, and the index by which a name is found in them.

use lakeward_model::{Result, text};
use lakeward_table::observe::FileEvent;
use sqlx::{Row, SqliteConnection, sqlite::SqliteRow};

use super::{State, to_json};

/// A search for one name unpacks a whole part.
const FILES_IN_A_PART: usize = 2000;

impl State {
    /// Those of the commit with this entry, in order.
    pub(crate) fn files_of(&self, sequence: u64) -> Result<Vec<FileEvent>> {
        let select = sqlx::query("SELECT files FROM file_lists WHERE sequence = ? ORDER BY part");
        let mut files = Vec::from_iter(self.rows(select.bind(sequence.cast_signed()), unpack)?.into_iter().flatten());
        files.sort();
        Ok(files)
    }

    /// Of any table, each with the entry of its commit.
    pub(crate) fn files_named(&self, name: &str) -> Result<Vec<(u64, FileEvent)>> {
        let select = sqlx::query(
            "SELECT sequence, files FROM file_names JOIN file_lists USING (part) WHERE hash = ? ORDER BY sequence, part",
        );
        let parts = self.rows(select.bind(hash_of(name)), |row| {
            let (sequence, files) = (row.try_get("sequence")?, unpack(row)?.into_iter());
            Ok(Vec::from_iter(files.filter(|file| text::file_name(&file.path) == name).map(|file| (sequence, file))))
        })?;
        Ok(parts.concat())
    }
}

/// Each list with the number of its entry.
pub(super) async fn insert(db: &mut SqliteConnection, lists: &[(i64, &[FileEvent])]) -> sqlx::Result<()> {
    let mut names = Vec::new();
    for (sequence, files) in lists {
        for some in files.chunks(FILES_IN_A_PART) {
            let plain = to_json(&Vec::from_iter(some.iter().map(|file| (&file.path, file.added))))?;
            let insert = sqlx::query("INSERT INTO file_lists (sequence, files) VALUES (?, ?)");
            let insert = insert.bind(sequence).bind(zstd::bulk::compress(plain.as_bytes(), 1)?);
            let part = insert.execute(&mut *db).await?.last_insert_rowid();
            names.extend(some.iter().map(|file| index_entry(file, part)));
        }
    }
    // In the order of the index, each of its pages is written once.
    names.sort_unstable();
    for some in names.chunks(100_000) {
        let insert =
            sqlx::query("INSERT OR IGNORE INTO file_names SELECT value >> 32, value & 0xFFFFFFFF FROM json_each(?)");
        insert.bind(to_json(&some)?).execute(&mut *db).await?;
    }
    Ok(())
}

pub(super) async fn delete(db: &mut SqliteConnection, sequences: &[u64]) -> sqlx::Result<()> {
    let delete =
        sqlx::query("DELETE FROM file_lists WHERE sequence IN (SELECT value FROM json_each(?)) RETURNING part, files");
    for row in delete.bind(to_json(&sequences)?).fetch_all(&mut *db).await? {
        let part = row.try_get("part")?;
        let names = Vec::from_iter(unpack(&row)?.iter().map(|file| index_entry(file, part)));
        let delete = sqlx::query(
            "DELETE FROM file_names WHERE (hash, part) IN (SELECT value >> 32, value & 0xFFFFFFFF FROM json_each(?))",
        );
        delete.bind(to_json(&names)?).execute(&mut *db).await?;
    }
    Ok(())
}

/// Completes the migration to version 5, some entries at a time.
pub(super) async fn take_over_rows(db: &mut SqliteConnection) -> sqlx::Result<()> {
    let mut last: (i64, String, bool) = (i64::MIN, String::new(), false);
    loop {
        let select = sqlx::query_as(
            "SELECT sequence, path, added FROM commit_files WHERE (sequence, path, added) > (?, ?, ?)
             ORDER BY sequence, path, added LIMIT 100000",
        );
        let rows: Vec<(i64, String, bool)> = select.bind(last.0).bind(&last.1).bind(last.2).fetch_all(&mut *db).await?;
        let Some(end) = rows.last() else { break };
        last = end.clone();
        let event = |(_, path, added): &(i64, String, bool)| FileEvent { path: path.clone(), added: *added };
        let entries = rows.chunk_by(|one, next| one.0 == next.0);
        let lists = Vec::from_iter(entries.map(|own| (own[0].0, Vec::from_iter(own.iter().map(event)))));
        insert(db, &Vec::from_iter(lists.iter().map(|(sequence, files)| (*sequence, files.as_slice())))).await?;
    }
    sqlx::query("DROP TABLE commit_files").execute(db).await.map(drop)
}

fn hash_of(name: &str) -> i32 {
    crc32fast::hash(name.as_bytes()).cast_signed()
}

/// The hash and the part in one number, which SQLite takes from JSON more quickly than a pair.
fn index_entry(file: &FileEvent, part: i64) -> i64 {
    (i64::from(hash_of(text::file_name(&file.path))) << 32) | part
}

fn unpack(row: &SqliteRow) -> sqlx::Result<Vec<FileEvent>> {
    let plain = zstd::decode_all(row.try_get::<&[u8], _>("files")?)?;
    let pairs: Vec<(String, bool)> =
        serde_json::from_slice(&plain).map_err(|cause| sqlx::Error::Decode(cause.into()))?;
    Ok(pairs.into_iter().map(|(path, added)| FileEvent { path, added }).collect())
}
