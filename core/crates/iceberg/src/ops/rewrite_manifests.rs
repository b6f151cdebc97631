//! Lists the same files in fewer manifests, each for one range of partitions.

use std::collections::{BTreeMap, HashMap};

use lakeward_gc::Staging;
use lakeward_model::{
    Edit, Error, Figure, PlanDetail, Receipt, ReceiptDetail, Result, RewriteManifestsRequest, SnapshotId,
    text::{self, counted},
};
use lakeward_storage::Monitor;

use super::{Draft, Fingerprint, Provenance, preview};
use crate::{
    Table,
    commit::commit,
    inventory::Inventory,
    manifest::{Depth, Entry, ManifestFile},
    producer::{NewSnapshot, Producer, manifest_target_bytes},
};

const TITLE: &str = "Rewrite manifests";
/// What an entry takes in memory, for each of its bytes in a manifest and at the least.
const MEMORY_FACTOR: u64 = 40;
const LEAST_ENTRY_BYTES: u64 = 2000;

/// The manifests of one spec and one kind of content.
struct Group {
    inputs: Vec<ManifestFile>,
    /// For each new manifest, its entries as positions in `inputs` and within that input.
    outputs: Vec<Vec<(usize, usize)>>,
    edit: Edit,
}

pub(super) fn plan(table: &Table, request: &RewriteManifestsRequest, basis: Option<i64>) -> Result<Draft> {
    let metadata = &*table.metadata;
    let (branch, head) = metadata.branch(request.branch.as_deref())?;
    let target_bytes = request.target_size_bytes.unwrap_or(manifest_target_bytes(metadata)?);
    if target_bytes < 1024 {
        return Err(Error::invalid(format!(
            "A target size of {} is smaller than any manifest. Give a unit, like 8MiB.",
            counted(target_bytes, "byte")
        )));
    }
    if let Some(id) = request.spec_id.filter(|id| metadata.spec_by_id(*id).is_none()) {
        return Err(Error::not_found(format!("The table has no partition spec {id}.")));
    }
    let snapshot = basis.filter(|id| *id != -1).map(|id| metadata.planned_on(branch, id)).transpose()?.or(head);
    let inventory = Inventory::whole(table, snapshot)?;
    let mut by_kind: BTreeMap<_, Vec<_>> = BTreeMap::new();
    // Any commit drops a manifest of DELETED entries alone, so a plan that counted on one would not outlive an append.
    let carried = inventory.manifests.iter().filter(|(manifest, _)| manifest.may_have_live_files());
    for (manifest, entries) in
        carried.clone().filter(|(manifest, _)| request.spec_id.is_none_or(|id| id == manifest.spec_id))
    {
        by_kind.entry((manifest.holds_deletes, manifest.spec_id)).or_default().push((manifest, entries.as_slice()));
    }
    let groups: Vec<Group> =
        by_kind.values().filter_map(|manifests| Group::of(table, manifests, target_bytes)).collect();
    let basis = snapshot.map_or(-1, |snapshot| snapshot.id);
    if groups.is_empty() {
        let why = "The manifests are as few as their size allows, and do not overlap.";
        return Ok(Draft::nothing(basis, TITLE, why.to_owned()));
    }

    let mut fingerprint = Fingerprint::default();
    fingerprint.add(format!("{branch} {target_bytes}"));
    groups.iter().flat_map(|group| &group.inputs).for_each(|manifest| fingerprint.add(&manifest.path));
    let [inputs, outputs, entries] = counts(&groups);
    let (before, after) = (inventory.manifests.len() as u64, carried.count() as u64 - inputs + outputs);
    let manifests = counted(inputs, "manifest");
    let summary = format!("{manifests} would be rewritten into {}. No data file is touched.", text::count(outputs));
    let detail = PlanDetail::of_edits(groups.iter().map(|group| group.edit.clone()).collect());
    let mut preview = preview(TITLE, summary, detail);
    preview.confirm_label = format!("Rewrite {manifests}");
    preview.add_figure("Manifests", text::transition(before, after), format!("{} rewritten", text::count(inputs)));
    preview.add_figure("Entries", text::count(entries), "ordered by partition");
    preview.add_figure("Target size", text::bytes(target_bytes), "for each manifest");
    preview.add_check("Every entry keeps its snapshot, its sequence numbers, its row ids and its metrics");
    preview.add_check("Writers can go on appending; a commit that changes one of these manifests stops the job");
    let branch = branch.to_owned();
    Ok(Draft::new(basis, fingerprint, preview, move |base, summary, monitor| {
        apply(base, &branch, basis, &groups, summary, monitor)
    }))
}

/// Manifests before and after, and entries.
fn counts(groups: &[Group]) -> [u64; 3] {
    let sum = |count: fn(&Group) -> usize| groups.iter().map(count).sum::<usize>() as u64;
    [
        sum(|group| group.inputs.len()),
        sum(|group| group.outputs.len()),
        sum(|group| group.outputs.iter().map(Vec::len).sum()),
    ]
}

impl Group {
    /// `None` if rewriting would gain nothing.
    fn of(table: &Table, manifests: &[(&ManifestFile, &[Entry])], target_bytes: u64) -> Option<Self> {
        let entry = |(input, position): &(usize, usize)| &manifests[*input].1[*position];
        let places = manifests
            .iter()
            .enumerate()
            .flat_map(|(input, (_, entries))| (0..entries.len()).map(move |position| (input, position)));
        let mut live: Vec<_> = places.filter(|place| entry(place).is_live()).collect();
        live.sort_by_key(|place| (&entry(place).file.partition, entry(place).file.identity()));
        let bytes = manifests.iter().map(|(manifest, _)| manifest.length).fold(0, u64::saturating_add);
        let wanted = (bytes.div_ceil(target_bytes) as usize).clamp(1, live.len().max(1));
        let outputs: Vec<_> = live.chunks(live.len().div_ceil(wanted).max(1)).map(<[_]>::to_vec).collect();

        let range = |(_, entries): &(&ManifestFile, &'_ [Entry])| {
            let partitions =
                || entries.iter().filter(|entry| entry.is_live()).map(|entry| entry.file.partition.clone());
            partitions().min().zip(partitions().max())
        };
        let mut ranges: Vec<_> = manifests.iter().filter_map(range).collect();
        ranges.sort();
        let overlap = ranges.windows(2).any(|pair| pair[0].1 > pair[1].0);
        let is_oversized =
            outputs.len() > ranges.len() && manifests.iter().any(|(manifest, _)| manifest.length / 2 > target_bytes);
        let first = manifests.first()?.0;
        (outputs.len() < ranges.len() || overlap || is_oversized).then(|| Self {
            edit: Edit::new(
                format!(
                    "{} manifests of spec {} ({})",
                    if first.holds_deletes { "delete" } else { "data" },
                    first.spec_id,
                    table.metadata.describe_spec(first.spec_id)
                ),
                Some(text::count(manifests.len() as u64)),
                Some(text::count(outputs.len() as u64)),
            ),
            inputs: manifests.iter().map(|(manifest, _)| (*manifest).clone()).collect(),
            outputs,
        })
    }

    /// Holds as many new manifests' entries as fit into memory, and reads the inputs once for each such pass.
    fn write(&self, table: &Table, producer: &mut Producer<'_>, monitor: &dyn Monitor) -> Result<()> {
        let bytes = self.inputs.iter().map(|manifest| manifest.length).fold(0, u64::saturating_add);
        let largest = self.outputs.first().map_or(1, Vec::len) as u64;
        let each =
            (bytes.saturating_mul(MEMORY_FACTOR) / self.outputs.len().max(1) as u64).max(largest * LEAST_ENTRY_BYTES);
        for pass in self.outputs.chunks((table.memory_bytes() / 2 / each).max(1) as usize) {
            let mut wanted: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
            pass.iter().flatten().for_each(|(input, position)| wanted.entry(*input).or_default().push(*position));
            let mut read = HashMap::new();
            for (input, positions) in wanted {
                monitor.proceed()?;
                let mut entries: Vec<_> =
                    table.entries(&self.inputs[input], Depth::Full)?.into_iter().map(Some).collect();
                read.extend(
                    positions
                        .into_iter()
                        .filter_map(|position| Some(((input, position), entries.get_mut(position)?.take()?))),
                );
            }
            for output in pass {
                let entries: Option<Vec<Entry>> =
                    output.iter().map(|place| read.remove(place).filter(Entry::is_live)).collect();
                producer.restate(
                    table,
                    entries.ok_or_else(|| {
                        Error::failed("A manifest has changed on disk since the plan was made.").unchanged()
                    })?,
                )?;
                monitor.advance(output.len() as u64);
            }
        }
        producer.replace(&self.inputs);
        Ok(())
    }
}

fn apply(
    base: &Table,
    branch: &str,
    basis: i64,
    groups: &[Group],
    mut summary: Provenance,
    monitor: &dyn Monitor,
) -> Result<Receipt> {
    let [inputs, outputs, entries] = counts(groups);
    summary.extend(
        [("manifests-replaced", inputs), ("manifests-created", outputs), ("entries-processed", entries)]
            .map(|(key, count)| (key.to_owned(), count.to_string())),
    );
    Staging::run(base.writable_store(), |staging| {
        let mut producer = Producer::new(NewSnapshot::new("replace", branch, summary), staging);
        monitor.step("Writing manifests", entries);
        groups.iter().try_for_each(|group| group.write(base, &mut producer, monitor))?;
        let edits = groups.iter().map(|group| group.edit.clone()).collect();
        let done = format!(
            "Rewrote {} into {}, in snapshot {}.",
            counted(inputs, "manifest"),
            text::count(outputs),
            producer.id
        );
        let figure = Figure::new("Manifests", text::transition(inputs, outputs), "the old ones stay until an expiry");
        let receipt = Receipt::new(done, vec![figure], ReceiptDetail::of_edits(Some(SnapshotId(producer.id)), edits));
        let attempt = commit(base, monitor, |latest, at_ms| {
            latest.metadata.planned_on(branch, basis)?;
            Ok((producer.updates(latest, at_ms)?, receipt.clone()))
        })?;
        Ok(attempt.receipt())
    })
}
