//! What makes a change suspicious. Each rule compares one entry of the profile with the precedents before it.

mod counts;
mod doubles;
mod nulls;
mod removals;
mod size;
mod values;

use std::collections::HashMap;

pub(super) use counts::by_counts;
use lakeward_model::{Flag, FlagKind, text::count};
pub(super) use nulls::{null_band, null_share};
pub(super) use removals::{
    FEWEST_PARTITION_ROWS, PARTITION_SHARE, delete_band, least_notable_rows, update_band, updated_rows,
};
pub(super) use size::size_band;
pub(super) use values::{usual_greatest, usual_range};

use super::{
    Expectations, Profile, TableColumn,
    measure::clock_column,
    profile::{CHANGES_JUDGED_AGAIN, Entry, Progress, Sort},
    usual::Usual,
};

/// Before that many, nothing is usual.
const FEWEST_PRECEDENTS: usize = 5;
/// How many of the latest precedents a rule goes by.
const SAMPLES: usize = 60;

/// One change, with what it is judged by.
pub(super) struct Case<'a> {
    entry: &'a Entry,
    /// Oldest first.
    earlier: &'a [Entry],
    later: &'a [Entry],
    columns: &'a [TableColumn],
    expectations: &'a Expectations,
}

/// Judges the entries that are new, and again the recent ones whose precedents have changed. `by_counts` are the flags
/// that they have besides. Returns whether anything has changed.
pub(super) fn judge(
    profile: &mut Profile,
    columns: &[TableColumn],
    expectations: &Expectations,
    by_counts: &HashMap<i64, Vec<Flag>>,
) -> bool {
    let digest = expectations.digest();
    let entries = &mut profile.entries;
    let recent = entries.len().saturating_sub(CHANGES_JUDGED_AGAIN);
    let has_news = entries.iter().any(|entry| entry.has_news);
    let (mut is_stale, mut has_changed) = (profile.judged_by != digest && !entries.is_empty(), has_news);
    has_changed |= is_stale;
    for at in 0..entries.len() {
        let entry = &entries[at];
        // A later change can show that a removal was routine.
        let is_removal = |flag: &Flag| matches!(flag.kind, FlagKind::PartitionLoss | FlagKind::MassDelete);
        let may_clear = has_news && entry.flags.iter().any(is_removal);
        let is_due = entry.is_unjudged || (at >= recent && (is_stale || may_clear));
        if is_due && entry.is_retained {
            let mut flags = Case::of(entries, at, columns, expectations).flags();
            flags.retain(|flag| !expectations.mutes(flag.kind, flag.column.as_deref()));
            let entry = &mut entries[at];
            (entry.flags, entry.is_unjudged) = (flags, entry.progress == Progress::Unmeasured);
        }
        let entry = &mut entries[at];
        if entry.is_retained {
            let is_loss = |flag: &Flag| flag.kind == FlagKind::RowLoss && !expectations.mutes(flag.kind, None);
            let is_flagged =
                !entry.flags.is_empty() || by_counts.get(&entry.id).is_some_and(|own| own.iter().any(is_loss));
            let is_precedent = !entry.is_undone && (!is_flagged || entry.is_acknowledged);
            is_stale |= entry.has_news || is_precedent != entry.is_precedent;
            has_changed |= is_precedent != entry.is_precedent;
            entry.is_precedent = is_precedent;
        }
    }
    profile.judged_by = digest;
    has_changed
}

impl<'a> Case<'a> {
    pub(super) fn of(
        entries: &'a [Entry],
        at: usize,
        columns: &'a [TableColumn],
        expectations: &'a Expectations,
    ) -> Self {
        Self { entry: &entries[at], earlier: &entries[..at], later: &entries[at + 1..], columns, expectations }
    }

    fn flags(&self) -> Vec<Flag> {
        let mut flags = Vec::from_iter(doubles::judge(self));
        if self.entry.findings.double.is_none() {
            flags.extend(size::judge(self));
        }
        flags.extend(removals::judge(self));
        for column in self.columns {
            flags.extend(nulls::judge(self, column));
            flags.extend(values::judge(self, column));
        }
        flags
    }

    /// Newest first.
    fn precedents(&self) -> impl Iterator<Item = &'a Entry> + Clone + use<'a> {
        self.earlier.iter().rev().filter(|entry| entry.is_precedent)
    }

    /// A figure of each of the latest precedents of one sort, or of both sorts if that has too few. Newest first.
    fn samples<T>(&self, sort: Sort, figure: impl Fn(&'a Entry) -> Option<T>) -> Vec<T> {
        let own: Vec<T> =
            self.precedents().filter(|entry| entry.sort() == sort).filter_map(&figure).take(SAMPLES).collect();
        if own.len() >= FEWEST_PRECEDENTS { own } else { self.precedents().filter_map(figure).take(SAMPLES).collect() }
    }

    /// The rows that a load usually adds, or zero.
    fn usual_load(&self) -> f64 {
        let sizes = self.samples(Sort::Load, |entry| (entry.gained() > 0).then(|| entry.gained() as f64));
        Usual::of(sizes).map_or(0.0, |usual| usual.median)
    }

    fn clock(&self) -> Option<&'a TableColumn> {
        clock_column(self.earlier, self.columns)
    }
}

/// Like `0.4%` or `38%`.
fn percent(share: f64) -> String {
    let percent = share * 100.0;
    if percent > 0.0 && percent < 9.95 { format!("{percent:.1}%") } else { format!("{percent:.0}%") }
}

/// Like `3.5×` or `120×`.
fn times(factor: f64) -> String {
    if factor < 9.95 { format!("{factor:.1}×") } else { format!("{}×", rows(factor)) }
}

fn rows(figure: f64) -> String {
    count(figure.round() as u64)
}

/// Like `900 to 1,100`, or one figure if both read the same.
fn between(least: String, most: String) -> String {
    if least == most { most } else { format!("{least} to {most}") }
}
