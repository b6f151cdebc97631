//! Everything that one look at a table's folder finds, and the reuse of it between pages.

use std::{
    any::Any,
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use lakeward_model::{Error, Result};
use lakeward_storage::{Location, Stamp, Store};
use lakeward_table::{Context, Key};

use crate::{
    archive::Archive,
    body::Body,
    config::{Config, PROPERTIES},
    inventory::Inventory,
    slices::Slices,
    timeline::{Instant, merge},
    zone::Zone,
};

/// Pages reuse a listing while the timeline stands still, but not for longer, so that a lost file gets noticed.
const LISTING_LIFE_MS: i64 = 60_000;
const ATTEMPTS: usize = 3;

pub(crate) struct Source {
    pub(crate) context: Context,
    pub(crate) folder: Location,
    pub(crate) is_cached: bool,
}

pub(crate) struct Contents {
    pub(crate) config: Config,
    pub(crate) zone: Zone,
    pub(crate) listing: Listing,
    /// The active timeline, oldest first.
    pub(crate) timeline: Vec<Entry>,
    /// Those of its entries that gave the table a new state. Other modules know a state by its position here.
    pub(crate) commits: Vec<Entry>,
    pub(crate) slices: Slices,
    pub(crate) identity: u64,
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) instant: Instant,
    /// The best estimate of when it began.
    pub(crate) at_ms: i64,
    /// Empty for an instant that is pending, damaged, or of no consequence to the table's state.
    pub(crate) body: Arc<Body>,
    pub(crate) damage: Option<String>,
}

/// Every file in the table's folder by its relative path, with its size and time.
#[derive(Hash)]
pub(crate) struct Listing(BTreeMap<String, (u64, Option<i64>)>);

impl Source {
    pub(crate) fn store(&self) -> &Store {
        &self.context.store
    }

    pub(crate) fn contents(&self) -> Result<Arc<Contents>> {
        // The archiver may take instants away between the two listings.
        for _ in 1..ATTEMPTS {
            let contents = self.look()?;
            if contents.timeline.iter().all(|entry| contents.listing.bytes(entry.instant.file()).is_some()) {
                return Ok(contents);
            }
        }
        self.look()
    }

    /// The timeline is listed before the data, so that every commit that is seen has its files in the listing.
    fn look(&self) -> Result<Arc<Contents>> {
        let config = Config::read(self.store(), &self.folder)?;
        let folder = config.timeline_folder();
        let children = self.store().children(&self.folder.join(&folder))?;
        let stages = children.iter().filter(|child| !child.is_folder);
        let instants = merge(stages.filter_map(|child| Instant::of_file(&folder, &child.name)));
        if !self.is_cached {
            return self.read(config, instants).map(Arc::new);
        }
        let files: Vec<_> = instants.iter().map(Instant::file).collect();
        let version = format!("{:x} {}", digest((&config, files)), self.context.clock.now_ms() / LISTING_LIFE_MS);
        self.context.cache.of_version(&self.folder, &version, "", |_| {
            let contents = self.read(config, instants)?;
            let is_whole = contents.timeline.iter().all(|entry| entry.damage.is_none());
            let weight = contents.listing.0.len() * 200 + contents.slices.lives.len() * 600;
            Ok((contents, is_whole.then_some(weight)))
        })
    }

    pub(crate) fn workers(&self) -> lakeward_storage::Workers {
        self.store().workers(&self.folder)
    }

    fn read(&self, config: Config, instants: Vec<Instant>) -> Result<Contents> {
        let (listing, zone) = (Listing::of(self)?, Zone::of(&config));
        let mut timeline: Vec<_> = self.workers().try_map(instants, |instant| self.entry(&listing, zone, instant))?;
        // The order is that of the names, also where a time is no date or the clocks went back.
        let mut latest_ms = timeline.iter().map(|entry| entry.at_ms).find(|at_ms| *at_ms != 0).unwrap_or(0);
        for entry in &mut timeline {
            latest_ms = entry.at_ms.max(latest_ms);
            entry.at_ms = latest_ms;
        }
        let commits: Vec<_> = timeline.iter().filter(|entry| entry.instant.is_commit()).cloned().collect();
        let archive = Archive { source: self, config: &config, listing: &listing };
        let slices = Slices::replay(Inventory::take(&archive, &timeline, &commits), &commits);
        let files: Vec<_> = timeline.iter().map(|entry| (entry.instant.file(), &entry.damage)).collect();
        let identity = digest((&config, files, &listing));
        Ok(Contents { config, zone, listing, timeline, commits, slices, identity })
    }

    fn entry(&self, listing: &Listing, zone: Zone, instant: Instant) -> Result<Entry> {
        let read = || {
            let file = self.folder.join(instant.file());
            let body = Body::read(self.store(), &file, instant.is_commit())?;
            if body.is_empty && instant.action == "replacecommit" {
                return Err(Error::damaged(file, "it is empty, so the file groups that it replaced are not known"));
            }
            let weight = body.weight();
            Ok((body, weight))
        };
        let is_used =
            instant.is_commit() || ["rollback", "restore", "clean"].iter().any(|action| instant.is_completed(action));
        let body = if is_used { self.derive(listing, instant.file(), read) } else { Ok(Arc::default()) };
        // A store that does not answer says nothing of the table, and must not make a commit look damaged.
        if let Some(error) = body.as_ref().err().filter(|error| error.is_access_failure()) {
            return Err(error.clone());
        }
        let has_own_time = instant.action != "savepoint";
        let created_ms = instant.files.first().filter(|_| has_own_time).and_then(|file| listing.0.get(file)?.1);
        Ok(Entry {
            at_ms: zone.moment(&instant.time, created_ms).unwrap_or(0),
            damage: body.as_ref().err().map(ToString::to_string),
            body: body.unwrap_or_default(),
            instant,
        })
    }

    /// What `derive` makes of a file, with its weight. Pages reuse it while the file keeps its size and time.
    pub(crate) fn derive<T: Any + Send + Sync>(
        &self,
        listing: &Listing,
        path: &str,
        derive: impl FnOnce() -> Result<(T, usize)>,
    ) -> Result<Arc<T>> {
        let variant = listing.0.get(path).and_then(|(bytes, modified_ms)| Some(format!("{bytes} {}", (*modified_ms)?)));
        let Some(variant) = variant.filter(|_| self.is_cached) else {
            return derive().map(|(value, _)| Arc::new(value));
        };
        let key = Key { file: self.folder.join(path), stamp: Stamp::default(), variant };
        self.context.cache.of_file(&self.folder, key, || derive().map(|(value, weight)| (value, Some(weight))))
    }
}

impl Contents {
    /// The position of the commit at that time.
    pub(crate) fn position(&self, time: &str) -> Option<usize> {
        self.commits.binary_search_by(|commit| commit.instant.time.as_str().cmp(time)).ok()
    }

    pub(crate) fn pending(&self) -> impl Iterator<Item = &Entry> {
        self.timeline.iter().filter(|entry| entry.instant.is_pending())
    }

    /// The positions of the commits that have a savepoint.
    pub(crate) fn savepoints(&self) -> Vec<usize> {
        let savepoints = self.timeline.iter().filter(|entry| entry.instant.is_completed("savepoint"));
        savepoints.filter_map(|entry| self.position(&entry.instant.time)).collect()
    }
}

impl Listing {
    pub(crate) fn of(source: &Source) -> Result<Self> {
        let entries = source.store().list(&source.folder)?.into_iter();
        let relative = entries.filter_map(|entry| {
            Some((entry.location.below(&source.folder)?.to_owned(), (entry.bytes, entry.modified_ms)))
        });
        Ok(Self(relative.collect()))
    }

    pub(crate) fn bytes(&self, path: &str) -> Option<u64> {
        self.0.get(path).map(|(bytes, _)| *bytes)
    }

    /// Of the files directly in a folder.
    pub(crate) fn names_in(&self, folder: &str) -> impl Iterator<Item = &str> + use<'_> {
        let prefix = format!("{folder}/");
        let below = self.0.range(prefix.clone()..).map_while(move |(path, _)| path.strip_prefix(prefix.as_str()));
        below.filter(|name| !name.contains('/'))
    }

    /// Each with its size. A Hudi table in a subfolder has its own files, unless it is this one's metadata table.
    pub(crate) fn own_files(&self) -> impl Iterator<Item = (&str, u64)> {
        let nested = self.0.keys().filter_map(|path| path.strip_suffix(PROPERTIES));
        let nested: Vec<_> = nested.filter(|folder| folder.ends_with('/') && !is_metadata(folder)).collect();
        let own = self.0.iter().filter(move |(path, _)| !nested.iter().any(|folder| path.starts_with(folder)));
        own.map(|(path, (bytes, _))| (path.as_str(), *bytes))
    }
}

pub(crate) fn is_metadata(path: &str) -> bool {
    path.starts_with(".hoodie/")
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
