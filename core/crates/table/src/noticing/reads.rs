//! Looks beyond a change's own metadata where that raises a suspicion and cannot settle it, within a budget.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use lakeward_model::Result;
use lakeward_rows::{RowHashes, Side};

use super::{
    ChangedFiles, FileFacts, FileRole, Subject, TableColumn,
    comparison::Compared,
    profile::{Entry, ReadFindings, Sort},
    rules::{FEWEST_PARTITION_ROWS, least_notable_rows},
};

/// For one change, and for all that are new at one look. The newest come first.
const BYTES: [u64; 2] = [64 << 20, 128 << 20];
const ROWS: [u64; 2] = [4_000_000, 8_000_000];
const FILES: [u64; 2] = [500, 2000];
/// How many past states have their files listed at one look.
const STATES: u32 = 200;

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
    pub(super) rows: u64,
    files: u64,
}

/// A change's files without their statistics, by partition.
pub(super) struct Outline(pub(super) BTreeMap<String, ChangedFiles>);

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

    pub(super) fn plus(self, more: Self) -> Self {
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
    pub(super) fn allows(&self, cost: Cost) -> bool {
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
            findings.shrinkage = if_readable(self.left_out_of_reload(entry, outline, earlier))?;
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
        if let Some(Compared { updated, lost, is_whole, new_rows }) = compared {
            (findings.updated_rows, findings.new_rows) = (Some(updated), new_rows.map(Arc::new));
            // A sample can miss the very partition that was emptied.
            findings.deleted_rows = (is_loss_unsure && (is_whole || lost > entry.lost())).then_some(lost);
            if is_whole && updated + lost == 0 && entry.gained() == 0 {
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
}
