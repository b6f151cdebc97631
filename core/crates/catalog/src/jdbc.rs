//! The SQL catalog that PyIceberg and Java's JdbcCatalog share, in PostgreSQL or MySQL.
//! Its schema belongs to them: Lakeward never creates or migrates it.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use lakeward_iceberg::{Key, Outcome, Proposal, Registry, Table};
use lakeward_model::{Error, Result};
use lakeward_storage::{block_on, http::Url, lock};
use lakeward_table::Context;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sqlx::{
    AnyConnection, AssertSqlSafe, Connection, Row,
    any::{AnyArguments, AnyRow},
    query::Query,
};

use crate::service::{Directory, Discovery, Listed, Service, service};

pub(crate) const FORM: &str =
    "Write a SQL catalog as postgres://user@host:5432/database, or mysql://user@host:3306/database.";
const IDLE_CONNECTIONS: usize = 4;

struct Jdbc {
    /// With the password.
    url: Url,
    /// Only the tables that are filed under it.
    catalog_name: Option<String>,
    warehouse: Option<String>,
    timeout: Duration,
    idle: Mutex<Vec<AnyConnection>>,
}

/// `uri` is like `postgres://user@host/database?sslmode=require`, or the same with `mysql`.
pub(crate) fn jdbc(context: &Context, uri: &str) -> Result<Arc<dyn Service>> {
    sqlx::any::install_default_drivers();
    let properties = context.store.properties();
    let mut url = Url::parse(uri).map_err(|_| Error::invalid(FORM))?;
    let mut options: Vec<_> = url.query_pairs().into_owned().collect();
    let mut take = |name: &str| options.extract_if(.., |(key, _)| key == name).last().map(|(_, value)| value);
    let (user, schema, tls) = (take("user"), take("currentSchema"), take("sslMode"));
    let login = [
        ("user", properties.first(&["jdbc.user"], &[]).or(user)),
        ("password", properties.0.get("jdbc.password").cloned()),
    ];
    if url.scheme() == "mysql" {
        let [user, password] =
            login.map(|(_, text)| text.map(|text| utf8_percent_encode(&text, NON_ALPHANUMERIC).to_string()));
        user.map_or(Ok(()), |user| url.set_username(&user))
            .and(url.set_password(password.as_deref()))
            .map_err(|()| Error::invalid(FORM))?;
        options.extend(tls.map(|mode| ("ssl-mode".to_owned(), mode)));
    } else {
        let schema = schema.or_else(|| properties.first(&["jdbc.currentSchema"], &[]));
        let others = [("options[search_path]", schema), ("application_name", Some("lakeward".to_owned()))];
        options.extend(login.into_iter().chain(others).filter_map(|(key, value)| Some((key.to_owned(), value?))));
    }
    url.query_pairs_mut().clear().extend_pairs(options);
    let [catalog_name, warehouse] = ["catalog-name", "warehouse"].map(|key| properties.first(&[key], &[]));
    Ok(service(context, Jdbc { url, catalog_name, warehouse, timeout: properties.timeout()?, idle: Mutex::default() }))
}

impl Jdbc {
    fn is_mysql(&self) -> bool {
        self.url.scheme() == "mysql"
    }

    /// Each `?` takes the next value. No statement is kept prepared, since a pooler may change the session, and Java
    /// the table's columns.
    fn statement(&self, sql: &str, values: &[Option<&str>]) -> Query<'static, sqlx::Any, AnyArguments> {
        let numbered =
            |(index, part): (usize, &str)| if index == 0 { part.to_owned() } else { format!("${index}{part}") };
        let sql = if self.is_mysql() { sql.to_owned() } else { sql.split('?').enumerate().map(numbered).collect() };
        let statement = sqlx::query(AssertSqlSafe(sql)).persistent(false);
        values.iter().fold(statement, |statement, value| statement.bind(value.map(str::to_owned)))
    }

    /// The outer error means that nothing was sent.
    fn run<T>(&self, work: impl AsyncFnOnce(&mut AnyConnection) -> sqlx::Result<T>) -> Result<sqlx::Result<T>> {
        let idle = lock(&self.idle).pop();
        let connect = async {
            if let Some(mut idle) = idle
                && idle.ping().await.is_ok()
            {
                return Ok(idle);
            }
            let mut connection = AnyConnection::connect(self.url.as_str()).await?;
            // A server can be set to leave every transaction open, and a commit would then be lost with the connection.
            if self.is_mysql() {
                sqlx::raw_sql("SET autocommit = 1").execute(&mut connection).await?;
            }
            Ok(connection)
        };
        block_on(async {
            let mut connection = self.in_time(connect).await.map_err(|cause| self.failed(&cause))?;
            let result = self.in_time(work(&mut connection)).await;
            let mut idle = lock(&self.idle);
            if result.is_ok() && idle.len() < IDLE_CONNECTIONS {
                idle.push(connection);
            }
            Ok(result)
        })
    }

    async fn in_time<T>(&self, work: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
        let late = |_| Err(sqlx::Error::Io(std::io::Error::other("it did not answer in time")));
        tokio::time::timeout(self.timeout, work).await.unwrap_or_else(late)
    }

    fn select<T>(
        &self,
        sql: &'static str,
        values: &[Option<&str>],
        read: impl Fn(&AnyRow) -> sqlx::Result<T>,
    ) -> Result<Vec<T>> {
        let rows = self.run(async |db| self.statement(sql, values).fetch_all(db).await)?;
        rows.and_then(|rows| rows.iter().map(read).collect()).map_err(|cause| self.failed(&cause))
    }

    fn catalog_names(&self) -> Result<Vec<String>> {
        let sql = "SELECT catalog_name FROM iceberg_tables UNION SELECT catalog_name FROM iceberg_namespace_properties ORDER BY 1";
        self.select(sql, &[], |row| row.try_get(0))
    }

    /// Older catalogs have no `iceberg_type`, and others have further columns, of any type.
    fn tables_where(&self, condition: &'static str, values: &[Option<&str>]) -> Result<Vec<Listed>> {
        let select = |more: &str| {
            let sql = format!(
                "SELECT catalog_name, table_namespace, table_name, metadata_location{more} FROM iceberg_tables WHERE {condition}"
            );
            self.run(async |db| self.statement(&sql, values).fetch_all(db).await)
        };
        let rows = match select(", iceberg_type")? {
            Err(sqlx::Error::Database(cause)) if matches!(cause.code().as_deref(), Some("42703" | "42S22")) => {
                select("")?
            }
            rows => rows,
        };
        let tables = rows.and_then(|rows| rows.iter().filter_map(|row| table_in(row).transpose()).collect());
        tables.map_err(|cause| self.failed(&cause))
    }

    fn failed(&self, cause: &sqlx::Error) -> Error {
        let cause = match cause {
            sqlx::Error::Database(cause) if cause.code().as_deref() == Some("42P01") => {
                "it holds no Iceberg catalog. If that lies in a schema of its own, add ?currentSchema=NAME".to_owned()
            }
            sqlx::Error::Database(cause) if cause.code().is_some_and(|code| code.starts_with("28")) => {
                format!("{}. Check jdbc.user and jdbc.password", cause.message())
            }
            sqlx::Error::Database(cause) => cause.message().to_owned(),
            sqlx::Error::Configuration(cause) if cause.to_string().contains("RSA") => {
                "it refused the password without TLS. Check jdbc.password, and add sslMode=REQUIRED".to_owned()
            }
            sqlx::Error::Configuration(cause) if cause.to_string().contains("ssl_mode") && self.is_mysql() => {
                "sslMode must be DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY".to_owned()
            }
            untrusted if untrusted.to_string().contains("UnknownIssuer") => format!(
                "its certificate is from an unknown authority. Add {}=FILE to its address",
                if self.is_mysql() { "ssl-ca" } else { "sslrootcert" }
            ),
            sqlx::Error::Io(cause) => cause.to_string(),
            other => other.to_string(),
        };
        let port = self.url.port().unwrap_or(if self.is_mysql() { 3306 } else { 5432 });
        let (product, host) = (self.product(), self.url.host_str().unwrap_or("localhost"));
        Error::failed(format!("Cannot use the {product} catalog at {host}:{port}: {cause}."))
    }
}

/// Older rows have no type.
fn table_in(row: &AnyRow) -> sqlx::Result<Option<Listed>> {
    let is_table = row.try_get::<Option<String>, _>("iceberg_type").ok().flatten().is_none_or(|kind| kind == "TABLE");
    let key = Key {
        catalog: row.try_get("catalog_name")?,
        namespace: row.try_get("table_namespace")?,
        name: row.try_get("table_name")?,
    };
    let file: Option<String> = row.try_get("metadata_location")?;
    Ok(file.filter(|_| is_table).map(|metadata_file| Listed { key, metadata_file, location: None }))
}

impl Directory for Jdbc {
    fn product(&self) -> &'static str {
        if self.is_mysql() { "MySQL" } else { "PostgreSQL" }
    }

    fn list(&self) -> Result<(Vec<Listed>, Discovery)> {
        let tables = self.tables_where("catalog_name = COALESCE(?, catalog_name)", &[self.catalog_name.as_deref()])?;
        let mut others = Discovery::default();
        if let Some(name) = self.catalog_name.as_ref().filter(|_| tables.is_empty()) {
            let names = self.catalog_names()?;
            if !names.is_empty() && !names.contains(name) {
                let names = names.join(", ");
                let why = format!("The database has no catalog {name}. Set catalog-name to one of its own: {names}.");
                others.problems.push(Error::invalid(why));
            }
        }
        Ok((tables, others))
    }

    fn key(&self, namespace: &[String], name: &str) -> Result<Key> {
        let names = match &self.catalog_name {
            Some(name) => vec![name.clone()],
            None => self.catalog_names()?,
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
        let sql = "SELECT property_value FROM iceberg_namespace_properties WHERE catalog_name = ? AND namespace = ? AND property_key = 'location'";
        let own = self.select(sql, &[key.catalog.as_deref(), Some(&key.namespace)], |row| row.try_get(0))?.pop();
        Ok(own.or_else(|| {
            Some(format!("{}/{}", self.warehouse.as_ref()?.trim_end_matches('/'), key.namespace.replace('.', "/")))
        }))
    }
}

impl Registry for Jdbc {
    fn pointer(&self, key: &Key) -> Result<Option<String>> {
        let values = [key.catalog.as_deref(), Some(&key.namespace), Some(&key.name)];
        let mut tables = self.tables_where("catalog_name = ? AND table_namespace = ? AND table_name = ?", &values)?;
        Ok(tables.pop().map(|listed| listed.metadata_file))
    }

    fn swap(&self, key: &Key, base: Option<&Table>, next: &Proposal<'_>) -> Result<Outcome> {
        let previous = base.map(Table::metadata_file);
        let row = [Some(next.file), previous.as_deref(), key.catalog.as_deref(), Some(&key.namespace), Some(&key.name)];
        let statement = match base {
            Some(_) => self.statement(
                "UPDATE iceberg_tables SET metadata_location = ?, previous_metadata_location = ? \
                 WHERE catalog_name = ? AND table_namespace = ? AND table_name = ? AND metadata_location = ?",
                &[&row[..], &[previous.as_deref()]].concat(),
            ),
            None => self.statement(
                "INSERT INTO iceberg_tables (metadata_location, previous_metadata_location, catalog_name, table_namespace, table_name) \
                 VALUES (?, ?, ?, ?, ?)",
                &row,
            ),
        };
        let class =
            |cause: &sqlx::Error| cause.as_database_error().and_then(|cause| Some(cause.code()?.get(..2)?.to_owned()));
        match self.run(async |db| statement.execute(db).await)? {
            Ok(result) if result.rows_affected() == 0 => Ok(Outcome::Conflict(None)),
            Ok(_) if base.is_some() => Ok(Outcome::Done),
            Ok(_) => {
                // Newer catalogs tell tables from views by a column that the oldest lack.
                let sql = "UPDATE iceberg_tables SET iceberg_type = 'TABLE' WHERE metadata_location = ?";
                let _ = self.run(async |db| self.statement(sql, &[Some(next.file)]).execute(db).await);
                Ok(Outcome::Done)
            }
            Err(sqlx::Error::Database(cause)) if base.is_none() && cause.is_unique_violation() => {
                Ok(Outcome::Conflict(None))
            }
            Err(cause) if cause.as_database_error().is_some_and(|cause| cause.is_check_violation()) => {
                Err(self.failed(&cause))
            }
            // By SQLSTATE: a transaction that lost a race, and statements that were turned down whole.
            Err(cause) => match class(&cause).as_deref() {
                Some("40") if base.is_some() => Ok(Outcome::Conflict(None)),
                Some("22" | "23" | "25" | "42") => Err(self.failed(&cause)),
                _ => Ok(Outcome::Unsure(self.failed(&cause))),
            },
        }
    }
}
