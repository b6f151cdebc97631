//! How a running operation talks to whoever started it.

use lakeward_model::{Error, Result};

use crate::Location;

pub trait Monitor: Sync {
    /// Starts a step. `total` is zero if it has nothing to count.
    fn step(&self, _name: &str, _total: u64) {}

    fn advance(&self, _amount: u64) {}

    /// Fails if the operation should stop. Only asked while stopping still leaves the table as it was.
    fn proceed(&self) -> Result<()> {
        Ok(())
    }

    /// Called before a commit that deletions follow, with an opaque note from which the table's format can finish them.
    fn will_clean_up(&self, _clean_up: &str) -> Result<()> {
        Ok(())
    }

    /// Called once a file is gone from storage, so that the ledger can name it.
    fn deleted(&self, _file: &Location) {}

    /// Called if a commit has landed without something that readers rely on. The job then fails, with its receipt.
    fn fell_short(&self, _cause: Error) {}

    /// Called before each commit attempt with an opaque mark, by which the table's format can
    /// later tell whether that attempt landed. If this fails, the attempt is not made.
    fn committing(&self, _mark: &str) -> Result<()> {
        Ok(())
    }
}

/// For work that nobody watches.
pub struct Unmonitored;

impl Monitor for Unmonitored {}
