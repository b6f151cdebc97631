//! Writes one data or delete file for one partition, and describes it for a manifest.

use std::ops::Range;

use arrow_array::RecordBatch;
use lakeward_gc::Staging;
use lakeward_model::{Error, Result};
use lakeward_rows::{Matching, ParquetReader, ParquetWriter};
use lakeward_storage::{Monitor, Upload};
use lakeward_table::rewrite::FileWriter;

use super::{Projector, WriteOptions, avro_out, metrics, new_data_path, options::FileFormat};
use crate::{
    Table, avro,
    manifest::{DataFile, FileDetail},
    spec::partition::Partition,
};

pub(crate) struct DataWriter<'a> {
    layout: &'a Projector<'a>,
    options: &'a WriteOptions,
    path: String,
    partition: Partition,
    rows: u64,
    encoder: Encoder,
}

enum Encoder {
    Parquet(Box<ParquetWriter>),
    Avro(Box<avro::Writer<Upload>>),
}

impl<'a> DataWriter<'a> {
    /// For rows that `layout` has projected.
    pub(crate) fn create(
        table: &Table,
        staging: &Staging,
        options: &'a WriteOptions,
        layout: &'a Projector<'a>,
        partition: Partition,
    ) -> Result<Self> {
        let path = new_data_path(table, &partition, &options.format.name().to_lowercase());
        let file = table.stage(staging, &path)?;
        let encoder = match &options.format {
            FileFormat::Parquet { properties, tracks_uncompressed } => {
                let writer = ParquetWriter::create(
                    &staging.store,
                    &file,
                    layout.schema.clone(),
                    (**properties).clone(),
                    table.context.writer_share_bytes(),
                )?;
                Encoder::Parquet(Box::new(writer.tracking_uncompressed(*tracks_uncompressed)))
            }
            FileFormat::Avro(compression) => {
                let schema = avro_out::schema("table", &layout.fields).map_err(unwritten(&path))?;
                let writer = avro::Writer::new(staging.store.upload(&file)?, &schema, &[], *compression);
                Encoder::Avro(Box::new(writer.map_err(unwritten(&path))?))
            }
        };
        Ok(Self { layout, options, path, partition, rows: 0, encoder })
    }
}

impl FileWriter for DataWriter<'_> {
    type File = DataFile;

    fn write(&mut self, batch: RecordBatch) -> Result<()> {
        match &mut self.encoder {
            Encoder::Parquet(writer) => writer.write(batch),
            Encoder::Avro(writer) => {
                for row in 0..batch.num_rows() {
                    let record = avro_out::record(&self.layout.fields, batch.columns(), row);
                    writer.append(&record).map_err(unwritten(&self.path))?;
                    self.rows += 1;
                }
                Ok(())
            }
        }
    }

    fn copy(&mut self, input: &ParquetReader, rows: Range<u64>, matching: Matching) -> Result<bool> {
        match &mut self.encoder {
            Encoder::Parquet(writer) => writer.copy(input, rows, matching),
            Encoder::Avro(_) => Ok(false),
        }
    }

    fn finish(self) -> Result<DataFile> {
        let (rows, bytes, detail) = match self.encoder {
            Encoder::Parquet(writer) => {
                let written = writer.finish()?;
                let detail = metrics::collect(&written.footer, &self.layout.fields, &self.options.metrics);
                (written.footer.file_metadata().num_rows().unsigned_abs(), written.bytes, detail)
            }
            // Java keeps no column metrics of Avro files either.
            Encoder::Avro(writer) => {
                (self.rows, writer.finish().map_err(unwritten(&self.path))?.finish()?, FileDetail::default())
            }
        };
        let (format, detail) = (self.options.format.name().to_uppercase(), Some(Box::new(detail)));
        Ok(DataFile { path: self.path, format, partition: self.partition, rows, bytes, detail, ..DataFile::default() })
    }
}

fn unwritten(path: &str) -> impl Fn(String) -> Error {
    move |cause| Error::failed(format!("Cannot write {path}: {cause}."))
}

/// The same file under a new name, byte for byte.
pub(crate) fn copy_file(table: &Table, file: &DataFile, staging: &Staging, monitor: &dyn Monitor) -> Result<DataFile> {
    monitor.proceed()?;
    let path = new_data_path(table, &file.partition, &file.format.to_lowercase());
    let copied =
        lakeward_gc::verified_copy(&staging.store, &table.paths.locate(&file.path)?, &table.stage(staging, &path)?)?;
    if copied.bytes != file.bytes {
        return Err(Error::damaged(
            &file.path,
            format!("it has {} bytes, but its manifest records {}", copied.bytes, file.bytes),
        ));
    }
    monitor.advance(file.rows);
    Ok(DataFile { path, ..file.clone() })
}
