//! Reads a file, parts of it, or its size and version.

use std::ops::Range;

use bytes::Bytes;
use futures::future::join_all;
use lakeward_model::{Error, Result};
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt};

use crate::{Location, Store, block_on, cloud::is_about_credentials, errors::read_error, store::key};

/// Tells one version of a file from another that took its name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub size: u64,
    version: String,
}

/// The last bytes of a file.
#[derive(Clone)]
pub struct Tail {
    /// Of the whole file.
    pub size: u64,
    pub bytes: Bytes,
}

impl Stamp {
    fn of(meta: &ObjectMeta) -> Self {
        Self { size: meta.size, version: meta.e_tag.clone().unwrap_or_else(|| meta.last_modified.to_rfc3339()) }
    }
}

impl Store {
    pub fn get(&self, file: &Location) -> Result<Bytes> {
        self.ask(file, async |objects, key| objects.get(key).await?.bytes().await)?
            .map_err(|cause| read_error(file, &cause))
    }

    pub fn get_stamped(&self, file: &Location) -> Result<(Stamp, Bytes)> {
        let answer = self.ask(file, async |objects, key| {
            let found = objects.get(key).await?;
            Ok((Stamp::of(&found.meta), found.bytes().await?))
        });
        answer?.map_err(|cause| read_error(file, &cause))
    }

    pub fn get_range(&self, file: &Location, range: Range<u64>) -> Result<Bytes> {
        self.ask(file, async |objects, key| objects.get_range(key, range.clone()).await)?
            .map_err(|cause| read_error(file, &cause))
    }

    /// On an object store, all are asked for at once.
    pub fn get_ranges(&self, file: &Location, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if !file.is_remote() {
            return ranges.iter().map(|range| self.get_range(file, range.clone())).collect();
        }
        let (key, client) = (key(file)?, self.client(file)?);
        let requests = ranges.iter().map(|range| self.cloud.limiter.admit(client.get_range(&key, range.clone())));
        let settle = |(answer, range): (object_store::Result<Bytes>, &Range<u64>)| match answer {
            Err(cause) if is_about_credentials(&cause) => self.get_range(file, range.clone()),
            answer => answer.map_err(|cause| read_error(file, &cause)),
        };
        block_on(join_all(requests)).into_iter().zip(ranges).map(settle).collect()
    }

    /// Up to `length` bytes, in one request if the file has the expected size. Azure cannot count from the end.
    pub fn get_tail(&self, file: &Location, length: u64, expected_size: u64) -> Result<Tail> {
        let last_of = |size: u64| size.saturating_sub(length)..size;
        let guess = self.ask(file, async |objects, key| {
            let found = objects.get_opts(key, GetOptions::new().with_range(Some(last_of(expected_size)))).await?;
            Ok(Tail { size: found.meta.size, bytes: found.bytes().await? })
        });
        let size = match guess? {
            Ok(tail) if tail.size == expected_size => return Ok(tail),
            Ok(tail) => tail.size,
            // A file that is too short for the range has no error of its own.
            Err(cause) => match self.stamp(file)?.size {
                size if size == expected_size && size > 0 => return Err(read_error(file, &cause)),
                size => size,
            },
        };
        Ok(Tail { size, bytes: if size == 0 { Bytes::new() } else { self.get_range(file, last_of(size))? } })
    }

    /// `None` only if the file is certainly absent.
    pub fn head(&self, file: &Location) -> Result<Option<Stamp>> {
        Ok(self.meta(file)?.as_ref().map(Stamp::of))
    }

    pub(crate) fn meta(&self, file: &Location) -> Result<Option<ObjectMeta>> {
        match self.ask(file, async |objects, key| objects.head(key).await)? {
            Ok(meta) => Ok(Some(meta)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(cause) => Err(read_error(file, &cause)),
        }
    }

    /// Like [`Self::head`], for a file that has to exist.
    pub fn stamp(&self, file: &Location) -> Result<Stamp> {
        self.head(file)?.ok_or_else(|| Error::missing(file))
    }
}
