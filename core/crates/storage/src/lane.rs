//! Keeps long work from slowing a server's pages: each thread is in a lane, and so are the helpers that it starts.
//!
//! A lane has its own helpers. Those behind the first also leave some of a store's requests free and, on Linux,
//! yield the cores.

use std::{cell::Cell, panic::resume_unwind, thread};

use lakeward_model::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// Somebody waits for it: a page, or all that a command does.
    First,
    /// What a server must keep up with: watching tables, and repairs.
    Watching,
    /// Scans, exports and upkeep.
    Bulk,
}

thread_local! {
    static CURRENT: Cell<Lane> = const { Cell::new(Lane::First) };
}

impl Lane {
    pub const COUNT: usize = 3;

    pub fn current() -> Self {
        CURRENT.get()
    }

    /// For the rest of the thread's life, since only root can raise a priority again.
    pub fn enter(self) {
        // Shared threads must not inherit the lower priority.
        crate::runtime::start();
        let lane = self.max(Self::current());
        #[cfg(target_os = "linux")]
        if let Ok(of_main_thread) = rustix::process::getpriority_process(Some(rustix::process::getpid())) {
            let _ = rustix::process::setpriority_process(None, of_main_thread + 8 * lane as i32);
        }
        lane.inherit();
    }

    /// For a helper, which has its priority from the thread that started it.
    pub(crate) fn inherit(self) {
        CURRENT.set(self);
    }

    /// Waits while a thread of this lane does the work.
    pub fn run<T: Send>(self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let caller = Self::current();
        thread::scope(|scope| {
            let thread = thread::Builder::new().spawn_scoped(scope, move || {
                caller.inherit();
                self.enter();
                work()
            });
            let thread = thread.map_err(|cause| Error::failed(format!("Cannot start a thread: {cause}.")))?;
            thread.join().unwrap_or_else(|panic| resume_unwind(panic))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;
    use crate::Workers;

    #[test]
    fn bulk_work_that_has_all_its_helpers_leaves_a_page_its_own() {
        let (workers, all_there) = (Workers::new(4), Barrier::new(8));
        let lanes = || {
            workers.map(0..4, |_| {
                all_there.wait();
                Lane::current()
            })
        };
        thread::scope(|scope| {
            let bulk = scope.spawn(|| Lane::Bulk.run(|| Ok(lanes())));
            assert_eq!(lanes(), [Lane::First; 4]);
            assert_eq!(bulk.join().unwrap(), Ok(vec![Lane::Bulk; 4]));
        });
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn only_the_bulk_thread_yields_the_cores() {
        let niceness = || rustix::process::getpriority_process(None).unwrap();
        let before = niceness();
        assert_eq!(Lane::Bulk.run(|| Ok(niceness())), Ok((before + 16).min(19)));
        assert_eq!(niceness(), before);
    }
}
