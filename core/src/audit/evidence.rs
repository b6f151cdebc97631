//! Exports the entries of a table and a period, with what they cover and what they lack.

use lakeward_model::{
    ActionKind, Actor, Change, Coverage, Error, EvidenceFormat, EvidenceQuery, LedgerQuery, LedgerRecord, Paging,
    Permission, Result, text,
};

use super::{
    lineage::signed_in_as,
    report::{self, Line},
};
use crate::{
    Lakeward,
    state::{Link, State, StoredEntry},
};

impl Lakeward {
    /// It first records whatever is new, and is then recorded itself. A broken chain is never exported.
    pub fn evidence(&self, actor: &Actor, query: &EvidenceQuery, format: EvidenceFormat) -> Result<(Coverage, String)> {
        if query.since_ms.zip(query.until_ms).is_some_and(|(since, until)| since >= until) {
            return Err(Error::invalid("The period ends before it starts."));
        }
        let problems = self.sync(actor, query.table.as_ref(), true)?.problems;
        self.settle_abandoned_jobs()?;
        let known = query.table.as_ref().map(|id| self.find(actor, id, Permission::Auditor)).transpose()?;
        let table = known.map(|known| {
            let uuid = known.handle.view().ok().and_then(|table| table.stamp("").uuid);
            self.audited_location(actor, &known).map(|location| lakeward_model::TableStamp {
                name: known.name.qualified(),
                location,
                uuid,
            })
        });
        let table = table.transpose()?;
        let chain = self.verify(&self.0.state, |_| {})?;
        if let Some(fault) = chain.broken {
            return Err(Error::failed(format!("The chain is broken, so nothing was exported. {fault}")));
        }
        let state = self.whole_record(table.as_ref().map(|table| table.location.as_str()))?;
        let location = table.as_ref().map(|table| std::slice::from_ref(&table.location));
        let select = |filter: LedgerQuery| -> Result<Vec<StoredEntry>> {
            let newest_first = state.entries(location, &LedgerQuery { paging: Paging::ALL, ..filter })?.items;
            Ok(newest_first.into_iter().rev().filter(|stored| stored.entry.record.sequence <= chain.entries).collect())
        };
        let entries =
            select(LedgerQuery { since_ms: query.since_ms, until_ms: query.until_ms, ..LedgerQuery::default() })?;

        let mut gaps: Vec<String> =
            problems.into_iter().map(|problem| format!("The latest changes could not be read. {problem}")).collect();
        for name in ["began", "gap", "altered"] {
            let found = select(LedgerQuery { operation: Some(name.to_owned()), ..LedgerQuery::default() })?;
            gaps.extend(found.iter().filter_map(|stored| gap(&stored.entry.record, query)));
        }
        let unlisted = entries.iter().filter(|stored| {
            stored
                .entry
                .record
                .observation
                .as_ref()
                .and_then(|seen| seen.change.commit())
                .is_some_and(|commit| commit.files.is_none())
        });
        gaps.extend(Some(unlisted.count() as u64).filter(|count| *count > 0).map(|count| {
            format!("The files of {} could no longer be read when they were recorded.", text::counted(count, "commit"))
        }));
        let coverage = Coverage {
            table: table.clone(),
            since_ms: query.since_ms,
            until_ms: query.until_ms,
            exported_ms: self.now_ms(),
            exported_by: actor.clone(),
            entries: entries.len() as u64,
            ledger_entries: chain.entries,
            ledger_head: chain.head.clone(),
            gaps,
        };
        let lines = || entries.iter().map(|stored| line(&state, stored)).collect::<Result<Vec<_>>>();
        let content = match format {
            EvidenceFormat::Json => {
                let links = entries.iter().map(|stored| link(&state, stored));
                self.bundle(actor, &coverage, &links.collect::<Result<Vec<_>>>()?)?
            }
            EvidenceFormat::Csv => report::csv(&coverage, &lines()?),
            EvidenceFormat::Html => report::html(&coverage, &lines()?),
        };
        let summary = format!(
            "Exported {} entries as {}, for {}.",
            text::count(coverage.entries),
            format.ending().to_uppercase(),
            report::period(&coverage)
        );
        self.note(actor, ActionKind::Export, table, summary)?;
        Ok((coverage, content))
    }
}

fn link(state: &State, StoredEntry { entry, json }: &StoredEntry) -> Result<Link> {
    Ok(Link {
        sequence: entry.record.sequence,
        previous_hash: entry.previous_hash.clone(),
        hash: entry.hash.clone(),
        record: json.clone(),
        files: state.files_of(entry.record.sequence)?,
    })
}

fn line<'a>(state: &State, stored: &'a StoredEntry) -> Result<Line<'a>> {
    let record = &stored.entry.record;
    let signed_in_as = match record.observation.as_ref().map(|seen| (seen.change.commit(), seen.at_ms)) {
        Some((Some(commit), at_ms)) => signed_in_as(state, &record.table, commit, at_ms)?,
        Some((None, _)) => None,
        None => Some((record.actor.clone(), record.job.clone().unwrap_or(lakeward_model::JobId(String::new())))),
    };
    Ok(Line { entry: &stored.entry, signed_in_as })
}

/// What an entry means for the period, if it leaves some of it in doubt.
fn gap(record: &LedgerRecord, query: &EvidenceQuery) -> Option<String> {
    let (seen, table) = (record.observation.as_ref()?, &record.table.name);
    let starts_before = |at_ms: i64| query.since_ms.is_none_or(|since| since < at_ms);
    match &seen.change {
        Change::Began { from_creation: false, .. } if starts_before(seen.at_ms) => Some(format!(
            "{table}: the record begins at {}. Of the time before, it has only the snapshots that had not expired by then.",
            text::time(seen.at_ms)
        )),
        Change::Gap { since_ms, .. }
            if starts_before(seen.at_ms) && query.until_ms.is_none_or(|until| *since_ms < until) =>
        {
            Some(format!("{table}: {seen}"))
        }
        Change::Altered { .. } => Some(format!("{table}: {seen} This was noticed on {}.", text::time(seen.at_ms))),
        _ => None,
    }
}
