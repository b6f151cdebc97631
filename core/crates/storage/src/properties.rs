//! The settings of a catalog or a store, under the names that PyIceberg and Java give them.

use std::{collections::BTreeMap, fmt, time::Duration};

use lakeward_model::{Error, Result, input};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Properties(pub BTreeMap<String, String>);

impl Properties {
    /// A blank value counts as absent.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// The first of these properties that is set, or else the first of these environment variables.
    pub fn first(&self, keys: &[&str], variables: &[&str]) -> Option<String> {
        let from_environment =
            || variables.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()));
        keys.iter().find_map(|key| self.get(key)).map(str::to_owned).or_else(from_environment)
    }

    /// Those that start with the prefix, without it.
    pub fn below(&self, prefix: &str) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value.as_str())))
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key).map(|value| value.eq_ignore_ascii_case("true"))
    }

    /// How long to wait for a connection, and then for each part of an answer.
    pub fn timeout(&self) -> Result<Duration> {
        let ms = self.get("lakeward.timeout").map(input::age).transpose()?;
        match ms.map(|ms| Duration::from_millis(ms.unsigned_abs())) {
            Some(Duration::ZERO) => Err(Error::invalid("lakeward.timeout must be more than 0s.")),
            timeout => Ok(timeout.unwrap_or(DEFAULT_TIMEOUT)),
        }
    }

    /// These, with `others` taking precedence.
    #[must_use]
    pub fn with(&self, others: &Self) -> Self {
        Self(self.0.clone().into_iter().chain(others.0.clone()).collect())
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Properties {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

/// Only the names, since any value may be a secret.
impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
