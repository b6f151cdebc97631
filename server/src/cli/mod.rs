//! The command line: parses arguments, calls the core, prints the answer and picks the exit code.

mod access;
mod alerts;
mod args;
mod audit;
mod change;
mod columns;
mod config;
mod erasures;
mod exports;
mod files;
mod fleet;
mod fleet_config;
mod gate;
mod health;
mod incident_revert;
mod incidents;
mod lineage;
mod log;
mod look;
mod output;
mod plan_rows;
#[cfg(test)]
mod reference;
mod row_tables;
mod rows;
mod sources;
mod upkeep;

use std::{
    io::IsTerminal,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use args::{ChangeCommand, Cli, Command, Listen, Table};
use clap::{CommandFactory, FromArgMatches, parser::ValueSource};
use config::Config;
use lakeward_core::{Directory, Lakeward, PlacedExpectations, Settings, SourceSettings, Webhook, demo};
use lakeward_model::{Actor, Argument, Error, ErrorKind, Format, Result, TableId, Via, secrets};
use lakeward_storage::{Clock, SystemClock};
use output::Output;
pub(crate) use sources::with_variables;
use tracing_subscriber::EnvFilter;

use crate::{
    api::{Backend, Client, ListProperties, NameNewTable, ResolveName, Viewed},
    web,
};

/// How long a page waits for a remote source before it shows the others.
const PAGE_PATIENCE: Duration = Duration::from_secs(2);
const USUAL_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 3000);

pub(crate) fn run() -> ExitCode {
    let matches = args::groups::program().get_matches();
    let Cli { command, state, catalog, memory, config, set, pyiceberg, server, json, log_json } =
        Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let is_server = matches!(command, Command::Demo { .. } | Command::Serve { .. });
    // A command that migrates a large state database would print the SQL, as a slow statement.
    let filter = EnvFilter::try_from_env("LAKEWARD_LOG")
        .unwrap_or_else(|_| EnvFilter::new(if is_server { "warn,lakeward=info" } else { "warn,sqlx::query=error" }));
    // It would log the values of conditions.
    let filter = "sqlparser=off".parse().into_iter().fold(filter, EnvFilter::add_directive);
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    if log_json {
        log.json().flatten_event(true).init()
    } else {
        log.with_ansi(std::io::stderr().is_terminal()).init()
    }

    let name =
        ["USER", "LOGNAME", "USERNAME"].iter().find_map(|key| std::env::var(key).ok().filter(|name| !name.is_empty()));
    let actor = Actor {
        credential: lakeward_core::local_account(),
        ..Actor::unrestricted(name.as_deref().unwrap_or("local user"), Via::CommandLine)
    };
    let arguments = shared_arguments([("config", &config), ("pyiceberg", &pyiceberg)], &set);
    let server = server.filter(|url| !url.trim().is_empty());
    let config =
        config.as_deref().filter(|_| server.is_none()).map(Config::read).transpose().map(Option::unwrap_or_default);
    let outcome = config.and_then(|mut config| {
        pyiceberg.or(config.pyiceberg.clone()).iter().try_for_each(|file| config.add_pyiceberg(file))?;
        let mut set = sources::assignments(&set)?;
        config.storage = config.storage.with(&set);
        set.0.retain(|key, _| config.sources.len() == 1 || !SourceSettings::is_for_one_catalog(key));
        config.sources.iter_mut().for_each(|source| source.properties = source.properties.with(&set));
        let state = match command {
            // Anyone on this machine is a demo's admin, and could issue tokens for a real server's state.
            Command::Demo { .. } => state.filter(|_| matches.value_source("state") == Some(ValueSource::CommandLine)),
            _ => state.or(config.state.clone()),
        };
        let memory = memory.or(config.memory);
        let server = server.as_deref().map(Client::new).transpose()?;
        Invocation { server, state, catalog, memory, config, arguments, actor, output: Output { json } }
            .dispatch(command)
    });
    outcome.unwrap_or_else(|error| {
        Output { json }.error(&error);
        exit_code(error.kind)
    })
}

/// For printed commands. A secret is left out, unless it is only the name of a variable.
fn shared_arguments(files: [(&'static str, &Option<PathBuf>); 2], set: &[String]) -> Vec<Argument> {
    let files = files.into_iter().filter_map(|(name, file)| {
        Some(Argument::Named(name, std::path::absolute(file.as_ref()?).ok()?.display().to_string()))
    });
    let is_plain = |pair: &&String| {
        pair.split_once('=').is_some_and(|(key, value)| {
            secrets::shown(key, value) == value || (value.starts_with("${") && value.ends_with('}'))
        })
    };
    files.chain(set.iter().filter(is_plain).map(|pair| Argument::Named("set", pair.clone()))).collect()
}

fn exit_code(kind: ErrorKind) -> ExitCode {
    ExitCode::from(match kind {
        ErrorKind::Failed | ErrorKind::NotFound | ErrorKind::Cancelled | ErrorKind::Busy => 1,
        ErrorKind::Invalid => 2,
        ErrorKind::Refused | ErrorKind::Denied | ErrorKind::Stale => 3,
        ErrorKind::Unknown => 4,
    })
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "lakeward", &mut script);
    output::print(&script)
}

fn now_ms() -> i64 {
    SystemClock.now_ms()
}

/// For choosing words. A table that is yet to be created is Iceberg's.
fn format_of(backend: &Backend, table: &TableId) -> Format {
    backend.call(ListProperties { table: table.clone() }).map_or(Format::Iceberg, |viewed| viewed.format)
}

/// What all commands of one run share.
struct Invocation {
    server: Option<Client>,
    state: Option<PathBuf>,
    catalog: Option<String>,
    memory: Option<u64>,
    config: Config,
    arguments: Vec<Argument>,
    actor: Actor,
    output: Output,
}

impl Invocation {
    fn dispatch(&self, command: Command) -> Result<ExitCode> {
        match command {
            Command::Demo { dir, listen } => self.demo(dir, listen),
            Command::Serve { sources, listen, read_only, moved } => {
                let read_only = read_only || self.config.serve.read_only;
                self.serve(Settings { read_only, allow_moved: moved, ..self.with_sources(sources)? }, listen, false)
            }
            Command::Tables { source } => return self.tables(&self.open_sources(Vec::from_iter(source))?),
            Command::Fleet { sources, sort } => return self.fleet(&self.open_sources(sources)?, sort),
            Command::Doctor { sources } => return self.doctor(&self.open_sources(sources)?),
            Command::Show(args) => self.show(args),
            Command::History(table) => self.history(&table),
            Command::Columns(table) => self.columns(&table),
            Command::Partitions(args) => self.partitions(args),
            Command::Log(table) => self.table_log(&table),
            Command::FileGroups(args) => self.file_groups(args),
            Command::Scan(args) => self.scan(args),
            Command::Diff(args) => self.diff(args),
            Command::Find(args) => self.find(args),
            Command::Check { table, deep } => return self.check(&table, deep),
            Command::Gate(args) => return self.gate(args),
            Command::Storage(table) => self.storage(&table),
            Command::Change(command) => {
                return match *command {
                    ChangeCommand::Table(order) => self.change(*order),
                    ChangeCommand::Incident(order) => self.revert_incident(*order),
                    ChangeCommand::Lake(order) => self.erase_lake(*order),
                };
            }
            Command::Incidents { table, all } => return self.incidents(table, all),
            Command::Acknowledge { table, incident: Some(id), reason, .. } => {
                self.acknowledge_incident(table, id, reason)
            }
            Command::Acknowledge { table, key, reason, .. } => {
                self.acknowledge(&Table { table: table.unwrap_or_default() }, &key.unwrap_or_default(), &reason)
            }
            Command::Erasures(args) => return self.erasures(args),
            Command::Audit(command) => return self.audit(*command),
            Command::Token(command) => self.tokens(command),
            Command::Approvals(command) => self.approvals(command),
            Command::Jobs(command) => self.jobs(command),
            Command::Policies(command) => return self.policies(command),
            Command::Alerts(command) => return self.alerts(command),
            Command::Completions { shell } => completions(shell),
        }
        .map(|()| ExitCode::SUCCESS)
    }

    fn settings(&self, sources: Vec<String>) -> Result<Settings> {
        if self.server.is_some() {
            return Err(Error::invalid(
                "This command works only on this machine. Leave out --server, and unset LAKEWARD_SERVER.",
            ));
        }
        let state_dir = self.state.clone().or_else(Lakeward::default_state_dir);
        let state_dir = state_dir.ok_or_else(|| {
            Error::invalid("This user has no data folder. Say where to keep the ledger with --state DIR.")
        })?;
        Ok(Settings {
            state_dir,
            sources,
            memory_bytes: self.memory,
            access: self.config.access(),
            properties: self.config.storage.clone(),
            arguments: self.arguments.clone(),
            engines: self.config.engines.clone(),
            price: self.config.price.clone(),
            expectations: PlacedExpectations::new(self.config.expectations.clone()),
            policies: self.config.policies.clone(),
            ..Settings::default()
        })
    }

    /// With the configuration's sources alone.
    fn open_here(&self, allow_moved: bool) -> Result<Lakeward> {
        let (named_sources, allowed_folders) = (self.config.sources.clone(), self.config.serve.allow_folders.clone());
        Lakeward::open(Settings { allow_moved, named_sources, allowed_folders, ..self.settings(Vec::new())? })
    }

    fn webhooks(&self) -> Vec<Webhook> {
        self.config.webhooks.iter().map(|(name, written)| written.webhook(name)).collect()
    }

    fn here(&self, lakeward: Lakeward) -> Backend {
        Backend::Local(lakeward, self.actor.clone())
    }

    fn open(&self) -> Result<Backend> {
        match &self.server {
            Some(client) => Ok(Backend::Remote(client.clone())),
            None => Ok(self.here(self.open_here(false)?)),
        }
    }

    fn open_sources(&self, sources: Vec<String>) -> Result<Backend> {
        match &self.server {
            Some(_) if sources.is_empty() => self.open(),
            Some(_) => Err(Error::invalid("A server has its own sources. With --server, name none.")),
            None => Ok(self.here(Lakeward::open(self.with_sources(sources)?)?)),
        }
    }

    /// Sources on the command line stand in for those of the configuration, or choose among them by name.
    fn with_sources(&self, given: impl IntoIterator<Item = String>) -> Result<Settings> {
        let given: Vec<String> = given.into_iter().chain(self.catalog.clone()).collect();
        let is_given = |name: &str| given.iter().any(|given| given == name);
        let mut named_sources = self.config.sources.clone();
        named_sources.retain(|source| given.is_empty() || source.name.as_deref().is_some_and(is_given));
        let mut uris = given.clone();
        uris.retain(|uri| named_sources.iter().all(|source| source.name.as_ref() != Some(uri)));
        for uri in uris.iter().filter(|uri| !uri.contains(['/', ':']) && !std::path::Path::new(uri).exists()) {
            if let Some((source, _)) = self.config.split(uri) {
                return Err(Error::invalid(format!(
                    "This command takes whole sources. Write {source} in place of {uri}."
                )));
            }
        }
        uris.extend((uris.is_empty() && named_sources.is_empty()).then(|| ".".to_owned()));
        Ok(Settings { named_sources, ..self.settings(uris)? })
    }

    fn attach(&self, table: &Table) -> Result<(Backend, TableId)> {
        self.attach_for_change(table, false, false)
    }

    fn attach_for_change(&self, table: &Table, allow_moved: bool, is_new: bool) -> Result<(Backend, TableId)> {
        let table = &table.table;
        if self.server.is_some() && !allow_moved {
            let (server, name) = (self.open()?, table.clone());
            let id = if is_new { server.call(NameNewTable { name })? } else { server.call(ResolveName { name })?.id };
            return Ok((server, id));
        }
        let (lakeward, attach) =
            (self.open_here(allow_moved)?, if is_new { Directory::attach_new } else { Directory::attach });
        let id = match self.config.split(table).filter(|_| self.catalog.is_none() && !table.contains('/')) {
            Some((source, name)) => attach(&lakeward.directory, name, Some(source))?,
            None => attach(&lakeward.directory, table, self.catalog.as_deref())?,
        };
        Ok((self.here(lakeward), id))
    }

    /// For commands that show or count rows.
    fn note_caveat<T>(&self, Viewed { format, rows_caveat, view }: Viewed<T>) -> (Format, T) {
        self.output.caveat(rows_caveat.as_deref());
        (format, view)
    }

    fn serve(&self, settings: Settings, listen: Listen, demo: bool) -> Result<()> {
        let Listen { listen, allow_host, allow_folder, watch_every } = listen;
        let configured = &self.config.serve;
        let listen = listen.or(configured.listen).unwrap_or(USUAL_ADDRESS);
        // The demo is open to anyone on this machine, so it takes no folder that was not named for it.
        let allowed_folders =
            allow_folder.into_iter().chain(configured.allow_folders.iter().filter(|_| !demo).cloned()).collect();
        let allowed_hosts = [allow_host, configured.allow_hosts.clone()].concat();
        let every_ms = watch_every.or(self.config.audit.watch_every).unwrap_or(60_000);
        let checkpoints = self.config.audit.checkpoints.clone().filter(|_| !demo);
        if !demo {
            self.config.webhooks.iter().try_for_each(|(name, written)| written.ensure_usable(name))?;
        }
        let settings = Settings {
            queue: Some(self.config.jobs.limits()),
            server_memory_bytes: self.config.serve.memory,
            // A server's credentials reach further than those of the people who write or view one table.
            properties: settings.properties.confining_tables(),
            webhooks: if demo { Vec::new() } else { self.webhooks() },
            ..settings
        };
        let watching = web::Watching { every: Duration::from_millis(every_ms.unsigned_abs()), checkpoints };
        web::serve(
            Lakeward::open(Settings { allowed_folders, patience: Some(PAGE_PATIENCE), ..settings })?,
            &web::Options {
                metrics_tables: self.config.serve.metrics_tables,
                listen,
                demo,
                json: self.output.json,
                allowed_hosts,
                public_url: configured.public_url.clone(),
                provider: self.config.oidc.clone(),
                watching,
            },
        )
    }

    /// Its ledger lies with its tables, so it leaves nothing in the user's.
    fn demo(&self, dir: Option<PathBuf>, listen: Listen) -> Result<()> {
        let scratch = tempfile::Builder::new().prefix("lakeward-demo-").tempdir();
        let scratch = scratch.map_err(|cause| Error::failed(format!("Cannot create a temporary folder: {cause}.")))?;
        let warehouse = dir.unwrap_or_else(|| scratch.path().join("warehouse"));
        let mut settings = self.settings(vec![warehouse.display().to_string()])?;
        settings.policies.clear();
        settings.expectations =
            PlacedExpectations::new(self.config.expectations.iter().cloned().chain([demo::expectations()?]));
        if self.state.is_none() {
            settings.state_dir = warehouse.join(".state");
        }
        self.output.note("Preparing the sample warehouse…");
        demo::build(&warehouse)?;
        self.output.note(&format!("It is in {}.", warehouse.display()));
        self.serve(settings, listen, true)
    }
}
