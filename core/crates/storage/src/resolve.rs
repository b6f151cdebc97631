//! Sees through symbolic links, so that two spellings of one file compare equal.

use std::{
    collections::{HashMap, HashSet},
    io::ErrorKind,
    sync::{
        Arc, Mutex, OnceLock, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering},
    },
};

use hashbrown::HashTable;
use lakeward_model::{Result, Tolerant};
use twox_hash::XxHash3_64;

use crate::{Location, Store, io_error, lock};

/// More links in a row than any kernel follows.
const LONGEST_LINK_CHAIN: usize = 64;

/// Remembers each folder that it has resolved, so make a new one for each decision.
#[derive(Default)]
pub struct Resolver {
    folders: RwLock<HashMap<Location, Location>>,
    listed: HashSet<Location>,
    regular: Option<RegularFiles>,
}

/// For each local folder as its files' paths spell it, the hashes of its regular files' names.
struct RegularFiles {
    seed: u64,
    folders: Mutex<hashbrown::HashMap<String, Arc<Folder>>>,
}

#[derive(Default)]
struct Folder {
    is_begun: AtomicBool,
    hashes: OnceLock<HashTable<u64>>,
}

impl RegularFiles {
    fn hashes_in(&self, folder: &Location) -> HashTable<u64> {
        let children = std::fs::read_dir(folder.as_path()).into_iter().flatten().map_while(std::io::Result::ok);
        let files = children.filter(|child| child.file_type().is_ok_and(|kind| kind.is_file()));
        let mut hashes = HashTable::new();
        for hash in files.map(|file| self.hash(file.file_name().as_encoded_bytes())) {
            hashes.insert_unique(hash, hash, |own| *own);
        }
        hashes
    }

    fn hash(&self, name: &[u8]) -> u64 {
        XxHash3_64::oneshot_with_seed(self.seed, name)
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
        Self { regular: Some(RegularFiles { seed: rand::random(), folders: Mutex::default() }), ..Self::default() }
    }

    pub fn is_listed(&self, file: &Location) -> bool {
        self.listed.contains(file)
    }

    /// For each path, whether it names a local file that is no link. `false` proves nothing.
    ///
    /// One reading of a folder is far quicker than asking after each file. `locate` finds a folder from its path.
    pub fn are_regular_files(&self, paths: &[&str], locate: impl Fn(&str) -> Result<Location>) -> Vec<bool> {
        let Some(regular) = &self.regular else { return vec![false; paths.len()] };
        let parts = Vec::from_iter(paths.iter().map(|path| match path.bytes().rposition(|byte| byte == b'/') {
            Some(slash) => (&path[..slash], regular.hash(&path.as_bytes()[slash + 1..])),
            None => ("", 0),
        }));
        let folders = {
            let known = &mut *lock(&regular.folders);
            parts.iter().map(|(folder, _)| known.entry_ref(*folder).or_default().clone()).collect::<Vec<_>>()
        };
        let read = |folder: &str| match locate(folder) {
            Ok(folder) if !folder.is_remote() => regular.hashes_in(&folder),
            _ => HashTable::new(),
        };
        // Other threads want the same folders. Each reads those that none has begun before it waits for any.
        for ((path, _), folder) in parts.iter().zip(&folders) {
            if folder.hashes.get().is_none() && !folder.is_begun.swap(true, Ordering::Relaxed) {
                folder.hashes.get_or_init(|| read(path));
            }
        }
        let has_it = |((path, hash), folder): (&(&str, u64), &Arc<Folder>)| {
            folder.hashes.get_or_init(|| read(path)).find(*hash, |own| own == hash).is_some()
        };
        parts.iter().zip(&folders).map(has_it).collect()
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
        if self.are_regular_files(&[entry.as_str()], Location::parse) == [true] {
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
