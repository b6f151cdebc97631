//! All tables together, ranked and summed from the index.

mod index;
mod news;
mod visit;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use index::Entry;
use lakeward_catalog::{Listing, Sources};
use lakeward_model::{
    Actor, Fleet, FleetQuery, FleetRow, FleetSort, FleetTotals, Permission, Price, Result, TableId, TableName,
    text::DAY_MS,
};
use lakeward_storage::{Clock, lock};
use news::News;

use crate::{IncidentRecord, Notices, access::somewhere, directory::visible_problems, state::State};

const TREND_DAYS: i64 = 30;

/// When work that goes over every table was last done.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rounds {
    first_began_ms: Option<i64>,
    /// Of the last that ended.
    last_began_ms: Option<i64>,
    pub(crate) problems: usize,
}

impl Rounds {
    pub(crate) fn begin(&mut self, now_ms: i64) {
        self.first_began_ms.get_or_insert(now_ms);
    }

    pub(crate) fn end(&mut self, began_ms: i64, problems: usize) {
        (self.last_began_ms, self.problems) = (Some(began_ms), problems);
    }

    /// The age of the oldest change that it may not have seen. It grows while a round hangs.
    pub(crate) fn lag_ms(self, now_ms: i64) -> Option<i64> {
        self.last_began_ms.or(self.first_began_ms).map(|began_ms| (now_ms - began_ms).max(0))
    }
}

/// Keeps the figures of all tables at hand.
pub struct FleetIndex {
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) sources: Arc<Sources>,
    pub(crate) state: Arc<State>,
    pub(crate) price: Price,
    pub(crate) notices: Arc<Notices>,
    pub(crate) incident_record: Arc<IncidentRecord>,
    pub(crate) entries: Mutex<HashMap<TableId, Arc<Entry>>>,
    pub(crate) rounds: Mutex<Rounds>,
    pub(crate) news: Mutex<News>,
    /// The remote sources whose tables a visit is reading.
    pub(crate) being_read: Mutex<HashSet<String>>,
}

impl FleetIndex {
    pub fn list(&self, actor: &Actor, query: &FleetQuery) -> Result<Fleet> {
        somewhere(actor, Permission::Viewer)?;
        let caught_up = self.catch_up();
        let entries = Vec::from_iter(lock(&self.entries).values().cloned());
        Ok(self.sum_up(actor, query, &self.sources.listing(Duration::MAX), &entries, caught_up))
    }

    fn sum_up(
        &self,
        actor: &Actor,
        query: &FleetQuery,
        listing: &Listing,
        all: &[Arc<Entry>],
        caught_up: Result<()>,
    ) -> Fleet {
        let rounds = *lock(&self.rounds);
        let search = query.search.as_deref().unwrap_or_default().trim().to_lowercase();
        let group = query.group.as_deref().unwrap_or_default();
        let is_in_scope =
            |name: &TableName| (group.is_empty() || lies_in(name, group)) && actor.may(Permission::Viewer, name);
        let read = lock(&self.entries);
        let unread =
            listing.tables.iter().filter(|known| !read.contains_key(&known.name.id) && is_in_scope(&known.name));
        let unread = unread.count() as u64;
        drop(read);
        let mut problems = visible_problems(actor, &listing.problem_messages());
        if let Err(error) = caught_up {
            problems.push(format!("{error} What checks have found is not shown."));
        }
        let shown = all.iter().filter(|entry| entry.searched.contains(&search) && is_in_scope(&entry.row.table));
        let mut entries: Vec<&Entry> = shown.map(Arc::as_ref).collect();
        entries.sort_by_cached_key(|&entry| (Reverse(rank(&entry.row, query.sort)), entry.searched.as_str()));

        let mut totals = FleetTotals::default();
        entries.iter().for_each(|entry| totals.add(&entry.row));
        let only_source = entries
            .first()
            .map(|first| &first.row.table.source)
            .filter(|source| entries.iter().all(|entry| entry.row.table.source == **source));
        Fleet {
            price: self.price.clone(),
            totals,
            groups: groups(&entries, only_source.filter(|_| group.is_empty()).map_or(group, String::as_str)),
            trend: trend(&entries, self.clock.now_ms()),
            unread,
            indexed_ms: rounds.last_began_ms,
            is_indexing: rounds.first_began_ms.is_some(),
            problems,
            tables: query.paging.cut(entries).map(|entry| entry.row.clone()),
        }
    }

    /// Of all tables, with how many are damaged and how the index keeps up.
    pub(crate) fn totals(&self) -> Result<(FleetTotals, u64, Rounds)> {
        self.catch_up()?;
        let (damage, mut totals, mut damaged) = (self.state.all_damage()?, FleetTotals::default(), 0);
        for entry in lock(&self.entries).values() {
            totals.add(&entry.row);
            damaged +=
                u64::from(damage.contains_key(&(entry.location.clone(), entry.uuid.clone().unwrap_or_default())));
        }
        Ok((totals, damaged, *lock(&self.rounds)))
    }

    pub(crate) fn rows(&self) -> Vec<FleetRow> {
        lock(&self.entries).values().map(|entry| entry.row.clone()).collect()
    }
}

/// Whether `group` is one of its levels, like `prod`, `prod.sales` or `prod.sales.eu`.
fn lies_in(name: &TableName, group: &str) -> bool {
    let mut rest = group.strip_prefix(name.source.as_str());
    for level in &name.namespace {
        if rest == Some("") {
            break;
        }
        rest = rest.and_then(|rest| rest.strip_prefix('.')?.strip_prefix(level.as_str()));
    }
    rest == Some("")
}

/// A table that lies directly in `parent` counts under that name.
fn groups(entries: &[&Entry], parent: &str) -> Vec<(String, FleetTotals)> {
    let (mut groups, mut below) = (BTreeMap::<String, FleetTotals>::new(), String::new());
    for Entry { row, .. } in entries {
        below.clone_from(&row.table.source);
        for level in &row.table.namespace {
            if below.len() <= parent.len() {
                below.extend([".", level]);
            }
        }
        match groups.get_mut(&below) {
            Some(totals) => totals.add(row),
            None => groups.entry(below.clone()).or_default().add(row),
        }
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, totals)| Reverse(totals.stored_bytes()));
    groups
}

/// Before its oldest retained commit a table counts with the size that it had then, or expiry would look like growth.
fn trend(entries: &[&Entry], now_ms: i64) -> Vec<(i64, u64)> {
    let midnight = now_ms - now_ms.rem_euclid(DAY_MS);
    let mut points: Vec<(i64, u64)> = (1 - TREND_DAYS..=0).map(|day| (midnight + day * DAY_MS, 0)).collect();
    let mut now = 0_u64;
    for entry in entries {
        let current = entry.row.figures.as_ref().map_or(0, |figures| figures.bytes);
        let (mut later, mut size) =
            (entry.sizes.iter().peekable(), entry.sizes.first().map_or(current, |(_, bytes)| *bytes));
        for (at_ms, sum) in &mut points {
            while let Some((_, bytes)) = later.next_if(|(committed_ms, _)| committed_ms < at_ms) {
                size = *bytes;
            }
            *sum = sum.saturating_add(size);
        }
        now = now.saturating_add(current);
    }
    points.push((now_ms, now));
    points
}

/// Higher comes first.
fn rank(row: &FleetRow, sort: FleetSort) -> [u64; 4] {
    let is_broken = u64::from(sort == FleetSort::Attention && row.error.is_some());
    let Some(figures) = &row.figures else { return [is_broken, 0, 0, 0] };
    let by = |figure| [0, figure, 0, 1];
    match sort {
        FleetSort::Attention => {
            let severity = figures.worst_finding.as_ref().map_or(0, |(severity, _)| *severity as u64 + 1);
            [is_broken, severity, figures.suspicious_commits, figures.files_to_save]
        }
        FleetSort::Suspicious => by(figures.suspicious_commits),
        FleetSort::FilesToSave => by(figures.files_to_save),
        FleetSort::BytesToFree => by(figures.bytes_to_free),
        FleetSort::Size => by(figures.bytes),
        FleetSort::Rows => by(figures.rows),
        FleetSort::Cost => by(figures.stored_bytes()),
        FleetSort::Name => [0; 4],
        FleetSort::Stale => by(figures.last_commit_ms.map_or(0, |at_ms| i64::MAX.abs_diff(at_ms))),
    }
}
