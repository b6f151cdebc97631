//! A column's share of nulls jumps, in a load or by an update.

use lakeward_model::{Flag, FlagKind, Measure, Reading, text::counted};

use super::{Case, FEWEST_PRECEDENTS, between, percent, removals::updated_rows};
use crate::noticing::{
    TableColumn,
    profile::{Entry, Sort},
    usual::Usual,
};

const FEWEST_NULLS: u64 = 8;
/// How far the share has to rise at least: where it was always none, where it was not, and where it is not known.
const LEAST_RISES: [f64; 3] = [0.05, 0.1, 0.3];
const SETTLED_PRECEDENTS: usize = 12;
/// An update that blanks fewer rows than these, and under half a percent of the table, is an erasure.
const ERASED_ROWS: u64 = 100;

/// Of the rows that a change wrote. For an update that rewrote files, it is of the rows that it changed, if that is higher.
pub(in crate::noticing) fn null_share(entry: &Entry, column: &TableColumn) -> Option<f64> {
    Some(written_share(entry, column)?.max(new_share(entry, column).unwrap_or(0.0)))
}

/// Likewise, but without the nulls that it only carried along into new files.
fn own_share(entry: &Entry, column: &TableColumn) -> Option<f64> {
    let written = written_share(entry, column)?;
    match replaced_share(entry, column) {
        Some(before) if before > 0.0 && written < before + LEAST_RISES[0] => new_share(entry, column),
        _ => null_share(entry, column),
    }
}

fn written_share(entry: &Entry, column: &TableColumn) -> Option<f64> {
    Some(entry.written(column.id)?.nulls? as f64 / entry.written_rows().max(1) as f64)
}

fn replaced_share(entry: &Entry, column: &TableColumn) -> Option<f64> {
    Some(entry.replaced(column.id)?.nulls? as f64 / entry.detail.as_ref()?.replaced.as_ref()?.rows.max(1) as f64)
}

/// The new nulls, if they are not few, as a share of the rows that it changed or added.
fn new_share(entry: &Entry, column: &TableColumn) -> Option<f64> {
    let new = new_nulls(entry, column).filter(|new| *new >= fewest_nulls(entry))?;
    Some(new as f64 / updated_rows(entry)?.saturating_add(entry.gained()).max(new) as f64)
}

/// Beyond those that the rewritten files had.
fn new_nulls(entry: &Entry, column: &TableColumn) -> Option<u64> {
    let carried = match entry.detail.as_ref()?.replaced {
        Some(_) => entry.replaced(column.id)?.nulls?,
        None => 0,
    };
    Some(entry.written(column.id)?.nulls?.saturating_sub(carried))
}

fn fewest_nulls(entry: &Entry) -> u64 {
    let is_only_update = entry.sort() == Sort::Amendment && entry.gained() == 0;
    FEWEST_NULLS.max(if is_only_update { (entry.rows_before / 200).min(ERASED_ROWS) } else { 0 })
}

/// The shares of the precedents, and that of the files which the change replaced.
fn usual_shares(case: &Case<'_>, column: &TableColumn) -> Option<Usual> {
    let shares = case.samples(case.entry.sort(), |earlier| own_share(earlier, column));
    let has_enough = shares.len() >= FEWEST_PRECEDENTS;
    // Nulls that are still flagged are not usual.
    let is_open = |earlier: &Entry| {
        !earlier.is_precedent
            && !earlier.is_undone
            && earlier.flags.iter().any(|flag| flag.column.as_ref() == Some(&column.name))
    };
    let before = replaced_share(case.entry, column).filter(|_| !has_enough || !case.earlier.iter().any(is_open));
    Usual::of(shares.into_iter().chain(before)).filter(|_| has_enough || before.is_some())
}

pub(in crate::noticing) fn null_band(case: &Case<'_>, column: &TableColumn) -> Option<[f64; 2]> {
    if case.expectations.forbids_nulls(&column.name) {
        return Some([0.0, 0.0]);
    }
    let usual = usual_shares(case, column)?;
    let [without_nulls, with_nulls, unknown] = LEAST_RISES;
    let precedents = case.precedents().take(SETTLED_PRECEDENTS).count();
    let least_rise = match usual.most {
        _ if precedents < FEWEST_PRECEDENTS => unknown,
        0.0 => without_nulls,
        // Nulls come in bursts, which the first few loads may not have shown.
        _ => {
            with_nulls
                + (unknown - with_nulls) * (SETTLED_PRECEDENTS - precedents) as f64
                    / (SETTLED_PRECEDENTS - FEWEST_PRECEDENTS) as f64
        }
    };
    let changed = updated_rows(case.entry).unwrap_or(u64::MAX).saturating_add(case.entry.gained());
    let rows = case.entry.written_rows().min(changed).max(1) as f64;
    let by_chance = 4.0 * (usual.median.max(1.0 / rows) * (1.0 - usual.median) / rows).sqrt();
    let rise = least_rise.max(2.0 * (usual.most - usual.median)).max(4.0 * usual.spread).max(by_chance);
    // However much it varies, there is a way from the highest share to nothing but nulls.
    let room = if usual.most < 0.9 { (1.0 - usual.most) * 0.7 } else { 1.0 };
    Some([0.0, (usual.most + rise.min(room) * case.expectations.tolerance(FlagKind::Nulls)).min(1.0)])
}

pub(super) fn judge(case: &Case<'_>, column: &TableColumn) -> Option<Flag> {
    let (entry, name) = (case.entry, &column.name);
    let (new, is_forbidden) = (new_nulls(entry, column)?, case.expectations.forbids_nulls(name));
    if new < if is_forbidden { 1 } else { fewest_nulls(entry) } {
        return None;
    }
    let share = if is_forbidden { null_share(entry, column)? } else { own_share(entry, column)? };
    let [_, highest] = null_band(case, column)?;
    if share <= highest {
        return None;
    }
    let (label, why, threshold, usual) = if is_forbidden {
        let why = format!("It wrote {} into {name}, which is never to be null.", counted(new, "null"));
        (
            format!("{} in {name}", counted(new, "null")),
            why,
            "any null, as lakeward.toml states".to_owned(),
            "none".to_owned(),
        )
    } else {
        let usual = usual_shares(case, column)?;
        let usual = between(percent(usual.least), percent(usual.most));
        let (share, nulls) = (percent(share), counted(new, "null"));
        let why = format!(
            "It brought {nulls} into {name}, {share} of the rows that it added or changed. The usual share is {usual}."
        );
        let is_update = entry.sort() == Sort::Amendment && entry.gained() == 0;
        let label = if is_update {
            format!("set {name} to null in {}", counted(new, "row"))
        } else {
            format!("{name} is {share} null")
        };
        (label, why, format!("over {} null", percent(highest)), usual)
    };
    let reading =
        Reading { measure: Measure::Nulls(name.clone()), measured: format!("{} null", percent(share)), usual };
    Some(Flag { column: Some(name.clone()), ..Flag::new(FlagKind::Nulls, label, why, threshold).reading(reading) })
}
