//! OPTIMIZE: rewrites small files, and files with deleted rows, without changing any row.

mod plan;
mod rewrite;

use std::sync::Arc;

use lakeward_format::plan::Provenance;
use lakeward_model::{
    ActionKind, Error, ErrorKind, Figure, Receipt, ReceiptDetail, Result, SnapshotId,
    text::{self, counted},
};
use lakeward_rows::Order;
use lakeward_storage::{Deleter, Monitor};
pub(super) use plan::plan;
use rewrite::{Rewriter, Rewritten};
use serde_json::json;

use crate::{
    actions::Add,
    commit::{Proposal, commit},
    replay::Snapshot,
    table::Table,
    write::Layout,
};

struct Optimize {
    table: Arc<Table>,
    /// Whose files are read.
    snapshot: Arc<Snapshot>,
    groups: Vec<Group>,
    layout: Layout,
    order: Option<Order>,
    filter: Option<String>,
    verify: bool,
}

/// Files of one partition.
struct Group {
    name: String,
    inputs: Vec<Arc<Add>>,
    output_files: u64,
}

impl Optimize {
    fn inputs(&self) -> impl Iterator<Item = &Arc<Add>> {
        self.groups.iter().flat_map(|group| &group.inputs)
    }

    fn apply(&self, provenance: &Provenance, monitor: &dyn Monitor) -> Result<Receipt> {
        self.validate(&self.table)?;
        let rewriter = Rewriter::new(self, monitor)?;
        let outcome = rewriter.rewrite().and_then(|rewritten| {
            commit(&self.table, ActionKind::Compact, provenance, monitor, |latest| {
                self.validate(latest).map(|()| self.proposal(latest, &rewritten))
            })
        });
        // They were written for a commit that certainly did not land.
        if outcome.as_ref().is_err_and(|error| error.kind != ErrorKind::Unknown) {
            Deleter::new(self.table.writable_store()).discard(&rewriter.staged());
        }
        outcome
    }

    /// A file that got a deletion vector is another logical file, so a delete of any of its rows conflicts.
    fn validate(&self, latest: &Table) -> Result<()> {
        let (before, now) = (&self.snapshot, &latest.head);
        let tracking = |snapshot: &Snapshot| rewrite::hidden_columns(snapshot);
        let is_alike = before.protocol == now.protocol
            && (&before.definition.fields, &before.definition.partition_columns)
                == (&now.definition.fields, &now.definition.partition_columns)
            && before.definition.matches_by_id == now.definition.matches_by_id
            && tracking(before) == tracking(now)
            && before.clustering_columns()? == now.clustering_columns()?
            && Layout::of(now, tracking(now))?.stores_as(&self.layout);
        if !is_alike {
            return Err(Error::stale(
                "The table's schema, partitioning or features changed after the plan was made. Nothing changed.",
            ));
        }
        let is_changed =
            |add: &&Arc<Add>| now.live.get(&add.key()).is_none_or(|live| live.base_row_id != add.base_row_id);
        match self.inputs().find(is_changed) {
            Some(add) => Err(Error::stale(format!(
                "Another writer has removed {}, or deleted rows from it, since the plan was made. Plan again. Nothing changed.",
                add.key().0
            ))),
            None => Ok(()),
        }
    }

    fn proposal(&self, latest: &Table, rewritten: &Rewritten) -> Proposal {
        let (version, now_ms) = (latest.head.version + 1, latest.now_ms());
        let (input_files, input_bytes) = (self.inputs().count() as u64, self.inputs().map(|add| add.size).sum());
        let (output_files, output_bytes) =
            (rewritten.files.len() as u64, rewritten.files.iter().map(|add| add.size).sum());
        let vectors: Vec<_> = self.inputs().filter_map(|add| add.deletion_vector.as_ref()).collect();
        let (dropped_delete_files, deleted_rows) =
            (vectors.len() as u64, vectors.iter().map(|vector| vector.cardinality).sum());
        let digest = self.verify.then(|| rewritten.digest.to_string());
        let figures = [
            Some(Figure::new(
                "Data files",
                text::transition(input_files, output_files),
                "the old ones stay until a vacuum",
            )),
            (dropped_delete_files > 0).then(|| {
                Figure::new(
                    "Deletion vectors applied",
                    text::count(dropped_delete_files),
                    format!("{} left out", counted(deleted_rows, "deleted row")),
                )
            }),
            Some(Figure::new(
                "Size",
                format!("{} → {}", text::bytes(input_bytes), text::bytes(output_bytes)),
                "read, and written",
            )),
            Some(Figure::new("Rows", text::count(rewritten.rows), "as many written as were live in the inputs")),
            digest.as_ref().map(|digest| {
                Figure::new("Verified", &digest[..12], "the digest of the values, the same when read back")
            }),
        ];
        let z_columns =
            if let (Some(Order::Z(columns)), false) = (&self.order, latest.head.protocol.supports("clustering")) {
                columns.iter().map(|column| column.path()).collect()
            } else {
                Vec::new()
            };
        Proposal {
            operation: "OPTIMIZE",
            parameters: vec![
                ("predicate", json!(Vec::from_iter(&self.filter)).to_string()),
                ("zOrderBy", json!(z_columns).to_string()),
            ],
            metrics: vec![
                ("numRemovedFiles", input_files),
                ("numRemovedBytes", input_bytes),
                ("numAddedFiles", output_files),
                ("numAddedBytes", output_bytes),
                ("numDeletionVectorsRemoved", dropped_delete_files),
            ],
            adds: rewritten.files.clone(),
            removes: self
                .inputs()
                .filter_map(|add| latest.head.live.get(&add.key()))
                .map(|live| live.removal(now_ms, false))
                .collect(),
            metadata: None,
            receipt: Receipt {
                summary: format!(
                    "Rewrote {} into {}, in version {version}.",
                    counted(input_files, "file"),
                    text::count(output_files)
                ),
                figures: figures.into_iter().flatten().collect(),
                warnings: Vec::new(),
                metadata_file: None,
                detail: ReceiptDetail::Compact {
                    snapshot: SnapshotId(version),
                    input_files,
                    input_bytes,
                    output_files,
                    output_bytes,
                    rows: rewritten.rows,
                    deleted_rows,
                    dropped_delete_files,
                    groups_left: 0,
                    digest,
                },
            },
        }
    }
}
