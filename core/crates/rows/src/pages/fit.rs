//! Decides whether a file's pages mean in a new file what they mean in their own.

use std::collections::HashMap;

use arrow_schema::{DataType, Field, Fields};
use parquet::{
    arrow::PARQUET_FIELD_ID_META_KEY,
    basic::Encoding,
    file::metadata::{ColumnChunkMetaData, ParquetMetaData},
    schema::types::{ColumnDescriptor, SchemaDescriptor},
};

use super::{codec::Codec, values::value_width};

/// How a table finds its columns in a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Matching {
    ById,
    ByName,
}

/// For each leaf column of the new file, the input's. Each has its columns as the library reads them too.
///
/// `None` unless every column is there with the same type, nesting and nullability. Only at the top may the input have
/// further columns, or another order.
pub(crate) fn leaves(
    (input, stored): (&ParquetMetaData, &Fields),
    (output, wanted): (&SchemaDescriptor, &Fields),
    matching: Matching,
) -> Option<Vec<usize>> {
    let own = input.file_metadata().schema_descr();
    let mut roots = HashMap::new();
    for (root, field) in stored.iter().enumerate() {
        if roots.insert(key(field, matching)?.to_lowercase(), root).is_some() {
            return None;
        }
    }
    let mut below = vec![Vec::new(); own.root_schema().get_fields().len()];
    (0..own.num_columns()).for_each(|leaf| below[own.get_column_root_idx(leaf)].push(leaf));
    let mut leaves = Vec::new();
    for field in wanted {
        let root = *roots.get(&key(field, matching)?.to_lowercase())?;
        if below.len() != stored.len() || !is_same_column(&stored[root], field, matching) {
            return None;
        }
        leaves.extend(&below[root]);
    }
    let shape =
        |leaf: &ColumnDescriptor| (leaf.physical_type(), value_width(leaf), leaf.max_def_level(), leaf.max_rep_level());
    let is_alike =
        leaves.iter().map(|leaf| shape(&own.column(*leaf))).eq(output.columns().iter().map(|leaf| shape(leaf)));
    let is_known = input.row_groups().iter().all(|group| leaves.iter().all(|leaf| is_known(group.column(*leaf))));
    (is_alike && is_known).then_some(leaves)
}

fn key(field: &Field, matching: Matching) -> Option<&String> {
    match matching {
        Matching::ById => field.metadata().get(PARQUET_FIELD_ID_META_KEY),
        Matching::ByName => Some(field.name()),
    }
}

fn is_same_column(stored: &Field, wanted: &Field, matching: Matching) -> bool {
    key(stored, matching).is_some_and(|own| Some(own) == key(wanted, matching))
        && has_same_type(stored, wanted, matching)
}

/// Elements, keys and values go by position: writers name them as they like.
fn has_same_type(stored: &Field, wanted: &Field, matching: Matching) -> bool {
    let all = |own: &Fields, other: &Fields, is_same: fn(&Field, &Field, Matching) -> bool| {
        own.len() == other.len() && own.iter().zip(other).all(|(own, other)| is_same(own, other, matching))
    };
    stored.is_nullable() == wanted.is_nullable()
        && match (stored.data_type(), wanted.data_type()) {
            (DataType::Struct(own), DataType::Struct(other)) => all(own, other, is_same_column),
            (DataType::List(own), DataType::List(other)) => has_same_type(own, other, matching),
            (DataType::Map(own, _), DataType::Map(other, _)) => match (own.data_type(), other.data_type()) {
                (DataType::Struct(own), DataType::Struct(other)) => all(own, other, has_same_type),
                _ => false,
            },
            (own, other) => own == other,
        }
}

fn is_known(chunk: &ColumnChunkMetaData) -> bool {
    use Encoding as E;
    // Java names this one for the levels that a column does not have.
    #[expect(deprecated, reason = "files still name it")]
    let is_known =
        |encoding| matches!(encoding, E::PLAIN | E::PLAIN_DICTIONARY | E::RLE_DICTIONARY | E::RLE | E::BIT_PACKED);
    chunk.file_path().is_none() && Codec::of(chunk.compression()).is_some() && chunk.encodings().all(is_known)
}
