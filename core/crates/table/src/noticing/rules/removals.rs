//! An update or a delete touches far more rows than is usual, or a partition is emptied or shrinks.

use lakeward_model::{
    Flag, FlagKind, Measure, Reading,
    text::{count, counted},
};

use super::{Case, FEWEST_PRECEDENTS, SAMPLES, between, counts::notable_share, percent, rows, values};
use crate::noticing::{
    profile::{Entry, Shrinkage, Sort},
    routine::is_reload,
    usual::Usual,
};

pub(in crate::noticing) const FEWEST_PARTITION_ROWS: u64 = 20;
/// A partition that loses this share of its rows has shrunk.
pub(in crate::noticing) const PARTITION_SHARE: f64 = 0.3;
/// In a small table, and in a large one.
const FEWEST_ROWS: [u64; 2] = [50, 1000];
/// This many earlier updates, or deletes, show how large they usually are.
const FEWEST_ALIKE: usize = 3;
/// How many times the usual rows, and how many times the most.
const FACTORS: [f64; 2] = [5.0, 2.5];
/// Where it is not known what is usual: the share of the table that a delete, and an update, may touch.
const SHARES_UNHEARD_OF: [f64; 2] = [0.03, 0.05];
/// Once that many partition losses have passed or been acknowledged, the next of their size is routine.
const ROUTINE_SHRINKAGES: usize = 2;

/// Smaller updates and deletes are never flagged.
pub(in crate::noticing) fn least_notable_rows(table_rows: u64) -> u64 {
    (table_rows / 200).clamp(FEWEST_ROWS[0], FEWEST_ROWS[1])
}

/// As counted in the files, or else as the writer or its deletes tell. A rewrite of files does not tell.
pub(in crate::noticing) fn updated_rows(entry: &Entry) -> Option<u64> {
    let is_told = entry.stated_updates.is_some()
        || entry.detail.as_ref().is_some_and(|detail| detail.replaced.is_none())
        || entry.most_updated() < least_notable_rows(entry.rows_before);
    entry.findings.updated_rows.or(is_told.then(|| entry.most_updated()))
}

pub(super) fn judge(case: &Case<'_>) -> Vec<Flag> {
    if case.entry.sort() == Sort::Load {
        return Vec::from_iter(partition_loss(case));
    }
    let loss = if is_judged_elsewhere(case) { None } else { partition_loss(case).or_else(|| mass_delete(case)) };
    loss.into_iter().chain(mass_update(case)).collect()
}

/// A loss of much of the table has a flag of its own. A reload is no loss, and neither is a retention period.
fn is_judged_elsewhere(case: &Case<'_>) -> bool {
    let Case { entry, later, .. } = case;
    entry.lost() as f64 >= entry.rows_before as f64 * notable_share(case.expectations)
        || later.first().is_some_and(|next| is_reload(entry, next, case.clock()))
        || entry.is_routine_removal
}

fn partition_loss(case: &Case<'_>) -> Option<Flag> {
    let Shrinkage { partitions, emptied, rows_before, rows_lost, labels } = case.entry.findings.shrinkage.as_ref()?;
    let least_share = (PARTITION_SHARE * case.expectations.tolerance(FlagKind::PartitionLoss)).min(1.0);
    let share = *rows_lost as f64 / (*rows_before).max(1) as f64;
    let is_alike = |earlier: &&Entry| {
        let own = earlier.findings.shrinkage.as_ref().filter(|_| earlier.findings.kept_span_ms.is_none());
        own.is_some_and(|own| own.rows_lost >= rows_lost / 3)
    };
    let is_routine = case.precedents().filter(is_alike).nth(ROUTINE_SHRINKAGES - 1).is_some();
    if share < least_share || is_routine || case.precedents().nth(FEWEST_PRECEDENTS - 1).is_none() {
        return None;
    }
    let (which, share) = (counted(*partitions, "partition"), percent(share));
    let label = if emptied == partitions { format!("emptied {which}") } else { format!("removed {share} of {which}") };
    let measured = format!("{} of {} rows removed", count(*rows_lost), count(*rows_before));
    let why = format!(
        "It removed {} of the {} rows in {which}. Partitions of this table do not usually shrink like that.",
        count(*rows_lost),
        count(*rows_before)
    );
    let threshold = format!("{} of a partition's rows, unless such losses are routine here", percent(least_share));
    let reading = Reading { measure: Measure::DeletedRows, measured, usual: describe(usual_deletes(case)) };
    Some(Flag {
        partitions: labels.clone(),
        ..Flag::new(FlagKind::PartitionLoss, label, why, threshold).reading(reading)
    })
}

fn usual_deletes(case: &Case<'_>) -> Option<Usual> {
    let deletes = case.precedents().filter(|earlier| earlier.lost() > 0 && earlier.findings.kept_span_ms.is_none());
    let reloaded = |earlier: &&Entry| earlier.lost() < earlier.rows_before || earlier.added_rows > 0;
    Usual::of(deletes.filter(reloaded).take(SAMPLES).map(|earlier| earlier.lost() as f64))
}

/// `None` if too many of the earlier updates were not counted in the way that this one was.
fn usual_updates(case: &Case<'_>) -> Option<Option<Usual>> {
    let is_counted = case.entry.findings.updated_rows.is_some();
    let figure = |earlier: &Entry| match earlier.stated_updates {
        Some(stated) if !is_counted => Some(stated),
        _ => updated_rows(earlier),
    };
    let updates = case.precedents().filter(|earlier| earlier.most_updated() > 0);
    let figures: Vec<Option<u64>> = updates.take(SAMPLES).map(figure).collect();
    let unknown = figures.iter().filter(|figure| figure.is_none()).count();
    let usual = Usual::of(figures.into_iter().flatten().filter(|rows| *rows > 0).map(|rows| rows as f64));
    (unknown == 0 || usual.is_some_and(|usual| usual.count >= FEWEST_ALIKE)).then_some(usual)
}

pub(in crate::noticing) fn delete_band(case: &Case<'_>) -> Option<[f64; 2]> {
    let unheard_of = case.entry.rows_before as f64 * SHARES_UNHEARD_OF[0];
    let whole_load = (case.usual_load() * 0.75).max((case.entry.rows_before / 100).min(10 * FEWEST_ROWS[1]) as f64);
    band(case, FlagKind::MassDelete, usual_deletes(case), unheard_of.min(whole_load))
}

/// Writing a day or two again is nothing unheard of.
pub(in crate::noticing) fn update_band(case: &Case<'_>) -> Option<[f64; 2]> {
    let table_rows = case.entry.rows_before as f64;
    let unheard_of = (table_rows * SHARES_UNHEARD_OF[1]).max((case.usual_load() * 2.5).min(table_rows / 2.0));
    band(case, FlagKind::MassUpdate, usual_updates(case)?, unheard_of)
}

fn band(case: &Case<'_>, kind: FlagKind, usual: Option<Usual>, unheard_of: f64) -> Option<[f64; 2]> {
    case.precedents().nth(FEWEST_PRECEDENTS - 1)?;
    let [beside_usual, beside_most] = FACTORS;
    let most = match usual {
        Some(usual) if usual.count >= FEWEST_ALIKE => {
            (usual.median * beside_usual).max(usual.most * beside_most).max(usual.median + 10.0 * usual.spread)
        }
        Some(few) => unheard_of.max(few.most * beside_most),
        None => unheard_of,
    };
    let least_notable = least_notable_rows(case.entry.rows_before) as f64;
    Some([0.0, most.max(least_notable) * case.expectations.tolerance(kind)])
}

fn mass_delete(case: &Case<'_>) -> Option<Flag> {
    let (lost, [_, most]) = (case.entry.lost(), delete_band(case)?);
    (lost as f64 > most).then(|| {
        mass_flag(
            case,
            (FlagKind::MassDelete, Measure::DeletedRows),
            ("removed", "deletes"),
            (lost, most),
            usual_deletes(case),
        )
    })
}

fn mass_update(case: &Case<'_>) -> Option<Flag> {
    let (updated, [_, most]) = (updated_rows(case.entry)?, update_band(case)?);
    let usual = usual_updates(case)?;
    (updated as f64 > most && !is_cure(case, updated)).then(|| {
        mass_flag(case, (FlagKind::MassUpdate, Measure::UpdatedRows), ("changed", "updates"), (updated, most), usual)
    })
}

/// It rewrites the files of a flagged column, and takes away what that was flagged for.
fn is_cure(case: &Case<'_>, updated: u64) -> bool {
    let open = case.earlier.iter().rev().take(SAMPLES).filter(|earlier| !earlier.is_precedent && !earlier.is_undone);
    open.flat_map(|earlier| &earlier.flags).any(|flag| {
        let column = case.columns.iter().find(|column| flag.column.as_ref() == Some(&column.name));
        let sides =
            column.and_then(|column| Some((column, case.entry.replaced(column.id)?, case.entry.written(column.id)?)));
        sides.is_some_and(|(column, before, after)| match flag.kind {
            FlagKind::Nulls => {
                after.nulls.zip(before.nulls).is_some_and(|(after, before)| before.saturating_sub(after) > updated / 2)
            }
            FlagKind::Constant => before.is_single == Some(true) && after.is_single == Some(false),
            _ => {
                let widths = before
                    .range
                    .zip(after.range)
                    .map(|(before, after)| (before[1] - before[0]) / (after[1] - after[0]));
                widths.is_some_and(|ratio| ratio.is_finite() && !(1.0 / 3.0..=3.0).contains(&ratio))
                    && values::judge(case, column).is_none()
            }
        })
    })
}

fn mass_flag(
    case: &Case<'_>,
    (kind, measure): (FlagKind, Measure),
    (verb, others): (&str, &str),
    (touched, most): (u64, f64),
    usual: Option<Usual>,
) -> Flag {
    let (measured, share) = (counted(touched, "row"), (touched as f64 / case.entry.rows_before.max(1) as f64).min(1.0));
    let precedent = match usual {
        Some(_) => format!("Earlier {others} {verb} {}.", describe(usual)),
        None => format!("There were no {others} before."),
    };
    let why = format!("It {verb} {measured}, {} of the table. {precedent}", percent(share));
    let flag = Flag::new(kind, format!("{verb} {measured}"), why, format!("over {} rows", rows(most)));
    flag.reading(Reading { measure, measured: format!("{measured} {verb}"), usual: describe(usual) })
}

fn describe(usual: Option<Usual>) -> String {
    usual.map_or_else(|| "none".to_owned(), |usual| between(rows(usual.least), rows(usual.most)))
}
