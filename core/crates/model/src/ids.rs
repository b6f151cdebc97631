//! Identifiers, and who is acting.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, input};

/// A snapshot id, a Delta version or a Hudi instant. It is a string in JSON, because JavaScript rounds integers above 2^53.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(with = "String")]
pub struct SnapshotId(pub i64);

impl SnapshotId {
    /// The first digits, for dense lists.
    pub fn short(self) -> String {
        let digits = self.to_string();
        // Hudi's instants start with their date, and differ only after it.
        let is_instant = matches!(digits.len(), 14 | 17) && digits.starts_with("20");
        if digits.len() > 9 && !is_instant { format!("{}…", &digits[..8]) } else { digits }
    }
}

impl fmt::Display for SnapshotId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for SnapshotId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let bare = input::unwrapped(text).trim_end_matches(['L', 'l']).replace('−', "-");
        let digits = input::ungrouped(&bare).unwrap_or_else(|| bare.clone());
        digits.parse().map(Self).map_err(|_| {
            let cause = if bare.contains(['e', 'E', '.']) && bare.replace(',', ".").parse::<f64>().is_ok() {
                "It has been rounded, as spreadsheets and JavaScript do. Copy the id again as text."
            } else if bare.ends_with('…') || text.trim().ends_with("...") {
                "It is shortened. Copy the whole id from the snapshot's page."
            } else {
                "An id is a whole number of up to 19 digits."
            };
            Error::invalid(format!("\"{text}\" is not a snapshot id. {cause}"))
        })
    }
}

impl From<SnapshotId> for String {
    fn from(id: SnapshotId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for SnapshotId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

/// Names a table within one running Lakeward. It is safe as a URL path segment as it stands.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct TableId(pub String);

impl TableId {
    /// Joins the parts with dots; any byte that could be mistaken for syntax becomes `~XX`.
    pub fn from_parts<'a>(parts: impl IntoIterator<Item = &'a str>) -> Self {
        let escape = |byte: u8| {
            if byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-') {
                char::from(byte).to_string()
            } else {
                format!("~{byte:02X}")
            }
        };
        let parts: Vec<String> = parts.into_iter().map(|part| part.bytes().map(escape).collect()).collect();
        Self(parts.join("."))
    }
}

impl fmt::Display for TableId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Names a job: lower-case hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct JobId(pub String);

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn snapshot_ids_are_exact_strings_in_json() {
        let id = SnapshotId(9_007_199_254_740_993);
        let json = serde_json::to_string(&id).unwrap();
        assert_eq!(json, "\"9007199254740993\"");
        assert_eq!(serde_json::from_str::<SnapshotId>(&json).unwrap(), id);
    }

    #[test]
    fn a_pasted_id_is_read_exactly_or_not_at_all() {
        for pasted in [
            " 9007199254740993\n",
            "\"9007199254740993\",",
            "9,007,199,254,740,993",
            "`9007199254740993`",
            "9007199254740993L",
            "\u{feff}9007199254740993\u{a0}",
            "9007199254740993.",
        ] {
            assert_eq!(pasted.parse(), Ok(SnapshotId(9_007_199_254_740_993)), "{pasted}");
        }
        for (pasted, cause) in [
            ("9.0072E+15", "rounded"),
            ("9,0072E+15", "rounded"),
            ("9007199254740992.0", "rounded"),
            ("90071992…", "shortened"),
            ("12,34", "whole number"),
        ] {
            assert!(pasted.parse::<SnapshotId>().unwrap_err().message.contains(cause), "{pasted}");
        }
    }

    #[test]
    fn table_ids_keep_dotted_and_nested_names_apart() {
        assert_eq!(TableId::from_parts(["a", "b", "c"]).0, "a.b.c");
        assert_eq!(TableId::from_parts(["a.b", "c"]).0, "a~2Eb.c");
        assert_eq!(TableId::from_parts(["x/é~"]).0, "x~2F~C3~A9~7E");
    }
}
