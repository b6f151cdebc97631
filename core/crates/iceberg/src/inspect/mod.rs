//! Views of one table state, for pages and commands. Looking degrades: a view shows what could
//! be read and names what could not.

mod changes;
mod check;
mod commits;
mod counts;
mod events;
mod explain;
mod file_list;
mod files;
mod findings;
mod flagged;
mod heat_map;
mod history;
mod history_size;
mod layouts;
mod lineage;
mod manifests;
mod noticing;
mod raw;
mod redefinitions;
mod row_changes;
mod rows;
mod schemas;
mod statistics;
mod storage;
mod summary;
mod transactions;
mod undone;
mod weights;

use std::sync::{Arc, OnceLock};

pub(crate) use commits::{Commits, only_in, writer};
use lakeward_model::{RefKind, Result, SnapshotId};
use lakeward_table::{Annotations, noticing::Noticed};
pub(crate) use lineage::{has_later_expired, is_cut_off};
pub(crate) use rows::count_rows;
pub(crate) use schemas::{schema_changes, schema_edits};
pub(crate) use transactions::Transactions;
pub(crate) use undone::undone;

use crate::{
    Table,
    inventory::Inventory,
    spec::{
        schema::Schema,
        snapshot::{MAIN, Snapshot},
    },
};

/// Looks at one table state, at one of its snapshots.
pub struct Inspector {
    table: Table,
    annotations: Annotations,
    shown: Option<i64>,
    /// The shown snapshot was named by its id, a tag or a time, and so is read with its own schema.
    is_past: bool,
    inventory: OnceLock<Inventory>,
    noticed: Arc<OnceLock<Noticed>>,
}

impl Table {
    /// `at` is a snapshot id, a branch, a tag or a time; by default, the head of main.
    pub fn inspect(self, annotations: Annotations, at: Option<&str>) -> Result<Inspector> {
        let is_empty_main = |at: &&str| self.metadata.head_id().is_none() && *at == MAIN;
        let chosen = at.filter(|at| !is_empty_main(at)).map(|at| self.resolve(at)).transpose()?;
        let shown = chosen.or(self.metadata.head()).map(|snapshot| snapshot.id);
        let is_branch =
            |at: &str| at == MAIN || self.metadata.refs.get(at).is_some_and(|target| target.kind == RefKind::Branch);
        let is_past = at.is_some_and(|at| !is_branch(at.trim()));
        Ok(Inspector { table: self, annotations, shown, is_past, inventory: OnceLock::new(), noticed: Arc::default() })
    }
}

impl Inspector {
    pub(crate) fn shown_id(&self) -> Option<SnapshotId> {
        self.shown.map(SnapshotId)
    }

    fn shown(&self) -> Option<&Snapshot> {
        self.table.metadata.snapshot(self.shown?)
    }

    fn shown_schema(&self) -> &Schema {
        self.shown()
            .filter(|_| self.is_past)
            .map_or(self.table.metadata.schema(), |snapshot| self.table.metadata.schema_of(snapshot))
    }

    fn inventory(&self) -> &Inventory {
        self.inventory.get_or_init(|| Inventory::of(&self.table, self.shown()))
    }

    pub(crate) fn commits(&self) -> Commits<'_> {
        let mut commits = Commits::new(&self.table, &self.annotations);
        commits.noticed = self.noticed.clone();
        commits
    }

    pub(crate) fn noticed(&self) -> &Noticed {
        self.noticed.get_or_init(|| self.commits().notice())
    }
}
