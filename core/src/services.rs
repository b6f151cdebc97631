//! Builds the services, each from those before it.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
};

use lakeward_catalog::Sources;
use lakeward_model::{Error, Result};
use lakeward_storage::{Clock, Location, Store, SystemClock};
use lakeward_table::Context;

use crate::{
    Accounts, ApprovalRules, Approvals, Directory, Evidence, FleetIndex, Jobs, Ledger, Notices, Outcomes, Planner,
    Policies, PolicyGate, Settings, SourceSettings, Tables, Watcher, fleet::Index, jobs::Queue, state::State,
};

const LEAST_MEMORY_BYTES: u64 = 64 << 20;

/// All the services of one process. Cheap to clone; clones share everything.
#[derive(Clone)]
pub struct Lakeward {
    pub(crate) outcomes: Arc<Outcomes>,
    pub directory: Arc<Directory>,
    pub ledger: Arc<Ledger>,
    pub watcher: Arc<Watcher>,
    pub evidence: Arc<Evidence>,
    pub approval_rules: Arc<ApprovalRules>,
    pub accounts: Arc<Accounts>,
    pub tables: Arc<Tables>,
    pub notices: Arc<Notices>,
    pub fleet: Arc<FleetIndex>,
    pub planner: Arc<Planner>,
    pub approvals: Arc<Approvals>,
    pub jobs: Arc<Jobs>,
    pub policies: Arc<Policies>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) mode: Mode,
    pub(crate) sources: Arc<Sources>,
    pub(crate) state: Arc<State>,
}

#[derive(Clone, Copy)]
pub(crate) struct Mode {
    pub(crate) read_only: bool,
}

impl Lakeward {
    /// Fails if a source is malformed or absent. Tables are not read until somebody asks.
    pub fn open(settings: Settings) -> Result<Self> {
        Self::open_with(settings, Store::local(), Arc::new(SystemClock))
    }

    pub(crate) fn open_with(settings: Settings, store: Store, clock: Arc<dyn Clock>) -> Result<Self> {
        let context = Context::new(store.configured(settings.properties), clock.clone(), settings.allow_moved);
        let context = match settings.memory_bytes {
            Some(..LEAST_MEMORY_BYTES) => {
                return Err(Error::invalid("The memory setting must be at least 64MiB. Give a unit, like 2GiB."));
            }
            Some(bytes) => context.with_memory(bytes),
            None => context,
        };
        let unnamed = settings.sources.into_iter().map(|uri| SourceSettings { uri, ..SourceSettings::default() });
        let sources: Vec<_> = unnamed.chain(settings.named_sources).collect();
        let queue = Arc::new(Queue::new(settings.queue, context.memory_bytes));
        let sources = Arc::new(Sources::new(context, &sources, settings.patience)?);
        let allowed_folders =
            settings.allowed_folders.iter().map(|folder| Location::typed(folder)).collect::<Result<_>>()?;
        let state = Arc::new(State::new(std::path::absolute(&settings.state_dir).unwrap_or(settings.state_dir)));
        let mode = Mode { read_only: settings.read_only };
        let (access, declared_policies) = (Arc::new(settings.access), Arc::new(settings.policies));
        let (index, running_policies) = (Arc::new(Index::default()), Arc::new(Mutex::default()));

        let outcomes = Arc::new(Outcomes {
            clock: clock.clone(),
            sources: sources.clone(),
            state: state.clone(),
            queue: queue.clone(),
        });
        let directory = Arc::new(Directory { mode, sources: sources.clone(), state: state.clone() });
        let ledger = Arc::new(Ledger {
            clock: clock.clone(),
            mode,
            sources: sources.clone(),
            state: state.clone(),
            noted_lately: Mutex::default(),
            outcomes: outcomes.clone(),
            directory: directory.clone(),
        });
        let watcher = Arc::new(Watcher {
            clock: clock.clone(),
            sources: sources.clone(),
            state: state.clone(),
            watching: Mutex::default(),
            directory: directory.clone(),
            ledger: ledger.clone(),
        });
        let evidence = Arc::new(Evidence {
            clock: clock.clone(),
            mode,
            state: state.clone(),
            outcomes: outcomes.clone(),
            directory: directory.clone(),
            ledger: ledger.clone(),
            watcher: watcher.clone(),
        });
        let approval_rules = Arc::new(ApprovalRules {
            sources: sources.clone(),
            state: state.clone(),
            access: access.clone(),
            ledger: ledger.clone(),
        });
        let accounts = Arc::new(Accounts {
            clock: clock.clone(),
            mode,
            sources: sources.clone(),
            state: state.clone(),
            access: access.clone(),
            ledger: ledger.clone(),
            approval_rules: approval_rules.clone(),
        });
        let tables = Arc::new(Tables {
            clock: clock.clone(),
            mode,
            sources: sources.clone(),
            state: state.clone(),
            severities: Arc::default(),
            directory: directory.clone(),
            ledger: ledger.clone(),
        });
        let notices = Arc::new(Notices {
            clock: clock.clone(),
            sources: sources.clone(),
            state: state.clone(),
            webhooks: settings.webhooks,
            directory: directory.clone(),
        });
        let fleet = Arc::new(FleetIndex {
            clock: clock.clone(),
            sources: sources.clone(),
            state: state.clone(),
            index: index.clone(),
            tables: tables.clone(),
            notices: notices.clone(),
        });
        let planner = Arc::new(Planner {
            mode,
            sources: sources.clone(),
            state: state.clone(),
            arguments: settings.arguments,
            allowed_folders,
            engines: settings.engines,
            directory: directory.clone(),
            ledger: ledger.clone(),
            approval_rules: approval_rules.clone(),
        });
        let approvals = Arc::new(Approvals {
            clock: clock.clone(),
            mode,
            sources: sources.clone(),
            state: state.clone(),
            access: access.clone(),
            directory: directory.clone(),
            ledger: ledger.clone(),
            approval_rules: approval_rules.clone(),
            planner: planner.clone(),
        });
        let policy_gate = Arc::new(PolicyGate {
            clock: clock.clone(),
            sources: sources.clone(),
            state: state.clone(),
            declared_policies: declared_policies.clone(),
            opened_ms: clock.now_ms(),
            ledger: ledger.clone(),
            tables: tables.clone(),
        });
        let jobs = Arc::new(Jobs {
            clock: clock.clone(),
            mode,
            sources: sources.clone(),
            state: state.clone(),
            queue: queue.clone(),
            running_policies: running_policies.clone(),
            outcomes: outcomes.clone(),
            directory: directory.clone(),
            ledger: ledger.clone(),
            watcher: watcher.clone(),
            accounts: accounts.clone(),
            planner: planner.clone(),
            approvals: approvals.clone(),
            policy_gate: policy_gate.clone(),
        });
        let policies = Arc::new(Policies {
            clock: clock.clone(),
            mode,
            sources: sources.clone(),
            state: state.clone(),
            queue: queue.clone(),
            declared_policies: declared_policies.clone(),
            running_policies: running_policies.clone(),
            index: index.clone(),
            directory: directory.clone(),
            ledger: ledger.clone(),
            notices: notices.clone(),
            planner: planner.clone(),
            approvals: approvals.clone(),
            policy_gate: policy_gate.clone(),
            jobs: jobs.clone(),
        });
        Ok(Self {
            outcomes,
            directory,
            ledger,
            watcher,
            evidence,
            approval_rules,
            accounts,
            tables,
            notices,
            fleet,
            planner,
            approvals,
            jobs,
            policies,
            clock,
            mode,
            sources,
            state,
        })
    }

    /// Where state lives unless somebody says otherwise: in the user's data folder.
    pub fn default_state_dir() -> Option<PathBuf> {
        dirs::data_dir().map(|data| data.join("lakeward"))
    }

    pub fn now_ms(&self) -> i64 {
        self.clock.now_ms()
    }
}

impl Mode {
    pub(crate) fn ensure_writable(self) -> Result<()> {
        if self.read_only {
            return Err(Error::refused("Lakeward was started with --read-only. Nothing can be changed."));
        }
        Ok(())
    }
}
