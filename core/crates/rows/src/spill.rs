//! Blocks of bytes that wait in a temporary file, and records that are kept there in order.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    sync::Mutex,
};

use lakeward_model::{Error, Result};
use lakeward_storage::lock;

const BLOCK_BYTES: usize = 4 << 20;

/// The file has no name, so that it is gone however the process ends. It is made for the first block.
#[derive(Default)]
pub(crate) struct Spill(Mutex<Option<File>>);

#[derive(Clone, Copy)]
pub(crate) struct Block {
    start: u64,
    bytes: usize,
}

impl Spill {
    pub(crate) fn put(&self, bytes: &[u8]) -> Result<Block> {
        let start = self.with_file(|file| {
            let start = file.seek(SeekFrom::End(0))?;
            file.write_all(bytes).map(|()| start)
        })?;
        Ok(Block { start, bytes: bytes.len() })
    }

    pub(crate) fn get(&self, block: Block) -> Result<Vec<u8>> {
        let mut bytes = vec![0; block.bytes];
        self.with_file(|file| file.seek(SeekFrom::Start(block.start)).and_then(|_| file.read_exact(&mut bytes)))?;
        Ok(bytes)
    }

    fn with_file<T>(&self, work: impl FnOnce(&mut File) -> io::Result<T>) -> Result<T> {
        let mut slot = lock(&self.0);
        let file = match &mut *slot {
            Some(file) => file,
            None => slot.insert(tempfile::tempfile().map_err(spill_error)?),
        };
        work(file).map_err(spill_error)
    }
}

/// Records that can be read again and again, in the order in which they came.
#[derive(Default)]
pub struct Spool {
    spill: Spill,
    blocks: Vec<Block>,
    /// Each record after its length.
    last: Vec<u8>,
}

impl Spool {
    pub fn push(&mut self, record: &[u8]) -> Result<()> {
        self.last.extend_from_slice(&record.len().to_le_bytes());
        self.last.extend_from_slice(record);
        if self.last.len() >= BLOCK_BYTES {
            self.blocks.push(self.spill.put(&lz4_flex::compress_prepend_size(&self.last))?);
            self.last.clear();
        }
        Ok(())
    }

    pub fn each(&self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut each_in = |mut rest: &[u8]| {
            while let Some((length, after)) = rest.split_first_chunk() {
                let record;
                (record, rest) = after.split_at(usize::from_le_bytes(*length));
                visit(record)?;
            }
            Ok(())
        };
        for block in &self.blocks {
            let records = lz4_flex::decompress_size_prepended(&self.spill.get(*block)?);
            each_in(&records.map_err(|cause| spill_error(io::Error::other(cause)))?)?;
        }
        each_in(&self.last)
    }
}

pub(crate) fn spill_error(cause: io::Error) -> Error {
    Error::failed(format!(
        "Cannot keep rows in {}: {cause}. Set TMPDIR to a folder with more room, or raise --memory.",
        std::env::temp_dir().display()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_come_back_in_order_from_memory_and_from_the_file() {
        let record = |number: usize| vec![number as u8; number % 5000];
        let mut spool = Spool::default();
        (0..4000).for_each(|number| spool.push(&record(number)).unwrap());
        assert!(!spool.blocks.is_empty() && !spool.last.is_empty());
        for _ in 0..2 {
            let mut read = Vec::new();
            let keep = |record: &[u8]| {
                read.push(record.to_vec());
                Ok(())
            };
            spool.each(keep).unwrap();
            assert!(read.into_iter().eq((0..4000).map(record)));
        }
    }
}
