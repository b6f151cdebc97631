//! What core asks of a table format, and the parts of the answers that formats share.
//!
//! A [`Handle`] says where a table is. Loading it gives a [`Table`], one immutable state. Pages look
//! at a state through an [`Inspector`]; changes go through [`plan::Planned`].

mod annotations;
mod cache;
mod context;
pub mod findings;
pub mod flags;
pub mod funnel;
mod graph;
pub mod history;
mod history_size;
pub mod holds;
pub mod observe;
pub mod partitions;
pub mod plan;
mod raw;
pub mod schemas;
mod table;
pub mod undo;

pub use annotations::{Annotations, Interrupted, PastRollback};
pub use cache::{Cache, Key};
pub use context::{Context, ensure_within};
pub use history_size::HistorySize;
pub use raw::raw_metadata;
pub use table::{Handle, Inspector, Table};
