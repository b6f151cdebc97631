//! A table beside a simple model of each snapshot's rows, and the random steps that change both.

use std::collections::{BTreeMap, BTreeSet};

use lakeward_model::{CompactRequest, ErrorKind, ExpireRequest, Receipt, RefRequest, Request, Result, RollbackRequest};
use lakeward_table::plan::Planned;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::{lake::*, upkeep::*};
use crate::{
    Write,
    spec::{
        snapshot::{RESTORED, REVERTED, Snapshot},
        update::Update,
    },
};

const PARTITIONS: [&str; 2] = ["a", "b"];
const IDS: i64 = 2;

/// The `id`, the partition, and a `v` that no other row has.
type Row = (i64, &'static str, i64);
type Rows = BTreeSet<Row>;

#[derive(Clone, Default)]
struct Commit {
    id: i64,
    rows: Rows,
    added: Rows,
    removed: Rows,
    /// What it deletes by key, also of rows that come back later.
    keys: Vec<(i64, &'static str)>,
}

/// It says what came of it.
pub(super) type Step = fn(&mut World) -> &'static str;

pub(super) struct World {
    seed: u64,
    pub(super) random: StdRng,
    lake: Lake,
    /// The ancestors of main, oldest first.
    history: Vec<Commit>,
    /// The same for every snapshot that there ever was.
    pasts: BTreeMap<i64, Vec<Commit>>,
    refs: BTreeMap<&'static str, i64>,
    /// Upkeep that is applied after other steps.
    waiting: Option<(Request, Planned)>,
    has_expired_since: bool,
    /// Under a second spec, keys and partitions no longer name the rows that the model thinks.
    is_repartitioned: bool,
    last_value: i64,
}

impl World {
    /// With four commits.
    pub(super) fn new(seed: u64) -> Self {
        let mut world = Self {
            seed,
            random: StdRng::seed_from_u64(seed),
            lake: keyed_lake(2 + (seed % 2) as u8),
            history: Vec::new(),
            pasts: BTreeMap::new(),
            refs: BTreeMap::new(),
            waiting: None,
            has_expired_since: false,
            is_repartitioned: false,
            last_value: 0,
        };
        world.append("a");
        (0..3).for_each(|_| _ = world.write());
        world
    }

    /// Every ref is where it was put, every retained snapshot has its rows, and no other file is left.
    pub(super) fn verify(&self) {
        let metadata = self.lake.table().metadata;
        for (name, id) in &self.refs {
            assert_eq!(metadata.refs[*name].snapshot_id, *id, "seed {}: {name}", self.seed);
        }
        for id in metadata.snapshots.iter().map(|snapshot| snapshot.id).chain(self.refs.values().copied()) {
            self.assert_rows(id, &self.pasts[&id].last().unwrap().rows);
        }
        assert_eq!(self.lake.strays(), [""; 0], "seed {}", self.seed);
    }

    fn assert_rows(&self, snapshot: i64, rows: &Rows) {
        let mut expected: Vec<_> =
            rows.iter().map(|(id, partition, value)| format!("{id} {partition} {value}")).collect();
        expected.sort();
        assert_eq!(self.lake.select(snapshot, &["id", "p", "v"], ""), Ok(expected), "{}", self.story());
    }

    /// The seed, and each commit of main with what the model thinks of it.
    fn story(&self) -> String {
        let metadata = self.lake.table().metadata;
        let tell = |snapshot: &Snapshot| {
            let known = self.history.iter().find(|commit| commit.id == snapshot.id).cloned().unwrap_or_default();
            let undone = snapshot.summary.get(REVERTED).map(|id| format!(", reverting {id}"));
            let undone = undone.or(snapshot.summary.get(RESTORED).map(|id| format!(", restoring {id}")));
            let (id, operation, Commit { added, removed, keys, .. }) = (snapshot.id, snapshot.operation(), known);
            format!("{id} {operation}{}: +{added:?} -{removed:?}, by key {keys:?}", undone.unwrap_or_default())
        };
        let commits: Vec<_> = metadata.ancestry(self.lake.head()).map(tell).collect();
        format!("seed {}, newest first:\n{}", self.seed, commits.join("\n"))
    }

    fn rows(&self) -> Rows {
        self.history.last().map(|commit| commit.rows.clone()).unwrap_or_default()
    }

    fn rows_but(&self, is_gone: impl Fn(&Row) -> bool, new: &Rows) -> Rows {
        self.rows().into_iter().filter(|row| !is_gone(row)).chain(new.iter().copied()).collect()
    }

    /// Compares the table with `rows`, and takes note of its head if that is new.
    fn settle(&mut self, rows: Rows, keys: Vec<(i64, &'static str)>) {
        let (id, before) = (self.lake.head(), self.rows());
        self.assert_rows(id, &rows);
        if self.history.last().is_none_or(|last| last.id != id) {
            self.history.push(Commit { id, added: &rows - &before, removed: &before - &rows, rows, keys });
            self.pasts.insert(id, self.history.clone());
        }
    }

    fn new_rows(&mut self, partition: &'static str) -> (Rows, Write) {
        let (first, count) = (self.random.random_range(0..IDS), self.random.random_range(1..=2));
        let pairs: Vec<_> = (0..count).map(|index| ((first + index) % IDS, self.last_value + 1 + index)).collect();
        self.last_value += count;
        (pairs.iter().map(|(id, value)| (*id, partition, *value)).collect(), versions(partition, &pairs))
    }

    fn append(&mut self, partition: &'static str) {
        let (new, write) = self.new_rows(partition);
        self.lake.write(&write);
        self.settle(self.rows_but(|_| false, &new), Vec::new());
    }

    pub(super) fn write(&mut self) -> &'static str {
        let partition = *PARTITIONS.choose(&mut self.random).unwrap();
        let victim = Vec::from_iter(self.rows()).choose(&mut self.random).copied();
        let ((new, write), none) = (self.new_rows(partition), Rows::new());
        let kind = if self.is_repartitioned {
            *[3, 13].choose(&mut self.random).unwrap()
        } else {
            self.random.random_range(0..14)
        };
        let (rows, keys) = match (kind, victim) {
            (0..2, _) => {
                self.lake.replace(self.lake.data_in(partition), &write);
                (self.rows_but(|row| row.1 == partition, &new), Vec::new())
            }
            (2, Some(victim)) => {
                self.lake.drop_partition(victim.1);
                (self.rows_but(|row| row.1 == victim.1, &none), Vec::new())
            }
            (3..5, Some(victim)) => {
                self.lake.delete_where(&format!("v = {}", victim.2));
                (self.rows_but(|row| *row == victim, &none), Vec::new())
            }
            (5, Some((id, partition, _))) => {
                self.lake.delete_ids(&self.lake.data_in(partition)[0], [id]);
                (self.rows_but(|row| (row.0, row.1) == (id, partition), &none), vec![(id, partition)])
            }
            (6..10, _) => {
                self.lake.upsert(&write);
                let keys: Vec<_> = new.iter().map(|row| (row.0, row.1)).collect();
                (self.rows_but(|row| keys.contains(&(row.0, row.1)), &new), keys)
            }
            (10..12, _) => {
                let upkeep = self.upkeep();
                self.attempt(&upkeep);
                (self.rows(), Vec::new())
            }
            _ => {
                self.lake.write(&write);
                (self.rows_but(|_| false, &new), Vec::new())
            }
        };
        self.settle(rows, keys);
        "written"
    }

    /// Whether it committed, or `None` if it refused.
    fn attempt(&self, request: &Request) -> Option<bool> {
        self.outcome(self.lake.run(request))
    }

    fn outcome(&self, result: Result<Receipt>) -> Option<bool> {
        match result {
            Ok(receipt) => Some(receipt.metadata_file.is_some()),
            Err(error) if matches!(error.kind, ErrorKind::Refused | ErrorKind::NotFound | ErrorKind::Stale) => None,
            Err(error) => panic!("seed {}: {error}", self.seed),
        }
    }

    pub(super) fn revert(&mut self) -> &'static str {
        // The hard cases are commits that removed rows and have others on top.
        let hard: Vec<_> =
            (0..self.history.len() - 1).filter(|index| !self.history[*index].removed.is_empty()).collect();
        let recent = hard[hard.len().saturating_sub(2)..].choose(&mut self.random).copied();
        let any = self.random.random_range(0..self.history.len());
        let index = recent.filter(|_| self.random.random_ratio(2, 3)).unwrap_or(any);
        let bad = self.history[index].clone();
        let Some(committed) = self.attempt(&revert(bad.id)) else {
            self.settle(self.rows(), Vec::new());
            return "refused";
        };
        let (mut returning, is_head) = (bad.removed.clone(), index + 1 == self.history.len());
        for later in &mut self.history[index + 1..] {
            let hidden: Rows = returning.extract_if(.., |row| later.keys.contains(&(row.0, row.1))).collect();
            if committed {
                later.removed = &(&later.removed | &hidden) - &bad.added;
            }
        }
        if committed {
            self.history[index].keys.clear();
        }
        self.settle(self.rows_but(|row| bad.added.contains(row), &returning), Vec::new());
        match () {
            () if returning != bad.removed => "reverted under a key",
            () if !is_head && !returning.is_empty() => "reverted below later commits",
            () => "reverted",
        }
    }

    pub(super) fn restore(&mut self) -> &'static str {
        let target = self.history.choose(&mut self.random).unwrap().clone();
        let count = self.random.random_range(1..=2);
        let chosen: Vec<_> = PARTITIONS.sample(&mut self.random, count).copied().collect();
        let partitions = chosen.iter().map(|partition| format!("p={partition}")).collect();
        if self
            .attempt(&Request::Restore(lakeward_model::RestoreRequest {
                to: target.id.to_string(),
                partitions,
                ignore_later_changes: true,
                ..Default::default()
            }))
            .is_none()
        {
            self.settle(self.rows(), Vec::new());
            return "no such partition";
        }
        let old = target.rows.into_iter().filter(|row| chosen.contains(&row.1)).collect();
        self.settle(self.rows_but(|row| chosen.contains(&row.1), &old), Vec::new());
        "restored"
    }

    fn any_snapshot(&mut self) -> i64 {
        *self.lake.snapshots().choose(&mut self.random).unwrap()
    }

    /// To any retained snapshot, also one that an earlier rollback left behind.
    pub(super) fn roll_back(&mut self) -> &'static str {
        let to = self.any_snapshot();
        let request = RollbackRequest { to: to.to_string(), set_current: true, ..RollbackRequest::default() };
        let has_moved = self.attempt(&Request::Rollback(request)) == Some(true);
        if has_moved {
            self.history = self.pasts[&to].clone();
        }
        self.settle(self.rows(), Vec::new());
        if has_moved { "rolled back" } else { "refused" }
    }

    /// Creates, moves or drops a tag or a branch.
    pub(super) fn change_ref(&mut self) -> &'static str {
        let (name, at) = (*["tag", "side"].choose(&mut self.random).unwrap(), self.any_snapshot());
        let exists = self.refs.remove(name).is_some();
        let request = if exists && self.random.random() {
            RefRequest { drop: true, ..named(name) }
        } else {
            self.refs.insert(name, at);
            RefRequest { at: Some(at.to_string()), replace: exists, ..named(name) }
        };
        self.lake.run(&if name == "tag" { Request::Tag(request) } else { Request::Branch(request) }).unwrap();
        "changed a ref"
    }

    pub(super) fn append_on_branch(&mut self) -> &'static str {
        let mut past = self.refs.get("side").map_or(&self.history, |id| &self.pasts[id]).clone();
        let (added, write) = self.new_rows("b");
        let id = self.lake.write(&on_branch("side", write));
        past.push(Commit { id, rows: &past.last().unwrap().rows | &added, added, ..Commit::default() });
        self.pasts.insert(id, past);
        self.refs.insert("side", id);
        "written on a branch"
    }

    pub(super) fn evolve(&mut self) -> &'static str {
        let metadata = self.lake.table().metadata;
        let change = match self.random.random_range(0..4) {
            0 if metadata.format_version == 2 => {
                self.lake.update(&Update::Upgrade(3));
                return "upgraded";
            }
            1 if !self.is_repartitioned => {
                self.is_repartitioned = true;
                "ADD PARTITION FIELD bucket(2, v)"
            }
            _ if metadata.schema().fields.len() > 3 => "DROP COLUMN note",
            _ => "ADD COLUMN note string",
        };
        self.lake.run(&Request::Evolve { changes: vec![change.to_owned()] }).unwrap();
        self.settle(self.rows(), Vec::new());
        "evolved"
    }

    fn upkeep(&mut self) -> Request {
        let moving = CompactRequest { to_current_spec: true, ..CompactRequest::default() };
        let upkeep = [compact(), rewrite_all(), rewrite_all_with(moving), rewrite_deletes(), rewrite_manifests()];
        upkeep.choose(&mut self.random).unwrap().clone()
    }

    fn expiry(&mut self) -> Request {
        match self.random.random_range(0..5) {
            0 => expire_only(&[self.any_snapshot()]),
            last => Request::Expire(ExpireRequest { retain_last: Some(last), ..older_than(0) }),
        }
    }

    pub(super) fn expire(&mut self) -> &'static str {
        let expiry = self.expiry();
        let has_expired = self.attempt(&expiry) == Some(true);
        self.has_expired_since |= has_expired;
        self.verify();
        if has_expired { "expired" } else { "refused" }
    }

    pub(super) fn remove_orphans(&mut self) -> &'static str {
        self.lake.plant("data/orphan.parquet", "x");
        self.lake.age_files();
        self.lake.run(&orphans()).unwrap();
        self.verify();
        "removed orphans"
    }

    /// Plans upkeep, or applies what was planned some steps ago.
    pub(super) fn interleave(&mut self) -> &'static str {
        let Some((request, planned)) = self.waiting.take() else {
            let request = if self.random.random_ratio(1, 4) { self.expiry() } else { self.upkeep() };
            (self.waiting, self.has_expired_since) = (self.lake.plan(&request).ok().map(|plan| (request, plan)), false);
            return "planned";
        };
        self.lake.clock.advance(MINUTE_MS);
        let outcome = match planned.apply(BTreeMap::new(), &lakeward_storage::Unmonitored) {
            Err(error) if self.has_expired_since && error.message.contains("does not exist") => None,
            result => self.outcome(result),
        };
        self.settle(self.rows(), Vec::new());
        // Each of two expiries spares what the other's snapshots reach, and neither deletes more than it showed.
        if self.has_expired_since && outcome == Some(true) && matches!(request, Request::Expire(_)) {
            self.remove_orphans();
        }
        self.verify();
        if outcome == Some(true) { "applied late" } else { "too late" }
    }
}
