//! Looks at a large table through its stored summaries, against looks without them.

use std::sync::{Arc, Mutex};

use lakeward_model::{Paging, Partitions, PartitionsQuery};
use lakeward_table::SummaryStore;

use super::lake::*;
use crate::{Annotations, manifest::DataFile};

#[derive(Default)]
struct Kept(Mutex<Vec<Vec<u8>>>);

impl SummaryStore for Kept {
    fn load(&self) -> Option<Vec<u8>> {
        self.0.lock().unwrap().last().cloned()
    }

    fn save(&self, content: &[u8]) {
        self.0.lock().unwrap().push(content.to_vec());
    }
}

fn partitions(lake: &Lake, kept: Option<&Arc<Kept>>) -> Partitions {
    let annotations = Annotations { summaries: kept.map(|kept| kept.clone() as _), ..Annotations::default() };
    let query = PartitionsQuery { paging: Paging::ALL, ..PartitionsQuery::default() };
    lake.table().inspect(annotations, None).unwrap().partitions(&query)
}

#[test]
fn stored_summaries_spare_the_old_manifests_and_hide_neither_news_nor_damage() {
    let (lake, kept) = (Lake::new(), Arc::new(Kept::default()));
    lake.write(&rows_in("a", 0..10));
    let real = lake.live_files().remove(0);
    partitions(&lake, Some(&kept));
    assert!(kept.load().is_none(), "a small table needs none");
    let file =
        |number: u64| DataFile { path: format!("{}/{number}", lake.folder), bytes: number << 15, ..real.clone() };
    lake.commit_files((0..20_000).map(file).collect(), Vec::new());
    let table = lake.table();
    let manifest = table.paths.locate(&table.manifests(table.metadata.head().unwrap()).unwrap()[0].path).unwrap();
    partitions(&lake, Some(&kept));

    lake.write(&rows_in("b", [1]));
    lake.delete_positions(&[(&real, &[0, 1, 2, 3, 4])]);
    let expected = partitions(&lake, None);
    assert_eq!(expected.partitions.items.iter().map(|row| row.data_files).sum::<u64>(), 20_002);
    // Blanked in place, with the time that it had, it shows only to one who reads it.
    let (content, modified) =
        (std::fs::read(manifest.as_path()).unwrap(), manifest.as_path().metadata().unwrap().modified().unwrap());
    let overwrite = |content: &[u8]| {
        std::fs::write(manifest.as_path(), content).unwrap();
        std::fs::File::open(manifest.as_path()).unwrap().set_modified(modified).unwrap();
    };
    overwrite(&vec![0; content.len()]);
    assert_eq!(partitions(&lake, Some(&kept)), expected);
    assert_eq!(kept.0.lock().unwrap().len(), 1, "two small commits are not worth writing");

    overwrite(&content[..100]);
    assert!(partitions(&lake, Some(&kept)).problems[0].contains(manifest.name()));

    overwrite(&content);
    kept.0.lock().unwrap()[0][100_000] ^= 1;
    assert_eq!(partitions(&lake, Some(&kept)), expected);
    assert_eq!(kept.0.lock().unwrap().len(), 2, "damaged summaries are made again");
}
