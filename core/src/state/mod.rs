//! The state database: one SQLite file that the server and the command line share.
//! All of its SQL is in this module.

mod access;
mod conditions;
mod connections;
mod damage;
mod deliveries;
mod episodes;
mod erasures;
mod job_pages;
mod jobs;
mod ledger;
mod migrations;
mod namings;
mod notices;
mod policies;
mod redaction;
mod runs;
mod vitals;
mod watched;

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
};

pub(crate) use conditions::Sealed;
pub(crate) use jobs::{CleanUp, StoredJob};
use lakeward_model::{Error, Page, Paging, Result};
pub(crate) use ledger::{
    EntryFilter, Examined, GENESIS, Link, Outline, Route, StoredEntry, Visit, Wanted, chain, era_of,
};
pub(crate) use namings::{Ending, Naming};
pub(crate) use policies::StoredPolicy;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::{
    Row, Sqlite,
    query::Query,
    sqlite::{SqliteArguments, SqliteRow},
};

const FILE_NAME: &str = "state.db";

pub(crate) struct State {
    dir: PathBuf,
    connections: connections::Connections,
}

type Statement<'a> = Query<'a, Sqlite, SqliteArguments>;

impl State {
    pub(crate) fn new(dir: PathBuf) -> Self {
        Self { dir, connections: Default::default() }
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    /// Writes a consistent copy of the database, while others go on using it.
    pub(crate) fn copy_to(&self, file: &Path) -> Result<()> {
        let copy = sqlx::query("VACUUM INTO ?").bind(file.to_string_lossy().into_owned());
        self.with_writer(async |db| copy.execute(db).await.map(drop))
    }

    pub(crate) fn file(&self) -> PathBuf {
        self.dir.join(FILE_NAME)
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
    pub(crate) fn turn(&self, name: &str) -> Result<File> {
        self.lock_file(name).and_then(|file| file.lock().map(|()| file)).map_err(|cause| self.unusable(&cause))
    }

    fn turn_if_free(&self, name: &str) -> Result<Option<File>> {
        let file = self.lock_file(name).map_err(|cause| self.unusable(&cause))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(self.unusable(&cause)),
        }
    }

    /// Held by any number of readers, while nobody has the turn.
    pub(crate) fn shared_turn(&self, name: &str) -> Result<File> {
        self.lock_file(name).and_then(|file| file.lock_shared().map(|()| file)).map_err(|cause| self.unusable(&cause))
    }

    fn lock_file(&self, name: &str) -> std::io::Result<File> {
        create_folder(&self.dir).and_then(|()| File::create(self.dir.join(format!("{name}.lock"))))
    }

    fn unusable(&self, cause: &std::io::Error) -> Error {
        Error::failed(format!("Cannot use {}: {cause}.", self.dir.display()))
    }

    /// An empty database, which vanishes with its folder.
    pub(crate) fn scratch(&self) -> Result<(tempfile::TempDir, Self)> {
        let folder = create_folder(&self.dir).and_then(|()| tempfile::tempdir_in(&self.dir));
        let folder = folder.map_err(|cause| self.unusable(&cause))?;
        let state = Self::new(folder.path().to_owned());
        Ok((folder, state))
    }

    /// Runs one statement that needs no ledger entry.
    fn execute(&self, change: Statement<'_>) -> Result<()> {
        self.write(async |db| change.execute(db).await.map(drop))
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
pub(crate) fn replace_file(file: &Path, write: impl FnOnce(&File) -> std::io::Result<()>) -> std::io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    create_folder(folder)?;
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    write(draft.as_file())?;
    draft.persist(file).map(drop).map_err(|failure| failure.error)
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
