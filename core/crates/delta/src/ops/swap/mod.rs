//! What a restore and a revert share: some live files leave, and some earlier ones come back.

mod copies;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

pub(super) use copies::Copies;
use lakeward_model::{
    Edit, Error, Figure, PlannedFile, Receipt, ReceiptDetail, Result, SnapshotId, Warning, difference, text,
    text::counted,
};
use lakeward_storage::{Location, Resolver};
use lakeward_table::plan::Fingerprint;

use crate::{
    actions::{Add, Metadata},
    check,
    commit::{Proposal, ensure_can_add},
    past,
    removals::Removals,
    replay::Snapshot,
    table::Table,
};

pub(super) struct Swap {
    pub(super) returning: Vec<Arc<Add>>,
    pub(super) leaving: Vec<Arc<Add>>,
}

impl Swap {
    pub(super) fn is_empty(&self) -> bool {
        self.returning.is_empty() && self.leaving.is_empty()
    }

    /// Refuses a returning file that is gone, and gives those that a vacuum anywhere may be about to delete.
    pub(super) fn ensure_available(&self, table: &Table, subject: &str) -> Result<HashSet<Location>> {
        ensure_can_add(table, self.returning.iter().map(|add| &**add))?;
        let (head, folder) = (&table.head, &table.info.folder);
        let faults = table.info.workers().try_map(&self.returning, |add| check::fault(table, add, false))?;
        let mut faults = faults.into_iter().flatten();
        if let Some((_, first)) = faults.next() {
            let others = Some(faults.count() as u64)
                .filter(|more| *more > 0)
                .map(|more| format!(" So it is with {} more.", counted(more, "file")));
            return Err(Error::refused(format!(
                "{subject} needs a file that is lost, perhaps to a vacuum: {first}{}",
                others.unwrap_or_default()
            ))
            .unchanged());
        }
        let live: HashSet<Location> =
            head.live.values().filter_map(|add| add.locations(folder).ok()).flatten().collect();
        let mut needed = self.returning.iter().map(|add| add.locations(folder)).collect::<Result<Vec<_>>>()?.concat();
        needed.retain(|file| !live.contains(file));
        let resolver = Resolver::default();
        let removals = if needed.is_empty() { Removals::default() } else { Removals::of(table, &resolver)? };
        let oldest_safe_ms = table.now_ms().saturating_sub(head.file_retention_ms()?);
        let mut expired = HashSet::new();
        for file in needed {
            if removals.of_file(&resolver.entry(&file)?).is_none_or(|at_ms| at_ms <= oldest_safe_ms) {
                expired.insert(file);
            }
        }
        Ok(expired)
    }

    pub(super) fn fingerprint(&self) -> Fingerprint {
        let mut fingerprint = Fingerprint::default();
        for (sign, files) in [('+', &self.returning), ('-', &self.leaving)] {
            files.iter().for_each(|add| fingerprint.add(format!("{sign}{:?}", add.key())));
        }
        fingerprint
    }

    pub(super) fn files(&self) -> Vec<PlannedFile> {
        let paths =
            |files: &[Arc<Add>]| files.iter().map(|add| (add.key().0, add.live_rows())).collect::<HashMap<_, _>>();
        let (returning, leaving) = (paths(&self.returning), paths(&self.leaving));
        let planned = |add: &Arc<Add>, fate: &str, rows| PlannedFile {
            path: add.key().0,
            fate: fate.to_owned(),
            bytes: add.size,
            rows,
            modified_ms: None,
        };
        let back = self.returning.iter().map(|add| match leaving.get(&add.key().0) {
            Some(before) => planned(
                add,
                "gets its earlier deletion vector",
                before.zip(add.live_rows()).map(|(before, after)| before.abs_diff(after)),
            ),
            None => planned(add, "returns", add.live_rows()),
        });
        let gone = self.leaving.iter().filter(|add| !returning.contains_key(&add.key().0));
        back.chain(gone.map(|add| planned(add, "leaves the table", add.live_rows()))).collect()
    }

    pub(super) fn figures(&self, head: &Snapshot) -> Vec<Figure> {
        let sum = |files: &mut dyn Iterator<Item = &Arc<Add>>, read: fn(&Add) -> Option<u64>| -> Option<u64> {
            files.map(|add| read(add)).try_fold(0, |sum: u64, more| sum.checked_add(more?))
        };
        let figure = |label, read: fn(&Add) -> Option<u64>, show: fn(u64) -> String| {
            let before = sum(&mut head.live.values(), read)?;
            let after = before
                .checked_add(sum(&mut self.returning.iter(), read)?)?
                .checked_sub(sum(&mut self.leaving.iter(), read)?)?;
            let note =
                if label == "Size" { "of the live files".to_owned() } else { text::signed(difference(before, after)) };
            Some(Figure::new(label, format!("{} → {}", show(before), show(after)), note))
        };
        let all = [
            figure("Rows", Add::live_rows, text::count),
            figure("Data files", |_| Some(1), text::count),
            figure("Size", |add| Some(add.size), text::bytes),
        ];
        all.into_iter().flatten().collect()
    }

    pub(super) fn warnings(&self) -> Vec<Warning> {
        let streams = Warning::new(
            "Streams that read this table will notice.",
            "To them, returning files are new rows, and leaving ones are a change that stops the stream unless it is set to skip those.",
        );
        Vec::from_iter((!self.is_empty()).then_some(streams))
    }

    pub(super) fn checks() -> Vec<String> {
        vec!["Every file and deletion vector that returns exists, and comes back as a copy if its tombstone has outlived the table's retention; checked again before the commit".to_owned()]
    }

    /// `done` is the receipt's summary, up to the new version.
    pub(super) fn proposal(
        &self,
        table: &Table,
        operation: &'static str,
        done: &str,
        metadata: Option<Metadata>,
        edits: Vec<Edit>,
    ) -> Proposal {
        let (version, now_ms) = (table.head.version + 1, table.now_ms());
        let change = past::change(&[self.returning.clone(), self.leaving.clone()], None).unwrap_or_default();
        let bytes = |files: &[Arc<Add>]| files.iter().map(|add| add.size).fold(0, u64::saturating_add);
        let (added_files, removed_files) = (self.returning.len() as u64, self.leaving.len() as u64);
        Proposal {
            operation,
            parameters: Vec::new(),
            metrics: vec![
                ("numRestoredFiles", added_files),
                ("restoredFilesSize", bytes(&self.returning)),
                ("numRemovedFiles", removed_files),
                ("removedFilesSize", bytes(&self.leaving)),
            ],
            adds: self.returning.iter().map(|add| Add { data_change: true, ..Add::clone(add) }).collect(),
            removes: self.leaving.iter().map(|add| add.removal(now_ms, true)).collect(),
            metadata,
            receipt: Receipt {
                summary: format!("{done}, as version {version}. To undo it, restore version {}.", version - 1),
                figures: self.figures(&table.head),
                warnings: Vec::new(),
                metadata_file: None,
                detail: ReceiptDetail::Change {
                    snapshot: Some(SnapshotId(version)),
                    edits,
                    added_files,
                    added_rows: change.added_rows,
                    removed_files,
                    removed_rows: change.removed_rows,
                },
            },
        }
    }
}
