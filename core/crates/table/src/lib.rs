//! A table in no particular format, and all that is written once over it.
//!
//! A [`Handle`] says where a table is. Loading it gives a [`Table`], one immutable state. Pages look at a state through
//! an [`Inspector`]; changes go through [`plan::Planned`]. A format supplies its commits, its files and their rows, and
//! the modules here make views, flags, searches and rewrites of them. [`linear`] does that part too, for a format whose
//! history has one branch.

mod annotations;
mod cache;
mod candidates;
pub mod changes;
mod context;
pub mod erase;
pub mod explain;
pub mod findings;
pub mod flagged;
mod graph;
pub mod history;
mod history_size;
pub mod holds;
mod lake;
pub mod linear;
pub mod merge;
pub mod noticing;
pub mod observe;
pub mod partitions;
pub mod plan;
mod raw;
pub mod recovery;
pub mod redefinitions;
pub mod rewrite;
pub mod rollback;
pub mod row_changes;
pub mod scan;
pub mod schemas;
pub mod statistics;
mod table;

pub use annotations::{Annotations, Execute, Interrupted, PastRollback, Spark, SummaryStore};
pub use cache::{Cache, Derived, Key};
pub use candidates::{Candidates, Content};
pub use context::{Context, ensure_within};
pub use history_size::HistorySize;
pub use lake::{CleanedTable, Lake, LakeListing, OtherTable, SourceStorage, UnlistedSource};
pub use raw::raw_metadata;
pub use table::{Handle, Inspector, Lineage, OpenViews, RecordedVersion, Registration, Table, not_registrable};
