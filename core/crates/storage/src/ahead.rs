//! Opens files ahead of the caller, who says which it needs and then takes them in about that order.

use std::{
    collections::HashMap,
    ops::ControlFlow,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{Condvar, Mutex, PoisonError},
    thread,
    thread::Scope,
};

use lakeward_model::Result;

use crate::{Lane, Workers, lock};

#[derive(Clone)]
pub struct Ahead {
    workers: Workers,
    /// For all that has been begun and not yet taken.
    budget_bytes: u64,
}

/// Gives the item at a position: at once if a helper has opened it, or else by opening it.
pub type Take<'a, T> = &'a (dyn Fn(usize) -> T + Sync);

struct Run<'a, I, T> {
    ahead: &'a Ahead,
    items: &'a [I],
    bytes: &'a (dyn Fn(&I) -> u64 + Sync),
    open: &'a (dyn Fn(&I) -> T + Sync),
    shelf: Mutex<Shelf<T>>,
    opened: Condvar,
}

struct Shelf<T> {
    /// No helper begins an item before this one.
    next: usize,
    /// By position, with their bytes. `None` while a helper is at it.
    begun: HashMap<usize, (u64, Option<thread::Result<T>>)>,
    bytes: u64,
    helpers: usize,
}

impl Ahead {
    pub fn new(workers: Workers, budget_bytes: u64) -> Self {
        Self { workers, budget_bytes }
    }

    /// `bytes` is what an item holds once it is open. An item that is never taken may be opened all the same, so
    /// `open` must only read.
    pub fn run<I: Sync, T: Send, R>(
        &self,
        items: &[I],
        bytes: impl Fn(&I) -> u64 + Sync,
        open: impl Fn(&I) -> T + Sync,
        consume: impl FnOnce(Take<'_, T>) -> R,
    ) -> R {
        let shelf = Mutex::new(Shelf { next: 0, begun: HashMap::new(), bytes: 0, helpers: 0 });
        let run = Run { ahead: self, items, bytes: &bytes, open: &open, shelf, opened: Condvar::new() };
        thread::scope(|scope| {
            let outcome = consume(&|position| run.take(position, scope));
            lock(&run.shelf).next = items.len();
            outcome
        })
    }

    /// Passes each item in order, with what `open` gave for it.
    pub fn each<I: Sync, T: Send>(
        &self,
        items: &[I],
        bytes: impl Fn(&I) -> u64 + Sync,
        open: impl Fn(&I) -> Result<T> + Sync,
        mut visit: impl FnMut(&I, T) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        self.run(items, bytes, open, |take| {
            for (position, item) in items.iter().enumerate() {
                if visit(item, take(position)?)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(ControlFlow::Continue(()))
        })
    }

    /// Works on one item for each core. The results are in the order of the items.
    pub fn try_map<I: Sync, T: Send, R: Send>(
        &self,
        items: &[I],
        bytes: impl Fn(&I) -> u64 + Sync,
        open: impl Fn(&I) -> Result<T> + Sync,
        work: impl Fn(&I, T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        self.run(items, bytes, open, |take| {
            Workers::for_disk().try_map(items.iter().enumerate(), |(position, item)| work(item, take(position)?))
        })
    }
}

impl<I: Sync, T: Send> Run<'_, I, T> {
    fn take<'scope>(&'scope self, position: usize, scope: &'scope Scope<'scope, '_>) -> T {
        let mut shelf = lock(&self.shelf);
        shelf.next = shelf.next.max(position + 1);
        drop(shelf);
        self.hire(scope);
        let is_being_opened = |shelf: &mut Shelf<T>| matches!(shelf.begun.get(&position), Some((_, None)));
        shelf = self.opened.wait_while(lock(&self.shelf), is_being_opened).unwrap_or_else(PoisonError::into_inner);
        let (bytes, opened) = shelf.begun.remove(&position).unwrap_or((0, None));
        shelf.bytes -= bytes;
        drop(shelf);
        self.hire(scope);
        match opened {
            Some(opened) => opened.unwrap_or_else(|panic| resume_unwind(panic)),
            None => (self.open)(&self.items[position]),
        }
    }

    /// Starts one more helper, if one is to be had and has something to do. That one starts the next.
    fn hire<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) {
        let mut shelf = lock(&self.shelf);
        if self.next_that_fits(&shelf).is_none() {
            return;
        }
        let Some(permit) = self.ahead.workers.spare_helper(shelf.helpers) else { return };
        let lane = Lane::current();
        let help = move || {
            let _permit = permit;
            lane.inherit();
            while let Some(position) = self.begin_next() {
                self.hire(scope);
                let opened = catch_unwind(AssertUnwindSafe(|| (self.open)(&self.items[position])));
                lock(&self.shelf).begun.entry(position).and_modify(|(_, slot)| *slot = Some(opened));
                self.opened.notify_all();
            }
        };
        // If no thread can be started, the caller opens the item.
        shelf.helpers += usize::from(thread::Builder::new().spawn_scoped(scope, help).is_ok());
    }

    /// Without an item, the helper counts as gone.
    fn begin_next(&self) -> Option<usize> {
        let mut shelf = lock(&self.shelf);
        let (position, Some(bytes)) = (shelf.next, self.next_that_fits(&shelf)) else {
            shelf.helpers -= 1;
            return None;
        };
        shelf.begun.insert(position, (bytes, None));
        (shelf.next, shelf.bytes) = (position + 1, shelf.bytes + bytes);
        Some(position)
    }

    /// Its bytes.
    fn next_that_fits(&self, shelf: &Shelf<T>) -> Option<u64> {
        let bytes = (self.bytes)(self.items.get(shelf.next)?);
        (bytes <= self.ahead.budget_bytes - shelf.bytes).then_some(bytes)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Barrier,
        atomic::{AtomicU64, Ordering::SeqCst},
    };

    use lakeward_model::Error;

    use super::*;

    #[test]
    fn it_opens_at_its_width_and_passes_each_item_once_in_order() {
        let (all_there, mut passed) = (Barrier::new(8), Vec::new());
        let open = |item: &u64| Ok((all_there.wait(), item * 2).1);
        let flow = Ahead::new(Workers::new(8), 100).each(
            &Vec::from_iter(0..8),
            |_| 1,
            open,
            |item, opened| {
                passed.push((*item, opened));
                Ok(ControlFlow::Continue(()))
            },
        );
        assert_eq!((flow, passed), (Ok(ControlFlow::Continue(())), Vec::from_iter((0..8).map(|n| (n, n * 2)))));
    }

    #[test]
    fn no_more_is_open_than_the_budget_and_what_is_in_use() {
        let (held, most) = (AtomicU64::new(0), AtomicU64::new(0));
        let sizes = Vec::from_iter((0..500).map(|item| [10, 30, 200][item % 3]));
        let open = |bytes: &u64| Ok(most.fetch_max(held.fetch_add(*bytes, SeqCst) + bytes, SeqCst));
        let flow = Ahead::new(Workers::new(16), 100).each(
            &sizes,
            |bytes| *bytes,
            open,
            |bytes, _| {
                thread::yield_now();
                held.fetch_sub(*bytes, SeqCst);
                Ok(ControlFlow::Continue(()))
            },
        );
        assert!(flow.is_ok() && held.into_inner() == 0 && most.into_inner() <= 300);
    }

    #[test]
    fn a_failure_counts_only_once_its_item_is_reached() {
        let open = |item: &u64| if *item >= 5 { Err(Error::failed(item.to_string())) } else { Ok(()) };
        let stopping_at = |last: u64| {
            let visit =
                |item: &u64, ()| Ok(if *item == last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) });
            Ahead::new(Workers::new(8), 100).each(&Vec::from_iter(0..50), |_| 1, open, visit)
        };
        assert_eq!([4, 9].map(stopping_at), [Ok(ControlFlow::Break(())), Err(Error::failed("5"))]);
    }
}
