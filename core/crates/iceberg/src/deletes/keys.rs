//! Reads equality delete files into sets of keys, and finds the rows that they match.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map},
    ops::ControlFlow,
};

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;
use arrow_schema::Fields;
use lakeward_model::{Error, Result, text};
use lakeward_rows::{Column, KeySet, RowCodec, held_when_open};

use super::Weighed;
use crate::{
    Table,
    data::{Projector, StoredFile},
    manifest::Entry,
    spec::{metadata::TableMetadata, schema::Field},
};

/// The equality deletes of one partition, or those for all partitions, by their key columns.
pub(crate) struct Scope<'a>(BTreeMap<BTreeSet<i32>, Keys<'a>>);

pub(super) struct Keys<'a> {
    /// Has one top-level field for each key column.
    pub(super) projector: Projector<'a>,
    columns: Vec<Column>,
    codec: RowCodec,
    /// Each key with the sequence number of its newest delete.
    set: KeySet,
    newest: i64,
}

/// What one scope may take.
pub(super) fn limit(table: &Table) -> u64 {
    table.memory_bytes() / 2
}

impl<'a> Scope<'a> {
    pub(crate) fn load(table: &'a Table, deletes: &[&Entry]) -> Result<Self> {
        let mut scope = Self(BTreeMap::new());
        let open = |delete: &&Entry| StoredFile::open(table, &delete.file);
        let _ = table.ahead().each(
            deletes,
            |delete| held_when_open(delete.file.bytes),
            open,
            |delete, file| {
                let (misfit, held) = (file.misfit(), scope.bytes());
                let Keys { projector, columns, codec, set, newest } =
                    match scope.0.entry(delete.file.equality_ids.iter().copied().collect()) {
                        btree_map::Entry::Occupied(known) => known.into_mut(),
                        btree_map::Entry::Vacant(new) => {
                            let keys = Keys::new(&table.metadata, new.key(), &file.fields).map_err(&misfit)?;
                            new.insert(keys)
                        }
                    };
                *newest = delete.sequence().max(*newest);
                let (reading, others) = (projector.delete_file(&file.fields), held.saturating_sub(set.bytes()));
                let wanted = reading.columns(&file.fields).map_err(&misfit)?;
                file.read(&wanted, std::slice::from_ref(&(0..delete.file.rows)), |_, batch| {
                    let keys = codec.encode_keys(columns, &reading.project(&batch).map_err(&misfit)?)?;
                    keys.iter().for_each(|key| set.insert(key.data(), delete.sequence()));
                    if others + set.bytes() > limit(table) {
                        Err(too_many(table, deletes))
                    } else {
                        Ok(ControlFlow::Continue(()))
                    }
                })
            },
        )?;
        Ok(scope)
    }

    /// Which of these rows have a deleted key, whatever their age. Their columns carry field ids.
    pub(crate) fn among(&self, rows: &RecordBatch) -> Result<BooleanBuffer> {
        let mut deleted = vec![false; rows.num_rows()];
        for keys in self.0.values() {
            let projected = keys.projector.delete_file(rows.schema_ref().fields()).project(rows);
            let projected = projected
                .map_err(|cause| Error::refused(format!("An equality delete does not fit the rows: {cause}.")))?;
            keys.each_deleted(&projected, i64::MIN, |row| deleted[row] = true)?;
        }
        Ok(deleted.into())
    }

    pub(super) fn newer_than(&self, sequence: i64) -> impl Iterator<Item = &Keys<'a>> {
        self.0.values().filter(move |keys| keys.newest > sequence)
    }
}

impl Weighed for Scope<'_> {
    fn bytes(&self) -> u64 {
        self.0.values().map(|keys| keys.set.bytes()).sum()
    }
}

impl<'a> Keys<'a> {
    /// The error is the cause alone.
    fn new(metadata: &'a TableMetadata, ids: &BTreeSet<i32>, stored: &Fields) -> Result<Self, String> {
        if ids.is_empty() {
            return Err("it is an equality delete file without key columns".to_owned());
        }
        let projector =
            Projector::new(metadata, ids.iter().map(|id| key_field(metadata, *id, stored)).collect::<Result<_, _>>()?)?;
        let columns: Vec<_> = ids.iter().filter_map(|id| Column::by_id(projector.schema.fields(), *id)).collect();
        let codec =
            RowCodec::of(columns.iter().map(|column| column.field().data_type())).map_err(|error| error.message)?;
        Ok(Self { projector, columns, codec, set: KeySet::default(), newest: i64::MIN })
    }

    /// `keys` were projected from rows with this sequence number.
    pub(super) fn each_deleted(&self, keys: &RecordBatch, sequence: i64, mut visit: impl FnMut(usize)) -> Result<()> {
        let keys = self.codec.encode_keys(&self.columns, keys)?;
        (0..keys.num_rows()).filter(|row| self.set.get(keys.row(*row).data()) > Some(sequence)).for_each(&mut visit);
        Ok(())
    }
}

/// A dropped column still deletes, and a dropped and a newer one may share a name. Of the types that it has had,
/// it takes the newest that the delete file's `stored` columns fit.
fn key_field(metadata: &TableMetadata, id: i32, stored: &Fields) -> Result<Field, String> {
    let versions = || {
        let all = metadata.schemas_newest_first().flat_map(|schema| &schema.fields);
        all.filter_map(|field| field.narrowed_to(id)).map(|field| field.optional())
    };
    let sample = RecordBatch::new_empty(arrow_schema::Schema::new(stored.clone()).into());
    let fits = |field: &Field| match Projector::new(metadata, vec![field.clone()]) {
        Ok(projector) => projector.delete_file(stored).project(&sample).is_ok(),
        Err(_) => false,
    };
    let field = versions().find(fits).or_else(|| versions().next());
    let field = field.ok_or_else(|| format!("its key column, field {id}, is in none of the table's schemas"))?;
    Ok(Field { name: format!("{} (for field {id})", field.name), ..field })
}

fn too_many(table: &Table, deletes: &[&Entry]) -> Error {
    let keys = deletes.iter().map(|delete| delete.file.rows).fold(0, u64::saturating_add);
    let partition = deletes.first().map(|delete| table.metadata.partition_name(&delete.file.partition));
    Error::refused(format!(
        "The {} of the equality deletes ({}) need over {}, half of the memory setting. Raise --memory.",
        text::counted(keys, "key"),
        partition.unwrap_or_default(),
        text::bytes(limit(table))
    ))
}
