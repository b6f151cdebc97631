//! Remembers that a check found a table damaged, until a later check finds it whole.

use lakeward_model::{
    CheckReport, Flag, FlagKind, FlaggedChange, Origin, ProblemKind, Result, Severity, TableStamp,
    text::{self, counted},
};
use serde::{Deserialize, Serialize};

use crate::Tables;

const CAUSE: &str = "damage-";

/// It is stored, so fields are only ever added.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Damage {
    checked_ms: i64,
    problems: u64,
    first_problem: String,
    /// Only snapshots other than the current one are affected.
    is_only_in_history: bool,
    /// A check that does not look inside the files might miss it.
    needs_deep_check: bool,
    /// When the first check found it.
    #[serde(default)]
    since_ms: Option<i64>,
    /// How many later checks found it worse. An acknowledgement covers only what was known.
    #[serde(default)]
    worsenings: u32,
}

impl Damage {
    pub(crate) fn flagged(&self) -> FlaggedChange {
        let (severity, title) = match self.is_only_in_history {
            true => (Severity::Warning, "A check found damage in the table's history"),
            false => (Severity::Critical, "A check found the table damaged"),
        };
        let (since_ms, problems) = (self.since_ms.unwrap_or(self.checked_ms), counted(self.problems, "problem"));
        let why = format!("{problems} on {}. Check the table to see which.", text::time(self.checked_ms));
        let threshold =
            format!("any, until a {}check finds it whole", if self.needs_deep_check { "deep " } else { "" });
        let flag = Flag::new(FlagKind::Damage, format!("a check found {problems}"), why, threshold);
        let (cause, origin) = (format!("{CAUSE}{since_ms}"), Origin::Table { title: title.to_owned(), severity });
        let key = format!("{cause}-{}", self.worsenings);
        FlaggedChange { cause, ..FlaggedChange::new(key, since_ms, origin, vec![flag]) }
    }

    pub(crate) fn is_cause(cause: &str) -> bool {
        cause.starts_with(CAUSE)
    }

    /// It names a file, whose path may hold a partition's values.
    pub(crate) fn measured(&self) -> String {
        let (problems, first) = (counted(self.problems, "problem"), self.first_problem.trim_end_matches('.'));
        format!("{problems} on {}: {first}", text::time(self.checked_ms))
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
        let was_in_current = may_have_missed_it && earlier.as_ref().is_some_and(|damage| !damage.is_only_in_history);
        let mut damage = Damage {
            checked_ms: self.clock.now_ms(),
            problems: critical.len() as u64,
            first_problem: first.message.clone(),
            is_only_in_history: is_only_in_history && !was_in_current,
            needs_deep_check: may_have_missed_it || (report.deep && is_inside_files),
            since_ms: None,
            worsenings: 0,
        };
        if let Some(earlier) = earlier {
            let is_worse =
                damage.problems > earlier.problems || (earlier.is_only_in_history && !damage.is_only_in_history);
            damage.since_ms = earlier.since_ms.or(Some(earlier.checked_ms));
            damage.worsenings = earlier.worsenings + u32::from(is_worse);
        }
        self.state.save_damage(table, Some(&damage))
    }
}
