//! Keeps each source's last listing, and renews it so that a slow source holds up no page.

use std::{
    sync::{Arc, Condvar, Mutex, PoisonError},
    time::{Duration, Instant},
};

use lakeward_storage::lock;

use crate::{
    source::Source,
    sources::{Listing, Sources},
};

/// A page lists a local source by itself, unless that takes longer.
const QUICK: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(crate) struct Listings {
    state: Mutex<State>,
    renewed: Condvar,
}

#[derive(Default)]
struct State {
    /// With the time at which it was begun.
    last: Option<(Instant, Arc<Listing>)>,
    renewing_since: Option<Instant>,
    /// The last one outlasted a page's patience, so the next is not waited for.
    is_slow: bool,
    took: Duration,
}

impl Listings {
    pub(crate) fn forget(&self) {
        lock(&self.state).last = None;
    }
}

impl Sources {
    /// The problems in the last listings of the sources whose names are of concern. One without a configured name always is.
    pub fn problems_of(&self, is_of_concern: impl Fn(&str) -> bool) -> Vec<String> {
        let mut problems = Vec::new();
        for source in self.sources.iter().filter(|source| source.name.as_deref().is_none_or(&is_of_concern)) {
            let state = lock(&source.listings.state);
            match &state.last {
                Some((_, listing)) => problems.extend(listing.problem_messages()),
                None if state.renewing_since.is_some() => problems.push(source.unanswered()),
                None => {}
            }
        }
        problems
    }
}

impl Source {
    /// One that was begun no more than `max_age` before `asked`.
    pub(crate) fn listing(&self, asked: Instant, max_age: Duration) -> Arc<Listing> {
        self.recent(asked, max_age).unwrap_or_else(|| self.renew(None))
    }

    /// Whether a page leaves the listing to another thread.
    pub(crate) fn is_listed_aside(&self, max_age: Duration) -> bool {
        let state = lock(&self.listings.state);
        self.is_remote() || (!max_age.is_zero() && state.last.is_some() && state.took > QUICK)
    }

    /// Returns at once. [`Self::listing_within`] waits for what this has begun.
    pub(crate) fn begin_listing(self: &Arc<Self>, asked: Instant, max_age: Duration, patience: Duration) {
        let is_due = self.recent(asked, max_age).is_none();
        let mut state = lock(&self.listings.state);
        if is_due && state.renewing_since.is_none() {
            state.renewing_since = Some(Instant::now());
            let source = self.clone();
            std::thread::spawn(move || {
                drop(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| source.renew(Some(patience)))));
                lock(&source.listings.state).renewing_since = None;
                source.listings.renewed.notify_all();
            });
        }
    }

    /// An older listing serves whoever does not insist on a new one, or has waited long enough.
    pub(crate) fn listing_within(&self, max_age: Duration, patience: Duration) -> Arc<Listing> {
        let state = lock(&self.listings.state);
        let is_served = state.last.is_some() && (state.is_slow || !max_age.is_zero());
        let left = state
            .renewing_since
            .filter(|_| !is_served)
            .map_or(Duration::ZERO, |since| patience.saturating_sub(since.elapsed()));
        let (state, _) = self
            .listings
            .renewed
            .wait_timeout_while(state, left, |state| state.renewing_since.is_some())
            .unwrap_or_else(PoisonError::into_inner);
        let pending =
            || Listing { problems: vec![lakeward_model::Error::failed(self.unanswered())], ..Listing::default() };
        state.last.as_ref().map_or_else(|| Arc::new(pending()), |(_, listing)| listing.clone())
    }

    fn unanswered(&self) -> String {
        format!("{} has not answered yet, so its tables are missing. Reload in a moment.", self.label())
    }

    pub(crate) fn recent(&self, asked: Instant, max_age: Duration) -> Option<Arc<Listing>> {
        let state = lock(&self.listings.state);
        state
            .last
            .as_ref()
            .filter(|(begun, _)| !max_age.is_zero() && asked.saturating_duration_since(*begun) < max_age)
            .map(|(_, listing)| listing.clone())
    }

    fn renew(&self, patience: Option<Duration>) -> Arc<Listing> {
        let (begun, listing) = (Instant::now(), Arc::new(self.list()));
        let mut state = lock(&self.listings.state);
        state.took = begun.elapsed();
        state.is_slow = patience.map_or(state.is_slow, |patience| state.took > patience);
        if state.last.as_ref().is_none_or(|(other, _)| *other <= begun) {
            state.last = Some((begun, listing.clone()));
        }
        listing
    }
}
