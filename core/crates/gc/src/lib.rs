//! Deletes the files that a clean-up has found unneeded, unless another table refers to them.
//!
//! No needed file is lost, for three reasons:
//!
//! 1. The table's format names a file only if metadata that it loaded afresh, after its commit or its
//!    listing, does not reach that file.
//! 2. The [`Guard`] then lists every source anew and asks each [`KnownTables`] entry about those files.
//!    What any of them refers to is spared. If that cannot be found out, nothing is deletable.
//! 3. Only the guard makes a [`Deletable`], and [`Tally::delete`] takes nothing else.
//!
//! A file that cannot be deleted is a failure in the receipt, which fails the job.

mod candidates;
mod guard;
mod tally;

pub use candidates::{Candidates, Content};
pub use guard::{Deletable, Doomed, Guard, KnownTables, Needed};
pub use tally::Tally;
