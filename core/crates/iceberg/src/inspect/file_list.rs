//! One page of a snapshot's files, found without sorting or holding them all.

use std::{cmp::Ordering, sync::Arc};

use lakeward_model::{FileList, FilesQuery};
use lakeward_table::statistics::problem_messages;

use super::Inspector;
use crate::{
    inventory::Listed,
    listing::{Listing, Summed},
};

/// The matching files that may be among the first so many.
#[derive(Default)]
struct Foremost {
    matches: usize,
    files: Vec<Ranked>,
    /// No file from this one on is among them.
    limit: Option<Ranked>,
}

struct Ranked {
    rank: u64,
    listing: Arc<Listing>,
    index: usize,
}

impl Inspector {
    pub(crate) fn files(&self, query: &FilesQuery) -> FileList {
        let search = query.search.as_deref().map(|search| search.trim().to_lowercase());
        let partition = query.partition.as_ref().map(|key| {
            self.statistics()
                .common
                .partitions
                .iter()
                .find(|(_, row)| row.key == *key)
                .map(|(partition, _)| partition.clone())
        });
        let wanted = query.paging.page.max(1).saturating_mul(query.paging.size.max(1));
        let (mut foremost, problems) = self.table.sum_listings(self.shown(), |foremost: &mut Foremost, listing| {
            let mut path = String::new();
            for (index, file) in listing.files.iter().enumerate() {
                let mut has = |search: &String| {
                    listing.write_path(index, &mut path);
                    path.make_ascii_lowercase();
                    if path.is_ascii() { path.contains(search) } else { path.to_lowercase().contains(search) }
                };
                if partition.as_ref().is_none_or(|wanted| wanted.as_ref() == Some(&file.class.partition))
                    && search.as_ref().is_none_or(&mut has)
                {
                    let rank = lakeward_table::changes::rank(query.sort, file.bytes, file.rows);
                    foremost.offer(rank, listing, index, wanted);
                }
            }
        });
        foremost.files.sort_unstable_by(Ranked::order);
        let mut files = query.paging.locate(foremost.matches);
        for Ranked { listing, index, .. } in foremost.files.iter().skip(files.offset).take(query.paging.size.max(1)) {
            listing.each_entry(*index..index + 1, |entry| {
                files.items.push(self.file_row(Listed { manifest: &listing.manifest, entry }));
            });
        }
        FileList { files, problems: problem_messages(&problems) }
    }
}

impl Foremost {
    fn offer(&mut self, rank: u64, listing: &Arc<Listing>, index: usize, wanted: usize) {
        self.matches += 1;
        if self.limit.as_ref().is_some_and(|limit| limit.compare(rank, listing, index).is_le()) {
            return;
        }
        self.files.push(Ranked { rank, listing: listing.clone(), index });
        if self.files.len() / 2 >= wanted {
            self.files.select_nth_unstable_by(wanted, Ranked::order);
            self.limit = self.files.drain(wanted..).next();
        }
    }
}

impl Summed for Foremost {
    fn merge(&mut self, later: Self) {
        self.matches += later.matches;
        self.files.extend(later.files);
    }
}

impl Ranked {
    fn order(&self, other: &Self) -> Ordering {
        self.compare(other.rank, &other.listing, other.index)
    }

    /// The order is total, so that pages never overlap: vectors share their Puffin file's path.
    fn compare(&self, rank: u64, listing: &Listing, index: usize) -> Ordering {
        let by_place = || (&self.listing.manifest.path, self.index).cmp(&(&listing.manifest.path, index));
        self.rank.cmp(&rank).then_with(|| self.listing.compare_paths(self.index, listing, index).then_with(by_place))
    }
}
