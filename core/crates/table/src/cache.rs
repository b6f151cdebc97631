//! What has been derived from tables and their immutable files, kept under a byte budget.
//!
//! A table that takes commits would fill any budget with what is out of date. So what is derived from a whole table
//! replaces its predecessor, and a file is forgotten once its table has long moved on without it.

use std::{
    any::{Any, TypeId},
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use lakeward_model::Result;
use lakeward_storage::{Location, Stamp};
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter, sync::DefaultLifecycle};

const BUDGET_BYTES: u64 = 256 << 20;
/// How many moves of its table an unused entry outlives. A commit causes one for each value that is derived anew.
const MOST_IDLE_MOVES: u64 = 64;

pub struct Cache {
    entries: quick_cache::sync::Cache<(TypeId, Key), Arc<Entry>, ByWeight>,
    /// Of all tables.
    moves_since_sweep: AtomicU64,
}

/// A name alone is not enough: `v3.metadata.json` recurs when a table is created again.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub file: Location,
    pub stamp: Stamp,
    /// Whatever else the derived value depends on.
    pub variant: String,
}

/// A derived value and about how many bytes it holds, or `None` to leave it uncached.
pub type Derived<T> = Result<(T, Option<usize>)>;

/// How often something of one table has been replaced by that of another version.
#[derive(Default)]
struct Moves(AtomicU64);

struct Entry {
    value: Arc<dyn Any + Send + Sync>,
    bytes: usize,
    /// The table's, unless it is derived from one file.
    version: Option<String>,
    moves: Arc<Moves>,
    /// Their count when it was last used.
    used: AtomicU64,
}

impl Entry {
    fn touch(&self) {
        self.used.store(self.moves.0.load(Relaxed), Relaxed);
    }

    fn is_idle(&self) -> bool {
        self.moves.0.load(Relaxed) > self.used.load(Relaxed) + MOST_IDLE_MOVES
    }
}

#[derive(Clone)]
struct ByWeight;

impl Weighter<(TypeId, Key), Arc<Entry>> for ByWeight {
    fn weight(&self, (_, key): &(TypeId, Key), entry: &Arc<Entry>) -> u64 {
        (entry.bytes + key.file.as_str().len() + key.variant.len() + size_of::<(Key, Entry)>()) as u64
    }
}

impl Default for Cache {
    #[expect(clippy::expect_used, reason = "the options are constant and complete")]
    fn default() -> Self {
        // One shard, since an item must fit into its shard's part of the budget.
        let options =
            OptionsBuilder::new().shards(1).estimated_items_capacity(4096).weight_capacity(BUDGET_BYTES).build();
        let entries = quick_cache::sync::Cache::with_options(
            options.expect("cache options"),
            ByWeight,
            DefaultHashBuilder::default(),
            DefaultLifecycle::default(),
        );
        Self { entries, moves_since_sweep: AtomicU64::new(0) }
    }
}

impl Cache {
    /// About how much it holds now.
    pub fn bytes(&self) -> u64 {
        self.entries.weight()
    }

    /// What depends on one file of a table.
    pub fn of_file<T: Any + Send + Sync>(
        &self,
        table: &Location,
        key: Key,
        derive: impl FnOnce() -> Derived<T>,
    ) -> Result<Arc<T>> {
        let key = (TypeId::of::<T>(), key);
        if let Some((_, value)) = self.find(&key) {
            return Ok(value);
        }
        let (value, bytes) = derive()?;
        Ok(self.keep(key, value, bytes, None, || self.moves_of(table)))
    }

    /// What depends on a table's version. `derive` may build on the value that it replaces, whose version can be any.
    pub fn of_version<T: Any + Send + Sync>(
        &self,
        table: &Location,
        version: &str,
        variant: &str,
        derive: impl FnOnce(Option<&T>) -> Derived<T>,
    ) -> Result<Arc<T>> {
        let key = table_key::<T>(table, variant);
        let replaced = match self.find::<T>(&key) {
            Some((entry, value)) if entry.version.as_deref() == Some(version) => return Ok(value),
            found => found.map(|(_, value)| value),
        };
        let (value, bytes) = derive(replaced.as_deref())?;
        let moves = self.moves_of(table);
        if replaced.is_some() {
            moves.0.fetch_add(1, Relaxed);
            self.sweep_if_due();
        }
        Ok(self.keep(key, value, bytes, Some(version), || moves))
    }

    fn find<T: Any + Send + Sync>(&self, key: &(TypeId, Key)) -> Option<(Arc<Entry>, Arc<T>)> {
        let entry = self.entries.get(key)?;
        entry.touch();
        let value = entry.value.clone().downcast().ok()?;
        Some((entry, value))
    }

    fn keep<T: Any + Send + Sync>(
        &self,
        key: (TypeId, Key),
        value: T,
        bytes: Option<usize>,
        version: Option<&str>,
        moves: impl FnOnce() -> Arc<Moves>,
    ) -> Arc<T> {
        let value = Arc::new(value);
        if let Some(bytes) = bytes {
            let (version, moves) = (version.map(str::to_owned), moves());
            let used = AtomicU64::new(moves.0.load(Relaxed));
            self.entries.insert(key, Arc::new(Entry { value: value.clone(), bytes, version, moves, used }));
        }
        value
    }

    /// The count is an entry too. If the budget takes it, the table's older entries are left to the budget as well.
    fn moves_of(&self, table: &Location) -> Arc<Moves> {
        let key = table_key::<Moves>(table, "");
        self.find(&key).map_or_else(|| self.keep(key, Moves::default(), Some(0), None, Arc::default), |(_, own)| own)
    }

    /// A file keeps all its entries while one is in use: each commit's summary so keeps the live manifests for Files.
    fn sweep_if_due(&self) {
        // A sweep looks at every entry, so it gets rarer as they get more.
        let due = MOST_IDLE_MOVES.max(self.entries.len() as u64 / 64);
        if self.moves_since_sweep.fetch_add(1, Relaxed) < due || self.moves_since_sweep.swap(0, Relaxed) < due {
            return;
        }
        let (idle, used): (Vec<_>, Vec<_>) = self.entries.iter().partition(|(_, entry)| entry.is_idle());
        let in_use: HashSet<&Location> = used.iter().map(|((_, key), _)| &key.file).collect();
        for (key, entry) in &idle {
            if entry.version.is_some() || !in_use.contains(&key.1.file) {
                self.entries.remove(key);
            }
        }
    }
}

fn table_key<T: Any>(table: &Location, variant: &str) -> (TypeId, Key) {
    (TypeId::of::<T>(), Key { file: table.clone(), stamp: Stamp::default(), variant: variant.to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(name: &str) -> Location {
        Location::parse(&format!("s3://lake/{name}")).unwrap()
    }

    /// Whether it had to be read.
    fn read(cache: &Cache, table: &str, file: &str, variant: &str) -> bool {
        let key = Key { file: place(&format!("{table}/{file}")), stamp: Stamp::default(), variant: variant.to_owned() };
        let mut was_read = false;
        cache.of_file(&place(table), key, || Ok((was_read = true, Some(10_000)))).unwrap();
        was_read
    }

    /// The versions that the value was built from.
    fn view(cache: &Cache, variant: &str, version: u64) -> Arc<Vec<u64>> {
        let derive = |replaced: Option<&Vec<u64>>| {
            Ok(([replaced.map_or(&[][..], Vec::as_slice), &[version]].concat(), Some(10_000)))
        };
        cache.of_version(&place("busy"), &version.to_string(), variant, derive).unwrap()
    }

    #[test]
    fn a_version_replaces_the_one_before_and_never_passes_for_another() {
        let cache = Cache::default();
        view(&cache, "", 1);
        let bytes = cache.bytes();
        assert_eq!(*view(&cache, "", 2), [1, 2]);
        assert_eq!(*view(&cache, "", 2), [1, 2]);
        assert_eq!(*view(&cache, "", 1), [1, 2, 1]);
        assert_eq!(cache.bytes(), bytes);
        assert_eq!(*view(&cache, "other", 1), [1]);
    }

    #[test]
    fn commits_do_not_fill_it_and_what_is_needed_stays() {
        let cache = Cache::default();
        assert!(read(&cache, "quiet", "manifest", "") && read(&cache, "busy", "manifest", "listing"));
        view(&cache, "seen once", 0);
        for version in 0..5000 {
            view(&cache, "", version);
            assert!(read(&cache, "busy", &format!("{version}.json"), ""));
            assert_eq!(read(&cache, "busy", "manifest", "summary"), version == 0);
            assert!(cache.bytes() < 3 * MOST_IDLE_MOVES * 10_000);
        }
        assert!(!read(&cache, "quiet", "manifest", "") && !read(&cache, "busy", "manifest", "listing"));
        assert!(!read(&cache, "busy", "4990.json", "") && read(&cache, "busy", "0.json", ""));
        assert_eq!(*view(&cache, "seen once", 1), [1]);
    }
}
