//! One snapshot against its parent, and any two snapshots against each other.

use std::collections::{BTreeSet, HashSet};

use lakeward_model::{
    Comparison, EntryStatus, Error, FileChanges, FileRow, Paging, Result, SnapshotId, SnapshotView, Totals,
};
use lakeward_table::{changes, changes::ChangedFile, statistics::problem_messages};

use super::{Inspector, only_in, schema_changes};
use crate::{
    inventory::{Inventory, Listed, of_one, totals},
    listing::Summed,
    observe::is_change_by,
    spec::snapshot::Snapshot,
};

impl Inspector {
    /// `paging` applies to both lists of files.
    pub(crate) fn snapshot(&self, id: SnapshotId, paging: Paging) -> Result<SnapshotView> {
        let (metadata, commits) = (&self.table.metadata, self.commits());
        let snapshot = self.table.resolve(&id.to_string())?;
        let (files, problems) = match metadata.parent(snapshot).map(|parent| (parent, self.table.manifests(parent))) {
            Some((parent, Ok(_))) => self.file_changes(parent, snapshot, paging),
            Some((_, Err(problem))) => {
                let (files, problems) = self.own_changes(snapshot, paging);
                (files, [vec![problem.message], problems].concat())
            }
            None => self.own_changes(snapshot, paging),
        };
        let children = commits.oldest_first.iter().copied().filter(|child| child.parent_id == Some(snapshot.id));
        Ok(SnapshotView {
            commit: commits.describe(snapshot),
            sequence_number: snapshot.sequence_number,
            schema_id: snapshot.schema_id,
            manifest_list: snapshot.manifest_list.clone(),
            manifests: self.table.manifests(snapshot).map_or(0, |manifests| manifests.len() as u64),
            summary: lakeward_model::secrets::shown_pairs(&snapshot.summary),
            children: commits.list(children),
            files,
            problems,
        })
    }

    /// `from` and `to` are snapshot ids, branches, tags or times. `paging` applies to all lists.
    pub(crate) fn compare(&self, from: &str, to: &str, paging: Paging) -> Result<Comparison> {
        let (metadata, commits) = (&self.table.metadata, self.commits());
        let (from, to) = (self.table.resolve(from)?, self.table.resolve(to)?);
        let [(from_totals, before), (to_totals, after)] = [from, to].map(|snapshot| self.totals_of(snapshot));
        let schema = |snapshot: &Snapshot| metadata.schema_by_id(snapshot.schema_id?);
        let exclusive = |head: &Snapshot, other: &Snapshot| {
            paging.cut(only_in(metadata, head.id, other.id)).map(|s| commits.describe(s))
        };
        Ok(Comparison {
            from: commits.describe(from),
            to: commits.describe(to),
            from_totals,
            to_totals,
            only_in_from: exclusive(from, to),
            only_in_to: exclusive(to, from),
            schema_changes: schema(from).zip(schema(to)).map_or_else(Vec::new, |(old, new)| schema_changes(old, new)),
            files: self.file_changes(from, to, paging).0,
            problems: problems(&before, &after),
        })
    }

    fn totals_of(&self, snapshot: &Snapshot) -> (Totals, Vec<Error>) {
        self.table.sum_listings(Some(snapshot), |totals: &mut Totals, listing| {
            listing.files.iter().for_each(|file| totals.merge(of_one(file.class.content, file.rows, file.bytes)));
        })
    }

    /// Manifests that both snapshots list cannot differ, and are not read.
    fn file_changes(&self, from: &Snapshot, to: &Snapshot, paging: Paging) -> (FileChanges, Vec<String>) {
        let [old, new] = [from, to].map(|snapshot| self.table.manifests(snapshot).unwrap_or_default());
        let [old, new]: [HashSet<&str>; 2] =
            [&old, &new].map(|list| list.iter().map(|manifest| manifest.path.as_str()).collect());
        let (before, after) = (
            Inventory::of_manifests(&self.table, Some(from), |manifest| !new.contains(manifest.path.as_str())),
            Inventory::of_manifests(&self.table, Some(to), |manifest| !old.contains(manifest.path.as_str())),
        );
        (
            self.describe_changes(after.without(&before), before.without(&after), paging),
            problems(&before.problems, &after.problems),
        )
    }

    /// With the parent gone, the snapshot's own entries still tell what it did.
    fn own_changes(&self, snapshot: &Snapshot, paging: Paging) -> (FileChanges, Vec<String>) {
        let inventory =
            Inventory::of_manifests(&self.table, Some(snapshot), |manifest| manifest.may_be_by(snapshot.id));
        let with_status = |status| {
            let all = inventory
                .manifests
                .iter()
                .flat_map(|(manifest, entries)| entries.iter().map(move |entry| Listed { manifest, entry }));
            all.filter(|listed| listed.entry.status == status && is_change_by(snapshot, listed.manifest, listed.entry))
                .collect()
        };
        (
            self.describe_changes(with_status(EntryStatus::Added), with_status(EntryStatus::Deleted), paging),
            inventory.problem_messages(),
        )
    }

    fn describe_changes<'a>(&self, added: Vec<Listed<'a>>, removed: Vec<Listed<'a>>, paging: Paging) -> FileChanges {
        let [added, removed] = [added, removed].map(|mut files| {
            files.sort_by_key(|listed| (&listed.entry.file.partition, &listed.entry.file.path));
            files.into_iter().map(|listed| Changed(self, listed)).collect()
        });
        changes::describe(added, removed, paging)
    }
}

impl Summed for Totals {
    fn merge(&mut self, later: Self) {
        *self = *self + later;
    }
}

fn problems(before: &[Error], after: &[Error]) -> Vec<String> {
    let all: BTreeSet<_> = [before, after].into_iter().flat_map(problem_messages).collect();
    all.into_iter().collect()
}

struct Changed<'a>(&'a Inspector, Listed<'a>);

impl ChangedFile for Changed<'_> {
    fn partition_pairs(&self) -> Vec<String> {
        let partition = &self.1.entry.file.partition;
        self.0.table.metadata.spec_of(partition).map(|spec| spec.pairs(partition)).unwrap_or_default()
    }

    fn totals(&self) -> Totals {
        totals([&self.1.entry.file])
    }

    fn row(&self) -> FileRow {
        self.0.file_row(self.1)
    }
}
