//! Checks that every referenced file exists as recorded, and that the metadata agrees with itself.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
    ops::ControlFlow,
    sync::Arc,
};

use lakeward_model::{CheckReport, Error, FileContent, Problem, ProblemKind, Request, Result, Severity, SnapshotId};

use super::{Commits, Inspector};
use crate::{
    Table,
    data::{StoredFile, is_readable},
    deletes::probe,
    inventory::Inventory,
    manifest::{DataFile, Entry, ManifestFile},
    spec::{metadata::TableMetadata, snapshot::Snapshot},
};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Fault {
    severity: Severity,
    kind: ProblemKind,
    path: String,
    message: String,
    /// It is a missing data file, whose entry a repair can drop.
    is_dead_entry: bool,
    /// The file could not be got at, so this is no verdict on it.
    is_access_failure: bool,
}

impl Inspector {
    /// `deep` also reads each Parquet footer, Avro block list and deletion vector.
    pub(crate) fn check(&self, deep: bool) -> Result<CheckReport> {
        let table = &self.table.handle.load()?.with_own_cache();
        let metadata = &*table.metadata;
        let workers = table.workers();
        let lists = workers.map(&metadata.snapshots, |snapshot| {
            table.ensure_list_complete(snapshot).and_then(|()| table.manifests(snapshot))
        });
        let manifests: HashMap<&str, &ManifestFile> = lists
            .iter()
            .flatten()
            .flat_map(|list| list.iter())
            .map(|manifest| (manifest.path.as_str(), manifest))
            .collect();
        let read: HashMap<&str, Result<Arc<Vec<Entry>>>> =
            HashMap::from_iter(workers.map(&manifests, |(path, manifest)| (*path, table.outline(manifest))));
        let live = read.values().flatten().flat_map(|entries| entries.iter()).filter(|entry| entry.is_live());
        let files: HashMap<_, &Entry> = live.map(|entry| (key(&entry.file), entry)).collect();
        let of_files: HashMap<_, Fault> = workers
            .map(&files, |(key, entry)| Some((*key, file_fault(table, entry, deep)?)))
            .into_iter()
            .flatten()
            .collect();
        let of_manifests: HashMap<&str, Vec<Fault>> =
            HashMap::from_iter(workers.map(&read, |(path, entries)| match entries {
                Ok(entries) => {
                    let own = entries
                        .iter()
                        .filter(|entry| entry.is_live())
                        .filter_map(|entry| of_files.get(&key(&entry.file)).cloned());
                    (*path, own.chain(manifest_faults(table, manifests[path], entries)).collect())
                }
                Err(error) => (*path, vec![unreadable(table, path, error)]),
            }));

        let mut affected: BTreeMap<Fault, HashSet<i64>> =
            metadata_faults(table).map(|fault| (fault, HashSet::new())).collect();
        for (snapshot, list) in metadata.snapshots.iter().zip(&lists) {
            let faults = match list {
                Ok(list) => list
                    .iter()
                    .flat_map(|manifest| &of_manifests[manifest.path.as_str()])
                    .cloned()
                    .chain(snapshot_faults(table, snapshot, list))
                    .collect(),
                Err(error) => vec![unreadable(
                    table,
                    snapshot.manifest_list.as_deref().unwrap_or(table.pointer.file.as_str()),
                    error,
                )],
            };
            faults.into_iter().for_each(|fault: Fault| _ = affected.entry(fault).or_default().insert(snapshot.id));
        }
        if let Some(fault) = affected.keys().find(|fault| fault.is_access_failure) {
            return Err(Error::failed(format!("{} So it is not known whether the table is whole.", fault.message)));
        }
        let counts = [manifests.len(), files.len() + metadata.statistics.len()].map(|count| count as u64);
        let mut report = report(metadata, &Commits::new(&self.table, &self.annotations), affected, counts, deep);
        report.recorded_location = table.paths.moved.then(|| table.paths.recorded.clone());
        let missing =
            report.problems.iter().filter(|problem| problem.kind == ProblemKind::Missing && problem.in_current);
        if report.fixes.iter().any(|fix| matches!(fix, Request::Repair { .. }))
            && let Err(away) = table.ensure_storage_present(missing.map(|problem| problem.path.as_str()))
        {
            // Each of the fixes would give up rows that may not be lost.
            report.fixes.clear();
            let (severity, kind, path) = (Severity::Critical, ProblemKind::Missing, table.paths.folder.to_string());
            let cause = Problem { severity, kind, path, message: away.message, snapshots: 0, in_current: true };
            report.problems.insert(0, cause);
        }
        // An expiry has to read the manifests of the snapshots that it removes.
        if lists.iter().any(Result::is_err) || read.values().any(Result::is_err) {
            report.fixes.retain(|fix| !matches!(fix, Request::Expire(_)));
        }
        Ok(report)
    }
}

fn report(
    metadata: &TableMetadata,
    commits: &Commits<'_>,
    affected: BTreeMap<Fault, HashSet<i64>>,
    [manifests, files]: [u64; 2],
    deep: bool,
) -> CheckReport {
    let head = metadata.head_id().unwrap_or(-1);
    let critical = affected.iter().filter(|(fault, _)| fault.severity == Severity::Critical);
    let damaged: HashSet<i64> = critical.clone().flat_map(|(_, snapshots)| snapshots).copied().collect();
    let can_drop = damaged.contains(&head)
        && critical.filter(|(_, snapshots)| snapshots.contains(&head)).all(|(fault, _)| fault.is_dead_entry);
    let newest_whole =
        metadata.ancestry(head).find(|snapshot| !damaged.contains(&snapshot.id)).filter(|whole| whole.id != head);
    let mut problems: Vec<_> = (affected.into_iter())
        .map(|(Fault { severity, kind, path, message, .. }, snapshots)| Problem {
            severity,
            kind,
            path,
            message,
            snapshots: snapshots.len() as u64,
            in_current: snapshots.contains(&head),
        })
        .collect();
    problems.sort_by_key(|problem| Reverse((problem.severity, problem.in_current)));
    let is_head = |id: &i64| metadata.refs.values().any(|target| target.snapshot_id == *id);
    let damaged_snapshots: Vec<_> =
        commits.oldest_first.iter().rev().map(|snapshot| snapshot.id).filter(|id| damaged.contains(id)).collect();
    let only_history = !damaged.is_empty() && !damaged.iter().any(is_head);
    let expire = only_history.then(|| {
        let snapshot_ids = damaged_snapshots.iter().copied().map(SnapshotId).collect();
        Request::Expire(lakeward_model::ExpireRequest {
            snapshot_ids,
            older_than: Some(lakeward_model::input::Cutoff::Age { ms: 0 }),
            ..Default::default()
        })
    });
    let mut report = CheckReport::new(deep, problems, newest_whole.map(|snapshot| commits.describe(snapshot)));
    report.fixes.extend(can_drop.then_some(Request::Repair { branch: None }));
    report.fixes.extend(expire);
    report.damaged_snapshots = damaged_snapshots.into_iter().map(SnapshotId).collect();
    CheckReport { snapshots: metadata.snapshots.len() as u64, manifests, files, ..report }
}

fn key(file: &DataFile) -> (&str, Option<(i64, i64)>, u64, u64) {
    (&file.path, file.blob, file.bytes, file.rows)
}

fn fault(severity: Severity, kind: ProblemKind, path: &str, message: String) -> Fault {
    Fault { severity, kind, path: path.to_owned(), message, is_dead_entry: false, is_access_failure: false }
}

fn unreadable(table: &Table, path: &str, error: &Error) -> Fault {
    let is_missing = table.paths.locate(path).and_then(|file| table.store().head(&file)) == Ok(None);
    let kind = if is_missing { ProblemKind::Missing } else { ProblemKind::Unreadable };
    Fault {
        is_access_failure: error.is_access_failure(),
        ..fault(Severity::Critical, kind, path, error.message.clone())
    }
}

fn file_fault(table: &Table, entry: &Entry, deep: bool) -> Option<Fault> {
    let DataFile { path, bytes, .. } = &entry.file;
    let noun = if entry.file.is_data() { "data file" } else { "delete file" };
    let content = || match entry.file.content {
        FileContent::DeletionVector => probe::check_vector(table, entry),
        _ if is_readable(&entry.file) => {
            StoredFile::open_footer(table, &entry.file)?.read(&[], &[], |_, _| Ok(ControlFlow::Continue(()))).map(drop)
        }
        _ => Ok(()),
    };
    // The footer comes with the file's size, so a sound file takes one request.
    let footer = (deep && entry.file.format == "PARQUET").then(|| StoredFile::open_footer(table, &entry.file));
    if let Some(Ok(stored)) = &footer
        && stored.parquet().is_some_and(|parquet| parquet.bytes() == *bytes)
    {
        return None;
    }
    match table.paths.locate(path).and_then(|file| table.store().head(&file)) {
        Ok(None) => Some(Fault {
            is_dead_entry: entry.file.is_data(),
            ..fault(Severity::Critical, ProblemKind::Missing, path, format!("The {noun} {path} does not exist."))
        }),
        Ok(Some(stamp)) if stamp.size != *bytes => Some(fault(
            Severity::Critical,
            ProblemKind::WrongSize,
            path,
            format!("The {noun} {path} has {} bytes, but its manifest records {bytes}.", stamp.size),
        )),
        Ok(Some(_)) => deep.then(content)?.err().map(|error| unreadable(table, path, &error)),
        Err(error) => Some(unreadable(table, path, &error)),
    }
}

fn manifest_faults(table: &Table, manifest: &ManifestFile, entries: &[Entry]) -> Vec<Fault> {
    let path = manifest.path.as_str();
    let mut counted = manifest.clone();
    counted.count(entries);
    let differs = |stated: &[Option<i64>; 3], actual: &[Option<i64>; 3]| {
        stated.iter().zip(actual).any(|(stated, actual)| stated.is_some() && stated != actual)
    };
    let lowest = entries.iter().filter(|entry| entry.is_live()).map(Entry::sequence).min();
    let size = table
        .paths
        .locate(path)
        .and_then(|file| table.store().stamp(&file))
        .map_or(manifest.length, |stamp| stamp.size);
    let mut faults = Vec::new();
    let mut note =
        |severity, kind, what: &str| faults.push(fault(severity, kind, path, format!("The manifest {path} {what}.")));
    if size != manifest.length {
        let what = format!("has {size} bytes, but its list records {}", manifest.length);
        note(Severity::Warning, ProblemKind::WrongSize, &what);
    }
    if differs(&manifest.file_counts, &counted.file_counts) || differs(&manifest.row_counts, &counted.row_counts) {
        note(
            Severity::Warning,
            ProblemKind::Inconsistent,
            "holds other numbers of files or rows than its list records",
        );
    }
    if lowest.is_some_and(|lowest| lowest < manifest.min_sequence_number) {
        let what =
            "holds a lower sequence number than its list records, so a Java writer may drop deletes that still apply";
        note(Severity::Warning, ProblemKind::Inconsistent, what);
    }
    if entries.iter().any(|entry| entry.file.is_data() == manifest.holds_deletes) {
        note(Severity::Critical, ProblemKind::Inconsistent, "mixes data files and delete files");
    }
    faults
}

/// Entries are compared with each other only at the heads of refs, which is where queries go.
fn snapshot_faults(table: &Table, snapshot: &Snapshot, manifests: &[ManifestFile]) -> Vec<Fault> {
    let (metadata, place) = (&table.metadata, snapshot.manifest_list.as_deref().unwrap_or_default());
    let mut faults = Vec::new();
    let mut note =
        |severity, path: &str, message: String| faults.push(fault(severity, ProblemKind::Inconsistent, path, message));
    if let Some(id) = snapshot.schema_id.filter(|id| metadata.schema_by_id(*id).is_none()) {
        let message = format!("Snapshot {} names schema {id}, which the table does not list.", snapshot.id);
        note(Severity::Critical, place, message);
    }
    if let Some(manifest) = manifests.iter().find(|manifest| manifest.sequence_number > snapshot.sequence_number) {
        let message = format!(
            "Snapshot {} lists {}, which has a higher sequence number than itself.",
            snapshot.id, manifest.path
        );
        note(Severity::Critical, place, message);
    }
    if metadata.refs.values().any(|target| target.snapshot_id == snapshot.id) {
        let inventory = Inventory::of(table, Some(snapshot));
        let (mut paths, mut vectors) = (HashSet::new(), HashSet::new());
        for file in inventory.files() {
            match (&file.target, file.content) {
                (_, FileContent::Data) if !paths.insert(&file.path) => note(
                    Severity::Critical,
                    &file.path,
                    format!("The file {} is listed twice, so its rows may count twice.", file.path),
                ),
                (Some(target), FileContent::DeletionVector) if !vectors.insert(target) => {
                    note(Severity::Critical, target, format!("The file {target} has several deletion vectors."))
                }
                _ => {}
            }
        }
        let sum = inventory.totals();
        for (key, actual) in [
            ("total-data-files", sum.data_files),
            ("total-delete-files", sum.delete_files),
            ("total-records", sum.rows),
        ] {
            if let Some(stated) =
                snapshot.count(key).filter(|stated| *stated != actual && inventory.problems.is_empty())
            {
                let message = format!(
                    "The summary of snapshot {} has {key} {stated}, but its manifests hold {actual}.",
                    snapshot.id
                );
                note(Severity::Warning, place, message);
            }
        }
    }
    faults
}

fn metadata_faults(table: &Table) -> impl Iterator<Item = Fault> {
    let (metadata, path) = (&table.metadata, table.pointer.file.as_str());
    let stated = |key: &str| metadata.document.get(key).and_then(serde_json::Value::as_i64);
    let highest_column = metadata.schemas.iter().map(|schema| schema.highest_field_id()).max().unwrap_or(0);
    let used_ids = metadata
        .listed("snapshots")
        .filter_map(|snapshot| snapshot["first-row-id"].as_i64()?.checked_add(snapshot["added-rows"].as_i64()?))
        .max();
    let lost_source = metadata.spec().fields.iter().find(|field| {
        field.transform != crate::spec::transform::Transform::Void
            && field.source_id.is_some_and(|id| metadata.schema().field(id).is_none())
    });
    let mut inconsistent = Vec::new();
    let mut note = |severity, cause: &str| {
        let message = format!("The metadata disagrees with itself: {cause}.");
        inconsistent.push(fault(severity, ProblemKind::Inconsistent, path, message));
    };
    if let Some(contradiction) = &metadata.contradiction {
        note(Severity::Critical, contradiction);
    }
    if stated("last-column-id").is_some_and(|last| last < highest_column.into()) {
        note(
            Severity::Critical,
            "last-column-id is below the id of a column, so a new column would take over its values",
        );
    }
    if used_ids.is_some_and(|used| used > metadata.next_row_id) {
        note(Severity::Critical, "next-row-id is below ids that are in use");
    }
    if let Some(field) = lost_source {
        note(Severity::Critical, &format!("the source of the partition field {} is not in the schema", field.name));
    }
    if stated("last-partition-id").is_some_and(|last| last < metadata.last_partition_id().into()) {
        note(Severity::Warning, "last-partition-id is below the id of a partition field");
    }
    if let Some(entry) = metadata.snapshot_log.iter().find(|entry| metadata.snapshot(entry.snapshot_id).is_none()) {
        note(Severity::Warning, &format!("the snapshot log names {}, which is not listed", entry.snapshot_id));
    }
    let statistics = metadata.statistics.iter().map(|file| &file.statistics_path).filter_map(|path| {
        let stamp = table.paths.locate(path).and_then(|file| table.store().head(&file));
        let is_access_failure = stamp.as_ref().is_err_and(Error::is_access_failure);
        let (kind, cause) = match stamp {
            Ok(Some(_)) => return None,
            Ok(None) => (ProblemKind::Missing, format!("The statistics file {path} does not exist.")),
            Err(error) => (ProblemKind::Unreadable, error.message),
        };
        Some(Fault {
            is_access_failure,
            ..fault(Severity::Warning, kind, path, format!("{cause} Queries work without it."))
        })
    });
    inconsistent.into_iter().chain(statistics)
}
