//! The files that a clean-up wants to delete, in a form that other tables can compare their own with.

use std::collections::{HashMap, HashSet};

use lakeward_model::Format;
use lakeward_storage::Location;

/// What the files may be, which decides how much of another table has to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Anything,
    /// Only the top-level metadata of a table in this format can name them, so no list of data files has to be read.
    Metadata(Format),
}

pub struct Candidates {
    pub content: Content,
    files: HashMap<Key, Vec<Location>>,
    /// Every folder above one of the files.
    folders: HashSet<Key>,
}

/// A location without its bucket: one bucket can go by several names, as through an access point.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    is_remote: bool,
    path: String,
}

impl Key {
    fn of(location: &Location) -> Self {
        Self { is_remote: location.is_remote(), path: location.key().to_owned() }
    }
}

impl Candidates {
    /// `files` are real locations.
    pub fn new<'a>(files: impl IntoIterator<Item = &'a Location>, content: Content) -> Self {
        let mut candidates = Self { content, files: HashMap::new(), folders: HashSet::new() };
        for file in files {
            candidates.files.entry(Key::of(file)).or_default().push(file.clone());
            for folder in std::iter::successors(file.parent(), Location::parent) {
                if !candidates.folders.insert(Key::of(&folder)) {
                    break;
                }
            }
        }
        candidates
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn files(&self) -> impl Iterator<Item = &Location> {
        self.files.values().flatten()
    }

    /// Those that may be the file at this real location.
    pub fn matching(&self, file: &Location) -> &[Location] {
        self.files.get(&Key::of(file)).map_or(&[], Vec::as_slice)
    }

    /// Whether any lies in or below this real folder.
    pub fn any_within(&self, folder: &Location) -> bool {
        self.folders.contains(&Key::of(folder))
    }

    pub fn within<'a>(&'a self, folder: &'a Location) -> impl Iterator<Item = &'a Location> {
        self.files().filter(|file| file.is_within(folder))
    }
}
