//! Reads the files that tell whether a revert would put rows into the table a second time.

use std::{
    collections::{HashMap, HashSet},
    ops::ControlFlow,
};

use lakeward_model::{Result, RowsQuery};
use lakeward_rows::{Doubles, Likeness, RowRole, TakeRows};
use lakeward_table::linear::{DataFile, File, Reader, Wanted};

use crate::{actions::Add, ops::swap::Swap, replay::Snapshot, table::Table};

/// `before` and `after` are the table around the commit that is reverted. Files in `compared` are passed over, and
/// those that are read now join them.
pub(super) fn loaded_again(
    table: &Table,
    swap: &Swap,
    [before, after]: [&Snapshot; 2],
    compared: &mut HashSet<String>,
) -> Result<Option<Doubles>> {
    let definition = &*table.head.definition;
    let leaving: HashMap<String, File> = swap.leaving.iter().map(|add| (add.key().0, add.clone() as File)).collect();
    let returning: HashSet<String> = swap.returning.iter().map(|add| add.key().0).collect();
    let left: HashSet<String> = after.live.values().map(|add| add.key().0).collect();
    let partitions: HashSet<_> = swap.returning.iter().map(|add| typed_partition(table, add)).collect();
    let is_beside = |add: &Add| partitions.contains(&typed_partition(table, add));
    let (mut older, mut newer) = (Vec::new(), Vec::new());
    for add in table.head.files() {
        let path = add.key().0;
        if !left.contains(&path) {
            newer.extend(compared.insert(path).then(|| add.clone()));
        } else if !leaving.contains_key(&path) || returning.contains(&path) {
            older.push(add.clone());
        }
    }
    if newer.is_empty() || swap.returning.is_empty() {
        return Ok(None);
    }
    // A file that only gets its earlier vector back has the same other rows on both sides.
    let replaced: Vec<_> = swap.leaving.iter().filter(|add| !returning.contains(&add.key().0)).cloned().collect();

    let read = |role: RowRole, columns: &[String], take: &mut TakeRows<'_>| {
        let query = RowsQuery { columns: columns.to_vec(), ..RowsQuery::default() };
        let reader = Reader::new(&table.info, definition, &query)?;
        let (files, own) = match role {
            RowRole::Arriving => (&swap.returning, &*before.definition),
            RowRole::Leaving => (&replaced, definition),
            RowRole::Older | RowRole::OlderElsewhere => (&older, definition),
            RowRole::Newer | RowRole::NewerElsewhere => (&newer, definition),
        };
        let is_elsewhere = matches!(role, RowRole::OlderElsewhere | RowRole::NewerElsewhere);
        for add in files.iter().filter(|add| role == RowRole::Leaving || is_beside(add) != is_elsewhere) {
            let file = add.clone() as File;
            let deleted = reader.deleted(&file)?;
            let same = leaving.get(&add.key().0).filter(|_| role == RowRole::Arriving);
            let undeleted = same.map(|same| reader.deleted(same)).transpose()?.map(|now| now - &deleted);
            let wanted = undeleted.as_ref().map_or(Wanted::AllBut(&deleted), Wanted::Only);
            let parquet = reader.open(&file, false)?;
            let flow = reader.read_part(&file, &parquet, own, 0..u64::MAX, wanted, |rows| take(add.version, rows))?;
            if flow == ControlFlow::Break(()) {
                break;
            }
        }
        Ok(())
    };
    let known = (definition.fields.iter())
        .filter(|field| before.definition.fields.iter().any(|old| old.stored_name == field.stored_name));
    let likeness = Likeness {
        columns: known.map(|field| field.arrow()).collect(),
        identifiers: Vec::new(),
        partition_columns: definition.partition_columns.clone(),
        spans_partitions: partitions.len() > 1 || !older.iter().all(|add| is_beside(add)),
    };
    let found = likeness.doubles(&read, table.info.context.memory_bytes / 4);
    found.map_err(|error| error.then("So it is not known whether the table has those rows already."))
}

/// Writers spell one partition value in several ways.
fn typed_partition(table: &Table, add: &Add) -> Vec<Option<lakeward_rows::Value>> {
    let definition = &table.head.definition;
    let typed = |(name, text): (&String, Option<String>)| {
        lakeward_table::linear::value_of(&text?, definition.field(name)?.arrow().data_type())
    };
    definition.partition_columns.iter().zip(add.partition(definition)).map(typed).collect()
}
