//! Writes delete files and deletion vectors, and describes them for a manifest.

use std::sync::Arc;

use arrow_array::{Int64Array, RecordBatch, StringArray};
use lakeward_gc::Staging;
use lakeward_model::{Error, FileContent, Result};
use lakeward_rows::arrow_error;
use lakeward_table::rewrite::FileWriter;
use roaring::RoaringTreemap;

use super::vector;
use crate::{
    Table,
    data::{DataWriter, Projector, WriteOptions, new_puffin_path},
    manifest::{DataFile, FileDetail},
    spec::{partition::Partition, reserved},
};

/// Data files, each with positions in it.
pub(crate) type Targets<'a> = &'a [(&'a DataFile, RoaringTreemap)];

/// `keys` has the top-level columns with these ids, by name.
pub(crate) fn equality(
    table: &Table,
    staging: &Staging,
    partition: Partition,
    ids: &[i32],
    keys: &[RecordBatch],
) -> Result<DataFile> {
    let fields = table.metadata.schema().fields.iter().filter(|field| ids.contains(&field.id)).cloned().collect();
    let misfit = |cause| Error::invalid(format!("The keys do not fit the table: {cause}. Nothing was committed."));
    let layout = Projector::new(&table.metadata, fields).map_err(misfit)?;
    if layout.fields.len() != ids.len() {
        return Err(Error::refused("Lakeward writes equality deletes only on top-level columns."));
    }
    let options = WriteOptions::for_equality_deletes(table)?;
    let mut writer = DataWriter::create(table, staging, &options, &layout, partition)?;
    for batch in keys {
        let positions =
            layout.fields.iter().map(|field| batch.schema_ref().index_of(&field.name)).collect::<Result<Vec<_>, _>>();
        let keys =
            positions.and_then(|positions| batch.project(&positions)).map_err(|cause| misfit(cause.to_string()))?;
        writer.write(layout.input(&keys).map_err(misfit)?)?;
    }
    Ok(DataFile { content: FileContent::EqualityDeletes, equality_ids: ids.to_vec(), ..writer.finish()? })
}

/// One file for all `targets`, which lie in `partition` and are ordered by path.
pub(crate) fn positions(
    table: &Table,
    staging: &Staging,
    partition: Partition,
    targets: Targets<'_>,
) -> Result<DataFile> {
    let layout = Projector::new(&table.metadata, reserved::position_delete().into()).map_err(Error::refused)?;
    let options = WriteOptions::for_position_deletes(table)?;
    let mut writer = DataWriter::create(table, staging, &options, &layout, partition)?;
    for (data, positions) in targets {
        let positions = Int64Array::from_iter_values(positions.iter().map(u64::cast_signed));
        let paths = StringArray::from_iter_values(std::iter::repeat_n(&data.path, positions.len()));
        writer.write(
            RecordBatch::try_new(layout.schema.clone(), vec![Arc::new(paths), Arc::new(positions)])
                .map_err(arrow_error)?,
        )?;
    }
    let mut file = DataFile { content: FileContent::PositionDeletes, ..writer.finish()? };
    if let ([(only, _)], Some(detail)) = (targets, &mut file.detail) {
        file.target = Some(only.path.clone());
        detail.referenced_data_file = file.target.clone();
    }
    Ok(file)
}

/// One Puffin file, and an entry for each of its vectors.
pub(crate) fn vectors(table: &Table, staging: &Staging, targets: Targets<'_>) -> Result<Vec<DataFile>> {
    let path = new_puffin_path(table);
    let by_path: Vec<_> = targets.iter().map(|(data, positions)| (data.path.as_str(), positions)).collect();
    let (content, places) =
        vector::encode_puffin(&by_path).map_err(|cause| Error::failed(format!("Cannot write {path}: {cause}.")))?;
    let bytes = content.len() as u64;
    staging.store.create(&table.stage(staging, &path)?, content.into())?;
    let describe = |((data, positions), place): (&(&DataFile, RoaringTreemap), (i64, i64))| DataFile {
        content: FileContent::DeletionVector,
        path: path.clone(),
        format: "PUFFIN".to_owned(),
        partition: data.partition.clone(),
        rows: positions.len(),
        bytes,
        sort_order_id: None,
        target: Some(data.path.clone()),
        blob: Some(place),
        equality_ids: Vec::new(),
        first_row_id: None,
        detail: Some(Box::new(FileDetail { referenced_data_file: Some(data.path.clone()), ..FileDetail::default() })),
    };
    Ok(targets.iter().zip(places).map(describe).collect())
}
