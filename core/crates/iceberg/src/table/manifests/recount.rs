//! Takes a file's rows and bytes from the file itself, where its entry provably does not state them.

use lakeward_model::{EntryStatus, Result};

use crate::{
    Table,
    data::StoredFile,
    manifest::{Entry, UNCOUNTED},
};

impl Table {
    /// `entries` are those of one manifest.
    pub(super) fn recount(&self, entries: &mut [Entry]) -> Result<()> {
        let share_totals = self.state_their_sum(entries);
        for entry in entries {
            if !entry.is_live() {
                // A file that has been taken out may be gone.
                entry.file.rows = if entry.file.rows == UNCOUNTED { 0 } else { entry.file.rows };
            } else if entry.file.rows == UNCOUNTED {
                entry.file.rows = StoredFile::count_rows(self, &entry.file)?;
            } else if (share_totals || self.states_its_commits_totals(entry))
                && let Some(stamp) = self.store().head(&self.paths.locate(&entry.file.path)?)?
                && stamp.size < entry.file.bytes
            {
                (entry.file.rows, entry.file.bytes) = (UNCOUNTED, stamp.size);
                entry.file.rows = StoredFile::count_rows(self, &entry.file)?;
            }
        }
        Ok(())
    }

    /// ClickHouse has given each of an insert's files the rows and bytes of all of them.
    fn states_its_commits_totals(&self, entry: &Entry) -> bool {
        let Some(commit) = entry.snapshot_id.and_then(|id| self.metadata.snapshot(id)) else { return false };
        entry.file.is_data()
            && commit.count("added-files-size") == Some(entry.file.bytes)
            && commit.count("added-records") == Some(entry.file.rows)
            && commit.count("added-data-files") > Some(1)
    }

    /// The same fault without a summary to show it: all state the same size, which is the sum of their real ones.
    /// Entries whose files cannot be looked at stay as they are, and reading such a file then fails.
    fn state_their_sum(&self, entries: &[Entry]) -> bool {
        let [first, _, ..] = entries else { return false };
        let (rows, bytes) = (first.file.rows, first.file.bytes);
        let is_alike = |entry: &Entry| {
            entry.status == EntryStatus::Added
                && entry.file.is_data()
                && (entry.file.rows, entry.file.bytes) == (rows, bytes)
        };
        if rows < entries.len() as u64 || !entries.iter().all(is_alike) {
            return false;
        }
        let mut sum = 0_u64;
        for entry in entries {
            match self.paths.locate(&entry.file.path).and_then(|file| self.store().head(&file)) {
                Ok(Some(stamp)) if stamp.size < bytes => sum = sum.saturating_add(stamp.size),
                _ => return false,
            }
        }
        sum == bytes
    }
}
