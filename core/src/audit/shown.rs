//! Lists entries, without the secrets and row values that the first release recorded in them.

use lakeward_model::{Actor, LedgerEntry, LedgerQuery, Page, Paging, Permission, Result};

use crate::{
    Ledger,
    state::{StoredEntry, chain},
};

impl Ledger {
    /// Newest first.
    pub fn list(&self, actor: &Actor, query: &LedgerQuery) -> Result<Page<LedgerEntry>> {
        let subject = query.table.as_ref().map(|id| self.subject(actor, id)).transpose()?;
        let reach = self.reach_within(actor, subject.as_ref())?;
        self.outcomes.settle_abandoned_jobs()?;
        let Some(search) = query.search.as_ref().filter(|_| !actor.may_everywhere(Permission::Rows)) else {
            let mut page = reach.entries(&self.state, query)?.map(|stored| stored.entry);
            for entry in &mut page.items {
                self.hide_in(actor, entry);
            }
            return Ok(page);
        };
        // Whether a search finds an entry must not tell of what is hidden in it.
        let search = search.trim().to_lowercase();
        let mut found = Vec::new();
        for StoredEntry { mut entry, .. } in
            reach.entries(&self.state, &LedgerQuery { paging: Paging::ALL, ..query.clone() })?.items
        {
            if !self.hide_in(actor, &mut entry) || serde_json::json!(entry).to_string().to_lowercase().contains(&search)
            {
                found.push(entry);
            }
        }
        Ok(query.paging.cut(found))
    }

    /// An entry that loses something gets the hash of what is left, so that a bundle can sign it. Returns the gap that says so.
    pub(super) fn hide_in_export(&self, actor: &Actor, entries: &mut [StoredEntry]) -> Option<String> {
        let mut numbers = Vec::new();
        for StoredEntry { entry, json } in entries {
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
