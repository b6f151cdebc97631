//! Plain values that cross every boundary in Lakeward: views, plans, receipts and errors.
//!
//! This is all that the browser build sees, so nothing here touches storage, a clock or a
//! table format. Fields ending in `_ms` are milliseconds since the Unix epoch, UTC.

mod access;
mod actions;
mod approval;
mod audit;
mod csv;
pub mod defaults;
mod error;
mod files;
mod flag;
mod fleet;
mod format;
mod health;
mod history;
mod ids;
mod incident;
pub mod input;
mod job;
mod lineage;
mod log;
mod manifests;
mod measure;
mod notice;
mod observation;
mod page;
mod plan;
mod policy;
mod receipt;
pub mod row_values;
mod rows;
mod schema;
pub mod secrets;
mod source;
mod table;
pub mod text;

pub use access::*;
pub use actions::*;
pub use approval::*;
pub use audit::*;
pub use csv::*;
pub use error::*;
pub use files::*;
pub use flag::*;
pub use fleet::*;
pub use format::*;
pub use health::*;
pub use history::*;
pub use ids::*;
pub use incident::*;
pub use job::*;
pub use lineage::*;
pub use log::*;
pub use manifests::*;
pub use measure::*;
pub use notice::*;
pub use observation::*;
pub use page::*;
pub use plan::*;
pub use policy::*;
pub use receipt::*;
pub use rows::*;
pub use schema::*;
pub use source::*;
pub use table::*;
