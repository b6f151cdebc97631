//! Commits, files and rows of tables whose history is one line of commits over Parquet files, as Delta Lake's
//! and Hudi's is. A format implements [`LinearTable`], and [`table`] makes of it what core asks for.

mod inspect;
mod line;
mod observe;
mod past;
mod read;
mod schema;
mod table;
mod values;

pub use line::DataFile;
pub use line::File;
pub use line::LinearTable;
pub use line::Measured;
pub use line::State;
pub use line::TableInfo;
pub use line::partition_key;
pub use line::partition_label;
pub use line::resolve;
pub use past::CleanUp;
pub use past::Past;
pub use past::Step;
pub use read::Reader;
pub use read::Wanted;
pub use schema::Definition;
pub use schema::Field;
pub use schema::Kind;
pub use schema::path_id;
pub use table::table;
pub use values::value_of;
