//! Keeps a few figures of every table in memory, and reads a table again only when there is a reason.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use lakeward_catalog::KnownTable;
use lakeward_model::{
    Actor, FindingKind, FleetFigures, FleetRow, Paging, PartitionsQuery, Permission, Result, TableId, TableSummary,
    TrendPoint, text::DAY_MS,
};
use lakeward_storage::{Workers, lock};

use super::TREND_DAYS;
use crate::{FleetIndex, TableReader, access::everywhere};

/// Snapshots outlive their retention without any commit.
const READ_AGAIN_MS: i64 = DAY_MS;

#[derive(Clone)]
pub(crate) struct Entry {
    pub(super) row: FleetRow,
    /// `source.namespace.table` in lower case.
    pub(super) searched: String,
    /// Oldest first: its live bytes after each day's last commit.
    pub(super) sizes: Vec<(i64, u64)>,
    pub(super) location: String,
    pub(super) uuid: Option<String>,
    /// What it was read at, and when. Absent if it has to be read again.
    read: Option<(String, i64)>,
}

impl FleetIndex {
    /// One round over every table of the sources. Returns how many it had to read.
    pub fn index(&self, actor: &Actor) -> Result<u64> {
        everywhere(actor, Permission::Viewer)?;
        let mut heeded = lock(&self.heeded);
        let began_ms = self.clock.now_ms();
        lock(&self.rounds).begin(began_ms);
        // An acknowledgement or a vacuum changes a table's findings without moving its pointer.
        let (last, touched) = self.state.acted_on_since(*heeded).unwrap_or((heeded.unwrap_or(0), HashSet::new()));
        let listing = self.sources.whole_listing(Duration::ZERO);
        let mut by_source: HashMap<&str, Vec<&KnownTable>> = HashMap::new();
        listing.tables.iter().for_each(|known| by_source.entry(&known.source).or_default().push(known));
        let read = Workers::new(by_source.len()).map(by_source.values(), |tables| {
            let read = self.sources.on_each(tables, |known| self.refresh(actor, known, &touched));
            read.into_iter().map(u64::from).sum::<u64>()
        });
        let listed: HashSet<_> = listing.tables.iter().map(|known| &known.name.id).collect();
        lock(&self.entries).retain(|id, entry| {
            if listed.contains(id) || listing.problems.is_empty() {
                return listed.contains(id);
            }
            // A source that could not be listed has not lost its tables.
            let entry = Arc::make_mut(entry);
            entry.row.error = Some("It was not found, and not every source could be listed.".to_owned());
            entry.read = None;
            true
        });
        *heeded = Some(last);
        let earlier_problems = lock(&self.rounds).problems;
        lock(&self.rounds).end(began_ms, listing.problems.len());
        if listing.problems.len() > earlier_problems {
            self.notices.notice_unlisted_sources(&listing.problem_messages())?;
        }
        Ok(read.into_iter().sum())
    }

    /// Reads again the tables that jobs and acknowledgements have touched, unless a round is under way.
    pub fn index_touched(&self, actor: &Actor) -> Result<()> {
        everywhere(actor, Permission::Viewer)?;
        let Ok(mut heeded) = self.heeded.try_lock() else { return Ok(()) };
        let Some(earlier) = *heeded else { return Ok(()) };
        let (last, touched) = self.state.acted_on_since(Some(earlier))?;
        if !touched.is_empty() {
            for known in &self.sources.listing(Duration::MAX).tables {
                let entry = lock(&self.entries).get(&known.name.id).cloned();
                if entry.is_some_and(|entry| touched.contains(&entry.location)) {
                    self.refresh(actor, known, &touched);
                }
            }
        }
        *heeded = Some(last);
        Ok(())
    }

    /// Whether the table had to be read.
    fn refresh(&self, actor: &Actor, known: &KnownTable, touched: &HashSet<String>) -> bool {
        let (entries, now_ms, name) = (&self.entries, self.clock.now_ms(), &known.name);
        let earlier = lock(entries).get(&name.id).cloned();
        let mut entry = match earlier {
            Some(entry) => Arc::unwrap_or_clone(entry),
            None => Entry::unread(known),
        };
        // Taken first, so that a commit during the reading shows as a move next time.
        let pointer = known.handle.pointer();
        let is_current = |(was, at_ms): &(String, i64)| {
            pointer.as_ref() == Ok(was) && now_ms - at_ms < READ_AGAIN_MS && !touched.contains(&entry.location)
        };
        let must_read = !entry.read.as_ref().is_some_and(is_current);
        let outcome = match must_read {
            true => pointer.and_then(|pointer| {
                let table = TableReader::open(&self.tables, actor, known, None)?;
                let summary = table.summary();
                self.notices.notice_suspicions(&summary)?;
                entry.read_from(&table, summary, pointer, now_ms)
            }),
            false => Ok(()),
        };
        entry.row.format = known.handle.format();
        entry.row.error = outcome.err().map(|error| error.message);
        match entry.row.error {
            Some(_) => entry.read = None,
            None => entry.row.as_of_ms = Some(now_ms),
        }
        lock(entries).insert(name.id.clone(), Arc::new(entry));
        must_read
    }

    pub(crate) fn has_begun(&self) -> bool {
        lock(&self.rounds).first_began_ms.is_some()
    }

    pub(crate) fn figures(&self, id: &TableId) -> Option<FleetFigures> {
        lock(&self.entries).get(id)?.row.figures.clone()
    }
}

impl Entry {
    fn unread(known: &KnownTable) -> Self {
        let (table, format) = (known.name.clone(), known.handle.format());
        let searched = table.full().to_lowercase();
        let row = FleetRow { table, format, figures: None, error: None, as_of_ms: None };
        Self { row, searched, sizes: Vec::new(), location: String::new(), uuid: None, read: None }
    }

    fn read_from(&mut self, table: &TableReader, summary: TableSummary, pointer: String, now_ms: i64) -> Result<()> {
        let one = Paging { page: 1, size: 1 };
        // A figure that leaves out an unreadable manifest would look like a table that has shrunk.
        if let Some(failure) = summary.access_failure {
            return Err(failure);
        }
        // A check moves no pointer, so its verdict is added when the fleet is shown.
        let worst = summary.findings.iter().find(|finding| finding.kind != FindingKind::Damaged);
        let count = |kind| summary.findings.iter().filter(|finding| finding.kind == kind).count() as u64;
        let fix = worst.and_then(|finding| finding.fix.clone());
        self.row.figures = Some(FleetFigures {
            bytes: summary.bytes,
            data_files: summary.data_files,
            files_to_save: table.partitions(&PartitionsQuery { paging: one, ..PartitionsQuery::default() }).files_saved,
            bytes_to_free: summary.bytes_to_free_estimate,
            history_bytes: summary.history_bytes_estimate,
            many_manifests: count(FindingKind::ManyManifests) > 0,
            suspicious_commits: count(FindingKind::SuspiciousCommit),
            last_commit_ms: summary.last_commit_ms,
            worst_finding: worst.map(|finding| (finding.severity, finding.title.clone())),
            fix: fix.filter(|fix| summary.why_unavailable(fix.kind()).is_none()),
        });
        self.sizes = daily_sizes(table.trend(), now_ms);
        let is_whole = count(FindingKind::Unreadable) == 0;
        self.read = if is_whole && summary.problems.is_empty() { Some((pointer, now_ms)) } else { None };
        (self.location, self.uuid) = (summary.location, summary.uuid);
        Ok(())
    }
}

/// Of the days before the trend's, only the last.
fn daily_sizes(mut trend: Vec<TrendPoint>, now_ms: i64) -> Vec<(i64, u64)> {
    trend.sort_by_key(|point| point.at_ms);
    let day = |at_ms: i64| at_ms.div_euclid(DAY_MS).max(now_ms.div_euclid(DAY_MS) - TREND_DAYS);
    let sizes: Vec<_> = trend.iter().filter_map(|point| Some((point.at_ms, point.bytes?))).collect();
    sizes.chunk_by(|a, b| day(a.0) == day(b.0)).filter_map(|same_day| same_day.last().copied()).collect()
}
