//! An erasure's second step: deletes the files that hold its rows, and searches all that is left.

use std::collections::{BTreeMap, HashSet};

use lakeward_gc::{Erasing, Garbage, Guard, Strays};
use lakeward_model::{Error, FileTally, Result, text::counted};
use lakeward_storage::{Location, StoredEntry, lock};
use lakeward_table::erase::{self, Findings, Finishing, Searched, Verdict};

use super::{
    commit::{self, Notes},
    search::Search,
    strays::{Found, earlier_versions},
    survey::Survey,
};
use crate::{Table, ops::orphans, references::References};

pub(crate) fn finish(base: &Table, finishing: &Finishing<'_>) -> Result<Searched> {
    let Finishing { annotations, monitor, settled_ms, .. } = *finishing;
    let notes = finishing.notes.map(serde_json::from_str::<Notes>).transpose();
    let mut notes = notes.map_err(|cause| Error::damaged("the erasure's notes", cause))?.unwrap_or_default();
    let (search, guard) = (Search::new(base, finishing.condition, true)?, Guard::new(annotations));
    monitor.step("Reading every file of the table", 0);
    let survey = Survey::of(base, &search)?;
    if !survey.data.is_empty() || !survey.deletes.is_empty() {
        return Ok(Searched::written_since());
    }
    survey.ensure_permitted(base, annotations, &search)?;
    // An earlier try may have noted a commit that did not land.
    notes.expired.retain(|id| base.metadata.snapshot(*id).is_none());
    // The first commit had to name what it removed, and a partition's value with it.
    let cleared_ms = if survey.needs_commit() {
        notes.cleared_ms = Some(base.now_ms());
        let receipt = |main| Findings::default().receipt(main);
        commit::apply(base, annotations, (&search, &survey), &finishing.provenance, (monitor, &mut notes), receipt)?;
        base.now_ms()
    } else {
        notes.cleared_ms.unwrap_or(settled_ms)
    };

    monitor.step("Searching old metadata, orphans and quarantines", 0);
    let mut erasing = Erasing { guard: &guard, traces: &search.traces, monitor, deleted_files: 0 };
    let found = Found::in_table(base, &search, &guard, annotations, &notes.expired)?;
    delete(base, found, &notes, [settled_ms, cleared_ms], &mut erasing)?;

    monitor.step("Searching what is left", 0);
    let table = base.reload()?;
    if Survey::of(&table, &search)?.needs_commit() {
        let why = "Matching rows were written while the table was searched. Stop what writes them, and erase again.";
        return Ok(Searched {
            remaining: Some(why.to_owned()),
            deleted_files: erasing.deleted_files,
            ..Searched::default()
        });
    }
    let left = Found::in_table(&table, &search, &guard, annotations, &notes.expired)?;
    Ok(Searched { deleted_files: erasing.deleted_files, ..searched(&table, &search, left, &notes, settled_ms)? })
}

/// `settled_ms` is for files that a writer may yet commit, and for metadata files of the table's own line.
fn delete(table: &Table, found: Found, notes: &Notes, settled_ms: [i64; 2], erasing: &mut Erasing<'_>) -> Result<()> {
    let Found { versions, orphans, quarantines } = found;
    let garbage = |files: Strays| Vec::from_iter(files.going.iter().map(|(file, _)| Garbage::from(file)));
    let (versions_too, orphans): (Vec<_>, Vec<_>) =
        orphans.into_iter().partition(|(file, _)| crate::catalog::is_metadata_file(file.location.name()));
    let (now_ms, store) = (table.now_ms(), table.writable_store());
    let mut files = garbage(Strays::sort(orphans, settled_ms[0], now_ms));
    files.extend(garbage(Strays::sort(versions_too, settled_ms[1], now_ms)));
    files.extend(garbage(Strays::sort(versions, i64::MAX, now_ms)));
    let listed: HashSet<Location> = files.iter().map(|file| file.location.clone()).collect();
    let in_use = References::of(&table.reload()?)?.present;
    let known = notes
        .unreachable
        .iter()
        .filter(|file| store.may_write(file) && !listed.contains(file) && !in_use.contains(file));
    let known = table.workers().try_map(known, |file| store.entry(file.clone()))?;
    files.extend(known.iter().flatten().map(Garbage::from));

    let (guard, wanted) = (erasing.guard, Vec::from_iter(files.iter().map(|file| file.location.clone())));
    erasing.delete(&store, files, || {
        let (latest, orphans) = orphans::unreferenced(table, guard, true)?;
        let in_use = References::of(&latest)?.present;
        let apart = wanted.into_iter().filter(|file| !file.is_within(&table.paths.folder) && !in_use.contains(file));
        Ok(orphans.into_iter().chain(earlier_versions(&latest)?).map(|file| file.location).chain(apart).collect())
    })?;
    table.own_folders().iter().try_for_each(|folder| erasing.remove_folders(&store, folder))?;

    for (batch, copies) in quarantines {
        let (store, copies) = (batch.store(table), garbage(Strays::sort(copies, i64::MAX, now_ms)));
        let unneeded = copies.iter().map(|file| file.location.clone()).collect();
        erasing.delete(&store, copies, || Ok(unneeded))?;
        erasing.remove_folders(&store, &batch.folder)?;
        batch.forget_missing(table)?;
    }
    Ok(())
}

fn searched(table: &Table, search: &Search, left: Found, notes: &Notes, settled_ms: i64) -> Result<Searched> {
    let mut kinds = BTreeMap::<&str, (u64, u64)>::new();
    let mut count = |kind, bytes| {
        let (files, sum) = kinds.entry(kind).or_default();
        (*files, *sum) = (*files + 1, *sum + bytes);
    };
    let snapshots = Vec::from_iter(&table.metadata.snapshots);
    let (mut seen, unread) = (HashSet::new(), lock(&search.unread));
    for manifest in crate::references::distinct_manifests(table, &snapshots)?.values() {
        count("manifests", manifest.length);
        for entry in table.outline(manifest)?.iter().filter(|entry| entry.is_live()) {
            if !unread.contains(&entry.file.path) && seen.insert(entry.file.path.clone()) {
                count(if entry.file.is_data() { "data files" } else { "delete files" }, entry.file.bytes);
            }
        }
    }
    let copies = Vec::from_iter(left.quarantines.into_iter().flat_map(|(_, copies)| copies));
    let lists: [(&str, Vec<(StoredEntry, Verdict)>); 3] =
        [("old metadata files", left.versions), ("orphan files", left.orphans), ("quarantined files", copies)];
    for (kind, files) in &lists {
        files.iter().filter(|(_, verdict)| *verdict == Verdict::Clean).for_each(|(file, _)| count(kind, file.bytes));
    }
    let strays = Strays::sort(lists.into_iter().flat_map(|(_, files)| files), settled_ms, table.now_ms());

    let mut blind_spots = Vec::from_iter(erase::Strays::blind_spot(strays.unreadable));
    if notes.outside > 0 {
        let files = counted(notes.outside, "file");
        blind_spots
            .push(format!("The matching rows in {files} outside the table's folders, which Lakeward did not delete."));
    }
    if !unread.is_empty() {
        let files = counted(unread.len() as u64, "file");
        blind_spots.push(format!("{files} in a format that Lakeward cannot read, ruled out by statistics alone."));
    }
    for folder in table.own_folders().into_iter().filter(|folder| !folder.overlaps(&table.paths.folder)) {
        blind_spots.push(format!("Orphans in {folder}, which other tables may use too."));
    }
    let tally = |(kind, (files, bytes)): (&str, _)| FileTally { kind: kind.to_owned(), files, bytes };
    Ok(Searched {
        remaining: strays.remaining(),
        deleted_files: 0,
        metadata_file: table.metadata_file(),
        files: kinds.into_iter().map(tally).collect(),
        blind_spots,
    })
}
