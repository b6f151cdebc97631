//! An erasure's one commit. Each attempt looks at the table anew, and reads only what it has not seen.

use std::collections::{BTreeSet, HashMap, HashSet};

use lakeward_gc::Staging;
use lakeward_model::{Error, Receipt, RefKind, Result, Warning};
use lakeward_storage::{Location, Monitor, Resolver, lock};
use lakeward_table::{erase::ERASED, plan::Provenance};
use serde::{Deserialize, Serialize};

use super::{rewrite::Rewriter, search::Search, survey::Survey};
use crate::{
    Annotations, Table,
    commit::commit,
    ops::{expire::unreachable_after, snapshot_change::operation},
    producer::{Erasing, NewSnapshot, Producer},
    spec::{
        snapshot::{MAIN, Snapshot, SnapshotRef},
        update::Update,
    },
};

/// How the keys start by which a streaming writer finds its last commit.
const STREAM_KEYS: [&str; 3] = ["flink.", "spark.sql.streaming.", "kafka.connect.offsets."];

/// What the second step is told. It is stored, so fields are only ever added.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Notes {
    pub(super) expired: BTreeSet<i64>,
    /// The real locations of the files that only those snapshots reached, whether or not they hold the rows.
    pub(super) unreachable: BTreeSet<Location>,
    /// How many files with the rows lie outside the table's folders.
    pub(super) outside: u64,
    /// When the second step made a commit of its own, if it did.
    pub(super) cleared_ms: Option<i64>,
}

impl Notes {
    /// In place of those of a lost attempt.
    fn list_unreachable(&mut self, earlier: &Self, table: &Table) -> Result<()> {
        let files = unreachable_after(table, &self.expired)?.into_keys();
        self.unreachable = files.chain(earlier.unreachable.iter().cloned()).collect();
        Ok(())
    }

    fn hand_to(&self, monitor: &dyn Monitor) -> Result<()> {
        monitor.will_clean_up(&serde_json::json!(self).to_string())
    }
}

/// Adds to `notes`. `receipt` takes main's new snapshot, if it gets one.
pub(super) fn apply(
    base: &Table,
    annotations: &Annotations,
    (search, planned): (&Search, &Survey),
    provenance: &Provenance,
    (monitor, notes): (&dyn Monitor, &mut Notes),
    receipt: impl Fn(Option<i64>) -> Receipt,
) -> Result<Receipt> {
    if !planned.needs_commit() {
        return Ok(receipt(None));
    }
    let mut summary = provenance.clone();
    summary.insert(ERASED.to_owned(), "true".to_owned());
    let (earlier, mut last) = (notes.clone(), None);
    let attempt = Staging::run(base.writable_store(), |staging| {
        let (written, hidden) = Default::default();
        let (rewriter, mut producers) = (Rewriter { search, staging, monitor, written, hidden }, Vec::new());
        let mut in_use = HashSet::new();
        let attempt = commit(base, monitor, |latest, at_ms| {
            producers.drain(..).for_each(|earlier: Producer<'_>| earlier.abandon(base));
            let survey = Survey::of(latest, search)?;
            if survey.data.keys().any(|path| !planned.data.contains_key(path)) {
                return Err(Error::stale_plan("Another commit has written matching rows into a new file"));
            }
            survey.ensure_permitted(latest, annotations, search)?;
            let mut next = Next { table: latest.clone(), at_ms, updates: Vec::new(), files: HashSet::new() };
            next.move_refs(latest, &survey, &rewriter, &summary, &mut producers)?;
            notes.expired = &earlier.expired | &survey.expiring;
            notes.outside = earlier.outside + outside(latest, &survey)?;
            // An attempt after a lost race must be quick, so it makes do with the first one's list until it has landed.
            let is_listed = last.is_none() && notes.list_unreachable(&earlier, &next.table).is_ok();
            notes.hand_to(monitor)?;

            let Next { table, mut updates, files, .. } = next;
            let kept = survey.statistics.iter().filter(|file| !survey.expiring.contains(&file.snapshot_id));
            updates.extend(kept.map(|file| Update::SetStatistics {
                list: file.list,
                snapshot_id: file.snapshot_id,
                entry: None,
            }));
            updates.extend(survey.properties.iter().cloned().map(Update::RemoveProperty));
            updates.push(Update::RemoveSnapshots(survey.expiring.iter().copied().collect()));
            let main = table.metadata.head_id().filter(|head| Some(*head) != latest.metadata.head_id());
            (in_use, last) = (files, Some((table, is_listed)));
            Ok((updates, receipt(main)))
        })?;
        let written = lock(&rewriter.written);
        let outdated = written.values().flatten().map(|file| file.path.as_str()).filter(|path| !in_use.contains(*path));
        base.withdraw(staging, outdated);
        Ok(attempt)
    })?;

    let mut receipt = attempt.receipt();
    // The files with the rows are found without these notes.
    if let Some((table, false)) = last
        && notes.list_unreachable(&earlier, &table).and_then(|()| notes.hand_to(monitor)).is_err()
    {
        let detail = "They could not be listed. None of them holds the rows, and `orphans` removes them.";
        receipt.warnings.push(Warning::new("Other files of the lost snapshots may stay.", detail));
    }
    Ok(receipt)
}

fn outside(table: &Table, survey: &Survey) -> Result<u64> {
    let (store, resolver, mut count) = (table.writable_store(), Resolver::default(), 0);
    for path in survey.data.keys().chain(survey.deletes.keys()) {
        count += u64::from(!store.may_write(&resolver.entry(&table.paths.locate(path)?)?));
    }
    Ok(count)
}

/// The updates of one attempt so far, and the table as they leave it.
struct Next {
    table: Table,
    at_ms: i64,
    updates: Vec<Update>,
    /// The new data files that they use.
    files: HashSet<String>,
}

impl Next {
    fn move_refs<'a>(
        &mut self,
        latest: &Table,
        survey: &Survey,
        rewriter: &Rewriter<'a>,
        summary: &Provenance,
        producers: &mut Vec<Producer<'a>>,
    ) -> Result<()> {
        let metadata = &latest.metadata;
        // Refs that agree in their snapshot and its columns still do afterwards. Main's successor comes first.
        let mut successors: HashMap<(i64, i32), i64> = HashMap::new();
        let mut refs = Vec::from_iter(&metadata.refs);
        refs.sort_by_key(|(name, target)| (*name != MAIN, target.kind == RefKind::Tag));
        for (name, target) in refs {
            let Some(head) = metadata.snapshot(target.snapshot_id) else { continue };
            let (own, current) = (metadata.schema_of(head), metadata.schema());
            let is_branch = target.kind == RefKind::Branch;
            let schema = if is_branch && metadata.replaced_column(own, current).is_none() { current } else { own };
            let mut streams = if is_branch { cut_off_streams(latest, survey, head) } else { Vec::new() };
            if let Some(snapshot_id) = successors.get(&(head.id, schema.schema_id)).copied() {
                self.push(vec![Update::SetRef { name: name.clone(), kind: target.kind, snapshot_id }])?;
            } else if survey.expiring.contains(&head.id) || !streams.is_empty() {
                let mut files = Some(rewriter.files(latest, survey, head, schema)?);
                while files.is_some() || !streams.is_empty() {
                    let [added, removed] = files.take().unwrap_or_default();
                    self.files.extend(added.iter().map(|file| file.path.clone()));
                    let mut change =
                        NewSnapshot::new(operation(!added.is_empty(), !removed.is_empty()), name, summary.clone());
                    change.summary.extend(streams.pop().unwrap_or_default());
                    let manifests = survey.manifests.keys().cloned().collect();
                    let erasing = Some(Erasing { schema_id: schema.schema_id, manifests });
                    let mut producer =
                        Producer::new(NewSnapshot { added, removed, erasing, ..change }, rewriter.staging);
                    self.push(producer.updates(&self.table, self.at_ms)?)?;
                    successors.insert((head.id, schema.schema_id), producer.id);
                    producers.push(producer);
                }
            } else {
                continue;
            }
            // A ref's age is that of its snapshot, and a tag must not live longer for having a new one.
            if let Some(age_ms) = target.max_ref_age_ms.filter(|_| !is_branch) {
                let max_ref_age_ms = Some((age_ms - (self.at_ms - head.timestamp_ms)).max(1));
                self.push(vec![Update::SetRetention(name.clone(), SnapshotRef { max_ref_age_ms, ..target.clone() })])?;
            }
        }
        Ok(())
    }

    fn push(&mut self, updates: Vec<Update>) -> Result<()> {
        self.table = self.table.with_metadata(self.table.metadata.updated(&updates, "", self.at_ms)?);
        self.updates.extend(updates);
        Ok(())
    }
}

/// The last checkpoint of each stream whose way back from the head the erasure ends, the newest first. Without it in
/// a later snapshot, the stream would write its rows twice after a restart.
fn cut_off_streams(table: &Table, survey: &Survey, head: &Snapshot) -> Vec<Provenance> {
    let (mut seen, mut is_cut_off, mut checkpoints) = (HashSet::new(), false, Vec::new());
    for snapshot in table.metadata.ancestry(head.id) {
        is_cut_off |= survey.expiring.contains(&snapshot.id);
        if snapshot.stream().is_some_and(|stream| seen.insert(stream)) && is_cut_off {
            let own = snapshot.summary.iter().filter(|(key, _)| STREAM_KEYS.iter().any(|start| key.starts_with(start)));
            checkpoints.push(own.map(|(key, value)| (key.clone(), value.clone())).collect());
        }
    }
    checkpoints
}
