//! The buckets that one source, or one table of it, can reach.

mod azure;
mod blobs;
mod bucket;
mod faults;
mod federation;
mod google;
mod limiter;
mod s3;
mod transport;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

pub use azure::EntraTokens;
use bucket::Bucket;
pub(crate) use faults::{explain, is_about_credentials};
pub use google::GoogleTokens;
use lakeward_model::{Error, Result};
use limiter::Limiter;
use object_store::ObjectStore;

use crate::{Location, Properties, http::Request, lock};

/// Parts of the names of the properties by which a catalog lends its access to storage.
const LENT: [&str; 7] =
    ["access-key", "session-token", "sas-token", ".token", "account.key", "remote-signing", "signer"];

/// A catalog that hands out credentials for a table's files.
pub trait Vendor: Send + Sync {
    /// With `renew`, the last ones were turned down.
    fn vend(&self, file: &Location, renew: bool) -> Result<Vended>;

    /// Signs a request to S3, for a client that gets no keys.
    fn sign(&self, _request: &Request, _region: &str) -> Result<Request> {
        Err(Error::failed("This catalog signs no requests."))
    }
}

#[derive(Clone, Default)]
pub struct Vended {
    /// What they are good for.
    pub prefix: String,
    pub properties: Arc<Properties>,
    /// The file lies outside the table's folders, to which most catalogs confine their credentials.
    pub is_elsewhere: bool,
}

type BucketKey = (String, Option<String>, bool);

#[derive(Default)]
pub(crate) struct Cloud {
    pub(crate) properties: Properties,
    vendor: Option<Arc<dyn Vendor>>,
    /// By root, vended prefix, and whether the catalog signs. The source's own credentials have no prefix.
    buckets: Mutex<HashMap<BucketKey, Arc<Bucket>>>,
    /// Each source has its own, so that a slow one holds up no other.
    pub(crate) limiter: Arc<Limiter>,
}

impl Cloud {
    pub(crate) fn new(properties: Properties) -> Self {
        Self { properties, ..Self::default() }
    }

    pub(crate) fn vended_by(&self, vendor: Arc<dyn Vendor>) -> Self {
        Self { vendor: Some(vendor), limiter: self.limiter.clone(), ..Self::new(self.properties.clone()) }
    }

    /// The client for a file, with credentials that hold now. Uploads that it has begun get them too.
    pub(crate) fn client(&self, file: &Location, renew: bool) -> Result<Arc<dyn ObjectStore>> {
        let vended = self.vendor.as_ref().map(|vendor| vendor.vend(file, renew)).transpose()?.unwrap_or_default();
        let lent = self.authorised(file, Some(vended.prefix), &vended.properties, renew);
        if !vended.is_elsewhere || renew {
            return lent;
        }
        // The source's own credentials come first there. If it has none or they are refused, the catalog's may do.
        let mut settings = Properties::clone(&vended.properties);
        settings.0.retain(|key, _| !LENT.iter().any(|part| key.contains(part)));
        self.authorised(file, None, &settings, false).or(lent)
    }

    fn authorised(
        &self,
        file: &Location,
        prefix: Option<String>,
        vended: &Properties,
        renew: bool,
    ) -> Result<Arc<dyn ObjectStore>> {
        let root = file.root().unwrap_or_default();
        let bucket = {
            let (mut buckets, key) = (lock(&self.buckets), (root.to_owned(), prefix, s3::is_signed_remotely(vended)));
            let known = buckets.get(&key).cloned();
            match (known.as_ref().and_then(|bucket| bucket.other_region()), known) {
                (None, Some(bucket)) => bucket,
                (region, _) => {
                    let bucket = Arc::new(Bucket::new(root, self, vended, region)?);
                    buckets.insert(key, bucket.clone());
                    bucket
                }
            }
        };
        bucket.authorise(&self.properties, vended, renew)?;
        Ok(bucket.objects.clone())
    }
}
