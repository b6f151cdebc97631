//! One file, as a row of a list or with its metrics and its Parquet footer.

use std::collections::BTreeSet;

use lakeward_model::{ColumnMetrics, Error, FileRow, FileView, Result, SnapshotId};
use lakeward_rows::ParquetReader;

use super::Inspector;
use crate::{
    inventory::Listed,
    manifest::{ByField, Depth, Entry, FileDetail},
    spec::{
        reserved,
        schema::{Primitive, Type},
        value::{Encoding, Value},
    },
};

impl Inspector {
    /// Both paths are looked up in the snapshot, so that no caller can name any other file.
    pub(crate) fn file(&self, manifest: &str, path: &str) -> Result<FileView> {
        let manifest = self.find_manifest(manifest)?;
        let entries = self.table.entries(&manifest, Depth::Full)?;
        let entry = entries.iter().filter(|entry| entry.file.path == path).max_by_key(|entry| entry.is_live());
        let entry =
            entry.ok_or_else(|| Error::not_found(format!("The manifest {} does not list {path}.", manifest.path)))?;
        let detail = entry.file.detail.as_deref().cloned().unwrap_or_default();
        let location = self.table.paths.locate(path);
        let footer = location.and_then(|file| match entry.file.format.as_str() {
            "PARQUET" => ParquetReader::open_footer(self.table.store(), &file, entry.file.bytes)
                .map(|reader| Some(reader.footer())),
            _ => self.table.store().stamp(&file).map(|_| None),
        });
        Ok(FileView {
            file: self.file_row(Listed { manifest: &manifest, entry }),
            facts: self.facts(entry, &detail),
            columns: self.column_metrics(&detail),
            bounds_hidden: false,
            problems: footer.as_ref().err().into_iter().map(ToString::to_string).collect(),
            footer: footer.ok().flatten(),
        })
    }

    pub(super) fn file_row(&self, Listed { manifest, entry }: Listed<'_>) -> FileRow {
        let file = &entry.file;
        FileRow {
            path: file.path.clone(),
            manifest: manifest.path.clone(),
            content: file.content,
            format: file.format.to_lowercase(),
            partition: self.table.metadata.partition_label(&file.partition),
            spec_id: file.partition.spec_id,
            rows: file.rows,
            bytes: file.content_bytes(),
            status: entry.status,
            snapshot: entry.snapshot_id.map(SnapshotId),
            sequence_number: entry.sequence(),
        }
    }

    fn facts(&self, entry: &Entry, detail: &FileDetail) -> Vec<(String, String)> {
        let list = |items: Vec<String>| (!items.is_empty()).then(|| items.join(", "));
        let key_columns = entry.file.equality_ids.iter().map(|id| self.table.metadata.column_name(Some(*id)));
        let facts = [
            ("File sequence number", entry.file_sequence.map(|number| number.to_string())),
            ("Sort order", entry.file.sort_order_id.map(|id| id.to_string())),
            ("First row id", entry.file.first_row_id.map(|id| id.to_string())),
            ("Equality columns", list(key_columns.collect())),
            ("Deletes from", entry.file.target.clone()),
            ("Vector", entry.file.blob.map(|(offset, length)| format!("{length} bytes at offset {offset}"))),
            ("Split offsets", list(detail.split_offsets.iter().map(ToString::to_string).collect())),
            ("Encrypted", detail.key_metadata.as_ref().map(|_| "yes".to_owned())),
        ];
        facts.into_iter().filter_map(|(label, value)| Some((label.to_owned(), value?))).collect()
    }

    fn column_metrics(&self, detail: &FileDetail) -> Vec<ColumnMetrics> {
        let metadata = &self.table.metadata;
        let counts = [&detail.column_sizes, &detail.value_counts, &detail.null_counts, &detail.nan_counts];
        let bounds = [&detail.lower_bounds, &detail.upper_bounds];
        let ids: BTreeSet<i32> = counts
            .into_iter()
            .flat_map(ByField::keys)
            .chain(bounds.into_iter().flat_map(ByField::keys))
            .copied()
            .collect();
        let describe = |id: i32| {
            let (path, kind) =
                match reserved::position_delete().into_iter().chain(reserved::lineage()).find(|field| field.id == id) {
                    Some(field) => (field.name, Some(field.kind)),
                    None => (metadata.column_name(Some(id)), metadata.type_under(detail.former_schema, id).cloned()),
                };
            let [bytes, values, nulls, nans] = counts.map(|counts| counts.get(&id).copied());
            let primitive = kind.as_ref().and_then(Type::primitive);
            let [lower, upper] =
                bounds.map(|bounds| bounds.get(&id).map(|bound| decode_bound(bound, primitive).show(primitive)));
            let type_name = kind.map_or_else(|| "unknown".to_owned(), |kind| kind.to_string());
            ColumnMetrics { field_id: id, path, type_name, bytes, values, nulls, nans, lower, upper }
        };
        ids.into_iter().map(describe).collect()
    }
}

/// A bound that cannot be decoded stays bytes.
pub(super) fn decode_bound(bound: &[u8], kind: Option<&Primitive>) -> Value {
    kind.and_then(|kind| Value::from_bytes(bound, kind)).unwrap_or_else(|| Value::Bytes(bound.to_vec()))
}
