//! Snapshots as commits: who wrote each, what it changed, and where it stands.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, OnceLock},
};

use lakeward_model::{Commit, Flag, RefKind, SnapshotId, Standing, Transaction, Undoing, UndoingKind, Writer};
use lakeward_table::{Annotations, noticing::Noticed};

use super::{
    Transactions,
    counts::{change_of, is_estimate, may_have_position_files},
    undone,
};
use crate::{
    Table,
    spec::{
        metadata::TableMetadata,
        snapshot::{SOURCE, Snapshot},
    },
};

pub(crate) struct Commits<'a> {
    pub(super) table: &'a Table,
    pub(super) metadata: &'a TableMetadata,
    pub(crate) annotations: &'a Annotations,
    /// By time, but never a child before its parent, whatever the writers' clocks said.
    pub(crate) oldest_first: Vec<&'a Snapshot>,
    /// A snapshot's time, or its parent's if that is later.
    pub(super) sort_times: HashMap<i64, i64>,
    on_main: HashSet<i64>,
    on_a_ref: HashSet<i64>,
    pub(crate) transactions: Transactions<'a>,
    has_position_files: bool,
    /// These two go by the last snapshot of a change.
    wholes: HashMap<i64, Transaction>,
    undone: HashMap<i64, Undoing>,
    /// Worked out when a flag is first asked for, since that may read the metadata of many commits.
    pub(super) noticed: Arc<OnceLock<Noticed>>,
}

impl<'a> Commits<'a> {
    pub(crate) fn new(table: &'a Table, annotations: &'a Annotations) -> Self {
        let metadata = &*table.metadata;
        let (mut sort_times, mut oldest_first) = (HashMap::new(), Vec::new());
        for snapshot in &metadata.snapshots {
            let unplaced: Vec<_> =
                metadata.ancestry(snapshot.id).take_while(|s| !sort_times.contains_key(&s.id)).collect();
            for next in unplaced.into_iter().rev() {
                let parent_ms = next.parent_id.and_then(|id| sort_times.get(&id)).copied();
                if sort_times.insert(next.id, next.timestamp_ms.max(parent_ms.unwrap_or(i64::MIN))).is_none() {
                    oldest_first.push(next);
                }
            }
        }
        oldest_first.sort_by_key(|snapshot| sort_times[&snapshot.id]);
        let on_main: HashSet<i64> =
            metadata.head_id().iter().flat_map(|head| metadata.ancestry(*head)).map(|s| s.id).collect();
        let mut on_a_ref = on_main.clone();
        for target in metadata.refs.values() {
            metadata.ancestry(target.snapshot_id).take_while(|snapshot| on_a_ref.insert(snapshot.id)).for_each(drop);
        }
        let mut commits = Self {
            table,
            metadata,
            annotations,
            oldest_first,
            sort_times,
            on_main,
            on_a_ref,
            transactions: Transactions::of(table),
            has_position_files: may_have_position_files(metadata),
            wholes: HashMap::new(),
            noticed: Arc::default(),
            undone: HashMap::new(),
        };
        commits.wholes = commits.changes().filter_map(|last| Some((last.id, commits.sum_up(last)?))).collect();
        commits.undone = commits.find_undone();
        commits
    }

    /// The last snapshot of each change, oldest first.
    pub(super) fn changes(&self) -> impl DoubleEndedIterator<Item = &'a Snapshot> {
        self.oldest_first.iter().copied().filter(|snapshot| !self.transactions.is_intermediate(snapshot.id))
    }

    /// The snapshot just before the change that this one belongs to.
    pub(crate) fn before(&self, snapshot: &'a Snapshot) -> Option<&'a Snapshot> {
        self.metadata.parent(self.transactions.ends(snapshot)[0])
    }

    /// The change that the snapshot belongs to, as one commit.
    pub(crate) fn describe_change(&self, snapshot: &'a Snapshot) -> Commit {
        let last = self.describe(self.transactions.ends(snapshot)[1]);
        last.as_change().unwrap_or(last)
    }

    pub(crate) fn list(&self, snapshots: impl IntoIterator<Item = &'a Snapshot>) -> Vec<Commit> {
        snapshots.into_iter().map(|snapshot| self.describe(snapshot)).collect()
    }

    pub(crate) fn describe(&self, snapshot: &Snapshot) -> Commit {
        let refs = self.metadata.refs.iter().filter(|(_, target)| target.snapshot_id == snapshot.id);
        let last_id = self.transactions.last_id(snapshot.id);
        let undone = self.undone.get(&last_id).copied();
        Commit {
            id: SnapshotId(snapshot.id),
            parent: snapshot.parent_id.map(SnapshotId),
            parent_retained: self.metadata.parent(snapshot).is_some(),
            at_ms: snapshot.timestamp_ms,
            operation: snapshot.operation().to_owned(),
            writer: writer(snapshot),
            standing: self.standing(snapshot),
            refs: refs.map(|(name, target)| (name.clone(), target.kind)).collect(),
            change: change_of(&[snapshot]),
            rows_estimated: self.is_estimate(&[snapshot]),
            flags: self.flags_of(snapshot.id).to_vec(),
            reverts: snapshot.reverts().first().copied().map(SnapshotId),
            reverted_by: undone.filter(|undoing| undoing.kind == UndoingKind::Reverted).and_then(|undoing| undoing.by),
            undone,
            transaction: self.wholes.get(&last_id).cloned(),
        }
    }

    pub(super) fn standing(&self, snapshot: &Snapshot) -> Standing {
        if self.on_main.contains(&snapshot.id) {
            Standing::Main
        } else if self.on_a_ref.contains(&snapshot.id) {
            Standing::Branch
        } else if snapshot.summary.contains_key("wap.id") {
            Standing::Staged
        } else {
            Standing::Abandoned
        }
    }

    pub(crate) fn noticed(&self) -> &Noticed {
        self.noticed.get_or_init(|| self.notice())
    }

    pub(super) fn flags_of(&self, id: i64) -> &[Flag] {
        self.noticed().flags_of(id)
    }

    pub(super) fn undone_as(&self, last_id: i64) -> Option<Undoing> {
        self.undone.get(&last_id).copied()
    }

    /// The history of `tip` that main lacks, newest first.
    pub(super) fn off_main(&self, tip: i64) -> impl Iterator<Item = &'a Snapshot> {
        self.metadata.ancestry(tip).take_while(|snapshot| !self.on_main.contains(&snapshot.id))
    }

    /// The snapshots that main had and has no longer. A copy was on main even if the log has forgotten that.
    pub(crate) fn left_by_main(&self) -> Vec<&'a Snapshot> {
        let mut left = self.oldest_first.clone();
        left.retain(|snapshot| {
            let undoing = self.undone_as(self.transactions.last_id(snapshot.id));
            let is_rolled_back = undoing.is_some_and(|undoing| undoing.kind == UndoingKind::RolledBack);
            !self.on_main.contains(&snapshot.id) && (is_rolled_back || snapshot.text(SOURCE).is_some())
        });
        left
    }

    pub(super) fn is_estimate(&self, snapshots: &[&Snapshot]) -> bool {
        snapshots.iter().any(|snapshot| is_estimate(self.metadata, snapshot, self.has_position_files))
    }

    fn sum_up(&self, last: &'a Snapshot) -> Option<Transaction> {
        let parts = self.transactions.around(last.id)?;
        let first = parts[0];
        let is_uniform = parts.iter().all(|part| part.operation() == first.operation());
        Some(Transaction {
            first: SnapshotId(first.id),
            last: SnapshotId(last.id),
            snapshots: parts.len() as u64,
            parent: first.parent_id.map(SnapshotId),
            parent_retained: self.metadata.parent(first).is_some(),
            operation: if is_uniform { first.operation() } else { "overwrite" }.to_owned(),
            change: change_of(parts),
            rows_estimated: self.is_estimate(parts),
        })
    }

    fn find_undone(&self) -> HashMap<i64, Undoing> {
        let metadata = self.metadata;
        let mut all = metadata.head_id().map(|head| undone(self.table, &self.transactions, head)).unwrap_or_default();
        let mut standing_on_a_branch = HashSet::new();
        for target in metadata.refs.values().filter(|target| !self.on_main.contains(&target.snapshot_id)) {
            let on_branch = undone(self.table, &self.transactions, target.snapshot_id);
            if target.kind == RefKind::Branch {
                let own = self.off_main(target.snapshot_id).map(|snapshot| snapshot.id);
                standing_on_a_branch.extend(own.filter(|id| !on_branch.contains_key(id)));
            }
            all.extend(on_branch.into_iter().filter(|(id, _)| !self.on_main.contains(id)));
        }
        // A revert on one branch does not take a commit out of another that shares it.
        all.retain(|id, _| !standing_on_a_branch.contains(id));
        let mut once_on_main = self.on_main.clone();
        for entry in &metadata.snapshot_log {
            metadata.ancestry(entry.snapshot_id).take_while(|snapshot| once_on_main.insert(snapshot.id)).for_each(drop);
        }
        for snapshot in self.changes().filter(|snapshot| !self.on_main.contains(&snapshot.id)) {
            if once_on_main.contains(&snapshot.id) {
                all.insert(snapshot.id, Undoing { kind: UndoingKind::RolledBack, by: None });
            } else if self.standing(snapshot) == Standing::Abandoned {
                all.insert(snapshot.id, Undoing { kind: UndoingKind::Abandoned, by: None });
            }
        }
        all
    }
}

/// The snapshots in the history of `head` but not of `other`, newest first.
pub(crate) fn only_in(metadata: &TableMetadata, head: i64, other: i64) -> Vec<&Snapshot> {
    let shared: HashSet<i64> = metadata.ancestry(other).map(|snapshot| snapshot.id).collect();
    metadata.ancestry(head).take_while(|snapshot| !shared.contains(&snapshot.id)).collect()
}

pub(crate) fn writer(snapshot: &Snapshot) -> Writer {
    let first = |keys: &[&str]| keys.iter().find_map(|key| snapshot.text(key)).filter(|text| !text.is_empty());
    let telltales = [
        ("spark.app.id", "spark"),
        ("flink.job-id", "flink"),
        ("trino_query_id", "trino"),
        ("kafka.connect.commit-id", "Kafka Connect"),
    ];
    let implied = telltales.into_iter().find_map(|(key, engine)| snapshot.text(key).map(|_| engine));
    let engine = first(&["engine-name"]).or(implied).map(|engine| match engine.to_lowercase().as_str() {
        "pyiceberg" => "PyIceberg".to_owned(),
        "duckdb" => "DuckDB".to_owned(),
        _ => engine.chars().take(1).flat_map(char::to_uppercase).chain(engine.chars().skip(1)).collect(),
    });
    let flink_job = || first(&["flink.job-id"]).map(|job| format!("job {}", job.chars().take(8).collect::<String>()));
    Writer {
        engine,
        version: first(&["engine-version", "trino_version"]).map(str::to_owned),
        name: first(&["lakeward.actor", "app-name", "spark.app.name", "trino_user"])
            .map(str::to_owned)
            .or_else(flink_job),
        streaming: snapshot.stream().is_some(),
    }
}
