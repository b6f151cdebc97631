//! Lists entries, without the secrets and row values that the first release recorded in them.

use std::ops::ControlFlow;

use lakeward_model::{
    Actor, Error, LedgerCursor, LedgerEntry, LedgerQuery, LedgerSlice, Page, Paging, Permission, Result, text,
};

use super::{reach::Reach, segments::segments_of};
use crate::{
    Ledger,
    state::{EntryFilter, Outline, Route, StoredEntry, chain},
};

/// In one answer.
const MOST_ENTRIES: usize = 20_000;
/// A slice's search pauses once it has read so many entries in vain.
const PATIENCE: usize = if cfg!(test) { 20 } else { 1 << 14 };

/// The entries that one reader asks for.
struct Selection<'a> {
    ledger: &'a Ledger,
    actor: &'a Actor,
    reach: &'a Reach<'a>,
    filter: EntryFilter<'a>,
    /// Whether a search finds an entry must not tell of what is hidden in it.
    is_search_limited: bool,
}

impl Selection<'_> {
    fn walk(&self, route: &Route<'_>, mut visit: impl FnMut(LedgerEntry) -> ControlFlow<()>) -> Result<Option<u64>> {
        self.reach.walk(&self.ledger.state, &self.filter, route, &mut |StoredEntry { mut entry, .. }| {
            let is_found = !self.ledger.hide_in(self.actor, &mut entry)
                || !self.is_search_limited
                || self.filter.admits(&Outline::of(&serde_json::json!(entry.record).to_string()));
            Ok(if is_found { visit(entry) } else { ControlFlow::Continue(()) })
        })
    }

    fn labelled(&self, entries: Vec<LedgerEntry>) -> Result<Vec<LedgerEntry>> {
        entries.into_iter().map(|entry| self.reach.labelled(entry)).collect()
    }
}

impl Ledger {
    /// Newest first. It takes longer the further back the page lies, and a search reads all that it may find.
    pub fn list(&self, actor: &Actor, query: &LedgerQuery) -> Result<Page<LedgerEntry>> {
        self.select(actor, query, |selection| {
            let Paging { page, size } = query.paging;
            let (size, counted) = (size.max(1), self.state.count(&selection.filter)?);
            let end = page.max(1).saturating_mul(size);
            let (mut items, mut seen) = (Vec::new(), 0);
            selection.walk(&Route::NEWEST_FIRST, |entry| {
                if seen < end {
                    // A page past the end gives the last.
                    if seen % size == 0 {
                        items.clear();
                    }
                    items.push(entry);
                }
                seen += 1;
                let has_enough = items.len() > MOST_ENTRIES || (counted.is_some() && seen >= end);
                if has_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?;
            ensure_few_enough(items.len())?;
            let total = counted.map_or(seen, |total| total as usize);
            Ok(Page { items: selection.labelled(items)?, ..query.paging.locate(total) })
        })
    }

    /// The query's pages count from the cursor.
    pub fn slice(&self, actor: &Actor, query: &LedgerQuery, cursor: LedgerCursor) -> Result<LedgerSlice> {
        let size = query.paging.size.max(1);
        ensure_few_enough(size)?;
        let skipped = query.paging.page.saturating_sub(1).saturating_mul(size);
        let route = Route {
            numbers: cursor.after.unwrap_or(0).saturating_add(1)..=cursor.before.unwrap_or(u64::MAX).saturating_sub(1),
            is_oldest_first: cursor.after.is_some(),
            files: None,
            patience: if cursor.thorough || skipped > 0 { usize::MAX } else { PATIENCE },
        };
        self.select(actor, query, |selection| {
            let (mut entries, mut seen) = (Vec::new(), 0);
            let paused_at = selection.walk(&route, |entry| {
                seen += 1;
                entries.extend((seen > skipped).then_some(entry));
                if entries.len() > size { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?;
            let has_more = entries.len() > size;
            entries.truncate(size);
            let number = |entry: &LedgerEntry| entry.record.sequence;
            let onward = if has_more { entries.last().map(number) } else { paused_at };
            let first = entries.first().map(number);
            let (older, newer) = match (cursor.after, cursor.before) {
                (Some(0), _) if skipped == 0 => (None, onward),
                (Some(after), _) => (first.or(Some(after.saturating_add(1))), onward),
                (None, None) if skipped == 0 => (onward, None),
                (None, before) => (onward, first.or(Some(before.unwrap_or(0).saturating_sub(1)))),
            };
            if route.is_oldest_first {
                entries.reverse();
            }
            Ok(LedgerSlice {
                entries: selection.labelled(entries)?,
                older,
                newer,
                paused: paused_at.is_some(),
                sealed_through: segments_of(&self.state)?.last().map_or(0, |segment| segment.last),
            })
        })
    }

    fn select<T>(
        &self,
        actor: &Actor,
        query: &LedgerQuery,
        read: impl FnOnce(&Selection<'_>) -> Result<T>,
    ) -> Result<T> {
        let subject = query.table.as_ref().map(|id| self.subject(actor, id)).transpose()?;
        let reach = self.reach_within(actor, subject.as_ref())?;
        self.outcomes.settle_abandoned_jobs()?;
        let is_search_limited = query.search.is_some() && !actor.may_everywhere(Permission::Rows);
        read(&Selection { ledger: self, actor, reach: &reach, filter: reach.filter(query)?, is_search_limited })
    }

    /// An entry that loses something gets the hash of what is left, so that a bundle can sign it. Returns the gap that says so.
    pub(super) fn hide_in_export(&self, actor: &Actor, entries: &mut [StoredEntry]) -> Option<String> {
        let mut numbers = Vec::new();
        for StoredEntry { entry, json, .. } in entries {
            if self.hide_in(actor, entry) {
                *json = serde_json::json!(entry.record).to_string();
                entry.hash = chain(&entry.previous_hash, json);
                numbers.push(entry.record.sequence.to_string());
            }
        }
        (!numbers.is_empty()).then(|| {
            format!(
                "These entries are exported without their row values or secrets, so their hashes differ from the ledger's: {}.",
                numbers.join(", ")
            )
        })
    }

    /// Returns whether anything was hidden.
    fn hide_in(&self, actor: &Actor, entry: &mut LedgerEntry) -> bool {
        let recorded = entry.record.clone();
        entry.record.hide_values();
        if entry.record != recorded && self.directory.sees_rows_of(actor, &recorded.table) {
            entry.record = recorded.clone();
        }
        entry.record.hide_secrets();
        entry.record != recorded
    }
}

fn ensure_few_enough(entries: usize) -> Result<()> {
    if entries > MOST_ENTRIES {
        let most = text::count(MOST_ENTRIES as u64);
        return Err(Error::invalid(format!(
            "A page of the ledger has at most {most} entries. Ask for a smaller size."
        )));
    }
    Ok(())
}
