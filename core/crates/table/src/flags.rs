//! What makes a change suspicious. Each is judged against those before it, so that what is routine for
//! one table is not flagged on it. A change that was taken back, or whose flag is open, is no precedent.

use std::collections::{HashSet, VecDeque};

use lakeward_model::{
    Acknowledgement, CommitChange, Flag, FlagKind, SchemaChange, SchemaChangeKind, Undoing, Writer,
    text::{count, counted},
};

use crate::Annotations;

/// Smaller changes, as a share of the table's rows, are never flagged.
const NOTABLE_SHARE: f64 = 0.1;
/// A loss is routine once this many earlier commits lost at least half as great a share.
const ROUTINE_LOSSES: usize = 3;
const MILLION: f64 = 1e6;
const GROWTH_FACTOR: u64 = 10;
const FEWEST_GAINS: usize = 5;
const GAINS_REMEMBERED: usize = 100;
/// A writer is new only after this many commits without another newcomer.
const SETTLED_COMMITS: u64 = 10;

/// A change on main that nobody has accepted or taken back.
#[derive(Clone, Debug)]
pub struct OpenFlag {
    /// Of its row in the history.
    pub key: String,
    /// The gravest of its flags.
    pub flag: Flag,
    pub title: String,
    /// The last snapshot of the change. A change of an Iceberg schema makes none.
    pub commit: Option<i64>,
    /// The snapshot just before the whole change, if that is retained.
    pub before: Option<i64>,
}

/// One change, as it is judged.
pub struct Evidence<'a> {
    /// Of its last snapshot.
    pub id: i64,
    /// A rewrite has none.
    pub change: Option<CommitChange>,
    pub rows_estimated: bool,
    pub rows_before: Option<u64>,
    /// A job that the ledger accounts for has none.
    pub writer: Option<&'a Writer>,
    pub acknowledged: Option<&'a Acknowledgement>,
    pub undone: Option<Undoing>,
}

impl Evidence<'_> {
    fn is_precedent(&self, flag: Option<&Flag>) -> bool {
        self.undone.is_none() && (flag.is_none() || self.acknowledged.is_some())
    }
}

/// What is usual for a table, learnt from its commits as they are judged, oldest first.
#[derive(Default)]
pub struct Baseline {
    /// The commits whose losses are among the shares from the start.
    remembered: HashSet<i64>,
    loss_shares: Vec<f64>,
    largest_loss: u64,
    gains: VecDeque<u64>,
    writers: HashSet<String>,
    commits_since_newcomer: u64,
}

impl Baseline {
    /// Starts with the acknowledged losses of commits that can no longer be measured. Otherwise each clean-up
    /// would turn the losses that those made routine into open flags.
    pub fn remembering(annotations: &Annotations, is_measurable: impl Fn(i64) -> bool) -> Self {
        let mut baseline = Self::default();
        for loss in annotations.accepted_losses.iter().filter(|loss| !is_measurable(loss.commit.0)) {
            if baseline.remembered.insert(loss.commit.0) {
                baseline.loss_shares.push(f64::from(loss.lost_per_million) / MILLION);
            }
        }
        baseline
    }

    pub fn judge(&mut self, evidence: &Evidence<'_>) -> Vec<Flag> {
        let by_rows = self.judge_rows(evidence);
        let by_writer = evidence.writer.and_then(|writer| self.judge_writer(writer));
        let settled = |flag| Flag { acknowledged: evidence.acknowledged.cloned(), undone: evidence.undone, ..flag };
        by_rows.into_iter().chain(by_writer).map(settled).collect()
    }

    fn judge_rows(&mut self, evidence: &Evidence<'_>) -> Option<Flag> {
        let change = evidence.change?;
        let in_files = lakeward_model::difference(change.added_rows, change.removed_rows);
        let before = evidence.rows_before.or_else(|| change.total_rows?.checked_add_signed(in_files))?;
        let net = change.net_rows();
        let share = net.unsigned_abs() as f64 / before.max(1) as f64;
        match net {
            ..=-1 if before > 0 => self.judge_loss(net.unsigned_abs(), share.min(1.0), evidence),
            1.. => self.judge_gain(net.unsigned_abs(), share, evidence),
            _ => None,
        }
    }

    fn judge_loss(&mut self, lost: u64, share: f64, evidence: &Evidence<'_>) -> Option<Flag> {
        let is_unusual =
            || self.loss_shares.iter().filter(|earlier| **earlier >= share / 2.0).nth(ROUTINE_LOSSES - 1).is_none();
        let precedent = match self.largest_loss {
            0 => "No earlier commit in this history has removed any.".to_owned(),
            most => format!("No earlier commit in this history has removed more than {}.", count(most)),
        };
        let flag = (share >= NOTABLE_SHARE && is_unusual()).then(|| {
            let label = format!("removed {:.0}% of rows", share * 100.0);
            let about = if evidence.rows_estimated { "about " } else { "" };
            let why = format!("Removed {about}{} more than it added. {precedent}", counted(lost, "row"));
            let threshold = format!("{:.0}% of the rows, unless such losses are routine here", NOTABLE_SHARE * 100.0);
            let lost_per_million = Some((share * MILLION).round() as u32);
            Flag { lost_per_million, ..Flag::new(FlagKind::RowLoss, label, why, threshold) }
        });
        self.largest_loss = self.largest_loss.max(lost);
        if share >= NOTABLE_SHARE / 2.0
            && evidence.is_precedent(flag.as_ref())
            && !self.remembered.contains(&evidence.id)
        {
            self.loss_shares.push(share);
        }
        flag
    }

    fn judge_gain(&mut self, gained: u64, share: f64, evidence: &Evidence<'_>) -> Option<Flag> {
        let mut flag = None;
        if share >= NOTABLE_SHARE && self.gains.len() >= FEWEST_GAINS {
            let mut sorted = Vec::from(self.gains.clone());
            sorted.sort_unstable();
            let (usual, most) = (sorted[sorted.len() / 2], sorted[sorted.len() - 1]);
            if gained / GROWTH_FACTOR >= usual && gained / 2 >= most {
                let label = format!("added {}× the usual rows", count(gained / usual));
                let (rows, usual, most) = (counted(gained, "row"), count(usual), count(most));
                let why = format!("Added {rows}. Recent ordinary commits usually added {usual}, and at most {most}.");
                let threshold =
                    format!("{GROWTH_FACTOR}× the usual commit and {:.0}% of the rows", NOTABLE_SHARE * 100.0);
                flag = Some(Flag::new(FlagKind::RowGrowth, label, why, threshold));
            }
        }
        if evidence.is_precedent(flag.as_ref()) {
            if self.gains.len() == GAINS_REMEMBERED {
                self.gains.pop_front();
            }
            self.gains.push_back(gained);
        }
        flag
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

pub fn of_schema(changes: &[SchemaChange]) -> Vec<Flag> {
    let dropped = changes.iter().filter(|change| change.kind == SchemaChangeKind::Dropped);
    let dropped: Vec<_> = dropped.map(|change| change.path.as_str()).collect();
    if dropped.is_empty() {
        return Vec::new();
    }
    let label = format!("dropped {}", counted(dropped.len() as u64, "column"));
    let why = format!(
        "Dropped {}. Queries no longer see those values, a new column of the same name starts empty, and a compaction discards them.",
        dropped.join(", ")
    );
    vec![Flag::new(FlagKind::DroppedColumn, label, why, "any dropped column".to_owned())]
}
