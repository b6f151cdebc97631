//! Tries each source the way that pages and jobs use it, and says what is wrong. It writes nothing.

use std::time::{Duration, Instant};

use lakeward_model::{Result, SourceCheck, SourceReport, text::counted};
use lakeward_storage::Workers;

use crate::{
    Sources,
    source::{Kind, Source},
};

/// A fault of one table should not be taken for the source's.
const TABLES_TRIED: usize = 3;

impl Sources {
    pub fn check(&self) -> Vec<SourceReport> {
        Workers::new(self.sources.len()).map(&self.sources, |source| report(source))
    }
}

fn report(source: &Source) -> SourceReport {
    let start = Instant::now();
    let listing = source.listing(start, Duration::ZERO);
    let mut checks: Vec<_> =
        listing.problems.iter().take(5).map(|problem| check("List the tables", Err(problem.to_string()))).collect();
    if checks.is_empty() || !listing.tables.is_empty() {
        checks.insert(
            0,
            check("List the tables", Ok(format!("Found {}.", counted(listing.tables.len() as u64, "table")))),
        );
    }
    let mut tried = Vec::new();
    for known in listing.tables.iter().take(TABLES_TRIED) {
        let (name, table) = (known.name.qualified(), known.handle.load());
        let outcome = |result: Result<String>| {
            result.map_or_else(|error| Err(format!("{name}: {error}")), |detail| Ok(format!("{name}: {detail}")))
        };
        tried = vec![check(
            "Read metadata",
            outcome(
                table.as_ref().map(|table| format!("It lies in {}.", table.stamp("").location)).map_err(Clone::clone),
            ),
        )];
        tried.extend(table.iter().flat_map(|table| table.probe()).map(|(what, result)| check(what, outcome(result))));
        if tried.iter().all(|check| check.ok) {
            break;
        }
    }
    checks.extend(tried);
    let kind = match &source.kind {
        Kind::Folder(_) => "folder",
        Kind::Sqlite(_) => "sqlite",
        Kind::Service(kind, _) => kind,
    };
    SourceReport {
        name: source.label().to_owned(),
        uri: source.uri.clone(),
        kind: kind.to_owned(),
        ok: checks.iter().all(|check| check.ok),
        took_ms: start.elapsed().as_millis().try_into().unwrap_or(i64::MAX),
        checks,
    }
}

fn check(name: &str, outcome: Result<String, String>) -> SourceCheck {
    SourceCheck { name: name.to_owned(), ok: outcome.is_ok(), detail: outcome.unwrap_or_else(|fault| fault) }
}
