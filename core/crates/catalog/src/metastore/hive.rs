//! The Hive Metastore. It has no conditional update that every version honours, so writers take a lock on the table.

use std::{
    collections::BTreeMap,
    sync::{mpsc, mpsc::RecvTimeoutError},
    time::{Duration, Instant},
};

use lakeward_iceberg::{MetastoreEdit, Outcome};
use lakeward_model::{Error, ErrorKind, Result};
use lakeward_storage::Properties;

use crate::metastore::{
    Entry, Metastore, edited,
    thrift::{Connection, Fault, I32, STRING, STRUCT, Value},
};

const TABLES_AT_ONCE: usize = 100;
const DEFAULT_HEARTBEAT_MS: u64 = 10_000;

// Fields of a Table and of its StorageDescriptor, and values of enumerations.
const NAME: i16 = 1;
const STORAGE: i16 = 7;
const PARTITION_KEYS: i16 = 8;
const PARAMETERS: i16 = 9;
const COLUMNS: i16 = 1;
const LOCATION: i16 = 2;
const INPUT_FORMAT: i16 = 3;
const SERDE: i16 = 7;
const SERDE_PARAMETERS: i16 = 3;
const EXCLUSIVE: i32 = 3;
const TABLE_LEVEL: i32 = 2;
const ACQUIRED: i32 = 1;
const WAITING: i32 = 2;
const INSERT_ONLY_TABLES: i32 = 2;

pub(crate) struct Hive {
    /// Each as `host:port`, tried in order.
    addresses: Vec<String>,
    user: String,
    timeout: Duration,
    heartbeat: Duration,
}

impl Hive {
    /// `uri` is like `thrift://one:9083,thrift://two:9083`.
    pub(crate) fn new(uri: &str, properties: &Properties) -> Result<Self> {
        if properties.flag("hive.kerberos-authentication") == Some(true) {
            return Err(Error::invalid("Lakeward cannot sign in to a Hive Metastore with Kerberos."));
        }
        let address = |uri: &str| {
            let address = uri.trim().trim_start_matches("thrift://").split('/').next().unwrap_or_default();
            if address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok()) {
                address.to_owned()
            } else {
                format!("{address}:9083")
            }
        };
        let heartbeat_ms =
            properties.get("hive.lock-heartbeat-interval-ms").and_then(|ms| ms.parse().ok()).filter(|ms| *ms > 0);
        Ok(Self {
            addresses: uri.split(',').map(address).collect(),
            user: properties.first(&[], &["HADOOP_USER_NAME", "USER"]).unwrap_or_else(|| "lakeward".to_owned()),
            timeout: properties.timeout()?,
            heartbeat: Duration::from_millis(heartbeat_ms.unwrap_or(DEFAULT_HEARTBEAT_MS)),
        })
    }

    fn connect(&self) -> Result<Connection> {
        let unreached = Err(std::io::ErrorKind::NotFound.into());
        let connection = self
            .addresses
            .iter()
            .fold(unreached, |earlier, address| earlier.or_else(|_| Connection::open(address, self.timeout)));
        connection.map_err(|cause| self.failed(Fault::Transport(cause)))
    }

    fn failed(&self, fault: Fault) -> Error {
        let cause = match fault {
            Fault::Transport(cause) => match cause.kind() {
                std::io::ErrorKind::WouldBlock | std::io::ErrorKind::TimedOut => "it did not answer in time".to_owned(),
                std::io::ErrorKind::UnexpectedEof => "it closed the connection".to_owned(),
                _ => cause.to_string(),
            },
            Fault::Thrown(_, message) => message.lines().next().unwrap_or_default().trim_end_matches('.').to_owned(),
        };
        Error::failed(format!("Cannot use the Hive Metastore at {}: {cause}.", self.addresses.join(", ")))
    }

    fn whole_table(&self, connection: &mut Connection, database: &str, name: &str) -> Result<Option<Value>> {
        let request = Value::of([(1, database.into()), (2, name.into()), (3, capabilities())]);
        match connection.call("get_table_req", vec![request]) {
            Ok(answer) => Ok(answer.field(1).cloned()),
            Err(Fault::Thrown(2, _)) => Ok(None),
            Err(fault) => Err(self.failed(fault)),
        }
    }

    /// Returns the lock's id, as the argument of the calls that take it.
    fn lock(&self, connection: &mut Connection, database: &str, name: &str) -> Result<Value> {
        let table = Value::of([(1, EXCLUSIVE.into()), (2, TABLE_LEVEL.into()), (3, database.into()), (4, name.into())]);
        let request = Value::of([
            (1, Value::list(STRUCT, [table])),
            (3, self.user.as_str().into()),
            (4, "lakeward".into()),
            (5, "Lakeward".into()),
        ]);
        let mut answer = connection.call("lock", vec![request]).map_err(|fault| self.failed(fault))?;
        let (id, start) = (Value::of(answer.field(1).map(|id| (1, id.clone()))), Instant::now());
        let error = loop {
            match answer.field(2) {
                Some(state) if *state == ACQUIRED.into() => return Ok(id),
                Some(state) if *state == WAITING.into() && start.elapsed() < self.timeout => {}
                _ => {
                    break Error::refused(
                        "Another writer holds the table's lock in the Hive Metastore. Nothing changed. Try again.",
                    );
                }
            }
            std::thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(20), Duration::from_secs(1)));
            match connection.call("check_lock", vec![id.clone()]) {
                Ok(next) => answer = next,
                Err(fault) => break self.failed(fault),
            }
        };
        self.unlock(&id);
        Err(error)
    }

    /// On a connection of its own, since the first may be broken or busy.
    fn about_lock(&self, method: &str, id: &Value) -> Result<()> {
        self.connect()?.call(method, vec![id.clone()]).map(drop).map_err(|fault| self.failed(fault))
    }

    fn unlock(&self, id: &Value) {
        if let Err(error) = self.about_lock("unlock", id) {
            tracing::warn!(%error, "a lock stays until the metastore times it out");
        }
    }

    fn keeping_alive<T>(&self, id: &Value, work: impl FnOnce() -> T) -> T {
        let (finished, waiting) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                while waiting.recv_timeout(self.heartbeat) == Err(RecvTimeoutError::Timeout) {
                    // A lost lock shows when it is confirmed.
                    let _ = self.about_lock("heartbeat", id);
                }
            });
            let result = work();
            drop(finished);
            result
        })
    }

    /// The table as it should become, unless the expected value has changed.
    fn next_table(&self, connection: &mut Connection, swap: &Swap<'_>) -> Result<Option<Value>> {
        let (key, value) = swap.expected;
        let table = self.whole_table(connection, swap.database, swap.name)?;
        Ok(table
            .filter(|table| table.texts(PARAMETERS).get(key).is_some_and(|found| found == value))
            .map(|table| changed(table, swap.edit)))
    }

    /// By default the metastore compares the types of columns by their positions, so it would not let one be dropped,
    /// moved or put in between. Left as they were, they would make it refuse every later commit of Spark's. So the
    /// entry first loses its columns, which no reader of an Iceberg table goes by.
    fn alter(&self, connection: &mut Connection, swap: &Swap<'_>, table: Value) -> Result<Value, Fault> {
        let refusal = match self.alter_once(connection, swap, table.clone()) {
            Err(Fault::Thrown(1, message)) if message.contains("in their respective positions") => {
                Fault::Thrown(1, message)
            }
            outcome => return outcome,
        };
        let is_base = |current: &Value| {
            current.texts(PARAMETERS).get(swap.expected.0).is_some_and(|found| found == swap.expected.1)
        };
        let Some(mut current) = self.whole_table(connection, swap.database, swap.name).ok().flatten().filter(is_base)
        else {
            return Err(refusal);
        };
        set_columns(&mut current, []);
        self.alter_once(connection, swap, current)?;
        self.alter_once(connection, swap, table)
    }

    fn alter_once(&self, connection: &mut Connection, swap: &Swap<'_>, table: Value) -> Result<Value, Fault> {
        let (key, value) = swap.expected;
        // Also under the lock, which a writer may have been told not to take. Old servers ignore it.
        let condition = [("expected_parameter_key", key), ("expected_parameter_value", value)];
        let condition = condition.into_iter().filter(|_| swap.is_checked_by_server);
        let context: BTreeMap<_, _> = condition
            .chain([("DO_NOT_UPDATE_STATS", "true")])
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect();
        connection.call(
            "alter_table_with_environment_context",
            vec![swap.database.into(), swap.name.into(), table, Value::of([(1, context.into())])],
        )
    }

    fn outcome(&self, altered: Result<Value, Fault>) -> Result<Outcome> {
        match altered {
            Ok(_) => Ok(Outcome::Done),
            Err(fault) if is_failed_check(&fault) => Ok(Outcome::Conflict(None)),
            Err(fault) if cannot_check(&fault) => Err(needs_locks()),
            Err(invalid @ Fault::Thrown(1, _)) => Err(self.failed(invalid)),
            Err(fault) => Ok(Outcome::Unsure(self.failed(fault))),
        }
    }

    /// A server that ignores the expected value would let this overwrite another writer's commit, and its version does
    /// not tell. So it is first sent a change that every version refuses: for a wrong expected value if it looks at
    /// that, and else for a new partition key.
    fn swap_without_lock(&self, connection: &mut Connection, swap: &Swap<'_>) -> Result<Outcome> {
        let Some(table) = self.next_table(connection, swap)? else { return Ok(Outcome::Conflict(None)) };
        let mut invalid = table.clone();
        invalid.set(PARTITION_KEYS, Value::list(STRUCT, [Value::of([(1, "lakeward".into()), (2, "int".into())])]));
        match self.alter_once(connection, &Swap { expected: (swap.expected.0, "none"), ..*swap }, invalid) {
            Err(fault) if is_failed_check(&fault) => self.outcome(self.alter(connection, swap, table)),
            Err(Fault::Thrown(1, _)) => Err(needs_locks()),
            Err(fault) => Err(self.failed(fault).unchanged()),
            Ok(_) => Ok(Outcome::Unsure(needs_locks())),
        }
    }

    /// Also returns whether the lock may be given up.
    fn swap_under(&self, id: &Value, connection: &mut Connection, swap: &Swap<'_>) -> (Result<Outcome>, bool) {
        let table = match self.next_table(connection, swap) {
            Ok(Some(table)) if self.about_lock("heartbeat", id).is_ok() => table,
            other => return (other.map(|_| Outcome::Conflict(None)), true),
        };
        let wanted = table.texts(PARAMETERS).remove(swap.expected.0);
        let altered = self.alter(connection, swap, table);
        if swap.is_checked_by_server && altered.as_ref().is_err_and(cannot_check) {
            return self.swap_under(id, connection, &Swap { is_checked_by_server: false, ..*swap });
        }
        let has_landed = || {
            self.table(swap.database, swap.name)
                .is_ok_and(|table| table.and_then(|mut table| table.parameters.remove(swap.expected.0)) == wanted)
        };
        // A request that is still on its way would overwrite whatever the next holder of the lock commits.
        let is_settled = !matches!(altered, Err(Fault::Transport(_))) || has_landed();
        let outcome = match (self.outcome(altered), self.about_lock("heartbeat", id)) {
            (Ok(Outcome::Done | Outcome::Unsure(_)), Err(lost)) => Err(Error::new(
                ErrorKind::Unknown,
                format!("The table's lock was lost during the commit, so one writer may overwrite another. {lost}"),
            )),
            (outcome, _) => outcome,
        };
        (outcome, is_settled)
    }
}

struct Swap<'a> {
    database: &'a str,
    name: &'a str,
    expected: (&'a str, &'a str),
    edit: &'a MetastoreEdit,
    is_checked_by_server: bool,
}

/// Hive has no exception of its own for a failed check of the expected value. Any other wording counts as unsure.
fn is_failed_check(fault: &Fault) -> bool {
    matches!(fault, Fault::Thrown(_, message) if message.contains("The table has been modified"))
}

fn needs_locks() -> Error {
    Error::refused(
        "This Hive Metastore cannot check a commit that takes no lock, so writers could overwrite each other. \
         Unset the table's engine.hive.lock-enabled, in the engine that set it.",
    )
    .unchanged()
}

/// Hive 4.0 on Derby fails at the statement that checks the expected value, and rolls the change back.
fn cannot_check(fault: &Fault) -> bool {
    matches!(fault, Fault::Thrown(_, message) if message.contains("Comparisons between 'CLOB"))
}

impl Metastore for Hive {
    const PRODUCT: &'static str = "Hive Metastore";

    fn databases(&self) -> Result<Vec<String>> {
        let names = self.connect()?.call("get_all_databases", Vec::new()).map_err(|fault| self.failed(fault))?;
        Ok(names.items().iter().filter_map(Value::as_text).collect())
    }

    fn location(&self, database: &str) -> Result<Option<String>> {
        Ok(self.connect()?.call("get_database", vec![database.into()]).map_err(|fault| self.failed(fault))?.text(3))
    }

    fn tables(&self, database: &str) -> Result<Vec<Entry>> {
        let (mut connection, mut entries) = (self.connect()?, Vec::new());
        let names = connection.call("get_all_tables", vec![database.into()]).map_err(|fault| self.failed(fault))?;
        for some in names.items().chunks(TABLES_AT_ONCE) {
            let request =
                Value::of([(1, database.into()), (2, Value::list(STRING, some.to_vec())), (3, capabilities())]);
            let answer =
                connection.call("get_table_objects_by_name_req", vec![request]).map_err(|fault| self.failed(fault))?;
            entries.extend(answer.field(1).into_iter().flat_map(Value::items).map(entry));
        }
        Ok(entries)
    }

    fn table(&self, database: &str, name: &str) -> Result<Option<Entry>> {
        Ok(self.whole_table(&mut self.connect()?, database, name)?.as_ref().map(entry))
    }

    fn create(&self, database: &str, name: &str, edit: &MetastoreEdit) -> Result<Outcome> {
        let storage = Value::of([
            (LOCATION, edit.location.as_str().into()),
            (3, "org.apache.hadoop.mapred.FileInputFormat".into()),
            (4, "org.apache.hadoop.mapred.FileOutputFormat".into()),
            (
                7,
                Value::of([
                    (2, "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe".into()),
                    (3, BTreeMap::new().into()),
                ]),
            ),
        ]);
        let table = Value::of([
            (NAME, name.into()),
            (2, database.into()),
            (3, self.user.as_str().into()),
            (STORAGE, storage),
            (PARTITION_KEYS, Value::list(STRUCT, [])),
            (PARAMETERS, BTreeMap::from([("EXTERNAL".to_owned(), "TRUE".to_owned())]).into()),
            (12, "EXTERNAL_TABLE".into()),
        ]);
        match self.connect()?.call("create_table", vec![changed(table, edit)]) {
            Ok(_) => Ok(Outcome::Done),
            Err(Fault::Thrown(1, _)) => Ok(Outcome::Conflict(None)),
            Err(invalid @ Fault::Thrown(2 | 4, _)) => Err(self.failed(invalid)),
            Err(fault) => Ok(Outcome::Unsure(self.failed(fault))),
        }
    }

    fn swap(&self, database: &str, name: &str, expected: (&str, &str), edit: &MetastoreEdit) -> Result<Outcome> {
        let (mut connection, swap) =
            (self.connect()?, Swap { database, name, expected, edit, is_checked_by_server: true });
        if edit.lock_free {
            return self.swap_without_lock(&mut connection, &swap);
        }
        let id = self.lock(&mut connection, database, name)?;
        let (outcome, is_settled) = self.keeping_alive(&id, || self.swap_under(&id, &mut connection, &swap));
        if is_settled {
            self.unlock(&id);
        }
        outcome
    }
}

/// Without it, one such table of Hive's own fails a whole listing.
fn capabilities() -> Value {
    Value::of([(1, Value::list(I32, [INSERT_ONLY_TABLES.into()]))])
}

fn entry(table: &Value) -> Entry {
    Entry {
        name: table.text(NAME).unwrap_or_default(),
        location: table.field(STORAGE).and_then(|storage| storage.text(LOCATION)),
        parameters: table.texts(PARAMETERS),
        input_format: table.field(STORAGE).and_then(|storage| storage.text(INPUT_FORMAT)),
        serde_path: table
            .field(STORAGE)
            .and_then(|storage| storage.field(SERDE)?.texts(SERDE_PARAMETERS).remove("path")),
    }
}

fn changed(mut table: Value, edit: &MetastoreEdit) -> Value {
    table.set(PARAMETERS, edited(edited(table.texts(PARAMETERS), &edit.hive_parameters), &edit.parameters).into());
    let has_none =
        table.field(STORAGE).and_then(|storage| storage.field(COLUMNS)).is_none_or(|old| old.items().is_empty());
    if edit.has_new_columns || has_none {
        let columns = edit.columns.iter().map(|column| {
            let comment = column
                .comment
                .as_ref()
                .map(|comment| (3, comment.chars().take(255).collect::<String>().as_str().into()));
            Value::of([(1, column.name.as_str().into()), (2, column.kind.as_str().into())].into_iter().chain(comment))
        });
        set_columns(&mut table, columns);
    }
    table
}

fn set_columns(table: &mut Value, columns: impl IntoIterator<Item = Value>) {
    if let Some(mut storage) = table.field(STORAGE).cloned() {
        storage.set(COLUMNS, Value::list(STRUCT, columns));
        table.set(STORAGE, storage);
    }
}
