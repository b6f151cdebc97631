//! The state database: one SQLite file that the server and the command line share.
//! All of its SQL is in this module.

mod access;
mod chain;
mod damage;
mod deliveries;
mod episodes;
mod file_lists;
mod jobs;
mod ledger;
mod namings;
mod notices;
mod policies;
mod runs;
mod vitals;
mod watched;

use std::{
    path::{Path, PathBuf},
    sync::Mutex,
    time::Duration,
};

pub(crate) use chain::{Link, stays_when_sealed};
pub(crate) use jobs::{CleanUp, StoredJob};
use lakeward_model::{Error, Page, Paging, Result};
use lakeward_storage::{block_on, lock};
pub(crate) use ledger::{EntryFilter, GENESIS, StoredEntry, chain};
pub(crate) use namings::{Ending, Naming};
pub(crate) use policies::StoredPolicy;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::{
    AssertSqlSafe, Connection, Row, Sqlite, SqliteConnection,
    query::Query,
    sqlite::{SqliteArguments, SqliteConnectOptions, SqliteJournalMode, SqliteRow, SqliteSynchronous},
};

/// Migration `n` takes the database from version `n` to `n + 1`. A released one never changes.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
    include_str!("migrations/4.sql"),
    include_str!("migrations/5.sql"),
];
const FILE_NAME: &str = "state.db";

pub(crate) struct State {
    dir: PathBuf,
    /// Opened on first use, so that merely looking at a table creates nothing.
    writer: Connected,
    /// Its own connection, so that a page does not wait while another thread's write goes to disk.
    reader: Connected,
}

type Connected = Mutex<Option<SqliteConnection>>;
type Statement<'a> = Query<'a, Sqlite, SqliteArguments>;

impl State {
    pub(crate) fn new(dir: PathBuf) -> Self {
        Self { dir, writer: Mutex::default(), reader: Mutex::default() }
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    /// Writes a consistent copy of the database, while others go on using it.
    pub(crate) fn copy_to(&self, file: &Path) -> Result<()> {
        let copy = sqlx::query("VACUUM INTO ?").bind(file.to_string_lossy().into_owned());
        self.with_connection(&self.writer, async |db| copy.execute(db).await.map(drop))
    }

    pub(crate) fn file(&self) -> PathBuf {
        self.dir.join(FILE_NAME)
    }

    /// Gives the default, which is empty, if there is no database yet.
    fn read<T: Default>(&self, work: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>) -> Result<T> {
        if matches!(self.file().try_exists(), Ok(false)) {
            return Ok(T::default());
        }
        self.with_connection(&self.reader, work)
    }

    /// What `parse` makes of each row.
    fn rows<T>(&self, select: Statement<'_>, parse: impl Fn(&SqliteRow) -> sqlx::Result<T>) -> Result<Vec<T>> {
        self.read(async |db| select.fetch_all(db).await?.iter().map(parse).collect())
    }

    /// One page of the rows that `count` counts. The last two parameters of `select` are its limit and its offset.
    fn page<T>(
        &self,
        [count, select]: [Statement<'_>; 2],
        paging: Paging,
        parse: impl Fn(&SqliteRow) -> sqlx::Result<T>,
    ) -> Result<Page<T>> {
        let total: u64 = self.rows(count, |row| row.try_get(0))?.pop().unwrap_or(0);
        let page = paging.locate(total as usize);
        let items = self.rows(select.bind(signed(paging.size)).bind(signed(page.offset)), parse)?;
        Ok(Page { items, ..page })
    }

    /// What a query's one column holds as JSON.
    fn documents<T: DeserializeOwned>(&self, select: Statement<'_>) -> Result<Vec<T>> {
        self.rows(select, document)
    }

    /// Held by one process at a time, until it is dropped.
    pub(crate) fn turn(&self, name: &str) -> Result<std::fs::File> {
        let file = create_folder(&self.dir).and_then(|()| std::fs::File::create(self.dir.join(format!("{name}.lock"))));
        file.and_then(|file| file.lock().map(|()| file))
            .map_err(|cause| Error::failed(format!("Cannot use {}: {cause}.", self.dir.display())))
    }

    /// An empty database, which vanishes with its folder.
    pub(crate) fn scratch(&self) -> Result<(tempfile::TempDir, Self)> {
        let folder = create_folder(&self.dir).and_then(|()| tempfile::tempdir_in(&self.dir));
        let folder = folder.map_err(|cause| Error::failed(format!("Cannot use {}: {cause}.", self.dir.display())))?;
        let state = Self::new(folder.path().to_owned());
        Ok((folder, state))
    }

    /// One transaction, which holds the write lock from its start and is on disk when this returns.
    fn write<T>(&self, work: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>) -> Result<T> {
        self.with_connection(&self.writer, async |db| transaction(db, work).await)
    }

    /// Runs one statement that needs no ledger entry.
    fn execute(&self, change: Statement<'_>) -> Result<()> {
        self.write(async |db| change.execute(db).await.map(drop))
    }

    fn with_connection<T>(
        &self,
        slot: &Connected,
        work: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>,
    ) -> Result<T> {
        let mut slot = lock(slot);
        let result = block_on(async {
            let connection = match &mut *slot {
                Some(connection) => connection,
                unopened => unopened.insert(self.connect().await?),
            };
            work(connection).await
        });
        result.map_err(|error| {
            let cause = match &error {
                sqlx::Error::Database(cause) => cause.message().to_owned(),
                sqlx::Error::Io(cause) => cause.to_string(),
                other => other.to_string(),
            };
            Error::failed(format!("Cannot use the state database {}: {cause}.", self.file().display()))
        })
    }

    async fn connect(&self) -> sqlx::Result<SqliteConnection> {
        create_folder(&self.dir)?;
        // SQLite does not wait for another process while it switches a new file to WAL.
        let setting_up = std::fs::File::create(self.dir.join("state.lock"))?;
        setting_up.lock()?;
        let options = SqliteConnectOptions::new()
            .filename(self.file())
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .busy_timeout(Duration::from_secs(30));
        let mut connection = SqliteConnection::connect_with(&options).await?;
        transaction(&mut connection, migrate).await?;
        Ok(connection)
    }
}

/// A new state folder is for its owner alone: the ledger holds filters and names.
pub(crate) fn create_folder(folder: &Path) -> std::io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Readers see the old file or the new one.
pub(crate) fn replace_file(
    file: &Path,
    write: impl FnOnce(&std::fs::File) -> std::io::Result<()>,
) -> std::io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    create_folder(folder)?;
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    write(draft.as_file())?;
    draft.persist(file).map(drop).map_err(|failure| failure.error)
}

async fn transaction<T>(
    db: &mut SqliteConnection,
    work: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>,
) -> sqlx::Result<T> {
    let mut transaction = db.begin_with("BEGIN IMMEDIATE").await?;
    let result = work(&mut transaction).await?;
    transaction.commit().await.map(|()| result)
}

async fn migrate(db: &mut SqliteConnection) -> sqlx::Result<()> {
    let version: u32 = sqlx::query_scalar("PRAGMA user_version").fetch_one(&mut *db).await?;
    let pending = MIGRATIONS.get(version as usize..).ok_or_else(|| {
        std::io::Error::other(format!(
            "it has format version {version}, and this Lakeward knows up to {}. Upgrade Lakeward, or choose another --state folder",
            MIGRATIONS.len()
        ))
    })?;
    for (next_version, migration) in (version + 1..).zip(pending) {
        sqlx::raw_sql(AssertSqlSafe(format!("{migration}\nPRAGMA user_version = {next_version};")))
            .execute(&mut *db)
            .await?;
        if next_version == 5 {
            file_lists::take_over_rows(db).await?;
        }
    }
    Ok(())
}

fn document<T: DeserializeOwned>(row: &SqliteRow) -> sqlx::Result<T> {
    from_json(row.try_get(0)?)
}

fn to_json(value: &impl Serialize) -> sqlx::Result<String> {
    serde_json::to_string(value).map_err(|cause| sqlx::Error::Encode(cause.into()))
}

fn from_json<T: DeserializeOwned>(json: &str) -> sqlx::Result<T> {
    serde_json::from_str(json).map_err(|cause| sqlx::Error::Decode(cause.into()))
}

/// SQLite's integers are signed.
fn signed(count: usize) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
