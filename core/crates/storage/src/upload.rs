//! Streams a new file out in parts. It appears under its name whole, or not at all.

use std::io;

use lakeward_model::Result;
use object_store::{MultipartUpload, ObjectStoreExt};

use crate::{Location, Store, block_on, errors::store_error};

const PART_BYTES: usize = 8 << 20;

pub struct Upload {
    store: Store,
    file: Location,
    buffer: Vec<u8>,
    parts: Option<Box<dyn MultipartUpload>>,
    written: u64,
}

impl Upload {
    pub(crate) fn new(store: Store, file: Location) -> Self {
        Self { store, file, buffer: Vec::new(), parts: None, written: 0 }
    }

    /// Publishes the file and returns its size.
    pub fn finish(&mut self) -> Result<u64> {
        if self.parts.is_none() {
            self.store.create(&self.file, std::mem::take(&mut self.buffer).into())?;
            return Ok(self.written);
        }
        if !self.buffer.is_empty() {
            self.send_part()?;
        }
        if let Some(parts) = &mut self.parts {
            self.store.client(&self.file)?;
            block_on(parts.complete()).map_err(|cause| store_error("write", &self.file, &cause))?;
        }
        self.parts = None;
        Ok(self.written)
    }

    fn send_part(&mut self) -> Result<()> {
        let failed = |cause| store_error("write", &self.file, &cause);
        // This also renews the credentials of an upload that has begun.
        let client = self.store.client(&self.file)?;
        let parts = match &mut self.parts {
            Some(parts) => parts,
            unstarted => {
                let key = self.store.writable_key(&self.file)?;
                unstarted.insert(block_on(client.put_multipart(&key)).map_err(failed)?)
            }
        };
        let part = std::mem::take(&mut self.buffer);
        self.store.send(&self.file, async { parts.put_part(part.into()).await }).map_err(failed)
    }
}

impl io::Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(PART_BYTES - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..taken]);
        self.written += taken as u64;
        if self.buffer.len() == PART_BYTES {
            self.send_part().map_err(io::Error::other)?;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(mut parts) = self.parts.take()
            && let Err(cause) = block_on(parts.abort())
        {
            tracing::warn!(error = %store_error("abort", &self.file, &cause), "an unfinished upload was left behind");
        }
    }
}
