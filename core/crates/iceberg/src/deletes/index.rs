//! Which delete files apply to a data file, by their metadata alone.

use std::collections::{BTreeSet, HashMap, HashSet};

use lakeward_model::FileContent;

use crate::{
    data::is_readable,
    inventory::Inventory,
    manifest::Entry,
    spec::{metadata::TableMetadata, partition::Partition},
};

/// Every list is ordered by sequence number.
#[derive(Default)]
pub(crate) struct DeleteIndex<'a> {
    /// Position deletes and vectors for one data file, by its path.
    targeted: HashMap<&'a str, Vec<&'a Entry>>,
    /// A target taken from bounds may be a truncated path, so paths are also looked up cut to these lengths.
    target_lengths: BTreeSet<usize>,
    /// Position delete files that may have several targets.
    shared: HashMap<&'a Partition, Vec<&'a Entry>>,
    /// Those under `None` apply in every partition.
    equality: HashMap<Option<&'a Partition>, Vec<&'a Entry>>,
    has_unreadable: bool,
}

/// The deletes in whose scope one data file lies.
pub(crate) struct Applicable<'a> {
    path: &'a str,
    /// More than one is an error.
    pub(super) vectors: Vec<&'a Entry>,
    /// Position delete files that name it.
    targeted: Vec<&'a Entry>,
    shared: &'a [&'a Entry],
    /// Those for every partition, and those for its own.
    pub(crate) equality: [&'a [&'a Entry]; 2],
}

impl<'a> DeleteIndex<'a> {
    pub(crate) fn new(inventory: &'a Inventory, metadata: &TableMetadata) -> Self {
        let mut deletes: Vec<&Entry> =
            inventory.live().map(|listed| listed.entry).filter(|entry| !entry.file.is_data()).collect();
        deletes.sort_by_key(|entry| (entry.sequence(), entry.file.identity()));
        let mut index = Self::default();
        for entry in deletes {
            let file = &entry.file;
            index.has_unreadable |= is_unreadable(entry);
            match (file.content, &file.target) {
                (FileContent::EqualityDeletes, _) => {
                    let global = is_global(metadata, &file.partition);
                    index.equality.entry((!global).then_some(&file.partition)).or_default().push(entry);
                }
                (_, Some(target)) => {
                    index.target_lengths.insert(target.len());
                    index.targeted.entry(target).or_default().push(entry);
                }
                (_, None) => index.shared.entry(&file.partition).or_default().push(entry),
            }
        }
        index
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.targeted.is_empty() && self.shared.is_empty() && self.equality.is_empty()
    }

    pub(crate) fn applicable<'s>(&'s self, data: &'s Entry) -> Applicable<'s> {
        let (path, partition, sequence) = (data.file.path.as_str(), &data.file.partition, data.sequence());
        let named =
            |length: usize| path.get(..length).and_then(|name| self.targeted.get(name)).into_iter().flatten().copied();
        let by_prefix = self.target_lengths.range(..path.len()).flat_map(|length| named(*length));
        let by_prefix = by_prefix.filter(|delete| {
            delete.file.content == FileContent::PositionDeletes && delete.file.partition == *partition
        });
        let own = named(path.len()).chain(by_prefix).filter(|delete| delete.sequence() >= sequence);
        let (vectors, targeted) = own.partition(|delete| delete.file.content == FileContent::DeletionVector);
        Applicable {
            path,
            vectors,
            targeted,
            shared: from(self.shared.get(partition).map_or(&[], Vec::as_slice), sequence),
            equality: [None, Some(partition)].map(|scope| from(self.equality_in(scope), sequence.saturating_add(1))),
        }
    }

    pub(crate) fn equality_in<'s>(&'s self, scope: Option<&'s Partition>) -> &'s [&'s Entry] {
        self.equality.get(&scope).map_or(&[], Vec::as_slice)
    }

    /// A delete file that applies to `data` and whose format Lakeward cannot read.
    pub(crate) fn unreadable_for<'s>(&'s self, data: &'s Entry) -> Option<&'s Entry> {
        self.has_unreadable.then(|| self.applicable(data).all().find(|delete| is_unreadable(delete)))?
    }

    /// The deletes in whose scope any of these data files lies, those that a vector supersedes among them.
    pub(crate) fn applying_to<'s>(&'s self, data: impl IntoIterator<Item = &'s Entry>) -> Vec<&'s Entry> {
        let (mut seen, mut applying) = (HashSet::new(), Vec::new());
        let mut is_new = |delete: &&'s Entry| seen.insert(std::ptr::from_ref(*delete));
        for entry in data {
            let Applicable { vectors, targeted, shared, equality: [global, own], .. } = self.applicable(entry);
            applying.extend(vectors.into_iter().chain(targeted).filter(&mut is_new));
            // What applies of an ordered list is always its end.
            for list in [shared, global, own] {
                applying.extend(list.iter().copied().take_while(&mut is_new));
            }
        }
        applying
    }

    /// All the other deletes.
    pub(crate) fn dangling<'s>(&'s self, data: impl IntoIterator<Item = &'s Entry>) -> Vec<&'s Entry> {
        let needed: HashSet<_> = self.applying_to(data).into_iter().map(std::ptr::from_ref).collect();
        let all = self.targeted.values().chain(self.shared.values()).chain(self.equality.values()).flatten().copied();
        let mut dangling: Vec<_> = all.filter(|delete| !needed.contains(&std::ptr::from_ref(*delete))).collect();
        dangling.sort_by_key(|delete| delete.file.identity());
        dangling
    }
}

impl<'a> Applicable<'a> {
    /// None if there is a vector, which supersedes them.
    pub(super) fn position_files(&self) -> impl Iterator<Item = &'a Entry> {
        self.targeted.iter().chain(self.shared).copied().filter(|_| self.vectors.is_empty())
    }

    pub(crate) fn positional(&self) -> impl Iterator<Item = &'a Entry> {
        self.vectors.iter().copied().chain(self.position_files())
    }

    pub(crate) fn by_equality(&self) -> impl Iterator<Item = &'a Entry> + use<'a> {
        self.equality.into_iter().flatten().copied()
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &'a Entry> {
        self.positional().chain(self.by_equality())
    }

    pub(crate) fn count(&self) -> u64 {
        let positional =
            if self.vectors.is_empty() { self.targeted.len() + self.shared.len() } else { self.vectors.len() };
        (positional + self.equality[0].len() + self.equality[1].len()) as u64
    }

    pub(crate) fn same_positional(&self, other: &Applicable<'_>) -> bool {
        self.positional()
            .map(|delete| delete.file.identity())
            .eq(other.positional().map(|delete| delete.file.identity()))
    }

    pub(crate) fn same_equality(&self, other: &Applicable<'_>) -> bool {
        self.equality.map(<[_]>::len) == other.equality.map(<[_]>::len)
            && self
                .by_equality()
                .map(|delete| &delete.file.path)
                .eq(other.by_equality().map(|delete| &delete.file.path))
    }

    /// How many rows the deletes that name the file remove, if none is deleted twice.
    pub(crate) fn known_rows(&self) -> u64 {
        let own = if self.vectors.is_empty() { &self.targeted } else { &self.vectors };
        let in_full = own.iter().filter(|delete| delete.file.target.as_deref() == Some(self.path));
        in_full.map(|delete| delete.file.rows).fold(0, u64::saturating_add)
    }
}

fn from<'a>(ordered: &'a [&'a Entry], sequence: i64) -> &'a [&'a Entry] {
    &ordered[ordered.partition_point(|delete| delete.sequence() < sequence)..]
}

fn is_unreadable(delete: &Entry) -> bool {
    delete.file.content != FileContent::DeletionVector && !is_readable(&delete.file)
}

/// Whether an equality delete in this partition applies in every other.
pub(crate) fn is_global(metadata: &TableMetadata, partition: &Partition) -> bool {
    metadata.spec_by_id(partition.spec_id).is_none_or(|spec| spec.is_unpartitioned())
}
