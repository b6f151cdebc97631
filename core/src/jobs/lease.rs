//! Keeps Lakeward's changes to one table apart, across all processes that share a state folder.
//! It is a file lock, so the operating system frees it when its holder dies.

use std::{
    fs::{File, TryLockError},
    path::Path,
};

use lakeward_model::{Error, Result};
use sha2::{Digest, Sha256};

pub(crate) struct Lease {
    _locked: File,
}

impl Lease {
    /// `None` if somebody else holds it.
    pub(crate) fn try_acquire(state_dir: &Path, location: &str) -> Result<Option<Self>> {
        let folder = state_dir.join("leases");
        let path = folder.join(hex::encode(&Sha256::digest(location)[..16]));
        let failed = |cause| {
            Error::failed(format!("Cannot lock {}: {cause}. Choose a writable --state folder.", path.display()))
        };
        let file = crate::state::create_folder(&folder).and_then(|()| File::create(&path)).map_err(failed)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { _locked: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(failed(cause)),
        }
    }
}
