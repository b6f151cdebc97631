//! Finds the snapshot that a user names.

use std::ops::RangeInclusive;

use lakeward_model::{Error, Result, SnapshotId, input, text};
use lakeward_table::history::commit_at;

use super::Table;
use crate::{inspect::Transactions, spec::snapshot::Snapshot};

impl Table {
    /// The snapshot that an id, a branch, a tag or a time names. A time gives the snapshot that
    /// was the head of main then, as in a query `AS OF` that time.
    pub(crate) fn resolve(&self, reference: &str) -> Result<&Snapshot> {
        let metadata = &self.metadata;
        let reference = reference.trim();
        if let Some(snapshot) = self.named(reference)? {
            return Ok(snapshot);
        }
        self.at_time(reference, metadata.snapshot_log.iter().rev().map(|entry| (entry.snapshot_id, entry.timestamp_ms)))
    }

    /// Of snapshots with their times, newest first, the last by the time that `reference` gives.
    pub(crate) fn at_time(&self, reference: &str, among: impl Iterator<Item = (i64, i64)>) -> Result<&Snapshot> {
        let (span, transactions) = (self.time_in(reference)?, Transactions::of(self));
        let id = commit_at(&span, among.filter(|(id, _)| !transactions.is_intermediate(*id)))?;
        id.and_then(|id| self.metadata.snapshot(id)).ok_or_else(|| self.nothing_at(*span.start()))
    }

    /// The snapshot with this id, or at this branch or tag.
    pub(crate) fn named(&self, reference: &str) -> Result<Option<&Snapshot>> {
        let by_id = reference.parse().ok().and_then(|SnapshotId(id)| self.metadata.snapshot(id));
        let by_name = self.metadata.refs.get(reference).and_then(|target| self.metadata.snapshot(target.snapshot_id));
        match (by_id, by_name) {
            (Some(one), Some(other)) if one.id != other.id => Err(Error::invalid(format!(
                "{reference} is both a snapshot id and the name of a ref at snapshot {}. Name the snapshot by its time.",
                other.id
            ))),
            _ => Ok(by_id.or(by_name)),
        }
    }

    /// Reads a reference that names no snapshot as a time.
    pub(crate) fn time_in(&self, reference: &str) -> Result<RangeInclusive<i64>> {
        input::moment_span(reference, self.now_ms()).map_err(|_| {
            let looks_like_id =
                reference.starts_with(|c: char| c.is_ascii_digit()) && !reference.contains(['-', ':', '/']);
            Error::not_found(match reference.parse::<SnapshotId>() {
                Ok(id) => {
                    format!("The table has no snapshot {id}. It may have expired; the history lists those that remain.")
                }
                Err(error) if looks_like_id => error.message,
                Err(_) => format!(
                    "\"{reference}\" is not a snapshot id, a branch or a tag of this table, \
                     nor a time like 2026-12-25T02:12:00Z or an age like 1d."
                ),
            })
        })
    }

    fn nothing_at(&self, at_ms: i64) -> Error {
        let first = self.metadata.snapshot_log.first();
        let reach = first.map(|entry| format!(" Its history starts at {}.", text::time(entry.timestamp_ms)));
        Error::not_found(format!(
            "The table has no snapshot from {} or before.{}",
            text::time(at_ms),
            reach.unwrap_or_default()
        ))
    }
}
