//! Finds the schema, the partition spec and the sort order that a table had with a snapshot.

use lakeward_model::{Edit, Error, LayoutIds, RefKind, Result, Tolerant};

use crate::{
    Table,
    inspect::schema_edits,
    spec::{
        metadata::TableMetadata,
        partition::PartitionField,
        snapshot::{MAIN, Snapshot},
        transform::Transform,
        update::Update,
    },
};

/// A snapshot records only its schema. The rest is in the first metadata file that lists it.
pub(super) fn at(table: &Table, snapshot: &Snapshot) -> Result<LayoutIds> {
    let metadata = &*table.metadata;
    let unknown = |what: &str| {
        Error::refused(format!(
            "It is no longer known which {what} the table had at snapshot {}. Roll back without restoring, and evolve the table afterwards.",
            snapshot.id
        ))
    };
    let schema = snapshot.schema_id.and_then(|id| metadata.schema_by_id(id)).ok_or_else(|| unknown("schema"))?;
    let has_it = |then: &TableMetadata| then.refs.values().any(|target| target.snapshot_id == snapshot.id);
    let mut since = metadata.metadata_log.iter().filter(|entry| entry.timestamp_ms >= snapshot.timestamp_ms);
    let first = match since.next() {
        Some(entry) => table
            .earlier_metadata(&entry.metadata_file)
            .none_if_lost()?
            .filter(|then| has_it(then))
            .map(|then| then.layout_ids()),
        None => has_it(metadata).then(|| metadata.layout_ids()),
    };
    let written = || {
        let manifests = table.manifests(snapshot).ok().filter(|_| snapshot.operation() != "replace")?;
        let mut own = manifests.iter().filter(|manifest| {
            manifest.added_snapshot_id == Some(snapshot.id)
                && !manifest.holds_deletes
                && manifest.file_counts[0] != Some(0)
        });
        let spec_id = own.next()?.spec_id;
        own.all(|manifest| manifest.spec_id == spec_id).then_some(spec_id)
    };
    let only = || (metadata.specs.len() == 1).then(|| metadata.spec().spec_id);
    let spec = first.map(|first| first.spec).or_else(only).or_else(written).ok_or_else(|| unknown("partition spec"))?;
    let sort_order = first.map_or(metadata.default_sort_order_id, |first| first.sort_order);
    let fits = metadata
        .sort_order(sort_order)
        .iter()
        .all(|field| field.source_id.is_some_and(|id| schema.field(id).is_some()));
    Ok(LayoutIds { schema: schema.schema_id, spec, sort_order: if fits { sort_order } else { 0 } })
}

/// Refuses a target whose files no engine could read under the schema that the table would have.
pub(super) fn ensure_readable(metadata: &TableMetadata, target: &Snapshot, restored: Option<LayoutIds>) -> Result<()> {
    let written = target.schema_id.and_then(|id| metadata.schema_by_id(id));
    let schema = restored.and_then(|layout| metadata.schema_by_id(layout.schema)).unwrap_or(metadata.schema());
    match written.and_then(|written| metadata.replaced_column(written, schema)) {
        Some(column) => Err(Error::refused(format!(
            "The column {column} had another type in snapshot {}, so its rows could not be read. \
             Roll main back to it and restore the schema of that time too.",
            target.id
        ))),
        None => Ok(()),
    }
}

/// What making `wanted` current would change. Files that other branches hold must stay readable.
pub(super) fn restore(metadata: &TableMetadata, wanted: LayoutIds) -> Result<(Vec<Update>, Vec<Edit>)> {
    let gone = || Error::refused("The table no longer lists the schema or the partition spec of that time.");
    let (schema, spec) =
        (metadata.schema_by_id(wanted.schema).ok_or_else(gone)?, metadata.spec_by_id(wanted.spec).ok_or_else(gone)?);
    if let Some(field) = spec.fields.iter().find(|field| {
        field.transform != Transform::Void && field.source_id.is_some_and(|id| schema.field(id).is_none())
    }) {
        return Err(Error::refused(format!(
            "The schema of that time lacks the source of the partition field {}.",
            field.name
        )));
    }
    // Java binds every listed spec to the current schema, and cannot load a table in which the names clash.
    let clashes = |field: &&PartitionField| {
        let namesake = schema.walk().into_iter().find(|placed| placed.path == field.name);
        field
            .source_id
            .is_some_and(|id| schema.field(id).is_some() && namesake.is_some_and(|placed| placed.field.id != id))
    };
    if let Some(field) = metadata.specs.iter().flat_map(|spec| &spec.fields).find(clashes) {
        return Err(Error::refused(format!(
            "The schema of that time has a column {}, and a partition field has since taken that name, so Spark could not load the table. \
             Roll back without restoring the schema.",
            field.name
        )));
    }
    for (name, target) in metadata.refs.iter().filter(|(name, target)| *name != MAIN && target.kind == RefKind::Branch)
    {
        let written = metadata
            .snapshot(target.snapshot_id)
            .and_then(|head| metadata.schema_by_id(head.schema_id?))
            .unwrap_or(metadata.schema());
        let clash = schema.walk().into_iter().find(|placed| {
            let (restored, own) = (placed.field, written.field(placed.field.id));
            let narrows = own
                .and_then(|own| own.kind.primitive())
                .zip(restored.kind.primitive())
                .is_some_and(|(own, restored)| !own.promotes_to(restored));
            narrows
                || (restored.required
                    && own.map_or(placed.parent.is_none() && restored.initial_default.is_none(), |own| !own.required))
        });
        if let Some(placed) = clash {
            return Err(Error::refused(format!(
                "The branch {name} has files whose column {} the schema of that time cannot hold. Roll that branch back or drop it first.",
                placed.path
            )));
        }
    }
    let now = metadata.layout_ids();
    let (mut updates, mut edits) = (Vec::new(), schema_edits(metadata.schema(), schema));
    updates.extend((now.schema != wanted.schema).then_some(Update::UseSchema(wanted.schema)));
    if now.spec != wanted.spec {
        updates.push(Update::UseSpec(wanted.spec));
        edits.push(Edit::new(
            "partitioning",
            Some(metadata.describe_spec(now.spec)),
            Some(metadata.describe_spec(wanted.spec)),
        ));
    }
    if now.sort_order != wanted.sort_order {
        updates.push(Update::UseSortOrder(wanted.sort_order));
        edits.push(Edit::new(
            "sort order",
            Some(metadata.describe_sort_order(now.sort_order)),
            Some(metadata.describe_sort_order(wanted.sort_order)),
        ));
    }
    Ok((updates, edits))
}
