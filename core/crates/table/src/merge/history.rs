//! The steps from the first commit that is taken back to the head, with as few as tell the same story.

use lakeward_model::{Error, Result};

use super::{Source, Step, StepKind};

/// Each upsert concerns every older file of its partitions, so those of a stream are compared as one.
const MOST_UPSERTS_APART: usize = 50;

pub(super) struct History {
    pub(super) steps: Vec<Step>,
    /// The positions of those that are taken back, ascending. Neighbours have become one step.
    pub(super) reverted: Vec<usize>,
    /// Each commit that the steps stand for, with the position of its step.
    commits: Vec<(i64, usize)>,
}

/// How a later step stands to one that is taken back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Relation {
    Ordinary,
    TakesBackEarlier,
    TakesBackSame,
    TakesBackLater,
}

impl History {
    pub(super) fn after(source: &impl Source, state: Option<i64>, reverted: &[i64]) -> Result<Self> {
        let mut history = Self { steps: Vec::new(), reverted: Vec::new(), commits: Vec::new() };
        let (steps, mut found) = (source.steps_after(state)?, 0);
        let is_stream = steps.iter().filter(|step| step.kind == StepKind::Upsert).count() > MOST_UPSERTS_APART;
        for step in steps {
            let is_reverted = reverted.contains(&step.span.after);
            found += usize::from(is_reverted);
            history.push(step, is_reverted, is_stream);
        }
        if found < reverted.len() {
            return Err(Error::refused("Those commits are not all in one line of the table's history."));
        }
        Ok(history)
    }

    fn push(&mut self, step: Step, is_reverted: bool, is_stream: bool) {
        use StepKind::{Append, Change, Rewrite, Upsert};
        let (id, last_is_reverted) = (step.span.after, self.reverted.last().map(|at| at + 1) == Some(self.steps.len()));
        let joined = self.steps.last().and_then(|last| match (&last.kind, &step.kind) {
            _ if is_reverted != last_is_reverted => None,
            (Append, Append) => Some(Append),
            _ if is_reverted => Some(Change),
            _ if last.is_undone || step.is_undone => None,
            (Upsert, Upsert | Append | Rewrite) if is_stream => Some(Upsert),
            _ => None,
        });
        let position = self.steps.len().saturating_sub(1);
        match (joined, self.steps.last_mut()) {
            (Some(kind), Some(last)) => {
                let is_first_join = self.commits.iter().rev().nth(1).is_none_or(|(_, at)| *at != position);
                if is_first_join {
                    last.name += " or a commit soon after it";
                }
                (last.span.after, last.kind, last.cleared, last.has_condition) = (id, kind, None, false);
            }
            _ => {
                self.reverted.extend(is_reverted.then_some(self.steps.len()));
                self.steps.push(step);
            }
        }
        self.commits.push((id, self.steps.len() - 1));
    }

    /// The same, with one gap for each run of other steps, so that no state within it is read.
    pub(super) fn in_outline(&self) -> Self {
        let mut outline = Self { steps: Vec::new(), reverted: Vec::new(), commits: Vec::new() };
        let mut positions = Vec::new();
        for (at, step) in self.steps.iter().enumerate() {
            let is_proven = step.kind != StepKind::Gap { is_proven: false };
            let is_reverted = self.reverted.contains(&at);
            let continues = at > 0 && !is_reverted && !self.reverted.contains(&(at - 1));
            match outline.steps.last_mut().filter(|_| continues) {
                Some(last) => {
                    let is_proven = is_proven && last.kind != StepKind::Gap { is_proven: false };
                    (last.span.after, last.kind) = (step.span.after, StepKind::Gap { is_proven });
                    last.name = format!("the commits up to {}", step.name);
                    (last.is_undone, last.cleared, last.has_condition) = (false, None, false);
                }
                None => {
                    outline.reverted.extend(is_reverted.then_some(outline.steps.len()));
                    outline.steps.push(step.clone());
                }
            }
            positions.push(outline.steps.len() - 1);
        }
        outline.commits = self.commits.iter().map(|(id, at)| (*id, positions[*at])).collect();
        outline
    }

    /// The steps that stay, with their positions.
    pub(super) fn later(&self) -> impl Iterator<Item = (usize, &Step)> {
        self.steps.iter().enumerate().filter(|(at, _)| !self.reverted.contains(at))
    }

    /// The one by which a step is named.
    pub(super) fn first_commit(&self, step: usize) -> Option<i64> {
        self.commits.get(self.commits.partition_point(|(_, at)| *at < step)).map(|(id, _)| *id)
    }

    /// `None` for a commit from before the first step.
    pub(super) fn position_of(&self, commit: i64) -> Option<usize> {
        self.commits.iter().find(|(id, _)| *id == commit).map(|(_, at)| *at)
    }

    /// For each step, to the one at this position, or else to a change before all of them.
    pub(super) fn relations_to(&self, reverted: Option<usize>) -> Vec<Relation> {
        let relation = |step: &Step| match &step.kind {
            StepKind::Revert(targets) => {
                let positions: Vec<_> = targets.iter().map(|target| self.position_of(*target)).collect();
                match positions.iter().max() {
                    _ if reverted.is_some() && positions.contains(&reverted) => Relation::TakesBackSame,
                    Some(newest) if *newest > reverted => Relation::TakesBackLater,
                    _ => Relation::TakesBackEarlier,
                }
            }
            StepKind::Restore(state) if self.position_of(*state) >= reverted => Relation::TakesBackLater,
            StepKind::Restore(_) => Relation::TakesBackSame,
            _ => Relation::Ordinary,
        };
        self.steps.iter().map(relation).collect()
    }
}
