//! What every front end calls: find tables, look at them, plan a change, and apply it as a job
//! that the ledger records.
//!
//! [`Lakeward`] holds the services. Each is a type with its own few dependencies, and none depends on a later one.
//!
//! Every call blocks, and takes the actor who asks. From async code, use `spawn_blocking`.

mod access;
mod actions;
mod audit;
mod command;
pub mod demo;
mod directory;
mod engine_jobs;
mod fleet;
mod jobs;
mod notices;
mod policies;
mod raw_values;
mod reader;
mod services;
mod state;
mod status;
mod tables;
#[cfg(test)]
mod tests;

pub use access::Access;
pub use access::Accounts;
pub use access::ApprovalRules;
pub use access::Approvals;
pub use access::Identity;
pub use access::local_account;
pub use actions::Planner;
pub use audit::Evidence;
pub use audit::Ledger;
pub use audit::Watcher;
pub use audit::verify_bundle;
pub use directory::Directory;
pub use fleet::FleetIndex;
pub use jobs::Jobs;
pub use jobs::Limits;
pub(crate) use jobs::Outcomes;
pub use lakeward_catalog::SourceSettings;
pub use lakeward_engines::Engine;
pub use lakeward_engines::Login;
pub use lakeward_storage::Properties;
pub use notices::Delivery;
pub use notices::Notices;
pub use policies::Policies;
pub(crate) use policies::PolicyGate;
pub use reader::TableReader;
pub use services::Lakeward;
pub(crate) use services::Mode;
pub use tables::Tables;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use lakeward_model::Argument;
use lakeward_model::Policy;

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
