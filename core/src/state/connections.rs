//! The state database's connections: one that writes, and as many as there are readers.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use lakeward_model::{Error, Result};
use lakeward_storage::{Lane, block_on, lock};
use sqlx::{
    Connection, SqliteConnection,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};

use super::{State, create_folder, migrations};

const MOST_IDLE_READERS: usize = 8;

/// Each is opened on first use, so that merely looking at a table creates nothing.
#[derive(Default)]
pub(super) struct Connections {
    writer: Mutex<Option<SqliteConnection>>,
    /// A connection has a thread, which keeps the priority of the lane that opened it.
    idle_readers: [Mutex<Vec<SqliteConnection>>; Lane::COUNT],
    is_migrated: AtomicBool,
}

/// Sees the database as it was at its first query, whatever is written meanwhile.
pub(super) struct Reading<'a> {
    state: &'a State,
    db: Option<SqliteConnection>,
}

impl State {
    /// Gives the default, which is empty, if there is no database yet.
    pub(super) fn read<T: Default>(
        &self,
        work: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>,
    ) -> Result<T> {
        let Some(mut db) = self.reader()? else { return Ok(T::default()) };
        let result = block_on(work(&mut db));
        self.put_back(db);
        result.map_err(|cause| self.failure(&cause))
    }

    /// `None` if there is no database yet.
    pub(super) fn reading(&self) -> Result<Option<Reading<'_>>> {
        let Some(db) = self.reader()? else { return Ok(None) };
        let mut reading = Reading { state: self, db: Some(db) };
        reading.run(async |db| sqlx::query("BEGIN").execute(db).await)?;
        Ok(Some(reading))
    }

    /// One transaction, which holds the write lock from its start and is on disk when this returns.
    pub(super) fn write<T>(&self, work: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>) -> Result<T> {
        self.with_writer(async |db| transaction(db, work).await)
    }

    pub(super) fn with_writer<T>(&self, work: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>) -> Result<T> {
        let mut writer = lock(&self.connections.writer);
        let result = block_on(async {
            match &mut *writer {
                Some(db) => work(db).await,
                unopened => work(unopened.insert(self.connect().await?)).await,
            }
        });
        result.map_err(|cause| self.failure(&cause))
    }

    fn reader(&self) -> Result<Option<SqliteConnection>> {
        if matches!(self.file().try_exists(), Ok(false)) {
            return Ok(None);
        }
        let idle = lock(&self.connections.idle_readers[Lane::current() as usize]).pop();
        match idle {
            Some(db) => Ok(Some(db)),
            None => block_on(self.connect()).map(Some).map_err(|cause| self.failure(&cause)),
        }
    }

    fn put_back(&self, db: SqliteConnection) {
        let mut idle = lock(&self.connections.idle_readers[Lane::current() as usize]);
        if idle.len() < MOST_IDLE_READERS {
            idle.push(db);
        }
    }

    async fn connect(&self) -> sqlx::Result<SqliteConnection> {
        let options = SqliteConnectOptions::new()
            .filename(self.file())
            .synchronous(SqliteSynchronous::Full)
            .busy_timeout(Duration::from_secs(30));
        if self.connections.is_migrated.load(Ordering::Acquire) {
            return SqliteConnection::connect_with(&options).await;
        }
        create_folder(&self.dir)?;
        // SQLite does not wait for another process while it switches a new file to WAL.
        let setting_up = std::fs::File::create(self.dir.join("state.lock"))?;
        setting_up.lock()?;
        let options = options.create_if_missing(true).journal_mode(SqliteJournalMode::Wal);
        let mut db = SqliteConnection::connect_with(&options).await?;
        transaction(&mut db, migrations::migrate).await?;
        self.connections.is_migrated.store(true, Ordering::Release);
        Ok(db)
    }

    fn failure(&self, error: &sqlx::Error) -> Error {
        let cause = match error {
            sqlx::Error::Database(cause) => cause.message().to_owned(),
            sqlx::Error::Io(cause) => cause.to_string(),
            other => other.to_string(),
        };
        Error::failed(format!("Cannot use the state database {}: {cause}.", self.file().display()))
    }
}

impl Reading<'_> {
    pub(super) fn run<T>(&mut self, work: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>) -> Result<T> {
        let result = self.db.as_mut().map_or(Err(sqlx::Error::PoolClosed), |db| block_on(work(db)));
        result.map_err(|cause| self.state.failure(&cause))
    }
}

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        if let Some(mut db) = self.db.take()
            && block_on(sqlx::query("ROLLBACK").execute(&mut db)).is_ok()
        {
            self.state.put_back(db);
        }
    }
}

async fn transaction<T>(
    db: &mut SqliteConnection,
    work: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>,
) -> sqlx::Result<T> {
    let mut transaction = db.begin_with("BEGIN IMMEDIATE").await?;
    let result = work(&mut transaction).await?;
    transaction.commit().await.map(|()| result)
}
