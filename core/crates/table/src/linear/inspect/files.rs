//! The live files, and one file with its statistics and its Parquet footer.

use lakeward_model::{ColumnMetrics, EntryStatus, Error, FileList, FileRow, FileView, FilesQuery, Result};

use super::{Views, changes::file_row};
use crate::linear::{Field, Measured, partition_key, schema::dotted};

impl Views {
    pub(super) fn files(&self, query: &FilesQuery) -> FileList {
        let definition = &self.state.definition;
        let search = query.search.as_deref().unwrap_or_default().trim().to_lowercase();
        let mut files: Vec<_> = (self.state.files.iter())
            .filter(|file| {
                query.partition.as_ref().is_none_or(|key| *key == partition_key(&file.partition(definition)))
            })
            .filter(|file| file.path().to_lowercase().contains(&search))
            .collect();
        files.sort_by_cached_key(|file| {
            (crate::changes::rank(query.sort, file.bytes(), file.live_rows().unwrap_or(0)), file.path().into_owned())
        });
        let mut problems = self.state.problems.clone();
        let row = |file| {
            let row = file_row(file, definition, self.shown, EntryStatus::Existing);
            let rows = if file.is_data() { self.info().live_rows(file) } else { Ok(row.rows) };
            FileRow { rows: rows.map_err(|error| problems.push(error.message)).unwrap_or(0), ..row }
        };
        FileList { files: query.paging.cut(files).map(row), problems }
    }

    /// The path is looked up at the step `live_at`, so that no caller can name any other file.
    pub(super) fn file(&self, live_at: &str, path: &str) -> Result<FileView> {
        let (info, id) = (self.info(), live_at.parse().ok().or(self.shown));
        let state = self.line.state(id.filter(|_| id != info.current))?;
        let file = state.files.iter().find(|file| file.path() == path);
        let file = file.ok_or_else(|| {
            Error::not_found(format!("The table has no file {path} at that {}.", info.format.snapshot()))
        })?;
        let mut row = file_row(file, &state.definition, id, EntryStatus::Existing);
        let footer = match row.format.as_str() {
            "parquet" => info.open_footer(file).map(|reader| Some(reader.footer())),
            _ => file.locate(&info.folder).and_then(|location| info.context.store.stamp(&location)).map(|_| None),
        };
        if let (None, Ok(Some(footer))) = (file.rows(), &footer) {
            row.rows = footer.rows.unsigned_abs();
        }
        let leaves = state.definition.leaves();
        let metrics = |(path, Measured { nulls, bounds: [lower, upper], .. }): (&Vec<&Field>, Measured)| {
            let field = path.last().filter(|_| nulls.is_some() || lower.is_some() || upper.is_some())?;
            Some(ColumnMetrics {
                field_id: field.id,
                path: dotted(path),
                type_name: field.type_name().to_owned(),
                bytes: None,
                values: file.rows().and_then(|rows| rows.try_into().ok()),
                nulls: nulls.and_then(|nulls| nulls.try_into().ok()),
                nans: None,
                lower,
                upper,
            })
        };
        Ok(FileView {
            file: row,
            facts: file.facts(),
            columns: leaves.iter().zip(file.measured(&leaves)).filter_map(metrics).collect(),
            bounds_hidden: false,
            problems: footer.as_ref().err().into_iter().map(ToString::to_string).collect(),
            footer: footer.ok().flatten(),
        })
    }
}
