//! The SQL catalog that PyIceberg and Java's JdbcCatalog share, in PostgreSQL.
//! Its schema belongs to them: Lakeward never creates or migrates it.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use lakeward_iceberg::{Key, Outcome, Proposal, Registry, Table};
use lakeward_model::{Error, Result};
use lakeward_storage::{block_on, lock};
use lakeward_table::Context;
use sqlx::{
    Connection, PgConnection, Row,
    postgres::{PgConnectOptions, PgRow},
};

use crate::service::{Directory, Discovery, Listed, Service, service};

const IDLE_CONNECTIONS: usize = 4;

struct Postgres {
    options: PgConnectOptions,
    /// Only the tables that are filed under it.
    catalog_name: Option<String>,
    warehouse: Option<String>,
    timeout: Duration,
    idle: Mutex<Vec<PgConnection>>,
}

/// `uri` is like `postgres://user@host/database?sslmode=require`.
pub(crate) fn postgres(context: &Context, uri: &str) -> Result<Arc<dyn Service>> {
    let properties = context.store.properties();
    let mut options: PgConnectOptions =
        uri.parse().map_err(|_| Error::invalid("Write a PostgreSQL catalog as postgres://user@host:5432/database."))?;
    if let Some(user) = properties.get("jdbc.user") {
        options = options.username(user);
    }
    if let Some(password) = properties.0.get("jdbc.password") {
        options = options.password(password);
    }
    let [catalog_name, warehouse] = ["catalog-name", "warehouse"].map(|key| properties.first(&[key], &[]));
    let options = options.application_name("lakeward");
    Ok(service(
        context,
        Postgres { options, catalog_name, warehouse, timeout: properties.timeout()?, idle: Mutex::default() },
    ))
}

impl Postgres {
    /// The outer error means that nothing was sent.
    fn run<T>(&self, work: impl AsyncFnOnce(&mut PgConnection) -> sqlx::Result<T>) -> Result<sqlx::Result<T>> {
        let late = |_| Err(sqlx::Error::Io(std::io::Error::other("it did not answer in time")));
        let idle = lock(&self.idle).pop();
        let connect = async {
            if let Some(mut idle) = idle
                && idle.ping().await.is_ok()
            {
                return Ok(idle);
            }
            PgConnection::connect_with(&self.options).await
        };
        block_on(async {
            let mut connection = tokio::time::timeout(self.timeout, connect)
                .await
                .unwrap_or_else(late)
                .map_err(|cause| self.failed(&cause))?;
            let result = tokio::time::timeout(self.timeout, work(&mut connection)).await;
            let result =
                result.unwrap_or_else(|_| Err(sqlx::Error::Io(std::io::Error::other("it did not answer in time"))));
            let mut idle = lock(&self.idle);
            if result.is_ok() && idle.len() < IDLE_CONNECTIONS {
                idle.push(connection);
            }
            Ok(result)
        })
    }

    fn read<T>(&self, work: impl AsyncFnOnce(&mut PgConnection) -> sqlx::Result<T>) -> Result<T> {
        self.run(work)?.map_err(|cause| self.failed(&cause))
    }

    fn failed(&self, cause: &sqlx::Error) -> Error {
        let cause = match cause {
            sqlx::Error::Database(cause) if cause.code().as_deref() == Some("42P01") => {
                "it holds no Iceberg catalog, or not on this user's search path".to_owned()
            }
            sqlx::Error::Database(cause) => cause.message().to_owned(),
            sqlx::Error::Io(cause) => cause.to_string(),
            other => other.to_string(),
        };
        Error::failed(format!(
            "Cannot use the PostgreSQL catalog at {}:{}: {cause}.",
            self.options.get_host(),
            self.options.get_port()
        ))
    }
}

/// Older catalogs have no `iceberg_type`, and older rows leave it null.
fn table_in(row: &PgRow) -> sqlx::Result<Option<Listed>> {
    let is_table = row.try_get::<Option<String>, _>("iceberg_type").ok().flatten().is_none_or(|kind| kind == "TABLE");
    let key = Key {
        catalog: row.try_get("catalog_name")?,
        namespace: row.try_get("table_namespace")?,
        name: row.try_get("table_name")?,
    };
    let file: Option<String> = row.try_get("metadata_location")?;
    Ok(file.filter(|_| is_table).map(|metadata_file| Listed { key, metadata_file, location: None }))
}

// No statement is kept prepared, since a pooler may change the session, and Java the table's columns.
impl Directory for Postgres {
    fn list(&self) -> Result<(Vec<Listed>, Discovery)> {
        let select = sqlx::query("SELECT * FROM iceberg_tables WHERE $1::text IS NULL OR catalog_name = $1")
            .bind(&self.catalog_name)
            .persistent(false);
        self.read(async |db| {
            Ok((
                select
                    .fetch_all(db)
                    .await?
                    .iter()
                    .filter_map(|row| table_in(row).transpose())
                    .collect::<sqlx::Result<_>>()?,
                Discovery::default(),
            ))
        })
    }

    fn key(&self, namespace: &[String], name: &str) -> Result<Key> {
        let select = sqlx::query_scalar(
            "SELECT catalog_name FROM iceberg_tables UNION SELECT catalog_name FROM iceberg_namespace_properties ORDER BY 1",
        );
        let names: Vec<String> = match &self.catalog_name {
            Some(name) => vec![name.clone()],
            None => self.read(async |db| select.persistent(false).fetch_all(db).await)?,
        };
        let (catalog, namespace) = match (names.as_slice(), namespace) {
            (_, [first, rest @ ..]) if !rest.is_empty() && names.contains(first) => (first.clone(), rest),
            ([], _) => ("default".to_owned(), namespace),
            ([only], _) => (only.clone(), namespace),
            _ => {
                return Err(Error::invalid(format!(
                    "The database holds several catalogs. Set catalog-name, or start the table's name with one: {}.",
                    names.join(", ")
                )));
            }
        };
        Ok(Key { catalog: Some(catalog), namespace: namespace.join("."), name: name.to_owned() })
    }

    fn home(&self, key: &Key) -> Result<Option<String>> {
        let select = sqlx::query_scalar(
            "SELECT property_value FROM iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2 AND property_key = 'location'",
        );
        let own: Option<String> = self.read(async |db| {
            select.bind(&key.catalog).bind(&key.namespace).persistent(false).fetch_optional(db).await
        })?;
        Ok(own.or_else(|| {
            Some(format!("{}/{}", self.warehouse.as_ref()?.trim_end_matches('/'), key.namespace.replace('.', "/")))
        }))
    }
}

impl Registry for Postgres {
    fn pointer(&self, key: &Key) -> Result<Option<String>> {
        let select = sqlx::query(
            "SELECT * FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3",
        );
        let select = select.bind(&key.catalog).bind(&key.namespace).bind(&key.name).persistent(false);
        Ok(self
            .read(async |db| select.fetch_optional(db).await?.as_ref().map(table_in).transpose())?
            .flatten()
            .map(|listed| listed.metadata_file))
    }

    fn swap(&self, key: &Key, base: Option<&Table>, next: &Proposal<'_>) -> Result<Outcome> {
        let statement = sqlx::query(match base {
            Some(_) => {
                "UPDATE iceberg_tables SET metadata_location = $4, previous_metadata_location = $5 \
                 WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3 AND metadata_location = $5"
            }
            None => {
                "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location, previous_metadata_location) \
                 VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING"
            }
        });
        let statement = statement
            .bind(&key.catalog)
            .bind(&key.namespace)
            .bind(&key.name)
            .bind(next.file)
            .bind(base.map(Table::metadata_file));
        let class =
            |cause: &sqlx::Error| cause.as_database_error().and_then(|cause| Some(cause.code()?.get(..2)?.to_owned()));
        match self.run(async |db| statement.persistent(false).execute(db).await)? {
            Ok(result) if result.rows_affected() == 0 => Ok(Outcome::Conflict),
            Ok(_) if base.is_some() => Ok(Outcome::Done),
            Ok(_) => {
                // Newer catalogs tell tables from views by a column that the oldest lack.
                let label =
                    sqlx::query("UPDATE iceberg_tables SET iceberg_type = 'TABLE' WHERE metadata_location = $1")
                        .bind(next.file);
                let _ = self.run(async |db| label.persistent(false).execute(db).await);
                Ok(Outcome::Done)
            }
            // By SQLSTATE: a transaction that lost a race, and statements that were turned down whole.
            Err(cause) => match class(&cause).as_deref() {
                Some("40") if base.is_some() => Ok(Outcome::Conflict),
                Some("22" | "23" | "25" | "42") => Err(self.failed(&cause)),
                _ => Ok(Outcome::Unsure(self.failed(&cause))),
            },
        }
    }
}
