//! Asks every known table whether it refers to a file, before that file may go.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use lakeward_model::{
    Error, Result, Warning,
    text::{count, counted},
};
use lakeward_storage::{Location, StoredEntry};

use crate::{Candidates, Content};

const TABLES_NAMED: usize = 5;

/// The tables besides the one that is cleaned.
pub trait KnownTables: Send + Sync {
    /// Each table's name with the candidates that it refers to, going by a listing that this call makes.
    fn needing(&self, candidates: &Candidates) -> Result<Vec<(String, Vec<Location>)>>;
}

/// The default one knows nothing, and so lets nothing go.
#[derive(Clone, Default)]
pub struct Guard(Option<Arc<dyn KnownTables>>);

/// The files that other tables refer to, each with the name of one such table.
#[derive(Default)]
pub struct Needed(BTreeMap<Location, String>);

/// A file that its own table does not need, by its real location.
pub struct Doomed {
    pub location: Location,
    pub bytes: u64,
}

/// Files that no known table needs.
pub struct Deletable(pub(crate) Vec<Doomed>);

impl Guard {
    pub fn new(known: impl KnownTables + 'static) -> Self {
        Self(Some(Arc::new(known)))
    }

    /// For a table that is certainly the only one, as in a test.
    pub fn alone() -> Self {
        struct NoOthers;
        impl KnownTables for NoOthers {
            fn needing(&self, _: &Candidates) -> Result<Vec<(String, Vec<Location>)>> {
                Ok(Vec::new())
            }
        }
        Self::new(NoOthers)
    }

    /// For a plan or a figure. `files` are real locations.
    pub fn needed<'a>(&self, files: impl IntoIterator<Item = &'a Location>, content: Content) -> Result<Needed> {
        let (candidates, mut needed) = (Candidates::new(files, content), Needed::default());
        if candidates.is_empty() {
            return Ok(needed);
        }
        let Some(known) = &self.0 else {
            return Err(Error::refused("It is not known which other tables there are, so no file can be deleted."));
        };
        for (table, files) in known.needing(&candidates)? {
            for file in files {
                needed.0.entry(file).or_insert_with(|| table.clone());
            }
        }
        Ok(needed)
    }

    /// To be called just before the files go. They keep their order.
    pub fn clear(&self, mut files: Vec<Doomed>, content: Content) -> Result<(Deletable, Needed)> {
        let needed = self.needed(files.iter().map(|file| &file.location), content)?;
        files.retain(|file| !needed.contains(&file.location));
        Ok((Deletable(files), needed))
    }

    /// A Delta table's log is read by that table alone, so no other has to be asked.
    pub fn clear_log_entries(&self, files: Vec<Doomed>) -> Deletable {
        Deletable(files)
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Guard")
    }
}

impl From<&StoredEntry> for Doomed {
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

    /// In their order.
    pub fn batches(self, size: usize) -> impl Iterator<Item = Self> {
        let mut files = self.0.into_iter();
        std::iter::from_fn(move || {
            let batch: Vec<_> = files.by_ref().take(size).collect();
            if batch.is_empty() { None } else { Some(Self(batch)) }
        })
    }
}
