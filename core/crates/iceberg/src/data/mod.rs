//! Data files: reading them into the table's schema, and writing them with their metrics.

mod arrays;
mod avro_in;
mod avro_out;

mod location;
mod metrics;
mod options;
mod order;
mod partitioner;
mod project;
mod stored;
mod write;

#[cfg(test)]
pub(crate) use arrays::array_of;
#[cfg(test)]
pub(crate) use arrays::arrow_type;
pub(crate) use arrays::constant;
pub(crate) use location::ensure_placeable;
pub(crate) use location::new_data_path;
pub(crate) use location::new_puffin_path;
pub(crate) use options::WriteOptions;
pub(crate) use options::avro_compression;
pub(crate) use order::RowOrder;
pub(crate) use partitioner::Partitioner;
pub(crate) use project::Projector;
pub(crate) use project::Reading;
pub(crate) use stored::Flow;
pub(crate) use stored::StoredFile;
pub(crate) use stored::is_readable;
pub(crate) use write::DataWriter;
