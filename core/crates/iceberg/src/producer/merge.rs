//! Merges a parent's small manifests in the course of a commit, for a table that asks for it.

use std::collections::{BTreeMap, HashSet};

use lakeward_model::{EntryStatus, Result};

use super::{Producer, manifest_target_bytes};
use crate::{
    Table,
    manifest::{Depth, Entry, ManifestFile},
};

impl Producer<'_> {
    /// Takes the manifests that it merges out of `carried`, and returns what replaces them.
    pub(super) fn merge_small_manifests(
        &mut self,
        table: &Table,
        carried: &mut Vec<ManifestFile>,
    ) -> Result<Vec<ManifestFile>> {
        let outdated = std::mem::take(&mut self.merged);
        table.withdraw(self.staging, outdated.iter().map(|manifest| manifest.path.as_str()));

        let least: Option<usize> = table.metadata.property("commit.manifest.min-count-to-merge")?;
        // Java merges unless told not to, and PyIceberg only if told to. Either property counts as being told.
        let is_enabled = table.metadata.property("commit.manifest-merge.enabled")?.unwrap_or(least.is_some());
        // A rewrite of manifests does just what its plan showed.
        if !is_enabled || (self.change.added.is_empty() && self.change.removed.is_empty()) {
            return Ok(Vec::new());
        }
        let target_bytes = manifest_target_bytes(&table.metadata)?;
        let mut small: BTreeMap<_, Vec<&ManifestFile>> = BTreeMap::new();
        for manifest in carried.iter().filter(|manifest| manifest.length <= target_bytes / 2) {
            small.entry((manifest.holds_deletes, manifest.spec_id)).or_default().push(manifest);
        }
        // The commit's own manifest counts too.
        small.retain(|_, group| group.len() > 1 && group.len() + 1 >= least.unwrap_or(100));

        let entries = small.values().flatten().flat_map(|manifest| match table.entries(manifest, Depth::Full) {
            Ok(entries) => {
                let live = entries.into_iter().filter(Entry::is_live);
                live.map(|entry| Ok(Entry { status: EntryStatus::Existing, ..entry })).collect()
            }
            Err(error) => vec![Err(error)],
        });
        self.merged = self.write_manifests(table, entries)?;
        let replaced: HashSet<String> = small.values().flatten().map(|manifest| manifest.path.clone()).collect();
        carried.retain(|manifest| !replaced.contains(&manifest.path));
        Ok(self.merged.clone())
    }
}
