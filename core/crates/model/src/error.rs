//! The one error type, split by what the caller does next.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with a message that names the cause and, where there is one, the next step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    /// Set where a file, a store or a catalog was asked. It is not stored.
    #[serde(skip)]
    pub cause: Option<Cause>,
    /// Where the message goes on to say that nothing changed.
    #[serde(skip)]
    pub outcome_at: Option<usize>,
}

/// Why a file, a store or a catalog did not give what was asked of it. Code decides by this, never by a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// There is no such file.
    Missing,
    /// The file was read, and is not what it should be.
    Damaged,
    /// The credentials are accepted, but lack the permission.
    Forbidden,
    /// It lies outside the source's allowed locations, so nobody was asked.
    NotAllowed,
    /// The request is turned down for good, as with wrong keys or an archived object.
    Rejected,
    /// There was no usable answer. There may be one in a moment.
    Unavailable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The input is malformed: correct it.
    Invalid,
    /// The named table, snapshot, file or job is not there.
    NotFound,
    /// The change is unsafe or not allowed. Nothing changed.
    Refused,
    /// The actor lacks a role or a permission. Nothing changed.
    Denied,
    /// The table moved on since the plan was made: plan again. Nothing changed.
    Stale,
    /// Stopped on request before the commit. Nothing changed.
    Cancelled,
    /// A commit may or may not have landed: look at the table before trying again.
    Unknown,
    /// Storage, a catalog or a damaged file got in the way.
    Failed,
    /// The server has no room for it now: try again later. Nothing changed.
    Busy,
}

impl Error {
    /// Messages quote addresses and other programs' answers, and end up in logs, so secrets are hidden here.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: crate::secrets::masked(&message.into()), cause: None, outcome_at: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    pub fn refused(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    pub fn denied(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Denied, message)
    }

    pub fn stale(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Stale, message)
    }

    /// `what` has happened since the plan was made, like `The schema has changed`. Nothing changed.
    pub fn stale_plan(what: impl fmt::Display) -> Self {
        Self::stale(format!("{what} since the plan was made.")).unchanged()
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub fn unreadable(file: impl fmt::Display, reason: impl fmt::Display, cause: Cause) -> Self {
        Self::failed(format!("Cannot read {file}: {reason}.")).caused_by(cause)
    }

    pub fn missing(file: impl fmt::Display) -> Self {
        Self::unreadable(file, "the file does not exist", Cause::Missing)
    }

    /// For bytes that were read, and are truncated or not what they should be.
    pub fn damaged(file: impl fmt::Display, reason: impl fmt::Display) -> Self {
        Self::unreadable(file, reason, Cause::Damaged)
    }

    #[must_use]
    pub fn caused_by(self, cause: Cause) -> Self {
        Self { cause: Some(cause), ..self }
    }

    #[must_use]
    pub fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// The refusal that follows from it. The cause is kept.
    #[must_use]
    pub fn so_refused(self, consequence: &str) -> Self {
        self.with_kind(ErrorKind::Refused).then(consequence)
    }

    /// The same failure, where it leaves open whether a commit landed.
    #[must_use]
    pub fn so_unknown(self) -> Self {
        self.with_kind(ErrorKind::Unknown)
            .then("It is not known whether the commit landed, so no file was deleted. Look at the table's history before trying again.")
    }

    /// Adds that nothing changed.
    #[must_use]
    pub fn unchanged(self) -> Self {
        Self { outcome_at: Some(self.message.len()), ..self }.then("Nothing changed.")
    }

    /// The message without what [`Self::unchanged`] added, for a job that had changed something before.
    pub fn without_outcome(&self) -> &str {
        self.outcome_at.and_then(|at| self.message.get(..at)).unwrap_or(&self.message)
    }

    /// Whether the file could not be got at, so that this says nothing about it. A failure of unknown cause counts.
    pub fn is_access_failure(&self) -> bool {
        match self.cause {
            Some(Cause::Missing | Cause::Damaged) => false,
            Some(Cause::Forbidden | Cause::NotAllowed | Cause::Rejected | Cause::Unavailable) => true,
            None => {
                matches!(self.kind, ErrorKind::Failed | ErrorKind::Unknown | ErrorKind::Cancelled | ErrorKind::Busy)
            }
        }
    }

    /// Whether a later try may succeed. A failure of unknown cause counts.
    pub fn is_transient(&self) -> bool {
        match self.cause {
            Some(cause) => cause == Cause::Unavailable,
            None => self.kind == ErrorKind::Failed,
        }
    }

    /// Adds a sentence, usually the consequence or the next step.
    #[must_use]
    pub fn then(mut self, sentence: &str) -> Self {
        self.message = format!("{} {sentence}", self.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// The two ways of doing without a read that failed.
pub trait Tolerant<T> {
    /// `None` for a file that is missing or damaged. An access failure stays an error.
    fn none_if_lost(self) -> Result<Option<T>>;

    /// `None` for what no later try would give either. A transient failure stays an error.
    fn none_if_permanent(self) -> Result<Option<T>>;
}

impl<T> Tolerant<T> for Result<T> {
    fn none_if_lost(self) -> Result<Option<T>> {
        match self {
            Err(error) if error.is_access_failure() => Err(error),
            other => Ok(other.ok()),
        }
    }

    fn none_if_permanent(self) -> Result<Option<T>> {
        match self {
            Err(error) if error.is_transient() => Err(error),
            other => Ok(other.ok()),
        }
    }
}

impl Cause {
    /// Of an answer that is no success.
    pub fn of_http_status(status: u16) -> Self {
        match status {
            403 => Self::Forbidden,
            408 | 409 | 419 | 429 => Self::Unavailable,
            300..=499 => Self::Rejected,
            _ => Self::Unavailable,
        }
    }
}
