//! The buckets that one source, or one table of it, can reach.

mod bucket;
mod faults;
mod limiter;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use bucket::Bucket;
pub(crate) use faults::{explain, is_about_credentials};
use lakeward_model::Result;
use limiter::Limiter;
use object_store::ObjectStore;

use crate::{Location, Properties};

/// A catalog that hands out credentials for a table's files.
pub trait Vendor: Send + Sync {
    /// With `renew`, the last ones were turned down.
    fn vend(&self, file: &Location, renew: bool) -> Result<Vended>;
}

#[derive(Clone, Default)]
pub struct Vended {
    /// What they are good for.
    pub prefix: String,
    pub properties: Arc<Properties>,
}

#[derive(Default)]
pub(crate) struct Cloud {
    pub(crate) properties: Properties,
    vendor: Option<Arc<dyn Vendor>>,
    /// By root and vended prefix.
    buckets: Mutex<HashMap<(String, String), Arc<Bucket>>>,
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
        let root = file.root().unwrap_or_default();
        let bucket = {
            let mut buckets = self.buckets.lock().unwrap_or_else(PoisonError::into_inner);
            let key = (root.to_owned(), vended.prefix);
            match buckets.get(&key) {
                Some(bucket) => bucket.clone(),
                None => buckets
                    .entry(key)
                    .or_insert(Arc::new(Bucket::new(root, &self.properties, &vended.properties, self.limiter.clone())?))
                    .clone(),
            }
        };
        bucket.authorise(&self.properties, &vended.properties, renew)?;
        Ok(bucket.objects.clone())
    }
}
