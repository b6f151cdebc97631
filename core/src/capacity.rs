//! A server's memory budget. Work that holds rows reserves its share before it begins, in the order of asking, and
//! runs behind the pages. A command has the process to itself, and does neither.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use lakeward_model::{Error, ErrorKind, PoolLoad, Result, text};
use lakeward_storage::{Lane, block_on};
use tokio::sync::Semaphore;

const MIB: u64 = 1 << 20;
const LEAST_MEMORY_BYTES: u64 = 64 * MIB;
/// For the cache of metadata, the previews, and the pages themselves.
const BASE_BYTES: u64 = 512 * MIB;
const PREVIEWS_BYTES: u64 = 128 * MIB;
/// What reading the smallest table takes.
const LEAST_SHARE_BYTES: u64 = 16 * MIB;
/// Rows take so many times their stored size in memory.
const EXPANSION: u64 = 8;
/// In each pool. Each holds one of the server's 512 threads, and pages need the rest.
const MOST_WAITING: u64 = if cfg!(test) { 2 } else { 100 };
/// Proxies tend to give up after a minute.
const LONGEST_WAIT: Duration = Duration::from_secs(45);

#[derive(Clone, Copy)]
pub(crate) enum Work {
    /// Rows or their number, with no filter. They need not wait for scans.
    Preview,
    /// It reads much, and keeps little.
    Scan,
    /// It compares rows with each other.
    Comparison,
    /// It sends rows on as it reads them.
    Export,
    /// An export that holds much of what it writes, like Parquet's row groups.
    Gathering,
    /// Other people's scans must not hold it up: the plan of a repair, or a checkpoint.
    Urgent,
}

/// How a server's memory is divided.
pub(crate) struct Budget {
    /// The memory setting: the most for one scan, export or job.
    pub(crate) each_bytes: u64,
    /// For all jobs, unless only their number limits them.
    pub(crate) jobs_bytes: Option<u64>,
    /// For all scans, and as much again for all exports.
    pool_bytes: u64,
}

pub(crate) struct Capacity {
    each_bytes: u64,
    /// For previews, scans and exports.
    pools: Option<[Pool; 3]>,
}

struct Pool {
    name: &'static str,
    bytes: u64,
    free_mib: Semaphore,
    waiting: AtomicU64,
    refused: AtomicU64,
}

impl Budget {
    /// `each` is the memory setting, and `total` the server's.
    pub(crate) fn new(each: Option<u64>, default_each: u64, total: Option<u64>) -> Result<Self> {
        if each.is_some_and(|each| each < LEAST_MEMORY_BYTES) {
            return Err(Error::invalid("The memory setting must be at least 64MiB. Give a unit, like 2GiB."));
        }
        let Some(total) = total else {
            let each_bytes = each.unwrap_or(default_each);
            return Ok(Self { each_bytes, jobs_bytes: None, pool_bytes: each_bytes });
        };
        let (quarter, least) = (total.saturating_sub(BASE_BYTES) / 4, each.unwrap_or(LEAST_MEMORY_BYTES));
        if quarter < least {
            return Err(Error::invalid(format!(
                "serve.memory must be at least {}: 512 MiB, and four times the {} that one scan or job may take.",
                text::bytes(BASE_BYTES.saturating_add(least.saturating_mul(4))),
                text::bytes(least)
            )));
        }
        Ok(Self {
            each_bytes: each.unwrap_or(default_each.min(quarter)),
            jobs_bytes: Some(2 * quarter),
            pool_bytes: quarter,
        })
    }
}

impl Capacity {
    pub(crate) fn new(budget: &Budget, is_server: bool) -> Self {
        let sizes = [("previews", PREVIEWS_BYTES), ("scans", budget.pool_bytes), ("exports", budget.pool_bytes)];
        let pool = |(name, bytes): (&'static str, u64)| Pool {
            name,
            bytes,
            free_mib: Semaphore::new(mib(bytes) as usize),
            waiting: AtomicU64::new(0),
            refused: AtomicU64::new(0),
        };
        Self { each_bytes: budget.each_bytes, pools: is_server.then(|| sizes.map(pool)) }
    }

    /// Waits for its turn, and does the work. It takes less if the size of its table is given. Calls must not nest.
    pub(crate) fn run<T: Send>(
        &self,
        kind: Work,
        table_bytes: Option<&dyn Fn() -> Option<u64>>,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> Result<T> {
        let Some([previews, scans, exports]) = &self.pools else { return work() };
        let (pool, lane, most) = match kind {
            Work::Preview => (previews, Lane::Watching, LEAST_SHARE_BYTES),
            Work::Scan => (scans, Lane::Bulk, self.each_bytes / 4),
            Work::Comparison => (scans, Lane::Bulk, self.each_bytes),
            Work::Export => (exports, Lane::Bulk, self.each_bytes / 4),
            Work::Gathering => (exports, Lane::Bulk, self.each_bytes),
            Work::Urgent => return Lane::Watching.run(work),
        };
        let rows_bytes = table_bytes
            .filter(|_| most > LEAST_SHARE_BYTES)
            .and_then(|bytes| bytes())
            .unwrap_or(u64::MAX)
            .saturating_mul(EXPANSION);
        let _share = pool.reserve(most.min(rows_bytes.saturating_add(LEAST_SHARE_BYTES)))?;
        lane.run(work)
    }

    /// Moves this thread behind a server's pages, for good.
    pub(crate) fn enter(&self, lane: Lane) {
        if self.pools.is_some() {
            lane.enter();
        }
    }

    /// On a server, what [`Work::Gathering`] may hold.
    pub(crate) fn most_gathered_bytes(&self) -> Option<u64> {
        self.pools.as_ref().map(|_| self.each_bytes)
    }

    pub(crate) fn load(&self) -> Vec<PoolLoad> {
        let load = |pool: &Pool| PoolLoad {
            name: pool.name,
            bytes: pool.bytes,
            reserved_bytes: (u64::from(mib(pool.bytes)) - pool.free_mib.available_permits() as u64) * MIB,
            waiting: pool.waiting.load(Relaxed),
            refused: pool.refused.load(Relaxed),
        };
        self.pools.iter().flatten().map(load).collect()
    }
}

impl Pool {
    fn reserve(&self, bytes: u64) -> Result<tokio::sync::SemaphorePermit<'_>> {
        if let Ok(share) = self.free_mib.try_acquire_many(mib(bytes)) {
            return Ok(share);
        }
        let mut share = None;
        if self.waiting.fetch_add(1, Relaxed) < MOST_WAITING {
            let wait = async { tokio::time::timeout(LONGEST_WAIT, self.free_mib.acquire_many(mib(bytes))).await };
            share = block_on(wait).ok().and_then(Result::ok);
        }
        self.waiting.fetch_sub(1, Relaxed);
        share.ok_or_else(|| {
            self.refused.fetch_add(1, Relaxed);
            let message =
                format!("The server is busy with other {}, so this was not begun. Try again in a moment.", self.name);
            Error::new(ErrorKind::Busy, message)
        })
    }
}

fn mib(bytes: u64) -> u32 {
    (bytes / MIB).try_into().unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc, thread};

    use super::*;

    const GIB: u64 = 1 << 30;

    #[test]
    fn the_shares_of_a_budget_add_up_to_it() {
        let Budget { each_bytes, jobs_bytes, pool_bytes } = Budget::new(None, GIB, Some(2 * GIB)).unwrap();
        assert_eq!((each_bytes, BASE_BYTES + jobs_bytes.unwrap() + 2 * pool_bytes), (384 * MIB, 2 * GIB));
        let refusal = Budget::new(Some(GIB), GIB, Some(2 * GIB)).err().unwrap();
        assert!(refusal.message.contains("at least 4.5 GiB"), "{refusal}");
    }

    #[test]
    fn work_waits_its_turn_until_too_many_wait_and_other_kinds_go_on() {
        let capacity = Capacity::new(&Budget::new(None, GIB, None).unwrap(), true);
        let exports = || capacity.load().pop().unwrap();
        let (release, released) = mpsc::channel::<()>();
        thread::scope(|scope| {
            scope.spawn(|| capacity.run(Work::Gathering, None, move || Ok(released.recv())));
            while exports().reserved_bytes < GIB {
                thread::yield_now();
            }
            let waiting = [(); 2].map(|()| scope.spawn(|| capacity.run(Work::Export, None, || Ok(Lane::current()))));
            while exports().waiting < MOST_WAITING {
                thread::yield_now();
            }
            assert_eq!(capacity.run(Work::Export, None, || Ok(())).unwrap_err().kind, ErrorKind::Busy);
            let small = capacity.run(Work::Scan, Some(&|| Some(MIB)), || Ok(capacity.load()[1].reserved_bytes));
            assert_eq!(small, Ok(24 * MIB));
            drop(release);
            assert_eq!(waiting.map(|thread| thread.join().unwrap()), [Ok(Lane::Bulk), Ok(Lane::Bulk)]);
        });
        assert_eq!((exports().reserved_bytes, exports().waiting, exports().refused), (0, 0, 1));
    }
}
