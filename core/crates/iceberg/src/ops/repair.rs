//! Drops the entries of data files that no longer exist, so that the rest of the table can be read.

use std::collections::{BTreeSet, HashSet};

use lakeward_gc::Staging;
use lakeward_model::{
    Error, PlanDetail, Result,
    text::{self, counted},
};
use lakeward_storage::Location;

use super::{
    Draft, Fingerprint, preview,
    restore::with_own_deletes,
    snapshot_change::{commit_change, planned},
};
use crate::{
    Table,
    deletes::DeleteIndex,
    inventory::{Inventory, totals},
    manifest::{DataFile, Entry},
    producer::NewSnapshot,
    spec::snapshot::REPAIR,
};

const TITLE: &str = "Drop dead entries";

pub(super) fn plan(table: &Table, branch: Option<&str>) -> Result<Draft> {
    let (branch, _) = table.metadata.branch(branch)?;
    let (dead, data_files) = dead_entries(table, branch)?;
    if dead.is_empty() {
        return Ok(Draft::nothing(0, TITLE, format!("Every file at the head of {branch} exists.")));
    }
    let mut fingerprint = Fingerprint::default();
    fingerprint.add(branch);
    dead.iter().for_each(|file| fingerprint.add(&file.path));
    let lost = totals(&dead);
    let entries =
        format!("{} dead {}", text::count(dead.len() as u64), if dead.len() == 1 { "entry" } else { "entries" });
    let summary = format!(
        "Branch {branch} would get a new snapshot without {entries}. Older snapshots stay damaged until they expire."
    );
    let detail = PlanDetail::of_files(dead.iter().map(|file| planned(file, "its entry is dropped")));
    let mut preview = preview(TITLE, summary, detail);
    preview.confirm_label = format!("Drop {entries}");
    preview.add_figure("Data files", text::transition(data_files, data_files - lost.data_files), "no file is deleted");
    preview.add_figure("Rows given up", text::count(lost.rows), "as the manifests record them");
    if lost.data_files > 0 {
        let detail =
            "If a backup, a quarantine or an earlier snapshot has those files or rows, bring them back instead.";
        preview.warn(format!("The table would give up on {}.", counted(lost.rows, "row")), detail);
    }
    if lost.data_files == data_files {
        preview.warn("Every data file is missing.", "The branch would have no rows left.");
    }
    preview.add_check("The files are still missing at the commit");
    preview.add_check("No delete is dropped that applies to a remaining file");
    let branch = branch.to_owned();
    Ok(Draft::new(0, fingerprint, preview, move |base, mut summary, monitor| {
        summary.insert(REPAIR.to_owned(), "true".to_owned());
        let change = NewSnapshot { removed: dead.clone(), ..NewSnapshot::new("delete", &branch, summary) };
        let validate = |latest: &Table| match dead_entries(latest, &branch)? {
            (now, _) if now == dead => Ok(()),
            _ => Err(Error::stale("Other files are missing now than when the plan was made.").unchanged()),
        };
        Staging::run(base.writable_store(), |staging| {
            commit_change(base, staging, monitor, change, &format!("Dropped {entries}"), validate)
        })
    }))
}

impl Table {
    /// Refuses to take files for lost whose whole storage is away, as when a volume is not mounted.
    pub(crate) fn ensure_storage_present<'a>(&self, missing: impl Iterator<Item = &'a str>) -> Result<()> {
        let data_folder = self.paths.locate(&self.write_folder("data")).ok();
        let mut folders = BTreeSet::new();
        for path in missing {
            let file = self.paths.locate(path)?;
            if !file.is_remote()
                && let Some(link) = file.as_path().ancestors().find(|place| place.is_symlink() && !place.exists())
            {
                return Err(Error::refused(format!(
                    "{} is a link that leads nowhere, as when a volume is not mounted, so its files may not be lost. \
                     Mount it or, if they are gone for good, remove the link.",
                    link.display()
                )));
            }
            folders.insert(
                data_folder.clone().filter(|folder| file.is_within(folder)).unwrap_or_else(|| above_partitions(&file)),
            );
        }
        for folder in folders {
            if self.store().children(&folder)?.is_empty() {
                return Err(Error::refused(format!(
                    "{folder} is absent or empty, as when a volume is not mounted, so its files may not be lost. \
                     Mount it or, if they are gone for good, put any file into that folder and then repair the table."
                )));
            }
        }
        Ok(())
    }
}

/// The folder that an imported file lies in, without those that are named after its partition.
fn above_partitions(file: &Location) -> Location {
    let mut folders = std::iter::successors(file.parent(), Location::parent);
    folders.find(|folder| !folder.name().contains('=')).unwrap_or_else(|| file.clone())
}

/// Also the number of data files at the head.
fn dead_entries(table: &Table, branch: &str) -> Result<(Vec<DataFile>, u64)> {
    let instead = "Restore that file, or roll back to the newest whole snapshot, which `lakeward check` names.";
    let inventory = Inventory::whole(table, table.metadata.branch(Some(branch))?.1)
        .map_err(|cause| Error::refused(format!("{cause} So it is not known which files the table has. {instead}")))?;
    let live: Vec<&Entry> = inventory.live().map(|listed| listed.entry).collect();
    let absent = table.workers().try_map(&live, |entry| {
        Ok(table.store().head(&table.paths.locate(&entry.file.path)?)?.is_none().then_some(*entry))
    });
    let (data, deletes): (Vec<_>, Vec<_>) = absent?.into_iter().flatten().partition(|entry| entry.file.is_data());

    table.ensure_storage_present(data.iter().chain(&deletes).map(|entry| entry.file.path.as_str()))?;

    let index = DeleteIndex::new(&inventory, &table.metadata);
    let gone: HashSet<_> = data.iter().map(|entry| &entry.file.path).collect();
    let needed = index.applying_to(inventory.data().filter(|entry| !gone.contains(&entry.file.path)));
    let needed: HashSet<_> = needed.into_iter().map(|delete| delete.file.identity()).collect();
    if let Some(delete) = deletes.iter().find(|delete| needed.contains(&delete.file.identity())) {
        return Err(Error::refused(format!(
            "The delete file {} is missing, and dropping its entry would bring deleted rows back. {instead}",
            delete.file.path
        )));
    }
    let mut dead = with_own_deletes(&inventory, &index, &data);
    dead.extend(deletes.into_iter().map(|delete| delete.file.clone()));
    dead.sort_by(|a, b| a.identity().cmp(&b.identity()));
    dead.dedup_by(|a, b| !a.is_data() && a == b);
    Ok((dead, inventory.totals().data_files))
}
