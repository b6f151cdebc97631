//! Compares partitions across specs.

use std::collections::HashSet;

use crate::spec::{
    metadata::TableMetadata,
    partition::{Partition, PartitionField},
    transform::Transform,
    value::Value,
};

/// A partition field by its source and its transform, which mean the same in every spec, and its value.
pub(super) type Pair = ((Option<i32>, String), Option<Value>);

pub(super) fn fields<'a>(
    metadata: &'a TableMetadata,
    partition: &'a Partition,
) -> impl Iterator<Item = (&'a PartitionField, Pair)> {
    let all = metadata.spec_of(partition).into_iter().flat_map(|spec| &spec.fields).zip(&partition.values);
    all.filter(|(field, _)| field.transform != Transform::Void)
        .map(|(field, value)| (field, ((field.source_id, field.transform.to_string()), value.clone())))
}

/// Whether one row could belong both in `partition` and in one of `others`.
pub(in crate::ops) fn overlaps(metadata: &TableMetadata, partition: &Partition, others: &HashSet<Partition>) -> bool {
    let may_share = |other: &Partition| {
        fields(metadata, partition).all(|(_, (field, value))| {
            fields(metadata, other).all(|(_, (theirs, their_value))| theirs != field || their_value == value)
        })
    };
    others.contains(partition)
        || (metadata.specs.len() > 1 && others.iter().filter(|other| other.spec_id != partition.spec_id).any(may_share))
}
