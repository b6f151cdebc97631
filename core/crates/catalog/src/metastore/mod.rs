//! AWS Glue and the Hive Metastore, as far as table formats need them: entries with parameters, and
//! a change of those on condition that one of them still has its value. Every call blocks.

mod glue;
mod hive;
mod lake_formation;
mod tables;
mod thrift;

use std::{collections::BTreeMap, sync::Arc};

use lakeward_iceberg::{MetastoreEdit, Outcome};
use lakeward_model::{Format, Result};
use lakeward_storage::Vendor;
pub(crate) use tables::{glue, hive};

pub(crate) trait Metastore: Send + Sync {
    const PRODUCT: &'static str;

    /// What hands out credentials for a table's files, if anything does.
    fn vendor(self: Arc<Self>, _database: &str, _name: &str) -> Option<Arc<dyn Vendor>> {
        None
    }

    fn databases(&self) -> Result<Vec<String>>;

    /// The folder that a database's new tables go below.
    fn location(&self, database: &str) -> Result<Option<String>>;

    fn tables(&self, database: &str) -> Result<Vec<Entry>>;

    /// `None` only if it is certainly absent.
    fn table(&self, database: &str, name: &str) -> Result<Option<Entry>>;

    /// A conflict means that the name is taken.
    fn create(&self, database: &str, name: &str, edit: &MetastoreEdit) -> Result<Outcome>;

    /// Everything that `edit` does not name is kept. An error of any kind but `Unknown` means that nothing changed.
    fn swap(&self, database: &str, name: &str, expected: (&str, &str), edit: &MetastoreEdit) -> Result<Outcome>;
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) location: Option<String>,
    pub(crate) parameters: BTreeMap<String, String>,
    pub(crate) input_format: Option<String>,
    /// Where Spark notes the location of a table that Hive cannot read.
    pub(crate) serde_path: Option<String>,
}

impl Entry {
    /// The format and the location of a Delta Lake or Hudi table, as Spark, Trino, Athena and Hudi's sync register them.
    pub(crate) fn folder_table(&self) -> Option<(Format, &str)> {
        let stated = ["spark.sql.sources.provider", "table_type", "classification"].map(|key| self.parameters.get(key));
        let says = |word: &str| {
            stated.iter().flatten().chain(&self.input_format.as_ref()).any(|text| text.to_lowercase().contains(word))
        };
        let format = [("delta", Format::Delta), ("hudi", Format::Hudi)].into_iter().find(|(word, _)| says(word))?.1;
        let location =
            self.location.as_deref().filter(|folder| !folder.is_empty() && !folder.ends_with("__PLACEHOLDER__"));
        Some((format, location.or(self.serde_path.as_deref())?))
    }
}

fn edited(
    mut parameters: BTreeMap<String, String>,
    changes: &BTreeMap<String, Option<String>>,
) -> BTreeMap<String, String> {
    parameters.retain(|key, _| !changes.contains_key(key));
    parameters.extend(changes.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))));
    parameters
}
