//! The SQL catalog that PyIceberg and Java's JdbcCatalog share, in a SQLite file.
//! Its schema belongs to them: Lakeward never creates or migrates it.

use std::{sync::Arc, time::Duration};

use lakeward_model::{Cause, Error, Result};
use lakeward_storage::{Location, Resolver, Store, block_on};
use sqlx::{
    Connection, Row, SqliteConnection,
    sqlite::{SqliteConnectOptions, SqliteRow},
};

use super::{Catalog, Found, Outcome, Pointer, Proposal, folder_of};
use crate::{Context, Table, TableHandle};

#[derive(Clone)]
pub struct SqlCatalog {
    context: Context,
    database: Location,
    /// The warehouse folder in which the database was come upon, if nobody named it.
    found_in: Option<Location>,
}

struct SqlTable {
    catalog: SqlCatalog,
    /// Catalog name, namespace and table name.
    key: [String; 3],
}

impl SqlCatalog {
    pub fn new(context: &Context, database: Location) -> Self {
        Self { context: context.clone(), database, found_in: None }
    }

    pub(super) fn found_in(context: &Context, database: Location, warehouse: &Location) -> Self {
        Self { found_in: Some(warehouse.clone()), ..Self::new(context, database) }
    }

    /// Every table, under the name of the catalog that it is registered in. Views are left out.
    pub fn tables(&self) -> Result<Vec<Found>> {
        let rows = self.with_connection(async |db| sqlx::query("SELECT * FROM iceberg_tables").fetch_all(db).await);
        let found = |row: SqliteRow| {
            let key = [row.try_get("catalog_name")?, row.try_get("table_namespace")?, row.try_get("table_name")?];
            let [catalog, namespace, name]: [String; 3] = key.clone();
            let file: Option<String> = row.try_get("metadata_location")?;
            Ok(Found {
                catalog: Some(catalog),
                namespace: namespace.split('.').filter(|level| !level.is_empty()).map(str::to_owned).collect(),
                name,
                handle: self.handle(key),
                folder: file.as_deref().and_then(folder_of),
            })
        };
        let tables = rows.and_then(|rows| rows.into_iter().filter(is_table).map(found).collect());
        tables.map_err(|cause| self.unreadable(&cause))
    }

    /// The names that its tables and namespaces are filed under.
    pub fn names(&self) -> Result<Vec<String>> {
        let names = |query| self.with_connection(async |db| sqlx::query_scalar(query).fetch_all(db).await);
        let with_namespaces = names(
            "SELECT catalog_name FROM iceberg_tables UNION SELECT catalog_name FROM iceberg_namespace_properties",
        );
        with_namespaces
            .or_else(|_| names("SELECT DISTINCT catalog_name FROM iceberg_tables"))
            .map_err(|cause| self.unreadable(&cause))
    }

    /// Creates a table in a real folder and registers it, unless its name is taken.
    #[cfg(test)]
    pub(crate) fn create_table(
        &self,
        key: [&str; 3],
        folder: &Location,
        definition: &crate::TableDefinition,
    ) -> Result<Table> {
        self.handle(key.map(str::to_owned)).create(folder, definition)
    }

    pub(super) fn holds_catalog(&self) -> Result<bool> {
        let query = sqlx::query("SELECT 1 FROM sqlite_master WHERE name = 'iceberg_tables'");
        let row = self.with_connection(async |db| query.fetch_optional(db).await);
        row.map(|row| row.is_some()).map_err(|cause| self.unreadable(&cause))
    }

    /// The table with this catalog name, namespace and name, whether or not it exists.
    pub fn handle(&self, key: [String; 3]) -> TableHandle {
        TableHandle { context: self.context.clone(), catalog: Arc::new(SqlTable { catalog: self.clone(), key }) }
    }

    /// No connection is kept, so that a database file that was replaced is never read through an old handle.
    fn with_connection<T>(&self, work: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>) -> sqlx::Result<T> {
        let options =
            SqliteConnectOptions::new().filename(self.database.as_path()).busy_timeout(Duration::from_secs(10));
        block_on(async {
            let mut connection = SqliteConnection::connect_with(&options).await?;
            let result = work(&mut connection).await;
            // The statement has committed or failed by now; closing cannot change that.
            let _ = connection.close().await;
            result
        })
    }

    fn unreadable(&self, cause: &sqlx::Error) -> Error {
        Error::unreadable(format!("the catalog {}", self.database), plain(cause), Cause::Unavailable)
    }

    fn unwritable(&self, cause: &sqlx::Error) -> Error {
        Error::failed(format!("Cannot update the catalog {}: {}.", self.database, plain(cause)))
    }
}

fn plain(error: &sqlx::Error) -> String {
    error.as_database_error().map_or_else(|| error.to_string(), |cause| cause.message().to_owned())
}

/// Older catalogs have no `iceberg_type`, and older rows leave it null.
fn is_table(row: &SqliteRow) -> bool {
    row.try_get::<Option<String>, _>("iceberg_type").ok().flatten().is_none_or(|kind| kind == "TABLE")
}

impl Catalog for SqlTable {
    fn pointer(&self, _: &Store) -> Result<Pointer> {
        let [catalog, namespace, name] = &self.key;
        let query = sqlx::query(
            "SELECT * FROM iceberg_tables WHERE catalog_name = ? AND table_namespace = ? AND table_name = ?",
        );
        let row = self
            .catalog
            .with_connection(async |db| query.bind(catalog).bind(namespace).bind(name).fetch_optional(db).await);
        let recorded = row.and_then(|row| row.filter(is_table).map(|row| row.try_get("metadata_location")).transpose());
        let recorded: Option<String> = recorded.map_err(|cause| self.catalog.unreadable(&cause))?.flatten();
        let recorded = recorded.ok_or_else(|| {
            Error::not_found(format!("The catalog {} no longer has a table {namespace}.{name}.", self.catalog.database))
        })?;
        Pointer::recorded(recorded)
    }

    /// In a copy of a warehouse the catalog is a copy too, but still points at the original's files.
    fn why_read_only(&self, pointer: &Pointer, _: bool) -> Option<String> {
        let warehouse = self.catalog.found_in.as_ref()?;
        let inside = Resolver::default().entry(&pointer.file).is_ok_and(|file| file.is_within(warehouse));
        (!inside).then(|| {
            format!(
                "The catalog in {warehouse} points outside that folder, at {}, so it may be a copy of another catalog. \
                 If it is the real one, name it: sqlite:///{}.",
                pointer.file, self.catalog.database
            )
        })
    }

    fn create(&self, draft: &Table, next: &Proposal<'_>) -> Result<()> {
        let (store, location) = (draft.writable_store(), draft.paths.locate(next.file)?);
        store.create(&location, next.content.clone())?;
        let error = match self.register(next) {
            Ok(Outcome::Done | Outcome::DoneAs(_)) => return Ok(()),
            Ok(Outcome::Unsure(cause)) => return Err(cause.so_unknown()),
            Ok(Outcome::Conflict(_)) => Error::refused(format!(
                "The catalog has a table {}.{} already. Choose another name.",
                self.key[1], self.key[2]
            )),
            Err(error) => error,
        };
        lakeward_gc::discard(&store, [&location]);
        Err(error)
    }

    fn register(&self, version: &Proposal<'_>) -> Result<Outcome> {
        let insert = sqlx::query(
            "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location) VALUES (?, ?, ?, ?)",
        );
        let insert = self.key.iter().fold(insert, |insert, part| insert.bind(part)).bind(version.file);
        // Newer catalogs tell tables from views by a column that the oldest lack.
        let label = sqlx::query("UPDATE iceberg_tables SET iceberg_type = 'TABLE' WHERE metadata_location = ?")
            .bind(version.file);
        match self.catalog.with_connection(async |db| insert.execute(db).await) {
            Ok(_) => {
                let _ = self.catalog.with_connection(async |db| label.execute(db).await);
                Ok(Outcome::Done)
            }
            Err(sqlx::Error::Database(cause)) if cause.is_unique_violation() => Ok(Outcome::Conflict(None)),
            Err(cause) => match primary_code(&cause) {
                Some(SQLITE_ERROR | SQLITE_BUSY | SQLITE_READONLY | SQLITE_CANTOPEN | SQLITE_CONSTRAINT) => {
                    Err(self.catalog.unwritable(&cause))
                }
                _ => Ok(Outcome::Unsure(self.catalog.unwritable(&cause))),
            },
        }
    }

    fn swap(&self, base: &Table, next: &Proposal<'_>) -> Result<Outcome> {
        let (store, location) = (base.writable_store(), base.paths.locate(next.file)?);
        store.create(&location, next.content.clone())?;
        let update = sqlx::query(
            "UPDATE iceberg_tables SET metadata_location = ?1, previous_metadata_location = ?2 \
             WHERE metadata_location = ?2 AND catalog_name = ?3 AND table_namespace = ?4 AND table_name = ?5",
        );
        let update =
            self.key.iter().fold(update.bind(next.file).bind(base.metadata_file()), |update, part| update.bind(part));
        let lost = match self.catalog.with_connection(async |db| update.execute(db).await) {
            Ok(result) if result.rows_affected() > 0 => return Ok(Outcome::Done),
            Ok(_) => Ok(Outcome::Conflict(None)),
            Err(cause) => match primary_code(&cause) {
                Some(SQLITE_BUSY) => Ok(Outcome::Conflict(None)),
                Some(SQLITE_READONLY | SQLITE_CANTOPEN) => Err(self.catalog.unwritable(&cause)),
                _ => return Ok(Outcome::Unsure(self.catalog.unwritable(&cause))),
            },
        };
        // SQLite runs in this process and nothing resends a statement, so this loss is certain.
        lakeward_gc::discard(&store, [&location]);
        lost
    }
}

const SQLITE_ERROR: i32 = 1;
const SQLITE_BUSY: i32 = 5;
const SQLITE_READONLY: i32 = 8;
const SQLITE_CANTOPEN: i32 = 14;
const SQLITE_CONSTRAINT: i32 = 19;

fn primary_code(error: &sqlx::Error) -> Option<i32> {
    error.as_database_error()?.code()?.parse::<i32>().ok().map(|extended| extended & 0xFF)
}
