//! The rows that a restore brings back and takes out, without those that only move between files.

use std::{collections::HashSet, ops::ControlFlow};

use lakeward_model::{Figure, Result, RowsQuery, Tolerant, Window, text, text::counted};
use lakeward_rows::{Differ, Side};

use super::Returning;
use crate::{
    Table,
    data::is_readable,
    deletes::{DeleteIndex, Deletes},
    inventory::{Inventory, totals},
    manifest::{DataFile, Entry},
    scan::Reader,
};

/// A plan reads no more than this only to make its figures exact.
pub(in crate::ops) const MOST_BYTES_COUNTED: u64 = 256 << 20;

pub(super) fn figures(
    table: &Table,
    head: &Inventory,
    leaving: &[DataFile],
    returning: &Returning,
) -> Result<Vec<Figure>> {
    let deletes = Deletes::new(table, DeleteIndex::new(head, &table.metadata));
    let paths: HashSet<&str> = leaving.iter().map(|file| file.path.as_str()).collect();
    let going: Vec<&Entry> = head.data().filter(|entry| paths.contains(entry.file.path.as_str())).collect();
    let in_files = [returning.rows(), totals(leaving).rows];
    let files_tell = in_files.contains(&0) && going.iter().all(|entry| deletes.index.applicable(entry).count() == 0);
    let files: Vec<&DataFile> = returning.sources().chain(going.iter().map(|entry| &entry.file)).collect();
    let can_compare = files.iter().all(|file| is_readable(file))
        && files.iter().map(|file| file.bytes).fold(0, u64::saturating_add) <= MOST_BYTES_COUNTED;

    let compare = || -> Result<[u64; 2]> {
        let reader = Reader::new(table, table.metadata.schema(), &RowsQuery::default())?;
        let mut differ = Differ::new(&reader.schema, Vec::new(), table.memory_bytes() / 4)?;
        let _ = returning.read(&reader, &mut |rows| differ.push(Side::After, &rows).map(ControlFlow::Continue))?;
        let _ =
            reader.read_all(&going, &deletes, |_, rows| differ.push(Side::Before, &rows).map(ControlFlow::Continue))?;
        let (counts, _) = differ.finish(None, Window { offset: 0, limit: 0 })?;
        Ok([counts.added, counts.removed])
    };
    let exact = match (files_tell, can_compare) {
        (true, _) => Some(in_files),
        // A leaving file may be the very thing that is damaged.
        (false, true) => compare().none_if_lost()?,
        (false, false) => None,
    };
    let figure = |label, side: usize, place: String| match exact {
        Some(rows) => Figure::new(label, text::count(rows[side]), place),
        None => Figure::new(label, format!("at most {}", text::count(in_files[side])), format!("an estimate, {place}")),
    };
    Ok(vec![
        figure("Rows that come back", 0, format!("from {}", counted(returning.planned().count() as u64, "file"))),
        figure("Rows that leave", 1, format!("in {}", counted(going.len() as u64, "file"))),
        Figure::new("To write", text::bytes(returning.bytes()), "as new files, roughly"),
    ])
}
