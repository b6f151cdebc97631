//! Removals that the next commit made good: a table or a part of it that is emptied and loaded again, in two commits.

use lakeward_model::text::HOUR_MS;

use super::{
    Profile, TableColumn,
    measure::clock_column,
    profile::{Entry, Sort},
    usual::Usual,
};

const LONGEST_WAIT_MS: i64 = 6 * HOUR_MS;
/// A reload brings back at least this share of the rows.
const REFILLED_SHARE: f64 = 0.9;
/// One such pair may be a loss that somebody patched up. Two are how the table is loaded.
const FEWEST_PAIRS: usize = 2;
/// Reloads that are further apart than this follow a schedule.
const SCHEDULED_MS: i64 = HOUR_MS / 2;
const LEAST_WAIT_MS: i64 = HOUR_MS / 4;

#[derive(Default)]
pub(super) struct Reloads {
    /// The changes that are no loss, however many rows they removed.
    pub(super) removals: Vec<i64>,
    /// The last of them awaits its load until then.
    pub(super) due_ms: Option<i64>,
}

pub(super) fn routine_removals(profile: &Profile, columns: &[TableColumn], now_ms: i64) -> Reloads {
    let (entries, clock) = (&profile.entries, clock_column(&profile.entries, columns));
    let pairs: Vec<&[Entry]> = entries.windows(2).filter(|pair| is_reload(&pair[0], &pair[1], clock)).collect();
    if pairs.len() < FEWEST_PAIRS {
        return Reloads::default();
    }
    let mut reloads = Reloads { removals: pairs.iter().map(|pair| pair[0].id).collect(), due_ms: None };

    let period = Usual::of(pairs.windows(2).map(|two| two[1][0].at_ms.saturating_sub(two[0][0].at_ms) as f64));
    let wait = Usual::of(pairs.iter().map(|pair| pair[1].at_ms.saturating_sub(pair[0].at_ms) as f64));
    if let (Some(last), Some(period), Some(wait), Some(before)) = (entries.last(), period, wait, pairs.last()) {
        let due_ms = last.at_ms.saturating_add((wait.most as i64 * 3).max(LEAST_WAIT_MS));
        let is_alike = last.added_rows == 0 && last.writer == before[0].writer && last.lost() / 2 <= before[1].gained();
        let is_on_schedule = period.median >= SCHEDULED_MS as f64
            && last.at_ms.saturating_sub(before[0].at_ms) as f64 >= period.median / 2.0;
        if is_alike && is_on_schedule && now_ms < due_ms {
            reloads.removals.push(last.id);
            reloads.due_ms = Some(due_ms);
        }
    }
    reloads
}

/// Whether `load` puts about as many rows into the place that `removal` took them from.
pub(super) fn is_reload(removal: &Entry, load: &Entry, clock: Option<&TableColumn>) -> bool {
    takes_its_place(removal, load, clock) && load.gained() as f64 >= removal.lost() as f64 * REFILLED_SHARE
}

fn takes_its_place(removal: &Entry, load: &Entry, clock: Option<&TableColumn>) -> bool {
    let is_pair = removal.lost() > 0
        && load.sort() == Sort::Load
        && !removal.is_undone
        && !load.is_undone
        && removal.writer == load.writer
        && load.at_ms.saturating_sub(removal.at_ms) <= LONGEST_WAIT_MS;
    if !is_pair {
        return false;
    }
    let has_same_partitions = match (&removal.detail, &load.detail) {
        (Some(removal), Some(load)) => {
            let is_refilled = |partition: &u32| load.partitions.contains(partition);
            // A delete in every partition, and then an ordinary load into each, is no reload.
            removal.written.rows == 0 && !removal.partitions.is_empty() && removal.partitions.iter().all(is_refilled)
        }
        _ => false,
    };
    let times = clock.and_then(|clock| removal.replaced(clock.id)?.range.zip(load.written(clock.id)?.range));
    let has_same_times = times.is_some_and(|([from, until], [first, last])| first <= until && from <= last);
    load.rows_before == 0 || (has_same_partitions && removal.findings.shrinkage.is_some()) || has_same_times
}
