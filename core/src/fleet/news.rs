//! Finds the tables whose findings have changed although their pointer has not moved.

use std::collections::HashMap;

use lakeward_model::Result;

use crate::{state::State, tables::damage::Damage};

/// What jobs, acknowledgements, checks and the watcher have stored, in any process.
#[derive(Default)]
pub(crate) struct News {
    /// The last ledger entry that has been heeded.
    sequence: Option<u64>,
    damage: HashMap<(String, String), Damage>,
    /// It counts the times that there was news.
    pub(super) edition: u64,
    /// By location, the last edition that concerned it.
    touched: HashMap<String, u64>,
    /// What jobs have freed, by location.
    pub(super) freed_bytes: HashMap<String, u64>,
}

impl News {
    /// Returns whether there was any.
    pub(super) fn fetch(&mut self, state: &State) -> Result<bool> {
        let (last, mut touched) = state.acted_on_since(self.sequence)?;
        let damage = state.all_damage()?;
        for table in damage.keys().chain(self.damage.keys()) {
            if damage.get(table) != self.damage.get(table) {
                touched.insert(table.0.clone());
            }
        }
        if self.sequence.is_none() || !touched.is_empty() {
            self.freed_bytes = state.freed_bytes()?;
        }
        (self.sequence, self.damage) = (Some(last), damage);
        if touched.is_empty() {
            return Ok(false);
        }
        self.edition += 1;
        self.touched.extend(touched.into_iter().map(|location| (location, self.edition)));
        Ok(true)
    }

    pub(super) fn has_touched(&self, location: &str, since_edition: u64) -> bool {
        self.touched.get(location).is_some_and(|edition| *edition > since_edition)
    }
}
