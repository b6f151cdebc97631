//! Works through many items side by side, where the work may wait for a disk or a network.
//!
//! The calling thread always works, and takes on helper threads while its budget has some to spare. So calls can
//! nest, and a busy caller can slow another of its lane down but never stop it.

use std::{
    iter::{Enumerate, Peekable},
    sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError},
    thread,
    thread::Scope,
};

use lakeward_model::Result;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::Lane;

static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
static DISK: LazyLock<Workers> = LazyLock::new(|| Workers::new(*CORES + 1).one_per_core());

/// Clones share one budget of helper threads for each lane.
#[derive(Clone)]
pub struct Workers {
    spare_helpers: Arc<[Semaphore; Lane::COUNT]>,
    /// The most threads of one call, the caller's included.
    width: usize,
}

struct Run<'a, I: Iterator, W> {
    budget: &'a Semaphore,
    /// What is left of the call's width.
    room: Semaphore,
    /// Empty once the work has asked to stop.
    queue: Mutex<Option<Peekable<Enumerate<I>>>>,
    work: W,
}

impl Workers {
    /// With a budget of its own.
    pub fn new(width: usize) -> Self {
        let width = width.max(1);
        Self { spare_helpers: Arc::new(std::array::from_fn(|_| Semaphore::new(width - 1))), width }
    }

    pub fn for_disk() -> Self {
        DISK.clone()
    }

    pub fn cores() -> usize {
        *CORES
    }

    /// For work that decodes rows, whose memory grows with the threads.
    #[must_use]
    pub fn one_per_core(self) -> Self {
        Self { width: self.width.min(*CORES), ..self }
    }

    /// For a call that has this many helpers already.
    pub(crate) fn spare_helper(&self, helpers: usize) -> Option<SemaphorePermit<'_>> {
        self.budget().try_acquire().ok().filter(|_| helpers + 1 < self.width)
    }

    fn budget(&self) -> &Semaphore {
        &self.spare_helpers[Lane::current() as usize]
    }

    /// The results are in the order of the items.
    pub fn map<I: Send, T: Send>(
        &self,
        items: impl IntoIterator<Item = I, IntoIter: Send>,
        work: impl Fn(I) -> T + Sync,
    ) -> Vec<T> {
        self.try_map(items, |item| Ok(work(item))).unwrap_or_default()
    }

    /// Likewise, but it begins no further item after an error, and returns the error that came first.
    pub fn try_map<I: Send, T: Send>(
        &self,
        items: impl IntoIterator<Item = I, IntoIter: Send>,
        work: impl Fn(I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let outcome = Mutex::new(Ok(Vec::new()));
        let run = Run {
            budget: self.budget(),
            room: Semaphore::new(self.width - 1),
            queue: Mutex::new(Some(items.into_iter().enumerate().peekable())),
            work: |index, item| {
                let result = work(item);
                let mut outcome = lock(&outcome);
                match (&mut *outcome, result) {
                    (Ok(results), Ok(result)) => results.push((index, result)),
                    (Ok(_), Err(error)) => *outcome = Err(error),
                    (Err(_), _) => {}
                }
                outcome.is_ok()
            },
        };
        thread::scope(|scope| run.take_turns(scope));
        drop(run);
        let mut results = outcome.into_inner().unwrap_or_else(PoisonError::into_inner)?;
        results.sort_unstable_by_key(|(index, _)| *index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    /// Adds each item's result to one sum as soon as it is there, in no particular order.
    pub fn try_sum<I: Send, T, S: Default + Send>(
        &self,
        items: impl IntoIterator<Item = I, IntoIter: Send>,
        work: impl Fn(I) -> Result<T> + Sync,
        add: impl Fn(&mut S, T) + Sync,
    ) -> Result<S> {
        let sum = Mutex::new(S::default());
        self.try_map(items, |item| work(item).map(|result| add(&mut lock(&sum), result)))?;
        Ok(sum.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    /// Cuts the items into runs, few enough that a large result for each is no burden.
    pub fn map_runs<I: Sync, T: Send>(&self, items: &[I], work: impl Fn(&[I]) -> T + Sync) -> Vec<T> {
        self.map(items.chunks(items.len().div_ceil(4 * self.width).max(1)), work)
    }
}

impl<I: Iterator<Item: Send> + Send, W: Fn(usize, I::Item) -> bool + Sync> Run<'_, I, W> {
    fn take_turns<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) {
        while let Some((index, item, has_more)) = self.next() {
            if has_more
                && let Ok(room) = self.room.try_acquire()
                && let Ok(budget) = self.budget.try_acquire()
            {
                let lane = Lane::current();
                // If no thread can be started, this one does the work.
                let _ = thread::Builder::new().spawn_scoped(scope, move || {
                    let _permits = (room, budget);
                    lane.inherit();
                    self.take_turns(scope);
                });
            }
            if !(self.work)(index, item) {
                *lock(&self.queue) = None;
            }
        }
    }

    fn next(&self) -> Option<(usize, I::Item, bool)> {
        let mut queue = lock(&self.queue);
        let queue = queue.as_mut()?;
        let (index, item) = queue.next()?;
        Some((index, item, queue.peek().is_some()))
    }
}

/// For a lock that guards nothing which a panic could leave half done.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Barrier,
        atomic::{AtomicUsize, Ordering::SeqCst},
    };

    use lakeward_model::Error;

    use super::*;

    #[test]
    fn it_works_at_its_width_and_keeps_the_order() {
        let all_there = Barrier::new(8);
        let results = Workers::new(8).map(0..8, |item| (all_there.wait(), item * 2).1);
        assert_eq!(results, [0, 2, 4, 6, 8, 10, 12, 14]);
    }

    #[test]
    fn nested_calls_finish_within_one_budget() {
        let (workers, at_work, most) = (Workers::new(3), AtomicUsize::new(0), AtomicUsize::new(0));
        let inner = |item: usize| {
            most.fetch_max(at_work.fetch_add(1, SeqCst) + 1, SeqCst);
            thread::yield_now();
            at_work.fetch_sub(1, SeqCst);
            item
        };
        let sums = workers.map(0..20, |_| workers.map(0..50, inner).into_iter().sum::<usize>());
        assert_eq!(sums, [1225; 20]);
        assert!(most.into_inner() <= 3);
    }

    #[test]
    fn no_item_is_begun_after_an_error() {
        let begun = AtomicUsize::new(0);
        let outcome = Workers::new(1).try_map(0..100, |item| {
            begun.fetch_add(1, SeqCst);
            if item == 2 { Err(Error::failed("The third.")) } else { Ok(item) }
        });
        assert_eq!((outcome, begun.into_inner()), (Err(Error::failed("The third.")), 3));
    }
}
