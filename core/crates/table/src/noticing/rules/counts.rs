//! The flags that need only a change's counts and its writer, and so are found afresh from the whole history.

use std::collections::{HashMap, HashSet};

use lakeward_model::{
    Flag, FlagKind, Measure, Reading, Writer,
    text::{count, counted},
};

use crate::{
    Annotations,
    noticing::{Change, Expectations},
};

/// Smaller losses, as a share of the table's rows, are for the other rules.
const NOTABLE_SHARE: f64 = 0.1;
/// A loss is routine once this many earlier commits lost at least half as great a share.
const ROUTINE_LOSSES: usize = 3;
const MILLION: f64 = 1e6;
/// A writer is new only after this many commits without another newcomer.
const SETTLED_COMMITS: u64 = 10;

/// What is usual for a table, learnt from its commits as they are judged, oldest first.
#[derive(Default)]
struct Baseline {
    notable_share: f64,
    /// The commits whose losses are among the shares from the start.
    remembered: HashSet<i64>,
    loss_shares: Vec<f64>,
    largest_loss: u64,
    has_routine_removals: bool,
    writers: HashSet<String>,
    commits_since_newcomer: u64,
}

/// `real_losses` has the rows that a change lost, where that is known better than from its counts.
pub(in crate::noticing) fn by_counts(
    changes: &[Change],
    annotations: &Annotations,
    real_losses: &HashMap<i64, u64>,
) -> HashMap<i64, Vec<Flag>> {
    let (mut baseline, mut judged) = (Baseline::remembering(annotations, changes), HashMap::new());
    for change in changes {
        let loss = baseline.judge_loss(change, real_losses.get(&change.id).copied());
        let newcomer = if change.is_accounted_for { None } else { baseline.judge_writer(&change.writer) };
        if loss.is_some() || newcomer.is_some() {
            judged.insert(change.id, loss.into_iter().chain(newcomer).collect());
        }
    }
    judged
}

pub(super) fn notable_share(expectations: &Expectations) -> f64 {
    (NOTABLE_SHARE * expectations.tolerance(FlagKind::RowLoss)).min(1.0)
}

impl Baseline {
    /// Starts with the acknowledged losses of commits that can no longer be measured. Otherwise each clean-up
    /// would turn the losses that those made routine into open flags.
    fn remembering(annotations: &Annotations, changes: &[Change]) -> Self {
        let mut baseline = Self { notable_share: notable_share(&annotations.expectations), ..Self::default() };
        let is_measurable = |id: i64| changes.iter().any(|change| change.id == id && change.parent.is_some());
        for loss in annotations.accepted_losses.iter().filter(|loss| !is_measurable(loss.commit.0)) {
            if baseline.remembered.insert(loss.commit.0) {
                baseline.loss_shares.push(f64::from(loss.lost_per_million) / MILLION);
            }
        }
        baseline
    }

    fn judge_loss(&mut self, change: &Change, real_loss: Option<u64>) -> Option<Flag> {
        let (lost, before) =
            (real_loss.unwrap_or(change.counts?.net_rows().min(0).unsigned_abs()), change.rows_before()?);
        self.has_routine_removals |= real_loss == Some(0);
        if lost == 0 || before == 0 {
            return None;
        }
        let share = (lost as f64 / before as f64).min(1.0);
        let is_unusual =
            || self.loss_shares.iter().filter(|earlier| **earlier >= share / 2.0).nth(ROUTINE_LOSSES - 1).is_none();
        let flag = (share >= self.notable_share && is_unusual()).then(|| self.loss_flag(change, lost, share));
        self.largest_loss = self.largest_loss.max(lost);
        let is_precedent = change.undone.is_none() && (flag.is_none() || change.acknowledged.is_some());
        if share >= self.notable_share / 2.0 && is_precedent && !self.remembered.contains(&change.id) {
            self.loss_shares.push(share);
        }
        flag
    }

    fn loss_flag(&self, change: &Change, lost: u64, share: f64) -> Flag {
        let none = if self.has_routine_removals { "Apart from routine ones, no" } else { "No" };
        let (precedent, usual) = match self.largest_loss {
            0 => (format!("{none} earlier commit in this history has removed any."), "none".to_owned()),
            most => (
                format!("{none} earlier commit in this history has removed more than {}.", count(most)),
                format!("at most {}", count(most)),
            ),
        };
        let removed = format!("{}{}", if change.rows_estimated { "about " } else { "" }, counted(lost, "row"));
        let label = format!("removed {:.0}% of rows", share * 100.0);
        let why = format!("Removed {removed} more than it added. {precedent}");
        let threshold = format!("{:.0}% of the rows, unless such losses are routine here", self.notable_share * 100.0);
        let reading = Reading { measure: Measure::DeletedRows, measured: format!("{removed} removed"), usual };
        let flag = Flag::new(FlagKind::RowLoss, label, why, threshold).reading(reading);
        Flag { lost_per_million: Some((share * MILLION).round() as u32), ..flag }
    }

    fn judge_writer(&mut self, writer: &Writer) -> Option<Flag> {
        let label = writer.label();
        if !self.writers.insert(label.clone()) {
            self.commits_since_newcomer += 1;
            return None;
        }
        let settled = std::mem::replace(&mut self.commits_since_newcomer, 1);
        let why = format!("The first commit in this history by this writer ({label}), after {settled} by known ones.");
        let threshold = format!("a first commit after {SETTLED_COMMITS} by known writers");
        (settled >= SETTLED_COMMITS).then(|| Flag::new(FlagKind::NewWriter, "new writer".to_owned(), why, threshold))
    }
}
