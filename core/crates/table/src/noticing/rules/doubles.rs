//! A load arrives twice, or holds its own rows more than once.

use lakeward_model::{Flag, FlagKind, Measure, Reading, text::count};

use super::{Case, FEWEST_PRECEDENTS, rows};
use crate::noticing::{
    Scale, TableColumn,
    profile::{Double, Files, Proof, Sort},
    usual::share_of_steps,
};

/// Rows beyond the ids that there is room for: at least this many, and this share of them.
const FEWEST_REPEATS: f64 = 10.0;
const REPEATED_SHARE: f64 = 0.1;

pub(super) fn judge(case: &Case<'_>) -> Option<Flag> {
    match &case.entry.findings.double {
        Some(double) => Some(of_earlier_rows(case, double)),
        None => case.columns.iter().find_map(|column| of_repeated_ids(case, column)),
    }
}

fn of_earlier_rows(case: &Case<'_>, Double { rows, first_by, proof }: &Double) -> Flag {
    let (doubles, all) = (count(*rows), count(case.entry.added_rows));
    let why = match proof {
        Proof::Files => format!("{doubles} of its {all} rows are in files that the table had already."),
        Proof::Rows { apart_from } if apart_from.is_empty() => {
            format!("{doubles} of its {all} rows were in the table already.")
        }
        Proof::Rows { apart_from } => {
            format!("{doubles} of its {all} rows were in the table already, apart from {}.", apart_from.join(", "))
        }
        Proof::Statistics => {
            format!("Its {all} rows have the counts and the bounds of an earlier load. The rows were not compared.")
        }
    };
    let why = format!("{why} Commit {first_by} seems to have brought them first.");
    let threshold = "a tenth of a load's rows".to_owned();
    Flag::new(FlagKind::DoubleLoad, format!("loaded {doubles} rows twice"), why, threshold).reading(Reading {
        measure: Measure::LoadedRows,
        measured: format!("{doubles} rows that were there already"),
        usual: "none".to_owned(),
    })
}

/// How many values there are beyond those that fit between the bounds, and the upper bound.
fn repeats(files: &Files, column: &TableColumn) -> Option<(f64, f64)> {
    let own = files.columns.get(&column.id)?;
    let [lower, upper] = own.range?;
    Some((files.rows.saturating_sub(own.nulls?) as f64 - (upper - lower + 1.0), upper))
}

/// As after a join that fans out. It shows in a column whose rising values have never had to repeat.
fn of_repeated_ids(case: &Case<'_>, column: &TableColumn) -> Option<Flag> {
    let detail = case.entry.detail.as_ref().filter(|_| column.scale == Scale::Integer)?;
    let carried =
        detail.replaced.as_ref().and_then(|files| repeats(files, column)).map_or(0.0, |(own, _)| own.max(0.0));
    let repeated = repeats(&detail.written, column)?.0 - carried;
    if repeated < FEWEST_REPEATS.max(detail.written.rows as f64 * REPEATED_SHARE) {
        return None;
    }
    let earlier = case.samples(Sort::Load, |earlier| repeats(&earlier.detail.as_ref()?.written, column));
    let is_id = earlier.len() >= FEWEST_PRECEDENTS
        && earlier.iter().all(|(repeats, _)| *repeats <= 0.0)
        && earlier.iter().filter(|(repeats, _)| *repeats == 0.0).count() * 2 >= earlier.len()
        && share_of_steps(&earlier, |later, earlier| later.1 >= earlier.1) >= 0.75;
    is_id.then(|| {
        let (name, repeated, all) = (&column.name, rows(repeated), count(detail.written.rows));
        let why =
            format!("At least {repeated} of its {all} rows repeat a value of {name}. Until now each row had its own.");
        let reading = Reading {
            measure: Measure::LoadedRows,
            measured: format!("{repeated} repeated rows"),
            usual: "none".to_owned(),
        };
        Flag::new(FlagKind::DoubleLoad, format!("repeats {repeated} rows"), why, "a tenth of a load's rows".to_owned())
            .reading(reading)
    })
}
