//! Streams a new file out in parts. It appears under its name whole, or not at all.

use std::{collections::VecDeque, io};

use lakeward_model::{Error, Result};
use object_store::{MultipartUpload, ObjectStoreExt};
use tokio::task::JoinHandle;

use crate::{Location, Store, block_on, errors::store_error, runtime::spawn};

const PART_BYTES: usize = 8 << 20;
/// To an object store, while the next is filled.
const PARTS_UNDER_WAY: usize = 4;

pub struct Upload {
    store: Store,
    file: Location,
    buffer: Vec<u8>,
    parts: Option<Box<dyn MultipartUpload>>,
    /// Oldest first.
    under_way: VecDeque<JoinHandle<object_store::Result<()>>>,
    written: u64,
}

impl Upload {
    /// The most that an upload to this place holds.
    pub fn most_bytes(place: &Location) -> u64 {
        (PART_BYTES * if place.is_remote() { PARTS_UNDER_WAY + 1 } else { 1 }) as u64
    }

    pub(crate) fn new(store: Store, file: Location) -> Self {
        Self { store, file, buffer: Vec::new(), parts: None, under_way: VecDeque::new(), written: 0 }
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
        self.wait_for_all_but(0)?;
        if let Some(parts) = &mut self.parts {
            self.store.client(&self.file)?;
            block_on(parts.complete()).map_err(|cause| store_error("write", &self.file, &cause))?;
        }
        self.parts = None;
        Ok(self.written)
    }

    fn send_part(&mut self) -> Result<()> {
        self.wait_for_all_but(PARTS_UNDER_WAY - 1)?;
        let failed = |cause| store_error("write", &self.file, &cause);
        // This also renews the credentials of an upload that has begun.
        self.store.client(&self.file)?;
        let parts = match &mut self.parts {
            Some(parts) => parts,
            unstarted => {
                self.store.ensure_writable(&self.file)?;
                let begun = self.store.ask(&self.file, async |objects, key| objects.put_multipart(key).await)?;
                unstarted.insert(begun.map_err(failed)?)
            }
        };
        let part = std::mem::take(&mut self.buffer);
        if !self.file.is_remote() {
            return self.store.send(&self.file, async { parts.put_part(part.into()).await }).map_err(failed);
        }
        let (limiter, request) = (self.store.cloud.limiter.clone(), parts.put_part(part.into()));
        self.under_way.push_back(spawn(async move { limiter.admit(request).await }));
        Ok(())
    }

    fn wait_for_all_but(&mut self, count: usize) -> Result<()> {
        while self.under_way.len() > count
            && let Some(part) = self.under_way.pop_front()
        {
            let answer = block_on(part).map_err(|cause| Error::failed(format!("Cannot write {}: {cause}.", self.file)));
            answer?.map_err(|cause| store_error("write", &self.file, &cause))?;
        }
        Ok(())
    }
}

impl io::Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.parts.is_some() {
            self.buffer.reserve_exact(PART_BYTES - self.buffer.len());
        }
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
        // A part that arrived after the abort would stay in the bucket.
        self.under_way.drain(..).for_each(|part| drop(block_on(part)));
        if let Some(mut parts) = self.parts.take()
            && let Err(cause) = block_on(parts.abort())
        {
            tracing::warn!(error = %store_error("abort", &self.file, &cause), "an unfinished upload was left behind");
        }
    }
}
