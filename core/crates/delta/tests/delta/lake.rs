//! A table of ids in partitions, on a store that can fail and a clock that can be moved.

use std::{path::PathBuf, sync::Arc};

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use lakeward_model::*;
use lakeward_storage::{Clock, Location, ManualClock, Store, SystemClock, Unmonitored};
use lakeward_table::{Annotations, Context, Handle, Inspector, plan::Planned};
use parquet::arrow::ArrowWriter;
use roaring::RoaringTreemap;
use serde_json::{Value as Json, json};

use crate::faults::FaultyStore;

pub(crate) struct Lake {
    _dir: tempfile::TempDir,
    pub(crate) folder: PathBuf,
    pub(crate) store: FaultyStore,
    pub(crate) clock: Arc<ManualClock>,
    pub(crate) handle: Arc<dyn Handle>,
}

pub(crate) fn metadata(properties: Json) -> Json {
    let field = |name, kind| json!({"name": name, "type": kind, "nullable": true, "metadata": {}});
    let schema = json!({"type": "struct", "fields": [field("id", "long"), field("p", "string")]});
    json!({"metaData": {
        "id": "t", "format": {"provider": "parquet", "options": {}}, "schemaString": schema.to_string(),
        "partitionColumns": ["p"], "configuration": properties,
    }})
}

pub(crate) fn protocol(writer_features: &[&str]) -> Json {
    let features = [&["deletionVectors"], writer_features].concat();
    json!({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": ["deletionVectors"], "writerFeatures": features}})
}

pub(crate) fn compact() -> Request {
    Request::Compact(CompactRequest { verify: true, ..CompactRequest::default() })
}

pub(crate) fn vacuum(age_ms: Option<i64>) -> Request {
    Request::Expire(ExpireRequest {
        older_than: age_ms.map(|ms| input::Cutoff::Age { ms }),
        force: true,
        ..ExpireRequest::default()
    })
}

pub(crate) fn revert(version: i64) -> Request {
    Request::revert(version)
}

#[track_caller]
pub(crate) fn assert_fails<T>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let Err(error) = outcome else { panic!("expected {kind:?}: {words}") };
    assert!(error.kind == kind && error.message.contains(words), "{error:?}");
}

/// As the next version, whoever else is at work.
pub(crate) fn commit_in(folder: &std::path::Path, actions: &[Json]) {
    let log = folder.join("_delta_log");
    let names = std::fs::read_dir(&log).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let next =
        names.filter_map(|name| name.strip_suffix(".json")?.parse::<i64>().ok()).max().map_or(0, |last| last + 1);
    std::fs::write(
        log.join(format!("{next:020}.json")),
        actions.iter().map(|action| format!("{action}\n")).collect::<String>(),
    )
    .unwrap();
}

impl Lake {
    /// At version 0, without files.
    pub(crate) fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let folder = dir.path().canonicalize().unwrap().join("t");
        std::fs::create_dir_all(folder.join("_delta_log")).unwrap();
        let (store, clock) = (FaultyStore::default(), Arc::new(ManualClock::new(SystemClock.now_ms() + 60_000)));
        let context = Context::new(Store::new(Arc::new(store.clone())), clock.clone(), false);
        let handle = lakeward_delta::handle(&context, Location::existing(&folder).unwrap());
        let lake = Self { _dir: dir, folder, store, clock, handle };
        lake.commit(&[protocol(&[]), metadata(json!({}))]);
        lake
    }

    /// With the ids 1 to 3 in version 1 and 4 to 6 in version 2, and those two add actions.
    pub(crate) fn with_two_files() -> (Self, [Json; 2]) {
        let lake = Self::new();
        let files = [lake.append("a", &[1, 2, 3]), lake.append("b", &[4, 5, 6])];
        (lake, files)
    }

    pub(crate) fn commit(&self, actions: &[Json]) {
        commit_in(&self.folder, actions);
    }

    /// Writes `name.parquet`, and returns its add action.
    pub(crate) fn file(&self, name: &str, ids: &[i64]) -> Json {
        let batch = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(ids.to_vec())) as ArrayRef)]).unwrap();
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
        writer.write(&batch).unwrap();
        let (content, path) = (writer.into_inner().unwrap(), format!("{name}.parquet"));
        self.put(&path, &content);
        let stats = json!({"numRecords": ids.len(), "minValues": {"id": ids.iter().min()}, "maxValues": {"id": ids.iter().max()}, "nullCount": {"id": 0}});
        json!({"add": {"path": path, "partitionValues": {"p": "x"}, "size": content.len(), "modificationTime": 1, "dataChange": true, "stats": stats.to_string()}})
    }

    pub(crate) fn put(&self, path: &str, content: &[u8]) {
        std::fs::create_dir_all(self.folder.join(path).parent().unwrap()).unwrap();
        std::fs::write(self.folder.join(path), content).unwrap();
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.folder.join(path).exists()
    }

    pub(crate) fn append(&self, name: &str, ids: &[i64]) -> Json {
        let add = self.file(name, ids);
        self.commit(std::slice::from_ref(&add));
        add
    }

    pub(crate) fn removal(&self, add: &Json) -> Json {
        let add = &add["add"];
        json!({"remove": {"path": add["path"], "deletionVector": add["deletionVector"], "dataChange": true, "deletionTimestamp": self.clock.now_ms()}})
    }

    /// The add action with a new vector in a file of its own, and that file's name.
    pub(crate) fn with_vector(&self, add: &Json, positions: &[u64]) -> (Json, String) {
        let mut bitmap = 1_681_511_377_u32.to_le_bytes().to_vec();
        RoaringTreemap::from_iter(positions).serialize_into(&mut bitmap).unwrap();
        let id = uuid::Uuid::new_v4();
        let name = format!("deletion_vector_{id}.bin");
        self.put(
            &name,
            &[&[1][..], &(bitmap.len() as u32).to_be_bytes(), &bitmap, &crc32fast::hash(&bitmap).to_be_bytes()]
                .concat(),
        );
        let mut add = add.clone();
        add["add"]["deletionVector"] = json!({"storageType": "u", "pathOrInlineDv": z85::encode(id), "offset": 1, "sizeInBytes": bitmap.len(), "cardinality": positions.len()});
        (add, name)
    }

    pub(crate) fn delete(&self, add: &Json, positions: &[u64]) -> (Json, String) {
        let (masked, name) = self.with_vector(add, positions);
        self.commit(&[json!({"commitInfo": {"operation": "DELETE"}}), self.removal(add), masked.clone()]);
        (masked, name)
    }

    pub(crate) fn look(&self, at: Option<&str>) -> Result<Box<dyn Inspector>> {
        self.handle.view()?.inspect(alone(), at)
    }

    pub(crate) fn summary(&self) -> TableSummary {
        self.look(None).unwrap().summary(&name())
    }

    pub(crate) fn ids(&self) -> Vec<i64> {
        self.ids_where(None, "")
    }

    pub(crate) fn ids_where(&self, at: Option<&str>, filter: &str) -> Vec<i64> {
        let query = RowsQuery { filter: Some(filter.into()), ..RowsQuery::default() };
        let rows = self.look(at).unwrap().rows(&query, Window { offset: 0, limit: 100_000 }).unwrap().rows;
        let mut ids: Vec<i64> = rows.iter().map(|row| row[0].as_ref().unwrap().parse().unwrap()).collect();
        ids.sort_unstable();
        ids
    }

    pub(crate) fn plan(&self, request: &Request) -> Result<Planned> {
        let (table, mut annotations) = (self.handle.load()?, alone());
        // Small tables lose a tenth of their rows all the time, and a clean-up would keep the way back from each loss.
        if matches!(request, Request::Expire(_) | Request::CleanLog(_)) {
            let accepted = lakeward_model::Acknowledgement { by: "test".into(), at_ms: 0, reason: "planned".into() };
            let versions = table.snapshot_ids().into_iter();
            annotations.acknowledgements = versions.map(|version| (version.to_string(), accepted.clone())).collect();
        }
        table.plan(request, &annotations, &Confirmation::default())
    }

    pub(crate) fn apply(&self, request: &Request) -> Result<Receipt> {
        apply(self.plan(request)?)
    }
}

pub(crate) fn apply(planned: Planned) -> Result<Receipt> {
    planned.apply(Default::default(), &Unmonitored)
}

pub(crate) fn name() -> TableName {
    TableName { id: TableId("t".into()), source: String::new(), namespace: Vec::new(), name: "t".into() }
}

/// For a table that has no others around it.
pub(crate) fn alone() -> Annotations {
    Annotations { lake: Some(std::sync::Arc::new(lakeward_table::LakeListing::default())), ..Annotations::default() }
}
