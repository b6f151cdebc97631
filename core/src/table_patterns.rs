//! Chooses tables by patterns for `source.namespace.table`, for policies and alerts alike.

use wildmatch::WildMatch;

/// `*` stands for any text, and `?` for one character.
pub(crate) struct TablePatterns(Vec<WildMatch>);

impl TablePatterns {
    pub(crate) fn new(patterns: &[String]) -> Self {
        Self(patterns.iter().map(|pattern| WildMatch::new(pattern.trim())).collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn matches(&self, full_name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(full_name))
    }

    /// The patterns that match none of these names.
    pub(crate) fn unmatched(&self, full_names: &[String]) -> impl Iterator<Item = &WildMatch> {
        self.0.iter().filter(|pattern| !full_names.iter().any(|name| pattern.matches(name)))
    }

    /// Whether a table of this source could match.
    pub(crate) fn may_match_in(&self, source: &str) -> bool {
        let start = format!("{source}.");
        self.0.iter().any(|pattern| {
            let pattern = pattern.to_string();
            let literal = pattern.split(['*', '?']).next().unwrap_or_default();
            literal.starts_with(&start) || (literal.len() < pattern.len() && start.starts_with(literal))
        })
    }
}
