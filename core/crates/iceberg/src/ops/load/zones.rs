//! Finds the timestamps that have a zone in a file but not in the table, or the other way round.

use arrow_schema::{DataType, Fields};

/// Their paths. Columns are matched by name, as when loading.
pub(super) fn differing(stored: &Fields, wanted: &Fields) -> Vec<String> {
    let pairs = stored.iter().filter_map(|field| Some((field, wanted.find(field.name())?.1)));
    pairs.flat_map(|(own, target)| within(own.name(), own.data_type(), target.data_type())).collect()
}

fn within(path: &str, stored: &DataType, wanted: &DataType) -> Vec<String> {
    use DataType as D;
    match (stored, wanted) {
        (D::Timestamp(_, own), D::Timestamp(_, target)) if own.is_some() != target.is_some() => vec![path.to_owned()],
        (D::Struct(own), D::Struct(target)) => {
            differing(own, target).into_iter().map(|inner| format!("{path}.{inner}")).collect()
        }
        (D::List(own), D::List(target)) | (D::Map(own, _), D::Map(target, _)) => {
            within(path, own.data_type(), target.data_type())
        }
        _ => Vec::new(),
    }
}
