//! Looks beyond a change's own metadata where that raises a suspicion and cannot settle it, within a budget.

use std::collections::{BTreeMap, HashMap, HashSet};

use lakeward_model::Result;
use lakeward_rows::{RowHashes, Side};
use twox_hash::XxHash3_64;

use super::{
    ChangedFiles, FileFacts, FileRole, Subject, TableColumn,
    profile::{Entry, ReadFindings, Shrinkage, Sort},
    rules::{FEWEST_PARTITION_ROWS, PARTITION_SHARE, least_notable_rows},
};

/// For one change, and for all that are new at one look. The newest come first.
const BYTES: [u64; 2] = [64 << 20, 128 << 20];
const ROWS: [u64; 2] = [4_000_000, 8_000_000];
const FILES: [u64; 2] = [500, 2000];
/// How many past states have their files listed at one look.
const STATES: u32 = 200;
const PARTITIONS_NAMED: usize = 5;

pub(super) struct Reads<'a> {
    pub(super) subject: &'a dyn Subject,
    pub(super) columns: &'a [TableColumn],
    /// The column that tells the time of the rows.
    pub(super) clock: Option<&'a TableColumn>,
    pub(super) budget: Budget,
}

/// What has been spent.
#[derive(Default)]
pub(super) struct Budget {
    read: Cost,
    states: u32,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    bytes: u64,
    rows: u64,
    files: u64,
}

/// The rows that are only there before a change, and only after it, in the partitions that it took rows from.
struct Compared {
    removed: u64,
    added: u64,
    is_whole: bool,
}

/// A change's files without their statistics, by partition.
pub(super) struct Outline(BTreeMap<String, ChangedFiles>);

impl Outline {
    pub(super) fn of(ChangedFiles { added, removed }: ChangedFiles) -> Self {
        let mut partitions = BTreeMap::<String, ChangedFiles>::new();
        let bare = |file| FileFacts { columns: Vec::new(), ..file };
        for file in added {
            partitions.entry(file.partition.clone()).or_default().added.push(bare(file));
        }
        for file in removed {
            partitions.entry(file.partition.clone()).or_default().removed.push(bare(file));
        }
        Self(partitions)
    }

    pub(super) fn added(&self) -> impl Iterator<Item = &FileFacts> {
        self.0.values().flat_map(|files| &files.added)
    }
}

impl Cost {
    pub(super) fn of<'a>(files: impl IntoIterator<Item = &'a FileFacts>) -> Self {
        files
            .into_iter()
            .fold(Self::default(), |sum, file| sum.plus(Self { bytes: file.bytes, rows: file.rows, files: 1 }))
    }

    fn plus(self, more: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_add(more.bytes),
            rows: self.rows.saturating_add(more.rows),
            files: self.files + more.files,
        }
    }

    fn is_within(self, limit: usize) -> bool {
        self.bytes <= BYTES[limit] && self.rows <= ROWS[limit] && self.files <= FILES[limit]
    }
}

impl Budget {
    fn allows(&self, cost: Cost) -> bool {
        cost.is_within(0) && self.read.plus(cost).is_within(1)
    }

    pub(super) fn spend(&mut self, cost: Cost) -> bool {
        let is_allowed = self.allows(cost);
        if is_allowed {
            self.read = self.read.plus(cost);
        }
        is_allowed
    }
}

/// Files that are gone or out of bounds leave a question open for good. Only a failure that may pass is an error.
pub(super) fn if_readable<T>(outcome: Result<Option<T>>) -> Result<Option<T>> {
    match outcome {
        Err(error) if !error.is_transient() => Ok(None),
        other => other,
    }
}

impl Reads<'_> {
    pub(super) fn settle(&mut self, entry: &Entry, outline: &Outline, earlier: &[Entry]) -> Result<ReadFindings> {
        let mut findings =
            ReadFindings { outliers: self.outliers(entry, outline, earlier)?, ..ReadFindings::default() };
        if entry.sort() == Sort::Load {
            findings.double = self.double(entry, outline, earlier)?;
            return Ok(findings);
        }
        let notable = least_notable_rows(entry.rows_before);
        let has_deletes = outline.added().any(|file| !file.is_data());
        let is_by_key = entry.added_rows == 0 && outline.added().any(|file| file.role == FileRole::EqualityDeletes);
        let is_loss_unsure = is_by_key || (entry.is_estimate && entry.lost() >= notable);
        // Deletes say how many rows were updated, unless the table was written again with its own values.
        let is_told = (has_deletes || entry.stated_updates.is_some()) && entry.most_updated() < entry.rows_before / 20;
        let is_update_unsure = entry.most_updated() >= notable && !is_told;
        let compared = match is_loss_unsure || is_update_unsure {
            true => if_readable(self.compare(entry, outline, has_deletes))?,
            false => None,
        };
        if let Some(Compared { removed, added, is_whole }) = compared {
            findings.updated_rows = Some(removed.min(added));
            let arrived: i64 = (outline.0.values().filter(|files| files.removed.is_empty() && !has_deletes))
                .flat_map(|files| &files.added)
                .fold(0, |sum, file| sum.saturating_add(file.net_rows()));
            let lost = removed.saturating_sub(added).saturating_sub(arrived.unsigned_abs());
            // A sample can miss the very partition that was emptied.
            findings.deleted_rows = (is_loss_unsure && (is_whole || lost > entry.lost())).then_some(lost);
            if is_whole && removed < FEWEST_PARTITION_ROWS {
                return Ok(findings);
            }
        }
        findings.shrinkage = if_readable(self.shrinkage(entry, outline))?;
        let lost = findings.deleted_rows.unwrap_or(entry.lost());
        let lost = findings.shrinkage.as_ref().map_or(0, |shrinkage| shrinkage.rows_lost).max(lost);
        if lost >= FEWEST_PARTITION_ROWS && (lost >= notable || findings.shrinkage.is_some()) {
            findings.kept_span_ms = if_readable(self.kept_span(entry, lost))?;
        }
        Ok(findings)
    }

    /// False if the budget does not allow it.
    pub(super) fn list(
        &mut self,
        (id, side): (i64, Side),
        columns: &[TableColumn],
        mut visit: impl FnMut(FileFacts),
    ) -> Result<bool> {
        if self.budget.states >= STATES {
            return Ok(false);
        }
        self.budget.states += 1;
        self.subject.each_live_file(id, side, columns, &mut visit).map(|()| true)
    }

    pub(super) fn hashes(
        &self,
        (id, side): (i64, Side),
        files: &[&FileFacts],
        left_out: &[String],
    ) -> Result<RowHashes> {
        let (paths, mut hashes) =
            (HashSet::from_iter(files.iter().map(|file| file.path.as_str())), RowHashes::default());
        if !paths.is_empty() {
            self.subject.read(id, side, &paths, &mut |rows| hashes.add(rows, left_out))?;
        }
        Ok(hashes)
    }

    /// If there is too much to read, some partitions stand for all. With `whole_partitions`, also the files that the
    /// change left in place are read.
    fn compare(&mut self, entry: &Entry, outline: &Outline, whole_partitions: bool) -> Result<Option<Compared>> {
        let mut listed = BTreeMap::<String, ChangedFiles>::new();
        for side in [Side::Before, Side::After].into_iter().filter(|_| whole_partitions) {
            // Deletes that belong to no partition apply to all.
            let is_changed = |file: &FileFacts| outline.0.contains_key(&file.partition) || outline.0.contains_key("");
            let keep = |file: FileFacts| {
                if file.is_data() && is_changed(&file) {
                    let files = listed.entry(file.partition.clone()).or_default();
                    if side == Side::Before { &mut files.removed } else { &mut files.added }.push(file);
                }
            };
            if !self.list((entry.id, side), &[], keep)? {
                return Ok(None);
            }
        }
        let partitions = if whole_partitions { &listed } else { &outline.0 };
        let mut shuffled: Vec<_> = partitions.iter().filter(|(_, files)| !files.removed.is_empty()).collect();
        shuffled.sort_by_key(|(label, _)| XxHash3_64::oneshot(label.as_bytes()));
        let all_before = Cost::of(shuffled.iter().flat_map(|(_, files)| &files.removed)).rows;

        let (mut cost, mut before, mut after) = (Cost::default(), Vec::new(), Vec::new());
        for (_, files) in shuffled {
            let with_it = cost.plus(Cost::of(files.added.iter().chain(&files.removed)));
            if self.budget.allows(with_it) {
                cost = with_it;
                before.extend(files.removed.iter().filter(|file| file.is_data()));
                after.extend(files.added.iter().filter(|file| file.is_data()));
            }
        }
        let sampled = Cost::of(before.iter().copied()).rows;
        if sampled == 0 || !self.budget.spend(cost) {
            return Ok(None);
        }
        let before = self.hashes((entry.id, Side::Before), &before, &[])?;
        let after = self.hashes((entry.id, Side::After), &after, &[])?;
        let (sizes, shared) = ([before.rows(), after.rows()], before.shared_with(after));
        let [removed, added] = sizes.map(|rows| ((rows - shared) as f64 * all_before as f64 / sampled as f64) as u64);
        Ok(Some(Compared { removed, added, is_whole: sampled == all_before }))
    }

    fn shrinkage(&mut self, entry: &Entry, outline: &Outline) -> Result<Option<Shrinkage>> {
        let mut suspects: HashMap<&str, (u64, i64)> = HashMap::new();
        for (label, files) in outline.0.iter().filter(|(label, _)| !label.is_empty()) {
            let sum = |files: &[FileFacts]| files.iter().map(FileFacts::net_rows).fold(0, i64::saturating_add);
            let lost = sum(&files.removed).saturating_sub(sum(&files.added)).max(0).unsigned_abs();
            // The partition held at least the rows of the files that were removed.
            if lost >= FEWEST_PARTITION_ROWS && lost as f64 >= sum(&files.removed) as f64 * PARTITION_SHARE {
                suspects.insert(label, (lost, 0));
            }
        }
        if suspects.is_empty() {
            return Ok(None);
        }
        let count = |file: FileFacts| {
            if let Some((_, left)) = suspects.get_mut(file.partition.as_str()) {
                *left = left.saturating_add(file.net_rows());
            }
        };
        if !self.list((entry.id, Side::After), &[], count)? {
            return Ok(None);
        }
        let mut shrunk: Vec<(u64, u64, &str)> =
            suspects.into_iter().map(|(label, (lost, left))| (lost, left.max(0).unsigned_abs(), label)).collect();
        shrunk.retain(|(lost, left, _)| *lost as f64 >= lost.saturating_add(*left) as f64 * PARTITION_SHARE);
        shrunk.sort_by_key(|(lost, _, label)| (std::cmp::Reverse(*lost), *label));
        let rows_lost = shrunk.iter().map(|(lost, ..)| *lost).fold(0, u64::saturating_add);
        Ok((!shrunk.is_empty()).then(|| Shrinkage {
            partitions: shrunk.len() as u64,
            emptied: shrunk.iter().filter(|(_, left, _)| *left == 0).count() as u64,
            rows_before: shrunk.iter().map(|(_, left, _)| *left).fold(rows_lost, u64::saturating_add),
            rows_lost,
            labels: shrunk.iter().take(PARTITIONS_NAMED).map(|(.., label)| (*label).to_owned()).collect(),
        }))
    }
}
