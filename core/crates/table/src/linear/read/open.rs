//! Opens a table's data files.

use lakeward_model::Result;
use lakeward_rows::{ParquetReader, UnnamedZone};
use lakeward_storage::{Ahead, Workers};
use roaring::RoaringTreemap;

use crate::linear::{File, TableInfo};

pub struct OpenFile {
    pub parquet: ParquetReader,
    pub deleted: RoaringTreemap,
}

impl TableInfo {
    pub fn workers(&self) -> Workers {
        self.context.store.workers(&self.folder)
    }

    pub fn ahead(&self) -> Ahead {
        self.context.ahead(&self.folder)
    }

    pub fn open(&self, file: &File) -> Result<OpenFile> {
        Ok(OpenFile { parquet: self.open_parquet(file)?, deleted: self.deleted(file)? })
    }

    pub fn open_parquet(&self, file: &File) -> Result<ParquetReader> {
        Ok(ParquetReader::open(&self.context.store, &file.locate(&self.folder)?, file.bytes())?
            .rebased(UnnamedZone::Utc))
    }

    pub fn open_footer(&self, file: &File) -> Result<ParquetReader> {
        let parquet = ParquetReader::open_footer(&self.context.store, &file.locate(&self.folder)?, file.bytes())?;
        Ok(parquet.rebased(UnnamedZone::Utc))
    }

    pub fn deleted(&self, file: &File) -> Result<RoaringTreemap> {
        file.deleted(&self.context.store, &self.folder)
    }

    /// After deletes. Where the metadata does not say, the footer does.
    pub fn live_rows(&self, file: &File) -> Result<u64> {
        let in_footer =
            || Ok(self.open_footer(file)?.rows().saturating_sub(file.vector().map_or(0, |(_, deleted)| deleted)));
        file.live_rows().map_or_else(in_footer, Ok)
    }
}
