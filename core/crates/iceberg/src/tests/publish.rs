//! Publishing a branch, in seeded histories of appends, both kinds of deletes and compactions on either side.

use std::collections::BTreeSet;

use lakeward_model::{ErrorKind, RefKind, Request};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;

use super::lake::*;

/// Even ids lie in partition `a` and odd ones in `b`. None is written twice.
struct Writer<'a> {
    lake: &'a Lake,
    random: StdRng,
    next_id: i64,
}

impl Writer<'_> {
    fn append(&mut self, parity: i64) {
        self.lake.write(&rows_in(["a", "b"][parity as usize], (0..4).map(|step| self.next_id + 2 * step + parity)));
        self.next_id += 8;
    }

    fn change(&mut self) {
        let (lake, ids) = (self.lake, self.lake.ids_at("main"));
        let id = ids[self.random.random_range(0..ids.len())];
        match self.random.random_range(0..5) {
            0 | 1 => self.append(id % 2),
            2 => drop(lake.delete_where(&format!("id = {id}"))),
            3 => {
                let (table, name) = (lake.table(), ["p=a", "p=b"][id as usize % 2]);
                let beside =
                    lake.live_files().into_iter().find(|file| table.metadata.partition_name(&file.partition) == name);
                lake.delete_ids(&beside.unwrap(), [id]);
            }
            _ => drop(lake.run(&rewrite_all()).unwrap()),
        }
    }
}

#[test]
fn a_published_branch_gives_main_exactly_its_changes_or_is_refused() {
    let (mut replayed, mut moved, mut refused) = (0, 0, 0);
    for seed in 0..48 {
        let lake = Lake::in_folder(&definition(2 + (seed % 2) as u8));
        let mut writer = Writer { lake: &lake, random: StdRng::seed_from_u64(seed), next_id: 0 };
        [0, 1, 0, 1].into_iter().for_each(|parity| writer.append(parity));
        writer.change();
        let ids = |name: &str| BTreeSet::from_iter(lake.ids_at(name));
        let (fork, at_fork) = (lake.document(), ids("main"));

        // The test writers know only main, so the branch is written there and main is put back.
        writer.append(0);
        (0..writer.random.random_range(0..3)).for_each(|_| writer.change());
        let tip = lake.table().metadata.head_id().unwrap();
        lake.add_ref(RefKind::Branch, "audit", tip);
        lake.edit_metadata(|document| {
            document["refs"]["main"] = json!({"type": "branch", "snapshot-id": fork["current-snapshot-id"]});
            ["current-snapshot-id", "snapshot-log"].into_iter().for_each(|key| document[key] = fork[key].clone());
        });
        let is_only_compacted = seed % 4 < 2;
        let request = if is_only_compacted {
            lake.run(&rewrite_all()).unwrap();
            Request::FastForward { branch: "main".into(), to: "audit".into() }
        } else {
            (0..2).for_each(|_| writer.change());
            Request::CherryPick { snapshot: Some("audit".into()), wap_id: None, all: true }
        };

        let (before, on_branch) = (ids("main"), ids("audit"));
        let expected = match lake.run(&request) {
            Ok(_) => {
                *(if lake.table().metadata.head_id() == Some(tip) { &mut moved } else { &mut replayed }) += 1;
                &(&before - &(&at_fork - &on_branch)) | &(&on_branch - &at_fork)
            }
            Err(error) => {
                assert!(error.kind == ErrorKind::Refused && !is_only_compacted, "seed {seed}: {error}");
                refused += 1;
                before
            }
        };
        lake.run(&expire_all()).unwrap();
        assert_eq!((lake.ids(), lake.strays()), (Vec::from_iter(expected), Vec::new()), "seed {seed}");
    }
    assert!(replayed > 10 && moved > 3 && refused > 3, "{replayed} {moved} {refused}");
}
