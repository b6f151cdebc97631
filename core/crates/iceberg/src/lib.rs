//! Apache Iceberg tables, format versions 1 to 3: reading, committing and maintenance.
//!
//! A [`TableHandle`] says where a table's pointer is kept. Loading it gives a [`Table`], one
//! immutable state. Pages look at a state through an [`Inspector`]; changes go through [`Planned`].

mod avro;
mod catalog;
mod commit;
mod commit_mark;
mod data;
mod deletes;
mod format;
mod inspect;
mod inventory;
mod listing;
mod manifest;
mod needed;
mod observe;
mod ops;
mod paths;
mod probe;
mod producer;
mod references;
mod scan;
mod spec;
mod table;
#[cfg(test)]
mod tests;

pub use catalog::Found;
pub use catalog::Key;
pub use catalog::MetastoreColumn;
pub use catalog::MetastoreEdit;
pub use catalog::Outcome;
pub use catalog::Proposal;
pub use catalog::Registry;
pub use catalog::Rest;
pub use catalog::SqlCatalog;
pub use catalog::folder_of;
pub use catalog::is_table_folder;
pub use catalog::metastore_pointer;
use inspect::Inspector;
use lakeward_table::Annotations;
use lakeward_table::Context;
use lakeward_table::PastRollback;
pub use ops::Alteration;
pub use ops::TableDefinition;
pub use ops::Write;
pub use table::Table;
pub use table::TableHandle;
