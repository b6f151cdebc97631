//! What a table's history takes of its storage.

use lakeward_model::{ActionKind, Unavailable};

/// Estimates, made without a plan. They include the metadata that would go with the files.
#[derive(Clone, Copy, Debug, Default)]
pub struct HistorySize {
    /// The most that any expiry could free.
    pub held_bytes: u64,
    /// What an expiry with the table's own retention would free now.
    pub bytes_to_free: u64,
    /// Where a format knows it.
    pub files_to_free: Option<u64>,
}

impl HistorySize {
    /// An expiry that would be refused frees nothing.
    #[must_use]
    pub fn given(self, unavailable: &[Unavailable]) -> Self {
        if unavailable.iter().any(|entry| entry.action == ActionKind::Expire) {
            Self { held_bytes: self.held_bytes, ..Self::default() }
        } else {
            self
        }
    }
}
