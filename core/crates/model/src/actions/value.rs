//! The kinds of value that options take, and their text.

use serde_json::{Value as Json, json};

use super::ActionOption;
use crate::{Error, Result, SnapshotId, input, input::Cutoff};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ValueKind {
    #[default]
    Flag,
    /// Free text, with what the help calls it.
    Text(&'static str),
    /// One of these words or numbers.
    Choice(&'static [&'static str]),
    Name,
    /// The branch to act on.
    Branch,
    Engine,
    Job,
    /// A snapshot id, a branch, a tag or a time.
    Reference,
    SnapshotId,
    /// One of several commits, each by its id or a ref.
    Commit,
    /// A SQL condition, which may quote values of rows.
    Filter,
    Partition,
    /// A clause of `ALTER TABLE`.
    Clause,
    /// `key=value`.
    Property,
    /// A folder outside the table, which a server must allow.
    Folder,
    /// A file whose rows are read, which a server must allow.
    InputFile,
    /// A table's metadata file, which a server must allow or know from its ledger.
    MetadataFile,
    Cutoff,
    /// Milliseconds in the request.
    Age,
    /// Bytes in the request.
    Size,
    /// At least 1.
    Count,
    Id,
    Ratio,
}

impl ValueKind {
    /// Whether the request holds a list of them.
    pub fn repeats(self) -> bool {
        matches!(
            self,
            Self::SnapshotId | Self::Commit | Self::Partition | Self::Clause | Self::Property | Self::InputFile
        )
    }

    /// For values whose text is not what the request holds.
    pub fn example(self) -> Option<&'static str> {
        match self {
            Self::Cutoff | Self::Age => Some("7d"),
            Self::Size => Some("256MiB"),
            _ => None,
        }
    }
}

impl ActionOption {
    /// One typed value, as the request's JSON holds it.
    pub fn read(&self, text: &str) -> Result<Json> {
        let must_be = |what: &str| Error::invalid(format!("{} must be {what}, not \"{text}\".", self.name));
        let bare = text.trim();
        Ok(match self.value {
            ValueKind::Choice(choices) if !choices.contains(&bare) => return Err(must_be(&choices.join(" or "))),
            ValueKind::Choice(_) => bare.parse::<u64>().map_or(json!(bare), Json::from),
            ValueKind::Job => json!(bare.to_lowercase()),
            ValueKind::SnapshotId => json!(text.parse::<SnapshotId>()?),
            ValueKind::Cutoff => json!(text.parse::<Cutoff>()?),
            ValueKind::Age => json!(input::age(text)?),
            ValueKind::Size => json!(input::size(text)?),
            ValueKind::Count => match bare.parse::<u64>() {
                Ok(count @ 1..) => json!(count),
                _ => return Err(must_be("a whole number of at least 1")),
            },
            ValueKind::Id => json!(bare.parse::<i32>().map_err(|_| must_be("a whole number"))?),
            ValueKind::Ratio => match bare.parse::<f64>() {
                Ok(ratio) if ratio.is_finite() => json!(ratio),
                _ => return Err(must_be("a number like 0.3")),
            },
            _ => json!(text),
        })
    }

    /// The opposite of [`Self::read`].
    pub(super) fn spell(&self, value: &Json) -> String {
        match (value, value.as_i64()) {
            (Json::String(text), _) => text.clone(),
            (_, Some(ms)) if self.value == ValueKind::Age => Cutoff::Age { ms }.to_string(),
            _ => value.to_string(),
        }
    }
}
