//! Limits a source's requests, and narrows the limit while its store says that they come too fast.

use std::sync::Mutex;

use tokio::sync::Semaphore;

use crate::{Lane, Workers, lock};

/// How many requests a source has under way, for all jobs and pages together.
const MOST_REQUESTS: usize = 64;
const FEWEST_REQUESTS: usize = 2;
/// So many of them are kept free for the first lane.
const RESERVED_REQUESTS: usize = 8;

pub(crate) struct Limiter {
    requests: Semaphore,
    /// The other lanes wait here first, so that a page never queues behind them.
    unreserved: Semaphore,
    width: Mutex<Width>,
    /// Enough to keep the requests at their limit.
    pub(crate) workers: Workers,
}

struct Width {
    allowed: usize,
    /// Permits that are in use and will not be given back.
    owed: usize,
    /// Counts the times that it was narrowed.
    round: u64,
    /// Replies since it last changed.
    replies: usize,
}

impl Default for Limiter {
    fn default() -> Self {
        Self {
            requests: Semaphore::new(MOST_REQUESTS),
            unreserved: Semaphore::new(MOST_REQUESTS - RESERVED_REQUESTS),
            width: Mutex::new(Width { allowed: MOST_REQUESTS, owed: 0, round: 0, replies: 0 }),
            workers: Workers::new(MOST_REQUESTS),
        }
    }
}

impl Limiter {
    pub(crate) async fn admit<F: Future>(&self, request: F) -> F::Output {
        let _unreserved = if Lane::current() == Lane::First { None } else { Some(self.unreserved.acquire().await) };
        let permit = self.requests.acquire().await;
        let answer = request.await;
        let mut width = lock(&self.width);
        if let (1.., Ok(permit)) = (width.owed, permit) {
            width.owed -= 1;
            permit.forget();
        }
        answer
    }

    /// To be asked before a request is sent.
    pub(super) fn round(&self) -> u64 {
        lock(&self.width).round
    }

    /// Halves the limit, once for all requests that were under way together.
    pub(super) fn throttled(&self, round: u64) {
        let mut width = lock(&self.width);
        if round == width.round {
            let cut = width.allowed - (width.allowed / 2).max(FEWEST_REQUESTS);
            let owed = width.owed + cut - self.requests.forget_permits(cut);
            *width = Width { allowed: width.allowed - cut, owed, round: round + 1, replies: 0 };
        }
    }

    /// Widens the limit by one after as many replies as it allows requests.
    pub(super) fn answered(&self) {
        let mut width = lock(&self.width);
        width.replies += 1;
        if width.replies >= width.allowed && width.allowed < MOST_REQUESTS {
            (width.allowed, width.replies) = (width.allowed + 1, 0);
            match width.owed {
                0 => self.requests.add_permits(1),
                _ => width.owed -= 1,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, future::join_all};

    use super::*;
    use crate::block_on;

    #[test]
    fn a_page_is_served_while_bulk_requests_queue() {
        let limiter = Limiter::default();
        let queued = Lane::Bulk.run(|| {
            let mut endless = Box::pin(join_all((0..500).map(|_| limiter.admit(std::future::pending::<()>()))));
            assert!((&mut endless).now_or_never().is_none());
            Ok(endless)
        });
        assert!(queued.is_ok() && limiter.requests.available_permits() == RESERVED_REQUESTS);
        assert_eq!(limiter.admit(async { 7 }).now_or_never(), Some(7));
    }

    #[test]
    fn a_burst_of_refusals_halves_the_limit_once_and_replies_restore_it() {
        let limiter = Limiter::default();
        let refused = |_| {
            limiter.admit(async {
                let round = limiter.round();
                tokio::task::yield_now().await;
                limiter.throttled(round);
            })
        };
        block_on(join_all((0..20).map(refused)));
        assert_eq!(limiter.requests.available_permits(), 32);
        for _ in 0..10 {
            block_on(join_all((0..20).map(refused)));
        }
        assert_eq!(limiter.requests.available_permits(), FEWEST_REQUESTS);
        (0..5000).for_each(|_| limiter.answered());
        assert_eq!(limiter.requests.available_permits(), MOST_REQUESTS);
    }
}
