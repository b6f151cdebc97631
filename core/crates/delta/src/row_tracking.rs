//! The hidden columns in which a row's id and the version of its last update outlive a rewrite.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, cast::AsArray, types::Int64Type};
use arrow_schema::DataType;
use lakeward_table::linear::{Field, Kind};

use crate::{actions::Add, replay::Snapshot};

/// Both, or none.
pub(crate) fn hidden_columns(snapshot: &Snapshot) -> Vec<Field> {
    let keys =
        ["delta.rowTracking.materializedRowIdColumnName", "delta.rowTracking.materializedRowCommitVersionColumnName"];
    let column =
        |key: &&str| Some(Field::new(-1, snapshot.property(key)?, Kind::Primitive("long".to_owned(), DataType::Int64)));
    keys.iter()
        .map(column)
        .collect::<Option<_>>()
        .filter(|_| snapshot.uses("rowTracking", "delta.enableRowTracking"))
        .unwrap_or_default()
}

/// One of those columns, by its position among them. A stored value wins over the one that the file's action implies.
pub(crate) fn with_implied(
    add: &Add,
    column: usize,
    stored: &ArrayRef,
    positions: impl Iterator<Item = i64>,
) -> ArrayRef {
    let implied = |position: i64| {
        if column == 0 { add.base_row_id?.checked_add(position) } else { add.default_row_commit_version }
    };
    let pairs = stored.as_primitive::<Int64Type>().iter().zip(positions);
    Arc::new(pairs.map(|(stored, position)| stored.or_else(|| implied(position))).collect::<Int64Array>())
}
