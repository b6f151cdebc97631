//! What a server does by itself: watching tables, tending jobs, running policies, calling webhooks and writing checkpoints.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use lakeward_core::{Lakeward, Start};
use lakeward_model::{Actor, Result, Via};
use lakeward_storage::Lane;

const CHECKPOINT_EVERY: Duration = Duration::from_secs(3600);
/// Of so many checkpoints, one recomputes the whole chain.
const WHOLE_CHAIN_EVERY: u64 = 24;
const MOMENT: Duration = Duration::from_secs(1);
const POLICIES_EVERY: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(crate) struct Watching {
    /// Never, if zero.
    pub(crate) every: Duration,
    pub(crate) checkpoints: Option<String>,
}

/// The threads end with the process. A look is saved together with its cursor, so the next start goes on from there.
pub(super) fn start(lakeward: &Lakeward, Watching { every, checkpoints }: &Watching, base_url: &str) -> Result<()> {
    let actor = Actor::unrestricted("lakeward", Via::System);
    lakeward.policies.record_declared(&actor)?;
    lakeward.alerts.link_to(base_url);
    for name in lakeward.alerts.names() {
        // A new webhook has to be known before the index finds anything.
        lakeward.notices.next_delivery(&actor, &name)?;
        repeat(lakeward, Lane::Watching, MOMENT, move |lakeward, actor| {
            lakeward.alerts.deliver(actor, &name).map(quiet)
        });
    }
    if !every.is_zero() {
        repeat(lakeward, Lane::Watching, *every, |lakeward, actor| lakeward.fleet.index(actor).map(quiet));
        repeat(lakeward, Lane::Watching, MOMENT, |lakeward, actor| lakeward.fleet.index_touched(actor).map(quiet));
        repeat(lakeward, Lane::Watching, *every, |lakeward, actor| {
            lakeward.watcher.sync(actor, None, false).map(|report| [report.warnings, report.problems].concat())
        });
    }
    // Jobs inherit the priority of the thread that starts them.
    repeat(lakeward, Lane::First, MOMENT, |lakeward, actor| lakeward.jobs.tend(actor).map(quiet));
    let policies_every =
        Some(*every).filter(|every| !every.is_zero()).map_or(POLICIES_EVERY, |every| every.min(POLICIES_EVERY));
    repeat(lakeward, Lane::Watching, policies_every, |lakeward, actor| lakeward.policies.run_due(actor).map(quiet));
    if let Some(folder) = checkpoints.clone() {
        let mut written = 0;
        repeat(lakeward, Lane::Watching, CHECKPOINT_EVERY, move |lakeward, actor| {
            let start = if written % WHOLE_CHAIN_EVERY == 0 { Start::FirstEntry } else { Start::LastCheckpoint };
            lakeward.evidence.checkpoint(actor, &folder, start)?;
            written += 1;
            Ok(Vec::new())
        });
    }
    Ok(())
}

fn quiet<T>(_: T) -> Vec<String> {
    Vec::new()
}

/// `work` returns its problems. Each is logged when it begins, not at every round.
fn repeat(
    lakeward: &Lakeward,
    lane: Lane,
    every: Duration,
    mut work: impl FnMut(&Lakeward, &Actor) -> Result<Vec<String>> + Send + 'static,
) {
    let (lakeward, actor) = (lakeward.clone(), Actor::unrestricted("lakeward", Via::System));
    std::thread::spawn(move || {
        lane.enter();
        let mut known = HashSet::new();
        loop {
            let began = Instant::now();
            let problems = match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&lakeward, &actor))) {
                Ok(outcome) => HashSet::from_iter(outcome.unwrap_or_else(|error| vec![error.message])),
                Err(_) => HashSet::from(["Background work hit a bug.".to_owned()]),
            };
            problems.difference(&known).for_each(|problem| tracing::warn!("{problem}"));
            known = problems;
            std::thread::sleep(every.saturating_sub(began.elapsed()).max(every / 10));
        }
    });
}
