//! A table's own rows, their changes and their conflicts, as text. A star marks a cell that has changed.

use lakeward_app::formats::conflict_states;
use lakeward_model::{Cells, RowChange, RowColumn, RowConflict};

use super::output::Text;

const LONGEST_CELL: usize = 60;

pub(super) fn row_table(text: &mut Text, columns: &[RowColumn], rows: &[Cells]) {
    text.grid(&headers(columns), rows.iter().map(|row| shown(row, None)));
}

/// An update is two lines, `<` before and `>` after.
pub(super) fn change_table(text: &mut Text, columns: &[RowColumn], changes: &[RowChange]) {
    let mut lines = Vec::new();
    for change in changes {
        match (&change.before, &change.after) {
            (Some(before), Some(after)) => {
                lines.push(labelled("<", shown(before, None)));
                lines.push(labelled(">", shown(after, Some(before))));
            }
            (Some(before), None) => lines.push(labelled("-", shown(before, None))),
            (None, Some(after)) => lines.push(labelled("+", shown(after, None))),
            (None, None) => {}
        }
    }
    text.grid(&[vec![("", false)], headers(columns)].concat(), lines);
}

pub(super) fn conflict_table(text: &mut Text, columns: &[RowColumn], conflicts: &[&RowConflict]) {
    let mut lines = Vec::new();
    for conflict in conflicts {
        let mut earlier = None;
        for (state, row) in conflict_states(conflict) {
            lines.push(match row {
                Some(row) => labelled(state, shown(row, earlier)),
                None => vec![format!("{state}: absent")],
            });
            earlier = row.or(earlier);
        }
    }
    text.grid(&[vec![("", false)], headers(columns)].concat(), lines);
}

fn labelled(label: &str, mut cells: Vec<String>) -> Vec<String> {
    cells.insert(0, label.to_owned());
    cells
}

fn headers(columns: &[RowColumn]) -> Vec<(&str, bool)> {
    columns.iter().map(|column| (column.name.as_str(), column.numeric)).collect()
}

fn shown(row: &Cells, earlier: Option<&Cells>) -> Vec<String> {
    let show = |(index, cell): (usize, &Option<String>)| {
        let mark = if earlier.is_some_and(|earlier| earlier.get(index) != Some(cell)) { "* " } else { "" };
        let value = cell.as_deref().unwrap_or("NULL");
        match value.char_indices().nth(LONGEST_CELL) {
            Some((end, _)) => format!("{mark}{}…", &value[..end]),
            None => format!("{mark}{value}"),
        }
    };
    row.iter().enumerate().map(show).collect()
}
