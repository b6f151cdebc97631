//! The files of a clean-up, before and after the guard has looked at them.

use std::collections::{BTreeMap, BTreeSet};

use lakeward_model::{
    Warning,
    text::{count, counted},
};
use lakeward_storage::{Location, StoredEntry};

const TABLES_NAMED: usize = 5;

/// The files that other tables refer to, each with the name of one such table.
#[derive(Default)]
pub struct Needed(pub(crate) BTreeMap<Location, String>);

/// A file that its own table does not need, by its real location.
pub struct Garbage {
    pub location: Location,
    pub bytes: u64,
}

/// Files that no known table needs.
pub struct Deletable(pub(crate) Vec<Garbage>);

impl From<&StoredEntry> for Garbage {
    fn from(file: &StoredEntry) -> Self {
        Self { location: file.location.clone(), bytes: file.bytes }
    }
}

impl Needed {
    pub fn contains(&self, file: &Location) -> bool {
        self.0.contains_key(file)
    }

    /// One of the files, with a table that refers to it.
    pub fn first(&self) -> Option<(&Location, &String)> {
        self.0.first_key_value()
    }

    pub fn warning(&self) -> Option<Warning> {
        let (first, _) = self.first()?;
        let tables: BTreeSet<&str> = self.0.values().map(String::as_str).collect();
        let mut names = Vec::from_iter(tables.iter().copied().take(TABLES_NAMED)).join(", ");
        if tables.len() > TABLES_NAMED {
            names = format!("{names} and {} more", count((tables.len() - TABLES_NAMED) as u64));
        }
        Some(Warning::new(
            format!("Kept for other tables: {}.", counted(self.0.len() as u64, "file")),
            format!("These refer to them: {names}. One is {first}."),
        ))
    }
}

impl Deletable {
    pub fn count(&self) -> u64 {
        self.0.len() as u64
    }

    /// Takes out the files that match, in their order.
    #[must_use]
    pub fn take(&mut self, matches: impl Fn(&Location) -> bool) -> Self {
        Self(self.0.extract_if(.., |file| matches(&file.location)).collect())
    }
}
