//! Writes a small table as another engine might, for the demo and for tests. It enforces no
//! constraints and retries nothing, so it takes no table that exists already.

use std::sync::Arc;

use arrow_array::RecordBatch;
use lakeward_model::{Error, Result};
use lakeward_storage::{Creation, Location};
use lakeward_table::Context;
use serde_json::{Value as Json, json};

use crate::{
    actions::{Add, Texts},
    listing::commit_name,
    table::Table,
    write::Layout,
};

/// Its commits carry their own times, so that they are those of the context's clock.
pub struct Sample(Arc<Table>);

type Pairs<'a> = &'a [(&'a str, &'a str)];

impl Sample {
    /// `columns` are names with primitive types. `info` goes into each `commitInfo`.
    pub fn create(
        context: &Context,
        folder: &Location,
        columns: Pairs<'_>,
        partition_by: &[&str],
        info: Json,
    ) -> Result<Self> {
        let field = |(name, kind): &(&str, &str)| json!({"name": name, "type": kind, "nullable": true, "metadata": {}});
        let metadata = json!({
            "id": uuid::Uuid::new_v4().to_string(),
            "format": {"provider": "parquet", "options": {}},
            "schemaString": json!({"type": "struct", "fields": columns.iter().map(field).collect::<Json>()}).to_string(),
            "partitionColumns": partition_by,
            "configuration": {"delta.enableInCommitTimestamps": "true"},
            "createdTime": context.clock.now_ms(),
        });
        let protocol = json!({"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["inCommitTimestamp"]});
        Self::commit(context, folder, 0, info, vec![json!({"protocol": protocol}), json!({"metaData": metadata})])
    }

    /// One file for each batch, which has the table's columns in their order, with its partition values.
    pub fn append(&self, batches: &[(Pairs<'_>, RecordBatch)], info: Json) -> Result<Self> {
        let (table, layout) = (&self.0, Layout::of(&self.0.head, Vec::new())?);
        let write = |(partition, rows): &(Pairs<'_>, RecordBatch)| {
            let (file, add) = layout.name(&table.info.folder, &texts(partition))?;
            let mut writer = layout.create(&table.info.context, &table.writable_store(), &file, add)?;
            writer.write(rows)?;
            Ok(json!({"add": Add { data_change: true, ..writer.finish(table.now_ms())? }}))
        };
        self.next(info, batches.iter().map(write).collect::<Result<_>>()?)
    }

    pub fn delete_partition(&self, partition: Pairs<'_>, info: Json) -> Result<Self> {
        let files = self.0.head.files().into_iter().filter(|add| add.partition_values == texts(partition));
        self.next(info, files.map(|add| json!({"remove": add.removal(self.0.now_ms(), true)})).collect())
    }

    fn next(&self, info: Json, actions: Vec<Json>) -> Result<Self> {
        Self::commit(&self.0.info.context, &self.0.info.folder, self.0.head.version + 1, info, actions)
    }

    fn commit(context: &Context, folder: &Location, version: i64, mut info: Json, actions: Vec<Json>) -> Result<Self> {
        (info["inCommitTimestamp"], info["timestamp"]) = (context.clock.now_ms().into(), context.clock.now_ms().into());
        let lines: String =
            [json!({"commitInfo": info})].iter().chain(&actions).map(|line| format!("{line}\n")).collect();
        let store = context.store.writable_within(vec![folder.clone()]);
        match store.create_if_absent(&folder.join(&commit_name(version)), lines.into())? {
            Creation::Created => Table::load(context, folder, context.cache.clone()).map(Self),
            Creation::AlreadyExists => Err(Error::refused(format!("{folder} has a version {version} already."))),
        }
    }
}

fn texts(pairs: Pairs<'_>) -> Texts {
    pairs.iter().map(|(key, value)| ((*key).to_owned(), Some((*value).to_owned()))).collect()
}
