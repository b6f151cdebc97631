//! Finds the tables of every format, in folders and in catalogs, and opens each in its format.
//!
//! This is the only crate that knows all the formats. Every call blocks.

mod discover;
mod doctor;
mod formats;
mod lake;
mod listings;
mod membership;
mod metastore;
mod new_table;
mod postgres;
mod recorded;
mod service;
mod source;
mod sources;

pub use formats::is_foremost;
pub use formats::other_formats;
pub use lake::SeenTables;
pub use membership::Membership;
pub use recorded::split_name;
pub use source::DEMO_MARKER;
pub use source::SourceSettings;
pub use sources::Address;
pub use sources::KnownTable;
pub use sources::Listing;
pub use sources::Sources;
