//! Writes a Hudi table's files one by one, and looks at the table.

use std::{path::PathBuf, sync::Arc};

use apache_avro::{Schema, types::Value as Avro};
use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use lakeward_model::*;
use lakeward_storage::{Location, ManualClock, Store};
use lakeward_table::{Annotations, Context, Handle, Inspector};
use parquet::arrow::ArrowWriter;
use serde_json::{Value as Json, json};

/// 10 Jan 2026, 00:00 UTC.
pub(crate) const NOW_MS: i64 = 1_768_003_200_000;

pub(crate) struct Staged {
    _temporary: tempfile::TempDir,
    pub(crate) folder: PathBuf,
    pub(crate) version: u8,
    pub(crate) handle: Arc<dyn Handle>,
}

/// The instant of that minute on 1 Jan 2026.
pub(crate) fn at(minute: u32) -> String {
    format!("2026010100{minute:02}00000")
}

pub(crate) fn id(minute: u32) -> SnapshotId {
    SnapshotId(at(minute).parse().unwrap())
}

pub(crate) fn context() -> Context {
    Context::new(Store::local(), Arc::new(ManualClock::new(NOW_MS)), false)
}

pub(crate) fn summary(views: &dyn Inspector) -> TableSummary {
    views.summary(&TableName { id: TableId("t".into()), source: "s".into(), namespace: Vec::new(), name: "t".into() })
}

/// Has the key `id` and the partition column `region`, and these further fields.
pub(crate) fn schema(more: &[Json]) -> String {
    let own = [
        json!({"name": "_hoodie_commit_time", "type": ["null", "string"]}),
        json!({"name": "id", "type": "long"}),
        json!({"name": "region", "type": ["null", "string"]}),
    ];
    json!({"type": "record", "name": "row", "fields": ([&own, more].concat())}).to_string()
}

pub(crate) fn commit_body(operation: &str, writes: &[Json]) -> Json {
    let mut body =
        json!({"partitionToWriteStats": {}, "extraMetadata": {"schema": schema(&[])}, "operationType": operation});
    for write in writes {
        let list = &mut body["partitionToWriteStats"][write["partitionPath"].as_str().unwrap()];
        *list = list.as_array().into_iter().flatten().chain([write]).cloned().collect();
    }
    body
}

pub(crate) fn parquet(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

/// As Avro, with every object as a record.
pub(crate) fn avro(document: &Json) -> Vec<u8> {
    fn convert(value: &Json, names: &mut u32) -> (Json, Avro) {
        match value {
            Json::Object(fields) => {
                *names += 1;
                let name = format!("r{names}");
                let field = |(key, value): (&String, &Json)| {
                    let (kind, value) = convert(value, names);
                    (json!({"name": key, "type": kind}), (key.clone(), value))
                };
                let (kinds, values): (Vec<_>, _) = fields.iter().map(field).unzip();
                (json!({"type": "record", "name": name, "fields": kinds}), Avro::Record(values))
            }
            Json::Array(items) => {
                let (kinds, values): (Vec<_>, _) = items.iter().map(|item| convert(item, names)).unzip();
                (json!({"type": "array", "items": kinds[0]}), Avro::Array(values))
            }
            Json::Number(number) => (json!("long"), Avro::Long(number.as_i64().unwrap())),
            other => (json!("string"), Avro::String(other.as_str().unwrap().to_owned())),
        }
    }
    let (kind, value) = convert(document, &mut 0);
    let schema = Schema::parse(kind).unwrap();
    let mut writer = apache_avro::Writer::new(&schema, Vec::new()).unwrap();
    writer.append_value(value).unwrap();
    writer.into_inner().unwrap()
}

impl Staged {
    pub(crate) fn copy_on_write(version: u8) -> Self {
        Self::new("t", version, "hoodie.table.timeline.timezone=UTC")
    }

    pub(crate) fn merge_on_read(version: u8) -> Self {
        Self::new("t", version, "hoodie.table.timeline.timezone=UTC\nhoodie.table.type=MERGE_ON_READ")
    }

    pub(crate) fn new(name: &str, version: u8, properties: &str) -> Self {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path().canonicalize().unwrap().join(name);
        std::fs::create_dir(&folder).unwrap();
        let handle = lakeward_hudi::handle(&context(), Location::existing(&folder).unwrap());
        let staged = Self { _temporary: temporary, folder, version, handle };
        let usual = "hoodie.database.name=shop\nhoodie.table.name=orders\n\
                     hoodie.table.recordkey.fields=id\nhoodie.table.partition.fields=region";
        staged.put(".hoodie/hoodie.properties", format!("{usual}\nhoodie.table.version={version}\n{properties}\n"));
        staged
    }

    pub(crate) fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        let file = self.folder.join(path);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, content).unwrap();
    }

    pub(crate) fn delete(&self, write: &Json) {
        std::fs::remove_file(self.folder.join(write["path"].as_str().unwrap())).unwrap();
    }

    /// Gives its path.
    pub(crate) fn mark(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = format!(".hoodie/{}{name}", if self.version >= 8 { "timeline/" } else { "" });
        self.put(&path, content);
        path
    }

    /// It completes a millisecond after it began.
    pub(crate) fn complete(&self, time: &str, action: &str, content: impl AsRef<[u8]>) -> String {
        let completion = if self.version >= 8 { format!("_{}1", &time[..time.len() - 1]) } else { String::new() };
        self.mark(&format!("{time}{completion}.{action}"), content)
    }

    pub(crate) fn commit(&self, minute: u32, action: &str, writes: &[Json]) -> String {
        self.complete(&at(minute), action, commit_body("UPSERT", writes).to_string())
    }

    /// Writes a base file of a group like `eu/a`, and gives what a commit would record of it.
    pub(crate) fn base(&self, group: &str, time: &str, ids: &[i64]) -> Json {
        let regions = StringArray::from(vec![group.split('/').next().unwrap(); ids.len()]);
        let content = parquet(vec![("id", Arc::new(Int64Array::from(ids.to_vec()))), ("region", Arc::new(regions))]);
        self.write(group, &format!("{group}_0-1-1_{time}.parquet"), &content, ids.len())
    }

    pub(crate) fn log(&self, group: &str, time: &str, version: u32) -> Json {
        self.write(group, &format!("{}_{time}.log.{version}_0-1-1", group.replace('/', "/.")), b"#HUDI#block", 1)
    }

    pub(crate) fn write(&self, group: &str, path: &str, content: &[u8], rows: usize) -> Json {
        self.put(path, content);
        let (partition, id) = group.rsplit_once('/').unwrap();
        json!({"partitionPath": partition, "fileId": id, "path": path, "numWrites": rows, "fileSizeInBytes": content.len()})
    }

    pub(crate) fn views(&self, minute: Option<u32>) -> Box<dyn Inspector> {
        self.handle
            .load()
            .unwrap()
            .inspect(
                Annotations {
                    lake: Some(std::sync::Arc::new(lakeward_table::LakeListing::default())),
                    ..Annotations::default()
                },
                minute.map(at).as_deref(),
            )
            .unwrap()
    }

    pub(crate) fn summary(&self) -> TableSummary {
        summary(&*self.views(None))
    }

    /// Sorted.
    pub(crate) fn ids(&self, minute: Option<u32>) -> Result<Vec<i64>> {
        let rows = self.views(minute).rows(&RowsQuery::default(), Window { offset: 0, limit: 100 })?.rows;
        let mut ids: Vec<_> = rows.iter().map(|row| row[0].as_ref().unwrap().parse().unwrap()).collect();
        ids.sort_unstable();
        Ok(ids)
    }

    /// Each as its name, kind and state.
    pub(crate) fn timeline(&self) -> Vec<String> {
        let entries = self.views(None).log(Paging::ALL).unwrap().entries.items;
        entries.iter().map(|entry| format!("{} {} {}", entry.name, entry.kind, entry.state)).collect()
    }

    pub(crate) fn history(&self) -> History {
        self.views(None).history(&HistoryQuery::default())
    }

    pub(crate) fn commit_at(&self, minute: u32) -> SnapshotView {
        self.views(None).snapshot(id(minute), Paging::ALL).unwrap()
    }
}
