//! How one version of a table's metadata differs from the last that was seen.

use std::collections::{BTreeMap, BTreeSet};

use lakeward_model::{
    Attribution, Change, RecordedColumn, RecordedCommit, RefKind, Result, SnapshotId, secrets::shown,
};
use lakeward_table::observe::{
    FileEvent, differences, property_changes, recorded_files, setting_changes, without_secrets,
};
use serde::{Deserialize, Serialize};

use super::files::{ChangedFiles, stated_files};
use crate::{
    Table,
    inspect::{schema_changes, writer},
    spec::{
        metadata::TableMetadata,
        schema::Schema,
        snapshot::{MAIN, Snapshot},
    },
};

/// As much of a version as the next is compared with. It is stored, so fields are only ever added.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Seen {
    updated_ms: i64,
    snapshots: BTreeSet<i64>,
    refs: BTreeMap<String, (RefKind, i64)>,
    schema: serde_json::Value,
    settings: BTreeMap<String, String>,
    /// A secret is here as a digest, so that its change can be told.
    properties: BTreeMap<String, String>,
}

/// Each with its time.
type Found = Vec<(i64, Change, Vec<FileEvent>)>;

impl Seen {
    pub(super) fn updated_ms(&self) -> i64 {
        self.updated_ms
    }

    pub(super) fn snapshots(&self) -> &BTreeSet<i64> {
        &self.snapshots
    }

    pub(super) fn covers(&self, metadata: &TableMetadata) -> bool {
        metadata.snapshots.iter().all(|snapshot| self.snapshots.contains(&snapshot.id))
    }

    /// Without an earlier version, all that this one holds is new. Commits past the `room` for files are
    /// left for another comparison, and with them the refs and the expired snapshots.
    /// `at_ms` dates all but the commits.
    pub(super) fn compare(
        (table, changed_files): (&Table, &ChangedFiles),
        earlier: Option<&Self>,
        metadata: &TableMetadata,
        at_ms: i64,
        room: u64,
    ) -> Result<(Self, Found)> {
        let (now, nothing) = (Self::of(metadata), Self::default());
        let before = earlier.unwrap_or(&nothing);
        let mut definition = Vec::from_iter(earlier.is_none().then(|| Change::Began {
            format_version: metadata.format_version,
            from_creation: metadata.metadata_log.is_empty()
                && metadata.snapshots.len() <= 1
                && metadata.snapshots.iter().all(|first| first.parent_id.is_none())
                && metadata.schemas.len() == 1,
        }));
        if now.schema != before.schema {
            let schema = metadata.schema();
            let columns = schema.walk().into_iter().map(|placed| RecordedColumn {
                id: placed.field.id,
                kind: placed.field.kind.to_string(),
                required: placed.field.required,
                path: placed.path,
            });
            let changes =
                Schema::deserialize(&before.schema).map(|old| schema_changes(&old, schema)).unwrap_or_default();
            definition.push(Change::Schema { id: schema.schema_id, columns: columns.collect(), changes });
        }
        definition.extend(setting_changes(&before.settings, &now.settings));
        definition.extend(property_changes(&before.properties, &now.properties));

        let mut new: Vec<&Snapshot> =
            metadata.snapshots.iter().filter(|snapshot| !before.snapshots.contains(&snapshot.id)).collect();
        new.sort_by_key(|snapshot| (snapshot.sequence_number, snapshot.timestamp_ms));
        let (all, mut files) = (new.len(), 0_u64);
        new.retain(|snapshot| {
            let before = files;
            files = files.saturating_add(stated_files(snapshot));
            before == 0 || before < room
        });
        // A branch that went ahead by one new commit needs no entry of its own.
        let advanced = |name: &String, snapshot: &Snapshot| {
            now.refs.get(name) == Some(&(RefKind::Branch, snapshot.id))
                && before.refs.get(name).map(|(_, id)| *id) == snapshot.parent_id
                && !before.snapshots.contains(&snapshot.id)
        };
        let logged: BTreeSet<_> = metadata.snapshot_log.iter().map(|entry| entry.snapshot_id).collect();
        // The lists of a long backlog would only push what pages need out of the cache.
        let table = &if new.len() > 1 { table.without_cache() } else { table.clone() };
        let branches = |snapshot: &Snapshot| -> BTreeSet<String> {
            let advanced = now.refs.keys().filter(|name| advanced(name, snapshot)).cloned();
            advanced.chain(logged.contains(&snapshot.id).then(|| MAIN.to_owned())).collect()
        };
        let branches: Vec<Vec<String>> = new.iter().map(|snapshot| Vec::from_iter(branches(snapshot))).collect();
        let former_head = before.refs.get(MAIN).and_then(|(_, id)| metadata.snapshots.iter().find(|old| old.id == *id));
        let commits = table.workers().try_map(new.iter().zip(&branches), |(snapshot, names)| {
            // REPLACE TABLE starts main anew with a snapshot that has no parent, and so takes every earlier file out.
            let is_fresh_start =
                snapshot.id == new[0].id && names.iter().any(|name| name == MAIN) && starts_empty(snapshot);
            let base = metadata.parent(snapshot).or(former_head.filter(|_| is_fresh_start));
            changed_files.of(table, base, snapshot).map(|events| commit(snapshot, names.clone(), events))
        })?;

        // Where a reader of the entries takes the refs to be. Only what differs from that is a move.
        let (mut refs, mut entries) = (before.refs.clone(), Found::new());
        for ((snapshot, names), commit) in new.iter().zip(branches).zip(commits) {
            for name in names {
                let held = refs.insert(name.clone(), (RefKind::Branch, snapshot.id)).map(|(_, id)| id);
                if is_backwards(metadata, held, snapshot.parent_id) {
                    let rollback = ref_move(metadata, name, RefKind::Branch, held, snapshot.parent_id);
                    entries.push((snapshot.timestamp_ms, rollback, Vec::new()));
                }
            }
            entries.push(commit);
        }
        let moves = differences(&refs, &now.refs).filter_map(|(name, from, to)| {
            Some(ref_move(metadata, name, to.or(from)?.0, from.map(|(_, id)| id), to.map(|(_, id)| id)))
        });
        let expired: Vec<_> = before.snapshots.difference(&now.snapshots).copied().map(SnapshotId).collect();

        let timed = |change| (at_ms, change, Vec::new());
        let mut found: Found = definition.into_iter().map(timed).collect();
        found.extend(entries);
        if new.len() < all {
            let snapshots = new.iter().map(|snapshot| snapshot.id).chain(before.snapshots.iter().copied()).collect();
            return Ok((Self { snapshots, refs: refs.clone(), ..Self::of(metadata) }, found));
        }
        found.extend(moves.chain((!expired.is_empty()).then_some(Change::Expired { snapshots: expired })).map(timed));
        found.extend(found.is_empty().then(|| timed(Change::Other {})));
        Ok((now, found))
    }

    fn of(metadata: &TableMetadata) -> Self {
        let ids = metadata.layout_ids();
        let settings = [
            ("format version", metadata.format_version.to_string()),
            ("location", metadata.location.clone()),
            ("partitioning", metadata.describe_spec(ids.spec)),
            ("sort order", metadata.describe_sort_order(ids.sort_order)),
        ];
        let retention = metadata.refs.iter().flat_map(|(name, target)| {
            target
                .retention()
                .into_iter()
                .filter_map(move |(key, value)| Some((format!("{key} of {name}"), value?.to_string())))
        });
        Self {
            updated_ms: metadata.last_updated_ms,
            snapshots: metadata.snapshots.iter().map(|snapshot| snapshot.id).collect(),
            refs: metadata
                .refs
                .iter()
                .map(|(name, target)| (name.clone(), (target.kind, target.snapshot_id)))
                .collect(),
            schema: metadata.schema_json(ids.schema).cloned().unwrap_or_default(),
            settings: settings.map(|(name, value)| (name.to_owned(), value)).into_iter().chain(retention).collect(),
            properties: without_secrets(&metadata.properties, metadata.uuid.as_deref()),
        }
    }
}

fn is_backwards(metadata: &TableMetadata, from: Option<i64>, to: Option<i64>) -> bool {
    from.zip(to).is_some_and(|(from, to)| from != to && metadata.is_ancestor(to, from))
}

fn ref_move(metadata: &TableMetadata, name: String, kind: RefKind, from: Option<i64>, to: Option<i64>) -> Change {
    let backwards = is_backwards(metadata, from, to);
    Change::Ref { name, kind, from: from.map(SnapshotId), to: to.map(SnapshotId), backwards }
}

/// That it names no parent does not prove it, since PyIceberg clears the field when the parent expires.
fn starts_empty(snapshot: &Snapshot) -> bool {
    let added = snapshot.count("added-data-files").unwrap_or(0);
    snapshot.parent_id.is_none() && snapshot.count("total-data-files") == Some(added)
}

fn commit(snapshot: &Snapshot, branches: Vec<String>, events: Option<Vec<FileEvent>>) -> (i64, Change, Vec<FileEvent>) {
    let commit = RecordedCommit {
        id: SnapshotId(snapshot.id),
        parent: snapshot.parent_id.map(SnapshotId),
        operation: snapshot.operation().to_owned(),
        branches,
        schema_id: snapshot.schema_id,
        says: attribution(snapshot),
        summary: snapshot.summary.iter().map(|(key, value)| (key.clone(), shown(key, value).to_owned())).collect(),
        files: events.as_deref().map(recorded_files),
        rows: None,
    };
    (snapshot.timestamp_ms, Change::Commit(Box::new(commit)), events.unwrap_or_default())
}

pub(crate) fn attribution(snapshot: &Snapshot) -> Attribution {
    let first = |keys: &[&str]| {
        keys.iter().find_map(|key| snapshot.text(key).filter(|text| !text.is_empty())).map(str::to_owned)
    };
    let stated = writer(snapshot);
    let sink = snapshot.summary.keys().find_map(|key| key.strip_prefix("kafka.connect.offsets.")).map(str::to_owned);
    Attribution {
        engine: stated.engine,
        version: stated.version,
        application: first(&["app-name", "spark.app.name"]).or(sink),
        run: first(&[
            "lakeward.job",
            "trino_query_id",
            "flink.job-id",
            "kafka.connect.commit-id",
            "spark.app.id",
            "app-id",
        ]),
        user: first(&["lakeward.actor", "trino_user", "spark.user", "user"]),
    }
}
