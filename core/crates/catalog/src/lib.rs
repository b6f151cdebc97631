//! Finds the tables of every format, in folders and in catalogs, and opens each in its format.
//!
//! This is the only crate that knows all the formats. Every call blocks.

mod discover;
mod doctor;
mod formats;
mod jdbc;
mod lake;
mod listings;
mod membership;
mod metastore;
mod new_table;
mod recorded;
mod service;
mod source;
mod sources;

pub use formats::{is_foremost, other_formats};
pub use lake::SeenTables;
pub use membership::Membership;
pub use recorded::split_name;
pub use source::{DEMO_MARKER, SourceSettings};
pub use sources::{Address, KnownTable, Listing, Sources};
