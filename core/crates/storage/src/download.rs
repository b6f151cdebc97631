//! Reads a file from start to end, a part at a time.

use std::{
    io,
    io::{BufRead, Read},
};

use bytes::{Buf, Bytes};
use lakeward_model::Result;

use crate::{Location, ReadFailure, Store};

const PART_BYTES: u64 = 4 << 20;

pub struct Download {
    store: Store,
    file: Location,
    next: u64,
    size: u64,
    part: Bytes,
    pub failure: ReadFailure,
}

impl Store {
    pub fn download(&self, file: &Location) -> Result<Download> {
        Ok(Download {
            store: self.clone(),
            file: file.clone(),
            next: 0,
            size: self.stamp(file)?.size,
            part: Bytes::new(),
            failure: ReadFailure::default(),
        })
    }
}

impl BufRead for Download {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.part.is_empty() && self.next < self.size {
            let end = self.size.min(self.next + PART_BYTES);
            self.part = self
                .store
                .get_range(&self.file, self.next..end)
                .inspect_err(|error| self.failure.note(error))
                .map_err(io::Error::other)?;
            self.next = end;
        }
        Ok(&self.part)
    }

    fn consume(&mut self, amount: usize) {
        self.part.advance(amount);
    }
}

impl Read for Download {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(out)?;
        self.consume(length);
        Ok(length)
    }
}
