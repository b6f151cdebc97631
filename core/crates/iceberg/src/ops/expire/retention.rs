//! Which snapshots and refs stay, and why: Java's rules, and some of our own that only ever keep more.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use lakeward_gc::{UndoPoint, undo_points};
use lakeward_model::{Error, ExpireRequest, Format, RefKind, Result, Tolerant, defaults, text, text::DAY_MS};

use crate::{
    Table,
    inspect::Commits,
    spec::{
        metadata::TableMetadata,
        snapshot::{MAIN, REPAIR, SnapshotRef},
    },
};

/// How long a query that started on a branch's head is assumed to run.
const QUERY_GRACE_MS: i64 = DAY_MS;

/// A branch, a snapshot that was its head, and until when.
type Reign = (String, i64, i64);

pub(crate) struct Retention {
    pub(crate) cutoff_ms: i64,
    pub(crate) min_snapshots: u64,
    /// The first reason that holds for each snapshot that stays.
    pub(crate) kept: HashMap<i64, String>,
    pub(crate) expiring: BTreeSet<i64>,
    pub(crate) removed_refs: BTreeMap<String, SnapshotRef>,
    /// Snapshots that stay for a streaming writer's sake alone.
    pub(crate) held_for_streams: u64,
    /// The open flags that hold snapshots back, each with how many stay for its sake.
    pub(crate) held_for_undo: Vec<(UndoPoint, u64)>,
}

impl Retention {
    /// `now_ms` is the time of the plan. Snapshots that came later stay, and push no other one out.
    pub(crate) fn of(table: &Table, commits: &Commits<'_>, request: &ExpireRequest, now_ms: i64) -> Result<Self> {
        Self::with_reigns(&table.metadata, commits, request, now_ms, |since_ms| logged_reigns(table, since_ms))
    }

    /// Without the metadata log, so it may expire a few snapshots that a plan would keep.
    pub(crate) fn estimate(table: &Table, commits: &Commits<'_>, request: &ExpireRequest) -> Result<Self> {
        Self::with_reigns(&table.metadata, commits, request, table.now_ms(), |_| Ok(Vec::new()))
    }

    fn with_reigns(
        metadata: &TableMetadata,
        commits: &Commits<'_>,
        request: &ExpireRequest,
        now_ms: i64,
        more_reigns: impl FnOnce(i64) -> Result<Vec<Reign>>,
    ) -> Result<Self> {
        if request.retain_last == Some(0) {
            return Err(Error::invalid("The number of snapshots to retain must be at least 1."));
        }
        let max_age_ms =
            metadata.property("history.expire.max-snapshot-age-ms")?.unwrap_or(defaults::iceberg::SNAPSHOT_AGE_MS);
        let max_ref_age_ms = metadata.property("history.expire.max-ref-age-ms")?.unwrap_or(i64::MAX);
        let cutoff_ms = request.older_than.map_or(now_ms.saturating_sub(max_age_ms), |cutoff| cutoff.resolve(now_ms));
        let has_aged_out = |name: &str, target: &SnapshotRef| {
            let age_ms =
                metadata.snapshot(target.snapshot_id).map(|snapshot| now_ms.saturating_sub(snapshot.timestamp_ms));
            name != MAIN
                && !metadata.holds().iter().any(|hold| hold.tag.as_deref() == Some(name))
                && request.snapshot_ids.is_empty()
                && age_ms > Some(target.max_ref_age_ms.unwrap_or(max_ref_age_ms))
        };
        let (removed_refs, refs): (BTreeMap<_, _>, BTreeMap<_, _>) =
            metadata.refs.clone().into_iter().partition(|(name, target)| has_aged_out(name, target));
        let mut retention = Self {
            cutoff_ms,
            min_snapshots: request
                .retain_last
                .or(metadata.property("history.expire.min-snapshots-to-keep")?)
                .unwrap_or(defaults::iceberg::SNAPSHOTS_TO_KEEP),
            kept: HashMap::new(),
            expiring: BTreeSet::new(),
            removed_refs,
            held_for_streams: 0,
            held_for_undo: Vec::new(),
        };

        for (name, target) in refs.iter().filter(|(name, _)| *name == MAIN).chain(&refs) {
            let role = if target.kind == RefKind::Tag { "tagged" } else { "the head of" };
            retention.keep(target.snapshot_id, || format!("{role} {name}"));
        }
        for hold in metadata.holds() {
            let held = metadata.snapshots.iter().filter(|snapshot| hold.snapshot.is_none_or(|id| id.0 == snapshot.id));
            held.for_each(|snapshot| retention.keep(snapshot.id, || format!("under the legal hold {}", hold.name)));
        }
        if request.snapshot_ids.is_empty() {
            retention.keep_by_age_and_count(metadata, &refs, now_ms);
        }
        let since_ms = cutoff_ms.clamp(now_ms.saturating_sub(QUERY_GRACE_MS), now_ms);
        retention.keep_recent_heads(metadata, more_reigns(since_ms)?, since_ms);
        for snapshot in metadata.snapshots.iter().filter(|snapshot| snapshot.timestamp_ms > now_ms) {
            retention.keep(snapshot.id, || "newer than this plan".to_owned());
        }
        if !request.snapshot_ids.is_empty() {
            for snapshot in
                metadata.snapshots.iter().filter(|snapshot| !request.snapshot_ids.iter().any(|id| id.0 == snapshot.id))
            {
                retention.keep(snapshot.id, || "not among the snapshots named".to_owned());
            }
        }
        if retention.kept.len() < metadata.snapshots.len() {
            commits.noticed().ensure_lasting()?;
            retention.keep_ways_back(metadata, undo_points(commits.open_flags()));
            for (name, branch) in branches(&refs) {
                retention.keep_flagged(metadata, commits, name, branch.snapshot_id);
            }
        }
        if !request.ignore_streaming {
            retention.keep_checkpoints(metadata, &refs, now_ms);
        }
        retention.expiring = metadata
            .snapshots
            .iter()
            .map(|snapshot| snapshot.id)
            .filter(|id| !retention.kept.contains_key(id))
            .collect();
        Ok(retention)
    }

    fn keep(&mut self, id: i64, why: impl FnOnce() -> String) {
        self.kept.entry(id).or_insert_with(why);
    }

    fn keep_by_age_and_count(&mut self, metadata: &TableMetadata, refs: &BTreeMap<String, SnapshotRef>, now_ms: i64) {
        let mut on_a_branch = HashSet::new();
        for (name, branch) in branches(refs) {
            // A branch's own settings beat both the request and the table's properties.
            let cutoff_ms = branch.max_snapshot_age_ms.map_or(self.cutoff_ms, |age_ms| now_ms.saturating_sub(age_ms));
            let minimum = branch.min_snapshots_to_keep.map_or(self.min_snapshots, |count| count.max(0).unsigned_abs());
            let mut counted = 0;
            for snapshot in metadata.ancestry(branch.snapshot_id) {
                if snapshot.timestamp_ms >= cutoff_ms {
                    self.keep(snapshot.id, || format!("on {name} and not older than {}", text::time(cutoff_ms)));
                } else if counted < minimum {
                    self.keep(snapshot.id, || format!("among the last {minimum} on {name}"));
                } else {
                    break;
                }
                counted += u64::from(snapshot.timestamp_ms <= now_ms);
            }
            on_a_branch.extend(metadata.ancestry(branch.snapshot_id).map(|snapshot| snapshot.id));
        }
        let cutoff_ms = self.cutoff_ms;
        for snapshot in
            metadata.snapshots.iter().filter(|s| s.timestamp_ms >= cutoff_ms && !on_a_branch.contains(&s.id))
        {
            self.keep(snapshot.id, || format!("on no branch, but not older than {}", text::time(cutoff_ms)));
        }
    }

    /// An old snapshot may have been replaced a moment ago, with queries still reading it.
    fn keep_recent_heads(&mut self, metadata: &TableMetadata, more_reigns: Vec<Reign>, since_ms: i64) {
        let mut reigns: Vec<Reign> = Vec::new();
        reigns.extend(
            metadata.snapshot_log.windows(2).map(|pair| (MAIN.to_owned(), pair[0].snapshot_id, pair[1].timestamp_ms)),
        );
        for (name, branch) in branches(&metadata.refs) {
            reigns.extend(
                metadata
                    .ancestry(branch.snapshot_id)
                    .filter_map(|s| Some((name.clone(), s.parent_id?, s.timestamp_ms))),
            );
        }
        reigns.extend(more_reigns);
        reigns.retain(|(_, id, until_ms)| *until_ms > since_ms && metadata.snapshot(*id).is_some());
        for (name, id, until_ms) in &reigns {
            self.keep(*id, || {
                format!("a recent head of {name} (until {}), so queries may still read it", text::time(*until_ms))
            });
        }
        // Java's own rules leave no gap in main. Up to Iceberg 1.9, its next expiry would take a snapshot
        // beyond one for abandoned, and delete the files that it added although main still holds them.
        let heads: BTreeSet<i64> = reigns.iter().map(|(_, id, _)| *id).chain(metadata.head_id()).collect();
        for head in &heads {
            let between = metadata.ancestry(*head).skip(1).position(|snapshot| heads.contains(&snapshot.id));
            for snapshot in metadata.ancestry(*head).skip(1).take(between.unwrap_or(0)) {
                self.keep(snapshot.id, || "between two recent heads, whose history has to stay connected".to_owned());
            }
        }
    }

    /// A revert compares a change with the snapshot before it, and with every commit since.
    fn keep_ways_back(&mut self, metadata: &TableMetadata, mut ways: Vec<UndoPoint>) {
        let main: Vec<_> = metadata.head_id().iter().flat_map(|head| metadata.ancestry(*head)).map(|s| s.id).collect();
        let depths: HashMap<_, _> = main.iter().enumerate().map(|(depth, id)| (*id, depth)).collect();
        // The snapshots before a repair lack files, so there is no way back to them.
        let is_repair = |id: i64| metadata.snapshot(id).is_some_and(|snapshot| snapshot.text(REPAIR).is_some());
        ways.retain(|way| !way.commit.is_some_and(is_repair));
        ways.sort_by_key(|way| depths.get(&way.before));
        let mut reached = 0;
        for way in ways {
            let Some(depth) = depths.get(&way.before) else { continue };
            let end = reached.max(depth + 1);
            let before = self.kept.len();
            for id in &main[reached..end] {
                self.keep(*id, || format!("on the way back from the suspicious {}", way.change(Format::Iceberg)));
            }
            reached = end;
            if self.kept.len() > before {
                self.held_for_undo.push((way, (self.kept.len() - before) as u64));
            }
        }
    }

    /// A branch's flags wait for the gate, which finds them only in its retained history.
    fn keep_flagged(&mut self, metadata: &TableMetadata, commits: &Commits<'_>, name: &str, tip: i64) {
        let mut line = metadata.ancestry(tip);
        let mut passed = HashSet::new();
        for flag in commits.open_flags_off_main(tip) {
            let Some(oldest) = flag.before.or(flag.commit) else { continue };
            let before = self.kept.len();
            while !passed.contains(&oldest)
                && let Some(snapshot) = line.next()
            {
                passed.insert(snapshot.id);
                self.keep(snapshot.id, || {
                    format!("on the way back from the suspicious snapshot {} on {name}", flag.key)
                });
            }
            let held = (self.kept.len() - before) as u64;
            if held > 0 {
                self.held_for_undo.extend(undo_points(vec![flag]).into_iter().map(|way| (way, held)));
            }
        }
    }

    fn keep_checkpoints(&mut self, metadata: &TableMetadata, refs: &BTreeMap<String, SnapshotRef>, now_ms: i64) {
        let before = self.kept.len();
        for (_, branch) in branches(refs) {
            let chain: Vec<_> = metadata.ancestry(branch.snapshot_id).collect();
            let mut streams = HashSet::new();
            let mut reached = 0;
            for (depth, snapshot) in chain.iter().enumerate().filter(|(_, snapshot)| snapshot.timestamp_ms <= now_ms) {
                let Some(stream) = snapshot.stream().filter(|stream| streams.insert(stream.clone())) else { continue };
                self.keep(snapshot.id, || format!("the last checkpoint of {stream}"));
                for between in &chain[reached..depth] {
                    self.keep(between.id, || format!("on the way back to the last checkpoint of {stream}"));
                }
                reached = depth;
            }
        }
        self.held_for_streams = (self.kept.len() - before) as u64;
    }
}

fn branches(refs: &BTreeMap<String, SnapshotRef>) -> impl Iterator<Item = (&String, &SnapshotRef)> {
    let all = refs.iter().filter(|(name, _)| *name != MAIN);
    refs.get_key_value(MAIN).into_iter().chain(all).filter(|(_, target)| target.kind == RefKind::Branch)
}

/// Only earlier metadata files tell of branches other than main that were since reset or dropped.
fn logged_reigns(table: &Table, since_ms: i64) -> Result<Vec<Reign>> {
    let log = &table.metadata.metadata_log;
    let ends = log.iter().skip(1).map(|entry| entry.timestamp_ms).chain([table.metadata.last_updated_ms]);
    let recent: Vec<_> = log.iter().zip(ends).filter(|(_, until_ms)| *until_ms > since_ms).collect();
    let reigns = table.workers().try_map(recent, |(entry, until_ms)| {
        // Writers may delete old metadata files.
        let earlier = table.earlier_metadata(&entry.metadata_file).none_if_lost()?;
        let heads = earlier.iter().flat_map(|earlier| branches(&earlier.refs));
        Ok(heads.map(|(name, head)| (name.clone(), head.snapshot_id, until_ms)).collect::<Vec<_>>())
    });
    Ok(reigns?.concat())
}
