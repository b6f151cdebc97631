//! Requests and table shapes that the scenarios of repair and upkeep share.

use std::time::{Duration, UNIX_EPOCH};

use lakeward_gc::Staging;
use lakeward_model::{
    ChangeDetail, ErrorKind, OrphansRequest, PlanDetail, RefRequest, Request, RewriteDeletesRequest, text::DAY_MS,
};
use lakeward_storage::Location;
use lakeward_table::plan::Planned;
use serde_json::json;

use super::lake::*;
use crate::{Alteration, TableDefinition, Write, manifest::DataFile};

/// Makes a commit, and returns its snapshot.
pub(super) type Writer = fn(&Lake) -> i64;
pub(super) type Mishap = fn(&Lake);

pub(super) fn revert(snapshot: i64) -> Request {
    Request::revert(snapshot)
}

pub(super) fn restore(to: i64, partitions: &[&str]) -> Request {
    Request::Restore(lakeward_model::RestoreRequest {
        to: to.to_string(),
        partitions: partitions.iter().map(ToString::to_string).collect(),
        ignore_later_changes: false,
        ..Default::default()
    })
}

pub(super) fn orphans() -> Request {
    Request::Orphans(OrphansRequest::default())
}

pub(super) fn rewrite_manifests() -> Request {
    Request::RewriteManifests(Default::default())
}

pub(super) fn rewrite_deletes() -> Request {
    Request::RewriteDeletes(RewriteDeletesRequest { rewrite_all: true, ..Default::default() })
}

pub(super) fn named(name: &str) -> RefRequest {
    RefRequest { name: name.to_owned(), ..RefRequest::default() }
}

pub(super) fn on_branch(branch: &str, write: Write) -> Write {
    Write { branch: Some(branch.to_owned()), ..write }
}

pub(super) fn with_summary(key: &str, value: &str, write: Write) -> Write {
    Write { summary: [(key.to_owned(), value.to_owned())].into(), ..write }
}

pub(super) fn change(planned: &Planned) -> &ChangeDetail {
    let PlanDetail::Change(detail) = &planned.preview.detail else { panic!("not a plan of a change") };
    detail
}

pub(super) fn warns(planned: &Planned, of: &str) -> bool {
    planned.preview.warnings.iter().any(|warning| warning.title.contains(of))
}

/// Columns `id` and `p`, which together are the key, and `v`.
pub(super) fn keyed_lake(format_version: u8) -> Lake {
    let key = |id, name, kind| json!({"id": id, "name": name, "type": kind, "required": true});
    Lake::in_folder(&TableDefinition {
        fields: json!([key(1, "id", "long"), key(2, "p", "string"), field(3, "v", "long")]),
        identifier_field_ids: vec![1, 2],
        ..definition(format_version)
    })
}

/// Each is an `id` and a `v`.
pub(super) fn versions(partition: &str, rows: &[(i64, i64)]) -> Write {
    let keys = rows_in(partition, rows.iter().map(|row| row.0)).batches.remove(0);
    let values = arrow_array::Int64Array::from_iter_values(rows.iter().map(|row| row.1));
    write([("id", keys.column(0).clone()), ("p", keys.column(1).clone()), ("v", std::sync::Arc::new(values))])
}

pub(super) fn set_modified(path: &str, at_ms: i64) {
    let file = std::fs::File::open(path).unwrap();
    file.set_modified(UNIX_EPOCH + Duration::from_millis(at_ms.unsigned_abs())).unwrap();
}

impl Lake {
    /// The request is refused for this cause, and leaves every file as it was.
    #[track_caller]
    pub(super) fn assert_refuses(&self, request: &Request, cause: &str) {
        let before = self.disk();
        assert_fails(self.run(request), ErrorKind::Refused, cause);
        assert_eq!(self.disk(), before);
    }

    pub(super) fn head(&self) -> i64 {
        self.table().metadata.head_id().unwrap()
    }

    /// Runs a request that commits to main, and returns the new head.
    pub(super) fn commit(&self, request: &Request) -> i64 {
        assert!(self.run(request).unwrap().metadata_file.is_some());
        self.head()
    }

    pub(super) fn data_in(&self, partition: &str) -> Vec<DataFile> {
        let (metadata, name) = (self.table().metadata, format!("p={partition}"));
        let files = self.live_files().into_iter();
        files.filter(|file| file.is_data() && metadata.partition_name(&file.partition) == name).collect()
    }

    /// An overwrite that takes no notice of delete files.
    pub(super) fn replace(&self, removed: Vec<DataFile>, rows: &Write) -> i64 {
        let table = self.table();
        self.commit_files(
            Staging::run(table.writable_store(), |staging| table.write_files(staging, &rows.batches)).unwrap(),
            removed,
        )
    }

    pub(super) fn drop_partition(&self, partition: &str) -> i64 {
        self.commit_files(Vec::new(), self.data_in(partition))
    }

    pub(super) fn partition_by(&self, fields: &[[&str; 3]]) {
        self.alter(&Alteration::PartitionBy(fields.iter().map(|field| field.map(str::to_owned)).collect()));
    }

    /// Expires a snapshot as PyIceberg does, which clears the parent of its children.
    pub(super) fn expire_and_unlink(&self, snapshot: i64) {
        self.edit_metadata(|document| {
            let snapshots = document["snapshots"].as_array_mut().unwrap();
            snapshots.retain(|other| other["snapshot-id"] != snapshot);
            for child in snapshots.iter_mut().filter(|other| other["parent-snapshot-id"] == snapshot) {
                child.as_object_mut().unwrap().remove("parent-snapshot-id");
            }
            document["snapshot-log"].as_array_mut().unwrap().retain(|entry| entry["snapshot-id"] != snapshot);
        });
    }

    /// Writes a file of four days ago, at a path from the table's folder.
    pub(super) fn plant(&self, path: &str, content: impl AsRef<[u8]>) -> Location {
        let file = self.folder.join(path);
        std::fs::create_dir_all(file.parent().unwrap().as_path()).unwrap();
        std::fs::write(file.as_path(), content).unwrap();
        set_modified(file.as_str(), START_MS - 4 * DAY_MS);
        file
    }

    /// Makes every file old enough to be an orphan.
    pub(super) fn age_files(&self) {
        self.disk().iter().for_each(|(path, _)| set_modified(path, START_MS - 4 * DAY_MS));
    }
}
