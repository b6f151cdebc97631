//! Sees through symbolic links, so that two spellings of one file compare equal.

use std::{
    collections::{HashMap, HashSet},
    hash::BuildHasher,
    io::ErrorKind,
    sync::{Arc, OnceLock, PoisonError, RwLock},
};

use lakeward_model::{Result, Tolerant};

use crate::{Location, Store, io_error};

/// More links in a row than any kernel follows.
const LONGEST_LINK_CHAIN: usize = 64;

/// Remembers each folder that it has resolved, so make a new one for each decision.
#[derive(Default)]
pub struct Resolver {
    folders: RwLock<HashMap<Location, Location>>,
    listed: HashSet<Location>,
    regular: Option<RegularFiles>,
}

/// For each real local folder, the sorted hashes of its regular files' names, under a random key.
#[derive(Default)]
struct RegularFiles {
    key: std::hash::RandomState,
    folders: RwLock<HashMap<String, Arc<OnceLock<Vec<u64>>>>>,
}

impl RegularFiles {
    /// One reading of a folder is far quicker than asking after each file. `false` proves nothing.
    fn holds(&self, entry: &Location) -> bool {
        let Some((folder, name)) = entry.as_str().rsplit_once('/') else { return false };
        let known = self.folders.read().unwrap_or_else(PoisonError::into_inner).get(folder).cloned();
        let hashes = known.unwrap_or_else(|| {
            self.folders.write().unwrap_or_else(PoisonError::into_inner).entry(folder.to_owned()).or_default().clone()
        });
        let read = || {
            let children = std::fs::read_dir(folder).into_iter().flatten().map_while(std::io::Result::ok);
            let files = children.filter(|child| child.file_type().is_ok_and(|kind| kind.is_file()));
            let mut hashes: Vec<_> =
                files.filter_map(|file| Some(self.key.hash_one(file.file_name().to_str()?))).collect();
            hashes.sort_unstable();
            hashes
        };
        hashes.get_or_init(read).binary_search(&self.key.hash_one(name)).is_ok()
    }
}

impl Resolver {
    /// For asking after most files of a folder. A listing then spares a request
    /// for each. Where listing is not allowed, each is asked after all.
    pub fn over(store: &Store, folder: &Location) -> Self {
        let listing = if folder.is_remote() { store.list(folder).unwrap_or_default() } else { Vec::new() };
        Self {
            listed: listing.into_iter().filter(|file| file.is_regular).map(|file| file.location).collect(),
            ..Self::for_many_files()
        }
    }

    /// It reads each local folder once, instead of asking whether each file in it is a link.
    pub fn for_many_files() -> Self {
        Self { regular: Some(RegularFiles::default()), ..Self::default() }
    }

    pub fn is_listed(&self, file: &Location) -> bool {
        self.listed.contains(file)
    }

    /// The real location of a folder. Parts that do not exist are kept as they are.
    pub fn folder(&self, folder: &Location) -> Result<Location> {
        if folder.is_remote() {
            return Ok(folder.clone());
        }
        if let Some(real) = self.folders.read().unwrap_or_else(PoisonError::into_inner).get(folder) {
            return Ok(real.clone());
        }
        let real = match folder.as_path().canonicalize() {
            Ok(real) => Location::from_real(&real)?,
            Err(cause) if cause.kind() == ErrorKind::NotFound => self.entry(folder)?,
            Err(cause) => return Err(io_error(folder, &cause)),
        };
        self.folders.write().unwrap_or_else(PoisonError::into_inner).insert(folder.clone(), real.clone());
        Ok(real)
    }

    /// The folder as it is written, if a later look could not resolve it either.
    pub fn folder_or_as_written(&self, folder: Location) -> Result<Location> {
        Ok(self.folder(&folder).none_if_permanent()?.unwrap_or(folder))
    }

    /// The folder entry that deleting `file` would remove.
    pub fn entry(&self, file: &Location) -> Result<Location> {
        file.parent()
            .filter(|_| !file.is_remote())
            .map_or_else(|| Ok(file.clone()), |parent| Ok(self.folder(&parent)?.join(file.name())))
    }

    /// Every entry that must stay for `file` to be readable: itself and, if it is a link, its targets.
    /// `None` if the file does not exist.
    pub fn needed_entries(&self, store: &Store, file: &Location) -> Result<Option<Vec<Location>>> {
        if file.is_remote() {
            return Ok((self.is_listed(file) || store.head(file)?.is_some()).then(|| vec![file.clone()]));
        }
        self.local_entries(file)
    }

    /// Like [`Self::needed_entries`], whether or not the file exists, and without a request to any store.
    pub fn with_targets(&self, file: &Location) -> Result<Vec<Location>> {
        if file.is_remote() {
            return Ok(vec![file.clone()]);
        }
        match self.local_entries(file).none_if_permanent()?.unwrap_or_default() {
            Some(entries) => Ok(entries),
            None => Ok(vec![self.entry(file).none_if_permanent()?.unwrap_or_else(|| file.clone())]),
        }
    }

    fn local_entries(&self, file: &Location) -> Result<Option<Vec<Location>>> {
        let mut entry = self.entry(file)?;
        if self.regular.as_ref().is_some_and(|regular| regular.holds(&entry)) {
            return Ok(Some(vec![entry]));
        }
        let mut entries = Vec::new();
        while entries.len() < LONGEST_LINK_CHAIN {
            let link = std::fs::read_link(entry.as_path());
            let target = link.map(|target| entry.as_path().with_file_name("").join(target));
            entries.push(entry);
            match target {
                Ok(target) => entry = self.entry(&Location::parse(&target.to_string_lossy())?)?,
                Err(cause) if cause.kind() == ErrorKind::InvalidInput => break,
                Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
                Err(cause) => return Err(io_error(file, &cause)),
            }
        }
        Ok(Some(entries))
    }
}
