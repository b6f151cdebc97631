//! Brings files back under new names once their tombstones have outlived the retention, since any engine's vacuum
//! may have listed the old names by then.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use lakeward_gc::Staging;
use lakeward_model::{Receipt, Result};
use lakeward_storage::{Location, Monitor};

use super::Swap;
use crate::{actions::Add, paths, table::Table};

pub(in crate::ops) struct Copies<'a> {
    monitor: &'a dyn Monitor,
    staging: &'a Staging,
    /// By the original: the logged path of a data file, or the descriptor's text of a file of deletion vectors.
    made: HashMap<Location, String>,
}

impl<'a> Copies<'a> {
    pub(in crate::ops) fn new(staging: &'a Staging, monitor: &'a dyn Monitor) -> Self {
        Self { monitor, staging, made: HashMap::new() }
    }

    /// Runs a commit, and removes the copies that it made if it certainly did not land.
    pub(in crate::ops) fn around(
        table: &Table,
        monitor: &dyn Monitor,
        commit: impl FnOnce(&mut Copies<'_>) -> Result<Receipt>,
    ) -> Result<Receipt> {
        Staging::run(table.writable_store(), |staging| commit(&mut Copies::new(staging, monitor)))
    }

    /// The same swap, in which copies stand for the `expired` files.
    pub(in crate::ops) fn substitute(
        &mut self,
        table: &Table,
        swap: &Swap,
        expired: &HashSet<Location>,
    ) -> Result<Swap> {
        let folder = &table.info.folder;
        let mut returning = Vec::new();
        for original in &swap.returning {
            let mut add = Add::clone(original);
            let data = paths::locate(folder, &add.path)?;
            if expired.contains(&data) {
                add.path = self.copy(&data, || {
                    let beside = original.path.rsplit_once('/').filter(|_| !paths::is_absolute(&original.path));
                    let prefix = beside.map(|(prefix, _)| format!("{prefix}/")).unwrap_or_default();
                    let logged = format!("{prefix}part-00000-{}-c000.parquet", uuid::Uuid::new_v4());
                    Ok((paths::locate(folder, &logged)?, logged))
                })?;
                add.modification_time = table.now_ms();
            }
            if let Some(vector) = &original.deletion_vector
                && let Some(file) = vector.location(folder)?.filter(|file| expired.contains(file))
            {
                let name = self.copy(&file, || {
                    let id = uuid::Uuid::new_v4();
                    Ok((folder.join(&format!("deletion_vector_{id}.bin")), z85::encode(id.as_bytes())))
                })?;
                add.deletion_vector = Some(vector.in_file(name));
            }
            returning.push(Arc::new(add));
        }
        Ok(Swap { returning, leaving: swap.leaving.clone() })
    }

    fn copy(&mut self, original: &Location, name: impl FnOnce() -> Result<(Location, String)>) -> Result<String> {
        if let Some(logged) = self.made.get(original) {
            return Ok(logged.clone());
        }
        self.monitor.proceed()?;
        let (copy, logged) = name()?;
        self.staging.stage(&copy)?;
        lakeward_gc::verified_copy(&self.staging.store, original, &copy)?;
        self.made.insert(original.clone(), logged.clone());
        Ok(logged)
    }
}
