//! The values that the Iceberg specification defines, and their JSON and binary forms.

pub(crate) mod metadata;
pub(crate) mod partition;
pub(crate) mod reserved;
pub(crate) mod retyped;
pub(crate) mod schema;
pub(crate) mod snapshot;
pub(crate) mod transform;
pub(crate) mod update;
pub(crate) mod value;
