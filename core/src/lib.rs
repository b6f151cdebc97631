//! What every front end calls: find tables, look at them, plan a change, and apply it as a job
//! that the ledger records.
//!
//! Every call blocks, and takes the actor who asks. From async code, use `spawn_blocking`.

mod access;
mod actions;
mod audit;
mod command;
pub mod demo;
mod fleet;
mod handover;
mod jobs;
mod notices;
mod policies;
mod raw_values;
mod reader;
mod sources;
mod state;
mod tables;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

pub use access::{Access, Identity, local_account};
pub use audit::verify_bundle;
pub use jobs::Limits;
pub use lakeward_engines::{Engine, Login};
use lakeward_format::Context;
use lakeward_model::{Argument, Error, Policy, Result, Severity, TableId};
pub use lakeward_storage::Properties;
use lakeward_storage::{Clock, Location, Store, SystemClock};
pub use notices::Delivery;
pub use reader::TableReader;
pub use sources::SourceSettings;

use crate::{
    fleet::{Index, Rounds},
    jobs::Queue,
    sources::Sources,
    state::State,
};

const LEAST_MEMORY_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub struct Settings {
    /// Holds the ledger, the jobs and the leases. It is created when first needed.
    pub state_dir: PathBuf,
    /// Warehouse folders, table folders and catalog URIs.
    pub sources: Vec<String>,
    /// More of them, with names and properties.
    pub named_sources: Vec<SourceSettings>,
    /// For every source that does not set its own, and for addresses outside any source.
    pub properties: Properties,
    /// How long a list of tables waits for a remote source; as long as it takes, if absent.
    pub patience: Option<Duration>,
    /// What a printed command needs besides, to find the same sources.
    pub arguments: Vec<Argument>,
    /// Where a request from a browser may name files and quarantines.
    pub allowed_folders: Vec<String>,
    /// Refuse every change.
    pub read_only: bool,
    /// Allow changes to tables that lie elsewhere than their recorded location.
    pub allow_moved: bool,
    /// What one scan or compaction may hold of rows, deletes and row groups; 1 GiB if absent.
    pub memory_bytes: Option<u64>,
    pub access: Access,
    /// With limits, a job waits for its turn, as on a server. Without, one whose table is busy is refused.
    pub queue: Option<Limits>,
    pub engines: Vec<Engine>,
    /// Those of the configuration, by name.
    pub policies: BTreeMap<String, Policy>,
    /// The names of those who are to be told of things.
    pub webhooks: Vec<String>,
}

/// Cheap to clone; clones share everything.
#[derive(Clone)]
pub struct Lakeward(Arc<Shared>);

struct Shared {
    clock: Arc<dyn Clock>,
    sources: Sources,
    state: State,
    arguments: Vec<Argument>,
    read_only: bool,
    allowed_folders: Vec<Location>,
    access: Access,
    /// Entries that need not be repeated yet, and until when.
    noted_lately: Mutex<HashMap<String, i64>>,
    queue: Queue,
    engines: Vec<Engine>,
    declared_policies: BTreeMap<String, Policy>,
    opened_ms: i64,
    /// The policies that this process is running.
    running_policies: Mutex<HashSet<String>>,
    webhooks: Vec<String>,
    /// Each table's worst finding when it was last read, for the sidebar.
    severities: Mutex<HashMap<TableId, Option<Severity>>>,
    index: Index,
    /// The looks at all tables that this process has made for the ledger.
    watching: Mutex<Rounds>,
}

impl Lakeward {
    /// Fails if a source is malformed or absent. Tables are not read until somebody asks.
    pub fn open(settings: Settings) -> Result<Self> {
        Self::open_with(settings, Store::local(), Arc::new(SystemClock))
    }

    fn open_with(settings: Settings, store: Store, clock: Arc<dyn Clock>) -> Result<Self> {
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
        Ok(Self(Arc::new(Shared {
            queue: Queue::new(settings.queue, context.memory_bytes),
            arguments: settings.arguments,
            opened_ms: clock.now_ms(),
            clock,
            sources: Sources::new(context, &sources, settings.patience)?,
            allowed_folders: settings
                .allowed_folders
                .iter()
                .map(|folder| Location::typed(folder))
                .collect::<Result<_>>()?,
            state: State::new(std::path::absolute(&settings.state_dir).unwrap_or(settings.state_dir)),
            read_only: settings.read_only,
            access: settings.access,
            noted_lately: Mutex::default(),
            engines: settings.engines,
            declared_policies: settings.policies,
            running_policies: Mutex::default(),
            webhooks: settings.webhooks,
            severities: Mutex::default(),
            index: Index::default(),
            watching: Mutex::default(),
        })))
    }

    /// Where state lives unless somebody says otherwise: in the user's data folder.
    pub fn default_state_dir() -> Option<PathBuf> {
        dirs::data_dir().map(|data| data.join("lakeward"))
    }

    pub fn now_ms(&self) -> i64 {
        self.0.clock.now_ms()
    }

    fn ensure_writable(&self) -> Result<()> {
        if self.0.read_only {
            Err(Error::refused("Lakeward was started with --read-only. Nothing can be changed."))
        } else {
            Ok(())
        }
    }
}

/// No lock here guards anything that a panic could leave half done.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// In their order, on up to this many threads, each of which takes the next item when it is free.
fn in_turns<I: Sync, T: Send>(items: &[I], threads: usize, work: impl Fn(&I) -> T + Sync) -> Vec<T> {
    let next = Mutex::new(items.iter().enumerate());
    let take = || lock(&next).next();
    let worker = |_: &()| std::iter::from_fn(take).map(|(index, item)| (index, work(item))).collect::<Vec<_>>();
    let mut results: Vec<_> = side_by_side(&vec![(); threads.min(items.len())], worker).into_iter().flatten().collect();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Each on a thread of its own, for work that mostly waits.
fn side_by_side<I: Sync, T: Send>(items: &[I], work: impl Fn(&I) -> T + Sync) -> Vec<T> {
    if let [only] = items {
        return vec![work(only)];
    }
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.iter().map(|item| scope.spawn(|| work(item))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
