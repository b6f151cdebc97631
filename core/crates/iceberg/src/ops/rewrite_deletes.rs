//! Merges position delete files, without the positions of data files that are gone. In format
//! version 3 they become deletion vectors.

use std::collections::{BTreeMap, HashMap, HashSet};

use lakeward_gc::Staging;
use lakeward_model::{
    Error, FileContent, PlanDetail, Result, RewriteDeletesRequest, defaults,
    text::{self, counted},
};
use lakeward_storage::Monitor;

use super::{
    Draft, Fingerprint, preview,
    snapshot_change::{commit_change, planned},
};
use crate::{
    Table,
    data::{WriteOptions, ensure_placeable},
    deletes::{DeleteIndex, Deletes, write},
    inventory::{Inventory, totals},
    manifest::{DataFile, Entry},
    producer::NewSnapshot,
    spec::{partition::Partition, snapshot::Snapshot},
};

const TITLE: &str = "Rewrite position deletes";
const DEFAULT_TARGET_BYTES: u64 = 64 << 20;

struct Rewrite {
    branch: String,
    snapshot: Snapshot,
    inputs: Vec<Entry>,
    /// The live data files that the inputs may delete from, ordered by path.
    targets: BTreeMap<Partition, Vec<Entry>>,
    /// How many files each partition gets, unless each data file gets its own.
    shared_files: Option<BTreeMap<Partition, usize>>,
}

pub(super) fn plan(table: &Table, request: &RewriteDeletesRequest, basis: Option<i64>) -> Result<Draft> {
    let metadata = &*table.metadata;
    let (branch, head) = metadata.branch(request.branch.as_deref())?;
    let snapshot = basis.filter(|id| *id != -1).map(|id| metadata.planned_on(branch, id)).transpose()?.or(head);
    let inventory = Inventory::with_all_deletes(table, snapshot, |_| Ok(false))?;
    let index = DeleteIndex::new(&inventory, metadata);
    let (least, to_vectors) =
        (request.min_input_files.unwrap_or(defaults::packing::MIN_INPUT_FILES), metadata.format_version > 2);
    // Spark's default. Only a file with one target tells a compaction how many of that target's rows are deleted.
    let per_file = match metadata.property::<String>("write.delete.granularity")?.as_deref() {
        None | Some("file") => true,
        Some("partition") => false,
        Some(other) => {
            return Err(Error::refused(format!(
                "The table's write.delete.granularity is {other}. Set it to file or partition."
            )));
        }
    };
    let target_bytes = metadata.property("write.delete.target-file-size-bytes")?.unwrap_or(DEFAULT_TARGET_BYTES).max(1);
    let mut shared_files = BTreeMap::new();
    let mut inputs: Vec<Entry> = Vec::new();
    for (partition, entries) in inventory.by_partition() {
        let files: Vec<&Entry> =
            entries.iter().copied().filter(|entry| entry.file.content == FileContent::PositionDeletes).collect();
        let deleted_from = entries
            .iter()
            .filter(|entry| entry.file.is_data() && index.applicable(entry).positional().next().is_some())
            .count();
        let filled = totals(files.iter().map(|entry| &entry.file)).bytes.div_ceil(target_bytes).max(1);
        let afterwards = if per_file { deleted_from } else { deleted_from.min(filled as usize) };
        shared_files.insert(partition.clone(), afterwards.max(1));
        if request.rewrite_all || to_vectors || (files.len() as u64 >= least && afterwards < files.len()) {
            inputs.extend(files.into_iter().cloned());
        }
    }
    let Some(snapshot) = snapshot.filter(|_| !inputs.is_empty()) else {
        let why = if to_vectors || request.rewrite_all {
            "The table has no position delete file.".to_owned()
        } else {
            format!("No partition has {} that would become fewer.", counted(least, "position delete file"))
        };
        return Ok(Draft::nothing(snapshot.map_or(-1, |snapshot| snapshot.id), TITLE, why));
    };
    if let Some(input) = inputs.iter().find(|input| !crate::data::is_readable(&input.file)) {
        return Err(Error::refused(format!(
            "{} is in the {} format, whose rows Lakeward cannot read.",
            input.file.path, input.file.format
        )));
    }
    if to_vectors {
        ensure_placeable(table)?;
    } else {
        WriteOptions::for_position_deletes(table)?;
    }
    let chosen: HashSet<_> = inputs.iter().map(|input| input.file.identity()).collect();
    let mut targets: BTreeMap<Partition, Vec<Entry>> = BTreeMap::new();
    for entry in inventory
        .data()
        .filter(|entry| index.applicable(entry).positional().any(|delete| chosen.contains(&delete.file.identity())))
    {
        targets.entry(entry.file.partition.clone()).or_default().push(entry.clone());
    }
    targets.values_mut().for_each(|entries| entries.sort_by(|a, b| a.file.path.cmp(&b.file.path)));
    if let Some(pair) =
        targets.values().flat_map(|entries| entries.windows(2)).find(|pair| pair[0].file.path == pair[1].file.path)
    {
        return Err(Error::refused(format!(
            "The table lists {} twice. Remove the duplicate first.",
            pair[0].file.path
        )));
    }

    let mut fingerprint = Fingerprint::default();
    fingerprint.add(format!("{branch} {per_file} {target_bytes}"));
    inputs.iter().for_each(|input| fingerprint.add(&input.file.path));
    let shared_files = (!per_file && !to_vectors).then_some(shared_files);
    let outputs: usize = match &shared_files {
        Some(counts) => targets.keys().filter_map(|partition| counts.get(partition)).sum(),
        None => targets.values().map(Vec::len).sum(),
    };
    let outputs = outputs as u64;
    let (files, noun) =
        (counted(inputs.len() as u64, "position delete file"), if to_vectors { "deletion vector" } else { "file" });
    let summary =
        format!("{files} would be rewritten into at most {}. The rows stay the same.", counted(outputs, noun));
    let detail = PlanDetail::of_files(inputs.iter().map(|input| planned(&input.file, "is replaced")));
    let mut preview = preview(TITLE, summary, detail);
    preview.confirm_label = format!("Rewrite {files}");
    preview.add_figure("Delete files", text::transition(inputs.len() as u64, outputs), "at most");
    let bytes = totals(inputs.iter().map(|input| &input.file)).bytes;
    preview.add_figure("To read", text::bytes(bytes), "no data file is touched");
    preview.add_check("Every position in a live data file is kept");
    preview.add_check("A commit that removes one of those data files, or gives it a vector, stops the job");
    let rewrite = Rewrite { branch: branch.to_owned(), snapshot: snapshot.clone(), inputs, targets, shared_files };
    Ok(Draft::new(snapshot.id, fingerprint, preview, move |base, summary, monitor| {
        Staging::run(base.writable_store(), |staging| {
            let change = NewSnapshot {
                added: rewrite.write(base, staging, monitor)?,
                // Not below that of any target, and not above the snapshot's.
                added_sequence: rewrite.inputs.iter().map(Entry::sequence).max(),
                removed: rewrite.inputs.iter().map(|input| input.file.clone()).collect(),
                ..NewSnapshot::new("replace", &rewrite.branch, summary)
            };
            let done = format!("Rewrote {files} into {}", counted(change.added.len() as u64, noun));
            commit_change(base, staging, monitor, change, &done, |latest| rewrite.validate(latest))
        })
    }))
}

impl Rewrite {
    fn write(&self, table: &Table, staging: &Staging, monitor: &dyn Monitor) -> Result<Vec<DataFile>> {
        let inventory = Inventory::deletes(table, Some(&self.snapshot))?;
        let deletes = Deletes::new(table, DeleteIndex::new(&inventory, &table.metadata));
        monitor.step("Merging deletes", self.targets.len() as u64);
        let mut written = Vec::new();
        for (partition, entries) in &self.targets {
            monitor.proceed()?;
            let positions = entries
                .iter()
                .map(|entry| Ok((&entry.file, deletes.positions(&deletes.index.applicable(entry), entry)?)));
            let mut targets = positions.collect::<Result<Vec<_>>>()?;
            targets.retain(|(_, positions)| !positions.is_empty());
            let is_vectors = table.metadata.format_version > 2;
            let targets_per_file = match self.shared_files.as_ref().and_then(|counts| counts.get(partition)) {
                Some(files) => targets.len().div_ceil(*files).max(1),
                None if is_vectors => usize::MAX,
                None => 1,
            };
            for some in targets.chunks(targets_per_file) {
                match is_vectors {
                    true => written.extend(write::vectors(table, staging, some)?),
                    false => written.push(write::positions(table, staging, partition.clone(), some)?),
                }
            }
            monitor.advance(1);
        }
        Ok(written)
    }

    fn validate(&self, latest: &Table) -> Result<()> {
        let metadata = &latest.metadata;
        metadata.planned_on(&self.branch, self.snapshot.id)?;
        let paths: HashSet<&str> = self.targets.values().flatten().map(|target| target.file.path.as_str()).collect();
        let is_target = |entry: &Entry| Ok(paths.contains(entry.file.path.as_str()));
        let head = Inventory::with_all_deletes(latest, metadata.branch(Some(&self.branch))?.1, is_target)?;
        let index = DeleteIndex::new(&head, metadata);
        let live: HashMap<_, _> = head.data().map(|entry| (&entry.file.path, entry.sequence())).collect();
        let has_vector =
            |target: &Entry| index.applicable(target).positional().any(|delete| delete.file.blob.is_some());
        match self
            .targets
            .values()
            .flatten()
            .find(|target| live.get(&target.file.path) != Some(&target.sequence()) || has_vector(target))
        {
            Some(target) => Err(Error::stale_plan(format!("Another commit has changed {}", target.file.path))),
            None => Ok(()),
        }
    }
}
