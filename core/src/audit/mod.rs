//! The audit log: reading and verifying it, and what it remembers about a table's history.

mod backup;
mod bundle;
mod checkpoint;
mod evidence;
mod file_life;
mod gaps;
mod keys;
mod lineage;
mod names;
mod reach;
mod report;
mod segments;
mod shown;
mod subject;
mod sync;
mod unsigned;
mod verify;

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Arc, Mutex},
    time::Duration,
};

pub use bundle::verify_bundle;
pub use evidence::Evidence;
use lakeward_catalog::Sources;
use lakeward_model::{
    Acknowledgement, ActionKind, Actor, Error, Finding, FindingKind, HistoryQuery, JobState, LedgerEntry, LedgerEvent,
    LedgerQuery, LedgerRecord, Page, Permission, ReceiptDetail, Result, Severity, TableId, TableStamp,
};
use lakeward_storage::{Clock, Location, Store, lock};
use lakeward_table::{Annotations, PastRollback};
pub use sync::Watcher;

use crate::{
    Directory, Mode, Outcomes,
    actions::checked_reason,
    state::{RECORD_VERSION, State},
};

/// Writes entries, and shows each reader those that they may see.
pub struct Ledger {
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) mode: Mode,
    pub(crate) sources: Arc<Sources>,
    pub(crate) state: Arc<State>,
    /// Entries that need not be repeated yet, and until when.
    pub(crate) noted_lately: Mutex<HashMap<String, i64>>,
    pub(crate) outcomes: Arc<Outcomes>,
    pub(crate) directory: Arc<Directory>,
}

impl Ledger {
    /// Newest first.
    pub fn ledger(&self, actor: &Actor, query: &LedgerQuery) -> Result<Page<LedgerEntry>> {
        let subject = query.table.as_ref().map(|id| self.subject(actor, id)).transpose()?;
        let reach = match &subject {
            Some(subject) => self.reach_of(subject),
            None => self.reach(actor)?,
        };
        self.outcomes.settle_abandoned_jobs()?;
        self.shown_entries(actor, &reach, query)
    }

    /// Records that somebody has looked at a flagged change and accepts it. The table is not touched.
    pub fn acknowledge(&self, actor: &Actor, id: &TableId, history_key: &str, reason: &str) -> Result<()> {
        let known = self.directory.find(actor, id, Permission::Operator)?;
        let reason = checked_reason(reason)?;
        let table = known.handle.load()?;
        let stamp = known.stamp(&*table);
        let query = HistoryQuery { select: Some(history_key.to_owned()), ..HistoryQuery::default() };
        let row = table.inspect(Annotations::default(), None)?.history(&query).selected;
        let mut labels: Vec<String> = row.iter().flat_map(|row| row.flags()).map(|flag| flag.label.clone()).collect();
        if let Some(finding) =
            self.alterations(&stamp)?.into_iter().find(|finding| finding.history_key.as_deref() == Some(history_key))
        {
            labels = vec![finding.measured];
        }
        let outcome = self.mode.ensure_writable().and_then(|()| match labels.is_empty() {
            true => Err(Error::not_found(format!("The table's history has no flagged change {history_key}."))),
            false => Ok(()),
        });
        let (state, summary) = match &outcome {
            Ok(()) => (JobState::Done, format!("Acknowledged {history_key}: {}.", labels.join(", "))),
            Err(refusal) => (JobState::after(refusal), refusal.message.clone()),
        };
        self.state.append(LedgerRecord {
            reason,
            summary,
            error: outcome.as_ref().err().cloned(),
            history_key: Some(history_key.to_owned()),
            accepted_loss: row.and_then(|row| row.loss()).filter(|_| outcome.is_ok()),
            ..record(self.clock.now_ms(), actor, ActionKind::Acknowledge, state.into(), stamp)
        })?;
        outcome
    }

    /// A finding for each metadata file that changed after it was recorded, whether or not it is acknowledged.
    pub(crate) fn alterations(&self, table: &TableStamp) -> Result<Vec<Finding>> {
        let records = self
            .state
            .observed(&table.location, &["altered"])?
            .into_iter()
            .filter(|record| record.table.uuid == table.uuid);
        let finding = |record: LedgerRecord| Finding {
            kind: FindingKind::AlteredMetadata,
            severity: Severity::Critical,
            title: "A metadata file changed after it was recorded".to_owned(),
            measured: record.summary.trim_end_matches('.').to_owned(),
            threshold: "any change".to_owned(),
            fix: None,
            history_key: Some(format!("altered-{}", record.sequence)),
        };
        Ok(records.map(finding).collect())
    }

    /// Records something that is about no one job, and needs no reason.
    pub(crate) fn note(
        &self,
        actor: &Actor,
        action: ActionKind,
        table: Option<TableStamp>,
        summary: String,
    ) -> Result<()> {
        self.state.append(self.noting(actor, action, table, summary))
    }

    pub(crate) fn noting(
        &self,
        actor: &Actor,
        action: ActionKind,
        table: Option<TableStamp>,
        summary: String,
    ) -> LedgerRecord {
        let table = table.unwrap_or_default();
        LedgerRecord { summary, ..record(self.clock.now_ms(), actor, action, LedgerEvent::Done, table) }
    }

    /// Appends an entry, unless this process has appended the same within that time.
    pub(crate) fn note_once(&self, entry: LedgerRecord, within_ms: i64) -> Result<()> {
        let key = serde_json::json!([entry.actor, entry.table, entry.summary]).to_string();
        let mut lately = lock(&self.noted_lately);
        lately.retain(|_, until_ms| *until_ms > entry.at_ms);
        if let Entry::Vacant(first) = lately.entry(key) {
            let until_ms = entry.at_ms + within_ms;
            self.state.append(entry)?;
            first.insert(until_ms);
        }
        Ok(())
    }

    /// A folder for the ledger's own files. Inside a table they would be orphans.
    pub(super) fn outside_tables(&self, folder: &str) -> Result<Location> {
        let folder = Location::typed(folder)?;
        let watched = self.state.present()?.into_iter().filter_map(|(table, _)| Location::parse(&table.location).ok());
        let listing = self.sources.listing(Duration::MAX);
        let mut tables = watched.chain(listing.tables.iter().filter_map(|table| table.folder.clone()));
        match tables.find(|table| folder == *table || folder.is_within(table)) {
            Some(table) => Err(Error::refused(format!(
                "{folder} lies in the table {table}, whose clean-up could delete it. Choose another folder."
            ))),
            None => Ok(folder),
        }
    }

    pub(super) fn store_at(&self, place: &Location) -> Result<Store> {
        Ok(self.sources.store_at(place).clone())
    }

    /// Only what was recorded for this very table, and not for an earlier one in the same place.
    pub(crate) fn annotations(&self, table: &TableStamp) -> Result<Annotations> {
        let mut annotations = Annotations::default();
        let records = self.state.rollbacks_and_acknowledgements(&table.location)?;
        for record in records.into_iter().filter(|record| record.table.uuid == table.uuid) {
            let LedgerRecord { actor, reason, .. } = record;
            match (record.history_key, record.job, record.receipt.map(|receipt| receipt.detail)) {
                (Some(key), ..) => {
                    annotations.accepted_losses.extend(record.accepted_loss);
                    annotations.acknowledgements.entry(key).or_insert(Acknowledgement {
                        by: actor.name,
                        at_ms: record.at_ms,
                        reason,
                    });
                }
                (_, Some(job), Some(ReceiptDetail::Rollback { from, to, dropped, at_ms, branch, layouts, .. })) => {
                    let dropped_commits = !dropped.is_empty();
                    annotations.rollbacks.push(PastRollback {
                        job,
                        actor: actor.name,
                        reason,
                        from,
                        to,
                        at_ms,
                        dropped_commits,
                        branch,
                        layouts,
                    });
                }
                _ => {}
            }
        }
        Ok(annotations)
    }

    pub(crate) fn refusing(
        &self,
        actor: &Actor,
        action: ActionKind,
        table: Option<lakeward_model::TableStamp>,
        refusal: &Error,
    ) -> LedgerRecord {
        LedgerRecord {
            event: LedgerEvent::Refused,
            error: Some(refusal.clone()),
            ..self.noting(actor, action, table, refusal.message.clone())
        }
    }
}

/// A record with nothing optional in it. The ledger gives it its sequence number.
pub(crate) fn record(
    at_ms: i64,
    actor: &Actor,
    action: ActionKind,
    event: LedgerEvent,
    table: TableStamp,
) -> LedgerRecord {
    LedgerRecord {
        version: RECORD_VERSION,
        sequence: 0,
        at_ms,
        actor: actor.clone(),
        action,
        event,
        table,
        reason: String::new(),
        summary: String::new(),
        job: None,
        request: None,
        confirmation: None,
        receipt: None,
        error: None,
        history_key: None,
        accepted_loss: None,
        observation: None,
        segment: None,
        deleted_files: None,
    }
}
