//! Streams rows out as CSV, JSON Lines or Parquet.

use std::{fmt::Display, io::Write, ops::ControlFlow};

use arrow_array::{RecordBatch, StructArray};
use arrow_schema::{DataType, Field, SchemaRef};
use lakeward_model::{CsvCells, Error, Export, ExportFormat, Exported, Result};
use parquet::{
    arrow::ArrowWriter,
    basic::{Compression, ZstdLevel},
    file::properties::WriterProperties,
};

use crate::cells::{cell, push_json};

const ROW_GROUP_BYTES: usize = 32 << 20;

type Out<'a> = &'a mut (dyn Write + Send);

pub struct Exporter<'a> {
    target: Target<'a>,
    cells: CsvCells,
    rows: u64,
    limit: u64,
}

enum Target<'a> {
    Csv(Out<'a>),
    Jsonl(Out<'a>),
    Parquet(Box<ArrowWriter<Out<'a>>>),
}

impl<'a> Exporter<'a> {
    pub fn new(export: Export, schema: &SchemaRef, out: Out<'a>) -> Result<Self> {
        let mut cells = CsvCells::new(export.exact);
        let target = match export.format {
            ExportFormat::Csv => {
                let names: Vec<_> = schema.fields().iter().map(|field| cells.cell(field.name())).collect();
                writeln!(out, "{}", names.join(",")).map_err(failed)?;
                Target::Csv(out)
            }
            ExportFormat::Jsonl => Target::Jsonl(out),
            ExportFormat::Parquet => {
                let properties = WriterProperties::builder()
                    .set_compression(Compression::ZSTD(ZstdLevel::default()))
                    .set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
                Target::Parquet(Box::new(
                    ArrowWriter::try_new(out, schema.clone(), Some(properties.build())).map_err(failed)?,
                ))
            }
        };
        Ok(Self { target, cells, rows: 0, limit: export.limit.unwrap_or(u64::MAX) })
    }

    /// Breaks once the limit is reached.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<ControlFlow<()>> {
        let rows = (batch.num_rows() as u64).min(self.limit - self.rows);
        self.write_all(&batch.slice(0, rows as usize))?;
        self.rows += rows;
        Ok(if self.rows == self.limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }

    fn write_all(&mut self, batch: &RecordBatch) -> Result<()> {
        let (mut lines, cells) = (String::new(), &mut self.cells);
        let out = match &mut self.target {
            Target::Parquet(writer) => return writer.write(batch).map_err(failed),
            Target::Csv(out) => {
                for row in 0..batch.num_rows() {
                    for (index, (field, array)) in batch.schema_ref().fields().iter().zip(batch.columns()).enumerate() {
                        lines.extend((index > 0).then_some(','));
                        let is_text = *field.data_type() == DataType::Utf8 || field.data_type().is_nested();
                        lines
                            .extend(cell(field, array, row).map(|text| if is_text { cells.cell(&text) } else { text }));
                    }
                    lines.push('\n');
                }
                out
            }
            Target::Jsonl(out) => {
                let (field, rows) = (Field::new("", DataType::Null, true), StructArray::from(batch.clone()));
                for row in 0..batch.num_rows() {
                    push_json(&field, &rows, row, &mut lines);
                    lines.push('\n');
                }
                out
            }
        };
        out.write_all(lines.as_bytes()).map_err(failed)
    }

    pub fn finish(self) -> Result<Exported> {
        let out = match self.target {
            Target::Csv(out) | Target::Jsonl(out) => out,
            Target::Parquet(writer) => writer.into_inner().map_err(failed)?,
        };
        out.flush().map_err(failed)?;
        Ok(Exported { rows: self.rows, marked_cells: self.cells.marked() })
    }
}

fn failed(cause: impl Display) -> Error {
    Error::failed(format!("Cannot write the export: {cause}."))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{ArrayRef, Float64Array, Int64Array, ListArray, StringArray, types::Int32Type};

    use super::*;

    fn export(format: ExportFormat) -> String {
        let lists = ListArray::from_iter_primitive::<Int32Type, _, _>([Some(vec![Some(1), None]), None, Some(vec![])]);
        let batch = RecordBatch::try_from_iter([
            ("=id", Arc::new(Int64Array::from(vec![-1, i64::MAX, 0])) as ArrayRef),
            ("text", Arc::new(StringArray::from(vec![Some(" =1+\"2\",\n"), Some(""), None]))),
            ("x", Arc::new(Float64Array::from(vec![f64::NAN, -0.5, 1e300]))),
            ("list", Arc::new(lists)),
        ])
        .unwrap();
        let mut out = Vec::new();
        let mut exporter =
            Exporter::new(Export { format, limit: None, exact: false }, batch.schema_ref(), &mut out).unwrap();
        assert!(exporter.write(&batch).unwrap().is_continue());
        exporter.finish().unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn csv_text_is_never_a_formula_and_null_is_not_empty() {
        let expected = r#""'=id","text","x","list"
-1,"' =1+""2"",
",NaN,"[1,null]"
9223372036854775807,"",-0.5,
0,,1e300,"[]"
"#;
        assert_eq!(export(ExportFormat::Csv), expected);
    }

    #[test]
    fn json_lines_keep_every_digit() {
        let expected = r#"{"=id":-1,"text":" =1+\"2\",\n","x":"NaN","list":[1,null]}
{"=id":9223372036854775807,"text":"","x":-0.5,"list":null}
{"=id":0,"text":null,"x":1e300,"list":[]}
"#;
        assert_eq!(export(ExportFormat::Jsonl), expected);
    }
}
