//! Commits a change of rows. Each attempt judges only what has landed since the one before, and writes again only
//! what that has outdated.

use std::collections::{HashMap, HashSet};

use lakeward_gc::Staging;
use lakeward_model::{Error, Preview, Receipt, Result};
use lakeward_storage::Monitor;
use lakeward_table::{
    merge::{Merged, Part, Source},
    plan::Provenance,
};

use super::{
    column::Restoring,
    source::{File, Rows},
    write::{self, Thinning},
};
use crate::{
    Table,
    commit::commit,
    deletes::DeleteIndex,
    inventory::Inventory,
    manifest::{DataFile, Entry},
    ops::{Draft, restore::with_own_deletes, snapshot_change::operation},
    producer::{NewSnapshot, Producer},
};

pub(super) struct RowCommit {
    pub(super) rows: Rows,
    pub(super) merged: Merged<File>,
    /// The state that the arriving rows are from.
    pub(super) start: Option<i64>,
    /// For the snapshot's summary.
    pub(super) mark: (&'static str, String),
    /// The receipt's summary, without its end.
    pub(super) done: String,
    pub(super) column: Option<Restoring>,
}

/// What has been written to take rows out of their files, by the files' paths.
type Thinned = HashMap<String, (Part<File>, DataFile)>;

impl RowCommit {
    pub(super) fn thinning(&self) -> Result<Thinning> {
        Ok(Thinning::of(&self.rows.table, self.rows.snapshot(self.rows.head())?))
    }

    pub(super) fn draft(self, mut preview: Preview) -> Result<Draft> {
        let (change, thinning) = (&self.merged.change, self.thinning()?);
        if self.merged.question.is_none() {
            let start = self.start.map(|id| self.rows.snapshot(id)).transpose()?;
            write::ensure_writable(&self.rows, change, thinning, start)?;
            removed(&self.rows, &change.leaving, thinning)?;
        }
        self.merged.describe(&mut preview);
        let (mut fingerprint, rows) = (self.merged.fingerprint(), self.merged.rows());
        fingerprint.add(format!("{} {:?}", self.rows.branch, self.mark));
        let basis = self.rows.head();
        let apply = move |base: &Table, provenance, monitor: &dyn Monitor| {
            Staging::run(base.writable_store(), |staging| self.apply(base, provenance, staging, monitor))
        };
        Ok(Draft { rows, ..Draft::new(basis, fingerprint, preview, apply) })
    }

    fn apply(
        mut self,
        base: &Table,
        mut summary: Provenance,
        staging: &Staging,
        monitor: &dyn Monitor,
    ) -> Result<Receipt> {
        summary.insert(self.mark.0.to_owned(), self.mark.1.clone());
        let (thinning, mut thinned) = (self.thinning()?, Thinned::new());
        monitor.step("Judging the commits since the plan", 0);
        let (rows, _) = self.catch_up(&base.reload()?)?;
        let start = self.start.map(|id| self.rows.snapshot(id)).transpose()?;
        let arriving = write::arriving(&self.rows, &self.merged.change, start, staging, monitor)?;
        let kept = self.merged.change.leaving.iter().map(|part| part.live.len() - part.rows.len());
        monitor.step("Taking rows out of their files", if thinning == Thinning::Rewrite { kept.sum() } else { 0 });
        self.thin(&rows, thinning, &mut thinned, staging, monitor)?;

        let mut producing: Option<(Producer<'_>, [Vec<DataFile>; 2])> = None;
        let attempt = commit(base, monitor, |latest, at_ms| {
            let (rows, has_moved) = self.catch_up(latest)?;
            let mut updates =
                self.column.as_ref().map(|column| column.updates(latest)).transpose()?.unwrap_or_default();
            if self.merged.change.is_empty() {
                return Ok((updates, self.merged.receipt(format!("{}.", self.done), None, [0, 0])));
            }
            if has_moved || producing.is_none() {
                self.thin(&rows, thinning, &mut thinned, staging, monitor)?;
                let mut added: Vec<_> =
                    arriving.iter().chain(thinned.values().map(|(_, file)| file)).cloned().collect();
                added.sort_by(|a, b| a.identity().cmp(&b.identity()));
                let files = [added, removed(&rows, &self.merged.change.leaving, thinning)?];
                if let Some((outdated, _)) = producing.take_if(|(_, earlier)| *earlier != files) {
                    outdated.abandon(base);
                }
                producing.get_or_insert_with(|| {
                    let [added, removed] = files.clone();
                    let operation =
                        operation(added.iter().any(DataFile::is_data), !self.merged.change.leaving.is_empty());
                    let empty = NewSnapshot::new(operation, &rows.branch, summary.clone());
                    (Producer::new(NewSnapshot { added, removed, ..empty }, staging), files)
                });
            }
            let Some((producer, files)) = &mut producing else {
                return Err(Error::failed("No snapshot was prepared."));
            };
            updates.extend(producer.updates(&rows.table, at_ms)?);
            let done = format!("{}, in snapshot {}.", self.done, producer.id);
            Ok((updates, self.merged.receipt(done, Some(producer.id), files.each_ref().map(Vec::len))))
        })?;
        Ok(attempt.receipt())
    }

    /// Also says whether any commit since did more than append.
    fn catch_up(&mut self, latest: &Table) -> Result<(Rows, bool)> {
        let rows = match &self.column {
            Some(column) => self.rows.moved_on(&column.applied_to(latest)?)?,
            None => self.rows.moved_on(latest)?,
        };
        let has_moved = self.merged.change.catch_up(&rows)?;
        if has_moved && self.column.is_some() {
            return Err(Error::stale_plan("Another commit has rewritten or deleted rows"));
        }
        Ok((rows, has_moved))
    }

    fn thin(
        &self,
        rows: &Rows,
        thinning: Thinning,
        thinned: &mut Thinned,
        staging: &Staging,
        monitor: &dyn Monitor,
    ) -> Result<()> {
        let parts: HashMap<&str, &Part<File>> =
            self.merged.change.leaving.iter().filter(|part| !part.is_whole()).map(|part| (&*part.path, part)).collect();
        let holds = |was: &Part<File>| {
            parts
                .get(&*was.path)
                .is_some_and(|is| is.rows == was.rows && (thinning == Thinning::PositionDeletes || is.live == was.live))
        };
        // Vectors share one file, so they stand or fall together.
        let all_hold = thinning != Thinning::DeletionVector || thinned.values().all(|(was, _)| holds(was));
        let outdated: Vec<_> = thinned.extract_if(|_, (was, _)| !all_hold || !holds(was)).collect();
        rows.table.withdraw(staging, outdated.iter().map(|(_, (_, file))| file.path.as_str()));
        let missing: Vec<&Part<File>> = parts.into_values().filter(|part| !thinned.contains_key(&*part.path)).collect();
        let written = write::thinned(rows, &missing, thinning, staging, monitor)?;
        thinned
            .extend(missing.into_iter().zip(written).map(|(part, file)| (part.path.to_string(), (part.clone(), file))));
        Ok(())
    }
}

/// The files that go: those which lose all their rows or are written again, and the deletes that new vectors replace.
fn removed(rows: &Rows, leaving: &[Part<File>], thinning: Thinning) -> Result<Vec<DataFile>> {
    if leaving.is_empty() {
        return Ok(Vec::new());
    }
    let parts: HashMap<&str, &Part<File>> = leaving.iter().map(|part| (&*part.path, part)).collect();
    let is_leaving = |entry: &Entry| Ok(parts.contains_key(&*entry.file.path));
    let head = Inventory::with_all_deletes(&rows.table, Some(rows.snapshot(rows.head())?), is_leaving)?;
    let (entries, mut seen): (Vec<&Entry>, _) =
        (head.data().filter(|entry| parts.contains_key(&*entry.file.path)).collect(), HashSet::new());
    if let Some(twice) = entries.iter().find(|entry| !seen.insert(&entry.file.path)) {
        return Err(Error::refused(format!(
            "{} was added more than once, so its rows cannot leave one at a time. Compact its partition first.",
            twice.file.path
        )));
    }
    if entries.len() != parts.len() {
        return Err(Error::stale_plan("Another commit has removed one of the files"));
    }
    let goes = |entry: &&Entry| thinning == Thinning::Rewrite || parts[&*entry.file.path].is_whole();
    let (going, staying): (Vec<&Entry>, Vec<&Entry>) = entries.into_iter().partition(goes);
    let deletes = DeleteIndex::new(&head, &rows.table.metadata);
    let mut files = with_own_deletes(&head, &deletes, &going);
    for entry in staying.into_iter().filter(|_| thinning == Thinning::DeletionVector) {
        let own = deletes
            .applicable(entry)
            .positional()
            .filter(|delete| delete.file.target.as_ref() == Some(&entry.file.path))
            .collect::<Vec<_>>();
        files.extend(own.into_iter().map(|delete| delete.file.clone()));
    }
    Ok(files)
}
