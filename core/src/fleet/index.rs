//! Keeps a few figures of every table in memory, and reads a table again only when there is a reason.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use lakeward_catalog::KnownTable;
use lakeward_model::{
    Actor, FindingKind, FleetFigures, FleetRow, Paging, PartitionsQuery, Permission, Result, TableId, TrendPoint,
    text::{DAY_MS, HOUR_MS},
};
use lakeward_storage::{Workers, lock};

use super::TREND_DAYS;
use crate::{FleetIndex, access::everywhere, incidents::ReadTable};

/// Snapshots outlive their retention without any commit.
const READ_AGAIN_MS: i64 = DAY_MS;
/// The flag of a late table says how long the wait has been.
const READ_LATE_AGAIN_MS: i64 = HOUR_MS;

#[derive(Clone)]
pub(crate) struct Entry {
    pub(super) row: FleetRow,
    /// `source.namespace.table` in lower case.
    pub(super) searched: String,
    /// Oldest first: its live bytes after each day's last commit.
    pub(super) sizes: Vec<(i64, u64)>,
    pub(super) location: String,
    pub(super) uuid: Option<String>,
    /// The pointer that it was read at, and until when that reading holds. Absent if it has to be read again.
    read: Option<(String, i64)>,
    /// Of the news, when it was last tried.
    edition: u64,
}

impl FleetIndex {
    /// One round over every table of the sources. Returns how many it had to read.
    pub fn index(&self, actor: &Actor) -> Result<u64> {
        everywhere(actor, Permission::Viewer)?;
        let began_ms = self.clock.now_ms();
        lock(&self.rounds).begin(began_ms);
        let news = lock(&self.news).fetch(&self.state);
        let listing = self.sources.whole_listing(Duration::ZERO);
        let mut by_source: HashMap<&str, Vec<&KnownTable>> = HashMap::new();
        listing.tables.iter().for_each(|known| by_source.entry(&known.source).or_default().push(known));
        let read = Workers::new(by_source.len()).map(by_source.values(), |tables| {
            let read = self.sources.on_each(tables, |known| self.refresh(known));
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
        let incidents = news.and_then(|_| self.incident_record.end_round(&listing));
        let earlier_problems = lock(&self.rounds).problems;
        lock(&self.rounds).end(began_ms, listing.problems.len());
        if listing.problems.len() > earlier_problems {
            self.notices.notice_unlisted_sources(&listing.problem_messages())?;
        }
        if let Err(error) = incidents {
            tracing::debug!(%error, "the round did without the state database");
        }
        Ok(read.into_iter().sum())
    }

    /// Reads again the tables that jobs, acknowledgements and checks have touched.
    pub fn index_touched(&self, actor: &Actor) -> Result<()> {
        everywhere(actor, Permission::Viewer)?;
        self.catch_up()
    }

    pub(crate) fn catch_up(&self) -> Result<()> {
        if !self.has_begun() {
            return Ok(());
        }
        let mut news = lock(&self.news);
        let has_news = news.fetch(&self.state)?;
        let is_touched = |entry: &&Arc<Entry>| news.has_touched(&entry.location, entry.edition);
        let touched: HashSet<_> =
            lock(&self.entries).values().filter(is_touched).map(|entry| entry.row.table.id.clone()).collect();
        drop(news);
        if !touched.is_empty() {
            let listing = self.sources.listing(Duration::MAX);
            let tables: Vec<_> = listing.tables.iter().filter(|known| touched.contains(&known.name.id)).collect();
            Workers::for_disk().map(&tables, |known| self.refresh(known));
        }
        if has_news { self.incident_record.note_lost_tables() } else { Ok(()) }
    }

    /// Whether the table had to be read.
    pub(crate) fn refresh(&self, known: &KnownTable) -> bool {
        let turn = self.incident_record.turn(&known.name.id);
        let _turn = lock(&turn);
        let (entries, now_ms, name) = (&self.entries, self.clock.now_ms(), &known.name);
        let earlier = lock(entries).get(&name.id).cloned();
        let mut entry = match earlier {
            Some(entry) => Arc::unwrap_or_clone(entry),
            None => Entry::unread(known),
        };
        let news = lock(&self.news);
        let is_touched = news.has_touched(&entry.location, std::mem::replace(&mut entry.edition, news.edition));
        drop(news);
        // Taken first, so that a commit during the reading shows as a move next time.
        let pointer = known.handle.pointer().inspect_err(|error| self.incident_record.missed(known, error));
        let is_current =
            |(was, until_ms): &(String, i64)| pointer.as_ref() == Ok(was) && now_ms < *until_ms && !is_touched;
        let must_read = !entry.read.as_ref().is_some_and(is_current);
        let outcome = match must_read {
            true => pointer.and_then(|pointer| entry.read_from(self.incident_record.look_at(known)?, pointer, now_ms)),
            false => Ok(()),
        };
        if let Some(figures) = &mut entry.row.figures {
            figures.bytes_freed = lock(&self.news).freed_bytes.get(&entry.location).copied().unwrap_or(0);
        }
        entry.row.format = known.handle.format();
        entry.row.error = outcome.err().map(|error| error.message);
        match entry.row.error {
            Some(_) => entry.read = None,
            None => entry.row.as_of_ms = Some(now_ms),
        }
        if self.incident_record.problem(&name.id).is_some() {
            entry.read = None;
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
    pub(super) fn unread(known: &KnownTable) -> Self {
        let (table, format) = (known.name.clone(), known.handle.format());
        let searched = table.full().to_lowercase();
        let row = FleetRow { table, format, figures: None, error: None, as_of_ms: None };
        let location = known.folder.as_ref().map(ToString::to_string).unwrap_or_default();
        Self { row, searched, sizes: Vec::new(), location, uuid: None, read: None, edition: 0 }
    }

    fn read_from(&mut self, read: ReadTable, pointer: String, now_ms: i64) -> Result<()> {
        let ReadTable { table, summary, due_ms } = read;
        let one = Paging { page: 1, size: 1 };
        // A figure that leaves out an unreadable manifest would look like a table that has shrunk.
        if let Some(failure) = summary.access_failure {
            return Err(failure);
        }
        let worst = summary.findings.first();
        let count = |kind| summary.findings.iter().filter(|finding| finding.kind == kind).count() as u64;
        let fix = worst.and_then(|finding| finding.fix.clone());
        self.row.figures = Some(FleetFigures {
            bytes: summary.bytes,
            data_files: summary.data_files,
            rows: summary.rows,
            rows_estimated: summary.rows_estimated || summary.log_files > Some(0),
            bytes_freed: 0,
            small_files: summary.small_files,
            files_to_save: table.partitions(&PartitionsQuery { paging: one, ..PartitionsQuery::default() }).files_saved,
            bytes_to_free: summary.bytes_to_free_estimate,
            history_bytes: summary.history_bytes_estimate,
            many_manifests: count(FindingKind::ManyManifests) > 0,
            suspicious_commits: summary.suspicious_commits(),
            last_commit_ms: summary.last_commit_ms,
            worst_finding: worst.map(|finding| (finding.severity, finding.title.clone())),
            fix: fix.filter(|fix| summary.why_unavailable(fix.kind()).is_none()),
        });
        self.sizes = daily_sizes(table.trend(), now_ms);
        let is_whole = count(FindingKind::Unreadable) == 0;
        let holds_ms = if count(FindingKind::Late) > 0 { READ_LATE_AGAIN_MS } else { READ_AGAIN_MS };
        let until_ms = due_ms.unwrap_or(i64::MAX).min(now_ms + holds_ms);
        self.read = if is_whole && summary.problems.is_empty() { Some((pointer, until_ms)) } else { None };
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
