//! The revert that a rollback's plan offers in its place.

use lakeward_model::{Commit, Flag, Request, RevertRequest};

/// What a rollback's plan advises where it would lose ordinary commits.
pub const ADVICE: &str = "Everything after the target goes. A revert takes back chosen commits, and keeps the others.";

/// The revert of the commits with an open flag, or else of the first, if a rollback would lose others with them.
/// `leaving` are the changes of rows that it takes back, newest first.
pub fn revert_instead(branch: Option<&str>, leaving: &[Commit]) -> Option<Box<Request>> {
    // A commit and the one that took it back leave together, and change nothing.
    let is_remedy =
        |commit: &Commit| leaving.iter().any(|other| other.undone.and_then(|how| how.by) == Some(commit.id));
    let standing: Vec<_> =
        leaving.iter().rev().filter(|commit| commit.undone.is_none() && !is_remedy(commit)).collect();
    let mut chosen: Vec<_> = standing.iter().copied().filter(|commit| commit.flags.iter().any(Flag::is_open)).collect();
    if chosen.is_empty() {
        chosen.extend(leaving.last().filter(|first| first.undone.is_none()));
    }
    if chosen.len() == standing.len() {
        return None;
    }
    let mut ids = chosen.iter().map(|commit| commit.id.to_string());
    Some(Box::new(Request::Revert(RevertRequest {
        snapshot: ids.next()?,
        also: ids.collect(),
        branch: branch.map(str::to_owned),
        ..RevertRequest::default()
    })))
}
