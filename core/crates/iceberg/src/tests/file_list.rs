//! Pages of files, against sorting all of them.

use std::cmp::Reverse;

use lakeward_model::{FileSort, FilesQuery, Paging};

use super::{faults::Call, lake::*};
use crate::{Annotations, manifest::DataFile};

/// Four commits of files that only manifests know, with many equal sizes, and under unequal folders.
fn crowded() -> Lake {
    let lake = Lake::new();
    lake.append([0]);
    let (first, table) = (lake.live_files().remove(0), lake.table());
    let manifest = &table.manifests(table.metadata.head().unwrap()).unwrap()[0];
    let first = DataFile {
        detail: table.entries(manifest, crate::manifest::Depth::Full).unwrap().remove(0).file.detail,
        ..first
    };
    for (commit, folder) in ["a/", "a/É/", "", "a-"].into_iter().enumerate() {
        let file = |number: u64| DataFile {
            path: format!("{}/{folder}{}-{commit}.parquet", lake.folder, number * 37 % 101),
            bytes: number * 7 % 5,
            rows: number % 3,
            ..first.clone()
        };
        lake.commit_files((0..30).map(file).collect(), Vec::new());
    }
    lake
}

#[test]
fn pages_follow_each_other_in_every_order_and_under_a_search() {
    let lake = crowded();
    for sort in [FileSort::Smallest, FileSort::Largest, FileSort::Rows, FileSort::Path] {
        for (search, matches) in [("", 121), ("/é/", 30), ("/A-", 30)] {
            let mut all = lake.live_files();
            all.retain(|file| file.path.to_lowercase().contains(&search.to_lowercase()));
            all.sort_by_key(|file| match sort {
                FileSort::Smallest => (file.bytes, Reverse(0), file.path.clone()),
                FileSort::Largest => (0, Reverse(file.bytes), file.path.clone()),
                FileSort::Rows => (0, Reverse(file.rows), file.path.clone()),
                FileSort::Path => (0, Reverse(0), file.path.clone()),
            });
            assert_eq!(all.len(), matches);
            for page in [1, 2, 3, 7, 99] {
                let paging = Paging { page, size: 4 };
                let query = FilesQuery { search: Some(search.to_owned()), sort, paging, partition: None };
                let shown = lake.inspect().files(&query).files.map(|row| (row.path, row.bytes, row.rows));
                assert_eq!(shown, paging.cut(all.clone()).map(|file| (file.path, file.bytes, file.rows)));
            }
        }
    }
}

#[test]
fn after_a_commit_only_its_own_manifest_is_read() {
    let lake = crowded();
    let look = || {
        lake.store.take(Call::Get);
        let inspector = lake.handle.view().unwrap().inspect(Annotations::default(), None).unwrap();
        let (files, partitions) = (inspector.files(&FilesQuery::default()), inspector.partitions(&Default::default()));
        assert_eq!(partitions.partitions.items.iter().map(|row| row.data_files).sum::<u64>(), files.files.total as u64);
        (files.files.total, lake.store.take(Call::Get).iter().filter(|path| path.ends_with("-m0.avro")).count())
    };
    assert_eq!(look(), (121, 5));
    lake.append([1]);
    assert_eq!(look(), (122, 1));
}
