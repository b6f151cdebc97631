//! The files in which two snapshots differ, and from those the rows.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
    ops::ControlFlow,
};

use lakeward_model::Result;
use lakeward_rows::{Differ, Side, held_when_open};
use roaring::RoaringTreemap;

use super::{Reader, Scan, only};
use crate::{
    data::Flow,
    deletes::{Deletes, OpenFile},
    manifest::{Entry, ManifestFile},
    spec::snapshot::Snapshot,
};

pub(crate) struct ChangedFiles<'a> {
    before: Scan<'a>,
    after: Scan<'a>,
    /// Data files that only one side has.
    pub(crate) lone: Vec<(Side, Entry)>,
    /// Data files that both have, but under different deletes.
    pub(crate) shared: Vec<Entry>,
    /// Of the data files, and of the delete files that apply to them.
    pub(crate) files: u64,
    pub(crate) bytes: u64,
}

impl<'a> ChangedFiles<'a> {
    /// Only files that may hold rows which match the reader's filter count.
    pub(crate) fn new(reader: &'a Reader<'a>, before: Option<&Snapshot>, after: &Snapshot) -> Result<Self> {
        let (before, after) = (Scan::new(reader, before)?, Scan::new(reader, Some(after))?);
        let (old, new) = (before.deletes(), after.deletes());
        let same_deletes = delete_entries(&before) == delete_entries(&after);
        let [removed, added] = [(&before, &after), (&after, &before)].map(|(own, other)| {
            let key = |manifest: &ManifestFile| (manifest.path.clone(), manifest.sequence_number);
            let skipped: HashSet<_> = other.manifests.iter().filter(|_| same_deletes).map(key).collect();
            own.files_in(own.manifests.iter().filter(|manifest| !skipped.contains(&key(manifest))).collect())
        });

        // A path that is listed twice counts twice.
        let mut unmatched: HashMap<_, Vec<Entry>> = HashMap::new();
        let key = |entry: &Entry| (entry.file.path.clone(), entry.file.partition.clone(), entry.sequence());
        removed?.into_iter().for_each(|entry| unmatched.entry(key(&entry)).or_default().push(entry));
        let (mut lone, mut shared) = (Vec::new(), Vec::new());
        for entry in added? {
            if unmatched.get_mut(&key(&entry)).and_then(Vec::pop).is_none() {
                lone.push((Side::After, entry));
                continue;
            }
            let (was, is) = (old.index.applicable(&entry), new.index.applicable(&entry));
            if !was.same_equality(&is)
                || (!was.same_positional(&is) && old.positions(&was, &entry)? != old.positions(&is, &entry)?)
            {
                shared.push(entry);
            }
        }
        lone.extend(unmatched.into_values().flatten().map(|entry| (Side::Before, entry)));
        // So that each partition's deletes are loaded once.
        lone.sort_by(|(_, a), (_, b)| (&a.file.partition, &a.file.path).cmp(&(&b.file.partition, &b.file.path)));
        shared.sort_by(|a, b| a.file.partition.cmp(&b.file.partition));

        let on = |side: Side| lone.iter().filter(move |(own, _)| *own == side).map(|(_, entry)| entry).chain(&shared);
        let deletes = [old.index.applying_to(on(Side::Before)), new.index.applying_to(on(Side::After))];
        let all = deletes.into_iter().flatten().chain(on(Side::Before)).chain(on(Side::After));
        let read: HashMap<_, u64> = all.map(|entry| (entry.file.identity(), entry.file.content_bytes())).collect();
        let (files, bytes) = (read.len() as u64, read.into_values().fold(0, u64::saturating_add));
        drop((old, new));
        Ok(Self { before, after, lone, shared, files, bytes })
    }

    /// Before and after.
    pub(crate) fn deletes(&self) -> [Deletes<'_>; 2] {
        [self.before.deletes(), self.after.deletes()]
    }

    pub(crate) fn has_row_ids(&self) -> bool {
        self.lone.iter().map(|(_, entry)| entry).chain(&self.shared).all(|entry| entry.file.first_row_id.is_some())
    }

    /// `reader` has the same filter as the one that chose the files.
    pub(crate) fn feed(&self, reader: &Reader<'_>, differ: &mut Differ) -> Result<()> {
        let (old, new) = (self.before.deletes(), self.after.deletes());
        for (side, deletes) in [(Side::Before, &old), (Side::After, &new)] {
            let own = Vec::from_iter(self.lone.iter().filter(|(own, _)| *own == side).map(|(_, entry)| entry));
            let _ = reader.read_all(&own, deletes, |_, rows| differ.push(side, &rows).map(ControlFlow::Continue))?;
        }
        let open = |entry: &Entry| Ok((old.open(entry)?, new.positions(&new.index.applicable(entry), entry)?));
        let feed = |entry: &Entry, opened| feed_shared(reader, entry, opened, [&old, &new], differ);
        reader.table.ahead().each(&self.shared, |entry| held_when_open(entry.file.bytes), open, feed).map(drop)
    }
}

/// A delete file that is committed again reaches further, by its new sequence number.
fn delete_entries<'a>(scan: &'a Scan<'_>) -> HashSet<(impl Eq + Hash + use<'a>, i64)> {
    scan.delete_files.live().map(|listed| (listed.entry.file.identity(), listed.entry.sequence())).collect()
}

/// Reads the file once, and passes on just the rows that are live on one side alone.
fn feed_shared(
    reader: &Reader<'_>,
    entry: &Entry,
    (opened, deleted_now): (OpenFile, RoaringTreemap),
    [old, new]: [&Deletes<'_>; 2],
    differ: &mut Differ,
) -> Flow {
    let (was, is) = (old.with_positions(entry, opened.positions)?, new.with_positions(entry, deleted_now)?);
    let changed = &was.positions ^ &is.positions;
    let same_keys = old.index.applicable(entry).same_equality(&new.index.applicable(entry));
    let within = changed
        .min()
        .zip(changed.max())
        .filter(|_| same_keys)
        .map_or(0..entry.file.rows, |(first, last)| first..last + 1);
    reader.read_marked(entry, opened.stored, within, [&was, &is], |rows, [was_live, is_live]| {
        differ.push(Side::Before, &only(&rows, &was_live & &!&is_live)?)?;
        differ.push(Side::After, &only(&rows, &is_live & &!&was_live)?).map(ControlFlow::Continue)
    })
}
