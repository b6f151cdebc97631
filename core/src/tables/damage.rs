//! Remembers that a check found a table damaged, until a later check finds it whole.

use lakeward_model::{
    CheckReport, Finding, FindingKind, ProblemKind, Result, Severity, TableStamp,
    text::{self, counted},
};
use serde::{Deserialize, Serialize};

use crate::Tables;

/// It is stored, so fields are only ever added.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Damage {
    checked_ms: i64,
    problems: u64,
    first_problem: String,
    /// Only snapshots other than the current one are affected.
    is_only_in_history: bool,
    /// A check that does not look inside the files might miss it.
    needs_deep_check: bool,
}

impl Damage {
    pub(crate) fn finding(&self) -> Finding {
        let (severity, title) = match self.is_only_in_history {
            true => (Severity::Warning, "A check found damage in the table's history"),
            false => (Severity::Critical, "A check found the table damaged"),
        };
        Finding {
            kind: FindingKind::Damaged,
            severity,
            title: title.to_owned(),
            measured: format!(
                "{} on {}: {}",
                counted(self.problems, "problem"),
                text::time(self.checked_ms),
                self.first_problem.trim_end_matches('.')
            ),
            threshold: format!("any, until a {}check finds it whole", if self.needs_deep_check { "deep " } else { "" }),
            fix: None,
            history_key: None,
        }
    }
}

impl Tables {
    pub(crate) fn remember_check(&self, table: &TableStamp, report: &CheckReport) -> Result<()> {
        let earlier = self.state.damage(table)?;
        let may_have_missed_it = !report.deep && earlier.as_ref().is_some_and(|damage| damage.needs_deep_check);
        let critical: Vec<_> =
            report.problems.iter().filter(|problem| problem.severity == Severity::Critical).collect();
        let Some(first) = critical.first().filter(|_| !report.whole) else {
            // Looking at a table that is whole creates no state.
            return if earlier.is_none() || may_have_missed_it { Ok(()) } else { self.state.save_damage(table, None) };
        };
        let is_inside_files =
            critical.iter().any(|problem| !matches!(problem.kind, ProblemKind::Missing | ProblemKind::WrongSize));
        // A problem of no snapshot in particular is one of the metadata.
        let is_only_in_history = critical.iter().all(|problem| !problem.in_current && problem.snapshots > 0);
        let was_in_current = may_have_missed_it && earlier.is_some_and(|damage| !damage.is_only_in_history);
        let damage = Damage {
            checked_ms: self.clock.now_ms(),
            problems: critical.len() as u64,
            first_problem: first.message.clone(),
            is_only_in_history: is_only_in_history && !was_in_current,
            needs_deep_check: may_have_missed_it || (report.deep && is_inside_files),
        };
        self.state.save_damage(table, Some(&damage))
    }
}
