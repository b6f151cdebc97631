//! Reads commits and checkpoints into actions.

use std::sync::Arc;

use arrow_array::{Array, RecordBatch, StructArray, cast::AsArray};
use arrow_json::{WriterBuilder, writer::LineDelimited};
use arrow_schema::ArrowError;
use lakeward_model::{Cause, Error, Result};
use lakeward_rows::ParquetReader;
use lakeward_storage::{Location, Stamp, Store, StoredEntry};
use lakeward_table::{Cache, Key};
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use crate::{
    actions::{Action, Add, Domain, Metadata, Protocol, Remove},
    listing::{Checkpoint, LOG, Listing, SIDECARS},
    paths,
    replay::COMMITS_AT_ONCE,
    statistics,
};

const CHECKPOINT_COLUMNS: [&str; 7] = ["add", "remove", "metaData", "protocol", "txn", "domainMetadata", "sidecar"];

/// One listing of a table's log, and the way to its files.
pub(crate) struct Log {
    pub(crate) store: Store,
    pub(crate) cache: Arc<Cache>,
    pub(crate) folder: Location,
    pub(crate) listing: Listing,
}

/// Of one commit or checkpoint.
#[derive(Default)]
pub(crate) struct Actions {
    pub(crate) adds: Vec<Arc<Add>>,
    pub(crate) removes: Vec<Arc<Remove>>,
    pub(crate) metadata: Option<Arc<Metadata>>,
    pub(crate) protocol: Option<Arc<Protocol>>,
    pub(crate) transactions: Vec<Json>,
    pub(crate) domains: Vec<Domain>,
    /// Null if it has none.
    pub(crate) info: Json,
    pub(crate) change_files: Vec<Arc<Add>>,
    /// Logged paths.
    pub(crate) sidecars: Vec<String>,
}

impl Log {
    pub(crate) fn commit(&self, version: i64) -> Result<Arc<Actions>> {
        let file = self.listing.commits.get(&version).ok_or_else(|| missing_commit(&self.folder, version))?;
        self.cached(file, || {
            let mut actions = Actions::default();
            self.read_into(&mut actions, file, Some(version))?;
            Ok(actions)
        })
    }

    /// In the order given.
    pub(crate) fn commits(&self, versions: &[i64]) -> Vec<Result<Arc<Actions>>> {
        self.store.workers(&self.folder).map(versions, |version| self.commit(*version))
    }

    /// With all its parts and sidecars, or else an error: a part of a state would look like a smaller table.
    pub(crate) fn checkpoint(&self, checkpoint: &Checkpoint) -> Result<Arc<Actions>> {
        self.cached(&checkpoint.files[0], || {
            let mut actions = Actions::default();
            checkpoint.files.iter().try_for_each(|file| self.read_into(&mut actions, file, None))?;
            for sidecar in actions.sidecars.clone() {
                let location = self.sidecar(&sidecar)?;
                let file = self.store.entry(location.clone())?.ok_or_else(|| Error::missing(location))?;
                self.read_into(&mut actions, &file, None)?;
            }
            if actions.metadata.is_none() || actions.protocol.is_none() {
                return Err(Error::damaged(&checkpoint.files[0].location, "it lacks the table's metadata or protocol"));
            }
            Ok(actions)
        })
    }

    /// Every commit and every complete checkpoint, each with its version and whether it is a checkpoint.
    pub(crate) fn each_entry(&self, mut visit: impl FnMut(i64, &Actions, bool)) -> Result<()> {
        for checkpoint in self.listing.checkpoints.iter().filter(|checkpoint| checkpoint.is_complete()) {
            visit(checkpoint.version, &*self.checkpoint(checkpoint)?, true);
        }
        for versions in Vec::from_iter(self.listing.commits.keys().copied()).chunks(COMMITS_AT_ONCE) {
            for (version, actions) in versions.iter().zip(self.commits(versions)) {
                visit(*version, &*actions?, false);
            }
        }
        Ok(())
    }

    pub(crate) fn sidecar(&self, logged: &str) -> Result<Location> {
        paths::locate(&self.folder.join(LOG).join(SIDECARS), logged)
    }

    fn cached(&self, file: &StoredEntry, read: impl FnOnce() -> Result<Actions>) -> Result<Arc<Actions>> {
        let key = Key {
            file: file.location.clone(),
            stamp: Stamp::default(),
            variant: format!("{} {:?}", file.bytes, file.modified_ms),
        };
        self.cache.of_file(&self.folder, key, || {
            let actions = read()?;
            let of_adds: usize = actions.adds.iter().map(|add| weight(add)).sum();
            let bytes = 4000
                + of_adds
                + actions
                    .removes
                    .iter()
                    .map(|remove| 600 + remove.stats.as_ref().map_or(0, String::len))
                    .sum::<usize>()
                + actions.metadata.as_ref().map_or(0, |own| own.schema_string.len());
            Ok((actions, Some(bytes)))
        })
    }

    fn read_into(&self, actions: &mut Actions, file: &StoredEntry, version: Option<i64>) -> Result<()> {
        let (location, written_ms) = (&file.location, file.modified_ms);
        if location.name().ends_with(".json") {
            let lines = parse_lines(&self.store.get(location)?).map_err(|cause| Error::damaged(location, cause))?;
            lines.into_iter().for_each(|action| actions.push(action, version, written_ms));
            return Ok(());
        }
        let reader = ParquetReader::open(&self.store, location, file.bytes)?;
        let columns: Vec<_> = (0..reader.schema().fields().len())
            .filter(|at| CHECKPOINT_COLUMNS.contains(&reader.schema().field(*at).name().as_str()))
            .collect();
        for batch in reader.batches(&columns, 0..reader.rows())? {
            let rows = batch.and_then(|batch| {
                without_copies(&batch).and_then(|batch| decode(&batch)).map_err(|cause| Error::damaged(location, cause))
            })?;
            rows.into_iter().for_each(|action| actions.push(action, None, written_ms));
        }
        Ok(())
    }
}

impl Actions {
    fn push(&mut self, action: Action, version: Option<i64>, written_ms: Option<i64>) {
        self.adds.extend(action.add.map(|mut add| {
            let parsed = add.stats_parsed.take().map(|parsed| parsed.get().to_owned());
            let stats = add.stats.take().or(parsed);
            Arc::new(Add { rows: stats.as_deref().and_then(statistics::rows), stats, version, ..add })
        }));
        self.removes.extend(action.remove.map(|mut remove| {
            // It was removed no later than this file was written.
            remove.deletion_timestamp = remove.deletion_timestamp.or(written_ms);
            Arc::new(remove)
        }));
        self.metadata = action.meta_data.map(Arc::new).or(self.metadata.take());
        self.protocol = action.protocol.map(Arc::new).or(self.protocol.take());
        self.transactions.extend(action.txn);
        self.domains.extend(action.domain_metadata);
        self.change_files.extend(action.cdc.map(Arc::new));
        self.sidecars.extend(action.sidecar.map(|file| file.path));
        if let Some(info) = action.commit_info {
            self.info = info;
        }
    }

    /// Whether it adds or removes rows, as opposed to moving them.
    pub(crate) fn changes_data(&self) -> bool {
        self.adds.iter().any(|add| add.data_change) || self.removes.iter().any(|remove| remove.data_change)
    }
}

/// About how much memory it takes.
pub(crate) fn weight(add: &Add) -> usize {
    size_of::<Add>()
        + add.path.len()
        + add.stats.as_ref().map_or(0, String::len)
        + add.partition_values.len().min(1) * 600
}

pub(crate) fn missing_commit(folder: &Location, version: i64) -> Error {
    let reason =
        format!("it has a gap: the commit of version {version} is missing, and no complete checkpoint makes up for it");
    Error::unreadable(folder.join(LOG), reason, Cause::Missing)
}

pub(crate) fn parse_lines<T: DeserializeOwned>(content: &[u8]) -> Result<Vec<T>, String> {
    serde_json::Deserializer::from_slice(content)
        .into_iter()
        .collect::<Result<_, _>>()
        .map_err(|cause| format!("it is damaged ({cause})"))
}

/// Checkpoints can repeat an add's partition values and statistics in typed form.
fn without_copies(batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let slim = |(field, column): (&arrow_schema::FieldRef, &arrow_array::ArrayRef)| {
        let Some(add) = column.as_struct_opt().filter(|_| field.name() == "add") else {
            return Ok((field.name().clone(), column.clone()));
        };
        let has_json = add
            .column_by_name("stats")
            .is_some_and(|stats| (0..add.len()).all(|row| add.is_null(row) || stats.is_valid(row)));
        let is_copy = |name: &str| name == "partitionValues_parsed" || (name == "stats_parsed" && has_json);
        let kept =
            add.fields().iter().cloned().zip(add.columns().iter().cloned()).filter(|(field, _)| !is_copy(field.name()));
        let (fields, columns): (Vec<_>, Vec<_>) = kept.unzip();
        Ok((field.name().clone(), Arc::new(StructArray::try_new(fields.into(), columns, add.nulls().cloned())?) as _))
    };
    RecordBatch::try_from_iter(
        batch.schema_ref().fields().iter().zip(batch.columns()).map(slim).collect::<Result<Vec<_>, ArrowError>>()?,
    )
}

/// Through JSON, so that a checkpoint's row and a commit's line are read by the same rules.
pub(crate) fn decode<T: DeserializeOwned>(batch: &RecordBatch) -> Result<Vec<T>, ArrowError> {
    // Spark writes the bounds of instants as INT96, which is read without a zone.
    let builder =
        WriterBuilder::new().with_explicit_nulls(true).with_timestamp_format("%Y-%m-%dT%H:%M:%S%.fZ".to_owned());
    let mut writer = builder.build::<_, LineDelimited>(Vec::new());
    writer.write(batch).and_then(|()| writer.finish())?;
    parse_lines(&writer.into_inner()).map_err(ArrowError::JsonError)
}
