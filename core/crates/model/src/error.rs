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
}

impl Error {
    /// Messages quote addresses and other programs' answers, and end up in logs, so secrets are hidden here.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: crate::secrets::masked(&message.into()) }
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

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    /// A file that is missing, truncated or not what it should be.
    pub fn unreadable(file: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::failed(format!("Cannot read {file}: {cause}."))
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
