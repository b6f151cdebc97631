//! The flags that go by Hudi's counts and times.

use std::sync::Arc;

use lakeward_model::{FlagKind, Result, text::HOUR_MS};
use lakeward_table::{
    Annotations,
    noticing::{Profile, ProfileStore},
};

use crate::staged::{Staged, at, id};

struct Unkept;

impl ProfileStore for Unkept {
    fn load(&self) -> Result<Arc<Profile>> {
        Ok(Arc::default())
    }

    fn save(&self, _: &Profile) -> Result<()> {
        Ok(())
    }
}

#[test]
fn a_small_load_a_mass_update_and_a_missing_load_are_noticed() {
    let (table, mut ids) = (Staged::copy_on_write(8), Vec::new());
    // Each load rewrites the one small file, as Hudi does.
    let mut commit = |minute: u32, inserts: i64, updates: u64| {
        ids.extend(ids.len() as i64..ids.len() as i64 + inserts);
        let mut write = table.base("eu/a", &at(minute), &ids);
        (write["numInserts"], write["numUpdateWrites"]) = (inserts.into(), updates.into());
        table.commit(minute, "commit", &[write]);
    };
    (1..=9).for_each(|load| commit(load * 5, 200 + i64::from(load), 0));
    commit(50, 20, 0);
    commit(55, 0, 1500);

    let annotations = Annotations { profile: Some(Arc::new(Unkept)), ..Annotations::default() };
    let views = table.handle.view().unwrap().inspect(annotations, None).unwrap();
    let flags = (1..=11)
        .flat_map(|load| views.noticed().flags_of(id(load * 5).0).iter().map(move |flag| (load * 5, flag.kind)));
    assert_eq!(Vec::from_iter(flags), [(50, FlagKind::SmallLoad), (55, FlagKind::MassUpdate)]);
    let last_ms = table.commit_at(55).commit.at_ms;
    assert_eq!([HOUR_MS / 6, HOUR_MS].map(|wait_ms| views.noticed().late(last_ms + wait_ms).is_some()), [false, true]);
}
