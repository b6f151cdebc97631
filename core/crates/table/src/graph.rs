//! Assigns history rows to the lanes of the commit graph. Main, its folds and all events are in lane 0.

use std::collections::HashSet;

use lakeward_model::{GraphCell, GraphLine, HistoryRow, SnapshotId, Standing};

use crate::history::commit_of;

/// `rows` are newest first, with every child before its parent.
pub(crate) fn lay_out(rows: &mut [HistoryRow]) {
    let standing = |row: &HistoryRow| commit_of(row).map_or(Standing::Main, |commit| commit.standing);
    let listed: HashSet<SnapshotId> = rows.iter().filter_map(commit_of).map(|commit| commit.id).collect();
    let first_main = rows.iter().position(|row| standing(row) == Standing::Main).unwrap_or(usize::MAX);
    let last_main = rows.iter().rposition(|row| standing(row) == Standing::Main).unwrap_or(0);
    // For each lane from 1 up: the parent that its line runs down to.
    let mut lanes: Vec<Option<(SnapshotId, Standing)>> = Vec::new();

    for (index, row) in rows.iter_mut().enumerate() {
        let (commit, own) = (commit_of(row), standing(row));
        let mut cell = GraphCell::default();
        let main_line = GraphLine { lane: 0, standing: Standing::Main };
        if first_main < index && index <= last_main {
            if own == Standing::Main { &mut cell.from_above } else { &mut cell.passing }.push(main_line);
        }
        for (lane, slot) in (1..).zip(&mut lanes) {
            let Some((awaited, standing)) = *slot else { continue };
            if commit.is_some_and(|commit| commit.id == awaited) {
                cell.from_above.push(GraphLine { lane, standing });
                *slot = None;
            } else {
                cell.passing.push(GraphLine { lane, standing });
            }
        }
        if own == Standing::Main {
            cell.to_below = (index < last_main).then_some(own);
        } else {
            let free = || 1 + lanes.iter().position(Option::is_none).unwrap_or(lanes.len());
            cell.lane = cell.from_above.first().map_or_else(free, |line| line.lane);
            lanes.resize(lanes.len().max(cell.lane), None);
            let parent = commit.and_then(|commit| commit.parent).filter(|parent| listed.contains(parent));
            lanes[cell.lane - 1] = parent.map(|parent| (parent, own));
            cell.to_below = parent.map(|_| own);
        }
        row.graph = cell;
    }
}
